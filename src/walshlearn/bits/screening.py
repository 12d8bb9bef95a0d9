"""Approximate correlations with many parities at once, by popcounts on a few bit planes."""

import numpy as np

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.matrix import TILE_WORDS, BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import (
    FloatArray,
    IntArray,
    WordArray,
    compile_kernel,
    map_chunks,
)
from walshlearn.bits.simd import (
    broadcast_scalar,
    load_vector,
    popcount_lanes,
    store_vector,
    sum_lanes,
)

_PLANE_COUNT = 6
_BLOCK_WORDS = 8 * TILE_WORDS  # words between sums across lanes
_MAX_BUFFERED_BITS = 1 << 26  # parity bits in memory at once
_MIN_GROUP_SIZE = 16  # parents whose parity bits are computed at once


class CorrelationScreen:
    """Values for the rows of `inputs`, quantized and stored as two's complement bit planes.

    The quantization step is 1/31 of the largest magnitude.
    """

    def __init__(self, values: FloatArray, inputs: BitMatrix) -> None:
        self._quantization_step = float(np.abs(values).max()) / (2 ** (_PLANE_COUNT - 1) - 1) or 1.0
        levels = np.rint(values / self._quantization_step).astype(np.int8)
        self._level_sum = int(levels.sum())
        self._planes = BitMatrix.from_columns(
            levels & (1 << np.arange(_PLANE_COUNT, dtype=np.int8))[:, None] != 0
        )
        self._inputs = inputs

    def correlate_neighbors(self, parents: Parities, input_indices: IntArray) -> FloatArray:
        """Correlate the quantized values with each term that is one input away from a parent.

        Args:
            parents: The terms to start from.
            input_indices: The inputs to add to or remove from each parent.

        Returns:
            The sums of value times parity, of shape (len(parents), len(input_indices)).
        """
        odd_sums = np.zeros((len(parents), len(input_indices)), np.int64)
        word_count = self._inputs.words.shape[1]
        group_size = max(_MAX_BUFFERED_BITS // (64 * word_count), _MIN_GROUP_SIZE)
        for first_parent in range(0, len(parents) if len(input_indices) else 0, group_size):
            parent_words = (
                parents[first_parent : first_parent + group_size].compute_bits(self._inputs).words
            )
            arrays = (
                parent_words,
                self._inputs.words,
                input_indices,
                self._planes.words,
                odd_sums[first_parent:],
            )
            map_chunks(
                _accumulate_odd_sums,
                len(parent_words),
                1,
                len(parent_words) * len(input_indices) * word_count,
                *arrays,
            )
        return (self._level_sum - 2 * odd_sums) * self._quantization_step


@compile_kernel
def _accumulate_odd_sums(
    parents: WordArray,
    words: WordArray,
    input_indices: IntArray,
    planes: WordArray,
    odd_sums: IntArray,
    start: int,
    stop: int,
) -> None:
    """Add to `odd_sums[p, k]` the levels of the rows where parent p and input k differ."""
    word_count = words.shape[1]
    input_block = allocate_aligned(_BLOCK_WORDS * len(input_indices), np.uint64)
    plane_block = allocate_aligned(_BLOCK_WORDS * _PLANE_COUNT, np.uint64)
    for first_word in range(0, word_count, _BLOCK_WORDS):
        length = min(_BLOCK_WORDS, word_count - first_word)
        for word in range(0, length, TILE_WORDS):
            for column in range(len(input_indices)):
                store_vector(
                    input_block,
                    column * _BLOCK_WORDS + word,
                    load_vector(
                        words, input_indices[column] * word_count + first_word + word, TILE_WORDS
                    ),
                )
            for plane in range(_PLANE_COUNT):
                bits = load_vector(planes, plane * word_count + first_word + word, TILE_WORDS)
                store_vector(plane_block, plane * _BLOCK_WORDS + word, bits)
        for parent in range(start, stop):
            for column in range(len(input_indices)):
                sums = broadcast_scalar(np.uint64(0), TILE_WORDS)
                for word in range(0, length, TILE_WORDS):
                    parity = load_vector(
                        parents, parent * word_count + first_word + word, TILE_WORDS
                    )
                    parity = parity ^ load_vector(
                        input_block, column * _BLOCK_WORDS + word, TILE_WORDS
                    )
                    sign = load_vector(
                        plane_block, (_PLANE_COUNT - 1) * _BLOCK_WORDS + word, TILE_WORDS
                    )
                    level = broadcast_scalar(np.uint64(0), TILE_WORDS) - popcount_lanes(
                        parity & sign
                    )
                    for plane in range(_PLANE_COUNT - 2, -1, -1):
                        bits = load_vector(plane_block, plane * _BLOCK_WORDS + word, TILE_WORDS)
                        level = level + level + popcount_lanes(parity & bits)
                    sums = sums + level
                odd_sums[parent, column] += np.int64(sum_lanes(sums))
