"""BDD operations with a step budget, and the BDD of one circuit output."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.simulation import remove_dead_gates
from walshlearn.logic.bdd.reduced import ReducedBdd
from walshlearn.logic.circuit import FALSE, TRUE, Circuit
from walshlearn.logic.recovery.covers import get_variable_table

type Function = int
"""Twice a node's index, plus 1 if complemented. It is even where the all-zero input gives 0."""

_STEPS_PER_GATE = 8
"""The cost of traversing and measuring a cone, in BDD steps."""


class StepLimitError(Exception):
    """A BDD operation exceeded the manager's step budget."""


class BddManager(ReducedBdd):
    """BDDs whose level k tests input `input_indices[k]`.

    Attributes:
        remaining_steps: Node visits left. Every operation raises StepLimitError below 0.
    """

    def __init__(self, input_indices: list[int], max_steps: int) -> None:
        level_count = len(input_indices)
        super().__init__(np.zeros((level_count, 2), np.int32), np.arange(level_count + 1))
        self.input_indices = input_indices
        self.remaining_steps = max_steps
        self._conjunctions: dict[tuple[Function, Function], Function] = {}
        self._supports = {FALSE: 0}

    def charge_steps(self, step_count: int) -> None:
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise StepLimitError

    def split_node(self, function: Function) -> tuple[int, Function, Function]:
        self.charge_steps(1)
        return super().get_cofactors(function)

    def get_variable(self, level: int) -> Function:
        return self.make_node(level, FALSE, TRUE)

    def apply_and(self, left: Function, right: Function) -> Function:
        if left > right:
            left, right = right, left
        if left <= TRUE or left ^ right <= 1:
            return right if left in (TRUE, right) else FALSE
        if (left, right) not in self._conjunctions:
            left_level, left_low, left_high = self.split_node(left)
            right_level, right_low, right_high = self.split_node(right)
            if left_level > right_level:
                left_low = left_high = left
            elif right_level > left_level:
                right_low = right_high = right
            low = self.apply_and(left_low, right_low)
            high = self.apply_and(left_high, right_high)
            self._conjunctions[left, right] = self.make_node(
                min(left_level, right_level), low, high
            )
        return self._conjunctions[left, right]

    def apply_mux(self, condition: Function, if_true: Function, if_false: Function) -> Function:
        not_high = self.apply_and(condition, if_true) ^ 1
        not_low = self.apply_and(condition ^ 1, if_false) ^ 1
        return self.apply_and(not_high, not_low) ^ 1

    def compute_cofactor(self, function: Function, values: Mapping[int, int]) -> Function:
        """Return `function` with the variable of each level in `values` set to its value."""
        literals = sum(1 << 2 * level + value for level, value in values.items())
        return self.restrict_and_replace(function, literals, {})

    def get_support(self, function: Function) -> int:
        """Return the levels on which `function` depends, as a bit mask."""
        function &= ~1
        if function not in self._supports:
            level, low, high = self.split_node(function)
            self._supports[function] = 1 << level | self.get_support(low) | self.get_support(high)
        return self._supports[function]

    def list_nodes(self, function: Function) -> list[tuple[Function, int, Function, Function]]:
        """Return (node, level, low, high) for the nodes of `function`, children first."""
        nodes = {}
        pending = [function & ~1]
        while pending:
            if (node := pending.pop()) and node not in nodes:
                level, low, high = self.split_node(node)
                nodes[node] = (node, level, low, high)
                pending += (low, high & ~1)
        return sorted(nodes.values())

    def find_difference(self, left: Function, right: Function) -> dict[int, int]:
        """Return values, by level, under which two unequal functions are opposite constants."""
        values = {}
        while left > TRUE or right > TRUE:
            splits = [self.split_node(left), self.split_node(right)]
            level = min(splits)[0]
            lows, highs = zip(
                *(
                    (low, high) if top == level else (function, function)
                    for function, (top, low, high) in zip((left, right), splits, strict=True)
                ),
                strict=True,
            )
            values[level] = int(lows[0] == lows[1])
            left, right = highs if values[level] else lows
        return values


