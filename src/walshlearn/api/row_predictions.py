"""The model calls of `explain_rows`: masked rows in bounded batches, averaged over a background."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from walshlearn.api.feature_rows import mix_rows
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.levels import MAX_OUTPUT_MAGNITUDE
from walshlearn.oracles.parallel import get_max_pending_calls
from walshlearn.utils.errors import BoxError

_MAX_BATCH_CELLS = 1 << 21
_MAX_BATCH_ROWS = 1 << 16


class RowPredictor:
    """Evaluates coalitions of feature groups for the rows of one table.

    Args:
        predict: The model.
        table: The rows to explain, followed by the background rows.
        row_count: The number of rows to explain.
        group_indices: The group of each feature.
        batch_size: The maximum number of rows in one call, or None for the default.
        executor: Runs the calls, or None to run them in this thread.

    Attributes:
        output_shape: The shape of one prediction. It is set by the first call.
        on_progress: Receives the number of coalitions evaluated so far.
    """

    def __init__(
        self,
        predict: Callable[[Any], ArrayLike],
        table: Any,
        row_count: int,
        group_indices: IntArray,
        batch_size: int | None,
        executor: Executor | None,
    ) -> None:
        self._predict = predict
        self._table = table
        self._background_indices = np.arange(row_count, len(table))
        self._group_indices = group_indices
        self._batch_size = batch_size or min(
            _MAX_BATCH_CELLS // len(group_indices) + 1, _MAX_BATCH_ROWS
        )
        self._executor = executor
        self._max_pending_calls = get_max_pending_calls(executor) if executor else 1
        self._prediction_count = 0
        self.output_shape: tuple[int, ...] | None = None
        self.on_progress: Callable[[int], None] = lambda _: None

    def predict_means(self, row_indices: IntArray, masks: BoolArray) -> FloatArray:
        """Return the mean predictions over the background, of shape (len(masks), outputs).

        Args:
            row_indices: For each mask, the row from which it takes the features that it keeps.
            masks: Whether each group is kept, of shape (masks, groups).

        Raises:
            BoxError: If the model does not return finite numbers of a consistent shape.
        """
        background_count = len(self._background_indices)
        part_count = math.ceil(background_count / self._batch_size)
        backgrounds = np.array_split(self._background_indices, part_count)
        masks_per_call = min(
            self._batch_size // len(backgrounds[0]),
            math.ceil(len(masks) / self._max_pending_calls),
        )
        calls = [
            (slice(start, start + masks_per_call), background)
            for start in range(0, len(masks), masks_per_call)
            for background in backgrounds
        ]
        tables = (
            mix_rows(
                self._table, row_indices[chunk], background, masks[chunk][:, self._group_indices]
            )
            for chunk, background in calls
        )
        means = np.zeros(0)
        for reply, (chunk, background) in zip(self._iter_replies(tables), calls, strict=True):
            predictions = self._parse_reply(reply, row_indices[chunk], len(background))
            if not means.size:
                means = np.zeros((len(masks), predictions.shape[2]))
            means[chunk] += predictions.sum(axis=0) / background_count
            self._prediction_count += len(background) * predictions.shape[1]
            self.on_progress(self._prediction_count // background_count)
        return means

    def _iter_replies(self, tables: Iterable[Any]) -> Iterator[ArrayLike]:
        """Yield the model's reply to each of `tables`, with a bounded number of calls pending."""
        if self._executor is None:
            yield from (self._predict(table) for table in tables)
            return
        futures: deque[Future[ArrayLike]] = deque()
        try:
            for table in tables:
                futures.append(self._executor.submit(self._predict, table))
                if len(futures) >= self._max_pending_calls:
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        finally:
            for future in futures:
                future.cancel()

    def _parse_reply(
        self, reply: ArrayLike, row_indices: IntArray, background_count: int
    ) -> FloatArray:
        """Return the validated `reply`, in the shape (background rows, masks, outputs)."""
        try:
            array = np.asanyarray(reply)
            if array.dtype == object:
                array = np.array(array.tolist())
            values = np.ma.filled(array.astype(np.float64, casting="same_kind"), np.nan)
        except TypeError, ValueError:
            raise BoxError(
                "predict must return an array of real numbers; for a classifier, pass "
                "predict_proba or decision_function"
            ) from None
        expected_count = background_count * len(row_indices)
        if values.ndim not in (1, 2) or len(values) != expected_count or not values.size:
            raise BoxError(
                f"predict returned shape {values.shape} for {expected_count} rows; "
                f"expected ({expected_count},) or ({expected_count}, outputs)"
            )
        if self.output_shape not in (None, values.shape[1:]):
            raise BoxError(
                f"predict returned shape {values.shape[1:]} for a row; "
                f"expected {self.output_shape}, as in earlier calls"
            )
        self.output_shape = values.shape[1:]
        values = np.asarray(values).reshape(background_count, len(row_indices), -1)
        if not (is_valid := np.abs(values) <= MAX_OUTPUT_MAGNITUDE).all():
            position = tuple(np.argwhere(~is_valid)[0])
            raise BoxError(
                f"predict returned {values[position]} while explaining row "
                f"{row_indices[position[1]]}; expected a finite number of magnitude at most "
                f"{MAX_OUTPUT_MAGNITUDE:g}"
            )
        return values
