"""The probability that a Boolean prediction is correct, as a function of h(x)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, FloatArray

Curve = tuple[FloatArray, FloatArray]
"""Increasing margins and the accuracy at each: linear between them, and constant outside."""


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig:
    """Tuning constants of the logistic regression on a linear spline.

    Attributes:
        bin_count: Maximum number of quantile bins into which the margins are pooled.
        prior_tests: Each curve's half of one pseudo-test, which is wrong with probability 1/2.
        chance_tests: The pseudo-tests against an accuracy under 1/2, which a predictor rarely has.
        knot_count: Number of knots of the spline.
        intercept_precision: Precision of the Gaussian prior on the intercept.
        slope_precision: Precision of the prior on the slope.
        knot_precisions: Candidate precisions of the prior on the slope's change at each knot.
        max_newton_steps: Iteration limit of one fit.
        logit_tolerance: A fit ends when a step changes no logit by this much.
        max_logit_step: Steps are damped so that no logit changes by more.
    """

    bin_count: int = 64
    prior_tests: float = 0.5
    chance_tests: int = 16
    knot_count: int = 9
    intercept_precision: float = 0.01
    slope_precision: float = 0.05
    knot_precisions: tuple[float, ...] = (1000.0, 30.0, 1.0, 0.03)
    max_newton_steps: int = 40
    logit_tolerance: float = 1e-4
    max_logit_step: float = 4.0


_CONFIG = CalibrationConfig()


@dataclass(frozen=True)
class Calibration:
    """One curve for each predicted value. The margin is h(x) for false, and -h(x) for true."""

    if_false: Curve
    if_true: Curve

    @classmethod
    def create_constant(cls, accuracy: float) -> Self:
        """Return a calibration that gives `accuracy` for every input."""
        curve = np.zeros(1), np.full(1, accuracy)
        return cls(curve, curve)

    @classmethod
    def from_passed_tests(cls, predicted: BoolArray) -> Self:
        """Do as `from_tests` does where every one of `predicted` was correct."""
        true_count = int(np.count_nonzero(predicted))
        return cls(*map(_create_passed_curve, (len(predicted) - true_count, true_count)))

    @classmethod
    def from_tests(cls, scores: FloatArray, predicted: BoolArray, is_correct: BoolArray) -> Self:
        """Fit both curves on held-out tests.

        Args:
            scores: h(x) in each test, shape (test_count,).
            predicted: The prediction in each test.
            is_correct: Whether each prediction matched the label.
        """
        return cls(
            if_false=_fit_curve(scores[~predicted], is_correct[~predicted]),
            if_true=_fit_curve(-scores[predicted], is_correct[predicted]),
        )

    @property
    def is_constant(self) -> bool:
        """Whether the result is independent of h(x)."""
        return len(self.if_false[0]) == len(self.if_true[0]) == 1

    def __call__(self, scores: FloatArray, predicted: BoolArray) -> FloatArray:
        """Return the probability that each of `predicted` is correct, given h(x) in `scores`."""
        return np.where(
            predicted, np.interp(-scores, *self.if_true), np.interp(scores, *self.if_false)
        )


def _compute_min_probability(test_count: int) -> float:
    """Return the error rate after `test_count` passes, under a prior that both curves share."""
    return _CONFIG.prior_tests / 2 / (test_count + _CONFIG.prior_tests)


def _create_passed_curve(test_count: int) -> Curve:
    return np.zeros(1), np.full(1, 1 - _compute_min_probability(test_count))


def _fit_curve(margins: FloatArray, is_correct: BoolArray) -> Curve:
    """Fit a logistic linear spline, with the smoothness that maximizes the evidence.

    Args:
        margins: The margin in each test, shape (test_count,).
        is_correct: Whether each test was predicted correctly.

    Returns:
        A curve whose accuracies are further from 0 and 1, the fewer the tests.
    """
    test_count = len(is_correct)
    if is_correct.all():
        return _create_passed_curve(test_count)
    # Equal margins always fall into the same bin.
    edge_ranks = np.arange(_CONFIG.bin_count) * test_count // _CONFIG.bin_count
    edges = np.unique(np.sort(margins)[edge_ranks])
    bin_indices = np.searchsorted(edges, margins, "right") - 1
    test_counts = np.bincount(bin_indices)
    correct_counts = np.bincount(bin_indices, is_correct)
    centers = np.bincount(bin_indices, margins) / test_counts
    standardized = (centers - margins.mean()) / (margins.std() or 1.0)
    quantiles = np.arange(1, _CONFIG.knot_count + 1) / (_CONFIG.knot_count + 1)
    knots = np.interp(quantiles, test_counts.cumsum() / test_count, standardized)
    hinges = np.maximum(standardized[:, None] - knots, 0)
    design = np.column_stack([np.ones(len(standardized)), standardized, hinges])
    fits = (
        _fit_logistic(design, correct_counts, test_counts, precision)
        for precision in _CONFIG.knot_precisions
    )
    _, accuracies = max(fits, key=lambda fit: fit[0])
    min_accuracy = _CONFIG.chance_tests / 2 / (test_count + _CONFIG.chance_tests)
    return centers, np.clip(accuracies, min_accuracy, 1 - _compute_min_probability(test_count))


def _fit_logistic(
    design: FloatArray,
    correct_counts: NDArray[Any],
    test_counts: NDArray[Any],
    knot_precision: float,
) -> tuple[float, FloatArray]:
    """Fit a binomial logistic regression by damped Newton steps.

    Args:
        design: Intercept, slope and hinge features, shape (bin_count, 2 + knot_count).
        correct_counts: Correct predictions in each bin.
        test_counts: Tests in each bin.
        knot_precision: Precision of the prior on the hinge weights.

    Returns:
        The log evidence by Laplace's approximation, and the fitted accuracy of each bin.
    """
    precisions = np.full(design.shape[1], knot_precision)
    precisions[0] = _CONFIG.intercept_precision
    precisions[1] = _CONFIG.slope_precision
    weights = np.zeros(len(precisions))
    for _ in range(_CONFIG.max_newton_steps):
        logits = design @ weights
        accuracies = 0.5 + 0.5 * np.tanh(logits / 2)
        variances = test_counts * accuracies * (1 - accuracies)
        hessian = design.T * variances @ design + np.diag(precisions)
        gradient = design.T @ (correct_counts - test_counts * accuracies) - precisions * weights
        step = np.linalg.solve(hessian, gradient)
        logit_step = np.abs(design @ step).max()
        if logit_step < _CONFIG.logit_tolerance:
            break
        weights += step * min(1, _CONFIG.max_logit_step / logit_step)
    log_likelihood = correct_counts @ logits - test_counts @ np.logaddexp(0, logits)
    log_posterior = log_likelihood - precisions @ weights**2 / 2
    log_occam_factor = (np.log(precisions).sum() - np.linalg.slogdet(hessian)[1]) / 2
    return log_posterior + log_occam_factor, accuracies
