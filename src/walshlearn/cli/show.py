"""The `show` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from walshlearn.cli.options import (
    csv_option,
    json_option,
    load_model,
    model_argument,
    output_name_option,
)
from walshlearn.cli.printing import model_to_json, print_csv, print_json
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import escape_unprintable, format_omitted_count

if TYPE_CHECKING:
    from walshlearn.model.categorical import CategoricalModel
    from walshlearn.model.model import Model

_MAX_DETAILED_OUTPUTS = 16
_MAX_REAL_EQUATION_LINES = 12


@click.command("show")
@model_argument
@output_name_option
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="Terms to list.")
@click.option(
    "--form",
    type=click.Choice(["auto", "sop"]),
    help="Print only the equations. sop: a minimal sum of products an output.",
)
@csv_option
@json_option
def show_model(
    model_file: Path,
    output_name: str | None,
    top: int,
    form: Literal["auto", "sop"] | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Summarize MODEL, and list its equations, most influential inputs and largest terms.

    A term is the XOR of its inputs, as +1 for 0 and -1 for 1. An effect is in the box's own units:
    the mean change when an input goes from its low level to its high level, or for several inputs
    their interaction. The columns "from" and "to" name the levels.

    \b
      walshlearn show model.json --output alarm --top 20
      walshlearn show model.json --form sop
    """
    from walshlearn.model.categorical import CategoricalModel

    model = load_model(model_file, output_name)
    if form:
        if as_csv or isinstance(model, CategoricalModel):
            raise InputError("--form needs a model of Boolean inputs, and does not go with --csv")
        equations = model.format_equations(form)
        if as_json:
            print_json(model_to_json(model, top) | {"equations": equations})
        else:
            click.echo(equations)
    elif as_json:
        print_json(model_to_json(model, top))
    elif isinstance(model, CategoricalModel):
        if as_csv:
            _print_level_csv(model)
        else:
            _print_level_summary(model, top)
    elif as_csv:
        _print_terms_csv(model)
    else:
        _print_summary(model, top)


def _print_level_csv(model: CategoricalModel) -> None:
    from walshlearn.analysis import compute_effects

    rows = []
    for index, name in enumerate(model.output_names):
        for term in compute_effects(model[index]).values():
            for effect in term.list_effects():
                _, from_levels, to_levels, inputs = effect.format_cells()
                size = len(effect.variables)
                rows.append((name, inputs, size, term.share, effect.effect, from_levels, to_levels))
    print_csv(("output", "inputs", "size", "share", "effect", "from", "to"), rows)


def _print_level_summary(model: CategoricalModel, max_count: int) -> None:
    from walshlearn.model.level_summary import format_effect_tables

    click.echo(model)
    for index, output in enumerate(model.outputs[:_MAX_DETAILED_OUTPUTS]):
        if not output.has_state:
            _print_details(output.name, format_effect_tables(model[index], max_count))
    _print_output_hint(len(model))


def _print_details(output_name: str, lines: list[str]) -> None:
    click.echo(f"\n{escape_unprintable(output_name)}:")
    for line in lines:
        click.echo(f"  {line}".rstrip())


def _print_output_hint(output_count: int) -> None:
    if output_count > _MAX_DETAILED_OUTPUTS:
        click.echo("\nFor the inputs and terms of any other output, give --output NAME.")


def _print_terms_csv(model: Model) -> None:
    from walshlearn.model import effects

    rows = (
        (
            output.name,
            output.spectrum.label(term.indices),
            len(term.indices),
            term.coefficient,
            term.standard_error,
            term.effect,
            *effects.format_term_levels(model.levels, term.indices),
        )
        for output in model.outputs
        for term in effects.iter_term_effects(output)
    )
    header = ("output", "inputs", "size", "coefficient", "standard error", "effect", "from", "to")
    print_csv(header, rows)


def _print_summary(model: Model, max_terms: int) -> None:
    """Print a line for every output, and details for those with the largest errors."""
    from walshlearn.core.outputs import OutputKind
    from walshlearn.model import effects, summary

    click.echo(summary.format_model(model, max_outputs=len(model)))
    click.echo("\nEquations:")
    boolean_count = sum(output.kind != OutputKind.REAL for output in model.outputs)
    lines = model.format_equations().splitlines()
    # The tables below list the terms of a real output more readably than its equation does.
    max_lines = len(lines) if boolean_count else _MAX_REAL_EQUATION_LINES
    for line in lines[:max_lines] + format_omitted_count(len(lines), max_lines):
        click.echo(f"  {line}")
    for output in summary.sort_outputs_by_error(model)[:_MAX_DETAILED_OUTPUTS]:
        lines = summary.format_output_details(output, model) if len(model) > 1 else []
        lines += effects.format_effect_tables(output, max_terms, model.levels)
        _print_details(output.name, lines)
    _print_output_hint(len(model))
