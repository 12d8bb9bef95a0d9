"""Oracles with noise or state."""

import numpy as np
import pytest

import walshlearn as wl
from tests.support import sample_inputs, sample_mixed_inputs
from walshlearn import families

TREE = families.decision_tree(30, 3)


def add_flip_noise(oracle, rate):
    rng = np.random.default_rng(0)
    return lambda x: oracle(x) ^ (rng.random(len(x)) < rate)


@pytest.mark.parametrize(
    "oracle", [families.decision_tree(41, 5), families.dnf(40, [4] * 8), families.xor_formula()]
)
def test_ten_percent_classification_noise_is_tolerated(oracle):
    model = wl.learn(add_flip_noise(oracle, 0.1), oracle.n)
    x = sample_mixed_inputs(50_000, oracle.n)
    assert np.mean(model.predict(x) != oracle(x)) <= 0.001
    assert model.queries <= 1_000_000
    assert model.error.upper < 0.003
    assert model.noise == pytest.approx(0.1, abs=5 * np.sqrt(0.09 / 2000))
    assert "looks like noise" in repr(model)
    assert wl.check(model, add_flip_noise(oracle, 0.1), budget=20_000)


@pytest.mark.parametrize("rate", [0.01, 0.0003])
def test_rare_noise_is_detected_and_not_fitted(rate):
    oracle = families.dnf(40, [4] * 8)
    model = wl.learn(add_flip_noise(oracle, rate), 40)
    x = sample_mixed_inputs(50_000, 40)
    assert np.array_equal(model.predict(x), oracle(x))
    assert 0 < model.noise < 0.02


def test_additive_noise_is_excluded_from_the_model_error():
    oracle = families.sparse_polynomial(30, 20, noise=0.25)
    x = sample_inputs(50_000, 30)
    for theta in (0.05, 0.4):
        model = wl.learn(oracle, theta=theta)
        true_error = np.mean((model.predict(x) - oracle.spectrum(x)) ** 2)
        assert model.error.estimate == pytest.approx(true_error, abs=0.02 + 0.15 * true_error)
        assert true_error <= model.error.upper
        assert model.noise == pytest.approx(0.2, abs=0.08)


def test_adversarial_noise_preserves_the_large_coefficients():
    def evaluate_corrupted(x):
        # It flips 1/64 of the inputs, always against the same term.
        return TREE(x) ^ (x[:, 20:25].all(axis=1) & (TREE(x) ^ x[:, term].sum(axis=1) % 2 == 0))

    term = list(next(iter(TREE.spectrum)))
    assert wl.find_spectrum(evaluate_corrupted, 30, theta=0.15).keys() == TREE.spectrum.keys()


class MealyMachine:
    """A Mealy machine on output 1, beside a stateless output 0."""

    def __init__(self, get_next_state, get_output):
        self.state = 0
        self.get_next_state = get_next_state
        self.get_output = get_output

    def __call__(self, x):
        outputs = []
        for row in x:
            outputs.append(self.get_output(self.state, row))
            self.state = self.get_next_state(self.state, row)
        return np.column_stack([TREE(x), outputs])


@pytest.mark.parametrize(
    ("get_next_state", "get_output"),
    [
        (lambda state, row: row[0], lambda state, row: state and row[1]),
        (lambda state, row: 1 if row[0] else 0 if row[1] else state, lambda state, row: state),
        (lambda state, row: state + 1, lambda state, row: state % 3 == 0),
        (lambda state, row: state ^ row[0], lambda state, row: state),
        (lambda state, row: 0.1 * state + row[0], lambda state, row: state + row[1]),
    ],
)
def test_a_stateful_output_is_not_reported_as_learned(get_next_state, get_output):
    model = wl.learn(MealyMachine(get_next_state, get_output), 30, budget=20_000)
    assert [output.has_state for output in model.outputs] == [False, True]
    assert model.error.upper >= 1
    assert "NOT LEARNED: y1" in repr(model)
    assert model[0].error.estimate == 0
    assert not wl.find_spectrum(MealyMachine(get_next_state, get_output), 30, theta=0.2)[
        1
    ].stats.guaranteed


@pytest.mark.slow
def test_noise_is_not_classified_as_state():
    for seed in range(40):
        stats = wl.find_spectrum(
            add_flip_noise(TREE, 0.1 + seed / 100), 30, theta=0.9, seed=seed
        ).stats
        assert (stats.has_state, stats.noise > 0) == (False, True)
