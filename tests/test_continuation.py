"""Continuing from a model, and learning from the user's examples."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.support import RecordingOracle, sample_inputs
from walshlearn.cli import main

INPUT_COUNT = 26
NAMES = [f"in_{index}" for index in range(INPUT_COUNT)]
PORTS = {"names": NAMES, "output_names": ["ready", "select"]}
ADDRESS = sample_inputs(1, INPUT_COUNT, seed=4)
DECODED_COUNT = 22
# Random inputs, the address, and each neighbor of the address.
TESTS = np.vstack(
    [sample_inputs(2000, INPUT_COUNT), ADDRESS, ADDRESS ^ np.eye(INPUT_COUNT, dtype=bool)]
)


def decode(x):
    select = (x == ADDRESS)[:, :DECODED_COUNT].all(axis=1)
    return np.column_stack([x[:, 0] & x[:, 1] | x[:, 25], select])


decode.n = INPUT_COUNT


@pytest.fixture(scope="module")
def first_model():
    model = wl.learn(decode, budget=600, **PORTS)
    assert model.outputs[1].never_changed
    return model


@pytest.mark.parametrize("query_cost", ["high", "low"])
def test_one_example_teaches_a_rare_output(first_model, query_cost):
    box = RecordingOracle(decode)
    model = wl.learn(
        box, initial_model=first_model, examples=ADDRESS, budget=1500, query_cost=query_cost
    )
    assert np.array_equal(model.predict(TESTS), decode(TESTS))
    assert (model.input_names, model.output_names) == (tuple(NAMES), ("ready", "select"))
    assert model.queries == len(box.rows) <= 1500
    assert (box.rows[:200] == ADDRESS).all(axis=1).any()


def test_examples_need_no_model_and_match_columns_by_name():
    examples = pd.DataFrame(ADDRESS.astype(int), columns=NAMES)[NAMES[::-1]]
    model = wl.learn(decode, examples=examples, budget=1500, **PORTS)
    assert np.array_equal(model.predict(TESTS), decode(TESTS))


def test_an_example_that_was_not_learned_is_a_known_error():
    model = wl.learn(decode, examples=ADDRESS, budget=300, refine=False)
    assert model.outputs[1].known_wrong


def test_logic_survives_a_small_budget_and_permuted_ports(first_model):
    learned = wl.learn(decode, initial_model=first_model, examples=ADDRESS, budget=1500)
    order = np.random.default_rng(0).permutation(INPUT_COUNT)
    model = wl.learn(
        lambda x: np.where(decode(x[:, order.argsort()])[:, ::-1], 1, -1),
        initial_model=learned,
        names=[NAMES[index] for index in order],
        output_names=["select", "ready"],
        examples=ADDRESS,
        budget=40,
    )
    assert np.array_equal(model.predict(TESTS[:, order]) == 1, decode(TESTS)[:, ::-1])
    assert 0 < model.error.tests < 40


def test_a_model_of_another_box_is_corrected(first_model):
    def compute_other(x):
        return np.column_stack([x[:, 3] ^ x[:, 4], x[:, 5] & ~x[:, 6]])

    model = wl.learn(compute_other, initial_model=first_model, budget=1000)
    assert np.array_equal(model.predict(TESTS), compute_other(TESTS))
    unfinished = wl.learn(compute_other, initial_model=first_model, budget=20)
    assert unfinished.error.upper >= np.mean(unfinished.predict(TESTS) != compute_other(TESTS))


def test_words_stay_words_beside_a_corrected_output(tmp_path):
    def add_words(x):
        total = (x[:, :24].reshape(-1, 2, 12) @ (1 << np.arange(12))).sum(axis=1)
        return np.column_stack([total[:, None] >> np.arange(13) & 1, decode(x)[:, 1]])

    first = wl.learn(add_words, INPUT_COUNT, budget=2000)
    wl.learn(add_words, initial_model=first, examples=ADDRESS, budget=700).save(tmp_path / "m")
    model = wl.load(tmp_path / "m")
    assert np.array_equal(model.predict(TESTS), add_words(TESTS))
    assert [output.predictor.form for output in model.outputs[:13]] == ["equation"] * 13


def test_a_rare_exception_to_large_logic_is_patched():
    def compute_parity(x):
        return (x[:, ::2].sum(axis=1) % 2 == 1) ^ (x[:, 1] & x[:, 3])

    def compute_exception(x):
        is_selected = (x == ADDRESS)[:, :14].all(axis=1)
        return np.where(is_selected, ~compute_parity(ADDRESS), compute_parity(x))

    first = wl.learn(compute_parity, INPUT_COUNT, budget=3000)
    model = wl.learn(compute_exception, initial_model=first, examples=ADDRESS, budget=2000)
    x = np.vstack([TESTS, np.where(np.arange(INPUT_COUNT) < 14, ADDRESS, TESTS)])
    assert np.array_equal(model.predict(x), compute_exception(x))


def test_real_terms_are_kept_and_new_ones_added():
    polynomial = wl.families.sparse_polynomial(30, 12, seed=1)
    first = wl.learn(polynomial, 30, budget=20_000)
    x = sample_inputs(200, 30)
    kept = wl.learn(polynomial, initial_model=first, budget=30)
    assert np.allclose(kept.predict(x), polynomial(x))

    def add_input(x):
        return polynomial(x) + 0.5 * x[:, 7]

    assert np.allclose(
        wl.learn(add_input, initial_model=first, budget=300).predict(x), add_input(x)
    )


def test_queries_and_tests_are_fresh_and_forbidden_inputs_stay_forbidden(tmp_path):
    boxes = [RecordingOracle(decode), RecordingOracle(decode)]
    first = wl.learn(boxes[0], INPUT_COUNT, budget=300, forbid=[{0: 1, 25: 1}])
    wl.learn(boxes[1], initial_model=first, budget=300)
    assert not (boxes[1].rows[:, 0] & boxes[1].rows[:, 25]).any()
    earlier, later = ({row.tobytes() for row in box.rows} for box in boxes)
    assert len(earlier & later) < 30


def test_a_journal_replays_only_the_same_continuation(first_model, tmp_path):
    def run(**options):
        box = RecordingOracle(decode)
        return wl.learn(box, INPUT_COUNT, budget=300, journal=tmp_path / "j", **options)

    run(initial_model=first_model)
    assert run(initial_model=first_model).resume_counts[0] > 250
    assert run(initial_model=first_model, examples=ADDRESS).error.tests > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 27}, "initial_model does not fit the box: the model has 26 inputs"),
        ({"output_names": ["alarm", "fan"]}, "initial_model does not fit the box"),
        ({"box": lambda x: x[:, :3]}, r"initial_model has 2 output\(s\), but the box has 3"),
        ({"initial_model": "model.json"}, "initial_model must be a model .* not a str"),
        ({"examples": ADDRESS[:, :5]}, r"examples must have shape \(rows, 26\)"),
        ({"examples": TESTS}, "budget is 100, but must exceed the 2,027 rows"),
        ({"examples": ADDRESS, "forbid": [{0: int(ADDRESS[0, 0])}]}, "row 1 is forbidden"),
    ],
)
def test_invalid_arguments_are_named(first_model, options, message):
    defaults = {"box": lambda x: decode(x), "initial_model": first_model, "budget": 100}
    with pytest.raises(wl.InputError, match=message):
        wl.learn(**defaults | options)


def test_messages_give_a_command_that_continues(first_model, tmp_path, monkeypatch):
    def run_command(command, exit_code=0):
        result = CliRunner().invoke(main, shlex.split(command)[1:])
        assert result.exit_code == exit_code, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    first_model.save("it's a model.json")
    (tmp_path / "my box.py").write_text("from tests.test_continuation import decode\n")
    (tmp_path / "ROWS").write_text(" ".join(map(str, ADDRESS[0].astype(int))))
    check = """walshlearn check "it's a model.json" 'my box.py:decode' --batch-size 99"""
    hint = run_command(f"{check} --budget 50").splitlines()[-1]
    command = run_command(f"{check} --vectors ROWS", exit_code=1).splitlines()[-1]
    assert command == hint
    assert json.loads(run_command(f"{check} --vectors ROWS --json", 1))["next_command"] in command
    assert "--batch-size 99" in command
    bits = "".join(map(str, ADDRESS[0].astype(int)))
    for examples in ("ROWS", bits):
        run_command(f"{command.replace('ROWS', examples)} --budget 1500 --no-journal")
        assert np.array_equal(wl.load("it's a model.continued.json").predict(TESTS), decode(TESTS))
    output = run_command("walshlearn learn 'my box.py:decode' --budget 99 --no-refine -o m.json")
    assert "--no-refine --initial-model m.json --examples ROWS -o m.continued.json" in output
