"""A flattened, technology-mapped Yosys JSON netlist, which keeps the source's own names."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from walshlearn.core import ports
from walshlearn.core.three_state import ENABLE_SUFFIX
from walshlearn.formats.netlist import Netlist, Signal
from walshlearn.formats.text import quote_excerpt
from walshlearn.formats.yosys_cells import add_cell, is_supported_cell
from walshlearn.formats.yosys_drivers import ThreeStateNets
from walshlearn.logic.circuit import FALSE, TRUE, Circuit
from walshlearn.utils.errors import FormatError
from walshlearn.utils.formatting import format_list

Bit = Signal
"""A net number, one of the constants "0", "1", "x" and "z", or a signal of `ThreeStateNets`."""
JsonObject = dict[str, Any]

_CONSTANTS = {"0": FALSE, "1": TRUE, "x": FALSE, "z": FALSE}
_SOURCE_LINE = re.compile(r"design\.v:([1-9]\d*)")


def read_yosys_json(path: Path, json_path: Path, header: list[str] | None) -> Circuit:
    """Convert the top module of a JSON netlist.

    Args:
        path: The Verilog source, for error messages.
        json_path: The output of `write_json`.
        header: The identifiers in the module's header, if the ports are not in their source order.

    Raises:
        FormatError: The design has a black box, conflicting drivers, a combinational loop or an
            undriven wire that logic reads.
    """
    with json_path.open(encoding="utf-8", errors="replace") as file:
        modules = json.load(file, object_hook=_compact_cell, strict=False)["modules"].values()
    module = next((candidate for candidate in modules if "top" in candidate["attributes"]), None)
    if module is None or not module["ports"]:
        raise FormatError(path, None, "the file holds no module with ports and a body")
    if header is not None:
        _sort_ports(module, header)
    netlist = Netlist(path, undriven_cause="is used but has no driver")
    signals, lines = _name_bits(module)
    for constant, literal in _CONSTANTS.items():
        netlist.drive_signal(1, signals[constant], literal)
    # An undriven wire is reported at the line of its first mention: its declaration.
    for bit, line in lines.items():
        netlist.get_literal(line, signals[bit])
    cells = [cell for cell in module["cells"].values() if cell[0] != "$scopeinfo"]
    # State bits are ordered by name and index, whichever version of Yosys wrote the cells.
    ranks = {bit: rank for rank, bit in enumerate(signals)}
    cells.sort(key=lambda cell: ranks.get(cell[1].get("Q"), -1))
    inout_ports = (port for port in module["ports"].values() if port["direction"] == "inout")
    nets = ThreeStateNets(cells, {bit for port in inout_ports for bit in port["bits"]})
    for cell_type, pins in nets.resolve_cells():
        line = lines.get(pins.get("Y", pins.get("Q", "x")), 1)
        if not is_supported_cell(cell_type):
            if cell_type.startswith("$"):
                cause = f"Yosys cannot map the operator {quote_excerpt(cell_type)} to gates"
            else:
                cause = f"{quote_excerpt(cell_type)} is a black box, whose logic is not given"
            raise FormatError(path, None, cause)
        add_cell(
            netlist, line, cell_type, {pin: signals.get(bit, bit) for pin, bit in pins.items()}
        )
    _add_ports(netlist, module, signals, lines, nets)
    if nets.has_shared_net:
        netlist.notes.append("Where enabled drivers of one wire disagree, the circuit gives 1")
    used_bits = {bit for _, pins in cells for bit in pins.values()}
    used_bits.update(bit for port in module["ports"].values() for bit in port["bits"])
    if "x" in used_bits or "z" in used_bits:
        netlist.notes.append("Where the design gives x or z, the circuit gives 0 or 1")
    return netlist.build_circuit(note_unused_signals=False)


def _compact_cell(entry: JsonObject) -> JsonObject | tuple[str, dict[str, Bit]]:
    """Reduce a cell to its type and the bit on each pin. A three-state buffer is a multiplexer."""
    if isinstance(entry.get("type"), str) and "connections" in entry:
        pins = {pin: bits[0] for pin, bits in entry["connections"].items() if bits}
        if entry["type"] == "$_TBUF_":
            return "$_MUX_", {"A": "z", "B": pins["A"], "S": pins["E"], "Y": pins["Y"]}
        return entry["type"], pins
    return entry


def _sort_ports(module: JsonObject, header: list[str]) -> None:
    """Order the ports as in `header`, or by source location if a macro hides some from it."""
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(header))}
    is_complete = all(_decode_name(name) in ranks for name in module["ports"])

    def get_sort_key(name: str) -> tuple[int, ...]:
        if is_complete:
            return (ranks[_decode_name(name)],)
        location = re.search(
            r":(\d+)\.(\d+)", module["netnames"][name]["attributes"].get("src", "")
        )
        return tuple(map(int, location.groups())) if location else ()

    module["ports"] = {
        name: module["ports"][name] for name in sorted(module["ports"], key=get_sort_key)
    }


def _decode_name(wire_name: str) -> str:
    """Undo Yosys's escapes: a leading backslash, and one sign-extended code for each UTF-8 byte."""
    name = re.sub("\uffffFF([0-9A-F]{2})", lambda match: f"%{match[1]}", wire_name)
    return (wire_name if name == wire_name else unquote(name)).removeprefix("\\")


