"""The default search. Each stage tests the frozen fits on fresh queries, then trains on them."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import map_in_threads
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import compute_row_capacity
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.spectral import exhaustive
from walshlearn.spectral.hashing.subspace import HashedSample, floor_power_of_two
from walshlearn.spectral.output_state import OutputSearchState, StoppingCriteria
from walshlearn.spectral.peeling import MIN_BIN_COUNT, peel_terms
from walshlearn.spectral.residual_bounds import HASH_ROUND_COUNT, ResidualTest, plan_residual_test
from walshlearn.spectral.search_config import StageConfig

_CONFIG = StageConfig()


@dataclass(frozen=True)
class _StageSize:
    """A stage's uniform rows, and the bins of each of its hashing rounds (0 for no rounds)."""

    row_count: int
    bin_count: int

    @property
    def query_count(self) -> int:
        return self.row_count + HASH_ROUND_COUNT * self.bin_count


class StagedSearch:
    """Searches all outputs with shared queries. docs/guarantee.md describes the method.

    Args:
        context: The run.
        criteria: When an output is done.
        test_count: The tests that will follow the search, which an enumeration would save.

    Attributes:
        output_states: One state for each output. Empty before the first query.
        truth_table: The outputs for every input, if the search enumerated them.
    """

    def __init__(
        self, context: RunContext, criteria: StoppingCriteria, test_count: int = 0
    ) -> None:
        self.criteria = criteria
        self.output_states: list[OutputSearchState] = []
        self.truth_table: exhaustive.TruthTable | None = None
        self._context = context
        self._test_count = test_count
        self._stage_count = 0
        self._idle_stage_count = 0
        self._sampled_rows = 0
        self._may_enumerate = True
        self._test_size_multiplier = 1
        self._undecoded_round: HashedSample | None = None
        self._rows_after_last_stage = 0
        self._rows_between_stages = 0  # requested by other algorithms

    @property
    def is_done(self) -> bool:
        return bool(self._context.sample.row_count) and not self.get_active_states()

    @property
    def next_iteration_queries(self) -> int:
        """An estimate of the next stage's queries."""
        return self._sampled_rows

    @property
    def is_stale(self) -> bool:
        return any(state.is_stale for state in self.output_states)

    @property
    def _max_bins(self) -> int:
        capacity = compute_row_capacity(2 * HASH_ROUND_COUNT * self._context.encoding.bits_per_row)
        return floor_power_of_two(min(capacity, _CONFIG.max_bins))

    def stop_outputs(self, output_indices: set[int]) -> None:
        """End the search of the Boolean outputs among `output_indices`, as synthesized."""
        for index in output_indices & set(self._context.encoding.boolean_outputs):
            state = self.output_states[index]
            state.stop_reason = state.stop_reason or StopReason.SYNTHESIZED

    def run_to_completion(self) -> Task[None]:
        """Search until every output is done. Raises LimitReached if a limit comes first."""
        while not self.is_done:
            yield from self.run_iteration()

    def run_iteration(self, synthesized_outputs: Container[int] = ()) -> Task[None]:
        """Run one stage.

        Args:
            synthesized_outputs: The indices of outputs that this stage does not peel.

        Raises:
            LimitReached: At the budget, deadline or storage limit, or if the stages stall.
        """
        context = self._context
        budget = context.budget
        if self._rows_after_last_stage:
            self._rows_between_stages += budget.requested_rows - self._rows_after_last_stage
        if context.properties.complete_table and not context.sample.row_count:
            yield from self.read_table()
        if not context.sample.row_count:
            yield from context.sample.query_and_store(context.sample_next_inputs(1))
        if not (active := self.get_active_states()):
            return
        context.status.phase = "searching"
        self._stage_count += 1
        stage = self._stage_count
        delta = self.criteria.delta / (stage * (stage + 1) * len(self.output_states))
        size = self._plan_stage(active, delta)
        if (yield from self._try_enumeration(size)):
            return
        if size.row_count < 1:
            raise LimitReached(StopReason.QUERY_BUDGET)
        remaining_before = budget.remaining_training_queries
        rounds = yield from self._test_fits(active, delta, size)
        self.update_fits()
        yield from self._run_peeling(rounds[0] if rounds else None, synthesized_outputs)
        self._rows_after_last_stage = budget.requested_rows
        # Cache hits are free, so a stage that the budget keeps small could repeat forever.
        is_idle = remaining_before == budget.remaining_training_queries <= size.query_count
        self._idle_stage_count = self._idle_stage_count + 1 if is_idle else 0
        if self._idle_stage_count >= _CONFIG.max_idle_stages:
            raise LimitReached(StopReason.STALLED)
        if context.sample.is_full and (
            self.criteria.theta is None
            or self._sampled_rows > _CONFIG.max_rows_per_bin * self._max_bins
        ):
            raise LimitReached(StopReason.STORAGE_LIMIT)

    def read_table(self) -> Task[None]:
        """Read all rows of an oracle that is a complete table, if the budget covers them."""
        context = self._context
        if context.budget.remaining_queries >= 1 << context.input_count:
            task = exhaustive.read_complete_table(context.rng, context.sample, context.input_count)
            self._load_truth_table((yield from task))

    def update_fits(self) -> None:
        """Run forward selection for each active output, on the whole sample."""
        self._context.sample.concatenate_chunks()
        map_in_threads(OutputSearchState.extend_fit, self.get_active_states())
        self._context.status.term_count = _count_terms(self.output_states)

    def build_spectra(self, limit_reason: str | None) -> list[Spectrum]:
        """Return each output's spectrum. `limit_reason` is why the search ended early, if so."""
        return [state.build_spectrum(limit_reason) for state in self.output_states]

    def get_active_states(self) -> list[OutputSearchState]:
        """Return the states without a stop reason, after creating them and resetting stale ones."""
        context = self._context
        if not self.output_states:
            self.output_states = [
                OutputSearchState(context, self.criteria, index)
                for index in range(context.encoding.output_count)
            ]
        for state in self.output_states:
            if state.is_stale or context.noise_estimate.has_state[state.output_index]:
                state.reset_state()
        return [state for state in self.output_states if not state.stop_reason]

    def _try_enumeration(self, size: _StageSize) -> Task[bool]:
        """Query every input if that costs about as much as searching. Return whether it did."""
        context = self._context
        budget = context.budget
        self._may_enumerate &= context.noise_estimate.is_deterministic
        if not self._may_enumerate:
            return False
        test_count = min(self._test_count, budget.remaining_queries // _CONFIG.test_budget_divisor)
        search_cost = budget.query_count + size.query_count + test_count
        max_queries = min(_CONFIG.enumeration_cost_ratio * search_cost, budget.remaining_queries)
        input_count = context.input_count
        codes = exhaustive.find_unqueried_inputs(
            context.sample, input_count, context.encoding.bits_per_row, max_queries
        )
        if codes is None:
            return False
        self._may_enumerate = False
        yield from exhaustive.query_missing_inputs(context.rng, context.sample, input_count, codes)
        can_rule_out_noise = context.properties.is_deterministic or budget.remaining_queries > 1
        table = yield from exhaustive.build_truth_table(
            context.monitor, context.sample, input_count, can_rule_out_noise
        )
        if table:
            self._load_truth_table(table)
        return True

    def _load_truth_table(self, table: exhaustive.TruthTable) -> None:
        self.truth_table = table
        self.get_active_states()
        map_in_threads(lambda state: state.load_truth_table(table), self.output_states)

    def _plan_stage(self, active: list[OutputSearchState], delta: float) -> _StageSize:
        """Double the sample or, if it is not much larger, choose a test that should pass."""
        theta = self.criteria.theta
        remaining = self._context.budget.remaining_training_queries
        initial_rows = min(_CONFIG.initial_rows, remaining // _CONFIG.initial_budget_divisor + 1)
        row_count = max(self._sampled_rows, initial_rows, self._context.properties.free_rows)
        if theta is None:
            return _StageSize(min(row_count, remaining), 0)
        size = _StageSize(row_count, row_count // _CONFIG.rows_per_test_bin)
        if all(state.fit.residual.row_count for state in active):
            plans = [
                plan_residual_test(each.fit, each.value_range, theta, delta) for each in active
            ]
            planned = _StageSize(
                self._test_size_multiplier * max(rows for rows, _ in plans),
                self._test_size_multiplier * max(bins for _, bins in plans),
            )
            query_count = self._context.budget.query_count
            self._context.status.planned_queries = query_count + planned.query_count
            if planned.query_count <= min(_CONFIG.max_planned_growth * size.query_count, remaining):
                size = planned
                # If this test fails and no missing term explains it, the next must be larger.
                self._test_size_multiplier *= 2
        budget_bins = remaining // (_CONFIG.test_bin_budget_divisor * HASH_ROUND_COUNT)
        bin_count = floor_power_of_two(min(size.bin_count, self._max_bins, budget_bins))
        return _StageSize(min(size.row_count, remaining - HASH_ROUND_COUNT * bin_count), bin_count)

    def _test_fits(
        self, active: list[OutputSearchState], delta: float, size: _StageSize
    ) -> Task[list[HashedSample]]:
        """Test the `active` fits on fresh queries and update their bounds. Return the rounds."""
        context = self._context
        tests = {state.output_index: ResidualTest(state.fit) for state in active}
        rounds: list[HashedSample] = []

        def add_sample(inputs: BitMatrix, outputs: OutputBatch, index: int) -> None:
            values = context.encoding.get_signed_values(outputs, index)
            tests[index].add_uniform_sample(inputs, values)

        def add_last_round(index: int) -> None:
            bins = rounds[-1].compute_residual_bins(context.encoding, index, tests[index].fit)
            tests[index].add_hashed_bins(bins)

        def needs_another_round() -> bool:
            return len(rounds) < HASH_ROUND_COUNT or (
                len(rounds) < _CONFIG.max_round_multiplier * HASH_ROUND_COUNT
                and size.bin_count <= context.budget.remaining_training_queries
                and any(
                    state.needs_only_more_rounds(tests[state.output_index], delta)
                    for state in active
                )
            )

        chunk_size = context.chunk_size
        for start in range(0, size.row_count, chunk_size):
            inputs = context.sample_next_inputs(min(chunk_size, size.row_count - start))
            outputs = yield from context.sample.query_and_store(inputs)
            map_in_threads(partial(add_sample, inputs, outputs), tests)
        self._sampled_rows += size.row_count
        while size.bin_count and needs_another_round():
            rounds.append((yield from self._query_round(size.bin_count)))
            map_in_threads(add_last_round, tests)
        for state in active:
            if not state.is_stale:
                state.update_bounds(tests[state.output_index], delta)
        errors = [state.error for state in self.output_states if state.error is not None]
        if errors and any(test.fit.residual.row_count for test in tests.values()):
            mean_error = float(np.mean(errors))
            context.status.record_error("spectrum", context.budget.query_count, mean_error)
        return rounds

    def _run_peeling(
        self, hashed: HashedSample | None, synthesized_outputs: Container[int]
    ) -> Task[None]:
        """Look for terms that forward selection cannot reach, from `hashed` or a new round."""
        context = self._context
        active = [
            state
            for state in self.get_active_states()
            if not (state.is_explained or state.output_index in synthesized_outputs)
        ]
        # With few inputs, forward selection tests every parity.
        if not active or context.input_count <= exhaustive.MAX_ENUMERATED_INPUTS:
            return
        if hashed is None:
            rows_per_bin = min(state.samples_per_bin for state in active)
            requested_bins = max(
                self._sampled_rows // rows_per_bin,
                _CONFIG.min_probe_bins,
                context.properties.free_rows,
            )
            budget_bins = context.budget.remaining_training_queries // _CONFIG.probe_budget_divisor
            bin_count = floor_power_of_two(min(requested_bins, self._max_bins, budget_bins))
            if bin_count < MIN_BIN_COUNT:
                return
            hashed = yield from self._query_round(bin_count, self._undecoded_round)
        term_count = _count_terms(active)
        search_queries = context.budget.requested_rows - self._rows_between_stages
        self._undecoded_round = yield from peel_terms(
            context, active, hashed, self._max_bins, search_queries
        )
        if _count_terms(active) > term_count:
            self._test_size_multiplier = 1
            self.update_fits()

    def _query_round(
        self, bin_count: int, previous: HashedSample | None = None
    ) -> Task[HashedSample]:
        context = self._context
        return HashedSample.query_subspace(
            context.rng, context.input_count, bin_count, context.chunk_size, previous
        )


def _count_terms(states: list[OutputSearchState]) -> int:
    return sum(len(state.fit.weights) for state in states)
