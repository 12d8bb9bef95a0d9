"""Detection of Boolean columns that together encode one categorical variable."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray, WordArray
from walshlearn.core.variables import MAX_LEVELS

_MIN_GROUP_SIZE = 3
_MAX_CHANCE_PROBABILITY = 0.01
_MAX_BACKTRACKS = 16
_SCREENING_WORDS = 8
_PREFIXED_NAME = re.compile(r"(.+?)[_=:.\[]")


class OneHotGroup(NamedTuple):
    """Columns of which no row sets two. If `is_complete`, each row sets one."""

    name: str
    column_indices: tuple[int, ...]
    is_complete: bool


def find_one_hot_groups(
    inputs: BitMatrix, names: Sequence[str], other_count: int = 0
) -> list[OneHotGroup]:
    """Find the groups that independent columns would not form by chance.

    A complete group is found by its values alone. One that omits a base level needs names with a
    common prefix too, such as `size_medium` and `size_large`.

    Args:
        inputs: The distinct rows.
        names: The name of each column.
        other_count: The number of the table's inputs that are not among these columns.
    """
    words = inputs.words
    densities = np.bitwise_count(words).sum(axis=1) / inputs.row_count
    is_free = (densities > 0) & (densities < 1)
    varying_count = int(is_free.sum()) + other_count
    groups = []

    def add_group(indices: list[int], is_complete: bool, candidate_count: int) -> None:
        odds = densities[indices] / (1 - densities[indices])
        row_probability = np.prod(1 - densities[indices]) * (odds.sum() + (not is_complete))
        log_probability = inputs.row_count * math.log(row_probability) + math.log(candidate_count)
        # A group of all columns is a one-factor-at-a-time design, from which users extrapolate.
        is_small = len(indices) < min(MAX_LEVELS, varying_count)
        if is_small and log_probability < math.log(_MAX_CHANCE_PROBABILITY):
            name = _name_group([names[index] for index in indices])
            groups.append(OneHotGroup(name, tuple(indices), is_complete))
            is_free[indices] = False

    for index in range(len(names)):
        if is_free[index] and (
            indices := _find_exact_cover(inputs, index, np.flatnonzero(is_free))
        ):
            is_contiguous = indices[-1] - indices[0] < len(indices)
            add_group(indices, True, 1 if is_contiguous else math.comb(len(names), len(indices)))
    for indices in _group_by_prefix(names, np.flatnonzero(is_free)):
        union = np.bitwise_or.reduce(words[indices])
        set_count = np.bitwise_count(union).sum()
        if set_count == np.bitwise_count(words[indices]).sum():
            add_group(indices, bool(set_count == inputs.row_count), 1)
    return groups


def _select_disjoint(words: WordArray, index: int, candidates: IntArray) -> IntArray:
    """Return the `candidates` that are never set together with the column `index`."""
    for stop in (_SCREENING_WORDS, None):
        candidates = candidates[~(words[candidates, :stop] & words[index, :stop]).any(axis=1)]
    return candidates


def _find_exact_cover(inputs: BitMatrix, first: int, candidates: IntArray) -> list[int] | None:
    """Return `first` and other columns of which each row sets exactly one, preferring near ones."""
    words = inputs.words
    stack = [([first], candidates[np.argsort(np.abs(candidates - first), kind="stable")])]
    for _ in range(_MAX_BACKTRACKS):
        if not stack:
            break
        indices, candidates = stack.pop()
        while True:
            candidates = _select_disjoint(words, indices[-1], candidates)
            union = np.bitwise_or.reduce(words[[*indices, *candidates]])
            if np.bitwise_count(union).sum() < inputs.row_count:
                break
            if not len(candidates):
                if len(indices) >= _MIN_GROUP_SIZE:
                    return sorted(indices)
                break
            stack.append((indices, candidates[1:]))
            indices = [*indices, int(candidates[0])]
    return None


def _group_by_prefix(names: Sequence[str], indices: IntArray) -> Iterator[list[int]]:
    groups: dict[str, list[int]] = {}
    for index in indices.tolist():
        if match := _PREFIXED_NAME.match(names[index][::-1]):
            groups.setdefault(names[index][: -match.end()], []).append(index)
    return (group for group in groups.values() if len(group) > 1)


def _name_group(names: Sequence[str]) -> str:
    """Return the common prefix of `names`, up to a separator or a digit, or else join them."""
    prefix = re.fullmatch(r"(.+)[_=:.\[ ].*|(\D+)\d+", names[0])
    name = (prefix[1] or prefix[2]) if prefix else ""
    if name and all(each.startswith(name) for each in names):
        return name
    return "/".join(names) if len(names) <= _MIN_GROUP_SIZE else f"{names[0]}..{names[-1]}"
