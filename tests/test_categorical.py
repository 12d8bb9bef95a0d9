"""Fitting, storing and describing functions of categorical inputs."""

import json
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import walshlearn as wl
from walshlearn.analysis.anova import Anova
from walshlearn.cli import main
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.input_space import InputSpace

CODEC_COSTS = {"vp9": 4.0, "av1": 10.0, "h264": 1.0}


def create_runs():
    frame = pd.DataFrame(
        product(CODEC_COSTS, [1, 2, 4, 8], [False, True], ["a", "b", "c"]),
        columns=["codec", "threads", "audio", "host"],
    )
    return frame, frame.codec.map(CODEC_COSTS) + 16 / frame.threads + 2 * frame.audio


@pytest.fixture(scope="module")
def runs_model():
    return wl.fit(*create_runs())


def create_anova(levels, function, forbid=None):
    space = InputSpace.from_levels(levels)
    constraints = LevelConstraints.from_combinations(forbid, space)
    weights = [np.full(count, 1 / count) for count in space.level_counts]
    return Anova(space, function, weights, constraints.is_allowed, constraints.sample_allowed)


def test_effects_name_their_levels_and_are_in_the_outputs_units(runs_model):
    effects = wl.analysis.compute_effects(runs_model)
    assert effects["codec"].get_effect("vp9", "av1") == pytest.approx(6, abs=1e-3)
    assert effects["threads"].get_effect(1, 8) == pytest.approx(-14, abs=1e-3)
    assert effects["audio"].list_effects() == [(("audio",), (False,), (True,), pytest.approx(2))]
    assert effects["host"].total_share < 1e-9
    assert effects["codec", "threads"].share < 1e-9
    assert wl.analysis.sobol(runs_model).first.sum() == pytest.approx(1)


def test_a_boolean_model_has_the_same_kind_of_effects():
    x = np.array(list(product([0, 1], repeat=3)))
    effects = wl.analysis.compute_effects(wl.fit(x, 3.0 * x[:, 0] + 8 * x[:, 1] * x[:, 2]))
    assert effects["x0"].get_effect(0, 1) == pytest.approx(3)
    assert effects["x1", "x2"].get_effect((0, 0), (1, 1)) == pytest.approx(8)


def test_numbers_are_interpolated_and_unknown_labels_are_refused(runs_model):
    low, middle, high = runs_model.predict([["av1", count, False, "a"] for count in (4, 3, 2)])
    assert low < middle < high
    with pytest.raises(wl.InputError, match=r"codec .*av1, h264, vp9.*'hevc'"):
        runs_model.predict([["hevc", 1, False, "a"]])


def test_a_number_far_outside_the_range_has_a_warning_and_no_finite_interval(runs_model):
    rows = [["av1", count, False, "a"] for count in (8, 8.5, "32", -1)]
    message = r"2 row\(s\) have threads outside the learned range, 1 to 8"
    with pytest.warns(UserWarning, match=message):
        predicted = runs_model.predict(rows)
    assert predicted[0] == predicted[1] == predicted[2]
    with pytest.warns(UserWarning, match=message):
        lower, upper = runs_model.predict_interval(rows, 0.8)
    assert (lower == -np.inf).tolist() == (upper == np.inf).tolist() == [False, False, True, True]


def test_the_command_reports_a_number_outside_the_range(runs_model, tmp_path):
    runs_model.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text("codec,threads,audio,host\nav1,32,false,a\n")
    paths = [str(tmp_path / name) for name in ("model.json", "rows.csv")]
    result = CliRunner().invoke(main, ["predict", *paths, "--interval", "0.8", "--json"])
    assert list(json.loads(result.stdout)["upper"].values()) == [[None]]
    assert result.stderr.count("threads outside the learned range") == 1


