"""The figures and tables of one output in the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from walshlearn import plot
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import format_level
from walshlearn.model import effects, level_summary, summary
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model
from walshlearn.report.figures import PlotFunction, RenderedFigure, render_figures
from walshlearn.utils.formatting import format_list

_MAX_EFFECT_ROWS = 15
_EFFECT_CAPTION = (
    "An effect is the mean change of the output, in its units, between the two levels."
)
_EXTREME_COUNT = 3
_MAX_LISTED_INPUTS = 16


class _CaptionedTable(NamedTuple):
    title: str
    caption: str
    cells: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class OutputSection:
    """The details of one output. A constant spectrum has no figures or tables."""

    name: str
    lines: Sequence[str]
    figures: Sequence[RenderedFigure] = ()
    tables: Sequence[_CaptionedTable] = ()


def build_section(model: Model | CategoricalModel) -> OutputSection:
    """Return the section for a `model` that has one output."""
    section = (
        _build_term_section(model) if isinstance(model, Model) else _build_level_section(model)
    )
    if section.figures and model.outputs[0].kind == OutputKind.REAL:
        return replace(section, tables=[*section.tables, _build_extremes(model)])
    return section


def _build_extremes(model: Model | CategoricalModel) -> _CaptionedTable:
    """Return the inputs with the highest and the lowest predictions, and their intervals."""
    highest, lowest = (
        model.find_optimum(each, _EXTREME_COUNT) for each in ("maximize", "minimize")
    )
    indices = model.outputs[0].support.tolist() if isinstance(model, Model) else range(model.n)
    rows = []
    for optimum, step in ((highest, 1), (lowest, -1)):
        for row_index in range(len(optimum.x))[::step]:
            values = optimum.x[row_index].tolist()
            settings = [
                f"{model.input_names[index]}={format_level(values[index])}" for index in indices
            ]
            lower = optimum.lower[row_index]
            interval = (
                "unknown" if np.isnan(lower) else f"{lower:.4g} to {optimum.upper[row_index]:.4g}"
            )
            rows.append(
                (
                    f"{optimum.values[row_index]:.4g}",
                    interval,
                    format_list(settings, _MAX_LISTED_INPUTS),
                )
            )
    caption = "Intervals hold on average over inputs like the tested ones."
    if not highest.is_exhaustive:
        caption += " These inputs come from a local search."
    header = "prediction", "95% interval", "inputs"
    return _CaptionedTable(
        "Highest and lowest predictions", caption, [header, *dict.fromkeys(rows)]
    )


def _build_term_section(model: Model) -> OutputSection:
    (output,) = model.outputs
    lines = summary.format_output_details(output, model)
    if not output.reported_spectrum.parities.degrees.any():
        return OutputSection(name=output.name, lines=lines)
    plot_functions = [plot.largest_terms, *select_common_plots(model)]
    if output.histogram:
        plot_functions += [plot.h_by_answer, plot.error_by_h]
    return OutputSection(
        name=output.name,
        lines=lines,
        figures=render_figures(model, plot_functions),
        tables=[
            _CaptionedTable(
                "Inputs",
                _EFFECT_CAPTION,
                effects.format_input_rows(output, model.levels)[: _MAX_EFFECT_ROWS + 1],
            ),
            _CaptionedTable(
                "Terms",
                "The effect of several inputs is their interaction.",
                effects.format_term_rows(output, _MAX_EFFECT_ROWS, model.levels),
            ),
        ],
    )


def _build_level_section(model: CategoricalModel) -> OutputSection:
    (output,) = model.outputs
    if output.has_state or not model.get_anova().shares.any():
        return OutputSection(name=output.name, lines=[])
    tables = [
        ("Variables", "Shares are of the model's variance.", level_summary.format_variable_rows),
        (
            "Interactions",
            "How much the effect of one variable changes with the other.",
            level_summary.format_interaction_rows,
        ),
        ("Levels", _EFFECT_CAPTION, level_summary.format_level_rows),
    ]
    return OutputSection(
        name=output.name,
        lines=level_summary.format_sampling_note(model),
        figures=render_figures(model, [plot.level_effects, plot.influence, plot.interactions]),
        tables=[
            _CaptionedTable(title, caption, cells[: _MAX_EFFECT_ROWS + 1])
            for title, caption, format_rows in tables
            if len(cells := format_rows(model)) > 1
        ],
    )


def select_common_plots(model: Model) -> list[PlotFunction]:
    """Return the plots that apply to any number of outputs."""
    plot_functions: list[PlotFunction] = [plot.influence, plot.weight_by_degree, plot.interactions]
    if model.history:
        plot_functions.append(plot.error_by_queries)
    return plot_functions
