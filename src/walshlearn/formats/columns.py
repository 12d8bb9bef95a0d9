"""Column contents: two levels, bit strings, missing values and don't-cares."""

import re
from collections import Counter
from collections.abc import Set

import numpy as np

from walshlearn.bits.runtime import BoolArray
from walshlearn.core.levels import (
    LOGIC_VALUES,
    MARKERS,
    MISSING,
    NUMBER_PATTERN,
    Levels,
    encode_level,
    find_level_pair,
    find_non_levels,
    is_known_level,
    normalize_value,
)
from walshlearn.formats.dont_cares import DONT_CARE, Cubes
from walshlearn.formats.logisim import strip_bus_range
from walshlearn.formats.sheet import Column
from walshlearn.utils.errors import FormatError

LEADING_ZEROS_HINT = (
    "if a spreadsheet dropped leading zeros or rounded digits, format the column as text"
)
MAX_DISTINCT_CELLS = 64
_MAX_OUTLIER_FRACTION = 0.05  # a third value in at most this fraction of the rows is a typo
_MIN_BIT_STRING_FRACTION = 0.8
SAMPLED_CELLS = 1000
_BIT_STRING = re.compile(r"[01]+|1([.,][01]*)?[eE]\+?\d+")
_POWER_OF_TEN = re.compile(r"0|10*|1[eE]\+?\d+")
_BIT = re.compile("[01]")
_LOGIC_STRING = re.compile(r"[01xz-]{2,}")
_WHOLE_STRING_SYMBOLS = ("x", "z", "-")
_CUBE_STRING = re.compile(r"[01xX-]{2,}")


def count_values(column: Column) -> Counter[str]:
    """Return the number of rows that hold each canonical value."""
    counts = Counter[str]()
    for cell, count in zip(column.cells, np.bincount(column.codes).tolist(), strict=True):
        counts[normalize_value(cell)] += count
    return counts


def find_markers(column: Column) -> Set[str]:
    """Return the values that mean "missing" or "don't care" in `column`, and are no levels."""
    if len(column.cells) > MAX_DISTINCT_CELLS:
        return MARKERS
    counts = count_values(column)
    markers = find_non_levels(counts.keys())
    if len(counts.keys() - MARKERS) < 2:
        return markers
    max_count = _MAX_OUTLIER_FRACTION * counts.total()
    return markers | {
        value for value in ("-", "x") if counts[value] <= max_count and "+" not in counts
    }


def find_missing(column: Column, markers: Set[str]) -> BoolArray:
    """Return which rows of `column` hold one of the lowercase `markers`."""
    is_marker = [cell.strip().casefold() in markers for cell in column.cells]
    return np.take(np.array(is_marker, np.bool_), column.codes)


def is_logic_column(column: Column, other_values: Set[str] = frozenset()) -> bool:
    """Return whether `column` holds only bits such as 0, 1, L and H, X, -, and `other_values`."""
    if len(column.cells) > MAX_DISTINCT_CELLS:
        return False
    values = set(map(normalize_value, column.cells)) - MISSING
    return bool(values) and values - {"x", "-"} <= LOGIC_VALUES | other_values


def infer_levels(column: Column) -> Levels | None:
    """Return the levels of a column without missing values, or None if it is not two-valued.

    A rare third value does not count, so that `parse_levels` reports its line.
    """
    if not 0 < len(column.cells) <= MAX_DISTINCT_CELLS:
        return None
    counts = count_values(column)
    if levels := find_level_pair(counts):
        return levels
    common_values = [value for value, _ in counts.most_common(2)]
    outlier_count = counts.total() - sum(counts[value] for value in common_values)
    max_outliers = _MAX_OUTLIER_FRACTION * counts.total()
    if all(map(is_known_level, common_values)) and counts[common_values[0]] > 1:
        max_outliers = max(max_outliers, 2)
    elif counts[common_values[-1]] > 2 and not all(map(NUMBER_PATTERN.fullmatch, counts)):
        max_outliers = max(max_outliers, 1)
    return find_level_pair(common_values) if outlier_count <= max_outliers else None


def parse_levels(
    column: Column, levels: Levels, dont_cares: Set[str] = frozenset(), *, allow_bits: bool = True
) -> Cubes:
    """Return the value of `encode_cells` for each row."""
    values = encode_cells(column, levels, dont_cares, allow_bits=allow_bits)
    if len(values) == 2:
        # Arithmetic on bytes is many times as fast as a lookup.
        return np.asarray(values[0] ^ (values[0] ^ values[1]) * column.codes, np.uint8)
    return np.take(values, column.codes)


