"""Prediction intervals for the real outputs of a model."""

from collections.abc import Callable, Sequence

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import is_number
from walshlearn.model.base import BaseModel, BaseOutput
from walshlearn.model.data import OutputModel
from walshlearn.surrogate.conformal import CONFIDENCE_LEVELS, Interval, count_required_scores
from walshlearn.utils.errors import InputError


def predict_intervals[Output: BaseOutput](
    model: BaseModel[Output],
    compute_interval: Callable[[Output], Interval | None],
    confidence: float,
) -> Interval:
    """Return the intervals of all outputs in the shape of the predictions; NaN for Boolean ones.

    Raises:
        InputError: `confidence` is out of range, no output is real, or `compute_interval` gives
            None for a real one.
    """
    validate_confidence(confidence)
    intervals: dict[int, Interval] = {}
    for index, output in enumerate(model.outputs):
        if output.kind != OutputKind.REAL:
            continue
        interval = compute_interval(output)
        if interval is None:
            reason = f"it needs at least {count_required_scores(confidence)} held-out rows"
            if output.has_state:
                reason = "the output depends on earlier queries"
            raise InputError(
                f"the data cannot support an interval for {output.name} "
                f"with confidence={confidence}: {reason}"
            )
        intervals[index] = interval
    if not intervals:
        raise InputError("predict_interval is for real outputs; see confidence for Boolean ones")
    parts: Sequence[Interval] = list(intervals.values())
    bounds = np.full((2, len(parts[0].lower), len(model)), np.nan)
    bounds[:, :, list(intervals)] = np.stack(parts, axis=-1)
    return Interval(*(bounds[:, :, 0] if model.flat else bounds))


def validate_confidence(confidence: float) -> None:
    """Raise InputError unless `confidence` is a probability for which intervals are calibrated."""
    if not is_number(confidence) or not 0 < confidence <= CONFIDENCE_LEVELS[-1]:
        raise InputError(
            f"confidence must be above 0 and at most {CONFIDENCE_LEVELS[-1]}, not {confidence!r}"
        )


def compute_residual_interval(
    output: BaseOutput, predicted: FloatArray, confidence: float, has_queries: bool
) -> Interval | None:
    """Return the interval from the tests of `output`, or None if they cannot support one.

    Args:
        output: A real output.
        predicted: Its predictions.
        confidence: The probability that the interval includes a new value.
        has_queries: Whether the values are an oracle's, and not measurements from a table.
    """
    if output.has_state:
        return None
    if output.error.residual_bounds is not None:
        interval = output.error.residual_bounds.compute_interval(predicted, confidence)
        if interval is not None:
            return interval
    if output.exact and has_queries:
        return Interval(predicted, predicted)
    is_earlier_release = output.error.residual_bounds is None and not output.exact
    if is_earlier_release and isinstance(output, OutputModel) and output.error.upper < 1:
        half_width = _compute_markov_bound(output, confidence)
        return Interval(predicted - half_width, predicted + half_width)
    return None


def _compute_markov_bound(output: OutputModel, confidence: float) -> float:
    """Return a wide bound on the residual, from the bound on its mean square alone."""
    explained_variance = sum(value**2 for term, value in output.spectrum.items() if term)
    max_variance = explained_variance / (1 - output.error.upper**0.5) ** 2
    noise_ratio = output.noise / max(1 - output.noise, np.finfo(float).eps)
    return float(np.sqrt(max_variance * (output.error.upper + noise_ratio) / (1 - confidence)))
