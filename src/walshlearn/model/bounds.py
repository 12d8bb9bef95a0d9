"""Measured errors and their 95% upper confidence bounds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Self

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray
from walshlearn.model.mean_bounds import (
    FAILURE_PROBABILITY,
    compute_betting_bound,
    compute_mean_margin,
)
from walshlearn.surrogate.conformal import ResidualBounds


@dataclass(frozen=True, kw_only=True)
class RealBoundConfig:
    """Tuning constants of the error bound for real outputs.

    Attributes:
        min_test_count: With fewer tests, the bound is infinite.
        step_sample_count: A step that no sample hit is assumed to be at most `step_sample_count /
            sample_count` spreads high, but may always be as high as the output's range. Small
            samples miss even common steps, so their margin is larger.
        max_step_spreads: Upper limit on that multiple.
        spread_deviations: A spread is the output's range, or this many standard deviations if that
            is less.
    """

    min_test_count: int = 4
    step_sample_count: int = 4000
    max_step_spreads: float = 5.0
    spread_deviations: float = 4.0


_CONFIG = RealBoundConfig()


def _compute_unseen_probability(sample_count: int) -> float:
    """Return the 95% upper bound on the probability of an event that no sample showed."""
    return -math.expm1(math.log(FAILURE_PROBABILITY) / sample_count)


@dataclass(frozen=True, kw_only=True)
class ResidualLimits:
    """What the data outside the tests show about the size of a real output's residuals.

    Attributes:
        max_residual: Largest absolute residual that is known, or must be allowed for.
        output_range: Highest minus lowest output over all queries or rows.
        training_count: Independent training samples from the distribution of the tests.
        training_residuals: Their absolute residuals, if those show how rare the large ones are.
    """

    max_residual: float
    output_range: float
    training_count: int
    training_residuals: FloatArray | None = None

    def compute_tail_margin(self, test_residuals: FloatArray) -> float:
        """Return the mean squared error of known residuals that exceed all `test_residuals`."""
        tested_error = float(np.max(test_residuals**2))
        max_excess = max(self.max_residual**2 - tested_error, 0.0)
        margin = max_excess * _compute_unseen_probability(len(test_residuals))
        residuals = self.training_residuals
        if residuals is None or residuals.max() < self.max_residual:
            return margin
        mean_excess = float(np.maximum(residuals**2 - tested_error, 0).mean())
        return mean_excess + min(margin, max_excess * _compute_unseen_probability(len(residuals)))

    def compute_step_margin(self, test_count: int, variance: float, noise_variance: float) -> float:
        """Return the mean squared error of the largest step that all samples may have missed.

        Args:
            test_count: The samples besides those of training.
            variance: That of the noiseless output.
            noise_variance: That of the noise, which widens `output_range`.
        """
        sample_count = self.training_count + test_count
        noise_range = -2 * NormalDist().inv_cdf(1 / sample_count) * math.sqrt(noise_variance)
        output_range = max(self.output_range - noise_range, 2 * math.sqrt(variance))
        spread = min(output_range, _CONFIG.spread_deviations * math.sqrt(variance))
        multiple = min(_CONFIG.step_sample_count / sample_count, _CONFIG.max_step_spreads)
        height = max(multiple * spread, output_range)
        return _compute_unseen_probability(sample_count) * height**2


@dataclass(frozen=True)
class ErrorBound:
    """An error rate or, for real outputs, the unexplained fraction of the variance.

    With no tests, `estimate` and `upper` are 1, or infinite for real outputs.

    Attributes:
        estimate: The error measured on the test inputs.
        upper: Upper bound with 95% confidence. Infinite if no bound can be given, or if that of a
            real output would exceed the variance.
        tests: Number of test inputs.
        wrong: Number of mispredicted test inputs. None for real outputs.
        untested_share: For real outputs, the 95% bound on the fraction of inputs whose error
            exceeds that of every test. `upper` allows for them: see `ResidualLimits`.
        residual_bounds: For real outputs, the half-widths of prediction intervals.
    """

    estimate: float
    upper: float
    tests: int
    wrong: int | None = None
    untested_share: float | None = None
    residual_bounds: ResidualBounds | None = field(default=None, repr=False, compare=False)

    @classmethod
    def create_untested(cls, is_real: bool) -> Self:
        """Return the bound of an output that has no tests."""
        return cls(math.inf, math.inf, 0) if is_real else cls(1.0, 1.0, 0, 0)

    @classmethod
    def from_mismatches(
        cls, mismatches: BoolArray, probabilities: FloatArray | None = None
    ) -> Self:
        """Return the bound of a Boolean output.

        Args:
            mismatches: Whether each test was mispredicted, shape (test_count,).
            probabilities: Each input's probability, if the tests enumerate all inputs. The result
                is then exact. With None, tests are independent and the bound is Clopper-Pearson.
        """
        test_count = len(mismatches)
        mismatch_count = int(np.count_nonzero(mismatches))
        if probabilities is not None:
            error = min(float(probabilities[mismatches].sum()), 1.0)
            return cls(error, error, test_count, mismatch_count)
        if mismatch_count == 0:
            return cls(0.0, _compute_unseen_probability(test_count), test_count, 0)
        from scipy.special import betaincinv

        upper = 1.0
        if match_count := test_count - mismatch_count:
            upper = float(betaincinv(mismatch_count + 1, match_count, 1 - FAILURE_PROBABILITY))
        return cls(mismatch_count / test_count, upper, test_count, mismatch_count)

    @classmethod
    def from_residuals(
        cls,
        outputs: FloatArray,
        residuals: FloatArray,
        limits: ResidualLimits,
        resolution: float,
        probabilities: FloatArray | None,
    ) -> Self:
        """Return the bound of a noiseless real output.

        Args:
            outputs: The oracle's output in each test, shape (test_count,).
            residuals: `outputs` minus the predictions.
            limits: What the training data show about the residuals.
            resolution: Differences up to this size count as rounding.
            probabilities: Each input's probability, if the tests enumerate all inputs. None if
                the tests are independent samples.
        """
        test_count = len(outputs)
        squared_deviations = (outputs - np.average(outputs, weights=probabilities)) ** 2
        mean_squared_error = float(np.average(residuals**2, weights=probabilities))
        variance = float(np.average(squared_deviations, weights=probabilities))
        if variance <= resolution**2:
            error = 0.0 if mean_squared_error <= resolution**2 else math.inf
            if probabilities is not None:
                return cls(error, error, test_count, untested_share=0.0)
            # The error is relative to the variance, on which constant tests set no lower bound.
            untested_share = _compute_unseen_probability(test_count)
            return cls(error, math.inf, test_count, untested_share=untested_share)
        if probabilities is not None:
            error = mean_squared_error / variance
            return cls(error, error, test_count, untested_share=0.0)
        return cls.from_repeats(outputs, outputs, residuals, limits)

    @classmethod
    def from_repeats(
        cls, first: FloatArray, second: FloatArray, residuals: FloatArray, limits: ResidualLimits
    ) -> Self:
        """Return the bound of a real output, relative to the noiseless function.

        Independent noise cancels in the expected product of two measurements of one input.

        Args:
            first: The first measurement of each test input, shape (test_count,).
            second: The second measurement of the same inputs. Without noise, it is `first`.
            residuals: `first` minus the predictions.
            limits: What the training data show about the residuals.
        """
        test_count = len(first)
        mean = (first + second).mean() / 2
        # Deviations from the sample mean underestimate the variance, so the bound is conservative.
        squared_deviations = (first - mean) * (second - mean)
        squared_errors = residuals * (residuals + second - first)
        error = max(float(squared_errors.mean()), 0.0)
        variance = float(squared_deviations.mean())
        estimate = error / variance if variance > 0 else math.inf
        min_variance = -compute_betting_bound(-squared_deviations, 0.0)
        upper = math.inf
        if min_variance > 0 and test_count >= _CONFIG.min_test_count:
            # The two uncertainties of a ratio add in quadrature, as in Zou and Donner's MOVER.
            tested_upper = estimate + math.hypot(
                compute_mean_margin(squared_errors) / variance, error / min_variance - estimate
            )
            noise_variance = float(np.mean((first - second) ** 2)) / 2
            margin = limits.compute_step_margin(test_count, variance, noise_variance)
            margin += limits.compute_tail_margin(residuals)
            # What the tests missed adds to the output's variance as well as to the error.
            if tested_upper < 1:
                upper = tested_upper + margin / (margin + variance) * (1 - tested_upper)
        untested_share = _compute_unseen_probability(test_count)
        return cls(estimate, upper, test_count, untested_share=untested_share)

    @classmethod
    def combine_worst_case(cls, bounds: Iterable[Self]) -> Self:
        """Return the largest errors and the smallest test count among `bounds`."""
        bounds = list(bounds)
        if len(bounds) == 1:
            return bounds[0]
        shares = (bound.untested_share for bound in bounds if bound.untested_share is not None)
        return cls(
            estimate=max(bound.estimate for bound in bounds),
            upper=max(bound.upper for bound in bounds),
            tests=min(bound.tests for bound in bounds),
            untested_share=max(shares, default=None),
        )
