"""Infers one variable's digit in every term at once, where the noise is low.

Adding 1 to a variable with q levels turns the weight of a term with the digit d by
`exp(2j * pi * d / q)`. The outputs are linear in these *rotations*, and each has only q values, so
fewer rows than unknowns suffice. The method is expectation propagation, as in the detectors of
multi-antenna radio, with a full covariance for each complex unknown.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray

MIN_SPARE_ROWS = 8
_MAX_ITERATIONS = 16
_STEP_SIZE = 0.4
_MIN_VARIANCE = 1e-4
_NOISE_TOLERANCE = 1.3
_NOISE_DEVIATIONS = 4.0
_ROWS_PER_FREE_TERM = 8
_MAX_NEW_COLLISIONS = 16
_MIN_COLLISION_SIGNIFICANCE = 30.0
_ADJUGATE_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])


@dataclass(frozen=True, eq=False)
class RotationSystem:
    """The linear equations for the rotations of one variable.

    Attributes:
        rotations: The real and imaginary part of the rotation for each digit, shape (digits, 2).
        design: Maps the terms' rotations to the outputs, shape (rows, 2 * terms).
        values: The outputs, shape (rows,).
        noise_variance: That of one output, which must be positive.
        is_free: The terms whose rotation may be any complex number.
    """

    rotations: FloatArray
    design: FloatArray
    values: FloatArray
    noise_variance: float
    is_free: BoolArray

    def iterate_posteriors(self, prior: FloatArray) -> Iterator[FloatArray]:
        """Yield ever better probabilities, of shape (terms, digits), from a digit's `prior`."""
        gram = self.design.T @ self.design / self.noise_variance
        moments = self.values @ self.design / self.noise_variance
        squares = _square_vectors(self.rotations).reshape(-1, 4)

        def match_moments(probabilities: FloatArray) -> tuple[FloatArray, FloatArray]:
            means = probabilities @ self.rotations
            covariances = (probabilities @ squares).reshape(-1, 2, 2) - _square_vectors(means)
            return _convert_moments(means, covariances + _MIN_VARIANCE * np.eye(2))

        # A Gaussian factor, in natural parameters, stands in for each term's digit.
        precisions, shifts = match_moments(np.tile(prior, (len(self.is_free), 1)))
        precisions[self.is_free] = np.eye(2)
        shifts[self.is_free] = 0
        for _ in range(_MAX_ITERATIONS):
            cavity_precisions, cavity_shifts = _compute_cavities(gram, moments, precisions, shifts)
            linear_parts = cavity_shifts @ self.rotations.T
            quadratic_parts = cavity_precisions.reshape(-1, 4) @ squares.T
            exponents = np.log(prior) + linear_parts - quadratic_parts / 2
            probabilities = np.exp(exponents - exponents.max(axis=1, keepdims=True))
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            yield probabilities
            new_precisions, new_shifts = match_moments(probabilities)
            new_precisions -= cavity_precisions
            is_valid = (_compute_determinants(new_precisions) > 0) & (new_precisions[:, 0, 0] > 0)
            steps = _STEP_SIZE * (is_valid & ~self.is_free)[:, None]
            precisions += steps[..., None] * (new_precisions - precisions)
            shifts += steps * (new_shifts - cavity_shifts - shifts)

    def is_consistent(self, digits: IntArray, is_free: BoolArray) -> bool:
        """Return whether the residuals of `digits` look like noise, once `is_free` are fitted."""
        spare_rows = len(self.values) - 2 * np.count_nonzero(is_free)
        if spare_rows < MIN_SPARE_ROWS:
            return False
        residuals = self.fit_free_terms(digits, is_free)[0]
        max_sum = _NOISE_TOLERANCE * spare_rows + _NOISE_DEVIATIONS * math.sqrt(2 * spare_rows)
        return bool(residuals @ residuals <= max_sum * self.noise_variance)

    def fit_free_terms(self, digits: IntArray, is_free: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return the residuals, and the least-squares rotations of the terms in `is_free`."""
        residuals = self.values - self.design @ (self.rotations[digits] * ~is_free[:, None]).ravel()
        if not is_free.any():
            return residuals, np.zeros((0, 2))
        columns = self.design[:, is_free.repeat(2)]
        solution = np.linalg.lstsq(columns, residuals, rcond=1e-9)[0]
        return residuals - columns @ solution, solution.reshape(-1, 2)

    def find_collisions(self, digits: IntArray) -> BoolArray:
        """Return a few more terms whose rotations match no digit, if that explains the rows."""
        is_free = self.is_free.copy()
        columns = self.design.reshape(len(self.values), -1, 2)
        grams = np.einsum("rti,rtj->tij", columns, columns)
        norms = np.trace(grams, axis1=1, axis2=2) + np.finfo(float).tiny
        max_count = (len(self.values) - MIN_SPARE_ROWS) // _ROWS_PER_FREE_TERM
        for _ in range(min(max_count, _MAX_NEW_COLLISIONS)):
            moments = self.fit_free_terms(digits, is_free)[0] @ self.design
            is_free[((moments**2).reshape(-1, 2).sum(axis=1) / norms * ~is_free).argmax()] = True
            if self.is_consistent(digits, is_free):
                gaps = self.fit_free_terms(digits, is_free)[1][:, None] - self.rotations
                distances = np.einsum("tdi,tij,tdj->td", gaps, grams[is_free], gaps).min(axis=1)
                is_free[is_free] = distances > _MIN_COLLISION_SIGNIFICANCE * self.noise_variance
                return is_free & ~self.is_free
        return np.zeros_like(is_free)


def _square_vectors(vectors: FloatArray) -> FloatArray:
    return vectors[:, :, None] * vectors[:, None, :]


def _compute_determinants(matrices: FloatArray) -> FloatArray:
    return matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0]


def _convert_moments(means: FloatArray, covariances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the natural parameters of Gaussians: their precisions, and those times `means`."""
    adjugates = covariances[:, ::-1, ::-1] * _ADJUGATE_SIGNS
    precisions = adjugates / _compute_determinants(covariances)[:, None, None]
    return precisions, np.matvec(precisions, means)


def _compute_cavities(
    gram: FloatArray, moments: FloatArray, precisions: FloatArray, shifts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return what the rows and the other terms' factors say about each rotation."""
    from scipy.linalg import lapack

    terms = np.arange(len(precisions))
    joint = gram.copy()
    joint.reshape(len(terms), 2, len(terms), 2)[terms, :, terms] += precisions
    # The covariance is `root @ root.T`, of which only the diagonal blocks are needed.
    root = lapack.dtrtri(lapack.dpotrf(joint.T, overwrite_a=True)[0], overwrite_c=True)[0]
    means = (root @ ((moments + shifts.ravel()) @ root)).reshape(-1, 2)
    blocks = np.ascontiguousarray(root).reshape(len(terms), 2, -1)
    marginals = _convert_moments(means, blocks @ blocks.mT)
    return marginals[0] - precisions, marginals[1] - shifts
