"""Tuning of the product priors, from rates that follow the inputs' effects of lowest degree."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from walshlearn.attribution.algebra import solve_penalized
from walshlearn.attribution.likelihood import (
    INITIAL_SHAPE,
    SHAPE_SIZE,
    MarginalLikelihood,
    create_prior,
)
from walshlearn.attribution.product_prior import KernelFit
from walshlearn.bits.runtime import FloatArray
from walshlearn.core.tasks import LimitReached

type _Stages = tuple[tuple[int, int, float], ...]


@dataclass(frozen=True, kw_only=True)
class TuningConfig:
    """The starting point and the schedule of the optimization.

    Attributes:
        effect_exponent: An initial rate is proportional to this power of the squared effect.
        min_relative_effect: Added to each squared effect, as a share of their mean.
        linear_penalty_per_input: The ridge penalty of the linear fit, over the input count.
        stages: The row count, the maximum step count and the tolerance of each stage. A stage ends
            when step number k is expected to gain under k tolerances of log likelihood. It is
            skipped if the previous stage used all rows.
        warm_stages: The same, for a start from the shape of earlier functions.
        max_reference_rows: With more rows, tuning overfits too little to need a reference fit.
        cold_start_count: The number of functions that are tuned from `INITIAL_SHAPE`.
        negligible_error: A later function is not tuned if the relative squared error of its
            indices is estimated to be below this.
    """

    effect_exponent: float = 0.6
    min_relative_effect: float = 0.01
    linear_penalty_per_input: float = 0.1
    stages: _Stages = ((256, 20, 1.0), (512, 6, 50.0))
    warm_stages: _Stages = ((256, 12, 8.0),)
    max_reference_rows: int = 512
    cold_start_count: int = 3
    negligible_error: float = 1e-4


_CONFIG = TuningConfig()


class PriorTuner:
    """Fits kernel regressions to a series of functions. Later ones start from earlier ones' shape.

    Args:
        check_deadline: Raises LimitReached after the deadline, which ends the tuning.
    """

    def __init__(self, check_deadline: Callable[[], None] = lambda: None) -> None:
        self.check_deadline = check_deadline
        self._shapes: dict[int, list[FloatArray]] = {-1: [], 1: []}

    def fit_regressions(
        self,
        signs: FloatArray,
        values: dict[int, FloatArray],
        targets: dict[int, FloatArray],
        max_training_rows: int,
    ) -> dict[int, tuple[KernelFit, KernelFit]]:
        """Fit `targets` under priors that are tuned on `values`.

        Args:
            signs: Inputs as +1 and -1, of shape (rows, n).
            values: The function's odd part under the key -1, and optionally its even part under 1.
                Each has the shape (rows, outputs).
            targets: The same keys and shapes.
            max_training_rows: Further rows are only scored.

        Returns:
            For each key, the tuned fit and a reference fit from before the tuning. Their difference
            shows the error that tuning adds. They may be one object.
        """
        training_signs = signs[:max_training_rows]
        effects = np.zeros(signs.shape[1])
        fits = {}
        for parity in sorted(values):
            training_values = values[parity][:max_training_rows]
            # An input with a linear effect is also likely to have effects of even degree.
            effects += _estimate_relative_effects(parity, training_signs, training_values)
            log_rates = _CONFIG.effect_exponent * np.log(effects + _CONFIG.min_relative_effect)
            shapes = self._shapes[parity]
            is_warm = len(shapes) >= _CONFIG.cold_start_count
            shape = np.median(shapes, axis=0) if is_warm else INITIAL_SHAPE
            parameters = np.concatenate([shape, log_rates])
            samples = (signs, targets[parity], max_training_rows)
            fit = reference = None
            if len(signs) <= _CONFIG.max_reference_rows:
                reference = KernelFit.from_samples(create_prior(parity, parameters), *samples)
                if is_warm and _is_error_negligible(reference, values[parity]):
                    fit = reference
            if fit is None:
                if training_values.any():
                    likelihood = MarginalLikelihood(
                        parity, training_signs, training_values, log_rates
                    )
                    stages = _CONFIG.warm_stages if is_warm else _CONFIG.stages
                    self._optimize_parameters(likelihood, parameters, stages)
                    if not is_warm:
                        shapes.append(parameters[:SHAPE_SIZE])
                fit = KernelFit.from_samples(create_prior(parity, parameters), *samples)
            fits[parity] = (fit, reference or fit)
        return fits

    def _optimize_parameters(
        self, likelihood: MarginalLikelihood, parameters: FloatArray, stages: _Stages
    ) -> None:
        """Improve `parameters` in place, until the end of `stages` or the deadline."""
        with suppress(LimitReached):
            for row_count, step_count, tolerance in stages:
                previous_loss = np.inf
                step = np.zeros_like(parameters)
                for step_number in range(1, step_count + 1):
                    self.check_deadline()
                    loss, next_step, gain = likelihood.compute_step(parameters, row_count)
                    if loss > previous_loss:
                        step /= 2
                        parameters -= step
                        continue
                    previous_loss = loss
                    step = next_step
                    parameters += step
                    if gain < step_number * tolerance:
                        break
                if likelihood.row_count <= row_count:
                    break


def _is_error_negligible(fit: KernelFit, values: FloatArray) -> bool:
    """Return whether the residuals of `fit` imply a negligible relative error of the indices."""
    error = np.sum(fit.leave_one_out_residuals**2) * fit.signs.shape[1] / len(values)
    return bool(error <= _CONFIG.negligible_error * np.sum(values**2))


def _estimate_relative_effects(parity: int, signs: FloatArray, values: FloatArray) -> FloatArray:
    """Return each input's squared effect in the part's lowest degree, scaled to a mean of 1."""
    n = signs.shape[1]
    if parity == -1:
        penalties = np.full(n, _CONFIG.linear_penalty_per_input * n)
        effects = np.sum(solve_penalized(signs, penalties, signs.T @ values) ** 2, axis=1)
    else:
        # Centering removes the correlation that all inputs have through the coalition's size.
        centered = signs - signs.mean(axis=1, keepdims=True)
        pair_effects = np.asarray(sum(((centered.T * each) @ centered) ** 2 for each in values.T))
        np.fill_diagonal(pair_effects, 0)
        effects = pair_effects.max(axis=1)
        effects = np.maximum(effects - np.median(effects), 0)
    return np.asarray(effects / (effects.mean() or 1.0))
