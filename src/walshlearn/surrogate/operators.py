"""Products of vectors with the features and covariances of many rows, without storing them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.surrogate.kernel import FeatureLayout, Kernel, Matrix

_CHUNK_ROWS = 512
_MAX_HALF_COMBINATIONS = 4096
_MAX_COMBINATIONS_PER_ROW = 256


def iterate_features(layout: FeatureLayout, codes: NDArray[Any]) -> Iterator[Matrix]:
    """Yield the features of consecutive chunks of `codes`; one empty chunk if there is no row."""
    for start in range(0, max(len(codes), 1), _CHUNK_ROWS):
        yield layout.compute_features(codes[start : start + _CHUNK_ROWS])


def iterate_products(kernel: Kernel, codes: NDArray[Any], support: Matrix) -> Iterator[Matrix]:
    """Yield the product covariance of chunks of `codes` with the embedding `support`."""
    for features in iterate_features(kernel.layout, codes):
        yield kernel.compute_product(kernel.embed_features(features.astype(support.dtype)), support)


class FeatureOperator:
    """The feature matrix of `codes`, as a table of distinct feature rows for each variable."""

    def __init__(self, layout: FeatureLayout, codes: NDArray[Any]) -> None:
        self._column_slices = layout.column_slices
        self._lookups = [
            basis.tabulate_features(column)
            for basis, column in zip(layout.bases, codes.T, strict=True)
        ]

    def multiply_vector(self, weights: FloatArray) -> FloatArray:
        """Return `features @ weights`."""
        pairs = zip(self._lookups, self._column_slices, strict=True)
        terms = ((table @ weights[columns])[indices] for (table, indices), columns in pairs)
        return np.asarray(sum(terms))

    def multiply_transposed(self, weights: FloatArray, power: int = 1) -> FloatArray:
        """Return `weights @ features**power`."""
        sums = (
            np.bincount(indices, weights, len(table)) @ table**power
            for table, indices in self._lookups
        )
        return np.concatenate(list(sums))


@dataclass(frozen=True)
class DenseProduct:
    """The product part of the covariance of some rows with the support rows, as a matrix."""

    matrix: Matrix

    def select_rows(self, rows: IntArray) -> Matrix:
        return self.matrix[rows]

    def multiply_vector(self, weights: FloatArray) -> FloatArray:
        return np.asarray(self.matrix @ weights.astype(self.matrix.dtype), np.float64)

    def multiply_transposed(self, weights: FloatArray) -> FloatArray:
        return np.asarray(weights.astype(self.matrix.dtype) @ self.matrix, np.float64)


@dataclass(frozen=True)
class GridProduct:
    """The same matrix for rows that fill much of a small space, as one factor for each half.

    The row whose index in the enumerated space is `i * len(right) + j` is `left[i] * right[j]`.
    """

    left: Matrix
    right: Matrix
    row_indices: IntArray

    @staticmethod
    def find_split(kernel: Kernel, codes: NDArray[Any]) -> int | None:
        """Return the number of variables in the first half, or None if factoring does not pay."""
        counts = kernel.layout.level_counts
        combination_count = math.prod(counts)
        if combination_count > _MAX_COMBINATIONS_PER_ROW * len(codes) or len(counts) < 2:
            return None
        left_counts = np.cumprod(counts)[:-1]
        sizes = np.maximum(left_counts, combination_count // left_counts)
        is_small = sizes.min() <= min(_MAX_HALF_COMBINATIONS, len(codes) // 2)
        if is_small and kernel.max_degree is None and not (codes % 1).any():
            return int(sizes.argmin()) + 1
        return None

    @classmethod
    def from_codes(cls, kernel: Kernel, codes: NDArray[Any], support: Matrix, split: int) -> Self:
        """Factor the covariance with the embedding `support`, at a result of `find_split`."""
        layout = kernel.layout
        counts = layout.level_counts
        strides = math.prod(counts) // np.cumprod(counts)
        boundary = layout.column_slices[split].start
        halves = (
            (np.arange(0, math.prod(counts), strides[split - 1]), slice(boundary)),
            (np.arange(strides[split - 1]), slice(boundary, None)),
        )
        factors = []
        for indices, columns in halves:
            features = layout.compute_features(indices[:, None] // strides % counts)
            embedding = kernel.embed_features(features)
            factors.append(kernel.compute_product(embedding[:, columns], support[:, columns]))
        row_indices = codes.astype(np.int64) @ strides
        return cls(factors[0] / kernel.product_variance, factors[1], row_indices)

    def select_rows(self, rows: IntArray) -> Matrix:
        left_indices, right_indices = np.divmod(self.row_indices[rows], len(self.right))
        return np.asarray(self.left[left_indices] * self.right[right_indices])

    def multiply_vector(self, weights: FloatArray) -> FloatArray:
        return np.asarray(((self.left * weights) @ self.right.T).ravel()[self.row_indices])

    def multiply_transposed(self, weights: FloatArray) -> FloatArray:
        grid = np.bincount(self.row_indices, weights, len(self.left) * len(self.right))
        return np.asarray((self.left * (grid.reshape(len(self.left), -1) @ self.right)).sum(axis=0))
