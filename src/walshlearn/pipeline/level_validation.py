"""Testing frozen predictors of categorical inputs, and putting the model together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.outputs import OutputKind
from walshlearn.core.variables import LevelPredictor
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.calibration import Calibration
from walshlearn.model.categorical import CategoricalModel
from walshlearn.model.categorical_data import CategoricalOutput, compute_scores
from walshlearn.pipeline.validation import RunMetadata, Scorer, TestSet, compute_tolerance


@dataclass(frozen=True)
class TrainedPredictor:
    """A predictor, with its largest absolute residual on the training rows.

    For a Boolean output, the residual is that of the probability, so one over 0.5 is a mistake.
    `unseen_residual` is a size that the bound must allow for, although no row shows it.
    """

    predictor: LevelPredictor
    max_residual: float
    unseen_residual: float = 0.0

    @classmethod
    def from_examples(
        cls, predictor: LevelPredictor, codes: NDArray[Any], values: FloatArray
    ) -> Self:
        return cls(predictor, float(np.abs(predictor.predict_values(codes) - values).max()))


def assemble_categorical_model(
    metadata: RunMetadata,
    forbidden: LevelConstraints,
    predictors: Sequence[TrainedPredictor],
    tests: TestSet[NDArray[Any]] | None,
    stop_reason: str,
    *,
    finished: bool = True,
    is_exhaustive: bool = False,
) -> CategoricalModel:
    """Test the frozen `predictors`, one for each output, and build the model.

    Args:
        metadata: The run. Its input names and its `forbidden` are not read.
        forbidden: The variables, and their forbidden combinations.
        predictors: Nothing in them may depend on the tests, unless those are all inputs.
        tests: Their inputs are codes. With None, the model's errors say that it is untested.
        stop_reason: Why training ended.
        finished: False if a failure or an interrupt ended it.
        is_exhaustive: Whether the tests are all allowed inputs, with repeats that agreed.
    """
    encoding = metadata.encoding
    output_names = metadata.oracle_properties.get_output_names(encoding.output_count)
    values = [each.predictor.predict_values(tests.inputs) for each in predictors] if tests else []

    def get_predictions(index: int) -> NDArray[Any]:
        kind = encoding.get_kind(index)
        return values[index] if kind == OutputKind.REAL else compute_scores(values[index], kind) < 0

    def create_predictor(_: NDArray[Any]) -> Callable[[int], NDArray[Any]]:
        return get_predictions

    max_residuals = [each.max_residual for each in predictors]
    residual_limits = [max(each.max_residual, each.unseen_residual) for each in predictors]
    scorer = Scorer(metadata, tests, create_predictor, residual_limits, metadata.training_count)

    def build_output(index: int) -> CategoricalOutput:
        kind = encoding.get_kind(index)
        noise = float(metadata.noise_estimate.noise[index])
        has_state = bool(metadata.noise_estimate.has_state[index])
        error, mismatches = scorer.score_output(index)
        has_failed_test = mismatches is not None and bool(mismatches.any())
        is_exact = is_exhaustive and mismatches is not None and not has_failed_test
        calibration = None
        if kind != OutputKind.REAL:
            is_refuted = has_failed_test or (max_residuals[index] > 0.5 and not noise)
            calibration = Calibration.create_constant(1.0 if is_exact else 0.5)
            if mismatches is not None and not is_exact:
                scores = compute_scores(values[index], kind)
                calibration = Calibration.from_tests(scores, scores < 0, ~mismatches)
        elif noise:
            is_refuted = error.tests > 0 and error.estimate > noise
        else:
            is_refuted = has_failed_test or max_residuals[index] > compute_tolerance(
                encoding, index
            )
        low = float(encoding.min_values[index])
        return CategoricalOutput(
            name=output_names[index],
            kind=kind,
            predictor=predictors[index].predictor,
            calibration=calibration,
            error=error,
            skewed_error=ErrorBound.create_untested(kind == OutputKind.REAL),
            exact=is_exact,
            known_wrong=is_refuted or has_state,
            noise_level=noise,
            is_stateful=has_state,
            only_value=low if low == encoding.max_values[index] else None,
        )

    outputs = tuple(map(build_output, range(encoding.output_count)))
    return CategoricalModel(
        input_names=forbidden.space.column_names,
        outputs=outputs,
        dtype=encoding.dtype,
        flat=encoding.is_flat,
        error=scorer.combine_bounds([output.error for output in outputs]),
        skewed_error=ErrorBound.combine_worst_case(output.skewed_error for output in outputs),
        queries=metadata.query_count,
        stop_reason=stop_reason,
        finished=finished,
        notes=metadata.oracle_properties.notes,
        forbidden=forbidden,
        rows=metadata.row_count,
        resume_counts=metadata.resume_counts,
    )
