"""Held-out data: fresh allowed inputs, with the noise voted out of their outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext, RunContext
from walshlearn.core.outputs import OutputBatch, OutputKind
from walshlearn.core.properties import QueryCost
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.table import Table
from walshlearn.core.tasks import Task, query_uncached
from walshlearn.core.voting import MajorityVote
from walshlearn.pipeline.schedule import SCHEDULE, run_phase
from walshlearn.pipeline.validation import TestSet, TestSets
from walshlearn.spectral.exhaustive import TruthTable


@dataclass(frozen=True, kw_only=True)
class HoldoutConfig:
    """The sizes of the validation and test sets.

    Attributes:
        low_cost_tests: The usual number of tests where queries cost little. It caps any reserve.
        high_cost_tests: The usual number where they are costly.
        tests_per_unit_variance: Measures the accuracy in each tenth of the inputs to half a point.
        tests_per_skewed_test: Sets the share of the tests that have skewed inputs.
        min_budget_share: The tests' share of a small budget.
        max_budget_share: Their share of a large one.
        max_spectral_budget_share: The same without synthesis: a spectrum's confidence needs more.
        budget_share_scale: Between those, the share is the budget's square root over this.
        max_noisy_share: The tests' share for noisy real outputs, whose error the noise hides.
        noisy_share_scale: Below that, their share is the budget's square root over this.
        mislabel_probability: One vote may be wrong with this probability, divided by the outputs
            and by the queries that are left.
        min_mislabel_queries: Lower bound on those queries.
        max_validation_rows: The size of the set on which predictors are compared.
        tests_per_validation_row: Caps that size at a share of the remaining budget.
        voted_chunk_size: The inputs in one majority vote, which a deadline loses as a whole.
        max_rechecked_table_rows: An enumeration is exact only with this few replayed outputs.
    """

    low_cost_tests: int = 160 * 1024
    high_cost_tests: int = 5 * 1024
    tests_per_unit_variance: int = 600_000
    tests_per_skewed_test: int = 5
    min_budget_share: float = 1 / 16
    max_budget_share: float = 1 / 12
    max_spectral_budget_share: float = 1 / 5
    budget_share_scale: int = 1000
    max_noisy_share: float = 1 / 6
    noisy_share_scale: int = 400
    mislabel_probability: float = 0.03
    min_mislabel_queries: int = 30
    max_validation_rows: int = 2**14
    tests_per_validation_row: int = 5
    voted_chunk_size: int = 256
    max_rechecked_table_rows: int = 1024


_CONFIG = HoldoutConfig()


def compute_test_count(query_cost: QueryCost, estimated_error: float = 0.0) -> int:
    """Return the number of tests that calibrate a model whose error is `estimated_error`."""
    usual_count = _CONFIG.low_cost_tests if query_cost == QueryCost.LOW else _CONFIG.high_cost_tests
    variance_count = _CONFIG.tests_per_unit_variance * estimated_error * (1 - estimated_error)
    return max(usual_count, int(variance_count))


def compute_reserved_queries(
    max_queries: int,
    query_cost: QueryCost,
    *,
    has_boolean_outputs: bool,
    use_synthesis: bool,
    is_noisy: bool = False,
) -> int:
    """Return how many of a budget of `max_queries` training must leave for the tests."""
    if not has_boolean_outputs:
        noisy_share = min(max_queries**0.5 / _CONFIG.noisy_share_scale, _CONFIG.max_noisy_share)
        share = max(noisy_share if is_noisy else 0, _CONFIG.min_budget_share)
        return min(int(max_queries * share), 2 * compute_test_count(query_cost))
    max_share = _CONFIG.max_budget_share if use_synthesis else _CONFIG.max_spectral_budget_share
    share = max(max_queries**0.5 / _CONFIG.budget_share_scale, _CONFIG.min_budget_share)
    return min(int(max_queries * min(share, max_share)), _CONFIG.low_cost_tests)


def count_validation_rows(max_test_count: int) -> int:
    """Return the size of the validation set, where the budget covers `max_test_count` tests."""
    return min(_CONFIG.max_validation_rows, max_test_count // _CONFIG.tests_per_validation_row)


def count_skewed_tests(test_count: int) -> int:
    return test_count // _CONFIG.tests_per_skewed_test


def collect_validation_set(context: JobContext) -> Task[tuple[BitMatrix, OutputBatch] | None]:
    """Return fresh examples on which to choose among predictors, or None if no budget is left."""
    sample = SampleBuffer()
    row_count = count_validation_rows(_get_max_test_count(context))
    yield from _fill_samples(context, sample, sample, row_count, SCHEDULE.validation)
    return sample.concatenate_chunks() if sample.row_count else None


def collect_test_sets(context: JobContext, requested_count: int) -> Task[TestSets]:
    """Return up to `requested_count` uniform and skewed tests, none of them from a journal."""
    if context.noise_estimate.has_state.all():
        return TestSets()
    if table := context.properties.complete_table:
        return TestSets.from_truth_table(_enumerate_rows(table), context.forbidden)
    needs_repeats = _has_real_noise(context)
    test_count, deadline = _begin_tests(context, requested_count)
    uniform = SampleBuffer()
    skewed = SampleBuffer()
    yield from _fill_samples(context, uniform, skewed, test_count, deadline)
    context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)
    return TestSets(
        (yield from _finalize_test_set(context, uniform, needs_repeats)),
        (yield from _finalize_test_set(context, skewed, needs_repeats)),
    )


def collect_custom_tests(
    context: JobContext, requested_count: int, sample_inputs: Callable[[int], BitMatrix]
) -> Task[TestSet | None]:
    """Return up to `requested_count` tests from `sample_inputs`, none of them from a journal."""
    if context.noise_estimate.has_state.all():
        return None
    test_count, deadline = _begin_tests(context, requested_count)
    sample = SampleBuffer()
    task = _collect_voted_samples(context, sample, sample_inputs, test_count)
    yield from run_phase(context.limits, deadline, task)
    context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)
    return (yield from _finalize_test_set(context, sample, _has_real_noise(context)))


def _begin_tests(context: JobContext, requested_count: int) -> tuple[int, float]:
    """Return the number of tests that the budget allows, and their deadline fraction."""
    context.replay.stop_replaying()
    test_count = min(requested_count, _get_max_test_count(context))
    context.status.phase = "testing"
    context.status.planned_queries = context.budget.query_count + test_count
    needs_repeats = _has_real_noise(context)
    return test_count, SCHEDULE.noisy_uniform_tests if needs_repeats else SCHEDULE.uniform_tests


def collect_table_tests(context: JobContext, table: TruthTable) -> Task[TestSets]:
    """Return the tests of a run that has an output for every input.

    Outputs from a journal prove nothing about the oracle as it is now. If they are few, all are
    queried again. Otherwise the model is tested on fresh draws, and is not called exact.
    """
    context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)
    max_rows = _CONFIG.max_rechecked_table_rows
    if context.properties.is_deterministic or context.replay.replayed_count <= max_rows:
        is_current = yield from context.replay.recheck_replayed(table.inputs)
        return TestSets.from_truth_table(table, context.forbidden) if is_current else TestSets()

    def sample_tests(sampler: sampling.InputSampler, row_count: int) -> Task[TestSet | None]:
        inputs = sample_test_inputs(context, sampler, row_count)
        codes = sampling.encode_integers(inputs, np.arange(context.input_count))
        tests = TestSet(inputs, table.outputs.select_rows(table.row_indices[codes]))
        return tests if (yield from context.replay.recheck_replayed(inputs)) else None

    return TestSets(
        (yield from sample_tests(sampling.sample_uniform, max_rows)),
        (yield from sample_tests(sampling.sample_skewed, count_skewed_tests(max_rows))),
    )


def _finalize_test_set(
    context: JobContext, sample: SampleBuffer, needs_repeats: bool
) -> Task[TestSet | None]:
    if not sample.row_count:
        return None
    inputs, outputs = sample.concatenate_chunks()
    # The cache may have answered some tests with outputs that came from the journal.
    if context.noise_estimate.is_deterministic and not (
        yield from context.replay.recheck_replayed(inputs)
    ):
        return None
    repeats = SampleBuffer()
    if needs_repeats:
        task = repeats.query_and_store(inputs, query_uncached)
        yield from run_phase(context.limits, SCHEDULE.repeated_tests, task)
    repeated_outputs = repeats.concatenate_chunks()[1] if repeats.row_count else None
    return TestSet(inputs, outputs, repeated_outputs=repeated_outputs)


def _enumerate_rows(table: Table) -> TruthTable:
    """A table's rows are at hand, so a model from a smaller budget is still tested on all."""
    row_count = 1 << table.n
    inputs = sampling.enumerate_inputs(table.n, row_count)
    return TruthTable(inputs, OutputBatch.from_array(table.truth_table), np.arange(row_count), True)


