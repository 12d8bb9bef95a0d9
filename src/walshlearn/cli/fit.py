"""The `fit` command."""

from pathlib import Path
from time import monotonic
from typing import Any

import click

from walshlearn.cli.destinations import FileKind, force_option, validate_destination
from walshlearn.cli.options import FILE_PATH, json_option, names_option, output_option
from walshlearn.cli.oracle_options import open_table, table_options
from walshlearn.cli.printing import print_saved_model


@click.command("fit")
@click.argument("table_file", metavar="TABLE", type=FILE_PATH)
@table_options
@output_option
@click.option("--degree", type=click.IntRange(0), metavar="D", help="Maximum inputs in a term.")
@click.option(
    "--max-gates", type=click.IntRange(0), metavar="N", help="Limit on the export's AND gates."
)
@click.option("--kind", type=click.Choice(["boolean", "real"]), help="The kind of outputs.")
@click.option("--seed", type=int, default=0, show_default=True, help="Selects the held-out rows.")
@names_option
@force_option
@json_option
def fit_table(
    table_file: Path, output_path: Path, force: bool, as_json: bool, **options: Any
) -> None:
    """Learn from the rows of TABLE alone, and save the model.

    TABLE is a CSV, TSV or xlsx file. Its inputs are columns of two values, labels or numbers,
    or a column of sequences. The error is measured on rows that are held out.

    \b
      walshlearn fit mutants.csv --target fitness -o model.json
      walshlearn fit runs.xlsx --target seconds --columns cache,jit,gc --degree 2 -o model.json
    """
    from walshlearn.api.fit import fit

    start_time = monotonic()
    validate_destination(output_path, FileKind.MODEL, force, table_file)
    model = fit(open_table(table_file, options), **options)
    model.save(output_path)
    print_saved_model(model, output_path, monotonic() - start_time, as_json)
