"""Rough gate counts of expression nodes, for ranking candidates without lowering them."""

from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import ROTATIONS, SHIFTS, NodeId, Operator

_FULL_ADDER_GATES = 7
_MUX_GATES = 3
_XOR_GATES = 3
_COMPARATOR_GATES = 4


def estimate_node_cost(graph: ExpressionGraph, node_id: NodeId) -> int:
    """Return the approximate AND gate count of one node, without its operands."""
    node = graph.nodes[node_id]
    counts = [_count_variable_bits(graph, operand) for operand in node.operands]
    if node.operator in SHIFTS or node.operator in ROTATIONS:
        return _MUX_GATES * node.width * counts[1]
    match node.operator:
        case Operator.AND | Operator.OR:
            return sum(counts) - max(counts)
        case Operator.XOR:
            return _XOR_GATES * (sum(counts) - max(counts))
        case Operator.ADD | Operator.SUBTRACT:
            return (_FULL_ADDER_GATES - _XOR_GATES) * min(counts) + _XOR_GATES * max(counts)
        case Operator.MULTIPLY if min(counts) == 0:
            factor = max(graph.get_constant(operand) or 0 for operand in node.operands)
            signed_digit_count = (3 * factor ^ factor).bit_count()
            return _FULL_ADDER_GATES * max(counts) * max(signed_digit_count - 1, 0)
        case Operator.MULTIPLY:
            products = sum(min(counts[1], node.width - row) for row in range(counts[0]))
            return products + _FULL_ADDER_GATES * (products - max(counts))
        case Operator.EQUAL | Operator.LESS_THAN | Operator.SIGNED_LESS_THAN:
            return (_COMPARATOR_GATES - 1) * min(counts) + max(counts)
        case Operator.MUX | Operator.CASE:
            return 2 * sum(counts[1:]) - max(counts[1:]) + len(node.keys) * (1 + node.width // 2)
        case Operator.REDUCE_AND | Operator.REDUCE_OR:
            return counts[0] - 1
        case Operator.REDUCE_XOR:
            return _XOR_GATES * (counts[0] - 1)
        case Operator.POPULATION_COUNT:
            return _FULL_ADDER_GATES * (counts[0] - counts[0].bit_count())
    return 0


def _count_variable_bits(graph: ExpressionGraph, node_id: NodeId) -> int:
    node = graph.nodes[node_id]
    is_wiring = node.operator in (Operator.CONCATENATE, Operator.SIGN_EXTEND)
    parts = node.operands if is_wiring else (node_id,)
    return sum(graph.get_width(part) for part in parts if graph.get_constant(part) is None)
