"""Held-out residuals from further folds, where one test set is too small for good intervals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray, map_in_threads
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.model.data import OutputModel
from walshlearn.model.model import Model
from walshlearn.pipeline.splitting import RowSplit
from walshlearn.pipeline.supervised import SupervisedFitter
from walshlearn.pipeline.validation import compute_tolerance
from walshlearn.surrogate.conformal import ResidualBounds

_FOLD_COUNT = 6
_MIN_RESIDUAL_COUNT = 400  # the coverage at 95% then has a standard deviation of one point
_MIN_EXACT_COUNT = 40
_MAX_INPUTS = 20
_MAX_OUTPUTS = 8


def calibrate_intervals(
    model: Model,
    fitter: SupervisedFitter,
    select_examples: Callable[[IntArray], tuple[BitMatrix, OutputBatch]],
    split: RowSplit,
    *,
    is_tested: bool,
    is_uniform: BoolArray | None = None,
) -> Model:
    """Return `model` with intervals from cross-validation, unless the folds would take long.

    Args:
        model: A model from `fit`.
        fitter: Fits the folds.
        select_examples: Returns the rows with the given indices.
        split: The split of the rows.
        is_tested: Whether `model` was trained on `split.training` alone, and not on all rows.
        is_uniform: The uniformly drawn rows, if others were chosen. Intervals hold on those too.
    """
    # A model that no row could test has no other source of residuals.
    is_wide = model.n > _MAX_INPUTS and len(split.test) > 0
    if is_wide or len(model) > _MAX_OUTPUTS or not split.needs_refit:
        return model
    inputs, outputs = select_examples(split.shuffled)
    keys = inputs.to_row_keys()
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    boundaries = np.append(starts, len(keys))
    fold_size = -(-len(starts) // _FOLD_COUNT)

    def calibrate_output(index: int) -> OutputModel:
        output = model.outputs[index]
        if output.kind != OutputKind.REAL:
            return output
        values = outputs.get_column(index)[starts]
        tolerance = compute_tolerance(fitter.encoding, index)
        predicted = np.zeros(0)
        if is_tested:
            tests = inputs.select_rows(starts[: len(split.test)])
            predicted = np.asarray(output.predictor(tests), np.float64)
        while (first := len(predicted)) < min(len(starts), _MIN_RESIDUAL_COUNT):
            if first >= _MIN_EXACT_COUNT and np.abs(values[:first] - predicted).max() <= tolerance:
                break
            last = min(first + fold_size, len(starts))
            training = np.delete(split.shuffled, slice(boundaries[first], boundaries[last]))
            predictor = fitter.fit_real_output(*select_examples(training), index).predictor
            fold = inputs.select_rows(starts[first:last])
            predicted = np.append(predicted, predictor(fold))
        rows = split.shuffled[starts[: len(predicted)]]
        subset = None if is_uniform is None else is_uniform[rows]
        bounds = ResidualBounds.from_predictions(values[: len(rows)], predicted, tolerance, subset)
        return replace(output, error=replace(output.error, residual_bounds=bounds))

    return replace(model, outputs=tuple(map_in_threads(calibrate_output, range(len(model)))))
