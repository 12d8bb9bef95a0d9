"""Measured values and interactions of many rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from walshlearn.attribution.explanation import Explanation
from walshlearn.attribution.indices import IndexType, InteractionIndex, format_index_type
from walshlearn.bits.parities import IndexSet
from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.stop_reasons import StopReason
from walshlearn.utils import formatting
from walshlearn.utils.errors import InputError
from walshlearn.utils.formatting import format_count, format_table

_MAX_VALUES = 1 << 27


@dataclass(frozen=True)
class RowEstimates:
    """The arrays of a run. Rows that are not finished hold NaN.

    Attributes:
        base_values: The mean prediction for the background, of shape (outputs,).
        values: Shape (rows, sets, outputs).
        standard_errors: Shape (rows, sets, outputs).
        predictions: Shape (rows, outputs).
        mean_outputs: Over the index's distribution of coalitions, of shape (rows, outputs).
        coalition_counts: Shape (rows,), and 0 for a row that is not finished.
    """

    base_values: FloatArray
    values: FloatArray
    standard_errors: FloatArray
    predictions: FloatArray
    mean_outputs: FloatArray
    coalition_counts: IntArray

    @classmethod
    def create_empty(cls, row_count: int, set_count: int, base_values: FloatArray) -> Self:
        """Allocate the arrays, or raise InputError if they are too large."""
        shape = (row_count, set_count, len(base_values))
        if (value_count := row_count * set_count * len(base_values)) > _MAX_VALUES:
            raise InputError(
                f"the result would have {value_count:,} values, and the limit is {_MAX_VALUES:,}: "
                "pass fewer rows, lower the order or use groups"
            )
        return cls(
            base_values,
            np.full(shape, np.nan),
            np.full(shape, np.nan),
            np.full(shape[::2], np.nan),
            np.full(shape[::2], np.nan),
            np.zeros(row_count, np.int64),
        )

    def store_constant_rows(self, rows: IntArray) -> None:
        """Store the result for `rows` in which no feature changes the prediction."""
        self.values[rows] = 0
        self.standard_errors[rows] = 0
        self.predictions[rows] = self.base_values
        self.mean_outputs[rows] = self.base_values
        self.coalition_counts[rows] = 1


class RowExplanations:
    """The result of `explain_rows`. A *feature* is a group, if `groups` was given.

    Shapes are those of shap: if `predict` returns a 2-D array, values have a last axis of outputs.

    Attributes:
        values: Each single feature's value, of shape (rows, features).
        standard_errors: Of `values`. NaN where none can be given, and `notes` then says why.
        set_values: The value of each of `sets`, of shape (rows, sets).
        set_standard_errors: Of `set_values`.
        base_values: The mean prediction for the background, repeated to the shape (rows,).
        predictions: The model's output for each row, of shape (rows,).
        coalition_counts: The number of coalitions of each row, of shape (rows,).
        data: Each row's feature values, of shape (rows, features). NaN for a group of several.
        feature_names: The name of each feature.
        index: The kind of index.
        order: The size of the largest sets.
        notes: Limits of this result.
    """

    def __init__(
        self,
        index: InteractionIndex,
        estimates: RowEstimates,
        has_output_axis: bool,
        feature_names: tuple[str, ...],
        data: np.ndarray[Any, Any],
        max_error: float | None,
    ) -> None:
        self._index = index
        self._estimates = estimates
        self._max_error = max_error
        self._output_selector = slice(None) if has_output_axis else 0
        self.set_values = estimates.values[..., self._output_selector]
        self.set_standard_errors = estimates.standard_errors[..., self._output_selector]
        self.values = self.set_values[:, : index.n]
        self.standard_errors = self.set_standard_errors[:, : index.n]
        self.base_values = np.tile(estimates.base_values, (len(data), 1))[:, self._output_selector]
        self.predictions = estimates.predictions[:, self._output_selector]
        self.coalition_counts = estimates.coalition_counts
        self.data = data
        self.feature_names = feature_names
        self.index: IndexType = index.name
        self.order = index.order
        self.notes = self._build_notes(slice(None), slice(None))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def sets(self) -> list[IndexSet]:
        """All sets of 1 to `order` feature indices, in order of size and then lexicographic."""
        return self._index.list_terms()

    @cached_property
    def set_importance(self) -> FloatArray:
        """The mean magnitude of `set_values` over the finished rows, of shape (sets,)."""
        finished_count = np.count_nonzero(self.coalition_counts)
        return np.asarray(np.nansum(np.abs(self.set_values), axis=0) / max(finished_count, 1))

    @property
    def importance(self) -> FloatArray:
        """The global importance: `set_importance` of the single features, of shape (features,)."""
        return self.set_importance[: self._index.n]

    @property
    def interaction_values(self) -> FloatArray:
        """shap's matrices, of shape (rows, features, features).

        Half of a pair's value is on each side of the diagonal, and each row of a matrix adds up to
        that feature's value in `to_shap`.

        Raises:
            InputError: If `order` is not 2.
        """
        if self.order != 2:
            raise InputError(f"interaction_values needs order=2, not {self.order}: use set_values")
        n = self._index.n
        matrices = np.zeros((len(self), n, *self.values.shape[1:]))
        first, second = np.triu_indices(n, 1)
        matrices[:, first, second] = self.set_values[:, n:] / 2
        matrices[:, second, first] = self.set_values[:, n:] / 2
        matrices[:, range(n), range(n)] = self._attribute_to_features() - matrices.sum(axis=2)
        return matrices

    def get_explanation(self, row: int, output: int | None = None) -> Explanation:
        """Return one row's result in the form that `explain` gives.

        Args:
            row: The row's position.
            output: The output's index. It may be None if there is only one.

        Raises:
            InputError: If `row` or `output` is out of range, or `output` is needed.
        """
        estimates = self._estimates
        output_count = len(estimates.base_values)
        if output is None and output_count > 1:
            raise InputError(f"predict has {output_count} outputs: choose one with output=")
        output = output or 0
        for name, value, count in (("row", row, len(self)), ("output", output, output_count)):
            if value not in range(-count, count):
                raise InputError(f"{name} must be an index below {count}, not {value!r}")
        errors = estimates.standard_errors[row, :, output]
        stop_reason = StopReason.QUERY_BUDGET.value
        if not errors.any():
            stop_reason = StopReason.ENUMERATED.value
        elif self._max_error is not None and errors.max() <= self._max_error:
            stop_reason = "the standard errors reached max_error"
        return Explanation(
            dict(zip(self.sets, estimates.values[row, :, output].tolist(), strict=True)),
            dict(zip(self.sets, errors.tolist(), strict=True)),
            self.index,
            self.order,
            self.feature_names,
            float(estimates.base_values[output]),
            float(estimates.predictions[row, output]),
            int(self.coalition_counts[row]),
            stop_reason,
            self._build_notes([row], [output]),
            float(estimates.mean_outputs[row, output]),
        )

    def to_shap(self) -> Any:
        """Return a `shap.Explanation` with one value for each feature, for shap's plots.

        Under k-SII, FSII and STII, each interaction is divided equally among its features, which
        gives the Shapley values.

        Raises:
            InputError: If shap is not installed.
        """
        try:
            import shap
        except ImportError:
            raise InputError("to_shap needs shap: pip install shap") from None
        return shap.Explanation(
            self._attribute_to_features(),
            base_values=self.base_values.copy(),
            data=self.data,
            feature_names=list(self.feature_names),
        )

    def to_shapiq(self, row: int | None = None, output: int | None = None) -> Any:
        """Return `get_explanation(row, output).to_shapiq()`, or a list of them for all rows."""
        if row is None:
            return [self.to_shapiq(each, output) for each in range(len(self))]
        return self.get_explanation(row, output).to_shapiq()

    def format_summary(self, top: int = 10) -> str:
        """Return a text report with the `top` features, by their importance over all outputs."""
        importance = self.importance.reshape(self._index.n, -1).mean(axis=1)
        ranking = np.argsort(-importance, kind="stable")[:top]
        rows = [(f"{importance[each]:.4g}", self.feature_names[each]) for each in ranking]
        return "\n".join(
            [
                f"{format_index_type(self.index)} values of {format_count(len(self), 'row')}, "
                f"{format_count(self._index.n, 'feature')} and "
                f"{format_count(len(self._estimates.base_values), 'output')}, from "
                f"{format_count(int(self.coalition_counts.sum()), 'coalition')}.",
                *(f"Note: {note}." for note in self.notes),
                "",
                *format_table(("mean |value|", "feature"), rows, "><"),
                *formatting.format_omitted_count(self._index.n, top),
            ]
        )

    def __repr__(self) -> str:
        return self.format_summary()

    def _attribute_to_features(self) -> FloatArray:
        """Return each feature's Shapley value, or its Banzhaf value under that index."""
        values = self.values.copy()
        if self.index not in ("shapley", "banzhaf"):
            for position, index_set in enumerate(self.sets[self._index.n :], self._index.n):
                values[:, index_set] += self.set_values[:, [position]] / len(index_set)
        return values

    def _build_notes(self, rows: slice | list[int], outputs: slice | list[int]) -> tuple[str, ...]:
        errors = self._estimates.standard_errors[rows][:, :, outputs]
        is_finished = self.coalition_counts[rows] > 0
        conditions = {
            "no values, because the run ended early": ~is_finished,
            "standard errors of NaN, because an output never changed or the budget is too small": (
                is_finished & np.isnan(errors).any(axis=(1, 2))
            ),
            "a standard error over max_error: raise budget": (
                (errors > (self._max_error or np.inf)).any(axis=(1, 2))
            ),
        }
        return tuple(
            f"{format_count(int(is_affected.sum()), 'row has', 'rows have')} {text}"
            for text, is_affected in conditions.items()
            if is_affected.any()
        )
