"""A run's query counts and deadline."""

import math
from collections.abc import Callable
from time import monotonic

from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached


class QueryBudget:
    """Implements `Budget` and `PhaseLimits`. The session updates the counts.

    Args:
        max_queries: The hard limit on `query_count`.
        time_limit: The seconds from now that deadlines are fractions of, or None for no deadlines.
        on_deadline_check: Called at each `check_deadline`, possibly from another thread.
    """

    def __init__(
        self, max_queries: int, time_limit: float | None, on_deadline_check: Callable[[], None]
    ) -> None:
        self.max_queries = max_queries
        self.query_count = 0
        self.requested_rows = 0
        self.deadline = math.inf
        self._start_time = monotonic()
        self._time_limit = time_limit or math.inf
        self._on_deadline_check = on_deadline_check
        self._reserved_queries = 0

    @property
    def remaining_queries(self) -> int:
        return self.max_queries - self.query_count

    @property
    def remaining_training_queries(self) -> int:
        return self.remaining_queries - self._reserved_queries

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - monotonic()

    @property
    def is_past_deadline(self) -> bool:
        return self.remaining_seconds < 0

    def check_deadline(self) -> None:
        self._on_deadline_check()
        if self.is_past_deadline:
            raise LimitReached(StopReason.TIME_LIMIT)

    def set_deadline_fraction(self, fraction: float) -> None:
        self.deadline = self._start_time + fraction * self._time_limit

    def reserve_test_queries(self, query_count: int) -> None:
        self._reserved_queries = query_count

    def discount_requested_rows(self, row_count: int) -> None:
        self.requested_rows -= row_count
