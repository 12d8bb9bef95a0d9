"""Continuing from a model: the options of `learn`, and the command that other messages suggest."""

import csv
import io
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from walshlearn.cli.destinations import find_unused_path
from walshlearn.cli.options import FILE_PATH, combine_options
from walshlearn.core import ports
from walshlearn.utils.formatting import escape_unprintable

if TYPE_CHECKING:
    from walshlearn.bits.runtime import BoolArray
    from walshlearn.model.model import Model
    from walshlearn.oracles.adapters import OracleFunction

_EXAMPLES_PLACEHOLDER = "ROWS"
_BIT_STRING = re.compile("[01]+")
# These describe one run. Every other option describes the box, or how to learn it.
_RUN_PARAMETERS = frozenset(
    [
        *("output_path", "initial_model", "examples", "budget", "time_limit", "seed"),
        *("journal", "trace", "force", "as_json"),
    ]
)

continuation_options = combine_options(
    click.option(
        "--initial-model", type=FILE_PATH, metavar="MODEL", help="Continue from this model."
    ),
    click.option(
        "--examples",
        metavar=_EXAMPLES_PLACEHOLDER,
        help="Query these inputs first: a file as predict reads it, or one string of bits.",
    ),
)


def has_one_real_output(model: Model) -> bool:
    """Return whether a device's reply such as `10` is a number for `model`, and not two bits."""
    from walshlearn.core.outputs import OutputKind

    return len(model) == 1 and model.outputs[0].kind == OutputKind.REAL


def read_example_rows(
    oracle: OracleFunction,
    input_count: int | None,
    options: Mapping[str, Any],
    encoding: str | None,
) -> BoolArray:
    """Return the rows that --examples gives, in the port order that `walshlearn.learn` expects.

    Args:
        oracle: Names the inputs, unless an initial model or --names does.
        input_count: The value of --inputs, if any.
        options: The keywords for `walshlearn.learn`, with the text of --examples.
        encoding: The value of --encoding, if any.

    Raises:
        InputError: The file is unreadable, or a row does not fit the inputs.
    """
    from walshlearn.bits.matrix import BitMatrix
    from walshlearn.formats.rows import read_rows
    from walshlearn.utils.errors import InputError

    source = options.get("initial_model", oracle)
    names = getattr(source, "input_names", None)
    if source is oracle:
        names = options.get("names", names)
    if names is None:
        names = ports.generate_names("x", getattr(oracle, "n", input_count or 0))
    text = options["examples"]
    if not _BIT_STRING.fullmatch(text):
        return read_rows(Path(text), names, getattr(source, "levels", ()), encoding=encoding)
    if len(text) != len(names):
        raise InputError(f"--examples has {len(text)} bits; expected {len(names)}, one an input")
    return BitMatrix.from_bit_string(text).to_array()


def print_unchanged_output_hint(
    model_path: Path, overrides: Mapping[str, Any] | None = None
) -> None:
    """Print how to learn an output that never changed. See `format_continuation_command`."""
    command = format_continuation_command(model_path, _EXAMPLES_PLACEHOLDER, overrides)
    click.echo(
        "To learn an output that never changed, put an input that changes it in the file "
        f"{_EXAMPLES_PLACEHOLDER}, and run:\n  {escape_unprintable(command)}"
    )


def format_continuation_command(
    model_path: Path, examples: str, overrides: Mapping[str, Any] | None = None
) -> str:
    """Return a shell command that continues from a model, with the box of the running command.

    Args:
        model_path: The model to continue from.
        examples: The value for --examples.
        overrides: Further options of `learn`, by their parameters' names.
    """
    context = click.get_current_context()
    arguments = ["walshlearn", "learn"]
    values = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE
        and name not in _RUN_PARAMETERS
    }
    values.update(overrides or {})
    group = context.find_root().command
    assert isinstance(group, click.Group)
    for parameter in group.commands["learn"].params:
        if parameter.name in values:
            arguments += _format_parameter(parameter, values[parameter.name])
    arguments += ["--initial-model", str(model_path), "--examples", examples]
    return shlex.join([*arguments, "-o", str(find_unused_path(model_path, "continued"))])


def _format_parameter(parameter: click.Parameter, value: Any) -> Iterator[str]:
    """Yield the arguments that give `parameter` its `value`."""
    if isinstance(parameter, click.Argument):
        yield f"./{value}" if value.startswith("-") else value
    elif isinstance(value, bool):
        yield (parameter.opts if value else parameter.secondary_opts)[-1]
    else:
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        for each in value if parameter.multiple else [value]:
            yield from (parameter.opts[-1], _format_value(each))


def _format_value(value: object) -> str:
    if not isinstance(value, list | tuple):
        return str(value)
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(value)
    return row.getvalue()
