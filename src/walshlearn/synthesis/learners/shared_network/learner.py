"""The shared network as a learner. One network serves all outputs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.tasks import LimitReached, Task
from walshlearn.logic.circuit import Circuit
from walshlearn.logic.cubes import CubeMatrix
from walshlearn.logic.predictors import CircuitPredictor
from walshlearn.synthesis.circuit_hypothesis import CircuitHypothesis
from walshlearn.synthesis.learner import Learner, SynthesisProblem
from walshlearn.synthesis.learners.shared_network.boundary import BoundaryPool
from walshlearn.synthesis.learners.shared_network.growth import (
    MIN_QUERIES_PER_INPUT,
    NetworkGrowth,
)
from walshlearn.synthesis.membership import MembershipOracle


@dataclass(frozen=True, kw_only=True)
class SharedNetworkConfig:
    """When a network is grown, and when its refuted outputs go to the next learner.

    Attributes:
        min_outputs: Fewer unsolved outputs have nothing to share.
        min_inputs: A box with fewer inputs is quick for any learner.
        max_inputs: With more relevant inputs, the network takes too long.
        max_outputs: So it does with more outputs, since a patch considers every signal.
        min_connections: The later learners finish sooner than the network's kernels compile if
            fewer pairs of an input and an output are connected,
        min_support: or if no output reads this many inputs,
        min_found_share: unless the scan has found under this share of the inputs.
        min_queries: On a smaller budget, the scan misses inputs and decision lists do better.
        reserved_queries: The first growth leaves this many, so that its result can be tested.
        budget_share: Of the remaining budget, for the network's own queries.
        max_steps: Of the walk that shrinks the network.
        passing_batches: After a correction, the consecutive batches of tests that must pass.
    """

    max_inputs: int
    max_steps: int
    min_connections: int
    max_outputs: float = math.inf
    min_support: int = 0
    min_found_share: float = 0.75
    min_outputs: int = 2
    min_inputs: int = 13
    min_queries: int = 8000
    reserved_queries: int = 2048
    budget_share: float = 0.85
    passing_batches: int = 2


# Where queries cost little, BDDs learn in less time what takes a network long.
_LOW_COST_CONFIG = SharedNetworkConfig(
    max_inputs=200, max_steps=450_000, max_outputs=256, min_connections=128, min_support=16
)
_HIGH_COST_CONFIG = SharedNetworkConfig(max_inputs=768, max_steps=2_500_000, min_connections=32)
_FORM = "gate network"


def _get_config(membership: MembershipOracle) -> SharedNetworkConfig:
    return _LOW_COST_CONFIG if membership.has_low_query_cost else _HIGH_COST_CONFIG


def is_network_candidate(problem: SynthesisProblem, output_indices: Sequence[int]) -> bool:
    """Return whether these outputs, and the remaining budget, suit a shared network."""
    membership = problem.membership
    config = _get_config(membership)
    counts = problem.sensitivity.sensitivity_counts[list(output_indices)]
    input_count = int(np.count_nonzero(counts.any(axis=0)))
    min_queries = max(config.min_queries, MIN_QUERIES_PER_INPUT * input_count)
    supports = np.count_nonzero(counts, axis=1)
    is_small = supports.sum() < config.min_connections or supports.max() < config.min_support
    is_scan_complete = input_count >= config.min_found_share * membership.input_count
    return (
        not (is_small and is_scan_complete)
        and config.min_outputs <= len(output_indices) <= config.max_outputs
        and membership.input_count >= config.min_inputs
        and input_count <= config.max_inputs
        and config.budget_share * membership.remaining_rows >= min_queries
        and membership.vote.queries_per_input == 1
    )


@dataclass(frozen=True)
class NetworkHypothesis(CircuitHypothesis):
    """One output of a snapshot of the network. Its tests aim at the whole current network."""

    boundary: BoundaryPool

    def sample_boundary(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        return self.boundary.take_cubes(rng, cube_count)


class SharedNetwork:
    """Grows one network for those of `output_indices` that are unsolved when it starts.

    Attributes:
        hypotheses: The latest snapshot of each output, by its index.
    """

    def __init__(self, problem: SynthesisProblem, output_indices: Sequence[int]) -> None:
        self.hypotheses: dict[int, NetworkHypothesis] = {}
        self._live_outputs = set(output_indices)
        self._problem = problem
        self._membership = problem.membership
        self._config = _get_config(problem.membership)
        self._growth: NetworkGrowth | None = None
        self._query_limit = 0

    def correct_output(self, index: int, counterexamples: BoolArray) -> Task[bool]:
        """Update all hypotheses. Return whether that of output `index` fits `counterexamples`."""
        if index in self._live_outputs and self._growth is None:
            self._growth = self._create_growth()
        if self._growth and index in self._live_outputs:
            yield from self._update_hypotheses(self._growth, counterexamples)
        if index in self._live_outputs:
            return True
        # A network that has stopped at a limit may have finished this output.
        if (hypothesis := self.hypotheses.get(index)) is None or len(counterexamples):
            return False
        inputs, outputs = self._membership.examples.concatenate_chunks()
        return np.array_equal(hypothesis(inputs).words[0], outputs.ones.words[index])

    def _update_hypotheses(self, growth: NetworkGrowth, counterexamples: BoolArray) -> Task[None]:
        try:
            is_fitted = yield from self._fit_network(growth, counterexamples)
        except LimitReached:
            if not self.hypotheses:
                with suppress(LimitReached):
                    growth.fit_all_examples()
                self._take_snapshot(growth, growth.consistent_aig)
            raise
        if is_fitted or not self.hypotheses:
            self._take_snapshot(growth, growth.fit.build_aig())
        self._live_outputs = set(growth.output_indices[~growth.fit.is_abandoned].tolist())
        if not is_fitted:
            self._live_outputs.clear()

    def _create_growth(self) -> NetworkGrowth | None:
        problem = self._problem
        indices = [index for index in sorted(self._live_outputs) if not problem.is_solved(index)]
        if not is_network_candidate(problem, indices):
            self._live_outputs.clear()
            return None
        self._live_outputs = set(indices)
        query_budget = int(self._config.budget_share * self._membership.remaining_rows)
        self._query_limit = self._membership.context.budget.query_count + query_budget
        return NetworkGrowth(self._membership, problem.sensitivity, np.array(indices))

    def _fit_network(self, growth: NetworkGrowth, counterexamples: BoolArray) -> Task[bool]:
        """Fit until new tests and all known examples pass. Return False at a limit."""
        membership = self._membership
        inputs = BitMatrix.from_array(counterexamples)
        labels = yield from growth.query_labels(inputs)
        if self.hypotheses and (yield from growth.fit_unrestricted(inputs, labels)):
            return True
        passing_count = 0
        has_covered_inputs = False
        while growth.fit.step_count < self._config.max_steps and not growth.fit.is_abandoned.all():
            query_budget = self._query_limit - membership.context.budget.query_count
            has_covered_inputs = has_covered_inputs or not growth.has_queued_inputs
            is_in_reserve = membership.remaining_rows < self._config.reserved_queries
            if (
                query_budget <= 0
                and not self.hypotheses
                and (is_in_reserve or not has_covered_inputs)
            ):
                break
            if growth.has_queued_inputs:
                yield from growth.activate_inputs(query_budget)
            elif passing_count < self._config.passing_batches and query_budget > 0:
                has_passed = yield from growth.run_tests(query_budget)
                passing_count = passing_count + 1 if has_passed else 0
            elif (yield from self._fit_known_examples(growth, inputs, labels)):
                return True
        return False

    def _fit_known_examples(
        self, growth: NetworkGrowth, inputs: BitMatrix, labels: BitMatrix
    ) -> Task[bool]:
        """Return whether the network fits these and all other examples. If not, correct it."""
        growth.fit_all_examples()
        if not (yield from growth.fit_unrestricted(inputs, labels)):
            return False
        inputs, outputs = self._membership.examples.concatenate_chunks()
        labels = BitMatrix(outputs.ones.words[growth.output_indices], inputs.row_count)
        return (yield from growth.fit_unrestricted(inputs, labels))

    def _take_snapshot(self, growth: NetworkGrowth, aig: tuple[IntArray, IntArray]) -> None:
        context = self._membership.context
        all_names = context.output_names
        output_names = tuple(all_names[index] for index in growth.output_indices)
        circuit = Circuit(context.properties.input_names, output_names, *aig)
        boundary = BoundaryPool(growth.fit, context.input_count)
        for output in np.flatnonzero(~growth.fit.is_abandoned).tolist():
            predictor = CircuitPredictor(circuit, output, _FORM)
            index = int(growth.output_indices[output])
            self.hypotheses[index] = NetworkHypothesis(predictor, boundary)


class SharedNetworkLearner(Learner):
    """One output's view of a `SharedNetwork`."""

    has_own_budget = True

    def __init__(self, network: SharedNetwork, output_index: int) -> None:
        self._network = network
        self._output_index = output_index
        self._has_waited = False

    @property
    def hypothesis(self) -> NetworkHypothesis | None:  # type: ignore[override]
        return self._network.hypotheses.get(self._output_index)

    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """The network sets its own budget, since it works for all outputs."""
        if not (self._has_waited or self._network.hypotheses):
            # One iteration lets the earlier learners solve what they can of the other outputs.
            self._has_waited = True
            return False
        is_fitted = yield from self._network.correct_output(self._output_index, counterexamples)
        self.has_failed = not is_fitted
        return is_fitted
