"""The two values that an input takes in a user's data, and which of them is bit 1."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError

Levels = tuple[str, str]
"""The values for bit 0 (low) and for bit 1 (high)."""

BINARY_LEVELS = ("0", "1")
SIGNS = ("-1", "1")
MAX_OUTPUT_MAGNITUDE = 1e60  # fourth powers of residuals must not overflow
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "nd", "?"})
"""Values that are never levels."""
MARKERS = MISSING | {"-", "none", "x"}
"""Values that are no levels in some columns. `find_non_levels` decides."""
LOGIC_VALUES = frozenset(
    {*BINARY_LEVELS, "l", "h", "lo", "hi", "low", "high", "f", "t", "false", "true"}
)
"""The values beside which X is a don't-care."""

_MAX_LISTED_VALUES = 4
_BOOLEAN_PAIRS = (
    BINARY_LEVELS,
    ("false", "true"),
    ("off", "on"),
    ("no", "yes"),
    ("absent", "present"),
    ("disabled", "enabled"),
)
_LOW_HIGH_PAIRS = (("low", "high"), ("lo", "hi"), ("l", "h"))
_BIT_WORD_PAIRS = (*_BOOLEAN_PAIRS, ("low", "high"))
_KNOWN_PAIRS = (*_BIT_WORD_PAIRS, SIGNS, ("-", "+"))
_BIT_OF_WORD = {word: bit for pair in _BIT_WORD_PAIRS for bit, word in enumerate(pair)}
_KNOWN_VALUES = frozenset(chain(*_KNOWN_PAIRS))
# These letters also name alleles and amino acids, so only the pair has an order.
_LETTER_PAIRS = (("l", "h"), ("f", "t"), ("n", "y"))
# Words from low to high. Any other value ranks as the empty group.
_RANKED_WORDS = (
    "- none off no false absent disabled without inactive never nothing baseline control "
    "placebo untreated wt wildtype ref reference nein aus falsch non faux falso",
    "min minimum lowest",
    "low lo lower minus neg negative small short slow cold cool weak light thin narrow soft few "
    "less down bad fail failed failure nok ng old before early niedrig bas bajo",
    "",
    "high hi higher upper plus pos positive large big long tall fast hot warm strong heavy thick "
    "wide hard many more up good pass passed success ok new after late hoch haut alto",
    "+ max maximum highest on yes true present enabled with active always ja ein wahr oui vrai",
)
_RANK_OF_WORD = {
    word: rank - _RANKED_WORDS.index("")
    for rank, words in enumerate(_RANKED_WORDS)
    for word in words.split()
}
NUMBER_PATTERN = re.compile(r"[+-]?(\d++([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
GROUPED_NUMBER = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[.,'\u2019\s])\d{3}((?P=mark)\d{3})*([.,]\d+)?"
)
_UNIT_SIGNS = "%$€£¥"
_ACCOUNTING_NEGATIVE = re.compile(r"\(([$€£¥]?\d[^()]*)\)|(\d[\d.,]*)-")
_QUANTITY = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?).*", re.ASCII)
_TIME_SCALES = {"ns": 1e-9, "us": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600}
_UNIT_SCALES = _TIME_SCALES | {
    prefix + unit: 1000.0**power
    for power, prefix in enumerate("kmgt", 1)
    for unit in ("b", "ib", "hz")
}
_UNIT_SUFFIX = re.compile(
    rf"(?<=\d)\s*([{_UNIT_SIGNS}]|s|{'|'.join(_UNIT_SCALES)})$", re.IGNORECASE
)


