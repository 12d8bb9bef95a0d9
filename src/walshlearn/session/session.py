"""The session: it runs a job's task, and hands out the queries that only the oracle can answer."""

import math
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.context import Job, JobContext
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.progress import ProgressStatus
from walshlearn.core.properties import BatchLimits, OracleProperties
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached, QueryMode, QueryRequest, Task, TaskInterrupted
from walshlearn.session.batching import BatchSizer
from walshlearn.session.budget import QueryBudget
from walshlearn.session.cache import QueryCache
from walshlearn.session.journal import Journal
from walshlearn.session.monitor import OracleMonitor
from walshlearn.session.pending import PendingInputs
from walshlearn.session.progress import ProgressBar
from walshlearn.session.replay import JournalReplayer

_PARTIAL_RESULT_SECONDS = 3.0
_MAX_UNFLUSHED_WAIT_SECONDS = 0.05
_SPAWN_KEY = 0x57A1
"""Keeps our generators apart from a user's `default_rng(seed)`."""


@dataclass(frozen=True)
class _Batch:
    """Inputs that `ask_inputs` has handed out, and the request that they belong to."""

    inputs: BitMatrix
    pending: PendingInputs
    mode: QueryMode
    output_index: int | None
    start_time: float


type _Batches[Result] = Generator[_Batch, None, Result]


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    """A session's oracle and limits.

    Attributes:
        properties: The oracle's ports and query cost.
        batch_limits: The sizes of the batches that `ask_inputs` returns.
        forbidden: Inputs that `ask_inputs` never returns.
        max_queries: The budget.
        task_hash: A hexadecimal hash of the job and its settings. It identifies a journal's run.
        time_limit: Seconds, or None.
        seed: Determines every query.
        kind: "boolean", "real", or None to infer each output's kind.
        journal_path: The journal to replay and extend, or None.
        use_cache: Whether a deterministic oracle's outputs are reused for repeated inputs.
        can_select_output: Whether the caller answers with `Session.selected_output` alone. The
            oracle must then be deterministic and Boolean.
        show_progress: Whether to show a progress bar. None shows one where a person can see it.
    """

    properties: OracleProperties
    batch_limits: BatchLimits
    forbidden: ForbiddenCubes
    max_queries: int
    task_hash: str
    time_limit: float | None = None
    seed: int = 0
    kind: str | None = None
    journal_path: Path | None = None
    use_cache: bool = True
    can_select_output: bool = False
    show_progress: bool | None = False


