"""The protocol between the CEGIS loop and the learners. docs/architecture.md has an example."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray
from walshlearn.core.properties import QueryCost
from walshlearn.core.spectrum import Spectrum
from walshlearn.core.tasks import Task
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import CubeMatrix
from walshlearn.synthesis.membership import MembershipOracle
from walshlearn.synthesis.sensitivity import SensitivityScan


class Hypothesis(Protocol):
    """An immutable Boolean function that a learner proposes for one output."""

    @property
    def form(self) -> str:
        """The name of its class in summaries and model files."""

    def __call__(self, inputs: BitMatrix, /) -> BitMatrix:
        """Return one column, which is set where the output is 1."""

    def sample_boundary(self, rng: np.random.Generator, cube_count: int, /) -> CubeMatrix:
        """Return cubes near which the output changes, spread over all parts of the function."""

    def emit_nodes(self, builder: AigBuilder, /) -> int:
        """Add gates that compute the function, and return their output literal."""


class Learner(ABC):
    """Proposes hypotheses for one output. Only `propose_hypothesis` must be implemented.

    Attributes:
        hypothesis: The latest proposal. If learners share state, one may change another's.
        has_failed: Set by the learner when more iterations would not help.
        cost: The queries that it has spent, which the loop adds, plus any computation that the
            learner adds as queries.
        can_sample_disagreements: Whether it implements `sample_disagreements`.
        can_refit_without_queries: Whether a `query_budget` of 0 still improves its hypothesis.
        has_own_budget: Whether it ignores `query_budget`. Its queries are then not its `cost`, and
            if it fails, the next learner runs in the same iteration.
    """

    has_own_budget = False
    has_failed = False
    cost = 0
    can_sample_disagreements = False
    can_refit_without_queries = False
    hypothesis: Hypothesis | None = None

    @abstractmethod
    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """Update `hypothesis`.

        Args:
            counterexamples: Inputs of shape (rows, input_count) on which the output's last
                hypothesis, from this learner or another, was wrong. At first there are none.
            query_budget: About how many rows to request.

        Returns:
            Whether `hypothesis` now has no known counterexample.
        """

    @property
    def can_guide_similar_outputs(self) -> bool:
        """Whether `follow_similar_output` would gain anything from this learner."""
        return False

    def follow_similar_output(self, other: Self) -> None:  # noqa: B027 - optional
        """Take hints from the same factory's learner for an output with similar sensitivities."""

    def sample_disagreements(self, max_rows: int) -> BoolArray:
        """Return inputs on which `hypothesis` differs from another that fits the examples."""
        raise TypeError(f"{type(self).__name__} does not set can_sample_disagreements")


@dataclass(frozen=True, kw_only=True)
class SynthesisProblem:
    """What factories and their learners may use.

    Attributes:
        membership: Queries the oracle, and holds the examples that all learners share.
        sensitivity: Which inputs each output was seen to depend on.
        spectra: Each output's spectrum so far.
        initial_hypotheses: The logic of a model that the run continues from, by output index.
        is_solved: Whether an output, given its index, has a hypothesis with no counterexample.
    """

    membership: MembershipOracle
    sensitivity: SensitivityScan
    spectra: Mapping[int, Spectrum]
    initial_hypotheses: Mapping[int, Hypothesis] = field(default_factory=dict)
    is_solved: Callable[[int], bool] = lambda _: False


@dataclass(frozen=True, kw_only=True)
class LearnerFactory:
    """What each package in `synthesis.learners` exports as `FACTORY`.

    Attributes:
        create_learners: Takes the problem and output indices, and returns a learner for each
            output that suits its hypothesis class. Those learners may share state, and so learn
            a group of outputs together.
        priorities: For each query cost, its rank among an output's learners, the lowest first.
            Each later learner gets about an eighth of the queries of the one before it.
        uses_spectra: Whether its learners are created again whenever the spectra improve.
    """

    create_learners: Callable[[SynthesisProblem, Sequence[int]], Mapping[int, Learner]]
    priorities: Mapping[QueryCost, int]
    uses_spectra: bool = False
