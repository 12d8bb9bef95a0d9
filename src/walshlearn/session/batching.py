"""Batch sizes that follow the oracle's speed. The sequence of inputs never depends on them."""

import math

from walshlearn.core.properties import BatchLimits

_MIN_SECONDS = 1e-9
_MAX_GROWTH_FACTOR = 16
_MIN_CALL_OVERHEAD_MULTIPLE = 4


class BatchSizer:
    """Chooses each batch's size from the durations of the earlier calls."""

    def __init__(self, limits: BatchLimits) -> None:
        self._limits = limits
        self._row_count = 1
        self._seconds_per_row = _MIN_SECONDS
        self._min_call_seconds = math.inf

    def get_row_count(self, remaining_seconds: float) -> int:
        """Return the next batch's size, or 0 if no call would end within `remaining_seconds`."""
        limits = self._limits
        if self._min_call_seconds == math.inf:
            return limits.max_rows if limits.is_fixed else limits.first_rows
        if remaining_seconds <= min(self._min_call_seconds, self.estimate_seconds(self._row_count)):
            return 0
        row_count = limits.max_rows if limits.is_fixed else self._row_count
        return max(int(min(row_count, remaining_seconds / self._seconds_per_row)), 1)

    def estimate_seconds(self, row_count: int) -> float:
        """Return the expected duration of a call with `row_count` rows."""
        return row_count * self._seconds_per_row

    def record_call(self, row_count: int, seconds: float) -> None:
        """Adapt the batch size to a call that answered `row_count` rows in `seconds`."""
        self._min_call_seconds = min(self._min_call_seconds, seconds)
        self._seconds_per_row = max(seconds, _MIN_SECONDS) / row_count
        target_seconds = self._limits.target_seconds
        if not self._limits.is_streaming:
            # A function whose every call is slow, whatever its size, must still get large batches.
            overhead_seconds = _MIN_CALL_OVERHEAD_MULTIPLE * self._min_call_seconds
            target_seconds = max(target_seconds, overhead_seconds)
        next_count = int(target_seconds / self._seconds_per_row)
        if seconds < target_seconds:
            next_count = max(self._row_count, min(next_count, _MAX_GROWTH_FACTOR * row_count))
        self._row_count = max(min(next_count, self._limits.max_rows), 1)
