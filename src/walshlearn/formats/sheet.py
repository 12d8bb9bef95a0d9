"""The cells of a CSV, TSV or spreadsheet file, by column, from the header down."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.levels import fold_text
from walshlearn.formats import logisim
from walshlearn.formats.cell_codes import encode_rows
from walshlearn.formats.delimited import Row, split_rows
from walshlearn.formats.header import get_width, locate_header
from walshlearn.formats.plain_cells import encode_plain_cells
from walshlearn.formats.spreadsheet import SPREADSHEET_SUFFIXES, read_spreadsheet_rows
from walshlearn.formats.text import iter_lines, quote_excerpt, read_table_bytes
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_PREVIEW_ROWS = 60
_MAX_LISTED_COLUMNS = 20


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded column: row r holds `cells[codes[r]]`.

    Attributes:
        path: The file, for error messages.
        name: The column's name.
        cells: The distinct cell texts.
        codes: Indices into `cells`, of shape (rows,).
        line_numbers: The line of each row in the file, of shape (rows,).
    """

    path: Path
    name: str
    cells: list[str]
    codes: NDArray[np.unsignedinteger[Any]]
    line_numbers: IntArray

    @property
    def is_empty(self) -> bool:
        return not any(map(str.strip, self.cells))

    def select_rows(self, mask: BoolArray) -> Column:
        """Return the rows where `mask` is true, without the cells that none of them holds."""
        if mask.all():
            return self
        is_used = np.bincount(self.codes[mask], minlength=len(self.cells)) > 0
        cells = [cell for cell, present in zip(self.cells, is_used, strict=True) if present]
        codes = (np.cumsum(is_used) - 1).astype(self.codes.dtype)[self.codes[mask]]
        return Column(self.path, self.name, cells, codes, self.line_numbers[mask])

    def split_texts(self, texts: Sequence[str], names: Sequence[str]) -> list[Column]:
        """Return a column of characters for each of `names`.

        Args:
            texts: For each of `cells`, one character for each name, or an empty string.
            names: The name of the column at each position.
        """
        code_points = np.array(texts, f"U{len(names)}").view(np.uint32).reshape(len(texts), -1)
        columns = []
        for name, position in zip(names, code_points.T, strict=True):
            alphabet, indices = np.unique(position, return_inverse=True)
            codes = indices.astype(np.min_scalar_type(len(alphabet)))[self.codes]
            cells = alphabet.view("U1").tolist()
            columns.append(Column(self.path, name, cells, codes, self.line_numbers))
        return columns

    def get_line_number(self, code: int) -> int:
        """Return the line of the first row that holds `cells[code]`."""
        return int(self.line_numbers[np.argmax(self.codes == code)])

    def create_cell_error(self, code: int, rule: str, hint: str = "") -> FormatError:
        """Return an error that says that `cells[code]` violates `rule`."""
        cause = f"{quote_excerpt(self.name)} {rule}, not {quote_excerpt(self.cells[code])}{hint}"
        return FormatError(self.path, self.get_line_number(code), cause)


@dataclass(frozen=True)
class Sheet:
    """The columns of a table.

    Attributes:
        path: The file, for error messages.
        header_line: The line of the column names. If None, they are "column 1" and so on.
        columns: The columns, in file order.
        notes: Notes on how the file was read.
        separator: The cell separator, or None for a spreadsheet.
    """

    path: Path
    header_line: int | None
    columns: list[Column]
    notes: tuple[str, ...]
    separator: str | None

    def find_columns(self, names: Iterable[str]) -> list[Column | None]:
        """Return the column for each name, or None. An exact match precedes a caseless one.

        Raises:
            FormatError: A name matches several columns.
        """
        # The key is whether the name is exact, and the name.
        columns_by_name: dict[tuple[bool, str], list[Column]] = defaultdict(list)
        for column in self.columns:
            columns_by_name[True, column.name].append(column)
            columns_by_name[False, fold_text(column.name)].append(column)
        matches = [
            columns_by_name[True, name] or columns_by_name[False, fold_text(name)] for name in names
        ]
        for columns in matches:
            if len(columns) > 1:
                raise FormatError(
                    self.path,
                    self.header_line,
                    f"the column {quote_excerpt(columns[0].name)} comes twice",
                )
        return [columns[0] if columns else None for columns in matches]

    def require_columns(self, names: Collection[str]) -> list[Column]:
        """Return the column for each name. Raise FormatError if one is missing."""
        matches = self.find_columns(names)
        if missing_names := [
            name for name, column in zip(names, matches, strict=True) if not column
        ]:
            available = formatting.format_list(
                [column.name for column in self.columns], _MAX_LISTED_COLUMNS
            )
            missing = formatting.format_list(missing_names)
            cause = f"the header lacks {missing}; the columns are {available}"
            raise FormatError(self.path, self.header_line, "; ".join([cause, *self.notes]))
        return [column for column in matches if column]


