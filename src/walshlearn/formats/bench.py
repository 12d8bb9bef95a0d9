"""The ISCAS bench format, with the LUTs and constants that ABC writes."""

import re
from pathlib import Path

from walshlearn.formats.netlist import GateFactory, Netlist
from walshlearn.formats.text import iter_statements, quote_excerpt, read_text_lines
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder, Circuit
from walshlearn.utils.errors import FormatError

_PORT = re.compile(r"(INPUT|OUTPUT)\s*\(\s*([^\s(),=]+)\s*\)", re.IGNORECASE)
_GATE = re.compile(r"([^\s(),=]++)\s*=\s*(\w+)(?:\s+0[xX]([0-9a-fA-F]+))?(?:\s*\(([^()]*)\))?")
_MAX_LUT_INPUTS = 16


def _build_buffer(_: AigBuilder, sources: list[int]) -> int:
    return sources[0]


def _negate_gate(factory: GateFactory) -> GateFactory:
    return lambda builder, sources: factory(builder, sources) ^ 1


_CONSTANTS: dict[str, GateFactory] = {"GND": lambda *_: FALSE, "VDD": lambda *_: TRUE}
_UNARY_GATES: dict[str, GateFactory] = {
    "BUF": _build_buffer,
    "BUFF": _build_buffer,
    "NOT": _negate_gate(_build_buffer),
    "INV": _negate_gate(_build_buffer),
}
_VARIADIC_GATES: dict[str, GateFactory] = {
    "AND": AigBuilder.add_conjunction,
    "OR": AigBuilder.add_disjunction,
    "XOR": AigBuilder.add_parity,
    "NAND": _negate_gate(AigBuilder.add_conjunction),
    "NOR": _negate_gate(AigBuilder.add_disjunction),
    "XNOR": _negate_gate(AigBuilder.add_parity),
    "NXOR": _negate_gate(AigBuilder.add_parity),
}
# The gate types for no input, for one input, and for two or more.
_GATES_BY_ARITY = _CONSTANTS, _UNARY_GATES | _VARIADIC_GATES, _VARIADIC_GATES


def read_bench(path: Path) -> Circuit:
    """Read an ISCAS bench file."""
    netlist = Netlist(path)
    for line, text in iter_statements(read_text_lines(path)):
        if gate := _GATE.fullmatch(text):
            name, gate_type, hex_table, arguments = gate.groups("")
            sources = (
                [source.strip() for source in arguments.split(",")] if arguments.strip() else []
            )
            _add_gate(netlist, line, name, gate_type.upper(), hex_table, sources)
        elif port := _PORT.fullmatch(text):
            add_port = netlist.add_input if port[1].upper() == "INPUT" else netlist.add_output
            add_port(line, port[2])
        else:
            cause = f"expected INPUT(a), OUTPUT(a) or a = GATE(b, c), not {quote_excerpt(text)}"
            raise FormatError(path, line, cause)
    return netlist.build_circuit()


def _add_gate(
    netlist: Netlist, line: int, name: str, gate_type: str, hex_table: str, sources: list[str]
) -> None:
    """Add the gate or flip-flop that drives `name`. `hex_table` is the truth table of a LUT."""
    fanin_count = len(sources)
    # ABC writes a plain flip-flop as one whose reset, set, enable and clock are all tied low.
    if (gate_type, fanin_count) == ("DFF", 1) or (
        gate_type == "DFFRSE" and [source.lower() for source in sources[1:]] == ["gnd"] * 4
    ):
        netlist.add_flip_flop(line, name, netlist.get_literal(line, sources[0]))
    elif gate_type == "LUT" and hex_table and fanin_count <= _MAX_LUT_INPUTS:
        truth_table = int(hex_table, 16)
        if len(hex_table) > max(2**fanin_count // 4, 1) and truth_table >> 2**fanin_count:
            raise FormatError(
                netlist.path, line, f"the truth table is too long for {fanin_count} inputs"
            )
        netlist.add_gate(
            line,
            name,
            sources,
            lambda builder, inputs: builder.add_truth_table(truth_table, inputs),
        )
    elif factory := _GATES_BY_ARITY[min(fanin_count, 2)].get(gate_type):
        netlist.add_gate(line, name, sources, factory)
    else:
        cause = (
            f"unknown gate {quote_excerpt(gate_type)} of {fanin_count} "
            f"input(s); known are {', '.join(_VARIADIC_GATES)}; "
            f"{', '.join(_UNARY_GATES)} and DFF of one input; and LUT of up to {_MAX_LUT_INPUTS}"
        )
        raise FormatError(netlist.path, line, cause)
