"""Telling many-valued inputs from identifiers, timestamps and other measured responses."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.frames import group_rows
from walshlearn.core.variables import MAX_LEVELS
from walshlearn.formats.sheet import Column

_REPLICATE_NAME = re.compile(
    r"(.* )?(uuid|seed|replicate|replication|rep|repeat|repetition|trial|run|timestamp|date)"
    r"( (id|no|nr|number|index))?|id|notes?|comments?|remarks?|description"
)
_GROUP_NAME = re.compile(r"(.* )?(id|well|barcode|patient|subject)")
_COUNTER_NAME = re.compile(r"(.* )?(index|idx|order|row|sample|no|nr|number|name)|unnamed 0|std|")
_SETTING_NAME = re.compile(
    r"\b(max|min|limit|timeout|interval|delay|period|warmup|size|buffer|threshold|weight)\b"
)
_RESPONSE_NAME = re.compile(
    r"(.* )?(seconds|secs?|ms|runtime|elapsed|latency|throughput|yield|fitness|score|loss|accuracy"
    r"|reads|p ?value|result|response|output)( .*)?"
    r"|((std|standard) )?(errors?|err|dev|deviation|std|stdev|stddev|sd|se|sem|variance)"
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*|\d+")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}([./-])\d\d?\1\d{2,4}|\b\d\d?:\d\d\b")
_DECIMALS = re.compile(r"\d[.,]0*[1-9]")
_SAMPLED_CELLS = 100
_MAX_GROUPS = 20  # with fewer identifiers, such as of machines, each is a level
_MAX_DESIGN_LEVELS = 5  # a central composite design has five
_MIN_DESIGN_COVERAGE = 0.5
_MIN_UNIQUE_FRACTION = 0.8
_MIN_EPOCH_SECONDS = 1e9
_MAX_MODE_FRACTION = 0.2  # a more common value is the default of an option that is switched off
_MIN_EXPLAINED_VARIANCE = 0.5
_MIN_RESIDUAL_DEGREES = 8
_MAX_REGRESSION_ROWS = 2000
_MAX_REGRESSION_COLUMNS = 200


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A column with more than two values, in the rows that have a target.

    Attributes:
        column: Its cells.
        numbers: Each row's value, NaN where there is none, or None for a column of text.
        follows_target: Whether an input and then a target precede it in the file.
    """

    column: Column
    numbers: FloatArray | None
    follows_target: bool


def _split_name(name: str) -> str:
    """Return `name` as lowercase words: "run order" for RunOrder."""
    return " ".join(_NAME_WORD.findall(name)).casefold()


def has_identifier_name(column: Column) -> bool:
    """Return whether the name of `column` says that it identifies rows or replicates."""
    name = _split_name(column.name)
    if _GROUP_NAME.fullmatch(name) and (_is_unique(column) or len(column.cells) > _MAX_GROUPS):
        return True
    # A measured index, such as that of refraction, has decimals.
    has_decimals = any(_DECIMALS.search(cell) for cell in column.cells[:_SAMPLED_CELLS])
    is_counter = _COUNTER_NAME.fullmatch(name) and _is_unique(column) and not has_decimals
    return bool(is_counter or _REPLICATE_NAME.fullmatch(name))


def find_identifier_reason(candidate: Candidate, is_only_column: bool) -> str | None:
    """Return why `candidate` identifies rows instead of describing them, or None.

    Args:
        candidate: The column.
        is_only_column: Whether nothing else can be an input, so that it may be a sweep.
    """
    column = candidate.column
    cells = column.cells[:_SAMPLED_CELLS]
    if has_identifier_name(column):
        return "the name of an identifier, a run order or a note"
    if candidate.numbers is not None:
        is_counter = not is_only_column and _is_counter(candidate.numbers)
        return "row numbers or timestamps" if is_counter else None
    if 2 * sum(bool(_TIMESTAMP.search(cell)) for cell in cells) > len(cells):
        return "dates or times"
    if _is_unique(column) and not is_only_column:
        return "another text in nearly every row"
    if len(column.cells) > MAX_LEVELS:
        return f"over the limit of {MAX_LEVELS:,} levels"
    return None


