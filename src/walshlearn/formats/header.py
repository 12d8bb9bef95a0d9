"""Locating the header and the first data row among a table's first rows."""

import re
from collections import Counter
from collections.abc import Collection

from walshlearn.core.levels import MARKERS, fold_text, is_known_level, is_numeral, normalize_value
from walshlearn.formats.delimited import Row

_UNIT = re.compile(r"\s*([(\[].*[)\]]|-)?\s*")
_SEQUENCE = re.compile("[A-Z]{2,}")
_MIN_LEVEL_FRACTION = 0.2  # a word in this fraction of a column's rows is a level, not a name


def get_width(cells: list[str]) -> int:
    """Return the number of cells up to the last nonempty one."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def locate_header(preview: list[Row], names: Collection[str]) -> tuple[int | None, int]:
    """Return the indices in `preview` of the header and of the first data row.

    Args:
        preview: The table's first nonempty rows.
        names: Column names that the caller expects. A row that holds one is not data.

    Returns:
        The header's index, or None if there is no header, and the first data row's index, which
        is `len(preview)` if there is no data.
    """
    rows = [cells for _, cells in preview]
    folded_names = {fold_text(name) for name in names if not _is_value(name)}
    named_rows = [
        index for index, row in enumerate(rows) if folded_names & set(map(fold_text, row))
    ]
    if len(named_rows) > 1 and 0 < _find_first_data_row(rows, None) <= named_rows[0]:
        named_rows = []  # the name is a level, such as y in a column of Y and N
    start = _find_first_data_row(rows, named_rows[0] + 1 if named_rows else None)
    if start == len(rows):
        return None, start
    width = get_width(rows[start])
    candidates = [index for index in range(start) if 2 * get_width(rows[index]) > width]
    if candidates:
        header_index = max(
            candidates,
            key=lambda index: (index in named_rows, _has_names(rows[index], width), index),
        )
        while start - 1 > header_index and _resembles_data(rows[start - 1], rows[start:]):
            start -= 1
        return header_index, start
    if _is_numeric_header(rows[start], rows[start + 1 :], names):
        return start, start + 1
    return None, start


def _resembles_data(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether a row without numbers has a label or sequence like those of `later_rows`."""
    for cell, *column in zip(cells, *later_rows, strict=False):
        is_sequence = all(
            _SEQUENCE.fullmatch(other) and len(other) == len(cell) for other in (cell, *column)
        )
        if is_sequence or (cell in column and normalize_value(cell) not in MARKERS):
            return True
    return False


def _has_names(cells: list[str], width: int) -> bool:
    """Return whether more than half of `width` cells are neither empty nor units."""
    return 2 * sum(not _UNIT.fullmatch(cell) for cell in cells) > width


def _is_value(cell: str) -> bool:
    value = normalize_value(cell)
    return is_numeral(value) or is_known_level(value) or value == "inf"


def _find_value_columns(rows: list[list[str]]) -> tuple[list[set[int]], set[int]]:
    """Return the columns that hold a value in each row, and those that do in most later rows."""
    counts = Counter(pair for row in rows for pair in enumerate(row) if pair[1].strip())
    min_count = max(_MIN_LEVEL_FRACTION * len(rows), 2)
    known = {pair for pair in counts if _is_value(pair[1])}
    recurring = {pair for pair, count in counts.items() if count >= min_count}
    later_rows = rows[len(rows) // 2 :]

    def find_majority_columns(values: set[tuple[int, str]]) -> set[int]:
        totals = Counter(
            index for row in later_rows for index, cell in enumerate(row) if (index, cell) in values
        )
        return {index for index, total in totals.items() if 2 * total >= len(later_rows)}

    values = known | recurring
    columns_by_row = [
        {index for index, cell in enumerate(row) if (index, cell) in values} for row in rows
    ]
    # A recurring word, such as the allele A, can also be a name, so numbers take precedence.
    return columns_by_row, find_majority_columns(known) or find_majority_columns(recurring)


def _find_first_data_row(rows: list[list[str]], min_index: int | None) -> int:
    """Return the first row with values in most of the columns where later rows have them."""
    columns_by_row, value_columns = _find_value_columns(rows)
    for row_index in range(min_index or 0, len(rows)):
        cells = rows[row_index]
        if row_index and _is_unit_row(cells, rows[row_index + 1 :]):
            continue
        blank_columns = {
            index
            for index in value_columns
            if index < len(cells) and normalize_value(cells[index]) in MARKERS
        }
        if not row_index:
            # x is a common column name.
            blank_columns -= {
                index for index in blank_columns if normalize_value(cells[index]) == "x"
            }
        is_full = 2 * sum(bool(cell.strip()) for cell in cells) >= get_width(rows[-1])
        value_count = len(columns_by_row[row_index] & value_columns)
        has_values = 2 * value_count >= len(value_columns - blank_columns)
        if is_full and has_values and (value_columns or row_index):
            return row_index
    return min_index or len(rows)


def _is_unit_row(cells: list[str], later_rows: list[list[str]]) -> bool:
    """Return whether `cells` are units, with "-" for none, and "-" is no level of `later_rows`."""
    units = set(map(str.strip, cells))
    if "-" not in units or not later_rows or any(map(_is_value, units - {"-"})):
        return False
    return all(
        _is_value(cell) and cell.strip() not in ("-", "+")
        for row in later_rows
        for unit, cell in zip(cells, row, strict=False)
        if unit.strip() == "-"
    )


def _is_numeric_header(
    cells: list[str], later_rows: list[list[str]], names: Collection[str]
) -> bool:
    """Return whether a first row such as 0,1,2,3 names the columns of `later_rows`."""
    titles = [cell.strip() for cell in cells if cell.strip()]
    if not later_rows or len(set(titles)) < len(titles):
        return False
    if names and set(names) <= set(titles):
        return True
    outliers = [
        normalize_value(cell) not in values | MARKERS
        for cell, *column in zip(cells, *later_rows, strict=False)
        if len(values := set(map(normalize_value, set(column))) - {""}) == 2
    ]
    is_range = any(
        titles == [str(index + offset) for index in range(len(titles))] for offset in (0, 1)
    )
    if is_range and len(titles) > 2 and not all(row[-1].strip().isdigit() for row in later_rows):
        return True
    return sum(outliers) >= (1 if is_range else max(len(outliers) / 2, 2))
