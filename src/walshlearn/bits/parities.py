"""Lists of parities, and their values, weighted sums and correlations on bit-sliced inputs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Self

import numpy as np

from walshlearn.bits.matrix import TILE_WORDS, BitMatrix, allocate_words
from walshlearn.bits.parity_kernels import (
    ParityLayout,
    compute_layout,
    compute_parity_words,
    correlate_values,
    evaluate_weighted_sum,
)
from walshlearn.bits.runtime import (
    BoolArray,
    FloatArray,
    IntArray,
    WordArray,
    map_chunks,
)
from walshlearn.bits.walsh_hadamard import apply_walsh_hadamard

IndexSet = tuple[int, ...]
"""A parity's inputs, in ascending order."""

# The estimated cost of one tile, beside one cycle for each input of each term.
_CYCLES_PER_TERM = 48
_CYCLES_PER_TILE = 256
_MIN_DENSE_CYCLES = 1 << 26
_MAX_DENSE_INPUTS = 22
_DENSE_CYCLES_PER_BIT = 4  # for each input of each table entry and each row


class Parities:
    """An immutable list of parity functions, also called terms.

    Attributes:
        n: The number of inputs.
        masks: Shape (terms, n // 64 + 1). Term t contains input i if `masks[t, i // 64] >> (i % 64)
            & 1`.
    """

    def __init__(self, input_count: int, masks: WordArray) -> None:
        self.n = input_count
        self.masks = masks

    @classmethod
    def from_terms(cls, input_count: int, terms: Sequence[Sequence[int]]) -> Self:
        """Create the list from each term's input indices."""
        masks = np.zeros((len(terms), input_count // 64 + 1), np.uint64)
        input_indices = np.fromiter(chain.from_iterable(terms), np.int64)
        term_indices = np.repeat(np.arange(len(terms)), [len(term) for term in terms])
        np.bitwise_or.at(
            masks, (term_indices, input_indices // 64), _compute_bit_masks(input_indices)
        )
        return cls(input_count, masks)

    @classmethod
    def from_flags(cls, input_count: int, input_indices: IntArray, flags: BoolArray) -> Self:
        """Create the list in which term t contains `input_indices[k]` if `flags[t, k]`."""
        padded_flags = np.zeros((len(flags), 64 * (input_count // 64 + 1)), np.bool_)
        padded_flags[:, input_indices] = flags
        return cls(
            input_count, np.packbits(padded_flags, axis=1, bitorder="little").view(np.uint64)
        )

    @classmethod
    def from_codes(cls, input_count: int, input_indices: IntArray, codes: IntArray) -> Self:
        """Create the list in which term t contains `input_indices[k]` if `codes[t]` has bit k."""
        return cls.from_flags(
            input_count, input_indices, codes[:, None] >> np.arange(len(input_indices)) & 1 == 1
        )

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, selection: IntArray | BoolArray | slice) -> Self:
        return type(self)(self.n, self.masks[selection])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.n, np.concatenate([self.masks, other.masks]))

    def toggle_inputs(self, input_indices: IntArray) -> Self:
        """Return a copy with `input_indices[t]` added to or removed from each term t."""
        masks = self.masks.copy()
        masks[np.arange(len(masks)), input_indices // 64] ^= _compute_bit_masks(input_indices)
        return type(self)(self.n, masks)

    def get_linear_terms(self) -> Self:
        """Return the constant term, and a term of degree 1 for each input in the support."""
        return self.from_terms(self.n, [(), *self.support[:, None].tolist()])

    def remap_inputs(self, input_count: int, input_indices: IntArray) -> Self:
        """Return the terms over `input_count` inputs, with input k as `input_indices[k]`."""
        return self.from_terms(
            input_count, [input_indices[list(term)].tolist() for term in self.iter_terms()]
        )

    def get_incidence_matrix(self, input_indices: IntArray) -> BoolArray:
        """Return whether term t contains `input_indices[k]`, at [t, k]."""
        mask_bytes = np.ascontiguousarray(self.masks).view(np.uint8)[:, input_indices // 8]
        return (mask_bytes >> (input_indices % 8).astype(np.uint8) & 1).view(np.bool_)

    def is_in(self, others: Self) -> BoolArray:
        """Return whether each term is also in `others`."""
        known_keys = set(others.keys)
        return np.array([key in known_keys for key in self.keys], np.bool_)

    def exclude_terms(self, excluded: Self) -> Self:
        """Return the distinct terms that are not in `excluded`."""
        indices = {key: index for index, key in enumerate(self.keys)}
        for key in excluded.keys:
            indices.pop(key, None)
        return self[np.fromiter(indices.values(), np.int64)]

    @cached_property
    def keys(self) -> list[bytes]:
        """A hashable key for each term: its mask as little-endian bytes."""
        rows = np.ascontiguousarray(self.masks).view(f"V{8 * self.masks.shape[1]}")
        keys: list[bytes] = rows.ravel().tolist()
        return keys

    @cached_property
    def _layout(self) -> ParityLayout:
        return compute_layout(np.ascontiguousarray(self.masks), self.n)

    @property
    def support(self) -> IntArray:
        """The indices of the inputs that occur in any term, in ascending order."""
        return self._layout[0]

    @property
    def degrees(self) -> IntArray:
        return np.diff(self._layout[1])

    def iter_terms(self) -> Iterable[IndexSet]:
        """Iterate over the terms as tuples of input indices."""
        support, starts, members = self._layout
        input_indices = support[members].tolist()
        return (tuple(input_indices[start:stop]) for start, stop in pairwise(starts.tolist()))

    def sum_by_input(self, values: FloatArray) -> FloatArray:
        """Return, for each input, the sum of `values[t]` over the terms t that contain it."""
        support, _, members = self._layout
        sums = np.bincount(support[members], np.repeat(values, self.degrees), self.n)
        return sums.astype(np.float64)

    def xor_labels(self, labels: IntArray) -> IntArray:
        """Return, for each term, the XOR of `labels[i]` over its inputs i."""
        support, starts, members = self._layout
        prefix_xors = np.append(0, np.bitwise_xor.accumulate(labels[support][members]))
        combined: IntArray = prefix_xors[starts[1:]] ^ prefix_xors[starts[:-1]]
        return combined

    def compute_bits(self, inputs: BitMatrix) -> BitMatrix:
        """Return a matrix whose column t is the parity of term t on each row of `inputs`."""
        words = allocate_words(len(self), inputs.row_count)
        map_chunks(
            compute_parity_words,
            words.shape[1],
            TILE_WORDS,
            self._estimate_cycles(inputs),
            *self._get_kernel_arguments(inputs),
            words,
        )
        return BitMatrix(words, inputs.row_count)

    def evaluate_sum(self, weights: FloatArray, inputs: BitMatrix) -> FloatArray:
        """Return the sum over t of `weights[t] * (-1) ** parity_t`, for each row of `inputs`."""
        support_size = len(self.support)
        if support_size <= _MAX_DENSE_INPUTS:
            entry_count = 2**support_size + inputs.row_count
            dense_cycles = _DENSE_CYCLES_PER_BIT * support_size * entry_count
            if self._estimate_cycles(inputs) > max(dense_cycles, _MIN_DENSE_CYCLES):
                return self._evaluate_dense_sum(weights, inputs)
        word_count = inputs.words.shape[1]
        sums = np.empty(64 * word_count)
        weights = np.ascontiguousarray(weights, np.float64)
        map_chunks(
            evaluate_weighted_sum,
            word_count,
            TILE_WORDS,
            self._estimate_cycles(inputs),
            *self._get_kernel_arguments(inputs),
            weights,
            sums,
        )
        return sums[: inputs.row_count]

    def compute_correlations(self, values: FloatArray, inputs: BitMatrix) -> FloatArray:
        """Return the sum over rows r of `values[r] * (-1) ** parity_t`, for each term t."""
        word_count = inputs.words.shape[1]
        cycle_count = self._estimate_cycles(inputs)
        first_sums, *other_sums = map_chunks(
            correlate_values,
            word_count,
            TILE_WORDS,
            cycle_count,
            *self._get_kernel_arguments(inputs),
            values,
        )
        return sum(other_sums, first_sums)

    def _evaluate_dense_sum(self, weights: FloatArray, inputs: BitMatrix) -> FloatArray:
        """Tabulate the sum over the support by one transform, and look up the rows of `inputs`."""
        bit_values = np.zeros(self.n, np.int64)
        bit_values[self.support] = 1 << np.arange(len(self.support))
        spectrum = np.bincount(self.xor_labels(bit_values), weights, 1 << len(self.support))
        codes = np.zeros(inputs.row_count, np.int64)
        for index in self.support:
            codes += bit_values[index] * inputs.get_column(index)
        return apply_walsh_hadamard(spectrum.astype(np.float64))[codes]

    def _get_kernel_arguments(
        self, inputs: BitMatrix
    ) -> tuple[WordArray, IntArray, IntArray, IntArray]:
        assert inputs.column_count == self.n
        return inputs.words, *self._layout

    def _estimate_cycles(self, inputs: BitMatrix) -> int:
        return (
            (len(self._layout[2]) + _CYCLES_PER_TERM * len(self) + _CYCLES_PER_TILE)
            * inputs.row_count
            // (64 * TILE_WORDS)
        )


def _compute_bit_masks(input_indices: IntArray) -> WordArray:
    return np.uint64(1) << (input_indices % 64).astype(np.uint64)
