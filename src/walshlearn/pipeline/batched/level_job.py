"""The job of `learn` with a `batch_size`, on a categorical oracle."""

from typing import Any

from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.context import JobContext
from walshlearn.core.tasks import Task
from walshlearn.pipeline.batched.planner import RowPlanner
from walshlearn.pipeline.batched.rounds import BatchRounds
from walshlearn.pipeline.level_learning import LevelLearningJob
from walshlearn.pipeline.level_search import LevelTraining
from walshlearn.pipeline.validation import TestSet
from walshlearn.spectral.qary.search import LevelStopping


class _BatchedLevelTraining(LevelTraining, RowPlanner):
    """Runs its phases in `rounds`, whose batches it fills with uniform rows of codes."""

    def __init__(
        self, context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
    ) -> None:
        LevelTraining.__init__(self, context, constraints, stopping)
        RowPlanner.__init__(self, context.input_count)
        self.rounds = BatchRounds(context, self, use_synthesis=True)

    @property
    def is_enumerated(self) -> bool:
        return self.enumeration is not None

    def sample_uniform(self, row_count: int) -> BitMatrix:
        codes = self._constraints.sample_allowed(self._context.sample_rng, row_count)
        return self._constraints.space.pack_codes(codes)

    def sample_tests(self, row_count: int) -> tuple[BitMatrix, int, int]:
        codes = self._constraints.sample_allowed(self._context.test_rng, row_count)
        return self._constraints.space.pack_codes(codes), row_count, 0

    def make_first_queries(self) -> Task[None]:
        return self.rounds.run_first_queries(super().make_first_queries())

    def run_training(self, query_deadline: float, fit_deadline: float) -> Task[str]:
        return self.rounds.run_training(super().run_training(query_deadline, fit_deadline))


class BatchedLevelLearningJob(LevelLearningJob):
    """Runs the phases of `LevelLearningJob` in `BatchRounds`, which also collects its tests."""

    def __init__(
        self, context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
    ) -> None:
        super().__init__(context, constraints, stopping)
        self._training = _BatchedLevelTraining(context, constraints, stopping)
        self._rounds = self._training.rounds

    def _collect_fresh_tests(self) -> Task[TestSet[NDArray[Any]] | None]:
        yield from ()
        if (tests := self._rounds.get_holdout().test_sets.uniform) is None:
            return None
        codes = self._constraints.space.unpack_codes(tests.inputs)
        return TestSet(codes, tests.outputs, None, tests.repeated_outputs)


def create_level_job(
    context: JobContext, constraints: LevelConstraints, stopping: LevelStopping
) -> LevelLearningJob:
    """Return the job that fills batches if the run has a `batch_size`, and else the usual one."""
    job_class = BatchedLevelLearningJob if context.properties.batch_size else LevelLearningJob
    return job_class(context, constraints, stopping)
