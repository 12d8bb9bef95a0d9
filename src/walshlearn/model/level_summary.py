"""Text and tables that describe a model of categorical inputs."""

from walshlearn.analysis.anova import DecomposableModel
from walshlearn.analysis.effects import TermEffects, compute_effects
from walshlearn.core.variables import Variable
from walshlearn.model import summary
from walshlearn.model.assessment import format_cost, format_test_results
from walshlearn.model.categorical_data import CategoricalData
from walshlearn.utils.formatting import (
    escape_unprintable,
    format_list,
    format_omitted_count,
    format_table,
)

type Rows = list[tuple[str, ...]]

_MAX_LISTED_OUTPUTS = 8
_MAX_LISTED_ALPHABETS = 12
_MAX_LISTED_LEVELS = 20
_MIN_LISTED_SHARE = 1e-6


def format_overview(model: CategoricalData) -> list[str]:
    """Return lines on the size, variables, cost and test results of `model`."""
    return [
        *summary.format_heading(model, len(model.space.variables), f" from {format_cost(model)}"),
        *format_variables(model),
        *summary.format_notes(model),
        *summary.format_resume_counts(model),
        *format_test_results(model, _MAX_LISTED_OUTPUTS),
    ]


def format_variables(model: CategoricalData) -> list[str]:
    """Return one sentence for each distinct set of levels, naming the variables that have it."""
    names_by_levels: dict[str, list[str]] = {}
    for variable in model.space.variables:
        names_by_levels.setdefault(_format_levels(variable), []).append(variable.name)
    lines = [
        escape_unprintable(f"{format_list(names)}: {levels}.")
        for levels, names in list(names_by_levels.items())[:_MAX_LISTED_ALPHABETS]
    ]
    return lines + format_omitted_count(len(names_by_levels), _MAX_LISTED_ALPHABETS)


def _format_levels(variable: Variable) -> str:
    labels = variable.labels
    if variable.is_numeric and len(labels) > _MAX_LISTED_LEVELS:
        return f"numbers from {labels[0]} to {labels[-1]}"
    kind = "levels"
    if variable.indicator_columns:
        kind = "one-hot levels"
    elif variable.is_ordered and len(labels) > 2:
        kind = "ordered levels"
    return f"{kind} {format_list(labels, _MAX_LISTED_LEVELS)}"


def _format_share(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= _MIN_LISTED_SHARE else "0%"


def format_variable_rows(model: DecomposableModel) -> Rows:
    """Return a header, and then a row for each variable, by decreasing total share."""
    terms = sorted(compute_effects(model, 1).values(), key=lambda term: -term.total_share)
    header = "share alone", "total share", "largest effect", "from", "to", "variable"
    return [header] + [
        (_format_share(term.share), _format_share(term.total_share), *_format_largest(term))
        for term in terms
    ]


def format_interaction_rows(model: DecomposableModel) -> Rows:
    """Return a header, and then a row for each interacting pair, by decreasing share."""
    return [("share", "largest effect", "from", "to", "interaction of")] + [
        (_format_share(term.share), *_format_largest(term))
        for names, term in compute_effects(model, 2).items()
        if len(names) > 1 and term.share >= _MIN_LISTED_SHARE
    ]


def format_level_rows(model: DecomposableModel) -> Rows:
    """Return a header, and then each level's effect against its variable's first, largest first."""
    effects = sorted(compute_effects(model, 1).list_effects(), key=lambda each: -abs(each.effect))
    return [("effect", "from", "to", "variable"), *(each.format_cells() for each in effects)]


def _format_largest(term: TermEffects) -> tuple[str, ...]:
    return term.find_largest_effect().format_cells()


def format_effect_tables(model: DecomposableModel, max_count: int) -> list[str]:
    """Return the lines of the tables of variables, levels and pairs, of `max_count` rows each."""
    lines = []
    for format_rows in (format_variable_rows, format_level_rows, format_interaction_rows):
        header, *rows = format_rows(model)
        if rows:
            lines += format_table(header, rows[:max_count], ">" * (len(header) - 1) + "<")
            lines += [*format_omitted_count(len(rows), max_count), ""]
    return lines + format_sampling_note(model)


def format_sampling_note(model: DecomposableModel) -> list[str]:
    """Return a line on how the effects were computed."""
    if model.get_anova().is_exact:
        return ["Effects are the model's, averaged over all combinations that can occur."]
    return ["Effects are the model's, averaged over a sample of the combinations that can occur."]
