"""Logistic regression on Boolean features, and its rounding to a small adder tree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.logic.circuit import TRUE, AigBuilder
from walshlearn.logic.expressions.adders import WeightedSum
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive.problem import GATES_PER_DIGIT, build_classifier

type DesignMatrix = NDArray[np.float32]
"""Shape (features, rows), of zeros and ones. The first feature is constant."""

FORM = "weighted vote"


@dataclass(frozen=True, kw_only=True)
class VoteConfig:
    """The parameters of the regression and the rounding.

    Attributes:
        max_step_halvings: In the line search of a Newton step.
        loss_tolerance: A step that lowers the loss by less is the last.
        max_weight: The integer to which the largest weight is scaled.
        min_digit_cost: The log loss that a digit must save, at first.
        digit_cost_ratio: Multiplies that until the circuit fits.
    """

    max_step_halvings: int = 8
    loss_tolerance: float = 0.1
    max_weight: int = 64
    min_digit_cost: float = 0.01
    digit_cost_ratio: float = 1.6


_CONFIG = VoteConfig()


class Vote(NamedTuple):
    """The weights of a logistic regression, and the Hessian of its penalized loss."""

    weights: FloatArray
    hessian: FloatArray


def compute_log_loss(scores: FloatArray, labels: BoolArray) -> float:
    return float(np.logaddexp(0, np.where(labels, -scores, scores)).sum())


def compute_derivatives(scores: FloatArray, labels: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the first and second derivatives of the log loss by each row's score."""
    probabilities = 0.5 + 0.5 * np.tanh(scores / 2)
    return probabilities - labels, probabilities * (1 - probabilities)


def compute_scores(design: DesignMatrix, weights: FloatArray) -> FloatArray:
    return (weights.astype(np.float32) @ design).astype(np.float64)


def fit_vote(
    design: DesignMatrix, labels: BoolArray, weights: FloatArray, penalty: float, step_count: int
) -> Vote:
    """Take up to `step_count` Newton steps from `weights`, with the L2 `penalty`."""

    def compute_loss(weights: FloatArray) -> float:
        scores = compute_scores(design, weights)
        return compute_log_loss(scores, labels) + penalty / 2 * float(weights @ weights)

    for _ in range(step_count):
        slopes, curvatures = compute_derivatives(compute_scores(design, weights), labels)
        scaled = design * np.sqrt(curvatures, dtype=np.float32)
        hessian = scaled @ scaled.T + penalty * np.eye(len(design))
        step = np.linalg.solve(hessian, design @ slopes.astype(np.float32) + penalty * weights)
        loss = compute_loss(weights)
        for _ in range(_CONFIG.max_step_halvings):
            if (decrease := loss - compute_loss(weights - step)) >= 0:
                weights = weights - step
                break
            step /= 2
        if decrease < _CONFIG.loss_tolerance:
            break
    return Vote(weights, hessian)


def prune_vote(vote: Vote, min_significance: float, max_count: int) -> tuple[IntArray, FloatArray]:
    """Remove features one at a time, and move the other weights to make up for each.

    Args:
        vote: The regression.
        min_significance: A feature goes if its squared weight over its variance is lower.
        max_count: The most features to keep, with the constant.

    Returns:
        The indices of the kept features, and their weights.
    """
    covariance = np.linalg.inv(vote.hessian)
    variances = covariance.diagonal().copy()
    weights = vote.weights.copy()
    updates = np.empty_like(covariance)
    is_kept = np.ones(len(weights), np.bool_)
    for step in range(len(weights) - 1):
        indices = np.flatnonzero(is_kept)[1:]
        significances = weights[indices] ** 2 / variances[indices]
        if significances.min() >= min_significance and len(indices) < max_count:
            break
        index = indices[significances.argmin()]
        column = covariance[index] - updates[:step, index] @ updates[:step]
        weights -= weights[index] / column[index] * column
        updates[step] = column / np.sqrt(column[index])
        variances -= updates[step] ** 2
        is_kept[index] = False
    return np.flatnonzero(is_kept), weights[is_kept]


def compile_vote(
    builder: AigBuilder, literals: list[int], vote: Vote, max_gates: int
) -> CircuitPredictor:
    """Return the sign of `vote` over `literals`, with weights rounded to fit in `max_gates`."""
    unit = float(np.abs(vote.weights[1:]).max(initial=0)) / _CONFIG.max_weight or 1.0
    # The constant is rounded last, so that it makes up for the errors of all other weights.
    factor = np.linalg.cholesky(np.linalg.inv(vote.hessian[::-1, ::-1] * unit**2))
    digit_cost = _CONFIG.min_digit_cost
    while True:
        weights = _round_weights(vote.weights[::-1] / unit, factor, digit_cost)[::-1]
        digit_cost *= _CONFIG.digit_cost_ratio
        if GATES_PER_DIGIT * (_count_digits(weights[1:]).sum() - 2) > max_gates:
            continue
        initial_gate_count = len(builder)
        total = WeightedSum(int(np.abs(weights).sum()).bit_length() + 1)
        for literal, weight in zip([TRUE, *literals[1:]], weights.tolist(), strict=True):
            total.add_literal(literal, weight)
        classifier = build_classifier(builder, total.build_bits(builder)[-1] ^ 1, FORM)
        builder.truncate_gates(initial_gate_count)
        if len(classifier.circuit.gates) <= max_gates:
            return classifier


def _count_digits(values: IntArray) -> IntArray:
    """Return the fewest powers of two that give each of `values` by adding and subtracting."""
    magnitudes = np.abs(values)
    return np.asarray(np.bitwise_count(3 * magnitudes ^ magnitudes), np.int64)


def _round_weights(weights: FloatArray, factor: FloatArray, digit_cost: float) -> IntArray:
    """Round each weight in turn, and move the later ones to make up for it.

    Args:
        weights: In units of the result. The last is the constant, whose digits are free.
        factor: The lower Cholesky factor of the inverse Hessian.
        digit_cost: The increase of the loss that one digit less is worth.
    """
    choices = np.arange(-2 * _CONFIG.max_weight, 2 * _CONFIG.max_weight + 1)
    choice_costs = 2 * digit_cost * _count_digits(choices)
    weights = weights.copy()
    for index, deviation in enumerate(factor.diagonal()[:-1].tolist()):
        errors = (weights[index] - choices) / deviation
        weights[index:] -= errors[(errors**2 + choice_costs).argmin()] * factor[index:, index]
    weights[-1] = np.floor(weights[-1])
    return np.asarray(np.rint(weights), np.int64)
