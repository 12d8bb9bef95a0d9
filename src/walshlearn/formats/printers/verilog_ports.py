"""The ports of a Verilog module whose outputs may be three-state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from walshlearn.core.three_state import find_enable_indices
from walshlearn.formats.printers.buses import Signal, group_ports
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId


@dataclass(frozen=True, kw_only=True)
class ThreeStatePort:
    """An output port that is driven from wires.

    Attributes:
        port: The port. For an inout port, it is the signal of the input.
        value: The wire with its values, which has the same shape.
        enables: For each bit, the wire of its enable, or None if it is always driven.
    """

    port: Signal
    value: Signal
    enables: list[Signal | None]


@dataclass(frozen=True, kw_only=True)
class ModulePorts:
    """The signals of a module.

    Attributes:
        inputs: The input and inout ports.
        outputs: The output ports.
        three_state_ports: Those of both that can be undriven.
        computed: The ports and wires that hold the model's outputs.
    """

    inputs: list[Signal]
    outputs: list[Signal]
    three_state_ports: list[ThreeStatePort]
    computed: list[Signal]

    @property
    def wires(self) -> list[Signal]:
        ports = set(self.outputs)
        return [signal for signal in self.computed if signal not in ports]


def plan_ports(
    graph: ExpressionGraph,
    roots: Sequence[NodeId],
    input_names: Sequence[str],
    output_names: Sequence[str],
) -> ModulePorts:
    """Group the ports into buses. An enable `p.oe` is no port, but switches the driver of `p`.

    A three-state output with the name of an input is one inout port, unless that would be a loop.
    """
    enable_indices = find_enable_indices(output_names)
    pin_indices = sorted(set(range(len(roots))) - set(enable_indices.values()))
    pin_names = [output_names[index] for index in pin_indices]
    inputs, pins = group_ports(input_names, pin_names, bracketed_only=True)
    inputs_by_shape = {_get_shape(signal): signal for signal in inputs}
    ports = ModulePorts(inputs=inputs, outputs=[], three_state_ports=[], computed=[])
    for pin in pins:
        pin.port_indices = tuple(pin_indices[index] for index in pin.port_indices)
        if enable_indices.keys().isdisjoint(pin.port_indices):
            ports.outputs.append(pin)
            ports.computed.append(pin)
            continue
        enables = [
            Signal(
                f"{pin.name}{bit if pin.is_bus else ''}_oe", port_indices=(enable_indices[index],)
            )
            if index in enable_indices
            else None
            for bit, index in enumerate(pin.port_indices, pin.first_index)
        ]
        wires = [replace(pin, name=f"{pin.name}_value"), *filter(None, enables)]
        port = inputs_by_shape.get(_get_shape(pin))
        driver_roots = [roots[index] for wire in wires for index in wire.port_indices]
        if port is None or not set(port.port_indices).isdisjoint(graph.find_cone(driver_roots)):
            port = pin
            ports.outputs.append(pin)
        ports.three_state_ports.append(ThreeStatePort(port=port, value=wires[0], enables=enables))
        ports.computed.extend(wires)
    return ports


def _get_shape(signal: Signal) -> tuple[str, int, int]:
    return signal.name, signal.first_index, signal.width
