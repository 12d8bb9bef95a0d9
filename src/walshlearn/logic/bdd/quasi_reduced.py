"""Quasi-reduced ordered BDDs, in which every path has a node at every level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray, compile_kernel
from walshlearn.bits.sampling import advance_rng_state
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.bdd.decomposition import decompose_bdd
from walshlearn.logic.bdd.sifting import SIFTING_CONFIG, NodeArray, merge_trees, sift_variables
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import CubeMatrix, create_universal_cubes


@dataclass(frozen=True)
class QuasiReducedBdd:
    """An ordered BDD with no equal nodes in a level. Node 0 is the root.

    A constant function also has one level.

    Attributes:
        n: The number of inputs.
        order: The index of the input that each level tests.
        children: Shape (nodes, 2): each node's low and high child, as indices within the next
            level. In the last level they are the output values.
        level_offsets: Level i has the nodes `level_offsets[i]` to `level_offsets[i + 1]`.
    """

    n: int
    order: IntArray
    children: NodeArray
    level_offsets: IntArray
    form = "decision diagram"

    @classmethod
    def from_trees(
        cls, input_count: int, order: IntArray, layers: Sequence[tuple[NodeArray, int]]
    ) -> Self:
        """Build a BDD by merging the equal nodes in layers of complete binary trees.

        Args:
            input_count: The number of inputs.
            order: The index of the input that each level tests.
            layers: Each layer's leaves and depth, from the top. A leaf is the index of a tree in
                the next layer, or an output value in the last layer.
        """
        level_nodes = []
        widths = []
        roots = np.arange(2, dtype=np.int32)
        for leaves, depth in reversed(layers):
            nodes, layer_widths, roots = merge_trees(roots[leaves], depth)
            if depth:
                level_nodes += np.split(nodes, layer_widths.cumsum()[:-1])
            widths += layer_widths.tolist()
        return cls(
            input_count, order, np.concatenate(level_nodes[::-1]), np.cumsum([0, *widths[::-1]])
        )

    @classmethod
    def from_truth_table(cls, input_count: int, input_indices: IntArray, table: BoolArray) -> Self:
        """Build the BDD whose output is `table[u]` where `input_indices[k]` is bit k of u."""
        return cls.from_trees(
            input_count, input_indices[::-1].copy(), [(table.astype(np.int32), len(input_indices))]
        )

    @property
    def node_count(self) -> int:
        return len(self.children)

    @property
    def width(self) -> int:
        """The number of nodes in the widest level."""
        return int(np.diff(self.level_offsets).max())

    @cached_property
    def _node_levels(self) -> IntArray:
        return np.repeat(np.arange(len(self.order)), np.diff(self.level_offsets))

    @cached_property
    def _decision_nodes(self) -> IntArray:
        """The indices of the nodes whose two children differ."""
        return np.flatnonzero(self.children[:, 0] != self.children[:, 1])

    @property
    def decision_count(self) -> int:
        """The number of nodes whose two children differ."""
        return len(self._decision_nodes)

    @property
    def support(self) -> IntArray:
        """The indices of the inputs on which the output depends, in level order."""
        return self.order[np.unique(self._node_levels[self._decision_nodes])]

    def reorder_by_sifting(self) -> Self:
        """Return the same function, in a variable order that sifting has improved."""
        config = SIFTING_CONFIG
        best = self
        for _ in range(config.max_passes):
            widths = np.diff(best.level_offsets)
            order = best.order.copy()
            capacity = config.capacity_factor * best.width + config.capacity_margin
            levels = np.empty((len(order), capacity, 2), np.int32)
            levels[np.arange(levels.shape[1]) < widths[:, None]] = best.children
            sift_variables(levels, widths, order)
            children = levels[np.arange(levels.shape[1]) < widths[:, None]]
            previous = best
            best = type(self)(self.n, order, children, np.append(0, widths.cumsum()))
            if best.decision_count > config.max_size_ratio * previous.decision_count - 1:
                break
        return best

    @cached_property
    def _simulator(self) -> AigSimulator:
        gates, root = _build_multiplexers(self.n, self.order, self.children, self.level_offsets)
        return AigSimulator(self.n, gates, np.array([root]))

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        return self._simulator(inputs)

    def sample_boundary(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        """Return random paths, each through a node whose input then determines the output."""
        cubes = create_universal_cubes(cube_count, self.n)
        if len(self._decision_nodes):
            nodes = np.resize(rng.permutation(self._decision_nodes), cube_count)
            arrays = self.order, self.children, self.level_offsets, self._node_levels
            _sample_paths(*arrays, nodes, rng.integers(1, 2**63, dtype=np.uint64), cubes)
        return cubes

    def emit_nodes(self, builder: AigBuilder) -> int:
        """Add the function to `builder`, and return its output literal."""
        return self.emit_nodes_over(builder, builder.input_literals)

    def emit_nodes_over(self, builder: AigBuilder, input_literals: Sequence[int]) -> int:
        """Do as `emit_nodes` does, with `input_literals[i]` as input i."""
        literals = [input_literals[k] for k in self.order]
        return decompose_bdd(builder, literals, self.children, self.level_offsets)


@compile_kernel
def _build_multiplexers(
    input_count: int, order: IntArray, children: NodeArray, level_offsets: IntArray
) -> tuple[IntArray, int]:
    """Return the AIG gates and output literal of one multiplexer for each decision node."""
    gates = np.empty((3 * len(children), 2), np.int64)
    gate_count = 0
    literals = np.empty(len(children) + 2, np.int64)
    literals[-2] = 0
    literals[-1] = 1
    for level in range(len(order) - 1, -1, -1):
        select = 2 * order[level] + 2
        for node in range(level_offsets[level], level_offsets[level + 1]):
            low = literals[level_offsets[level + 1] + children[node, 0]]
            high = literals[level_offsets[level + 1] + children[node, 1]]
            literals[node] = low
            if low != high:
                first_literal = 2 * (input_count + 1 + gate_count)
                gates[gate_count, 0] = select
                gates[gate_count, 1] = high
                gates[gate_count + 1, 0] = select + 1
                gates[gate_count + 1, 1] = low
                gates[gate_count + 2, 0] = first_literal + 1
                gates[gate_count + 2, 1] = first_literal + 3
                literals[node] = first_literal + 5
                gate_count += 3
    return gates[:gate_count], literals[0]


@compile_kernel
def _sample_paths(
    order: IntArray,
    children: NodeArray,
    level_offsets: IntArray,
    levels: IntArray,
    nodes: IntArray,
    rng_state: Any,
    cubes: CubeMatrix,
) -> None:
    """Write to `cubes[k]` an assignment under which `nodes[k]` determines the output.

    It takes a random path up to the root, then one down that keeps the node's children distinct.
    """
    # The edges into node j are incoming_edges[edge_offsets[j] : edge_offsets[j + 1]], each as
    # 2 * parent + bit.
    edge_offsets = np.zeros(len(children) + 4, np.int64)
    incoming_edges = np.empty(2 * len(children), np.int64)
    for edge in range(len(incoming_edges)):
        edge_offsets[level_offsets[levels[edge // 2] + 1] + children[edge // 2, edge % 2] + 2] += 1
    for node in range(1, len(edge_offsets)):
        edge_offsets[node] += edge_offsets[node - 1]
    for edge in range(len(incoming_edges)):
        child = level_offsets[levels[edge // 2] + 1] + children[edge // 2, edge % 2]
        incoming_edges[edge_offsets[child + 1]] = edge
        edge_offsets[child + 1] += 1
    for cube_index in range(len(nodes)):
        node = decision_node = nodes[cube_index]
        while node:
            rng_state = advance_rng_state(rng_state)
            edge = incoming_edges[
                edge_offsets[node]
                + np.int64(rng_state >> 33) % (edge_offsets[node + 1] - edge_offsets[node])
            ]
            node = edge // 2
            if children[node, 0] != children[node, 1]:
                cubes[cube_index, order[levels[node]]] = edge % 2
        low_node = children[decision_node, 0]
        high_node = children[decision_node, 1]
        for level in range(levels[decision_node] + 1, len(order)):
            left = children[level_offsets[level] + low_node]
            right = children[level_offsets[level] + high_node]
            rng_state = advance_rng_state(rng_state)
            bit = np.int64(rng_state >> 63)
            bit ^= left[bit] == right[bit]
            if left[0] != left[1] or right[0] != right[1]:
                cubes[cube_index, order[level]] = bit
            low_node = left[bit]
            high_node = right[bit]
