"""The Berkeley Logic Interchange Format. Subcircuits are flattened."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from walshlearn.formats.blif_blocks import CoverBlock
from walshlearn.formats.blif_syntax import BlifModel, parse_models
from walshlearn.formats.hierarchy import select_top
from walshlearn.formats.netlist import MAX_GATES, Netlist, Signal, validate_gate_count
from walshlearn.formats.text import quote_excerpt
from walshlearn.formats.yosys_cells import add_cell, is_supported_cell
from walshlearn.logic.circuit import Circuit
from walshlearn.utils.errors import FormatError

_MAX_INSTANCE_NAME_LENGTH = 200
_CLOCK_CAUSE = "is a clock (.clock) that logic reads; list it in .inputs to make it an input"


def read_blif(path: Path, top: str | None = None) -> Circuit:
    """Read model `top`, by default the one that no other instantiates."""
    netlist = Netlist(path)
    models = parse_models(netlist)
    # Yosys can declare its own cells as black boxes.
    models = {
        name: model
        for name, model in models.items()
        if not (model.is_black_box and is_supported_cell(name))
    } or models
    hierarchy = {
        name: {child for _, child, _ in model.subcircuits}
        for name, model in models.items()
        if name == top or not model.is_black_box
    } or {name: set() for name in models}
    top, notes = select_top(path, hierarchy, top, preferred=next(iter(hierarchy)))
    netlist.notes += notes
    _validate_hierarchy(path, models, top)
    for line, name in models[top].inputs:
        netlist.add_input(line, name)
    for line, name in models[top].outputs:
        netlist.add_output(line, name)
    _flatten_hierarchy(netlist, models, top)
    return netlist.build_circuit()


def _flatten_hierarchy(netlist: Netlist, models: dict[str, BlifModel], top: str) -> None:
    """Add the logic of `top` and of every instance below it to `netlist`, breadth first."""
    instances = [(top, "")]
    for model_name, instance in instances:
        model = models[model_name]
        _describe_undriven_signals(netlist, model_name, model, instance)
        for cover in model.covers:
            names = cover.names.split() if isinstance(cover, CoverBlock) else cover.signals
            signals: Sequence[Signal] = names
            if instance:
                signals = [_qualify_signal(instance, name) for name in names]
            if isinstance(cover, CoverBlock):
                netlist.add_gates(cover.lines, signals, cover.input_counts, cover.build_gates)
            else:
                netlist.add_gate(cover.line, signals[-1], signals[:-1], cover)
        for line, next_state, state in model.latches:
            value = netlist.get_literal(line, _qualify_signal(instance, next_state))
            netlist.add_flip_flop(line, _qualify_signal(instance, state), value)
        for line, name, pins in model.subcircuits:
            if name in models:
                child_instance = f"{name[:_MAX_INSTANCE_NAME_LENGTH]} {len(instances)}"
                _connect_ports(netlist, line, models[name], pins, instance, child_instance)
                instances.append((name, child_instance))
            else:
                pairs = (pin.partition("=") for pin in pins)
                connections = {
                    pin: _qualify_signal(instance, signal) for pin, _, signal in pairs if signal
                }
                add_cell(netlist, line, name, connections)


def _qualify_signal(instance: str, name: str) -> Signal:
    """Return the signal `name` of `instance`. The top model's instance name is empty."""
    return (instance, name) if instance else name


def _describe_undriven_signals(
    netlist: Netlist, model_name: str, model: BlifModel, instance: str
) -> None:
    """Record why clocks and the outputs of a model without logic have no driver."""
    for clock in model.clocks:
        netlist.undriven_causes[_qualify_signal(instance, clock)] = _CLOCK_CAUSE
    if model.is_black_box and (instance or model.has_state_table):
        if model.has_state_table:
            cause = "is defined only by a state table (.start_kiss); encode it as logic first"
        else:
            cause = (
                "is an output of the black box "
                f"{quote_excerpt(model_name)}, whose logic is not given"
            )
        for _, output in model.outputs:
            netlist.undriven_causes[_qualify_signal(instance, output)] = cause


def _validate_hierarchy(path: Path, models: dict[str, BlifModel], top: str) -> None:
    """Raise FormatError for an undefined or recursive model, or if `top` has too many gates."""
    for model in models.values():
        for line, name, _ in model.subcircuits:
            if name not in models and not is_supported_cell(name):
                advice = "run techmap in Yosys" if name.startswith("$") else "unmap library cells"
                cause = (
                    f"unknown gate {quote_excerpt(name)}: the file has no .model of that name; "
                    f"add one, or {advice} before writing the file"
                )
                raise FormatError(path, line, cause)
    children = {
        name: [child for _, child, _ in model.subcircuits if child in models]
        for name, model in models.items()
    }
    sizes: dict[str, int] = {}
    try:
        for name in TopologicalSorter(children).static_order():
            model = models[name]
            size = len(model.latches) + sum(cover.estimated_gate_count for cover in model.covers)
            size += sum(1 + len(pins) for *_, pins in model.subcircuits)
            size += sum(sizes[child] for child in children[name])
            sizes[name] = min(size, MAX_GATES + 1)
    except CycleError as error:
        name = error.args[1][0]
        raise FormatError(
            path, models[name].line, f"model {quote_excerpt(name)} contains itself"
        ) from None
    validate_gate_count(path, models[top].line, sizes[top])


def _connect_ports(
    netlist: Netlist,
    line: int,
    child_model: BlifModel,
    pins: list[str],
    instance: str,
    child_instance: str,
) -> None:
    """Connect `child_instance` to its parent `instance`, by the `port=signal` tokens `pins`."""
    for pin in pins:
        formal, _, actual = pin.partition("=")
        if not actual or formal not in child_model.is_input_port:
            cause = f"{quote_excerpt(pin)} is not port=signal for a port of that model"
            raise FormatError(netlist.path, line, cause)
        source = _qualify_signal(instance, actual)
        target = _qualify_signal(child_instance, formal)
        if not child_model.is_input_port[formal]:
            source, target = target, source
        netlist.drive_signal(line, target, netlist.get_literal(line, source))
