"""Hashing: on a coset of a small random subgroup, each term falls into one of few bins.

The *pivot* variables range freely, and determine the others. There the function is a sparse sum
over the pivots alone, and a term's *bin* is a linear function of its frequency.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.spectral.qary.least_squares import MAX_PARAMETERS, Examples, TermFit, fit_terms

_MIN_BINS = 1 << 15
_MAX_BINS = 1 << 18
_MAX_SAMPLING_ROUNDS = 30
_MAX_BINS_PER_ROW = 0.2
_MAX_SPECULATIVE_BINS = 128
_CERTAIN_PENALTIES = 1.5
_MIN_GAIN_PER_ROW = 0.05
_MAX_FRUITLESS_ITERATIONS = 2
_ROWS_PER_ADDED_BIN = 15
_MIN_KEPT_SIGNIFICANCE = 10.0
_PENALTY_MARGIN = 4.0


@dataclass(frozen=True, eq=False)
class Shift:
    """A move off a coset: 1 or, if `is_random`, a uniform code is added to each of `variables`."""

    variables: IntArray
    is_random: bool


@dataclass(frozen=True, eq=False)
class Coset:
    """The rows `(offset + u @ generators) % level_counts`, for all codes u of the pivots.

    Attributes:
        constraints: The variables, and the rows that are never sampled.
        pivots: The indices of the pivot variables. In those columns, `generators` is the identity.
        generators: Shape (pivots, variables).
        offset: An allowed row.
    """

    constraints: LevelConstraints
    pivots: IntArray
    generators: IntArray
    offset: IntArray

    @classmethod
    def create_random(cls, constraints: LevelConstraints, rng: np.random.Generator) -> Self:
        level_counts = constraints.space.level_counts
        pivots = _choose_pivots(level_counts, rng)
        # A generator's order must divide the level count of its pivot.
        divisors = np.gcd(level_counts[pivots, None], level_counts)
        generators = rng.integers(divisors) * (level_counts // divisors)
        generators[:, pivots] = np.eye(len(pivots), dtype=np.int64)
        return cls(constraints, pivots, generators, constraints.sample_allowed(rng, 1)[0])

    @property
    def level_counts(self) -> IntArray:
        return self.constraints.space.level_counts

    @property
    def dependent_variables(self) -> IntArray:
        """The variables whose digits a bin does not give."""
        return np.setdiff1d(np.flatnonzero(self.level_counts > 1), self.pivots)

    def sample_rows(
        self, rng: np.random.Generator, row_count: int, shift: Shift | None = None
    ) -> IntArray:
        """Return allowed rows of the coset, moved by `shift`.

        They are fewer than `row_count` if nearly all such rows are forbidden.
        """
        rows = np.zeros((0, len(self.offset)), np.int64)
        for _ in range(_MAX_SAMPLING_ROUNDS):
            uniform_codes = self.constraints.space.sample_codes(rng, row_count)
            codes = self.offset + uniform_codes[:, self.pivots] @ self.generators
            if shift:
                codes[:, shift.variables] += (
                    uniform_codes[:, shift.variables] if shift.is_random else 1
                )
            codes %= self.level_counts
            rows = np.vstack([rows, codes[self.constraints.is_allowed(codes)]])
            if len(rows) >= row_count:
                break
        return rows[:row_count]

    def compute_offsets(self, codes: IntArray) -> IntArray:
        """Return each row of `codes` less the row of the coset that has the same pivots."""
        moves = codes - self.offset
        return np.asarray((moves - moves[:, self.pivots] @ self.generators) % self.level_counts)

    def complete_frequencies(self, bins: IntArray, digits: IntArray) -> IntArray:
        """Return the frequencies that fall into `bins` and have `digits` outside the pivots.

        Args:
            bins: Shape (terms, pivots).
            digits: Shape (terms, variables), with zeros in the pivots' columns.
        """
        pivot_counts = self.level_counts[self.pivots]
        hash_matrix = self.generators * pivot_counts[:, None] // self.level_counts
        frequencies = digits.copy()
        frequencies[:, self.pivots] = (bins - digits @ hash_matrix.T) % pivot_counts
        return frequencies


def _choose_pivots(level_counts: IntArray, rng: np.random.Generator) -> IntArray:
    """Take variables of each level count in turn, since a pivot moves only those like itself."""
    variables = rng.permutation(np.flatnonzero(level_counts > 1))
    turns = np.zeros(len(variables), np.int64)
    for count in np.unique(level_counts):
        is_member = level_counts[variables] == count
        turns[is_member] = np.arange(is_member.sum())
    pivots = []
    bin_count = 1
    for variable in variables[np.argsort(turns, kind="stable")]:
        if bin_count < _MIN_BINS and bin_count * level_counts[variable] <= _MAX_BINS:
            pivots.append(variable)
            bin_count *= int(level_counts[variable])
    return np.array(pivots, np.int64)


def select_bins(
    examples: Examples, candidates: IntArray, check_deadline: Callable[[], None]
) -> tuple[TermFit, IntArray]:
    """Find the occupied bins by subspace pursuit.

    Bins are tried before they are significant: with few rows, none is until most are found.

    Args:
        examples: Rows of a coset, as codes of its pivots.
        candidates: The bins to start from, with shape (bins, pivots).
        check_deadline: Called between iterations.

    Returns:
        The fit of the significant bins, and the candidates for a call with more rows.
    """
    row_count = len(examples.values)
    penalty = 2 * math.log(examples.level_counts.prod()) + _PENALTY_MARGIN
    added_count = min(row_count // _ROWS_PER_ADDED_BIN + 1, _MAX_SPECULATIVE_BINS // 2)

    def compute_cost(fit: TermFit) -> float:
        return row_count * math.log(fit.residual_variance) + penalty * len(fit.significances)

    fit = fit_terms(examples, candidates)
    min_cost = compute_cost(fit)
    fruitless_count = 0
    while not fit.is_exact and fruitless_count < _MAX_FRUITLESS_ITERATIONS:
        check_deadline()
        max_count = min(
            int(_MAX_BINS_PER_ROW * row_count),
            int((fit.significances > _CERTAIN_PENALTIES * penalty).sum()) + _MAX_SPECULATIVE_BINS,
            MAX_PARAMETERS // 2,
        )
        kept = np.argsort(-fit.significances)[: max(max_count - added_count, 0)]
        kept = kept[fit.significances[kept] > _MIN_KEPT_SIGNIFICANCE]
        fit = fit_terms(examples, fit.terms.frequencies[kept], _find_heavy_bins(fit, added_count))
        is_better = compute_cost(fit) < min_cost - _MIN_GAIN_PER_ROW * row_count
        fruitless_count = 0 if is_better else fruitless_count + 1
        min_cost = min(min_cost, compute_cost(fit))
    candidates = fit.terms.frequencies
    while not (is_kept := fit.significances > penalty)[1:].all():
        fit = fit_terms(examples, fit.terms.frequencies[is_kept])
    return min(fit, fit_terms(examples), key=compute_cost), candidates


def _find_heavy_bins(fit: TermFit, count: int) -> IntArray:
    """Return about `count` bins that correlate most with the residuals."""
    from scipy import fft

    table = fit.examples.tabulate_values(fit.residuals / math.sqrt(fit.residual_variance))
    magnitudes = np.abs(fft.rfftn(table.astype(np.float32)))
    # The real transform omits only some of the conjugate bins.
    count = min(2 * count * magnitudes.size // table.size, magnitudes.size)
    indices = np.argpartition(magnitudes, -count, axis=None)[-count:]
    return np.column_stack(np.unravel_index(indices, magnitudes.shape))
