"""Training a maxout network whose weights are few, and have few binary digits.

Adam minimizes the log loss while a schedule hardens the maxima, prunes weights, and then rounds
them a few at a time, so that the others make up for each (incremental quantization, Zhou et al.).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.synthesis.passive.problem import GATES_PER_DIGIT

type Weights = NDArray[np.float32]
"""Shape (units, features + 1). The last column holds the biases."""


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The optimizer and its schedule.

    Attributes:
        batch_size: The rows of one step.
        dropout_rows: The number of random dropout masks, from which each step takes a slice.
        dense_rounds: The first rounds, which train all weights.
        pruning_rounds: The next ones, each of which removes some.
        rounding_rounds: The last ones, each of which rounds and freezes some.
        learning_rate: At first.
        decay_fraction: In this last part of the rounds, the learning rate falls to zero and the
            maxima harden.
        sharpness_ratio: The factor by which their inverse temperature rises.
        momentum_rate: Adam's 1 - beta1.
        variance_rate: Adam's 1 - beta2.
        epsilon: Added to each gradient. It keeps Adam's averages from becoming subnormal and slow.
        top_quantile: The quantile of the nonzero magnitudes that is scaled to the largest weight.
    """

    batch_size: int = 256
    dropout_rows: int = 4096
    dense_rounds: int = 12
    pruning_rounds: int = 16
    rounding_rounds: int = 12
    learning_rate: float = 0.04
    decay_fraction: float = 0.6
    sharpness_ratio: float = 4.0
    momentum_rate: float = 0.1
    variance_rate: float = 0.01
    epsilon: float = 1e-10
    top_quantile: float = 0.998


_CONFIG = TrainingConfig()
_MIN_EXPONENT = -20.0
"""Lower ones would give subnormal products, which are slow."""


class Architecture(NamedTuple):
    """The shape of a network, and its regularization.

    A group's value is the maximum of zero and of its units, which are affine in the inputs. The
    output is true if the even groups have a larger sum than the odd ones.

    Attributes:
        group_count: An even number.
        group_size: The units in each group.
        dropout: The probability that training replaces an input by its mean.
        penalty: The L1 penalty, beside the mean log loss.
        initial_scale: The expected length of a unit's initial weight vector.
        sharpness: The initial inverse temperature of the soft maxima.
        magnitudes: Those that a weight may have, ascending from 0.
    """

    group_count: int
    group_size: int
    dropout: float
    penalty: float
    initial_scale: float
    sharpness: float
    magnitudes: Sequence[int]


