"""Patches: a cube of existing signals that corrects errors at one wire, and causes none."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import IntArray, WordArray
from walshlearn.logic.circuit import TRUE
from walshlearn.logic.cubes import DONT_CARE
from walshlearn.synthesis.cube_growth import grow_cube
from walshlearn.synthesis.learners.shared_network.edits import (
    ALL_FANOUTS,
    add_gate,
    flip_signal,
    replace_signal,
)
from walshlearn.synthesis.learners.shared_network.network import Network


@dataclass(frozen=True, kw_only=True)
class PatchConfig:
    """The effort for one patch.

    Attributes:
        max_simulated_wires: The wires that are flipped, to see which errors they can correct.
        max_cubes: The most promising of those, for which a cube is grown.
        min_xor_gain: An XOR is tried if it can correct this multiple of what an AND or OR can.
        base_cost: Added to a patch's gates, when patches are compared by corrections per gate.
    """

    max_simulated_wires: int = 24
    max_cubes: int = 6
    min_xor_gain: float = 1.5
    base_cost: float = 0.5


_CONFIG = PatchConfig()
_NO_COLUMNS = np.zeros(0, np.int64)


@dataclass(frozen=True, kw_only=True)
class _Site:
    """A wire from `node` to `consumer`, and what a cube that flips it must do.

    Attributes:
        is_xor: Whether the cube flips both values of `node`, or only its value on the example.
        divisors: The nodes that the cube may test.
        positives: The examples that the flip corrects.
        positive_count: Their number.
        negatives: The examples on which it causes an error.
    """

    node: int
    consumer: int
    is_xor: bool
    divisors: IntArray
    positives: WordArray
    positive_count: int
    negatives: WordArray


def patch_error(rng: np.random.Generator, network: Network, output: int, example: int) -> bool:
    """Correct `output` on `example`, and on as many other examples for each new gate as possible.

    Returns:
        False if the network is full, or if an example with equal inputs has the other label.
    """

    def estimate_promise(site: _Site) -> float:
        imbalance = _count_examples(site.negatives) / site.positive_count
        return float(site.positive_count / np.log(2 + imbalance) * (1 + rng.random()))

    sites = sorted(_generate_sites(rng, network, output, example), key=estimate_promise)
    node_values = network.values[: network.capacity]
    best: tuple[_Site, IntArray] | None = None
    max_score = 0.0
    for site in sites[::-1][: _CONFIG.max_cubes]:
        if site.positive_count <= max_score:
            continue
        cube, cover = grow_cube(
            node_values, site.divisors, site.positives, site.negatives, example, _NO_COLUMNS
        )
        nodes = np.flatnonzero(cube != DONT_CARE)
        cost = len(nodes) + site.is_xor + _CONFIG.base_cost
        score = _count_examples(cover & site.positives) / cost
        if score > max_score and not (cover & site.negatives).any():
            best = site, 2 * nodes + 1 - cube[nodes]
            max_score = score
    return best is not None and _apply_patch(network, *best, example)


def _apply_patch(network: Network, site: _Site, literals: IntArray, example: int) -> bool:
    flip_signal(network, site.node, site.consumer)
    if network.bounds[1] + len(literals) >= network.capacity:
        return False
    cube, *other_literals = literals.tolist() or [TRUE]
    for literal in other_literals:
        cube = add_gate(network, cube, literal, False, 0)
    if site.is_xor:
        result = add_gate(network, 2 * site.node, cube, True, 0)
    else:
        is_false = 1 - _get_example_bit(network.values[site.node], example)
        result = add_gate(network, 2 * site.node + is_false, cube ^ 1, False, 0) ^ is_false
    replace_signal(network, site.node, site.consumer, result)
    return True


def _generate_sites(
    rng: np.random.Generator, network: Network, output: int, example: int
) -> Iterator[_Site]:
    """Yield sites that correct `example`: at the output's own wire, and at some in its cone."""
    own_wire, *wires = _trace_critical_wires(network, network.first_output + output, example)
    wire_indices = rng.permutation(len(wires))[: _CONFIG.max_simulated_wires]
    for node, consumer in [own_wire, *(wires[index] for index in wire_indices)]:
        flip_signal(network, node, consumer)
        positives = network.fixed & ~network.broken
        if not _get_example_bit(positives, example):
            continue
        outside_nodes = network.order[: network.bounds[0]]
        divisors = outside_nodes[network.is_divisor[outside_nodes]]
        words = network.values[node]
        has_same_value = words if _get_example_bit(words, example) else ~words
        min_count = 0.0
        for is_xor, mask in ((False, has_same_value), (True, positives | network.broken)):
            if (positive_count := _count_examples(positives & mask)) >= min_count:
                yield _Site(
                    node=node,
                    consumer=consumer,
                    is_xor=is_xor,
                    divisors=divisors,
                    positives=positives & mask,
                    positive_count=positive_count,
                    negatives=network.broken & mask,
                )
            min_count = _CONFIG.min_xor_gain * positive_count


def _trace_critical_wires(network: Network, buffer: int, example: int) -> list[tuple[int, int]]:
    """Return the wires, as node and consumer, on paths to `buffer` that `example` sensitizes."""
    wires = [(int(network.fanins[buffer, 0]) >> 1, buffer)]
    visited_gates = set()
    for gate, _ in wires:
        if gate < network.first_gate or gate in visited_gates:
            continue
        visited_gates.add(gate)
        if network.fanout_counts[gate] > 1:
            wires.append((gate, ALL_FANOUTS))
        left, right = network.fanins[gate].tolist()
        for literal, other in ((left, right), (right, left)):
            is_other_true = _get_example_bit(network.values[other >> 1], example) != other & 1
            if is_other_true or network.is_xor[gate]:
                wires.append((literal >> 1, gate))
    return wires


def _get_example_bit(words: WordArray, example: int) -> int:
    return words.item(example >> 6) >> (example & 63) & 1


def _count_examples(mask: WordArray) -> int:
    return int.from_bytes(mask.tobytes()).bit_count()
