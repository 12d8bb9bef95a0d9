"""Decision trees that construct their own features from the splits next to their leaves.

This is the FRINGE method of Pagallo and Haussler, with XOR features besides conjunctions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder
from walshlearn.logic.expressions.adders import WeightedSum
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive.problem import Examples, Fit, Problem, build_classifier
from walshlearn.synthesis.passive.tree_growth import FORM, fit_tree, flip_labels, grow_tree


@dataclass(frozen=True, kw_only=True)
class TreeConfig:
    """Limits of the search.

    Attributes:
        max_rounds: The most trees, each on the features that the last one gave.
        max_idle_rounds: It stops after this many in a row that are no better.
        max_new_features: For each round.
        rows_per_split: Limits a tree's size.
        max_splits: So does this.
        size_ratio: Between the split counts of the smaller trees that are also tried.
        split_cost: In validation errors, when trees are compared.
        max_validation_error: No feature is constructed from a tree that is this bad.
        common_term_count: The inputs that this many largest parities share are tried as a factor.
        max_trees: In a forest.
        feature_fraction: The share of the features that each tree of a forest sees.
    """

    max_rounds: int = 12
    max_idle_rounds: int = 3
    max_new_features: int = 96
    rows_per_split: int = 8
    max_splits: int = 1000
    size_ratio: float = 2.0
    split_cost: float = 0.02
    max_validation_error: float = 0.44
    common_term_count: int = 3
    max_trees: int = 15
    feature_fraction: float = 0.5


_CONFIG = TreeConfig()


def learn_trees(problem: Problem) -> Iterator[Fit]:
    """Yield trees and a forest, also beside a parity factor such as an adder's `a ^ b`."""
    builder, features = problem.create_features()
    terms = [set(term) for term in problem.largest_terms]
    common = set.intersection(*terms[: _CONFIG.common_term_count] or [set()])
    factor = builder.add_parity(2 * index + 2 for index in sorted(common))
    for base in dict.fromkeys((FALSE, factor)):
        yield from _learn_trees_beside(problem, builder, features, base)


def _learn_trees_beside(
    problem: Problem, builder: AigBuilder, initial_features: list[int], base: int
) -> list[Fit]:
    """Return the best round's tree, its prefixes and a forest, each XOR the literal `base`."""
    training = flip_labels(builder, base, problem.training)
    max_splits = min(len(training) // _CONFIG.rows_per_split + 1, _CONFIG.max_splits)
    features = initial_features
    best_fits: list[Fit] = []
    best_score = np.inf
    best_round = 0
    used_features: list[int] = []
    for round_index in count():
        tree = grow_tree(builder, features, training, min(max_splits, problem.max_gates))
        fits: list[Fit] = []
        scores = []
        split_count = len(tree.nodes)
        while split_count or not fits:
            root = builder.add_parity((base, tree.emit_nodes(builder, split_count)))
            classifier = build_classifier(builder, root, FORM)
            # A tree that fits all its examples may grow until it fits the new ones too.
            refit_splits = max_splits if split_count == len(tree.nodes) else split_count
            fits.append(Fit(classifier, partial(fit_tree, builder, features, base, refit_splits)))
            error_count = problem.validation.count_errors(classifier)
            scores.append(error_count + _CONFIG.split_cost * split_count)
            split_count = int(split_count / _CONFIG.size_ratio)
        used_features += tree.literals
        if min(scores) < best_score:
            best_fits = fits
            is_exact = not problem.validation.count_errors(fits[0].classifier)
            best_score = min(scores)
            best_round = round_index
        if (
            round_index + 1 == _CONFIG.max_rounds
            or round_index - best_round == _CONFIG.max_idle_rounds
            or best_score > _CONFIG.max_validation_error * len(problem.validation)
        ):
            break
        constructed = (*tree.literals, *tree.construct_features(builder, _CONFIG.max_new_features))
        features = list(dict.fromkeys([*initial_features, *(each & ~1 for each in constructed)]))
    if not is_exact and best_score <= _CONFIG.max_validation_error * len(problem.validation):
        features = list(dict.fromkeys([*initial_features, *used_features]))
        refit = partial(_fit_forest, problem, builder, features, base, max_splits)
        best_fits.append(Fit(refit(problem.training), refit))
    return best_fits


def _fit_forest(
    problem: Problem,
    builder: AigBuilder,
    features: list[int],
    base: int,
    max_splits: int,
    examples: Examples,
) -> CircuitPredictor:
    """Return `base` XOR the majority of as many trees as fit, each on a sample of `features`."""
    rng = np.random.default_rng(problem.seed)
    examples = flip_labels(builder, base, examples)
    forest = build_classifier(builder, base, FORM)
    roots = []
    for tree_count in range(1, _CONFIG.max_trees + 1):
        sampled = rng.permutation(features)[
            : int(_CONFIG.feature_fraction * len(features)) + 1
        ].tolist()
        roots.append(
            grow_tree(builder, sampled, examples, max_splits).emit_nodes(builder, max_splits)
        )
        if tree_count % 2:
            margin = WeightedSum(tree_count.bit_length() + 1)
            margin.add_literal(TRUE, tree_count // 2)
            for root in roots:
                margin.add_literal(root, -1)
            root = builder.add_parity((base, margin.build_bits(builder)[-1]))
            if (
                larger := build_classifier(builder, root, "forest")
            ).cone.gate_count > problem.max_gates:
                break
            forest = larger
    return forest
