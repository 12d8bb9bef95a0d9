"""Long runs of plain `.names` tables, which are parsed and built as arrays.

Anything else, a malformed table included, is left to the statement parser.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.formats.array_builder import ArrayAigBuilder
from walshlearn.logic.circuit import TRUE

_MIN_BLOCK_COVERS = 64
_MAX_BLOCK_COVERS = 4096  # whose names and arrays stay in the CPU cache
_KEYWORD = b".names "
# Up to 16 inputs and 64 rows, since building takes one array operation for each.
_COVER = rb'\.names(?: [!"$-\[\]-~]++){2,17}+\n(?:[01-]++ [01]\n){1,64}+(?=\.names )'
_RUN = re.compile(rb"\n%b((?:%b){0,%d}+)" % (_COVER, _COVER, _MAX_BLOCK_COVERS))


@dataclass(frozen=True, kw_only=True)
class CoverBlock:
    """Consecutive `.names` tables.

    Attributes:
        lines: The line number of each table.
        names: The inputs and then the output of each table, separated by white space.
        input_counts: The number of inputs of each table.
        cube_counts: The number of rows of each table.
        is_off_set: Whether the rows of each table are its off-set.
        characters: The input parts of all rows, concatenated.
    """

    lines: IntArray
    names: str
    input_counts: IntArray
    cube_counts: IntArray
    is_off_set: BoolArray
    characters: NDArray[np.uint8]

    @classmethod
    def from_text(cls, data: bytes, first_line: int) -> Self | None:
        """Parse a match of `_RUN`. Return None if a row has the wrong width or value."""
        text = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        lengths = np.diff(ends, prepend=-1)
        is_header = text[ends - lengths + 1] == ord(".")
        headers = np.flatnonzero(is_header)
        cube_counts = np.diff(headers, append=len(ends)) - 1
        spaces = np.flatnonzero(text == ord(" "))
        input_counts = np.diff(np.searchsorted(spaces, ends), prepend=0)[headers] - 1
        row_ends = ends[~is_header]
        widths = np.repeat(input_counts, cube_counts)
        values = text[ends[headers + 1] - 1]
        has_valid_widths = np.array_equal(lengths[~is_header], widths + len(" 1\n"))
        if not has_valid_widths or (text[row_ends - 1] != np.repeat(values, cube_counts)).any():
            return None
        name_counts = lengths[headers] - len(_KEYWORD)
        return cls(
            lines=first_line + headers,
            names=text[_concatenate_ranges(ends[headers] + 1, name_counts)].tobytes().decode(),
            input_counts=input_counts,
            cube_counts=cube_counts,
            is_off_set=values == ord("0"),
            characters=text[_concatenate_ranges(row_ends - len(" 1"), widths)],
        )

    def iter_definitions(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number of each table, and its inputs followed by its output."""
        return zip(self.lines.tolist(), map(str.split, self.names.splitlines()), strict=True)

    @property
    def estimated_gate_count(self) -> int:
        """Approximate number of AND gates: two literals, or two names, count as one."""
        literal_count = np.count_nonzero(self.characters != ord("-"))
        return int(max(literal_count // 2, ((self.input_counts + 1) // 2).sum()))

    def build_gates(self, builder: ArrayAigBuilder, literals: IntArray) -> IntArray:
        """Return the literal of each table's function, given the literal of each of `names`."""
        widths = np.repeat(self.input_counts, self.cube_counts)
        source_stops = np.repeat(np.cumsum(self.input_counts + 1) - 1, self.cube_counts)
        factors = literals[_concatenate_ranges(source_stops, widths)]
        factors ^= self.characters == ord("0")
        factors[self.characters == ord("-")] = TRUE
        cubes = builder.add_conjunctions(factors, widths)
        return builder.add_conjunctions(cubes ^ 1, self.cube_counts) ^ ~self.is_off_set


def _concatenate_ranges(stops: IntArray, lengths: IntArray) -> IntArray:
    """Return the integers of each `range(stop - length, stop)`, in one array."""
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)


def split_blocks(data: bytes) -> Iterator[tuple[int, bytes | CoverBlock]]:
    """Split a BLIF file with LF line endings into blocks and the text between them.

    The text before a block ends with a whole `.names` table, and the text after it starts with
    one. So the statement parser checks the context, and no other row belongs to the block.

    Yields:
        The first line number of each part, and the part.
    """
    start = 0
    line = 1
    position = 0
    while run := _RUN.search(data, position):
        position = run.end() - 1
        covers = run[1]
        if covers.count(b"\n" + _KEYWORD) < _MIN_BLOCK_COVERS:
            continue
        preceding = data[start : run.start(1)]
        block_line = line + preceding.count(b"\n")
        block = CoverBlock.from_text(covers, block_line)
        if block is None:
            break
        yield line, preceding
        yield block_line, block
        start = run.end()
        line = block_line + covers.count(b"\n")
    yield line, data[start:]
