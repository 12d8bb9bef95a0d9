"""Outputs that are constants, literals or gates of two inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId
from walshlearn.structure.queries import Bools, Examples

_MAX_IMPLIED_LITERALS = 12
"""An output that implies more literals is too rarely active to identify a gate."""


@dataclass(frozen=True)
class Gate:
    """A function of at most two inputs.

    Attributes:
        inputs: Input indices, in ascending order.
        table: Truth table. Bit i of the row number is the value of `inputs[i]`.
    """

    inputs: tuple[int, ...]
    table: tuple[bool, ...]

    @classmethod
    def from_literal(cls, index: int, is_inverted: bool) -> Gate:
        return cls((index,), (is_inverted, not is_inverted))

    def __invert__(self) -> Gate:
        return Gate(self.inputs, tuple(not value for value in self.table))

    def predict_output(self, inputs: Bools) -> Bools:
        rows = np.zeros(len(inputs), np.uint8)
        for position, index in enumerate(self.inputs):
            rows |= inputs[:, index].astype(np.uint8) << position
        return np.array(self.table)[rows]

    def emit_node(self, graph: ExpressionGraph, operand_ranks: Mapping[int, int]) -> NodeId:
        """Return the gate's node, with operands in the order of `operand_ranks`."""
        if not self.inputs:
            return graph.add_constant(self.table[0])
        one_count = sum(self.table)
        order = sorted(self.inputs, key=lambda index: operand_ranks.get(index, -1))
        if 2 * one_count == len(self.table):
            parity = graph.add_xor(*order)
            return graph.add_not(parity) if self.table[0] else parity
        row = self.table.index(one_count == 1)
        is_and = row != 0
        literals = [
            index if (row >> self.inputs.index(index) & 1) == is_and else graph.add_not(index)
            for index in order
        ]
        node = graph.add_and(*literals) if is_and else graph.add_or(*literals)
        return node if is_and == (one_count == 1) else graph.add_not(node)


def fit_gates(examples: Examples, output_indices: Iterable[int]) -> dict[int, Gate]:
    """Return the simplest gate for each of `output_indices` that has one on all `examples`."""
    all_rows = (1 << len(examples.inputs)) - 1
    literals = {
        column ^ (all_rows if is_inverted else 0): (index, is_inverted)
        for index, column in enumerate(pack_vectors(examples.inputs.T))
        for is_inverted in (False, True)
        if 0 < column < all_rows
    }
    indices = list(output_indices)
    columns = pack_vectors(examples.outputs[:, indices].T)
    gates = (_fit_gate(column, literals, all_rows) for column in columns)
    return {index: gate for index, gate in zip(indices, gates, strict=True) if gate}


def _fit_gate(column: int, literals: dict[int, tuple[int, bool]], all_rows: int) -> Gate | None:
    if column in (0, all_rows):
        return Gate((), (column != 0,))
    if column in literals:
        return Gate.from_literal(*literals[column])
    for literal, (first, is_inverted) in literals.items():
        if not is_inverted and (second := literals.get(literal ^ column)):
            offset = second[1]
            return Gate((first, second[0]), (offset, not offset, not offset, offset))
    for is_complement, ones in enumerate((column, column ^ all_rows)):
        implied = [literal for literal in literals if literal & ones == ones]
        if len(implied) > _MAX_IMPLIED_LITERALS:
            continue
        for left, right in combinations(implied, 2):
            if left & right == ones:
                low, high = sorted((literals[left], literals[right]))
                active_row = (not low[1]) + 2 * (not high[1])
                table = tuple((row == active_row) != is_complement for row in range(4))
                return Gate((low[0], high[0]), table)
    return None
