"""Finding the ABC executable, and the scripts that it runs."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from aigverse import abc

INSTALL_ABC = "pip install pyosys (on Python 3.14), or put abc, berkeley-abc or yosys-abc on PATH"

_COMPRESS = "; ".join(abc.SCRIPTS["compress2rs"])
INITIAL_SCRIPT = "&get; &fraig -x -C 1000; &put; dc2; dc2"
"""Merges equivalent nodes and rewrites locally."""
RESTRUCTURING_SCRIPTS = tuple(
    f"&get; &dch; &if -a -K {lut_size}; &mfs -e -W 20 -L 20; {extraction} &st; &put; {rewriting}"
    for lut_size, extraction, rewriting in (
        (4, "&fx;", _COMPRESS),
        (6, "&fx;", _COMPRESS),
        (3, "", "dc2"),
        (5, "&fx;", _COMPRESS),
        (3, "&fx;", _COMPRESS),
        (4, "", "dc2"),
        (6, "", _COMPRESS),
    )
)
"""Each maps to lookup tables, simplifies those with don't-cares, and rewrites the result. Changing
the table size in turn escapes local minima, as `&deepsyn` does, whose only bound is a clock."""


def find_abc() -> Path | None:
    """Return pyosys's ABC, which is recent, or else the one that aigverse or PATH gives."""
    spec = find_spec("pyosys")
    for directory in (spec and spec.submodule_search_locations) or ():
        if bundled := shutil.which("yosys-abc", path=directory):
            return Path(bundled)
    if executable := abc.find_abc_binary() or shutil.which("yosys-abc"):
        return Path(executable).absolute()
    return None
