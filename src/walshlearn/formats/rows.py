"""Input vectors for a model: headerless rows, or a table whose header names the inputs."""

import codecs
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from walshlearn.bits.runtime import BoolArray
from walshlearn.core.levels import (
    BINARY_LEVELS,
    NUMBER_PATTERN,
    Levels,
    are_bits,
    encode_level,
    normalize_value,
)
from walshlearn.formats import columns
from walshlearn.formats.delimited import SEPARATORS
from walshlearn.formats.level_rows import locate_input_header, select_input_columns
from walshlearn.formats.sheet import Sheet, read_sheet
from walshlearn.formats.spreadsheet import SPREADSHEET_SUFFIXES
from walshlearn.formats.text import iter_lines, quote_excerpt, read_table_bytes
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_DELETE_SPACES_AND_QUOTES = str.maketrans("", "", " \"'")
_ALIGNED_LINE = re.compile(rb"[01][01\t;|, ]*+(\r\n|\r|\n)")
_PREVIEW_LINES = 60
_MAX_LISTED_NAMES = 4
_CACHED_CELLS = 1 << 12
# A spreadsheet error such as #DIV/0! is a malformed cell, not a comment.
_COMMENT = re.compile(r"```|#(?!N/A|[A-Z/0]+[!?])")
_normalize_cell = lru_cache(_CACHED_CELLS)(normalize_value)
_encode_level = lru_cache(_CACHED_CELLS)(encode_level)


def read_rows(
    path: Path, names: Sequence[str], levels: Sequence[Levels] = (), *, encoding: str | None = None
) -> BoolArray:
    """Read the input vectors in a file.

    Args:
        path: The file, or `-` for standard input.
        names: The model's input names.
        levels: The levels of the table that the model was fitted to, if any.
        encoding: The encoding of a text file. By default UTF-8.

    Returns:
        An array of shape (rows, len(names)).

    Raises:
        FormatError: A row is malformed or ambiguous.
    """
    levels = levels or [BINARY_LEVELS] * len(names)
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        return _parse_sheet(read_sheet(path, names), names, levels)
    data = read_table_bytes(path, encoding)
    preview = islice(iter_lines(data), _PREVIEW_LINES)
    first_row = next((line.strip() for line in preview if _has_cells(line)), "")
    values = {normalize_value(level) for pair in (*levels, ("true", "false")) for level in pair}
    cells = [normalize_value(cell) for cell in _split_cells(first_row)]
    is_header = (
        set(names) <= set(_split_cells(first_row))
        and not set(map(normalize_value, names)) <= values
    )
    if not is_header and all(
        cell in values or not cell or NUMBER_PATTERN.fullmatch(cell) for cell in cells
    ):
        if (bits := _parse_aligned_rows(path, data, names, levels)) is not None:
            return bits
        return _parse_headerless_rows(path, iter_lines(data), names, levels)
    locator = partial(locate_input_header, alphabets=levels)
    sheet = read_sheet(path, names, data=data, locator=locator)
    return _parse_sheet(sheet, names, levels)


def _parse_sheet(sheet: Sheet, names: Sequence[str], levels: Sequence[Levels]) -> BoolArray:
    """Return the inputs in `sheet`: from named columns, one column of strings, or by position."""
    if not any(sheet.find_columns(names)):
        if len(string_columns := list(filter(columns.get_string_length, sheet.columns))) == 1:
            bits = columns.parse_bit_strings(string_columns[0], len(names)) == 1
            _reject_ambiguous_strings(
                sheet.path, string_columns[0].get_line_number(0), bits, names, levels
            )
            return np.asarray(bits)
        has_letters = all(len(level) == 1 and level.isalpha() for pair in levels for level in pair)
        if not has_letters and (sheet.header_line is not None or len(sheet.columns) != len(names)):
            raise FormatError(
                sheet.path, sheet.header_line, f"expected {_describe_row_format(names)}"
            )
    input_columns = select_input_columns(sheet, names)
    allow_bits = all(are_bits(map(normalize_value, column.cells)) for column in input_columns)
    parsed = np.empty((len(names), len(input_columns[0].codes)), np.bool_)
    for row, column, pair in zip(parsed, input_columns, levels, strict=True):
        row[:] = columns.parse_levels(column, pair, allow_bits=allow_bits).view(np.bool_)
    return parsed.T


def _reject_ambiguous_strings(
    path: Path, line: int, bits: BoolArray, names: Sequence[str], levels: Sequence[Levels]
) -> None:
    """Raise FormatError if the digits of all strings are also valid as levels, with other bits."""
    conflict = None
    for name, pair, column in zip(names, levels, bits.T, strict=True):
        for bit in np.unique(column).astype(int).tolist():
            if str(bit) not in pair:
                return
            if pair.index(str(bit)) != bit:
                conflict = (
                    f"{bit} can be the level {bit} of {name}, or bit {bit}, its level {pair[bit]}"
                )
    if conflict:
        cause = f"the bit string is ambiguous: {conflict}. Write the levels, separated by commas"
        raise FormatError(path, line, cause)


