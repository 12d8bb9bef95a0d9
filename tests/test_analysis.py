"""Every index against its definition, from a spectrum and from queries."""

from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy.stats import binom

import walshlearn as wl
from tests.support import RecordingOracle, enumerate_inputs, term_to_mask
from walshlearn import analysis


def list_subsets(items, min_size=0, max_size=None):
    sizes = range(min_size, (len(items) if max_size is None else max_size) + 1)
    return [subset for size in sizes for subset in combinations(items, size)]


def compute_derivative(table, index_set, coalition):
    """Return the discrete derivative of `table` in `index_set`, where `coalition` is 1."""
    return sum(
        (-1) ** (len(index_set) - len(subset)) * table[term_to_mask(subset + coalition)]
        for subset in list_subsets(index_set)
    )


def compute_coalition_weight(index, size, other_count):
    if index == "shapley":
        return factorial(size) * factorial(other_count - size) / factorial(other_count + 1)
    return 2.0**-other_count


def compute_indices_by_definition(table, index, order):
    inputs = range(len(table).bit_length() - 1)
    indices = {}
    for index_set in list_subsets(inputs, 1, order):
        other_inputs = [each for each in inputs if each not in index_set]
        indices[index_set] = sum(
            compute_derivative(table, index_set, coalition)
            * compute_coalition_weight(index, len(coalition), len(other_inputs))
            for coalition in list_subsets(other_inputs)
        )
    return indices


def create_random_table(n, seed=0):
    """Return a real truth table of `n` inputs, and an oracle for it."""
    table = np.random.default_rng(seed).normal(size=2**n)
    return table, lambda x: table[x @ 2 ** np.arange(n)]


@pytest.mark.parametrize("n", [1, 2, 5, 6])
@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
def test_indices_equal_their_definitions(index, n):
    table, oracle = create_random_table(n)
    expected = compute_indices_by_definition(table, index, 4)
    spectrum = wl.find_spectrum(oracle, n, theta=1e-9)
    assert getattr(analysis, index)(spectrum, 4) == pytest.approx(expected)
    measured = wl.explain(oracle, n, index=index, order=4)
    assert dict(measured) == pytest.approx(expected, abs=1e-9)
    assert measured.queries == 2**n + min(2**n, 32)  # the repeats test for noise
    assert not any(measured.standard_errors.values())


def test_mobius_and_variance_equal_their_definitions():
    table, oracle = create_random_table(6)
    x = enumerate_inputs(6)
    spectrum = wl.find_spectrum(oracle, 6, theta=1e-9)
    expected = {subset: compute_derivative(table, subset, ()) for subset in list_subsets(range(6))}
    assert analysis.mobius(spectrum) == pytest.approx(expected)
    assert analysis.mobius(spectrum, 1) == pytest.approx(
        {subset: expected[subset] for subset in list_subsets(range(6), 0, 1)}
    )
    influences = np.array(
        [np.mean((table - table[np.arange(64) ^ 1 << column]) ** 2) / 4 for column in range(6)]
    )
    assert analysis.influence(spectrum) == pytest.approx(influences)
    main_effect_variances = [
        np.var([table[x[:, column]].mean(), table[~x[:, column]].mean()]) for column in range(6)
    ]
    assert np.array(analysis.sobol(spectrum)) == pytest.approx(
        np.array([main_effect_variances, influences]) / table.var()
    )
    assert analysis.weight_by_degree(spectrum)[:2] == pytest.approx(
        [table.mean() ** 2, sum(main_effect_variances)]
    )
    distances = (x[:, None] != x).sum(axis=2)
    stability = table @ (0.2**distances * 0.8 ** (6 - distances)) @ table / 64
    assert analysis.noise_stability(spectrum, 0.6) == pytest.approx(stability)


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
def test_a_single_index_function_needs_few_queries(index):
    weights = np.random.default_rng(2).normal(size=10)
    table = np.tanh(enumerate_inputs(10) @ weights)
    values = wl.explain(lambda x: np.tanh(x @ weights), 10, index=index, order=3, budget=300)
    assert dict(values) == pytest.approx(compute_indices_by_definition(table, index, 3), abs=1e-3)


