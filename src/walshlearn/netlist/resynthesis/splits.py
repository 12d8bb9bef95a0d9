"""Choice of the signal on which to decompose an incompletely specified function.

The sample holds base vectors and all their neighbors at Hamming distance 1. An *edge* is a base
vector and one neighbor, of which one is in the on-set and the other in the off-set. A function is
simple if it has few edges, along few inputs. So the cost of a set of edges is the length of a code
for the input of each, and the best split is the one that lowers this cost most.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray, WordArray, compile_kernel
from walshlearn.bits.simd import popcount_word


class SplitKind(IntEnum):
    """How a function f is composed of a divisor literal d and the simpler functions g and h."""

    EQUAL = 0
    """f = d"""
    OR = 1
    """f = d | g"""
    XOR = 2
    """f = d ^ g"""
    UNATE = 3
    """f = g | d & h"""
    MUX = 4
    """f = d ? h : g"""
    TERM = 5
    """f = d & h | g, where d is an input, and h is found first"""
    PAIR = 6
    """f = d & e | g, where e is another divisor literal"""


@dataclass(frozen=True)
class Split:
    """A decomposition that fits the sample.

    Attributes:
        kind: The form.
        divisor: Twice the index of the divisor, plus one if d is its complement.
        is_complemented: Whether the form gives the complement of f.
        term_size: For a TERM, the estimated number of inputs of d & h.
        partner: For a PAIR, e, numbered as `divisor` is.
    """

    kind: SplitKind
    divisor: int
    is_complemented: bool
    term_size: float = 0.0
    partner: int = 0


@dataclass(frozen=True, kw_only=True)
class SplitConfig:
    """The weights of the heuristic.

    Attributes:
        gain_factors: By `SplitKind`, from EQUAL to MUX. They favor forms that duplicate less.
        edge_cost: The cost of an edge, besides the code for its input.
        purity_weight: Of the entropy of the vectors' labels. It decides where a thin care set
            has no edges.
        foreign_factor: Of the gain of a divisor that depends on an input without edges.
        term_sample_penalty: A term that k vectors show counts as `1 + term_sample_penalty / k`
            times its observed size.
        max_trivial_term_size: A term up to this size goes before any other unate split.
    """

    gain_factors: tuple[float, ...] = (0.0, 3.0, 2.5, 1.5, 1.0)
    edge_cost: float = 1.0
    purity_weight: float = 0.02
    foreign_factor: float = 0.01
    term_sample_penalty: float = 10.0
    max_trivial_term_size: float = 3.0


_CONFIG = SplitConfig()


def propose_splits(
    divisors: WordArray, on_set: WordArray, off_set: WordArray, max_terms: int
) -> Iterator[Split]:
    """Yield up to `max_terms` splits of the kind TERM, and then the best of another kind.

    Args:
        divisors: Shape (divisors, 1 + inputs, words): each signal on the base vectors, and then on
            their neighbors along each input. The first divisors are the inputs.
        on_set: Shape (1 + inputs, words): where the function must be 1. It is not empty.
        off_set: Likewise, where it must be 0.
        max_terms: No term is yielded if another split removes inputs without duplicating logic.
    """
    edge_counts, directions, idle_counts, vector_counts = _count_edges(divisors, on_set, off_set)
    totals = np.bitwise_count([on_set, off_set]).sum(axis=(1, 2), dtype=np.int64)
    # The axes are the divisor, its value, and the on-set or off-set.
    label_counts = np.stack([totals - vector_counts, vector_counts], axis=1)
    is_empty = label_counts == 0
    if (is_equal := is_empty[:, ::-1, 1] & is_empty[:, :, 0]).any():
        yield Split(SplitKind.EQUAL, int(is_equal.argmax()), False)
        return
    is_rising, is_falling = (directions > 0).T
    kinds = np.select(
        [is_empty.any(axis=(1, 2)), is_rising != is_falling, is_rising & ~idle_counts.any(axis=1)],
        [SplitKind.OR, SplitKind.UNATE, SplitKind.XOR],
        SplitKind.MUX,
    )
    edges = on_set[:1] & off_set | off_set[:1] & on_set
    input_edges = np.bitwise_count(edges).sum(axis=1, dtype=np.int64)
    side_costs = _compute_cost(edge_counts, _CONFIG.edge_cost)
    costs = side_costs.sum(axis=1)
    is_xor = kinds == SplitKind.XOR
    costs[is_xor] = _compute_cost(edge_counts[is_xor].sum(axis=1), _CONFIG.edge_cost)
    purities = _compute_cost(totals, 0) - _compute_cost(label_counts, 0).sum(axis=1)
    gains = _compute_cost(input_edges, _CONFIG.edge_cost) - costs + _CONFIG.purity_weight * purities
    is_foreign = idle_counts[:, input_edges == 0].any(axis=1)
    gains *= np.take(_CONFIG.gain_factors, kinds) * np.where(is_foreign, _CONFIG.foreign_factor, 1)

    is_candidate = label_counts.any(axis=2).all(axis=1)
    removed_counts = np.count_nonzero(input_edges) - edge_counts.any(axis=1).sum(axis=1)
    removed_counts[is_foreign | ~is_candidate] = 0
    is_module = (kinds == SplitKind.UNATE) & (removed_counts > 1)
    is_module[: len(on_set) - 1] = False
    if (is_free := (kinds <= SplitKind.XOR) & (removed_counts > 0)).any():
        is_candidate = is_free
    else:
        indices = np.flatnonzero((kinds == SplitKind.UNATE) & (removed_counts > 0))
        indices = indices[np.argsort(-gains[indices], kind="stable")]
        for is_complemented, sets in ((False, (on_set, off_set)), (True, (off_set, on_set))):
            literals = 2 * indices + (is_rising[indices] == is_complemented)
            divisor, partner = _find_pair(divisors, *sets, literals)
            if partner >= 0:
                yield Split(SplitKind.PAIR, divisor, is_complemented, partner=partner)
                return
        terms = _list_terms(on_set, off_set, is_rising, is_falling)[:max_terms]
        if is_module.any():
            is_candidate = is_module
            terms = [term for term in terms if term.term_size <= _CONFIG.max_trivial_term_size]
        yield from terms

    index = int(np.where(is_candidate, gains, -math.inf).argmax())
    kind = SplitKind(kinds[index])
    if kind is SplitKind.OR:
        value, label = np.argwhere(is_empty[index])[0].tolist()
        yield Split(kind, 2 * index + 1 - value, label == 0)
    else:
        # g is the simpler side, so that h can reuse it.
        sizes = np.count_nonzero(edge_counts[index], axis=1)
        value = int((sizes[1], side_costs[index, 1]) > (sizes[0], side_costs[index, 0]))
        is_complemented = kind is SplitKind.UNATE and bool(is_rising[index]) != value
        yield Split(kind, 2 * index + 1 - value, is_complemented)


def _list_terms(
    on_set: WordArray, off_set: WordArray, is_rising: BoolArray, is_falling: BoolArray
) -> list[Split]:
    """Return the terms of the unate inputs, smallest first.

    Where the term of one input alone makes a function 1, its other inputs decide the function too.
    """
    terms = []
    for is_complemented, edges in (
        (False, on_set[0] & off_set[1:]),
        (True, off_set[0] & on_set[1:]),
    ):
        is_unate = (is_rising != is_falling)[: len(edges)]
        for index in np.flatnonzero(is_unate & edges.any(axis=1)).tolist():
            counts = np.bitwise_count(edges[index] & edges).sum(axis=1)
            # An input that was seen once stands for another that was missed.
            size = np.count_nonzero(counts) + np.count_nonzero(counts == 1)
            size *= 1 + _CONFIG.term_sample_penalty / counts[index]
            divisor = 2 * index + (bool(is_rising[index]) == is_complemented)
            terms.append(Split(SplitKind.TERM, divisor, is_complemented, float(size)))
    return sorted(terms, key=lambda term: term.term_size)


def _compute_cost(counts: IntArray, item_cost: float) -> FloatArray:
    """Return the code length of items with the histograms on the last axis of `counts`."""
    totals = counts.sum(axis=-1)
    costs: FloatArray = totals * (np.log(np.maximum(totals, 1)) + item_cost)
    return costs - (counts * np.log(np.maximum(counts, 1))).sum(axis=-1)


@compile_kernel
def _count_edges(
    divisors: WordArray, on_set: WordArray, off_set: WordArray
) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """Compare each divisor with the function.

    Returns:
        Shape (divisors, 2, 1 + inputs): the edges with the divisor 0, or 1, at both ends.
        Shape (divisors, 2): the edges on which it changes with the function, and against it.
        Shape (divisors, 1 + inputs): the neighbors in the care set between which it changes alone.
        Shape (divisors, 2): the vectors of the on-set, and of the off-set, on which it is 1.
    """
    divisor_count, block_count, word_count = divisors.shape
    edge_counts = np.zeros((divisor_count, 2, block_count), np.int64)
    directions = np.zeros((divisor_count, 2), np.int64)
    idle_counts = np.zeros((divisor_count, block_count), np.int64)
    vector_counts = np.zeros((divisor_count, 2), np.int64)
    ups = off_set[0] & on_set
    downs = on_set[0] & off_set
    same = on_set[0] & on_set | off_set[0] & off_set
    for index in range(divisor_count):
        for block in range(block_count):
            # Local sums let the loop be vectorized.
            lows = highs = rises = falls = idles = ones = zeros = 0
            for word in range(word_count):
                base = divisors[index, 0, word]
                value = divisors[index, block, word]
                up = ups[block, word]
                down = downs[block, word]
                lows += popcount_word((up | down) & ~(base | value))
                highs += popcount_word((up | down) & base & value)
                rises += popcount_word((base ^ value) & (up & value | down & base))
                falls += popcount_word((base ^ value) & (up & base | down & value))
                idles += popcount_word((base ^ value) & same[block, word])
                ones += popcount_word(value & on_set[block, word])
                zeros += popcount_word(value & off_set[block, word])
            edge_counts[index, 0, block] = lows
            edge_counts[index, 1, block] = highs
            directions[index, 0] += rises
            directions[index, 1] += falls
            idle_counts[index, block] = idles
            vector_counts[index, 0] += ones
            vector_counts[index, 1] += zeros
    return edge_counts, directions, idle_counts, vector_counts


@compile_kernel
def _find_pair(
    divisors: WordArray, on_set: WordArray, off_set: WordArray, literals: IntArray
) -> tuple[int, int]:
    """Return the first d of `literals` that has a partner e, and e, or else (-1, -1).

    d & e is 0 on `off_set`, and 1 wherever d alone makes the function 1.
    """
    divisor_count, block_count, word_count = divisors.shape
    for literal in literals:
        first = divisors[literal >> 1] ^ np.uint64(-(literal & 1))
        for partner in range(2 * divisor_count):
            complement = np.uint64(-(partner & 1))
            violations = np.uint64(0)
            for block in range(block_count):
                for word in range(word_count):
                    base = divisors[partner >> 1, 0, word] ^ complement
                    value = divisors[partner >> 1, block, word] ^ complement
                    changed = first[0, word] ^ first[block, word]
                    violations |= first[block, word] & value & off_set[block, word]
                    violations |= changed & on_set[0, word] & off_set[block, word] & ~base
                    violations |= changed & off_set[0, word] & on_set[block, word] & ~value
                if violations:
                    break
            if not violations:
                return literal, partner
    return -1, -1