def encode_cells(
    column: Column, levels: Levels, dont_cares: Set[str] = frozenset(), *, allow_bits: bool = True
) -> Cubes:
    """Return 0, 1 or `DONT_CARE` for each distinct cell. `allow_bits` is that of `encode_level`.

    Raises:
        FormatError: A cell is neither one of `levels` nor one of `dont_cares`.
    """
    bits = [
        DONT_CARE if value in dont_cares else encode_level(value, levels, allow_bits=allow_bits)
        for value in map(normalize_value, column.cells)
    ]
    if None in bits:
        raise column.create_cell_error(bits.index(None), f"must be {levels[0]} or {levels[1]}")
    return np.array(bits, np.uint8)


def strip_bit_string(cell: str) -> str:
    """Return `cell` without quotes, a 0b prefix and the separators between groups of bits."""
    text = cell.strip().lstrip("=").strip("'\"").removeprefix("0b")
    return text.replace(" ", "").replace("_", "")


def get_string_length(column: Column) -> int:
    """Return the longest length in a column of bit strings, or 0 for any other column."""
    texts = [strip_bit_string(cell) for cell in column.cells[:SAMPLED_CELLS]]
    is_cubes = len(set(map(len, texts))) == 1 and all(map(_CUBE_STRING.fullmatch, texts))
    if is_cubes and not all(
        NUMBER_PATTERN.fullmatch(text) or not text.strip("xX-") for text in texts
    ):
        return len(texts[0])
    lengths = [len(text) for text in texts if _BIT_STRING.fullmatch(text)]
    # Two values such as 10 and 100 are the levels of one input, and so are 1, 10, 100 and 1000.
    if all(_POWER_OF_TEN.fullmatch(text) for text in texts if _BIT_STRING.fullmatch(text)):
        return 0
    if len(lengths) < max(_MIN_BIT_STRING_FRACTION * len(set(texts) - MISSING), 3):
        return 0
    return max(lengths) if max(lengths) > 1 else 0


def get_equal_string_length(column: Column) -> int:
    """Return the length of a column's strings of 0, 1, X, Z and -, or 0 unless all have one.

    A single X, Z or - stands for a whole string.
    """
    texts = {strip_bit_string(cell).lower() for cell in column.cells[:SAMPLED_CELLS]}
    texts -= MISSING | set(_WHOLE_STRING_SYMBOLS)
    lengths = set(map(len, texts))
    is_logic = all(map(_LOGIC_STRING.fullmatch, texts)) and any(map(_BIT.search, texts))
    is_negative = all(NUMBER_PATTERN.fullmatch(text) for text in texts) and "-" in "".join(texts)
    return lengths.pop() if len(lengths) == 1 and is_logic and not is_negative else 0


def split_bit_strings(column: Column) -> list[Column]:
    """Return a column for each position of the bit strings. The rightmost is named `name[0]`.

    Raises:
        FormatError: The strings differ in length, or hold other than 0, 1, X, Z and -.
    """
    texts = [strip_bit_string(cell).lower() for cell in column.cells]
    length = Counter(len(text) for text in texts if len(text) > 1).most_common(1)[0][0]
    for index, text in enumerate(texts):
        if text in MISSING or text in _WHOLE_STRING_SYMBOLS:
            texts[index] = "" if text in MISSING else text * length
        elif len(text) != length or not _LOGIC_STRING.fullmatch(text):
            raise _create_string_error(column, texts, index, length)
    name = strip_bus_range(column.name)
    return column.split_texts(texts, [f"{name}[{index}]" for index in reversed(range(length))])


def _create_string_error(column: Column, texts: list[str], index: int, length: int) -> FormatError:
    """Return the error for `texts[index]`, which is not a string of `length` bits."""
    has_leading_zeros = any(text.startswith("0") and text != "0" for text in texts)
    is_converted = _BIT_STRING.fullmatch(texts[index]) and not has_leading_zeros
    hint = f"; {LEADING_ZEROS_HINT}" if is_converted else ""
    return column.create_cell_error(index, f"must hold strings of {length} bits", hint)


def parse_bit_strings(column: Column, length: int | None, alphabet: str = "01") -> Cubes:
    """Return one row of 0, 1 and `DONT_CARE` for each string in `column`.

    Args:
        column: The strings.
        length: Their required length. None means the most common one.
        alphabet: The allowed characters. All but 0 and 1 are don't-cares.
    """
    texts = column.cells
    characters = "".join(texts).encode()
    if has_other_characters := characters.translate(None, alphabet.encode()):
        texts = [strip_bit_string(cell) for cell in texts]
        characters = "".join(texts).encode()
    length = length or Counter(map(len, texts)).most_common(1)[0][0]
    for index, text in enumerate(texts):
        if len(text) != length or (has_other_characters and text.strip(alphabet)):
            raise _create_string_error(column, texts, index, length)
    digits = np.frombuffer(characters, np.uint8).reshape(-1, length) - ord("0")
    cubes: Cubes = np.minimum(digits, DONT_CARE)[column.codes]
    return cubes
