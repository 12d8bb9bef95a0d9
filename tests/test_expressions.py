"""Expression graphs: evaluation, lowering, AIG import and serialization."""

import json
import random

import numpy as np
import pytest

from tests.expression_samples import BOUNDARY_WIDTHS, NARROW_WIDTHS, RandomGraph, build_design
from tests.support import sample_mixed_inputs
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.expressions.aig_import import import_circuit
from walshlearn.logic.expressions.cost import estimate_node_cost
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.lowering import count_gates, lower_to_circuit
from walshlearn.logic.expressions.operator_sharing import Resource, share_operators
from walshlearn.logic.expressions.operators import Operator
from walshlearn.logic.expressions.serialization import deserialize_graph, serialize_graph

X = sample_mixed_inputs(40, 24)


def check_random_graph(seed, widths, root_count):
    sample = RandomGraph(seed, X, widths, max_product_width=17)
    roots = [sample.add_expression(sample.rng.choice(widths), 4) for _ in range(root_count)]
    expected = sample.get_expected_bits(roots)
    assert np.array_equal(sample.graph.evaluate(roots, X), expected)
    assert np.array_equal(lower_to_circuit(sample.graph, roots)(X), expected)
    shared, shared_roots = share_operators(sample.graph, roots, list(Resource))
    assert np.array_equal(shared.evaluate(shared_roots, X), expected)
    document = json.loads(json.dumps(serialize_graph(sample.graph, roots)))
    loaded, loaded_roots = deserialize_graph(document, X.shape[1])
    assert np.array_equal(loaded.evaluate(loaded_roots, X), expected)
    assert serialize_graph(loaded, loaded_roots) == document


@pytest.mark.parametrize("seed", range(12))
def test_all_forms_of_a_random_graph_equal_integer_arithmetic(seed):
    check_random_graph(seed, NARROW_WIDTHS, root_count=8)


@pytest.mark.parametrize("seed", range(3))
def test_words_at_machine_word_boundaries(seed):
    check_random_graph(seed, BOUNDARY_WIDTHS, root_count=3)


def test_equal_expressions_share_a_node():
    graph = ExpressionGraph(8)
    a = graph.add_input_word(range(4))
    b = graph.add_input_word(range(4, 8))
    total = graph.add_sum(a, b)
    assert graph.add_sum(b, a) == total
    assert graph.add_difference(a, b) != graph.add_difference(b, a)
    assert graph.add_concatenation(graph.split_bits(total)) == total
    assert graph.strip_zero_extension(graph.add_extension(total, 9)) == total


def test_mismatched_widths_are_refused():
    graph = ExpressionGraph(3)
    word = graph.add_input_word([0, 1])
    for constructor in (graph.add_sum, graph.add_and, graph.add_equal):
        with pytest.raises(ValueError, match="widths"):
            constructor(word, graph.get_input(2))


@pytest.mark.parametrize(
    ("name", "max_gate_count"),
    [
        ("adder", 7 * 16),
        ("signed_product", 6 * 6 + 7 * 24 + 3 * 6 + 4),  # Baugh-Wooley
        ("comparator", 5 * 20),
        ("shifter", 3 * 32 * (5 + 2)),  # One shifter between two reversals
        ("accumulator", (7 + 3 + 7) * 10),  # One adder, and the selection of its operand
    ],
)
def test_gate_counts_of_designs(name, max_gate_count):
    graph, outputs, *_ = build_design(name)
    circuit = lower_to_circuit(graph, outputs)
    x = sample_mixed_inputs(500, graph.input_count)
    assert np.array_equal(circuit(x), graph.evaluate(outputs, x))
    assert len(circuit.gates) <= max_gate_count
    cost = sum(estimate_node_cost(graph, node) for node in graph.find_cone(outputs))
    assert len(circuit.gates) / 3 < cost < 3 * len(circuit.gates)


