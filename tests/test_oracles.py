"""Query counts, limits, batches, and oracles that fail or return invalid outputs."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import walshlearn as wl
from tests.support import RecordingOracle, sample_inputs
from walshlearn import families
from walshlearn.session import budget, progress, session

TREE = families.decision_tree(30, 3)
DNF = families.dnf(30, [3] * 6)


class FakeClock:
    """A clock that advances only inside oracles from `add_latency`."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        for module in (session, budget, progress):
            monkeypatch.setattr(module, "monotonic", lambda: self.now)
        monkeypatch.setattr("tqdm.std.time", lambda: self.now)

    def add_latency(self, oracle, call_seconds, row_seconds):
        def evaluate_with_latency(x):
            self.now += call_seconds + row_seconds * len(x)
            return oracle(x)

        return RecordingOracle(evaluate_with_latency)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    st.integers(1, 40) | st.integers(1, 6000),
    st.sampled_from([3, 9, 30]),
    st.sampled_from([None, 0.2]),
    st.booleans(),
)
def test_no_budget_is_exceeded_and_every_query_is_counted(budget, n, theta, is_real):
    inner = families.sparse_polynomial(n, 4) if is_real else families.dnf(n, [2, 3, 3])
    oracle = RecordingOracle(inner)
    model = wl.learn(oracle, n, budget=budget, theta=theta)
    assert model.queries == len(oracle.rows) <= budget
    assert model.finished
    assert model.predict(sample_inputs(5, n)).shape == (5,)
    assert model.error.estimate <= model.error.upper


def test_batches_and_threads_do_not_change_the_queries(monkeypatch):
    results = []
    for batch_size, thread_count in [(None, 2), (37, 1), (1000, 4)]:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", thread_count)
        oracle = RecordingOracle(lambda x: np.column_stack([DNF(x), TREE(x)]))
        model = wl.learn(oracle, 30, budget=30_000, batch_size=batch_size, fill_batches=False)
        assert max(map(len, oracle.batches)) <= (batch_size or np.inf)
        results.append((oracle.rows.tobytes(), dict(model[0].spectrum), model.error))
    assert results[0] == results[1] == results[2]


def test_another_seed_gives_other_queries():
    oracles = [RecordingOracle(TREE), RecordingOracle(TREE)]
    for seed, oracle in enumerate(oracles):
        wl.find_spectrum(oracle, 30, budget=50, seed=seed)
    assert not np.array_equal(oracles[0].rows, oracles[1].rows)


def test_two_threads_can_learn_at_once():
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: wl.learn(DNF, budget=50_000), range(2))
    assert first.spectrum == second.spectrum


@pytest.mark.parametrize(
    ("call_seconds", "row_seconds"), [(0, 0.01), (0, 1.0), (0.5, 0), (0.3, 0.001)]
)
def test_a_slow_oracle_meets_its_time_limit(monkeypatch, call_seconds, row_seconds):
    clock = FakeClock(monkeypatch)
    oracle = clock.add_latency(families.majority(41), call_seconds, row_seconds)
    model = wl.learn(oracle, 41, time_limit=60, theta=0.001, refine=False)
    assert 40 < clock.now <= 60
    assert model.stop_reason == "the time limit was reached"
    assert model.finished
    assert model.error.tests > 0
    max_call_seconds = call_seconds + row_seconds * max(map(len, oracle.batches))
    assert max_call_seconds <= max(0.25, 4 * (call_seconds + row_seconds)) + 1e-9
    assert row_seconds or model.queries > 100_000


@pytest.mark.parametrize("options", [{}, {"method": "prefix", "theta": 0.1}])
@pytest.mark.parametrize("time_limit", [0.5, 3, 30, 300])
def test_a_time_limit_may_end_any_phase(monkeypatch, options, time_limit):
    clock = FakeClock(monkeypatch)
    model = wl.learn(clock.add_latency(DNF, 0, 0.02), 30, time_limit=time_limit, **options)
    assert clock.now <= time_limit
    assert model.finished


