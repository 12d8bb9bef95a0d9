"""The arguments of `fit`, validated and encoded, without the rows that have missing values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix, pack_inputs
from walshlearn.bits.runtime import BoolArray
from walshlearn.core import frames, levels, ports
from walshlearn.core.input_space import MAX_VARIABLES
from walshlearn.core.outputs import OutputBatch, OutputKind, find_invalid_output
from walshlearn.core.properties import OracleProperties
from walshlearn.core.table import Table
from walshlearn.pipeline.one_hot import find_one_hot_groups
from walshlearn.pipeline.variable_inference import Categories, LevelInputs, infer_level_inputs
from walshlearn.utils.errors import InputError

_MAX_SPELLINGS = 64  # of the two levels of one column
_LABEL_HINT = "; for class labels, use WalshClassifier"


def read_examples(
    x: Any, y: Any, names: Sequence[str] | None
) -> tuple[OracleProperties, BitMatrix | LevelInputs, NDArray[Any]]:
    """Validate and encode the arguments `x`, `y` and `names` of `fit`.

    Returns:
        The port names, levels and notes; and the inputs and outputs of the rows that have no
        missing value. The inputs are bits if each has two values, unless the outputs are real and
        some inputs are one-hot. The outputs have shape (rows,) or (rows, outputs).

    Raises:
        InputError: The shapes or types of `x` and `y` are invalid, or no row is complete.
    """
    if isinstance(x, Table) != (y is None):
        raise InputError("fit takes inputs x and outputs y, or a table from read_table without y")
    if isinstance(x, Table):
        input_names = x.input_names if names is None else ports.validate_names(names, x.n, "names")
        properties = OracleProperties(input_names, x.output_names, notes=x.notes, levels=x.levels)
        rows = x.x
        values = x.y
    else:
        properties, rows, values = _read_arrays(x, y, names)
    input_names = properties.input_names
    if rows.dtype == np.bool_:
        inputs = pack_inputs(rows, len(input_names))
        if not _has_one_hot_group(inputs, input_names, values):
            return properties, inputs, values
        rows = rows.astype(np.int8)
    notes = list(properties.notes)
    columns = dict(zip(input_names, rows.T, strict=True))
    if properties.levels:
        columns = _restore_levels(columns, properties.levels)
    level_inputs = infer_level_inputs(columns, _get_categories(x), notes)
    return replace(properties, notes=tuple(notes)), level_inputs, values


def _read_arrays(
    x: Any, y: Any, names: Sequence[str] | None
) -> tuple[OracleProperties, NDArray[Any], NDArray[Any]]:
    """Like `read_examples`, but the inputs are a bool array, or else the user's values."""
    rows, values, notes = _select_complete_rows(x, y)
    if values.dtype.kind not in "biuf":
        label = values.ravel()[0].item()
        raise InputError(f"y must hold bools or real numbers, not {label!r}{_LABEL_HINT}")
    if problem := find_invalid_output(values):
        raise InputError(f"y holds {problem[0]}")
    rows, default_names = _expand_sequences(rows, levels.get_column_names(x))
    input_names = ports.validate_names(
        default_names if names is None else names, rows.shape[1], "names"
    )
    input_levels: tuple[levels.Levels, ...] = ()
    if _is_two_valued(rows):
        input_levels = levels.infer_array_levels(rows, input_names)
        rows = np.asarray(levels.encode_rows(rows, input_names, input_levels), np.bool_)
    series_names = (y.name,) if isinstance(getattr(y, "name", None), str) and y.name else None
    properties = OracleProperties(
        input_names, levels.get_column_names(y) or series_names, notes=notes, levels=input_levels
    )
    return properties, rows, values


def _expand_sequences(
    rows: NDArray[Any], names: Sequence[str] | None
) -> tuple[NDArray[Any], Sequence[str]]:
    """Return `rows` and their column names, with a column for each site of sequences."""
    has_names = names is not None
    names = names or ports.generate_names("x", rows.shape[1])
    if rows.dtype.kind not in "OUT" or not (has_names or len(names) == 1):
        return rows, names
    columns = {}
    for name, column in zip(ports.validate_names(names, len(names), "x"), rows.T, strict=True):
        sites = frames.split_sequences(column) or []
        texts = set(column) if len(sites) > 1 else set()
        is_only_input = len(names) == 1 and 2 * len(texts) > len(column)
        if len(texts) > 2 and (is_only_input or frames.are_sequences(texts, len(column))):
            for index, site in enumerate(sites):
                columns[frames.get_site_name(name, index) if has_names else f"x{index}"] = site
        else:
            columns[name] = column
    return np.stack(list(columns.values()), axis=1), list(columns)