@dataclass(frozen=True)
class _Cone:
    """The logic of one output.

    Attributes:
        root: The output's AIG literal.
        fanins: The two literals of each AND node, in topological order.
        input_indices: The inputs that it reads, in depth-first order.
    """

    root: int
    fanins: dict[int, list[int]]
    input_indices: list[int]


def select_outputs(circuit: Circuit, output_indices: Sequence[int]) -> Circuit:
    """Return the circuit of these outputs, without the gates that they do not need."""
    outputs = circuit.outputs[list(output_indices)]
    names = tuple(circuit.output_names[index] for index in output_indices)
    return Circuit(
        circuit.input_names, names, *remove_dead_gates(circuit.n, circuit.gates, outputs)
    )


def _traverse_cone(circuit: Circuit) -> _Cone:
    root = int(circuit.outputs[0])
    fanins = dict(enumerate(circuit.gates.tolist(), circuit.n + 1))
    visited = {0}
    input_indices = []
    pending = [root >> 1]
    while pending:
        if (node := pending.pop()) not in visited:
            visited.add(node)
            if node in fanins:
                pending += (max(fanins[node]) >> 1, min(fanins[node]) >> 1)
            else:
                input_indices.append(node - 1)
    return _Cone(root, fanins, input_indices)


def build_bdd(circuit: Circuit, max_steps: int, max_inputs: int) -> tuple[BddManager, Function]:
    """Return a manager with `max_steps` less those spent, and the function of `circuit`.

    Args:
        circuit: A result of `select_outputs`.
        max_steps: The step budget.
        max_inputs: Limit on the inputs that `circuit` reads, which bounds the recursion depth.

    Raises:
        StepLimitError: The circuit is too large, or each of two variable orders needs more than
            a third of `max_steps`.
    """
    max_steps -= _STEPS_PER_GATE * len(circuit.gates)
    if max_steps < 0 or len((cone := _traverse_cone(circuit)).input_indices) > max_inputs:
        raise StepLimitError
    step_share = max_steps // 3
    try:
        manager = BddManager(cone.input_indices, step_share)
        function = _apply_gates(manager, cone)
        manager.remaining_steps += max_steps - step_share
    except StepLimitError:
        manager = BddManager(_sort_by_depth(cone), step_share)
        function = _apply_gates(manager, cone)
        manager.remaining_steps += max_steps - 2 * step_share
    return manager, function


def _sort_by_depth(cone: _Cone) -> list[int]:
    """Order inputs by their longest path to the output, as in a network of multiplexers."""
    depths = {cone.root >> 1: 0}
    for node, literals in reversed(cone.fanins.items()):
        for literal in literals:
            depths[literal >> 1] = max(depths.get(literal >> 1, 0), depths[node] + 1)
    return sorted(cone.input_indices, key=lambda index: depths[index + 1])


def _apply_gates(manager: BddManager, cone: _Cone) -> Function:
    functions = {0: FALSE}
    for level, index in enumerate(manager.input_indices):
        functions[index + 1] = manager.get_variable(level)
    for node, (left, right) in cone.fanins.items():
        functions[node] = manager.apply_and(
            functions[left >> 1] ^ left & 1, functions[right >> 1] ^ right & 1
        )
    return functions[cone.root >> 1] ^ cone.root & 1


def compute_truth_table(manager: BddManager, function: Function, levels: Iterable[int]) -> int:
    """Return the truth table of `function`, whose variable k is the k-th of `levels`."""
    positions = {level: position for position, level in enumerate(levels)}
    all_ones = (1 << (1 << len(positions))) - 1
    tables = {FALSE: 0, TRUE: all_ones}
    for node, level, low, high in manager.list_nodes(function):
        variable = get_variable_table(positions[level], len(positions))
        tables[node] = variable & tables[high] | ~variable & tables[low]
        tables[node ^ 1] = tables[node] ^ all_ones
    return tables[function]
