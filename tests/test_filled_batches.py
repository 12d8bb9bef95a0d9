"""`learn` with a `batch_size`: few calls, all of them full."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import walshlearn as wl
from tests.support import RecordingOracle, sample_mixed_inputs


def evaluate_landscape(x):
    return 2.0 * x[:, 0] + 3.0 * (x[:, 1] & x[:, 2])


def evaluate_rules(x):
    return np.column_stack([x[:, :9].all(axis=1) | (x[:, 20] & ~x[:, 21]), x[:, 3] ^ x[:, 29]])


def get_batch_sizes(oracle):
    return list(map(len, oracle.batches))


@pytest.mark.parametrize(("budget", "expected"), [(96, [96]), (200, [96, 96, 8]), (384, [96] * 4)])
def test_the_budget_is_spent_in_full_batches(budget, expected):
    oracle = RecordingOracle(evaluate_landscape)
    model = wl.learn(oracle, 13, budget=budget, batch_size=96, forbid=[{0: 1, 12: 1}])
    assert get_batch_sizes(oracle) == expected
    assert not (oracle.rows[:, 0] & oracle.rows[:, 12]).any()
    assert model.queries == budget
    assert model.error.tests > 0


def test_rare_rules_are_learned_and_the_run_ends_early():
    oracle = RecordingOracle(evaluate_rules)
    model = wl.learn(oracle, 30, batch_size=4000)
    x = sample_mixed_inputs(5000, 30)
    assert np.array_equal(model.predict(x), evaluate_rules(x))
    assert set(get_batch_sizes(oracle)) == {4000}
    assert len(oracle.batches) <= 10
    assert model.stop_reason == "no more counterexamples were found"


def test_a_small_space_is_enumerated():
    oracle = RecordingOracle(lambda x: x[:, :3].all(axis=1))
    assert wl.learn(oracle, 8, budget=384, batch_size=96).exact
    assert len(oracle.batches) <= 4


def test_workers_get_the_same_rows():
    serial = RecordingOracle(evaluate_landscape)
    wl.learn(serial, 13, budget=384, batch_size=96)
    parallel = RecordingOracle(evaluate_landscape)
    with ThreadPoolExecutor(1) as executor:
        wl.learn(parallel, 13, budget=384, batch_size=96, executor=executor)
    assert np.array_equal(parallel.rows, serial.rows)
    assert get_batch_sizes(parallel) == [48] * 8


def test_noise_is_measured_and_voted_out_of_the_tests():
    rng = np.random.default_rng(0)
    oracle = RecordingOracle(lambda x: (x[:, 0] & x[:, 1]) ^ (rng.random(len(x)) < 0.1))
    model = wl.learn(oracle, 20, budget=8000, batch_size=1000)
    assert get_batch_sizes(oracle) == [1000] * 8
    assert 0.05 < model.noise < 0.15
    assert not model.has_state
    assert model.error.tests > 10
    assert model.error.wrong == 0


def test_state_is_detected():
    history = [False]

    def evaluate_delay(x):
        history.extend(x[:, 0])
        return np.array(history[-len(x) - 1 : -1]) ^ x[:, 1]

    assert wl.learn(evaluate_delay, 20, budget=2000, batch_size=250).has_state


def test_an_interrupted_run_keeps_its_rules_and_resumes(tmp_path):
    options = {"budget": 3000, "batch_size": 500, "journal": tmp_path / "j"}
    expected = RecordingOracle(evaluate_rules)
    wl.learn(expected, 30, **options | {"journal": None})

    def fail_fifth_call(x):
        if len(failing.batches) == 5:
            raise KeyboardInterrupt
        return evaluate_rules(x)

    failing = RecordingOracle(fail_fifth_call)
    with pytest.raises(KeyboardInterrupt) as interruption:
        wl.learn(failing, 30, **options)
    x = sample_mixed_inputs(1000, 30)
    assert np.array_equal(interruption.value.model.predict(x)[:, 1], evaluate_rules(x)[:, 1])
    resumed = RecordingOracle(evaluate_rules)
    assert wl.learn(resumed, 30, **options).resume_counts[0] >= 2000
    assert np.array_equal(resumed.batches[-1], expected.batches[-1])


def test_levels_are_learned_in_full_batches():
    oracle = RecordingOracle(lambda x: 2.0 * (x[:, 0] == "a") + (x[:, 1] == x[:, 2]))
    model = wl.learn(oracle, levels=["abc"] * 8, budget=288, batch_size=96, forbid=[{7: "a"}])
    assert get_batch_sizes(oracle) == [96] * 3
    assert "a" not in oracle.rows[:, 7]
    assert model.error.tests == 18
    assert model.predict(["abbcccbb"]) == pytest.approx(3, abs=0.1)
