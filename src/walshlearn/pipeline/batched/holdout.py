"""The validation set and the tests in one request, with a fixed number of votes for each input."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.tasks import LimitReached, Task, query_uncached
from walshlearn.core.voting import MajorityVote
from walshlearn.pipeline.batched.planner import RowPlanner
from walshlearn.pipeline.validation import TestSet, TestSets


@dataclass(frozen=True)
class Holdout:
    """Fresh examples that training never sees."""

    validation_set: tuple[BitMatrix, OutputBatch] | None = None
    test_sets: TestSets = field(default_factory=TestSets)


def count_copies(context: JobContext) -> int:
    """Return how often each held-out input is queried.

    A fixed majority needs twice the expected queries of a sequential vote for the same certainty.
    """
    if not context.monitor.has_noise:
        return 1
    vote = MajorityVote(context.encoding, context.noise_estimate)
    return 2 * math.ceil(vote.queries_per_input) + 1 if vote.queries_per_input > 1 else 2


def collect_holdout(context: JobContext, planner: RowPlanner, query_count: int) -> Task[Holdout]:
    """Spend at most `query_count` queries, in one request, on tests that come from no journal."""
    copy_count = count_copies(context)
    if not (row_count := query_count // copy_count):
        return Holdout()
    inputs, uniform_count, validation_count = planner.sample_tests(row_count)
    context.replay.stop_replaying()
    copies: OutputBatch | None
    try:
        copies = yield from query_uncached(
            inputs.select_rows(np.repeat(np.arange(row_count), copy_count))
        )
    except LimitReached as limit:
        copies = limit.partial_outputs
    if copies is None or copies.row_count < copy_count:
        return Holdout()
    first_rows = copy_count * np.arange(copies.row_count // copy_count)
    outputs = _take_majority(context, copies, copy_count)

    def select_tests(start: int, stop: int) -> TestSet[BitMatrix] | None:
        if not len(rows := np.arange(start, min(stop, outputs.row_count))):
            return None
        repeats = copies.select_rows(first_rows[rows] + 1) if copy_count > 1 else None
        return TestSet(inputs.select_rows(rows), outputs.select_rows(rows), None, repeats)

    validation = select_tests(uniform_count, uniform_count + validation_count)
    return Holdout(
        (validation.inputs, validation.outputs) if validation else None,
        TestSets(
            select_tests(0, uniform_count),
            select_tests(uniform_count + validation_count, row_count),
        ),
    )


def _take_majority(context: JobContext, copies: OutputBatch, copy_count: int) -> OutputBatch:
    """Return the first of each `copy_count` rows, with the majority at correctable outputs."""
    row_count = copies.row_count // copy_count
    outputs = copies.select_rows(copy_count * np.arange(row_count))
    if copy_count % 2 == 0:
        return outputs
    voted = MajorityVote(context.encoding, context.noise_estimate).correctable_outputs
    ones = copies.ones.to_array()[: copy_count * row_count].reshape(row_count, copy_count, -1)
    bits = ones[:, 0].copy()
    bits[:, voted] = 2 * ones[:, :, voted].sum(axis=1) > copy_count
    return replace(outputs, ones=BitMatrix.from_array(bits))
