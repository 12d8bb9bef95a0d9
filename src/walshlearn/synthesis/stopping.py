"""When synthesis may stop: the passing tests that it needs grow with what is at stake."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.core.properties import QueryCost
from walshlearn.logic.cubes import DONT_CARE
from walshlearn.synthesis.learner import Hypothesis
from walshlearn.synthesis.membership import MembershipOracle


@dataclass(frozen=True, kw_only=True)
class StoppingConfig:
    """The consecutive passing tests that end synthesis.

    Attributes:
        min_tests: Lower bound on them.
        max_tests: Upper bound on them.
        max_spare_tests: With a user's limit or a low query cost, rare behavior gets this many,
        tests_per_reserved_query: or this multiple of the budget that is left for a correction.
        spent_queries_per_test: They are at least this fraction of the queries of synthesis,
        refuted_streak_factor: and this multiple of any earlier streak that a counterexample ended.
        min_rare_literals: A boundary cube with this many literals is rare behavior.
        inspected_cubes: The boundary cubes of each hypothesis that are checked for that.
    """

    min_tests: int
    max_tests: int
    max_spare_tests: int
    tests_per_reserved_query: int = 16
    spent_queries_per_test: int = 2
    refuted_streak_factor: int = 8
    min_rare_literals: int = 16
    inspected_cubes: int = 32


_CONFIGS = {
    QueryCost.LOW: StoppingConfig(min_tests=2**20, max_tests=2**26, max_spare_tests=2**23),
    QueryCost.HIGH: StoppingConfig(min_tests=2**13, max_tests=2**17, max_spare_tests=2**20),
}


class StoppingRule:
    """Counts consecutive passing tests, in queries.

    Args:
        membership: The run's queries.
        query_cost: Selects the configuration.
        has_user_limit: Whether the user set a budget or a time limit, and so offered to spend it.
    """

    def __init__(
        self, membership: MembershipOracle, query_cost: QueryCost, has_user_limit: bool
    ) -> None:
        self.passing_tests = 0
        self._membership = membership
        self._config = _CONFIGS[query_cost]
        self._may_run_spare_tests = has_user_limit or query_cost == QueryCost.LOW
        self._max_refuted_streak = 0

    def record_tests(self, query_count: int, has_passed: bool) -> None:
        """Count one equivalence query."""
        if has_passed:
            self.passing_tests += query_count
        else:
            self._max_refuted_streak = max(self._max_refuted_streak, self.passing_tests)
            self.passing_tests = 0

    def needs_tests(self, hypotheses: Sequence[Hypothesis], spent_queries: int) -> bool:
        """Return whether the consistent `hypotheses`, which took `spent_queries`, need more."""
        config = self._config
        vote_cost = self._membership.vote.queries_per_input
        proportional_queries = max(
            spent_queries / config.spent_queries_per_test,
            config.refuted_streak_factor * self._max_refuted_streak,
        )
        test_count = self.passing_tests / vote_cost
        if test_count < np.clip(
            proportional_queries / vote_cost, config.min_tests, config.max_tests
        ):
            return bool(hypotheses)
        spare_tests = min(
            config.tests_per_reserved_query * self._membership.remaining_rows,
            config.max_spare_tests,
        )
        return (
            self._may_run_spare_tests
            and test_count < spare_tests
            and any(map(self._has_rare_behavior, hypotheses))
        )

    def _has_rare_behavior(self, hypothesis: Hypothesis) -> bool:
        cubes = hypothesis.sample_boundary(self._membership.rng, self._config.inspected_cubes)
        literal_counts = np.count_nonzero(cubes != DONT_CARE, axis=1)
        return bool(literal_counts.max() >= self._config.min_rare_literals)
