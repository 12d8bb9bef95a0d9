"""A table of measurements or a truth table: inputs, and one or more targets."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core import ports
from walshlearn.core.input_space import MAX_VARIABLES
from walshlearn.core.levels import Levels
from walshlearn.core.table import Table
from walshlearn.formats import dumps, logic_columns, targets, truth_tables
from walshlearn.formats.input_columns import InputColumn
from walshlearn.formats.inputs import InputChooser
from walshlearn.formats.pla_examples import read_pla_examples
from walshlearn.formats.sequences import MAX_CATEGORICAL_CELLS
from walshlearn.formats.sheet import Column, Sheet, read_sheet
from walshlearn.formats.spreadsheet import SPREADSHEET_SUFFIXES
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils import formatting
from walshlearn.utils.errors import FormatError

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
SUFFIXES = (*_TEXT_SUFFIXES, *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES), *SPREADSHEET_SUFFIXES)
_MAX_LISTED_LINES = 4


def read_table(
    path: str | PathLike[str],
    target: str | Sequence[str] | None = None,
    *,
    inputs: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a CSV, TSV, xlsx or PLA file, for `fit` or, if it holds every input, as a box.

    docs/tables.md and docs/truth-tables.md have the details. A binary dump is read as by
    `read_dump`, with its defaults.

    Args:
        path: The file.
        target: The output column or columns. Optional where only one choice is plausible.
        inputs: The input columns. By default all but identifiers and other responses.
        sheet: The sheet of a spreadsheet. By default the first visible one with a table.
        encoding: The encoding of a text file. By default UTF-8.

    Returns:
        The table. Its `notes` name each column and row that was left out, and the reason.

    Raises:
        FormatError: The file is malformed or ambiguous.
    """
    target_names = [target] if isinstance(target, str) else list(target or ())
    if (name := str(path).lower()).endswith((".pla", ".pla.gz", *dumps.SUFFIXES)):
        table = dumps.read_dump(path) if name.endswith(dumps.SUFFIXES) else read_pla_examples(path)
        return table.select_ports(inputs, target_names)
    parsed_sheet = read_sheet(
        Path(path), [*target_names, *(inputs or ())], sheet, encoding=encoding
    )
    notes = list(parsed_sheet.notes)
    target_columns = (
        logic_columns.find_targets(parsed_sheet, target_names)
        if target_names
        else targets.choose_targets(parsed_sheet, notes)
    )
    return _parse_sheet(parsed_sheet, target_columns, inputs, notes)


def _parse_sheet(
    sheet: Sheet, target_columns: list[Column], input_names: Sequence[str] | None, notes: list[str]
) -> Table:
    """Return the table of `sheet`, after appending to `notes` how it was read."""
    has_separator = logic_columns.split_at_separator(sheet) is not None
    outputs = logic_columns.expand_outputs(target_columns, notes)
    if has_separator:
        outputs = logic_columns.fill_cover_outputs(outputs)
    missing_targets = [(column, targets.find_missing_targets(column)) for column in outputs]
    has_target = _drop_rows(sheet, missing_targets, "an empty target", notes)
    is_boolean = all(targets.is_boolean(column.select_rows(has_target)) for column in outputs)
    chooser = InputChooser(
        sheet=sheet,
        targets=target_columns,
        rows=has_target,
        are_named=bool(input_names),
        has_separator=has_separator,
        is_boolean=is_boolean,
    )
    candidates = _list_candidates(sheet, target_columns, input_names, notes)
    input_columns = chooser.choose_inputs(candidates, notes)
    is_categorical = not all(entry.is_boolean for entry in input_columns)
    missing_inputs = [
        (entry.column, entry.find_missing(allow_dont_cares=not is_categorical) & has_target)
        for entry in input_columns
    ]
    is_kept = _drop_rows(sheet, missing_inputs, "an empty input", notes, has_target)
    y = np.column_stack(
        [targets.parse_target(column.select_rows(is_kept), sheet, notes) for column in outputs]
    )
    output_names = ports.deduplicate_names(column.name for column in outputs)
    truth_tables.note_dont_care_outputs(y, output_names, notes)
    names = ports.deduplicate_names(entry.column.name for entry in input_columns)
    levels: tuple[Levels, ...] = ()
    lines = outputs[0].line_numbers[is_kept]
    is_expanded = False
    if is_categorical:
        x = _parse_cells(sheet, input_columns, is_kept, notes)
    else:
        cubes = np.hstack([entry.parse_cubes(is_kept) for entry in input_columns])
        levels = tuple(entry.levels for entry in input_columns if entry.levels)
        names = names if levels else ports.generate_names("x", cubes.shape[1])
        rows = truth_tables.CubeRows(
            path=sheet.path,
            lines=lines,
            cubes=cubes,
            y=y,
            is_boolean=is_boolean,
            has_separator=has_separator,
            unlabeled_cubes=truth_tables.parse_unlabeled_cubes(
                input_columns, ~has_target, len(names)
            ),
        )
        x, y = rows.expand_rows(notes)
        is_expanded = y is not rows.y
    return Table(
        x,
        y[:, 0] if len(outputs) == 1 else y,
        names,
        output_names,
        levels,
        tuple(notes),
        str(sheet.path),
        None if is_expanded else lines,
    )


