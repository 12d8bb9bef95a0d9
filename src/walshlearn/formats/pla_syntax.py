"""The syntax of Espresso's PLA format, for two-valued inputs."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import IntArray
from walshlearn.core import ports
from walshlearn.formats.dont_cares import DONT_CARE, Cubes
from walshlearn.formats.text import parse_unsigned_int, quote_excerpt, read_text_lines
from walshlearn.utils.errors import FormatError
from walshlearn.utils.formatting import format_list

_TYPES = ("f", "fd", "fr", "fdr", "r", "dr", "esop")
_COMMANDS = (
    ".i",
    ".o",
    ".p",
    ".ilb",
    ".ob",
    ".type",
    ".model",
    ".name",
    ".title",
    ".phase",
    ".pair",
)
_APPLIED_PHASE = re.compile(r"\s*#\s*\.phase\s+([01][01\s]*)", re.IGNORECASE)
_MAX_DECLARED_CUBES = 10**9
_COUNT_COMMANDS = {".ilb": ".i", ".ob": ".o"}
_SYNONYMS = str.maketrans("234xX", "-~1--", "|,; \t")
_Header = dict[str, tuple[int, list[str]]]
"""The line number and the arguments of each command."""


@dataclass(frozen=True, kw_only=True)
class PlaFile:
    """The statements of a PLA file.

    Attributes:
        path: The file, for error messages.
        header_line: The line of `.i`.
        type: The argument of `.type`, or None.
        input_names: One for each input.
        output_names: One for each output.
        cubes: Each row as one string: 0, 1 or - for each input, then 0, 1, - or ~ for each output.
        lines: The line on which each row starts.
        notes: Notes on how the file was read.
    """

    path: Path
    header_line: int
    type: str | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    cubes: list[str]
    lines: IntArray
    notes: tuple[str, ...]

    def to_arrays(self) -> tuple[Cubes, NDArray[np.bytes_]]:
        """Return the input part of `cubes`, and the output part as one byte string a symbol."""
        input_count = len(self.input_names)
        data = np.frombuffer("".join(self.cubes).encode(), np.uint8)
        symbols = data.reshape(-1, input_count + len(self.output_names))
        cubes = np.minimum(symbols[:, :input_count] - ord("0"), DONT_CARE)
        return cubes, symbols[:, input_count:].view("S1")


def parse_pla(path: Path) -> PlaFile:
    """Parse a PLA file, or raise FormatError if it is malformed or truncated."""
    header, rows = _parse_statements(path)
    input_count = _parse_count(path, header, ".i")
    output_count = _parse_count(path, header, ".o")
    if output_count == 0:
        raise FormatError(path, header[".o"][0], "the file declares no outputs")
    # Text above .i and .o is a title, unless it is a complete cube.
    first_line = min(header[".i"][0], header[".o"][0])
    cube_length = input_count + output_count
    rows = [(line, text) for line, text in rows if line > first_line or _is_cube(text, cube_length)]
    cubes, lines = _parse_cubes(path, rows, input_count, output_count)
    notes: list[str] = []
    _validate_cube_count(path, header, len(cubes), notes)
    input_names = _parse_port_names(
        path, header, ".ilb", ports.generate_names("x", input_count), notes
    )
    output_names = _parse_port_names(
        path, header, ".ob", ports.generate_names("y", output_count), notes
    )
    return PlaFile(
        path=path,
        header_line=header[".i"][0],
        type=_parse_type(path, header) if ".type" in header else None,
        input_names=input_names,
        output_names=output_names,
        cubes=cubes,
        lines=np.array(lines, np.int64),
        notes=(*notes, *_describe_phases(path, header, output_names)),
    )


def _validate_cube_count(path: Path, header: _Header, cube_count: int, notes: list[str]) -> None:
    """Raise FormatError if the file is truncated. Any other mismatch with `.p` adds a note."""
    if ".p" in header:
        declared_count = _parse_count(path, header, ".p", _MAX_DECLARED_CUBES)
        if declared_count != cube_count:
            cause = f".p states {declared_count} cubes, but the file has {cube_count}"
            if declared_count > cube_count and ".e" not in header:
                raise FormatError(path, header[".p"][0], f"{cause}: it is truncated")
            notes.append(cause)
    elif not cube_count and ".e" not in header:
        raise FormatError(path, header[".o"][0], "the file is truncated: it has no cubes and no .e")


def _parse_type(path: Path, header: _Header) -> str:
    line, tokens = header[".type"]
    pla_type = " ".join(tokens).lower()
    if pla_type not in _TYPES:
        cause = f".type must be one of {', '.join(_TYPES)}, not {quote_excerpt(pla_type)}"
        raise FormatError(path, line, cause)
    return pla_type


def _is_cube(text: str, length: int) -> bool:
    characters = text.translate(_SYNONYMS)
    return len(characters) == length and not characters.strip("01-~")


def _describe_phases(path: Path, header: _Header, names: tuple[str, ...]) -> list[str]:
    """Return notes on the outputs of phase 0.

    `.phase` asks Espresso to complement them, and it writes `#.phase` when it has done so.
    """
    templates = {
        "#.phase": "These outputs are complemented (#.phase): {}. They are read as the cubes give "
        "them, which is the inverse of the function that was minimized",
        ".phase": ".phase asks a minimizer to write these outputs complemented: {}. They are read "
        "as the cubes give them",
    }
    notes = []
    for command in (command for command in templates if command in header):
        line, tokens = header[command]
        phases = "".join(tokens)
        if len(phases) != len(names) or phases.strip("01"):
            cause = (
                f"{command} needs a 0 or 1 for each of "
                f"{len(names)} outputs, not {quote_excerpt(phases)}"
            )
            raise FormatError(path, line, cause)
        if inverted := [name for name, phase in zip(names, phases, strict=True) if phase == "0"]:
            notes.append(templates[command].format(format_list(inverted)))
    return notes


def _parse_statements(path: Path) -> tuple[_Header, list[tuple[int, str]]]:
    """Return the commands, and the numbered lines that are not commands."""
    header: _Header = {}
    rows = []
    command = ""
    for line, raw_text in enumerate(read_text_lines(path), 1):
        if phase := _APPLIED_PHASE.fullmatch(raw_text):
            header["#.phase"] = line, phase[1].split()
        if not (text := raw_text.partition("#")[0].strip()):
            continue
        if ".e" in header:
            if text.lower().split()[0] == ".i":
                raise FormatError(path, line, "a second PLA follows .e; put each in its own file")
            continue
        if not text.startswith("."):
            if command in _COUNT_COMMANDS and _is_name_continuation(path, header, command, text):
                header[command][1].extend(text.removesuffix("\\").split())
            else:
                rows.append((line, text))
                command = ""
            continue
        keyword, *tokens = text.removesuffix("\\").split()
        command = keyword.lower()
        if command in (".e", ".end"):
            header[".e"] = line, tokens
            continue
        if command not in _COMMANDS:
            cause = (
                f"unknown command {quote_excerpt(keyword)}; "
                "only PLAs with two-valued inputs are read"
            )
            raise FormatError(path, line, cause)
        if command in header:
            raise FormatError(
                path, line, f"{command} is repeated: first on line {header[command][0]}"
            )
        header[command] = line, tokens
    return header, rows


def _is_name_continuation(path: Path, header: _Header, command: str, text: str) -> bool:
    """Return whether `text` is not a cube, and `command` still lacks names."""
    has_only_names = all(token[0] not in "01234-~|" for token in text.split())
    return has_only_names and len(header[command][1]) < _parse_count(
        path, header, _COUNT_COMMANDS[command]
    )


def _parse_count(
    path: Path, header: _Header, command: str, max_value: int = ports.MAX_PORTS
) -> int:
    if command not in header:
        raise FormatError(path, 1, f"the file has no {command} line")
    line, tokens = header[command]
    return parse_unsigned_int(path, line, " ".join(tokens), command, max_value)


def _parse_cubes(
    path: Path, rows: list[tuple[int, str]], input_count: int, output_count: int
) -> tuple[list[str], list[int]]:
    """Return the cubes in `rows` and their first lines. A cube ends at the end of a line."""
    cubes = []
    start_lines = []
    fragments = []
    length = 0
    start_line = 0
    for line, text in rows:
        fragments.append(text.translate(_SYNONYMS))
        if fragments[-1].strip("01-~") or "~" in fragments[-1][: max(input_count - length, 0)]:
            raise FormatError(
                path, line, f"expected a cube of 0, 1 and -, not {quote_excerpt(text)}"
            )
        length += len(fragments[-1])
        start_line = start_line or line
        if length > input_count + output_count:
            cause = (
                f"this cube does not have the {input_count} + {output_count} characters "
                "of .i and .o"
            )
            raise FormatError(path, start_line, cause)
        if length == input_count + output_count:
            cubes.append("".join(fragments))
            start_lines.append(start_line)
            fragments = []
            length = 0
            start_line = 0
    if length:
        cause = (
            f"the last cube is truncated: it has {length} "
            f"of {input_count} + {output_count} characters"
        )
        raise FormatError(path, start_line, cause)
    return cubes, start_lines


def _parse_port_names(
    path: Path, header: _Header, command: str, defaults: tuple[str, ...], notes: list[str]
) -> tuple[str, ...]:
    """Return the names that `command` lists, completed from `defaults` and deduplicated."""
    line, names = header.get(command, (1, []))
    if len(names) > len(defaults):
        raise FormatError(path, line, f"{command} has {len(names)} names for {len(defaults)} ports")
    if 0 < len(names) < len(defaults):
        notes.append(f"{command} names only the first {len(names)} of {len(defaults)} ports")
    return ports.deduplicate_names([*names, *defaults[len(names) :]])
