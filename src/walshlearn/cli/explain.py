"""The `explain` command."""

import math
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.journals import (
    get_explain_journal_path,
    journal_options,
    prepare_default_journal,
)
from walshlearn.cli.options import (
    csv_option,
    drop_unset_options,
    json_option,
    names_option,
    run_options,
)
from walshlearn.cli.oracle_options import open_oracle, oracle_options
from walshlearn.cli.printing import print_csv, print_json

if TYPE_CHECKING:
    from walshlearn.attribution.explanation import Explanation


@click.command("explain")
@oracle_options
@click.option(
    "--index",
    type=click.Choice(["shapley", "banzhaf", "k-SII", "FSII", "STII"], False),
    help="[default: shapley]",
)
@click.option("--order", type=int, metavar="K", help="Also interactions of up to K inputs.")
@click.option("--output", metavar="NAME", help="Of several outputs, this one, by name or index.")
@run_options
@names_option
@journal_options
@click.option(
    "--kind", type=click.Choice(["real"]), help="A reply such as 10 is a number, not bits."
)
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Sets to list.")
@csv_option
@json_option
def explain_oracle(
    input_count: int | None,
    top: int,
    no_journal: bool,
    as_csv: bool,
    as_json: bool,
    **parameters: Any,
) -> None:
    """Measure what each input of BOX contributes to its output, with standard errors.

    BOX is as for learn. The budget is 2,048 by default, or 8 for each input if that is more.
    --csv and --json print every set.

    \b
      walshlearn explain classifier.py:score --inputs 30 --order 2
      walshlearn explain mutants.csv --target fitness --index banzhaf --csv > values.csv
    """
    from walshlearn.api.explain import explain

    options = drop_unset_options(parameters)
    if input_count is None and "names" in options:
        input_count = len(options["names"])
    default_journal = get_explain_journal_path(options)
    is_real = options.pop("kind", None) == "real"
    try:
        with open_oracle(options, input_count, is_real) as oracle:
            if not no_journal and "journal" not in options and os.access(".", os.W_OK):
                options["journal"] = prepare_default_journal(default_journal, oracle)
            explanation = explain(oracle, input_count, **options)
    except BaseException as error:
        if (partial_explanation := getattr(error, "model", None)) is not None:
            _print_explanation(partial_explanation, top, as_csv, as_json)
        raise
    _print_explanation(explanation, top, as_csv, as_json)
    if options.get("journal") is default_journal:
        sys.stdout.flush()
        default_journal.unlink()


def _print_explanation(
    explanation: Explanation, max_terms: int, as_csv: bool, as_json: bool
) -> None:
    """Print every term as JSON or CSV, or else a summary of the `max_terms` largest."""
    standard_errors = {
        term: None if math.isnan(error) else error
        for term, error in explanation.standard_errors.items()
    }
    if as_json:
        entries = [
            {
                "inputs": [explanation.input_names[index] for index in term],
                "value": value,
                "standard_error": standard_errors[term],
            }
            for term, value in explanation.items()
        ]
        print_json(
            {
                "index": explanation.index,
                "order": explanation.order,
                "none": explanation.none,
                "all": explanation.all,
                "queries": explanation.queries,
                "stop_reason": explanation.stop_reason,
                "notes": explanation.notes,
                "values": entries,
            }
        )
    elif as_csv:
        rows = (
            (explanation.label(term), len(term), value, standard_errors[term])
            for term, value in explanation.items()
        )
        print_csv(("inputs", "size", explanation.index, "standard error"), rows)
    else:
        click.echo(explanation.format_summary(max_terms))
