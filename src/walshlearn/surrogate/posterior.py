"""The fitted model of one output."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from walshlearn.bits.runtime import FloatArray
from walshlearn.surrogate.conformal import Interval, get_score_bound
from walshlearn.surrogate.kernel import Kernel, Matrix
from walshlearn.surrogate.likelihood import Normals, compute_output_bounds
from walshlearn.surrogate.links import Link
from walshlearn.surrogate.operators import (
    FeatureOperator,
    GridProduct,
    iterate_features,
    iterate_products,
)
from walshlearn.surrogate.propagation import factorize_covariance

_MAX_EXACT_VARIANCE_ROWS = 128
_MAX_DOUBLE_ENTRIES = 1 << 26
_FEATURES_PER_ENTRY = 64
"""Each entry of the covariance costs one exponential, or as much as this many features."""
_MAX_RELATIVE_WEIGHT_NORM = 1e4
_CHUNK_ROWS = 1 << 18


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """A `LevelPredictor`: a Gaussian process conditioned on examples, followed by a link.

    Attributes:
        kernel: The prior covariance of the latent function.
        link: Maps latent values to outputs.
        support_codes: The rows around which the product part is expanded.
        weights: The weight of each of them in the latent mean.
        intercept: The constant of the latent mean.
        linear_weights: The weight of each feature in the latent mean.
        site_variances: The variance of the pseudo-observation at each support row, with the latent
            noise. Empty after an approximate fit, where every row has `typical_variance`.
        typical_variance: The median latent variance at a row that was left out.
        min_value: No prediction is lower.
        score_bounds: For each confidence level, the half-width of an interval in standard
            deviations.
    """

    kernel: Kernel
    link: Link
    support_codes: FloatArray
    weights: FloatArray
    intercept: float
    linear_weights: FloatArray
    site_variances: FloatArray
    typical_variance: float
    min_value: float = -np.inf
    score_bounds: tuple[float, ...] = ()

    def predict_values(self, codes: NDArray[Any]) -> FloatArray:
        """Return the expected output, or the probability of 1, for each row of `codes`."""
        values = np.empty(len(codes))
        # A row's own variance takes time quadratic in the support rows, and matters only with few.
        is_exact = self.link.kind != "identity" and len(self.weights) <= _MAX_EXACT_VARIANCE_ROWS
        for start in range(0, len(codes), _CHUNK_ROWS):
            chunk = codes[start : start + _CHUNK_ROWS]
            variances = self._predict_variances(chunk) if is_exact else self.typical_variance
            means = self.predict_latent_means(chunk)
            values[start : start + _CHUNK_ROWS] = self.link.compute_means(means, variances)
        return np.maximum(values, self.min_value)

    def predict_interval(self, codes: NDArray[Any], confidence: float) -> Interval | None:
        """Return bounds on a new measurement at each row, or None if too few rows calibrate them.

        They always include the result of `predict_values`.
        """
        bound = get_score_bound(self.score_bounds, confidence)
        if bound is None:
            return None
        lower, upper = compute_output_bounds(self.link, self.predict_latent(codes), bound)
        values = self.predict_values(codes)
        return Interval(np.clip(lower, min(self.min_value, 0.0), values), np.maximum(upper, values))

    def predict_latent_means(self, codes: NDArray[Any]) -> FloatArray:
        """Return the posterior mean of the latent function at each row of `codes`."""
        kernel = self.kernel
        support = self._support_embedding
        if split := GridProduct.find_split(kernel, codes):
            operator = GridProduct.from_codes(kernel, codes, support, split)
            product = operator.multiply_vector(self.weights)
        else:
            dtype = np.float32 if self._allows_single_precision(len(codes)) else np.float64
            weights = self.weights.astype(dtype)
            chunks = iterate_products(kernel, codes, support.astype(dtype))
            product = np.concatenate([chunk @ weights for chunk in chunks])
        additive = FeatureOperator(kernel.layout, codes).multiply_vector(self.linear_weights)
        return np.asarray(self.intercept + additive + product)

    def predict_latent(self, codes: NDArray[Any]) -> Normals:
        """Return the distribution of the latent value, with its noise, at each row of `codes`."""
        return Normals(self.predict_latent_means(codes), self._predict_variances(codes))

    def draw_outputs(
        self, codes: NDArray[Any], draw_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return joint draws, with shape (rows, `draw_count`), from an exact real posterior."""
        features = self.kernel.layout.compute_features(codes)
        whitened = self._whiten_covariance(features)
        covariance = self.kernel.compute_covariance(features, features) - whitened.T @ whitened
        factor = factorize_covariance(covariance, np.full(len(codes), self.kernel.noise_variance))
        deviations = factor @ rng.standard_normal((len(codes), draw_count))
        return self.link.apply_link(self.predict_latent_means(codes)[:, None] + deviations)

    def _allows_single_precision(self, row_count: int) -> bool:
        """Return whether the job is long, and its rounding negligible beside the uncertainty."""
        norm = float(np.linalg.norm(self.weights)) * self.kernel.product_variance
        is_accurate = norm <= _MAX_RELATIVE_WEIGHT_NORM * np.sqrt(self.typical_variance)
        entry_cost = max(len(self.linear_weights) / _FEATURES_PER_ENTRY, 1)
        return row_count * len(self.weights) * entry_cost > _MAX_DOUBLE_ENTRIES and bool(
            is_accurate
        )

    def _predict_variances(self, codes: NDArray[Any]) -> FloatArray:
        if not len(self.site_variances):
            return np.full(len(codes), self.typical_variance)
        chunks = [
            self.kernel.compute_variances(features)
            - (self._whiten_covariance(features) ** 2).sum(0)
            for features in iterate_features(self.kernel.layout, codes)
        ]
        return np.maximum(np.concatenate(chunks), 0) + self.kernel.noise_variance

    def _whiten_covariance(self, features: Matrix) -> Matrix:
        """Return the covariance of the whitened sites with the rows of `features`."""
        kernel = self.kernel
        covariance = kernel.compute_additive(features, self._support_features)
        covariance += kernel.compute_product(
            kernel.embed_features(features), self._support_embedding
        )
        return np.asarray(
            solve_triangular(self._factor, covariance.T, lower=True, check_finite=False)
        )

    @cached_property
    def _support_features(self) -> Matrix:
        return self.kernel.layout.compute_features(self.support_codes)

    @cached_property
    def _support_embedding(self) -> Matrix:
        return self.kernel.embed_features(self._support_features)

    @cached_property
    def _factor(self) -> Matrix:
        covariance = self.kernel.compute_covariance(self._support_features, self._support_features)
        return factorize_covariance(covariance, self.site_variances)
