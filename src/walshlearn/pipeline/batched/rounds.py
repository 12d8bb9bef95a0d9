"""What each batch of a run holds, and which batch is the last. docs/batches.md has the method."""

from contextlib import suppress

from walshlearn.core.concurrent_tasks import ConcurrentTask, gather_requests
from walshlearn.core.context import JobContext
from walshlearn.core.stop_reasons import StopReason
from walshlearn.core.tasks import LimitReached, Task, query_uncached
from walshlearn.pipeline import holdout
from walshlearn.pipeline.batched.filling import BatchFiller
from walshlearn.pipeline.batched.holdout import Holdout, collect_holdout, count_copies
from walshlearn.pipeline.batched.planner import RowPlanner
from walshlearn.pipeline.schedule import SCHEDULE
from walshlearn.pipeline.search import count_history_pairs

_HISTORY_CHECK_BATCHES = 3
"""The check starts this many batches before the end: one to repeat, and two to diagnose."""
_TARGETED_ROWS_PER_GUARANTEED_ROW = 2
"""Limits what a request that needs several batches takes from the targeted rows."""


class BatchRounds:
    """Fills batches of `context.properties.batch_size` rows, which no phase has to itself.

    A phase advances by one request in each batch, and the other rows come from `planner`. The last
    batch holds the tests.

    Args:
        context: The run.
        planner: Supplies the rows that no phase has requested.
        use_synthesis: Whether Boolean outputs are refined into logic, and so need fewer tests.

    Attributes:
        stop_reason: Why training has ended.
    """

    def __init__(self, context: JobContext, planner: RowPlanner, use_synthesis: bool) -> None:
        self.stop_reason = StopReason.QUERY_BUDGET
        self._context = context
        self._planner = planner
        self._use_synthesis = use_synthesis
        self._batch_size = context.properties.batch_size or 1
        self._filler = BatchFiller(context, planner)
        self._history_check: ConcurrentTask[None] | None = None
        self._holdout: ConcurrentTask[Holdout] | None = None

    def get_holdout(self) -> Holdout:
        return self._holdout.get_result() if self._holdout else Holdout()

    def run_first_queries(self, task: Task[None]) -> Task[None]:
        """Run `task` beside uniform rows, since nothing is known of the outputs yet."""
        phase = ConcurrentTask(task)
        while not (phase.is_done or self._holdout):
            if self._count_batches_before_tests():
                yield from self._query_batch(self._batch_size, phase, 0)
            else:
                yield from self._query_last_batch(phase)
        phase.stop_at_limit(StopReason.QUERY_BUDGET)

    def run_training[Result](self, task: Task[Result]) -> Task[Result]:
        """Run `task` until a limit is reached or the planner has converged."""
        context = self._context
        planner = self._planner
        self._filler.is_training = True
        # The phase should not start on outputs that the planner has already solved.
        planner.plan_rows(self._batch_size)
        phase = ConcurrentTask(task)
        while not (self._holdout or planner.is_enumerated):
            targeted_count = planner.plan_rows(self._batch_size)
            batch_count = self._count_batches_before_tests()
            if phase.is_done and context.budget.is_past_deadline:
                yield from self._query_early_tests(StopReason.TIME_LIMIT)
            elif batch_count and planner.has_converged(phase.is_done):
                yield from self._query_early_tests(StopReason.NO_COUNTEREXAMPLES)
            else:
                if batch_count < _HISTORY_CHECK_BATCHES:
                    self._start_history_check()
                if batch_count:
                    yield from self._query_batch(self._batch_size, phase, targeted_count)
                else:
                    yield from self._query_last_batch(phase, targeted_count)
        context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)
        while (check := self._history_check) and not check.is_done:
            yield from gather_requests([(check, check.pending_count)], query_uncached)
        context.limits.set_deadline_fraction(SCHEDULE.shrinkage)
        if not planner.is_enumerated:
            planner.finish_training()
        phase.stop_at_limit(self.stop_reason)
        return phase.get_result()

    def _count_test_queries(self) -> int:
        context = self._context
        budget = context.budget
        return holdout.compute_reserved_queries(
            budget.query_count + budget.remaining_queries,
            context.properties.query_cost,
            has_boolean_outputs=bool(budget.query_count and context.encoding.boolean_outputs),
            use_synthesis=self._use_synthesis,
        )

    def _count_batches_before_tests(self) -> int:
        remaining = self._context.budget.remaining_queries
        return max(remaining - max(self._count_test_queries(), 1), 0) // self._batch_size

    def _start_history_check(self) -> None:
        def check_history() -> Task[None]:
            with suppress(LimitReached):
                yield from context.monitor.check_history(count_history_pairs(context.budget))

        context = self._context
        self._history_check = self._history_check or ConcurrentTask(check_history())

    def _start_holdout(self, query_count: int) -> None:
        context = self._context
        self._holdout = ConcurrentTask(collect_holdout(context, self._planner, query_count))
        context.status.phase = "testing"
        context.limits.set_deadline_fraction(SCHEDULE.repeated_tests)

    def _query_last_batch(
        self, phase: ConcurrentTask[object], targeted_count: int = 0
    ) -> Task[None]:
        """Spend the rest of the budget, in one request even if the tests need several batches."""
        remaining = self._context.budget.remaining_queries
        self._start_holdout(min(self._count_test_queries(), remaining))
        yield from self._query_batch(remaining, phase, targeted_count)

    def _query_early_tests(self, stop_reason: StopReason) -> Task[None]:
        """Query the usual number of tests, rounded up to whole batches."""
        self.stop_reason = stop_reason
        context = self._context
        self._start_history_check()
        repeat_count = self._history_check.pending_count if self._history_check else 0
        usual_count = holdout.compute_test_count(context.properties.query_cost)
        batch_count = -(-(usual_count * count_copies(context) + repeat_count) // self._batch_size)
        row_count = min(batch_count * self._batch_size, context.budget.remaining_queries)
        self._start_holdout(max(row_count - repeat_count, 0))
        yield from self._query_batch(row_count, None, 0)

    def _query_batch(
        self, row_count: int, phase: ConcurrentTask[object] | None, targeted_count: int
    ) -> Task[None]:
        """Divide `row_count` rows among the tests, the history check, `phase` and the planner."""
        free_count = row_count - (self._holdout.pending_count if self._holdout else 0)
        shares: list[tuple[ConcurrentTask[object], int]] = []
        if check := self._history_check:
            shares.append((check, min(check.pending_count, free_count)))
            free_count -= shares[-1][1]
        if phase:
            phase_count = phase.pending_count
            if phase_count > free_count:
                guaranteed_count = (
                    min(targeted_count, free_count) // _TARGETED_ROWS_PER_GUARANTEED_ROW
                )
                phase_count = free_count - guaranteed_count
            shares.append((phase, phase_count))
            free_count -= phase_count
        targeted_inputs, self._planner.candidates = self._filler.select_new_rows(
            self._planner.candidates, targeted_count * free_count // self._batch_size
        )
        if row_count:
            yield from self._filler.query_batch(row_count, shares, targeted_inputs, self._holdout)
