"""Learning a linear threshold function, with the smallest integer weights that fit."""

import math
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.parities import Parities
from walshlearn.bits.runtime import BoolArray, FloatArray, IntArray
from walshlearn.core.tasks import Task
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import CubeMatrix, create_universal_cubes
from walshlearn.logic.threshold import Threshold
from walshlearn.spectral.margins import minimize_hinge_loss
from walshlearn.synthesis.equivalence import mutation
from walshlearn.synthesis.learner import Learner
from walshlearn.synthesis.membership import MembershipOracle
from walshlearn.synthesis.sensitivity import SensitivityScan


@dataclass(frozen=True, kw_only=True)
class LinearThresholdConfig:
    """The test for candidate outputs, and the fit.

    Attributes:
        max_small_support: A function of at most this many inputs is left to other learners.
        min_variance: So is an output whose variance, as +1 or -1, is at most this.
        min_linear_fraction: The fraction of the variance that terms of degree 1 must carry.
        max_nonlinear_weight: The Fourier weight that terms of higher degree may carry.
        error_multiple: Scales the sampling error that is allowed for in the degree-1 weight.
        influence_ratio: An input is influential if it is within this factor of the most sensitive.
        boundary_cube_count: Boundary cubes that an iteration queries, at a low query cost.
        mutants_per_cube: Queries for each of those.
        regularization: The penalty on the weights in the hinge loss.
        target_margins: The margins of that loss, in the order tried.
        bits_per_cycle: Example bits that a step of the fit processes in one processor cycle.
        max_weights: The magnitudes to which the largest weight is scaled, in the order tried.
    """

    max_small_support: int = 14
    min_variance: float = 0.05
    min_linear_fraction: float = 0.15
    max_nonlinear_weight: float = 0.6
    error_multiple: float = 1.5
    influence_ratio: int = 8
    boundary_cube_count: int = 2048
    mutants_per_cube: int = 2
    regularization: float = 1e-3
    target_margins: tuple[float, ...] = (1, 1 / 4, 1 / 16, 1 / 64)
    bits_per_cycle: int = 4
    max_weights: tuple[int, ...] = (*range(1, 129), 256, 1024, 4096, 2**16)


_CONFIG = LinearThresholdConfig()