def fold_text(text: str) -> str:
    """Return `text` stripped, in lower case and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip()).casefold()


def normalize_value(value: object) -> str:
    """Return the canonical form of `value`: case-folded, with 1, +1, 1.0 and 1,0 all as 1."""
    text = fold_text(str(value)).strip("'").replace("\N{MINUS SIGN}", "-")
    return f"{float(text.replace(',', '.')) + 0:.15g}" if NUMBER_PATTERN.fullmatch(text) else text


def split_unit(cell: str) -> tuple[str, str]:
    """Return `cell` without its unit, such as %, $ or ms, and that unit or an empty string.

    The accounting forms (5) and 5- become -5.
    """
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    sign = text[:1] if text.startswith(("+", "-")) else ""
    body = text.removeprefix(sign)
    if suffix := _UNIT_SUFFIX.search(body):
        return sign + body[: suffix.start()], suffix[1]
    if body and body[0] in _UNIT_SIGNS:
        return sign + body[1:].strip(), body[0]
    return text, ""


def is_numeral(cell: str) -> bool:
    """Return whether `cell` is a number, with any thousands separators and unit sign."""
    text = split_unit(cell.strip().strip("'"))[0]
    return bool(NUMBER_PATTERN.fullmatch(text) or GROUPED_NUMBER.fullmatch(text))


def is_known_level(value: str) -> bool:
    """Return whether the canonical `value` is a usual spelling of a bit or a sign."""
    return value in _KNOWN_VALUES


def find_non_levels(values: Set[str]) -> frozenset[str]:
    """Return the `MARKERS` that cannot be levels of a column with these canonical `values`."""
    others = values - MARKERS
    is_complete = len(others) == 2 and (
        find_level_pair(others) in _KNOWN_PAIRS or others <= LOGIC_VALUES
    )
    markers = set(MISSING)
    if others and others <= LOGIC_VALUES | _KNOWN_VALUES:
        markers.add("x")
    if is_complete and "+" not in others:
        markers |= {"-", "x"}
    # Beside low and high, none is a third level.
    if (is_complete and not others <= set(chain(*_LOW_HIGH_PAIRS))) or {"+", "-"} <= values:
        markers.add("none")
    return frozenset(markers)


def get_sort_key(value: str) -> tuple[int, str, float, str]:
    """Order levels from low to high: by meaning, then by magnitude, then alphabetically."""
    numeral, unit = split_unit(value)
    if NUMBER_PATTERN.fullmatch(numeral):
        return 0, "", float(numeral.replace(",", ".")) * _UNIT_SCALES.get(unit, 1), value
    if quantity := _QUANTITY.fullmatch(value):
        return 0, quantity[1], float(quantity[2].replace(",", ".")), value
    return _RANK_OF_WORD.get(value, 0), value, 0.0, value


def find_level_pair(values: Iterable[str]) -> Levels | None:
    """Return the low and the high level of a column with these canonical values, if it has two."""
    distinct_values = set(values)
    for pair in (*_KNOWN_PAIRS, *_LETTER_PAIRS):
        if distinct_values <= set(pair):
            return pair
    for synonyms in (_BOOLEAN_PAIRS, _LOW_HIGH_PAIRS):
        if distinct_values <= set(chain(*synonyms)) and (
            len(distinct_values) > 2 or synonyms is _BOOLEAN_PAIRS
        ):
            return synonyms[0]
    if len(distinct_values) != 2:
        return None
    low, high = sorted(distinct_values, key=get_sort_key)
    return low, high


def encode_level(value: str, levels: Levels, *, allow_bits: bool = True) -> int | None:
    """Return the bit that the canonical `value` stands for, or None if it has none.

    Args:
        value: One of `levels`, or a usual word for a bit that cannot be mistaken for a level.
        levels: The input's levels.
        allow_bits: Whether 0 and 1 are bits even if `levels` are other numbers.
    """
    if value in levels:
        return levels.index(value)
    canonical_levels = [normalize_value(level) for level in levels]
    if value in canonical_levels:
        return canonical_levels.index(value)
    for pair in _LOW_HIGH_PAIRS:
        if value in pair and set(levels) in map(set, _LOW_HIGH_PAIRS):
            return pair.index(value) ^ levels[0].startswith("h")
    is_other_number = value in BINARY_LEVELS and all(map(is_numeral, levels))
    # Between -1 and 1, 0 is the center point.
    if is_other_number and (levels == SIGNS or not allow_bits):
        return None
    if any(_BIT_OF_WORD.get(level, bit) != bit for bit, level in enumerate(levels)):
        return None
    return _BIT_OF_WORD.get(value)


def are_bits(values: Iterable[str]) -> bool:
    """Return whether all canonical `values` are usual words for bits."""
    return all(value in _BIT_OF_WORD for value in values)


def get_column_names(x: object) -> tuple[str, ...] | None:
    """Return the column names of a DataFrame, or None unless all are strings."""
    names = list(getattr(x, "columns", ()))
    return tuple(names) if names and all(isinstance(name, str) for name in names) else None


def _factorize_column(column: NDArray[Any]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the canonical form of each distinct value, and each row's index into them."""
    if column.dtype == object:
        column = np.array(["nan" if value is None else str(value) for value in column])
    values, codes = np.unique(column, return_inverse=True)
    return [normalize_value(value) for value in values.tolist()], codes


