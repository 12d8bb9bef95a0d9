"""Tests for the logic that rests on the fewest examples.

A *condition* is a gate with one assignment of its two fanins. Its witnesses are the examples that
meet it while an output observes the gate. A condition with few witnesses may be a coincidence.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix
from walshlearn.bits.runtime import (
    IntArray,
    WordArray,
    compile_nonallocating_kernel,
)
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix, create_universal_cubes
from walshlearn.synthesis.learners.shared_network.network import (
    Network,
    draw_integer,
    find_set_bit,
    get_bit,
    to_integer,
)
from walshlearn.synthesis.learners.shared_network.observability import trace_observability
from walshlearn.synthesis.learners.shared_network.pointers import pass_as_pointers


@dataclass(frozen=True, kw_only=True)
class WitnessConfig:
    """The mix of test cubes.

    Attributes:
        gates_per_cube: The random gates whose witnesses are counted, for each cube.
        base_weight: A condition's weight is this plus its witnesses among the newest examples,
        count_offset: divided by this plus all its witnesses.
        overlay_probability: That a cube's free inputs are taken from another cube.
        copy_probabilities: One is drawn for each cube: that a free input is as in the witness.
    """

    gates_per_cube: int = 2
    base_weight: float = 0.1
    count_offset: int = 2
    overlay_probability: float = 0.3
    copy_probabilities: tuple[float, ...] = (0, 0, 0.5, 0.8, 0.95)


GROWTH_TESTS = WitnessConfig()
"""For a network that is still changing: tests near its latest errors."""
FINAL_TESTS = WitnessConfig(base_weight=10, overlay_probability=0, copy_probabilities=(0,))
"""For equivalence queries, which overlay cubes themselves and favor those with many literals."""


class LoadedExamples(NamedTuple):
    """The inputs on which a network is simulated, and a mask of its newest errors among them."""

    inputs: BitMatrix
    newest_mask: WordArray


@pass_as_pointers
class _Justification(NamedTuple):
    """The arrays from which cubes are built. Edge e is fanin e % 2 of node e // 2.

    Attributes:
        masks: The witnesses of each condition.
        conditions: For each cube, its row of `masks`.
        gates: For each cube, the gate of that condition.
        examples: For each cube, a rank among the witnesses, which becomes that witness's index.
        fanout_edges: All edges, sorted by the node that drives them.
        first_edges: For each node, the index of its first edge there.
        visit_stamps: Scratch space, with -1 for each node.
        cubes: Universal cubes, which receive their literals.
    """

    masks: WordArray
    conditions: IntArray
    gates: IntArray
    examples: IntArray
    fanout_edges: IntArray
    first_edges: IntArray
    visit_stamps: IntArray
    cubes: CubeMatrix


def sample_witness_cubes(
    rng: np.random.Generator,
    network: Network,
    examples: LoadedExamples,
    outputs: IntArray,
    cube_count: int,
    config: WitnessConfig,
) -> CubeMatrix:
    """Return cubes that meet rare conditions of `outputs`. `network` is simulated on `examples`."""
    live_gates = network.get_live_gates()
    gates = rng.permutation(live_gates[network.mark_cones(outputs)[live_gates]])
    gates = gates[: config.gates_per_cube * cube_count]
    inputs, newest_mask = examples
    masks = _find_witnesses(network, gates) if len(gates) else network.values[:0]
    counts = np.bitwise_count(masks).sum(axis=1, dtype=np.int64)
    if not counts.any():
        return create_universal_cubes(cube_count, inputs.column_count)
    newest_words = np.flatnonzero(newest_mask)
    newest_counts = np.bitwise_count(masks[:, newest_words] & newest_mask[newest_words]).sum(axis=1)
    weights = (counts > 0) * (config.base_weight + newest_counts) / (counts + config.count_offset)
    conditions = rng.choice(len(weights), cube_count, p=weights / weights.sum())
    nodes = np.append(np.arange(network.first_output, network.first_gate), live_gates)
    sources = network.fanins[nodes].ravel() >> 1
    edges = np.argsort(sources, kind="stable")
    justification = _Justification(
        masks=masks,
        conditions=conditions,
        gates=gates[conditions % len(gates)],
        examples=rng.integers(counts[conditions]),
        fanout_edges=2 * nodes[edges >> 1] + edges % 2,
        first_edges=np.cumsum(np.bincount(sources + 1, minlength=network.capacity + 1)),
        visit_stamps=np.full(network.capacity, -1),
        cubes=create_universal_cubes(cube_count, inputs.column_count),
    )
    _justify_witnesses(network, justification, cube_count)
    cubes = justification.cubes
    if config.overlay_probability:
        is_overlaid = rng.random((cube_count, 1)) < config.overlay_probability
        np.copyto(cubes, rng.permutation(cubes), where=is_overlaid & (cubes == DONT_CARE))
    # A cube from few witnesses lacks literals that the witness itself satisfies.
    copy_probabilities = rng.choice(config.copy_probabilities, cube_count)
    rows = np.flatnonzero(copy_probabilities)
    is_copied = rng.random((len(rows), cubes.shape[1]), np.float32) < copy_probabilities[rows, None]
    cubes[rows] = np.where(is_copied, inputs.unpack_rows(justification.examples[rows]), cubes[rows])
    return cubes


def _find_witnesses(network: Network, gates: IntArray) -> WordArray:
    """Return the witnesses of each condition, with assignment k of gate g in row k * gates + g."""
    is_observed = trace_observability(network)[gates]
    literals = network.fanins[gates].T
    left, right = network.values[literals >> 1] ^ (literals[..., None] % 2 == 1) * ALL_ONES
    left &= is_observed
    not_left = is_observed ^ left
    # No single fanin decides an AND of two false ones.
    neither = not_left & ~right & network.is_xor[gates, None] * ALL_ONES
    return np.concatenate([left & right, not_left & right, left & ~right, neither])


@compile_nonallocating_kernel
def _justify_witnesses(network: Network, job: _Justification, cube_count: int) -> None:
    """Write to each cube the inputs of its witness that make a random output observe its gate."""
    values = network.values
    fanins = network.fanins
    stack = network.stack
    for index in range(cube_count):
        mask = job.masks[job.conditions[index]]
        example = find_set_bit(mask, network.word_count, job.examples[index])
        job.examples[index] = example
        node = job.gates[index]
        stack[0] = fanins[node][0]
        stack[1] = fanins[node][1]
        stack_size = 2
        while node >= network.first_gate:
            first_edge = job.first_edges[node]
            edge_count = job.first_edges[node + 1] - first_edge
            edge = job.fanout_edges[first_edge + draw_integer(network.rng_state, edge_count)]
            gate = edge >> 1
            other = fanins[gate][~edge & 1]
            if gate < network.first_gate:
                break
            is_sensitized = (
                network.is_xor[gate] or get_bit(values, other >> 1, example) != other & 1
            )
            if is_sensitized and get_bit(values, network.capacity + gate, example):
                stack[stack_size] = other
                stack_size += 1
                node = gate
        while stack_size:
            stack_size -= 1
            node = stack[stack_size] >> 1
            if not node or job.visit_stamps[node] == index:
                continue
            job.visit_stamps[node] = index
            value = get_bit(values, node, example)
            if node < network.first_output:
                job.cubes[index][node - 1] = value
                continue
            side = draw_integer(network.rng_state, to_integer(2))
            literal = fanins[node][side]
            needs_both = network.is_xor[node] or value
            is_false = get_bit(values, literal >> 1, example) == literal & 1
            stack[stack_size] = literal
            stack_size += needs_both or is_false
            stack[stack_size] = fanins[node][1 - side]
            stack_size += needs_both or not is_false
