"""Batches of oracle outputs, and the encoding and noise that are inferred from them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.levels import MAX_OUTPUT_MAGNITUDE
from walshlearn.utils.errors import BoxError

_RANGE_RESOLUTION = 1e-12  # as a fraction of an output's range
_BITS_PER_REAL_VALUE = 64


class OutputKind(IntEnum):
    """The set of values observed at an output. The kinds of two batches combine by bitwise OR."""

    ONES = 0
    ZERO_ONE = 1
    PLUS_MINUS = 2
    REAL = 3


@dataclass(frozen=True)
class OutputBatch:
    """The outputs for m inputs, stored so that the oracle's array can be rebuilt exactly.

    Attributes:
        ones: One column for each output, set where its value is 1.
        kinds: The `OutputKind` of each output.
        real_values: An array of shape (m,) for each real output, by output index.
        dtype: The dtype of the oracle's array.
        is_flat: Whether that array had the shape (m,), not (m, outputs).
    """

    ones: BitMatrix
    kinds: NDArray[np.uint8]
    real_values: dict[int, FloatArray] = field(default_factory=dict)
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(bool))
    is_flat: bool = False

    @classmethod
    def from_bits(cls, ones: BitMatrix) -> Self:
        """Build a batch of 0/1 outputs."""
        return cls(ones, np.full(ones.column_count, OutputKind.ZERO_ONE, np.uint8))

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> Self:
        """Build a batch from finite numbers of shape (m,) or (m, outputs)."""
        table = array.reshape(len(array), -1)
        if array.dtype == np.bool_:
            return replace(cls.from_bits(BitMatrix.from_array(table)), is_flat=array.ndim == 1)
        ones = table == 1
        is_not_one = ~ones
        excludes_plus_minus = (is_not_one & (table != -1)).any(axis=0)
        excludes_zero_one = (is_not_one & (table != 0)).any(axis=0)
        kinds = excludes_plus_minus + 2 * excludes_zero_one
        real_values = {
            int(output): table[:, output].astype(float)
            for output in np.flatnonzero(kinds == OutputKind.REAL)
        }
        return cls(
            BitMatrix.from_array(ones),
            kinds.astype(np.uint8),
            real_values,
            array.dtype,
            array.ndim == 1,
        )

    @classmethod
    def concatenate_rows(cls, batches: Sequence[Self]) -> Self:
        """Join one or more batches with equal output counts, in order."""
        if len(batches) == 1:
            return batches[0]
        kinds = np.bitwise_or.reduce([batch.kinds for batch in batches])
        real_values = {
            output: np.concatenate([batch.get_column(output) for batch in batches])
            for output in np.flatnonzero(kinds == OutputKind.REAL).tolist()
        }
        ones = BitMatrix.concatenate_rows([batch.ones for batch in batches])
        dtype = np.result_type(*{batch.dtype for batch in batches})
        return replace(batches[0], ones=ones, kinds=kinds, real_values=real_values, dtype=dtype)

    @property
    def row_count(self) -> int:
        return self.ones.row_count

    def slice_rows(self, start: int, stop: int) -> Self:
        real_values = {output: values[start:stop] for output, values in self.real_values.items()}
        return replace(self, ones=self.ones.slice_rows(start, stop), real_values=real_values)

    def select_rows(self, row_indices: IntArray) -> Self:
        real_values = {output: values[row_indices] for output, values in self.real_values.items()}
        return replace(self, ones=self.ones.select_rows(row_indices), real_values=real_values)

    def to_array(self) -> NDArray[Any]:
        """Return the outputs with the oracle's own values, shape and dtype."""
        table = self.ones.to_array().astype(self.dtype)
        for output in np.flatnonzero(self.kinds > OutputKind.ZERO_ONE).tolist():
            table[:, output] = self.get_column(output)
        return table[:, 0] if self.is_flat else table

    def get_column(self, output: int) -> FloatArray:
        """Return the oracle's own values at index `output`, with shape (m,)."""
        if output in self.real_values:
            return self.real_values[output]
        ones = self.ones.get_column(output).astype(np.float64)
        return 2 * ones - 1 if self.kinds[output] == OutputKind.PLUS_MINUS else ones


def validate_output_count(
    expected_count: int,
    outputs: OutputBatch,
    inputs: BitMatrix,
    format_input: Callable[[BitMatrix, int], str] = BitMatrix.format_row,
) -> None:
    """Raise BoxError unless each row of `outputs` has `expected_count` values."""
    if outputs.ones.column_count != expected_count:
        raise BoxError(
            f"box returned {outputs.ones.column_count} outputs for input "
            f"{format_input(inputs, 0)}; expected {expected_count}, as in earlier batches"
        )


