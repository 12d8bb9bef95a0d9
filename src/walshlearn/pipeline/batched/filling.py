"""Full batches: the tasks' own rows, then targeted and uniform rows, and at the end the tests."""

from contextlib import suppress
from functools import partial

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.concurrent_tasks import ConcurrentTask, gather_requests
from walshlearn.core.context import JobContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import LimitReached, Task, TaskInterrupted, query_uncached
from walshlearn.pipeline.batched.planner import RowPlanner

_MAX_REMEMBERED_INPUTS = 2**20
_MAX_UNIFORM_DRAWS = 8


class BatchFiller:
    """Queries batches in which the rows that no task needs go to new inputs.

    Args:
        context: The run. Uniform rows join its sample.
        planner: Draws those, and receives each batch without its held-out rows.

    Attributes:
        is_training: Whether filler is left out of `Budget.requested_rows`, by which the adaptive
            learners measure their own work. The earlier rows count as the search's warmup.
    """

    def __init__(self, context: JobContext, planner: RowPlanner) -> None:
        self._context = context
        self._planner = planner
        self.is_training = False
        self._queried_keys: set[bytes] = set()

    def select_new_rows(self, inputs: BitMatrix, max_rows: int) -> tuple[BitMatrix, BitMatrix]:
        """Return the first `max_rows` distinct rows that were never queried, and the later rows."""
        keys = self._context.forbidden.project_inputs(inputs).to_row_keys().tolist()
        indices: dict[bytes, int] = {}
        stop = 0
        while stop < len(keys) and len(indices) < max_rows:
            if keys[stop] not in self._queried_keys:
                indices.setdefault(keys[stop], stop)
            stop += 1
        if len(self._queried_keys) < _MAX_REMEMBERED_INPUTS:
            self._queried_keys.update(indices)
        selected = inputs.select_rows(np.fromiter(indices.values(), np.int64))
        return selected, inputs.slice_rows(stop, len(keys))

    def query_batch(
        self,
        row_count: int,
        shares: list[tuple[ConcurrentTask[object], int]],
        targeted_inputs: BitMatrix,
        holdout: ConcurrentTask[object] | None,
    ) -> Task[None]:
        """Make one request of `row_count` rows.

        Args:
            row_count: The size of the batch.
            shares: Tasks, each with its number of rows.
            targeted_inputs: Rows that are queried only as examples.
            holdout: A task whose whole request ends the batch, and gives no examples.
        """
        for task, count in shares:
            if count:
                self.select_new_rows(task.get_pending_inputs(count), count)
        requested_count = sum(count for _, count in shares)
        training_count = row_count - (holdout.pending_count if holdout else 0)
        uniform_inputs = self._sample_uniform(
            training_count - requested_count - targeted_inputs.row_count
        )
        fillers: list[ConcurrentTask[object]] = [
            ConcurrentTask(_store_outputs(uniform_inputs, self._context.sample)),
            ConcurrentTask(_store_outputs(targeted_inputs, SampleBuffer())),
            *filter(None, [holdout]),
        ]
        query = partial(self._query_examples, training_count, row_count - requested_count)
        yield from gather_requests(shares + [(task, task.pending_count) for task in fillers], query)

    def _sample_uniform(self, row_count: int) -> BitMatrix:
        """Return the next inputs of the sample, which repeat earlier ones only if few are left."""
        chunks = []
        for _ in range(_MAX_UNIFORM_DRAWS):
            inputs, _ = self.select_new_rows(self._planner.sample_uniform(row_count), row_count)
            chunks.append(inputs)
            row_count -= inputs.row_count
        return BitMatrix.concatenate_rows([*chunks, self._planner.sample_uniform(row_count)])

    def _query_examples(
        self, example_count: int, filler_count: int, inputs: BitMatrix
    ) -> Task[OutputBatch]:
        outputs = None
        try:
            outputs = yield from query_uncached(inputs)
        except TaskInterrupted as interruption:
            outputs = interruption.partial_outputs
            raise
        finally:
            if self.is_training:
                self._context.limits.discount_requested_rows(filler_count)
            if outputs:
                self._planner.add_examples(inputs, outputs.slice_rows(0, example_count))
        return outputs


def _store_outputs(inputs: BitMatrix, sample: SampleBuffer) -> Task[None]:
    if inputs.row_count:
        with suppress(LimitReached):
            yield from sample.query_and_store(inputs)