@dataclass(frozen=True)
class LinearThresholdFunction:
    """A threshold function whose terms are single inputs.

    Attributes:
        input_count: The number of inputs.
        support: The input index of each term of `function`.
        function: The weights and the threshold.
    """

    input_count: int
    support: IntArray
    function: Threshold
    form = "threshold"

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        return BitMatrix.from_columns(self.function(inputs)[None])

    def emit_nodes(self, builder: AigBuilder) -> int:
        """Add the function to `builder`, and return its output literal."""
        return self.function.emit_nodes(builder)

    def sample_boundary(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        """Return random assignments of the support, with inputs flipped up to the threshold."""
        bits = rng.integers(2, size=(cube_count, len(self.support)), dtype=np.int8)
        order = rng.permutation(len(self.support))
        contributions = self.function.weights[order] * (1 - 2 * bits)
        margins = contributions.sum(axis=1, keepdims=True) - self.function.threshold + 0.5
        reduces_margin = contributions * margins > 0
        reductions = np.cumsum(2 * np.abs(contributions) * reduces_margin, axis=1)
        bits ^= reduces_margin & (reductions < np.abs(margins))
        cubes = create_universal_cubes(cube_count, self.input_count)
        cubes[:, self.support[order]] = bits
        return cubes


def is_threshold_candidate(
    membership: MembershipOracle, scan: SensitivityScan, output_index: int
) -> bool:
    """Return whether an output looks like a threshold function whose BDD would be large.

    It must be unate in many inputs. Any linear threshold function also has at least half of its
    Fourier weight on degrees 0 and 1, which is estimated from the search's uniform sample.
    """
    input_count = membership.input_count
    if not scan.is_unate[output_index] or input_count <= _CONFIG.max_small_support:
        return False
    counts = scan.sensitivity_counts[output_index]
    is_influential = _CONFIG.influence_ratio * counts > counts.max()
    has_small_support = 0 < np.count_nonzero(is_influential) <= _CONFIG.max_small_support
    # Only a small scan may reach the boundary just once, at a row where few inputs are pivotal.
    if has_small_support and membership.has_low_query_cost:
        return False
    inputs, outputs = membership.context.sample.concatenate_chunks()
    row_count = inputs.row_count
    signs = 1 - 2.0 * outputs.ones.get_column(output_index)
    if (variance := float(signs.var())) <= _CONFIG.min_variance:
        return False
    linear_terms = Parities.from_terms(input_count, [(index,) for index in range(input_count)])
    weights = (linear_terms.compute_correlations(signs, inputs) / row_count) ** 2 - 1 / row_count
    sampling_error = math.sqrt(2 * input_count) / row_count + 1 / math.sqrt(row_count)
    min_weight = _CONFIG.min_linear_fraction * variance
    if has_small_support and weights[~is_influential].sum() < min_weight:
        return False
    upper_bound = weights.sum() + _CONFIG.error_multiple * sampling_error
    return bool(upper_bound > max(variance - _CONFIG.max_nonlinear_weight, min_weight))


class LinearThresholdLearner(Learner):
    """Minimizes a hinge loss on the shared examples, and rounds the weights."""

    hypothesis: LinearThresholdFunction | None = None

    def __init__(self, membership: MembershipOracle, output_index: int) -> None:
        self._membership = membership
        self._output_index = output_index
        input_count = membership.input_count
        linear_terms = [(index,) for index in range(input_count)]
        self._terms = Parities.from_terms(input_count, [(), *linear_terms])
        self._weights = np.zeros(input_count + 1)

    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """Refit the weights. The learner fails if no rounding of them fits every example."""
        membership = self._membership
        budget = membership.context.budget
        if self.hypothesis is not None and membership.has_low_query_cost:
            boundary = self.hypothesis.sample_boundary(membership.rng, _CONFIG.boundary_cube_count)
            cubes = np.concatenate([counterexamples.view(np.int8), boundary])
            mutants = mutation.mutate_cubes(membership.rng, cubes, _CONFIG.mutants_per_cube)
            yield from membership.query_batch(mutants, store_examples=True)
        inputs, outputs = membership.examples.concatenate_chunks()
        labels = outputs.ones.get_column(self._output_index)
        unit_weights = self._fit_separating_weights(inputs, labels)
        self.has_failed = unit_weights is None
        if unit_weights is None:
            return False
        for max_weight in _CONFIG.max_weights:
            budget.check_deadline()
            if hypothesis := self._round_weights(unit_weights * max_weight, inputs, labels):
                self.hypothesis = hypothesis
                break
        return True

    def _fit_separating_weights(self, inputs: BitMatrix, labels: BoolArray) -> FloatArray | None:
        """Return input weights of maximum magnitude 1 that fit every example, or None.

        Many examples near the boundary make the loss ill-conditioned, so the optimizer can stop
        with a few errors on separable examples. The fit then continues with a smaller target
        margin, at which those errors dominate the loss. It does not if few weights are large,
        since other learners give such a function fewer gates.
        """
        membership = self._membership

        def record_step() -> None:
            membership.context.budget.check_deadline()
            cycle_count = inputs.row_count * inputs.column_count // _CONFIG.bits_per_cycle
            self.cost += membership.cycles_to_queries(cycle_count)

        for margin in _CONFIG.target_margins:
            # The hinge is fixed at 1, so a smaller margin is the same as larger weights.
            penalty = _CONFIG.regularization * margin**2
            self._weights = margin * minimize_hinge_loss(
                self._terms, inputs, labels, penalty, self._weights / margin, record_step
            )
            unit_weights: FloatArray = self._weights[1:] / (np.abs(self._weights[1:]).max() or 1.0)
            if self._round_weights(unit_weights * _CONFIG.max_weights[-1], inputs, labels):
                return unit_weights
            influential_count = np.count_nonzero(_CONFIG.influence_ratio * np.abs(unit_weights) > 1)
            if influential_count <= _CONFIG.max_small_support:
                break
        return None

    def _round_weights(
        self, weights: FloatArray, inputs: BitMatrix, labels: BoolArray
    ) -> LinearThresholdFunction | None:
        """Return the function of the rounded `weights`, or None if no threshold fits `labels`."""
        integer_weights = np.rint(weights).astype(np.int64)
        support = np.flatnonzero(integer_weights)
        untuned = Threshold(self._terms[support + 1], integer_weights[support], 0)
        function = untuned.tune_threshold(inputs, labels, 0.0)
        if not np.array_equal(function(inputs), labels):
            return None
        return LinearThresholdFunction(inputs.column_count, support, function)