def test_parities_share_common_operands():
    graph = ExpressionGraph(12)
    outputs = [graph.add_xor(index, *range(4, 12)) for index in range(4)]
    assert count_gates(graph, outputs) == 3 * (7 + 4)


def build_random_circuit(seed, input_count, step_count):
    rng = random.Random(seed)
    builder = AigBuilder(input_count)
    literals = [0, *builder.input_literals]
    for _ in range(step_count):
        a, b, c = (rng.choice(literals[-20:]) ^ rng.getrandbits(1) for _ in range(3))
        literals.append(
            rng.choice(
                [builder.add_and(a, b), builder.add_parity([a, b]), builder.add_mux(a, b, c)]
            )
        )
    outputs = rng.sample(literals, 6)
    return builder.build_circuit([f"x{i}" for i in range(input_count)], "abcdef", outputs)


@pytest.mark.parametrize("seed", range(20))
def test_import_keeps_the_function_and_adds_no_gates(seed):
    circuit = build_random_circuit(seed, X.shape[1], 60)
    graph = ExpressionGraph(circuit.n)
    outputs = import_circuit(graph, circuit)
    assert np.array_equal(graph.evaluate(outputs, X), circuit(X))
    assert count_gates(graph, outputs) <= len(circuit.gates)


def test_import_recognizes_wide_gates_and_multiplexers():
    builder = AigBuilder(9)
    literals = list(builder.input_literals)
    root = builder.add_mux(
        literals[0], builder.add_parity(literals[1:5]), builder.add_disjunction(literals[5:])
    )
    graph = ExpressionGraph(9)
    [output] = import_circuit(graph, builder.build_circuit("abcdefghi", "y", [root]))
    assert output == graph.add_mux(0, graph.add_xor(1, 2, 3, 4), graph.add_or(5, 6, 7, 8))


def test_deep_graphs_need_no_recursion():
    graph = ExpressionGraph(X.shape[1])
    bit = graph.get_input(0)
    word = graph.add_input_word(range(4))
    for step in range(3000):
        bit = graph.add_not(graph.add_and(bit, step % 23 + 1))
        word = graph.add_sum(word, graph.add_extension(step % 24, 4))
    circuit = lower_to_circuit(graph, [bit, word])
    imported = import_circuit(graph, circuit)
    assert np.array_equal(graph.evaluate(imported, X), graph.evaluate([bit, word], X))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([["nand", 1, [0, 1]]], "node 2: unknown operator 'nand'"),
        ([["and", 1, [0, 2]]], "operand 2 is not a node index below 2"),
        ([["and", 1, [0, -1]]], "operand -1"),
        ([["and", 1, [0, True]]], "operand True"),
        ([["and", 2, [0, 1]]], "cannot have width 2"),
        ([["and", 1, [0, 1], 3]], "invalid parameter"),
        ([["constant", 10**9, [], "0"]], "width must be from 1 to 65,536"),
        ([["constant", 2, [], "4"]], "out of range"),
        ([["constant", 2, [], "-1"]], "not a hexadecimal string"),
        ([["slice", 1, [0], 1]], "out of range"),
        ([["case", 1, [0, 1, 1, 0], ["0", "0"]]], "2 distinct keys"),
        ([["case", 1, [0, 1, 0], ["2"]]], "does not fit"),
        ([None], r"expected \[operator, width, operands\]"),
        ([["sign_extend", 60_000, [0]], ["multiply", 60_000, [2, 2]]], "over the limit"),
        ([], "root 2"),
        (None, "lists 'nodes' and 'roots'"),
    ],
)
def test_malformed_documents_are_refused(entries, message):
    with pytest.raises(ValueError, match=message):
        deserialize_graph({"nodes": entries, "roots": [2]}, 2)


def test_operator_names_are_a_stored_format():
    assert " ".join(Operator) == (
        "input constant concatenate slice sign_extend not and or xor add subtract multiply "
        "shift_left shift_right shift_right_arithmetic rotate_left rotate_right equal less_than "
        "signed_less_than mux case reduce_and reduce_or reduce_xor population_count"
    )
