"""The sheet of a batch: its cells as `ask` writes them, and its results as `tell` reads them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import BINARY_LEVELS, MARKERS, encode_level, is_numeral, normalize_value
from walshlearn.core.variables import Variable
from walshlearn.formats import columns, numerals
from walshlearn.formats.level_rows import locate_input_header, select_input_columns
from walshlearn.formats.sheet import Column, Sheet, read_sheet
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils.errors import FormatError, InputError
from walshlearn.utils.formatting import format_list

_FAILURE_MARKERS = MARKERS | {"failed", "error", "#div/0!", "#value!", "#num!", "#ref!", "#null!"}
_MONTH = r"(jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)"
_CONVERTED_TEXT = re.compile(
    rf"\d+([-/:]\d+)+|\d+(\.\d+){{2}}|{_MONTH}[-/ ]?\d+|\d+[-/ ]?{_MONTH}|\d{{11,}}", re.IGNORECASE
)
"""Text that a spreadsheet turns into a date or a time, or rounds."""
_TEXT_PREFIX = "'"
_LOST_CHARACTER = re.compile(r"[\0\r\ufeff]")


@dataclass(frozen=True)
class ResultSheet:
    """The rows of a sheet.

    Attributes:
        x: The cells of the inputs, of shape (rows, variables). They are not validated yet.
        y: The outputs, of shape (rows, outputs). NaN is a failed measurement.
        output_names: The name of each column of `y`.
        line_numbers: The line of each row.
        notes: Remarks on how the file was read.
    """

    x: NDArray[Any]
    y: FloatArray
    output_names: tuple[str, ...]
    line_numbers: IntArray
    notes: tuple[str, ...]


def validate_sheet_texts(space: InputSpace) -> None:
    """Raise InputError if a name or a level of `space` could not be read back from a sheet."""
    if not all(map(str.strip, space.names)):
        raise InputError("an input's name is blank, so a sheet cannot identify its column")
    groups = {"the names": space.names}
    groups |= {f"the levels of {quote_excerpt(each.name)}": each.labels for each in space.variables}
    for description, texts in groups.items():
        originals: dict[str, str] = {}
        for text in texts:
            if character := _LOST_CHARACTER.search(text):
                raise InputError(
                    f"a sheet cannot hold {character[0]!r}, as in {quote_excerpt(text)} "
                    f"among {description}"
                )
            if (other := originals.setdefault(_strip_text(text), text)) != text:
                raise InputError(
                    f"a sheet cannot distinguish {quote_excerpt(other)} from {quote_excerpt(text)} "
                    f"among {description}: they differ only in padding or a leading apostrophe"
                )


def protect_labels(variable: Variable) -> list[str]:
    """Return the labels, with an apostrophe before text that a spreadsheet would not give back."""
    spelling_counts = Counter(map(normalize_value, variable.labels))

    def is_at_risk(level: object) -> bool:
        return isinstance(level, str) and bool(
            _CONVERTED_TEXT.fullmatch(level)
            or (is_numeral(level) and spelling_counts[normalize_value(level)] > 1)
        )

    return [
        _TEXT_PREFIX + label if is_at_risk(level) else label
        for level, label in zip(variable.levels, variable.labels, strict=True)
    ]


def read_result_sheet(
    path: Path,
    space: InputSpace,
    target_names: Sequence[str],
    *,
    sheet_name: str | None = None,
    encoding: str | None = None,
) -> ResultSheet:
    """Read the inputs and outputs in a CSV, TSV or spreadsheet file, and ignore other columns.

    Args:
        path: The file, or `-` for standard input.
        space: The inputs, which the header names. One column of strings may stand for all.
        target_names: The outputs' columns. If empty, the one column that is no input.
        sheet_name: The sheet of a spreadsheet. By default the first visible one with a table.
        encoding: The encoding of a text file. By default UTF-8.

    Raises:
        FormatError: A column is absent or ambiguous, an output is malformed, or all are empty.
        InputError: `validate_sheet_texts` rejects `space`.
    """
    validate_sheet_texts(space)
    known_names = [*space.names, *target_names]
    locator = partial(locate_input_header, alphabets=[each.labels for each in space.variables])
    escaped_names = [_TEXT_PREFIX + name for name in known_names]
    sheet = read_sheet(
        path, known_names + escaped_names, sheet_name, encoding=encoding, locator=locator
    )
    if sheet.header_line is None:
        cause = f"expected a header that names the inputs {format_list(space.names)}"
        raise FormatError(path, 1, cause)
    names = _restore_texts((column.name for column in sheet.columns), known_names)
    renamed = [replace(each, name=name) for each, name in zip(sheet.columns, names, strict=True)]
    sheet = replace(sheet, columns=renamed)
    targets = sheet.require_columns(target_names) or [_find_only_target(sheet, space)]
    if all(column.is_empty for column in targets):
        listed = format_list([column.name for column in targets])
        cause = f"{listed} is empty in every row: was the file saved? Write NaN for a failure"
        raise FormatError(path, sheet.header_line, cause)
    other_columns = [each for each in sheet.columns if all(each is not one for one in targets)]
    notes = list(sheet.notes)
    return ResultSheet(
        _read_inputs(replace(sheet, columns=other_columns), space),
        np.column_stack([_parse_outputs(column, sheet, notes) for column in targets]),
        tuple(target_names) or (targets[0].name,),
        targets[0].line_numbers,
        tuple(notes),
    )


def _strip_text(text: str) -> str:
    """Return `text` without what a spreadsheet may add or drop: padding and an apostrophe."""
    return text.strip().removeprefix(_TEXT_PREFIX).strip()


def _restore_texts(cells: Iterable[str], known_texts: Sequence[str]) -> list[str]:
    """Replace each of `cells` that protects or pads exactly one of `known_texts` by that text."""
    counts = Counter(map(_strip_text, set(known_texts)))
    originals = {_strip_text(text): text for text in known_texts if counts[_strip_text(text)] == 1}
    return [originals.get(_strip_text(cell), cell) for cell in cells]


def _find_only_target(sheet: Sheet, space: InputSpace) -> Column:
    input_ids = set(map(id, sheet.find_columns(space.names)))
    others = [each for each in sheet.columns if id(each) not in input_ids and not each.is_empty]
    if len(others) == 1:
        return others[0]
    cause = "the sheet has no results: add a column for them, and name it with --target"
    if others:
        names = format_list([column.name for column in others])
        cause = f"the target is unclear: name its column with --target, one of {names}"
    raise FormatError(sheet.path, sheet.header_line, cause)


def _read_inputs(sheet: Sheet, space: InputSpace) -> NDArray[Any]:
    is_binary = all(variable.labels == BINARY_LEVELS for variable in space.variables)
    if is_binary and not any(sheet.find_columns(space.names)):
        string_columns = list(filter(columns.get_string_length, sheet.columns))
        if len(string_columns) == 1:
            return columns.parse_bit_strings(string_columns[0], len(space.names))
    cells = [
        np.array(_restore_texts(column.cells, variable.labels), object)[column.codes]
        for variable, column in zip(
            space.variables, select_input_columns(sheet, space.names), strict=True
        )
    ]
    return np.column_stack(cells)


def _parse_outputs(column: Column, sheet: Sheet, notes: list[str]) -> FloatArray:
    """Return numbers, or bits for words such as true and no, with NaN for each failure.

    No other labels are accepted, since two sheets could order them differently.
    """
    values = np.full(len(column.codes), np.nan)
    has_value = ~columns.find_missing(column, _FAILURE_MARKERS)
    if has_value.any():
        present = column.select_rows(has_value)
        bits = [encode_level(normalize_value(cell), BINARY_LEVELS) for cell in present.cells]
        is_boolean = None not in bits and not any(map(is_numeral, present.cells))
        numbers = bits if is_boolean else numerals.parse_numbers(present, sheet, notes)
        values[has_value] = np.array(numbers)[present.codes]
    return values
