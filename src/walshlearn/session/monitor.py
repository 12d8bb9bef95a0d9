"""Is the oracle a function? Repeated queries tell deterministic outputs from noise and state."""

import math
from functools import cached_property

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.context import Budget
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import (
    NoiseEstimate,
    OutputBatch,
    OutputEncoding,
    OutputKind,
    validate_output_count,
)
from walshlearn.core.properties import OracleProperties
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task, TaskInterrupted, query_uncached
from walshlearn.session import latches
from walshlearn.session.diagnosis import (
    DiagnosisConfig,
    RepeatExperiment,
    estimate_noise,
    sample_transitions,
)
from walshlearn.utils.errors import BoxError

_CONFIG = DiagnosisConfig()


class OracleMonitor:
    """Implements `OutputMonitor`. It alone updates the encoding and the noise estimate.

    Args:
        properties: The oracle's ports. One that is deterministic by construction is never tested.
        forbidden: Inputs that must not be queried.
        kind: "boolean", "real", or None to infer each output's kind.
        budget: The run's budget, which also pays for the repeats.
        rng: The run's training generator.
    """

    def __init__(
        self,
        properties: OracleProperties,
        forbidden: ForbiddenCubes,
        kind: str | None,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self._properties = properties
        self._input_count = len(properties.input_names)
        self._forbidden = forbidden
        self._kind = kind
        self._budget = budget
        self._rng = rng
        self._encoding: OutputEncoding | None = None
        self._log = SampleBuffer()
        self._initial_query_count = 0
        self._diagnosis_query_count = 0

    @property
    def encoding(self) -> OutputEncoding:
        assert self._encoding is not None
        return self._encoding

    @cached_property
    def noise_estimate(self) -> NoiseEstimate:
        return NoiseEstimate.create_noiseless(self.encoding.output_count)

    @property
    def has_noise(self) -> bool:
        return self._encoding is not None and not self.noise_estimate.is_deterministic

    @property
    def is_noise_inconclusive(self) -> bool:
        return self.has_noise and self._diagnosis_query_count < _CONFIG.min_conclusive_queries

    def validate_output_count(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Raise BoxError unless `outputs` has as many columns as the earlier batches."""
        if self._encoding:
            validate_output_count(
                self._encoding.output_count, outputs, inputs, self._properties.format_input
            )

    def observe_batch(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Update the encoding. Raises BoxError for a real value if the kind is "boolean"."""
        encoding = self._encoding or OutputEncoding(outputs, self._kind == "real")
        real_outputs = np.flatnonzero(encoding.kinds | outputs.kinds == OutputKind.REAL)
        if self._kind == "boolean" and len(real_outputs):
            values = outputs.get_column(real_outputs[0])
            low_value = -1 if encoding.kinds[real_outputs[0]] == OutputKind.PLUS_MINUS else 0
            row = int(((values != 1) & (values != low_value)).argmax())
            raise BoxError(
                f"the box answered {values[row]:g}, but kind='boolean' needs all 0/1 or all "
                f"+1/-1 (input {self._properties.format_input(inputs, row)})"
            )
        encoding.observe_batch(outputs)
        self._encoding = encoding

    def log_queries(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Keep the run's first queries in the order in which the oracle received them."""
        free_rows = _CONFIG.max_logged_queries - self._log.row_count
        if free_rows > 0 and not self._properties.is_deterministic:
            self._log.append_batch(inputs, outputs.slice_rows(0, free_rows))

    def check_initial_queries(self, sample: SampleBuffer) -> Task[None]:
        """The all-zero input comes first, several times.

        It is the least likely input to set a latch that never clears, so it records the oracle's
        initial state.
        """
        if self._properties.is_deterministic:
            return
        remaining = self._budget.remaining_queries
        zero_count = min(remaining // _CONFIG.budget_per_zero_query, _CONFIG.max_zero_queries)
        # A budget that just covers every input is better spent on that, and on its own repeats.
        spare_queries = remaining - 2 ** min(self._input_count, remaining.bit_length())
        if not zero_count or 0 <= spare_queries < _CONFIG.spare_per_zero_query * zero_count:
            row_count = min(remaining // 4 + 1, _CONFIG.max_zero_queries)
            yield from sample.query_and_store(self._sample_uniform(row_count))
            return

        def query_after_zeros(inputs: BitMatrix) -> Task[OutputBatch]:
            zeros = BitMatrix.create_zeros(self._input_count, zero_count)
            try:
                outputs = yield from query_uncached(BitMatrix.concatenate_rows([zeros, inputs]))
            except TaskInterrupted as interruption:
                known = interruption.partial_outputs
                interruption.partial_outputs = None
                if known and known.row_count > zero_count:
                    interruption.partial_outputs = known.slice_rows(zero_count, known.row_count)
                elif known:
                    # A partial result needs at least one example.
                    sample.append_batch(zeros, known.slice_rows(0, 1))
                raise
            return outputs.slice_rows(zero_count, outputs.row_count)

        diagnosis_budget = self._get_diagnosis_budget()
        inputs = self._sample_uniform(_CONFIG.uniform_inputs_per_zero_query * zero_count)
        outputs = yield from sample.query_and_store(inputs, query_after_zeros)
        # The log also holds any rows that have filled these batches.
        self._initial_query_count = min(self._log.row_count, zero_count + inputs.row_count)
        yield from self.repeat_queries(inputs, outputs, diagnosis_budget)
        if not self.has_noise and not self.noise_estimate.has_state.any():
            self._initial_query_count = min(self._log.row_count, zero_count + 2 * inputs.row_count)

    def check_history(self, pair_count: int) -> Task[None]:
        """Each repeat follows an input at which some output changed.

        Such inputs include those that set or clear a latch. The run's first queries are among the
        repeats, so that drift and a latch that never clears show too.
        """
        remaining = self._budget.remaining_queries
        # The last of a run's full batches also holds its tests.
        pair_count = min(pair_count, remaining // (4 if self._properties.batch_size else 2))
        if not self._log.row_count or self.noise_estimate.has_state.all() or pair_count < 1:
            return
        if self.has_noise:
            query_budget = min(_CONFIG.noisy_queries_per_pair * pair_count, remaining // 4)
            yield from self._diagnose_outputs(query_budget, None)
            return
        inputs, outputs = self._log.concatenate_chunks()
        repeated = np.resize(self._rng.permutation(inputs.row_count), pair_count)
        initial_count = min(self._initial_query_count, pair_count // 3 + 1)
        stride = self._initial_query_count // max(initial_count, 1)
        repeated[:initial_count] = stride * np.arange(initial_count)
        output_indices = np.arange(self.encoding.output_count)
        transitions = sample_transitions(self._rng, outputs, output_indices, pair_count)
        rows = np.column_stack([transitions, repeated]).ravel()
        batch_size = len(rows) if self._properties.batch_size else _CONFIG.repeats_per_batch
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            if not self.has_noise and not self.noise_estimate.has_state.all():
                yield from self._query_uncached(
                    inputs.select_rows(batch), outputs.select_rows(batch)
                )

    def repeat_queries(
        self, inputs: BitMatrix, outputs: OutputBatch, diagnosis_budget: int
    ) -> Task[None]:
        order = self._rng.permutation(inputs.row_count)
        yield from self._query_uncached(
            inputs.select_rows(order), outputs.select_rows(order), diagnosis_budget
        )

    def compare_repeats(
        self,
        inputs: BitMatrix,
        first: OutputBatch,
        second: OutputBatch,
        diagnosis_budget: int | None = None,
    ) -> Task[None]:
        differences = first.ones.to_array() != second.ones.to_array()
        for index in np.flatnonzero(self.encoding.kinds == OutputKind.REAL).tolist():
            gaps = np.abs(first.get_column(index) - second.get_column(index))
            differences[:, index] = gaps > 4 * self.encoding.get_resolution(index)
        differences[:, self.noise_estimate.has_state] = False
        if not differences.any():
            return
        noise = self.noise_estimate.noise
        for index in np.flatnonzero(differences.any(axis=0)).tolist():
            repeats = np.array([first.get_column(index), second.get_column(index)]).T
            noise[index] = max(estimate_noise(self.encoding.get_kind(index), repeats), noise[index])
        witnesses = inputs.unpack_rows(np.flatnonzero(differences.any(axis=1)))
        if diagnosis_budget is None:
            # In few batches, a small diagnosis would have no time to grow.
            free_rows = min(self._properties.free_rows, self._budget.remaining_training_queries)
            diagnosis_budget = max(self._get_diagnosis_budget(), free_rows)
        yield from self._diagnose_outputs(diagnosis_budget, witnesses)

    def diagnose_rare_noise(
        self, witnesses: BoolArray, output_indices: IntArray, diagnosis_budget: int
    ) -> Task[None]:
        self.noise_estimate.noise[output_indices] = _CONFIG.assumed_rare_noise
        yield from self._diagnose_outputs(diagnosis_budget, witnesses)

    def describe_latch(self, output_index: int) -> Task[str | None]:
        return latches.describe_latch(
            *self._log.concatenate_chunks(),
            output_index,
            self._properties.input_names,
            self._budget.remaining_queries // 4,
            self._rng,
        )

    def _sample_uniform(self, row_count: int) -> BitMatrix:
        return sampling.sample_uniform(self._rng, self._input_count, row_count)

    def _get_diagnosis_budget(self) -> int:
        remaining = self._budget.remaining_queries
        return max(remaining // 32, min(remaining // 4, _CONFIG.usual_queries))

    def _query_uncached(
        self, inputs: BitMatrix, outputs: OutputBatch, diagnosis_budget: int | None = None
    ) -> Task[None]:
        if inputs.row_count <= self._budget.remaining_queries:
            repeats = yield from query_uncached(inputs)
            yield from self.compare_repeats(inputs, outputs, repeats, diagnosis_budget)

    def _diagnose_outputs(self, query_budget: int, witnesses: BoolArray | None) -> Task[None]:
        """Tell noise from state. The budget grows only while the evidence is inconclusive."""
        remaining = self._budget.remaining_queries
        query_budget = min(query_budget, remaining, _CONFIG.max_queries)
        if query_budget < _CONFIG.min_queries:
            return
        max_queries = max(query_budget, min(remaining // 2, _CONFIG.max_extended_queries))
        estimate = self.noise_estimate
        experiment = RepeatExperiment(
            log=self._log,
            initial_query_count=self._initial_query_count,
            noisy_outputs=np.flatnonzero(estimate.noise),
            witnesses=witnesses,
            forbidden=self._forbidden,
            query_budget=query_budget,
            rng=self._rng,
        )
        threshold = math.log(self.encoding.output_count / _CONFIG.false_state_probability)
        while experiment.query_count + experiment.block_size <= query_budget:
            row_count = min(query_budget - experiment.query_count, self._properties.free_rows)
            yield from experiment.query_blocks(max(row_count // experiment.block_size, 1))
            evidence = experiment.compute_evidence(self.encoding, ~estimate.has_state)
            for index in [index for index, value in evidence.items() if value > threshold]:
                estimate.has_state[index] = True
                estimate.noise[index] = 0.0
                del evidence[index]
            if not self.has_noise and not evidence:
                return
            if any(value > _CONFIG.inconclusive_log_e_value for value in evidence.values()):
                query_budget = min(max(query_budget, 2 * experiment.query_count), max_queries)
        if experiment.query_count > self._diagnosis_query_count or not self.has_noise:
            self._diagnosis_query_count = experiment.query_count
            for index in np.flatnonzero(~estimate.has_state).tolist():
                previous = estimate.noise[index]
                estimate.noise[index] = experiment.estimate_noise(self.encoding, index, previous)
