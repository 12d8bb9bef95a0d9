"""Membership queries: the only way in which synthesis queries the oracle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix, allocate_words
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.context import RunContext
from walshlearn.core.properties import QueryCost
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached, QueryRequest, Task, query_uncached
from walshlearn.core.voting import MajorityVote


@dataclass(frozen=True, kw_only=True)
class MembershipConfig:
    """The initial examples, and the exchange rate between queries and computation.

    Attributes:
        min_low_cost_examples: At a low query cost, the search's sample is extended to this size.
        max_sample_examples: The rows of the search's sample that become examples.
        max_journal_examples: The rows from earlier runs that do.
        max_voted_examples: The initial examples on a noisy oracle.
        rows_per_voted_example: Caps those at a share of the budget.
        min_voted_rows: A smaller budget serves the search better than it would a few votes.
        max_repeats: The inputs that are repeated before synthesis, to detect rare noise.
        rows_per_repeat: Caps those at a share of the budget.
        rows_per_diagnosis_query: The same for the diagnosis of any noise.
        min_low_cost_budget: On a smaller budget, queries are scarce whatever they cost.
        low_cost_cycles_per_query: The processor cycles that one query is worth.
        high_cost_cycles_per_query: The same, where queries are costly or scarce.
    """

    min_low_cost_examples: int = 2**13
    max_sample_examples: int = 2**16
    max_journal_examples: int = 2**18
    max_voted_examples: int = 2**13
    rows_per_voted_example: int = 5
    min_voted_rows: int = 400
    max_repeats: int = 512
    rows_per_repeat: int = 64
    rows_per_diagnosis_query: int = 8
    min_low_cost_budget: int = 20_000_000
    low_cost_cycles_per_query: int = 100
    high_cost_cycles_per_query: int = 100_000


_CONFIG = MembershipConfig()


def get_query_cost(context: RunContext) -> QueryCost:
    """Return the oracle's query cost, or HIGH if the remaining budget makes queries scarce."""
    is_scarce = context.budget.remaining_training_queries < _CONFIG.min_low_cost_budget
    return QueryCost.HIGH if is_scarce else context.properties.query_cost


class NoiseDetected(Exception):
    """The oracle has turned out to be noisy, so the examples cannot be trusted."""