def find_invalid_output(array: NDArray[Any]) -> tuple[str, int] | None:
    """Find the first value in `array` that is not finite or exceeds MAX_OUTPUT_MAGNITUDE.

    Returns:
        A phrase with the value and the rule, and the value's row index. None if all are valid.
    """
    if array.dtype.kind != "f":
        return None
    is_valid = np.abs(array) <= np.float64(MAX_OUTPUT_MAGNITUDE)
    if is_valid.all():
        return None
    index = tuple(np.argwhere(~is_valid)[0])
    rule = f"outputs must be finite and at most {MAX_OUTPUT_MAGNITUDE:g} in magnitude"
    return f"{array[index]}, but {rule}", int(index[0])


def parse_output_dtype(name: str) -> np.dtype[Any]:
    """Return the dtype `name` from a file, or raise ValueError unless it is bool or real."""
    if not re.fullmatch(r"bool|(u?int|float)[0-9]+", name):
        raise ValueError("dtype must be bool or a kind of real number")
    return np.dtype(name)


@dataclass
class NoiseEstimate:
    """What repeated queries have shown about each output.

    Attributes:
        noise: The probability of a flipped value, or a real output's noise fraction of variance.
        has_state: Whether the output depends on earlier queries.
    """

    noise: FloatArray
    has_state: BoolArray

    @classmethod
    def create_noiseless(cls, output_count: int) -> Self:
        return cls(np.zeros(output_count), np.zeros(output_count, np.bool_))

    @property
    def is_deterministic(self) -> bool:
        """Whether every output without state is deterministic."""
        return not self.noise.any()


class OutputEncoding:
    """The shape, dtype, kinds and ranges of all outputs observed so far.

    Args:
        first_batch: Sets the shape and the initial dtype. Pass it to `observe_batch` too.
        all_real: Whether every output counts as real, whatever its values.
    """

    def __init__(self, first_batch: OutputBatch, all_real: bool) -> None:
        self.output_count = first_batch.ones.column_count
        self.dtype = first_batch.dtype
        self.is_flat = first_batch.is_flat
        initial_kind = OutputKind.REAL if all_real else OutputKind.ONES
        self.kinds = np.full(self.output_count, initial_kind, np.uint8)
        self.min_values = np.full(self.output_count, np.inf)
        self.max_values = np.full(self.output_count, -np.inf)

    def observe_batch(self, outputs: OutputBatch) -> None:
        """Widen the dtype, kinds and ranges to include `outputs`."""
        self.dtype = np.result_type(self.dtype, outputs.dtype)
        self.kinds |= outputs.kinds
        # The minimum of each OutputKind. Those of real outputs are replaced below.
        batch_minima = np.array([1.0, 0.0, -1.0, 0.0])[outputs.kinds]
        batch_maxima = np.where(outputs.ones.words.any(axis=1), 1.0, batch_minima)
        for output, values in outputs.real_values.items():
            batch_minima[output] = values.min()
            batch_maxima[output] = values.max()
        np.minimum(self.min_values, batch_minima, out=self.min_values)
        np.maximum(self.max_values, batch_maxima, out=self.max_values)

    def get_kind(self, output: int) -> OutputKind:
        """Return the kind of `output`. One that has always been 1 counts as 0/1."""
        return OutputKind(self.kinds[output] or OutputKind.ZERO_ONE)

    @property
    def boolean_outputs(self) -> list[int]:
        return [
            output for output in range(self.output_count) if self.kinds[output] != OutputKind.REAL
        ]

    def get_signed_values(self, outputs: OutputBatch, output: int) -> FloatArray:
        """Return the values to transform: 0/1 outputs map to +1/-1, and others are unchanged."""
        if self.get_kind(output) == OutputKind.ZERO_ONE:
            return (1 - 2 * outputs.ones.get_column(output).view(np.int8)).astype(np.float64)
        return outputs.get_column(output)

    def get_labels(self, outputs: OutputBatch, output: int) -> BoolArray:
        """Return a Boolean output as bits, set where `get_signed_values` is -1."""
        return outputs.ones.get_column(output) ^ (self.get_kind(output) == OutputKind.PLUS_MINUS)

    def get_value_range(self, output: int) -> tuple[float, float]:
        """Return the minimum and maximum of `get_signed_values`."""
        if self.get_kind(output) == OutputKind.REAL:
            return float(self.min_values[output]), float(self.max_values[output])
        return -1.0, 1.0

    def get_resolution(self, output: int) -> float:
        """Return the largest difference between two values that counts as rounding error."""
        low, high = self.get_value_range(output)
        is_floating_point = self.get_kind(output) == OutputKind.REAL and self.dtype.kind == "f"
        epsilon = max(float(np.finfo(self.dtype if is_floating_point else float).eps), 2.0**-52)
        return 2 * epsilon * max(-low, high) + _RANGE_RESOLUTION * (high - low)

    @property
    def bits_per_row(self) -> int:
        """The storage size of one row of outputs."""
        return self.output_count + _BITS_PER_REAL_VALUE * int(
            np.count_nonzero(self.kinds == OutputKind.REAL)
        )