def _describe_row_format(names: Sequence[str]) -> str:
    listed = formatting.format_list(names, _MAX_LISTED_NAMES)
    return f"{len(names)} bits, or a header that names the inputs {listed}"


def _has_cells(line: str) -> bool:
    return bool(line.strip(SEPARATORS + '"\r\n')) and not _COMMENT.match(line)


def _split_cells(text: str) -> list[str]:
    separator = next((candidate for candidate in SEPARATORS[:-1] if candidate in text), None)
    return [cell.strip(' "') for cell in text.removesuffix(separator or "").split(separator)]


def _parse_aligned_rows(
    path: Path, data: bytes, names: Sequence[str], levels: Sequence[Levels]
) -> BoolArray | None:
    """Parse all lines at once if they differ only in their bits, or else return None."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if not (first_line := _ALIGNED_LINE.match(data)):
        return None
    template = np.frombuffer(first_line[0], np.uint8)
    is_bit = template | 1 == ord("1")
    is_string = first_line.start(1) == len(names) > 1
    has_binary_levels = all(pair == BINARY_LEVELS for pair in levels)
    if is_bit.sum() != len(names) or not (has_binary_levels or is_string):
        return None
    if len(data) % len(template):
        data = data.rstrip(b"\r\n") + first_line[1]
    if len(data) % len(template):
        return None
    characters = np.frombuffer(data, np.uint8).reshape(-1, len(template))
    # The bits in which some line differs from the first.
    differences = np.bitwise_or.reduce(characters) ^ np.bitwise_and.reduce(characters)
    if (differences > is_bit).any():
        return None
    if not is_string:
        _parse_headerless_rows(path, [first_line[0].decode()], names, levels)
    digits = characters[:, : len(names)] if is_string else characters.compress(is_bit, axis=1)
    bits: BoolArray = digits == ord("1")
    if not has_binary_levels:
        _reject_ambiguous_strings(path, 1, bits, names, levels)
    return bits


def _parse_headerless_rows(
    path: Path, lines: Iterable[str], names: Sequence[str], levels: Sequence[Levels]
) -> BoolArray:
    """Parse `lines` that each hold a bit string, or one cell for each input."""
    rows: list[str] = []
    string_indices: list[int] = []
    first_string_line = 0
    has_binary_levels = all(pair == BINARY_LEVELS for pair in levels)
    for line_number, line in enumerate(lines, 1):
        text = line.strip()
        row = text
        is_string = len(names) > 1 or text not in levels[0]
        if not is_string or len(row) != len(names) or row.strip("01"):
            if not _has_cells(line):
                continue
            # Groups such as "0101 1100" are one bit string, but "1,,0" has lost a value.
            row = text.translate(_DELETE_SPACES_AND_QUOTES)
            cells = _split_cells(text)
            if len(cells) == len(names) and not (
                has_binary_levels and len(row) == len(names) and not row.strip("01")
            ):
                row = _parse_cells(path, line_number, cells, names, levels)
                is_string = False
            elif len(cells) == 1:
                row = cells[0].translate(_DELETE_SPACES_AND_QUOTES)
        if len(row) != len(names) or row.strip("01"):
            hint = (
                f"; {columns.LEADING_ZEROS_HINT}"
                if text.isdigit() and len(text) < len(names)
                else ""
            )
            cause = f"expected {_describe_row_format(names)}, not {quote_excerpt(text)}{hint}"
            raise FormatError(path, line_number, cause)
        if is_string and not has_binary_levels:
            first_string_line = first_string_line or line_number
            string_indices.append(len(rows))
        rows.append(row)
    if not rows:
        raise FormatError(path, 1, "the file has no rows of bits")
    digits = np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1)
    bits: BoolArray = digits == ord("1")
    _reject_ambiguous_strings(path, first_string_line, bits[string_indices], names, levels)
    return bits


def _parse_cells(
    path: Path, line: int, cells: list[str], names: Sequence[str], levels: Sequence[Levels]
) -> str:
    """Return the bit string of a row with one cell for each input."""
    values = list(map(_normalize_cell, cells))
    allow_bits = are_bits(values)
    bits = [
        _encode_level(value, pair, allow_bits=allow_bits)
        for value, pair in zip(values, levels, strict=True)
    ]
    if None in bits:
        index = bits.index(None)
        rule = f"{quote_excerpt(names[index])} must be {' or '.join(levels[index])}"
        raise FormatError(path, line, f"{rule}, not {quote_excerpt(cells[index])}")
    return "".join(map(str, bits))
