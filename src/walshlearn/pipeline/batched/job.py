"""The job of `learn` with a `batch_size`."""

from dataclasses import replace

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.tasks import Task
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.model.logic_spectrum import compute_logic_spectrum
from walshlearn.pipeline.batched.rounds import BatchRounds
from walshlearn.pipeline.batched.rule_planner import RulePlanner
from walshlearn.pipeline.continuation import StartingPoint
from walshlearn.pipeline.learning import LearningJob
from walshlearn.pipeline.search import SearchOptions
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.pipeline.validation import TestSets
from walshlearn.synthesis.output_state import Proposal

_MIN_ADAPTIVE_QUERIES = 1000
"""On a smaller budget, further batches would gain little."""
_FEW_BATCHES_NOTE = (
    "the batches ran out before the adaptive learners had ended: a smaller batch_size, or "
    "fill_batches=False, gives them more calls"
)


class BatchedLearningJob(LearningJob):
    """Runs the phases of `LearningJob` in `BatchRounds`, which also collects its held-out data."""

    def __init__(
        self,
        context: JobContext,
        options: SearchOptions,
        use_synthesis: bool,
        start: StartingPoint | None = None,
        max_gates: int | None = None,
    ) -> None:
        super().__init__(context, options, use_synthesis, start, max_gates)
        planner = RulePlanner(context, self._search, self._scheduler, use_synthesis)
        self._rules = planner.rules
        self._rounds = BatchRounds(context, planner, use_synthesis)

    def _make_first_queries(self) -> Task[None]:
        return self._rounds.run_first_queries(super()._make_first_queries())

    def _run_training(self) -> Task[list[Spectrum]]:
        spectra = yield from self._rounds.run_training(super()._run_training())
        reliable_outputs = self._rules.reliable_outputs
        self._scheduler.stop_reasons |= dict.fromkeys(reliable_outputs, self._rounds.stop_reason)
        return spectra

    def _select_predictors(self, spectra: list[Spectrum]) -> Task[list[ScoredPredictor]]:
        """Logic that came before any spectral fit gets its own spectrum, for its confidence."""
        predictors = yield from super()._select_predictors(spectra)
        budget = self._context.budget
        is_cut_short = budget.query_count >= _MIN_ADAPTIVE_QUERIES and not budget.remaining_queries
        if self._use_synthesis and is_cut_short and any(each.error for each in predictors):
            self._notes = (*self._notes, _FEW_BATCHES_NOTE)
        return [
            replace(scored, spectrum=compute_logic_spectrum(logic, scored.spectrum))
            if isinstance(logic := scored.predictor, CircuitPredictor) and not len(scored.spectrum)
            else scored
            for scored in predictors
        ]

    def _get_proposals(self) -> dict[int, Proposal]:
        return self._rules.merge_proposals(super()._get_proposals())

    def _collect_validation_set(self) -> Task[tuple[BitMatrix, OutputBatch] | None]:
        yield from ()
        return self._rounds.get_holdout().validation_set

    def _collect_test_sets(self, predictors: list[ScoredPredictor]) -> Task[TestSets]:
        if self._search.truth_table:
            return (yield from super()._collect_test_sets(predictors))
        return self._rounds.get_holdout().test_sets
