"""`explain_rows`, and the indices that it shares with `explain`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import binom

import walshlearn as wl
from benchmarks.intervals import compute_efficient_indices, compute_exact_indices, create_oracle
from tests.support import enumerate_inputs
from walshlearn.attribution.coalitions import CoalitionWeighting, sample_nested_pairs

EFFICIENT_INDICES = ["k-SII", "FSII", "STII"]


def predict_two_outputs(x):
    products = x[:, 0] * x[:, 1] * x[:, 2]
    return np.column_stack([np.tanh(x).sum(axis=1) + products, np.sin(x[:, 1:].mean(axis=1))])


def sample_rows(feature_count, row_count=4, background_count=3):
    cells = np.random.default_rng(0).normal(size=(row_count + background_count, feature_count))
    return cells[:row_count], cells[row_count:]


def compute_table(predict, row, background):
    """Return the outputs of all coalitions, of shape (2 ** features, outputs)."""
    masks = enumerate_inputs(len(row))
    return np.mean([predict(np.where(masks, row, each)) for each in background], axis=0)


def compute_shapley_values(predict, rows, background):
    tables = [compute_table(predict, row, background).T for row in rows]
    values = [
        [list(compute_exact_indices(column, "shapley", 1).values()) for column in table]
        for table in tables
    ]
    return np.transpose(values, (0, 2, 1))


def test_enumeration_gives_exact_values_in_the_shapes_of_shap():
    rows, background = sample_rows(5)
    result = wl.explain_rows(predict_two_outputs, rows, background)
    expected = compute_shapley_values(predict_two_outputs, rows, background)
    assert result.values == pytest.approx(expected, abs=1e-12)
    assert result.standard_errors.shape == (4, 5, 2)
    assert not result.standard_errors.any()
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(
        predict_two_outputs(rows)
    )
    assert result.importance == pytest.approx(np.abs(expected).mean(axis=0))
    single = wl.explain_rows(lambda x: predict_two_outputs(x)[:, 1], rows, background)
    assert single.values == pytest.approx(expected[..., 1])
    assert single.base_values.shape == (4,)


def test_a_sample_stays_in_budget_and_its_intervals_cover():
    rows, background = sample_rows(11, row_count=8)
    call_sizes = []

    def predict(x):
        call_sizes.append(len(x))
        return predict_two_outputs(x)

    result = wl.explain_rows(predict, rows, background, budget=200, batch_size=1000)
    assert max(call_sizes) <= 1000
    assert sum(call_sizes) <= 200 * len(rows) * len(background)
    expected = compute_shapley_values(predict_two_outputs, rows, background)
    assert np.sum((result.values - expected) ** 2) < 1e-3 * np.sum(expected**2)
    coverage = np.mean(np.abs(result.values - expected) <= 1.96 * result.standard_errors)
    trial_count = 4 * len(rows)  # The 22 errors of a row are correlated.
    assert coverage >= binom.ppf(0.01, trial_count, 0.95) / trial_count


@pytest.mark.parametrize("index", EFFICIENT_INDICES)
@pytest.mark.parametrize(("n", "order"), [(1, 1), (2, 2), (6, 1), (6, 2), (7, 3), (7, 5), (6, 6)])
def test_efficient_indices_equal_their_mobius_forms(index, n, order):
    rng = np.random.default_rng(n)
    table = rng.normal(size=2**n)
    expected = {}
    for size in range(1, order + 1):
        expected |= compute_efficient_indices(table, index, order, size)
    values = wl.explain(create_oracle(table, 0, rng), n, index=index.lower(), order=order)
    assert values.index == index
    assert dict(values) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("index", EFFICIENT_INDICES)
def test_sampled_efficient_indices_are_accurate_and_add_up(index):
    rows, background = sample_rows(10, row_count=1)
    result = wl.explain_rows(predict_two_outputs, rows, background, None, index, 3, 400)
    table = compute_table(predict_two_outputs, rows[0], background)[:, 1]
    values = result.get_explanation(0, output=1)
    assert sum(values.values()) == pytest.approx(table[-1] - table[0])
    for size in (1, 2, 3):
        for term, expected in compute_efficient_indices(table, index, 3, size).items():
            assert values[term] == pytest.approx(expected, abs=0.01 * np.ptp(table))
            assert abs(values[term] - expected) <= 3 * values.standard_errors[term] + 1e-9


@pytest.mark.parametrize("index", ["shapley", "banzhaf", *EFFICIENT_INDICES])
def test_features_that_equal_the_background_cost_nothing(index):
    rows = np.zeros((3, 40))
    rows[0, [0, 1, 2, 30]] = [1, 2, 3, 4]
    rows[1, 7] = 1
    result = wl.explain_rows(predict_two_outputs, rows, 0.0, index=index, order=2)
    assert result.coalition_counts.tolist() == [16, 2, 1]
    columns = [0, 1, 2, 30, 31]

    def predict_selected(masks):
        x = np.zeros((len(masks), 40))
        x[:, columns] = masks * rows[0, columns]
        return predict_two_outputs(x)[:, 0]

    values = result.get_explanation(0, 0)
    for term, expected in wl.explain(predict_selected, 5, index=index, order=2).items():
        assert values[tuple(columns[each] for each in term)] == pytest.approx(expected, abs=1e-12)
    assert not result.set_values[2].any()


def test_max_error_spends_more_on_harder_rows():
    weights = np.linspace(0.2, 1, 20)
    rows = np.array([[0.01] * 20, [0.6] * 20])

    def predict(x):
        return np.sin(x @ weights)

    result = wl.explain_rows(predict, rows, 0.0, max_error=0.02, budget=4096)
    assert result.standard_errors.max() <= 0.02
    assert result.coalition_counts[0] < result.coalition_counts[1] < 4096
    assert not result.notes
    unmet = wl.explain_rows(predict, rows, 0.0, max_error=1e-9, budget=100)
    assert unmet.notes == ("2 rows have a standard error over max_error: raise budget",)


def test_each_nested_prefix_follows_its_allocation():
    weighting = CoalitionWeighting("shapley", 12)
    counts = np.zeros(7)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        coalitions, [(length, allocation), _] = sample_nested_pairs(rng, weighting, [30, 120])
        assert not coalitions[0].any()
        counts += np.bincount(coalitions[:length].sum(axis=1), minlength=7)
    # A count is rounded at random, so its deviation is about 0.5, and that of the mean is 0.05.
    assert counts / 100 == pytest.approx(allocation, abs=0.25)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_types_and_groups_act_as_one(library):
    module = pytest.importorskip(library)
    frame = module.DataFrame(
        {"age": [30, 50, 70], "town": ["a", "b", "b"], "x": [1.5, 2, 3], "y": [2.0, 0, 1]}
    )
    if library == "pandas":
        frame = frame.astype({"town": "category", "age": "int16"})
    else:
        frame = frame.cast({"town": module.Categorical, "age": module.Int16})

    def predict(rows):
        assert list(rows.dtypes) == list(frame.dtypes)
        return rows["age"] + 100.0 * (rows["town"] == "a") + rows["x"] * rows["y"]

    result = wl.explain_rows(predict, frame[:2], frame[2:], {"position": ["x", 3]})
    assert result.feature_names == ("position", "age", "town")
    assert result.values == pytest.approx(np.array([[0, -40, 100], [-3, -20, 0]]))
    assert result.data[0, 1:].tolist() == [30, "a"]


def test_a_scalar_background_keeps_the_float_type_and_replies_may_be_objects():
    def predict(x):
        assert x.dtype == np.float32
        return x.sum(axis=1).astype(object)

    rows = np.array([[1, 2]], np.float32)
    assert wl.explain_rows(predict, rows, 0).values == pytest.approx(rows)


def test_an_executor_and_a_small_batch_size_change_nothing():
    rows, background = sample_rows(6, background_count=5)
    expected = wl.explain_rows(predict_two_outputs, rows, background).values
    with ThreadPoolExecutor(2) as executor:
        result = wl.explain_rows(
            predict_two_outputs, rows, background, batch_size=3, executor=executor, progress=True
        )
    assert result.values == pytest.approx(expected)


def test_a_failure_keeps_the_finished_rows():
    rows, _ = sample_rows(13, row_count=3)
    rows[2, 0] = np.nan
    with pytest.raises(wl.BoxError, match="nan while explaining row 2") as exception_info:
        wl.explain_rows(lambda x: x.sum(axis=1), rows, 0.0)
    result = exception_info.value.model
    assert result.values[:2] == pytest.approx(rows[:2])
    assert np.isnan(result.values[2]).all()
    assert "1 row has no values" in repr(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predict": 3}, "predict must be a function"),
        ({"predict": lambda x: ["1"] * len(x)}, "real numbers"),
        ({"predict": lambda x: x[1:]}, "predict returned shape"),
        ({"rows": np.zeros((0, 3))}, "at least one row"),
        ({"background": np.zeros((4, 1))}, "background must be one value or rows of 3"),
        ({"background": None}, "not None"),
        ({"groups": [[0, 1], [1]]}, "'x1' twice"),
        ({"groups": [["z"]]}, "no feature is named 'z'"),
        ({"groups": [0, 0, 1]}, "list of lists"),
        ({"groups": {"a": []}}, "empty group"),
        ({"index": "SV"}, "index must be one of"),
        ({"max_error": 0}, "max_error must be a number over 0"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    defaults = {"predict": lambda x: x[:, 0], "rows": np.ones((2, 3)), "background": 0}
    with pytest.raises(wl.InputError, match=message):
        wl.explain_rows(**defaults | arguments)


@pytest.mark.parametrize("index", ["shapley", *EFFICIENT_INDICES])
def test_exports_give_shapley_values_and_add_up(index, monkeypatch):
    shap = SimpleNamespace(Explanation=lambda values, **fields: values)
    monkeypatch.setitem(sys.modules, "shap", shap)
    monkeypatch.setitem(sys.modules, "shapiq", SimpleNamespace(InteractionValues=SimpleNamespace))
    rows, background = sample_rows(5)
    expected = compute_shapley_values(predict_two_outputs, rows, background)
    for order in (3, 2):
        result = wl.explain_rows(predict_two_outputs, rows, background, index=index, order=order)
        assert result.to_shap() == pytest.approx(expected)
        totals = [each.values.sum() for each in result.to_shapiq(output=1)]
        assert totals == pytest.approx(predict_two_outputs(rows)[:, 1])
    assert result.interaction_values.sum(axis=2) == pytest.approx(expected)
    with pytest.raises(wl.InputError, match="choose one"):
        result.to_shapiq()


def test_the_interaction_plot_selects_inputs_by_their_pairs():
    def predict(x):
        return 100 * x[:, 0] + x[:, 3] * x[:, 4]

    result = wl.explain_rows(predict, np.ones((2, 5)), 0, order=2)
    for source in (result, result.get_explanation(0)):
        ax = wl.plot.interactions(source, top=2, ax=Figure().subplots())
        assert {label.get_text() for label in ax.get_yticklabels()} == {"x3", "x4"}
    with pytest.raises(wl.InputError, match="order=2"):
        wl.plot.interactions(wl.explain_rows(predict, np.ones((2, 5)), 0))
