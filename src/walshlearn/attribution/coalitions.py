"""Sampling of coalitions for an interaction index, and their weights in that index.

Coalitions are sampled in pairs with their complements, and the smaller one represents the pair. An
index is a weighted sum over all coalitions, in which a weight depends only on set sizes.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray

_MAX_LOG_PAIR_COUNT = 40  # Exceeds any budget, and prevents overflow in `exp`.
_ROUNDING_TOLERANCE = 1e-6
_MIN_DEFAULT_BUDGET = 2048
_DEFAULT_BUDGET_PER_INPUT = 8
_MAX_COALITION_CELLS = 1 << 25
_MAX_PAIRS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class CoalitionConfig:
    """Constants of stratified sampling.

    Attributes:
        min_size_share: Added to each size's relative share, so that no probability is 0.
        enumeration_factor: A size is enumerated if it has under this many coalitions per sample.
    """

    min_size_share: float = 1e-12
    enumeration_factor: int = 4


_CONFIG = CoalitionConfig()


@dataclass(frozen=True)
class CoalitionWeighting:
    """The distribution of coalitions that defines `index` on `n` inputs.

    Attributes:
        index: "shapley" or "banzhaf".
        n: The number of inputs.
        size_exponent: The share of the samples that size s gets is multiplied by this power of
            s * (n - s). A positive one favors the middle sizes.
    """

    index: Literal["shapley", "banzhaf"]
    n: int
    size_exponent: float = 0.0

    def compute_log_weights(self, set_size: int, outside_counts: IntArray) -> FloatArray:
        """Return the log weights of coalitions in the index of a set.

        Args:
            set_size: The number of inputs in the set.
            outside_counts: For each coalition, the number of its members outside the set.

        Returns:
            An array with the shape of `outside_counts`.
        """
        other_count = self.n - set_size
        if self.index == "banzhaf":
            return np.full(outside_counts.shape, -other_count * math.log(2))
        clipped_counts = np.clip(outside_counts, 0, other_count)
        return -math.log(other_count + 1) - _compute_log_binomial(other_count, clipped_counts)

    @property
    def log_pair_counts(self) -> FloatArray:
        """The log number of pairs, by the size of the smaller coalition: shape (n // 2 + 1,)."""
        sizes = np.arange(self.n // 2 + 1)
        log_counts = _compute_log_binomial(self.n, sizes)
        return np.asarray(log_counts - math.log(2) * (2 * sizes == self.n))

    def compute_log_probabilities(self, allocation: FloatArray, sizes: IntArray) -> FloatArray:
        """Return the log inclusion probability of a pair of each of `sizes`, under `allocation`."""
        return np.asarray(np.minimum(np.log(allocation[sizes]) - self.log_pair_counts[sizes], 0))

    def allocate_samples(self, pair_count: int) -> FloatArray:
        """Divide `pair_count` among the coalition sizes, in proportion to their weight.

        Returns:
            The expected number of sampled pairs of each size, of shape (n // 2 + 1,). It is at
            most the number that exist. The pair of the empty and full coalitions is always sampled.
        """
        sizes = np.arange(self.n // 2 + 1)
        log_member_weights = self.compute_log_weights(1, sizes - 1)
        log_nonmember_weights = self.compute_log_weights(1, sizes)
        log_scales = np.maximum(log_member_weights, log_nonmember_weights)
        squared_norms = sizes * np.exp(2 * (log_member_weights - log_scales))
        squared_norms += (self.n - sizes) * np.exp(2 * (log_nonmember_weights - log_scales))
        log_shares = self.log_pair_counts + log_scales + np.log(squared_norms) / 2
        log_shares += self.size_exponent * np.log(np.maximum(sizes, 1) * (self.n - sizes))
        shares = np.exp(log_shares - log_shares.max()) + _CONFIG.min_size_share
        capacities = np.rint(np.exp(np.minimum(self.log_pair_counts, _MAX_LOG_PAIR_COUNT)))
        is_saturated = sizes == 0
        while True:
            remaining_count = pair_count - capacities[is_saturated].sum()
            proportional_counts = shares * remaining_count / (shares[~is_saturated].sum() or 1)
            allocation = np.where(is_saturated, capacities, proportional_counts)
            if not (allocation > capacities).any():
                return allocation
            is_saturated |= allocation > capacities


def compute_default_budget(n: int) -> int:
    """Return the number of coalitions to query for `n` inputs if the user gives no budget."""
    return max(_MIN_DEFAULT_BUDGET, _DEFAULT_BUDGET_PER_INPUT * n)


def count_pairs(n: int, budget: int) -> int:
    """Return the number of pairs to sample: as many as exist, and fit in `budget` and in memory."""
    return min(budget // 2, 1 << n - 1, _MAX_COALITION_CELLS // n, _MAX_PAIRS)


def sample_coalition_pairs(rng: np.random.Generator, n: int, allocation: FloatArray) -> BoolArray:
    """Sample pairs without replacement, with systematic rounding of the counts in `allocation`.

    Returns:
        The smaller coalition of each pair, of shape (pairs, n). The first is empty, and the rest
        are in random order.
    """
    offset = rng.uniform(_ROUNDING_TOLERANCE, 1 - _ROUNDING_TOLERANCE)
    cumulative_counts = np.floor(np.cumsum(allocation) + offset).astype(np.int64)
    counts = np.diff(cumulative_counts, prepend=0).tolist()
    coalitions = np.concatenate(
        [_sample_coalitions(rng, n, size, count) for size, count in enumerate(counts)]
    )
    return np.concatenate([coalitions[:1], rng.permutation(coalitions[1:])])


def sample_nested_pairs(
    rng: np.random.Generator, weighting: CoalitionWeighting, pair_counts: list[int]
) -> tuple[BoolArray, list[tuple[int, FloatArray]]]:
    """Sample pairs such that a prefix is a valid sample for each of the increasing `pair_counts`.

    Returns:
        The smaller coalition of each pair, and each prefix's length and allocation. Only the last
        length is exact, and the others equal their pair count on average.
    """
    allocations = [weighting.allocate_samples(count) for count in pair_counts]
    coalitions = sample_coalition_pairs(rng, weighting.n, allocations[-1])
    sizes = coalitions.sum(axis=1)
    # Within a size, the quantiles are evenly spaced from a random offset.
    quantiles = np.empty(len(sizes))
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        quantiles[sizes == size] = (np.arange(count) + rng.random()) / count
    is_included = np.array(
        [quantiles * allocations[-1][sizes] <= each[sizes] for each in allocations]
    )
    order = np.argsort(is_included.argmax(axis=0), kind="stable")
    return coalitions[order], list(zip(is_included.sum(axis=1).tolist(), allocations, strict=True))


def drop_pairs(
    weighting: CoalitionWeighting, coalitions: BoolArray, allocation: FloatArray, count: int
) -> tuple[BoolArray, FloatArray]:
    """Return `coalitions` and `allocation` less `count` pairs. Enumerated sizes lose none."""
    capacities = np.exp(np.minimum(weighting.log_pair_counts, _MAX_LOG_PAIR_COUNT))
    is_sampled = allocation < capacities - _ROUNDING_TOLERANCE
    candidates = np.flatnonzero(is_sampled[coalitions.sum(axis=1)])
    kept_allocation = np.where(is_sampled, allocation * (1 - count / len(candidates)), allocation)
    return np.delete(coalitions, candidates[-count:], axis=0), kept_allocation


def _sample_coalitions(rng: np.random.Generator, n: int, size: int, count: int) -> BoolArray:
    """Return `count` distinct coalitions of `size` inputs, of shape (count, n)."""
    # Of two coalitions of equal size, the one without the last input represents the pair.
    eligible_count = n - 1 if n and 2 * size == n else n
    coalitions = np.zeros((0, n), np.bool_)
    while len(coalitions) < count:
        log_coalition_count = _compute_log_binomial(eligible_count, size)
        if log_coalition_count < math.log(_CONFIG.enumeration_factor * count):
            members = np.array(list(combinations(range(eligible_count), size)), np.int64)
        else:
            sort_keys = rng.random((count, eligible_count), np.float32)
            members = np.argpartition(sort_keys, size, axis=1)[:, :size]
        batch = np.zeros((len(members), n), np.bool_)
        np.put_along_axis(batch, members, True, axis=1)
        coalitions = np.concatenate([coalitions, batch])
        row_keys = np.packbits(coalitions, axis=1).view(f"V{-(-n // 8)}")
        coalitions = coalitions[np.unique(row_keys, return_index=True)[1]]
    return rng.permutation(coalitions)[:count]


def _compute_log_binomial(n: Any, k: Any) -> FloatArray:
    from scipy.special import gammaln

    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
