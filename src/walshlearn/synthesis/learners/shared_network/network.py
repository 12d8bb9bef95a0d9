"""A mutable network of AND and XOR gates, simulated on examples."""

from collections.abc import Callable
from typing import NamedTuple, Self, cast

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_words
from walshlearn.bits.runtime import (
    BoolArray,
    IntArray,
    WordArray,
    compile_nonallocating_kernel,
    register_jitable,
)
from walshlearn.bits.sampling import advance_rng_state
from walshlearn.bits.simd import popcount_word
from walshlearn.synthesis.learners.shared_network.pointers import pass_as_pointers

to_integer = cast(Callable[[int], int], np.int64)
"""Hides a constant's value from Numba, which would compile its callee again for each one."""


@pass_as_pointers
class Network(NamedTuple):
    """The arrays that kernels share.

    Node 0 is false. The inputs follow, then one buffer for each output, then the gates. A literal
    is twice its node, plus one if it is complemented. A buffer is an AND of two equal fanins.

    Attributes:
        first_output: The node of the first output buffer.
        first_gate: The first node after the buffers.
        capacity: The number of nodes.
        word_count: The length of each mask of examples.
        has_errors: False promises that all outputs equal `labels`, which makes flips faster.
        fanins: Shape (capacity, 2): each node's literals.
        is_xor: Whether each node is an XOR gate.
        is_divisor: Whether new gates may read each node.
        fanout_counts: The wires that each node drives. A gate with none is dead.
        levels: Each node's depth.
        ages: The sweeps over each gate since a patch. A step's gates inherit the replaced gate's
            age, which is halved if the step saves gates.
        order: All nodes: those outside the flipped signal's fanout cone, those in it, and the free
            ones. The first two parts are in topological order.
        bounds: The ends of those two parts, and the end of a prefix that no edit can reach.
        values: Shape (2 * capacity + 1, words): each node's value on the examples, then scratch.
        flipped_rows: For each node, the row of `values` that it has while the signal is flipped.
        labels: Shape (outputs, words): the expected outputs.
        broken: The examples on which the flip makes a correct output wrong.
        fixed: Those on which it makes a wrong output correct.
        stack: Scratch space for nodes.
        rng_state: One element, the state of `draw_integer`.
    """

    first_output: int
    first_gate: int
    capacity: int
    word_count: int
    has_errors: bool
    fanins: IntArray
    is_xor: BoolArray
    is_divisor: BoolArray
    fanout_counts: IntArray
    levels: IntArray
    ages: IntArray
    order: IntArray
    bounds: IntArray
    values: WordArray
    flipped_rows: IntArray
    labels: WordArray
    broken: WordArray
    fixed: WordArray
    stack: IntArray
    rng_state: WordArray

    @classmethod
    def create_constant(
        cls, rng: np.random.Generator, input_count: int, output_count: int, max_gates: int
    ) -> Self:
        """Return a network of false outputs, with no examples and no input as a divisor."""
        first_gate = 1 + input_count + output_count
        nodes = np.arange(first_gate + max_gates)
        fanout_counts = (nodes < first_gate).astype(np.int64)
        fanout_counts[0] += 2 * output_count
        no_words = np.zeros((0, 0), np.uint64)
        return cls(
            first_output=1 + input_count,
            first_gate=first_gate,
            capacity=len(nodes),
            word_count=0,
            has_errors=True,
            fanins=np.zeros((len(nodes), 2), np.int64),
            is_xor=np.zeros(len(nodes), np.bool_),
            is_divisor=nodes >= first_gate,
            fanout_counts=fanout_counts,
            levels=np.zeros_like(nodes),
            ages=np.zeros_like(nodes),
            order=nodes.copy(),
            bounds=np.array([first_gate, first_gate, 1 + input_count]),
            values=no_words,
            flipped_rows=nodes,
            labels=no_words,
            broken=no_words.ravel(),
            fixed=no_words.ravel(),
            stack=np.zeros(3 * len(nodes), np.int64),
            rng_state=rng.integers(2**63, size=1, dtype=np.uint64),
        )

    def load_examples(self, inputs: BitMatrix, labels: BitMatrix) -> Self:
        """Return this network, simulated on `inputs`, whose rows must fill their words."""
        values = self.values
        if values.shape[1] != inputs.words.shape[1]:
            values = allocate_words(2 * self.capacity + 1, inputs.row_count)
        values[0] = 0
        values[1 : self.first_output] = inputs.words
        broken, fixed = allocate_words(2, inputs.row_count)
        network = self._replace(
            word_count=len(broken), values=values, labels=labels.words, broken=broken, fixed=fixed
        )
        simulate_nodes(network, 0, network.bounds[1])
        return network

    def copy_gates(self) -> Self:
        """Return a network whose gates later edits leave as they are. It needs `load_examples`."""
        return self._replace(
            fanins=self.fanins.copy(),
            is_xor=self.is_xor.copy(),
            fanout_counts=self.fanout_counts.copy(),
            ages=self.ages.copy(),
            order=self.order.copy(),
            bounds=self.bounds.copy(),
        )

    def find_errors(self) -> WordArray:
        """Return for each output the mask of the examples on which it is wrong."""
        return self.values[self.first_output : self.first_gate] ^ self.labels

    def mark_cones(self, outputs: IntArray) -> BoolArray:
        """Return for each node whether one of `outputs` depends on it."""
        is_marked = np.zeros(self.capacity, np.bool_)
        is_marked[self.first_output + outputs] = True
        mark_fanin_cone(self, is_marked)
        return is_marked

    def get_live_gates(self) -> IntArray:
        """Return the gates that some output depends on, in topological order."""
        nodes = self.order[: self.bounds[1]]
        gates: IntArray = nodes[(nodes >= self.first_gate) & (self.fanout_counts[nodes] > 0)]
        return gates


