"""Query efficiency, and enforcement of the query budget."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import walshlearn as wl
from tests.support import RecordingOracle, sample_inputs
from walshlearn import families
from walshlearn.session.monitor import OracleMonitor

SPARSE = families.sparse_polynomial(30, 12)
NOISELESS_ORACLES = {
    "dnf": families.dnf(30, [3] * 6),
    "parity": families.parity(30),
    "sparse": SPARSE,
    "noisy": SPARSE,
    "smooth": lambda x: np.tanh(x[:, :10].sum(axis=1) / 2 - 2),
}
TEST_INPUTS = sample_inputs(20_000, 30)


def create_oracle(kind, seed):
    if kind != "noisy":
        return NOISELESS_ORACLES[kind]
    rng = np.random.default_rng(seed)
    return lambda x: SPARSE(x) + rng.normal(0, 0.3, len(x))


def compute_true_error(model, noiseless, x=TEST_INPUTS):
    expected = noiseless(x)
    if expected.dtype == bool:
        return np.mean(model.predict(x) != expected)
    return np.mean((model.predict(x) - expected) ** 2) / expected.var()


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    kind=st.sampled_from(sorted(NOISELESS_ORACLES)),
    budget=st.integers(1, 70) | st.integers(1, 4000),
    seed=st.integers(0, 1000),
    options=st.sampled_from([{}, {"refine": False}, {"theta": 0.2}, {"forbid": [{0: 1, 1: 1}]}]),
)
def test_no_budget_is_exceeded_and_each_gives_a_usable_model(kind, budget, seed, options):
    oracle = RecordingOracle(create_oracle(kind, seed))
    model = wl.learn(oracle, 30, budget=budget, seed=seed, **options)
    assert len(oracle.rows) == model.queries <= budget
    assert model.finished
    assert np.isfinite(model.predict(TEST_INPUTS[:99][~TEST_INPUTS[:99, 0]])).all()
    assert 0 <= model.error.estimate <= model.error.upper


@pytest.mark.slow
@pytest.mark.parametrize("kind", NOISELESS_ORACLES)
def test_bounds_cover_at_every_size_of_budget(kind):
    budgets = [*range(1, 21), *np.geomspace(21, 3000, 40).astype(int).tolist()]
    models = [
        wl.learn(create_oracle(kind, budget), 30, budget=budget, seed=budget) for budget in budgets
    ]
    covered_count = sum(
        compute_true_error(model, NOISELESS_ORACLES[kind]) <= model.error.upper + 1e-20
        for model in models
    )
    assert covered_count >= binom.ppf(0.001, len(budgets), 0.95)


def create_tree_plus_parities(seed):
    tree = families.decision_tree(60, 4, seed)
    parities = families.sparse_polynomial(60, 30, seed=seed)
    return families.Family(
        60,
        lambda x: 1 - 2.0 * tree(x) + parities(x),
        lambda: {**tree.spectrum, **parities.spectrum},
    )


@pytest.mark.parametrize(
    ("create_function", "budget", "max_error"),
    [
        (lambda seed: families.parity(64, seed=seed), 200, 0),
        (lambda seed: families.majority(31, seed=seed), 600, 0),
        (families.xor_formula, 1200, 0),
        (lambda seed: families.dnf(50, [4] * 10, seed), 2000, 0),
        (lambda seed: families.sparse_polynomial(65, 60, seed=seed), 3000, 1e-20),
        (lambda seed: families.sparse_polynomial(65, 60, noise=0.1, seed=seed), 20_000, 0.01),
        (create_tree_plus_parities, 2900, 1e-20),
        # Fewer queries than inputs: low-degree terms are decoded from coded shifts alone.
        (lambda seed: families.sparse_polynomial(3000, 20, 3, seed=seed), 1500, 1e-20),
    ],
)
def test_few_queries_suffice_on_most_seeds(create_function, budget, max_error):
    errors = []
    for seed in range(3):
        oracle = create_function(seed)
        model = wl.learn(oracle, budget=budget, seed=seed)
        errors.append(
            compute_true_error(
                model, oracle.spectrum if max_error else oracle, sample_inputs(4000, oracle.n)
            )
        )
    assert np.median(errors) <= max_error


def test_group_tests_find_the_relevant_inputs_of_high_degree_terms():
    polynomial = families.sparse_polynomial(40, 10)
    inputs = np.arange(40) * 100
    spectrum = wl.find_spectrum(lambda x: polynomial(x[:, inputs]), 4000, budget=3500)
    assert dict(spectrum) == pytest.approx(
        {tuple(inputs[list(term)]): value for term, value in polynomial.spectrum.items()}
    )


def test_a_single_high_degree_term_of_size_theta_is_decoded_quickly():
    spectrum = wl.find_spectrum(families.majority(41), theta=0.08)
    assert tuple(range(41)) in spectrum
    assert spectrum.stats.queries < 150_000


@pytest.mark.slow
def test_error_does_not_increase_with_the_budget():
    noiseless = NOISELESS_ORACLES["smooth"]
    errors = []
    for budget in (100, 200, 400, 800, 1600, 3200):
        models = [wl.learn(noiseless, 30, budget=budget, seed=seed) for seed in range(3)]
        errors.append(np.mean([compute_true_error(model, noiseless) for model in models]))
    assert errors == sorted(errors, reverse=True)


def test_only_noise_and_state_checks_repeat_an_input(monkeypatch):
    oracle = RecordingOracle(families.dnf(22, [5] * 12))
    check_history = OracleMonitor.check_history
    history_counts = []

    def count_history_queries(*arguments, **options):
        initial_count = len(oracle.rows)
        result = yield from check_history(*arguments, **options)
        history_counts.append(len(oracle.rows) - initial_count)
        return result

    monkeypatch.setattr(OracleMonitor, "check_history", count_history_queries)
    wl.learn(oracle, 22, budget=20_000)
    repeat_count = len(oracle.rows) - len(np.unique(oracle.rows, axis=0))
    assert sum(history_counts) < len(oracle.rows) / 50
    assert repeat_count - sum(history_counts) < len(oracle.rows) / 40


@pytest.mark.slow
def test_the_spectral_search_gets_the_budget_where_synthesis_fails():
    polynomial = families.sparse_polynomial(40, 40, 2)
    inputs = sample_inputs(20_000, 40)

    def evaluate(x):
        return polynomial(x) > 0

    spectral_error, refined_error = (
        compute_true_error(wl.learn(evaluate, 40, budget=20_000, refine=refine), evaluate, inputs)
        for refine in (False, True)
    )
    assert refined_error < 1.5 * spectral_error
