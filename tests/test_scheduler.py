"""How the scheduler divides queries between the spectral search and synthesis."""

import numpy as np
import pytest

from tests.harness import run_task
from walshlearn import families
from walshlearn.core.properties import QueryCost
from walshlearn.core.stop_reasons import StopReason
from walshlearn.pipeline.scheduler import (
    Scheduler,
    compute_search_share,
    compute_warmup_limit,
    compute_warmup_queries,
)
from walshlearn.pipeline.search import SearchOptions, create_search, run_initial_check

DNF = families.dnf(30, [3] * 4)


def run_scheduler(function, *, use_synthesis=True, theta=None, reserved_queries=0, **options):
    def train(context):
        search_options = SearchOptions(
            theta=theta, delta=0.01, prefix_config=None, default_query_limit=None
        )
        search = create_search(context, search_options, test_count=0)
        scheduler = Scheduler(context, search, search_options, use_synthesis)
        yield from run_initial_check(context)
        context.limits.reserve_test_queries(reserved_queries)
        spectra = yield from scheduler.run_training()
        return scheduler, spectra, context.budget

    return run_task(train, function, 30, **options)


@pytest.mark.parametrize(
    ("synthesis_errors", "expected_share"),
    [([0.0, 0.1], 1 / 16), ([0.2, 0.5], 3 / 4), ([0.1, 0.2], 13 / 32), ([0.15, 0.15], 13 / 32)],
)
def test_the_search_gets_more_the_less_synthesis_gains_on_it(synthesis_errors, expected_share):
    assert compute_search_share([0.2, 0.2], synthesis_errors) == pytest.approx(expected_share)


def test_the_warmup_is_a_small_share_of_a_small_budget():
    assert compute_warmup_queries(QueryCost.HIGH, 1, 1600) == 100
    high, low = (compute_warmup_queries(cost, 1, 10**9) for cost in (QueryCost.HIGH, QueryCost.LOW))
    assert compute_warmup_queries(QueryCost.HIGH, 100, 10**9) < high < low


def test_synthesis_takes_over_a_boolean_output_and_the_search_keeps_a_real_one():
    polynomial = families.sparse_polynomial(30, 5)
    scheduler, spectra, _ = run_scheduler(
        lambda x: np.column_stack([DNF(x), polynomial(x)]), max_queries=60_000
    )
    assert scheduler.synthesized_outputs == {0}
    assert scheduler.stop_reasons == {0: StopReason.NO_COUNTEREXAMPLES}
    assert dict(spectra[1]) == pytest.approx(dict(polynomial.spectrum))


def test_without_synthesis_nothing_is_proposed():
    scheduler, spectra, _ = run_scheduler(DNF, use_synthesis=False, max_queries=2000)
    assert scheduler.get_proposals() == {}
    assert len(spectra[0]) > 1


def test_a_theta_is_certified_before_synthesis_spends_anything():
    scheduler, spectra, _ = run_scheduler(DNF, theta=0.2, max_queries=100_000)
    assert spectra[0].stats.guaranteed
    assert scheduler.synthesized_outputs == {0}


def test_training_leaves_the_queries_that_are_reserved_for_tests():
    _, _, budget = run_scheduler(DNF, reserved_queries=700, max_queries=2000)
    assert 700 <= budget.remaining_queries < 1000


@pytest.mark.slow
@pytest.mark.parametrize("query_cost", list(QueryCost))
def test_the_warmup_of_a_word_stays_within_its_limit(query_cost):
    def add_words(x):
        total = (x[:, :24].astype(np.int64) + x[:, 24:]) @ 2 ** np.arange(24)
        return total[:, None] >> np.arange(25) & 1 == 1

    def run_warmup(context):
        options = SearchOptions(
            theta=None, delta=0.01, prefix_config=None, default_query_limit=None
        )
        search = create_search(context, options, test_count=0)
        yield from context.sample.query_and_store(context.sample_next_inputs(1))
        yield from Scheduler(context, search, options, True)._run_warmup(search)
        return context.budget

    budget = run_task(run_warmup, add_words, 48, query_cost=query_cost, max_queries=10**8)
    assert budget.query_count <= 1 + compute_warmup_limit(query_cost, 25, 10**8) < 100_000
    assert budget.remaining_training_queries == budget.remaining_queries
