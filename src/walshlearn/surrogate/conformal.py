"""Split conformal prediction: the score that a new row stays within, at each confidence level."""

import math
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct

from walshlearn.bits.runtime import BoolArray, FloatArray

CONFIDENCE_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99, 0.995, 0.999)
_ROUNDING_MARGIN = 1e-9
_MAX_BOUND = 1e150
_MAX_LOG_RATIO = 100.0
_MAX_WIDTH_RATIO = 0.9


class Interval(NamedTuple):
    """Lower and upper bounds on a new value, in the shape of the predictions."""

    lower: FloatArray
    upper: FloatArray


def compute_score_bounds(scores: FloatArray) -> tuple[float, ...]:
    """Return a bound on a new score for each of the first `CONFIDENCE_LEVELS`.

    A new score that is exchangeable with `scores` is within the bound with at least the level's
    probability. Levels for which there are too few scores are left out.
    """
    ordered = np.sort(scores[np.isfinite(scores)])
    ranks = [math.ceil(level * (len(scores) + 1) - _ROUNDING_MARGIN) for level in CONFIDENCE_LEVELS]
    return tuple(float(ordered[rank - 1]) for rank in ranks if rank <= len(ordered))


def count_required_scores(confidence: float) -> int:
    """Return the fewest scores that give a bound at `confidence`."""
    level = get_score_bound(CONFIDENCE_LEVELS, confidence) or CONFIDENCE_LEVELS[-1]
    return math.ceil(level / (1 - level) - _ROUNDING_MARGIN)


def get_score_bound(bounds: Sequence[float], confidence: float) -> float | None:
    """Return the bound of the lowest level that is at least `confidence`, or None."""
    pairs = zip(CONFIDENCE_LEVELS, bounds, strict=False)
    return next((bound for level, bound in pairs if level >= confidence - _ROUNDING_MARGIN), None)


class ResidualBounds(Struct, frozen=True, kw_only=True):
    """Prediction intervals for any predictor of a real output, from its held-out residuals.

    Attributes:
        bounds: The half-width at each of the first `CONFIDENCE_LEVELS`.
        is_relative: Whether that applies to the logarithm of the output.
    """

    bounds: tuple[Annotated[float, Meta(ge=0, lt=_MAX_BOUND)], ...]
    is_relative: bool = False

    @classmethod
    def from_predictions(
        cls,
        values: FloatArray,
        predicted: FloatArray,
        tolerance: float,
        subset: BoolArray | None = None,
    ) -> Self:
        """Calibrate on absolute or on relative residuals, whichever gives narrower intervals.

        Args:
            values: The outputs of rows on which the predictor was not trained.
            predicted: Its predictions for them.
            tolerance: Residuals up to this size are rounding, which every interval allows.
            subset: Rows on which the intervals must also hold by themselves.
        """

        def compute_bounds(scores: FloatArray) -> tuple[float, ...]:
            subset_bounds = () if subset is None else compute_score_bounds(scores[subset])
            pairs = zip_longest(compute_score_bounds(scores), subset_bounds, fillvalue=0.0)
            return tuple(accumulate(map(max, pairs), max))

        residuals = np.clip(np.abs(values - predicted), tolerance, _MAX_BOUND / 2)
        if min(values.min(), predicted.min()) > 0 and residuals.max() > tolerance:
            log_residuals = np.abs(np.log(values / predicted))
            typical_value = np.exp(np.log(predicted).mean())
            if 0 < log_residuals.mean() * typical_value < _MAX_WIDTH_RATIO * residuals.mean():
                return cls(bounds=compute_bounds(log_residuals), is_relative=True)
        return cls(bounds=compute_bounds(residuals))

    def compute_interval(self, predicted: FloatArray, confidence: float) -> Interval | None:
        """Return the interval around each of `predicted`, or None if the residuals were too few."""
        bound = get_score_bound(self.bounds, confidence)
        if bound is None:
            return None
        if not self.is_relative:
            return Interval(predicted - bound, predicted + bound)
        factor = math.exp(min(bound, _MAX_LOG_RATIO))
        return Interval(*np.sort([predicted / factor, predicted * factor], axis=0))
