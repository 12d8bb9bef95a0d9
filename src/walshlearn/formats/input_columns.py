"""What one column holds as an input: two levels, bit strings, numbers or labels."""

from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.core.levels import (
    BINARY_LEVELS,
    GROUPED_NUMBER,
    MARKERS,
    MISSING,
    NUMBER_PATTERN,
    Levels,
    find_level_pair,
    find_non_levels,
    is_known_level,
    is_numeral,
    normalize_value,
    split_unit,
)
from walshlearn.formats import columns, numerals
from walshlearn.formats.dont_cares import Cubes
from walshlearn.formats.sheet import Column, Sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils.errors import FormatError

_MAX_MISSING_FRACTION = 0.5  # from this fraction on, empty cells probably mean something else
_MAX_STRAY_NUMBERS = 2
_MAX_STRAY_FRACTION = 0.05
_MIN_TYPO_SIMILARITY = 0.8
_MIN_WORD_ROWS = 3  # a word in this many rows of a numeric column is a level, such as "auto"
_MIDDLE_LEVELS = frozenset({"medium", "mid", "middle", "center", "centre", "0"})


class ColumnKind(Enum):
    TWO_LEVELS = auto()
    BIT_STRINGS = auto()
    NUMBERS = auto()
    LABELS = auto()
    SITE = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class InputColumn:
    """A column that holds inputs.

    Attributes:
        column: All its rows.
        kind: What its cells are.
        levels: Its two values, if it is one Boolean input.
        missing: The values that mean that the input is unknown.
        dont_cares: The values that stand for both levels.
    """

    column: Column
    kind: ColumnKind
    levels: Levels | None = None
    missing: Set[str] = MISSING
    dont_cares: Set[str] = frozenset()

    @property
    def is_boolean(self) -> bool:
        return self.levels is not None or self.kind is ColumnKind.BIT_STRINGS

    def find_missing(self, *, allow_dont_cares: bool) -> BoolArray:
        """Return which rows have no value. A don't-care counts as one if `allow_dont_cares`."""
        markers = self.missing if allow_dont_cares else self.missing | self.dont_cares
        return columns.find_missing(self.column, markers)

    def parse_cubes(self, rows: BoolArray) -> Cubes:
        """Return an array of shape (selected rows, inputs in this Boolean column)."""
        column = self.column.select_rows(rows)
        if self.levels is None:
            return columns.parse_bit_strings(column, None, "01xX-")
        return columns.parse_levels(column, self.levels, self.dont_cares)[:, None]

    def parse_cells(self, rows: BoolArray, sheet: Sheet, notes: list[str]) -> NDArray[Any]:
        """Return the selected rows as an object array of floats, or of one spelling a level."""
        column = self.column.select_rows(rows)
        values: list[Any]
        if self.kind is ColumnKind.SITE:
            values = column.cells
        elif self.kind is ColumnKind.NUMBERS:
            values = numerals.parse_numbers(column, sheet, notes).tolist()
        elif self.levels is None:
            values = _unify_spellings(column, list(map(normalize_value, column.cells)))
        else:
            values = _unify_spellings(column, columns.encode_cells(column, self.levels).tolist())
            if _has_one_unit(column):
                values = numerals.parse_numbers(column, sheet, notes).tolist()
        return np.take(np.array(values, object), column.codes)


def create_site_input(site: Column) -> InputColumn:
    """Return a site of a column of sequences as an input. It is Boolean if it has two letters."""
    letters = set(site.cells) - {""}
    values = set(map(normalize_value, letters))
    levels = find_level_pair(values) if len(letters) == len(values) == 2 else None
    return InputColumn(column=site, kind=ColumnKind.SITE, levels=levels, missing={""})


def create_bit_inputs(column: Column) -> list[InputColumn]:
    """Return one input for each position in a column of bit strings."""
    return [
        InputColumn(
            column=bit, kind=ColumnKind.TWO_LEVELS, levels=BINARY_LEVELS, dont_cares={"x", "-"}
        )
        for bit in columns.split_bit_strings(column)
    ]


