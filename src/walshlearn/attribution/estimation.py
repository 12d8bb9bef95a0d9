"""Estimation of interaction indices: those of a regression, plus a weighted sum of residuals.

The function is split into an odd part, which is half the difference within each complementary pair,
and an even part, which is the pair's mean. Each part has its own regression.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from walshlearn.attribution.product_prior import KernelFit
from walshlearn.attribution.sample import CoalitionSample, SetWeights
from walshlearn.attribution.single_index import SingleIndexModel
from walshlearn.attribution.tuning import PriorTuner
from walshlearn.bits.runtime import FloatArray

MIN_PAIR_COUNT = 8
"""A sample of fewer pairs gives no standard errors, unless it holds every coalition."""


@dataclass(frozen=True, kw_only=True)
class EstimationConfig:
    """Limits and weights of the estimator.

    Attributes:
        max_training_pairs: Upper bound on the kernel regression's training set.
        max_kernel_entries: Upper bound on that set's size times the number of all pairs.
        training_residual_weight: The weight of a training pair's leave-one-out residual. The
            regression has already used that pair, so its correction is partly noise.
        pooled_variance_share: At least this share of the mean variance of all sets of a size is
            added to each set's. Residuals have heavy tails, so one set's own estimate is noisy.
        max_compared_sets: The number of sets on which the effect of tuning is measured.
    """

    max_training_pairs: int = 2500
    max_kernel_entries: int = 2**28
    training_residual_weight: float = 0.25
    pooled_variance_share: float = 0.25
    max_compared_sets: int = 4096


_CONFIG = EstimationConfig()


def estimate_indices(
    sample: CoalitionSample,
    outputs: FloatArray,
    tuner: PriorTuner,
    *,
    noise_variance: float | None = 0.0,
    averaged_count: int = 1,
    use_single_index: bool = False,
) -> tuple[FloatArray, FloatArray]:
    """Estimate `sample.index` for each output of one function.

    Args:
        sample: The coalitions.
        outputs: At [p, 0] and [p, 1], the outputs for coalition p and for its complement.
        tuner: Selects the priors, and holds the deadline.
        noise_variance: Of repeated outputs for one input, or None if it was not measured.
        averaged_count: The number of predictions of which each output is the mean.
        use_single_index: Whether to try a single-index model first. It needs a single output.

    Returns:
        The indices and their standard errors, each of shape (sets, outputs), with the sets in order
        of size and then lexicographic. The standard errors are NaN if the sample is incomplete, and
        either it has under `MIN_PAIR_COUNT` pairs or the output is constant.
    """
    with _limit_blas_threads():
        estimator = _Estimator(sample, outputs, tuner, use_single_index)
        indices = [estimator.estimate_indices(weights) for weights in sample.set_weights]
        variances = [
            estimator.estimate_variances(weights, noise_variance, averaged_count)
            for weights in sample.set_weights
        ]
    if sample.index.name != "banzhaf":
        # The efficiency axiom, which quadrature and the single-index model only approximate.
        terms = indices[:1] if sample.index.name == "shapley" else indices
        excess = sum(each.sum(axis=0) for each in terms) - (outputs[0, 1] - outputs[0, 0])
        terms[-1] -= excess / len(terms[-1])
    return np.concatenate(indices), np.sqrt(np.concatenate(variances))


@cache
def _get_thread_controller() -> Any:
    import_module("scipy.linalg")  # The controller affects only loaded libraries.
    return ThreadpoolController()


def _limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit NumPy's and SciPy's thread pools, whose busy-waiting would double the run time."""
    return _get_thread_controller().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


