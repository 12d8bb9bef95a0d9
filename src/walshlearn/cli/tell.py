"""The `tell` command."""

from pathlib import Path
from time import monotonic

import click

from walshlearn.cli.destinations import FileKind, force_option, validate_destination
from walshlearn.cli.options import FILE_PATH
from walshlearn.cli.printing import print_saved_model
from walshlearn.utils.errors import FormatError


@click.command("tell")
@click.argument("journal", type=FILE_PATH)
@click.argument("table_file", metavar="TABLE", type=FILE_PATH)
@click.option("--target", multiple=True, metavar="COLUMN", help="An output column. It is kept.")
@click.option("--sheet", metavar="NAME", help="The sheet.  [default: the first visible]")
@click.option("--encoding", metavar="NAME", help="Such as cp1252.  [default: utf-8]")
@click.option(
    "-o", "--output", "output_path", type=FILE_PATH, metavar="MODEL", help="Save the model so far."
)
@force_option
def tell_results(
    journal: Path,
    table_file: Path,
    target: tuple[str, ...],
    sheet: str | None,
    encoding: str | None,
    output_path: Path | None,
    force: bool,
) -> None:
    """Store the results in TABLE, for a JOURNAL that `ask` has started.

    TABLE is a CSV, TSV or xlsx file with the columns that `ask` printed, and the results. Its rows
    may come in any order, from any batch or from none. NaN or an empty cell is a failed
    measurement, which may be told again later. Telling a result twice changes nothing.

    \b
      walshlearn tell plates.journal plate.csv --target brightness -o model.json
    """
    from walshlearn.api.session import Session
    from walshlearn.core.variables import LevelError
    from walshlearn.formats.result_sheet import read_result_sheet

    start_time = monotonic()
    if not journal.is_file():
        raise FormatError(journal, None, "no such journal: `walshlearn ask` starts one")
    if output_path:
        validate_destination(output_path, FileKind.MODEL, force, journal, table_file)
    session = Session(journal=journal)
    stored_names = session.settings.output_names or ()
    target_names = stored_names if not target or set(target) == set(stored_names) else target
    results = read_result_sheet(
        table_file, session.settings.space, target_names, sheet_name=sheet, encoding=encoding
    )
    y = results.y[:, 0] if len(results.output_names) == 1 else results.y
    measured_count = session.get_status().measured
    try:
        session.tell_outputs(results.x, y, output_names=results.output_names)
    except LevelError as error:
        raise FormatError(
            table_file, int(results.line_numbers[error.row_index]), str(error)
        ) from None
    status = session.get_status()
    for note in results.notes:
        click.echo(f"Note: {note}.")
    click.echo(
        f"Stored {status.measured - measured_count:,} new result(s) from {len(y):,} row(s). "
        f"In all: {status.measured:,} measured, {status.failed:,} failed, "
        f"{status.outstanding:,} outstanding."
    )
    if output_path and status.measured:
        model = session.get_model()
        model.save(output_path)
        print_saved_model(model, output_path, monotonic() - start_time, as_json=False)
    elif output_path:
        click.echo(f"{output_path} was not written, since no measurement has succeeded yet.")
