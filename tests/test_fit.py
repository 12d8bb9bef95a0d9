"""Learning from examples, and real outputs whose spectra decay."""

import numpy as np
import pytest

import walshlearn as wl
from tests.support import enumerate_inputs, sample_inputs
from walshlearn import families

WEIGHTS = np.random.default_rng(0).normal(size=30) * 0.85 ** np.arange(30)


def evaluate_logistic(x):
    return 1 / (1 + np.exp(-3 * x @ WEIGHTS))


def compute_relative_error(predict, oracle, x):
    return np.mean((predict(x) - oracle(x)) ** 2) / oracle(x).var()


def test_a_link_improves_predictions_and_keeps_the_spectrum_in_output_units(tmp_path):
    model = wl.learn(evaluate_logistic, 30, budget=1000)
    x = sample_inputs(20_000, 30)
    unrefined = wl.learn(evaluate_logistic, 30, budget=1000, refine=False)
    link_error, spectrum_error, unrefined_error = (
        compute_relative_error(predict, evaluate_logistic, x)
        for predict in (model.predict, model.spectrum, unrefined.predict)
    )
    assert 3 * link_error < spectrum_error < 0.8 * unrefined_error
    model.save(tmp_path / "m.json")
    assert np.array_equal(wl.load(tmp_path / "m.json").predict(x), model.predict(x))


def test_no_link_is_kept_where_it_does_not_help():
    def evaluate(x):
        return x @ WEIGHTS + 3.0 * (x[:, 0] & x[:, 1] & x[:, 2]) + 0.05 * np.sin(x @ np.arange(30))

    assert "link" not in repr(wl.learn(evaluate, 30, budget=1000))


@pytest.mark.parametrize("one_probability", [0.5, 0.15])
def test_interactions_need_no_main_effects_and_rows_need_not_be_uniform(one_probability):
    oracle = families.sparse_polynomial(40, 12, 3)
    x = sample_inputs(4000, 40, 1, one_probability)
    model = wl.fit(x, oracle(x), degree=3)
    assert dict(model.spectrum) == pytest.approx(dict(oracle.spectrum))
    assert model.error.estimate < 1e-12


def test_a_degree_limit_gives_the_low_degree_approximation():
    oracle = families.majority(9)
    x = enumerate_inputs(9)
    expected = {term: value for term, value in oracle.spectrum.items() if len(term) <= 1}
    assert dict(wl.fit(x, oracle(x), degree=1).spectrum) == pytest.approx(expected)
    x = sample_inputs(3000, 30)
    assert max(map(len, wl.fit(x, evaluate_logistic(x), degree=2).spectrum)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "oracle", [families.dnf(30, [3] * 6), families.majority(31), families.decision_tree(30, 4)]
)
@pytest.mark.parametrize("is_signed", [False, True])
def test_boolean_fits_stay_within_their_error_bound(oracle, is_signed):
    x = sample_inputs(4000, oracle.n, 1)
    test_inputs = sample_inputs(20_000, oracle.n)
    y, expected = (1 - 2 * oracle(rows) if is_signed else oracle(rows) for rows in (x, test_inputs))
    model = wl.fit(x, y)
    assert np.mean(model.predict(test_inputs) != expected) <= min(model.error.upper, 0.005)
    assert model.confidence(test_inputs).min() >= 0.5


def test_repeats_are_held_out_together():
    x = sample_inputs(300, 12)
    y = np.random.default_rng(0).normal(size=300)
    model = wl.fit(np.repeat(x, 20, axis=0), np.repeat(y, 20))
    assert model.error.estimate > 0.8
    assert model.error.tests < 300


def test_a_small_full_design_gives_every_effect():
    x = np.tile(enumerate_inputs(3), (2, 1))
    model = wl.fit(x, x @ [4.0, 2.0, 0.0] + 8 * x.all(axis=1) + np.repeat([0.1, -0.1], 8))
    assert wl.analysis.mobius(model.spectrum) == pytest.approx({(0,): 4, (1,): 2, (0, 1, 2): 8})


def test_aliased_columns_are_named():
    x = sample_inputs(500, 8)
    x[:, 1] = ~x[:, 0]
    x[:, 2] = True
    x[:, 7] = x[:, 3] ^ x[:, 4]
    model = wl.fit(x, 2.0 * x[:, 1] + x[:, 5], names="abcdefgh")
    text = repr(model)
    assert "never vary c" in text
    assert "cannot tell apart a, b" in text
    assert "cannot tell h from the interaction of d, e" in text
    assert model.predict(x) == pytest.approx(2.0 * x[:, 1] + x[:, 5])


def test_frames_supply_names_and_levels():
    pd = pytest.importorskip("pandas")
    x = sample_inputs(200, 3)
    frame = pd.DataFrame(
        {"jit": np.where(x[:, 0], "On", "off"), "cores": 2 + 6 * x[:, 1], "s": 2 * x[:, 2] - 1}
    )
    y = pd.Series(x @ [1.0, 2.0, 4.0], name="seconds").mask(np.arange(200) == 7)
    model = wl.fit(frame, y)
    assert model.output_names == ("seconds",)
    assert "1 of 200 rows have an empty target" in repr(model)
    assert model.predict(frame.iloc[:, ::-1]) == pytest.approx(model.predict(x))
    assert model.predict(x) == pytest.approx(x @ [1.0, 2.0, 4.0])


@pytest.mark.parametrize("row_count", [1, 2, 7, 8, 39, 60])
@pytest.mark.parametrize("n", [1, 4, 70])
def test_any_number_of_rows_gives_a_model(row_count, n):
    x = sample_inputs(row_count, n)
    for y in (
        x[:, 0],
        x.sum(axis=1) + 0.5,
        np.zeros(row_count),
        np.column_stack([x[:, 0], 3.0 * x[:, -1]]),
    ):
        assert np.isfinite(wl.fit(x, y).predict(x)).all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0], [1]], [1], "shapes"),
        ([[0], [1]], [1, np.inf], "finite"),
        ([[0], [1]], ["a", "b"], "real numbers"),
        ([[0], [1]], None, "outputs y"),
    ],
)
def test_invalid_examples_are_rejected(x, y, message):
    with pytest.raises(wl.InputError, match=message):
        wl.fit(x, y)


def test_boolean_kind_names_the_first_real_output():
    with pytest.raises(wl.InputError, match="output 1 has other values"):
        wl.fit([[0], [1]], [[0, 0.5], [1, 2.0]], kind="boolean")


def test_few_rows_recover_a_sum_of_twelve_products():
    evaluate = wl.families.dnf(24, [4] * 12, 3)
    x = sample_inputs(500, 24, 1)
    test_x = sample_inputs(5000, 24, 2)
    assert np.mean(wl.fit(x, evaluate(x)).predict(test_x) != evaluate(test_x)) < 0.05
