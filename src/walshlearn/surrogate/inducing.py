"""Conditioning on more rows than a dense covariance matrix allows.

The additive part keeps all its features. The product part is expanded around a subset of the rows
(the Nystrom method), and what that misses counts as latent noise. The weights come from Newton
steps, each solved by conjugate gradients with the Hessian of a sample as the preconditioner.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.surrogate.conformal import compute_score_bounds
from walshlearn.surrogate.examples import Examples
from walshlearn.surrogate.kernel import Kernel
from walshlearn.surrogate.likelihood import (
    Normals,
    compute_interval_scores,
    compute_tilted_moments,
)
from walshlearn.surrogate.links import Link
from walshlearn.surrogate.operators import (
    DenseProduct,
    FeatureOperator,
    GridProduct,
    iterate_products,
)
from walshlearn.surrogate.posterior import Posterior
from walshlearn.surrogate.propagation import create_sites, factorize_covariance


@dataclass(frozen=True, kw_only=True)
class InducingConfig:
    """Limits and iteration counts.

    Attributes:
        max_support_rows: Upper bound on the rows around which the product part is expanded.
        max_matrix_entries: Upper bound on the rows times the support rows of a stored matrix.
        max_matrix_work: Upper bound on that times the features.
        max_double_entries: A larger matrix is stored in single precision.
        calibration_share: The share of the distinct rows that all steps but the last leave out.
        max_calibration_rows: Upper bound on their number.
        max_dense_features: With more, the preconditioner is diagonal for the additive part.
        hessian_rows: The expected size of the preconditioner's sample.
        newton_steps: The number of Newton steps.
        max_cg_iterations: Upper bound on the iterations in one step.
        cg_tolerance: The relative residual that ends a step.
        plateau_noise: Lower bound on a link's output noise, over the outputs' standard deviation.
        min_variance: Lower bound on the latent variance.
        min_relative_curvature: Lower bound on a row's curvature times the latent variance.
        relative_ridge: The prior precision that every support row's weight gets in addition.
    """

    max_support_rows: int = 2048
    max_matrix_entries: int = 2**27
    max_matrix_work: int = 2**37
    max_double_entries: int = 2**25
    calibration_share: float = 0.2
    max_calibration_rows: int = 4000
    max_dense_features: int = 1024
    hessian_rows: int = 8192
    newton_steps: int = 5
    max_cg_iterations: int = 25
    cg_tolerance: float = 1e-3
    plateau_noise: float = 0.1
    min_variance: float = 1e-8
    min_relative_curvature: float = 0.02
    relative_ridge: float = 1e-5


_CONFIG = InducingConfig()
_INTERCEPT_PRECISION = 0.5
_VARIANCE_FACTORS = 2.0 ** np.array([-12, -8, -5, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 4])


class _Design:
    """The linear map from parameters (features, intercept, support rows) to latent means."""

    def __init__(self, kernel: Kernel, codes: FloatArray, candidates: IntArray) -> None:
        self._kernel = kernel
        self._codes = codes
        self._feature_count = len(kernel.additive_variances)
        self._features = FeatureOperator(kernel.layout, codes)
        support_count = _CONFIG.max_support_rows
        split = GridProduct.find_split(kernel, codes)
        if not split:
            entries = min(
                _CONFIG.max_matrix_entries, _CONFIG.max_matrix_work // self._feature_count
            )
            support_count = min(support_count, max(1, entries // len(codes)))
        self.support_codes = codes[candidates[:support_count]]
        self._support = kernel.embed_features(kernel.layout.compute_features(self.support_codes))
        self._product: GridProduct | DenseProduct = (
            GridProduct.from_codes(kernel, codes, self._support, split)
            if split
            else self._compute_dense_product()
        )
        self._support_prior = kernel.compute_product(self._support, self._support)
        variances = np.maximum(kernel.additive_variances, np.finfo(np.float32).tiny)
        ridge = np.full(len(self._support), _CONFIG.relative_ridge * kernel.product_variance)
        self._prior_diagonal = np.concatenate([1 / variances, [_INTERCEPT_PRECISION], ridge])
        self.parameter_count = len(self._prior_diagonal)

    def split_parameters(self, parameters: FloatArray) -> tuple[FloatArray, float, FloatArray]:
        """Return the weights of the features, the intercept and the weights of the support rows."""
        count = self._feature_count
        return parameters[:count], float(parameters[count]), parameters[count + 1 :]

    def compute_means(self, parameters: FloatArray) -> FloatArray:
        linear_weights, intercept, weights = self.split_parameters(parameters)
        additive = self._features.multiply_vector(linear_weights)
        return additive + intercept + self._product.multiply_vector(weights)

    def solve_newton_step(
        self,
        parameters: FloatArray,
        slopes: FloatArray,
        curvatures: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Return the step, given two derivatives of each row's log likelihood in its mean."""

        def multiply_hessian(vector: FloatArray) -> FloatArray:
            product = self._multiply_transposed(curvatures * self.compute_means(vector))
            return product + self._multiply_prior(vector)

        step, _ = cg(
            LinearOperator((len(parameters), len(parameters)), multiply_hessian, dtype=float),
            self._multiply_transposed(slopes) - self._multiply_prior(parameters),
            rtol=_CONFIG.cg_tolerance,
            maxiter=_CONFIG.max_cg_iterations,
            M=self._create_preconditioner(curvatures, rng),
        )
        return np.asarray(step)

    def _compute_dense_product(self) -> DenseProduct:
        shape = (len(self._codes), len(self._support))
        is_small = shape[0] * shape[1] <= _CONFIG.max_double_entries
        matrix = np.empty(shape, np.float64 if is_small else np.float32)
        start = 0
        for chunk in iterate_products(self._kernel, self._codes, self._support):
            matrix[start : start + len(chunk)] = chunk
            start += len(chunk)
        return DenseProduct(matrix)

    def _multiply_transposed(self, vector: FloatArray) -> FloatArray:
        additive = self._features.multiply_transposed(vector)
        return np.concatenate([additive, [vector.sum()], self._product.multiply_transposed(vector)])

    def _multiply_prior(self, parameters: FloatArray) -> FloatArray:
        product = self._prior_diagonal * parameters
        product[self._feature_count + 1 :] += (
            self._support_prior @ parameters[-len(self._support) :]
        )
        return np.asarray(product)

    def _create_preconditioner(
        self, curvatures: FloatArray, rng: np.random.Generator
    ) -> LinearOperator:
        probabilities = np.minimum(curvatures * _CONFIG.hessian_rows / curvatures.sum(), 1.0)
        rows = np.flatnonzero(rng.random(len(curvatures)) < probabilities)
        columns = [np.ones((len(rows), 1)), self._product.select_rows(rows)]
        diagonal_count = self._feature_count
        if self._feature_count <= _CONFIG.max_dense_features:
            diagonal_count = 0
            columns.insert(0, self._kernel.layout.compute_features(self._codes[rows]))
        matrix = np.hstack(columns) * np.sqrt(curvatures[rows] / probabilities[rows])[:, None]
        hessian = matrix.T @ matrix
        hessian[-len(self._support) :, -len(self._support) :] += self._support_prior
        factor = factorize_covariance(hessian, self._prior_diagonal[diagonal_count:])
        diagonal = self._features.multiply_transposed(curvatures, power=2)[:diagonal_count]
        diagonal += self._prior_diagonal[:diagonal_count]

        def solve_system(vector: FloatArray) -> FloatArray:
            dense = cho_solve((factor, True), vector[diagonal_count:], check_finite=False)
            return np.append(vector[:diagonal_count] / diagonal, dense)

        return LinearOperator((self.parameter_count,) * 2, solve_system, dtype=float)