def _is_binary_array(array: NDArray[Any]) -> bool:
    """Return whether `array` is Boolean, or numeric with only the values 0 and 1."""
    return array.dtype.kind == "b" or (
        array.dtype.kind in "iuf" and np.count_nonzero(array == 1) == np.count_nonzero(array)
    )


def infer_array_levels(array: NDArray[Any], names: Sequence[str]) -> tuple[Levels, ...]:
    """Infer the two levels of each column.

    Args:
        array: Input values, of shape (rows, inputs).
        names: The input names, for error messages.

    Returns:
        The levels of each column, or an empty tuple if `array` already holds bits.

    Raises:
        InputError: A column has a missing value or is not two-valued.
    """
    if _is_binary_array(array):
        return ()
    column_levels = []
    for name, column in zip(names, array.T, strict=True):
        values = _factorize_column(column)[0]
        markers = find_non_levels(set(values)) & {"", "nan", "<na>", "x"}
        if markers.intersection(values) or (levels := find_level_pair(values)) is None:
            listed = formatting.format_list(values, _MAX_LISTED_VALUES)
            raise InputError(f"an input must take two values, but {name} has {listed}")
        column_levels.append(levels)
    return tuple(column_levels)


def encode_rows(x: Any, names: Sequence[str], levels: Sequence[Levels]) -> NDArray[Any] | BoolArray:
    """Convert a user's rows to a model's input bits.

    Args:
        x: An array-like of shape (rows, inputs), or a DataFrame, whose columns match by name.
        names: The model's input names.
        levels: The levels of each input, or none.

    Returns:
        The bits, of shape (rows, inputs). The values are unconverted if `levels` is empty, if they
        are already bits, or if their shape does not match `levels`.

    Raises:
        InputError: A column is missing, or a value is not a level of its input.
    """
    column_names = get_column_names(x)
    if column_names and set(names) & set(column_names):
        if missing_names := [name for name in names if name not in set(column_names)]:
            raise InputError(f"x lacks the column(s) {formatting.format_list(missing_names)}")
        x = x[list(names)]
    array = np.asarray(x)
    if not levels or array.dtype == np.bool_ or array.shape[1:] != (len(levels),):
        return array
    if set(levels) == {BINARY_LEVELS} and _is_binary_array(array):
        return array
    bits = np.empty(array.shape, np.bool_)
    allow_bits = all(are_bits(_factorize_column(column)[0]) for column in array.T)
    for index, pair in enumerate(levels):
        values, codes = _factorize_column(array[:, index])
        value_bits = [encode_level(value, pair, allow_bits=allow_bits) for value in values]
        if None in value_bits:
            raise InputError(
                f"{names[index]} must be {' or '.join(pair)}, not {values[value_bits.index(None)]}"
            )
        bits[:, index] = np.array(value_bits, np.bool_)[codes]
    return bits


def format_levels(names: Sequence[str], levels: Sequence[Levels]) -> list[str]:
    """Return one sentence for each distinct pair of `levels`, naming the inputs that use it."""
    names_by_levels: dict[Levels, list[str]] = {}
    for name, pair in zip(names, levels, strict=False):
        names_by_levels.setdefault(pair, []).append(name)
    return [
        f"Read {zero} as bit 0 (off) and {one} as bit 1 (on), in {formatting.format_list(group)}."
        for (zero, one), group in names_by_levels.items()
    ]
