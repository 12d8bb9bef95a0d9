"""The `export` command."""

from pathlib import Path

import click

from walshlearn.cli.destinations import FileKind, force_option, validate_destination
from walshlearn.cli.options import FILE_PATH, json_option, model_argument
from walshlearn.cli.printing import print_json
from walshlearn.netlist.effort import EFFORTS, MIN_RESTRUCTURED_GATES, Effort
from walshlearn.utils.formatting import format_count

_GATE_SUFFIXES = (".aig", ".aag", ".blif")


@click.command("export")
@model_argument
@click.argument("netlist_path", metavar="OUT", type=FILE_PATH)
@click.option("--structural", is_flag=True, help="Write Verilog as gates, which ABC reads.")
@click.option(
    "--effort",
    type=click.Choice(tuple(EFFORTS)),
    default="medium",
    show_default=True,
    help="How hard a netlist is optimized: medium takes under a minute, and high up to ten.",
)
@force_option
@json_option
def export_netlist(
    model_file: Path,
    netlist_path: Path,
    structural: bool,
    effort: Effort,
    force: bool,
    as_json: bool,
) -> None:
    """Write MODEL as a netlist or source code that computes exactly what it predicts.

    OUT ends in .aig or .aag for AIGER, .blif, .v for Verilog, or .c for C99. For minimal sums of
    products, it ends in .eqn or .pla.

    \b
      walshlearn export model.json copy.v
    """
    from walshlearn.model import summary
    from walshlearn.model.loading import load_boolean_model
    from walshlearn.netlist.abc import INSTALL_ABC, find_abc

    validate_destination(netlist_path, FileKind.NETLIST, force, model_file)
    model = load_boolean_model(model_file)
    gate_count = len(model.export(netlist_path, structural=structural, effort=effort).gates)
    if as_json:
        outputs_with_errors = [output.name for output in model.outputs if output.known_wrong]
        print_json(
            {"netlist": str(netlist_path), "gates": gate_count, "known_errors": outputs_with_errors}
        )
    else:
        click.echo(f"Wrote {netlist_path}: {format_count(gate_count, 'AND gate')}.")
        is_optimized = netlist_path.suffix.lower() in _GATE_SUFFIXES or structural
        if is_optimized and gate_count >= MIN_RESTRUCTURED_GATES and not find_abc():
            click.echo(f"ABC would make it smaller. To get it: {INSTALL_ABC}.")
        click.echo("\n".join(summary.format_test_results(model, len(model))))
