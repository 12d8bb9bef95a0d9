"""The options that select an oracle and configure how it is queried."""

import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.dump_options import dump_options, is_dump_path, open_dump, reject_dump_options
from walshlearn.cli.executors import open_dask_executor, open_worker_pool
from walshlearn.cli.options import FILE_PATH, combine_options, create_list_option
from walshlearn.cli.python_oracle import PythonFileOracle
from walshlearn.utils.errors import BoxError, InputError

if TYPE_CHECKING:
    from walshlearn.core.table import Table
    from walshlearn.oracles.adapters import OracleFunction

_SECONDS_ARGUMENTS: dict[str, Any] = {"type": click.FloatRange(0), "metavar": "SECONDS"}
_COUNT_ARGUMENTS: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}
table_options = combine_options(
    click.option("--target", multiple=True, metavar="COLUMN", help="table: an output column."),
    create_list_option("--columns", "table: the inputs.  [default: chosen, with notes]"),
    click.option("--sheet", metavar="NAME", help="table: the sheet.  [default: the first visible]"),
    click.option("--encoding", metavar="NAME", help="table: such as cp1252.  [default: utf-8]"),
    dump_options,
)
top_option = click.option("--top", metavar="NAME", help="circuit: the same as --top-module.")
levels_option = click.option(
    "--levels",
    type=FILE_PATH,
    metavar="FILE",
    help='Categorical inputs, as JSON: {"codec": ["vp9", "av1"], "threads": [1, 2, 4]}.',
)
oracle_options = combine_options(
    click.argument("box", required=False),
    click.option(
        "--inputs",
        "input_count",
        type=click.IntRange(0),
        metavar="N",
        help="How many bits it reads.",
    ),
    click.option("--command", metavar="CMD", help="A program that answers lines of bits."),
    click.option("--serial", metavar="PORT", help="A serial device that does the same."),
    table_options,
    click.option("--top-module", metavar="NAME", help="circuit: the module or model to read."),
    click.option("--timeout", **_SECONDS_ARGUMENTS, help="For one reply.  [default: 10, serial 2]"),
    create_list_option("--three-state", "Indices of the outputs that may reply Z only rarely."),
    click.option("--baud", **_COUNT_ARGUMENTS, help="serial: the rate.  [default: 115200]"),
    click.option(
        "--reset-wait", **_SECONDS_ARGUMENTS, help="serial: after opening the port.  [default: 2]"
    ),
    click.option(
        "--settle", **_SECONDS_ARGUMENTS, help="serial: between the bits and the end of line."
    ),
    click.option(
        "--in-flight", **_COUNT_ARGUMENTS, help="serial: unanswered queries.  [default: 1]"
    ),
    click.option(
        "--line-ending",
        type=click.Choice(["lf", "cr", "crlf"], False),
        help="serial: ends each query.  [default: lf]",
    ),
    click.option("--idle", metavar="BITS", help="serial: sent last, also after a failure."),
    click.option("--all-inputs-safe", is_flag=True, default=None, help="serial: no input harms."),
    click.option("--forbid", multiple=True, metavar="A=1,B=0", help="Never query this. Or a file."),
    click.option("--workers", **_COUNT_ARGUMENTS, help="Query in this many processes."),
    click.option("--dask", metavar="ADDRESS", help="Query on this Dask cluster."),
    click.option("--batch-size", **_COUNT_ARGUMENTS, help="Maximum rows in one call of the box."),
)
_SOURCE_OPTIONS = ("box", "command", "serial")
_TABLE_OPTIONS = ("target", "columns", "sheet")
_SERIAL_OPTIONS = (
    "baud",
    "reset_wait",
    "settle",
    "in_flight",
    "idle",
    "all_inputs_safe",
    "line_ending",
)
_TERMINATION_SIGNALS = (
    [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]
)


def open_table(path: Path, options: dict[str, Any]) -> Table:
    """Read the table at `path`, and remove the table options from `options`."""
    from walshlearn.formats.tables import read_table

    if is_dump_path(path):
        return open_dump(path, options)
    reject_dump_options(options)
    return read_table(
        path,
        options.pop("target", None),
        inputs=options.pop("columns", None),
        sheet=options.pop("sheet", None),
        encoding=options.pop("encoding", None),
    )


def get_source_paths(options: dict[str, Any]) -> list[Path]:
    """Return every path that the oracle's `options` may name."""
    argument = options.get("box", "")
    candidates = [
        argument,
        argument.rpartition(":")[0],
        options.get("levels"),
        *options["forbid"],
        *options.get("command", "").split(),
    ]
    return [Path(candidate) for candidate in candidates if candidate]


