"""What keeps boxes with many outputs quick, and their unlearned outputs small."""

import numpy as np
import pytest

import walshlearn as wl
from tests.harness import run_task
from tests.test_synthesis import build_circuit
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.logic.bdd.quasi_reduced import QuasiReducedBdd
from walshlearn.logic.cubes import sample_cube_rows
from walshlearn.pipeline import logic_selection, selection
from walshlearn.synthesis.learners.bdd.alignment import align_order
from walshlearn.synthesis.membership import MembershipOracle, flip_columns
from walshlearn.synthesis.output_state import Proposal


@pytest.mark.parametrize("row_count", [1, 3, 63, 64, 65])
def test_flip_columns_flips_one_input_in_each_copy(row_count):
    rows = np.random.default_rng(0).random((row_count, 70)) < 0.5
    input_indices = np.array([69, 0, 64])
    expected = np.vstack([rows ^ (np.arange(70) == index) for index in input_indices])
    actual = flip_columns(BitMatrix.from_array(rows), input_indices)
    assert np.array_equal(actual.to_array(), expected)


def test_data_inputs_take_the_levels_of_their_counterparts():
    def select_data(x):
        """Return two multiplexers with the address x0 x1, and the data x2 to x5 and x6 to x9."""
        address = x[:, 0] + 2 * x[:, 1]
        return np.take_along_axis(x, address[:, None] + [2, 6], axis=1)

    all_inputs = np.arange(1024)[:, None] >> np.arange(10) & 1 == 1
    guide = QuasiReducedBdd.from_truth_table(10, np.arange(10), select_data(all_inputs)[:, 0])

    def align(context):
        yield from context.sample.query_and_store(context.sample_next_inputs(1))
        rows = sample_cube_rows(context.rng, guide.sample_boundary(context.rng, 256))
        membership = MembershipOracle(context)
        return (yield from align_order(membership, 1, guide, BitMatrix.from_array(rows)))

    assert guide.support.tolist() == [5, 4, 3, 2, 1, 0]
    assert run_task(align, select_data, 10).tolist() == [9, 8, 7, 6, 1, 0]


@pytest.mark.slow
def test_a_journal_that_needs_all_outputs_changes_no_query(tmp_path):
    def add_logic(builder, inputs):
        return [builder.add_mux(*inputs[start : start + 3]) for start in range(20)]

    circuit = build_circuit(30, add_logic)
    direct = wl.learn(circuit)
    recorded = wl.learn(circuit, journal=tmp_path / "run.journal")
    assert direct.queries == recorded.queries
    assert np.array_equal(direct.netlist().gates, recorded.netlist().gates)
    assert not any(output.known_wrong for output in direct.outputs)


def test_an_unlearned_output_keeps_neither_a_large_bdd_nor_many_terms():
    rng = np.random.default_rng(0)
    codes = rng.permutation(2**16)[:2000]
    terms = [tuple(np.flatnonzero(code >> np.arange(16) & 1).tolist()) for code in codes]
    parities = Parities.from_terms(16, terms)
    weights = np.full(len(terms), 0.02)
    all_inputs = BitMatrix.from_array(np.arange(2**16)[:, None] >> np.arange(16) & 1 == 1)
    approximation = parities.evaluate_sum(weights, all_inputs) < 0
    table = approximation ^ (rng.random(2**16) < 0.05)
    bdd = QuasiReducedBdd.from_truth_table(16, np.arange(16), approximation)

    def select_predictor(context):
        yield from context.sample.query_and_store(context.sample_next_inputs(2000))
        spectrum = wl.Spectrum(parities, weights, 0 * weights, context.properties.input_names)
        predictors = selection.build_spectral_predictors(context, [spectrum])
        assert len(predictors[0].predictor.weights) > 1000
        proposals = {0: Proposal([bdd], is_consistent=False, is_tested=False)}
        return logic_selection.select_predictors(context, predictors, proposals, None)[0]

    selected = run_task(select_predictor, lambda x: table[x @ 2 ** np.arange(16)], 16)
    assert selected.is_refuted
    assert len(selected.predictor.weights) <= 512
