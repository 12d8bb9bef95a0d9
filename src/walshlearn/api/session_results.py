"""Validation of the arguments of `Session.tell_outputs`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.api.session_settings import SessionSettings
from walshlearn.core.exact_codes import encode_exact_rows
from walshlearn.core.outputs import OutputBatch, OutputKind, find_invalid_output
from walshlearn.core.variables import LevelError
from walshlearn.session.database import RowKeys
from walshlearn.utils.errors import InputError


def encode_inputs(settings: SessionSettings, x: Any) -> RowKeys:
    """Return the row keys of `x`.

    Raises:
        InputError: `x` has another shape, or a row is invalid or forbidden (then a `LevelError`).
    """
    codes = encode_exact_rows(settings.space, x)
    if not (is_allowed := settings.constraints.is_allowed(codes)).all():
        row_index = int(is_allowed.argmin())
        raise LevelError("the inputs are a forbidden combination, which is never asked", row_index)
    return settings.space.pack_codes(codes).to_row_keys()


def convert_values(y: Any, row_count: int) -> NDArray[Any]:
    """Return `y` as bools or floats, with NaN for each None or masked value.

    Raises:
        InputError: `y` has another shape than (row_count,) or (row_count, outputs), or holds text
            or a value out of range (then a `LevelError`).
    """
    try:
        if hasattr(y, "to_numpy") and np.asarray(y).dtype == object:
            y = y.to_numpy(object, na_value=np.nan)
        values = np.asarray(y)
        if values.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {values.dtype}")
        if values.dtype != np.bool_ and values.dtype.kind != "f":
            values = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"y must hold bools or real numbers, or NaN: {error}") from None
    if np.ma.is_masked(y):
        values = np.where(np.ma.getmaskarray(y), np.nan, values)
    if values.ndim not in (1, 2) or len(values) != row_count or 0 in values.shape[1:]:
        expected = f"({row_count},) or ({row_count}, outputs), as x has {row_count} rows"
        raise InputError(f"y must have the shape {expected}, not {values.shape}")
    if problem := find_invalid_output(np.where(np.isnan(values), False, values)):
        raise LevelError(f"y holds {problem[0]}; NaN marks a failed measurement", problem[1])
    return values


def conform_values(
    settings: SessionSettings, values: NDArray[Any], stored_values: NDArray[Any]
) -> NDArray[Any]:
    """Return `values` with the shape of the rows of `stored_values`, if those are not all NaN.

    Raises:
        InputError: The number of outputs has changed, or a value contradicts `settings.kind`.
    """
    row_shape = values.shape[1:] if np.isnan(stored_values).all() else stored_values.shape[1:]
    if np.isnan(values).all():
        return np.full((len(values), *row_shape), np.nan)
    table = values.reshape(len(values), -1)
    for count in (math.prod(row_shape), len(settings.output_names or table.T)):
        if table.shape[1] != count:
            raise InputError(f"y has {table.shape[1]} output(s), but the session has {count}")
    if settings.kind == "boolean":
        kinds = OutputBatch.from_array(np.where(np.isnan(table), True, table)).kinds
        if (kinds == OutputKind.REAL).any():
            raise InputError("kind='boolean' needs outputs that are all 0/1 or all +1/-1")
    return values.reshape(len(values), *row_shape)
