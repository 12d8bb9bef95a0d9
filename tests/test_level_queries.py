"""`learn` and `find_spectrum` on boxes that take levels, against the functions themselves."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import walshlearn as wl

LEVELS = {"codec": ["vp9", "av1", "h264"], "threads": [1, 2, 4, 8], "preset": list("abcde")}
ROWS = np.array(list(itertools.product(*LEVELS.values())), object)
MIXED_COUNTS = [2, 3, 4, 5, 6, 6, 4, 3, 4, 6, 5, 1, 4, 6]


def measure_seconds(x):
    speeds = np.where(x[:, 0] == "av1", 30.0, 10.0)
    return speeds / x[:, 1].astype(float) + (x[:, 2] == "c")


def create_cosines(level_counts, term_count, seed=0):
    rng = np.random.default_rng(seed)
    turns = rng.integers(level_counts, size=(term_count, len(level_counts))) / level_counts
    phases = rng.random(term_count)
    return lambda x: np.cos(2 * np.pi * (x @ turns.T + phases)).sum(axis=1)


def list_levels(level_counts):
    return [range(count) for count in level_counts]


def sample_rows(level_counts, row_count=500):
    return np.random.default_rng(9).integers(level_counts, size=(row_count, len(level_counts)))


def record_rows(function, rows):
    def box(x):
        rows.extend(map(tuple, x.tolist()))
        return function(x)

    return box


def test_small_space_is_exact_after_saving(tmp_path):
    wl.learn(measure_seconds, levels=LEVELS).save(tmp_path / "model.json")
    model = wl.load(tmp_path / "model.json")
    assert model.exact
    assert model.predict(ROWS) == pytest.approx(measure_seconds(ROWS))
    assert model.predict([["av1", 3, "a"]]) == pytest.approx((30 / 2 + 30 / 4) / 2)


def test_budget_of_one_query_a_row_enumerates_but_proves_nothing():
    model = wl.learn(measure_seconds, levels=LEVELS, budget=len(ROWS))
    assert (model.queries, model.exact) == (len(ROWS), False)
    assert model.predict(ROWS) == pytest.approx(measure_seconds(ROWS))


@pytest.mark.parametrize("level_counts", [[4] * 30, [20] * 8, MIXED_COUNTS])
def test_sparse_function_is_recovered_within_the_budget(level_counts):
    function = create_cosines(level_counts, 6)
    rows = []
    model = wl.learn(record_rows(function, rows), levels=list_levels(level_counts), budget=900)
    x = sample_rows(level_counts)
    assert model.queries == len(rows) <= 900
    assert model.predict(x) == pytest.approx(function(x), abs=1e-8)


def test_noise_is_detected_and_left_out():
    level_counts = [4] * 12
    function = create_cosines(level_counts, 3)
    rng = np.random.default_rng(0)
    model = wl.learn(
        lambda x: function(x) + rng.normal(0, 0.4, len(x)),
        levels=list_levels(level_counts),
        budget=800,
    )
    x = sample_rows(level_counts)
    assert model.noise > 0
    # Seven parameters from 500 rows leave a squared error of about 0.16 * 7 / 500 = 0.002.
    assert np.mean((model.predict(x) - function(x)) ** 2) < 0.02


def test_tables_need_no_order_of_the_levels():
    rng = np.random.default_rng(0)
    pair = rng.normal(size=(4, 4))
    triple = rng.normal(size=(4, 4, 4))

    def box(x):
        codes = np.searchsorted(list("ACGT"), x)
        return pair[codes[:, 0], codes[:, 5]] + triple[codes[:, 5], codes[:, 9], codes[:, 20]]

    model = wl.learn(
        box, levels=["".join(rng.permutation(list("ACGT"))) for _ in range(25)], budget=600
    )
    x = rng.choice(list("ACGT"), (300, 25))
    assert model.predict(x) == pytest.approx(box(x), abs=1e-8)


def test_function_that_is_not_sparse_gets_a_positive_model_within_its_bound():
    level_counts = [3, 4, 5, 3, 4, 5, 3, 4]
    effects = np.random.default_rng(0).normal(0, 0.4, (8, 5))

    def box(x):
        return np.exp(effects[np.arange(8), x].sum(axis=1))

    model = wl.learn(box, levels=list_levels(level_counts), budget=200)
    x = sample_rows(level_counts)
    assert model.predict(x).min() > 0
    assert np.mean((model.predict(x) - box(x)) ** 2) / box(x).var() < min(0.05, model.error.upper)


def test_forbidden_rows_never_reach_the_box():
    forbid = [{"x1": 2, "x2": 0}, {"x4": 5}, {"x0": 0, "x3": 0}]
    function = create_cosines(MIXED_COUNTS, 4)
    rows = []
    model = wl.learn(
        record_rows(function, rows), levels=list_levels(MIXED_COUNTS), forbid=forbid, budget=800
    )
    x = np.array(rows)
    for combination in forbid:
        assert not np.all(
            [x[:, int(key[1:])] == value for key, value in combination.items()], 0
        ).any()
    x = sample_rows(MIXED_COUNTS)
    x = x[model.allowed(x)]
    assert model.predict(x) == pytest.approx(function(x), abs=1e-8)


@pytest.mark.parametrize("low", [0, -1])
def test_several_outputs_may_be_boolean(low):
    def box(x):
        alarm = (x[:, 0] == 2) & (x[:, 3] > 0)
        return np.column_stack([np.where(alarm, 1, low), 0.5 * x[:, 1]])

    with ThreadPoolExecutor(2) as executor:
        model = wl.learn(box, levels=list_levels([3] * 15), budget=400, executor=executor)
    x = sample_rows([3] * 15)
    assert model.predict(x) == pytest.approx(box(x))
    assert model[0].error.wrong == 0


def test_state_is_detected():
    counter = itertools.count()
    model = wl.learn(
        lambda x: [next(counter) % 2 for _ in x], levels=list_levels([3] * 15), budget=2000
    )
    assert model.has_state


def test_failed_run_resumes_from_its_journal_with_the_same_levels_only(tmp_path):
    level_counts = [4] * 12
    function = create_cosines(level_counts, 2)
    options = {"levels": list_levels(level_counts), "budget": 400, "journal": tmp_path / "j"}
    rows = []

    def failing_box(x):
        if len(rows) > 150:
            raise RuntimeError("power cut")
        return record_rows(function, rows)(x)

    with pytest.raises(RuntimeError) as failure:
        wl.learn(failing_box, **options)
    assert not failure.value.model.finished
    model = wl.learn(function, **options)
    assert model.resume_counts[0] == len(rows)
    assert model.error.estimate < 1e-15
    with pytest.raises(wl.FormatError, match="other variables or levels"):
        wl.learn(function, **options | {"levels": [[0, 1, 2, 5]] * 12})
    with pytest.raises(wl.FormatError, match="other variables or levels"):
        wl.learn(function, 24, journal=tmp_path / "j")


def test_energies_are_those_of_the_analysis_of_variance_in_any_order():
    table = measure_seconds(ROWS).reshape(3, 4, 5)
    cell_means = table.mean(axis=2)
    interaction = cell_means - cell_means.mean(0) - cell_means.mean(1)[:, None] + table.mean()
    expected = {
        (): table.mean() ** 2,
        (0,): table.mean((1, 2)).var(),
        (1,): table.mean((0, 2)).var(),
        (2,): table.mean((0, 1)).var(),
        (0, 1): interaction.var(),
    }
    for levels in (LEVELS, LEVELS | {"preset": list("cadeb"), "codec": ["av1", "vp9", "h264"]}):
        spectrum = wl.find_spectrum(measure_seconds, levels=levels)
        assert dict(spectrum) == pytest.approx(expected)
        assert spectrum(ROWS) == pytest.approx(table.ravel())
    assert "codec * threads" in repr(spectrum)


def test_coefficients_of_a_cosine():
    spectrum = wl.find_spectrum(
        lambda x: np.sin(2 * np.pi * x.sum(axis=1) / 5), levels=list_levels([5] * 12)
    )
    expected = {(0,) * 12: 0, (1,) * 12: -0.5j, (4,) * 12: 0.5j}
    assert spectrum.coefficients == pytest.approx(expected)
    assert spectrum.stats.stop_reason == "the function was explained"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theta": 0.1, "method": "prefix"}, "needs Boolean inputs"),
        ({"n": 4}, "n is 4, but levels has 3"),
        ({"forbid": [{"codec": "vp8"}]}, "vp9, av1"),
        ({"box": lambda x: np.full(len(x), np.nan)}, "input codec=vp9,threads=1,preset=a"),
        ({"box": wl.Command("cat", 1), "levels": [["a\tb", "c"]]}, "must be printable"),
    ],
)
def test_errors_are_in_terms_of_levels(options, message):
    with pytest.raises(wl.InputError, match=message):
        wl.learn(**{"box": measure_seconds, "levels": LEVELS} | options)


@pytest.mark.parametrize(
    "term", [[[3], [1], 1, 0], [[0], [3], 1, 0], [[0, 1], [1], 1, 0], [[-1], [1], 1, 0]]
)
def test_corrupt_term_is_refused(tmp_path, term):
    path = tmp_path / "model.json"
    wl.learn(measure_seconds, levels=LEVELS).save(path)
    record = json.loads(path.read_text())
    record["outputs"][0]["predictor"]["terms"].append(term)
    path.write_text(json.dumps(record))
    with pytest.raises(wl.FormatError):
        wl.load(path)