@contextmanager
def open_oracle(
    options: dict[str, Any], input_count: int | None, is_real: bool
) -> Iterator[OracleFunction]:
    """Create the oracle and the executor that `options` describe.

    Args:
        options: The options that the user set. They become the library's keyword arguments in
            place: the oracle's own are removed, `forbid` and `levels` are parsed, and `executor`
            is added.
        input_count: The value of --inputs, if any.
        is_real: Whether a device's reply such as `10` is a number.

    Yields:
        The value for the library's `box` parameter.

    Raises:
        InputError: If options conflict, or a file that they name cannot be read.
        BoxError: If a worker process dies.
    """
    from walshlearn.api.categorical import takes_levels
    from walshlearn.formats.combinations import read_combinations
    from walshlearn.formats.level_lists import read_levels

    if "levels" in options:
        options["levels"] = read_levels(options["levels"])
        input_count = len(options["levels"])
    worker_count = options.pop("workers", None)
    dask_address = options.pop("dask", None)
    if worker_count and dask_address:
        raise InputError("give --workers or --dask, not both")
    use_threads = "command" in options
    oracle = _create_oracle(options, input_count, is_real)
    has_levels = takes_levels(oracle, options.get("levels"))
    options["forbid"] = [
        cube for text in options["forbid"] for cube in read_combinations(text, has_levels)
    ]
    with ExitStack() as stack:
        _install_signal_handlers(stack)
        if dask_address:
            options["executor"] = stack.enter_context(open_dask_executor(dask_address))
        elif worker_count:
            pool = open_worker_pool(worker_count, use_threads=use_threads)
            options["executor"] = stack.enter_context(pool)
        try:
            yield oracle
        except BrokenExecutor as error:
            oracle_error = BoxError(f"a worker died: {error}")
            vars(oracle_error)["model"] = getattr(error, "model", None)
            raise oracle_error from None


def _install_signal_handlers(stack: ExitStack) -> None:
    """Make termination signals raise KeyboardInterrupt until `stack` closes.

    The partial model is then saved, and a device receives its idle input. A signal that is
    ignored, as SIGHUP is under nohup, stays ignored.
    """
    if threading.current_thread() is not threading.main_thread():
        return
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            previous_handler = signal.signal(signal_number, signal.default_int_handler)
            stack.callback(signal.signal, signal_number, previous_handler)


def _create_oracle(
    options: dict[str, Any], input_count: int | None, is_real: bool
) -> OracleFunction:
    """Return the oracle that `options` describe, and remove its options from them."""
    from walshlearn.formats import tables
    from walshlearn.formats.circuits import read_circuit
    from walshlearn.logic.circuit import Circuit
    from walshlearn.oracles.process import Command
    from walshlearn.oracles.serial_port import SerialPort

    sources = [name for name in _SOURCE_OPTIONS if name in options]
    if len(sources) != 1:
        raise InputError(
            "give one box: a circuit file, a table, file.py:function, --command or --serial"
        )
    source = sources[0]
    argument = options.pop(source)
    device_options = _pop_device_options(options, source)
    filename, _, function_name = argument.rpartition(":")
    is_table = source == "box" and (
        argument.lower().endswith(tables.SUFFIXES) or is_dump_path(argument)
    )
    is_circuit = source == "box" and not is_table and not filename.endswith(".py")
    top_module = options.pop("top_module", options.pop("top", None))
    if top_module is not None and not is_circuit:
        raise InputError("--top-module needs a circuit file")
    if is_table:
        return open_table(Path(argument), options)
    reject_dump_options(options)
    options.pop("encoding", None)
    for name in _TABLE_OPTIONS:
        if options.pop(name, None):
            suffixes = ", ".join(tables.SUFFIXES)
            raise InputError(f"--{name} needs a table: a file that ends in {suffixes}")
    if source == "box" and argument.endswith(".py"):
        raise InputError(f"name the function too, as in {argument}:function")
    if is_circuit:
        return read_circuit(argument, top=top_module)
    if source == "box":
        oracle = PythonFileOracle(Path(filename), function_name)
        if input_count is not None or hasattr(oracle, "n"):
            return oracle.function if isinstance(oracle.function, Circuit) else oracle
    if input_count is None:
        raise InputError("give --inputs N: the number of bits that the box reads")
    device_class = Command if source == "command" else SerialPort
    return device_class(argument, input_count, numbers=is_real, **device_options)


def _pop_device_options(options: dict[str, Any], source: str) -> dict[str, Any]:
    """Remove the device options from `options`, and return them.

    Raises:
        InputError: If one does not apply to `source`, which is "box", "command" or "serial".
    """
    names = [name for name in ("timeout", "three_state", *_SERIAL_OPTIONS) if name in options]
    for name in names:
        if source == "box" or (source == "command" and name in _SERIAL_OPTIONS):
            required_flag = "--serial" if name in _SERIAL_OPTIONS else "--command or --serial"
            raise InputError(f"--{name.replace('_', '-')} needs {required_flag}")
    return {name: options.pop(name) for name in names}
