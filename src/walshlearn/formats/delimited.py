"""Rows of cells, each with its line number, from text with any of the usual separators."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from walshlearn.utils.errors import FormatError

SEPARATORS = "\t;|, "
MAX_COLUMNS = 100_000
_SNIFFED_LINES = 240
_MIN_SNIFFED_LINES = 3
_SNIFFED_BYTES = 1 << 22
_BAR_CELL = re.compile(r'([,;])"?\|"?(?=\1)')  # between the inputs and outputs of a truth table
Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


def split_rows(path: Path, lines: Iterable[str]) -> tuple[str, Iterator[Row]]:
    """Return the separator that `lines` use, and their rows."""
    remaining_lines = iter(lines)
    preview = list(islice(remaining_lines, _SNIFFED_LINES))
    separator = _detect_separator(preview)
    reader = _create_csv_reader(chain(preview, remaining_lines), separator)
    return separator, iter_numbered_rows(path, reader)


def _create_csv_reader(lines: Iterable[str], separator: str) -> Any:
    lines = map(str.strip, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _detect_separator(preview: list[str]) -> str:
    """Return the separator that splits the lines of `preview` most consistently, or else a tab."""
    sample = [_BAR_CELL.sub(r"\1", line) for line in preview if line.strip(SEPARATORS + '"\r\n')]
    max_line_length = max(map(len, sample), default=1)
    sample = sample[: max(_SNIFFED_BYTES // max_line_length, _MIN_SNIFFED_LINES)]

    def measure_agreement(separator: str) -> tuple[int, int]:
        """Return the number of lines with the most common width over 1, and that width."""
        widths = Counter[int]()
        for line in sample:
            # With the wrong separator, a wide row is one overlong cell.
            with suppress(csv.Error):
                widths[len(next(_create_csv_reader([line], separator), []))] += 1
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    scores = {separator: measure_agreement(separator) for separator in SEPARATORS}
    plausible = [separator for separator in SEPARATORS if 2 * scores[separator][0] >= len(sample)]
    if not plausible:
        return "\t"
    # Titles can add lines to a separator that occurs inside cells, as in "12 May" or "1,5".
    # So an earlier separator takes precedence if it yields at least as many columns.
    min_width = scores[max(plausible, key=lambda separator: scores[separator][0])][1]
    return next(separator for separator in plausible if scores[separator][1] >= min_width)


def iter_numbered_rows(path: Path, reader: Any) -> Iterator[Row]:
    """Yield the rows of the `csv` reader. Raise FormatError for a malformed or too wide row."""
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                cause = f"the table is over the limit of {MAX_COLUMNS:,} columns"
                raise FormatError(path, reader.line_num, cause)
            yield reader.line_num, cells
    except csv.Error as error:
        raise FormatError(path, reader.line_num, f"cannot read the row: {error}") from None
