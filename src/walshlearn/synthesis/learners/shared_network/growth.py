"""Growing one network for all outputs, a few inputs at a time.

A local search that must fit a whole controller at once only memorizes the examples. So all but the
*active* inputs are fixed as in a base input vector. Once the network computes that restriction,
more inputs are activated. That adds a few gates to the true circuit, and so needs only a patch.
"""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task
from walshlearn.spectral.relevance import bisect_relevant_input
from walshlearn.synthesis.equivalence.mutation import mutate_cubes
from walshlearn.synthesis.learners.shared_network.activation import ActivationOrder
from walshlearn.synthesis.learners.shared_network.fitting import NetworkFit, find_error_rows
from walshlearn.synthesis.learners.shared_network.witnesses import GROWTH_TESTS
from walshlearn.synthesis.membership import MembershipOracle
from walshlearn.synthesis.sensitivity import SensitivityScan


@dataclass(frozen=True, kw_only=True)
class GrowthConfig:
    """The tests after each activation, and when it is undone.

    Attributes:
        min_batch_size: Lower bound on the tests between two fits.
        max_batch_size: Upper bound on them, unless an activation is difficult.
        batches_per_input: Between those, the budget must cover this many for each queued input.
        easy_batches: The later batches of an activation are larger,
        difficult_batch_factor: by this factor.
        max_batches: For one activation.
        settled_error_rate: A batch with at most this share of errors is an activation's last.
        random_divisor: One test in this many is random. The others are near witnesses.
        new_input_probability: That a test flips an input that has just been activated.
        pinned_rows_per_batch: The tests of each batch that stay in the working set in any case.
        max_added_gates: An activation is undone if it adds more gates than this,
        added_gates_per_output: plus this many for each output that it changes.
        random_tests_per_failure: A final batch has this many more for each failed one before it,
        budget_per_random_test: up to this fraction of the budget.
        recheck_divisor: All examples are checked again when they have grown by this fraction.
        max_projected_errors: The errors among unrestricted examples that are fitted at once.
        max_bisections: The searches for relevant inputs among those.
        max_confirmed_errors: A batch with at most this many errors may show rare noise.
    """

    min_batch_size: int = 32
    max_batch_size: int = 256
    batches_per_input: int = 5
    easy_batches: int = 2
    difficult_batch_factor: int = 2
    max_batches: int = 6
    settled_error_rate: float = 1 / 64
    random_divisor: int = 4
    new_input_probability: float = 0.6
    pinned_rows_per_batch: int = 8
    max_added_gates: int = 25
    added_gates_per_output: int = 3
    random_tests_per_failure: int = 128
    budget_per_random_test: int = 128
    recheck_divisor: int = 64
    max_projected_errors: int = 128
    max_bisections: int = 4
    max_confirmed_errors: int = 16


_CONFIG = GrowthConfig()
MIN_QUERIES_PER_INPUT = _CONFIG.min_batch_size * _CONFIG.batches_per_input
_NO_INPUTS = np.zeros(0, np.int64)


