"""Files of earlier releases load without loss, and the keys of current files stay fixed."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.devices import INPUT_COUNT, evaluate_controller
from tests.support import ROOT
from walshlearn.cli import main

DATA_DIRECTORY = ROOT / "tests/data"
RELEASED_COMMITS = ["6dcd5fa", "6f19d32", "4797168"]


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def is_contained(old, new):
    """Whether `new` has every key and value of the JSON value `old`."""
    if isinstance(old, dict):
        return all(key in new and is_contained(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_contained, old, new, strict=True))
    return old == new


def read_task_hashes(path):
    with closing(sqlite3.connect(path)) as database:
        return [task for (task,) in database.execute("SELECT task FROM runs")]


@pytest.mark.parametrize("commit", RELEASED_COMMITS)
def test_released_models_predict_as_before_and_lose_nothing(commit, tmp_path):
    expected = json.loads((DATA_DIRECTORY / f"{commit}-expected.json").read_text())
    x = np.array([[bit == "1" for bit in row] for row in expected["inputs"]])
    for name, predictions in expected["predictions"].items():
        path = DATA_DIRECTORY / f"{commit}-{name}.json"
        model = wl.load(path)
        assert np.allclose(model.predict(x), predictions)
        model.save("copy.json")
        copy = json.loads((tmp_path / "copy.json").read_text())
        assert is_contained(json.loads(path.read_text()) | {"version": 2}, copy)


@pytest.mark.parametrize("commit", RELEASED_COMMITS)
def test_released_journals_are_replayed_and_keep_their_task_hash(commit):
    shutil.copy(DATA_DIRECTORY / f"{commit}.journal", "j")
    task_hashes = read_task_hashes("j")
    options = {"journal": "j", "forbid": [{1: 1, 2: 1}]}
    wl.learn(evaluate_controller, INPUT_COUNT, budget=600, **options)
    assert read_task_hashes("j") == task_hashes
    shutil.copy(DATA_DIRECTORY / f"{commit}.journal", "j")
    assert (
        wl.learn(evaluate_controller, INPUT_COUNT, budget=3000, **options).resume_counts[0] >= 500
    )


def test_the_task_hash_of_each_job_is_pinned():
    def evaluate_first_input(x):
        return x[:, 0]

    wl.find_spectrum(evaluate_first_input, 2, theta=0.5, method="prefix", m1=2, journal="j")
    wl.learn(evaluate_first_input, 2, refine=False, seed=3, journal="j")
    wl.explain(evaluate_first_input, 2, journal="j")
    wl.explain(evaluate_first_input, 2, index="banzhaf", journal="j")
    assert sorted(task[:12] for task in read_task_hashes("j")) == [
        "1b0609a129be",
        "95608709eba7",
        "a7ed3516af15",
        "e9b34a7f2820",
    ]


def test_the_keys_of_json_results_are_pinned(tmp_path):
    def run_json(command):
        return json.loads(CliRunner().invoke(main, [*command.split(), "--json"]).stdout)

    (tmp_path / "box.py").write_text("box = lambda x: x[:, 0] & x[:, 1]")
    options = "--theta 0.4 --method prefix --m1 4 --no-refine --trace trace"
    learned = run_json(f"learn box.py:box --inputs 3 {options} -o m.json")
    assert learned.keys() >= {
        *("finished", "stop_reason", "queries", "rows", "levels", "notes", "forbidden", "error"),
        *("skewed_error", "inputs", "mean_error", "outputs", "seconds", "replayed", "rechecks"),
    }
    assert learned["error"].keys() >= {"estimate", "upper", "tests", "wrong"}
    assert learned["outputs"][0]["search"].keys() == {
        *("queries", "stop_reason", "theta", "delta", "guaranteed", "noise", "has_state"),
        "extended",
    }
    assert run_json("check m.json box.py:box").keys() >= {"verdict", "tests", "input", "outputs"}
    node = json.loads((tmp_path / "trace").read_text().splitlines()[0])
    assert node.keys() == {"output", "prefix", "estimate", "passed", "retries"}


@pytest.mark.parametrize("name", ["fitted", "learned"])
def test_a_stored_categorical_model_predicts_as_it_did(name):
    expected = json.loads((DATA_DIRECTORY / "categorical/v3-expected.json").read_text())[name]
    model = wl.load(DATA_DIRECTORY / f"categorical/v3-{name}.json")
    assert model.predict(expected["x"]) == pytest.approx(expected["y"])


def test_a_stored_session_keeps_its_results_and_its_outstanding_row():
    session = wl.Session(
        journal=shutil.copy(DATA_DIRECTORY / "categorical/session.journal", "plates.journal")
    )
    assert session.get_results()[1].tolist() == [6, 8]
    assert session.get_status().failed == 1
    assert session.ask_inputs().tolist() == [["vp9", 4]]
