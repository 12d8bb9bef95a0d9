"""Upper confidence bounds on the mean of independent samples."""

import math
from statistics import NormalDist

import numpy as np

from walshlearn.bits.runtime import FloatArray

FAILURE_PROBABILITY = 0.05
_NORMAL_QUANTILE = NormalDist().inv_cdf(1 - FAILURE_PROBABILITY)
_EXTRA_WORST_SAMPLES = 2
"""With the largest sample counted this many more times, the normal approximation also covers the
Poisson limits of rare large values."""
_BET_FRACTIONS = (0.03, 0.1, 0.3, 0.7, 0.99)
_BISECTION_STEPS = 26


def compute_mean_margin(samples: FloatArray) -> float:
    """Return the 95% bound on the mean of `samples`, less their mean: a Bernstein-type margin."""
    standard_error = float(samples.std(ddof=1)) / math.sqrt(len(samples))
    worst_share = max(float(samples.max()), 0.0) / len(samples)
    return _NORMAL_QUANTILE * standard_error + _EXTRA_WORST_SAMPLES * worst_share


def compute_betting_bound(samples: FloatArray, max_value: float) -> float:
    """Return an upper confidence bound on the mean, from a betting martingale.

    At the true mean, each product below is a nonnegative martingale, which reaches 1 / p with
    probability at most p (Ville's inequality). Here p is `FAILURE_PROBABILITY`.

    Args:
        samples: Independent samples, shape (test_count,).
        max_value: Upper limit of their distribution. It is raised to the largest sample.
    """
    bet_fractions = np.array(_BET_FRACTIONS)[:, None]
    log_threshold = math.log(len(bet_fractions) / FAILURE_PROBABILITY)
    max_value = max(max_value, float(samples.max()))
    low = float(samples.mean())
    high = max_value
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if not low < middle < high:
            break
        payoffs = (middle - samples) / (max_value - middle)
        log_martingales = np.log1p(bet_fractions * payoffs).sum(axis=1)
        if np.logaddexp.reduce(log_martingales) >= log_threshold:
            high = middle
        else:
            low = middle
    return high
