"""The statements of a BLIF file and of the files that it searches, as tokens."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from walshlearn.formats.blif_blocks import CoverBlock, split_blocks
from walshlearn.formats.text import iter_lines, iter_statements, quote_excerpt, read_text_bytes
from walshlearn.utils.errors import FormatError

type Statement = tuple[int, list[str] | CoverBlock]
"""A line number, and the tokens of the statement or the block that starts there."""


def read_blif_statements(path: Path) -> Iterator[Statement]:
    """Yield the statements of `path`, then those of each file that `.search` names.

    A statement from another file has the line number of the `.search` that led to it.
    """
    directory = path.resolve().parent
    queue = [(path, 0)]
    visited = {path.resolve()}
    for file, search_line in queue:
        if search_line:
            yield search_line, [".end"]
        for local_line, tokens in _tokenize_statements(file):
            line = search_line or local_line
            if isinstance(tokens, CoverBlock):
                lines = np.full_like(tokens.lines, line) if search_line else tokens.lines
                yield line, replace(tokens, lines=lines)
                continue
            if tokens[0].lower() != ".search":
                yield line, tokens
                continue
            name = " ".join(tokens[1:]).strip('"')
            target = Path(os.path.realpath(file.parent / name))
            if not (target.is_relative_to(directory) and os.path.isfile(target)):  # noqa: PTH113
                cause = (
                    f".search names {quote_excerpt(name)}, "
                    "which is no file in or below this directory"
                )
                raise FormatError(file, local_line, cause)
            if target not in visited:
                visited.add(target)
                queue.append((target, line))


def _tokenize_statements(path: Path) -> Iterator[Statement]:
    """Yield the first line number and the tokens of each statement, joining continued lines."""
    tokens: list[str] = []
    start_line = 0
    line = 0
    data = read_text_bytes(path)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for first_line, part in split_blocks(data):
        if isinstance(part, CoverBlock):
            yield first_line, part
            continue
        for line, text in iter_statements(iter_lines(part), first_line):
            start_line = start_line or line
            tokens += text.removesuffix("\\").split()
            if not text.endswith("\\"):
                yield start_line, tokens
                tokens = []
                start_line = 0
    if start_line:
        raise FormatError(path, line, "the file ends in the middle of a continued line")