def test_progress_shows_queries_terms_error_and_time(monkeypatch, capsys):
    wl.learn(FakeClock(monkeypatch).add_latency(DNF, 0, 0.001), 30, budget=5000, progress=True)
    output = capsys.readouterr()
    assert all(word in output.err for word in ("queries", "terms", "error", "<", "testing"))
    assert not output.out


def test_progress_is_silent_without_a_terminal(monkeypatch, capsys):
    wl.learn(FakeClock(monkeypatch).add_latency(DNF, 0, 0.001), 30, budget=5000)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("entry_point", [wl.learn, wl.find_spectrum])
def test_an_exception_carries_the_partial_result(error_type, entry_point):
    def fail_after_limit(x):
        if len(oracle.rows) > 1500:
            raise error_type
        return TREE(x)

    oracle = RecordingOracle(fail_after_limit)
    with pytest.raises(error_type) as caught:
        entry_point(oracle, 30, theta=0.001, batch_size=100)
    result = caught.value.model
    assert getattr(result, "spectrum", result) == TREE.spectrum
    if entry_point is wl.learn:
        assert (result.finished, result.error.upper) == (False, 1)


def test_a_failure_in_the_first_call_leaves_no_model():
    with pytest.raises(ZeroDivisionError) as caught:
        wl.learn(lambda x: 1 / 0, 5)
    assert caught.value.model is None


def test_an_oracle_may_mutate_its_argument_and_reuse_its_buffer():
    buffer = np.empty(1 << 16)
    inner = families.sparse_polynomial(30, 5)

    def reuse_buffer(x):
        buffer[: len(x)] = inner(x)
        x[:] = False
        return buffer[: len(x)]

    assert dict(wl.find_spectrum(reuse_buffer, 30)) == pytest.approx(dict(inner.spectrum))


@pytest.mark.parametrize("conjunction_size", [25, 6])
def test_a_late_non_boolean_value_makes_an_output_real(conjunction_size):
    """The search samples a conjunction of 6 inputs; only the skewed tests sample one of 25."""
    model = wl.learn(lambda x: np.where(x[:, 1 : 1 + conjunction_size].all(axis=1), 2, x[:, 0]), 30)
    assert model.error.wrong is None
    assert model.predict(np.eye(30)[:2]) == pytest.approx([1, 0], abs=1e-6)
    assert conjunction_size == 25 or model.predict(np.ones((1, 30))) == pytest.approx([2])


def create_widening_oracle():
    widths = itertools.count(1)
    return lambda x: x[:, : next(widths)]


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (lambda x: np.where(x[:, :3].all(axis=1), np.nan, 0.5), r"nan, but .*input 111[01]{17}\)"),
        (lambda x: np.where(x[:, 0], np.inf, 0.5), r"inf, but .*input 1"),
        (lambda x: x[0], r"shape \(20,\), not \(1,\)"),
        (lambda x: x[:, :, None], "shape"),
        (lambda x: x.any(), r"shape \(\)"),
        (lambda x: None, "None"),
        (lambda x: ["yes"] * len(x), "bools or real numbers"),
        (create_widening_oracle(), "2 outputs for input .*; expected 1"),
    ],
)
def test_invalid_outputs_raise_errors_that_show_the_input(oracle, message):
    with pytest.raises(wl.BoxError, match=message):
        wl.learn(oracle, 20)


def test_kind_boolean_refuses_other_numbers():
    with pytest.raises(wl.BoxError, match=r"(answered|returned) 2, .*input 11"):
        wl.learn(lambda x: x[:, :2].sum(axis=1), 20, kind="boolean")


@pytest.mark.parametrize(
    "options",
    [
        {"theta": 0},
        {"theta": float("nan")},
        {"delta": 1},
        {"budget": 0},
        {"budget": 2.5},
        {"time_limit": -1},
        {"seed": -1},
        {"batch_size": 0},
        {"kind": "bool"},
        {"method": "magic"},
        {"names": ["a"]},
        {"names": ["a", "a"]},
        {"n": -1},
    ],
)
def test_invalid_arguments_are_named(options):
    with pytest.raises(wl.InputError, match=f"^{next(iter(options))} must"):
        wl.learn(lambda x: x[:, 0], **{"n": 2} | options)
