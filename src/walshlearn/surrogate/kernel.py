"""The prior covariance: a constant, an additive part, and a product of one factor per variable."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.input_space import InputSpace
from walshlearn.surrogate.basis import VariableBasis

type Matrix = NDArray[Any]
"""An array of float32 or float64."""

_CONSTANT_VARIANCE = 2.0
_MAX_SIMILARITY_FEATURES = 1024
_MIN_EXPONENT = -30.0  # avoids subnormal float32 products, which are slow


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The bases of all variables, side by side."""

    bases: tuple[VariableBasis, ...]

    @classmethod
    def from_codes(cls, space: InputSpace, codes: NDArray[Any]) -> Self:
        return cls(tuple(map(VariableBasis.from_codes, space.variables, codes.T, strict=True)))

    @cached_property
    def level_counts(self) -> list[int]:
        return [len(basis.variable.levels) for basis in self.bases]

    @cached_property
    def column_slices(self) -> list[slice]:
        """The columns of each variable."""
        offsets = np.cumsum([0, *(basis.width for basis in self.bases)]).tolist()
        return [slice(start, stop) for start, stop in pairwise(offsets)]

    @cached_property
    def column_groups(self) -> IntArray:
        """The group of each column."""
        widths = [width for basis in self.bases for width in basis.group_widths]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def group_variables(self) -> IntArray:
        """The variable of each group."""
        group_counts = [len(basis.group_widths) for basis in self.bases]
        return np.repeat(np.arange(len(self.bases)), group_counts)

    @cached_property
    def similarity_slices(self) -> list[slice]:
        """The columns of each variable whose level similarity is learned."""
        if len(self.column_groups) > _MAX_SIMILARITY_FEATURES:
            return []
        pairs = zip(self.bases, self.column_slices, strict=True)
        return [columns for basis, columns in pairs if basis.has_similarity]

    def compute_features(self, codes: NDArray[Any], dtype: DTypeLike = np.float64) -> Matrix:
        """Return the features of `codes`, with shape (rows, columns)."""
        blocks = list(map(VariableBasis.compute_features, self.bases, codes.T, strict=True))
        return np.concatenate(blocks, axis=1, dtype=dtype)