def classify_column(
    sheet: Sheet, column: Column, rows: BoolArray, *, is_named: bool, is_boolean: bool
) -> InputColumn | str:
    """Return `column` as an input, or else the reason why it cannot be one.

    Args:
        sheet: The table.
        column: A column that holds neither bit strings nor sequences.
        rows: Which rows have a value for the targets.
        is_named: Whether the user chose `column` as an input.
        is_boolean: Whether all targets are Boolean. Only then is `-` a don't-care.

    Raises:
        FormatError: The meaning of the column's empty cells is ambiguous.
    """
    selected = column.select_rows(rows)
    markers = columns.find_markers(selected)
    dont_cares: set[str] = set()
    if columns.is_logic_column(selected):
        values = set(map(normalize_value, selected.cells)) - MISSING
        if (values == {"x"} and is_boolean) or not values <= {"x", "-"}:
            dont_cares = {"x", "-"} if is_boolean else {"x"}
    missing = (markers | MISSING) - dont_cares
    is_missing = columns.find_missing(selected, missing)
    filled = selected.select_rows(~columns.find_missing(selected, missing | dont_cares))
    is_all_dont_care = bool(dont_cares) and not filled.cells
    levels = BINARY_LEVELS if is_all_dont_care else columns.infer_levels(filled)
    is_checkbox = is_missing.any() and set(map(normalize_value, selected.cells)) - MISSING == {"x"}
    is_sparse = is_missing.mean() >= _MAX_MISSING_FRACTION and not is_named
    is_constant = len(filled.cells) == 1 and is_missing.any() and not is_named
    if is_checkbox or (levels and all(map(is_known_level, levels)) and (is_sparse or is_constant)):
        cause = (
            f"{quote_excerpt(column.name)} has no value in "
            f"{is_missing.sum():,} of {len(is_missing):,} "
            "rows, and it is unclear what that means: fill in its cells, "
            "or choose the inputs with --columns (inputs=)"
        )
        raise FormatError(sheet.path, int(selected.line_numbers[is_missing.argmax()]), cause)
    if levels is None and len(filled.cells) <= 2:
        return "only one value" if filled.cells else "no values"
    if is_sparse:
        return "no value in most rows"
    if levels is None or _has_third_level(sheet, filled, levels, is_named):
        return _classify_many_values(column, selected, filled, missing)
    return InputColumn(
        column=column,
        kind=ColumnKind.TWO_LEVELS,
        levels=_reorder_grouped_levels(sheet, filled, levels),
        missing=missing,
        dont_cares=dont_cares,
    )


def _classify_many_values(
    column: Column, selected: Column, filled: Column, missing: Set[str]
) -> InputColumn:
    """Return `column` as numbers or labels. `filled` is `selected` without `missing` values."""
    if numerals.is_numeric(filled):
        if len(filled.cells) > columns.MAX_DISTINCT_CELLS:
            return InputColumn(column=column, kind=ColumnKind.NUMBERS, missing=MARKERS)
        counts = columns.count_values(filled)
        has_word = any(
            count >= _MIN_WORD_ROWS and not is_numeral(value) for value, count in counts.items()
        )
        if not has_word and len({split_unit(value)[1] for value in counts} - {""}) <= 1:
            return InputColumn(column=column, kind=ColumnKind.NUMBERS, missing=MARKERS)
        return InputColumn(column=column, kind=ColumnKind.LABELS, missing=missing)
    # Beside several labels, even a rare - or X is one more: a gap, or an unknown residue.
    markers = find_non_levels(set(map(normalize_value, selected.cells)))
    return InputColumn(column=column, kind=ColumnKind.LABELS, missing=markers)


def _unify_spellings(column: Column, keys: Sequence[object]) -> list[str]:
    """Return, for each distinct cell, the most common cell with the same entry in `keys`."""
    by_frequency = np.argsort(-np.bincount(column.codes), stable=True)[::-1].tolist()
    spellings = {keys[index]: column.cells[index].strip() for index in by_frequency}
    return [spellings[key] for key in keys]


def _has_one_unit(column: Column) -> bool:
    """Return whether all cells are numbers with the same unit, or with none."""
    units = {split_unit(cell)[1] for cell in column.cells}
    return len(units) == 1 and all(map(is_numeral, column.cells))


def _has_third_level(sheet: Sheet, column: Column, levels: Levels, is_named: bool) -> bool:
    """Return whether the rare values beside `levels` are further levels, and not typos."""
    counts = columns.count_values(column)
    rare = [] if find_level_pair(counts) else [value for value in counts if value not in levels]
    if not rare:
        return False
    if all(map(NUMBER_PATTERN.fullmatch, counts)):
        is_center = len(rare) == 1 and 2 * float(rare[0]) == sum(map(float, levels))
        if is_named or is_center or not all(map(is_known_level, levels)):
            return True
        max_strays = min(_MAX_STRAY_NUMBERS, max(_MAX_STRAY_FRACTION * counts.total(), 1))
        # A rare 2 is a level if other columns of few values have it too, as allele counts do.
        is_shared = any(
            set(rare) <= set(map(normalize_value, other.cells))
            for other in sheet.columns
            if other.name != column.name
            and len(other.cells) <= min(columns.MAX_DISTINCT_CELLS, len(other.codes) // 2)
        )
        return is_shared or sum(counts[value] for value in rare) > max_strays
    if all(map(is_known_level, levels)):
        return levels != BINARY_LEVELS and set(rare) <= _MIDDLE_LEVELS
    is_typo = any(get_close_matches(value, levels, 1, _MIN_TYPO_SIMILARITY) for value in rare)
    return is_named or not is_typo


def _reorder_grouped_levels(sheet: Sheet, column: Column, levels: Levels) -> Levels:
    """Return levels such as 500 and 1,000 in numeric order and in the file's own spelling."""
    texts = [cell.strip() for cell in column.cells]
    if len(texts) == 2 and any(map(GROUPED_NUMBER.fullmatch, texts)):
        with suppress(FormatError):
            values = numerals.parse_numbers(column, sheet, [])
            if set(map(normalize_value, values.tolist())) != set(levels):
                return texts[np.argmin(values)], texts[np.argmax(values)]
    return levels