class Session[Result]:
    """Owns a run's budget, cache, journal and noise estimate. It never calls the oracle.

    The caller repeats `ask_inputs` and `tell_outputs` until no inputs are left, reads `get_result`,
    and calls `close`. Without a time limit, the inputs depend on neither batch sizes nor timing.

    Args:
        config: The oracle and the limits.
        create_job: Builds the job from the views of this session.

    Raises:
        FormatError: If the journal cannot be opened.
    """

    def __init__(
        self, config: SessionConfig, create_job: Callable[[JobContext], Job[Result]]
    ) -> None:
        self._config = config
        input_count = len(config.properties.input_names)
        status = ProgressStatus()
        self._progress_bar = ProgressBar(status, config.show_progress, config.time_limit)
        self._budget = QueryBudget(config.max_queries, config.time_limit, self._update_progress)
        self._batch_sizer = BatchSizer(config.batch_limits)
        self._cache = QueryCache() if config.use_cache else None
        # Tests depend on every setting, since a run may train on the tests of an earlier one.
        rng, sample_rng, test_rng = (
            np.random.default_rng(np.random.SeedSequence(config.seed, spawn_key=[_SPAWN_KEY, key]))
            for key in (0, 1, int(config.task_hash, 16))
        )
        self._monitor = OracleMonitor(
            config.properties, config.forbidden, config.kind, self._budget, rng
        )
        self._replayer = JournalReplayer(input_count)
        self._context = JobContext(
            properties=config.properties,
            forbidden=config.forbidden,
            budget=self._budget,
            limits=self._budget,
            monitor=self._monitor,
            replay=self._replayer,
            rng=rng,
            sample=SampleBuffer(),
            sample_rng=sample_rng,
            test_rng=test_rng,
            status=status,
        )
        self._job = create_job(self._context)
        self._journal = None
        if config.journal_path is not None:
            self._journal = Journal(
                config.journal_path, input_count, config.task_hash, config.properties.space
            )
            self._replayer.journal = self._journal
        self._batches = self._serve_task(self._run_job())
        self._batch: _Batch | None = None
        self._results: list[Result] = []

    def ask_inputs(self) -> BitMatrix | None:
        """Run the job until it needs the oracle.

        Returns:
            The next batch, or None if the job has ended. It is the same until `tell_outputs`.
        """
        if self._batch is None and not self._results:
            try:
                self._batch = next(self._batches)
            except StopIteration as stop:
                self._results.append(stop.value)
        return self._batch.inputs if self._batch else None

    @property
    def selected_output(self) -> int | None:
        """The index of the only output to tell for the last batch, or None for all outputs."""
        return self._batch.output_index if self._batch else None

    def tell_outputs(self, outputs: OutputBatch) -> None:
        """Accept outputs for the first rows of the last batch. Any others are asked again.

        Raises:
            ValueError: If no batch is outstanding, or `outputs` has no rows or too many.
            BoxError: If `outputs` does not suit the kind, or the earlier outputs' count.
        """
        batch = self._batch
        max_rows = batch.inputs.row_count if batch else 0
        if batch is None or not 0 < outputs.row_count <= max_rows:
            raise ValueError(f"outputs has {outputs.row_count} rows; expected 1 to {max_rows}")
        self._batch = None
        self._batch_sizer.record_call(outputs.row_count, monotonic() - batch.start_time)
        if batch.mode != QueryMode.RECHECK:
            self._budget.query_count += outputs.row_count
        if batch.mode != QueryMode.RECHECK and batch.output_index is None:
            inputs = batch.inputs.slice_rows(0, outputs.row_count)
            self.record_outputs(inputs, outputs)
            self._monitor.observe_batch(inputs, outputs)
        batch.pending.add_outputs(outputs)
        self._update_progress()

    def record_outputs(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Write paid outputs to the journal, such as those of a batch that failed in part.

        Raises:
            BoxError: If the number of outputs has changed.
        """
        self._monitor.validate_output_count(inputs, outputs)
        if self._journal and not (self._batch and self._batch.mode == QueryMode.RECHECK):
            self._journal.append_batch(inputs, outputs)

    def get_result(self) -> Result:
        """Return the job's result, once `ask_inputs` has returned None."""
        return self._results[0]

    def close(self) -> None:
        """Stop the job, and close the journal, which is marked finished if the job has ended."""
        if self._batch and self._batch.mode != QueryMode.RECHECK:
            # The oracle may have received a batch that it never answered.
            self._budget.query_count += self._batch.inputs.row_count
        try:
            self._batches.close()
        finally:
            self._progress_bar.close()
            if self._journal:
                self._journal.close(bool(self._results))

    def build_partial_result(self, stop_reason: str) -> Result | None:
        """Return the best result of a job that `close` has stopped, or None if it has none."""
        self._budget.deadline = monotonic() + _PARTIAL_RESULT_SECONDS
        return self._job.build_partial_result(stop_reason)

    def _run_job(self) -> Task[Result]:
        yield from self._replayer.recheck_stored(self._config.forbidden)
        return (yield from self._job.run_to_completion())

    def _serve_task(self, task: Task[Result]) -> _Batches[Result]:
        """Complete each request of `task`, or throw into it the limit that prevents that."""
        resume_task: Callable[[], QueryRequest] = partial(next, task)
        while True:
            try:
                request = resume_task()
            except StopIteration as stop:
                result: Result = stop.value
                return result
            pending, cache_rows = self._start_request(request)
            try:
                yield from self._query_oracle(pending, request)
            except LimitReached as limit:
                limit.partial_outputs = self._finish_request(pending, cache_rows, request.mode)
                resume_task = partial(task.throw, limit)
            except BaseException:
                # The task stores the outputs that were paid for, and then ends.
                outputs = self._finish_request(pending, cache_rows, request.mode)
                with suppress(TaskInterrupted):
                    task.throw(TaskInterrupted(StopReason.FAILED, outputs))
                raise
            else:
                outputs = self._finish_request(pending, cache_rows, request.mode)
                assert outputs is not None
                resume_task = partial(task.send, outputs)

    def _start_request(self, request: QueryRequest) -> tuple[PendingInputs, IntArray | None]:
        """Return the request's cache misses and, if the cache is used, each input's row in it."""
        inputs = self._config.forbidden.project_inputs(request.inputs)
        if request.mode == QueryMode.RECHECK:
            return PendingInputs(inputs, inputs.row_count, None), None
        self._budget.requested_rows += inputs.row_count
        cache_rows = None
        if self._cache and request.mode == QueryMode.CACHED and not self._monitor.has_noise:
            inputs, cache_rows = self._cache.find_cache_misses(inputs)
        journal = self._replayer.replayable_journal
        return PendingInputs(inputs, self._budget.remaining_queries, journal), cache_rows

    def _query_oracle(self, pending: PendingInputs, request: QueryRequest) -> _Batches[None]:
        """Yield batches until `pending` is answered. Raises LimitReached at a limit."""
        # The cache and the journal store every output.
        can_select = self._config.can_select_output and not (self._cache or self._journal)
        output_index = request.output_index if can_select else None
        while pending.unanswered_count:
            # A run's first query is made however late it is, since a result needs an example.
            has_started = self._budget.query_count > 0
            seconds = self._budget.remaining_seconds if has_started else math.inf
            if not (row_count := self._batch_sizer.get_row_count(seconds)):
                raise LimitReached(StopReason.TIME_LIMIT)
            inputs = pending.get_next_inputs(row_count)
            expected_seconds = self._batch_sizer.estimate_seconds(inputs.row_count)
            if self._journal and expected_seconds > _MAX_UNFLUSHED_WAIT_SECONDS:
                self._journal.flush()
            yield _Batch(inputs, pending, request.mode, output_index, monotonic())
        if pending.exceeds_budget:
            raise LimitReached(StopReason.QUERY_BUDGET)

    def _finish_request(
        self, pending: PendingInputs, cache_rows: IntArray | None, mode: QueryMode
    ) -> OutputBatch | None:
        """Return the outputs for as many of the request's first rows as are known."""
        outputs, replayed_count = pending.collect_outputs()
        self._budget.query_count += replayed_count
        if outputs and mode != QueryMode.RECHECK:
            if replayed_count:
                self._monitor.observe_batch(pending.inputs, outputs)
            self._monitor.log_queries(pending.inputs, outputs)
        if self._cache and cache_rows is not None:
            return self._cache.merge_outputs(cache_rows, outputs)
        return outputs

    def _update_progress(self) -> None:
        self._progress_bar.update_counts(self._budget.query_count, self._budget.max_queries)
