"""Candidate conditions for selectors and flags: comparisons, overflows and zero tests."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations, product

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId, Operator, convert_to_signed
from walshlearn.structure.arithmetic.emission import emit_terms, enumerate_lifts
from walshlearn.structure.context import Context
from walshlearn.structure.selection.layout import Layout, emit_arm
from walshlearn.structure.selection.trees import Features

_MAX_COMPARED_WORDS = 8
_MAX_CONSTANTS = 4
_MAX_LIFTED_SUMS = 4
_MAX_WRAP_COUNT = 2


def evaluate_features(context: Context, nodes: Iterable[NodeId], base: Features | None) -> Features:
    """Extend `base`, by default the inputs, by those `nodes` whose cached values are new."""
    inputs = context.cache.examples.inputs
    base = base or Features(list(range(inputs.shape[1])), inputs)
    candidates = list(dict.fromkeys(nodes))
    values = context.graph.evaluate(candidates, inputs)
    seen = {0, *pack_vectors((base.values ^ base.values[:1]).T)}
    kept = []
    for position, column in enumerate(pack_vectors((values ^ values[:1]).T)):
        if column not in seen:
            seen.add(column)
            kept.append(position)
    nodes = base.nodes + [candidates[position] for position in kept]
    return Features(nodes, np.hstack([base.values, values[:, kept]]))


def propose_conditions(graph: ExpressionGraph, layout: Layout) -> Iterator[NodeId]:
    """Yield comparisons of the pieces' sums before truncation, the operands and the pieces.

    Bounds on a sum come first, because they share its adder.
    """
    arms = [emit_arm(graph, bits, word) for word in layout.output_words for bits in layout.bits]
    values = (graph.get_constant(arm) for arm in arms)
    constants = list(dict.fromkeys(value for value in values if value is not None))[:_MAX_CONSTANTS]
    operands = [word.emit_node(graph) for word in layout.input_words]
    variables = (arm for arm in arms if graph.get_constant(arm) is None)
    words = list(dict.fromkeys([*operands, *variables]))[:_MAX_COMPARED_WORDS]
    totals = []
    for polynomial, terms in layout.sums[:_MAX_LIFTED_SUMS]:
        width = len(polynomial.word)
        for lifted_terms, lifted_width in enumerate_lifts(terms, width):
            total = emit_terms(graph, lifted_terms, lifted_width)
            totals.append(total)
            residues = {0, 1 << (width - 1), *constants, *(value + 1 for value in constants)}
            limits = {
                convert_to_signed(residue, width) + (wrap_count << width)
                for residue in residues
                for wrap_count in range(-_MAX_WRAP_COUNT, _MAX_WRAP_COUNT + 1)
            }
            for limit in sorted(limits, key=lambda value: (value.bit_count(), abs(value))):
                if limit == convert_to_signed(limit, lifted_width):
                    bound = graph.add_constant(limit, lifted_width)
                    yield graph.add_less_than(total, bound, signed=True)
    for left, right in combinations(words, 2):
        yield from _compare_words(graph, left, right)
    for word in words:
        width = graph.get_width(word)
        for value in (0, -1, *constants):
            yield from _compare_words(graph, word, graph.add_constant(value, width))
    for total, operand, is_signed in product(totals, operands[:_MAX_COMPARED_WORDS], (False, True)):
        bound = graph.add_extension(operand, graph.get_width(total), signed=is_signed)
        yield graph.add_less_than(total, bound, signed=True)
        yield graph.add_less_than(bound, total, signed=True)


def propose_flags(
    graph: ExpressionGraph, layout: Layout, results: Sequence[NodeId]
) -> Iterator[NodeId]:
    """Yield the status flags of the words `results`: zero, sign, parity and signed overflow."""
    operands = [word.emit_node(graph) for word in layout.input_words[:_MAX_COMPARED_WORDS]]
    for result in results:
        full_width = graph.get_width(result)
        widths = {full_width, max(full_width - 1, 1), *map(graph.get_width, operands)}
        for width in sorted(width for width in widths if width <= full_width):
            word = graph.add_slice(result, 0, width)
            sign = graph.add_slice(word, width - 1)
            yield sign
            yield graph.add_equal(word, graph.add_constant(0, width))
            yield graph.add_equal(word, graph.add_constant(-1, width))
            yield graph.add_equal(word, graph.add_constant(1 << (width - 1), width))
            yield graph.add_reduction(Operator.REDUCE_XOR, word)
            signs = [graph.add_slice(w, width - 1) for w in operands if graph.get_width(w) == width]
            for left, right in permutations(signs, 2):
                differs = graph.add_xor(left, right)
                for condition in (graph.add_not(differs), differs):
                    yield graph.add_and(condition, graph.add_xor(left, sign))
                    yield graph.add_and(condition, graph.add_not(graph.add_xor(left, sign)))


def _compare_words(graph: ExpressionGraph, left: NodeId, right: NodeId) -> Iterator[NodeId]:
    width = max(graph.get_width(left), graph.get_width(right))
    yield graph.add_equal(graph.add_extension(left, width), graph.add_extension(right, width))
    for is_signed in (False, True):
        pair = [graph.add_extension(word, width, signed=is_signed) for word in (left, right)]
        yield graph.add_less_than(pair[0], pair[1], signed=is_signed)
        yield graph.add_less_than(pair[1], pair[0], signed=is_signed)
