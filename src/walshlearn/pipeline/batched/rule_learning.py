"""Decision lists from all queries of a run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import LimitReached
from walshlearn.synthesis.batched.rules import RuleFit
from walshlearn.synthesis.learner import Hypothesis
from walshlearn.synthesis.output_state import Proposal


@dataclass(frozen=True, kw_only=True)
class RuleLearningConfig:
    """When the lists are fitted again, and when they are final.

    Attributes:
        examples_per_new_row: A refit waits until the examples have grown by one in this many.
        min_passing_rows: The lists are final after this many rows without an error,
        passing_share: which must also be this share of all examples.
    """

    examples_per_new_row: int = 16
    min_passing_rows: int = 2**13
    passing_share: float = 1 / 3


_CONFIG = RuleLearningConfig()


class RuleLearning:
    """Keeps a `RuleFit` up to date with the examples of a run.

    Args:
        context: The run.
        get_proposals: Returns the hypotheses of the adaptive learners.
        is_enabled: Whether lists are fitted at all.

    Attributes:
        fit: The latest fit, or None before the first one.
    """

    def __init__(
        self,
        context: RunContext,
        get_proposals: Callable[[], Mapping[int, Proposal]],
        is_enabled: bool,
    ) -> None:
        self.fit: RuleFit | None = None
        self._context = context
        self._get_proposals = get_proposals
        self._is_enabled = is_enabled
        (self._rng,) = context.rng.spawn(1)
        self._examples = SampleBuffer()
        self._fitted_rows = 0
        self._first_passing_row = 0

    @property
    def reliable_outputs(self) -> set[int]:
        return set(self.fit.reliable_hypotheses) if self.fit else set()

    @property
    def has_converged(self) -> bool:
        """Whether every output without state has a reliable list that has passed enough rows."""
        passing_rows = self._fitted_rows - self._first_passing_row
        return passing_rows >= max(
            _CONFIG.min_passing_rows, _CONFIG.passing_share * self._fitted_rows
        )

    @property
    def refit_interval(self) -> int:
        """The new examples that the current fit may be used for."""
        return self._fitted_rows // _CONFIG.examples_per_new_row

    @property
    def needs_refit(self) -> bool:
        return self._examples.row_count > self._fitted_rows + self.refit_interval

    def add_examples(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Store `outputs`, which may cover only the first rows of `inputs`."""
        self._examples.append_batch(self._context.forbidden.project_inputs(inputs), outputs)

    def refit_rules(self) -> None:
        """Fit the deterministic Boolean outputs to all examples, until the deadline."""
        if not self._is_enabled or self._examples.row_count == self._fitted_rows:
            return
        context = self._context
        estimate = context.noise_estimate
        previous = self.fit.consistent_hypotheses if self.fit else {}
        # Failing fits are the slow ones, and an adaptive learner may have made them needless.
        skipped = self.find_solved_outputs() - previous.keys()
        indices = [
            index
            for index in context.encoding.boolean_outputs
            if not (estimate.noise[index] or estimate.has_state[index] or index in skipped)
        ]
        passed = {
            index: previous[index]
            for index in self.reliable_outputs.intersection(indices)
            if self.is_consistent(previous[index], index)
        }
        inputs, outputs = self._examples.concatenate_chunks()
        self._fitted_rows = inputs.row_count
        if not passed or len(passed) + len(skipped) < np.count_nonzero(~estimate.has_state):
            self._first_passing_row = inputs.row_count
        if not indices:
            self.fit = None
            return
        with suppress(LimitReached):
            check_deadline = context.budget.check_deadline
            self.fit = RuleFit(inputs, outputs.ones, indices, self._rng, passed, check_deadline)

    def find_solved_outputs(self) -> set[int]:
        """Return the outputs for which an adaptive learner's hypothesis fits every example."""
        return {
            index
            for index, proposal in self._get_proposals().items()
            if proposal.is_consistent and self.is_consistent(proposal.hypotheses[0], index)
        }

    def is_consistent(self, hypothesis: Hypothesis, output_index: int) -> bool:
        """Return whether `hypothesis` fits every example. Noisy ones refute nothing."""
        if self._context.noise_estimate.noise[output_index] or not self._examples.row_count:
            return True
        inputs, outputs = self._examples.concatenate_chunks()
        return np.array_equal(
            hypothesis(inputs).get_column(0), outputs.ones.get_column(output_index)
        )

    def merge_proposals(self, proposals: Mapping[int, Proposal]) -> dict[int, Proposal]:
        """Return `proposals` as the examples judge them, with the lists for the other outputs."""
        merged = dict(proposals)
        for index, proposal in proposals.items():
            if proposal.is_consistent and not self.is_consistent(proposal.hypotheses[0], index):
                merged[index] = replace(proposal, is_consistent=False, is_tested=False)
        reliable_outputs = self.reliable_outputs
        noise = self._context.noise_estimate.noise
        for index, rules in self.fit.hypotheses.items() if self.fit else ():
            other = merged.get(index, Proposal([], is_consistent=False, is_tested=False))
            if other.is_tested or (other.is_consistent and index not in reliable_outputs):
                continue
            if not noise[index] and self.is_consistent(rules, index):
                merged[index] = Proposal([rules], True, is_tested=index in reliable_outputs)
            elif not other.is_consistent:
                merged[index] = replace(other, hypotheses=[*other.hypotheses, rules])
        return merged
