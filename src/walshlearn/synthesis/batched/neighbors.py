"""The inputs that each output depends on, from examples that differ in one input."""

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import ALL_ONES, BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray

_FILTER_SLOTS_PER_ROW = 16


class NeighborIndex:
    """Finds the neighbors of `inputs` by a hash that is linear over GF(2).

    A flip of input i changes the hash by a constant, so no neighbor has to be built.
    """

    def __init__(self, inputs: BitMatrix, rng: np.random.Generator) -> None:
        self._flip_hashes = rng.bit_generator.random_raw(inputs.column_count)
        self._inputs = inputs
        self._hashes = self._compute_hashes(np.arange(inputs.column_count))
        self._order = np.argsort(self._hashes)
        self._sorted_hashes = self._hashes[self._order]
        self._slot_mask = (1 << (_FILTER_SLOTS_PER_ROW * inputs.row_count).bit_length()) - 1
        self._is_slot_used = np.zeros(self._slot_mask + 1, np.bool_)
        self._is_slot_used[self._get_slots(self._hashes)] = True

    def find_representatives(self, input_indices: IntArray) -> IntArray:
        """Return, for each row, the first row that agrees with it on `input_indices`."""
        # The row index replaces the low bits of the hash, since a sort is faster than an argsort.
        index_bits = np.uint64(self._inputs.row_count.bit_length())
        rows = np.arange(self._inputs.row_count, dtype=np.uint64)
        keys = np.sort(self._compute_hashes(input_indices) << index_bits | rows)
        sorted_rows = (keys & ~(ALL_ONES << index_bits)).view(np.int64)
        is_first = np.append(True, (keys[1:] ^ keys[:-1]) >> index_bits != 0)
        representatives = np.empty_like(sorted_rows)
        representatives[sorted_rows] = sorted_rows[is_first][np.cumsum(is_first) - 1]
        return representatives

    def find_dependencies(self, labels: BitMatrix) -> BoolArray:
        """Return at [k, i] whether two rows differ only in input i, and in column k of `labels`."""
        dependencies = np.zeros((labels.column_count, self._inputs.column_count), np.bool_)
        for index, flip_hash in enumerate(self._flip_hashes):
            neighbor_rows = self._find_rows(self._hashes ^ flip_hash)
            if len(rows := np.flatnonzero(neighbor_rows > np.arange(len(neighbor_rows)))):
                changes = (
                    labels.select_rows(rows).words ^ labels.select_rows(neighbor_rows[rows]).words
                )
                dependencies[:, index] = changes.any(axis=1)
        return dependencies

    def find_unknown_flips(self, row: int, input_indices: IntArray) -> IntArray:
        """Return those of `input_indices` whose flip of the example `row` is no example."""
        return input_indices[
            self._find_rows(self._hashes[row] ^ self._flip_hashes[input_indices]) < 0
        ]

    def _compute_hashes(self, input_indices: IntArray) -> NDArray[np.uint64]:
        """Return a hash of each row's values of `input_indices`."""
        hashes = np.zeros(self._inputs.row_count, np.uint64)
        for index in input_indices.tolist():
            hashes ^= self._inputs.get_column(index) * self._flip_hashes[index]
        return hashes

    def _find_rows(self, hashes: NDArray[np.uint64]) -> IntArray:
        """Return a row with each of `hashes`, or -1."""
        rows = np.full(len(hashes), -1)
        indices = np.flatnonzero(self._is_slot_used[self._get_slots(hashes)])
        positions = np.searchsorted(self._sorted_hashes, hashes[indices]) % len(self._order)
        is_found = self._sorted_hashes[positions] == hashes[indices]
        rows[indices[is_found]] = self._order[positions[is_found]]
        return rows

    def _get_slots(self, hashes: NDArray[np.uint64]) -> IntArray:
        return hashes.view(np.int64) & self._slot_mask
