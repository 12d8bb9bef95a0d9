"""Dictionary encoding of a large delimited file in one compiled pass.

It gives the cells that the `csv` module does, and declines any file in which that is in doubt.
"""

import codecs
import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import IntArray, compile_nonallocating_kernel, register_jitable
from walshlearn.formats.cell_codes import (
    BYTE_CODE_COUNT,
    MAX_DISTINCT_CELLS,
    EncodedCells,
    validate_cell_counts,
)
from walshlearn.formats.text import count_line_breaks

_MIN_FILE_BYTES = 1 << 21  # a smaller file is parsed sooner than the kernel is compiled
_GROWTH_FACTOR = 8
_ASCII_COUNT = 128
_LF, _CR, _SPACE, _QUOTE = b'\n\r "'
# Indices are unsigned, which spares Numba's test for negative ones.
_ONE = np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_SHIFT = np.uint64(32)
_IRREGULAR = -1
_TABLE_FULL = -2
_ByteArray = NDArray[np.uint8]


def encode_plain_cells(
    path: Path, data: bytes, separator: str, skipped_line_count: int, width: int
) -> EncodedCells | None:
    """Encode the nonblank rows of `data`, which is valid UTF-8.

    Args:
        path: The file, for error messages.
        data: Its contents.
        separator: The cell separator.
        skipped_line_count: The number of lines before the first row.
        width: The number of columns.

    Returns:
        The cells. None if the file is small or space-separated, a row has another width, or a cell
        is overlong or has a quote or a line break inside quotes.

    Raises:
        FormatError: The table has too many cells.
    """
    if len(data) < _MIN_FILE_BYTES or separator == " ":
        return None
    if not data.endswith((b"\n", b"\r")):
        data += b"\n"
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    text = np.frombuffer(data, np.uint8)[start:]
    max_rows = min(count_line_breaks(data) + 1, len(text) // width)
    byte_codes = np.empty((width, max_rows), np.uint8)
    # Only the pages of columns with many distinct cells are ever touched.
    wide_codes = np.zeros((width, max_rows), np.uint32)
    line_numbers = np.empty(max_rows, np.int64)
    capacity = 2 * (max_rows + width)
    while True:
        capacity = min(capacity, MAX_DISTINCT_CELLS)
        entries = np.empty((capacity, 4), np.uint64)
        counts = np.zeros(width, np.int64)
        row_count = _encode_rows(
            text,
            ord(separator),
            skipped_line_count,
            csv.field_size_limit(),
            np.zeros((width, BYTE_CODE_COUNT), np.uint8),
            np.zeros(2 << capacity.bit_length(), np.int32),
            entries,
            counts,
            byte_codes,
            wide_codes,
            line_numbers,
        )
        if row_count != _TABLE_FULL:
            break
        validate_cell_counts(path, None, 0, capacity + 1)
        capacity *= _GROWTH_FACTOR
    if row_count == _IRREGULAR:
        return None
    validate_cell_counts(path, None, row_count * width, 0)
    entries = entries[: counts.sum()]
    spans = entries[np.argsort(entries[:, 2], kind="stable"), :2] + start
    cells = [
        [data[first:stop].decode() for first, stop in zip(*column_spans.T.tolist(), strict=True)]
        for column_spans in np.split(spans, np.cumsum(counts)[:-1])
    ]
    codes = [
        (low if count < BYTE_CODE_COUNT else low | wide)[:row_count]
        for count, low, wide in zip(counts.tolist(), byte_codes, wide_codes, strict=True)
    ]
    return EncodedCells(cells, codes, line_numbers[:row_count])


@compile_nonallocating_kernel
def _encode_rows(
    text: _ByteArray,
    separator: int,
    skipped_line_count: int,
    max_cell_bytes: int,
    character_codes: _ByteArray,
    hash_table: NDArray[np.int32],
    entries: NDArray[np.uint64],
    counts: IntArray,
    byte_codes: _ByteArray,
    wide_codes: NDArray[np.uint32],
    line_numbers: IntArray,
) -> int:
    """Encode `text`, which ends in a line break.

    Args:
        text: The file's bytes.
        separator: The byte between cells.
        skipped_line_count: The number of lines before the first row.
        max_cell_bytes: A longer cell is irregular.
        character_codes: Zeros. Caches 1 + the byte code of one-character cells, by column.
        hash_table: Zeros, a power of two in number. Receives 1 + the index of each entry.
        entries: Receives the start, stop, column and code of each distinct cell.
        counts: Zeros. Receives the number of distinct cells in each column.
        byte_codes: Receives the low byte of each code, at [column, row].
        wide_codes: Zeros. Receives each code that does not fit in a byte, at [column, row].
        line_numbers: Receives the line of each row.

    Returns:
        The number of rows, or `_IRREGULAR`, or `_TABLE_FULL` if `entries` is too short.
    """
    position = np.uint64(0)
    width = np.uint64(len(counts))
    row = np.uint64(0)
    line_number = 0
    entry_count = 0
    while position < np.uint64(len(text)):
        line_number += 1
        is_row = line_number > skipped_line_count
        if is_row:
            padding_end = position
            while text[padding_end] == separator or text[padding_end] == _SPACE:
                padding_end += _ONE
            is_row = not _is_line_break(text[padding_end])
        if is_row and row == np.uint64(len(line_numbers)):
            return _IRREGULAR
        column = np.uint64(0)
        has_visible_cell = False
        while is_row:
            # Most cells of a wide table are one character that their column has had before.
            while (
                column < width
                and character_codes[column, text[position]]
                and text[position + _ONE] == separator
            ):
                byte_codes[column, row] = character_codes[column, text[position]] - 1
                has_visible_cell = True
                column += _ONE
                position += _ONE + _ONE
            while text[position] == _SPACE:
                position += _ONE
            is_quoted = text[position] == _QUOTE
            first = position + np.uint64(is_quoted)
            stop = _find_terminator(text, first, _QUOTE if is_quoted else separator)
            if is_quoted and text[stop] != _QUOTE:
                return _IRREGULAR
            position = stop + np.uint64(is_quoted)
            is_visible = first < stop and _SPACE < text[first] < _ASCII_COUNT
            if is_visible:
                has_visible_cell = True
            if column >= width:
                if first < stop or column > width:
                    return _IRREGULAR
            else:
                slot = _find_slot(text, first, stop, column, hash_table, entries)
                if not hash_table[slot]:
                    if stop - first > max_cell_bytes:
                        return _IRREGULAR
                    if entry_count == len(entries):
                        return _TABLE_FULL
                    entries[entry_count, 0] = first
                    entries[entry_count, 1] = stop
                    entries[entry_count, 2] = column
                    entries[entry_count, 3] = counts[column]
                    entry_count += 1
                    hash_table[slot] = entry_count
                    counts[column] += 1
                    is_character = is_visible and not is_quoted and stop - first == _ONE
                    if is_character and counts[column] < BYTE_CODE_COUNT:
                        character_codes[column, text[first]] = counts[column]
                code = entries[hash_table[slot] - 1, 3]
                byte_codes[column, row] = code
                if code >= BYTE_CODE_COUNT:
                    wide_codes[column, row] = code
            column += _ONE
            if text[position] != separator:
                # Without a visible cell, the row might be blank by Unicode's rules.
                if column < width or not has_visible_cell or not _is_line_break(text[position]):
                    return _IRREGULAR
                line_numbers[row] = line_number
                row += _ONE
                break
            position += _ONE
        position = _find_terminator(text, position, _LF) + _ONE
        if position < len(text) and text[position - _ONE] == _CR and text[position] == _LF:
            position += _ONE
    return int(np.int64(row))


@register_jitable
def _is_line_break(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@register_jitable
def _find_terminator(text: _ByteArray, position: np.uint64, terminator: int) -> np.uint64:
    """Return the index of the first `terminator` or line break from `position` on."""
    while text[position] != terminator and not _is_line_break(text[position]):
        position += _ONE
    return position


@register_jitable
def _find_slot(
    text: _ByteArray,
    first: np.uint64,
    stop: np.uint64,
    column: np.uint64,
    hash_table: NDArray[np.int32],
    entries: NDArray[np.uint64],
) -> np.uint64:
    """Return the slot of the cell `text[first:stop]` of `column`, or the empty one for it."""
    key = (column + _ONE) * _HASH_MULTIPLIER
    for index in range(first, stop):
        key = (key ^ key >> _HASH_SHIFT ^ text[index]) * _HASH_MULTIPLIER
    slot_mask = np.uint64(len(hash_table) - 1)
    slot = key >> _HASH_SHIFT & slot_mask
    while hash_table[slot]:
        entry = hash_table[slot] - 1
        other = entries[entry, 0]
        if entries[entry, 2] == column and entries[entry, 1] - other == stop - first:
            position = first
            while position < stop and text[position] == text[other + position - first]:
                position += _ONE
            if position == stop:
                break
        slot = slot + _ONE & slot_mask
    return slot
