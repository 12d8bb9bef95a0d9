"""Text summaries of a model and of its outputs."""

import math
from collections import Counter
from collections.abc import Sequence

from walshlearn.core import levels
from walshlearn.core.spectrum import FORBIDDEN_EXTENSION_NOTE
from walshlearn.logic.predictors import CircuitPredictor, ParitySum
from walshlearn.model.assessment import (
    format_constant,
    format_cost,
    format_headline,
    format_percent,
    format_test_results,
    sort_outputs_by_error,
)
from walshlearn.model.base import AnyModel, BaseOutput
from walshlearn.model.data import ModelData, OutputModel
from walshlearn.utils import formatting
from walshlearn.utils.formatting import (
    escape_unprintable,
    format_count,
    format_omitted_count,
    format_table,
)

__all__ = [
    "OUTPUT_HEADER",
    "format_cost",
    "format_guarantee",
    "format_headline",
    "format_model",
    "format_output_details",
    "format_output_row",
    "format_overview",
    "format_percent",
    "format_test_results",
    "merge_stop_reasons",
    "sort_outputs_by_error",
]

OUTPUT_HEADER = "output", "inputs", "form", "size", "error", "95% bound", "skewed error"
_MAX_LISTED_OUTPUTS = 8
_MAX_LISTED_INPUTS = 64


def format_model(model: ModelData, max_outputs: int = _MAX_LISTED_OUTPUTS) -> str:
    """Return the overview, then the only output or the `max_outputs` with the largest errors."""
    lines = format_overview(model, max_outputs)
    outputs = sort_outputs_by_error(model)
    if len(outputs) == 1:
        return "\n".join(lines + format_output_details(outputs[0], model))
    rows = [format_output_row(output, model) for output in outputs[:max_outputs]]
    return "\n".join(
        [
            *lines,
            "",
            *format_table(OUTPUT_HEADER, rows, "<><>>>>"),
            *format_omitted_count(len(outputs), max_outputs),
        ]
    )


def format_overview(model: ModelData, max_outputs: int = _MAX_LISTED_OUTPUTS) -> list[str]:
    """Return lines on the size, cost and test results of `model`, naming `max_outputs` outputs."""
    term_count = sum(len(output.spectrum) for output in model.outputs)
    origin = f": {format_count(term_count, 'term')} from {format_cost(model)}"
    lines = format_heading(model, model.n, origin, max_outputs)
    lines += map(escape_unprintable, levels.format_levels(model.input_names, model.levels))
    lines += format_notes(model) + format_guarantee(model)
    if model.forbidden:
        lines.append(f"{FORBIDDEN_EXTENSION_NOTE}.")
    return lines + format_resume_counts(model) + format_test_results(model, max_outputs)


def format_heading(
    model: AnyModel, input_count: int, origin: str, max_outputs: int = _MAX_LISTED_OUTPUTS
) -> list[str]:
    """Return lines on the size of `model`, followed by `origin`, and on its outputs and end."""
    names = escape_unprintable(formatting.format_list(model.output_names, max_outputs))
    role = "Target" if model.rows else "Output"
    sizes = f"{format_count(len(model), 'output')} of {format_count(input_count, 'input')}"
    lines = [
        f"{'Model' if model.finished else 'UNFINISHED model'} of {sizes}{origin}.",
        f"{role}{'s' if len(model) > 1 else ''}: {names}.",
    ]
    if not model.rows:
        lines.append(f"Stopped because {escape_unprintable(model.stop_reason)}.")
    return lines


def format_notes(model: AnyModel) -> list[str]:
    return [f"Note: {escape_unprintable(note)}." for note in model.notes]


def format_resume_counts(model: AnyModel) -> list[str]:
    """Return a line on the use of a journal, if there was any."""
    replayed, rechecks = model.resume_counts
    line = f"The journal answered {replayed:,}; {rechecks} more checked it, outside the budget."
    return [line] if replayed or rechecks else []


def format_output_details(output: OutputModel, model: ModelData | None = None) -> list[str]:
    """Return an output's form and support. `model` adds the query count."""
    if output.has_state:
        return [escape_unprintable(f"{output.name} has state, and was not learned.")]
    if output.never_changed:
        return [
            escape_unprintable(
                f"{output.name} {_format_form(output, model)}: its inputs are unknown."
            )
        ]
    input_names = [output.spectrum.input_names[index] for index in output.support]
    inputs = formatting.format_list(input_names, _MAX_LISTED_INPUTS) or "no input"
    lines = [f"Form: {_format_form(output)}, {_format_size(output)}.", f"Depends on: {inputs}."]
    return [escape_unprintable(line) for line in lines]


def _format_form(output: OutputModel, model: ModelData | None = None) -> str:
    if output.has_state:
        return "has state"
    if output.never_changed:
        extent = f" in {format_cost(model)}" if model else ""
        return f"never changed{extent}, always {format_constant(output)}"
    if isinstance(output.predictor, CircuitPredictor):
        return output.predictor.form
    if isinstance(output.predictor, ParitySum):
        return "real sum through a link" if output.predictor.link else "real spectrum"
    return "spectrum"


def _format_size(output: OutputModel) -> str:
    if isinstance(output.predictor, CircuitPredictor):
        return format_count(output.predictor.cone.gate_count, "gate")
    return format_count(len(output.predictor.weights), "term")


def format_guarantee(model: ModelData) -> list[str]:
    """Return lines on the weakest guarantee about missing coefficients, if one applies."""
    stats = [output.spectrum.stats for output in model.outputs if output.spectrum.stats]
    if model.exact or not stats:
        return []
    weakest = max(stats, key=lambda stat: (stat.theta or math.inf, not stat.guaranteed))
    lines = [f"{weakest.promise}."]
    if traces := [output.spectrum.walk for output in model.outputs if output.spectrum.walk]:
        test_count = sum(trace.tests for trace in traces)
        query_count = sum(trace.paper_queries for trace in traces)
        lines.append(
            f"{test_count:,} tests: at m1 x m2 each, the paper would ask {query_count:,} queries."
        )
    return lines


def _format_error_cell(error: float, test_count: int) -> str:
    if not test_count:
        return "-"
    return format_percent(error) if math.isfinite(error) else "unknown"


def format_error_cells(output: BaseOutput) -> tuple[str, ...]:
    """Return the last three cells under `OUTPUT_HEADER`."""
    return (
        _format_error_cell(output.error.estimate, output.error.tests),
        _format_error_cell(output.error.upper, output.error.tests),
        _format_error_cell(output.skewed_error.estimate, output.skewed_error.tests),
    )


def format_output_row(output: OutputModel, model: ModelData | None = None) -> tuple[str, ...]:
    """Return the cells under `OUTPUT_HEADER`. `model` adds the query count to a constant."""
    cells = format_error_cells(output)
    if output.has_state or output.never_changed:
        return output.name, "-", _format_form(output, model), "-", *cells
    return output.name, str(len(output.support)), _format_form(output), _format_size(output), *cells


def merge_stop_reasons(reasons: Sequence[str]) -> str:
    """Return one stop reason that summarizes the `reasons` of all outputs."""
    counts = Counter(reasons).most_common()
    if len(counts) == 1:
        return counts[0][0]
    return "; ".join(f"{reason} for {format_count(count, 'output')}" for reason, count in counts)
