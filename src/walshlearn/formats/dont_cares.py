"""Truth tables whose rows are cubes: a don't-care input stands for both of its values.

Outputs are an array of shape (rows, outputs), in which NaN is a don't-care.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.bits.sampling import decode_integers
from walshlearn.utils.errors import FormatError

DONT_CARE = 2
MAX_EXPANDED_ROWS = 2**22
MAX_EXPANDED_CELLS = 2**27
Cubes = NDArray[np.uint8]
"""Shape (rows, inputs), with the entries 0, 1 and `DONT_CARE`."""


@dataclass(frozen=True, kw_only=True)
class Expansion:
    """The minterms of a table's cubes.

    Attributes:
        path: The file, for error messages.
        lines: The line of each cube.
        minterms: Each distinct minterm once, in the order of the file.
        cube_indices: For each minterm in turn, the cubes that cover it.
        starts: The offset in `cube_indices` of each minterm's cubes.
    """

    path: Path
    lines: IntArray
    minterms: BoolArray
    cube_indices: IntArray
    starts: IntArray

    @classmethod
    def from_cubes(cls, cubes: Cubes, output_count: int, path: Path, lines: IntArray) -> Self:
        """Expand `cubes`, or raise FormatError if that exceeds the size limit."""
        is_dont_care = cubes == DONT_CARE
        sizes = 2 ** np.minimum(is_dont_care.sum(axis=1), MAX_EXPANDED_ROWS.bit_length())
        ends = np.cumsum(sizes)
        max_rows = max(compute_max_rows(cubes.shape[1], output_count), len(cubes))
        if ends[-1] > max_rows:
            cause = f"the don't-care inputs expand to over the limit of {max_rows:,} rows"
            raise FormatError(path, int(lines[np.argmax(ends > max_rows)]), cause)
        cube_indices = np.repeat(np.arange(len(cubes)), sizes)
        counters = np.arange(len(cube_indices)) - (ends - sizes)[cube_indices]
        minterms = (cubes == 1)[cube_indices]
        for index in np.flatnonzero(is_dont_care.any(axis=0)):
            rows = is_dont_care[cube_indices, index]
            minterms[rows, index] = counters[rows] & 1
            counters[rows] >>= 1
        keys = BitMatrix.from_array(minterms).to_row_keys()
        _, first_indices, groups = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(first_indices[groups], stable=True)
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        return cls(
            path=path,
            lines=lines,
            minterms=minterms[order[starts]],
            cube_indices=cube_indices[order],
            starts=starts,
        )

    @property
    def is_complete(self) -> bool:
        return bool(len(self.minterms) == 2 ** self.minterms.shape[1])

    def merge_outputs(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return each minterm's outputs. A value takes precedence over a don't-care.

        Raises:
            FormatError: Two rows give one minterm different values. It names both lines.
        """
        values = y[self.cube_indices]
        highest = np.fmax.reduceat(values, self.starts)
        lowest = np.fmin.reduceat(values, self.starts)
        if (conflicts := lowest < highest).any():
            index, output_index = np.argwhere(conflicts)[0]
            cubes = np.split(self.cube_indices, self.starts[index : index + 2])[1]
            first_line, second_line = sorted(
                int(self.lines[cubes[np.argmax(y[cubes, output_index] == extreme)]])
                for extreme in (lowest[index, output_index], highest[index, output_index])
            )
            raise create_conflict_error(self.path, first_line, second_line, self.minterms[index])
        return np.asarray(highest)

    def complete_cover(self, y: NDArray[Any], cover_value: int) -> tuple[BoolArray, FloatArray]:
        """Return all 2^n inputs, and outputs that differ from `cover_value` outside their cubes.

        Raises:
            FormatError: The complete truth table exceeds the size limit.
        """
        input_count = self.minterms.shape[1]
        if 2**input_count > (max_rows := compute_max_rows(input_count, y.shape[1])):
            cause = (
                f"the rows are a cover of {input_count} inputs, whose truth table is over the "
                f"limit of {max_rows:,} rows: write it as a .pla file"
            )
            raise FormatError(self.path, None, cause)
        is_covered = np.logical_or.reduceat((y == cover_value)[self.cube_indices], self.starts)
        is_free = np.logical_or.reduceat(np.isnan(y)[self.cube_indices], self.starts)
        is_unlisted = np.ones(2**input_count, np.bool_)
        is_unlisted[self.minterms @ (1 << np.arange(input_count))] = False
        unlisted = decode_integers(input_count, np.flatnonzero(is_unlisted)).to_array()
        x = np.vstack([self.minterms, unlisted])
        outputs = np.full((len(x), y.shape[1]), 1.0 - cover_value)
        listed_outputs = outputs[: len(self.minterms)]
        listed_outputs[is_free] = np.nan
        listed_outputs[is_covered] = cover_value
        return x, outputs


def compute_max_rows(input_count: int, output_count: int) -> int:
    """Return the limit on the rows of an expanded table with these counts of columns."""
    return min(MAX_EXPANDED_ROWS, MAX_EXPANDED_CELLS // max(input_count, output_count))


def create_conflict_error(
    path: Path, first_line: int, second_line: int, minterm: BoolArray
) -> FormatError:
    """Return the error for two rows that give `minterm` different outputs."""
    cause = (
        f"the row contradicts line {first_line}: both cover the input "
        f"{''.join(map(str, minterm.astype(int)))}, with different outputs. An input of X or - "
        "stands for both values, and an output of X or - for any value"
    )
    return FormatError(path, second_line, cause)
