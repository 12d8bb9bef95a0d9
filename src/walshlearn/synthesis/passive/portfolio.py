"""Runs all passive learners on one output, and scores their results on the validation examples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.decision_list import DecisionList
from walshlearn.synthesis.learners.decision_list.covering import (
    POLARITIES,
    ConflictingExamples,
    SequentialCovering,
)
from walshlearn.synthesis.passive.algebraic import learn_polynomial, learn_symmetric
from walshlearn.synthesis.passive.maxout import learn_networks
from walshlearn.synthesis.passive.memorization import learn_complete_table
from walshlearn.synthesis.passive.problem import (
    Classifier,
    Examples,
    Fit,
    Problem,
    build_classifier,
    count_gates,
)
from walshlearn.synthesis.passive.rules import learn_votes
from walshlearn.synthesis.passive.trees import learn_trees
from walshlearn.synthesis.passive.words import learn_word_bits


@dataclass(frozen=True, kw_only=True)
class PortfolioConfig:
    """How candidates are compared, and the limits of the decision list.

    Attributes:
        training_weight: The training error rate counts as that of this many validation rows. It
            decides where those are few.
        min_rows_per_literal: A decision list with fewer rows per literal only memorizes them.
        max_literals: Upper bound on the literal count of a decision list.
        literal_slack: After a consistent list, the limit is this multiple of its literals.
        max_list_revisions: The further fits that start from the last list, to find a shorter one.
        max_revised_rows: Limit on the examples of all those fits together.
        network_error_range: Networks are slow to train, so they are tried only if the lowest
            validation error of the other learners is within this range.
    """

    training_weight: int = 8
    min_rows_per_literal: int = 3
    max_literals: int = 3000
    literal_slack: float = 1.25
    max_list_revisions: int = 9
    max_revised_rows: int = 2**13
    network_error_range: tuple[float, float] = (0.005, 0.4)


_CONFIG = PortfolioConfig()


@dataclass(frozen=True)
class Candidate:
    """A fit with its scores.

    Attributes:
        fit: The classifier, and how to refit it.
        gate_count: At least the gates of its circuit.
        validation_error: Its error rate on the validation examples.
        cost: What selection minimizes: its validation errors, with small terms that break ties.
        is_consistent: Whether it is right on all examples.
    """

    fit: Fit
    gate_count: int
    validation_error: float
    cost: float
    is_consistent: bool

    @classmethod
    def from_fit(cls, fit: Fit, problem: Problem) -> Self:
        gate_count = count_gates(fit.classifier)
        error_count = problem.validation.count_errors(fit.classifier)
        training_error = problem.training.count_errors(fit.classifier) / len(problem.training)
        cost = error_count + _CONFIG.training_weight * training_error
        return cls(
            fit,
            gate_count,
            error_count / max(len(problem.validation), 1),
            cost + problem.doubling_cost * math.log2(1 + gate_count),
            is_consistent=cost == 0,
        )


def _fit_constant(examples: Examples) -> Classifier:
    """Return the majority label."""
    label = int(2 * examples.labels.sum() > len(examples))
    return build_classifier(AigBuilder(examples.inputs.column_count), label, "constant")


def propose_candidates(
    problem: Problem, sufficient_gates: float, *, is_constant_only: bool = False
) -> list[Candidate]:
    """Return the learners' results, the quickest learners' first.

    Args:
        problem: The output.
        sufficient_gates: A consistent result within this many gates ends the search. No network
            has more.
        is_constant_only: Whether the only result is the majority label, which is always the first.
    """
    candidates = [Candidate.from_fit(Fit(_fit_constant(problem.training)), problem)]
    for learners in (
        (learn_polynomial, learn_word_bits),
        (learn_symmetric, learn_trees, _learn_decision_list, learn_complete_table),
        (learn_votes,),
    ):
        if is_constant_only or is_solved(candidates, sufficient_gates):
            break
        candidates += [
            Candidate.from_fit(fit, problem) for learn in learners for fit in learn(problem)
        ]
    low, high = _CONFIG.network_error_range
    if not is_constant_only and low < min(each.validation_error for each in candidates) < high:
        share = replace(problem, max_gates=int(min(problem.max_gates, sufficient_gates)))
        candidates += [Candidate.from_fit(fit, problem) for fit in learn_networks(share)]
    return candidates


def is_solved(candidates: list[Candidate], max_gates: float) -> bool:
    """Return whether one of `candidates` is consistent, within `max_gates`."""
    return any(each.is_consistent and each.gate_count <= max_gates for each in candidates)


def _learn_decision_list(problem: Problem) -> Iterator[Fit]:
    if classifier := _fit_decision_list(problem, problem.training):
        yield Fit(classifier, lambda examples: _fit_decision_list(problem, examples) or classifier)


def _fit_decision_list(problem: Problem, examples: Examples) -> Classifier | None:
    """Return the shortest consistent decision list within the literal limit, or None."""
    rng = np.random.default_rng(problem.seed)
    indices = problem.input_indices
    max_literals = min(len(examples) // _CONFIG.min_rows_per_literal, _CONFIG.max_literals)

    def fit_list(polarity: tuple[bool, ...], previous: DecisionList | None = None) -> DecisionList:
        covering = SequentialCovering(examples.inputs, examples.labels, indices, indices[:0])
        return covering.fit_decision_list(rng, polarity, max_literals, previous)

    def get_length(decision_list: DecisionList) -> float:
        return math.inf if len(decision_list.misclassified_indices) else decision_list.literal_count

    try:
        lists = {}
        for polarity in POLARITIES:
            lists[polarity] = fit_list(polarity)
            max_literals = int(
                min(max_literals, _CONFIG.literal_slack * get_length(lists[polarity]))
            )
    except ConflictingExamples:
        return None
    polarity, shortest = min(lists.items(), key=lambda pair: get_length(pair[1]))
    if get_length(shortest) == math.inf:
        return None
    revised = shortest
    for _ in range(min(_CONFIG.max_list_revisions, _CONFIG.max_revised_rows // len(examples))):
        revised = fit_list(polarity, revised)
        shortest = min(shortest, revised, key=get_length)
    builder = AigBuilder(shortest.n)
    return build_classifier(builder, shortest.emit_nodes(builder), shortest.form)
