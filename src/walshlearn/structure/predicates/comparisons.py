"""Active learning of comparisons and ranges, one rule of a decision list at a time.

Each rule halves the subspace in which the target is still unknown. Sampling only that subspace
makes the next bit as influential as the most significant one was.
"""

from itertools import groupby

import numpy as np

from walshlearn.structure.context import BitTarget, Context
from walshlearn.structure.predicates.rule_nodes import add_decision_list
from walshlearn.structure.predicates.rule_tests import (
    LEAF_TEST_COUNT,
    generate_boundary_tests,
)
from walshlearn.structure.predicates.rules import (
    DecisionList,
    Path,
    Rule,
    RuleKind,
    Split,
    compute_membership,
    create_split_rule,
    find_consistent_rule,
    get_free_indices,
    project_inputs,
)
from walshlearn.structure.predicates.sampling import (
    MIXED_TEST_COUNT,
    query_labels,
    sample_mixed_inputs,
    sample_uniform_inputs,
    select_labeled_rows,
)
from walshlearn.structure.predicates.screening import find_split_index
from walshlearn.structure.queries import Bools, Task

_ROWS_PER_INDEX_BIT = 6
_MIN_MINORITY_COUNT = 5
_MAX_ROWS_PER_LABEL = 512
_RULE_TEST_COUNTS = (4, 8, 16)
"""Batch sizes; literal rules skip the last. A test refutes a nearly right pair with about 0.3."""
_PAIR_FLIP_BATCH_SIZE = 8
_MAX_REFUTATIONS = 24
_MAX_LITERAL_RULES = 40
_MAX_SPLIT_DEPTH = 2
_SPLIT_ROW_COUNT = 96

_MIN_EQUALITY_SENSITIVITY = 10
_MAX_UNPAIRED_INPUTS = 4
_MAX_ROUNDS = 8
_QUERIES_PER_RULE = 120
_MIN_PAIR_RULES = 3
_MIN_LITERAL_RUNS = 4


