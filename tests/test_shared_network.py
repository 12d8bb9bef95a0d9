"""The shared network: its edits, its order of activation, and the circuits that it learns."""

import numpy as np
import pytest

import walshlearn as wl
from tests.support import ROOT, sample_mixed_inputs
from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import create_universal_cubes
from walshlearn.synthesis.equivalence.critical_points import sample_critical_cubes
from walshlearn.synthesis.learners.shared_network.activation import ActivationOrder
from walshlearn.synthesis.learners.shared_network.edits import ALL_FANOUTS, flip_signal
from walshlearn.synthesis.learners.shared_network.fitting import NetworkFit
from walshlearn.synthesis.learners.shared_network.observability import trace_observability
from walshlearn.synthesis.learners.shared_network.witnesses import GROWTH_TESTS


def fit_truth_table(table, seed=0):
    """Return the fit of `table`, of shape (2 ** inputs, outputs), and its inputs."""
    input_count = len(table).bit_length() - 1
    inputs = sampling.enumerate_inputs(input_count, len(table))
    ranks = np.arange(table.shape[1])
    fit = NetworkFit(np.random.default_rng(seed), input_count, ranks, lambda: None)
    fit.allow_inputs(np.arange(input_count))
    while fit.correct_errors(inputs, BitMatrix.from_array(table)):
        pass
    return fit, inputs


def evaluate_arbiter(x):
    """Grant the first of 6 requests in the higher of two masked classes, and flag that class."""
    is_enabled, is_urgent, is_normal = x[:, 0:18:3], x[:, 1:18:3], x[:, 2:18:3]
    has_urgent = (is_enabled & is_urgent).any(axis=1, keepdims=True)
    requests = is_enabled & np.where(has_urgent, is_urgent, is_normal)
    return np.hstack([has_urgent, requests & (requests.cumsum(axis=1) == 1)])


@pytest.mark.parametrize("seed", range(4))
def test_patches_and_the_walk_compute_a_random_table(seed):
    table = np.random.default_rng(seed).random((64, 3)) < 0.5
    fit, inputs = fit_truth_table(table, seed)
    assert np.array_equal(AigSimulator(6, *fit.build_aig())(inputs).to_array(), table)


def test_outputs_share_a_common_subfunction():
    x = sampling.enumerate_inputs(9, 512).to_array()
    shared = (x[:, 0] & x[:, 1]) | (x[:, 2] & x[:, 3]) | (x[:, 4] & x[:, 5])
    fit, _ = fit_truth_table(np.column_stack([shared & x[:, k] for k in (6, 7, 8)]))
    fit.shrink_cones(np.arange(3), 1000)
    assert fit.gate_count == 5 + 3


def test_a_random_output_is_abandoned_and_another_is_kept():
    x = sampling.enumerate_inputs(11, 2048).to_array()
    table = np.column_stack([x[:, 0] ^ x[:, 1], np.random.default_rng(0).random(2048) < 0.5])
    fit, inputs = fit_truth_table(table)
    assert fit.is_abandoned.tolist() == [False, True]
    predictions = AigSimulator(11, *fit.build_aig())(inputs)
    assert np.array_equal(predictions.get_column(0), table[:, 0])


def test_sampled_cubes_reach_a_rare_product():
    x = sampling.enumerate_inputs(10, 1024).to_array()
    fit, _ = fit_truth_table(x.all(axis=1, keepdims=True))
    cubes = fit.sample_cubes(np.random.default_rng(0), np.array([0]), 50, GROWTH_TESTS)
    assert (cubes == 1).all(axis=1).sum() >= 5


def test_tracing_equals_flipping_without_reconvergence():
    x = sampling.enumerate_inputs(6, 64).to_array()
    fit, _ = fit_truth_table(((x[:, 0] & x[:, 1] | x[:, 2]) & x[:, 3] | x[:, 4] & x[:, 5])[:, None])
    fit.shrink_cones(np.arange(1), 1000)
    network = fit.network
    assert fit.gate_count == 5
    nodes = np.append(np.arange(1, 7), network.get_live_gates())
    for node, traced_mask in zip(nodes, trace_observability(network)[nodes], strict=True):
        flip_signal(network, node, ALL_FANOUTS)
        assert np.array_equal(traced_mask, network.broken)


def test_critical_cubes_surround_the_vector_where_three_rare_products_meet():
    expected = np.random.default_rng(0).integers(2, size=60)
    builder = AigBuilder(60)
    literals = (np.array(builder.input_literals) + 1 - expected).reshape(3, 20).tolist()
    outputs = [builder.add_conjunction(product) for product in literals]
    circuit = builder.build_circuit([f"x{k}" for k in range(60)], list("abc"), outputs)
    cubes = create_universal_cubes(3, 60)
    cubes[np.arange(60) // 20, np.arange(60)] = expected
    simulator = AigSimulator(60, circuit.gates, circuit.outputs)
    results = sample_critical_cubes(np.random.default_rng(0), simulator, cubes, 64)
    # Flipping one literal makes the other 19 of its product insensitive.
    is_flipped = results == 1 - expected
    is_neighbor = (is_flipped.sum(axis=1) == 1) & ((results == expected).sum(axis=1) == 40)
    assert is_flipped[is_neighbor].any(axis=0).all()


def test_a_control_input_moves_to_the_front_once():
    order = ActivationOrder(np.array([[9, 0, 5, 7]]), np.zeros(4, np.bool_))
    no_outputs = np.zeros(1, np.bool_)
    assert [order.activate_inputs(no_outputs).tolist() for _ in range(3)] == [[0], [3], [2]]
    assert order.revise_order(np.array([2]))
    assert order.is_active.tolist() == [False, False, True, False]
    assert order.queue_length == 2
    assert not order.revise_order(np.array([2]))


def test_an_arbiter_is_learned_exactly_with_few_gates():
    model = wl.learn(evaluate_arbiter, 24, budget=40_000)
    x = sample_mixed_inputs(20_000, 24)
    assert np.array_equal(model.predict(x), evaluate_arbiter(x))
    assert "gate network" in {output.predictor.form for output in model.outputs}
    # Written directly, it has 11 gates for the flag, 24 for the requests and 9 for the priority.
    assert len(model.netlist().gates) <= 44


def test_a_small_budget_is_left_to_other_learners():
    def evaluate_outputs(x):
        return np.column_stack([x[:, 0] & x[:, 1] | x[:, 25], x[:, :20].all(axis=1)])

    model = wl.learn(evaluate_outputs, 26, budget=600)
    assert not any(output.known_wrong for output in model.outputs)


def test_a_small_circuit_is_left_to_other_learners():
    circuit = wl.read_circuit(ROOT / "examples/boiler.blif")
    model = wl.learn(circuit)
    assert wl.check(model, circuit, budget=1000).verdict == "proven equal"
    assert "gate network" not in {output.predictor.form for output in model.outputs}
