"""Plots of a model's errors, by h(x) and by query count."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.histogram import Histogram
from walshlearn.model.model import Model
from walshlearn.plot.style import ERROR_COLOR, FALSE_COLOR, TRUE_COLOR, get_or_create_axes
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BIN_COUNT = 100
_MIN_LOG_AXIS_PERCENT = 1e-4


def h_by_answer(
    h: Model | ArrayLike,
    truth: ArrayLike | None = None,
    threshold: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the distribution of h(x) for true and for false labels, with the errors shaded.

    Args:
        h: A model of one Boolean output, to plot its own tests, or an array of values of h(x).
        truth: If `h` is an array, the labels: a bool array of the same shape.
        threshold: If `h` is an array, the prediction is true where h(x) is below this value.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: `h` is a model without a single tested Boolean output, or `truth` does not
            match the array `h`.
    """
    histogram = _build_histogram(h, truth, threshold)
    ax = get_or_create_axes(ax)
    edges = histogram.edges
    true_percent, false_percent, error_percent = 100 * histogram.counts / histogram.counts[:2].sum()
    ax.stairs(true_percent, edges, color=TRUE_COLOR, linewidth=1.4, label="f(x) is true (-1)")
    ax.stairs(false_percent, edges, color=FALSE_COLOR, linewidth=1.4, label="f(x) is false (+1)")
    error_label = f"errors: {error_percent.sum():.3g}%"
    ax.stairs(error_percent, edges, fill=True, color=ERROR_COLOR, label=error_label)
    if truth is not None:
        ax.axvline(threshold, color="0.4", linestyle="--", label=f"threshold {threshold:.2f}")
    max_percent = max(true_percent.max(), false_percent.max())
    ax.set(xlabel="h(x)", ylabel="inputs (%)", ylim=(0, 1.45 * max_percent))
    ax.legend(loc="upper center", ncols=2, fontsize="small")
    return ax


def error_by_h(
    h: Model | ArrayLike,
    truth: ArrayLike | None = None,
    threshold: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the error rate in each bin of h(x).

    The arguments, the result and the errors are those of `h_by_answer`.
    """
    histogram = _build_histogram(h, truth, threshold)
    ax = get_or_create_axes(ax)
    true_counts, false_counts, error_counts = histogram.counts
    error_percent = 100 * error_counts / np.maximum(true_counts + false_counts, 1)
    ax.stairs(error_percent, histogram.edges, fill=True, color=ERROR_COLOR)
    if not error_counts.any():
        ax.text(0.5, 0.5, "no test was wrong", ha="center", color="0.4", transform=ax.transAxes)
        ax.set_ylim(0, 100)
    ax.set(xlabel="h(x)", ylabel="wrong predictions (%)")
    return ax


def _build_histogram(h: Model | ArrayLike, labels: ArrayLike | None, threshold: float) -> Histogram:
    """Return the histogram that the model `h` stores, or compute one from the array `h`."""
    if isinstance(h, CategoricalModel):
        raise InputError("h(x) is the sum of a spectrum, which a categorical model does not have")
    if isinstance(h, Model):
        if len(h) > 1 or h.outputs[0].histogram is None:
            raise InputError("the model must have one output, Boolean and tested, as in model[0]")
        return h.outputs[0].histogram
    scores = np.asarray(h, float)
    labels = np.asarray(labels)
    if labels.dtype != np.bool_ or labels.shape != scores.shape or not scores.size:
        raise InputError(
            f"truth must be a nonempty bool array with the shape of h, {scores.shape}, "
            f"not {labels.dtype} with shape {labels.shape}"
        )
    mismatches = (scores < threshold) != labels
    histogram = Histogram.from_scores(scores - threshold, labels, mismatches, _BIN_COUNT)
    return histogram.shift_bins(threshold)


def error_by_queries(model: Model, ax: Axes | None = None) -> Axes:
    """Plot the learning curve: the mean error of an output on fresh inputs, by query count.

    Args:
        model: The result of `learn`. The error in its final tests is marked with a star.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: `model` is not a Model, or its history is empty.
    """
    if not (isinstance(model, Model) and model.history):
        raise InputError("model must come from learn, with enough queries to have a history")
    ax = get_or_create_axes(ax)
    for label, color in (("spectrum", FALSE_COLOR), ("logic", TRUE_COLOR)):
        curve = [(queries, 100 * error) for form, queries, error in model.history if form == label]
        if curve:
            ax.plot(*zip(*curve, strict=True), ".-", color=color, label=label, clip_on=False)
    final_percent = 100 * model.mean_error
    if model.error.tests and final_percent < np.inf:
        ax.plot(
            model.queries,
            final_percent,
            "*",
            color=ERROR_COLOR,
            markersize=11,
            label="the model",
            clip_on=False,
        )
    percents = [final_percent, *(100 * error for _, _, error in model.history)]
    percents = [percent for percent in percents if 0 < percent < np.inf]
    # The axis is linear below the smallest positive error, so that it can show zero.
    linear_limit = max(10 ** np.floor(np.log10(min(percents, default=1))), _MIN_LOG_AXIS_PERCENT)
    ax.set_yscale("symlog", linthresh=linear_limit, linscale=0.6)
    ax.yaxis.set_major_formatter("{x:g}")
    max_percent = max(*percents, linear_limit, 1)
    ax.set(xscale="log", xlabel="queries", ylabel="error (%)", ylim=(0, 2 * max_percent))
    ax.legend(loc="lower left")
    return ax
