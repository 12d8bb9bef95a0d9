"""Flags: small Boolean functions of learned nodes, and of predicates on learned words."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from walshlearn.logic.expressions.operators import NodeId, Operator, get_mask
from walshlearn.structure.context import BitTarget, Context
from walshlearn.structure.predicates.sampling import (
    MIXED_TEST_COUNT,
    is_consistent,
    sample_mixed_inputs,
    sample_uniform_inputs,
    select_labeled_rows,
)
from walshlearn.structure.predicates.subsets import find_determining_subset
from walshlearn.structure.predicates.tables import (
    complete_table,
    compute_codes,
    fit_table,
)
from walshlearn.structure.predicates.thresholds import (
    Threshold,
    bisect_threshold,
    find_thresholds,
)
from walshlearn.structure.predicates.word_search import solve_word
from walshlearn.structure.queries import Bools, Task

_MAX_WORD_COUNT = 8
_MIN_WORD_WIDTH = 3
_MAX_BIT_FEATURES = 256
_MAX_THRESHOLD_COUNT = 12
_PREDICATE_COST = 2.1
_THRESHOLD_COST = 3.2
"""Description lengths of features, relative to that of a learned bit."""
_MAX_ROWS_PER_LABEL = 512
_SEARCH_START_COUNT = 8
_QUERIED_ROWS_PER_CORNER = 4
_MAX_ROUNDS = 6
_CANDIDATE_COUNT = 2048
_ROWS_PER_CODE = 6
_BOUNDARY_TESTS_PER_INPUT = 2


class FeatureLearner:
    """Fits targets to the words and bits that `context` holds when the learner is created."""

    def __init__(self, context: Context, extra_bits: Sequence[NodeId] = ()) -> None:
        self._context = context
        graph = context.graph
        words = [*map(graph.add_input_word, context.input_words), *context.words]
        words = [word for word in dict.fromkeys(words) if graph.get_width(word) >= _MIN_WORD_WIDTH]
        self._words = words[-_MAX_WORD_COUNT:]
        # A corner is a (word, value) pair near which a feature changes; random rows miss it.
        self._corners: dict[NodeId, tuple[NodeId, int]] = {}
        self._rows_by_corner: dict[tuple[NodeId, int], Bools] = {}
        bits = [*extra_bits, *context.bits, *context.output_nodes.values()]
        bits += [bit for word in context.words for bit in graph.split_bits(word)]
        self._predicates = self._add_word_predicates()
        inputs = [graph.get_input(index) for index in range(context.cache.input_count)]
        self.has_features = bool(bits or self._predicates)
        self._bits = inputs + [bit for bit in bits[:_MAX_BIT_FEATURES] if bit not in self._corners]

    def _add_word_predicates(self) -> list[NodeId]:
        graph = self._context.graph
        parities = []
        for word in self._words:
            width = graph.get_width(word)
            for value in (0, get_mask(width)):
                self._corners[graph.add_equal(word, graph.add_constant(value, width))] = word, value
            parities.append(graph.add_reduction(Operator.REDUCE_XOR, word))
        for pair in combinations(self._words, 2):
            width = max(map(graph.get_width, pair))
            for signed in (False, True):
                left, right = (graph.add_extension(word, width, signed=signed) for word in pair)
                for node in (
                    graph.add_equal(left, right),
                    graph.add_less_than(left, right, signed=signed),
                    graph.add_less_than(right, left, signed=signed),
                ):
                    self._corners[node] = graph.add_xor(left, right), 0
        return [*self._corners, *parities]

    def query_corners(self) -> Task[None]:
        """Query a few inputs on which each word is zero, all ones, or equal to another word."""
        corners = dict.fromkeys(self._corners.values())
        rows = [self._solve_corner(corner)[:_QUERIED_ROWS_PER_CORNER] for corner in corners]
        if rows:
            yield from self._context.cache.query_batch(np.vstack(rows))

    def learn_node(self, target: BitTarget) -> Task[NodeId | None]:
        """Return a function of the features that also passes fresh boundary tests."""
        context = self._context
        for _ in range(_MAX_ROUNDS):
            selection = self._select_features(target)
            if selection is None:
                return None
            features, thresholds = selection
            corners = [self._corners[node] for node in features if node in self._corners]
            for position, node in enumerate(features):
                if node in thresholds:
                    threshold = yield from bisect_threshold(context, target, thresholds[node])
                    features[position] = threshold.add_node(context.graph)
                    corners += [(threshold.word, threshold.get_limit() - step) for step in (0, 1)]
            if self._fit_table(target, features) is None:
                continue
            boundary = [self._sample_boundary(corner) for corner in dict.fromkeys(corners)]
            tests = np.vstack([*boundary, sample_mixed_inputs(context, MIXED_TEST_COUNT)])
            candidates = [sample_uniform_inputs(context, _CANDIDATE_COUNT)]
            candidates += [self._vary_corner(corner) for corner in corners]
            yield from complete_table(context, features, np.vstack(candidates), _ROWS_PER_CODE)
            result = self._fit_table(target, features)
            if result is not None:
                yield from context.cache.query_batch(tests)
                if is_consistent(context, target, result):
                    return result
        return None

    def _select_features(
        self, target: BitTarget
    ) -> tuple[list[NodeId], dict[NodeId, Threshold]] | None:
        """Return features that determine `target`, not all inputs, and the threshold features."""
        context = self._context
        graph = context.graph
        inputs, labels = select_labeled_rows(context.cache.examples, target)
        if not self.has_features or labels.all() or not labels.any():
            return None
        thresholds: dict[NodeId, Threshold] = {}
        for threshold in find_thresholds(graph, self._words, inputs, labels)[:_MAX_THRESHOLD_COUNT]:
            thresholds.setdefault(threshold.add_node(graph), threshold)
        candidates: list[tuple[float, list[NodeId]]] = []
        costs: dict[NodeId, float] = {}
        for group, cost in [
            (self._bits, 1),
            (self._predicates, _PREDICATE_COST),
            (list(thresholds), _THRESHOLD_COST),
        ]:
            new_costs = {node: cost for node in group if node not in costs}
            if new_costs and all(total > cost for total, _ in candidates):
                costs |= new_costs
                if features := self._search_subset(list(costs), inputs, labels):
                    candidates.append((sum(costs[node] for node in features), features))
        if not candidates or max(features := min(candidates)[1]) < context.cache.input_count:
            return None
        return features, thresholds

    def _search_subset(self, features: list[NodeId], inputs: Bools, labels: Bools) -> list[NodeId]:
        """Search on a subsample, to which the rows that refute a result are added."""
        graph = self._context.graph
        by_label = [
            self._context.rng.permutation(np.flatnonzero(rows)) for rows in (labels, ~labels)
        ]
        rows = np.concatenate([indices[:_MAX_ROWS_PER_LABEL] for indices in by_label])
        for _ in range(_MAX_ROUNDS):
            subset = find_determining_subset(graph.evaluate(features, inputs[rows]), labels[rows])
            if subset is None:
                break
            selected = [features[index] for index in subset]
            codes = compute_codes(graph, selected, inputs)
            is_conflict = np.isin(codes, np.intersect1d(codes[labels], codes[~labels]))
            if not is_conflict.any():
                return selected
            conflicts = [
                indices[is_conflict[indices]][-_MAX_ROWS_PER_LABEL // 4 :] for indices in by_label
            ]
            rows = np.concatenate([rows, *conflicts])
        return []

    def _fit_table(self, target: BitTarget, features: list[NodeId]) -> NodeId | None:
        graph = self._context.graph
        inputs, labels = select_labeled_rows(self._context.cache.examples, target)
        return fit_table(graph, features, compute_codes(graph, features, inputs), labels)

    def _solve_corner(self, corner: tuple[NodeId, int]) -> Bools:
        """Return the inputs, possibly none, that local search finds for `corner`."""
        if corner not in self._rows_by_corner:
            context = self._context
            word, value = corner
            starts = sample_uniform_inputs(context, _SEARCH_START_COUNT)
            rows = solve_word(context.graph, word, value, starts, context.rng)
            is_solved = context.graph.evaluate_words([word], rows)[0] == value
            self._rows_by_corner[corner] = rows[is_solved]
        return self._rows_by_corner[corner]

    def _vary_corner(self, corner: tuple[NodeId, int]) -> Bools:
        """Return solutions of `corner` with random values outside the support of its word."""
        solutions = self._solve_corner(corner)
        rows = sample_uniform_inputs(self._context, _CANDIDATE_COUNT if len(solutions) else 0)
        support = list(self._context.graph.find_support([corner[0]]))
        rows[:, support] = np.resize(solutions, rows.shape)[:, support]
        return rows

    def _sample_boundary(self, corner: tuple[NodeId, int]) -> Bools:
        """Return rows that differ from a solution of `corner` in one or two inputs of its word."""
        support = np.array(list(self._context.graph.find_support([corner[0]])), np.intp)
        rows = self._vary_corner(corner)[: _BOUNDARY_TESTS_PER_INPUT * len(support)]
        rows[np.arange(len(rows)), np.resize(support, len(rows))] ^= True
        second_half = np.arange(len(rows) // 2, len(rows))
        rows[second_half, self._context.rng.choice(support, len(second_half))] ^= True
        return rows
