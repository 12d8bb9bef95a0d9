"""Equivalence queries, whose test inputs all outputs share."""

from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.tasks import Task
from walshlearn.synthesis.equivalence import mutation
from walshlearn.synthesis.equivalence.error_counts import Candidate, count_errors
from walshlearn.synthesis.learner import Hypothesis
from walshlearn.synthesis.membership import MembershipOracle
from walshlearn.synthesis.output_state import OutputSynthesisState


@dataclass(frozen=True, kw_only=True)
class EquivalenceConfig:
    """The sizes of an equivalence query.

    Attributes:
        min_batch_size: Lower bound on the tests in one batch.
        spent_rows_per_first_test: At a low query cost, the first batch is at least this fraction
            of the run's queries so far.
        cubes_per_batch: A batch with more tests than this takes several mutants of each cube.
        spent_rows_per_test: Caps the tests at a fraction of the run's queries so far.
        uniform_divisor: One test in this many is uniform.
        sufficient_errors: Testing ends once half of the outputs have this many errors.
        max_counterexamples: Returned for each output.
        archived_per_output: How many of those are archived, for later mutation.
        max_archived: Older archived counterexamples beyond this many are dropped.
        max_confirmed_outputs: Outputs whose first counterexample is queried again.
        disagreement_rounds: Alternative hypotheses that are fitted in one equivalence query.
        max_disagreements: Inputs that are queried for each of those.
        rows_per_disagreement: Caps those at a fraction of the remaining budget.
        max_refitted_examples: With more examples, a fit costs more than the queries that it saves.
        max_measured_rows: The uniform tests of one batch that count toward the progress display.
        min_reported_errors: The error rate is displayed after this many errors,
        min_reported_tests: or after this many tests.
    """

    min_batch_size: int = 16
    spent_rows_per_first_test: int = 16
    cubes_per_batch: int = 2**11
    spent_rows_per_test: int = 4
    uniform_divisor: int = 4
    sufficient_errors: int = 4
    max_counterexamples: int = 64
    archived_per_output: int = 4
    max_archived: int = 4096
    max_confirmed_outputs: int = 8
    disagreement_rounds: int = 3
    max_disagreements: int = 12
    rows_per_disagreement: int = 8
    max_refitted_examples: int = 2**14
    max_measured_rows: int = 4096
    min_reported_errors: int = 8
    min_reported_tests: int = 256


_CONFIG = EquivalenceConfig()


