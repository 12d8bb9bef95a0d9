"""Categorical and ordered variables, and the codes by which algorithms see their values.

*Codes* are an array of shape (rows, variables) that holds level indices. The code of an ordered
variable is fractional for a value between two levels.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, FloatArray
from walshlearn.core import frames
from walshlearn.core.levels import encode_level, normalize_value
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list

type LevelValue = str | bool | int | float

MAX_LEVELS = 1000

_MAX_LISTED_LEVELS = 24
# New rows often lie just beyond the training range, and calibration includes those.
_RANGE_MARGIN = 0.1


class LevelPredictor(Protocol):
    """The learned function of one output of categorical variables."""

    def predict_values(self, codes: NDArray[Any]) -> FloatArray:
        """Return the output, or a Boolean output's probability of 1, for each row of `codes`."""


class LevelError(InputError):
    """A value is not a level of its variable. `row_index` is the first row that holds it."""

    def __init__(self, message: str, row_index: int = 0) -> None:
        super().__init__(message)
        self.row_index = row_index


def format_level(value: LevelValue) -> str:
    """Return a level as users write it: 4, not 4.0."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def is_number(value: object) -> bool:
    """Return whether `value` is an int or a float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def _parse_number(value: object) -> float:
    """Return `value` as a float, or NaN if it is no number."""
    try:
        return float(normalize_value(value))
    except ValueError:
        return math.nan


@dataclass(frozen=True)
class Variable:
    """An input with a finite set of levels.

    Attributes:
        name: The column's name.
        levels: The user's values. Those of an ordered variable ascend.
        is_ordered: Whether adjacent levels are similar. Numeric ones are then interpolated.
        indicator_columns: For a one-hot group, the column of each of the last levels. If there is
            one level more, the first stands for the rows in which no column is set.
    """

    name: str
    levels: tuple[LevelValue, ...]
    is_ordered: bool = False
    indicator_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        level_count = len(self.levels)
        if not 0 < level_count <= MAX_LEVELS:
            raise InputError(
                f"{self.name} must have 1 to {MAX_LEVELS:,} levels, not {level_count:,}"
            )
        for level in self.levels:
            is_finite = isinstance(level, int | float) and abs(level) <= sys.float_info.max
            if not (is_finite or isinstance(level, str)):
                raise InputError(
                    f"a level of {self.name} must be a string, a bool or a finite number, "
                    f"not {level!r}"
                )
        if min(len(set(self.levels)), len(set(self.labels))) < level_count:
            raise InputError(f"the levels of {self.name} must all differ: {self._list_levels()}")
        if self.is_numeric and (np.diff(self.positions) <= 0).any():
            raise InputError(f"the levels of {self.name} must ascend: {self._list_levels()}")
        if self.indicator_columns and level_count - len(self.indicator_columns) not in (0, 1):
            raise InputError(f"{self.name} must have one indicator column for each level")

    @cached_property
    def is_numeric(self) -> bool:
        """Whether any number is a value of the variable."""
        return self.is_ordered and all(map(is_number, self.levels))

    @cached_property
    def positions(self) -> FloatArray:
        """The value of each level if the variable is numeric, and otherwise its index."""
        return np.array(self.levels if self.is_numeric else range(len(self.levels)), np.float64)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(format_level, self.levels))

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.indicator_columns or (self.name,)

    def encode_column(self, column: NDArray[Any], allow_unknown: bool = False) -> FloatArray:
        """Return the code of each value. A number beyond the levels gets that of the nearest.

        Raises:
            LevelError: A value is neither a level nor, for a numeric variable, a number. With
                `allow_unknown`, its code is NaN instead.
        """
        if self.is_numeric and column.dtype.kind in "biuf" and np.isfinite(column).all():
            return self._interpolate_codes(column)
        values, indices = frames.factorize_column(column)
        codes = np.array([self._encode_value(value) for value in values], np.float64)[indices]
        if not allow_unknown and (is_unknown := np.isnan(codes)).any():
            row_index = int(is_unknown.argmax())
            rule = "a number" if self.is_numeric else f"one of its levels ({self._list_levels()})"
            value = values[indices[row_index]]
            raise LevelError(f"{self.name} must be {rule}, not {value!r}", row_index)
        return codes

    def is_out_of_range(self, column: NDArray[Any]) -> BoolArray:
        """Return whether each number is beyond the levels by over a tenth of their range.

        The variable must be numeric, and `encode_column` must accept `column`.
        """
        low, high = self.positions[[0, -1]]
        margin = _RANGE_MARGIN * (high - low)
        if column.dtype.kind not in "biuf":
            values, indices = frames.factorize_column(column)
            column = np.array([_parse_number(value) for value in values])[indices]
        return np.asarray((column < low - margin) | (column > high + margin))

    def encode_indicators(
        self, columns: Sequence[NDArray[Any]], allow_unknown: bool = False
    ) -> FloatArray:
        """Return the code of each row of a one-hot group's columns.

        Raises:
            LevelError: A value is no bit, or a row sets too many or too few columns. With
                `allow_unknown`, its code is NaN instead.
        """
        bits = np.column_stack(
            [
                Variable(name, (0, 1)).encode_column(column, allow_unknown)
                for name, column in zip(self.indicator_columns, columns, strict=True)
            ]
        )
        offset = len(self.levels) - len(columns)
        set_counts = bits.sum(axis=1)
        is_invalid = (set_counts > 1) | (set_counts < 1 - offset)
        if is_invalid.any() and not allow_unknown:
            row_index = int(is_invalid.argmax())
            quantifier = "at most" if offset else "exactly"
            raise LevelError(
                f"{quantifier} one of {format_list(self.indicator_columns)} "
                f"must be 1, as in the training rows, but {set_counts[row_index]:.0f} are",
                row_index,
            )
        return np.where(is_invalid, np.nan, set_counts * (bits.argmax(axis=1) + offset))

    def decode_columns(self, codes: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the user's values for `codes`, as one array for each of `column_names`."""
        indices = np.rint(codes).astype(np.int64)
        if self.indicator_columns:
            level_indices = range(len(self.levels))[-len(self.indicator_columns) :]
            return [(indices == index).astype(np.int64) for index in level_indices]
        if self.is_numeric and (indices != codes).any():
            return [np.interp(codes, np.arange(len(self.levels)), self.positions)]
        has_one_type = self.is_numeric or len(set(map(type, self.levels))) == 1
        return [np.array(self.levels, None if has_one_type else object)[indices]]

    def _interpolate_codes(self, numbers: NDArray[Any]) -> FloatArray:
        return np.asarray(np.interp(numbers, self.positions, np.arange(len(self.levels))))

    def _encode_value(self, value: object) -> float:
        """Return the code of `value` in any usual spelling, or NaN if it has none."""
        if (index := self._level_indices.get(value)) is not None:
            return index
        text = normalize_value(value)
        if self.is_numeric:
            number = np.array(_parse_number(value))
            return float(self._interpolate_codes(number)) if np.isfinite(number) else math.nan
        spellings = [normalize_value(level) for level in self.levels]
        if spellings.count(text) == 1:
            return spellings.index(text)
        if len(spellings) == len(set(spellings)) == 2:
            bit = encode_level(text, (spellings[0], spellings[1]), allow_bits=False)
            return math.nan if bit is None else bit
        return math.nan

    @cached_property
    def _level_indices(self) -> dict[object, int]:
        return {key: index for keys in (self.labels, self.levels) for index, key in enumerate(keys)}

    def _list_levels(self) -> str:
        return format_list(self.labels, _MAX_LISTED_LEVELS)
