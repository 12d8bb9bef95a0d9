"""Prediction intervals, optima, and the positivity of run times, for both kinds of model."""

import csv
import io
import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from walshlearn.cli.predict import predict_rows
from walshlearn.surrogate.conformal import compute_score_bounds, get_score_bound

EFFECTS = np.array([1.0, -0.8, 0.6, 0.5, -0.4, 0.3, 0.2, 0.1, 0.0, 0.0])


def sample_run_times(level_count, row_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(level_count, size=(row_count, len(EFFECTS)))
    return x, np.exp(x @ EFFECTS + rng.normal(0, 0.1, row_count))


@pytest.fixture(scope="module", params=[2, 3], ids=["boolean", "categorical"])
def level_count(request):
    return request.param


@pytest.fixture(scope="module")
def model(level_count):
    return wl.fit(*sample_run_times(level_count, 400, 0))


def test_conformal_bound_is_the_order_statistic_with_the_stated_coverage():
    bounds = compute_score_bounds(np.arange(1.0, 20.0))
    assert get_score_bound(bounds, 0.95) == 19
    assert get_score_bound(bounds, 0.86) == 18
    assert get_score_bound(bounds, 0.96) is None


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_interval_covers_new_rows(model, level_count, confidence):
    x, y = sample_run_times(level_count, 3000, 1)
    lower, upper = model.predict_interval(x, confidence)
    deviation = (confidence * (1 - confidence) * (1 / 300 + 1 / 3000)) ** 0.5
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(confidence, abs=3 * deviation)
    assert lower.min() > 0
    assert np.mean(np.abs(model.predict(x) / y - 1)) < 0.1  # the noise alone gives 0.08


@pytest.mark.parametrize(("objective", "sign"), [("maximize", 1), ("minimize", -1)])
def test_optimum_matches_enumeration(model, level_count, objective, sign):
    predicted = model.predict(np.array(list(product(range(level_count), repeat=len(EFFECTS)))))
    best = model.find_optimum(objective, count=10)
    assert best.is_exhaustive
    assert best.values == pytest.approx(sign * np.sort(sign * predicted)[:-11:-1])
    assert model.predict(best.x) == pytest.approx(best.values)
    assert ((best.lower < best.values) & (best.values < best.upper)).all()
    assert len(repr(best).splitlines()) == 11


def test_command_prints_the_intervals_of_a_saved_model(model, level_count, tmp_path):
    x, _ = sample_run_times(level_count, 5, 2)
    model.save(tmp_path / "model.json")
    header = ",".join(model.input_names)
    np.savetxt(tmp_path / "rows.csv", x, "%d", ",", header=header, comments="")
    arguments = [str(tmp_path / "model.json"), str(tmp_path / "rows.csv"), "--interval", "0.9"]
    rows = list(csv.DictReader(io.StringIO(CliRunner().invoke(predict_rows, arguments).stdout)))
    name = model.output_names[0]
    printed = [[float(row[f"{name} {end}"]) for row in rows] for end in ("lower", "upper")]
    assert np.array(printed) == pytest.approx(np.array(model.predict_interval(x, 0.9)))


def test_invalid_arguments_are_named(model):
    with pytest.raises(wl.InputError, match=r"confidence must be .*, not 95"):
        model.predict_interval(np.zeros((1, 10), int), 95)
    with pytest.raises(wl.InputError, match=r"objective must be .*, not 'best'"):
        model.find_optimum("best")
    with pytest.raises(wl.InputError, match=r"count must be .*, not 0"):
        model.find_optimum(count=0)


def test_few_rows_give_no_interval(level_count):
    x, y = sample_run_times(level_count, 14, 0)
    model = wl.fit(x[:, :6], y)
    with pytest.raises(wl.InputError, match="at least 19 held-out rows"):
        model.predict_interval(x[:, :6])
    assert "cannot support an interval" in repr(model.find_optimum("minimize"))
    assert model.find_optimum("minimize").values[0] > 0


def test_optimum_of_a_wide_model_avoids_forbidden_inputs():
    def compute_output(x):
        return 3.0 * x[:, 5] + 2.0 * x[:, 30] - 1.5 * x[:, 7]

    model = wl.learn(compute_output, 40, forbid=[{5: 1, 30: 1}], budget=3000)
    best = model.find_optimum("maximize", count=3)
    assert best.is_exhaustive
    assert compute_output(best.x).tolist() == [3, 3, 3]
    assert model.allowed(best.x).all()


def test_model_saved_without_residuals_gets_a_wider_interval(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(3000, 22))
    model = wl.fit(x, x[:, :10] @ EFFECTS + rng.normal(0, 0.1, 3000), degree=1)
    path = tmp_path / "model.json"
    model.save(path)
    document = json.loads(path.read_text())
    del document["outputs"][0]["error"]["residual_bounds"]
    path.write_text(json.dumps(document))
    assert (wl.load(path).predict_interval(x).upper > model.predict_interval(x).upper).all()


def test_optimum_keeps_constant_and_complementary_columns_as_the_rows_have_them(tmp_path):
    bits = np.random.default_rng(0).integers(2, size=(100, 4))
    x = np.column_stack([bits, 1 - bits[:, 0], np.ones(100, int)])
    wl.fit(x, bits @ EFFECTS[:4]).save(tmp_path / "model.json")
    best = wl.load(tmp_path / "model.json").find_optimum("minimize", count=20)
    assert sorted(best.x.tolist()) == np.unique(x, axis=0).tolist()
