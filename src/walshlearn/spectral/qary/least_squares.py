"""Least-squares coefficients for a given set of terms."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.input_space import MAX_TABULATED_COMBINATIONS, compute_strides
from walshlearn.spectral.qary.fourier_sum import (
    ComplexArray,
    FourierSum,
    compute_characters,
    find_distinct_terms,
    get_table_shape,
    split_rows,
)

MAX_PARAMETERS = 4096
_RIDGE_PER_ROW = 1e-8
"""Selects the smallest coefficients where the rows leave them undetermined."""
_REFINEMENT_STEPS = 2
_MIN_CELLS_PER_COMBINATION = 4
"""With this many rows times terms for each combination, transforms cost less than the design."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of codes with one output's values.

    Attributes:
        level_counts: The number of levels of each variable.
        codes: Shape (rows, variables).
        values: Shape (rows,).
        tolerance: The largest residual that counts as rounding.
    """

    level_counts: IntArray
    codes: IntArray
    values: FloatArray
    tolerance: float

    def tabulate_values(self, values: FloatArray) -> FloatArray:
        """Return the sum of `values` over the rows of each combination, which must be few."""
        shape = get_table_shape(self.level_counts)
        return np.asarray(np.bincount(self._cells, values, math.prod(shape)).reshape(shape), float)

    @cached_property
    def _cells(self) -> IntArray:
        return self.codes @ compute_strides(self.level_counts)

    @cached_property
    def transforms(self) -> tuple[ComplexArray, ComplexArray]:
        """The sum of each conjugate character over the rows, and that times the centered values."""
        from scipy import fft

        counts = self.tabulate_values(np.ones(len(self.values)))
        sums = self.tabulate_values(self.values - self.values.mean())
        return fft.fftn(counts).ravel(), fft.fftn(sums).ravel()


@dataclass(frozen=True, eq=False)
class TermFit:
    """A sum of terms, with its residuals on the `examples` to which it was fitted."""

    examples: Examples
    terms: FourierSum
    residuals: FloatArray

    @cached_property
    def parameter_count(self) -> int:
        return int(self.terms.parameter_counts.sum())

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals vanish, although there are fewer parameters than rows."""
        has_spare_rows = self.parameter_count < len(self.residuals)
        return has_spare_rows and bool(np.abs(self.residuals).max() <= self.examples.tolerance)

    @cached_property
    def residual_variance(self) -> float:
        """An estimate of the variance that the terms cannot explain. It is positive."""
        spare_rows = max(len(self.residuals) - self.parameter_count, 1)
        variance = float(self.residuals @ self.residuals) / spare_rows
        return max(variance, self.examples.tolerance**2, np.finfo(float).tiny ** 0.5)

    @cached_property
    def significances(self) -> FloatArray:
        """Each term's energy over the variance of one estimated parameter.

        For a term that is absent from the function, it is about chi-squared, with one degree of
        freedom for each parameter.
        """
        spare_rows = max(len(self.residuals) - self.parameter_count, 1)
        return self.terms.energies / self.residual_variance * spare_rows


def fit_terms(examples: Examples, *frequency_sets: IntArray) -> TermFit:
    """Fit the constant, which comes first in the result, and all terms in `frequency_sets`."""
    from scipy.linalg import lapack

    level_counts = examples.level_counts
    constant = np.zeros((1, len(level_counts)), np.int64)
    frequencies = find_distinct_terms(np.vstack([constant, *frequency_sets]), level_counts)
    row_count = len(examples.values)
    max_combinations = row_count * len(frequencies) // _MIN_CELLS_PER_COMBINATION
    design = None
    if math.prod(level_counts.tolist()) <= min(max_combinations, MAX_TABULATED_COMBINATIONS):
        gram, moments = _look_up_normal_equations(examples, frequencies)
    else:
        gram, moments, design = _sum_normal_equations(examples, frequencies)
    ridge = _RIDGE_PER_ROW * row_count * np.eye(len(gram))
    factor = lapack.dpotrf((gram + ridge).T, overwrite_a=True, clean=False)[0]
    weights = np.zeros(len(gram))
    for _ in range(1 + _REFINEMENT_STEPS):
        weights += lapack.dpotrs(factor, moments - gram @ weights)[0]
    weights[0] += examples.values.mean()
    terms = FourierSum(level_counts, frequencies, weights.view(np.complex128))
    predictions = terms.predict_values(examples.codes) if design is None else design @ weights
    return TermFit(examples, terms, examples.values - predictions)


def _sum_normal_equations(
    examples: Examples, frequencies: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """Return the Gram matrix, the moments of the centered values, and the design if it is small."""
    deviations = examples.values - examples.values.mean()
    gram = np.zeros((2 * len(frequencies), 2 * len(frequencies)))
    moments = np.zeros(len(gram))
    chunks = split_rows(len(deviations), len(frequencies))
    for rows in chunks:
        characters = compute_characters(examples.codes[rows], frequencies, examples.level_counts)
        design = build_design(characters)
        gram += design.T @ design
        moments += deviations[rows] @ design
    return gram, moments, design if len(chunks) == 1 else None


def _look_up_normal_equations(
    examples: Examples, frequencies: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the same equations at no cost for each row: a product of characters is a character."""
    count_transform, value_transform = examples.transforms
    strides = compute_strides(examples.level_counts)
    indices = frequencies @ strides
    sum_indices = indices[:, None] + indices
    difference_indices = indices[:, None] - indices
    for digits, count, stride in zip(frequencies.T, examples.level_counts, strides, strict=True):
        sum_indices -= count * stride * (digits[:, None] >= count - digits)
        difference_indices += count * stride * (digits[:, None] < digits)
    sums = count_transform[sum_indices] / 2
    conjugate_differences = count_transform[difference_indices].conj() / 2
    gram = np.stack([sums + conjugate_differences, 1j * (conjugate_differences - sums)], axis=1)
    return gram.view(np.float64).reshape(2 * len(indices), -1), value_transform[indices].view(float)


def build_design(characters: ComplexArray) -> FloatArray:
    """Return the matrix that maps interleaved real and imaginary parts of weights to the sum."""
    return np.ascontiguousarray(characters.conj()).view(np.float64)