class NetworkGrowth:
    """Learns the outputs at `output_indices`, whose positions there are the network's outputs.

    Attributes:
        consistent_aig: The network when it last fitted all its examples, as by `build_aig`.
    """

    def __init__(
        self, membership: MembershipOracle, scan: SensitivityScan, output_indices: IntArray
    ) -> None:
        self.output_indices = output_indices
        self._membership = membership
        (self._rng,) = membership.rng.spawn(1)
        counts = scan.sensitivity_counts[output_indices]
        support_sizes = np.count_nonzero(counts, axis=1)
        check_deadline = membership.context.budget.check_deadline
        self.fit = NetworkFit(self._rng, membership.input_count, support_sizes, check_deadline)
        base_input = scan.max_sensitivity_inputs[output_indices[support_sizes.argmax()]]
        self._order = ActivationOrder(counts, base_input)
        self._examples = SampleBuffer()
        self._checked_row_count = 0
        self._random_test_count = 0
        self.consistent_aig = self.fit.build_aig()

    @property
    def has_queued_inputs(self) -> bool:
        return self._order.queue_length > 0

    def activate_inputs(self, query_budget: int) -> Task[None]:
        """Activate the next queued inputs, and fit tests until few of them fail.

        Args:
            query_budget: For all queued inputs.
        """
        batch_size = query_budget // (_CONFIG.batches_per_input * self._order.queue_length)
        batch_size = min(max(batch_size, _CONFIG.min_batch_size), _CONFIG.max_batch_size)
        new_inputs = self._order.activate_inputs(self.fit.is_abandoned)
        self.fit.allow_inputs(new_inputs)
        checkpoint = self.fit.save_checkpoint()
        max_gates = self.fit.gate_count + _CONFIG.max_added_gates
        outputs = np.arange(len(self.output_indices))
        recent = SampleBuffer()
        for batch_index in range(_CONFIG.max_batches):
            if batch_index == _CONFIG.easy_batches:
                batch_size *= _CONFIG.difficult_batch_factor
            inputs = self._order.project_inputs(self._sample_tests(outputs, new_inputs, batch_size))
            labels = yield from self.query_labels(inputs)
            errors = yield from self._find_confirmed_errors(inputs, labels)
            outputs = np.flatnonzero(errors.words.any(axis=1))
            if not batch_index:
                max_gates += _CONFIG.added_gates_per_output * len(outputs)
            recent.append_batch(inputs, OutputBatch.from_bits(labels))
            inputs, recent_outputs = recent.concatenate_chunks()
            self._fit_batch(inputs, recent_outputs.ones)
            if self.fit.gate_count > max_gates and self._order.revise_order(new_inputs):
                self.fit.restore_checkpoint(checkpoint)
                return
            if len(find_error_rows(errors)) <= _CONFIG.settled_error_rate * batch_size:
                break
        self._order.adapt_stride(was_predicted=not batch_index)
        self._store_examples(inputs, recent_outputs.ones)

    def run_tests(self, query_budget: int) -> Task[bool]:
        """Query and fit tests that vary all inputs. Return whether they had no error.

        While errors persist, random tests are added, so that the most frequent are corrected first.
        """
        outputs = np.arange(len(self.output_indices))
        random_count = min(self._random_test_count, query_budget // _CONFIG.budget_per_random_test)
        random_inputs = sampling.sample_skewed(
            self._rng, self._membership.input_count, random_count
        )
        aimed_inputs = self._sample_tests(outputs, _NO_INPUTS, _CONFIG.max_batch_size)
        inputs = BitMatrix.concatenate_rows([random_inputs, aimed_inputs])
        labels = yield from self.query_labels(inputs)
        has_passed = yield from self.fit_unrestricted(inputs, labels)
        if has_passed:
            self._random_test_count = 0
        else:
            self._random_test_count += _CONFIG.random_tests_per_failure
            # With an inactive input, two stored examples could differ only in their labels.
            if self._order.is_active.all():
                self._store_examples(inputs, labels)
        return has_passed

    def fit_unrestricted(self, inputs: BitMatrix, labels: BitMatrix) -> Task[bool]:
        """Fit some errors on these examples, or queue inactive inputs that they depend on.

        Returns:
            Whether there was no error.
        """
        errors = yield from self._find_confirmed_errors(inputs, labels)
        rows = self._rng.permutation(find_error_rows(errors))[: _CONFIG.max_projected_errors]
        if not len(rows):
            return True
        inputs = inputs.select_rows(rows)
        labels = projected_labels = labels.select_rows(rows)
        projections = self._order.project_inputs(inputs)
        if not np.array_equal(projections.words, inputs.words):
            projected_labels = yield from self.query_labels(projections)
        self._fit_batch(projections, projected_labels)
        self._store_examples(projections, projected_labels)
        start_labels = projected_labels.to_array()
        has_changed = (labels.to_array() != start_labels) & ~self.fit.is_abandoned
        starts = projections.to_array()
        ends = inputs.to_array()
        for row in np.flatnonzero(has_changed.any(axis=1))[: _CONFIG.max_bisections]:
            output = int(has_changed[row].argmax())
            yield from self._queue_input(starts[row], ends[row], output, start_labels[row, output])
        return False

    def fit_all_examples(self) -> None:
        """Correct the network until it fits every example of its restrictions."""
        self._checked_row_count = self._examples.row_count
        if self._examples.row_count:
            inputs, labels = self._examples.concatenate_chunks()
            while self.fit.correct_errors(inputs, labels.ones):
                pass
        self.consistent_aig = self.fit.build_aig()

    def query_labels(self, inputs: BitMatrix) -> Task[BitMatrix]:
        """Return the network's expected outputs for `inputs`."""
        membership = self._membership
        outputs = yield from membership.query_batch(inputs, not membership.has_low_query_cost)
        return BitMatrix(outputs.words[self.output_indices], inputs.row_count)

    def _find_confirmed_errors(self, inputs: BitMatrix, labels: BitMatrix) -> Task[BitMatrix]:
        """Return the errors on these examples. If they are few, query one again to detect noise."""
        errors = self.fit.find_errors(inputs, labels)
        rows = find_error_rows(errors)
        if 0 < len(rows) <= _CONFIG.max_confirmed_errors:
            outputs = errors.unpack_rows(rows[:1]).argmax(axis=1)
            yield from self._membership.confirm_counterexamples(
                inputs.unpack_rows(rows[:1]),
                self.output_indices[outputs],
                labels.unpack_rows(rows[:1])[0, outputs],
            )
        return errors

    def _queue_input(
        self, start: BoolArray, end: BoolArray, output: int, start_label: bool
    ) -> Task[None]:
        def has_label_changed(row: BoolArray) -> Task[bool]:
            labels = yield from self.query_labels(BitMatrix.from_array(row[None]))
            return bool(labels.get_column(output)[0] != start_label)

        relevant_inputs = yield from bisect_relevant_input(start, end, has_label_changed)
        self._order.queue_inputs(relevant_inputs, output)

    def _sample_tests(self, outputs: IntArray, new_inputs: IntArray, row_count: int) -> BitMatrix:
        rng = self._rng
        random_count = row_count // _CONFIG.random_divisor
        cubes = self.fit.sample_cubes(rng, outputs, row_count - random_count, GROWTH_TESTS)
        is_flipped = rng.random((len(cubes), len(new_inputs))) < _CONFIG.new_input_probability
        cubes[:, new_inputs] = self._order.base_input[new_inputs] ^ is_flipped
        random_inputs = sampling.sample_skewed(rng, self._membership.input_count, random_count)
        return BitMatrix.concatenate_rows([random_inputs, mutate_cubes(rng, cubes, 1)])

    def _fit_batch(self, inputs: BitMatrix, labels: BitMatrix) -> None:
        rows = self._rng.permutation(inputs.row_count)[: _CONFIG.pinned_rows_per_batch]
        self.fit.pin_examples(inputs, labels, rows)
        self.fit.correct_errors(inputs, labels)

    def _store_examples(self, inputs: BitMatrix, labels: BitMatrix) -> None:
        self._examples.append_batch(inputs, OutputBatch.from_bits(labels))
        row_count = self._examples.row_count
        if row_count - self._checked_row_count > row_count // _CONFIG.recheck_divisor:
            self.fit_all_examples()
