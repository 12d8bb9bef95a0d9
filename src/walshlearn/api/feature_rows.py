"""Rows of features in NumPy, pandas or polars, combined without changing their types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core import ports
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError


def stack_rows(
    row: Any, baseline: Any, arguments: tuple[str, str]
) -> tuple[Any, int, Sequence[str]]:
    """Return the rows of `row` above those of `baseline`, the former's count, and feature names.

    The table is a DataFrame if either argument is one or is a pandas Series, else an array.
    `arguments` has the user's names for `row` and `baseline`, for error messages.

    Raises:
        InputError: `row` is not a table, or `baseline` does not have its features.
    """
    row_name, baseline_name = arguments
    row_data = _convert_to_columns(row, row_name)
    baseline_data = _convert_to_columns(baseline, baseline_name)
    keys = next((list(data) for data in (row_data, baseline_data) if isinstance(data, dict)), None)
    if isinstance(baseline_data, dict) and keys:
        if missing_keys := [str(key) for key in keys if key not in baseline_data]:
            raise InputError(
                f"{baseline_name} lacks the column(s) {formatting.format_list(missing_keys)}"
            )
        baseline_data = {key: baseline_data[key] for key in keys}
    row_array = _convert_to_array(row_data)
    baseline_array = _convert_to_array(baseline_data)
    feature_count = len(keys) if keys else row_array.shape[1]
    row_count = len(row_array)
    if row_array.shape != (row_count, feature_count) or not row_array.size:
        raise InputError(
            f"{row_name} must have at least one row of {feature_count or 'some'} features, "
            f"not the shape {row_array.shape}"
        )
    shape = baseline_array.shape
    if len(shape) != 2 or not shape[0] or (shape[1] != feature_count and shape != (1, 1)):
        raise InputError(
            f"{baseline_name} must be one value or rows of {feature_count}, not {shape}"
        )
    if row_array.dtype.kind == "f" and isinstance(baseline, int | float):
        baseline_array = baseline_array.astype(row_array.dtype)
    arrays = [row_array, np.broadcast_to(baseline_array, (shape[0], feature_count))]
    names: Sequence[str] = ports.generate_names("x", feature_count)
    if keys and all(isinstance(key, str) for key in keys):
        names = keys
    elif not keys and row_count == 1 and all(isinstance(value, str) for value in row_array[0]):
        names = row_array[0].tolist()
    frames = [data for data in (row, baseline) if hasattr(data, "columns")]
    if keys and frames and _is_from_library(frames[0], "polars"):
        table = _build_polars_frame(np.concatenate(arrays, dtype=object), keys, frames[0])
    elif keys and any(_is_from_library(data, "pandas") for data in (row, baseline)):
        table = _build_pandas_frame(np.concatenate(arrays, dtype=object), keys, frames)
    else:
        is_mixed = (row_array.dtype.kind == "U") != (baseline_array.dtype.kind == "U")
        table = np.concatenate(arrays, dtype=object if is_mixed else None)
        if keys:
            table = _narrow_dtype(table)
    return table, row_count, names


def mix_rows(
    table: Any, row_indices: IntArray, baseline_indices: IntArray, masks: BoolArray
) -> Any:
    """Return a table of the type of `table` with a row for each baseline row and each mask.

    Row `b * len(masks) + m` takes feature j from `table`'s row `row_indices[m]` if `masks[m, j]`,
    and else from its row `baseline_indices[b]`.
    """
    if isinstance(table, np.ndarray):
        cells = np.where(masks, table[row_indices], table[baseline_indices, None])
        return cells.reshape(-1, masks.shape[1])
    columns = (
        (key, np.where(mask, row_indices, baseline_indices[:, None]).ravel())
        for key, mask in zip(table.columns, masks.T, strict=True)
    )
    if _is_from_library(table, "polars"):
        return type(table)({key: table[key].gather(indices) for key, indices in columns})
    return type(table)(
        {key: table[key].take(indices).reset_index(drop=True) for key, indices in columns}
    )


def get_column(table: Any, index: int) -> NDArray[Any]:
    """Return the column at position `index` of an array or a DataFrame."""
    if isinstance(table, np.ndarray):
        return table[:, index]
    return np.asarray(table[table.columns[index]].to_numpy())


def is_column_varying(column: NDArray[Any], row_count: int) -> BoolArray:
    """Return whether each of the first `row_count` values may differ from some later value."""
    # A comparison with a missing value or an array has no truth value.
    with suppress(TypeError, ValueError):
        if (is_equal := column == column[-1:])[row_count:].all():
            return np.asarray(~is_equal[:row_count])
    return np.ones(row_count, np.bool_)


def _is_from_library(value: Any, library: str) -> bool:
    return any(base.__module__.partition(".")[0] == library for base in type(value).__mro__)


def _convert_to_columns(data: Any, argument: str) -> Any:
    """Return a list of values for each key if `data` has labeled features, and else `data`."""
    if _is_from_library(data, "scipy"):
        raise InputError(
            f"{argument} must be a dense array or a DataFrame, not {type(data).__name__}"
        )
    if isinstance(data, list) and data and all(isinstance(each, Mapping) for each in data):
        if any(each.keys() != data[0].keys() for each in data):
            raise InputError(f"the dicts in {argument} must all have the same keys")
        return {key: [each[key] for each in data] for key in data[0]}
    if hasattr(data, "columns"):
        if len(set(data.columns)) < len(data.columns):
            raise InputError(f"the columns of {argument} must have distinct names")
        return {key: data[key].to_list() for key in data.columns}
    if isinstance(data, Mapping) or (_is_from_library(data, "pandas") and hasattr(data, "items")):
        return {key: [value] for key, value in data.items()}
    return data.to_list() if _is_from_library(data, "polars") else data


def _convert_to_array(data: Any) -> NDArray[Any]:
    if isinstance(data, np.ndarray):
        return np.atleast_2d(data)
    if isinstance(data, dict):
        return np.atleast_2d(np.array(list(data.values()), object).T)
    return _narrow_dtype(np.atleast_2d(np.array(data, object)))


def _narrow_dtype(array: NDArray[Any]) -> NDArray[Any]:
    """Return a numeric or string array if all values are of that kind, and else `array`."""
    for kind in (Number | np.bool_, str):
        if all(isinstance(value, kind) for value in array.flat):
            return np.array(array.tolist())
    return array


def _build_pandas_frame(cells: NDArray[Any], keys: list[Any], frames: list[Any]) -> Any:
    """Return a DataFrame whose columns have their dtype in `frames`, where it holds all values."""
    import pandas as pd

    columns = {}
    for key, values in zip(keys, cells.T, strict=True):
        column = pd.Series(values.tolist())
        for frame in reversed([frame for frame in frames if _is_from_library(frame, "pandas")]):
            column = _cast_pandas_column(column, frame[key].dtype)
        columns[key] = column
    return pd.DataFrame(columns)


def _cast_pandas_column(column: Any, dtype: Any) -> Any:
    """Return `column` as `dtype`, unless that changes a value by more than float rounding."""
    import pandas as pd

    non_null = column.dropna()
    if isinstance(dtype, pd.CategoricalDtype):
        new_categories = [value for value in non_null.unique() if value not in dtype.categories]
        if new_categories:
            dtype = pd.CategoricalDtype([*dtype.categories, *new_categories], dtype.ordered)
        return column.astype(dtype)
    with suppress(TypeError, ValueError, OverflowError):
        converted = column.astype(dtype)
        if (
            dtype.kind == column.dtype.kind == "f"
            or converted.dropna().to_list() == non_null.to_list()
        ):
            return converted
    return column


def _build_polars_frame(cells: NDArray[Any], keys: list[Any], frame: Any) -> Any:
    """Return a DataFrame whose columns have their dtype in `frame`, where it holds all values."""
    import polars as pl

    columns = []
    for key, cell_values in zip(keys, cells.T, strict=True):
        values = cell_values.tolist()
        column = pl.Series(key, values, strict=False)
        dtype = frame.schema[key]
        with suppress(pl.exceptions.PolarsError):
            converted = column.cast(dtype)
            if (dtype.is_float() and column.dtype.is_numeric()) or converted.to_list() == values:
                column = converted
        columns.append(column)
    return pl.DataFrame(columns)
