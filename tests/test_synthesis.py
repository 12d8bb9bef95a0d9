"""Synthesized models against the circuits and functions that they learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import walshlearn as wl
from tests.equation_interpreter import run_equations
from tests.support import (
    ROOT,
    RecordingOracle,
    enumerate_inputs,
    get_shared_path,
    sample_inputs,
    sample_mixed_inputs,
)
from walshlearn import families
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.core.ports import generate_names
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import DONT_CARE
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.threshold import Threshold
from walshlearn.model.equations import format_formula

SEEDED_SETTINGS = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def build_circuit(input_count, add_logic):
    """Return the circuit whose outputs `add_logic(builder, inputs)` gives, over shuffled inputs."""
    builder = AigBuilder(input_count)
    outputs = add_logic(
        builder, np.random.default_rng(input_count).permutation(builder.input_literals).tolist()
    )
    return builder.build_circuit(
        generate_names("x", input_count), generate_names("y", len(outputs)), outputs
    )


def build_random_circuit(seed, input_count=9):
    rng = np.random.default_rng(seed)

    def add_logic(builder, literals):
        for _ in range(rng.integers(1, 40)):
            add_gate = rng.choice(
                [builder.add_conjunction, builder.add_disjunction, builder.add_parity],
                p=[0.4, 0.4, 0.2],
            )
            literals.append(
                add_gate((rng.choice(literals[-12:], 2) ^ rng.integers(2, size=2)).tolist())
            )
        return literals[-1:]

    return build_circuit(input_count, add_logic)


def add_adder(builder, inputs):
    carry = 0
    sums = []
    for a, b in zip(inputs[::2], inputs[1::2], strict=True):
        sums.append(builder.add_parity([a, b, carry]))
        carry = builder.add_mux(builder.add_parity([a, b]), carry, a)
    return [*sums, carry]


def add_priority_chain(builder, inputs):
    result = inputs[0]
    for index, literal in enumerate(inputs[1:]):
        result = (builder.add_or if index % 2 else builder.add_and)(literal, result)
    return [result]


def add_selector(builder, inputs):
    data = inputs[5:]
    for select in inputs[:5]:
        data = [builder.add_mux(select, b, a) for a, b in zip(data[::2], data[1::2], strict=True)]
    return data


def add_rare_exception(builder, inputs):
    """The last input matters once in 2^24, and only the first output shows where."""
    cube = builder.add_conjunction(literal ^ index % 2 for index, literal in enumerate(inputs[:12]))
    rare_cube = builder.add_conjunction(
        [cube, *(k ^ index % 2 for index, k in enumerate(inputs[12:25]))]
    )
    return [cube, builder.add_parity([inputs[30], rare_cube])]


@SEEDED_SETTINGS
@given(st.integers(0, 10**6), st.booleans())
def test_sifting_and_emission_preserve_a_bdds_function(seed, skip_optimization):
    x = enumerate_inputs(9)
    table = build_random_circuit(seed)(x)[:, 0]
    unsifted = QuasiReducedBdd.from_truth_table(9, np.arange(9), table)
    for bdd in (unsifted, unsifted.reorder_by_sifting()):
        builder = AigBuilder(9)
        builder.skip_optimization = skip_optimization
        circuit = builder.build_circuit("abcdefghi", "y", [bdd.emit_nodes(builder)])
        assert np.array_equal(bdd(BitMatrix.from_array(x)).get_column(0), table)
        assert np.array_equal(circuit(x)[:, 0], table)


@SEEDED_SETTINGS
@given(st.integers(0, 10**6))
def test_boundary_cubes_lie_on_the_boundary(seed):
    oracle = build_random_circuit(seed)
    bdd = QuasiReducedBdd.from_truth_table(
        9, np.arange(9), oracle(enumerate_inputs(9))[:, 0]
    ).reorder_by_sifting()
    for row in bdd.sample_boundary(np.random.default_rng(seed), 8):
        neighbors = (row == 1) ^ np.eye(9, dtype=bool)[row == DONT_CARE]
        assert (oracle(neighbors) != oracle([row == 1])).any() == bool(len(bdd.support))


def test_sifting_interleaves_an_adder():
    table = build_circuit(14, add_adder)(enumerate_inputs(14))[:, -1]
    assert (
        QuasiReducedBdd.from_truth_table(14, np.arange(14), table).reorder_by_sifting().width <= 4
    )


@SEEDED_SETTINGS
@given(st.lists(st.integers(-300, 300), max_size=8), st.integers(-700, 700))
def test_emitted_gates_compute_the_threshold_function(weights, threshold):
    parities = Parities.from_terms(6, [sorted({k % 6, k * k % 5}) for k in range(len(weights))])
    function = Threshold(parities, np.array(weights, int), threshold)
    builder = AigBuilder(6)
    x = enumerate_inputs(6)
    circuit = builder.build_circuit("abcdef", "y", [function.emit_nodes(builder)])
    assert np.array_equal(circuit(x)[:, 0], function(BitMatrix.from_array(x)))


@SEEDED_SETTINGS
@given(st.integers(0, 10**6))
def test_a_formula_is_equivalent_to_its_gates(seed):
    oracle = build_random_circuit(seed)
    x = enumerate_inputs(9)
    if text := format_formula(CircuitPredictor(oracle, 0, "")):
        for row, outputs in zip(x[::13], oracle(x[::13]), strict=True):
            inputs = zip(oracle.input_names, (row * 1).tolist(), strict=True)
            assert run_equations(f"y = {text}", inputs)["y"] == outputs[0]


@pytest.mark.parametrize(
    ("input_count", "add_logic"),
    [(48, add_adder), (101, add_priority_chain), (37, add_selector), (40, add_rare_exception)],
)
def test_circuits_are_learned_exactly(input_count, add_logic):
    oracle = build_circuit(input_count, add_logic)
    model = wl.learn(oracle)
    assert wl.check(model, oracle, budget=1000).verdict == "proven equal"
    assert not model.exact
    assert "not proven" in repr(model)


@pytest.mark.parametrize(
    ("oracle", "form"),
    [
        (families.dnf(40, [4] * 16), "cubes"),
        (families.dnf(200, [2, 3, 6, 7, 8, 9, 10, 11]), "cubes"),
        (families.decision_tree(41, 5), "cubes"),
        (families.majority(101), "threshold"),
        (families.xor_formula(), "table of parities"),
    ],
)
def test_functions_are_learned_in_the_expected_form(oracle, form):
    model = wl.learn(oracle)
    x = sample_mixed_inputs(100_000, oracle.n)
    assert model.outputs[0].predictor.form == form
    assert np.array_equal(model.predict(x), oracle(x))
    assert 0.999 < model.confidence(x[:100]).min() < 1


def test_a_function_that_needs_a_bdd_is_learned():
    target = build_circuit(32, add_adder)
    x = sample_mixed_inputs(20_000, 32)
    model = wl.learn(lambda x: target(x)[:, -1], 32)
    assert np.array_equal(model.predict(x), target(x)[:, -1])


def test_uneven_weights_are_rounded_to_ones_that_fit():
    weights = np.resize([3, -1, 2, 1, -2], 60)
    x = sample_mixed_inputs(50_000, 60)
    model = wl.learn(lambda x: x @ weights > 17, 60)
    assert np.array_equal(model.predict(x), x @ weights > 17)
    assert model.outputs[0].predictor.cone.gate_count < 60 * 12


def test_a_refined_output_keeps_a_guaranteed_spectrum():
    oracle = families.dnf(40, [3, 3, 4])
    spectrum = wl.learn(oracle, theta=0.05).spectrum
    assert spectrum.stats.guaranteed
    assert {
        term for term, value in oracle.spectrum.items() if abs(value) >= 0.05
    } <= spectrum.keys()


@pytest.mark.slow
def test_an_unlearnable_output_is_reported_and_affects_no_other():
    table = np.random.default_rng(0).random(2**22) < 0.5
    tree = families.decision_tree(30, 3)
    oracle = RecordingOracle(
        lambda x: np.column_stack([tree(x), table[x[:, :22] @ 2 ** np.arange(22)]])
    )
    model = wl.learn(oracle, 30, budget=20_000)
    x = sample_inputs(5000, 30)
    assert [output.known_wrong for output in model.outputs] == [False, True]
    assert "known errors: y1." in repr(model)
    assert np.array_equal(model[0].predict(x), tree(x))
    assert model[1].error.upper > 0.45


def test_an_interrupted_refinement_keeps_its_hypothesis():
    target = families.dnf(40, [4] * 16)
    x = sample_inputs(5000, 40)

    def query_until_interrupt(x):
        if sum(map(len, oracle.batches)) > 28_000:
            raise KeyboardInterrupt
        return target(x)

    oracle = RecordingOracle(query_until_interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        wl.learn(oracle, 40)
    assert np.array_equal(caught.value.model.predict(x), target(x))


def test_the_summary_gives_inputs_form_and_formula():
    model = wl.learn(wl.read_circuit(ROOT / "examples/boiler.blif"))
    lines = repr(model["tank_valve"]).splitlines()
    assert lines[-4:-2] == ["Form: decision diagram, 1 gate.", "Depends on: tank_cold, tank_timer."]
    assert lines[-1] == "tank_valve = tank_cold & tank_timer"


def test_a_real_controller_is_learned_on_a_small_budget():
    oracle = wl.read_circuit(get_shared_path("circuits/controllers/i2c.aig"))
    model = wl.learn(oracle, budget=100_000)
    x = sample_inputs(100_000, oracle.n)
    assert (model.predict(x) != oracle(x)).any(axis=1).mean() < 0.001


@pytest.mark.parametrize("seed", [0, 1])
def test_a_threshold_of_uneven_weights_is_recognized(seed):
    weights = np.random.default_rng(0).integers(1, 20, 60)
    x = sample_mixed_inputs(20_000, 60)
    model = wl.learn(lambda x: x @ weights > weights.sum() / 2, 60, budget=20_000, seed=seed)
    assert np.array_equal(model.predict(x), x @ weights > weights.sum() / 2)
