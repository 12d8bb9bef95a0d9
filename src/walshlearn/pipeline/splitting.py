"""The train/test split of `fit`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walshlearn.bits.runtime import BoolArray, IntArray

FIT_STOP_REASON = "the examples ran out"
REFIT_NOTE = "after its test, the model was fitted again with the held-out rows"


@dataclass(frozen=True, kw_only=True)
class SplitConfig:
    """The train/test split of `fit`. All counts are of distinct input vectors.

    Attributes:
        test_share: The share that is held out.
        max_test_count: Upper bound on the number that is held out.
        min_split_count: With fewer, nothing is held out.
        max_refit_count: Up to this many, the tested model is refitted with the held-out rows.
    """

    test_share: float = 0.15
    max_test_count: int = 50_000
    min_split_count: int = 8
    max_refit_count: int = 2**14


_CONFIG = SplitConfig()


class RowSplit(NamedTuple):
    """Row indices in random order, in which rows with equal inputs are adjacent.

    Attributes:
        shuffled: All rows: `held_out`, then `training`.
        training: The rows whose inputs are not held out.
        held_out: All other rows.
        test: One row of `held_out` for each distinct input. Repeats are not independent tests.
        distinct_count: The number of distinct inputs.
    """

    shuffled: IntArray
    training: IntArray
    held_out: IntArray
    test: IntArray
    distinct_count: int

    @property
    def needs_refit(self) -> bool:
        return self.distinct_count <= _CONFIG.max_refit_count

    def describe_repeats(self) -> list[str]:
        """Return a note on the rows that repeat an input, if there are any."""
        row_count = len(self.shuffled)
        repeat_count = row_count - self.distinct_count
        note = f"{repeat_count:,} of {row_count:,} rows repeat the inputs of another"
        return [note] if repeat_count else []

    def describe_missing_test(self) -> str:
        return f"no row was held out for a test: the fit needs all {self.distinct_count} runs"


def split_rows(
    seed: int, group_ids: IntArray, is_test_candidate: BoolArray | None = None
) -> RowSplit:
    """Shuffle and split the rows.

    Args:
        seed: Determines the split.
        group_ids: Numbers each row's distinct input vector from 0.
        is_test_candidate: The rows that may be held out. By default all.
    """
    rng = np.random.default_rng(seed)
    group_count = int(group_ids.max()) + 1
    group_ranks = rng.permutation(group_count)
    candidate_count = group_count
    if is_test_candidate is not None:
        is_excluded = np.bincount(group_ids, is_test_candidate) == 0
        group_ranks += group_count * is_excluded
        candidate_count -= int(is_excluded.sum())
    ranks = group_ranks[group_ids]
    shuffled = np.lexsort((rng.random(len(group_ids)), ranks))
    test_count = 0
    if group_count >= _CONFIG.min_split_count:
        test_count = min(
            int(_CONFIG.test_share * group_count), _CONFIG.max_test_count, candidate_count
        )
    group_starts = np.flatnonzero(np.diff(ranks[shuffled], prepend=-1))
    held_out, training = np.split(shuffled, [group_starts[test_count]])
    return RowSplit(shuffled, training, held_out, shuffled[group_starts[:test_count]], group_count)
