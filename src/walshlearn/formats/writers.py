"""Serialization of a circuit as AIGER, BLIF or structural Verilog."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from walshlearn.core import ports
from walshlearn.logic.circuit import TRUE, Circuit
from walshlearn.utils.errors import FormatError

Writer = Callable[[Circuit, str, Sequence[str]], bytes]
"""Maps a circuit, its module name and comment lines to the contents of a netlist file."""

# Punctuation that is not special to a BLIF reader or to the Verilog preprocessor.
_SAFE_PUNCTUATION = "[]<>(){}$:!+,|^&@?;'"


def get_writer(path: Path) -> Writer:
    """Return the writer for the suffix of `path`.

    Raises:
        FormatError: The suffix is not that of a supported netlist format.
    """
    writers: dict[str, Writer] = {
        ".aig": _encode_binary_aiger,
        ".aag": _encode_ascii_aiger,
        ".blif": _encode_blif,
        ".v": _encode_verilog,
    }
    if (writer := writers.get(path.suffix.lower())) is None:
        suffixes = ", ".join([*writers, ".eqn", ".pla"])
        raise FormatError(path, None, f"an export's name must end in {suffixes} or .c")
    return writer


def escape_identifier(name: str) -> str:
    """Percent-encode whitespace, non-ASCII characters and unsafe punctuation in `name`."""
    return quote(name, _SAFE_PUNCTUATION, errors="backslashreplace") or "_"


def _escape_line(text: str) -> str:
    """Percent-encode backslashes and unprintable characters, so that `text` stays on one line."""
    escaped = "".join(
        character if character.isprintable() and character != "\\" else escape_identifier(character)
        for character in text
    )
    return escaped.strip() or "_"


def _assign_port_names(
    circuit: Circuit, escape: Callable[[str], str], *, allow_feedthrough: bool
) -> tuple[list[str], list[str]]:
    """Escape and deduplicate the port names.

    Args:
        circuit: The circuit whose ports are named.
        escape: Converts a name to the syntax of the file format.
        allow_feedthrough: Whether an output may share the name of the input that drives it.

    Returns:
        The input names and the output names.
    """
    escaped_names = list(map(escape, circuit.input_names + circuit.output_names))
    names = list(ports.deduplicate_names(escaped_names))
    if allow_feedthrough:
        for port_index, literal in enumerate(circuit.outputs.tolist(), circuit.n):
            is_positive_input = 0 < literal <= 2 * circuit.n and not literal & 1
            if is_positive_input and names[literal // 2 - 1] == escaped_names[port_index]:
                names[port_index] = escaped_names[port_index]
    return names[: circuit.n], names[circuit.n :]


def _assign_signal_names(
    circuit: Circuit, *, allow_feedthrough: bool
) -> tuple[list[str], list[str]]:
    """Return unique identifiers for the nodes (constant, inputs, gates) and for the outputs."""
    input_names, output_names = _assign_port_names(
        circuit, escape_identifier, allow_feedthrough=allow_feedthrough
    )
    prefix = "n"
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in input_names + output_names):
        prefix += "_"
    gate_names = (f"{prefix}{gate + 1}" for gate in range(len(circuit.gates)))
    return [f"{prefix}0", *input_names, *gate_names], output_names


def _list_gate_literals(circuit: Circuit) -> list[tuple[int, int, int]]:
    """Return each gate's output literal and its two fanin literals, the larger fanin first."""
    gate_literals = range(2 * circuit.n + 2, 2 * (circuit.n + 1 + len(circuit.gates)), 2)
    return [
        (literal, max(fanins), min(fanins))
        for literal, fanins in zip(gate_literals, circuit.gates.tolist(), strict=True)
    ]


def _assemble_aiger(
    circuit: Circuit, magic: str, input_section: str, gate_section: bytes, comments: Sequence[str]
) -> bytes:
    """Add the header, outputs, symbol table and comments, which both AIGER variants share."""
    gate_count = len(circuit.gates)
    header = f"{magic} {circuit.n + gate_count} {circuit.n} 0 {len(circuit.outputs)} {gate_count}\n"
    output_section = "".join(f"{literal}\n" for literal in circuit.outputs.tolist())
    port_names = _assign_port_names(circuit, _escape_line, allow_feedthrough=True)
    symbols = [
        f"{kind}{index} {name}"
        for kind, names in zip("io", port_names, strict=True)
        for index, name in enumerate(names)
    ]
    trailer = "".join(f"{line}\n" for line in [*symbols, "c", *map(_escape_line, comments)])
    return (header + input_section + output_section).encode() + gate_section + trailer.encode()


