"""Arguments that several commands have in common."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.core import ports

if TYPE_CHECKING:
    from walshlearn.model.categorical import CategoricalModel
    from walshlearn.model.model import Model

FILE_PATH = click.Path(dir_okay=False, readable=False, path_type=Path)
model_argument = click.argument("model_file", metavar="MODEL", type=FILE_PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print the whole listing as CSV.")
output_option = click.option(
    "-o",
    "--output",
    "output_path",
    type=FILE_PATH,
    required=True,
    metavar="MODEL",
    help="The model file.",
)
output_name_option = click.option(
    "--output", "output_name", metavar="NAME", help="Only this output, by name or index."
)
type _Command = Callable[..., None]
type _Decorator = Callable[[_Command], _Command]


def combine_options(*options: _Decorator) -> _Decorator:
    """Return one decorator that adds `options` to a command, in this order."""

    def add_options(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def create_list_option(flag: str, help_text: str) -> _Decorator:
    """Return an option whose value is one CSV row, parsed into a list of stripped strings."""

    def parse_list(_context: object, _option: object, text: str | None) -> list[str] | None:
        cells = next(csv.reader([text or ""], skipinitialspace=True), [])
        return None if text is None else [cell.strip() for cell in cells]

    return click.option(flag, metavar="A,B,...", callback=parse_list, help=help_text)


names_option = create_list_option("--names", "The inputs' names.")
run_options = combine_options(
    click.option("--budget", type=float, metavar="N", help="Maximum queries, tests included."),
    click.option("--time-limit", type=float, metavar="SECONDS", help="Maximum time."),
    click.option("--seed", type=int, help="Determines the queries.  [default: 0]"),
)


def drop_unset_options(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the `parameters` that are not None, so that the library's defaults apply."""
    return {name: value for name, value in parameters.items() if value is not None}


def load_model(path: Path, output_name: str | None) -> Model | CategoricalModel:
    """Load a model: all of it, or the one output with the name or index `output_name`."""
    from walshlearn.model.loading import load

    model = load(path)
    if output_name is None:
        return model
    return model[ports.parse_port_index(model.output_names, output_name, "output")]
