"""Predictions, confidence, error bounds and the model file."""

import json

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import walshlearn as wl
from tests.support import (
    ROOT,
    RecordingOracle,
    enumerate_inputs,
    get_shared_path,
    sample_inputs,
    sample_mixed_inputs,
)
from walshlearn import families
from walshlearn.model.bounds import ErrorBound, ResidualLimits
from walshlearn.model.calibration import Calibration

DNF16 = families.dnf(40, [4] * 16)


def evaluate_mixed_outputs(x):
    return np.column_stack([DNF16(x), 1 - 2.0 * x[:, 1], 0.5 + x[:, :3].sum(axis=1)])


@pytest.fixture(scope="module")
def mixed_model():
    return wl.learn(
        evaluate_mixed_outputs, 40, budget=20_000, names=[f"pin {index}" for index in range(40)]
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda bit: bit,
        lambda bit: bit[:, None],
        lambda bit: bit.astype(np.uint8),
        lambda bit: np.where(bit, 1, -1),
        lambda bit: np.column_stack([bit, ~bit]).astype(np.float32),
        lambda bit: np.ones(len(bit), int),
        lambda bit: np.full(len(bit), -1),
        lambda bit: np.full(len(bit), 2.5),
    ],
)
def test_predictions_have_the_oracles_encoding_and_shape(encode):
    tree = families.decision_tree(30, 3)
    x = sample_inputs(500, 30)
    predicted = wl.learn(lambda x: encode(tree(x)), 30).predict(x)
    expected = encode(tree(x))
    assert (predicted.dtype, predicted.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(predicted, expected)


def test_the_tuned_threshold_has_a_lower_error_than_the_sign():
    def evaluate_threshold(x):
        return x[:, :30].sum(axis=1) >= 20

    model = wl.learn(evaluate_threshold, 40, theta=0.035, refine=False)
    x = sample_inputs(100_000, 40)
    labels = evaluate_threshold(x)
    assert np.mean(model.predict(x) != labels) < np.mean((model.spectrum(x) < 0) != labels) / 3


@pytest.mark.parametrize("options", [{"theta": 0.04}, {"budget": 50_000}])
def test_confidence_is_calibrated_and_ranks_the_errors(options):
    oracle = families.dnf(40, [4] * 8 + [6] * 24)
    x = sample_inputs(200_000, 40)
    model = wl.learn(oracle, refine=False, **options)
    is_correct = model.predict(x) == oracle(x)
    confidence = model.confidence(x)
    groups = np.array_split(np.argsort(confidence, kind="stable"), 10)
    assert 0.01 < 1 - is_correct.mean() < 0.3
    assert (
        np.mean([abs(confidence[group].mean() - is_correct[group].mean()) for group in groups])
        < 0.01
    )
    assert sum((~is_correct[group]).sum() for group in groups[:5]) >= 2 / 3 * (~is_correct).sum()
    assert confidence.max() < 1


def test_confidence_is_one_only_for_an_exact_model():
    oracle = families.majority(7)
    exact = wl.learn(oracle)
    tested = wl.learn(families.parity(40))
    assert exact.exact
    assert (exact.error.upper, exact.skewed_error.upper) == (0, 0)
    assert (exact.confidence(enumerate_inputs(7)) == 1).all()
    assert not tested.exact
    assert tested.error.estimate == 0 < tested.error.upper
    assert (tested.confidence(sample_inputs(100, 40)) < 1).all()


def test_a_noisy_oracle_is_never_exact():
    rng = np.random.default_rng(0)
    model = wl.learn(lambda x: x[:, 0] ^ (rng.random(len(x)) < 0.2), 6, budget=20_000)
    assert not model.exact
    assert np.array_equal(model.predict(enumerate_inputs(6)), enumerate_inputs(6)[:, 0])


def test_errors_over_all_inputs_are_exact():
    oracle = families.dnf(10, [2, 3, 4, 5])
    x = enumerate_inputs(10)
    model = wl.learn(oracle, theta=0.4, refine=False)
    mismatches = model.predict(x) != oracle(x)
    ones = x.sum(axis=1)
    probabilities = np.mean(
        [p**ones * (1 - p) ** (10 - ones) for p in np.array([1, 4, 8, 12, 15]) / 16], 0
    )
    assert not model.exact
    assert model.error.estimate == model.error.upper == pytest.approx(mismatches.mean())
    assert model.skewed_error.estimate == pytest.approx(probabilities[mismatches].sum())


@pytest.mark.slow
@pytest.mark.parametrize("is_real", [False, True])
def test_bounds_cover_the_true_error(is_real):
    dnf = families.dnf(24, [3] * 8)
    seed_count = 100
    coverage_counts = np.zeros(2, int)
    oracle = (lambda x: np.tanh(x[:, :12].sum(axis=1) - 6.0) + dnf(x)) if is_real else dnf
    samples = [(x, oracle(x)) for x in (sample_inputs(50_000, 24), sample_mixed_inputs(50_000, 24))]
    for seed in range(seed_count):
        model = wl.learn(oracle, 24, budget=2000, seed=seed, refine=False)
        true_errors = [
            np.mean((model.predict(x) - 1.0 * y) ** 2) / (y.var() if is_real else 1)
            for x, y in samples
        ]
        coverage_counts += np.less_equal(true_errors, [model.error.upper, model.skewed_error.upper])
        # One mismatch in 100 tests already has a bound of 0.047.
        assert model.error.upper < 5 * true_errors[0] + (0.03 if is_real else 0.08)
    assert coverage_counts.min() >= binom.ppf(0.001, seed_count, 0.95)


@pytest.mark.parametrize(("mismatch_count", "test_count"), [(0, 1), (0, 300), (7, 300), (5, 5)])
def test_the_boolean_bound_is_clopper_and_pearsons(mismatch_count, test_count):
    expected = binomtest(mismatch_count, test_count, alternative="less").proportion_ci(0.95).high
    assert ErrorBound.from_mismatches(
        np.arange(test_count) < mismatch_count
    ).upper == pytest.approx(expected)


def test_the_stated_error_comes_from_the_last_queries():
    oracle = RecordingOracle(DNF16)
    model = wl.learn(oracle, 40, budget=10_000, refine=False)
    # A few skewed tests are duplicates, and are queried only once.
    inputs = oracle.rows[10_000 - model.error.tests - model.skewed_error.tests :][
        : model.error.tests
    ]
    assert (model.predict(inputs) != DNF16(inputs)).sum() == model.error.wrong > 0


def test_an_untested_model_has_a_trivial_bound():
    assert wl.learn(DNF16, budget=1).error.upper == 1
    assert wl.learn(families.sparse_polynomial(40, 5), budget=2).error.upper == np.inf


def test_one_output_of_many(mixed_model):
    x = sample_inputs(300, 40)
    assert np.allclose(mixed_model.predict(x)[:, 1:], evaluate_mixed_outputs(x)[:, 1:])
    assert np.array_equal(mixed_model["y0"].predict(x), mixed_model.predict(x)[:, 0])
    assert mixed_model[1].spectrum == {(1,): 1.0}
    assert np.isnan(mixed_model.confidence(x)[:, 2]).all()
    with pytest.raises(wl.InputError, match="choose one"):
        _ = mixed_model.spectrum
    with pytest.raises(KeyError, match="y0, y1, y2"):
        mixed_model["nothing"]


def test_the_stated_error_on_i2c_matches_the_measured_error():
    circuit = wl.read_circuit(get_shared_path("circuits/controllers/i2c.aig"))
    model = wl.learn(circuit, theta=0.1, refine=False)
    x = sample_inputs(50_000, circuit.n)
    mismatches = model.predict(x) != circuit(x)
    tolerance = 5 * np.sqrt(0.25 / len(x) + 0.25 / model.error.tests)
    assert mismatches.any(axis=1).mean() == pytest.approx(model.error.estimate, abs=tolerance)
    assert mismatches.mean() == pytest.approx(model.mean_error, rel=0.05)
    assert model.output_names == circuit.output_names


def test_save_and_load_round_trip(mixed_model, tmp_path):
    mixed_model.save(tmp_path / "a.json")
    loaded = wl.load(tmp_path / "a.json")
    x = sample_inputs(300, 40)
    assert np.array_equal(loaded.predict(x), mixed_model.predict(x))
    assert np.array_equal(loaded.confidence(x), mixed_model.confidence(x), equal_nan=True)
    assert repr(loaded) == repr(mixed_model)
    loaded.save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_a_failed_save_keeps_the_old_file(mixed_model, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.json").write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(wl.FormatError, match="No space"):
        mixed_model.save(tmp_path / "a.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_fitted_model_of_release_0_2_opens():
    model = wl.load(ROOT / "tests/data/model-v1-fitted.json")
    predictions = model.predict([["on"] * 9, ["off"] * 9])
    assert np.allclose(predictions, [[22900.914497459915, 1], [2.763040837872179, 0]])
    assert (model.rows, model.outputs[1].histogram.counts[:2].sum()) == (400, 42)


def test_a_file_of_format_version_1_opens():
    model = wl.load(ROOT / "tests/data/model-v1.json")
    x = sample_inputs(100, 24)
    expected = np.column_stack([x[:, 0] & x[:, 1], 1 - 2 * x[:, 2], 0.5 + x[:, 3]])
    assert np.allclose(model.predict(x)[:, :3], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format":\n', "line 2: this is not a whole model"),
        ("[" * 100_000, "not a whole model"),
        ("[1]", "not a walshlearn model"),
        ('{"format": "walshlearn model", "version": 99}', "version 99.*upgrade"),
        ('{"format": "walshlearn model", "version": 1}', "missing required field"),
    ],
    ids=range(5),
)
def test_other_files_are_rejected(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(wl.FormatError, match=message):
        wl.load(tmp_path / "m.json")


def test_names_with_lone_surrogates_round_trip(tmp_path):
    names = ("a\udc80", "温度")
    wl.learn(lambda x: x[:, 0], 2, names=names, output_names=["\ud800"]).save(tmp_path / "m.json")
    loaded = wl.load(tmp_path / "m.json")
    assert (loaded.input_names, loaded.output_names) == (names, ("\ud800",))
    assert (tmp_path / "m.json").read_text().startswith('{"format":')


@pytest.mark.parametrize(
    ("keys", "value", "location"),
    [
        (("queries",), -1, "$.queries"),
        (("circuit", "gates", 0), 10**6, "$.circuit"),
        (("outputs", 1, "kind"), "bit", "$.outputs[1].kind"),
        (("outputs", 1, "spectrum", "terms", 0), [999], "$.outputs[1].spectrum"),
        (("outputs", 1, "spectrum", "terms", 0), [0, 0], "$.outputs[1].spectrum"),
        (("outputs", 0, "spectrum", "coefficients"), [], "$.outputs[0].spectrum"),
        (("outputs", 0, "error", "upper"), np.nan, "$.outputs[0].error.upper"),
    ],
)
def test_an_invalid_value_is_reported_with_its_json_path(tmp_path, keys, value, location):
    document = json.loads((ROOT / "tests/data/4797168-logic.json").read_text())
    parent = document
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    path = tmp_path / "m.json"
    path.write_text(json.dumps(document))
    with pytest.raises(wl.FormatError) as raised:
        wl.load(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert str(raised.value).endswith(f"at `{location}`")


def create_limits(residuals):
    magnitudes = np.abs(residuals)
    return ResidualLimits(
        max_residual=magnitudes.max(),
        output_range=4.0,
        training_count=len(residuals),
        training_residuals=magnitudes,
    )


@pytest.mark.parametrize("outlier_share", [0, 0.001, 0.004, 0.02])
def test_the_bound_under_noise_is_tight_and_covers_rare_errors(outlier_share):
    rng = np.random.default_rng(0)
    run_count = 200
    true_error = 0.15**2 + outlier_share * 3**2
    bounds = []
    for _ in range(run_count):
        predicted = rng.choice([-1.0, 1.0], 4500)
        errors = rng.normal(0, 0.15, 4500) + 3 * (rng.random(4500) < outlier_share)
        first, second = predicted + errors + rng.normal(0, 0.3, (2, 4500))
        residuals = first - predicted
        limits = create_limits(residuals[300:])
        bound = ErrorBound.from_repeats(first[:300], second[:300], residuals[:300], limits)
        bounds.append(bound.upper / (true_error / (1 + true_error)))
    assert np.count_nonzero(np.greater_equal(bounds, 1)) >= binom.ppf(0.001, run_count, 0.95)
    assert np.median(bounds) < (4 if outlier_share else 3)


def test_a_bound_over_the_whole_variance_is_no_bound():
    outputs, residuals = np.random.default_rng(0).normal(size=(2, 50))
    bound = ErrorBound.from_residuals(outputs, residuals, create_limits(residuals), 0.0, None)
    assert bound.estimate < 2 < bound.upper == np.inf


def test_few_tests_give_a_confidence_near_the_accuracy():
    rng = np.random.default_rng(0)
    for accuracy in (0.6, 0.8, 0.95):
        confidences = []
        for _ in range(200):
            scores = rng.normal(size=14)
            calibration = Calibration.from_tests(scores, scores < 0, rng.random(14) < accuracy)
            confidences.append(calibration(scores, scores < 0).mean())
        # The mean of 2,800 tests has a standard error of at most 0.01.
        assert np.mean(confidences) == pytest.approx(accuracy, abs=0.05)
