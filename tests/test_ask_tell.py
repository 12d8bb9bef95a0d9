"""`Session`: batches, results in any order, and the journal that holds them."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import walshlearn as wl
from tests.support import enumerate_inputs, sample_inputs, sample_mixed_inputs

LEVELS = {"codec": ["vp9", "av1", "h264"], "threads": [1, 2, 4, 8], "cache": [False, True]}


def evaluate_landscape(x):
    return 2.0 * x[:, 0] + 3.0 * (x[:, 1] & x[:, 2]) - x[:, 5]


def evaluate_rules(x):
    return np.column_stack([x[:, :9].all(axis=1) | (x[:, 20] & ~x[:, 21]), x[:, 3] ^ x[:, 30]])


def run_session(session, function):
    batches = []
    while len(x := session.ask_inputs()):
        batches.append(x)
        session.tell_outputs(x, function(x))
    return batches


def count_distinct_rows(x):
    return len(set(map(tuple, x.tolist())))


def test_batches_are_full_distinct_and_allowed():
    session = wl.Session(8, budget=100, batch_size=32, forbid=[{"x0": 1, "x7": 1}])
    batches = run_session(session, evaluate_landscape)
    x = np.concatenate(batches)
    assert list(map(len, batches)) == [32, 32, 32, 4]
    assert count_distinct_rows(x) == 100
    assert not (x[:, 0] & x[:, 7]).any()
    model = session.get_model()
    assert model.queries == 100
    assert model.error.tests == 15
    assert not model.allowed([[1] * 8])[0]
    rows = enumerate_inputs(8)[:128]
    assert np.allclose(model.predict(rows), evaluate_landscape(rows))


def test_a_later_forbid_keeps_the_earlier_combinations(tmp_path):
    wl.Session(3, batch_size=8, forbid=[{0: 1}], journal=tmp_path / "j")
    rows = wl.Session(forbid=[{1: 1}], journal=tmp_path / "j").ask_inputs()
    assert sorted(rows.tolist()) == [[0, 0, 0], [0, 0, 1]]


def test_reopened_session_asks_what_a_continuous_one_does(tmp_path):
    expected = run_session(wl.Session(40, budget=1200, batch_size=400), evaluate_rules)
    wl.Session(40, budget=1200, batch_size=400, journal=tmp_path / "j")
    for batch in expected:
        x = wl.Session(journal=tmp_path / "j").ask_inputs()
        assert np.array_equal(x, batch)
        for rows in np.array_split(np.random.default_rng(0).permutation(x), 2):
            wl.Session(journal=tmp_path / "j").tell_outputs(rows, evaluate_rules(rows))
    assert wl.Session(journal=tmp_path / "j").ask_inputs().shape == (0, 40)
    assert len(wl.Session(journal=tmp_path / "j", budget=1210).ask_inputs()) == 10


def test_boolean_outputs_are_learned_where_uniform_rows_miss_a_rule():
    session = wl.Session(40, budget=3000, batch_size=500)
    run_session(session, evaluate_rules)
    x = sample_mixed_inputs(5000, 40)
    assert np.array_equal(session.get_model().predict(x), evaluate_rules(x))


def test_partial_repeated_failed_and_late_results():
    session = wl.Session(8, budget=40, batch_size=20)
    x = session.ask_inputs()
    y = evaluate_landscape(x)
    assert np.array_equal(session.ask_inputs(), x)
    session.tell_outputs(x[5:], y[5:])
    session.tell_outputs(x[5:][::-1], y[5:][::-1])
    assert np.array_equal(session.ask_inputs(), x[:5])
    session.tell_outputs(x[:6], [None] * 6)
    status = session.get_status()
    assert (status.measured, status.failed, status.outstanding) == (15, 5, 0)
    assert count_distinct_rows(np.concatenate([x, session.ask_inputs()])) == 40
    session.tell_outputs(x[:6], y[:6] + 0.5)
    status = session.get_status()
    assert (status.measured, status.failed, status.outstanding) == (21, 0, 20)


def test_partial_rows_complete_each_other():
    session = wl.Session(4, batch_size=2)
    x = session.ask_inputs()
    session.tell_outputs(x, [np.nan, np.nan])
    session.tell_outputs(x, pd.DataFrame({"a": [1.5, 2.5], "b": [None, 4.0]}))
    session.tell_outputs(x[:1], pd.DataFrame({"b": [3.0], "a": [np.nan], "note": ["late"]}))
    assert sorted(session.get_results()[1].tolist()) == [[1.5, 3.0], [2.5, 4.0]]
    assert session.get_model().output_names == ("a", "b")


def test_unasked_rows_are_examples_but_no_tests():
    session = wl.Session(8, budget=10, batch_size=10)
    examples = enumerate_inputs(8)[::3]
    session.tell_outputs(examples, evaluate_landscape(examples))
    assert session.get_model().error.tests == 0
    (x,) = run_session(session, evaluate_landscape)
    assert count_distinct_rows(np.concatenate([examples, x])) == len(examples) + 10
    assert session.get_model().error.tests == 10
    assert np.bincount(session.get_results()[2]).tolist() == [len(examples), 10]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0, 0, 0], [0, 2, 0]], [1, 2], "x1 must be one of its levels"),
        ([[0, 0.5, 0]], [1], "x1 must be one of its levels"),
        ([[0, 0]], [1], "3 columns"),
        ([[0, 0, 0], [1, 1, 0]], [1, 2], "forbidden"),
        ([[0, 0, 0]], [1, 2], "shape"),
        ([[0, 0, 0]], [[1, 2]], r"2 output\(s\)"),
        ([[0, 0, 0]], [np.inf], "inf"),
        ([[0, 0, 0]], ["high"], "bools or real numbers"),
    ],
)
def test_wrong_results_change_nothing(tmp_path, x, y, message):
    session = wl.Session(3, batch_size=2, forbid=[{0: 1, 1: 1}], journal=tmp_path / "j")
    session.tell_outputs([[0, 0, 1]], [0.5])
    content = (tmp_path / "j").read_bytes()
    with pytest.raises(wl.InputError, match=message):
        session.tell_outputs(x, y)
    assert (tmp_path / "j").read_bytes() == content


@pytest.mark.parametrize(
    "arguments",
    [{"n": 4}, {"names": "abc"}, {"levels": ["ab"] * 3}, {"objective": "max"}, {"budget": 0}],
)
def test_other_inputs_and_invalid_settings_are_refused(tmp_path, arguments):
    x = wl.Session(3, batch_size=2, journal=tmp_path / "j").ask_inputs()
    with pytest.raises(wl.InputError):
        wl.Session(journal=tmp_path / "j", **arguments)
    assert np.array_equal(wl.Session(3, journal=tmp_path / "j").ask_inputs(), x)


def test_levels_run_out_and_later_constraints_hold(tmp_path):
    wl.Session(levels=LEVELS, batch_size=10, journal=tmp_path / "j").ask_inputs()
    session = wl.Session(forbid=[{"codec": "av1"}], journal=tmp_path / "j")
    x = np.concatenate(run_session(session, lambda x: 1 / x[:, 1].astype(float)))
    assert len(x) == count_distinct_rows(x) == 16
    assert "av1" not in x[:, 0]
    assert session.get_model().predict([["vp9", 4, True]]) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_objective_finds_the_optimum_and_states_no_error(sign):
    weights = np.random.default_rng(3).normal(size=(5, 6))

    def evaluate_sum(x):
        return weights[np.arange(5), x.view(np.int32) - ord("a")].sum(axis=1)

    objective = "maximize" if sign > 0 else "minimize"
    session = wl.Session(levels=["abcdef"] * 5, budget=96, batch_size=32, objective=objective)
    run_session(session, evaluate_sum)
    best_value = (sign * session.get_results()[1]).max()
    assert best_value == pytest.approx((sign * weights).max(axis=1).sum())
    assert session.get_model().error.tests == 0


def test_a_journal_of_learn_supplies_examples(tmp_path):
    wl.learn(evaluate_landscape, 20, budget=200, journal=tmp_path / "j")
    session = wl.Session(20, batch_size=8, journal=tmp_path / "j")
    x = sample_inputs(50, 20)
    assert np.allclose(session.get_model().predict(x), evaluate_landscape(x))
    assert wl.learn(evaluate_landscape, 20, budget=200, journal=tmp_path / "j").resume_counts[0]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE settings SET json = '{}'",
        "UPDATE requests SET count = 9",
        "UPDATE results SET dtype = 'object'",
        "UPDATE results SET points = x'f8f8'",
    ],
)
def test_corrupt_journal_is_refused(tmp_path, statement):
    session = wl.Session(levels=LEVELS, batch_size=2, journal=tmp_path / "j")
    session.tell_outputs(session.ask_inputs(), [1.5, 2.5])
    with closing(sqlite3.connect(tmp_path / "j", autocommit=True)) as database:
        database.execute(statement)
    with pytest.raises(wl.FormatError, match="corrupt"):
        wl.Session(journal=tmp_path / "j")


def test_plot_shows_the_best_value_so_far():
    ax = Figure().subplots()
    wl.plot.best_by_batch([3, np.nan, 1, 2, 0.5], [1, 1, 2, 3, 4], "minimize", ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 3], [2, 1], [3, 1], [4, 0.5]]


def test_intervals_cover_uniform_inputs_after_batches_toward_an_optimum():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=12)

    def measure(x):
        return x @ weights + rng.normal(0, 0.2, len(x))

    session = wl.Session(12, budget=160, batch_size=80, objective="maximize")
    while len(x := session.ask_inputs()):
        session.tell_outputs(x, measure(x))
    x = rng.integers(2, size=(2000, 12))
    lower, upper = session.get_model().predict_interval(x)
    values = measure(x)
    # The 80 uniform rows give the coverage a standard deviation of 0.024.
    assert np.mean((lower <= values) & (values <= upper)) > 0.95 - 3 * 0.024
