"""Counterexample-guided inductive synthesis (CEGIS): learners propose, and tests refute."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from walshlearn.core.context import RunContext
from walshlearn.core.properties import QueryCost
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.synthesis import registry
from walshlearn.synthesis.equivalence.oracle import EquivalenceOracle
from walshlearn.synthesis.learner import Learner, SynthesisProblem
from walshlearn.synthesis.membership import MembershipOracle, NoiseDetected
from walshlearn.synthesis.output_state import OutputSynthesisState, Proposal
from walshlearn.synthesis.sensitivity import scan_cubes, scan_sensitivity
from walshlearn.synthesis.similarity import OutputSimilarity
from walshlearn.synthesis.stopping import StoppingRule
from walshlearn.synthesis.warm_start import WarmStart


@dataclass(frozen=True, kw_only=True)
class CegisConfig:
    """The loop's query budgets.

    Attributes:
        initial_learner_queries: For a learner's first iteration on an output.
        max_equivalence_tests: In one equivalence query,
        streak_tests_per_test: or this fraction of the consecutive passing tests if that is more,
        max_streak_tests: up to this many.
        min_rescan_queries: An output with no guide that takes more gets a scan of its boundary.
        trivial_output_queries: What any output costs. Only further queries call for more tests.
        min_learner_queries: An iteration may spend as much as the run so far, or this if more.
        budget_growth_factor: Multiplies an output's budget after an iteration without success.
        max_budget_multiple: Limits that growth.
        max_similar_outputs: An output gets more budget for each similar one that waits, up to this.
        priority_cost_factor: Multiplies a learner's cost for each learner that precedes it.
    """

    initial_learner_queries: int
    max_equivalence_tests: int
    min_rescan_queries: float = math.inf
    trivial_output_queries: int = 0
    streak_tests_per_test: int = 8
    max_streak_tests: int = 2**15
    min_learner_queries: int = 256
    budget_growth_factor: int = 4
    max_budget_multiple: int = 64
    max_similar_outputs: int = 16
    priority_cost_factor: int = 8


_CONFIGS = {
    QueryCost.LOW: CegisConfig(
        initial_learner_queries=2**21,
        max_equivalence_tests=2**17,
        min_rescan_queries=2**19,
        trivial_output_queries=2**14,
    ),
    QueryCost.HIGH: CegisConfig(
        initial_learner_queries=2**12,
        max_equivalence_tests=2**11,
    ),
}
_RESCAN_ROWS = 64


class CegisLoop:
    """Synthesizes the outputs of `spectra`, which maps each one's index to its spectrum so far.

    Attributes:
        is_done: Whether every output has passed enough tests or has no learner left.
        error_rates: Each output's lowest error on the inputs that the search drew last.
    """

    def __init__(
        self,
        context: RunContext,
        spectra: Mapping[int, Spectrum],
        warm_start: WarmStart | None = None,
        has_user_limit: bool = False,
    ) -> None:
        self._has_user_limit = has_user_limit
        self._warm_start = warm_start or WarmStart()
        self._context = context
        self._spectra = dict(spectra)
        self._reset_state()

    def _reset_state(self) -> None:
        self.is_done = False
        self.error_rates: dict[int, float] = {}
        self._membership = MembershipOracle(self._context)
        self._query_cost = QueryCost.LOW if self._membership.has_low_query_cost else QueryCost.HIGH
        self._config = _CONFIGS[self._query_cost]
        self._states: list[OutputSynthesisState] = []
        self._equivalence = EquivalenceOracle(self._membership, self._states)
        self._problem: SynthesisProblem | None = None
        self._similarity: OutputSimilarity | None = None
        self._spent_queries = 0
        self._pending_count = 0
        self._stopping = StoppingRule(self._membership, self._query_cost, self._has_user_limit)
        self._imported_rows = self._context.sample.row_count

    def get_proposals(self) -> dict[int, Proposal]:
        """Return the hypotheses so far, by output index."""
        return {state.output_index: state.build_proposal() for state in self._states}

    def run_iteration(self, query_limit: int) -> Task[None]:
        """Run one learner for each pending output, and then one equivalence query.

        Args:
            query_limit: The run's query count at which synthesis must end.
        """
        start_count = self._membership.spent_rows
        self._context.status.phase = "refining"
        self._context.status.planned_queries = None
        self._membership.query_limit = query_limit
        try:
            if self._similarity is None:
                yield from self._initialize_states()
            if self._similarity is not None:
                yield from self._run_learners(self._similarity)
                yield from self._test_hypotheses()
        except NoiseDetected:
            self._reset_state()
            return
        self._spent_queries += self._membership.spent_rows - start_count
        hypotheses = [
            state.hypothesis for state in self._states if state.is_consistent and state.hypothesis
        ]
        trivial_queries = self._config.trivial_output_queries * len(self._states)
        self.is_done = not (
            any(state.is_pending for state in self._states)
            or self._stopping.needs_tests(hypotheses, self._spent_queries - trivial_queries)
        )

    def update_from_search(self, spectra: Sequence[Spectrum]) -> None:
        """Score the hypotheses on the search's new inputs, then adopt those and the `spectra`."""
        start = self._imported_rows
        inputs, outputs = self._context.sample.concatenate_chunks()
        self._imported_rows = inputs.row_count
        labels = outputs.ones.slice_rows(start, inputs.row_count)
        inputs = inputs.slice_rows(start, inputs.row_count)
        for index, proposal in self.get_proposals().items():
            self._spectra[index] = spectra[index]
            if inputs.row_count:
                error_rates = [
                    np.mean(hypothesis(inputs).get_column(0) != labels.get_column(index))
                    for hypothesis in proposal.hypotheses
                ]
                self.error_rates[index] = float(min(error_rates, default=1.0))
        if self._problem:
            inconsistent = [state for state in self._states if not state.is_consistent]
            self._assign_learners(self._problem, inconsistent, spectral_only=True)
            self._membership.import_search_sample(start)

    def finalize_hypotheses(self) -> Task[None]:
        """Fit the last counterexamples, where that takes few queries or none."""
        for state in self._states:
            learner = state.proposer
            if state.is_pending and learner and learner.can_refit_without_queries:
                with suppress(LimitReached, NoiseDetected):
                    counterexamples = state.counterexamples
                    state.is_consistent = yield from learner.propose_hypothesis(counterexamples, 0)
                    state.hypothesis = learner.hypothesis

    def _initialize_states(self) -> Task[None]:
        membership = self._membership
        if not membership.has_sufficient_budget:
            return
        yield from membership.collect_initial_examples()
        self._imported_rows = self._context.sample.row_count
        correctable = membership.vote.correctable_outputs.tolist()
        if not (output_indices := [index for index in correctable if index in self._spectra]):
            return
        if examples := self._warm_start.examples:
            yield from self._equivalence.add_required_tests(examples)
        sensitivity = yield from scan_sensitivity(membership)
        self._problem = SynthesisProblem(
            membership=membership,
            sensitivity=sensitivity,
            spectra=self._spectra,
            initial_hypotheses=self._warm_start.hypotheses,
            is_solved=lambda index: self._states[output_indices.index(index)].is_consistent,
        )
        self._states += [
            OutputSynthesisState(
                output_index=index,
                learners={},
                counterexamples=np.zeros((0, self._context.input_count), np.bool_),
                query_budget=self._config.initial_learner_queries,
                hypothesis=self._warm_start.hypotheses.get(index),
                is_consistent=index in self._warm_start.hypotheses,
            )
            for index in output_indices
        ]
        self._assign_learners(self._problem, self._states, spectral_only=False)
        self._similarity = OutputSimilarity(sensitivity.sensitivity_counts[output_indices])

    def _assign_learners(
        self, problem: SynthesisProblem, states: list[OutputSynthesisState], spectral_only: bool
    ) -> None:
        """Give `states` new learners from all factories, or from those that use the spectra."""
        factories = registry.load_factories()
        names = sorted(factories, key=lambda name: factories[name].priorities[self._query_cost])
        output_indices = [state.output_index for state in states]
        created = {
            name: factory.create_learners(problem, output_indices)
            for name, factory in factories.items()
            if factory.uses_spectra or not spectral_only
        }
        for state in states:
            candidates = {name: each.get(state.output_index) for name, each in created.items()}
            candidates = state.learners | candidates
            state.learners = {name: learner for name in names if (learner := candidates.get(name))}

    def _run_learners(self, similarity: OutputSimilarity) -> Task[None]:
        states = self._states

        def get_priority_bonus(position: int) -> int | None:
            # An inconsistent hypothesis helps too: similar outputs then share the work on it.
            learners = states[position].learners.values()
            can_guide = any(learner.can_guide_similar_outputs for learner in learners)
            return int(states[position].is_consistent) if can_guide else None

        is_pending = np.array([state.is_pending for state in states])
        self._pending_count = int(is_pending.sum())
        for position, guide, similar_count in similarity.order_outputs(
            is_pending, get_priority_bonus
        ):
            state = states[position]
            guides = {} if guide is None else states[guide].learners
            for name, other in guides.items():
                if other.can_guide_similar_outputs and name in state.learners:
                    state.learners[name].follow_similar_output(other)
            budget_multiple = min(1 + similar_count, self._config.max_similar_outputs)
            start_count = self._membership.spent_rows
            learner = yield from self._run_learner(state, budget_multiple)
            while learner.has_own_budget and learner.has_failed and state.is_pending:
                learner = yield from self._run_learner(state, budget_multiple)
            is_costly = self._membership.spent_rows - start_count > self._config.min_rescan_queries
            if is_costly and guide is None and is_pending.any():
                yield from self._rescan_boundary(learner, similarity)
        for state in states:
            state.adopt_shared_update()

    def _rescan_boundary(self, learner: Learner, similarity: OutputSimilarity) -> Task[None]:
        """Extend the scan near the hypothesis, to find outputs that share its rare conditions."""
        if self._problem and learner.hypothesis and learner.can_guide_similar_outputs:
            scan = self._problem.sensitivity
            cubes = learner.hypothesis.sample_boundary(self._membership.rng, _RESCAN_ROWS)
            scan.merge_scan((yield from scan_cubes(self._membership, cubes)))
            output_indices = [state.output_index for state in self._states]
            similarity.set_counts(scan.sensitivity_counts[output_indices])

    def _run_learner(self, state: OutputSynthesisState, budget_multiple: int) -> Task[Learner]:
        """Run and return the learner with the lowest cost so far, as weighted by its priority."""
        config = self._config
        learners = state.active_learners
        costs = [
            (learner.cost + config.initial_learner_queries) * config.priority_cost_factor**rank
            for rank, learner in enumerate(learners)
        ]
        learner = learners[costs.index(min(costs))]
        start_count = self._membership.spent_rows
        query_budget = min(
            max(state.query_budget, budget_multiple * config.initial_learner_queries),
            self._membership.remaining_rows // (2 * max(self._pending_count, 1)),
            max(start_count, config.min_learner_queries),
        )
        state.is_consistent = yield from learner.propose_hypothesis(
            state.counterexamples, query_budget
        )
        if not learner.has_own_budget:
            learner.cost += self._membership.spent_rows - start_count
        if state.is_consistent:
            state.hypothesis = learner.hypothesis
            state.proposer = learner
            state.counterexamples = state.counterexamples[:0]
        elif not learner.has_failed:
            state.query_budget = min(
                config.budget_growth_factor * state.query_budget,
                config.max_budget_multiple * config.initial_learner_queries,
            )
        self._pending_count -= not state.is_pending
        return learner

    def _test_hypotheses(self) -> Task[None]:
        start_count = self._membership.spent_rows
        config = self._config
        min_tests = self._stopping.passing_tests
        # Each equivalence query may check all examples again, so a long streak takes larger ones.
        streak_tests = min(min_tests // config.streak_tests_per_test, config.max_streak_tests)
        max_tests = max(config.max_equivalence_tests, streak_tests)
        is_refuted = yield from self._equivalence.find_counterexamples(max_tests, min_tests)
        self._stopping.record_tests(self._membership.spent_rows - start_count, not is_refuted)
