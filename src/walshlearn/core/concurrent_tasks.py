"""Tasks that advance side by side, with their rows in one request."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.tasks import LimitReached, QueryFunction, QueryRequest, Task, TaskInterrupted


class ConcurrentTask[Result]:
    """Runs `task` up to its next request, whose outputs may then arrive in several parts.

    An exception that ends the task reaches the caller of the method that resumed it.
    """

    def __init__(self, task: Task[Result]) -> None:
        self._task = task
        self._results: Sequence[Result] = ()
        self._pending_inputs: BitMatrix | None = None
        self._parts: list[OutputBatch] = []
        self._resume(partial(next, task))

    @property
    def is_done(self) -> bool:
        return self._pending_inputs is None

    @property
    def pending_count(self) -> int:
        """The rows of the current request that have no outputs yet."""
        return self._pending_inputs.row_count if self._pending_inputs else 0

    def get_result(self) -> Result:
        return self._results[0]

    def get_pending_inputs(self, row_count: int) -> BitMatrix:
        assert self._pending_inputs is not None
        return self._pending_inputs.slice_rows(0, row_count)

    def send_outputs(self, outputs: OutputBatch) -> None:
        """Accept outputs for the first pending rows, and resume the task if none is left."""
        assert self._pending_inputs is not None
        self._parts.append(outputs)
        if outputs.row_count < self.pending_count:
            inputs = self._pending_inputs
            self._pending_inputs = inputs.slice_rows(outputs.row_count, inputs.row_count)
        else:
            self._resume(partial(self._task.send, OutputBatch.concatenate_rows(self._parts)))

    def interrupt_request(self, interruption: TaskInterrupted, outputs: OutputBatch | None) -> None:
        """Throw a copy of `interruption` into the task, with its earlier parts and `outputs`."""
        parts = [*self._parts, outputs] if outputs else self._parts
        known_outputs = OutputBatch.concatenate_rows(parts) if parts else None
        self._resume(
            partial(self._task.throw, type(interruption)(interruption.reason, known_outputs))
        )

    def stop_at_limit(self, reason: str) -> None:
        """Refuse each further request with LimitReached, until the task ends."""
        while not self.is_done:
            self.interrupt_request(LimitReached(reason), None)

    def _resume(self, resume_task: Callable[[], QueryRequest]) -> None:
        self._pending_inputs = None
        self._parts = []
        try:
            self._pending_inputs = resume_task().inputs
        except StopIteration as stop:
            self._results = (stop.value,)


def gather_requests(
    shares: Sequence[tuple[ConcurrentTask[object], int]], query: QueryFunction
) -> Task[None]:
    """Query pending rows of several tasks in one request, and resume the tasks from last to first.

    Args:
        shares: Each task, with the number of its rows. At least one number is positive.
        query: Obtains the outputs. It must not use the cache, which some tasks may need to bypass.

    Raises:
        TaskInterrupted: If the run has failed. A LimitReached goes only to the tasks.
    """
    shares = [(task, row_count) for task, row_count in shares if row_count > 0]
    inputs = BitMatrix.concatenate_rows([task.get_pending_inputs(count) for task, count in shares])
    interruption = None
    outputs: OutputBatch | None
    try:
        outputs = yield from query(inputs)
    except TaskInterrupted as error:
        interruption = error
        outputs = error.partial_outputs
    stop = inputs.row_count
    for task, row_count in reversed(shares):
        start = stop - row_count
        part = outputs.slice_rows(start, stop) if outputs and start < outputs.row_count else None
        stop = start
        if interruption is None:
            assert part is not None
            task.send_outputs(part)
        elif isinstance(interruption, LimitReached):
            task.interrupt_request(interruption, part)
        else:
            with suppress(TaskInterrupted):
                task.interrupt_request(interruption, part)
    if interruption and not isinstance(interruption, LimitReached):
        raise TaskInterrupted(interruption.reason)
