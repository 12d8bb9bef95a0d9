"""Choosing and reading a table's target columns."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.core.levels import MARKERS, MISSING, normalize_value
from walshlearn.formats import columns, logic_columns, numerals, sequences
from walshlearn.formats.sheet import Column, Sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_MAX_LISTED_COLUMNS = 20
_COUNTER_NAME = re.compile(r"(.*[ _])?(id|index|run|order|row|trial|sample|seed|no\.?|#)", re.I)
_TARGET_NAME = re.compile(r"(target|out|output|outcome|label|class|result|response)\d*", re.I)


def choose_targets(sheet: Sheet, notes: list[str]) -> list[Column]:
    """Return the targets of a table for which the user named none, and append why to `notes`.

    Raises:
        FormatError: More than one choice is plausible.
    """
    if sides := logic_columns.split_at_separator(sheet):
        names = formatting.format_list([quote_excerpt(column.name) for column in sides[1]])
        notes.append(f"the targets are the columns after the separator: {names}")
        return sides[1]
    nonempty = [column for column in sheet.columns if not column.is_empty]
    binary_columns = [
        column for column in nonempty if columns.get_string_length(column) or _is_two_valued(column)
    ]
    binary_ids = set(map(id, binary_columns))
    numeric = [
        column
        for column in nonempty
        if id(column) not in binary_ids and numerals.is_numeric(column)
    ]
    candidates = [
        column
        for column in nonempty
        if id(column) in binary_ids
        or numerals.is_numeric(column)
        or sequences.is_sequence_column(column)
    ]
    reason = None
    if len(candidates) > 1 and not _names_suggest_other_target(candidates):
        if len(numeric) == 1 and numeric[0] is candidates[-1]:
            reason = "the only numeric column with more than two values"
        elif (
            not numeric
            and binary_columns
            and binary_columns[-1] is nonempty[-1]
            and not _has_other_outputs(binary_columns)
        ):
            reason = "the last column"
    if reason is None:
        listed = formatting.format_list([column.name for column in nonempty], _MAX_LISTED_COLUMNS)
        cause = f"the target is unclear: name its column with --target (target=), one of {listed}"
        raise FormatError(sheet.path, sheet.header_line, cause)
    notes.append(
        f"the target is {quote_excerpt(candidates[-1].name)}, "
        f"{reason}; --target (target=) selects another"
    )
    return candidates[-1:]


def _is_two_valued(column: Column) -> bool:
    has_value = ~columns.find_missing(column, columns.find_markers(column))
    is_logic = logic_columns.is_logic_output(column) or columns.is_logic_column(column)
    return (
        is_logic
        or logic_columns.is_bit_string_output(column)
        or bool(columns.infer_levels(column.select_rows(has_value)))
    )


def _names_suggest_other_target(candidates: list[Column]) -> bool:
    """Return whether the column names suggest that the last candidate is not the target."""
    *others, last = (column.name.casefold() for column in candidates)
    if _TARGET_NAME.fullmatch(last) or last == "y":
        return bool(_TARGET_NAME.fullmatch(others[-1]))
    has_target_name = any(map(_TARGET_NAME.fullmatch, others))
    return has_target_name or others[0] == "y" or bool(_COUNTER_NAME.fullmatch(last))


def _has_other_outputs(candidates: list[Column]) -> bool:
    """Return whether the rows enumerate other columns than all but the last."""
    row_count = len(candidates[0].codes)
    input_count = row_count.bit_length() - 1

    def is_enumerated(selected: list[Column]) -> bool:
        if len(selected) != input_count or any(len(column.cells) != 2 for column in selected):
            return False
        codes = sum(column.codes.astype(np.int64) << index for index, column in enumerate(selected))
        return len(np.unique(codes)) == row_count

    has_markers = any(
        MARKERS & set(map(normalize_value, column.cells)) - {"-", "none"} for column in candidates
    )
    if input_count < 2 or has_markers or is_enumerated(candidates[:-1]):
        return False
    return is_enumerated(candidates[:input_count]) or is_enumerated(candidates[-input_count:])


def find_missing_targets(column: Column) -> BoolArray:
    """Return which rows have no value in the target `column`. A don't-care is a value."""
    if logic_columns.is_logic_output(column):
        return columns.find_missing(column, MISSING)
    is_numeric = numerals.is_numeric(column)
    return columns.find_missing(column, MARKERS if is_numeric else columns.find_markers(column))


def is_boolean(column: Column) -> bool:
    """Return whether a target without missing values holds bits or labels, not measurements."""
    return not numerals.is_numeric(column) or logic_columns.is_logic_output(column)


def parse_target(column: Column, sheet: Sheet, notes: list[str]) -> NDArray[Any]:
    """Return the numbers in `column`, or its two labels as bits, with their mapping in `notes`.

    A don't-care is NaN.
    """
    is_free = np.zeros(len(column.codes), np.bool_)
    if logic_columns.is_logic_output(column):
        is_free = columns.find_missing(column, logic_columns.DONT_CARE_VALUES)
    if is_free.any():
        values = np.full(len(is_free), np.nan)
        if not is_free.all():
            values[~is_free] = parse_target(column.select_rows(~is_free), sheet, notes)
        return values
    if not numerals.is_numeric(column) and (labels := columns.infer_levels(column)):
        notes.append(
            f"in {quote_excerpt(column.name)}, {labels[0]} is read as 0 and {labels[1]} as 1"
        )
        return columns.parse_levels(column, labels).astype(np.bool_)
    return np.take(numerals.parse_numbers(column, sheet, notes), column.codes)
