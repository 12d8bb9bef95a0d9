"""The variables of a function, and the conversion between its rows and codes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core import frames, ports
from walshlearn.core.variables import MAX_LEVELS, Variable, is_number
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import escape_unprintable

MAX_VARIABLES = 10_000
MAX_TABULATED_COMBINATIONS = 1 << 20


def compute_strides(level_counts: IntArray) -> IntArray:
    """Return the weight of each code in a row's index in `InputSpace.enumerate_codes`."""
    return np.asarray(level_counts.prod() // level_counts.cumprod())


def _validate_variable_count(count: int) -> None:
    if not 0 < count <= MAX_VARIABLES:
        raise InputError(f"there must be 1 to {MAX_VARIABLES:,} variables, not {count:,}")


@dataclass(frozen=True)
class InputSpace:
    """The variables of a function, and the conversion between the user's rows and codes.

    Attributes:
        variables: The variables, in the order of the codes.
        column_order: The columns of the training rows, of which some may belong to no variable.
    """

    variables: tuple[Variable, ...]
    column_order: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _validate_variable_count(count := len(self.variables))
        ports.validate_names(self.names, count, "the variables' names")
        ports.validate_names(self.column_names, len(self._variable_columns), "the columns")

    @classmethod
    def from_levels(cls, levels: object, names: Sequence[str] | None = None) -> Self:
        """Validate a user's `levels`. A variable whose levels are all numbers is ordered.

        Args:
            levels: A mapping from names to lists of levels, or a list of such lists. A string is
                a list of letters.
            names: The names for a list of lists. By default x0, x1 and so on.

        Raises:
            InputError: `levels` has another form, or a level is invalid or repeated.
        """
        if isinstance(levels, str) or not isinstance(levels, Iterable):
            raise InputError(
                f"levels must map each name to its levels, or be a list of lists, not {levels!r}"
            )
        alphabets = list(levels.values() if isinstance(levels, Mapping) else levels)
        _validate_variable_count(len(alphabets))
        if names is None:
            default_names = ports.generate_names("x", len(alphabets))
            names = list(levels) if isinstance(levels, Mapping) else default_names
        variables = []
        valid_names = ports.validate_names(names, len(alphabets), "names")
        for name, alphabet in zip(valid_names, alphabets, strict=True):
            if not isinstance(alphabet, Sequence | np.ndarray):
                raise InputError(f"the levels of {name} must be a list, not {alphabet!r}")
            values = [frames.unwrap_scalar(value) for value in alphabet[: MAX_LEVELS + 1]]
            if len(values) > MAX_LEVELS:
                raise InputError(
                    f"{name} has {len(alphabet):,} levels; the limit is {MAX_LEVELS:,}"
                )
            is_ordered = all(map(is_number, values))
            variables.append(
                Variable(name, tuple(sorted(values) if is_ordered else values), is_ordered)
            )
        return cls(tuple(variables))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The columns that the variables read: `names`, unless there are one-hot groups."""
        used_names = set(self._variable_columns)
        return tuple(
            name for name in self.column_order or self._variable_columns if name in used_names
        )

    @cached_property
    def level_counts(self) -> IntArray:
        return np.array([len(variable.levels) for variable in self.variables], np.int64)

    @cached_property
    def combination_count(self) -> int:
        return math.prod(self.level_counts.tolist())

    @cached_property
    def bit_widths(self) -> IntArray:
        """The number of bits that `pack_codes` gives each variable."""
        return np.array([max(count - 1, 1).bit_length() for count in self.level_counts.tolist()])

    def encode_rows(self, x: Any, *, allow_unknown: bool = False) -> FloatArray:
        """Return the codes of a user's rows.

        Args:
            x: An array-like of shape (rows, columns), a DataFrame, whose columns match by name, or
                one column of sequences with a letter for each variable.
            allow_unknown: Whether a value that is not a level gets the code NaN, and no error.

        Raises:
            InputError: A column is missing, or a value is not a level (then a `LevelError`).
        """
        selected = frames.select_columns(x, self.column_names, self.column_order)
        columns = dict(zip(self.column_names, selected, strict=True))
        codes = np.empty((len(self.variables), len(selected[0])))
        for index, variable in enumerate(self.variables):
            if names := variable.indicator_columns:
                codes[index] = variable.encode_indicators(
                    [columns[name] for name in names], allow_unknown
                )
            else:
                codes[index] = variable.encode_column(columns[variable.name], allow_unknown)
        return codes.T

    def find_out_of_range_rows(self, x: Any) -> dict[Variable, BoolArray]:
        """Return a mask of the rows of `x` for each numeric variable with values out of range."""
        if not any(variable.is_numeric for variable in self.variables):
            return {}
        selected = frames.select_columns(x, self.column_names, self.column_order)
        columns = dict(zip(self.column_names, selected, strict=True))
        return {
            variable: mask
            for variable in self.variables
            if variable.is_numeric
            and (mask := variable.is_out_of_range(columns[variable.name])).any()
        }

    def decode_codes(self, codes: NDArray[Any]) -> NDArray[Any]:
        """Return the user's rows for `codes`. The dtype is object unless all columns share one."""
        columns = {
            name: column
            for variable, variable_codes in zip(self.variables, codes.T, strict=True)
            for name, column in zip(
                variable.column_names, variable.decode_columns(variable_codes), strict=True
            )
        }
        is_mixed = len({column.dtype.kind for column in columns.values()}) > 1
        ordered = [columns[name] for name in self.column_names]
        return np.stack(ordered, axis=1, dtype=object if is_mixed else None)

    def format_codes(self, codes: IntArray) -> str:
        """Return one row as text, such as `codec=av1,threads=8`."""
        pairs = zip(self.variables, codes.tolist(), strict=True)
        return escape_unprintable(
            ",".join(f"{each.name}={each.labels[code]}" for each, code in pairs)
        )

    def enumerate_codes(self) -> IntArray:
        """Return all `combination_count` rows of codes. The last variable changes fastest."""
        strides = compute_strides(self.level_counts)
        return np.arange(self.combination_count)[:, None] // strides % self.level_counts

    def sample_codes(self, rng: np.random.Generator, row_count: int) -> IntArray:
        """Return `row_count` uniform rows of codes."""
        return rng.integers(self.level_counts, size=(row_count, len(self.variables)))

    def pack_codes(self, codes: NDArray[Any]) -> BitMatrix:
        """Return integral `codes` in binary, each with its least significant bit first."""
        variable_indices, shifts = self._bit_layout
        columns = codes.T.astype(np.uint16)[variable_indices] >> shifts[:, None]
        return BitMatrix.from_columns(np.ascontiguousarray(columns & 1, np.bool_))

    def unpack_codes(self, inputs: BitMatrix) -> IntArray:
        """Invert `pack_codes`."""
        shifts = self._bit_layout[1]
        weighted_bits = inputs.to_array() << shifts
        return np.add.reduceat(weighted_bits, np.flatnonzero(shifts == 0), axis=1, dtype=np.int64)

    @cached_property
    def _variable_columns(self) -> tuple[str, ...]:
        return tuple(name for variable in self.variables for name in variable.column_names)

    @cached_property
    def _bit_layout(self) -> tuple[IntArray, NDArray[np.uint16]]:
        """The variable of each packed bit, and its significance."""
        shifts = np.concatenate([np.arange(width, dtype=np.uint16) for width in self.bit_widths])
        return np.repeat(np.arange(len(self.variables)), self.bit_widths), shifts