def find_response_reason(
    candidate: Candidate, factors: Sequence[Column], target_names: Sequence[str], has_strings: bool
) -> str | None:
    """Return why `candidate` seems to be measured instead of set, or None.

    Args:
        candidate: The column.
        factors: The inputs with repeated levels that are known so far, in the same rows.
        target_names: The names of the targets.
        has_strings: Whether `factors` include the sites of sequences or bit strings.
    """
    column = candidate.column
    counts = np.bincount(column.codes)
    is_balanced = counts.min() > 1 and counts.max() <= 2 * counts.min()
    if candidate.follows_target and not is_balanced:
        return "a position after the target, like another response"
    has_many_values = len(counts) > _MAX_DESIGN_LEVELS
    # In an orthogonal array, later factors are functions of the earlier ones.
    is_orthogonal = is_balanced and any(len(other.cells) == len(counts) for other in factors)
    if factors and not is_orthogonal:
        min_coverage = 1.0
        if has_many_values:
            min_coverage = 0.0 if has_strings and not is_balanced else _MIN_DESIGN_COVERAGE
        if _is_determined(column, factors, min_coverage):
            return "one value for each combination of the inputs, like another response"
    if candidate.numbers is None or is_balanced or not has_many_values:
        return None
    if _has_response_name(column, target_names):
        return "the name of another response"
    if (
        counts.max() <= _MAX_MODE_FRACTION * counts.sum()
        and _compute_explained_variance(candidate.numbers, factors) >= _MIN_EXPLAINED_VARIANCE
    ):
        return "values that the inputs predict, like another response"
    return None


def has_repeated_levels(column: Column) -> bool:
    """Return whether `column` has at least two rows a level, on average."""
    return 2 * len(column.cells) <= len(column.codes)


def _has_response_name(column: Column, target_names: Sequence[str]) -> bool:
    """Return whether `column` is named like a measurement or like a target, and not a setting."""
    name = _split_name(column.name)
    has_target_name = any(
        len(target) > 1 and f" {_split_name(target)} " in f" {name} " for target in target_names
    )
    return bool(has_target_name or _RESPONSE_NAME.fullmatch(name)) and not _SETTING_NAME.search(
        name
    )


def _is_unique(column: Column) -> bool:
    return len(column.cells) >= _MIN_UNIQUE_FRACTION * len(column.codes)


def _is_counter(numbers: FloatArray) -> bool:
    """Return whether `numbers` count the rows in any order, with few gaps, or are Unix times."""
    values = numbers[~np.isnan(numbers)]
    if len(values) < 2 or len(np.unique(values)) < len(values):
        return False
    is_ascending = bool((np.diff(values) > 0).all())
    if is_ascending and values[0] >= _MIN_EPOCH_SECONDS and values[-1] < 2 * values[0]:
        return True
    max_span = 2 * len(values) if is_ascending else len(values) / _MIN_UNIQUE_FRACTION
    return bool((values % 1 == 0).all() and np.ptp(values) < max_span)


def _is_determined(column: Column, factors: Sequence[Column], min_coverage: float) -> bool:
    """Return whether `factors` determine `column`, in `min_coverage` of their combinations."""
    min_group_count = min_coverage
    for factor in factors:
        if (min_group_count := min_group_count * len(factor.cells)) > len(column.codes):
            return False
    groups = group_rows(np.column_stack([factor.codes for factor in factors]))
    pair_count = len(np.unique(groups * len(column.cells) + column.codes))
    return bool(pair_count == groups.max() + 1 >= min_group_count)


def _compute_explained_variance(numbers: FloatArray, factors: Sequence[Column]) -> float:
    """Return the adjusted R² of the ranks of `numbers` on the main effects of `factors`.

    It is reduced by two standard deviations of its value under independence.
    """
    rows = np.flatnonzero(~np.isnan(numbers))
    rows = rows[:: len(rows) // _MAX_REGRESSION_ROWS + 1]
    column_count = sum(len(factor.cells) - 1 for factor in factors)
    residual_degrees = len(rows) - column_count - 1
    if residual_degrees < _MIN_RESIDUAL_DEGREES or not 0 < column_count <= _MAX_REGRESSION_COLUMNS:
        return 0.0
    indicators = [factor.codes[rows, None] == np.arange(1, len(factor.cells)) for factor in factors]
    design = np.hstack([np.ones((len(rows), 1)), *indicators])
    ranks = np.searchsorted(np.sort(numbers[rows]), numbers[rows])
    if not ranks.any():
        return 0.0
    residuals = ranks - design @ np.linalg.lstsq(design, ranks)[0]
    adjusted = 1 - residuals @ residuals / residual_degrees / ranks.var(ddof=1)
    return float(adjusted - 2 * math.sqrt(2 * column_count / (residual_degrees * len(rows))))