class ComparisonLearner:
    """Learns one target as a decision list.

    Attributes:
        has_found_comparison: Some path of confirmed rules is more than a small gate or a few cubes.
    """

    def __init__(
        self,
        context: Context,
        target: BitTarget,
        sample: Bools,
        speculative_queries: int,
        *,
        pursue_constants: bool = True,
    ) -> None:
        """Store the arguments.

        Args:
            context: The graph and the oracle.
            target: The function to learn.
            sample: Uniformly distributed inputs that are already cached.
            speculative_queries: Query limit at first. Each rule of a comparison extends it.
            pursue_constants: Whether a chain of literal rules counts as a comparison.
        """
        self.has_found_comparison = False
        self._context = context
        self._target = target
        self._pursue_constants = pursue_constants
        self._sample = sample
        self._earned_queries = 0
        self._query_limit = context.cache.query_count + speculative_queries
        self._input_count = context.cache.input_count
        self._min_row_count = _ROWS_PER_INDEX_BIT * self._input_count.bit_length()
        self._confirmed: dict[Path, Rule] = {}
        self._tested_leaves: set[Path] = set()

    def learn_list(self, prefix: Path = ()) -> Task[DecisionList | None]:
        """Return a list that passes all examples and fresh tests in the subspace of `prefix`."""
        graph = self._context.graph
        for _ in range(_MAX_ROUNDS):
            decision_list = yield from self._learn_branch(prefix, _MAX_SPLIT_DEPTH)
            if decision_list is None:
                return None
            tests = [*generate_boundary_tests(self._context, decision_list, prefix)]
            tests.append(sample_mixed_inputs(self._context, MIXED_TEST_COUNT))
            yield from self._query_subspace(prefix, np.vstack(tests))
            inputs, labels = select_labeled_rows(self._context.cache.examples, self._target)
            rows = compute_membership(inputs, prefix)
            predicted = graph.evaluate([add_decision_list(graph, decision_list)], inputs[rows])
            if np.array_equal(predicted[:, 0], labels[rows]):
                return decision_list
        return None

    def _learn_branch(self, prefix: Path, split_depth: int) -> Task[DecisionList | None]:
        path = prefix
        while sum(rule.kind is RuleKind.LITERAL for rule in path) <= _MAX_LITERAL_RULES:
            self._record_progress(path)
            if not self._can_afford(self._min_row_count):
                return None
            inputs, labels = yield from self._sample_subspace(path, self._min_row_count)
            if labels.all() or not labels.any():
                if path not in self._tested_leaves:
                    self._tested_leaves.add(path)
                    tests = sample_mixed_inputs(self._context, LEAF_TEST_COUNT)
                    tests[::2] = sample_uniform_inputs(self._context, len(tests[::2]))
                    yield from self._query_subspace(path, tests)
                inputs, labels = self._get_examples(path)
                if labels.all() or not labels.any():
                    return DecisionList(path[len(prefix) :], bool(labels.any()))
            if path not in self._confirmed:
                sample = self._sample[compute_membership(self._sample, path)]
                _, sample_labels = yield from self._query_subspace(path, sample)
                for label in np.unique(labels):
                    if np.count_nonzero(sample_labels == label) < _MIN_MINORITY_COUNT:
                        if not self._can_afford(self._input_count):
                            return None
                        yield from self._sample_minority(path, inputs[labels == label][-1], label)
            rule = yield from self._find_rule(path)
            if rule is None:
                split = yield from self._learn_split(path, split_depth)
                return None if split is None else DecisionList(path[len(prefix) :], split)
            path += (rule,)
        return None

    def _record_progress(self, path: Path) -> None:
        """Extend the query limit in proportion to the longest comparison so far."""
        labels = [rule.label for rule in path if rule.kind is RuleKind.LITERAL]
        pair_count = len(path) - len(labels)
        is_chain = self._pursue_constants and len(list(groupby(labels))) >= _MIN_LITERAL_RUNS
        if is_chain or pair_count >= _MIN_PAIR_RULES:
            self.has_found_comparison = True
            rule_count = len(path) if is_chain else pair_count
            self._earned_queries = max(self._earned_queries, _QUERIES_PER_RULE * rule_count)

    def _can_afford(self, query_count: int) -> bool:
        total = self._context.cache.query_count + query_count
        return total <= self._query_limit + self._earned_queries

    def _query_subspace(self, path: Path, inputs: Bools) -> Task[tuple[Bools, Bools]]:
        return query_labels(self._context, self._target, project_inputs(inputs, path))

    def _sample_subspace(self, path: Path, row_count: int) -> Task[tuple[Bools, Bools]]:
        """Ensure `row_count` random rows in the subspace, and return its labeled examples."""
        missing_count = row_count - len(compute_membership(self._sample, path))
        if missing_count > 0:
            inputs = project_inputs(sample_uniform_inputs(self._context, missing_count), path)
            self._sample = np.vstack([self._sample, inputs])
            yield from self._context.cache.query_batch(inputs)
        return self._get_examples(path)

    def _get_examples(self, path: Path) -> tuple[Bools, Bools]:
        inputs, labels = select_labeled_rows(self._context.cache.examples, self._target)
        rows = compute_membership(inputs, path)
        by_label = [rows[labels[rows] == label][-_MAX_ROWS_PER_LABEL:] for label in (False, True)]
        rows = np.concatenate(by_label)
        return inputs[rows], labels[rows]

    def _sample_minority(self, path: Path, base_input: Bools, label: np.bool_) -> Task[None]:
        """Query rows near `base_input`, along directions that preserve its rare `label`."""
        flips = np.eye(self._input_count, dtype=np.bool_)
        indices = get_free_indices(self._input_count, path)
        is_preserved = yield from self._test_label(path, base_input ^ flips[indices], label)
        directions = list(flips[indices[is_preserved]])
        sensitive = indices[~is_preserved].tolist()
        # An equality of two words is preserved only by flipping both bits of a pair.
        unpaired_count = 0 if len(sensitive) >= _MIN_EQUALITY_SENSITIVITY else _MAX_UNPAIRED_INPUTS
        while len(sensitive) > 1 and unpaired_count < _MAX_UNPAIRED_INPUTS:
            pair_flips = flips[sensitive.pop()] ^ flips[sensitive]
            for start in range(0, len(pair_flips), _PAIR_FLIP_BATCH_SIZE):
                batch = pair_flips[start : start + _PAIR_FLIP_BATCH_SIZE]
                if (
                    is_preserved := (yield from self._test_label(path, base_input ^ batch, label))
                ).any():
                    directions.append(batch[is_preserved.argmax()])
                    sensitive.pop(start + int(is_preserved.argmax()))
                    break
            else:
                unpaired_count += 1
        if directions:
            choices = self._context.rng.integers(2, size=(self._min_row_count, len(directions)))
            inputs = project_inputs(base_input ^ (choices @ np.array(directions) % 2 == 1), path)
            self._sample = np.vstack([self._sample, inputs])
            yield from self._context.cache.query_batch(inputs)

    def _test_label(self, path: Path, inputs: Bools, label: np.bool_) -> Task[Bools]:
        inputs = project_inputs(inputs, path)
        labels, is_defined = self._target(
            inputs, (yield from self._context.cache.query_batch(inputs))
        )
        return np.asarray(is_defined & (labels == label))

    def _find_rule(self, path: Path) -> Task[Rule | None]:
        """Return a rule that still holds when it is forced on rows of the opposite label."""
        indices = get_free_indices(self._input_count, path)
        compared = [rule.indices[0] for rule in path if rule.kind is RuleKind.COMPARISON]
        indices = np.setdiff1d(indices, compared)
        follows_comparison = bool(path) and path[-1].kind is RuleKind.COMPARISON
        for _ in range(_MAX_REFUTATIONS):
            inputs, labels = self._get_examples(path)
            rule = self._confirmed.get(path)
            if rule is not None and _is_rule_consistent(rule, inputs, labels):
                return rule
            rule = find_consistent_rule(
                inputs, labels, indices, prefer_comparison=follows_comparison
            )
            if rule is None or not self._can_afford(sum(_RULE_TEST_COUNTS)):
                return None
            if rule.kind is RuleKind.COMPARISON:
                inputs[:, rule.indices[0]] = labels == rule.label
            else:
                inputs = inputs[labels != rule.label]
            rule.force_firing(inputs, fires=True)
            batches = np.split(self._context.rng.permutation(inputs), np.cumsum(_RULE_TEST_COUNTS))
            for batch in batches[: -2 if rule.kind is RuleKind.LITERAL else -1]:
                if not _is_rule_consistent(rule, *(yield from self._query_subspace(path, batch))):
                    break
            else:
                self._confirmed[path] = rule
                return rule
        return None

    def _learn_split(self, path: Path, split_depth: int) -> Task[Split | None]:
        if not split_depth or not self._can_afford(_SPLIT_ROW_COUNT):
            return None
        inputs, labels = yield from self._sample_subspace(path, _SPLIT_ROW_COUNT)
        index = find_split_index(inputs, labels, get_free_indices(self._input_count, path))
        if index is None:
            return None
        low = yield from self._learn_branch((*path, create_split_rule(index, 0)), split_depth - 1)
        if low is None:
            return None
        high = yield from self._learn_branch((*path, create_split_rule(index, 1)), split_depth - 1)
        return None if high is None else Split(index, (low, high))


def _is_rule_consistent(rule: Rule, inputs: Bools, labels: Bools) -> bool:
    predicted = rule.label ^ (inputs[:, rule.indices[0]] & (rule.kind is RuleKind.COMPARISON))
    return not (rule.compute_firing(inputs) & (predicted != labels)).any()
