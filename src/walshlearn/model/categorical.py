"""The public `CategoricalModel` class."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.analysis.anova import Anova
from walshlearn.bits.runtime import BoolArray, FloatArray
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import LevelValue
from walshlearn.model import categorical_file, intervals, level_summary, optimum
from walshlearn.model.assessment import format_headline
from walshlearn.model.base import warn_if_forbidden
from walshlearn.model.categorical_data import CategoricalData, CategoricalOutput, compute_scores
from walshlearn.model.optimum import Optimum
from walshlearn.surrogate.conformal import Interval
from walshlearn.surrogate.posterior import Posterior
from walshlearn.utils import markup
from walshlearn.utils.errors import InputError

_NOTEBOOK_ROW_COUNT = 8


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CategoricalModel(CategoricalData):
    """A learned function of categorical and ordered inputs, with its measured error.

    It predicts like a `Model`. In place of a spectrum, `walshlearn.analysis.compute_effects` gives
    its effects by variable and level. `model[name_or_index]` is the model of one output.
    """

    def __getitem__(self, key: str | int) -> Self:
        selected = super().__getitem__(key)
        return self if self.flat else selected  # `self` may have its effects cached

    @property
    def spectrum(self) -> NoReturn:
        raise AttributeError("a categorical model has no spectrum: use analysis.compute_effects")

    @property
    def levels(self) -> dict[str, tuple[LevelValue, ...]]:
        """The levels of each variable. Those of a numeric one are interpolated."""
        return {variable.name: variable.levels for variable in self.space.variables}

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Predict the outputs for each row of `x`. Forbidden rows cause a UserWarning.

        So does a number beyond those seen by over a tenth of their range.

        Args:
            x: Level values of shape (row_count, n), a DataFrame or a list of dicts, which match
                by name, or one sequence a row. A number beyond those seen counts as the nearest.

        Returns:
            Predictions in the encoding of the training outputs, of shape (row_count,) or
            (row_count, output_count).

        Raises:
            InputError: `x` has the wrong shape, or a value that is not a level.
        """
        codes = self.space.encode_rows(x)
        warn_if_forbidden(self.forbidden.is_allowed(codes))
        self._warn_if_out_of_range(x)
        columns = [_predict_output(output, codes) for output in self.outputs]
        return self._stack_columns(columns).astype(self._get_prediction_dtype())

    def allowed(self, x: ArrayLike) -> BoolArray:
        """Return whether each row of `x` is outside the forbidden combinations."""
        return self.forbidden.is_allowed(self.space.encode_rows(x))

    def confidence(self, x: ArrayLike) -> FloatArray:
        """Return the probability that each prediction is correct, as `Model.confidence` does."""
        self._validate_boolean_output()
        codes = self.space.encode_rows(x)
        upper_limits = np.where(self.forbidden.is_allowed(codes), 1.0, 0.5)
        for mask in self.space.find_out_of_range_rows(x).values():
            upper_limits[mask] = 0.5
        return self._stack_columns(
            [np.minimum(_compute_confidence(each, codes), upper_limits) for each in self.outputs]
        )

    def predict_interval(self, x: ArrayLike, confidence: float = 0.95) -> Interval:
        """Return bounds on a new value of each real output, as `Model.predict_interval` does.

        The bounds are infinite in a row whose numbers make `predict` warn.
        """
        codes = self.space.encode_rows(x)
        warn_if_forbidden(self.forbidden.is_allowed(codes))
        compute_interval = partial(self._compute_interval, codes, confidence)
        interval = intervals.predict_intervals(self, compute_interval, confidence)
        for mask in self._warn_if_out_of_range(x):
            interval.lower[mask] -= np.inf  # the NaN of a Boolean output stays
            interval.upper[mask] += np.inf
        return interval

    def _warn_if_out_of_range(self, x: ArrayLike) -> list[BoolArray]:
        """Warn about each variable that is out of range in `x`, and return its mask of rows."""
        masks = self.space.find_out_of_range_rows(x)
        for variable, mask in masks.items():
            message = (
                f"{mask.sum()} row(s) have {variable.name} outside the learned range, "
                f"{variable.labels[0]} to {variable.labels[-1]}: the nearest end is used"
            )
            warnings.warn(message, stacklevel=3)
        return list(masks.values())

    def find_optimum(
        self, objective: str = "maximize", count: int = 1, *, confidence: float = 0.95
    ) -> Optimum:
        """Return the allowed inputs with the best predictions, as `Model.find_optimum` does."""
        output = self._get_only_output("{}.find_optimum()")
        optimum.validate_request(output, objective, count, confidence)
        predict_values = output.predictor.predict_values
        best = optimum.find_best_codes(predict_values, self.forbidden, objective, count)
        return Optimum.from_rows(
            self.input_names,
            self.space.decode_codes(best.codes),
            predict_values(best.codes),
            self._compute_interval(best.codes, confidence, output),
            best.is_exhaustive,
        )

    def _compute_interval(
        self, codes: NDArray[Any], confidence: float, output: CategoricalOutput
    ) -> Interval | None:
        if isinstance(output.predictor, Posterior) and not output.has_state:
            return output.predictor.predict_interval(codes, confidence)
        predicted = output.predictor.predict_values(codes)
        return intervals.compute_residual_interval(output, predicted, confidence, not self.rows)

    def get_anova(self) -> Anova:
        """Return the decomposition of the only output. Raises InputError if there are several."""
        self._get_only_output("compute_effects({})")
        return self._anova

    @cached_property
    def _anova(self) -> Anova:
        uniform = [np.full(count, 1 / count) for count in self.space.level_counts]
        return Anova(
            self.space,
            self.outputs[0].predict_means,
            self.level_weights or uniform,
            self.forbidden.is_allowed,
            self.forbidden.sample_allowed,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to `path` as JSON, atomically. Raises FormatError on failure."""
        categorical_file.write_categorical_model(self, path)

    def _reject_categorical_inputs(self, *arguments: object, **options: object) -> NoReturn:
        raise InputError(
            "equations and netlists need Boolean inputs, but this model has categorical ones: "
            "use predict, or show and analysis.compute_effects"
        )

    netlist = format_equations = export = _reject_categorical_inputs

    def _stack_columns(self, columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return columns[0] if self.flat else np.column_stack(columns)

    def __repr__(self) -> str:
        return "\n".join(level_summary.format_overview(self))

    def _repr_html_(self) -> str:
        cells = level_summary.format_variable_rows(self) if len(self) == 1 else []
        return markup.render_summary(
            level_summary.format_overview(self),
            cells[: _NOTEBOOK_ROW_COUNT + 1],
            headline=format_headline(self),
        )


def _predict_output(output: CategoricalOutput, codes: FloatArray) -> NDArray[Any]:
    values = output.predictor.predict_values(codes)
    if output.kind == OutputKind.REAL:
        return values
    return output.decode_predictions(compute_scores(values, output.kind) < 0)


def _compute_confidence(output: CategoricalOutput, codes: FloatArray) -> FloatArray | float:
    if output.calibration is None:
        return np.nan
    scores = compute_scores(output.predictor.predict_values(codes), output.kind)
    return output.calibration(scores, scores < 0)
