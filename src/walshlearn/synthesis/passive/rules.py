"""Weighted votes of conjunctions, grown by boosting.

A new rule extends an old one, so it costs few gates besides its weight. After each round, all
weights are fitted again and useless rules go, so they are far fewer than boosted trees' leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from walshlearn.bits.runtime import FloatArray
from walshlearn.logic.circuit import TRUE, AigBuilder
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive import votes
from walshlearn.synthesis.passive.problem import GATES_PER_DIGIT, Examples, Fit, Problem
from walshlearn.synthesis.passive.votes import DesignMatrix


@dataclass(frozen=True, kw_only=True)
class RuleConfig:
    """The parameters of boosting.

    Attributes:
        penalty_factor: The L2 penalty of the rules' weights, over the root of the row count.
        linear_penalty: The L2 penalty in a vote of the inputs themselves.
        max_rows: Only this many examples are used.
        max_rules: Upper bound on the rules, whatever the gate limit.
        growth: The new rules of a round, as a fraction of the old ones.
        min_new_rules: Lower bound on that number.
        max_parents: The conjunctions that a round tries to extend.
        screened_per_rule: The extensions that are examined for each new rule.
        min_gain_fraction: A rule is skipped if the others of its round leave less of its gain.
        min_significance: A rule is removed if its squared weight over its variance is lower.
        max_rounds: Upper bound on the rounds.
        max_idle_rounds: It stops after this many in a row without a lower validation loss.
        newton_steps: For the final weights.
        size_ratio: Between the gate limits of the smaller votes that are also tried.
        min_gates: The smallest such limit.
    """

    penalty_factor: float = 0.2
    linear_penalty: float = 0.3
    max_rows: int = 2**14
    max_rules: int = 1000
    growth: float = 0.25
    min_new_rules: int = 8
    max_parents: int = 192
    screened_per_rule: int = 8
    min_gain_fraction: float = 0.5
    min_significance: float = 0.7
    max_rounds: int = 40
    max_idle_rounds: int = 6
    newton_steps: int = 8
    size_ratio: int = 3
    min_gates: int = 30


_CONFIG = RuleConfig()


class _Checkpoint(NamedTuple):
    validation_loss: float
    rules: list[int]
    weights: FloatArray


def learn_votes(problem: Problem) -> Iterator[Fit]:
    """Yield a vote of the inputs themselves, and then votes of rules, for several gate limits."""
    builder, features = problem.create_features()
    training = problem.training.slice_rows(0, _CONFIG.max_rows)

    penalty = _CONFIG.penalty_factor * len(training) ** 0.5

    def create_fit(rules: list[int], weights: FloatArray, penalty: float, max_gates: int) -> Fit:
        refit = partial(_fit_classifier, builder, rules, weights, penalty, max_gates)
        return Fit(refit(training), refit)

    if len(problem.input_indices) <= _CONFIG.max_rules:
        rules = [TRUE, *features[: len(problem.input_indices)]]
        yield create_fit(rules, np.zeros(len(rules)), _CONFIG.linear_penalty, problem.max_gates)
    checkpoints = list(_boost_rules(problem, training, builder, features, penalty))
    max_gates = problem.max_gates
    while checkpoints and max_gates >= _CONFIG.min_gates:
        _, rules, weights = min(checkpoints, key=lambda each: each.validation_loss)
        yield create_fit(rules, weights, penalty, max_gates)
        max_gates = min(max_gates, GATES_PER_DIGIT * len(rules)) // _CONFIG.size_ratio
        checkpoints = [each for each in checkpoints if len(each.rules) <= _count_rules(max_gates)]


def _count_rules(gate_count: int) -> int:
    """Return the number of rules that is worth rounding to `gate_count` gates."""
    return gate_count // GATES_PER_DIGIT + 1


def _build_design(builder: AigBuilder, literals: list[int], examples: Examples) -> DesignMatrix:
    packed = examples.evaluate_literals(builder, literals).words.view(np.uint8)
    return np.unpackbits(packed, 1, len(examples), "little").astype(np.float32)


def _fit_classifier(
    builder: AigBuilder,
    rules: list[int],
    weights: FloatArray,
    penalty: float,
    max_gates: int,
    examples: Examples,
) -> CircuitPredictor:
    examples = examples.slice_rows(0, _CONFIG.max_rows)
    design = _build_design(builder, rules, examples)
    vote = votes.fit_vote(design, examples.labels, weights, penalty, _CONFIG.newton_steps)
    return votes.compile_vote(builder, rules, vote, max_gates)


def _boost_rules(
    problem: Problem, training: Examples, builder: AigBuilder, features: list[int], penalty: float
) -> Iterator[_Checkpoint]:
    """Yield the rules after each round, until the validation loss stops falling."""
    rng = np.random.default_rng(problem.seed)
    feature_design = _build_design(builder, features, training)
    max_rules = min(_count_rules(problem.max_gates), _CONFIG.max_rules)
    cubes: dict[int, tuple[int, ...]] = {TRUE: ()}
    rules = [TRUE]
    weights = np.zeros(1)
    losses = []
    for _ in range(_CONFIG.max_rounds):
        design = _build_design(builder, rules, training)
        vote = votes.fit_vote(design, training.labels, weights, penalty, 1)
        kept, weights = votes.prune_vote(vote, _CONFIG.min_significance, max_rules)
        rules = [rules[index] for index in kept]
        scores = votes.compute_scores(_build_design(builder, rules, problem.validation), weights)
        losses.append(votes.compute_log_loss(scores, problem.validation.labels))
        yield _Checkpoint(losses[-1], rules.copy(), weights)
        if len(losses) - np.argmin(losses) > _CONFIG.max_idle_rounds:
            return
        parents = _sample_parents(rng, [cubes[rule] for rule in rules])
        scores = votes.compute_scores(design[kept], weights)
        extensions = _select_extensions(
            _build_design(builder, [builder.add_conjunction(each) for each in parents], training),
            feature_design,
            *votes.compute_derivatives(scores, training.labels),
            penalty,
            max(int(_CONFIG.growth * len(rules)), _CONFIG.min_new_rules),
        )
        for parent, feature, is_complemented in extensions:
            cube = (*parents[parent], features[feature] ^ is_complemented)
            if (rule := builder.add_conjunction(cube)) not in rules:
                rules.append(rule)
                cubes[rule] = cube
        weights = np.pad(weights, (0, len(rules) - len(weights)))


def _sample_parents(
    rng: np.random.Generator, cubes: list[tuple[int, ...]]
) -> list[tuple[int, ...]]:
    """Return the empty cube and random `cubes`: whole, or with a literal dropped or flipped."""
    parents = {(): None}
    for index, move, position in rng.integers(2**31, size=(_CONFIG.max_parents, 3)).tolist():
        if cube := list(cubes[index % len(cubes)]):
            position %= len(cube)
            literal = cube[position]
            cube[position : position + 1] = ([literal], [], [literal ^ 1])[move % 3]
            parents[tuple(cube)] = None
    return list(parents)


def _select_extensions(
    parents: DesignMatrix,
    features: DesignMatrix,
    slopes: FloatArray,
    curvatures: FloatArray,
    penalty: float,
    max_count: int,
) -> Iterator[tuple[int, int, bool]]:
    """Yield (parent, feature, is complemented) for the conjunctions that lower the loss most.

    Args:
        parents: The rules to extend.
        features: What they may be extended with.
        slopes: The first derivative of the loss in each row. It is overwritten.
        curvatures: The second.
        penalty: The L2 penalty.
        max_count: The most to yield.
    """
    derivatives = np.array([slopes, curvatures], np.float32)
    weighted = parents * derivatives[:, None]
    if_true = weighted @ features.T
    slope_sums, curvature_sums = np.stack([if_true, weighted.sum(axis=2)[..., None] - if_true], -1)
    gains = slope_sums**2 / (curvature_sums + penalty)
    order = np.argsort(-gains, axis=None, kind="stable")[: _CONFIG.screened_per_rule * max_count]
    for parent, feature, side in np.transpose(np.unravel_index(order, gains.shape)).tolist():
        rows = parents[parent] * (1 - features[feature] if side else features[feature])
        slope = rows @ slopes
        curvature = curvature_sums[parent, feature, side] + penalty
        if slope**2 / curvature > _CONFIG.min_gain_fraction * gains[parent, feature, side]:
            yield parent, feature, bool(side)
            slopes -= slope / curvature * rows * curvatures
            if not (max_count := max_count - 1):
                return
