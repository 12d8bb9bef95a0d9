"""Feature masking: a model's prediction for one row, as a function of which features are kept."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.api.feature_rows import mix_rows, stack_rows
from walshlearn.bits.matrix import pack_inputs
from walshlearn.core import ports
from walshlearn.utils.errors import InputError

_MAX_CHUNK_CELLS = 1 << 22


def masked(
    predict: Callable[[Any], ArrayLike],
    row: Any,
    baseline: Any,
    *,
    output: int | None = None,
    names: Sequence[str] | None = None,
) -> MaskedOracle:
    """Create a box whose input i selects feature i from `row` (1) or from `baseline` (0).

    Args:
        predict: The model. It gets a DataFrame if `row` or `baseline` is one or is a pandas
            Series, and otherwise an array. Values keep their types.
        row: A list, a dict, an array, or a pandas or polars Series or DataFrame of one row.
        baseline: One value, one such row, or several rows, over which predictions are averaged.
        output: The index of one column of the predictions.
        names: The input names. By default, the column names, or the values of a row of strings.

    Returns:
        A box for `explain`, `learn` or `find_spectrum`.

    Raises:
        InputError: `row` is not one row, or `baseline` or `names` does not match its features.

    >>> box = masked(lambda rows: rows.sum(axis=1), [5.0, 7.0], baseline=1.0)
    >>> box([[1, 1], [0, 1]])
    array([12.,  8.])
    """
    rows, row_count, feature_names = stack_rows(row, baseline, ("row", "baseline"))
    if row_count > 1:
        raise InputError(f"row must be one row of features, not {row_count}: see explain_rows")
    if names is None:
        return MaskedOracle(predict, rows, output, ports.deduplicate_names(feature_names))
    return MaskedOracle(
        predict, rows, output, ports.validate_names(names, len(feature_names), "names")
    )


class MaskedOracle:
    """The result of `masked`.

    Args:
        predict: The model.
        rows: The row to explain, followed by the baseline rows.
        output: The index of one column of the predictions, or None for all.
        names: The name of each feature.
    """

    def __init__(
        self,
        predict: Callable[[Any], ArrayLike],
        rows: Any,
        output: int | None,
        names: tuple[str, ...],
    ) -> None:
        self._predict = predict
        self._rows = rows
        self._output_index = output
        self.input_names = names
        self.n = len(names)

    def __call__(self, x: ArrayLike) -> NDArray[Any]:
        masks = pack_inputs(x, self.n).to_array()
        chunk_size = _MAX_CHUNK_CELLS // (len(self._rows) * self.n + 1) + 1
        starts = range(0, len(masks), chunk_size)
        return np.concatenate(
            [self._predict_masked(masks[start : start + chunk_size]) for start in starts]
        )

    def _predict_masked(self, masks: NDArray[np.bool_]) -> NDArray[Any]:
        """Return the mean prediction over the baselines for each row of `masks`."""
        baseline_indices = np.arange(1, len(self._rows))
        table = mix_rows(self._rows, np.zeros(len(masks), np.int64), baseline_indices, masks)
        outputs = np.asarray(self._predict(table))
        if (index := self._output_index) is not None:
            if outputs.ndim != 2 or not -outputs.shape[1] <= index < outputs.shape[1]:
                raise InputError(f"predict returned shape {outputs.shape}: no output {index}")
            outputs = outputs[:, index]
        if len(baseline_indices) == 1:
            return outputs
        return np.asarray(outputs.reshape(-1, len(masks), *outputs.shape[1:]).mean(axis=0))
