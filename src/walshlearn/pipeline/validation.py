"""Testing frozen predictors, and putting the model together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, FloatArray, map_in_threads
from walshlearn.core.context import RunContext
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import NoiseEstimate, OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.properties import OracleProperties
from walshlearn.core.spectrum import Spectrum
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.predictors import create_batch_predictor
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.model.bounds import ErrorBound, ResidualLimits
from walshlearn.model.calibration import Calibration
from walshlearn.model.data import OutputModel
from walshlearn.model.histogram import Histogram
from walshlearn.model.model import Model
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.spectral.exhaustive import TruthTable
from walshlearn.surrogate.conformal import ResidualBounds

_SOLVER_TOLERANCE = 1e-9
"""The residual of a least-squares solution, relative to the output's range."""
_MIN_REPEATED_TESTS = 4
_HISTOGRAM_ROWS = 2**19
"""The tests in the histograms of all outputs together, where no test fails."""
_MIN_HISTOGRAM_ROWS = 2**11
_MAX_LATE_ROWS = 2**20
"""This many tests, over all outputs, are calibrated even after the time limit."""


@dataclass(frozen=True)
class TestSet[Inputs = BitMatrix]:
    """Inputs that training never used, with their outputs.

    Attributes:
        inputs: Independent draws, or else all inputs.
        outputs: The oracle's outputs.
        probabilities: Each input's probability, if they are all inputs.
        repeated_outputs: Second outputs for the first inputs, if a real output is noisy.
    """

    inputs: Inputs
    outputs: OutputBatch
    probabilities: FloatArray | None = None
    repeated_outputs: OutputBatch | None = None

    @staticmethod
    def from_truth_table(
        table: TruthTable, densities: Sequence[float], forbidden: ForbiddenCubes
    ) -> TestSet:
        """Weight the allowed rows of `table` by an equal mixture of these `densities` of ones."""
        one_counts = np.bitwise_count(np.arange(len(table.row_indices)))
        zero_counts = table.inputs.column_count - one_counts
        probabilities = np.zeros(table.inputs.row_count)
        for density in densities:
            component = density**one_counts * (1 - density) ** zero_counts
            probabilities[table.row_indices] += component / len(densities)
        probabilities *= forbidden.is_allowed(table.inputs)
        return TestSet(table.inputs, table.outputs, probabilities / probabilities.sum())


@dataclass(frozen=True)
class TestSets:
    """A model's tests. `is_exhaustive` means all inputs, with repeats that agreed."""

    uniform: TestSet | None = None
    skewed: TestSet | None = None
    is_exhaustive: bool = False

    @classmethod
    def from_truth_table(cls, table: TruthTable, forbidden: ForbiddenCubes) -> Self:
        return cls(
            TestSet.from_truth_table(table, (0.5,), forbidden),
            TestSet.from_truth_table(table, sampling.SKEWED_DENSITIES, forbidden),
            table.has_consistent_repeats,
        )


@dataclass(frozen=True)
class RunMetadata:
    """What a model records of its oracle or its examples, besides the predictors."""

    oracle_properties: OracleProperties
    encoding: OutputEncoding
    noise_estimate: NoiseEstimate
    query_count: int
    forbidden: ForbiddenCubes | None = None
    resume_counts: tuple[int, int] = (0, 0)
    row_count: int = 0
    history: tuple[tuple[str, int, float], ...] = ()
    training_count: int = 0
    """Independent samples that the predictors were trained on, distributed as the uniform tests."""

    @classmethod
    def from_context(cls, context: RunContext, notes: Sequence[str] = ()) -> Self:
        """Describe a run that queried an oracle, with `notes` added to the oracle's own."""
        properties = replace(
            context.properties,
            output_names=context.output_names,
            notes=(*context.properties.notes, *notes),
        )
        return cls(
            properties,
            context.encoding,
            context.noise_estimate,
            context.budget.query_count,
            context.forbidden,
            (context.replay.replayed_count, context.replay.recheck_count),
            history=tuple(context.status.history),
            training_count=context.sample.row_count,
        )


def compute_tolerance(encoding: OutputEncoding, output_index: int) -> float:
    """Return the largest residual of a real output that counts as rounding."""
    low, high = encoding.get_value_range(output_index)
    return max(4 * encoding.get_resolution(output_index), _SOLVER_TOLERANCE * (high - low))


