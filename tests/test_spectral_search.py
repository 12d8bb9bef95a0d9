"""`find_spectrum` against exact spectra."""

import numpy as np
import pytest
from scipy.stats import binom

import walshlearn as wl
from tests.support import (
    RecordingOracle,
    compute_dense_spectrum,
    enumerate_inputs,
    sample_inputs,
    term_to_mask,
)
from walshlearn import families


def create_table_oracle(values):
    weights = 2 ** np.arange(len(values).bit_length() - 1)
    return lambda x: values[x @ weights]


def to_dense_array(spectrum):
    array = np.zeros(2**spectrum.n)
    array[[term_to_mask(term) for term in spectrum]] = list(spectrum.values())
    return array


def assert_guarantee(spectrum, exact, theta):
    assert spectrum.stats.guaranteed
    assert {term for term, value in exact.items() if abs(value) >= theta} <= spectrum.keys()
    assert all(abs(exact.get(term, 0)) >= theta / 2 for term in spectrum)


@pytest.mark.parametrize(
    ("encode", "sign"),
    [
        (lambda bit: bit, 1),
        (lambda bit: bit.astype(np.uint8), 1),
        (lambda bit: bit.astype(np.float32), 1),
        (lambda bit: bit.tolist(), 1),
        (lambda bit: 1 - 2 * bit.astype(int), 1),
        (lambda bit: 2.0 * bit - 1, -1),
    ],
)
@pytest.mark.parametrize("n", [2, 70])
def test_sign_conventions(encode, sign, n):
    spectrum = wl.find_spectrum(lambda x: encode(x[:, 0] & x[:, 1]), n)
    assert spectrum == {(): sign / 2, (0,): sign / 2, (1,): sign / 2, (0, 1): -sign / 2}


def test_kind_real_keeps_zeros_and_ones_as_numbers():
    spectrum = wl.find_spectrum(lambda x: x[:, 3], 20, kind="real")
    assert dict(spectrum) == pytest.approx({(): 0.5, (3,): -0.5})


@pytest.mark.parametrize(
    ("oracle", "theta", "max_queries"),
    [
        (families.parity(41), 0.5, 1000),
        (families.parity(700, 300), 0.5, 10_000),
        (families.xor_formula(), 0.1, 20_000),
        (families.decision_tree(41, 5), 0.03, 100_000),
        (families.majority(41, 15), 0.08, 150_000),
        (families.dnf(40, [4] * 5), 0.03, 1_000_000),
        (families.sparse_polynomial(100, 100), 0.04, 100_000),
        (families.sparse_polynomial(130, 30, noise=0.1), 0.05, 500_000),
    ],
)
def test_the_guarantee_on_known_spectra(oracle, theta, max_queries):
    spectrum = wl.find_spectrum(oracle, theta=theta)
    assert_guarantee(spectrum, oracle.spectrum, theta)
    assert spectrum.stats.queries <= max_queries
    for term, value in spectrum.items():
        assert abs(value - oracle.spectrum[term]) <= 5 * spectrum.standard_errors[term] + 1e-9


def test_standard_errors_are_calibrated():
    oracle = families.sparse_polynomial(30, 300, degree=3, noise=0.5)
    spectrum = wl.find_spectrum(oracle, theta=0.02)
    scores = [(v - oracle.spectrum[k]) / spectrum.standard_errors[k] for k, v in spectrum.items()]
    assert np.mean(np.square(scores)) == pytest.approx(1, abs=5 * np.sqrt(2 / len(scores)))


@pytest.mark.parametrize("n", [0, 1, 2, 5, 8, 12])
@pytest.mark.parametrize("is_boolean", [True, False])
def test_small_functions_match_a_dense_transform(n, is_boolean):
    values = np.random.default_rng(n).normal(size=2**n)
    values = values > 0 if is_boolean else values
    spectrum = wl.find_spectrum(create_table_oracle(values), n)
    assert np.allclose(to_dense_array(spectrum), compute_dense_spectrum(values), atol=1e-12)
    assert np.allclose(spectrum(enumerate_inputs(n)), 1 - 2.0 * values if is_boolean else values)


