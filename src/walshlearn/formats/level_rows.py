"""Rows of a categorical model's inputs: columns by name or position, or one of sequences."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import MARKERS, fold_text, is_numeral, normalize_value
from walshlearn.core.variables import LevelError, Variable
from walshlearn.formats import numerals, sequences
from walshlearn.formats.delimited import Row
from walshlearn.formats.header import get_width, locate_header
from walshlearn.formats.sheet import Column, Sheet, read_sheet
from walshlearn.utils.errors import FormatError
from walshlearn.utils.formatting import format_list


def read_level_rows(path: Path, space: InputSpace, *, encoding: str | None = None) -> NDArray[Any]:
    """Read the input rows in a file, and validate them against `space`.

    Args:
        path: The file, or `-` for standard input.
        space: The model's variables.
        encoding: The encoding of a text file. By default UTF-8.

    Returns:
        An object array of shape (rows, len(space.column_names)), as `space.encode_rows` takes it.

    Raises:
        FormatError: A column is absent, or a value is not a level of its variable.
    """
    names = space.column_names
    variables = {name: variable for variable in space.variables for name in variable.column_names}
    alphabets = [
        ("0", "1") if variables[name].indicator_columns else variables[name].labels
        for name in names
    ]
    locator = partial(locate_input_header, alphabets=alphabets)
    sheet = read_sheet(path, names, encoding=encoding, locator=locator)
    columns = select_input_columns(sheet, names)
    cells = np.empty((len(columns[0].codes), len(names)), object)
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        cells[:, index] = _parse_cells(sheet, column, variables[name])
    try:
        space.encode_rows(cells)
    except LevelError as error:
        raise FormatError(path, int(columns[0].line_numbers[error.row_index]), str(error)) from None
    return cells


def locate_input_header(
    preview: list[Row], names: Collection[str], alphabets: Sequence[Sequence[str]]
) -> tuple[int | None, int]:
    """Like `locate_header`, but a row with levels from `alphabets` is data, even if malformed."""
    rows = [[cell.strip() for cell in cells[: get_width(cells)]] for _, cells in preview]
    if rows and not set(map(fold_text, names)) <= set(map(fold_text, rows[0])):
        if _is_mostly_levels(rows[0], alphabets):
            return None, 0
        if len(rows) > 1 and all(len(cells) == 1 for cells in rows):
            return 0, 1
    header_index, start = locate_header(preview, names)
    if header_index is None:
        return None, start
    levels = {normalize_value(level) for alphabet in alphabets for level in alphabet} - MARKERS
    data_indices = (
        index
        for index in range(header_index + 1, start)
        if levels & set(map(normalize_value, rows[index]))
    )
    return header_index, next(data_indices, start)


def _is_mostly_levels(cells: list[str], alphabets: Sequence[Sequence[str]]) -> bool:
    """Return whether `cells`, or the letters of its one sequence, are a row of the inputs."""
    if len(cells) == 1 < len(alphabets) and not sequences.SEQUENCE_NAME.fullmatch(cells[0]):
        cells = list(cells[0])
    level_count = sum(
        is_numeral(cell) or normalize_value(cell) in map(normalize_value, alphabet)
        for cell, alphabet in zip(cells, alphabets, strict=False)
    )
    return len(cells) == len(alphabets) and 2 * level_count >= len(alphabets)


def select_input_columns(sheet: Sheet, names: Sequence[str]) -> list[Column]:
    """Return a column for each of `names`: by name, as a site of sequences, or by position.

    Raises:
        FormatError: An input has no column, or a sequence has another length.
    """
    if sheet.header_line is None and len(sheet.columns) == len(names):
        return sheet.columns
    matches = dict(zip(names, sheet.find_columns(names), strict=True))
    site_names: dict[str, list[str]] = {}
    for name in names:
        if matches[name] is None and name.endswith("]"):
            site_names.setdefault(name.rpartition("[")[0], []).append(name)
    for group, source in zip(site_names.values(), sheet.find_columns(site_names), strict=True):
        if source is not None:
            matches |= zip(group, sequences.split_sites(source, len(group)), strict=True)
    if any(matches.values()):
        sheet.require_columns([name for name in names if matches[name] is None])
        return [column for column in matches.values() if column]
    sources = [
        column
        for column in sheet.columns
        if sequences.get_common_length(column) == len(names) and not numerals.is_numeric(column)
    ]
    named = [column for column in sheet.columns if sequences.SEQUENCE_NAME.fullmatch(column.name)]
    for candidates in (sources, named, sheet.columns):
        if len(candidates) == 1 < len(names):
            return sequences.split_sites(candidates[0], len(names))
    cause = (
        f"expected a header that names the inputs {format_list(names)}, "
        f"or one column of sequences of {len(names)} letters"
    )
    raise FormatError(sheet.path, sheet.header_line, cause)


def _parse_cells(sheet: Sheet, column: Column, variable: Variable) -> NDArray[Any]:
    """Return each row's value: a float if `variable` has numeric levels, else the cell's text."""
    values: list[Any] = [cell.strip() for cell in column.cells]
    has_numbers = not any(isinstance(level, str) for level in variable.levels)
    if has_numbers and all(map(is_numeral, values)):
        values = numerals.parse_numbers(column, sheet, []).tolist()
    return np.take(np.array(values, object), column.codes)