class _Estimator:
    """The regressions of one function. Arguments are as for `estimate_indices`."""

    def __init__(
        self,
        sample: CoalitionSample,
        outputs: FloatArray,
        tuner: PriorTuner,
        use_single_index: bool,
    ) -> None:
        self._sample = sample
        self._outputs = outputs
        self._single_index = None
        self._fits: dict[int, tuple[KernelFit, KernelFit]] = {}
        if sample.is_complete:
            return
        signs = sample.signs
        targets = outputs
        if use_single_index:
            self._single_index = SingleIndexModel.from_samples(
                signs, outputs[:, :, 0], tuner.check_deadline
            )
        if self._single_index:
            predictions = [self._single_index(signs), self._single_index(-signs)]
            targets = outputs - np.column_stack(predictions)[:, :, None]
        training_count = min(_CONFIG.max_training_pairs, _CONFIG.max_kernel_entries // len(signs))
        parities = {parity for each in sample.set_weights for parity in each.importance_weights}
        # The single-index model's residuals do not show which inputs matter, so the priors are
        # tuned on the outputs.
        self._fits = tuner.fit_regressions(
            signs,
            {parity: _extract_parity_part(outputs, parity) for parity in parities},
            {parity: _extract_parity_part(targets, parity) for parity in parities},
            training_count,
        )

    def estimate_indices(self, weights: SetWeights) -> FloatArray:
        """Return the indices of `weights.sets`, of shape (sets, outputs)."""
        indices = np.zeros((len(weights.sets), self._outputs.shape[2]))
        for parity in weights.importance_weights:
            if self._sample.is_complete:
                part = _extract_parity_part(self._outputs, parity)
                indices += self._sum_residuals(weights, parity, part)
            else:
                indices += self._compute_indices(weights, self._fits[parity][0])
        if self._single_index:
            indices += self._single_index.compute_effects(weights.sets, *weights.quadrature)
        return indices

    def estimate_variances(
        self, weights: SetWeights, noise_variance: float | None, averaged_count: int
    ) -> FloatArray:
        """Return the mean squared error of the indices of `weights.sets`, or NaN if unknown."""
        sample = self._sample
        pair_count = len(sample.signs)
        shape = (len(weights.sets), self._outputs.shape[2])
        if sample.is_complete and not noise_variance:
            return np.zeros(shape)

        def sum_variances(terms: FloatArray) -> FloatArray:
            return np.maximum(sample.sum_by_overlap(terms, weights.sets), 0)

        parts = [(parity, each[:, :, None]) for parity, each in weights.importance_weights.items()]
        squared_weights = np.asarray(sum(each**2 for _, each in parts))
        if sample.is_complete:
            return np.broadcast_to(
                sum_variances(squared_weights * (noise_variance or 0) / 2), shape
            )
        if pair_count < MIN_PAIR_COUNT:
            return np.full(shape, np.nan)

        residuals = {parity: self._cross_validate(parity) for parity, _ in parts}
        unsampled_shares = 1 - sample.probabilities[:, None]
        terms = sum(each * residuals[parity][:, None] for parity, each in parts) ** 2
        terms = terms * unsampled_shares
        if noise_variance != 0:
            # Noise remains even in a size whose coalitions were all queried. Residuals bound it.
            for parity, each in parts:
                mean_squares = np.mean(residuals[parity] ** 2, axis=0)
                terms += each**2 * sample.probabilities[:, None] * mean_squares
        variances = sum_variances(terms)
        # A rule that no sampled coalition satisfies leaves no residual. One pseudo-observation
        # allows for it: a pair of average weight in which one prediction is off by `output_ranges`.
        output_ranges = np.ptp(self._outputs, axis=(0, 1))
        pseudo_variances = (output_ranges / (2 * averaged_count)) ** 2 / pair_count
        pseudo_variances *= sum_variances(squared_weights * unsampled_shares).mean()
        pooled_variances = _CONFIG.pooled_variance_share * variances.mean(axis=0)
        variances += pseudo_variances
        variances += np.maximum(pooled_variances, self._measure_tuning_changes(weights))
        return np.where(output_ranges > 0, variances, np.nan)

    def _measure_tuning_changes(self, weights: SetWeights) -> FloatArray:
        """Return each output's mean squared change of the indices through tuning.

        The priors were tuned on the residuals, which therefore understate this part of the error.
        """
        stride = len(weights.sets) // _CONFIG.max_compared_sets + 1
        compared = replace(weights, sets=weights.sets[::stride])
        changes = np.zeros((len(compared.sets), self._outputs.shape[2]))
        for parity in weights.importance_weights:
            fit, reference = self._fits[parity]
            if reference is not fit:
                changes += self._compute_indices(compared, fit)
                changes -= self._compute_indices(compared, reference)
        return np.asarray(np.mean(changes**2, axis=0))

    def _compute_indices(self, weights: SetWeights, fit: KernelFit) -> FloatArray:
        """Return the indices of `fit`, corrected by its residuals."""
        probabilities = self._sample.probabilities
        unsampled_weights = 1 - probabilities
        unsampled_weights[: len(fit.signs)] *= _CONFIG.training_residual_weight
        # Each residual represents its own pair, and the unsampled pairs of the same size.
        residuals = probabilities * fit.residuals + unsampled_weights * fit.leave_one_out_residuals
        correction = self._sum_residuals(weights, fit.prior.parity, residuals)
        return fit.compute_effects(weights.sets, *weights.quadrature) + correction

    def _sum_residuals(self, weights: SetWeights, parity: int, residuals: FloatArray) -> FloatArray:
        """Return the importance-weighted sum of the `residuals` of one part, for each set."""
        terms = weights.importance_weights[parity][:, :, None] * residuals[:, None]
        return self._sample.sum_by_overlap(terms, weights.sets)

    def _cross_validate(self, parity: int) -> FloatArray:
        """Return each pair's residuals under a link and a regression that exclude it."""
        residuals = self._fits[parity][0].leave_one_out_residuals
        if self._single_index:
            residuals = residuals + self._single_index.optimism @ np.array([[1], [parity]]) / 2
        return residuals


def _extract_parity_part(outputs: FloatArray, parity: int) -> FloatArray:
    """Return the odd part (`parity` -1) of each pair's `outputs`, or the centered even part."""
    part = (outputs[:, 0] + parity * outputs[:, 1]) / 2
    return np.asarray(part - part.mean(axis=0) if parity == 1 else part)