def condition_on_many_rows(
    kernel: Kernel, link: Link, variance: float, examples: Examples, rng: np.random.Generator
) -> Posterior:
    """Return an approximate posterior.

    Args:
        kernel: The tuned prior.
        link: The tuned link.
        variance: A first estimate of the latent variance around the posterior mean.
        examples: The training rows.
        rng: Draws the support rows and the preconditioner's samples.
    """
    values = examples.values
    first_rows, group_ids = examples.find_groups()
    training_link = link
    if link.noise:
        # The support rows cannot follow every detail of a plateau, so that counts as noise.
        min_noise = _CONFIG.plateau_noise * float(values.std())
        training_link = replace(link, noise=max(link.noise, min_noise))
    sites = create_sites(training_link, values)
    curvatures = 1 / (sites.variances + variance)
    slopes = sites.means * curvatures
    # Support rows are drawn in proportion to their information, which is low on a plateau.
    keys = rng.exponential(size=len(first_rows)) / (curvatures * examples.weights)[first_rows]
    design = _Design(kernel, examples.codes, first_rows[np.argsort(keys)])
    # Repeats of an input are held out together, unless the inputs are few and all support rows.
    if len(first_rows) <= len(design.support_codes) and 2 * len(first_rows) < len(values):
        group_ids = first_rows = np.arange(len(values))
    held_out_count = int(_CONFIG.calibration_share * len(first_rows))
    held_out_rows = first_rows[: min(held_out_count, _CONFIG.max_calibration_rows)]
    held_out = examples.select_rows(held_out_rows)
    row_weights = np.where(group_ids < len(held_out), 0.0, examples.weights)
    parameters = np.zeros(design.parameter_count)
    for _ in range(_CONFIG.newton_steps - 1):
        parameters += design.solve_newton_step(
            parameters, slopes * row_weights, curvatures * row_weights, rng
        )
        means = design.compute_means(parameters)
        latent = _fit_variance(training_link, variance, means[held_out_rows], held_out.values)
        variance = min(variance, float(latent.variances[0]))
        priors = Normals(means, np.full(len(means), variance))
        tilted = compute_tilted_moments(training_link, values, priors)
        slopes = (tilted.means - means) / variance
        reductions = np.maximum(1 - tilted.variances / variance, _CONFIG.min_relative_curvature)
        curvatures = reductions / variance
    parameters += design.solve_newton_step(
        parameters, slopes * examples.weights, curvatures * examples.weights, rng
    )
    linear_weights, intercept, weights = design.split_parameters(parameters)
    return Posterior(
        kernel=kernel,
        link=training_link,
        support_codes=design.support_codes,
        weights=weights,
        intercept=intercept,
        linear_weights=linear_weights,
        site_variances=np.zeros(0),
        typical_variance=float(latent.variances[0]),
        score_bounds=compute_score_bounds(
            compute_interval_scores(training_link, latent, held_out.values)
        ),
    )


def _fit_variance(link: Link, variance: float, means: FloatArray, values: FloatArray) -> Normals:
    """Return `means` with the multiple of `variance` that best explains held-out `values`."""
    variances = np.maximum(variance * _VARIANCE_FACTORS, _CONFIG.min_variance)
    candidates = [Normals(means, np.full(len(means), each)) for each in variances]
    return max(
        candidates, key=lambda each: compute_tilted_moments(link, values, each).log_densities.sum()
    )
