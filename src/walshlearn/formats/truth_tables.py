"""Rows of Boolean inputs as minterms: don't-cares, covers and contradictions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.formats.dont_cares import DONT_CARE, Cubes, Expansion
from walshlearn.formats.input_columns import InputColumn
from walshlearn.utils.errors import FormatError
from walshlearn.utils.formatting import format_list

_MAX_COUNTED_INPUTS = 24


@dataclass(frozen=True, kw_only=True)
class CubeRows:
    """The rows of a table whose inputs are all Boolean.

    Attributes:
        path: The file, for error messages.
        lines: The line of each row.
        cubes: The inputs of each row.
        y: The outputs, of shape (rows, outputs), with NaN for a don't-care.
        is_boolean: Whether all outputs are Boolean.
        has_separator: Whether a separator column declares the table a truth table.
        unlabeled_cubes: The inputs of the rows that were left out for an empty target, if any.
    """

    path: Path
    lines: IntArray
    cubes: Cubes
    y: NDArray[Any]
    is_boolean: bool
    has_separator: bool
    unlabeled_cubes: Cubes | None

    def expand_rows(self, notes: list[str]) -> tuple[BoolArray, NDArray[Any]]:
        """Return the inputs as bits, and their outputs. `notes` receives what was added or absent.

        Measurements keep their repeats. With a separator or don't-care inputs, repeats are merged.

        Raises:
            FormatError: Rows of a truth table contradict each other, or exceed a size limit.
        """
        x = self.cubes == 1
        y = self.y
        has_free_inputs = bool((self.cubes == DONT_CARE).any())
        if has_free_inputs or self.has_separator:
            expansion = Expansion.from_cubes(self.cubes, y.shape[1], self.path, self.lines)
            x = expansion.minterms
            if has_free_inputs:
                notes.append(f"{len(y):,} rows with don't-care inputs were expanded to {len(x):,}")
            if (value := self._find_cover_value(expansion, has_free_inputs)) is not None:
                notes.append(
                    f"every row has an output of {value}, so the rows are a cover: "
                    f"an output is {1 - value} wherever no row makes it {value}"
                )
                return self._complete_cover(value)
            y = expansion.merge_outputs(y)
        self._note_absent_inputs(x, notes)
        return x, y

    def _find_cover_value(self, expansion: Expansion, has_free_inputs: bool) -> int | None:
        """Return 1 if the rows list only the on-sets, 0 for the off-sets, and otherwise None."""
        if not self.is_boolean or expansion.is_complete:
            return None
        if not has_free_inputs:
            return 1 if self.has_separator and (self.y == 1).all() else None
        is_free = np.isnan(self.y)
        for value in (1, 0):
            if ((self.y == value) | is_free).all() and not is_free.all():
                return value
        # In a minimized table of several outputs, 0 says that an output does not use the product.
        has_one = (self.y == 1).any(axis=1) | is_free.any(axis=1)
        return 1 if self.has_separator and self.y.shape[1] > 1 and has_one.all() else None

    def _complete_cover(self, value: int) -> tuple[BoolArray, NDArray[Any]]:
        """Return the complete truth table, in which the unlabeled rows are don't-cares."""
        unlabeled = self.cubes[:0] if self.unlabeled_cubes is None else self.unlabeled_cubes
        cubes = np.vstack([self.cubes, unlabeled])
        y = np.vstack([self.y, np.full((len(unlabeled), self.y.shape[1]), np.nan)])
        lines = np.resize(self.lines, len(cubes))
        x, y = Expansion.from_cubes(cubes, y.shape[1], self.path, lines).complete_cover(y, value)
        return x, y if np.isnan(y).any() else y.astype(self.y.dtype)

    def _note_absent_inputs(self, x: BoolArray, notes: list[str]) -> None:
        """Append to `notes` how many possible inputs are neither in `x` nor unlabeled."""
        if (input_count := x.shape[1]) > _MAX_COUNTED_INPUTS:
            return
        if self.unlabeled_cubes is not None:
            x = np.vstack([x, self.unlabeled_cubes == 1])
        if absent_count := 2**input_count - len(np.unique(BitMatrix.from_array(x).to_row_keys())):
            notes.append(
                f"{absent_count:,} of the {2**input_count:,} possible inputs are absent "
                "from the table"
            )


def parse_unlabeled_cubes(
    input_columns: Sequence[InputColumn], rows: BoolArray, input_count: int
) -> Cubes | None:
    """Return the inputs of the `rows` without a target, or None if they are malformed or none."""
    for entry in input_columns:
        rows = rows & ~entry.find_missing(allow_dont_cares=True)
    if rows.any():
        with suppress(FormatError):
            cubes = np.hstack([entry.parse_cubes(rows) for entry in input_columns])
            return cubes if cubes.shape[1] == input_count else None
    return None


def note_dont_care_outputs(y: NDArray[Any], output_names: Sequence[str], notes: list[str]) -> None:
    """Append to `notes` which columns of `y` have don't-cares, and in how many rows."""
    is_free = np.isnan(y)
    if names := list(compress(output_names, is_free.any(axis=0))):
        notes.append(
            f"{is_free.any(axis=1).sum():,} of {len(y):,} rows have a don't-care for an output, "
            f"which may take any value there: {format_list(names)}"
        )
