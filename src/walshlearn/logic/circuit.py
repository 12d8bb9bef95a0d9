"""Combinational logic as an AND-inverter graph (AIG)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.bits.matrix import pack_inputs
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.bits.simulation import AigSimulator, remove_dead_gates

FALSE = 0
TRUE = 1


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """Logic that can be called like a box: bool rows of shape (m, n) give (m, outputs).

    Node 0 is false, nodes 1 to n are the inputs, and gate g is node n + 1 + g. A literal is twice
    its node, plus one if it is complemented.

    Attributes:
        input_names: One for each input.
        output_names: One for each output.
        gates: Shape (gates, 2): the two literals of earlier nodes that each gate ANDs.
        outputs: The literal of each output.
        notes: How the file was interpreted where that is not obvious, as with flip-flops.
        dont_cares: A circuit with the same ports, which is 1 where an output may have any value.
    """

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    gates: IntArray
    outputs: IntArray
    notes: tuple[str, ...] = ()
    dont_cares: Circuit | None = None

    @property
    def n(self) -> int:
        """The number of inputs."""
        return len(self.input_names)

    @cached_property
    def simulate(self) -> AigSimulator:
        """The circuit as a function from one BitMatrix to another."""
        return AigSimulator(self.n, self.gates, self.outputs)

    def create_output_simulator(self, output_index: int) -> AigSimulator:
        """Return a simulator of only the gates on which that output depends."""
        output = self.outputs[output_index : output_index + 1]
        return AigSimulator(self.n, *remove_dead_gates(self.n, self.gates, output))

    def __call__(self, x: ArrayLike) -> BoolArray:
        return self.simulate(pack_inputs(x, self.n)).to_array()

    def __repr__(self) -> str:
        sizes = f"{self.n} inputs, {len(self.outputs)} outputs, {len(self.gates)} AND gates"
        return f"<Circuit: {'. '.join([sizes, *self.notes])}>"


class AigBuilder:
    """Builds an AIG with constant folding and structural hashing.

    The `add_` methods take and return literals, numbered as in `Circuit`.
    """

    def __init__(self, input_count: int) -> None:
        self.n = input_count
        self.input_literals = range(2, 2 * input_count + 2, 2)
        self.skip_optimization = False
        """Whether callers should skip any search for a smaller circuit."""
        self._gates: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self._gates)

    def truncate_gates(self, gate_count: int) -> int:
        """Remove all gates after the first `gate_count`, and return the number removed."""
        return len([self._gates.popitem() for _ in range(len(self._gates) - gate_count)])

    def add_and(self, left: int, right: int) -> int:
        """Return the literal of `left` AND `right`, adding a gate only if it is new."""
        if left > right:
            left, right = right, left
        if left <= TRUE or left ^ right <= 1:
            return right if left in (TRUE, right) else FALSE
        return self._gates.setdefault((left, right), 2 * (self.n + 1 + len(self._gates)))

    def add_or(self, left: int, right: int) -> int:
        """Return the literal of `left` OR `right`."""
        return self.add_and(left ^ 1, right ^ 1) ^ 1

    def add_mux(self, select: int, if_one: int, if_zero: int) -> int:
        """Return the literal that equals `if_one` where `select` is true, and else `if_zero`."""
        if if_one == if_zero:
            return if_one
        if if_one == TRUE:
            return self.add_or(select, if_zero)
        if if_zero == TRUE:
            return self.add_or(select ^ 1, if_one)
        return self.add_or(self.add_and(select, if_one), self.add_and(select ^ 1, if_zero))

    def add_conjunction(self, literals: Iterable[int]) -> int:
        """Return the AND of `literals`, or TRUE if there are none."""
        result = TRUE
        for literal in literals:
            result = self.add_and(result, literal)
        return result

    def add_disjunction(self, literals: Iterable[int]) -> int:
        """Return the OR of `literals`, or FALSE if there are none."""
        return self.add_conjunction(literal ^ 1 for literal in literals) ^ 1

    def add_parity(self, literals: Iterable[int]) -> int:
        """Return the XOR of `literals`, or FALSE if there are none."""
        result = FALSE
        for literal in literals:
            result = self.add_and(self.add_or(literal, result), self.add_and(literal, result) ^ 1)
        return result

    def add_cube(self, pattern: str, literals: Sequence[int]) -> int:
        """Return the cube in which each literal equals its character in `pattern`, 0 or 1.

        Any other character is a don't-care.
        """
        result = TRUE
        for value, literal in zip(pattern, literals, strict=True):
            if value in "01":
                result = self.add_and(result, literal ^ (value == "0"))
        return result

    def add_truth_table(self, truth_table: int, literals: Sequence[int]) -> int:
        """Return the literal of a function of `literals`, by Shannon expansion.

        Args:
            truth_table: Bit u is the function's value where literal k equals bit k of u.
            literals: The function's arguments.
        """
        table_size = 1 << len(literals)
        if (truth_table := truth_table & (1 << table_size) - 1).bit_count() in (0, table_size):
            return truth_table & 1
        high = self.add_truth_table(truth_table >> table_size // 2, literals[:-1])
        low = self.add_truth_table(truth_table, literals[:-1])
        return self.add_mux(literals[-1], high, low)

    def add_subcircuit(
        self, gates: IntArray, outputs: IntArray, input_literals: Sequence[int]
    ) -> list[int]:
        """Instantiate another circuit.

        Args:
            gates: Its gates, as in `Circuit`.
            outputs: Its output literals, in its own numbering.
            input_literals: The literal in this builder that drives each of its inputs.

        Returns:
            The literal in this builder of each of its outputs.
        """
        node_literals = [FALSE, *input_literals]
        for left, right in gates.tolist():
            node_literals.append(
                self.add_and(
                    node_literals[left >> 1] ^ left & 1, node_literals[right >> 1] ^ right & 1
                )
            )
        return [node_literals[literal >> 1] ^ literal & 1 for literal in outputs.tolist()]

    def build_circuit(
        self,
        input_names: Sequence[str],
        output_names: Sequence[str],
        output_literals: Sequence[int],
    ) -> Circuit:
        """Return a circuit with these ports, and only the gates that `output_literals` need."""
        gates, roots = remove_dead_gates(
            self.n, self.get_gates(), np.array(output_literals, np.int64)
        )
        return Circuit(tuple(input_names), tuple(output_names), gates, roots)

    def get_gates(self) -> IntArray:
        """Return all gates as literal pairs, of shape (gates, 2)."""
        return np.fromiter(chain.from_iterable(self._gates), np.int64).reshape(-1, 2)
