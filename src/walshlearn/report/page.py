"""The self-contained HTML report: the data that page.html.jinja renders."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from os import PathLike
from pathlib import Path

from walshlearn.core import levels
from walshlearn.core.outputs import OutputKind
from walshlearn.formats.atomic import write_atomically
from walshlearn.model import level_summary, summary
from walshlearn.model.base import AnyModel, BaseOutput
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.data import OutputModel
from walshlearn.model.model import Model
from walshlearn.report.figures import RenderedFigure, render_figures
from walshlearn.report.sections import build_section, select_common_plots
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_count, format_omitted_count
from walshlearn.utils.markup import render_template

_MAX_OUTPUT_SECTIONS = 3
_MAX_OUTPUT_ROWS = 10_000
_MAX_OVERVIEW_OUTPUTS = 3
_MAX_EQUATION_LINES = 2000
_WARNING_ERROR_BOUND = 0.1  # from this 95% bound on, the verdict has the warning color
# page.js and page.css rely on the first three columns being text, and the others numbers.
_OUTPUT_HEADER = "output", "result", "form", "inputs", "size", "error", "95% bound", "skewed error"


@dataclass(frozen=True, kw_only=True)
class _OutputComparison:
    """The table of all outputs, and the figures of their average."""

    cells: Sequence[Sequence[str]]
    omitted_lines: Sequence[str]
    figures: Sequence[RenderedFigure]


def write_report(
    model: Model | CategoricalModel, path: str | PathLike[str], title: str | None = None
) -> None:
    """Write an HTML page that needs no network: the model's verdict, terms, inputs and errors.

    Args:
        model: The result of `learn`, `fit` or `load`.
        path: The destination, which is replaced atomically.
        title: The name in the page's heading. The default is the stem of `path`.

    Raises:
        InputError: `model` is not a Model, or `path` is not writable.
    """
    if not isinstance(model, Model | CategoricalModel):
        raise InputError(
            f"model must be a Model from learn, fit or load, not {type(model).__name__}"
        )
    outputs = [model[index] for index in _rank_outputs(model)[:_MAX_OUTPUT_SECTIONS]]
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    page = render_template(
        "report/page.html.jinja",
        title=f"walshlearn report: {title or Path(path).stem}",
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_digest=b64encode(sha256(script.encode()).digest()).decode(),
        headline=summary.format_headline(model),
        is_reliable=_is_reliable(model),
        overview=_build_overview(model),
        equations=_build_equations(model),
        comparison=_build_comparison(model) if len(model) > 1 else None,
        sections=list(map(build_section, outputs)),
    )
    write_atomically(Path(path), page.encode())


def _rank_outputs(model: AnyModel) -> list[int]:
    indices = {output: index for index, output in enumerate(model.outputs)}
    return [indices[output] for output in summary.sort_outputs_by_error(model)]


def _is_reliable(model: AnyModel) -> bool:
    if any(output.known_wrong or output.never_changed for output in model.outputs):
        return False
    return model.finished and (model.error.upper < _WARNING_ERROR_BOUND or model.exact)


def _build_overview(model: Model | CategoricalModel) -> dict[str, list[str]]:
    """Return the paragraphs under the headline, by their label."""
    if isinstance(model, Model):
        input_count = model.n
        details = {
            "Spectrum": summary.format_guarantee(model),
            "Levels": levels.format_levels(model.input_names, model.levels),
        }
    else:
        input_count = len(model.space.variables)
        details = {"Levels": level_summary.format_variables(model)}
    sizes = f"{format_count(len(model), 'output')} of {format_count(input_count, 'input')}"
    return {
        "Tests": summary.format_test_results(model, _MAX_OVERVIEW_OUTPUTS),
        "Cost": [f"{summary.format_cost(model)}, for {sizes}."],
        "Stopped": [] if model.rows else [f"Because {model.stop_reason}."],
        **details,
        "Notes": [f"{note[:1].upper()}{note[1:]}." for note in model.notes],
    }


def _build_equations(model: Model | CategoricalModel) -> list[str]:
    """Return the equations of a model with Boolean inputs and outputs. Others have tables."""
    if not isinstance(model, Model) or all(each.kind == OutputKind.REAL for each in model.outputs):
        return []
    lines = model.format_equations().splitlines()
    omitted_lines = format_omitted_count(len(lines), _MAX_EQUATION_LINES)
    return [*lines[:_MAX_EQUATION_LINES], *omitted_lines]


def _build_comparison(model: Model | CategoricalModel) -> _OutputComparison:
    rows = [
        _format_output_row(model.outputs[index])
        for index in _rank_outputs(model)[:_MAX_OUTPUT_ROWS]
    ]
    return _OutputComparison(
        cells=[_OUTPUT_HEADER, *rows],
        omitted_lines=format_omitted_count(len(model), _MAX_OUTPUT_ROWS),
        figures=render_figures(model, select_common_plots(model))
        if isinstance(model, Model)
        else [],
    )


def _format_output_row(output: BaseOutput) -> tuple[str, ...]:
    """Return the cells under `_OUTPUT_HEADER`."""
    if not isinstance(output, OutputModel):
        errors = summary.format_error_cells(output)
        return output.name, _format_status(output), "effects", "-", "-", *errors
    name, support_size, form, *size_and_errors = summary.format_output_row(output)
    return name, _format_status(output), form, support_size, *size_and_errors


def _format_status(output: BaseOutput) -> str:
    if output.has_state:
        return "has state"
    if output.never_changed:
        return "never changed"
    if not output.error.tests:
        return "not tested"
    if output.known_wrong:
        return "known errors"
    return "exact" if output.exact else "tested"