@pytest.mark.parametrize("budget", [None, 30_000])
@pytest.mark.parametrize("seed", range(4))
def test_sixteen_inputs_match_a_dense_transform(budget, seed):
    x = enumerate_inputs(16)
    theta = 0.12
    values = families.dnf(16, [2, 3, 3, 4], seed)(x) ^ families.parity(16, 9, seed)(x)
    exact = compute_dense_spectrum(values)
    spectrum = wl.find_spectrum(
        create_table_oracle(values), 16, theta=theta, budget=budget, seed=seed
    )
    estimates = to_dense_array(spectrum)
    assert estimates[np.abs(exact) >= theta].all()
    assert np.abs(exact[estimates != 0]).min() >= theta / 2
    assert np.abs(estimates - exact)[estimates != 0].max() <= 5 * spectrum.errors.max() + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("n", [16, 36])
def test_planted_coefficients_are_missed_no_more_than_delta_allows(n):
    """A bent function spreads its weight evenly, so forward selection cannot find these terms."""
    run_count = 60
    theta = 0.15
    delta = 0.05
    miss_count = 0
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        terms = [tuple(sorted(rng.choice(n, 3 * n // 4, replace=False).tolist())) for _ in range(3)]
        # Each coefficient of the bent part has magnitude 2^(-n/2).
        planted = wl.Spectrum.of(dict.fromkeys(terms, 1.01 * theta + 2 ** (-n / 2)), n)

        def oracle(x, planted=planted):
            return planted(x) + 1 - 2.0 * np.logical_xor.reduce(x[:, ::2] & x[:, 1::2], axis=1)

        spectrum = wl.find_spectrum(oracle, n, theta=theta, delta=delta, seed=seed)
        assert spectrum.stats.guaranteed
        miss_count += spectrum.keys() != set(terms)
    assert miss_count <= binom.ppf(0.999, run_count, delta)


@pytest.mark.parametrize("budget", [300, 3000, 30_000, 100_000])
def test_a_budget_limited_search_reports_a_valid_theta(budget):
    oracle = families.dnf(40, [3, 3, 4, 4, 4])
    spectrum = wl.find_spectrum(oracle, theta=0.01, budget=budget)
    stats = spectrum.stats
    assert (stats.guaranteed, stats.stop_reason) == (False, "the budget was spent")
    largest_missing = max(abs(v) for term, v in oracle.spectrum.items() if term not in spectrum)
    assert largest_missing < (stats.theta or 1)
    assert budget < 30_000 or stats.theta < 0.2


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e12)])
@pytest.mark.parametrize("theta", [None, 0.1])
def test_the_search_is_invariant_to_scale_and_offset(scale, offset, theta):
    oracle = families.sparse_polynomial(40, 10)
    spectrum = wl.find_spectrum(
        lambda x: scale * oracle(x) + offset, 40, theta=theta and theta * scale
    )
    estimates = {term: value / scale for term, value in spectrum.items() if term}
    assert estimates == pytest.approx(dict(oracle.spectrum), abs=1e-3)
    assert spectrum.stats.queries < 500_000


def test_the_search_of_a_random_function_stalls_without_large_terms():
    rng = np.random.default_rng(0)
    spectrum = wl.find_spectrum(lambda x: rng.random(len(x)) < 0.5, 50)
    assert np.abs(spectrum.coefficients).max(initial=0) < 0.02
    assert spectrum.stats.stop_reason == "more queries had stopped helping"
    assert spectrum.stats.queries <= 1_000_000


def test_outputs_share_their_queries():
    oracles = [families.decision_tree(41, 4, seed) for seed in range(6)]
    recorder = RecordingOracle(lambda x: np.column_stack([oracle(x) for oracle in oracles]))
    spectra = wl.find_spectrum(recorder, 41, theta=0.1)
    assert [dict(spectrum) for spectrum in spectra] == [dict(oracle.spectrum) for oracle in oracles]
    assert spectra["y5"] is spectra[-1]
    separate_counts = [wl.find_spectrum(oracle, theta=0.1).stats.queries for oracle in oracles]
    assert len(recorder.rows) < sum(separate_counts)


def test_a_spectrum_evaluates_its_sum():
    terms = {(): 0.25, (3, 64): -2.0, (0, 1, 99): 1.0}
    x = sample_inputs(100, 100)
    expected = sum(value * (-1.0) ** x[:, list(term)].sum(axis=1) for term, value in terms.items())
    spectrum = wl.Spectrum.of(terms, 100)
    assert np.allclose(spectrum(x), expected)
    assert list(spectrum) == [(3, 64), (0, 1, 99), ()]
    with pytest.raises(wl.InputError, match="rising"):
        wl.Spectrum.of({(2, 1): 1.0}, 3)