def test_frames_match_by_name_and_arrays_by_position(runs_model):
    frame, seconds = create_runs()
    reordered = frame.iloc[:, ::-1]
    polars_frame = pl.DataFrame(frame.to_dict("list"))
    for rows in (reordered, reordered.to_dict("records"), frame.to_numpy(), polars_frame):
        assert runs_model.predict(rows) == pytest.approx(seconds.to_numpy(), abs=1e-3)


def test_rows_with_nan_among_mixed_columns_are_left_out():
    frame, seconds = create_runs()
    frame["threads"] = frame.threads.mask(frame.index % 17 == 0)
    assert wl.fit(frame, seconds).rows == len(frame) - 5


def test_outputs_whose_variance_underflows_are_refused():
    frame, seconds = create_runs()
    with pytest.raises(wl.InputError, match=r"differ by only 2\.5e-199"):
        wl.fit(frame, seconds * 1e-200)


def test_renaming_and_reordering_levels_changes_no_prediction():
    rng = np.random.default_rng(1)
    codes = rng.integers(4, size=(120, 4))
    fitness = np.tanh(rng.normal(size=(4, 4))[range(4), codes].sum(1)) + rng.normal(0, 0.1, 120)
    first, second = (
        wl.fit(letters[codes], fitness).predict(letters[codes[:, ::-1]])
        for letters in (np.array([*"ACGT"]), np.array(["zz", "b", "y", "a"]))
    )
    assert first == pytest.approx(second, abs=1e-5)


@pytest.mark.parametrize("alphabet", ["AT", "ACGT"])
def test_a_column_of_sequences_has_a_variable_for_each_site(alphabet):
    sequences = ["".join(letters) for letters in product(alphabet, repeat=3)]
    fitness = [1 + 0.5 * (sequence[1] == "T") for sequence in sequences]
    frame = pd.DataFrame({"gene": sequences})
    for rows in (sequences, frame):
        model = wl.fit(rows, fitness)
        assert model.n == 3
        assert model.predict(rows) == pytest.approx(fitness, abs=1e-3)
    with pytest.raises(wl.InputError, match="length"):
        model.predict(pd.DataFrame({"gene": ["AATT"]}))


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_one_variable(drop_first):
    frame, seconds = create_runs()
    dummies = pd.get_dummies(frame.astype({"threads": str}), drop_first=drop_first, dtype=int)
    dummies = dummies.sample(frac=1, axis=1, random_state=0)
    model = wl.fit(dummies, seconds)
    effects = wl.analysis.compute_effects(model)
    assert set(model.levels) == {"codec", "threads", "audio", "host"}
    assert effects["codec"].get_effect("codec_h264", "codec_vp9") == pytest.approx(3, abs=1e-3)
    assert effects["host"].total_share < 1e-9
    with pytest.raises(wl.InputError, match="one of codec"):
        model.predict(dummies.assign(codec_h264=1, codec_vp9=1))


def test_a_one_factor_at_a_time_design_stays_boolean():
    assert isinstance(wl.fit(np.eye(20), np.arange(20.0)), wl.Model)


def test_a_relabeled_column_is_ignored_with_a_note():
    frame, seconds = create_runs()
    frame["vendor"] = frame.codec.str.upper()
    model = wl.fit(frame, seconds)
    assert "vendor" not in model.levels
    assert any("vendor from codec" in note for note in model.notes)
    assert model.predict(frame.to_numpy()) == pytest.approx(seconds.to_numpy(), abs=1e-3)


def test_a_pair_of_levels_that_never_occurs_counts_as_impossible():
    codes = np.random.default_rng(0).integers(3, size=(400, 6))
    codes = codes[(codes[:, 0] != 2) | (codes[:, 1] != 0)]
    model = wl.fit(codes, codes.sum(axis=1))
    assert model.format_forbidden() == ["x0=2,x1=0"]


