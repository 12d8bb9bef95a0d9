"""The heat map of level effects."""

from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from walshlearn.analysis.effects import compute_effects
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.plot.style import format_labels, get_or_create_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COLUMNS = 32
_MIN_FILLED_FRACTION = 0.6  # of the cells, if each level has its own column
_MAX_ANNOTATED_COLUMNS = 10
_MAX_UNROTATED_LENGTH = 2
_ANNOTATION_CHARACTERS = 44  # that fit in the width of the axes
_DARK_FRACTION = 0.6


def level_effects(model: Model | CategoricalModel, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot how far each level of each variable moves the output from its mean, as a heat map.

    Variables that share their levels, as the sites of a sequence do, have a column for each level.
    Otherwise each row lists its own levels in order.

    Args:
        model: A model of one output.
        top: Maximum number of variables, taken by their share of the variance.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: `model` is not a model of one output.
    """
    positions = {name: position for position, name in enumerate(model.input_names)}
    terms = sorted(
        list(compute_effects(model, 1).values())[:top],
        key=lambda term: positions[term.variables[0].column_names[0]],
    )
    rows: list[dict[str, float]] = []
    for term in terms:
        strongest = np.argsort(-np.abs(term.deviations), kind="stable")[:_MAX_COLUMNS]
        labels = list(term.variables[0].labels)
        rows.append({labels[index]: term.deviations[index] for index in sorted(strongest)})
    labels = list(dict.fromkeys(chain(*sorted(rows, key=len, reverse=True))))
    has_shared_levels = _MIN_FILLED_FRACTION * len(labels) * len(rows) <= sum(map(len, rows))
    column_count = len(labels) if has_shared_levels else max(map(len, rows))
    cells = np.full((len(rows), column_count), np.nan)
    for cell_row, row in zip(cells, rows, strict=True):
        indices = list(map(labels.index, row) if has_shared_levels else range(len(row)))
        cell_row[indices] = list(row.values())
    limit = np.nanmax(np.abs(cells)) or 1.0
    ax = get_or_create_axes(ax)
    mesh = ax.pcolormesh(cells, cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolor="white", lw=0.3)
    ax.figure.colorbar(mesh, ax=ax, label="difference from the mean")
    names = format_labels(term.variables[0].name for term in terms)
    ax.set_yticks(np.arange(len(rows)) + 0.5, names)
    ax.set(ylim=(len(rows), 0), facecolor="0.85", xticks=[])
    if has_shared_levels:
        rotation = 90 if max(map(len, labels)) > _MAX_UNROTATED_LENGTH else 0
        ax.set_xticks(np.arange(column_count) + 0.5, format_labels(labels), rotation=rotation)
    else:
        _annotate_levels(ax, rows, limit)
    return ax


def _annotate_levels(ax: Axes, rows: list[dict[str, float]], limit: float) -> None:
    """Write each level into its cell."""
    column_count = max(map(len, rows))
    is_rotated = column_count > _MAX_ANNOTATED_COLUMNS
    width = _ANNOTATION_CHARACTERS // (len(rows) if is_rotated else column_count)
    for row_index, row in enumerate(rows):
        for column_index, (label, value) in enumerate(row.items()):
            text = label if len(label) <= width else f"{label[: max(width - 1, 1)]}…"
            ax.text(
                column_index + 0.5,
                row_index + 0.5,
                format_labels([text])[0],
                ha="center",
                va="center",
                fontsize="x-small" if is_rotated else "small",
                rotation=90 if is_rotated else 0,
                color="white" if abs(value) > _DARK_FRACTION * limit else "black",
            )
