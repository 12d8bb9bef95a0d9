"""Word comparisons, from the pairs of input bits that they compare."""

from collections.abc import Sequence
from typing import NamedTuple

from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId
from walshlearn.logic.recovery.covers import add_literal


class Literal(NamedTuple):
    input_index: int
    is_negated: bool

    def negate_literal(self) -> Literal:
        return Literal(self.input_index, not self.is_negated)


def add_literal_word(graph: ExpressionGraph, bits: Sequence[Literal]) -> NodeId:
    """Add the word of `bits`, least significant first."""
    if all(bit.is_negated for bit in bits):
        return graph.add_not(graph.add_input_word([bit.input_index for bit in bits]))
    return graph.add_concatenation(
        [add_literal(graph, graph.get_input(index), is_negated) for index, is_negated in bits]
    )


def add_comparison(
    graph: ExpressionGraph,
    pairs: Sequence[tuple[Literal, Literal]],
    if_equal: NodeId,
    input_words: Sequence[Sequence[int]] = (),
) -> NodeId:
    """Add a chain of majority gates as one comparison of two words.

    Args:
        graph: Receives the nodes.
        pairs: From the least significant up. The most significant pair whose two literals agree
            gives the result.
        if_equal: The result if no pair agrees.
        input_words: Known words, which decide the operand that each literal belongs to.
    """
    ordered = [sorted(pair, key=lambda literal: not literal.is_negated) for pair in pairs]
    left_word = next((w for w in input_words if ordered[0][0].input_index in w), ())
    for pair in ordered:
        pair.sort(key=lambda literal: literal.input_index not in left_word)
    left_bits = [first.negate_literal() for first, _ in ordered]
    right_bits = [second for _, second in ordered]
    signed = left_bits[-1].is_negated and right_bits[-1].is_negated
    if signed:
        left_bits[-1] = left_bits[-1].negate_literal()
        right_bits[-1] = right_bits[-1].negate_literal()
    left = add_literal_word(graph, left_bits)
    right = add_literal_word(graph, right_bits)
    if graph.get_constant(if_equal) == 1:
        return graph.add_not(graph.add_less_than(right, left, signed=signed))
    if graph.get_constant(if_equal) is None:
        # The tie-breaker is one more bit below the least significant.
        left = graph.add_concatenation([graph.add_constant(0), left])
        right = graph.add_concatenation([if_equal, right])
    return graph.add_less_than(left, right, signed=signed)
