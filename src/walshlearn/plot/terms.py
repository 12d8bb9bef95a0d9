"""Plots of a spectrum's terms, inputs and degrees. Several outputs are averaged."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from walshlearn import analysis
from walshlearn.attribution.explanation import Explanation
from walshlearn.attribution.indices import format_index_type
from walshlearn.attribution.row_explanations import RowExplanations
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.spectrum import Spectra, Spectrum
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.plot.pairs import select_pair_values
from walshlearn.plot.style import (
    FALSE_COLOR,
    LIGHT_TRUE_COLOR,
    TRUE_COLOR,
    format_labels,
    get_or_create_axes,
)
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SpectrumSource = Model | Spectrum | Spectra

_NORMAL_QUANTILE = 1.96  # of a two-sided 95% interval
_MIN_BAR_ROWS = 4  # keeps the bars thin in a chart that has few


def largest_terms(
    found: Model | Spectrum | Explanation, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the largest nonconstant coefficients, or an explanation's values, with 95% intervals.

    Args:
        found: A model of one output, a spectrum or an explanation.
        top: Maximum number of terms.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: `found` has another type, or several outputs.
    """
    source: Spectrum | Explanation
    if isinstance(found, Explanation):
        source = found
        x_label = f"{format_index_type(found.index)} value"
    else:
        source = _get_only_spectrum(found)
        x_label = "coefficient"
    ax = get_or_create_axes(ax)
    terms = [term for term in source if term][:top]
    values = np.array([source[term] for term in terms])
    half_widths = [_NORMAL_QUANTILE * source.standard_errors[term] for term in terms]
    colors = [TRUE_COLOR if value > 0 else FALSE_COLOR for value in values]
    ax.barh(range(len(terms)), values, xerr=half_widths if any(half_widths) else None, color=colors)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlabel(x_label)
    _set_row_labels(ax, [source.label(term) for term in terms])
    return ax