class Scorer[Inputs]:
    """Scores outputs on one test set, and keeps the inputs on which any Boolean one was wrong."""

    def __init__(
        self,
        metadata: RunMetadata,
        tests: TestSet[Inputs] | None,
        create_predictor: Callable[[Inputs], Callable[[int], NDArray[Any]]],
        max_residuals: Sequence[float],
        training_count: int,
        training_residuals: Sequence[FloatArray | None] = (),
    ) -> None:
        self.tests = tests
        self._encoding = metadata.encoding
        self._noise_estimate = metadata.noise_estimate
        self._max_residuals = max_residuals
        self._training_count = training_count
        self._training_residuals = training_residuals or [None] * len(max_residuals)
        if tests:
            self._has_any_mismatch = np.zeros(tests.outputs.row_count, np.bool_)
            self._predict_output = create_predictor(tests.inputs)

    def score_output(self, index: int) -> tuple[ErrorBound, BoolArray | None]:
        """Return an output's error and, if it was tested, which tests it failed."""
        is_real = self._encoding.get_kind(index) == OutputKind.REAL
        if self.tests is None or self._noise_estimate.has_state[index]:
            return ErrorBound.create_untested(is_real), None
        if is_real:
            return self._score_real_output(self.tests, index)
        labels = self._encoding.get_labels(self.tests.outputs, index)
        mismatches = self._predict_output(index) != labels
        self._has_any_mismatch[np.flatnonzero(mismatches)] = True
        return ErrorBound.from_mismatches(mismatches, self.tests.probabilities), mismatches

    def combine_bounds(self, bounds: list[ErrorBound]) -> ErrorBound:
        """Return the worst of the real outputs' errors and the rate of any Boolean mismatch."""
        parts = [bound for bound in bounds if bound.wrong is None or not bound.tests]
        if len(parts) < len(bounds) and self.tests:
            parts.append(
                ErrorBound.from_mismatches(self._has_any_mismatch, self.tests.probabilities)
            )
        return ErrorBound.combine_worst_case(parts)

    def _score_real_output(
        self, tests: TestSet[Inputs], index: int
    ) -> tuple[ErrorBound, BoolArray]:
        values = tests.outputs.get_column(index)
        residuals = values - self._predict_output(index)
        low, high = self._encoding.get_value_range(index)
        limits = ResidualLimits(
            max_residual=self._max_residuals[index],
            output_range=high - low,
            training_count=self._training_count,
            training_residuals=self._training_residuals[index],
        )
        repeats = tests.repeated_outputs
        if (
            repeats
            and repeats.row_count >= _MIN_REPEATED_TESTS
            and self._noise_estimate.noise[index]
        ):
            rows = slice(repeats.row_count)
            second_values = repeats.get_column(index)
            bound = ErrorBound.from_repeats(values[rows], second_values, residuals[rows], limits)
        else:
            resolution = self._encoding.get_resolution(index)
            bound = ErrorBound.from_residuals(
                values, residuals, limits, resolution, tests.probabilities
            )
        tolerance = compute_tolerance(self._encoding, index)
        residual_bounds = ResidualBounds.from_predictions(values, values - residuals, tolerance)
        return replace(bound, residual_bounds=residual_bounds), np.abs(residuals) > tolerance


def _is_real_output_refuted(encoding: OutputEncoding, index: int, scored: ScoredPredictor) -> bool:
    """Return whether a training residual, or the output's range, contradicts the predictor."""
    tolerance = compute_tolerance(encoding, index)
    low, high = encoding.get_value_range(index)
    is_constant = not len(scored.spectrum.parities.support)
    return scored.max_residual > tolerance or (is_constant and high - low > 2 * tolerance)


def _calibrate_confidence(
    spectrum: Spectrum, inputs: BitMatrix, labels: BoolArray, mismatches: BoolArray
) -> tuple[Calibration, Histogram]:
    """Compute h(x) on `inputs`, which may be only the first tests if there are no `mismatches`."""
    scores = spectrum.parities.evaluate_sum(spectrum.coefficients, inputs)
    histogram = Histogram.from_scores(scores, labels[: len(scores)], mismatches[: len(scores)])
    if not mismatches.any():
        return Calibration.from_passed_tests(labels), histogram
    return Calibration.from_tests(scores, labels ^ mismatches, ~mismatches), histogram


