"""Named signals, defined in any order, validated and converted to a circuit."""

from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.bits.topological_sort import UNDRIVEN, sort_gates
from walshlearn.core import ports
from walshlearn.formats.array_builder import ArrayAigBuilder
from walshlearn.formats.text import quote_excerpt
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder, Circuit
from walshlearn.utils.errors import FormatError

MAX_GATES = 20_000_000
GateFactory = Callable[[AigBuilder, list[int]], int]
"""Builds a signal from its sources' literals."""
type Signal = str | int | tuple[Signal, ...]
"""A name, a number, or a qualified name such as a subcircuit and a name in it."""

_FIRST_SIGNAL_LITERAL = 1 << 40  # above the literal of any gate


def validate_gate_count(path: Path, line: int, count: int) -> None:
    """Raise FormatError at `line` if `count` exceeds `MAX_GATES`."""
    if count > MAX_GATES:
        raise FormatError(path, line, f"the circuit is over the limit of {MAX_GATES:,} gates")


def validate_port_counts(path: Path, line: int, *counts: int) -> None:
    """Raise FormatError at `line` if one of `counts` exceeds `MAX_PORTS`."""
    if max(counts) > ports.MAX_PORTS:
        cause = f"the circuit is over the limit of {ports.MAX_PORTS:,} inputs or outputs"
        raise FormatError(path, line, cause)


def build_next_state_circuit(
    input_names: Sequence[str],
    state_names: Sequence[str],
    output_names: Sequence[str],
    gates: IntArray,
    output_literals: Sequence[int] | IntArray,
    notes: Sequence[str] = (),
) -> Circuit:
    """Return a circuit from inputs, then present state, to outputs, then next state.

    Args:
        input_names: The primary inputs.
        state_names: The flip-flops.
        output_names: The primary outputs.
        gates: Fanin literals of shape (gates, 2), in topological order.
        output_literals: The literals of the primary outputs, then of the next state.
        notes: Notes on how the file was read.
    """
    if state_names:
        note = (
            f"{len(state_names)} flip-flop(s) were read as next-state logic: "
            "the present state follows the inputs, and the next state follows the outputs"
        )
        notes = [note, *notes]
    return Circuit(
        ports.deduplicate_names([*input_names, *state_names]),
        ports.deduplicate_names([*output_names, *(f"{state}_next" for state in state_names)]),
        gates,
        np.array(output_literals, np.int64),
        tuple(notes),
    )


