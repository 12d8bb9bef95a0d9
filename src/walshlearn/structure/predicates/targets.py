"""Entry points for one derived Boolean target, such as the selector of a piecewise word."""

import numpy as np

from walshlearn.logic.expressions.operators import NodeId, Operator
from walshlearn.structure.context import BitTarget, Context
from walshlearn.structure.predicates.comparisons import ComparisonLearner
from walshlearn.structure.predicates.compound import (
    COMPOUND_SAMPLE_SIZE,
    learn_compound_predicate,
)
from walshlearn.structure.predicates.features import FeatureLearner
from walshlearn.structure.predicates.rule_nodes import add_decision_list
from walshlearn.structure.predicates.sampling import sample_uniform_inputs
from walshlearn.structure.queries import Task

_SAMPLE_SIZE = 64
_SPECULATIVE_QUERIES = 600


def learn_predicate(context: Context, target: BitTarget) -> Task[NodeId | None]:
    """Return a 1-bit node that matches `target` on all examples and on fresh tests, or None."""
    sample = sample_uniform_inputs(context, _SAMPLE_SIZE)
    yield from context.cache.query_batch(sample)
    node = yield from FeatureLearner(context).learn_node(target)
    if node is not None:
        return node
    learner = ComparisonLearner(context, target, sample, _SPECULATIVE_QUERIES)
    if decision_list := (yield from learner.learn_list()):
        node = add_decision_list(context.graph, decision_list)
    else:
        sample = np.vstack(
            [sample, sample_uniform_inputs(context, COMPOUND_SAMPLE_SIZE - len(sample))]
        )
        node = yield from learn_compound_predicate(context, target, sample)
    if node is not None:
        register_compared_words(context, node)
    return node


def register_compared_words(context: Context, predicate: NodeId) -> None:
    """Add the operands of the ordered comparisons in `predicate` to the features of `context`."""
    graph = context.graph
    for node_id in graph.find_cone([predicate]):
        if graph.nodes[node_id].operator not in (Operator.LESS_THAN, Operator.SIGNED_LESS_THAN):
            continue
        for word in graph.nodes[node_id].operands:
            bits = [graph.nodes[bit] for bit in graph.split_bits(word)]
            if all(bit.operator is Operator.INPUT for bit in bits):
                if (indices := tuple(bit.parameter for bit in bits)) not in context.input_words:
                    context.input_words.append(indices)
            elif graph.get_constant(word) is None and word not in context.words:
                context.words.append(word)