def _encode_ascii_aiger(circuit: Circuit, _module_name: str, comments: Sequence[str]) -> bytes:
    input_section = "".join(f"{2 * index + 2}\n" for index in range(circuit.n))
    gate_section = "".join(
        f"{literal} {left} {right}\n" for literal, left, right in _list_gate_literals(circuit)
    )
    return _assemble_aiger(circuit, "aag", input_section, gate_section.encode(), comments)


def _encode_binary_aiger(circuit: Circuit, _module_name: str, comments: Sequence[str]) -> bytes:
    gate_section = bytearray()
    for literal, left, right in _list_gate_literals(circuit):
        # Each delta is an unsigned LEB128 integer.
        for delta in (literal - left, left - right):
            while delta > 0x7F:
                gate_section.append(delta & 0x7F | 0x80)
                delta >>= 7
            gate_section.append(delta)
    return _assemble_aiger(circuit, "aig", "", bytes(gate_section), comments)


def _encode_blif(circuit: Circuit, module_name: str, comments: Sequence[str]) -> bytes:
    node_names, output_names = _assign_signal_names(circuit, allow_feedthrough=True)
    lines = [
        *(f"# {_escape_line(comment)}" for comment in comments),
        f".model {escape_identifier(module_name)}",
        " ".join([".inputs", *node_names[1 : circuit.n + 1]]),
        " ".join([".outputs", *output_names]),
    ]
    uses_constant = (np.append(circuit.gates, circuit.outputs) <= TRUE).any()
    if uses_constant:
        lines.append(f".names {node_names[0]}")
    for literal, left, right in _list_gate_literals(circuit):
        signals = f"{node_names[left >> 1]} {node_names[right >> 1]} {node_names[literal >> 1]}"
        lines.append(f".names {signals}\n{~left & 1}{~right & 1} 1")
    for output_name, literal in zip(output_names, circuit.outputs.tolist(), strict=True):
        if output_name != node_names[literal >> 1]:
            lines.append(f".names {node_names[literal >> 1]} {output_name}\n{~literal & 1} 1")
    return "\n".join([*lines, ".end\n"]).encode()


def _encode_verilog(circuit: Circuit, module_name: str, comments: Sequence[str]) -> bytes:
    node_names, output_names = _assign_signal_names(circuit, allow_feedthrough=False)
    # An escaped identifier equals the plain one, and is never parsed as a keyword.
    input_ports = [f"\\{name} " for name in node_names[1 : circuit.n + 1]]
    output_ports = [f"\\{name} " for name in output_names]
    node_names[1 : circuit.n + 1] = input_ports

    def format_literal(literal: int) -> str:
        if literal <= TRUE:
            return f"1'b{literal}"
        return f"~{node_names[literal >> 1]}" if literal & 1 else node_names[literal >> 1]

    # ABC needs Verilog-1995 port declarations, and wires declared apart from their assignments.
    lines = [
        *(f"// {_escape_line(comment)}" for comment in comments),
        f"module \\{escape_identifier(module_name)} (",
        ",\n".join(f"  {port}" for port in input_ports + output_ports),
        ");",
        *(f"  input {port};" for port in input_ports),
        *(f"  output {port};" for port in output_ports),
        *(f"  wire {wire};" for wire in node_names[circuit.n + 1 :]),
        *(
            f"  assign {node_names[literal >> 1]} = "
            f"{format_literal(left)} & {format_literal(right)};"
            for literal, left, right in _list_gate_literals(circuit)
        ),
        *(
            f"  assign {port}= {format_literal(literal)};"
            for port, literal in zip(output_ports, circuit.outputs.tolist(), strict=True)
        ),
    ]
    return "\n".join([*lines, "endmodule\n"]).encode()