class NetworkTrainer:
    """Trains one network.

    Args:
        rng: Draws the initial weights and the batches.
        architecture: The network.
        features: Shape (rows, features).
        labels: One for each row.
        count_excess_gates: Returns by how much a result of `train_weights` exceeds the gate limit.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        architecture: Architecture,
        features: BoolArray,
        labels: BoolArray,
        count_excess_gates: Callable[[IntArray], int],
    ) -> None:
        self._rng = rng
        self._architecture = architecture
        self._count_excess_gates = count_excess_gates
        self._means = features.mean(axis=0)
        self._design = np.c_[features - self._means, np.ones(len(labels))].astype(np.float32)
        self._signs = (2.0 * labels - 1).astype(np.float32)
        shape = architecture.group_count * architecture.group_size, self._design.shape[1]
        scale = architecture.initial_scale / shape[1] ** 0.5
        self._weights: Weights = rng.normal(0, scale, shape).astype(np.float32)
        self._momentum = np.zeros_like(self._weights)
        self._variance = np.zeros_like(self._weights)
        self._step_count = 0
        self._is_trainable = np.ones(shape, np.bool_)
        self._group_signs = np.resize(np.array([1, -1], np.float32), architecture.group_count)
        self._dropout_scales = np.ones((_CONFIG.dropout_rows, shape[1]), np.float32)
        is_kept = rng.random((_CONFIG.dropout_rows, shape[1] - 1)) >= architecture.dropout
        self._dropout_scales[:, :-1] = is_kept / (1 - architecture.dropout)
        self._unit = 1.0

    def train_weights(self, batch_count: int) -> IntArray:
        """Return integer weights and biases within the gate limit, after about `batch_count` steps.

        They apply to features of 0 and 1, and have the layout of `Weights`.
        """
        rounding_start = _CONFIG.dense_rounds + _CONFIG.pruning_rounds
        round_count = rounding_start + _CONFIG.rounding_rounds
        for index in range(round_count):
            if index >= rounding_start:
                self._freeze_weights(round_count - index)
            elif index >= _CONFIG.dense_rounds:
                magnitude = np.quantile(np.abs(self._weights[:, :-1]), _CONFIG.top_quantile)
                self._unit = float(magnitude) / self._architecture.magnitudes[-1] or 1.0
                self._prune_weights(rounding_start - index)
            decay = min((1 - index / round_count) / _CONFIG.decay_fraction, 1)
            sharpness = self._architecture.sharpness * _CONFIG.sharpness_ratio ** (1 - decay)
            penalty = self._architecture.penalty if index < rounding_start else 0.0
            for _ in range(batch_count // round_count + 1):
                gradient = self._compute_gradient(sharpness)
                gradient[:, :-1] += penalty * np.sign(self._weights[:, :-1])
                self._take_step(gradient, _CONFIG.learning_rate * decay)
        while self._prune_weights(1):
            pass
        return self._round_weights()

    def _compute_gradient(self, sharpness: float) -> Weights:
        """Return the gradient of the mean log loss on a random batch, with soft maxima."""
        size = _CONFIG.batch_size
        rows = self._rng.integers(len(self._design), size=size)
        offset = self._rng.integers(_CONFIG.dropout_rows - size)
        batch = self._design[rows] * self._dropout_scales[offset : offset + size]
        units = (sharpness * self._weights @ batch.T).reshape(len(self._group_signs), -1, size)
        maxima = units.max(axis=1, initial=0)
        shares = np.exp(np.maximum(units - maxima[:, None], _MIN_EXPONENT))
        totals = shares.sum(axis=1) + np.exp(np.maximum(-maxima, _MIN_EXPONENT))
        scores = self._group_signs @ (maxima + np.log(totals)) / sharpness
        slopes = (np.tanh(scores / 2) - self._signs[rows]) / (2 * size)
        shares *= (self._group_signs[:, None] * slopes / totals)[:, None]
        return np.asarray(shares.reshape(-1, size) @ batch)

    def _take_step(self, gradient: Weights, learning_rate: float) -> None:
        self._step_count += 1
        gradient += _CONFIG.epsilon
        self._momentum += _CONFIG.momentum_rate * (gradient - self._momentum)
        self._variance += _CONFIG.variance_rate * (gradient**2 - self._variance)
        learning_rate *= (1 - (1 - _CONFIG.variance_rate) ** self._step_count) ** 0.5
        learning_rate /= 1 - (1 - _CONFIG.momentum_rate) ** self._step_count
        step = self._momentum / (np.sqrt(self._variance) + _CONFIG.epsilon)
        self._weights -= learning_rate * step * self._is_trainable

    def _round_weights(self) -> IntArray:
        """Return each weight with the nearest allowed magnitude, as a multiple of `_unit`."""
        weights = self._weights[:, :-1] / self._unit
        choices = np.array(self._architecture.magnitudes)
        magnitudes = choices[np.searchsorted((choices[:-1] + choices[1:]) / 2, np.abs(weights))]
        rounded = np.copysign(magnitudes, weights)
        biases = np.rint(self._weights[:, -1] / self._unit - rounded @ self._means)
        return np.asarray(np.c_[rounded, biases], np.int64)

    def _prune_weights(self, remaining_rounds: int) -> bool:
        """Remove this round's share of the excess gates. Return whether there were any."""
        rounded = self._round_weights()
        excess = self._count_excess_gates(rounded)
        if excess <= 0 and remaining_rounds > 1:
            return False
        magnitudes = np.abs(self._weights[:, :-1])
        count = np.count_nonzero(rounded[:, :-1] == 0)
        count += max(math.ceil(excess / GATES_PER_DIGIT * 2 / (remaining_rounds + 1)), 0)
        pruned = np.unravel_index(np.argsort(magnitudes, None, "stable")[:count], magnitudes.shape)
        self._weights[pruned] = 0
        self._is_trainable[pruned] = False
        return excess > 0

    def _freeze_weights(self, remaining_rounds: int) -> None:
        """Round this round's share of the trainable weights, the largest first."""
        indices = np.nonzero(self._is_trainable[:, :-1])
        rounded = self._round_weights()[indices] * self._unit
        order = np.argsort(-np.abs(self._weights[indices]), kind="stable")
        order = order[: 2 * len(order) // (remaining_rounds + 1)]
        frozen = indices[0][order], indices[1][order]
        self._weights[frozen] = rounded[order]
        self._is_trainable[frozen] = False
