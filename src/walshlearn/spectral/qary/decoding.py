"""Turns the bins of a coset into frequencies, from rows in which some variables are shifted."""

import math
from functools import reduce

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.spectral.qary.block_digits import infer_block_posteriors
from walshlearn.spectral.qary.fourier_sum import ComplexArray, FourierSum, compute_characters
from walshlearn.spectral.qary.least_squares import TermFit, build_design
from walshlearn.spectral.qary.single_digits import MIN_SPARE_ROWS, RotationSystem
from walshlearn.spectral.qary.subgroup import Coset, Shift

_MIN_NOISE_FRACTION = 1e-6
_MAX_LOST_FRACTION = 1e-3
"""The share of the bins' energy that wrong digits may be expected to lose."""
_MIN_CONFIDENCE = 0.5
_MIN_SIGNIFICANCE = 20.0
_ROWS_PER_PARAMETER_FOR_NOISE = 3


class TermDecoder:
    """Collects the digits of one output's bins.

    A bin that holds several terms has no consistent digits. It is left to a later coset.

    Args:
        coset: The coset whose rows gave `bins`.
        bins: A fit over the pivots, to the output less `baseline`.
        baseline: The terms that were known before.
    """

    def __init__(self, coset: Coset, bins: TermFit, baseline: FourierSum) -> None:
        self.bins = bins
        self._coset = coset
        self._baseline = baseline
        # The constant is among the bins even if it is only noise.
        self._energies = bins.terms.energies * (bins.significances > _MIN_SIGNIFICANCE)
        term_count = len(self._energies)
        self._digits = np.zeros((term_count, len(coset.level_counts)), np.int64)
        self._confidences = np.ones(term_count)
        self._has_collision = np.zeros(term_count, np.bool_)
        self._decoded_count = 0
        # The weights' own errors add to the residuals of new rows.
        inflation = 1 / (1 - bins.parameter_count / (len(bins.residuals) + 1))
        self._noise_variance = max(
            inflation * bins.residual_variance, _MIN_NOISE_FRACTION * float(self._energies.sum())
        )

    @property
    def frequencies(self) -> IntArray:
        """The terms whose digits so far are probably right."""
        is_decoded = self._is_decodable()
        bins = self.bins.terms.frequencies[is_decoded]
        return self._coset.complete_frequencies(bins, self._digits[is_decoded])

    def decode_digits(
        self, shift: Shift, codes: IntArray, values: FloatArray, is_final: bool
    ) -> bool:
        """Set each term's digits of some variables, if the rows determine them.

        Args:
            shift: The variables, and how they were shifted.
            codes: The shifted rows of the coset.
            values: Their outputs.
            is_final: Whether no more rows will come, so that the best guess must be taken.

        Returns:
            Whether the digits were set.
        """
        terms = self.bins.terms
        pivot_codes = codes[:, self._coset.pivots]
        characters = compute_characters(pivot_codes, terms.frequencies, terms.level_counts)
        residuals = values - self._baseline.predict_values(codes)
        prior = self._compute_prior(shift.variables)
        if shift.is_random:
            offsets = self._coset.compute_offsets(codes)[:, shift.variables]
            probabilities = infer_block_posteriors(
                characters * terms.coefficients, offsets, residuals, prior, self._noise_variance
            )
            is_decided = self._is_confident(probabilities, len(shift.variables))
        else:
            probabilities, is_decided = self._infer_single_digits(characters, residuals, prior)
        if not (is_decided or is_final):
            return False
        digits = np.unravel_index(probabilities.argmax(axis=1), prior.shape)
        self._digits[:, shift.variables] = np.column_stack(digits)
        if not (is_decided and self.bins.is_exact):
            self._confidences *= probabilities.max(axis=1)
        self._decoded_count += len(shift.variables)
        return True

    def _is_decodable(self) -> BoolArray:
        return (self._confidences > _MIN_CONFIDENCE) & ~self._has_collision & (self._energies > 0)

    def _compute_prior(self, variables: IntArray) -> FloatArray:
        """Terms of low order have mostly zero digits, which then cost few rows."""
        digit_count = self._decoded_count * len(self._digits)
        nonzero_share = (np.count_nonzero(self._digits) + 1) / (digit_count + 2)
        factors = (
            np.append(1 - nonzero_share, np.full(count - 1, nonzero_share / (count - 1)))
            for count in self._coset.level_counts[variables]
        )
        return np.asarray(reduce(np.multiply.outer, factors))

    def _is_confident(self, probabilities: FloatArray, variable_count: int) -> bool:
        energies = self._energies * self._is_decodable()
        # A real bin cannot tell digits from their negatives, so its two best ones may tie.
        second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
        losses = (
            1
            - first
            - second * ((self.bins.terms.parameter_counts == 1) & np.isclose(first, second))
        )
        share = _MAX_LOST_FRACTION * variable_count / len(self._coset.dependent_variables)
        return bool(energies @ losses <= share * energies.sum())

    def _infer_single_digits(
        self, characters: ComplexArray, values: FloatArray, prior: FloatArray
    ) -> tuple[FloatArray, bool]:
        """Return the digits' probabilities, and whether they are certain and explain `values`."""
        system = self._build_system(characters, values, len(prior))
        is_confident = False
        for probabilities in system.iterate_posteriors(prior):
            digits = probabilities.argmax(axis=1)
            is_confident = self.bins.is_exact or self._is_confident(probabilities, 1)
            if is_confident and system.is_consistent(digits, system.is_free):
                return probabilities, True
        if is_confident and (has_collision := system.find_collisions(digits)).any():
            self._has_collision |= has_collision
            return self._infer_single_digits(characters, values, prior)
        if len(values) > _ROWS_PER_PARAMETER_FOR_NOISE * (
            self.bins.parameter_count + MIN_SPARE_ROWS
        ):
            # With this many rows the digits are not to blame, so the noise was underestimated.
            residuals = system.fit_free_terms(digits, system.is_free)[0]
            self._noise_variance = max(float(np.mean(residuals**2)), self._noise_variance)
        return probabilities, False

    def _build_system(
        self, characters: ComplexArray, values: FloatArray, level_count: int
    ) -> RotationSystem:
        # Colliding terms may have canceled in the coset itself.
        typical_weight = math.sqrt(2 * self._energies.mean())
        weights = np.where(self._has_collision, typical_weight, self.bins.terms.coefficients)
        rotations = np.exp(2j * np.pi * np.arange(level_count)[:, None] / level_count)
        return RotationSystem(
            rotations.view(np.float64),
            build_design(characters * weights),
            values,
            self._noise_variance,
            self._has_collision,
        )