def influence(
    found: SpectrumSource | CategoricalModel, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the fraction of the variance that involves each input, alone and in interactions.

    Args:
        found: A model, a spectrum or spectra.
        top: Maximum number of inputs, taken by decreasing total Sobol index.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        InputError: `found` has another type.
    """
    names, _, first_order, total = _rank_inputs(found, top)
    ax = get_or_create_axes(ax)
    rows = range(len(names))
    ax.barh(rows, 100 * first_order, color=TRUE_COLOR, label="alone")
    ax.barh(
        rows,
        100 * (total - first_order),
        left=100 * first_order,
        color=LIGHT_TRUE_COLOR,
        label="with others",
    )
    ax.set(xlabel="share of the variance (%)", xlim=(0, 105 * total.max(initial=0.01)))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    _set_row_labels(ax, names)
    return ax


def weight_by_degree(found: SpectrumSource, ax: Axes | None = None) -> Axes:
    """Plot the fraction of the variance in the terms of each degree.

    `found`, `ax`, the result and the errors are those of `influence`.
    """
    weights = [analysis.weight_by_degree(spectrum)[1:] for spectrum in _get_spectra(found)]
    normalized = [row / (row.sum() or 1.0) for row in weights]
    fractions = np.trim_zeros(np.mean(normalized, axis=0), "b")
    ax = get_or_create_axes(ax)
    nonzero_indices = np.flatnonzero(fractions)
    ax.bar(1 + nonzero_indices, 100 * fractions[nonzero_indices], color=TRUE_COLOR)
    ax.set(
        xlabel="inputs in a term",
        ylabel="share of the variance (%)",
        xlim=(0.3, max(len(fractions), 3) + 0.7),
    )
    ax.locator_params("x", integer=True)
    return ax


def interactions(
    found: SpectrumSource | CategoricalModel | Explanation | RowExplanations,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Plot, for each pair of inputs, the fraction of the variance in terms that contain both.

    For an explanation of order 2 or more, plot the values of the pairs among the `top` inputs that
    interact most. For many rows, plot their mean magnitudes. The arguments, the result and the
    errors are otherwise those of `influence`.
    """
    from matplotlib.colors import CenteredNorm, PowerNorm

    if isinstance(found, Explanation | RowExplanations):
        names, values = select_pair_values(found, top)
        label = f"{format_index_type(found.index)} interaction"
        if isinstance(found, RowExplanations):
            label = f"mean |{label}|"
    else:
        names, input_indices, _, _ = _rank_inputs(found, top)
        pair_shares = [_compute_pair_shares(each, input_indices) for each in _split_outputs(found)]
        values = 100 * np.mean(pair_shares, axis=0)
        label = "share of the variance (%)"
    ax = get_or_create_axes(ax)
    input_count = len(names)
    np.fill_diagonal(values, np.nan)
    limit = np.nanmax(np.abs(values), initial=0) or 1.0
    is_signed = isinstance(found, Explanation)
    edges = np.arange(max(input_count, 1) + 1) - 0.5
    mesh = ax.pcolormesh(
        edges,
        edges,
        values if input_count else [[np.nan]],
        norm=CenteredNorm(0, limit) if is_signed else PowerNorm(0.5, 0, limit),
        cmap="RdBu" if is_signed else "Blues",
    )
    ax.figure.colorbar(mesh, ax=ax, label=label)
    ax.set_xticks(range(input_count), format_labels(names), rotation=90)
    ax.set_facecolor("0.85")
    _set_row_labels(ax, names, min_row_count=1)
    return ax


def _get_spectra(source: SpectrumSource) -> list[Spectrum]:
    if isinstance(source, Model):
        return [output.reported_spectrum for output in source.outputs]
    if isinstance(source, Spectra):
        return list(source)
    if isinstance(source, Spectrum):
        return [source]
    if isinstance(source, CategoricalModel):
        raise InputError("a categorical model has no spectrum: use level_effects or influence")
    raise InputError(f"found must be a Model or a Spectrum, not {type(source).__name__}")


def _get_only_spectrum(source: SpectrumSource) -> Spectrum:
    spectra = _get_spectra(source)
    if len(spectra) > 1:
        raise InputError(f"found has {len(spectra)} outputs: choose one, as in model[0]")
    return spectra[0]


def _split_outputs(
    source: SpectrumSource | CategoricalModel,
) -> Sequence[Spectrum | CategoricalModel]:
    if isinstance(source, CategoricalModel):
        return [source[index] for index in range(len(source))] if len(source) > 1 else [source]
    return _get_spectra(source)


def _rank_inputs(
    source: SpectrumSource | CategoricalModel, max_count: int
) -> tuple[list[str], IntArray, FloatArray, FloatArray]:
    """Select the `max_count` inputs with the largest nonzero total Sobol indices.

    Returns:
        Their names and indices, and their first-order and total Sobol indices averaged over the
        outputs.
    """
    outputs = _split_outputs(source)
    sobol_sum = sum((np.array(analysis.sobol(output)) for output in outputs), np.zeros((2, 1)))
    first_order, total = sobol_sum / len(outputs)
    input_count = min(max_count, int(np.count_nonzero(total)))
    indices = np.argsort(-total, kind="stable")[:input_count]
    names = outputs[0].input_names if isinstance(outputs[0], Spectrum) else outputs[0].space.names
    return [names[index] for index in indices], indices, first_order[indices], total[indices]


def _compute_pair_shares(output: Spectrum | CategoricalModel, indices: IntArray) -> FloatArray:
    """Return the share of the variance in the terms that contain both of two of `indices`."""
    if isinstance(output, Spectrum):
        weights = output.coefficients**2 * (output.parities.degrees > 0)
        incidence = output.parities.get_incidence_matrix(indices)
        return np.asarray(incidence.T * weights @ incidence / (weights.sum() or 1.0))
    shares = np.zeros((len(indices), len(indices)))
    for pair, component in output.get_anova().compute_components(2).items():
        shares += np.outer(indices == pair[0], indices == pair[1]) * component.total_share
    return shares + shares.T


def _set_row_labels(ax: Axes, names: list[str], min_row_count: int = _MIN_BAR_ROWS) -> None:
    """Label the rows from the top down, leaving space for at least `min_row_count`."""
    ax.set_yticks(range(len(names)), format_labels(names))
    ax.set_ylim(max(len(names), min_row_count) - 0.5, -0.5)
