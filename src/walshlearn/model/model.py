"""The public `Model` class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.bits.matrix import BitMatrix, pack_inputs
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray, map_in_threads
from walshlearn.core import frames
from walshlearn.core.levels import encode_rows
from walshlearn.core.outputs import OutputKind
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.model import effects, export, intervals, optimum, summary, writer
from walshlearn.model.base import warn_if_forbidden
from walshlearn.model.data import ModelData, OutputModel
from walshlearn.model.optimum import Optimum
from walshlearn.netlist.effort import Effort
from walshlearn.surrogate.conformal import Interval
from walshlearn.utils import markup
from walshlearn.utils.errors import InputError

if TYPE_CHECKING:
    from walshlearn.model.expressions import ModelExpressions

_NOTEBOOK_ROW_COUNT = 8
_MAX_SUMMARY_GATES = 500
_MAX_SUMMARY_EQUATION_LINES = 16


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Model(ModelData):
    """A learned function: its predictions, their confidence, and its measured error.

    `error` is measured on uniform inputs and `skewed_error` on inputs with few or many ones. With
    several outputs, they count the inputs on which any output is wrong, and `model[name_or_index]`
    is the model of one output.
    """

    def __getitem__(self, key: str | int) -> Self:
        selected = super().__getitem__(key)
        stats = selected.outputs[0].spectrum.stats
        return replace(
            selected,
            history=self.history if len(self) == 1 else (),
            stop_reason=stats.stop_reason if stats and self.finished else self.stop_reason,
        )

    @property
    def spectrum(self) -> Spectrum:
        """The spectrum of the only output. Raises InputError if there are several."""
        return self._get_only_output("{}.spectrum").reported_spectrum

    def get_output_spectrum(self) -> Spectrum:
        """Return `spectrum` in the output's own units: 0 and 1, not +1 and -1, for a 0/1 output."""
        spectrum = self.spectrum
        if self.outputs[0].kind != OutputKind.ZERO_ONE:
            return spectrum
        terms = {term: -coefficient / 2 for term, coefficient in spectrum.items()}
        terms[()] = terms.get((), 0.0) + 0.5
        errors = [spectrum.standard_errors.get(term, 0.0) / 2 for term in terms]
        parities = Parities.from_terms(self.n, list(terms))
        return Spectrum(parities, np.array([*terms.values()]), np.array(errors), self.input_names)

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Predict the outputs for each row of `x`. Forbidden rows cause a UserWarning.

        Args:
            x: Bits, or the values in `levels`, with shape (row_count, n).

        Returns:
            Predictions in the encoding and shape that `box` returns: (row_count,) or
            (row_count, output_count).

        Raises:
            InputError: `x` has the wrong shape, or an invalid or masked value.
        """
        inputs = self._pack_inputs(x)
        if self.forbidden:
            warn_if_forbidden(self.forbidden.is_allowed(inputs))
        dtype = self._get_prediction_dtype()
        return self._map_predictions(inputs, OutputModel.decode_predictions, dtype)

    def allowed(self, x: ArrayLike) -> BoolArray:
        """Return whether each row of `x` is outside the forbidden cubes, shape (row_count,)."""
        return self.forbidden.is_allowed(self._pack_inputs(x))

    def confidence(self, x: ArrayLike) -> FloatArray:
        """Return the probability that each prediction is correct, calibrated on uniform inputs.

        Args:
            x: Inputs, as for `predict`.

        Returns:
            An array with the shape of `predict(x)`. Values are NaN for real outputs, and at most
            0.5 in forbidden rows.

        Raises:
            InputError: All outputs are real, or `x` is invalid.
        """
        self._validate_boolean_output()
        inputs = self._pack_inputs(x)
        confidence = self._map_predictions(
            inputs, partial(_compute_confidence, inputs), np.dtype(float)
        )
        if self.forbidden:
            is_forbidden = ~self.forbidden.is_allowed(inputs)
            confidence[is_forbidden] = np.minimum(confidence[is_forbidden], 0.5)
        return confidence

    def predict_interval(self, x: ArrayLike, confidence: float = 0.95) -> Interval:
        """Return bounds that include a new value of each real output with probability `confidence`.

        That holds on average over inputs like those on which the model was tested.

        Args:
            x: Inputs, as for `predict`.
            confidence: Above 0 and at most 0.999.

        Returns:
            `(lower, upper)`, each in the shape of `predict(x)`. NaN for Boolean outputs.

        Raises:
            InputError: No output is real, an argument is invalid, or the data are too few.
        """
        inputs = self._pack_inputs(x)
        warn_if_forbidden(self.forbidden.is_allowed(inputs))
        compute_interval = partial(self._compute_interval, inputs, confidence)
        return intervals.predict_intervals(self, compute_interval, confidence)

    def find_optimum(
        self, objective: str = "maximize", count: int = 1, *, confidence: float = 0.95
    ) -> Optimum:
        """Return the allowed inputs with the best predictions of the only output, which is real.

        Args:
            objective: "maximize" or "minimize".
            count: The number of inputs to return.
            confidence: That of their prediction intervals.

        Raises:
            InputError: An argument is invalid, or the output is Boolean or not the only one.
        """
        output = self._get_only_output("{}.find_optimum()")
        optimum.validate_request(output, objective, count, confidence)
        best = optimum.find_best_bits(self, objective, count)
        inputs = pack_inputs(best.codes, self.n)
        return Optimum.from_rows(
            self.input_names,
            optimum.decode_bits(self, best.codes),
            np.asarray(output.predictor(inputs), np.float64),
            self._compute_interval(inputs, confidence, output),
            best.is_exhaustive,
        )

    def _compute_interval(
        self, inputs: BitMatrix, confidence: float, output: OutputModel
    ) -> Interval | None:
        predicted = np.asarray(output.predictor(inputs), np.float64)
        return intervals.compute_residual_interval(output, predicted, confidence, not self.rows)

    def _pack_inputs(self, x: ArrayLike) -> BitMatrix:
        frames.reject_masked_values(x)
        if frames.has_sequences(x, self.input_names):
            x = np.stack(frames.select_columns(x, self.input_names), axis=1)
        return pack_inputs(encode_rows(x, self.input_names, self.levels), self.n)

    def _map_predictions(
        self,
        inputs: BitMatrix,
        transform: Callable[[OutputModel, NDArray[Any]], Any],
        dtype: np.dtype[Any],
    ) -> NDArray[Any]:
        """Return `transform(output, predictions)` for each output, in the oracle's shape."""
        columns = np.empty((len(self), inputs.row_count), dtype)
        predict_output = self.create_batch_predictor(inputs)

        def fill_column(index: int) -> None:
            columns[index] = transform(self.outputs[index], predict_output(index))

        map_in_threads(fill_column, range(len(self)))
        result: NDArray[Any] = columns[0] if self.flat else columns.T
        return result

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to `path` as JSON, atomically. Raises FormatError on failure."""
        writer.write_model(self, path)

    def netlist(self) -> Circuit:
        """Return a circuit that computes exactly what `predict` does. An output of -1 is bit 1.

        Raises:
            InputError: The model has a real output.
        """
        return export.build_netlist(self)

    def format_equations(self, form: Literal["auto", "sop"] = "auto") -> str:
        """Return every output as equations, which compute exactly what `predict` does.

        docs/expressions.md gives their syntax.

        Args:
            form: "auto" for the shortest, such as `sum[16:0] = a[15:0] + b[15:0] + cin`, or "sop"
                for a minimal sum of products of each output, in the better polarity.

        Raises:
            InputError: `form` is unknown, or is "sop" and an output has no small sum of products.
        """
        from walshlearn.model.equations import format_model_equations
        from walshlearn.model.two_level import format_model_sums

        if form == "sop":
            return format_model_sums(self)
        if form != "auto":
            raise InputError(f"form must be 'auto' or 'sop', not {form!r}")
        return format_model_equations(self, self._expressions)

    @cached_property
    def _expressions(self) -> ModelExpressions:
        from walshlearn.model.expressions import build_expressions

        return build_expressions(self)

    def export(
        self, path: str | PathLike[str], *, structural: bool = False, effort: Effort = "medium"
    ) -> Circuit:
        """Write the model as a netlist or as source code.

        Args:
            path: The destination, ending in `.aig`, `.aag`, `.blif`, `.v` or `.c`, or for sums of
                products in `.eqn` or `.pla`.
            structural: Whether Verilog has only gates and scalar ports, as ABC needs, instead of
                operators and buses.
            effort: "low", "medium" or "high": how hard a netlist is optimized, with ABC if it is
                installed. The default takes under a minute, and "high" up to ten.

        Returns:
            The optimized circuit.

        Raises:
            InputError: The model has a real output, or `path` has another suffix or is not
                writable.
        """
        from walshlearn.model import two_level

        if Path(path).suffix.lower() in two_level.SUFFIXES:
            return two_level.export_sums(self, Path(path))
        return export.export_model(self, path, lambda: self._expressions, structural, effort)

    def __repr__(self) -> str:
        return "\n".join([summary.format_model(self), *self._format_short_equations()])

    def _format_short_equations(self) -> list[str]:
        """Return the equations for a summary, unless they are long or would take long to find."""
        logic = [each.predictor for each in self.outputs]
        if not all(isinstance(each, CircuitPredictor) for each in logic) or self.has_state:
            return []
        gate_count = sum(each.cone.gate_count for each in logic if type(each) is CircuitPredictor)
        if gate_count <= _MAX_SUMMARY_GATES or self.exact:
            lines = self.format_equations().splitlines()
            if len(lines) <= _MAX_SUMMARY_EQUATION_LINES:
                return ["", *lines]
        return ["", "For the equations, run `walshlearn show` or call `format_equations`."]

    def _repr_html_(self) -> str:
        lines = summary.format_overview(self)
        if len(self) == 1:
            lines += summary.format_output_details(self.outputs[0], self)
            header, *rows = effects.format_input_rows(self.outputs[0], self.levels)
        else:
            header = summary.OUTPUT_HEADER
            outputs = summary.sort_outputs_by_error(self)[:_NOTEBOOK_ROW_COUNT]
            rows = [summary.format_output_row(output, self) for output in outputs]
        cells = [header, *rows[:_NOTEBOOK_ROW_COUNT]]
        lines += filter(None, self._format_short_equations())
        return markup.render_summary(lines, cells, headline=summary.format_headline(self))


def _compute_confidence(
    inputs: BitMatrix, output: OutputModel, predicted: BoolArray
) -> FloatArray | float:
    """Return the confidence in each of `predicted`, or NaN if `output` is real."""
    if output.calibration is None:
        return np.nan
    if output.calibration.is_constant:
        scores = np.zeros(1)
    else:
        scores = output.spectrum.parities.evaluate_sum(output.spectrum.coefficients, inputs)
    return output.calibration(scores, predicted)
