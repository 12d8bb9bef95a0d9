"""The job of `learn`: train, select a predictor for each output, and test it on fresh inputs."""

from collections.abc import Mapping
from contextlib import suppress

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.model.dont_cares import minimize_with_dont_cares
from walshlearn.model.model import Model
from walshlearn.model.summary import merge_stop_reasons
from walshlearn.pipeline import holdout, logic_selection, selection
from walshlearn.pipeline.continuation import Continuation, StartingPoint
from walshlearn.pipeline.gate_limit import apply_gate_limit, require_boolean_outputs
from walshlearn.pipeline.schedule import SCHEDULE
from walshlearn.pipeline.scheduler import Scheduler
from walshlearn.pipeline.search import (
    SearchOptions,
    create_search,
    finalize_search,
    run_history_check,
    run_initial_check,
)
from walshlearn.pipeline.selection import ScoredPredictor
from walshlearn.pipeline.validation import RunMetadata, TestSets, assemble_model
from walshlearn.spectral.staged_search import StagedSearch
from walshlearn.spectral.stats import update_noise_stats
from walshlearn.synthesis.output_state import Proposal

_MAX_DESCRIBED_LATCHES = 4


class LearningJob:
    """Learns a model.

    Args:
        context: The run.
        options: The user's choices for the spectral search.
        use_synthesis: Whether Boolean outputs are refined into logic.
        start: The model and the examples to start from, if any.
        max_gates: Limit on the gates of the model's netlist, if any.
    """

    def __init__(
        self,
        context: JobContext,
        options: SearchOptions,
        use_synthesis: bool,
        start: StartingPoint | None = None,
        max_gates: int | None = None,
    ) -> None:
        start = start or StartingPoint()
        self._notes = start.notes
        self._continuation = Continuation(context, start)
        self._context = context
        self._options = options
        self._max_gates = max_gates
        self._use_synthesis = use_synthesis
        test_count = holdout.compute_test_count(context.properties.query_cost)
        self._search = create_search(context, options, test_count)
        self._scheduler = Scheduler(context, self._search, options, use_synthesis)
        self._scheduler.warm_start = self._continuation.warm_start

    def run_to_completion(self) -> Task[Model]:
        context = self._context
        yield from self._make_first_queries()
        if self._max_gates is not None:
            require_boolean_outputs(context.encoding)
        while True:
            context.limits.reserve_test_queries(
                holdout.compute_reserved_queries(
                    context.budget.query_count + context.budget.remaining_queries,
                    context.properties.query_cost,
                    has_boolean_outputs=bool(context.encoding.boolean_outputs),
                    use_synthesis=self._use_synthesis,
                    is_noisy=bool(context.noise_estimate.noise.any()),
                )
            )
            spectra = yield from self._run_training()
            predictors = yield from self._select_predictors(spectra)
            timeout = context.budget.remaining_seconds
            predictors = apply_gate_limit(context, predictors, self._max_gates, timeout)
            test_sets = yield from self._collect_test_sets(predictors)
            # A test can show that an output which seemed Boolean is real. Training then resumes.
            if self._search.truth_table or not self._search.is_stale:
                break
        for index, predictor in enumerate(predictors):
            update_noise_stats(context, index, predictor.spectrum)
            update_noise_stats(context, index, spectra[index])
        notes = yield from self._describe_state()
        metadata = RunMetadata.from_context(context, [*self._notes, *notes])
        stop_reason = self._get_stop_reason(spectra)
        model = assemble_model(
            metadata,
            predictors,
            test_sets,
            stop_reason,
            finished=True,
            is_late=lambda: context.budget.is_past_deadline,
        )
        # A sum of products may have more gates than the logic that it replaces.
        is_frozen = self._max_gates is not None
        return minimize_with_dont_cares(model, lambda: is_frozen or context.budget.is_past_deadline)

    def build_partial_result(self, stop_reason: str) -> Model | None:
        context = self._context
        if not context.sample.row_count:
            return None
        self._continuation.validate_output_count()
        spectra = finalize_search(self._search, stop_reason)
        predictors = selection.build_spectral_predictors(context, spectra)
        predictors = self._compare_candidates(predictors, self._get_proposals(), None)
        predictors = apply_gate_limit(context, predictors, self._max_gates, timeout=0)
        metadata = RunMetadata.from_context(context, self._notes)
        return assemble_model(metadata, predictors, TestSets(), stop_reason, finished=False)

    def _make_first_queries(self) -> Task[None]:
        context = self._context
        yield from run_initial_check(context)
        if context.properties.complete_table and isinstance(self._search, StagedSearch):
            yield from self._search.read_table()
        if not context.sample.row_count:
            yield from context.sample.query_and_store(context.sample_next_inputs(1))
        # A wrong number of output names is refused before much is paid.
        self._continuation.validate_output_count()
        context.properties.get_output_names(context.encoding.output_count)
        yield from self._continuation.query_examples()
        if isinstance(self._search, StagedSearch):
            self._continuation.seed_search(self._search, self._use_synthesis)

    def _run_training(self) -> Task[list[Spectrum]]:
        return self._scheduler.run_training()

    def _collect_validation_set(self) -> Task[tuple[BitMatrix, OutputBatch] | None]:
        return holdout.collect_validation_set(self._context)

    def _select_predictors(self, spectra: list[Spectrum]) -> Task[list[ScoredPredictor]]:
        context = self._context
        search = self._search
        if search.truth_table:
            predictors = selection.build_spectral_predictors(context, spectra)
            if not self._use_synthesis:
                return predictors
            proposals = logic_selection.propose_from_truth_table(context, search.truth_table)
            return logic_selection.select_predictors(context, predictors, proposals, None)
        proposals = self._get_proposals()
        if self._use_synthesis:
            predictors = self._refit_spectra(spectra, proposals)
        else:
            predictors = selection.build_spectral_predictors(context, spectra)
        validation_set = None
        are_all_tested = all(proposal.is_tested for proposal in proposals.values())
        if self._continuation.needs_validation_set or not are_all_tested:
            validation_set = yield from self._collect_validation_set()
        return self._compare_candidates(predictors, proposals, validation_set)

    def _get_proposals(self) -> dict[int, Proposal]:
        if not self._use_synthesis:
            return {}
        return self._continuation.add_initial_hypotheses(self._scheduler.get_proposals())

    def _refit_spectra(
        self, spectra: list[Spectrum], proposals: Mapping[int, Proposal]
    ) -> list[ScoredPredictor]:
        """Return spectral predictors, with more effort on the outputs that logic has not solved."""
        context = self._context
        search = self._search
        boolean_outputs = set(context.encoding.boolean_outputs)
        untested = boolean_outputs - {index for index, each in proposals.items() if each.is_tested}
        predictors = selection.build_spectral_predictors(context, spectra, untested)
        if isinstance(search, StagedSearch):
            context.limits.set_deadline_fraction(SCHEDULE.shrinkage)
            unresolved = boolean_outputs - self._scheduler.synthesized_outputs
            predictors = selection.refit_with_shrinkage(context, predictors, search, unresolved)
        return predictors

    def _compare_candidates(
        self,
        predictors: list[ScoredPredictor],
        proposals: Mapping[int, Proposal],
        validation_set: tuple[BitMatrix, OutputBatch] | None,
    ) -> list[ScoredPredictor]:
        """Select among each output's spectral `predictors`, initial predictor and hypotheses."""
        merged = self._continuation.merge_spectral_predictors(predictors, validation_set)
        selected = logic_selection.select_predictors(
            self._context, merged, proposals, validation_set
        )
        return self._continuation.mark_known_errors(selected, proposals)

    def _collect_test_sets(self, predictors: list[ScoredPredictor]) -> Task[TestSets]:
        context = self._context
        if self._search.truth_table:
            return (yield from holdout.collect_table_tests(context, self._search.truth_table))
        yield from run_history_check(context, SCHEDULE.history_check)
        training_error = max(predictor.error for predictor in predictors)
        test_count = holdout.compute_test_count(context.properties.query_cost, training_error)
        test_sets = yield from holdout.collect_test_sets(context, test_count)
        yield from run_history_check(context, SCHEDULE.final_history_check)
        return test_sets

    def _describe_state(self) -> Task[list[str]]:
        """Return notes on what sets and clears the first few outputs with state."""
        context = self._context
        has_state = context.noise_estimate.has_state
        stateful_outputs = [index for index in context.encoding.boolean_outputs if has_state[index]]
        notes = []
        context.limits.set_deadline_fraction(SCHEDULE.latch_probes)
        with suppress(LimitReached):
            for index in stateful_outputs[:_MAX_DESCRIBED_LATCHES]:
                if description := (yield from context.monitor.describe_latch(index)):
                    notes.append(f"{context.output_names[index]} {description}")
        if context.monitor.is_noise_inconclusive:
            notes.append("repeats differ, and too few queries were left to tell noise from state")
        return notes

    def _get_stop_reason(self, spectra: list[Spectrum]) -> str:
        reasons = {
            index: spectrum.stats.stop_reason
            for index, spectrum in enumerate(spectra)
            if spectrum.stats
        }
        has_state = self._context.noise_estimate.has_state
        for index in self._context.encoding.boolean_outputs:
            if index in self._scheduler.stop_reasons and not has_state[index]:
                reasons[index] = str(self._scheduler.stop_reasons[index])
        return merge_stop_reasons(list(reasons.values()))
