"""`fit` on designed experiments, complete tables and rows with missing values."""

import numpy as np
import pytest

import walshlearn as wl
from tests.support import enumerate_inputs, sample_inputs
from walshlearn.pipeline.splitting import SplitConfig


def create_fraction(base_count, generators):
    base = enumerate_inputs(base_count)
    return np.column_stack([base, *(base[:, each].sum(axis=1) % 2 == 1 for each in generators)])


def create_plackett_burman(run_count):
    """Return Paley's design, for a prime `run_count - 1` that is 3 modulo 4."""
    prime = run_count - 1
    first_row = np.isin(np.arange(prime), np.arange(prime) ** 2 % prime)
    return np.array([*(np.roll(first_row, shift) for shift in range(prime)), [False] * prime])


DESIGNS = {
    "half fraction": create_fraction(3, [[0, 1, 2]]),
    "saturated fraction": create_fraction(3, [[0, 1], [0, 2], [1, 2], [0, 1, 2]]),
    "4 runs": create_fraction(2, [[0, 1]]),
    "64 runs": create_fraction(6, [[0, 1, 2, 3], [0, 1, 4, 5]]),
    "Plackett-Burman 12": create_plackett_burman(12),
    "Plackett-Burman 20, 7 factors": create_plackett_burman(20)[:, :7],
    "Plackett-Burman 44": create_plackett_burman(44),
}


def get_main_effects(model):
    effects = wl.analysis.banzhaf(model)
    return [effects.get((index,), 0.0) for index in range(model.n)]


@pytest.mark.parametrize("replicate_count", [1, 3])
@pytest.mark.parametrize("design", DESIGNS)
def test_effects_of_an_orthogonal_design_are_its_contrasts(design, replicate_count):
    x = np.tile(DESIGNS[design], (replicate_count, 1))
    y = np.random.default_rng(1).normal(50, 10, len(x))
    contrasts = [y[column].mean() - y[~column].mean() for column in x.T]
    model = wl.fit(x, y)
    assert get_main_effects(model) == pytest.approx(contrasts)
    assert "alias" in repr(model)


def test_aliases_are_listed_with_their_signs():
    x = DESIGNS["half fraction"].copy()
    y = np.random.default_rng(2).normal(size=8)
    assert "P = Q*R*S; " in repr(wl.fit(x, y, names="PQRS"))
    x[:, 3] ^= True
    assert "P*Q = -R*S; " in repr(wl.fit(x, y, names="PQRS"))


@pytest.mark.parametrize("x", [np.eye(10, 9, dtype=bool), enumerate_inputs(4)[1:]])
def test_a_small_nonorthogonal_design_gives_every_effect(x):
    weights = np.random.default_rng(3).normal(size=x.shape[1])
    assert get_main_effects(wl.fit(x, 7 + x @ weights)) == pytest.approx(weights)


@pytest.mark.parametrize("seed", range(4))
def test_a_boolean_design_matches_all_rows(seed):
    x = DESIGNS["half fraction"]
    y = x[:, 0] & x[:, 1] & x[:, 2]
    assert np.array_equal(wl.fit(x, y, seed=seed).predict(x), y)


@pytest.mark.parametrize(("input_count", "scale"), [(3, 1), (15, 1), (4, 2.5), (10, 2.5)])
def test_a_complete_table_with_a_rare_row_is_exact(input_count, scale):
    x = enumerate_inputs(input_count)
    y = scale * (np.arange(len(x)) != 5)
    model = wl.fit(x, y)
    assert model.exact
    assert np.allclose(model.predict(x), y)
    assert "Exact: the rows hold every input" in repr(model)


@pytest.mark.parametrize("scale", [1, 2.5])
@pytest.mark.parametrize("seed", range(2))
def test_a_row_that_refutes_the_model_is_a_known_error(scale, seed):
    x = sample_inputs(200, 20, seed)
    y = scale * (np.arange(200) == 9)
    model = wl.fit(x, y, degree=1, seed=seed)
    is_refuted = not np.allclose(model.predict(x), y)
    assert model.outputs[0].known_wrong == is_refuted
    assert ("with known errors" in repr(model)) == is_refuted
    assert not model.outputs[0].never_changed


@pytest.mark.parametrize("seed", range(4))
def test_a_repeat_of_a_held_out_input_can_refute_the_model(seed, monkeypatch):
    config = SplitConfig(test_share=0.7, max_refit_count=0)
    monkeypatch.setattr("walshlearn.pipeline.splitting._CONFIG", config)
    x = np.tile(sample_inputs(200, 16), (3, 1))
    model = wl.fit(x, x[:, 0] ^ (np.arange(600) == 11), degree=1, seed=seed)
    assert model.outputs[0].known_wrong


def test_conflicting_rows_of_a_complete_table_are_a_known_error():
    x = np.tile(enumerate_inputs(3), (3, 1))
    model = wl.fit(x, x[:, 0] ^ (np.arange(24) == 4))
    assert not model.exact
    assert model.error.wrong == 1


@pytest.mark.parametrize("library", ["numpy", "pandas", "polars"])
@pytest.mark.parametrize("is_boolean", [False, True])
def test_rows_with_missing_values_are_counted_and_dropped(library, is_boolean):
    x = sample_inputs(60, 3)
    expected = x[:, 0] if is_boolean else x @ [1, 2, 4]
    x_mask = (np.arange(60)[:, None] < 4) & [True, False, False]
    y_mask = np.arange(60) >= 53
    rows = np.ma.array(x ^ x_mask, mask=x_mask)
    values = np.ma.array(expected ^ y_mask, mask=y_mask)
    if library != "numpy":
        module = pytest.importorskip(library)
        rows = module.DataFrame(dict(zip("abc", rows.T.tolist(), strict=True)))
        values = module.Series(values.tolist())
    if library == "pandas":
        rows = rows.convert_dtypes()
        values = values.convert_dtypes()
    model = wl.fit(rows, values)
    assert np.allclose(model.predict(x), expected)
    assert model.rows == 49
    assert "7 of 60 rows have an empty target" in repr(model)
    assert "4 of 60 rows have an empty input" in repr(model)


def test_predict_rejects_masked_inputs():
    model = wl.fit(enumerate_inputs(2), [0, 1, 1, 0])
    with pytest.raises(wl.InputError, match="masked"):
        model.predict(np.ma.array([[0, 1]], mask=[[True, False]]))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (False, True), (-1, 1), (1, -1), (3.0, 5.5)])
def test_analysis_of_a_model_is_in_the_units_of_its_output(low, high):
    x = enumerate_inputs(3)
    model = wl.fit(x, np.where(x[:, 0] & x[:, 2], high, low))
    step = float(high) - float(low)
    expected_values = {(0,): step / 2, (2,): step / 2}
    assert wl.analysis.banzhaf(model) == pytest.approx(expected_values)
    assert wl.analysis.shapley(model) == pytest.approx(expected_values)
    assert {(): 0.0} | wl.analysis.mobius(model) == pytest.approx({(): float(low), (0, 2): step})
    assert np.array_equal(wl.analysis.influence(model), wl.analysis.influence(model.spectrum))
