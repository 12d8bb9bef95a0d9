"""The `check` command."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.continuation import (
    format_continuation_command,
    has_one_real_output,
    print_unchanged_output_hint,
)
from walshlearn.cli.dump_options import is_dump_path
from walshlearn.cli.options import FILE_PATH, drop_unset_options, json_option, model_argument
from walshlearn.cli.oracle_options import open_oracle, oracle_options, top_option
from walshlearn.cli.printing import print_json
from walshlearn.utils.formatting import escape_unprintable, format_count, format_list

if TYPE_CHECKING:
    from walshlearn.api.comparison import Comparison
    from walshlearn.model.model import Model
    from walshlearn.oracles.adapters import OracleFunction

type _Options = dict[str, Any]
type _OpenedOracle = tuple[OracleFunction, _Options, _Options]

_UNFINISHED_PROOF_MESSAGES = {
    "timeout": "The proof timed out; a larger --time-limit gives it longer.",
    "failed": "The proof failed: the solver crashed or ran out of memory.",
}


@click.command("check")
@model_argument
@oracle_options
@top_option
@click.option("--vectors", type=FILE_PATH, help="Test on these rows only, as predict reads them.")
@click.option("--by-position", is_flag=True, help="Match ports in order, whatever their names.")
@click.option("--budget", type=float, metavar="N", help="Maximum number of tests.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Maximum time, proof included.")
@click.option("--seed", type=int, default=0, help="Determines the test inputs.")
@json_option
def check_model(
    model_file: Path,
    input_count: int | None,
    vectors: Path | None,
    as_json: bool,
    **parameters: Any,
) -> None:
    """Compare MODEL with BOX on fresh tests, and against a circuit file try a proof.

    Ports are matched by name where both sides have names.
    Exits with 0 if they are proven equal or no difference is found, and 1 if they differ.

    \b
      walshlearn check model.json controller.blif
      walshlearn check model.json plant.py:alarm --vectors cases.csv
    """
    from walshlearn.api.check import check
    from walshlearn.formats.rows import read_rows
    from walshlearn.model.loading import load_boolean_model
    from walshlearn.utils.errors import InputError

    model = load_boolean_model(model_file)
    if input_count not in (None, model.n):
        raise InputError(f"--inputs is {input_count}, but the model has {model.n} inputs")
    options = drop_unset_options(parameters)
    rows = None
    if vectors:
        rows = read_rows(vectors, model.input_names, model.levels, encoding=options.get("encoding"))
    with ExitStack() as stack:
        oracle, options, overrides = _open_oracle_for_model(stack, model, options)
        result = check(model, oracle, rows, **options)
    # `learn` matches ports by name, so it is given the names that the positions stand for.
    if parameters["by_position"]:
        overrides = {"names": model.input_names, "output_names": model.output_names} | overrides
    command = None
    if result.input is not None:
        examples = str(vectors) if vectors and vectors.is_file() else result.input
        command = format_continuation_command(model_file, examples, overrides)
    if as_json:
        print_json(_serialize_comparison(result) | {"next_command": command})
    else:
        _print_comparison(model, result)
        if command:
            click.echo(f"To correct the model, run:\n  {escape_unprintable(command)}")
        elif result.constant_outputs:
            print_unchanged_output_hint(model_file, overrides)
    click.get_current_context().exit(0 if result else 1)


def _open_oracle_for_model(stack: ExitStack, model: Model, options: _Options) -> _OpenedOracle:
    """Open the oracle that `model` is compared with.

    Unless `options` select a table's columns, those with the model's port names are preferred.

    Args:
        stack: Receives the oracle's context manager.
        model: Supplies the input count and the port names.
        options: The command's options. They are not modified.

    Returns:
        The oracle, the keyword arguments that remain for `walshlearn.check`, and the options
        that were taken from `model`.
    """
    from walshlearn.core.three_state import list_pin_names
    from walshlearn.formats.tables import SUFFIXES
    from walshlearn.utils.errors import FormatError, InputError

    is_real = has_one_real_output(model)

    def open_with_overrides(overrides: _Options) -> _OpenedOracle:
        remaining_options = options | overrides
        oracle = stack.enter_context(open_oracle(remaining_options, model.n, is_real))
        return oracle, remaining_options, overrides

    if options.get("box", "").lower().endswith(SUFFIXES) and not options["by_position"]:
        target = {"target": options.get("target") or model.output_names}
        for overrides in (
            target | {"columns": options.get("columns") or model.input_names},
            target,
        ):
            with suppress(FormatError):
                return open_with_overrides(overrides)
    if is_dump_path(options.get("box", "")):
        pin_names = list_pin_names(model.output_names)
        if len(pin_names) < len(model) and "probes" not in options:
            raise InputError("the model has three-state outputs: give the dump's --probe options")
        with suppress(InputError):
            return open_with_overrides({"names": model.input_names, "output_names": pin_names})
    return open_with_overrides({})


def _serialize_comparison(result: Comparison) -> dict[str, Any]:
    """Return the object that --json prints. Its keys are public."""
    return {
        "verdict": result.verdict,
        "tests": result.tests,
        "input": result.input,
        "outputs": result.outputs,
        "proof": result.proof,
        "exhaustive": result.exhaustive,
        "constant_outputs": result.constant_outputs,
        "notes": result.notes,
    }


def _print_comparison(model: Model, result: Comparison) -> None:
    if result.input is not None:
        set_input_names = [
            name for name, bit in zip(model.input_names, result.input, strict=True) if bit == "1"
        ]
        lines = [
            f"Differs on this input: {result.input}",
            f"  inputs at 1: {', '.join(set_input_names) or 'none'}",
        ]
        for name, (predicted, observed) in (result.outputs or {}).items():
            lines.append(f"  {name}: the model says {predicted:.9g}, the box {observed:.9g}")
    elif not result:
        lines = ["Differs: the solver refuted equality, but timed out extracting the input."]
    elif result.verdict == "proven equal":
        lines = ["Proven equal: the model and the box agree on every input."]
    elif result.exhaustive:
        lines = [f"No difference in {format_count(result.tests, 'test')}, which cover every input."]
    else:
        lines = [f"No difference in {format_count(result.tests, 'test')}. This is not a proof."]
    if result.proof in _UNFINISHED_PROOF_MESSAGES:
        lines.append(_UNFINISHED_PROOF_MESSAGES[result.proof])
    if result.constant_outputs:
        lines.append(
            "These outputs never changed, so the tests do not show when they would: "
            f"{format_list(result.constant_outputs)}."
        )
    lines += [f"Note: {note}." for note in result.notes]
    click.echo("\n".join(map(escape_unprintable, lines)))
