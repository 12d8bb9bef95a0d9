"""`theta` on boxes that take levels, against the exact error of the returned terms."""

import itertools

import numpy as np
import pytest

import walshlearn as wl
from walshlearn.spectral.qary.certification import _EnergyTest

LEVELS = [range(4)] * 8
ROWS = np.array(list(itertools.product(*LEVELS)))
CERTIFIED = "every coefficient of size theta was found"


def evaluate_tables(x):
    return (x[:, 0] == x[:, 1]) + 0.5 * (x[:, 2] == 3) + 0.02 * (x[:, 3:7] == 0).all(axis=1)


def evaluate_rule(x):
    return (x[:, 0] < 2) & (x[:, 5] == x[:, 6])


def compute_error(spectrum, expected):
    return np.sqrt(np.mean((spectrum(ROWS) - expected) ** 2))


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_certified_terms_are_within_theta_even_below_the_noise(noise):
    rng = np.random.default_rng(0)
    spectrum = wl.find_spectrum(
        lambda x: evaluate_tables(x) + rng.normal(0, noise, len(x)), levels=LEVELS, theta=0.1
    )
    assert spectrum.stats.guaranteed
    assert spectrum.stats.theta == 0.1
    assert spectrum.stats.stop_reason == CERTIFIED
    assert "root-mean-square effect of 0.1" in spectrum.stats.promise
    assert compute_error(spectrum, evaluate_tables(ROWS)) < 0.1


def test_each_output_is_certified_on_its_own_scale():
    def box(x):
        return np.column_stack([evaluate_rule(x), evaluate_tables(x)])

    rule, tables = wl.find_spectrum(box, levels=LEVELS, theta=0.1)
    assert rule.stats.guaranteed
    assert tables.stats.guaranteed
    assert compute_error(rule, 1 - 2.0 * evaluate_rule(ROWS)) < 0.1


def test_a_short_budget_gives_a_larger_theta_and_no_guarantee():
    spectrum = wl.find_spectrum(evaluate_rule, levels=LEVELS, theta=0.01, budget=3000)
    assert not spectrum.stats.guaranteed
    assert 0.01 < spectrum.stats.theta < 0.2
    assert spectrum.stats.queries <= 3000


def test_an_enumeration_is_guaranteed():
    spectrum = wl.find_spectrum(lambda x: x[:, 0] * x[:, 1], levels=LEVELS[:3], theta=1e-6)
    assert spectrum.stats.guaranteed


def test_learn_stops_at_theta():
    model = wl.learn(evaluate_rule, levels=LEVELS, theta=0.2)
    assert model.stop_reason == CERTIFIED
    assert np.array_equal(model.predict(ROWS), evaluate_rule(ROWS))


@pytest.mark.slow
def test_a_rare_effect_that_the_test_finds_is_learned():
    def box(x):
        return x[:, 0] + 3.0 * (x[:, 1:3] == 0).all(axis=1)

    levels = [range(3), range(40), range(40), *[range(4)] * 6]
    model = wl.learn(box, levels=levels, theta=0.05, seed=3)
    assert model.stop_reason == CERTIFIED
    assert model.predict([[1, 0, 0, 1, 2, 3, 0, 1, 2]]) == pytest.approx([4], abs=0.5)


@pytest.mark.parametrize("noise", [0.0, 0.25])
def test_the_bound_fails_at_some_batch_no_more_often_than_delta(noise):
    rng = np.random.default_rng(1)
    delta = 0.2
    energy = 0.01 * 0.5**2
    trial_count = 300
    failure_count = 0
    for _ in range(trial_count):
        test = _EnergyTest(None, 1.0, delta)
        bounds = []
        for _ in range(20):
            spikes = 0.5 * (rng.random(100) < 0.01)
            test.add_rows(*(spikes + rng.uniform(-noise, noise, (2, 100))), 0.5 + noise)
            bounds.append(test.upper_bound)
        failure_count += min(bounds) < energy
        assert bounds[-1] < 5 * energy
    assert failure_count <= delta * trial_count + 3 * np.sqrt(delta * trial_count)
