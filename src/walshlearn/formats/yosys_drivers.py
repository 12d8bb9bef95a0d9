"""Three-state nets of a Yosys netlist, rewritten as two-valued logic: a value and an enable."""

from collections import defaultdict
from collections.abc import Sequence, Set

from walshlearn.formats.netlist import Signal

type Cell = tuple[str, dict[str, Signal]]
"""A cell's type and the net on each pin. A net is a number, or "0", "1", "x" or "z"."""

_DATA_PINS = {"$_MUX_": "AB", "$_BUF_": "A"}


class ThreeStateNets:
    """Finds the nets that can be undriven, and resolves their drivers.

    An undriven net has the value 0, so the value of a net is the OR of its drivers' values.

    Args:
        cells: Single-bit cells, in which a three-state buffer is a multiplexer with a z input.
        inout_nets: The nets of inout ports. Logic reads one as an input while it is undriven.

    Attributes:
        has_shared_net: Whether some three-state net has several drivers.
    """

    def __init__(self, cells: Sequence[Cell], inout_nets: Set[Signal]) -> None:
        self._cells = cells
        self._inout_nets = inout_nets
        self._drivers: dict[Signal, list[int]] = {}
        self._floating_nets: set[Signal] = {"z"}
        if inout_nets or any("z" in pins.values() for _, pins in cells):
            self._find_floating_nets()
        self.has_shared_net = any(
            len(self._drivers.get(net, ())) > 1 for net in self._floating_nets
        )

    def is_floating(self, net: Signal) -> bool:
        """Return whether all drivers of `net` can be off."""
        return net in self._floating_nets

    def get_value(self, net: Signal) -> Signal:
        """Return the signal that the design drives onto `net`."""
        return ("value", net) if net in self._inout_nets and self.is_floating(net) else net

    def get_enable(self, net: Signal) -> Signal:
        """Return the signal that is 1 while the design drives `net`."""
        if net == "z":
            return "0"
        return ("enable", net) if self.is_floating(net) else "1"

    def resolve_cells(self) -> list[Cell]:
        """Return two-valued cells that also drive the signals of `get_value` and `get_enable`."""
        if len(self._floating_nets) == 1:
            return list(self._cells)
        pin_nets = self._floating_nets & set(self._inout_nets)
        cells: list[Cell] = []
        for index, (cell_type, original_pins) in enumerate(self._cells):
            pins = {
                pin: ("read", net) if net in pin_nets else net for pin, net in original_pins.items()
            }
            if self.is_floating(original_pins.get("Y", "0")):
                enables = {pin: self.get_enable(pins[pin]) for pin in _DATA_PINS[cell_type]}
                cells.append((cell_type, pins | enables | {"Y": ("driver enable", index)}))
                pins["Y"] = ("driver value", index)
            cells.append((cell_type, pins))
        for net, drivers in self._drivers.items():
            if self.is_floating(net):
                value = self.get_value(net)
                enable = self.get_enable(net)
                cells += _create_or_cells("driver value", drivers, value)
                cells += _create_or_cells("driver enable", drivers, enable)
                if net in pin_nets:
                    cells.append(
                        ("$_MUX_", {"A": net, "B": value, "S": enable, "Y": ("read", net)})
                    )
        return cells

    def _find_floating_nets(self) -> None:
        """Propagate z through multiplexers and buffers, but not through inout ports."""
        readers = defaultdict[Signal, list[int]](list)
        for index, (cell_type, pins) in enumerate(self._cells):
            self._drivers.setdefault(pins.get("Y", pins.get("Q", "x")), []).append(index)
            for pin in _DATA_PINS.get(cell_type, ""):
                readers[pins[pin]].append(index)
        floating_drivers = defaultdict[Signal, set[int]](set)
        pending: list[Signal] = ["z"]
        while pending:
            for index in readers[pending.pop()]:
                net = self._cells[index][1]["Y"]
                floating_drivers[net].add(index)
                if len(floating_drivers[net]) == len(self._drivers[net]):
                    if not self.is_floating(net) and net not in self._inout_nets:
                        pending.append(net)
                    self._floating_nets.add(net)


def _create_or_cells(kind: str, drivers: Sequence[int], output: Signal) -> list[Cell]:
    """Return cells that drive `output` with the OR of each driver's signal of this `kind`."""
    cells: list[Cell] = []
    total: Signal = "0"
    for index in drivers:
        cells.append(("$_OR_", {"A": total, "B": (kind, index), "Y": (kind, index, "total")}))
        total = (kind, index, "total")
    return [*cells, ("$_BUF_", {"A": total, "Y": output})]