class EquivalenceOracle:
    """Tests the hypotheses in `states`, a list that the caller may extend later."""

    def __init__(self, membership: MembershipOracle, states: list[OutputSynthesisState]) -> None:
        self._membership = membership
        self._states = states
        self._past_counterexamples = np.zeros((0, membership.input_count), np.int8)
        self._passed_example_count = 0
        self._uniform_error_count = 0
        self._uniform_test_count = 0
        self._required_tests: tuple[BitMatrix, BitMatrix] | None = None

    def add_required_tests(self, inputs: BitMatrix) -> Task[None]:
        """Make `inputs` examples, tests of every equivalence query, and seeds for mutation."""
        membership = self._membership
        inputs = inputs.slice_rows(0, membership.remaining_rows)
        outputs = yield from membership.query_batch(inputs, store_examples=True)
        self._required_tests = inputs, outputs
        rows = membership.rng.permutation(inputs.row_count)[: _CONFIG.max_archived]
        self._past_counterexamples = inputs.unpack_rows(rows).view(np.int8)

    def find_counterexamples(self, max_tests: int, min_tests: int) -> Task[bool]:
        """Test all consistent hypotheses on the same inputs, and update their states.

        Args:
            max_tests: Upper bound on the test inputs. The budget may lower it.
            min_tests: Lower bound on the first batch, within `max_tests`.

        Returns:
            Whether any hypothesis has a counterexample.

        Raises:
            NoiseDetected: If a counterexample does not recur when it is queried again.
        """
        candidates = [
            (state, state.hypothesis)
            for state in self._states
            if state.is_consistent and state.hypothesis
        ]
        if not all(state.is_tested for state, _ in candidates):
            self._passed_example_count = 0
        inputs, outputs, error_counts = yield from self._run_tests(candidates, max_tests, min_tests)
        refuted = [each for each, count in zip(candidates, error_counts, strict=True) if count]
        for state, _ in candidates:
            state.is_tested = True
        for state, hypothesis in refuted:
            self._record_counterexamples(state, hypothesis, inputs, outputs)
        if refuted:
            yield from self._confirm_counterexamples(refuted[: _CONFIG.max_confirmed_outputs])
        consistent_count = sum(state.is_consistent for state in self._states)
        self._membership.context.status.phase = (
            f"refining, {consistent_count} of {len(self._states)} outputs fit"
        )
        return bool(refuted)

    def _run_tests(
        self, candidates: list[Candidate], max_tests: int, min_tests: int
    ) -> Task[tuple[BitMatrix, BitMatrix, IntArray]]:
        """Return test inputs, their outputs, and each candidate's number of errors on them."""
        membership = self._membership
        min_batch_size = _CONFIG.min_batch_size
        proportional_tests = membership.spent_rows // _CONFIG.spent_rows_per_test
        max_tests = min(max_tests, membership.remaining_rows // 2, proportional_tests)
        max_tests = max(max_tests, min_batch_size)
        hypotheses = [hypothesis for _, hypothesis in candidates]
        test_count = 0
        has_queried_disagreements = False
        if membership.has_low_query_cost:
            min_tests = max(min_tests, membership.spent_rows // _CONFIG.spent_rows_per_first_test)
        while True:
            # Batches start small and double, since a few counterexamples are enough.
            batch_size = min(max(test_count, min_batch_size, min_tests), max_tests - test_count)
            if not membership.has_low_query_cost:
                are_errors_rare = test_count >= 2 * min_batch_size or min_tests > 0
                if are_errors_rare and not has_queried_disagreements:
                    has_queried_disagreements = True
                    yield from self._query_disagreements([state for state, _ in candidates])
            inputs, outputs = yield from self._query_near_boundaries(hypotheses, batch_size)
            test_count += batch_size
            error_counts = count_errors(candidates, inputs, outputs)
            if not error_counts.any():
                self._passed_example_count = membership.examples.row_count
            elif membership.has_low_query_cost:
                return inputs, outputs, error_counts
            refuted_count = np.sum(error_counts >= _CONFIG.sufficient_errors)
            if max_tests - test_count < min_batch_size or 2 * refuted_count >= len(candidates):
                return inputs, outputs, error_counts

    def _record_counterexamples(
        self,
        state: OutputSynthesisState,
        hypothesis: Hypothesis,
        inputs: BitMatrix,
        outputs: BitMatrix,
    ) -> None:
        rng = self._membership.rng
        state.counterexamples, _ = mutation.select_counterexamples(
            rng, hypothesis, inputs, outputs, state.output_index, _CONFIG.max_counterexamples
        )
        state.is_consistent = False
        state.is_tested = False
        newest = state.counterexamples[: _CONFIG.archived_per_output].view(np.int8)
        older = self._past_counterexamples[: _CONFIG.max_archived]
        self._past_counterexamples = np.concatenate([newest, older])

    def _confirm_counterexamples(self, refuted: list[Candidate]) -> Task[None]:
        """Query the first counterexample of each of `refuted` again, to detect rare noise."""
        rows = np.array([state.counterexamples[0] for state, _ in refuted])
        output_indices = np.array([state.output_index for state, _ in refuted])
        predictions = [
            hypothesis(BitMatrix.from_array(state.counterexamples[:1])).get_column(0)[0]
            for state, hypothesis in refuted
        ]
        labels = ~np.array(predictions)
        yield from self._membership.confirm_counterexamples(rows, output_indices, labels)

    def _query_disagreements(self, states: list[OutputSynthesisState]) -> Task[None]:
        """Query inputs on which two consistent hypotheses differ, where rare errors are likely."""
        membership = self._membership
        if membership.examples.row_count > _CONFIG.max_refitted_examples:
            return
        learners = [
            learner
            for state in states
            if (learner := state.proposer)
            and learner.can_sample_disagreements
            and learner.hypothesis is state.hypothesis
        ]
        order = membership.rng.permutation(len(learners))
        for index in islice(cycle(order), _CONFIG.disagreement_rounds):
            membership.context.budget.check_deadline()
            max_rows = membership.remaining_rows // _CONFIG.rows_per_disagreement
            rows = learners[index].sample_disagreements(min(_CONFIG.max_disagreements, max_rows))
            yield from membership.query_batch(BitMatrix.from_array(rows), store_examples=True)

    def _query_near_boundaries(
        self, hypotheses: list[Hypothesis], test_count: int
    ) -> Task[tuple[BitMatrix, BitMatrix]]:
        """Query uniform inputs and boundary mutants. Return the inputs and outputs to test on."""
        membership = self._membership
        rng = membership.rng
        copy_count = mutation.MAX_COPY_COUNT
        if not membership.has_low_query_cost:
            copy_count = min(max(test_count // _CONFIG.cubes_per_batch, 1), copy_count)
        group_count = max(test_count // copy_count, _CONFIG.min_batch_size)
        uniform_groups = group_count // _CONFIG.uniform_divisor
        cubes = mutation.sample_shared_cubes(
            rng, hypotheses, self._past_counterexamples, group_count - uniform_groups
        )
        uniform = sampling.sample_uniform(rng, membership.input_count, uniform_groups * copy_count)
        mutants = mutation.mutate_cubes(rng, cubes, copy_count)
        inputs = BitMatrix.concatenate_rows([uniform, mutants])
        outputs = yield from membership.query_batch(
            inputs, store_examples=not membership.has_low_query_cost
        )
        if hypotheses:
            stop = min(uniform.row_count, _CONFIG.max_measured_rows)
            self._report_error_rate(inputs.slice_rows(0, stop), outputs.slice_rows(0, stop))
        if membership.has_low_query_cost or membership.examples.is_full:
            if required := self._required_tests:
                inputs = BitMatrix.concatenate_rows([inputs, required[0]])
                outputs = BitMatrix.concatenate_rows([outputs, required[1]])
            return inputs, outputs
        # The examples that were queried for one output test the others too.
        inputs, example_outputs = membership.examples.concatenate_chunks()
        rows = self._passed_example_count, inputs.row_count
        return inputs.slice_rows(*rows), example_outputs.ones.slice_rows(*rows)

    def _report_error_rate(self, inputs: BitMatrix, outputs: BitMatrix) -> None:
        """Count errors on uniform `inputs`, and display their rate once the sample suffices."""
        context = self._membership.context
        candidates = [(state, state.hypothesis) for state in self._states if state.hypothesis]
        self._uniform_error_count += int(count_errors(candidates, inputs, outputs).sum())
        self._uniform_test_count += len(candidates) * inputs.row_count
        if (
            self._uniform_error_count >= _CONFIG.min_reported_errors
            or self._uniform_test_count >= _CONFIG.min_reported_tests
        ):
            error_rate = self._uniform_error_count / self._uniform_test_count
            context.status.record_error("logic", context.budget.query_count, error_rate)
            self._uniform_error_count = 0
            self._uniform_test_count = 0