def _parse_cells(
    sheet: Sheet, input_columns: list[InputColumn], rows: BoolArray, notes: list[str]
) -> NDArray[Any]:
    """Return the selected `rows` as an object array of cells.

    Raises:
        FormatError: A cell is malformed, or a size limit is exceeded.
    """
    input_count = len(input_columns)
    if input_count > MAX_VARIABLES or input_count * rows.sum() > MAX_CATEGORICAL_CELLS:
        cause = (
            f"the table is over the limit of {MAX_VARIABLES:,} categorical or numeric inputs, "
            f"or of {MAX_CATEGORICAL_CELLS:,} cells in them"
        )
        raise FormatError(sheet.path, None, cause)
    return np.column_stack([entry.parse_cells(rows, sheet, notes) for entry in input_columns])


def _list_candidates(
    sheet: Sheet, target_columns: list[Column], names: Sequence[str] | None, notes: list[str]
) -> list[Column]:
    """Return the columns that may be inputs: those in `names`, or else all but the targets."""
    target_ids = set(map(id, target_columns))
    candidates = sheet.require_columns(names) if names else sheet.columns
    sides = None if names else logic_columns.split_at_separator(sheet)
    if sides and target_ids <= set(map(id, sides[1])):
        candidates = sides[0]
        if others := [column.name for column in sides[1] if id(column) not in target_ids]:
            listed = formatting.format_list(others)
            notes.append(f"not used as inputs, for following the separator column: {listed}")
    return [column for column in candidates if id(column) not in target_ids]


def _drop_rows(
    sheet: Sheet,
    missing: list[tuple[Column, BoolArray]],
    reason: str,
    notes: list[str],
    remaining: BoolArray | bool = True,
) -> BoolArray:
    """Return the `remaining` rows that no mask in `missing` marks, and note the others."""
    is_dropped: BoolArray = np.logical_or.reduce([mask for _, mask in missing])
    is_kept: BoolArray = ~is_dropped & remaining
    names = formatting.format_list(
        [quote_excerpt(column.name) for column, mask in missing if mask.any()]
    )
    if not is_kept.any():
        raise FormatError(sheet.path, sheet.header_line, f"no row has a value for {names}")
    if is_dropped.any():
        spellings = {
            quote_excerpt(cell.strip())
            for column, mask in missing
            for cell in column.select_rows(mask).cells
        }
        notes.append(
            f"{is_dropped.sum():,} of {len(is_dropped):,} rows have {reason}, and were left out: "
            f"{formatting.format_list(sorted(spellings))} in {names}, "
            f"on {_format_lines(missing[0][0].line_numbers[is_dropped])}"
        )
    return is_kept


def _format_lines(lines: IntArray) -> str:
    listed = formatting.format_list(list(map(str, lines.tolist())), _MAX_LISTED_LINES)
    return f"line {listed}" if len(lines) == 1 else f"lines {listed}"
