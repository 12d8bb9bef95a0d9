"""Labeled examples read from a table file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.bits.matrix import pack_inputs
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.bits.sampling import encode_integers
from walshlearn.core.levels import Levels
from walshlearn.core.ports import parse_port_index
from walshlearn.core.three_state import find_enable_indices
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_MAX_LISTED_INPUTS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Input vectors and their outputs. A table with one output row for every input is a box.

    Attributes:
        x: The inputs, of shape (rows, n): bits, or the cells if `is_categorical`. Those are floats
            in a numeric column, and else strings with one spelling a level.
        y: The outputs, of shape (rows,) for one target and (rows, targets) for several. A
            don't-care is NaN.
        input_names: The name of each input.
        output_names: The name of each target.
        levels: The file's two values for each input. Empty for a column of bit strings, and if
            `is_categorical`.
        notes: Notes on how the file was read.
        path: The file.
        line_numbers: The line of each row, unless the rows were expanded or are not text.
    """

    x: NDArray[Any]
    y: NDArray[Any]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    levels: tuple[Levels, ...]
    notes: tuple[str, ...]
    path: str
    line_numbers: IntArray | None = None

    @property
    def n(self) -> int:
        return len(self.input_names)

    @property
    def is_categorical(self) -> bool:
        """Whether some input does not have two values."""
        return bool(self.x.dtype == object)

    @cached_property
    def is_specified(self) -> BoolArray | None:
        """Which entries of `y` are not don't-cares, or None if all are."""
        is_specified: BoolArray = ~np.isnan(self.y)
        return None if is_specified.all() else is_specified

    @property
    def is_complete(self) -> bool:
        """Whether the inputs are bits, and every combination of them has a row."""
        if self.is_categorical or len(self.x) < 2**self.n:
            return False
        return bool((self._row_indices >= 0).all())

    def __call__(self, x: ArrayLike) -> NDArray[Any]:
        """Look up the rows of `x`, of shape (rows, n), in `truth_table`."""
        indices = self._encode_inputs(x)
        outputs: NDArray[Any] = self.truth_table[indices]
        return outputs

    @cached_property
    def truth_table(self) -> NDArray[Any]:
        """The outputs for all 2^n inputs, with 0 for a don't-care.

        Row u is for the input whose bit i is bit i of u.

        Raises:
            FormatError: An input is absent, or has conflicting outputs.
        """
        if self.is_categorical:
            raise self.create_oracle_error("some inputs do not have two values")
        if not self.is_complete:
            count = len(np.unique(pack_inputs(self.x, self.n).to_row_keys()))
            raise self.create_oracle_error(
                f"it has outputs for only {count:,} of 2^{self.n} inputs"
            )
        y = self.y
        if self.is_specified is not None:
            y = np.nan_to_num(y)
            y = y.astype(np.bool_) if np.isin(y, (0, 1)).all() else y
        if len(y) > 2**self.n:
            self._validate_repeats(y)
        return np.take(y, self._row_indices, axis=0)

    @cached_property
    def dont_cares(self) -> Circuit | None:
        """For a complete table with don't-cares, a circuit that is 1 where an output is one."""
        if self.is_specified is None or not self.is_complete:
            return None
        builder = AigBuilder(self.n)
        input_indices = np.arange(self.n)
        literals = [
            QuasiReducedBdd.from_truth_table(self.n, input_indices, ~column).emit_nodes(builder)
            for column in self.is_specified.reshape(len(self.x), -1)[self._row_indices].T
        ]
        return builder.build_circuit(self.input_names, self.output_names, literals)

    def select_ports(self, inputs: Sequence[str] | None, outputs: Sequence[str] | None) -> Self:
        """Return the table of some `inputs` and `outputs`, by name or index. None means all.

        A three-state output keeps its enable.

        Raises:
            InputError: A name selects no port.
        """
        if not inputs and not outputs:
            return self
        input_indices = _parse_port_indices(self.input_names, inputs, "input")
        indices = _parse_port_indices(self.output_names, outputs, "output")
        enables = find_enable_indices(self.output_names)
        indices += [
            enable
            for index, enable in enables.items()
            if index in indices and enable not in indices
        ]
        y = self.y.reshape(len(self.x), -1)[:, indices]
        return replace(
            self,
            x=self.x[:, input_indices],
            y=y[:, 0] if len(indices) == 1 else y,
            input_names=tuple(self.input_names[index] for index in input_indices),
            output_names=tuple(self.output_names[index] for index in indices),
            levels=tuple(self.levels[index] for index in input_indices) if self.levels else (),
        )

    @cached_property
    def _row_indices(self) -> IntArray:
        """The first row of each of the 2^n inputs, or -1."""
        codes, first_indices = np.unique(self._encode_inputs(self.x), return_index=True)
        row_indices = np.full(2**self.n, -1)
        row_indices[codes] = first_indices
        return row_indices

    def _validate_repeats(self, y: NDArray[Any]) -> None:
        """Raise FormatError if rows with equal inputs differ in `y`."""
        first_rows = self._row_indices[self._encode_inputs(self.x)]
        has_conflict = (y != y[first_rows]).reshape(len(y), -1).any(axis=1)
        if has_conflict.any():
            row = has_conflict.argmax()
            cause = (
                f"the input {''.join(map(str, self.x[row].astype(int)))} has conflicting outputs"
            )
            if (lines := self.line_numbers) is not None:
                cause += f" on lines {lines[first_rows[row]]} and {lines[row]}"
            raise self.create_oracle_error(cause)

    def create_oracle_error(self, cause: str) -> FormatError:
        return FormatError(self.path, None, f"the table cannot be a box, since {cause}: use fit")

    def _encode_inputs(self, x: ArrayLike) -> IntArray:
        return encode_integers(pack_inputs(x, self.n), np.arange(self.n))

    def __repr__(self) -> str:
        signature = (
            f"{formatting.format_list(self.input_names, _MAX_LISTED_INPUTS)} "
            f"-> {formatting.format_list(self.output_names)}"
        )
        return formatting.escape_unprintable(
            f"<Table of {len(self.x):,} rows: {'; '.join((signature, *self.notes))}>"
        )


def _parse_port_indices(names: Sequence[str], keys: Sequence[str] | None, kind: str) -> list[int]:
    """Return the distinct indices that `keys` select among `names`, or all if there are no keys."""
    if not keys:
        return list(range(len(names)))
    return list(dict.fromkeys(parse_port_index(names, key, kind) for key in keys))
