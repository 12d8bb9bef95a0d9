"""The options that describe a binary dump."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from walshlearn.cli.options import combine_options
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from walshlearn.core.table import Table


def _parse_probes(_context: object, _option: object, texts: tuple[str, ...]) -> Any:
    """Return the pairs of all --probe options as a mapping, or None if there are none."""
    probes: dict[str, str] = {}
    for pair in (pair for text in texts for pair in text.split(",")):
        output, _, probe = map(str.strip, pair.partition("="))
        if not (output and probe):
            raise click.BadParameter(f"expected OUTPUT=INPUT, as in y0=x10, not {pair!r}")
        if probes.setdefault(output, probe) != probe:
            raise click.BadParameter(f"{output} has two probe lines: {probes[output]} and {probe}")
    return probes or None


dump_options = combine_options(
    click.option(
        "--word-width", type=int, metavar="BITS", help="dump: the data bits.  [default: 8]"
    ),
    click.option(
        "--byte-order",
        type=click.Choice(["little", "big"], False),
        help="dump: of a word.  [default: little]",
    ),
    click.option(
        "--probe",
        "probes",
        multiple=True,
        callback=_parse_probes,
        metavar="OUTPUT=INPUT",
        help="dump: a pin that reads back this line is undriven.",
    ),
)
_FLAGS = {"word_width": "--word-width", "byte_order": "--byte-order", "probes": "--probe"}


def is_dump_path(path: str | Path) -> bool:
    from walshlearn.formats.dumps import SUFFIXES

    return str(path).lower().endswith(SUFFIXES)


def open_dump(path: Path, options: dict[str, Any]) -> Table:
    """Read the dump at `path`, and remove its options and the port names from `options`."""
    from walshlearn.formats.dumps import read_dump

    arguments = {name: options.pop(name, None) for name in (*_FLAGS, "names", "output_names")}
    for name in ("sheet", "encoding"):
        options.pop(name, None)
    table = read_dump(path, **{key: value for key, value in arguments.items() if value is not None})
    return table.select_ports(options.pop("columns", None), options.pop("target", None))


def reject_dump_options(options: dict[str, Any]) -> None:
    """Remove the dump's options from `options`, and raise InputError if one is set."""
    for name, flag in _FLAGS.items():
        if options.pop(name, None) is not None:
            raise InputError(f"{flag} needs a binary dump: a file that ends in .bin or .rom")
