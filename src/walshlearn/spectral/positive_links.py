"""Links for outputs that are never negative, such as run times."""

from dataclasses import replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import FloatArray
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard
from walshlearn.logic.predictors import LinkFunction, ParitySum
from walshlearn.spectral.least_squares import RegressionData

_MIN_LOG_RANGE = np.log(3)
_ERROR_WEIGHTS = (0.8, 0.2)  # of the logarithms of the absolute and the relative error
_LOG_ADVANTAGE_ROWS = 12
_MAX_KNOT_SPACING = 0.05
_MAX_KNOTS = 200
_MAX_EXTRAPOLATION = 2.0
_MIN_VALUE_RATIO = 0.1
_RELATIVE_ROUNDING = 1e-6
_MAX_ENUMERATED_INPUTS = 16


def is_log_scale_plausible(values: FloatArray) -> bool:
    """Return whether `values` are positive, and so spread that their logarithm is not linear."""
    return bool(values.min() > 0 and np.ptp(np.log(values)) > _MIN_LOG_RANGE)


def is_log_fit_better(log_fit: ParitySum, baseline: ParitySum, validation: RegressionData) -> bool:
    """Compare two fits by their absolute and relative errors on positive `validation` values.

    A few rows decide little, so `log_fit` gets an advantage that shrinks with their number.
    """

    def compute_score(predictor: ParitySum) -> float:
        squared_errors = (predictor(validation.inputs) - validation.values) ** 2
        errors = [squared_errors.mean(), np.mean(squared_errors / validation.values**2)]
        return float(np.log(np.maximum(errors, np.finfo(float).tiny)) @ _ERROR_WEIGHTS)

    advantage = _LOG_ADVANTAGE_ROWS / len(validation.values)
    return compute_score(log_fit) - advantage < compute_score(baseline)


def create_exponential_link(log_values: FloatArray, noise_variance: float) -> LinkFunction:
    """Return the mean of a log-normal output, on a range somewhat wider than `log_values`."""
    low = log_values.min() - _MAX_EXTRAPOLATION
    high = log_values.max() + _MAX_EXTRAPOLATION
    sums = np.linspace(low, high, min(int((high - low) / _MAX_KNOT_SPACING), _MAX_KNOTS))
    return LinkFunction(sums, np.exp(sums + noise_variance / 2))


def clamp_negative_sums(predictor: ParitySum, inputs: BitMatrix, values: FloatArray) -> ParitySum:
    """Return `predictor` with a floor if it can be negative although none of `values` is.

    A short sum that reproduces `values` on `inputs` is the function itself, and stays as it is.
    """
    if predictor.link is not None or values.min() < 0:
        return predictor
    tolerance = _RELATIVE_ROUNDING * values.max()
    is_short = 2 * len(predictor.weights) <= len(values)
    is_exact = is_short and np.abs(predictor(inputs) - values).max() <= tolerance
    if is_exact or _compute_lower_bound(predictor) >= -tolerance:
        return predictor
    floor = _MIN_VALUE_RATIO * values.min()
    knots = np.array([floor, floor + np.abs(predictor.weights).sum()])
    return replace(predictor, link=LinkFunction(knots, knots))


def _compute_lower_bound(predictor: ParitySum) -> float:
    """Return the least value of the sum or, if it reads many inputs, a lower bound on that."""
    parities = predictor.parities
    weights = predictor.weights
    support = parities.support
    if len(support) > _MAX_ENUMERATED_INPUTS:
        return float(np.where(parities.degrees == 0, weights, -np.abs(weights)).sum())
    term_codes = parities.get_incidence_matrix(support) @ (1 << np.arange(len(support)))
    coefficients = np.bincount(term_codes, weights, 1 << len(support)).astype(np.float64)
    return float(apply_walsh_hadamard(coefficients).min())