def _iterate_bits(module: JsonObject, wire_name: str) -> Iterator[tuple[str, Bit]]:
    """Yield the name and net of each bit of a wire, least significant first."""
    wire = module["netnames"][wire_name]
    name = _decode_name(wire_name)
    width = len(wire["bits"])
    if width == 1:
        # An escaped identifier keeps its backslash where a bus has a bit of the same name.
        bus_name, bracket, _ = name.rpartition("[")
        collides = bracket and len(module["netnames"].get(bus_name, {}).get("bits", ())) > 1
        yield f"\\{name}" if collides else name, wire["bits"][0]
        return
    for position, bit in enumerate(wire["bits"]):
        index = width - 1 - position if wire.get("upto") else position
        yield f"{name}[{wire.get('offset', 0) + index}]", bit


def _name_bits(module: JsonObject) -> tuple[dict[Bit, Signal], dict[Bit, int]]:
    """Return a unique signal for each named net and constant, and the line that declares it."""
    wires = module["netnames"]
    inputs = [name for name, port in module["ports"].items() if port["direction"] != "output"]
    internal = sorted(
        (name for name, wire in wires.items() if not wire["hide_name"]),
        key=lambda name: (name.count("."), name),
    )
    names: dict[Bit, str] = {constant: f"1'b{constant}" for constant in _CONSTANTS}
    lines: dict[Bit, int] = {}
    for wire_name in dict.fromkeys([*inputs, *module["ports"], *internal]):
        location = _SOURCE_LINE.search(wires[wire_name]["attributes"].get("src", ""))
        for name, bit in _iterate_bits(module, wire_name):
            names.setdefault(bit, name)
            lines.setdefault(bit, int(location[1]) if location else 1)
    return dict(zip(names, ports.deduplicate_names(names.values()), strict=True)), lines


def _add_ports(
    netlist: Netlist,
    module: JsonObject,
    signals: dict[Bit, Signal],
    lines: dict[Bit, int],
    nets: ThreeStateNets,
) -> None:
    """Add the ports after all cells, and then the enables of the three-state outputs.

    An inout port is an input unless it is always driven, and an output if it is ever driven. An
    output without a driver is 0.
    """
    outputs = []
    for port_name, port in module["ports"].items():
        for name, bit in _iterate_bits(module, port_name):
            is_inout = port["direction"] == "inout"
            is_driven = netlist.is_driven(signals[bit])
            if port["direction"] == "input" or (is_inout and not is_driven):
                netlist.add_input(lines[bit], signals[bit])
            is_switched = nets.is_floating(bit) and bit != "z"
            if port["direction"] == "output" or (is_inout and (is_driven or is_switched)):
                outputs.append((name, bit))

    def add_output(name: str, bit: Bit, source: Signal) -> None:
        signal = signals.get(source, source)
        literal = netlist.get_literal(lines[bit], signal) if netlist.is_driven(signal) else FALSE
        netlist.add_output(lines[bit], name, literal)

    for name, bit in outputs:
        add_output(name, bit, nets.get_value(bit))
    three_state = [(name, bit) for name, bit in outputs if nets.is_floating(bit)]
    for name, bit in three_state:
        add_output(name + ENABLE_SUFFIX, bit, nets.get_enable(bit))
    groups = {
        "These outputs are never driven, and read as 0": [
            name for name, bit in outputs if bit == "x" or not netlist.is_driven(signals[bit])
        ],
        f"These outputs are three-state, and each has an enable, {ENABLE_SUFFIX}": [
            name for name, _ in three_state
        ],
    }
    netlist.notes += [f"{text}: {format_list(names)}" for text, names in groups.items() if names]