def _fill_samples(
    context: JobContext, uniform: SampleBuffer, skewed: SampleBuffer, count: int, deadline: float
) -> Task[None]:
    def fill_sample(
        sample: SampleBuffer, sampler: sampling.InputSampler, row_count: int
    ) -> Task[None]:
        sample_inputs = partial(sample_test_inputs, context, sampler)
        return _collect_voted_samples(context, sample, sample_inputs, row_count)

    skewed_count = count_skewed_tests(count)
    task = fill_sample(uniform, sampling.sample_uniform, count - skewed_count)
    yield from run_phase(context.limits, deadline, task)
    task = fill_sample(skewed, sampling.sample_skewed, skewed_count)
    yield from run_phase(context.limits, deadline + SCHEDULE.skewed_tests_extension, task)


def _collect_voted_samples(
    context: JobContext,
    sample: SampleBuffer,
    sample_inputs: Callable[[int], BitMatrix],
    row_count: int,
) -> Task[None]:
    vote = _create_vote(context)
    chunk_size = _CONFIG.voted_chunk_size if vote.queries_per_input > 1 else context.chunk_size
    return sample.collect_samples(sample_inputs, row_count, chunk_size, vote.query_batch)


def sample_test_inputs(
    context: JobContext, sampler: sampling.InputSampler, row_count: int
) -> BitMatrix:
    """Return `row_count` allowed inputs from `sampler`, drawn independently of training."""
    return context.forbidden.sample_allowed(
        partial(sampler, context.test_rng, context.input_count, row_count)
    )


def _create_vote(context: RunContext) -> MajorityVote:
    """Return a vote that takes fewer repeats where few tests are left, and so gives more tests."""
    query_count = max(context.budget.remaining_queries, _CONFIG.min_mislabel_queries)
    probability = _CONFIG.mislabel_probability / (query_count * context.encoding.output_count)
    return MajorityVote(context.encoding, context.noise_estimate, probability)


def _get_max_test_count(context: RunContext) -> int:
    vote = _create_vote(context)
    queries_per_test = vote.queries_per_input + _has_real_noise(context)
    return int(context.budget.remaining_queries / queries_per_test)


def _has_real_noise(context: RunContext) -> bool:
    """If so, two outputs for each test tell the model's error from the noise."""
    return bool(context.noise_estimate.noise[context.encoding.kinds == OutputKind.REAL].any())
