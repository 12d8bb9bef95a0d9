"""Columns of equal-length sequences, which hold one variable a site."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from walshlearn.bits.runtime import BoolArray
from walshlearn.core import frames
from walshlearn.core.input_space import MAX_VARIABLES
from walshlearn.core.levels import MISSING, fold_text
from walshlearn.formats.columns import find_missing
from walshlearn.formats.sheet import Column
from walshlearn.formats.text import quote_excerpt
from walshlearn.utils.errors import FormatError

MAX_CATEGORICAL_CELLS = 100_000_000
SEQUENCE_NAME = re.compile(
    r"(.*[ _.])?(seq|sequence|genotype|haplotype|peptide|variant|motif)s?", re.IGNORECASE
)
_LETTERS = re.compile(r"[A-Za-z*_.-]{2,}")
_SYMBOLS = re.compile(r"[A-Za-z0-9*_.-]{2,}")
_MIN_EQUAL_LENGTH_FRACTION = 0.8
_NON_RESIDUE = re.compile("[JOZ]", re.IGNORECASE)
_MAX_CODE_LENGTH = 4
_MIN_SEQUENCE_COUNT = 4
_MAX_LETTERS = 256
_SAMPLED_CELLS = 5000


def _strip_cells(cells: Sequence[str]) -> list[str]:
    return [cell.strip().strip("'") for cell in cells]


def get_common_length(column: Column) -> int:
    """Return the most common length of the nonempty distinct cells, or 0 if there are none."""
    lengths = Counter(len(text) for text in _strip_cells(column.cells[:_SAMPLED_CELLS]) if text)
    return max(lengths, key=lengths.__getitem__, default=0)


def is_sequence_column(column: Column) -> bool:
    """Return whether `column` holds sequences, and not labels that happen to have one length.

    Either its name or `frames.are_sequences` says so. Digits need both.
    """
    has_sequence_name = bool(SEQUENCE_NAME.fullmatch(column.name))
    pattern = _SYMBOLS if has_sequence_name else _LETTERS
    length = get_common_length(column)
    texts = set(_strip_cells(column.cells[:_SAMPLED_CELLS]))
    sequences = {text for text in texts if len(text) == length and pattern.fullmatch(text)}
    other_count = sum(fold_text(text) not in MISSING for text in texts - sequences)
    min_count = _MIN_EQUAL_LENGTH_FRACTION * (len(sequences) + other_count)
    if len(sequences) < max(min_count, _MIN_SEQUENCE_COUNT):
        return False
    if has_sequence_name and not any(map(str.isdigit, "".join(sequences))):
        return True
    is_repeated = 2 * len(column.cells) <= len(column.codes)
    if is_repeated and length <= _MAX_CODE_LENGTH and _NON_RESIDUE.search("".join(sequences)):
        return False  # codes, as of states or airports
    return frames.are_sequences(sequences, len(column.codes) * len(texts) // len(column.cells))


def split_sites(column: Column, length: int) -> list[Column]:
    """Return a column of letters for each site, named `name[0]`, `name[1]` and so on.

    A missing sequence is empty at every site. Text of the full length, such as NAN, is a
    sequence. Letter case is significant only if some sequence mixes both cases.

    Raises:
        FormatError: A sequence does not have `length` letters, or a size limit is exceeded.
    """
    if length > MAX_VARIABLES or length * len(column.codes) > MAX_CATEGORICAL_CELLS:
        cause = (
            f"{quote_excerpt(column.name)} is over the limit of {MAX_VARIABLES:,} sites, "
            f"or of {MAX_CATEGORICAL_CELLS:,} letters"
        )
        raise FormatError(column.path, None, cause)
    texts = _strip_cells(column.cells)
    for index, text in enumerate(texts):
        if len(text) != length:
            if fold_text(text) not in MISSING:
                raise column.create_cell_error(index, f"must hold sequences of {length} letters")
            texts[index] = ""
    if any(map(str.isupper, texts)) and all(text in (text.upper(), text.lower()) for text in texts):
        texts = [text.upper() for text in texts]
    return column.split_texts(
        texts, [frames.get_site_name(column.name, index) for index in range(length)]
    )


def are_sites_repeated(sites: Sequence[Column], others: Sequence[Column]) -> bool:
    """Return whether each varying site is one of `others`, up to a renaming of its letters."""
    few_valued = [column for column in others if len(column.cells) <= _MAX_LETTERS]
    is_complete = np.ones(len(sites[0].codes), np.bool_)
    for column in (sites[0], *few_valued):
        is_filled = ~find_missing(column, MISSING)
        if is_filled.mean() >= _MIN_EQUAL_LENGTH_FRACTION:
            is_complete &= is_filled
    partitions = {_encode_partition(column, is_complete) for column in few_valued}
    return bool(partitions) and all(
        _encode_partition(site, is_complete) in partitions
        for site in sites
        if len(set(site.cells) - {""}) > 1
    )


def _encode_partition(column: Column, rows: BoolArray) -> bytes:
    """Return a key that is equal for columns that group `rows` in the same way."""
    return frames.group_rows(column.codes[rows, None]).astype(np.uint8).tobytes()