@dataclass(frozen=True, eq=False)
class Kernel:
    """The covariance `constant + a(x).a(x') + amplitude^2 exp(-|e(x) - e(x')|^2 / 2)`.

    `a` scales each group of features. The embedding `e` does too, and then mixes the indicators of
    each variable, which moves similar levels together.

    Attributes:
        layout: The features.
        log_scales: Logarithms of the additive scale of each group, of the embedding's scale of each
            group, of the amplitude, and of the standard deviation of the latent noise.
        mixings: For each of `layout.similarity_slices`, its mixing matrix minus the identity.
        max_degree: If not None, the exponential gives way to the Taylor polynomial of
            `exp(e(x).e(x'))` of this degree, so that no term has more variables.
    """

    layout: FeatureLayout
    log_scales: FloatArray
    mixings: tuple[FloatArray, ...]
    max_degree: int | None

    @property
    def noise_variance(self) -> float:
        return float(np.exp(2 * self.log_scales[-1]))

    @property
    def product_variance(self) -> float:
        return float(np.exp(2 * self.log_scales[-2]))

    @cached_property
    def additive_variances(self) -> FloatArray:
        """The prior variance of each column's weight."""
        if self.max_degree == 0:
            return np.zeros(len(self.layout.column_groups))
        return np.exp(2 * self.log_scales[self.layout.column_groups])

    @cached_property
    def _embedding_scales(self) -> FloatArray:
        group_count = len(self.layout.group_variables)
        return np.exp(self.log_scales[group_count + self.layout.column_groups])

    def embed_features(self, features: Matrix) -> Matrix:
        """Return the embedding of each row of `features`, in the same shape and dtype."""
        embedding: Matrix = features * self._embedding_scales.astype(features.dtype)
        for columns, mixing in zip(self.layout.similarity_slices, self.mixings, strict=True):
            embedding[:, columns] += embedding[:, columns] @ mixing.astype(features.dtype)
        return embedding

    def compute_product(self, left: Matrix, right: Matrix) -> Matrix:
        """Return the product part of the covariance between the rows of two embeddings."""
        if self.max_degree is not None:
            return self.product_variance * _sum_exponential_series(left @ right.T, self.max_degree)
        # Two more columns let one matrix product yield the whole exponent.
        offset = float(self.log_scales[-2])
        left_terms = offset - np.vecdot(left, left)[:, None] / 2
        right_terms = offset - np.vecdot(right, right)[:, None] / 2
        exponents: Matrix = (
            np.hstack([left, left_terms, np.ones_like(left_terms)])
            @ np.hstack([right, np.ones_like(right_terms), right_terms]).T
        )
        np.maximum(exponents, _MIN_EXPONENT, out=exponents)
        return np.exp(exponents, out=exponents)

    def compute_additive(self, left: Matrix, right: Matrix) -> Matrix:
        """Return the constant and additive parts of the covariance between rows of features."""
        covariance: Matrix = (left * self.additive_variances.astype(left.dtype)) @ right.T
        covariance += _CONSTANT_VARIANCE
        return covariance

    def compute_covariance(self, left: Matrix, right: Matrix) -> Matrix:
        """Return the covariance between rows of features, without the latent noise."""
        covariance = self.compute_product(self.embed_features(left), self.embed_features(right))
        covariance += self.compute_additive(left, right)
        return covariance

    def compute_variances(self, features: Matrix) -> FloatArray:
        """Return the diagonal of `compute_covariance(features, features)`."""
        product: Matrix | float = 1.0
        if self.max_degree is not None:
            embedding = self.embed_features(features)
            product = _sum_exponential_series(np.vecdot(embedding, embedding), self.max_degree)
        additive = features**2 @ self.additive_variances
        return np.asarray(_CONSTANT_VARIANCE + additive + self.product_variance * product)

    def compute_linear_weights(
        self, features: Matrix, weights: FloatArray
    ) -> tuple[float, FloatArray]:
        """Return the intercept and column weights of `compute_additive(x, features) @ weights`."""
        intercept = _CONSTANT_VARIANCE * float(weights.sum())
        return intercept, self.additive_variances * (weights @ features)

    def compute_gradient(
        self, features: Matrix, product: Matrix, sensitivity: Matrix, row_weights: FloatArray
    ) -> FloatArray:
        """Return the gradient of `sum(sensitivity * covariance) / 2` in `log_scales` and `mixings`.

        Args:
            features: The features of some rows.
            product: `compute_product` of their embedding with itself.
            sensitivity: A symmetric matrix over the rows. It is overwritten.
            row_weights: The divisor of each row's latent noise variance.
        """
        groups = self.layout.column_groups
        additive = np.vecdot(features.T, features.T @ sensitivity) * self.additive_variances
        noise = np.sum(sensitivity.diagonal() / row_weights) * self.noise_variance
        embedding = self.embed_features(features)
        if self.max_degree is None:
            sensitivity *= product
            row_sums = sensitivity.sum(axis=1, keepdims=True)
            amplitude = row_sums.sum()
            backward = sensitivity @ embedding - row_sums * embedding
        else:
            amplitude = np.vdot(sensitivity, product)
            sensitivity *= _sum_exponential_series(embedding @ embedding.T, self.max_degree - 1)
            backward = self.product_variance * (sensitivity @ embedding)
        mixing_gradients = [
            (features[:, columns].T @ backward[:, columns]).ravel()
            * self._embedding_scales[columns.start]
            for columns in self.layout.similarity_slices
        ]
        scales = np.bincount(groups, np.vecdot(embedding.T, backward.T))
        return np.concatenate(
            [np.bincount(groups, additive), scales, [amplitude, noise], *mixing_gradients]
        )


def _sum_exponential_series(arguments: Matrix, degree: int) -> Matrix:
    """Return the Taylor polynomial of `exp` at each of `arguments`; 0 if `degree` is negative."""
    total = np.zeros_like(arguments)
    for power in range(degree, -1, -1):
        total *= arguments
        total /= power + 1
        total += 1
    return total
