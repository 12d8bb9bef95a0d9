"""Structure recovery as a learner. One recovery serves all outputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray
from walshlearn.core.tasks import Task
from walshlearn.logic.expressions.graph import ExpressionGraph
from walshlearn.logic.expressions.predictor import (
    create_expression_predictors,
)
from walshlearn.structure.queries import Examples
from walshlearn.structure.recovery import StructureRecovery
from walshlearn.synthesis.circuit_hypothesis import ExpressionHypothesis
from walshlearn.synthesis.learner import Learner
from walshlearn.synthesis.membership import MembershipOracle


@dataclass(frozen=True, kw_only=True)
class WordLevelConfig:
    """Limits on structure recovery. It spends up to them only on evidence of structure.

    Attributes:
        max_queries: For one attempt.
        budget_share: Caps the first attempt at a share of the remaining budget.
        retry_budget_share: The same for an attempt after a counterexample.
        max_attempts: For all outputs together.
        min_queries: On a smaller budget, the bit-level learners make better use of it.
        max_initial_examples: The shared examples that the first attempt starts from.
        max_counterexamples: Of one output, for one attempt.
    """

    max_queries: int = 100_000
    budget_share: float = 0.97
    retry_budget_share: float = 0.5
    max_attempts: int = 4
    min_queries: int = 1000
    max_initial_examples: int = 256
    max_counterexamples: int = 8


_CONFIG = WordLevelConfig()


class SharedRecovery:
    """Runs structure recovery on `output_indices`, and again on outputs that are then refuted."""

    def __init__(self, membership: MembershipOracle, output_indices: Sequence[int]) -> None:
        self._membership = membership
        self._graph = ExpressionGraph(membership.input_count)
        self._output_indices = list(output_indices)
        self._recovery: StructureRecovery | None = None
        self._hypotheses: dict[int, ExpressionHypothesis] = {}
        self._attempt_count = 0

    def find_hypothesis(
        self, output_index: int, counterexamples: BoolArray
    ) -> Task[ExpressionHypothesis | None]:
        """Return a hypothesis that fits `counterexamples` and the shared examples, or None."""
        if self._recovery is None:
            if self._membership.remaining_rows < _CONFIG.min_queries:
                return None
            self._recovery = self._create_recovery()
            yield from self._run_attempt(self._recovery, _CONFIG.budget_share)
        recovery = self._recovery
        if output_index in self._hypotheses and len(counterexamples):
            rows = counterexamples[: _CONFIG.max_counterexamples]
            recovery.add_examples(Examples(rows, (yield from self._query_rows(rows))))
        while hypothesis := self._hypotheses.get(output_index):
            recovery.add_examples(self._find_mismatches(hypothesis, output_index))
            if not self._is_refuted(recovery, hypothesis, output_index):
                return hypothesis
            if self._attempt_count == _CONFIG.max_attempts:
                return None
            yield from self._run_attempt(recovery, _CONFIG.retry_budget_share)
        return None

    def _create_recovery(self) -> StructureRecovery:
        membership = self._membership
        inputs, outputs = membership.examples.concatenate_chunks()
        row_count = _CONFIG.max_initial_examples
        examples = Examples(
            inputs.slice_rows(0, row_count).to_array(),
            outputs.ones.slice_rows(0, row_count).to_array(),
        )
        # A generator of its own leaves the other learners' random choices as they are.
        (rng,) = membership.rng.spawn(1)
        input_names = membership.context.properties.input_names
        return StructureRecovery(self._graph, examples, rng, input_names)

    def _run_attempt(self, recovery: StructureRecovery, budget_share: float) -> Task[None]:
        self._attempt_count += 1
        query_budget = min(int(budget_share * self._membership.remaining_rows), _CONFIG.max_queries)
        task = recovery.recover_outputs(self._output_indices, query_budget)
        with suppress(StopIteration):
            rows = next(task)
            while True:
                self._membership.context.budget.check_deadline()
                rows = task.send((yield from self._query_rows(rows)))
        nodes = recovery.get_output_nodes()
        predictors = create_expression_predictors(self._graph, list(nodes.values()))
        self._hypotheses = dict(zip(nodes, map(ExpressionHypothesis, predictors), strict=True))
        # Later attempts only repair: the other outputs have gone to the bit-level learners.
        self._output_indices = list(nodes)

    def _query_rows(self, rows: BoolArray) -> Task[BoolArray]:
        membership = self._membership
        membership.exempt_rows += len(rows)
        inputs = BitMatrix.from_array(rows)
        outputs = yield from membership.query_batch(inputs, not membership.has_low_query_cost)
        return outputs.to_array()

    def _find_mismatches(self, hypothesis: ExpressionHypothesis, output_index: int) -> Examples:
        inputs, outputs = self._membership.examples.concatenate_chunks()
        is_wrong = hypothesis(inputs).get_column(0) != outputs.ones.get_column(output_index)
        rows = np.flatnonzero(is_wrong)[: _CONFIG.max_counterexamples]
        return Examples(inputs.unpack_rows(rows), outputs.ones.unpack_rows(rows))

    @staticmethod
    def _is_refuted(
        recovery: StructureRecovery, hypothesis: ExpressionHypothesis, output_index: int
    ) -> bool:
        examples = recovery.examples
        predicted = hypothesis(BitMatrix.from_array(examples.inputs)).get_column(0)
        return not np.array_equal(predicted, examples.outputs[:, output_index])


class WordLevelLearner(Learner):
    """One output's view of a `SharedRecovery`."""

    has_own_budget = True

    def __init__(self, recovery: SharedRecovery, output_index: int) -> None:
        self._recovery = recovery
        self._output_index = output_index

    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """The recovery sets its own budget, since it works for all outputs."""
        hypothesis = yield from self._recovery.find_hypothesis(self._output_index, counterexamples)
        self.has_failed = hypothesis is None
        self.hypothesis = hypothesis or self.hypothesis
        return not self.has_failed