def assemble_model(
    metadata: RunMetadata,
    predictors: Sequence[ScoredPredictor],
    test_sets: TestSets,
    stop_reason: str,
    finished: bool,
    is_late: Callable[[], bool] = lambda: False,
) -> Model:
    """Test the frozen `predictors`, one for each output, and build the model.

    Args:
        metadata: The run. Its properties must name the outputs.
        predictors: Nothing in them may depend on the tests.
        test_sets: The tests. With none, the model's errors say that it is untested.
        stop_reason: Why training ended.
        finished: False if a failure or an interrupt ended it.
        is_late: Whether the time limit is reached. Outputs that are slow to calibrate then get a
            constant confidence and no histogram.
    """
    encoding = metadata.encoding
    properties = metadata.oracle_properties
    output_names = properties.get_output_names(encoding.output_count)
    create_predictor = partial(create_batch_predictor, [each.predictor for each in predictors])
    residuals = [each.max_residual for each in predictors]
    uniform = Scorer(
        metadata,
        test_sets.uniform,
        create_predictor,
        residuals,
        metadata.training_count,
        [each.residuals for each in predictors],
    )
    skewed = Scorer(metadata, test_sets.skewed, create_predictor, residuals, training_count=0)
    histogram_rows = max(_HISTOGRAM_ROWS // encoding.output_count, _MIN_HISTOGRAM_ROWS)

    def calibrate_output(
        scored: ScoredPredictor, tests: TestSet, labels: BoolArray, mismatches: BoolArray
    ) -> tuple[Calibration, Histogram | None]:
        inputs = tests.inputs
        # Enumerated rows are in order, so their first ones are not a uniform sample.
        if not mismatches.any() and tests.probabilities is None:
            inputs = inputs.slice_rows(0, histogram_rows)
        elif inputs.row_count * encoding.output_count > _MAX_LATE_ROWS and is_late():
            return Calibration.create_constant(1 - float(mismatches.mean())), None
        return _calibrate_confidence(scored.spectrum, inputs, labels, mismatches)

    def build_output(index: int) -> OutputModel:
        scored = predictors[index]
        kind = encoding.get_kind(index)
        noise = metadata.noise_estimate.noise[index]
        error, mismatches = uniform.score_output(index)
        skewed_error, skewed_mismatches = skewed.score_output(index)
        is_exact = test_sets.is_exhaustive and mismatches is not None and not mismatches.any()
        has_failed_test = any(
            each is not None and each.any() for each in (mismatches, skewed_mismatches)
        )
        calibration = None
        histogram = None
        if kind != OutputKind.REAL:
            # A single output of a noisy oracle refutes nothing. The tests were voted on.
            is_refuted = has_failed_test or (scored.is_refuted and not noise)
            calibration = Calibration.create_constant(0.5)
            if uniform.tests and mismatches is not None:
                labels = encoding.get_labels(uniform.tests.outputs, index)
                calibration, histogram = calibrate_output(scored, uniform.tests, labels, mismatches)
            if is_exact:
                calibration = Calibration.create_constant(1.0)
        elif noise:
            is_refuted = error.tests > 0 and error.estimate > noise
        else:
            is_refuted = has_failed_test or _is_real_output_refuted(encoding, index, scored)
        return OutputModel(
            name=output_names[index],
            kind=kind,
            spectrum=scored.spectrum,
            predictor=scored.predictor,
            calibration=calibration,
            error=error,
            skewed_error=skewed_error,
            exact=is_exact,
            known_wrong=bool(is_refuted or metadata.noise_estimate.has_state[index]),
            histogram=histogram,
            has_logic_spectrum=scored.has_logic_spectrum and not is_refuted,
            dont_cares=_select_dont_cares(properties.dont_cares, index),
        )

    outputs = map_in_threads(build_output, range(encoding.output_count))
    return Model(
        input_names=properties.input_names,
        outputs=tuple(outputs),
        dtype=encoding.dtype,
        flat=encoding.is_flat,
        error=uniform.combine_bounds([output.error for output in outputs]),
        skewed_error=skewed.combine_bounds([output.skewed_error for output in outputs]),
        queries=metadata.query_count,
        stop_reason=stop_reason,
        finished=finished,
        notes=properties.notes,
        forbidden=metadata.forbidden or ForbiddenCubes(len(properties.input_names)),
        levels=properties.levels,
        rows=metadata.row_count,
        history=metadata.history,
        resume_counts=metadata.resume_counts,
    )


def _select_dont_cares(dont_cares: Circuit | None, index: int) -> Circuit | None:
    """Return output `index` of `dont_cares`, or None if it is constantly 0."""
    if dont_cares is None or not dont_cares.outputs[index]:
        return None
    return select_outputs(dont_cares, [index])