class Netlist:
    """A netlist under construction.

    A signal gets a literal at its first mention, so a gate may precede its sources. The `line`
    argument of each method is the line number for error messages.

    Attributes:
        undriven_cause: Error text for a signal that an output reads and nothing drives.
        undriven_causes: Error text that replaces `undriven_cause` for particular signals.
        path: The source file.
        builder: The gates, whose fanins may be the literals of signals.
        notes: Notes on how the file was read.
    """

    def __init__(
        self, path: Path, undriven_cause: str = "is used but never driven; is the file truncated?"
    ) -> None:
        self.undriven_cause = undriven_cause
        self.undriven_causes: dict[Signal, str] = {}
        self.path = path
        self.builder = ArrayAigBuilder(0)
        self.notes: list[str] = []
        self._inputs: list[Signal] = []
        self._states: list[Signal] = []
        self._output_names: list[str] = []
        self._outputs: list[int] = []
        self._next_states: list[int] = []
        self._signal_indices: dict[Signal, int] = {}
        # For each signal: the line that drives it, or else the first that reads it, and its value.
        self._lines = array("q")
        self._values = array("q")

    def get_literal(self, line: int, signal: Signal) -> int:
        """Return the literal of `signal`, and register the signal if it is new."""
        if (index := self._signal_indices.setdefault(signal, len(self._lines))) == len(self._lines):
            self._lines.append(line)
            self._values.append(UNDRIVEN)
        return _FIRST_SIGNAL_LITERAL + 2 * index

    def drive_signal(self, line: int, signal: Signal, value: int) -> None:
        """Define `signal` as the literal `value`. Raise FormatError if it is already driven."""
        index = self.get_literal(line, signal) - _FIRST_SIGNAL_LITERAL >> 1
        if self._values[index] != UNDRIVEN:
            cause = f"is driven twice: first on line {self._lines[index]}"
            raise FormatError(
                self.path, line, f"signal {quote_excerpt(_format_signal(signal))} {cause}"
            )
        self._lines[index] = line
        self._values[index] = value

    def is_driven(self, signal: Signal) -> bool:
        return (
            signal in self._signal_indices
            and self._values[self._signal_indices[signal]] != UNDRIVEN
        )

    def add_gate(
        self, line: int, signal: Signal, sources: Sequence[Signal], factory: GateFactory
    ) -> None:
        """Drive `signal` with the logic that `factory` builds from `sources`."""
        self.drive_signal(
            line,
            signal,
            factory(self.builder, [self.get_literal(line, source) for source in sources]),
        )
        validate_gate_count(self.path, line, len(self.builder))

    def add_gates(
        self,
        lines: IntArray,
        signals: Sequence[Signal],
        source_counts: IntArray,
        factory: Callable[[ArrayAigBuilder, IntArray], IntArray],
    ) -> None:
        """Do as `add_gate` does for many gates.

        Args:
            lines: The line number of each gate.
            signals: For each gate, its sources and then the signal that it drives.
            source_counts: The number of sources of each gate.
            factory: Returns the literal of each gate, given the literal of each of `signals`.
        """
        known = self._signal_indices
        indices = np.array([known.setdefault(signal, len(known)) for signal in signals], np.int64)
        max_indices = np.maximum.accumulate(np.append(len(self._lines) - 1, indices))
        first_lines = np.repeat(lines, source_counts + 1)[np.diff(max_indices) > 0]
        self._lines.frombytes(first_lines.tobytes())
        self._values.frombytes(np.full_like(first_lines, UNDRIVEN).tobytes())
        literals = factory(self.builder, _FIRST_SIGNAL_LITERAL + 2 * indices)
        positions = np.cumsum(source_counts + 1) - 1
        targets = indices[positions]
        values = np.frombuffer(self._values, np.int64)
        if (values[targets] != UNDRIVEN).any() or not np.diff(np.sort(targets)).all():
            for line, position in zip(lines.tolist(), positions.tolist(), strict=True):
                self.drive_signal(line, signals[position], FALSE)  # raises at the second driver
        values[targets] = literals
        np.frombuffer(self._lines, np.int64)[targets] = lines
        validate_gate_count(self.path, lines[-1], len(self.builder))

    def add_input(self, line: int, signal: Signal) -> None:
        self.drive_signal(line, signal, FALSE)
        self._inputs.append(signal)
        self._validate_port_counts(line)

    def add_output(self, line: int, name: str, value: int | None = None) -> None:
        """Add an output with the literal `value`, by default that of the signal `name`."""
        self._output_names.append(name)
        self._outputs.append(self.get_literal(line, name) if value is None else value)
        self._validate_port_counts(line)

    def add_flip_flop(self, line: int, state: Signal, next_state: int) -> None:
        """Add a flip-flop with the output signal `state` and the input literal `next_state`."""
        self.drive_signal(line, state, FALSE)
        self._states.append(state)
        self._next_states.append(next_state)
        self._validate_port_counts(line)

    def _validate_port_counts(self, line: int) -> None:
        state_count = len(self._states)
        validate_port_counts(
            self.path, line, len(self._inputs) + state_count, len(self._outputs) + state_count
        )

    def build_circuit(self, note_unused_signals: bool = True) -> Circuit:
        """Sort the gates topologically and return the next-state circuit.

        Args:
            note_unused_signals: Whether to add a note on an undriven signal that no output reads.

        Raises:
            FormatError: There is no output, there is a combinational loop, or an output depends
                on an undriven signal.
        """
        if not (output_literals := self._outputs + self._next_states):
            raise FormatError(self.path, 1, "the file declares no outputs")
        signal_count = len(self._values)
        values = np.array(self._values, np.int64)

        # The node order is the constant, one buffer for each signal, then the builder's gates.
        def renumber_literals(literals: IntArray) -> IntArray:
            shifted = np.where(literals > TRUE, literals + 2 * signal_count, literals)
            return np.where(
                literals >= _FIRST_SIGNAL_LITERAL, literals - _FIRST_SIGNAL_LITERAL + 2, shifted
            )

        buffers = np.column_stack([values, np.full(signal_count, TRUE)])
        nodes = renumber_literals(np.vstack([[FALSE, TRUE], buffers, self.builder.get_gates()]))
        input_nodes = np.array(
            [1 + self._signal_indices[signal] for signal in self._inputs + self._states], np.int64
        )
        gates, outputs, undriven_node, loop = sort_gates(
            nodes, input_nodes, renumber_literals(np.array(output_literals, np.int64))
        )
        if len(loop := loop[loop <= signal_count]):
            raise self._create_signal_error(loop[-1] - 1, "depends on itself: a combinational loop")
        if undriven_node:
            signal = list(self._signal_indices)[undriven_node - 1]
            cause = self.undriven_causes.get(signal, self.undriven_cause)
            raise self._create_signal_error(undriven_node - 1, cause)
        # Published benchmarks have undriven signals in logic that no output reads.
        if note_unused_signals and (values == UNDRIVEN).any():
            index = int(np.argmax(values == UNDRIVEN))
            name = _format_signal(list(self._signal_indices)[index])
            location = f"Signal {name} on line {self._lines[index]}"
            self.notes.append(f"{location} is never driven; no output reads it")
        input_names = list(map(_format_signal, self._inputs))
        state_names = list(map(_format_signal, self._states))
        return build_next_state_circuit(
            input_names, state_names, self._output_names, gates.copy(), outputs, self.notes
        )

    def _create_signal_error(self, index: int, cause: str) -> FormatError:
        name = quote_excerpt(_format_signal(list(self._signal_indices)[index]))
        return FormatError(self.path, self._lines[index], f"signal {name} {cause}")


def _format_signal(signal: Signal) -> str:
    return " ".join(map(_format_signal, signal)) if isinstance(signal, tuple) else str(signal)