def test_analysis_needs_only_the_terms():
    spectrum = wl.Spectrum.of({tuple(range(0, 9999, 3)): 1.0, (5,): 2.0}, 10_000)
    assert sum(analysis.shapley(spectrum).values()) == pytest.approx(-6)
    with pytest.raises(wl.InputError, match="lower order"):
        analysis.mobius(spectrum)
    assert analysis.shapley(wl.Spectrum.of({}, 3)) == {}
    assert not analysis.sobol(wl.Spectrum.of({(): 1.0}, 3)).total.any()


@pytest.mark.slow
@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
def test_standard_errors_are_calibrated(index):
    weights = np.random.default_rng(1).normal(size=14)

    def evaluate(x):
        return np.tanh(x @ weights) + (x[:, 0] & x[:, 1] & ~x[:, 2])

    expected = getattr(analysis, index)(wl.find_spectrum(evaluate, 14, theta=1e-9), 2)
    results = [
        wl.explain(evaluate, 14, index=index, order=2, budget=400, seed=seed) for seed in range(12)
    ]
    z_scores = np.array(
        [
            [(result[term] - expected[term]) / result.standard_errors[term] for term in expected]
            for result in results
        ]
    )
    # Scores of one run are not independent, so the tolerance is that of one a run.
    assert np.mean(np.abs(z_scores) < 2.5) * len(results) >= binom.ppf(0.01, len(results), 0.9876)
    assert 0.5 < z_scores.std() < 1.5


@pytest.mark.parametrize("budget", [2, 3, 4, 9, 61, 300])
def test_shapley_values_add_up_on_any_budget(budget):
    oracle = RecordingOracle(lambda x: np.sqrt(x @ np.arange(30.0)))
    values = wl.explain(oracle, 30, budget=budget)
    assert len(oracle.rows) == values.queries <= budget
    assert sum(values.values()) == pytest.approx(435**0.5) == values.all - values.none


def test_a_boolean_oracle_is_explained_in_its_own_units():
    values = wl.explain(lambda x: x[:, :2] & x[:, 2:], 4, output="y1", names="abcd")
    assert [values[(column,)] for column in range(4)] == pytest.approx([0, 0.5, 0, 0.5], abs=1e-9)
    with pytest.raises(wl.InputError, match="choose one"):
        wl.explain(lambda x: x, 4)


def test_an_oracle_failure_attaches_the_partial_result():
    def fail_after_200_queries(x):
        if len(oracle.rows) > 200:
            raise OSError
        return x @ np.arange(20.0)

    oracle = RecordingOracle(fail_after_200_queries)
    with pytest.raises(OSError) as exception_info:  # noqa: PT011
        wl.explain(oracle, 20, batch_size=16)
    assert exception_info.value.model[(19,)] == pytest.approx(19, abs=0.05)


def test_masking_keeps_the_names_and_types_of_a_frame():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"age": [30, 50, 70], "town": pd.Categorical(["a", "b", "b"]), "pay": [1.5, 2, 3]}
    )

    def predict(rows):
        assert list(rows.dtypes) == list(frame.dtypes)
        return np.column_stack([rows.pay, rows.age + 100 * (rows.town == "a")])

    values = wl.explain(wl.masked(predict, frame.iloc[:1], frame.iloc[1:, ::-1], output=1))
    assert {values.label(term): value for term, value in values.items()} == pytest.approx(
        {"town": 100, "age": -30, "pay": 0}, abs=1e-9
    )


def test_masking_names_inputs_after_string_values():
    oracle = wl.masked(
        lambda rows: [len(" ".join(row)) for row in rows], ["so", "so", "good"], "[MASK]"
    )
    assert oracle.input_names == ("so", "so_2", "good")
    assert oracle([[1, 1, 1], [0, 1, 1]]).tolist() == [10, 14]
