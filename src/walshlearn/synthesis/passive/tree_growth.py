"""Growing one decision tree over Boolean features, best split first."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray, WordArray
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive.problem import Examples, build_classifier

FORM = "decision tree"


@dataclass
class Tree:
    """Split k tests `literals[k]` at node `nodes[k]`, whose children are 2k + 1 (false) and 2k + 2.

    Splits are in the order of growth, so any prefix of them is a tree too.
    """

    nodes: list[int]
    literals: list[int]
    labels: list[int]
    row_counts: list[int]

    def emit_nodes(self, builder: AigBuilder, split_count: int) -> int:
        """Add the tree of the first `split_count` splits, and return its literal."""
        values = self.labels.copy()
        for split in reversed(range(min(split_count, len(self.nodes)))):
            low, high = values[2 * split + 1 : 2 * split + 3]
            values[self.nodes[split]] = builder.add_mux(self.literals[split], high, low)
        return values[0]

    def construct_features(self, builder: AigBuilder, max_count: int) -> list[int]:
        """Combine each split above a leaf with its parent's, and return the most used results."""
        inner_nodes = set(self.nodes)
        weights = Counter[tuple[int, int]]()
        for split, node in enumerate(self.nodes[1:], 1):
            condition = self.literals[(node - 1) // 2] ^ node & 1
            for child in (2 * split + 1, 2 * split + 2):
                if child not in inner_nodes:
                    weights[condition, self.literals[split] ^ child & 1] += self.row_counts[child]
        features: list[int] = []
        for pair, _ in weights.most_common(max_count // 2):
            features += builder.add_and(*pair), builder.add_parity(each & ~1 for each in pair)
        return features


def grow_tree(
    builder: AigBuilder, features: Sequence[int], examples: Examples, max_splits: int
) -> Tree:
    """Split the leaf with the largest information gain, until all are pure or at `max_splits`."""
    columns = examples.evaluate_literals(builder, features).words
    all_rows, positives = BitMatrix.from_columns(
        np.array([np.ones(len(examples), np.bool_), examples.labels])
    ).words
    counts = np.arange(len(examples) + 1)
    entropies = counts * np.log(np.maximum(counts, 1))
    tree = Tree([], [], [], [])
    queue: list[tuple[float, int, int, WordArray, IntArray]] = []

    def count_ones(rows: WordArray) -> IntArray:
        """Return the positive and negative `rows` of each feature, of shape (2, features)."""
        used = np.flatnonzero(rows)
        masks = np.array([rows & positives, rows & ~positives])[:, None, used]
        return np.asarray(np.bitwise_count(columns[:, used] & masks).sum(axis=2, dtype=np.int64))

    def add_leaf(rows: WordArray, totals: IntArray, ones: IntArray) -> None:
        tree.labels.append(int(totals[0] > totals[1]))
        tree.row_counts.append(row_count := int(totals.sum()))
        if totals.all() and features:
            sizes = ones[0] + ones[1]
            costs = entropies[sizes] + entropies[row_count - sizes]
            costs -= (entropies[ones] + entropies[totals[:, None] - ones]).sum(axis=0)
            costs[(sizes == 0) | (sizes == row_count)] = np.inf
            if costs[feature := int(costs.argmin())] < np.inf:
                loss = costs[feature] + entropies[totals].sum() - entropies[row_count]
                entry = float(loss), len(tree.labels) - 1, feature, rows, np.c_[ones, totals]
                heapq.heappush(queue, entry)

    positive_count = int(examples.labels.sum())
    totals = np.array([positive_count, len(examples) - positive_count])
    add_leaf(all_rows, totals, count_ones(all_rows))
    while queue and len(tree.nodes) < max_splits:
        _, node, feature, rows, parent_counts = heapq.heappop(queue)
        tree.nodes.append(node)
        tree.literals.append(features[feature])
        ones = count_ones(high_rows := rows & columns[feature])
        totals = parent_counts[:, feature]
        add_leaf(rows ^ high_rows, parent_counts[:, -1] - totals, parent_counts[:, :-1] - ones)
        add_leaf(high_rows, totals, ones)
    return tree


def flip_labels(builder: AigBuilder, literal: int, examples: Examples) -> Examples:
    """Return `examples` with each label XOR the value of `literal`."""
    flips = examples.evaluate_literals(builder, [literal]).get_column(0)
    return replace(examples, labels=examples.labels ^ flips)


def fit_tree(
    builder: AigBuilder, features: Sequence[int], base: int, max_splits: int, examples: Examples
) -> CircuitPredictor:
    """Return the literal `base` XOR a tree over `features` that corrects it on `examples`."""
    tree = grow_tree(builder, features, flip_labels(builder, base, examples), max_splits)
    root = builder.add_parity((base, tree.emit_nodes(builder, max_splits)))
    return build_classifier(builder, root, FORM)
