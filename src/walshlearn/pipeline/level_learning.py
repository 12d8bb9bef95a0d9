"""The job of `learn` on a categorical oracle: train, test and choose the predictors."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.tasks import Task
from walshlearn.model.categorical import CategoricalModel
from walshlearn.pipeline import holdout
from walshlearn.pipeline.level_search import LevelTraining
from walshlearn.pipeline.level_selection import select_level_predictors
from walshlearn.pipeline.level_validation import assemble_categorical_model
from walshlearn.pipeline.schedule import SCHEDULE
from walshlearn.pipeline.search import run_history_check
from walshlearn.pipeline.validation import RunMetadata, TestSet
from walshlearn.spectral.qary.search import LevelStopping

_QUERY_DEADLINE = 0.55
_FIT_DEADLINE = 0.65
"""Fractions of the time limit. The rest is for the tests and the posteriors."""
_MIN_TEST_COUNT = 1024
_QUERIES_PER_TEST = 4
_MAX_RECHECKED_ROWS = 1024


class LevelLearningJob:
    """Learns a categorical model.

    Args:
        context: The run, whose inputs are packed codes.
        constraints: The variables and their forbidden combinations.
        stopping: When to stop before the limits.
    """

    def __init__(
        self, context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
    ) -> None:
        self._context = context
        self._constraints = constraints
        self._training = LevelTraining(context, constraints, stopping)

    def run_to_completion(self) -> Task[CategoricalModel]:
        context = self._context
        training = self._training
        yield from training.make_first_queries()
        context.limits.reserve_test_queries(
            holdout.compute_reserved_queries(
                context.budget.query_count + context.budget.remaining_queries,
                context.properties.query_cost,
                has_boolean_outputs=bool(context.encoding.boolean_outputs),
                use_synthesis=True,
            )
        )
        stop_reason = yield from training.run_training(_QUERY_DEADLINE, _FIT_DEADLINE)
        # The tests come first, since a posterior may overrun the time limit. No fit reads them.
        if training.enumeration:
            tests = yield from self._collect_enumerated_tests(*training.enumeration)
        else:
            tests = yield from self._collect_fresh_tests()
        context.limits.set_deadline_fraction(1.0)
        return self._assemble_model(tests, stop_reason, finished=True)

    def build_partial_result(self, stop_reason: str) -> CategoricalModel | None:
        if not self._training.sample.row_count:
            return None
        self._training.update_fits()
        return self._assemble_model(None, stop_reason, finished=False)

    def _collect_enumerated_tests(
        self, codes: IntArray, outputs: OutputBatch
    ) -> Task[TestSet[NDArray[Any]] | None]:
        """Outputs from a journal are queried again: all of them if they are few, else a sample."""
        context = self._context
        context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)
        tests = TestSet(codes, outputs, np.full(len(codes), 1 / len(codes)))
        is_stale = context.replay.replayed_count > _MAX_RECHECKED_ROWS
        if is_stale and not context.properties.is_deterministic:
            rows = context.test_rng.integers(len(codes), size=_MAX_RECHECKED_ROWS)
            tests = TestSet(codes[rows], outputs.select_rows(rows))
        inputs = self._constraints.space.pack_codes(tests.inputs)
        return tests if (yield from context.replay.recheck_replayed(inputs)) else None

    def _collect_fresh_tests(self) -> Task[TestSet[NDArray[Any]] | None]:
        context = self._context
        space = self._constraints.space

        def sample_inputs(row_count: int) -> BitMatrix:
            return space.pack_codes(self._constraints.sample_allowed(context.test_rng, row_count))

        yield from run_history_check(context, SCHEDULE.history_check)
        test_count = min(
            max(context.budget.query_count // _QUERIES_PER_TEST, _MIN_TEST_COUNT),
            holdout.compute_test_count(context.properties.query_cost),
        )
        tests = yield from holdout.collect_custom_tests(context, test_count, sample_inputs)
        yield from run_history_check(context, SCHEDULE.final_history_check)
        if tests is None:
            return None
        return TestSet(
            space.unpack_codes(tests.inputs), tests.outputs, None, tests.repeated_outputs
        )

    def _assemble_model(
        self, tests: TestSet[NDArray[Any]] | None, stop_reason: str, finished: bool
    ) -> CategoricalModel:
        context = self._context
        context.status.phase = "fitting"
        metadata = RunMetadata.from_context(context)
        is_enumerated = tests is not None and tests.probabilities is not None
        return assemble_categorical_model(
            replace(metadata, training_count=self._training.sample.uniform.row_count),
            self._constraints,
            select_level_predictors(context, self._training, can_fit_posterior=finished),
            tests,
            stop_reason,
            finished=finished,
            is_exhaustive=is_enumerated and self._training.has_consistent_repeats,
        )
