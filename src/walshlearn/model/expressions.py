"""A model's Boolean outputs as one readable expression graph."""

from collections import Counter
from dataclasses import dataclass, replace

from walshlearn.formats.printers.buses import group_ports
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId, Operator
from walshlearn.logic.expressions.predictor import ExpressionPredictor
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.logic.recovery.manager import select_outputs
from walshlearn.logic.recovery.outputs import recover_outputs
from walshlearn.logic.recovery.readability import measure_length
from walshlearn.logic.threshold import Threshold
from walshlearn.model.data import ModelData
from walshlearn.structure.circuit_words import recover_circuit_words

_MIN_WORD_GATES = 12
"""A smaller circuit is readable as it is."""


@dataclass(frozen=True)
class ModelExpressions:
    """A 1-bit node of `graph` for each Boolean output, by the output's index in the model."""

    graph: ExpressionGraph
    roots: dict[int, NodeId]


def build_expressions(model: ModelData) -> ModelExpressions:
    """Return expressions that equal the predictors of `model`. This makes no query.

    Outputs that were learned bit by bit are searched for words, votes and shared conditions.
    """
    graph = ExpressionGraph(model.n)
    roots = {}
    # The outputs of each shared graph or circuit are converted together.
    groups: dict[Circuit, dict[int, CircuitPredictor]] = {}
    for index, output in enumerate(model.outputs):
        if isinstance(output.predictor, CircuitPredictor):
            groups.setdefault(output.predictor.circuit, {})[index] = output.predictor
        elif isinstance(output.predictor, Threshold):
            roots[index] = _add_threshold(graph, output.predictor)
    for circuit, predictors in groups.items():
        if words := [each for each in predictors.values() if isinstance(each, ExpressionPredictor)]:
            nodes = graph.copy_nodes(words[0].graph, [each.root for each in words])
        else:
            circuit = select_outputs(circuit, [each.output_index for each in predictors.values()])
            output_names = tuple(model.outputs[index].name for index in predictors)
            nodes = _add_circuit(graph, replace(circuit, output_names=output_names))
        roots.update(zip(predictors, nodes, strict=True))
    return ModelExpressions(graph, dict(sorted(roots.items())))


def _add_threshold(graph: ExpressionGraph, threshold: Threshold) -> NodeId:
    """The sum of w (1 - 2 p) is under T where the sum of w p is over (sum of w - T) / 2."""
    weights = threshold.weights.tolist()
    # A negative weight counts the complement of its parity instead.
    minimum = (sum(weights) - threshold.threshold) // 2 + 1 - sum(min(each, 0) for each in weights)
    total = sum(map(abs, weights))
    if not 0 < minimum <= total:
        return graph.add_constant(int(minimum <= 0))
    terms = []
    for weight, term in zip(weights, threshold.parities.iter_terms(), strict=True):
        parity = graph.add_xor(graph.add_constant(int(weight < 0)), *map(graph.get_input, term))
        terms.append((abs(weight), parity))
    width = total.bit_length()
    score = graph.add_weighted_sum(terms, width)
    return graph.add_not(graph.add_less_than(score, graph.add_constant(minimum, width)))


def _add_circuit(graph: ExpressionGraph, circuit: Circuit) -> list[NodeId]:
    """Prefer whole words. For a single bit, take the shorter of the two recoveries."""
    word_nodes = {}
    if len(circuit.gates) >= _MIN_WORD_GATES:
        word_nodes = recover_circuit_words(graph, circuit)
    sources = {index: get_source_word(graph, node) for index, node in word_nodes.items()}
    bit_counts = Counter(sources.values())
    other_indices = [
        index
        for index in range(len(circuit.outputs))
        if index not in sources or bit_counts[sources[index]] == 1
    ]
    roots = dict(word_nodes)
    bit_nodes = _recover_bits(graph, select_outputs(circuit, other_indices))
    for index, node in zip(other_indices, bit_nodes, strict=True):
        if index not in roots or measure_length(graph, [node]) <= measure_length(
            graph, [roots[index]]
        ):
            roots[index] = node
    return [roots[index] for index in range(len(circuit.outputs))]


def _recover_bits(graph: ExpressionGraph, circuit: Circuit) -> list[NodeId]:
    input_words, output_words = (
        [signal.port_indices for signal in signals if signal.width > 1]
        for signals in group_ports(circuit.input_names, circuit.output_names)
    )
    return recover_outputs(graph, circuit, input_words, output_words)


def get_source_word(graph: ExpressionGraph, node_id: NodeId) -> NodeId:
    """Return the word that the bit `node_id`, or its complement, is a slice of."""
    while (node := graph.nodes[node_id]).operator in (Operator.NOT, Operator.SLICE):
        node_id = node.operands[0]
    return node_id
