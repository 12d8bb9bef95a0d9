"""Numeric columns: decimal marks, thousands separators, percent and currency signs."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.levels import (
    GROUPED_NUMBER,
    MARKERS,
    MAX_OUTPUT_MAGNITUDE,
    NUMBER_PATTERN,
    is_numeral,
    split_unit,
)
from walshlearn.formats.sheet import Column, Sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils.errors import FormatError

_MIN_NUMERIC_FRACTION = 0.8
_SAMPLED_CELLS = 1000
_PLAIN_CHARACTERS = re.compile(r"[0-9.eE+-]*")
_OTHER_MARK = {".": ",", ",": "."}


def is_numeric(column: Column) -> bool:
    """Return whether most distinct cells of `column`, missing values aside, are numbers."""
    cells = [
        cell for cell in column.cells[:_SAMPLED_CELLS] if cell.strip().casefold() not in MARKERS
    ]
    return sum(map(is_numeral, cells)) >= _MIN_NUMERIC_FRACTION * len(cells) > 0


def _parse_plain_numbers(column: Column) -> FloatArray | None:
    """Return the value of each distinct cell, or None unless all are like -1.5 or 2e3."""
    if _PLAIN_CHARACTERS.fullmatch("".join(column.cells)):
        with suppress(ValueError):
            return np.array(list(map(float, column.cells)))
    return None


def estimate_numbers(column: Column) -> FloatArray:
    """Return each row's value with any mark read as decimal, or NaN. It never raises."""
    if (values := _parse_plain_numbers(column)) is None:
        texts = (split_unit(cell)[0].replace(",", ".") for cell in column.cells)
        values = np.array(
            [float(text) if NUMBER_PATTERN.fullmatch(text) else np.nan for text in texts]
        )
    return np.take(np.where(np.isfinite(values), values, np.nan), column.codes)


def parse_numbers(column: Column, sheet: Sheet, notes: list[str]) -> FloatArray:
    """Return the value of each distinct cell of `column`.

    Args:
        column: A column without missing values.
        sheet: Its table, whose separator and other columns can determine the decimal mark.
        notes: Receives a note if a unit or a thousands separator was removed.

    Raises:
        FormatError: A cell is not a number, units differ, or the decimal mark is ambiguous.
    """
    plain_values = _parse_plain_numbers(column)
    if (
        plain_values is not None
        and (np.abs(plain_values) <= MAX_OUTPUT_MAGNITUDE).all()
        and _choose_decimal_mark(column, column.cells, sheet) == "."
    ):
        return plain_values
    texts, units = zip(*map(split_unit, column.cells), strict=True)
    decimal_mark = _choose_decimal_mark(column, texts, sheet)
    values = np.empty(len(texts))
    grouped_example = None
    for index, text in enumerate(texts):
        if (grouped := GROUPED_NUMBER.fullmatch(text)) and grouped["mark"] != decimal_mark:
            text = text.replace(grouped["mark"], "")
            grouped_example = grouped_example or f"{quote_excerpt(texts[index])} is read as {text}"
        is_valid = NUMBER_PATTERN.fullmatch(text) and _OTHER_MARK[decimal_mark] not in text
        values[index] = float(text.replace(",", ".")) if is_valid else np.nan
    if not (in_range := np.abs(values) <= MAX_OUTPUT_MAGNITUDE).all():
        raise column.create_cell_error(
            int(in_range.argmin()), f"must hold numbers like 1{decimal_mark}5"
        )
    if unit := next(filter(None, units), ""):
        for index in np.flatnonzero(values).tolist():
            if units[index] != unit:
                raise column.create_cell_error(
                    index, f"must have the unit {unit} in every cell or in none"
                )
        notes.append(f"{quote_excerpt(column.name)} is in units of {unit}")
    if grouped_example:
        notes.append(f"{quote_excerpt(column.name)} has thousands separators: {grouped_example}")
    return values


def _find_decimal_mark(texts: Sequence[str]) -> str | None:
    """Return the decimal mark that the first unambiguous number in `texts` implies, if any."""
    for text in texts:
        grouped = GROUPED_NUMBER.fullmatch(text)
        marks: list[str] = re.findall(r"[.,]", text)
        if not marks or not (grouped or NUMBER_PATTERN.fullmatch(text)):
            continue
        if not grouped or marks[-1] != grouped["mark"]:
            return marks[-1]
        if len(marks) > 1:
            return _OTHER_MARK[marks[0]]
    return None


def _choose_decimal_mark(column: Column, texts: Sequence[str], sheet: Sheet) -> str:
    """Return "." or ",". Numbers like 1.320 and 1,320 need evidence from other cells."""
    if decimal_mark := _find_decimal_mark(texts):
        return decimal_mark
    ambiguous = [
        text for text in texts if NUMBER_PATTERN.fullmatch(text) and re.search("[.,]", text)
    ]
    if not ambiguous:
        return "."
    mark = ambiguous[0][-4]
    unsigned_texts = (text.lstrip("+-") for text in texts)
    digit_count = max((len(text) for text in unsigned_texts if text.isdigit()), default=0)
    if digit_count > 3 or (sheet.separator is None and mark == "."):
        return mark
    # A format that writes 1.320 with its trailing zero would write 925 as 925.000.
    if digit_count == 3 and any(text.endswith("0") for text in ambiguous):
        return _OTHER_MARK[mark]
    other_marks = {
        _find_decimal_mark([split_unit(cell)[0] for cell in other.cells[:_SAMPLED_CELLS]])
        for other in sheet.columns
        if is_numeric(other)
    }
    if len(found_marks := list(filter(None, other_marks))) == 1:
        return found_marks[0]
    if sheet.separator == "," or (mark == "." and sheet.separator != ";" and digit_count < 3):
        return "."
    cause = (
        f"{quote_excerpt(ambiguous[0])} has a decimal "
        f"{'comma' if mark == ',' else 'point'}, or one for "
        f"thousands: write {quote_excerpt(column.name)} without thousands separators, "
        "or with other than 3 decimal places"
    )
    raise FormatError(column.path, column.get_line_number(texts.index(ambiguous[0])), cause)
