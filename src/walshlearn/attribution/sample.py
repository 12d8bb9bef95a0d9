"""A sample of coalitions, with everything about it that does not depend on the outputs."""

from copy import copy
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from walshlearn.attribution.algebra import sum_column_products
from walshlearn.attribution.indices import InteractionIndex
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray

_LOG_PROBABILITY_TOLERANCE = 1e-9
_SYMMETRY_TOLERANCE = 1e-12


@dataclass(frozen=True)
class SetWeights:
    """How the index of the sets of one size follows from a function.

    Attributes:
        sets: Input indices, of shape (sets, set size).
        quadrature: The result of `InteractionIndex.compute_quadrature`.
        importance_weights: For each parity that the index depends on: at [p, k], the weight of that
            part of pair p if its smaller coalition holds k of the set's inputs, over the pair's
            inclusion probability.
    """

    sets: IntArray
    quadrature: tuple[FloatArray, FloatArray]
    importance_weights: dict[int, FloatArray]


class CoalitionSample:
    """Complementary pairs of coalitions. One sample can serve many functions.

    Args:
        index: The index to estimate.
        coalitions: The smaller coalition of each pair, of shape (pairs, n). The first is empty,
            and the rest are in random order.
        allocation: The expected number of pairs, by the size of the smaller coalition.

    Attributes:
        signs: `coalitions` as -1 for a member and +1 for any other input.
        is_complete: Whether every pair has an inclusion probability of 1.
        probabilities: Each pair's inclusion probability, of shape (pairs, 1).
        set_weights: For each set size, from 1 to the order.
    """

    def __init__(
        self, index: InteractionIndex, coalitions: BoolArray, allocation: FloatArray
    ) -> None:
        self.index = index
        self.coalitions = coalitions
        self.signs = 1 - 2.0 * coalitions
        self.is_complete = len(coalitions) == 1 << index.n - 1
        self._sizes = coalitions.sum(axis=1)
        self._log_probabilities = index.weighting.compute_log_probabilities(allocation, self._sizes)
        self._log_probabilities[self._log_probabilities > -_LOG_PROBABILITY_TOLERANCE] = 0
        self.probabilities = np.exp(self._log_probabilities)[:, None]
        self.set_weights = [
            SetWeights(
                index.list_sets(size),
                index.compute_quadrature(size),
                self._compute_importance_weights(size),
            )
            for size in index.set_sizes
        ]

    def permute_inputs(self, permutation: IntArray) -> Self:
        """Return the sample with its columns in the order `permutation`, and the same weights."""
        permuted = copy(self)
        permuted.coalitions = self.coalitions.take(permutation, axis=1)
        permuted.signs = self.signs.take(permutation, axis=1)
        return permuted

    def estimate_mean(self, outputs: FloatArray) -> FloatArray:
        """Estimate each output's mean under `index.weighting`, from shape (pairs, 2, outputs)."""
        log_weights = self.index.weighting.compute_log_weights(0, self._sizes)
        log_weights -= self._log_probabilities
        weights = np.exp(log_weights - log_weights.max())
        return np.asarray(weights @ outputs.mean(axis=1) / weights.sum())

    def sum_by_overlap(self, terms: FloatArray, sets: IntArray) -> FloatArray:
        """Return for each set the sum of `terms[p, k]`, where coalition p has k of its inputs.

        Args:
            terms: Shape (pairs, set size + 1, outputs).
            sets: Input indices, of shape (sets, set size).

        Returns:
            An array of shape (sets, outputs).
        """
        set_size = sets.shape[1]
        membership = self.coalitions.astype(np.float64)
        # By Newton's forward differences, a function of k is a sum over the overlap's subsets.
        sums = np.tile(terms[:, 0].sum(axis=0), (len(sets), 1))
        for subset_size in range(1, set_size + 1):
            terms = np.diff(terms, axis=1)
            for columns in combinations(range(set_size), subset_size):
                sums += sum_column_products(terms[:, 0], membership, sets[:, columns])
        return sums

    def _compute_importance_weights(self, set_size: int) -> dict[int, FloatArray]:
        overlaps = np.arange(set_size + 1)
        outside_counts = self._sizes[:, None] - overlaps
        is_feasible = (outside_counts >= 0) & (outside_counts <= self.index.n - set_size)
        log_weights = self.index.weighting.compute_log_weights(set_size, outside_counts)
        log_ratios = np.where(is_feasible, log_weights - self._log_probabilities[:, None], -np.inf)
        ratios = (-1.0) ** (set_size - overlaps) * np.exp(log_ratios)
        factors = self.index.compute_weight_factors(set_size)
        weights = {}
        for parity in (-1, 1):
            # Where the factors are symmetric, the index depends on only one part of the function.
            pair_factors = factors + parity * (-1) ** set_size * factors[::-1]
            if np.abs(pair_factors).max() > _SYMMETRY_TOLERANCE:
                weights[parity] = ratios * pair_factors.take(outside_counts, mode="clip")
        return weights
