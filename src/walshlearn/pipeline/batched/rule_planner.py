"""Fills the batches of a run on Boolean inputs with rows that improve its decision lists."""

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.pipeline import holdout
from walshlearn.pipeline.batched.planner import RowPlanner
from walshlearn.pipeline.batched.rule_learning import RuleLearning
from walshlearn.pipeline.scheduler import Scheduler
from walshlearn.pipeline.search import SpectralSearch
from walshlearn.spectral.staged_search import StagedSearch


class RulePlanner(RowPlanner):
    """Plans rows from decision lists, which improve all Boolean outputs at once.

    Args:
        context: The run.
        search: Its spectral search, which leaves out the outputs that the lists solve.
        scheduler: Its adaptive synthesis.
        use_synthesis: Whether Boolean outputs are refined into logic.

    Attributes:
        rules: The lists and their examples.
    """

    def __init__(
        self, context: JobContext, search: SpectralSearch, scheduler: Scheduler, use_synthesis: bool
    ) -> None:
        super().__init__(context.input_count)
        self.rules = RuleLearning(context, scheduler.get_proposals, use_synthesis)
        self._context = context
        self._search = search
        self._scheduler = scheduler

    @property
    def is_enumerated(self) -> bool:
        return self._search.truth_table is not None

    def sample_uniform(self, row_count: int) -> BitMatrix:
        return self._context.sample_next_inputs(row_count)

    def sample_tests(self, row_count: int) -> tuple[BitMatrix, int, int]:
        context = self._context
        validation_count = 0
        if context.budget.query_count and context.encoding.boolean_outputs:
            validation_count = holdout.count_validation_rows(row_count)
        skewed_count = holdout.count_skewed_tests(row_count - validation_count)
        uniform = holdout.sample_test_inputs(
            context, sampling.sample_uniform, row_count - skewed_count
        )
        skewed = holdout.sample_test_inputs(context, sampling.sample_skewed, skewed_count)
        inputs = BitMatrix.concatenate_rows([uniform, skewed])
        return inputs, uniform.row_count - validation_count, validation_count

    def add_examples(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        self.rules.add_examples(inputs, outputs)

    def plan_rows(self, row_count: int) -> int:
        rules = self.rules
        if rules.needs_refit:
            self.finish_training()
            planned_count = row_count + rules.refit_interval
            if rules.fit and (targeted_count := rules.fit.count_targeted_rows(planned_count)):
                self.candidates = rules.fit.propose_inputs(targeted_count)
        return rules.fit.count_targeted_rows(row_count) if rules.fit else 0

    def has_converged(self, is_phase_done: bool) -> bool:
        """The examples of the lists may refute what the adaptive phase has accepted."""
        return self.rules.has_converged or (
            is_phase_done
            and self.rules.find_solved_outputs() >= self._scheduler.synthesized_outputs
        )

    def finish_training(self) -> None:
        self.rules.refit_rules()
        if isinstance(self._search, StagedSearch) and self._search.get_active_states():
            self._search.stop_outputs(self.rules.reliable_outputs)
