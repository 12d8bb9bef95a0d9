"""One output under synthesis: its learners, and the hypothesis that is being tested."""

from dataclasses import dataclass

from walshlearn.bits.runtime import BoolArray
from walshlearn.synthesis.learner import Hypothesis, Learner


@dataclass(frozen=True)
class Proposal:
    """The result of synthesis for one output.

    Attributes:
        hypotheses: The current hypothesis, and then each learner's latest.
        is_consistent: Whether the first has no known counterexample.
        is_tested: Whether it has also passed an equivalence query.
    """

    hypotheses: list[Hypothesis]
    is_consistent: bool
    is_tested: bool


@dataclass(kw_only=True)
class OutputSynthesisState:
    """The loop's state for one output.

    Attributes:
        output_index: The output.
        learners: By their factories' names, in order of priority.
        counterexamples: The known inputs on which `hypothesis` is wrong.
        query_budget: For its next iteration.
        hypothesis: The one that equivalence queries test.
        is_consistent: Whether it has no known counterexample.
        is_tested: Whether it has also passed an equivalence query.
    """

    output_index: int
    learners: dict[str, Learner]
    counterexamples: BoolArray
    query_budget: int
    hypothesis: Hypothesis | None = None
    is_consistent: bool = False
    is_tested: bool = False
    proposer: Learner | None = None
    """The learner that proposed `hypothesis`."""

    @property
    def active_learners(self) -> list[Learner]:
        return [learner for learner in self.learners.values() if not learner.has_failed]

    @property
    def is_pending(self) -> bool:
        """Whether it needs a new hypothesis, and some learner may still find one."""
        return not self.is_consistent and bool(self.active_learners)

    def adopt_shared_update(self) -> None:
        """Take the proposer's hypothesis, if work on another output has changed it."""
        if self.is_consistent and self.proposer and self.proposer.hypothesis is not self.hypothesis:
            self.hypothesis = self.proposer.hypothesis
            self.is_tested = False

    def build_proposal(self) -> Proposal:
        candidates = [self.hypothesis, *(learner.hypothesis for learner in self.learners.values())]
        return Proposal([each for each in candidates if each], self.is_consistent, self.is_tested)
