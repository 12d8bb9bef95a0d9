"""Fit the selector between pieces, and obtain further conditions for it by queries."""

from collections import Counter
from functools import partial
from itertools import combinations, islice

import numpy as np

from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.operators import NodeId, Operator
from walshlearn.structure.predicates.targets import learn_predicate
from walshlearn.structure.queries import Bools, Examples, Task
from walshlearn.structure.selection.ordering import order_compared_words
from walshlearn.structure.selection.pieces import Piece, PieceGroup
from walshlearn.structure.selection.trees import Features, Tree, fit_tree, iterate_splits
from walshlearn.structure.subcubes import SubcubeSampler

_LEAVES_PER_PIECE = 3
_MAX_DATA_SPLITS = 2
_MAX_ORDERED_PAIRS = 3
_MAX_PREDICATE_ATTEMPTS = 5


def fit_selector(
    graph: ExpressionGraph, features: Features, matches: Bools, pieces: list[Piece]
) -> Tree | None:
    """Return a tree over control inputs, or else the smallest tree over several feature sets.

    The sets of comparisons find selectors, such as a median's, in which no single test is
    informative.

    Args:
        graph: The graph of `features`.
        features: The conditions, on all cached examples.
        matches: Whether each of the group's pieces matches each example.
        pieces: The pieces that the tree must choose from.
    """
    max_leaves = _LEAVES_PER_PIECE * len(pieces) + 1
    opcode = set(range(graph.input_count)).difference(*(piece.data_inputs for piece in pieces))
    if (best := fit_tree(features.select_nodes(opcode), matches, max_leaves)) is not None:
        return best
    subsets = [features]
    for operator in (Operator.LESS_THAN, Operator.SIGNED_LESS_THAN):
        comparisons = {
            node_id
            for node_id in features.nodes
            if (node := graph.nodes[node_id]).operator is operator
            and all(graph.get_constant(operand) is None for operand in node.operands)
        }
        subsets += [features.select_nodes(opcode | comparisons), features.select_nodes(comparisons)]
    for subset in subsets:
        if (
            max_leaves >= len(pieces)
            and (tree := fit_tree(subset, matches, max_leaves)) is not None
        ):
            best = tree
            max_leaves = len(list(iterate_splits(tree)))
    return best


def may_approximate_comparison(tree: Tree, pieces: list[Piece]) -> bool:
    """Return whether `tree` tests several single operand bits of `pieces`."""
    data = set().union(*(piece.data_inputs for piece in pieces))
    return len({split.condition for split in iterate_splits(tree)} & data) > _MAX_DATA_SPLITS


class ConditionLearner:
    """Query for conditions that the layout of a group does not provide.

    Attributes:
        conditions: The 1-bit nodes learned so far.
    """

    def __init__(self, group: PieceGroup, sampler: SubcubeSampler) -> None:
        self.conditions: list[NodeId] = []
        self._group = group
        self._sampler = sampler
        self._compared_pairs: set[frozenset[Piece]] = set()
        self._attempt_counts: Counter[Piece] = Counter()
        self._failed_pieces: set[Piece] = set()

    def learn_condition(self, pieces: list[Piece]) -> Task[bool]:
        """Order an output word or learn the region of a piece, and return whether either worked."""
        group = self._group
        ordered = {index for word in group.get_output_words() for index in word.indices}
        unordered = set(group.output_indices) - ordered
        for first, second in islice(combinations(pieces, 2), _MAX_ORDERED_PAIRS):
            pair = frozenset((first, second))
            differs = any(first.gates.get(i) != second.gates.get(i) for i in unordered)
            if differs and pair not in self._compared_pairs:
                self._compared_pairs.add(pair)
                if words := (yield from order_compared_words(group, self._sampler, first, second)):
                    group.ordered_words += words
                    return True
        for piece in sorted(
            pieces, key=lambda item: (self._attempt_counts[item], -pieces.index(item))
        ):
            if piece in self._failed_pieces:
                continue
            if self._attempt_counts.total() >= _MAX_PREDICATE_ATTEMPTS:
                break
            self._attempt_counts[piece] += 1
            target = partial(self._label_examples, piece, pieces)
            node = yield from learn_predicate(group.context, target)
            if node is None:
                self._failed_pieces.add(piece)
            elif node not in self.conditions:
                self.conditions.append(node)
                return True
        return False

    def _label_examples(
        self, piece: Piece, pieces: list[Piece], inputs: Bools, outputs: Bools
    ) -> tuple[Bools, Bools]:
        """Label where `piece` matches. The label is undefined where another piece matches too."""
        graph = self._group.context.graph
        examples = Examples(inputs, outputs)
        indices = self._group.output_indices
        matches = ~np.any([item.find_mismatches(graph, examples, indices) for item in pieces], 2)
        labels = matches[pieces.index(piece)]
        return labels, ~labels | (matches.sum(axis=0) == 1)
