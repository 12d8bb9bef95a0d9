"""Codes of rows in which every value must be a level, with no interpolation between levels."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import IntArray
from walshlearn.core import frames
from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import normalize_value
from walshlearn.core.variables import Variable

_ROUNDING_TOLERANCE = 1e-6
"""Relative. A spreadsheet saves a number with only the digits that it displays."""


def encode_exact_rows(space: InputSpace, x: Any) -> IntArray:
    """Return the level indices of a user's rows, in any form that `InputSpace.encode_rows` takes.

    Raises:
        InputError: A column is missing, or a value is not a level (then a `LevelError`).
    """
    columns = frames.select_columns(x, space.names)
    codes = [
        replace(variable, is_ordered=False).encode_column(_restore_levels(variable, column))
        for variable, column in zip(space.variables, columns, strict=True)
    ]
    return np.array(codes, np.int64).T


def _restore_levels(variable: Variable, column: NDArray[Any]) -> NDArray[Any]:
    """Replace each rounded level of a numeric `variable` by the level itself."""
    if not variable.is_numeric or column.dtype.kind in "biu":
        return column
    values, indices = frames.factorize_column(column)
    for index, value in enumerate(values):
        with suppress(ValueError):
            distances = np.abs(variable.positions - float(normalize_value(value)))
            nearest = int(distances.argmin())
            if distances[nearest] <= _ROUNDING_TOLERANCE * abs(variable.positions[nearest]):
                values[index] = variable.levels[nearest]
    return np.fromiter(values, object)[indices]
