"""The plot of a session's progress toward an optimum."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.plot.style import LIGHT_TRUE_COLOR, TRUE_COLOR, get_or_create_axes
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_JITTER_WIDTH = 0.4


def best_by_batch(
    values: ArrayLike, batch_numbers: ArrayLike, objective: str = "maximize", ax: Axes | None = None
) -> Axes:
    """Plot each measured value over its batch, and the best value so far.

    Args:
        values: One output's results, as `Session.get_results` returns them. NaN is left out.
        batch_numbers: The batch of each of `values`.
        objective: "maximize" or "minimize".
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: The arrays are not flat and of one length, or `objective` is unknown.
    """
    y = np.asarray(values, np.float64)
    batches = np.asarray(batch_numbers)
    if y.ndim != 1 or y.shape != batches.shape:
        raise InputError(
            "values and batch_numbers must both have the shape (rows,), as in y[:, 0] for one of "
            f"several outputs, not {y.shape} and {batches.shape}"
        )
    if objective not in ("maximize", "minimize"):
        raise InputError(f"objective must be 'maximize' or 'minimize', not {objective!r}")
    select_best = np.fmax if objective == "maximize" else np.fmin
    numbers = np.unique(batches)
    best_values = select_best.accumulate([select_best.reduce(y[batches == k]) for k in numbers])
    ax = get_or_create_axes(ax)
    offsets = _JITTER_WIDTH * (np.random.default_rng(0).random(len(y)) - 0.5)
    ax.scatter(batches + offsets, y, s=10, color=LIGHT_TRUE_COLOR, label="measured")
    ax.plot(numbers, best_values, marker="o", color=TRUE_COLOR, label="best so far")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="batch", ylabel="value")
    ax.legend(fontsize="small")
    return ax
