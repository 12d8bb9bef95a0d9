"""BDD construction from membership queries: fix inputs from the top, and merge equal cofactors.

Two cofactors are compared on the distinguishing suffixes, each of which assigns the inputs that are
not yet fixed. The BDD is then correct on every suffix, so adding a counterexample to them corrects
it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits import sampling
from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_words
from walshlearn.bits.runtime import BoolArray, IntArray, WordArray, compile_kernel
from walshlearn.core.tasks import Task
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.synthesis.membership import MembershipOracle


@dataclass(frozen=True, kw_only=True)
class BddConstructionConfig:
    """How many levels one batch of queries resolves.

    Attributes:
        high_cost_batch_rows: The queries that are worth making to save one round trip.
        low_cost_batch_rows: The same, where queries have a low cost.
        min_layer_depth: Lower bound on the levels that one batch resolves.
        max_layer_depth: Upper bound on them.
        enumeration_factor: The remaining levels are enumerated once that takes at most this many
            times the rows of one batch, or of one level.
        max_leaves: Upper bound on the rows of that enumeration.
        max_chunk_rows: Upper bound on the rows in memory at once.
    """

    high_cost_batch_rows: int = 2**9
    low_cost_batch_rows: int = 2**14
    min_layer_depth: int = 2
    max_layer_depth: int = 4
    enumeration_factor: int = 4
    max_leaves: int = 2**24
    max_chunk_rows: int = 2**17


_CONFIG = BddConstructionConfig()
_WORD_LEVELS = 6  # the assignments of this many inputs fill one word
_ByteArray = NDArray[np.uint8]


def build_bdd_from_queries(
    membership: MembershipOracle,
    output_index: int,
    order: IntArray,
    base_input: BoolArray,
    distinguishing_suffixes: BoolArray,
    max_nodes: int,
) -> Task[tuple[QuasiReducedBdd, BoolArray] | None]:
    """Build the BDD of one output, restricted to the inputs in `order`.

    Args:
        membership: Queries the oracle.
        output_index: The output to learn.
        order: The input index of each level.
        base_input: The values of all other inputs, of shape (input_count,).
        distinguishing_suffixes: Shape (suffixes, input_count).
        max_nodes: Upper bound on the BDD's size.

    Returns:
        The BDD and a mask of the suffixes that it needed, or None if it would be too large.
    """
    padded_count = -(-len(distinguishing_suffixes) // 64) * 64
    suffix_words = (
        BitMatrix.from_array(
            distinguishing_suffixes[np.arange(padded_count) % len(distinguishing_suffixes)]
        )
        .words[:, : padded_count // 64]
        .copy()
    )
    prefixes = np.zeros((1, 0), np.bool_)
    layers = []
    is_needed = np.zeros(padded_count, np.bool_)
    node_count = 0
    batch_rows = (
        _CONFIG.low_cost_batch_rows
        if membership.has_low_query_cost
        else _CONFIG.high_cost_batch_rows
    )
    factor = _CONFIG.enumeration_factor
    while (remaining_levels := len(order) - prefixes.shape[1]) > _WORD_LEVELS:
        if 1 << remaining_levels <= max(
            factor * padded_count, factor * batch_rows // len(prefixes)
        ):
            break
        batch_depth = (batch_rows // (len(prefixes) * padded_count)).bit_length() - 1
        depth = min(
            max(batch_depth, _CONFIG.min_layer_depth),
            _CONFIG.max_layer_depth,
            remaining_levels - _WORD_LEVELS,
        )
        prefixes = _extend_prefixes(prefixes, depth)
        table = yield from _query_table(
            membership, output_index, order, base_input, prefixes, suffix_words
        )
        representatives, leaves = _partition_rows(table, is_needed)
        layers.append((leaves, depth))
        prefixes = prefixes[representatives]
        node_count += depth * len(representatives)
        if node_count > max_nodes:
            return None
    if len(prefixes) << remaining_levels > _CONFIG.max_leaves:
        return None
    # The last levels are enumerated. The lowest of them vary within a word.
    word_levels = min(remaining_levels, _WORD_LEVELS)
    suffix_words = np.zeros((membership.input_count, 1), np.uint64)
    suffix_words[order[::-1][:word_levels]] = sampling.enumerate_inputs(word_levels, 64).words[
        :, :1
    ]
    table = yield from _query_table(
        membership,
        output_index,
        order,
        base_input,
        _extend_prefixes(prefixes, remaining_levels - word_levels),
        suffix_words,
    )
    labels = np.unpackbits(table, axis=1, bitorder="little")[:, : 1 << word_levels]
    layers.append((labels.ravel().astype(np.int32), remaining_levels))
    is_used = np.zeros(len(distinguishing_suffixes), np.bool_)
    is_used[np.flatnonzero(is_needed) % len(distinguishing_suffixes)] = True
    bdd = QuasiReducedBdd.from_trees(membership.input_count, order, layers)
    return (bdd, is_used) if bdd.node_count <= max_nodes else None


def _extend_prefixes(prefixes: BoolArray, depth: int) -> BoolArray:
    """Return each of `prefixes` followed by every assignment of `depth` more inputs."""
    extended = np.empty((len(prefixes), 1 << depth, prefixes.shape[1] + depth), np.bool_)
    extended[:, :, : prefixes.shape[1]] = prefixes[:, None]
    extended[:, :, prefixes.shape[1] :] = (
        np.arange(1 << depth)[:, None] >> np.arange(depth)[::-1] & 1
    )
    return extended.reshape(len(prefixes) << depth, -1)


def _query_table(
    membership: MembershipOracle,
    output_index: int,
    order: IntArray,
    base_input: BoolArray,
    prefixes: BoolArray,
    suffix_words: WordArray,
) -> Task[_ByteArray]:
    """Return a table whose row p has the packed outputs for prefix p and each suffix."""
    word_count = suffix_words.shape[1]
    chunks = []
    group_size = max(
        min(membership.context.chunk_size, _CONFIG.max_chunk_rows) // (64 * word_count), 1
    )
    for first_prefix in range(0, len(prefixes), group_size):
        group = prefixes[first_prefix : first_prefix + group_size]
        words = allocate_words(membership.input_count, 64 * word_count * len(group))
        _concatenate_words(order, base_input, group, suffix_words, words)
        inputs = BitMatrix(words, 64 * word_count * len(group))
        labels = yield from membership.query_column(inputs, output_index)
        chunks.append(labels.words[0, : word_count * len(group)])
    return np.concatenate(chunks).reshape(-1, word_count).view(np.uint8)


def _partition_rows(table: _ByteArray, is_needed: BoolArray) -> tuple[IntArray, NDArray[np.int32]]:
    """Group the equal rows of `table`, and mark in `is_needed` suffixes that separate all groups.

    Returns:
        The index of one row in each class, and the class index of each row.
    """
    rows = table.view(f"V{table.shape[1]}").ravel()
    _, representatives, class_indices = np.unique(rows, return_index=True, return_inverse=True)
    # In sorted order, the first bit in which neighbors differ is all that sorting looked at.
    differences = table[representatives[1:]] ^ table[representatives[:-1]]
    byte_indices = (differences != 0).argmax(axis=1)
    is_needed[
        8 * byte_indices + np.frexp(differences[np.arange(len(byte_indices)), byte_indices])[1] - 1
    ] = True
    return representatives, class_indices.astype(np.int32)


@compile_kernel
def _concatenate_words(
    order: IntArray,
    base_input: BoolArray,
    prefixes: BoolArray,
    suffix_words: WordArray,
    words: WordArray,
) -> None:
    """Write every prefix with every suffix to `words`, with other inputs as in `base_input`."""
    word_count = suffix_words.shape[1]
    levels = np.full(len(words), -1)
    for level in range(len(order)):
        levels[order[level]] = level
    for column in range(len(words)):
        target = words[column]
        level = levels[column]
        if level < 0:
            target[:] = ALL_ONES if base_input[column] else np.uint64(0)
        elif level < prefixes.shape[1]:
            for prefix in range(len(prefixes)):
                value = ALL_ONES if prefixes[prefix, level] else np.uint64(0)
                for word in range(word_count):
                    target[np.uint64(prefix * word_count + word)] = value
        else:
            for prefix in range(len(prefixes)):
                for word in range(word_count):
                    target[np.uint64(prefix * word_count + word)] = suffix_words[column, word]