class MembershipOracle:
    """Returns Boolean outputs as "is it 1?", by majority vote where they are noisy.

    Attributes:
        examples: The inputs and outputs that all learners share.
        query_limit: The run's query count at which synthesis must end.
        exempt_rows: Rows that a learner requested on a budget of its own.
        has_low_query_cost: Whether queries cost less than the computation that would save them.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.rng = context.rng
        self.input_count = context.input_count
        self.examples = SampleBuffer()
        self.exempt_rows = 0
        self.vote = MajorityVote(context.encoding, context.noise_estimate)
        self.query_limit = context.budget.query_count + context.budget.remaining_training_queries
        self.has_low_query_cost = get_query_cost(context) == QueryCost.LOW

    @property
    def spent_rows(self) -> int:
        """The rows requested so far, less `exempt_rows`. Iterations grow in proportion to it."""
        return self.context.budget.requested_rows - self.exempt_rows

    @property
    def remaining_rows(self) -> int:
        """The number of inputs that the budget covers, each of which may take several queries."""
        budget = self.context.budget
        query_count = min(budget.remaining_training_queries, self.query_limit - budget.query_count)
        return int(query_count / self.vote.queries_per_input)

    @property
    def has_sufficient_budget(self) -> bool:
        """Whether any output is correctable, and the budget covers enough votes."""
        return bool(len(self.vote.correctable_outputs)) and (
            not self._needs_votes or self.remaining_rows >= _CONFIG.min_voted_rows
        )

    @property
    def _needs_votes(self) -> bool:
        return self.vote.queries_per_input > 1

    def collect_initial_examples(self) -> Task[None]:
        """Start the examples from the search's sample, and from what earlier runs paid for."""
        context = self.context
        missing_rows = _CONFIG.min_low_cost_examples - context.sample.row_count
        if self.has_low_query_cost and missing_rows > 0:
            yield from context.sample.query_and_store(context.sample_next_inputs(missing_rows))
        inputs, outputs = context.sample.concatenate_chunks()
        repeat_count = min(self.remaining_rows // _CONFIG.rows_per_repeat, _CONFIG.max_repeats)
        is_untested = not context.properties.is_deterministic
        if is_untested and context.noise_estimate.is_deterministic and repeat_count:
            yield from context.monitor.repeat_queries(
                inputs.slice_rows(0, repeat_count),
                outputs.slice_rows(0, repeat_count),
                self.remaining_rows // _CONFIG.rows_per_diagnosis_query,
            )
            self.vote = MajorityVote(context.encoding, context.noise_estimate)
        if self._needs_votes:
            max_rows = self.remaining_rows // _CONFIG.rows_per_voted_example + 1
            inputs = inputs.slice_rows(0, min(max_rows, _CONFIG.max_voted_examples))
        else:
            self.import_search_sample(0)
            max_rows = min(self.remaining_rows // 2, _CONFIG.max_journal_examples)
            inputs = context.replay.get_unused_inputs(max_rows)
        yield from self.query_batch(inputs, store_examples=True)

    def import_search_sample(self, start: int) -> None:
        """Add the search's sample from row `start` on to the examples, unless it is noisy."""
        if not self._needs_votes:
            inputs, outputs = self.context.sample.concatenate_chunks()
            stop = _CONFIG.max_sample_examples
            self.examples.append_batch(
                inputs.slice_rows(start, stop), outputs.slice_rows(start, stop)
            )

    def query_batch(self, inputs: BitMatrix, store_examples: bool = False) -> Task[BitMatrix]:
        """Return all outputs for `inputs`, and with `store_examples` add them to the examples.

        Raises:
            LimitReached: If the budget does not cover every row. Nothing is queried then.
        """
        self._require_budget(inputs.row_count)
        if not inputs.row_count:
            return BitMatrix.create_zeros(self.context.encoding.output_count, 0)
        chunks = []
        for chunk in self._split_rows(inputs):
            if store_examples:
                outputs = yield from self.examples.query_and_store(chunk, self.vote.query_batch)
            else:
                outputs = yield from self.vote.query_batch(chunk)
            chunks.append(outputs.ones)
        return BitMatrix.concatenate_rows(chunks)

    def query_column(self, inputs: BitMatrix, output_index: int) -> Task[BitMatrix]:
        """Return one output as a matrix of one column. A circuit then evaluates no other."""
        if self._needs_votes or not inputs.row_count:
            outputs = yield from self.query_batch(inputs)
            return _select_column(outputs, output_index)
        self._require_budget(inputs.row_count)
        chunks = []
        for chunk in self._split_rows(inputs):
            reply = yield QueryRequest(chunk, output_index=output_index)
            chunks.append(_select_column(reply.ones, output_index))
        return BitMatrix.concatenate_rows(chunks)

    def query_output(
        self, rows: BoolArray, output_index: int, store_examples: bool = False
    ) -> Task[BoolArray]:
        """Return one output for an array whose last axis holds the inputs."""
        inputs = BitMatrix.from_array(rows.reshape(-1, self.input_count))
        if store_examples:
            outputs = yield from self.query_batch(inputs, store_examples)
            return outputs.get_column(output_index).reshape(rows.shape[:-1])
        column = yield from self.query_column(inputs, output_index)
        return column.get_column(0).reshape(rows.shape[:-1])

    def confirm_counterexamples(
        self, rows: BoolArray, output_indices: IntArray, labels: BoolArray
    ) -> Task[None]:
        """Query counterexamples again: rare noise shows first as one that does not recur.

        Args:
            rows: The counterexamples.
            output_indices: For each, the output that it refutes.
            labels: For each, the value that this output had.

        Raises:
            NoiseDetected: If any value has changed.
        """
        if self._needs_votes or self.context.properties.is_deterministic:
            return
        self._require_budget(len(rows))
        repeats = yield from query_uncached(BitMatrix.from_array(rows))
        has_changed = repeats.ones.to_array()[np.arange(len(rows)), output_indices] != labels
        if has_changed.any():
            yield from self.context.monitor.diagnose_rare_noise(
                rows[has_changed],
                output_indices[has_changed],
                self.remaining_rows // _CONFIG.rows_per_diagnosis_query,
            )
            raise NoiseDetected

    def cycles_to_queries(self, cycle_count: int) -> int:
        """Return the number of queries that this much computation is worth."""
        if self.has_low_query_cost:
            return cycle_count // _CONFIG.low_cost_cycles_per_query
        return cycle_count // _CONFIG.high_cost_cycles_per_query

    def _split_rows(self, inputs: BitMatrix) -> Iterator[BitMatrix]:
        chunk_size = self.context.chunk_size
        for start in range(0, inputs.row_count, chunk_size):
            yield inputs.slice_rows(start, start + chunk_size)

    def _require_budget(self, row_count: int) -> None:
        if row_count > max(self.remaining_rows, 0):
            raise LimitReached(StopReason.QUERY_BUDGET)


def _select_column(outputs: BitMatrix, output_index: int) -> BitMatrix:
    """Return the column of `output_index` in a reply that holds all outputs, or that one alone."""
    if outputs.column_count == 1:
        return outputs
    return BitMatrix(outputs.words[output_index : output_index + 1].copy(), outputs.row_count)


def flip_columns(inputs: BitMatrix, input_indices: IntArray) -> BitMatrix:
    """Return one copy of `inputs` for each of `input_indices`, with that column complemented."""
    row_indices = np.arange(inputs.row_count * len(input_indices))
    words = allocate_words(inputs.column_count, len(row_indices))
    # The copies repeat after this many rows, which fill whole words.
    period = math.lcm(inputs.row_count, 64)
    period_words = inputs.select_rows(np.arange(period) % inputs.row_count).words[:, : period // 64]
    np.take(period_words, np.arange(words.shape[1]) % (period // 64), 1, words, "clip")
    bits = np.uint64(1) << (row_indices % 64).astype(np.uint64)
    word_indices = np.repeat(input_indices, inputs.row_count) * words.shape[1] + row_indices // 64
    np.bitwise_xor.at(words.reshape(-1), word_indices, bits)
    return BitMatrix(words, len(row_indices))


def flip_each_input(rows: BoolArray, input_indices: IntArray) -> BoolArray:
    """Return an array that has row r with `input_indices[k]` flipped at [r, k]."""
    copies = np.repeat(rows[:, None], len(input_indices), axis=1)
    copies[:, np.arange(len(input_indices)), input_indices] ^= True
    return copies
