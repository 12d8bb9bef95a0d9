"""Real functions of categorical variables as sums of characters.

A *frequency* k has a *digit* k_i for each variable, from 0 to its level count q_i less 1. Its
character is `exp(2j * pi * sum(k_i * x_i / q_i))` at the codes x. The variables with a nonzero
digit are its *support*. The characters of k and -k are conjugate, so one term stands for both.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.input_space import MAX_TABULATED_COMBINATIONS, compute_strides

type ComplexArray = NDArray[np.complex128]

_MAX_CHUNK_CELLS = 1 << 20


def compute_characters(
    codes: NDArray[Any], frequencies: IntArray, level_counts: IntArray
) -> ComplexArray:
    """Return the value of each character at integral `codes`, with shape (rows, terms)."""
    support = np.flatnonzero(frequencies.any(axis=0))
    turns = codes[:, support] @ (frequencies[:, support] / level_counts[support]).T
    period = math.lcm(*level_counts[support].tolist())
    if period >= turns.size:
        return np.asarray(np.exp(2j * np.pi * (turns - np.rint(turns))))
    roots = np.exp(2j * np.pi * np.arange(period) / period)
    return np.asarray(roots[(period * turns + 0.5).astype(np.int64) % period])


def find_distinct_terms(frequencies: IntArray, level_counts: IntArray) -> IntArray:
    """Return the lexicographically smaller of each k and -k, without repeats, in sorted order."""
    conjugates = -frequencies % level_counts
    is_canonical = _is_canonical(frequencies, conjugates)
    canonical = np.where(is_canonical[:, None], frequencies, conjugates)
    # Big-endian bytes sort as the digits do, and far faster than rows.
    keys = canonical.astype(">u2", order="C").view(f"V{2 * len(level_counts)}").ravel()
    return np.asarray(canonical[np.unique(keys, return_index=True)[1]])


def count_parameters(frequencies: IntArray, level_counts: IntArray) -> IntArray:
    """Return the real parameters of each term: 1 if its character is real, and otherwise 2."""
    return np.asarray(1 + (2 * frequencies % level_counts).any(axis=1))


def split_rows(row_count: int, term_count: int) -> list[slice]:
    """Return chunks of rows for which the values of `term_count` characters fit in memory."""
    chunk_size = max(_MAX_CHUNK_CELLS // max(term_count, 1), 1)
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]


def _is_canonical(frequencies: IntArray, conjugates: IntArray) -> BoolArray:
    differences = frequencies - conjugates
    first_indices = (differences != 0).argmax(axis=1)
    return np.asarray(differences[np.arange(len(differences)), first_indices] <= 0)


@dataclass(frozen=True, eq=False)
class FourierSum:
    """The real part of a weighted sum of characters. It is a `LevelPredictor`.

    Attributes:
        level_counts: The number of levels of each variable.
        frequencies: Shape (terms, variables). The constant is the term whose digits are all 0.
        coefficients: The weight of each character.
        min_value: Predictions are clipped to this and `max_value`.
    """

    level_counts: IntArray
    frequencies: IntArray
    coefficients: ComplexArray
    min_value: float = -math.inf
    max_value: float = math.inf

    @classmethod
    def from_table(cls, values: FloatArray, level_counts: IntArray, tolerance: float) -> Self:
        """Transform the `values` of all combinations, in the order of `InputSpace.enumerate_codes`.

        Terms are left out as far as their magnitudes add up to at most `tolerance`.
        """
        shape = get_table_shape(level_counts)
        transform = np.fft.fftn(values.reshape(shape)).ravel() / len(values)
        order = np.argsort(np.abs(transform), kind="stable")
        indices = np.union1d(order[np.abs(transform[order]).cumsum() > tolerance], [0])
        frequencies = indices[:, None] // compute_strides(level_counts) % level_counts
        is_kept = _is_canonical(frequencies, -frequencies % level_counts)
        coefficients = transform[indices] * count_parameters(frequencies, level_counts)
        return cls(level_counts, frequencies[is_kept], coefficients[is_kept])

    @cached_property
    def parameter_counts(self) -> IntArray:
        return count_parameters(self.frequencies, self.level_counts)

    @cached_property
    def energies(self) -> FloatArray:
        """The mean square of each term over all combinations."""
        return np.asarray(np.abs(self.coefficients) ** 2 / self.parameter_counts)

    def predict_values(self, codes: NDArray[Any]) -> FloatArray:
        """Return the sum at each row of `codes`, interpolated linearly at fractional ones."""
        values = np.empty(len(codes))
        is_summed = np.ones(len(codes), np.bool_)
        if self._is_table_cheaper(len(codes)):
            is_summed = (codes % 1 != 0).any(axis=1)
            indices = codes[~is_summed].astype(np.int64) @ compute_strides(self.level_counts)
            values[~is_summed] = self._table[indices]
        row_indices = np.flatnonzero(is_summed)
        for rows in split_rows(len(row_indices), max(self.frequencies.shape)):
            values[row_indices[rows]] = self._sum_terms(codes[row_indices[rows]])
        return np.clip(values, self.min_value, self.max_value)

    def rescale_values(self, factor: float, offset: float) -> Self:
        """Return `factor` times the sum, plus `offset`. The first term must be the constant."""
        coefficients = factor * self.coefficients
        coefficients[0] += offset
        return replace(self, coefficients=coefficients)

    def _is_table_cheaper(self, row_count: int) -> bool:
        combination_count = math.prod(self.level_counts.tolist())
        return combination_count <= min(
            MAX_TABULATED_COMBINATIONS, row_count * len(self.coefficients)
        )

    @cached_property
    def _table(self) -> FloatArray:
        from scipy import fft

        transform = np.zeros(get_table_shape(self.level_counts), np.complex128)
        indices = self.frequencies @ compute_strides(self.level_counts)
        np.add.at(transform.ravel(), indices, self.coefficients)
        return np.asarray(fft.ifftn(transform, norm="forward", overwrite_x=True).real.ravel())

    def _sum_terms(self, codes: NDArray[Any]) -> FloatArray:
        fractions = codes % 1
        characters = compute_characters(codes - fractions, self.frequencies, self.level_counts)
        for index in np.flatnonzero(fractions.any(axis=0)):
            steps = np.exp(2j * np.pi * self.frequencies[:, index] / self.level_counts[index])
            characters *= 1 + fractions[:, index, None] * (steps - 1)
        return np.asarray((characters @ self.coefficients).real)


def get_table_shape(level_counts: IntArray) -> list[int]:
    """Return one axis for each variable with several levels, since NumPy limits the axes."""
    return level_counts[level_counts > 1].tolist() or [1]
