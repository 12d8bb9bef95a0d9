"""Linear algebra that the estimators share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray

MAX_CHUNK_CELLS = 1 << 22


def solve_penalized(design: FloatArray, penalties: FloatArray, values: FloatArray) -> FloatArray:
    """Solve `(design.T @ design + diag(penalties)) @ x = values` in the smaller dimension."""
    row_count, column_count = design.shape
    if column_count <= row_count:
        return np.asarray(np.linalg.solve(design.T @ design + np.diag(penalties), values))
    scaled = design / penalties
    dual = np.linalg.solve(scaled @ design.T + np.eye(row_count), scaled @ values)
    return np.asarray((values.T / penalties).T - scaled.T @ dual)


def sum_column_products(weights: NDArray[Any], table: NDArray[Any], sets: IntArray) -> NDArray[Any]:
    """Return `table[:, columns].prod(axis=1) @ weights` for each row `columns` of `sets`.

    Args:
        weights: Shape (rows, outputs).
        table: Shape (rows, n).
        sets: Column indices, of shape (sets, set size).

    Returns:
        An array of shape (sets, outputs).
    """
    if sets.shape[1] == 1:
        return np.asarray((table.T @ weights)[sets[:, 0]])
    prefix_shape = (table.shape[1],) * (sets.shape[1] - 1)
    _, first_indices, prefix_indices = np.unique(
        np.ravel_multi_index(tuple(sets.T[:-1]), prefix_shape),
        return_index=True,
        return_inverse=True,
    )
    prefixes = sets[first_indices, :-1]
    sums = np.empty((len(prefixes), weights.shape[1], table.shape[1]), table.dtype)
    chunk_size = max(MAX_CHUNK_CELLS // weights.size, 1)
    for start in range(0, len(prefixes), chunk_size):
        chunk = slice(start, start + chunk_size)
        products = table[:, prefixes[chunk]].prod(axis=2)
        sums[chunk] = np.tensordot(products[:, :, None] * weights[:, None], table, (0, 0))
    return np.asarray(sums[prefix_indices, :, sets[:, -1]])
