"""The marginal likelihood of a product prior's hyperparameters, and Newton steps on it.

The parameter vector holds the *shape*, as in `LikelihoodConfig.initial_shape`, followed by the log
of each input's relative rate. The steps use the average information matrix (Gilmour, Thompson and
Cullis), which costs no more than the gradient.
"""

from dataclasses import dataclass

import numpy as np

from walshlearn.attribution.algebra import solve_penalized
from walshlearn.attribution.product_prior import SCALES, ProductPrior
from walshlearn.bits.runtime import FloatArray


@dataclass(frozen=True, kw_only=True)
class LikelihoodConfig:
    """The hyperprior, and the bounds of a step.

    Attributes:
        initial_shape: The logs of the noise variance, of each amplitude and of the total rate.
        min_shape: Lower bounds on those.
        max_shape: Upper bounds on those.
        shape_deviation: The hyperprior's standard deviation of each of those.
        log_rate_deviation: The hyperprior's standard deviation of an input's log rate.
        max_output_components: The number of principal components that stand for all outputs.
        damping: Added to the diagonal of the information matrix.
        max_step: Upper bound on the change of one parameter in one step.
        step_tolerance: A step that exceeds a bound by less is only clipped.
        max_solve_count: The number of attempts to find a step within the bounds by damping.
    """

    initial_shape: tuple[float, ...] = (-6, -1.5, -2.5, -3, 1)
    min_shape: tuple[float, ...] = (-18, -14, -14, -14, -1)
    max_shape: tuple[float, ...] = (1, 4, 4, 4, 5.5)
    shape_deviation: float = 5.0
    log_rate_deviation: float = 1.5
    max_output_components: int = 3
    damping: float = 0.2
    max_step: float = 2.0
    step_tolerance: float = 0.05
    max_solve_count: int = 4


_CONFIG = LikelihoodConfig()
INITIAL_SHAPE = np.array(_CONFIG.initial_shape, np.float64)
SHAPE_SIZE = len(INITIAL_SHAPE)


def create_prior(parity: int, parameters: FloatArray) -> ProductPrior:
    """Return the prior of the odd (`parity` -1) or even part for a parameter vector."""
    noise_variance, *amplitudes, total_rate = np.exp(parameters[:SHAPE_SIZE])
    rates = np.exp(parameters[SHAPE_SIZE:])
    return ProductPrior(
        parity, total_rate * rates / rates.sum(), np.array(amplitudes), noise_variance
    )


def _solve_bounded_step(
    design: FloatArray, precisions: FloatArray, gradient: FloatArray, parameters: FloatArray
) -> FloatArray:
    """Return a Newton step within the bounds, for the Hessian `design.T @ design + precisions`.

    Clipping alone can turn the step uphill, so a parameter that exceeds its bound is damped first.
    """
    upper = np.full(len(parameters), _CONFIG.max_step)
    lower = -upper
    shape = parameters[:SHAPE_SIZE]
    upper[:SHAPE_SIZE] = np.minimum(_CONFIG.max_shape - shape, _CONFIG.max_step)
    lower[:SHAPE_SIZE] = np.maximum(_CONFIG.min_shape - shape, -_CONFIG.max_step)
    penalties = precisions + _CONFIG.damping
    for _ in range(_CONFIG.max_solve_count):
        step = -solve_penalized(design, penalties, gradient)
        bounded_step = np.clip(step, lower, upper)
        if (excess := np.abs(step - bounded_step)).max() < _CONFIG.step_tolerance:
            break
        penalties *= 1 + excess / (np.abs(bounded_step) + _CONFIG.step_tolerance)
    return bounded_step


class MarginalLikelihood:
    """The marginal likelihood of the principal components of `values`, times the hyperprior.

    The hyperprior of the log rates is centered on `log_rates`.
    """

    def __init__(
        self, parity: int, signs: FloatArray, values: FloatArray, log_rates: FloatArray
    ) -> None:
        self._parity = parity
        self._signs = signs
        self.row_count = len(signs)
        components, singular_values, _ = np.linalg.svd(values, full_matrices=False)
        count = _CONFIG.max_output_components
        weights = (singular_values[:count] / singular_values[0]) ** 2
        self._total_weight = weights.sum()
        # Each component has the mean square `weights`, so it counts in proportion to its variance.
        self._values = components[:, :count] * np.sqrt(len(values) * weights)
        self._center = np.concatenate([_CONFIG.initial_shape, log_rates])
        self._precisions = np.full(len(self._center), _CONFIG.log_rate_deviation**-2)
        self._precisions[:SHAPE_SIZE] = _CONFIG.shape_deviation**-2

    def compute_step(
        self, parameters: FloatArray, row_count: int
    ) -> tuple[float, FloatArray, float]:
        """Return the loss on the first `row_count` rows, a Newton step and its expected gain."""
        prior = create_prior(self._parity, parameters)
        signs = self._signs[:row_count]
        kernels = []
        derivative = np.zeros((len(signs), len(signs)))  # Of the kernel, in the inner product z.
        components = prior.iter_components(signs, signs)
        for (kernel, direct), scale, gain in zip(components, SCALES, prior.gains, strict=True):
            kernels.append(kernel)
            direct *= 2
            direct -= kernel
            if self._parity == 1:
                direct -= 2 * gain
            direct *= scale
            derivative += direct
        whitening = prior.invert_cholesky(np.asarray(sum(kernels)))
        whitened_values = whitening @ self._values[:row_count]
        duals = whitening.T @ whitened_values
        offsets = parameters - self._center
        loss = np.sum(whitened_values**2) / 2 + self._precisions @ offsets**2 / 2
        loss -= self._total_weight * np.log(np.diag(whitening)).sum()

        total_rate = prior.rates.sum()
        # The derivative of each component's log gain in the total rate, negated.
        gain_slopes = SCALES / np.tanh(SCALES * total_rate / (2 if self._parity == 1 else 1))

        def chain_parameters(
            noise_terms: FloatArray, amplitude_terms: FloatArray, input_terms: FloatArray
        ) -> FloatArray:
            """Convert derivatives in the ridge, log amplitudes and rates, along the last axis."""
            rate_terms = prior.rates * (input_terms - amplitude_terms @ gain_slopes[:, None])
            total_terms = rate_terms.sum(axis=-1, keepdims=True)
            relative_terms = rate_terms - total_terms * prior.rates / total_rate
            return np.concatenate(
                [prior.noise_variance * noise_terms, amplitude_terms, total_terms, relative_terms],
                axis=-1,
            )

        kernel_gradient = whitening.T @ whitening
        kernel_gradient *= self._total_weight
        kernel_gradient -= duals @ duals.T
        gradient = (
            self._precisions * offsets
            + chain_parameters(
                np.trace(kernel_gradient)[None],
                np.array([np.vdot(kernel_gradient, kernel) for kernel in kernels]),
                np.einsum("pi,pi->i", (kernel_gradient * derivative) @ signs, signs),
            )
            / 2
        )
        # The information matrix is half the Gram matrix of the whitened (dK / dparameter) @ dual.
        jacobians = [
            chain_parameters(
                dual[:, None],
                np.column_stack([kernel @ dual for kernel in kernels]),
                signs * (derivative @ (signs * dual[:, None])),
            )
            for dual in duals.T
        ]
        design = np.concatenate([whitening @ jacobian for jacobian in jacobians]) / np.sqrt(2)
        step = _solve_bounded_step(design, self._precisions, gradient, parameters)
        return float(loss), step, abs(float(gradient @ step)) / 2
