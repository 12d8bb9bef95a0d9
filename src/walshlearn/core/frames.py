"""The columns of a user's array, list of rows or DataFrame, each with its own type."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import IntArray
from walshlearn.core.levels import get_column_names
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_list

_MIN_UNREPEATED_LENGTH = 6  # shorter strings that rarely repeat may be words


def unwrap_scalar(value: Any) -> Any:
    """Return a NumPy scalar as the Python value, and any other `value` unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def factorize_column(column: NDArray[Any]) -> tuple[list[Any], IntArray]:
    """Return the distinct values of `column`, as Python values, and each row's index into them.

    Raises:
        InputError: A value is not hashable.
    """
    if column.dtype != object:
        values, inverse = np.unique(column, return_inverse=True)
        return values.tolist(), inverse
    indices: dict[Any, int] = {}
    try:
        inverse = np.array([indices.setdefault(value, len(indices)) for value in column], np.int64)
    except TypeError as error:
        raise InputError(f"x must hold strings, bools or numbers: {error}") from None
    return [unwrap_scalar(value) for value in indices], inverse


def convert_to_array(x: Any) -> NDArray[Any]:
    """Return `x` as an array whose numbers stay numbers. A flat list of strings is one column."""
    array = np.asarray(x)
    if array.dtype.kind == "U" and isinstance(x, Sequence):
        array = np.asarray(x, object)
    is_text = array.ndim == 1 and any(isinstance(value, str) for value in array)
    return array[:, None] if is_text else array


def split_columns(x: Any) -> list[NDArray[Any]]:
    """Return the columns of `x`.

    Raises:
        InputError: `x` is not two-dimensional.
    """
    if names := get_column_names(x):
        if len(set(names)) < len(names):
            raise InputError(f"the columns of x must have different names: {format_list(names)}")
        return [np.asarray(x[name]) for name in names]
    try:
        array = convert_to_array(x)
    except ValueError as error:
        raise InputError(f"the rows of x must have equal lengths: {error}") from None
    if array.ndim != 2:
        raise InputError(
            f"x must have the shape (rows, columns), or hold sequences, not the shape {array.shape}"
        )
    return list(array.T)


def split_sequences(column: NDArray[Any]) -> list[NDArray[Any]] | None:
    """Return one column of letters a site, or None unless all values are strings of one length."""
    if not all(isinstance(value, str) for value in column) or len(set(map(len, column))) != 1:
        return None
    letters = np.ascontiguousarray(column, np.str_).view("U1").reshape(len(column), -1)
    return list(letters.T[: len(column[0])])


def are_sequences(texts: Collection[str], row_count: int) -> bool:
    """Return whether the distinct `texts`, of one length, are sequences and not labels.

    Sequences recombine their letters, so there are more of them than an additive model of the
    sites has parameters. Long ones that rarely repeat in `row_count` rows count too.
    """
    sites = list(zip(*texts, strict=True))
    is_unrepeated = 2 * len(texts) > row_count and len(sites) >= _MIN_UNREPEATED_LENGTH
    return is_unrepeated or len(texts) > 1 + sum(len(set(site)) - 1 for site in sites)


def get_site_name(column_name: str, site_index: int) -> str:
    """Return the name of a site of a column of sequences. Sites count from 0."""
    return f"{column_name}[{site_index}]"


def has_sequences(x: Any, names: Sequence[str]) -> bool:
    """Return whether `x` seems to hold some of the inputs `names` as the sites of sequences."""
    if column_names := get_column_names(x):
        return any(get_site_name(name, 0) in names for name in column_names)
    if len(names) < 2 or not isinstance(x, Collection) or not len(x):
        return False
    first_row = np.asarray(next(iter(x)))
    return first_row.size == 1 and isinstance(first_row.item(), str)


def reject_masked_values(x: Any) -> None:
    if np.ma.is_masked(x):
        raise InputError("x has masked values; a prediction needs a value for every input")


def select_columns(
    x: Any, names: Sequence[str], all_names: Sequence[str] = ()
) -> list[NDArray[Any]]:
    """Return the columns `names` of `x`: by name, by position, or as the sites of sequences.

    Args:
        x: An array-like, a DataFrame, or a list of mappings from names to values.
        names: The columns to return.
        all_names: Another layout that an array may have, with further columns.

    Raises:
        InputError: `x` has masked values, or lacks a column.
    """
    reject_masked_values(x)
    column_names = get_column_names(x) or ()
    if isinstance(x, Sequence) and x and all(isinstance(row, Mapping) for row in x):
        column_names = tuple(name for name in x[0] if all(name in row for row in x))
        x = np.array([[row[name] for name in column_names] for row in x], object)
    columns = split_columns(x)
    named = dict(zip(column_names, columns, strict=False))
    for name in {name.rpartition("[")[0] for name in names if name not in named} & set(named):
        sites = split_sequences(named[name]) or []
        if get_site_name(name, len(sites) - 1) not in {*names, *all_names}:
            raise InputError(f"the sequences in {name} must have the length of the training rows")
        named |= {get_site_name(name, index): site for index, site in enumerate(sites)}
    if not set(named) & set(names):
        if len(columns) == 1 < len(names):
            columns = split_sequences(columns[0]) or columns
        if len(columns) not in (len(names), len(all_names or names)):
            raise InputError(
                f"x must have {len(names)} columns ({format_list(names)}), or sequences of "
                f"{len(names)} letters, not {len(columns)}"
            )
        named = dict(zip(names if len(columns) == len(names) else all_names, columns, strict=True))
    if missing_names := [name for name in names if name not in named]:
        raise InputError(f"x lacks the column(s) {format_list(missing_names)}")
    return [named[name] for name in names]


def group_rows(array: NDArray[Any]) -> IntArray:
    """Number the distinct rows of a numeric `array` from 0, by their first occurrence."""
    rows = np.ascontiguousarray(array)
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[inverse]