def _is_two_valued(rows: NDArray[Any]) -> bool:
    if rows.dtype == np.bool_ or (rows.dtype.kind in "iuf" and ((rows == 0) | (rows == 1)).all()):
        return True
    for column in rows.T:
        values = frames.factorize_column(column)[0]
        if len(values) > _MAX_SPELLINGS:
            return False
        if levels.find_level_pair(map(levels.normalize_value, values)) is None:
            return False
    return True


def _has_one_hot_group(inputs: BitMatrix, names: Sequence[str], values: NDArray[Any]) -> bool:
    """Boolean outputs keep one-hot inputs as bits, since their models are exported as logic."""
    if (OutputBatch.from_array(values).kinds != OutputKind.REAL).any() or len(
        names
    ) > MAX_VARIABLES:
        return False
    first_rows = np.unique(inputs.to_row_keys(), return_index=True)[1]
    return bool(find_one_hot_groups(inputs.select_rows(np.sort(first_rows)), names))


def _restore_levels(
    columns: dict[str, NDArray[Any]], pairs: Sequence[levels.Levels]
) -> dict[str, NDArray[Any]]:
    """Return the bits in `columns` as the user's levels, except for words that mean a bit."""
    return {
        name: bits if levels.are_bits(pair) else np.array(pair)[bits]
        for (name, bits), pair in zip(columns.items(), pairs, strict=True)
    }


def _get_categories(x: Any) -> dict[str, Categories]:
    """Return the levels of the categorical columns of pandas, and of the enums of polars."""
    names = levels.get_column_names(x)
    dtypes = zip(names, x.dtypes, strict=True) if names else ()
    return {
        name: Categories(dtype.categories.to_list(), bool(getattr(dtype, "ordered", False)))
        for name, dtype in dtypes
        if hasattr(getattr(dtype, "categories", None), "to_list")
    }


def _select_complete_rows(x: Any, y: Any) -> tuple[NDArray[Any], NDArray[Any], tuple[str, ...]]:
    """Return `x` and `y` as arrays without the incomplete rows, and notes that count those."""
    try:
        rows = frames.convert_to_array(x)
        values = np.asarray(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"x and y must be arrays, and y of bools or numbers: {error}") from None
    if rows.ndim != 2 or values.ndim not in (1, 2) or len(values) != len(rows) or not values.size:
        expected = "shapes (rows, n) and (rows,) or (rows, outputs), with at least one row"
        raise InputError(f"x and y must have {expected}, not {rows.shape} and {values.shape}")
    lacks_target = _find_incomplete_rows(y, values)
    lacks_input = _find_incomplete_rows(x, rows) & ~lacks_target
    is_complete = ~(lacks_target | lacks_input)
    if not is_complete.any():
        raise InputError("every row has a missing value (NaN, None or masked) in x or y")
    notes = tuple(
        f"{np.sum(is_missing):,} of {len(rows):,} rows have an empty {role}, and were left out"
        for role, is_missing in (("target", lacks_target), ("input", lacks_input))
        if is_missing.any()
    )
    if notes:
        rows = rows[is_complete]
        values = values[is_complete]
    if values.dtype == object:
        is_boolean = all(isinstance(value, bool | np.bool_) for value in values.flat)
        try:
            values = values.astype(np.bool_ if is_boolean else np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold bools or real numbers: {error}{_LABEL_HINT}") from None
    return rows, values, notes


def _find_incomplete_rows(source: Any, array: NDArray[Any]) -> BoolArray:
    """Return which rows have a missing value. `array` is `np.asarray(source)`, without a mask."""
    is_missing = np.zeros(array.shape, np.bool_)
    if array.dtype.kind == "f":
        is_missing = np.isnan(array)
    elif array.dtype == object:
        is_missing = np.fromiter(map(_is_missing, array.flat), np.bool_).reshape(array.shape)
    if np.ma.isMaskedArray(source):
        is_missing |= np.ma.getmaskarray(source)
    return np.asarray(is_missing.reshape(len(array), -1).any(axis=1))


def _is_missing(value: Any) -> bool:
    # NaN differs from itself. pandas.NA and numpy.ma.masked compare to themselves, not to a bool.
    is_reflexive = value == value
    return value is None or not (isinstance(is_reflexive, bool | np.bool_) and is_reflexive)
