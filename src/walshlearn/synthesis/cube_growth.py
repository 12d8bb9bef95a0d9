"""Growing a cube around one example, so that it covers many examples of one class only."""

import math

import numpy as np

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.matrix import ALL_ONES, TILE_WORDS
from walshlearn.bits.runtime import IntArray, WordArray, compile_kernel, register_jitable
from walshlearn.bits.simd import broadcast_scalar, load_vector, popcount_lanes, sum_lanes
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix


@register_jitable
def _count_matches(
    words: WordArray, column: int, flip: np.uint64, mask: WordArray, tiles: IntArray
) -> np.int64:
    """Return how many examples in `mask` agree with the seed in `column`."""
    sums = broadcast_scalar(np.uint64(0), TILE_WORDS)
    flips = broadcast_scalar(flip, TILE_WORDS)
    for offset in tiles:
        sums = sums + popcount_lanes(
            (load_vector(words, column * len(mask) + offset, TILE_WORDS) ^ flips)
            & load_vector(mask, offset, TILE_WORDS)
        )
    return np.int64(sum_lanes(sums))


@register_jitable
def _find_nonzero_tiles(mask: WordArray) -> tuple[IntArray, int]:
    """Return the word offsets of the nonzero tiles of `mask`, and its number of set bits."""
    tiles = allocate_aligned(len(mask) // TILE_WORDS, np.int64)
    tile_count = 0
    bit_count = 0
    for offset in range(0, len(mask), TILE_WORDS):
        tile_popcount = int(
            np.int64(sum_lanes(popcount_lanes(load_vector(mask, offset, TILE_WORDS))))
        )
        tiles[tile_count] = offset
        tile_count += tile_popcount > 0
        bit_count += tile_popcount
    return tiles[:tile_count], bit_count


@compile_kernel
def grow_cube(
    words: WordArray,
    columns: IntArray,
    positive_mask: WordArray,
    negative_mask: WordArray,
    seed: int,
    initial_columns: IntArray,
) -> tuple[CubeMatrix, WordArray]:
    """Grow a large cube that contains the seed and no negative example.

    Literals are added greedily by information gain. Then each redundant one is pruned.

    Args:
        words: The examples, as `BitMatrix.words`.
        columns: The columns that the cube may test.
        positive_mask: The uncovered examples with the seed's label.
        negative_mask: The uncovered examples with the other label.
        seed: The row index of the seed example.
        initial_columns: The columns whose literals are added first.

    Returns:
        The cube, and the mask of the examples in it. That has a negative example only if one equals
        the seed in every column.
    """
    column_count, word_count = words.shape
    flips = allocate_aligned(column_count, np.uint64)
    for column in columns:
        flips[column] = (
            np.uint64(0)
            if words[column, seed >> 6] >> np.uint64(seed & 63) & np.uint64(1)
            else ALL_ONES
        )
    covered_positives = allocate_aligned(word_count, np.uint64)
    covered_negatives = allocate_aligned(word_count, np.uint64)
    cover = allocate_aligned(word_count, np.uint64)
    for word in range(word_count):
        covered_positives[word] = positive_mask[word]
        covered_negatives[word] = negative_mask[word]
        cover[word] = positive_mask[word] | negative_mask[word]
    literal_columns = allocate_aligned(column_count, np.int64)
    literal_count = 0
    while True:
        positive_tiles, positive_count = _find_nonzero_tiles(covered_positives)
        negative_tiles, negative_count = _find_nonzero_tiles(covered_negatives)
        best_column = initial_columns[literal_count] if literal_count < len(initial_columns) else -1
        max_gain = -math.inf
        if negative_count and best_column < 0:
            max_log_ratio = math.log((positive_count + negative_count) / positive_count)
            for column in columns:
                flip = flips[column]
                kept_positives = _count_matches(
                    words, column, flip, covered_positives, positive_tiles
                )
                if kept_positives * max_log_ratio <= max_gain:
                    continue
                kept_negatives = _count_matches(
                    words, column, flip, covered_negatives, negative_tiles
                )
                if kept_negatives < negative_count:
                    precision = kept_positives / (kept_positives + kept_negatives)
                    gain = kept_positives * (math.log(precision) + max_log_ratio)
                    if gain > max_gain:
                        best_column = column
                        max_gain = gain
        if best_column < 0:
            break
        literal_columns[literal_count] = best_column
        literal_count += 1
        for word in range(word_count):
            covered_positives[word] &= words[best_column, word] ^ flips[best_column]
            covered_negatives[word] &= words[best_column, word] ^ flips[best_column]
    # suffix_covers[k] has the examples that satisfy all literals from k on.
    suffix_covers = allocate_aligned((literal_count + 1, word_count), np.uint64)
    for word in range(word_count):
        suffix_covers[literal_count, word] = ALL_ONES
    for literal_index in range(literal_count - 1, -1, -1):
        for word in range(word_count):
            suffix_covers[literal_index, word] = suffix_covers[literal_index + 1, word] & (
                words[literal_columns[literal_index], word] ^ flips[literal_columns[literal_index]]
            )
    cube = allocate_aligned(column_count, np.int8)
    for column in range(column_count):
        cube[column] = DONT_CARE
    for literal_index in range(literal_count):
        column = literal_columns[literal_index]
        conflicts = np.uint64(0)
        for word in range(word_count):
            conflicts |= cover[word] & negative_mask[word] & suffix_covers[literal_index + 1, word]
        if conflicts:
            cube[column] = flips[column] == 0
            for word in range(word_count):
                cover[word] &= words[column, word] ^ flips[column]
    return cube, cover
