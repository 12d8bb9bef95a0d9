"""The rows that the scikit-learn estimators pass to a model, in training and in prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core import frames
from walshlearn.core.levels import BINARY_LEVELS, NUMBER_PATTERN
from walshlearn.core.variables import is_number
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.model import Model

_IMPUTATION_COUNT = 32


def merge_duplicate_rows(
    rows: NDArray[Any], targets: NDArray[Any], weights: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the index and the total weight of each distinct example of positive weight.

    They are sorted by their numbers, so a weight of 2 gives the same result as a repeated row.

    Args:
        rows: The inputs, shape (rows, features).
        targets: Numbers, shape (rows,) or (rows, outputs).
        weights: Nonnegative, shape (rows,).
    """
    kept = np.flatnonzero(weights)
    numbers = [*targets[kept].reshape(len(kept), -1).T]
    labels = []
    for column in rows[kept].T:
        values, indices = frames.factorize_column(column)
        if all(isinstance(value, int | float) for value in values):
            numbers.append(np.array(values, np.float64)[indices])
        else:
            labels.append(indices)
    group_ids = frames.group_rows(np.column_stack([*numbers, *labels]))
    first_rows = np.unique(group_ids, return_index=True)[1]
    order = np.lexsort([column[first_rows] for column in numbers])
    return kept[first_rows[order]], np.bincount(group_ids, weights[kept])[order]


def round_to_levels(model: Model, x: Any) -> Any:
    """Return `x` as bits if its values and the model's levels are numbers, by the nearer level."""
    pairs = model.levels or (BINARY_LEVELS,) * model.n
    rows = np.asarray(x)
    has_numeric_levels = all(NUMBER_PATTERN.fullmatch(level) for pair in pairs for level in pair)
    if not has_numeric_levels or rows.shape[1] != model.n:
        return x
    if rows.dtype.kind not in "biuf" and not all(map(is_number, rows.flat)):
        return x
    is_high: BoolArray = rows > np.array(pairs, np.float64).mean(axis=1)
    return is_high


def average_over_unknown_levels(
    model: CategoricalModel, codes: FloatArray, predict_values: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Return `predict_values(codes)`, averaged over the training levels where a code is NaN."""
    is_unknown = np.isnan(codes)
    values = predict_values(np.nan_to_num(codes))
    if len(row_indices := np.flatnonzero(is_unknown.any(axis=1))):
        rng = np.random.default_rng(0)
        quantiles = (np.arange(_IMPUTATION_COUNT) + 0.5) / _IMPUTATION_COUNT
        imputations = np.column_stack(
            [
                np.searchsorted(np.cumsum(weights), rng.permutation(quantiles))
                for weights in model.level_weights
            ]
        )
        values[row_indices] = np.mean(
            [
                predict_values(np.where(is_unknown[row_indices], imputed, codes[row_indices]))
                for imputed in imputations
            ],
            axis=0,
        )
    return values