def read_sheet(
    path: Path,
    names: Collection[str],
    sheet: str | None = None,
    data: bytes | None = None,
    encoding: str | None = None,
    locator: Callable[[list[Row], Collection[str]], tuple[int | None, int]] = locate_header,
) -> Sheet:
    """Read a delimited text file or a spreadsheet.

    Args:
        path: The file.
        names: Column names that the caller expects. A row that holds one is not data.
        sheet: The sheet of a spreadsheet. By default the first visible one with a table.
        data: The result of `read_table_bytes`, if the caller has already read the file.
        encoding: The encoding of a text file. By default UTF-8.
        locator: Finds the header and the first data row, like `locate_header`.

    Raises:
        FormatError: The file is malformed, has no data rows, or exceeds a size limit.
    """
    notes: list[str] = []
    separator = None
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        rows = read_spreadsheet_rows(path, sheet, notes)
    else:
        data = read_table_bytes(path, encoding) if data is None else data
        separator, rows = _split_lines(path, iter_lines(data))
    rows = (row for row in rows if any(map(str.strip, row[1])))
    preview = list(islice(rows, _PREVIEW_ROWS))
    preview[:1] = [(line, logisim.expand_bus_titles(cells)) for line, cells in preview[:1]]
    header_index, start = locator(preview, names)
    if start == len(preview):
        raise FormatError(path, preview[-1][0] if preview else 1, "the file has no rows of values")
    header_line = None
    header = [""] * max(get_width(cells) for _, cells in preview[start:])
    if header_index is not None:
        header_line, header = preview[header_index]
        skipped = preview[header_index + 1 : start]
        notes += [f"line {line} has no values, and was skipped" for line, _ in skipped]
    else:
        notes.append(f"the table has no header: line {preview[start][0]} is its first row")
    titles = [
        cell.strip() or f"column {position}"
        for position, cell in enumerate(header[: get_width(header) or None], 1)
    ]
    encoded = None
    if data and separator:
        skipped_line_count = preview[start - 1][0] if start else 0
        encoded = encode_plain_cells(path, data, separator, skipped_line_count, len(titles))
    if encoded is None:
        data_rows = _skip_comments(chain(preview[start:], rows), len(titles), notes)
        encoded = encode_rows(path, data_rows, len(titles))
    columns = [
        Column(path, title, cells, codes, encoded.line_numbers)
        for title, cells, codes in zip(titles, encoded.cells, encoded.codes, strict=True)
    ]
    return Sheet(path, header_line, columns, tuple(notes), separator)


def _split_lines(path: Path, lines: Iterator[str]) -> tuple[str, Iterator[Row]]:
    """Return the separator and the rows of delimited text, or of a Logisim truth table."""
    preview = list(islice(lines, _PREVIEW_ROWS))
    if logisim.is_logisim_text(preview):
        return " ", logisim.split_logisim_rows(path, chain(preview, lines))
    return split_rows(path, chain(preview, lines))


def _skip_comments(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Yield `rows` without comments and code fences that have fewer than `width` cells."""
    comment_lines = []
    for row in rows:
        if len(row[1]) < width and row[1][0].startswith(("# ", "```")):
            comment_lines.append(str(row[0]))
        else:
            yield row
    if comment_lines:
        notes.append(
            f"these lines are comments, and were skipped: {formatting.format_list(comment_lines)}"
        )
