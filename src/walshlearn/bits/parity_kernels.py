"""The kernels behind `Parities`. Each takes the input words and the arrays of a ParityLayout."""

import numpy as np

from walshlearn.bits.allocation import allocate_aligned, allocate_zeros
from walshlearn.bits.matrix import TILE_WORDS
from walshlearn.bits.runtime import (
    FloatArray,
    IntArray,
    WordArray,
    compile_kernel,
    register_jitable,
)
from walshlearn.bits.simd import (
    broadcast_scalar,
    load_vector,
    popcount_word,
    select_lanes,
    store_vector,
    sum_lanes,
)

_GROUP_SIZE = 256  # parities whose tiles fit in the L1 cache together
ParityLayout = tuple[IntArray, IntArray, IntArray]


@compile_kernel
def compute_layout(masks: WordArray, input_count: int) -> ParityLayout:
    """Convert `masks` to compressed sparse rows.

    Returns:
        `(support, starts, members)`. Term t contains the inputs `support[members[starts[t] :
        starts[t + 1]]]`.
    """
    starts = allocate_zeros(len(masks) + 1, np.int64)
    one = np.uint64(1)
    member_count = 0
    for term in range(len(masks)):
        for word in range(masks.shape[1]):
            member_count += popcount_word(masks[term, word])
    members = allocate_aligned(member_count, np.int64)
    support_indices = allocate_zeros(input_count, np.int64)
    member_count = 0
    for term in range(len(masks)):
        for word in range(masks.shape[1]):
            mask = masks[term, word]
            while mask:
                input_index = 64 * word + popcount_word(~mask & mask - one)
                members[member_count] = input_index
                support_indices[input_index] = 1
                mask = mask & mask - one
                member_count = member_count + 1
        starts[term + 1] = member_count
    support = allocate_aligned(input_count, np.int64)
    support_size = 0
    for input_index in range(input_count):
        if support_indices[input_index]:
            support[support_size] = input_index
            support_indices[input_index] = support_size
            support_size += 1
    for member in range(member_count):
        members[member] = support_indices[members[member]]
    return support[:support_size], starts, members


@register_jitable
def _gather_tile(words: WordArray, word: int, support: IntArray, tile: WordArray) -> None:
    """Copy one tile of each column in `support`, from index `word` on, into `tile`."""
    # Columns are often a power of two apart, and would evict each other from the cache.
    for index in range(len(support)):
        store_vector(
            tile,
            TILE_WORDS * index,
            load_vector(words, support[index] * words.shape[1] + word, TILE_WORDS),
        )


@register_jitable
def _compute_parity(tile: WordArray, starts: IntArray, members: IntArray, term: int) -> object:
    """Return the XOR of the columns of `tile` that `term` contains, as a vector."""
    parity = broadcast_scalar(np.uint64(0), TILE_WORDS)
    for member in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
        parity = parity ^ load_vector(tile, TILE_WORDS * members[member], TILE_WORDS)
    return parity


@compile_kernel
def compute_parity_words(
    words: WordArray,
    support: IntArray,
    starts: IntArray,
    members: IntArray,
    parity_words: WordArray,
    start: int,
    stop: int,
) -> None:
    """Write each term's parity bits to `parity_words[:, start:stop]`."""
    tile = allocate_aligned(TILE_WORDS * len(support), np.uint64)
    for word in range(start, stop, TILE_WORDS):
        _gather_tile(words, word, support, tile)
        for term in range(len(parity_words)):
            store_vector(
                parity_words,
                term * parity_words.shape[1] + word,
                _compute_parity(tile, starts, members, term),
            )


@compile_kernel
def evaluate_weighted_sum(
    words: WordArray,
    support: IntArray,
    starts: IntArray,
    members: IntArray,
    weights: FloatArray,
    sums: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the weighted sum of the terms to `sums`, for the rows in words `start` to `stop`."""
    tile = allocate_aligned(TILE_WORDS * len(support), np.uint64)
    parities = allocate_aligned(TILE_WORDS * _GROUP_SIZE, np.uint64)
    weight_sum = 0.0
    for weight in weights:
        weight_sum += weight
    for word in range(start, stop, TILE_WORDS):
        _gather_tile(words, word, support, tile)
        for first_term in range(0, max(len(weights), 1), _GROUP_SIZE):
            group = weights[first_term : first_term + _GROUP_SIZE]
            for term in range(len(group)):
                store_vector(
                    parities,
                    TILE_WORDS * term,
                    _compute_parity(tile, starts, members, first_term + term),
                )
            for lane in range(TILE_WORDS):
                odd_sum = broadcast_scalar(0.0, 64)
                lanes = parities[lane:]
                for term in range(len(group)):
                    odd_sum = select_lanes(
                        lanes[np.uint64(TILE_WORDS * term)],
                        odd_sum + broadcast_scalar(group[term], 64),
                        odd_sum,
                    )
                offset = 64 * (word + lane)
                previous_sums = (
                    load_vector(sums, offset, 64)
                    if first_term
                    else broadcast_scalar(weight_sum, 64)
                )
                store_vector(sums, offset, previous_sums - (odd_sum + odd_sum))


@compile_kernel
def correlate_values(
    words: WordArray,
    support: IntArray,
    starts: IntArray,
    members: IntArray,
    values: FloatArray,
    start: int,
    stop: int,
) -> FloatArray:
    """Return each term's correlation with `values`, over the rows in words `start` to `stop`."""
    tile = allocate_aligned(TILE_WORDS * len(support), np.uint64)
    parity = allocate_aligned(TILE_WORDS, np.uint64)
    tile_values = allocate_aligned(64 * TILE_WORDS, np.float64)
    sums = allocate_zeros(len(starts) - 1, np.float64)
    for word in range(start, stop, TILE_WORDS):
        _gather_tile(words, word, support, tile)
        remaining_values = values[64 * word :]
        for row in range(64 * TILE_WORDS):
            tile_values[row] = remaining_values[row] if row < len(remaining_values) else 0.0
        lane_totals = broadcast_scalar(0.0, 64)
        for lane in range(TILE_WORDS):
            lane_totals = lane_totals + load_vector(tile_values, 64 * lane, 64)
        tile_total = sum_lanes(lane_totals)
        for term in range(len(sums)):
            store_vector(parity, 0, _compute_parity(tile, starts, members, term))
            odd_sum = broadcast_scalar(0.0, 64)
            for lane in range(TILE_WORDS):
                odd_sum = select_lanes(
                    parity[lane], odd_sum + load_vector(tile_values, 64 * lane, 64), odd_sum
                )
            sums[term] += tile_total - 2 * sum_lanes(odd_sum)
    return sums
