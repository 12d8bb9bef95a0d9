"""Splits each batch of queries among an executor's workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import OutputBatch, validate_output_count
from walshlearn.oracles.adapters import FunctionOracle
from walshlearn.utils.errors import BoxError

_CALLS_PER_WORKER = 2
_DEFAULT_WORKER_COUNT = 32  # for an executor that does not expose its own
_BATCH_ROWS_FACTOR = 4  # relative to the serial oracle's maximum
_TARGET_BATCH_SECONDS = 0.8  # longer than a serial batch, since workers idle at the end of each
type _Calls = dict[Future[Any], BitMatrix]


def get_max_pending_calls(executor: Executor) -> int:
    """Return the number of calls in flight that keeps all workers of `executor` busy."""
    return _CALLS_PER_WORKER * getattr(executor, "_max_workers", _DEFAULT_WORKER_COUNT)


class ParallelOracle:
    """Evaluates a batch as concurrent calls, which all finish before the next batch starts.

    Args:
        inner: Holds the function, and validates its replies.
        executor: Runs the calls. The caller shuts it down.
        batch_size: The maximum number of rows in one call, or None for the default.

    Attributes:
        max_pending_calls: The maximum number of calls in flight.
        on_finished_call: Receives the inputs and outputs of each finished call of a failed batch.
    """

    def __init__(self, inner: FunctionOracle, executor: Executor, batch_size: int | None) -> None:
        self.properties = inner.properties
        self._inner = inner
        self._executor = executor
        self.on_finished_call: Callable[[BitMatrix, OutputBatch], None] | None = None
        # Dask would reuse one result for equal calls, which hides the oracle's noise.
        is_dask = type(executor).__module__.startswith("distributed.")
        self._submit_options = {"pure": False} if is_dask else {}
        self.max_pending_calls = get_max_pending_calls(executor)
        max_rows = _BATCH_ROWS_FACTOR * inner.batch_limits.max_rows
        self.batch_limits = replace(
            inner.batch_limits,
            max_rows=min(max_rows, self.max_pending_calls * (batch_size or max_rows)),
            target_seconds=_TARGET_BATCH_SECONDS,
            is_streaming=False,
        )

    def close(self) -> None:
        self._inner.close()

    def query_batch(self, inputs: BitMatrix) -> OutputBatch:
        """Query one batch. If it fails, each finished call is passed to `on_finished_call`."""
        if self._inner.is_reply_form_unknown:
            return self._inner.query_batch(inputs)
        chunks = np.array_split(inputs.to_array(), min(self.max_pending_calls, inputs.row_count))
        futures = {
            self._executor.submit(
                self._inner.function, chunk, **self._submit_options
            ): BitMatrix.from_array(chunk)
            for chunk in chunks
        }
        try:
            wait(futures, return_when=FIRST_EXCEPTION)
            for future in futures:
                if future.done():
                    future.result()
            return OutputBatch.concatenate_rows(list(self._collect_outputs(futures)))
        except BaseException as error:
            self._report_finished_calls(futures, wait_for_running=isinstance(error, Exception))
            raise

    def _collect_outputs(self, futures: _Calls) -> Iterator[OutputBatch]:
        output_count = None
        for future, inputs in futures.items():
            outputs = self._inner.parse_reply(future.result(), inputs)
            output_count = output_count or outputs.ones.column_count
            validate_output_count(output_count, outputs, inputs, self.properties.format_input)
            yield outputs

    def _report_finished_calls(self, futures: _Calls, wait_for_running: bool) -> None:
        """Cancel the queued calls, and pass each valid result to `on_finished_call`."""
        started_futures = [future for future in futures if not future.cancel()]
        if self.on_finished_call is None:
            return
        try:
            wait(started_futures, None if wait_for_running else 0)
        finally:
            for future in started_futures:
                if future.done() and future.exception() is None:
                    with suppress(BoxError):
                        inputs = futures[future]
                        self.on_finished_call(
                            inputs, self._inner.parse_reply(future.result(), inputs)
                        )