@register_jitable
def draw_integer(rng_state: WordArray, stop: int) -> int:
    """Return a random integer from 0 to `stop` - 1, and advance `rng_state`."""
    rng_state[0] = advance_rng_state(rng_state[0])
    return int(np.int64(rng_state[0] >> np.uint64(33))) * stop >> 31


@register_jitable
def get_complement_mask(literal: int) -> np.uint64:
    return ALL_ONES if literal & 1 else np.uint64(0)


@register_jitable
def get_bit(words: WordArray, row: int, example: int) -> int:
    return int(np.int64(words[row][example >> 6] >> np.uint64(example & 63) & np.uint64(1)))


@register_jitable
def find_set_bit(mask: WordArray, word_count: int, rank: int) -> int:
    """Return the index of the set bit of `mask` that has `rank` set bits before it, or -1."""
    for word in range(word_count):
        bits = mask[word]
        if rank < popcount_word(bits):
            for _ in range(rank):
                bits &= bits - np.uint64(1)
            return int(64 * word + popcount_word(~bits & (bits - np.uint64(1))))
        rank -= popcount_word(bits)
    return -1


@register_jitable
def simulate_gate(network: Network, target: int, left: int, right: int, is_xor: bool) -> None:
    """Write row `target` of `values` from the literals `left` and `right` over its rows."""
    left_mask = get_complement_mask(left)
    right_mask = get_complement_mask(right)
    values = network.values
    result = values[target]
    left_words = values[left >> 1]
    right_words = values[right >> 1]
    if is_xor:
        for word in range(network.word_count):
            result[word] = left_words[word] ^ right_words[word] ^ left_mask ^ right_mask
    else:
        for word in range(network.word_count):
            result[word] = (left_words[word] ^ left_mask) & (right_words[word] ^ right_mask)


@compile_nonallocating_kernel
def simulate_nodes(network: Network, start: int, stop: int) -> None:
    """Update the values of the nodes in `order[start:stop]`."""
    fanins = network.fanins
    for position in range(start, stop):
        node = network.order[position]
        if node >= network.first_output:
            is_xor = network.is_xor[node]
            simulate_gate(network, node, fanins[node][0], fanins[node][1], is_xor)


@compile_nonallocating_kernel
def mark_fanin_cone(network: Network, is_marked: BoolArray) -> None:
    """Mark all transitive fanins of the nodes in `is_marked`."""
    for position in range(network.bounds[1] - 1, network.first_output - 1, -1):
        node = network.order[position]
        if is_marked[node]:
            is_marked[network.fanins[node][0] >> 1] = True
            is_marked[network.fanins[node][1] >> 1] = True
