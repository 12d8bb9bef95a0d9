"""The `ask` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.options import FILE_PATH, names_option
from walshlearn.cli.oracle_options import levels_option
from walshlearn.cli.printing import print_csv

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from walshlearn.core.input_space import InputSpace


@click.command("ask")
@click.argument("journal", type=FILE_PATH)
@click.option("--inputs", "n", type=click.IntRange(1), metavar="N", help="The number of bits.")
@levels_option
@click.option("--batch-size", type=click.IntRange(1), metavar="K", help="The rows in one batch.")
@click.option("--budget", type=float, metavar="N", help="The rows in all batches.")
@click.option("--objective", type=click.Choice(["maximize", "minimize"]), help="Seek an optimum.")
@click.option("--output", metavar="NAME", help="The objective's output, if there are several.")
@click.option("--forbid", multiple=True, metavar="A=1,B=0", help="Never ask for this. Or a file.")
@click.option("--kind", type=click.Choice(["boolean", "real"]), help="The kind of outputs.")
@click.option("--seed", type=int, help="Determines the batches.  [default: 0]")
@names_option
def ask_batch(levels: Path | None, forbid: tuple[str, ...], **options: Any) -> None:
    """Print the next batch of inputs to measure, as CSV.

    JOURNAL keeps the options, so later calls need none. Rows that have not been told are printed
    again, before any new batch. Only the header is printed once the budget is spent.

    \b
      walshlearn ask plates.journal --inputs 13 --budget 384 --batch-size 96 > plate.csv
      walshlearn ask j --levels space.json --batch-size 24 --objective maximize > plate.csv
    """
    from walshlearn.api.session import Session
    from walshlearn.formats.combinations import read_combinations
    from walshlearn.formats.level_lists import read_levels
    from walshlearn.formats.result_sheet import validate_sheet_texts

    combinations = [each for text in forbid for each in read_combinations(text, has_levels=True)]
    session = Session(
        levels=read_levels(levels) if levels else None, forbid=combinations or None, **options
    )
    validate_sheet_texts(session.settings.space)
    was_outstanding = session.get_status().outstanding > 0
    rows = session.ask_inputs()
    _print_rows(session.settings.space, rows)
    batch_count = session.get_status().batches
    if not len(rows):
        message = f"The run has ended after {batch_count} batch(es): no budget or no input is left."
    elif was_outstanding:
        message = f"{len(rows):,} row(s) of batch {batch_count} have not been told yet."
    else:
        message = f"Batch {batch_count} has {len(rows):,} row(s)."
    click.echo(message, err=True)


def _print_rows(space: InputSpace, rows: NDArray[Any]) -> None:
    import numpy as np

    from walshlearn.core.exact_codes import encode_exact_rows
    from walshlearn.formats.result_sheet import protect_labels

    has_only_numbers = all(variable.is_numeric for variable in space.variables)
    cells = [
        np.array(variable.levels if has_only_numbers else protect_labels(variable), object)[codes]
        for variable, codes in zip(space.variables, encode_exact_rows(space, rows).T, strict=True)
    ]
    print_csv(space.names, zip(*cells, strict=True))
