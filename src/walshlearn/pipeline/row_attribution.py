"""The job of `explain_rows`: one sample of coalitions, evaluated and estimated for many rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from walshlearn.attribution.coalitions import (
    compute_default_budget,
    count_pairs,
    sample_nested_pairs,
)
from walshlearn.attribution.estimation import estimate_indices
from walshlearn.attribution.indices import InteractionIndex
from walshlearn.attribution.row_explanations import RowEstimates
from walshlearn.attribution.sample import CoalitionSample
from walshlearn.attribution.tuning import PriorTuner
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, kw_only=True)
class RowAttributionConfig:
    """Sample sizes of `explain_rows`.

    Attributes:
        batch_coalitions: Rows are evaluated together until they have this many coalitions.
        min_round_pairs: With `max_error`, the first round has at least this many pairs.
        max_error_budget: With `max_error`, the budget if the user gives none.
        estimation_cost: A row's regressions take about as long as this many predictions of a fast
            model. Without a budget, a row is enumerated if that adds fewer predictions.
    """

    batch_coalitions: int = 2**13
    min_round_pairs: int = 128
    max_error_budget: int = 2**16
    estimation_cost: int = 2**15


_CONFIG = RowAttributionConfig()


@dataclass(kw_only=True)
class RowAttributionJob:
    """Fills `estimates`, row by row.

    A group that has the same values in a row and in the whole background cannot change that row's
    predictions. It is left out of the row's coalitions, which changes no index of the other groups.

    Attributes:
        index: The index, for all groups.
        predict_means: Maps row indices and masks to predictions, of shape (masks, outputs).
        is_varying: Whether a group differs from some background row, of shape (rows, groups).
        background_count: The number of background rows.
        budget: The maximum number of coalitions for each row, or None for the default.
        max_error: A row is finished when no standard error exceeds this. None spends the budget.
        rng: Samples the coalitions.
        estimates: The result so far.
    """

    index: InteractionIndex
    predict_means: Callable[[IntArray, BoolArray], FloatArray]
    is_varying: BoolArray
    background_count: int
    budget: int | None
    max_error: float | None
    rng: np.random.Generator
    estimates: RowEstimates

    def __post_init__(self) -> None:
        self._tuner = PriorTuner()
        self._varying_counts = self.is_varying.sum(axis=1)
        self._sets = [self.index.list_sets(size) for size in self.index.set_sizes]

    def count_planned_coalitions(self) -> int:
        """Return an upper bound on the number of coalitions of all rows."""
        return sum(2 * self._plan_rounds(n)[-1] for n in self._varying_counts.tolist() if n)

    def run_to_completion(self) -> None:
        for n in np.unique(self._varying_counts).tolist():
            rows = np.flatnonzero(self._varying_counts == n)
            if n:
                self._explain_rows(rows, n)
            else:
                self.estimates.store_constant_rows(rows)

    def _plan_rounds(self, n: int) -> list[int]:
        """Return the increasing pair counts after which a row of `n` varying groups may stop."""
        budget = self.budget
        if budget is None:
            budget = compute_default_budget(n)
            if 2**n <= budget + _CONFIG.estimation_cost // self.background_count:
                return [count_pairs(n, 2**n)]
            if self.max_error is not None:
                budget = max(budget, _CONFIG.max_error_budget)
        pair_counts = [count_pairs(n, budget)]
        while self.max_error is not None and pair_counts[0] >= 2 * max(_CONFIG.min_round_pairs, n):
            pair_counts.insert(0, pair_counts[0] // 2)
        return pair_counts

    def _explain_rows(self, rows: IntArray, n: int) -> None:
        """Explain `rows`, which each have `n` varying groups."""
        index = InteractionIndex(self.index.name, n, self.index.order)
        coalitions, rounds = sample_nested_pairs(self.rng, index.weighting, self._plan_rounds(n))
        # Each row gets the sample in its own column order, so that errors differ between rows.
        permutations = {row: self.rng.permutation(n) for row in rows}

        @cache
        def get_sample(round_index: int) -> CoalitionSample:
            pair_count, allocation = rounds[round_index]
            return CoalitionSample(index, coalitions[:pair_count], allocation)

        def run_round(round_index: int, rows: IntArray, known_outputs: FloatArray) -> None:
            """Extend `known_outputs`, of shape (rows, coalitions, outputs), and estimate."""
            sample = get_sample(round_index)
            masks = np.stack([sample.coalitions, ~sample.coalitions], axis=1).reshape(-1, n)
            masks = masks[known_outputs.shape[1] :]
            batch_size = _CONFIG.batch_coalitions // len(masks) + 1
            for start in range(0, len(rows), batch_size):
                batch = slice(start, start + batch_size)
                new_outputs = self._predict_coalitions(
                    rows[batch], [masks[:, permutations[row]] for row in rows[batch]]
                )
                outputs = np.concatenate([known_outputs[batch], new_outputs], axis=1)
                for row, row_outputs in zip(rows[batch], outputs, strict=True):
                    self._estimate_row(row, sample.permute_inputs(permutations[row]), row_outputs)
                if self.max_error is not None and round_index + 1 < len(rounds):
                    errors = self.estimates.standard_errors[rows[batch]]
                    is_pending = (errors > self.max_error).any(axis=(1, 2))
                    run_round(round_index + 1, rows[batch][is_pending], outputs[is_pending])

        # The empty coalition gives the same outputs for every row.
        run_round(0, rows, np.tile(self.estimates.base_values, (len(rows), 1, 1)))

    def _predict_coalitions(self, rows: IntArray, masks: list[BoolArray]) -> FloatArray:
        """Return the outputs for each row's `masks` of varying groups: (rows, masks, outputs)."""
        mask_count = len(masks[0])
        group_masks = np.zeros((len(rows), mask_count, self.index.n), np.bool_)
        for position, row in enumerate(rows):
            group_masks[position][:, self.is_varying[row]] = masks[position]
        means = self.predict_means(rows.repeat(mask_count), group_masks.reshape(-1, self.index.n))
        return means.reshape(len(rows), mask_count, -1)

    def _estimate_row(self, row: int, sample: CoalitionSample, outputs: FloatArray) -> None:
        pairs = outputs.reshape(len(sample.coalitions), 2, -1)
        values, errors = estimate_indices(
            sample, pairs, self._tuner, averaged_count=self.background_count
        )
        is_varying = np.concatenate([self.is_varying[row][sets].all(axis=1) for sets in self._sets])
        estimates = self.estimates
        estimates.store_constant_rows(np.array([row]))
        estimates.values[row, is_varying] = values
        estimates.standard_errors[row, is_varying] = errors
        estimates.predictions[row] = pairs[0, 1]
        estimates.mean_outputs[row] = sample.estimate_mean(pairs)
        estimates.coalition_counts[row] = len(outputs)