def test_the_anova_of_a_table_adds_up_to_it():
    table = np.random.default_rng(0).normal(size=(3, 4, 2))
    anova = create_anova(["abc", "abcd", "ab"], lambda codes: table[*codes.T])
    components = {
        term: each for order in (1, 2, 3) for term, each in anova.compute_components(order).items()
    }
    total = anova.mean + sum(
        np.expand_dims(each.deviations, tuple({0, 1, 2} - set(term)))
        for term, each in components.items()
    )
    assert total == pytest.approx(table)
    assert sum(each.share for each in components.values()) == pytest.approx(1)
    assert components[1,].total_share == pytest.approx(table.var(axis=1).mean() / table.var())


def test_forbidden_combinations_do_not_reach_the_effects():
    def evaluate(codes):
        is_forbidden = (codes[:, 0] == codes[:, 1]) & (codes[:, 0] < 2)
        return np.where(is_forbidden, 1e6, codes[:, 0] + 10.0 * codes[:, 1])

    anova = create_anova(["abc"] * 3, evaluate, [{0: "a", 1: "a"}, {0: "b", 1: "b"}])
    assert anova.compute_components(1)[0,].deviations == pytest.approx([-1, 0, 1])
    interaction = anova.compute_components(2)[0, 1]
    assert interaction.total_share < 1e-12
    assert np.argwhere(np.isnan(interaction.deviations)).tolist() == [[0, 0], [1, 1]]


def test_sampling_finds_the_interaction_among_many_variables():
    def evaluate(codes):
        return codes[:, 3] + 4.0 * (codes[:, 7] == codes[:, 21])

    anova = create_anova(["ACGT"] * 30, evaluate)
    pairs = anova.compute_components(2)
    assert anova.compute_components(1)[3,].deviations == pytest.approx([-1.5, -0.5, 0.5, 1.5])
    # The variances are 1.25 and 3. Their sum is estimated from 4,096 rows, to about 2%.
    assert pairs.pop((7, 21)).share == pytest.approx(3 / 4.25, rel=0.1)
    assert not any(each.total_share for each in pairs.values())


@pytest.mark.parametrize("values", [(0, 1), (1, -1)])
def test_boolean_targets_keep_their_encoding_and_have_a_confidence(values, tmp_path):
    frame, seconds = create_runs()
    labels = np.where(seconds > 12, *values)
    wl.fit(frame, labels).save(tmp_path / "m.json")
    model = wl.load(tmp_path / "m.json")
    assert (model.predict(frame) == labels).mean() > 0.95
    assert model.confidence(frame).mean() > 0.7


def test_a_saved_model_predicts_the_same(runs_model, tmp_path):
    frame, _ = create_runs()
    runs_model.save(tmp_path / "m.json")
    model = wl.load(tmp_path / "m.json")
    assert model.levels == runs_model.levels
    assert model.predict(frame) == pytest.approx(runs_model.predict(frame), abs=1e-6)
    assert repr(model) == repr(runs_model)


def test_the_commands_take_a_table_to_a_report(tmp_path, monkeypatch):
    def run_command(line, exit_code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    frame, seconds = create_runs()
    frame = frame.replace({"vp9": "=<b>$x$"})
    frame.assign(seconds=seconds).to_csv("runs.csv", index=False)
    assert "ordered levels 1, 2, 4, 8" in run_command("fit runs.csv --target seconds -o m.json")
    assert "-14" in run_command("show m.json")
    assert '"\'=<b>$x$"' in run_command("show m.json --csv")
    effects = json.loads(run_command("show m.json --json"))["outputs"][0]["effects"]
    assert effects[0]["inputs"] == ["threads"]
    predictions = list(map(float, run_command("predict m.json runs.csv").split()[1:]))
    assert predictions == pytest.approx(seconds.tolist(), abs=1e-3)
    run_command("report m.json -o m.html")
    page = (tmp_path / "m.html").read_text()
    assert "Level effects" in page
    assert "95% interval" in page
    assert "=<b>" not in page
    assert "categorical" in run_command("export m.json m.v", exit_code=2)
    frame.replace({"av1": "hevc"}).to_csv("new.csv", index=False)
    assert "line 26: codec" in run_command("predict m.json new.csv", exit_code=2)
