"""Truth tables' conventions: a separator column, and outputs that hold X, Z or bit strings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from walshlearn.core.levels import MISSING, normalize_value
from walshlearn.core.three_state import ENABLE_SUFFIX
from walshlearn.formats import columns, logisim
from walshlearn.formats.sheet import Column, Sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils.formatting import format_list

DONT_CARE_VALUES = frozenset({"x", "-"})
_UNDRIVEN_VALUES = frozenset({"z", "hi-z", "hiz", "high-z"})
_MIN_UNPADDED_STRINGS = 4


def split_at_separator(sheet: Sheet) -> tuple[list[Column], list[Column]] | None:
    """Return the columns before and after a truth table's one column of empty cells or bars."""
    separators = [
        index
        for index, column in enumerate(sheet.columns)
        if column.name in (f"column {index + 1}", logisim.SEPARATOR)
        and all(cell.strip() in ("", logisim.SEPARATOR) for cell in column.cells)
    ]
    if len(separators) != 1:
        return None
    before = sheet.columns[: separators[0]]
    after = sheet.columns[separators[0] + 1 :]
    if before and after and all(map(_holds_logic, before + after)):
        return before, after
    return None


def _holds_logic(column: Column) -> bool:
    return (
        columns.is_logic_column(column, _UNDRIVEN_VALUES)
        or columns.get_equal_string_length(column) > 0
    )


def is_logic_output(column: Column) -> bool:
    """Return whether a target holds bits, so that X and - are don't-cares and Z is undriven."""
    if not columns.is_logic_column(column, _UNDRIVEN_VALUES):
        return False
    # Two of these alone, as in the labels x and z, are levels.
    values = set(map(normalize_value, column.cells)) - MISSING
    return len(values) == 1 or not values <= DONT_CARE_VALUES | _UNDRIVEN_VALUES


def find_targets(sheet: Sheet, names: Sequence[str]) -> list[Column]:
    """Return the columns `names`, each once. `y.oe` and `y[2]` also select the column `y`.

    Raises:
        FormatError: A name selects no column.
    """
    titles = {logisim.strip_bus_range(column.name): column.name for column in sheet.columns}
    resolved = []
    for name, column in zip(names, sheet.find_columns(names), strict=True):
        pin_name = name.removesuffix(ENABLE_SUFFIX)
        sources = [titles[key] for key in (pin_name, pin_name.rpartition("[")[0]) if key in titles]
        resolved.append(sources[0] if sources and not column else name)
    return sheet.require_columns(list(dict.fromkeys(resolved)))


def is_bit_string_output(column: Column) -> bool:
    """Return whether a target holds strings of bits, and not numbers such as 10 and 11."""
    texts = {columns.strip_bit_string(cell) for cell in column.cells[: columns.SAMPLED_CELLS]}
    if columns.get_equal_string_length(column):
        strings = {text for text in texts if len(text) > 1 and text.lower() not in MISSING}
        return len(strings) > 2 or not all(text.isdigit() and text[0] == "1" for text in strings)
    # These have lost their leading zeros, which `split_bit_strings` reports.
    has_only_bits = len(texts) >= _MIN_UNPADDED_STRINGS and not "".join(texts).strip("01")
    return has_only_bits and columns.get_string_length(column) > 0


def expand_outputs(targets: Sequence[Column], notes: list[str]) -> list[Column]:
    """Split bit strings into bits, and append an enable for each output that holds Z.

    A Z becomes an X in the output itself. `notes` receives both kinds of change.
    """
    outputs = []
    for column in targets:
        if is_bit_string_output(column):
            outputs += (bits := columns.split_bit_strings(column))
            name = quote_excerpt(column.name)
            notes.append(f"each bit of {name} is an output, with {bits[0].name} leftmost")
        else:
            outputs.append(column)
    enables = []
    for index, column in enumerate(outputs):
        if is_logic_output(column) and _UNDRIVEN_VALUES & set(map(normalize_value, column.cells)):
            outputs[index] = _map_cells(column, dict.fromkeys(_UNDRIVEN_VALUES, "X"))
            enables.append(_create_enable(column))
    if enables:
        listed = format_list([column.name for column in enables])
        notes.append(f"Z is an undriven output, and these enables are 0 there: {listed}")
    return outputs + enables


def _create_enable(column: Column) -> Column:
    driven = set(map(normalize_value, column.cells)) - MISSING - DONT_CARE_VALUES
    replacements = dict.fromkeys(driven, "1") | dict.fromkeys(_UNDRIVEN_VALUES, "0")
    return replace(_map_cells(column, replacements), name=column.name + ENABLE_SUFFIX)


def _map_cells(column: Column, replacements: dict[str, str]) -> Column:
    """Return `column` with the cells replaced whose canonical values are in `replacements`."""
    mapped = [replacements.get(normalize_value(cell), cell) for cell in column.cells]
    cells, indices = np.unique(mapped, return_inverse=True)
    return replace(column, cells=cells.tolist(), codes=indices.astype(np.uint8)[column.codes])


def fill_cover_outputs(outputs: Sequence[Column]) -> list[Column]:
    """Return `outputs` with 0 in the empty cells, if they are otherwise all 1 or don't-cares.

    A minimized table of several outputs marks those that use each product, and no others.
    """
    values = {normalize_value(cell) for column in outputs for cell in column.cells}
    if len(outputs) > 1 and values - DONT_CARE_VALUES == {"", "1"}:
        return [_map_cells(column, {"": "0"}) for column in outputs]
    return list(outputs)
