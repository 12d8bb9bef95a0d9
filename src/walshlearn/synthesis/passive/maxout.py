"""Maxout networks as circuits of adders and comparators.

Groups of one unit make a network of rectifiers, which suits images and other measurements. In large
groups the units compete as the rules of a decision list do, which suits priority logic.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import zip_longest

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder
from walshlearn.logic.expressions.adders import WeightedSum
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.passive.maxout_training import Architecture, NetworkTrainer
from walshlearn.synthesis.passive.problem import Examples, Fit, Problem, build_classifier

FORM = "maxout network"


@dataclass(frozen=True, kw_only=True)
class MaxoutConfig:
    """The networks that are tried, and the problems that they are for.

    Attributes:
        architectures: At `max_gates`. A lower limit scales their larger dimension down.
        min_gates: With a lower limit, no network is tried.
        max_gates: No network is larger.
        min_rows: With fewer examples, no network is tried.
        max_rows: Only this many examples are used.
        max_inputs: With more inputs, no network is tried.
        batches_per_row: Sets the length of training,
        max_batches: up to this many steps.
    """

    architectures: tuple[Architecture, ...] = (
        Architecture(
            group_count=48,
            group_size=1,
            dropout=0.2,
            penalty=1e-4,
            initial_scale=0.3,
            sharpness=8.0,
            magnitudes=(0, 1, 2, 4, 8),
        ),
        Architecture(
            group_count=4,
            group_size=12,
            dropout=0.0,
            penalty=1e-4,
            initial_scale=1.0,
            sharpness=1.0,
            magnitudes=range(33),
        ),
    )
    min_gates: int = 600
    max_gates: int = 5000
    min_rows: int = 1000
    max_rows: int = 2**16
    max_inputs: int = 256
    batches_per_row: float = 0.6
    max_batches: int = 4000


_CONFIG = MaxoutConfig()


def learn_networks(problem: Problem) -> Iterator[Fit]:
    """Yield a network of each architecture."""
    if (
        problem.max_gates < _CONFIG.min_gates
        or len(problem.training) < _CONFIG.min_rows
        or not 0 < len(problem.input_indices) <= _CONFIG.max_inputs
    ):
        return
    for architecture in _CONFIG.architectures:
        scaled = _scale_architecture(architecture, min(problem.max_gates / _CONFIG.max_gates, 1))
        refit = partial(_fit_network, problem, scaled)
        yield Fit(refit(problem.training), refit)


def _scale_architecture(architecture: Architecture, scale: float) -> Architecture:
    if architecture.group_size > architecture.group_count:
        return architecture._replace(group_size=math.ceil(scale * architecture.group_size))
    return architecture._replace(group_count=2 * math.ceil(scale * architecture.group_count / 2))


def _fit_network(
    problem: Problem, architecture: Architecture, examples: Examples
) -> CircuitPredictor:
    examples = examples.slice_rows(0, _CONFIG.max_rows)
    max_gates = min(problem.max_gates, _CONFIG.max_gates)

    def compile_weights(weights: IntArray) -> CircuitPredictor:
        groups = weights.reshape(architecture.group_count, architecture.group_size, -1)
        return compile_network(len(problem.input_names), problem.input_indices, groups)

    trainer = NetworkTrainer(
        np.random.default_rng(problem.seed),
        architecture,
        examples.inputs.to_array()[:, problem.input_indices],
        examples.labels,
        lambda weights: len(compile_weights(weights).circuit.gates) - max_gates,
    )
    batch_count = min(int(_CONFIG.batches_per_row * len(examples)), _CONFIG.max_batches)
    return compile_weights(trainer.train_weights(batch_count))


def compile_network(
    input_count: int, input_indices: IntArray, groups: IntArray
) -> CircuitPredictor:
    """Return the circuit of a network, as `Architecture` defines it.

    Args:
        input_count: The inputs of the circuit.
        input_indices: Those that the network reads.
        groups: Shape (groups, units, len(input_indices) + 1): each unit's weights, then its bias.
    """
    builder = AigBuilder(input_count)
    literals = [*(2 * input_indices + 2).tolist(), TRUE]
    words = [
        reduce(
            partial(_add_maximum, builder),
            (_add_rectifier(builder, literals, unit) for unit in group.tolist()),
        )
        for group in groups
    ]
    deficit = WeightedSum(sum(1 << len(word) for word in words).bit_length() + 1)
    for index, word in enumerate(words):
        deficit.add_word(word, 1 if index % 2 else -1)
    return build_classifier(builder, deficit.build_bits(builder)[-1], FORM)


def _add_rectifier(builder: AigBuilder, literals: list[int], weights: list[int]) -> list[int]:
    """Return the bits of the maximum of zero and a weighted sum, whose last term is constant."""
    highest = weights[-1] + sum(max(weight, 0) for weight in weights[:-1])
    lowest = weights[-1] + sum(min(weight, 0) for weight in weights[:-1])
    total = WeightedSum(max(highest, ~lowest).bit_length() + 1)
    for literal, weight in zip(literals, weights, strict=True):
        total.add_literal(literal, weight)
    *bits, is_negative = total.build_bits(builder)
    return [builder.add_and(bit, is_negative ^ 1) for bit in bits[: max(highest, 0).bit_length()]]


def _add_maximum(builder: AigBuilder, left: list[int], right: list[int]) -> list[int]:
    """Return the larger of two unsigned words."""
    can_be_left = TRUE
    can_be_right = TRUE
    bits = []
    for left_bit, right_bit in reversed(list(zip_longest(left, right, fillvalue=FALSE))):
        left_one = builder.add_and(can_be_left, left_bit)
        right_one = builder.add_and(can_be_right, right_bit)
        bits.append(builder.add_or(left_one, right_one))
        can_be_left = builder.add_and(can_be_left, builder.add_and(right_one, left_bit ^ 1) ^ 1)
        can_be_right = builder.add_and(can_be_right, builder.add_and(left_one, right_bit ^ 1) ^ 1)
    return bits[::-1]
