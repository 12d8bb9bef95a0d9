"""Dictionary encoding of a table's rows, and the limits on its cells."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import IntArray
from walshlearn.formats.delimited import Row
from walshlearn.formats.header import get_width
from walshlearn.utils.errors import FormatError

MAX_CELLS = 500_000_000
MAX_DISTINCT_CELLS = 20_000_000
BYTE_CODE_COUNT = 256
_CELLS_PER_CHUNK = 1 << 17
_MIN_CHUNK_ROWS = 16


@dataclass(frozen=True)
class EncodedCells:
    """The rows of a table: row r of column c holds `cells[c][codes[c][r]]`."""

    cells: list[list[str]]
    codes: list[NDArray[np.unsignedinteger[Any]]]
    line_numbers: IntArray


def validate_cell_counts(
    path: Path, line: int | None, cell_count: int, distinct_count: int
) -> None:
    """Raise FormatError at `line` if a count exceeds `MAX_CELLS` or `MAX_DISTINCT_CELLS`."""
    if cell_count > MAX_CELLS or distinct_count > MAX_DISTINCT_CELLS:
        limits = f"{MAX_CELLS:,} cells, or {MAX_DISTINCT_CELLS:,} different ones"
        raise FormatError(path, line, f"the table is over the limit of {limits}")


def encode_rows(path: Path, rows: Iterator[Row], width: int) -> EncodedCells:
    """Dictionary-encode `rows` in chunks, into `width` columns.

    Raises:
        FormatError: There are no rows, a row has the wrong width, or a size limit is exceeded.
    """
    lines: list[int] = []
    code_tables = [defaultdict[str, int](count().__next__) for _ in range(width)]
    code_chunks: list[list[NDArray[Any]]] = [[] for _ in range(width)]
    while chunk := list(islice(rows, max(_CELLS_PER_CHUNK // width, _MIN_CHUNK_ROWS))):
        for line, cells in chunk:
            if len(cells) < width or (len(cells) > width and get_width(cells) > width):
                cause = f"the row has {len(cells)} cells, the header {width}"
                if len(cells) > width:
                    cause += "; is a decimal comma unquoted?"
                raise FormatError(path, line, cause)
        lines += [line for line, _ in chunk]
        transposed = zip(*(cells for _, cells in chunk), strict=False)
        for code_table, chunks, column in zip(code_tables, code_chunks, transposed, strict=False):
            chunks.append(_encode_cells(column, code_table))
        validate_cell_counts(path, lines[-1], len(lines) * width, sum(map(len, code_tables)))
    if not lines:
        raise FormatError(path, 1, "the file has no rows of values")
    codes = [np.concatenate(chunks) for chunks in code_chunks]
    return EncodedCells(list(map(list, code_tables)), codes, np.array(lines, np.int64))


def _encode_cells(cells: tuple[str, ...], code_table: defaultdict[str, int]) -> NDArray[Any]:
    """Return the codes of `cells`, as bytes if they fit. New cells are added to `code_table`."""
    if (
        len(code_table) < BYTE_CODE_COUNT
        and len(code_table) + len(set(cells) - code_table.keys()) < BYTE_CODE_COUNT
    ):
        return np.frombuffer(bytes(map(code_table.__getitem__, cells)), np.uint8)
    return np.fromiter(map(code_table.__getitem__, cells), np.uint32)
