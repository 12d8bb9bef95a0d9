"""A single-index model: a link function of one weighted sum of the inputs.

The link is a Fourier series. A complex exponential of a sum is a product over the inputs, so its
indices have a closed form. The model captures effects, such as saturation, that would otherwise
appear as interactions of every degree.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.attribution.algebra import solve_penalized, sum_column_products
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.tasks import LimitReached


@dataclass(frozen=True, kw_only=True)
class SingleIndexConfig:
    """Constants of the fit and of its validation against a linear model.

    Attributes:
        frequency_count: The number of terms in the link's Fourier series.
        iteration_count: The maximum number of Gauss-Newton steps.
        min_iteration_count: The minimum number, since the first steps may gain nothing.
        convergence_ratio: The steps end when one leaves more than this share of the error.
        initial_noise_variance: Scales the penalties in the first step.
        amplitude_prior_variance: The prior variance of the amplitude at frequency 0.
        min_penalty: Added to each ridge penalty.
        fold_count: The number of folds in cross-validation. One in this many pairs validates.
        max_error_ratio: The validation error must be below this share of the linear model's.
        negligible_error_ratio: Below this share, the model is not cross-validated.
        shrinkage_per_error_ratio: The model is scaled by 1 minus this times that error ratio.
        min_shrinkage_factor: Lower bound on that scale.
        min_pairs: With fewer pairs, no model is fitted.
        max_pairs: Further pairs are ignored.
        max_work: Upper bound on the pair count times the squared input count.
    """

    frequency_count: int = 16
    iteration_count: int = 10
    min_iteration_count: int = 2
    convergence_ratio: float = 0.95
    initial_noise_variance: float = 0.1
    amplitude_prior_variance: float = 10
    min_penalty: float = 1e-9
    fold_count: int = 5
    max_error_ratio: float = 0.7
    negligible_error_ratio: float = 1e-5
    shrinkage_per_error_ratio: float = 5
    min_shrinkage_factor: float = 0.5
    min_pairs: int = 50
    max_pairs: int = 4096
    max_work: int = 2**29


_CONFIG = SingleIndexConfig()
_FREQUENCIES = np.arange(_CONFIG.frequency_count) * np.pi / 2  # For sums from -1 to 1.


@dataclass(frozen=True)
class SingleIndexModel:
    """The real part of the sum of `amplitude * exp(i * frequency * (signs @ weights))`.

    Attributes:
        weights: Shape (n,).
        amplitudes: One for each frequency.
        optimism: At [p, side], the model minus a model fitted without pair p. Adding it to a
            training residual gives a cross-validated one. It is 0 for pairs outside the fit.
    """

    weights: FloatArray
    amplitudes: NDArray[np.complex128]
    optimism: FloatArray = field(default_factory=lambda: np.zeros((0, 2)))

    @classmethod
    def from_samples(
        cls, signs: FloatArray, outputs: FloatArray, check_deadline: Callable[[], None]
    ) -> Self | None:
        """Fit a model to complementary pairs of inputs.

        Args:
            signs: One input of each pair as +1 and -1, of shape (pairs, n).
            outputs: At [p], the outputs for `signs[p]` and for `-signs[p]`.
            check_deadline: Raises LimitReached after the deadline.

        Returns:
            None if there are too few pairs, the fit fails or times out, or its validation error is
            not well below that of a linear model.
        """
        n = signs.shape[1]
        pair_count = min(len(signs), _CONFIG.max_pairs, _CONFIG.max_work // n**2)
        if pair_count < max(_CONFIG.min_pairs, n):
            return None
        if not (scale := float(outputs[:pair_count].std())):
            return None
        inputs = np.stack([signs[:pair_count], -signs[:pair_count]], axis=1).reshape(-1, n)
        values = (outputs[:pair_count].ravel() - outputs[:pair_count].mean()) / scale
        training_count = 2 * (pair_count - pair_count // _CONFIG.fold_count)
        training_inputs, validation_inputs = np.split(inputs, [training_count])
        training_values, validation_values = np.split(values, [training_count])
        linear_weights = _solve_ridge(training_inputs, training_values, np.ones(n))

        def compute_validation_error(predicted: FloatArray) -> float:
            """Return the squared error of the differences within pairs."""
            return float(np.sum(np.diff((validation_values - predicted).reshape(-1, 2)) ** 2))

        # Without a linear part, the initial weights are 0 and normalizing them raises.
        with (
            suppress(LimitReached, np.linalg.LinAlgError, FloatingPointError),
            np.errstate(all="raise", under="ignore"),
        ):
            candidate = cls._fit_gauss_newton(
                training_inputs, training_values, linear_weights, check_deadline
            )
            error = compute_validation_error(candidate(validation_inputs))
            linear_error = compute_validation_error(validation_inputs @ linear_weights)
            if error < _CONFIG.max_error_ratio * linear_error:
                model = cls._fit_gauss_newton(inputs, values, candidate.weights, check_deadline)
                # Shrinking an inexact model averages its error with that of the kernel regression.
                shrinkage = _CONFIG.shrinkage_per_error_ratio * error / linear_error
                factor = max(1 - shrinkage, _CONFIG.min_shrinkage_factor) * scale
                optimism = np.zeros(outputs.shape)
                if error > _CONFIG.negligible_error_ratio * linear_error:
                    out_of_fold = cls._predict_out_of_fold(inputs, values, check_deadline)
                    optimism[:pair_count] = (model(inputs) - out_of_fold).reshape(-1, 2)
                return cls(model.weights, factor * model.amplitudes, factor * optimism)
        return None

    @classmethod
    def _predict_out_of_fold(
        cls, inputs: FloatArray, values: FloatArray, check_deadline: Callable[[], None]
    ) -> FloatArray:
        """Predict `values` by k-fold cross-validation, with both rows of a pair in one fold."""
        folds = np.arange(len(inputs)) // 2 % _CONFIG.fold_count
        predicted = np.empty(len(inputs))
        for fold in range(_CONFIG.fold_count):
            is_training = folds != fold
            training_set = inputs[is_training], values[is_training]
            linear_weights = _solve_ridge(*training_set, np.ones(inputs.shape[1]))
            model = cls._fit_gauss_newton(*training_set, linear_weights, check_deadline)
            predicted[~is_training] = model(inputs[~is_training])
        return predicted

    @classmethod
    def _fit_gauss_newton(
        cls,
        inputs: FloatArray,
        values: FloatArray,
        weights: FloatArray,
        check_deadline: Callable[[], None],
    ) -> Self:
        """Alternate a ridge fit of the link with a Gauss-Newton step, starting from `weights`."""
        noise_variance = _CONFIG.initial_noise_variance
        for iteration in range(_CONFIG.iteration_count):
            check_deadline()
            weights = weights / np.abs(inputs @ weights).max()
            sums = inputs @ weights
            basis = _compute_basis(sums)
            design = np.hstack([basis.real, -basis.imag])
            roughness = noise_variance * (1 + _FREQUENCIES**2) ** 2
            link_penalties = np.tile(
                roughness / _CONFIG.amplitude_prior_variance + _CONFIG.min_penalty, 2
            )
            coefficients = _solve_ridge(design, values, link_penalties)
            real_parts, imaginary_parts = np.split(coefficients, 2)
            model = cls(weights, real_parts + 1j * imaginary_parts)
            previous_variance = noise_variance
            noise_variance = float(np.mean((values - design @ coefficients) ** 2))
            is_stalled = noise_variance > _CONFIG.convergence_ratio * previous_variance
            if noise_variance < _CONFIG.min_penalty or (
                is_stalled and iteration >= _CONFIG.min_iteration_count
            ):
                break
            derivatives = (basis @ (1j * _FREQUENCIES * model.amplitudes)).real
            weight_penalties = noise_variance / (weights**2 + np.mean(weights**2))
            penalties = np.append(weight_penalties + _CONFIG.min_penalty, link_penalties)
            jacobian = np.hstack([inputs * derivatives[:, None], design])
            weights = _solve_ridge(jacobian, values + derivatives * sums, penalties)[: len(weights)]
        return model

    def __call__(self, signs: FloatArray) -> FloatArray:
        return np.asarray((_compute_basis(signs @ self.weights) @ self.amplitudes).real)

    def compute_effects(
        self, sets: IntArray, means: FloatArray, node_weights: FloatArray
    ) -> FloatArray:
        """Return each set's expected discrete derivative, as `KernelFit.compute_effects` does."""
        angles = _FREQUENCIES[:, None, None] * self.weights
        factors = np.cos(angles) + 1j * means[:, None] * np.sin(angles)
        row_weights = self.amplitudes[:, None] * node_weights * factors.prod(axis=2)
        table = (-2j * np.sin(angles) / factors).reshape(row_weights.size, -1)
        return np.asarray(sum_column_products(row_weights.reshape(-1, 1), table, sets).real)


def _compute_basis(sums: FloatArray) -> NDArray[np.complex128]:
    """Return exp(i * sum * frequency), of shape (sums, frequencies), as powers of the first."""
    return np.vander(np.exp(1j * _FREQUENCIES[1] * sums), len(_FREQUENCIES), increasing=True)


def _solve_ridge(design: FloatArray, values: FloatArray, penalties: FloatArray) -> FloatArray:
    """Return the ridge regression coefficients, with one penalty for each column of `design`."""
    return solve_penalized(design, penalties, design.T @ values)
