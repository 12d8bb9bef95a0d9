"""Learning the cubes on which an initial hypothesis must be forced to 0 or to 1.

The cost depends on the number of those cubes, and not on the size of the hypothesis.
"""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray
from walshlearn.core.tasks import Task
from walshlearn.logic.circuit import AigBuilder
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix
from walshlearn.logic.decision_list import DecisionList
from walshlearn.synthesis.learner import Hypothesis, Learner
from walshlearn.synthesis.learners.decision_list.covering import (
    ConflictingExamples,
    SequentialCovering,
)
from walshlearn.synthesis.membership import MembershipOracle, flip_each_input


@dataclass(frozen=True, kw_only=True)
class PatchConfig:
    """The tests of a cube, and the limits past which an output is learned afresh.

    Attributes:
        tests_per_cube: The random inputs in a cube that must have its value.
        max_cubes: For each of the two values.
        max_literals: In those cubes together.
        min_rows: All outputs' patches together may request this many rows,
        budget_divisor: or the remaining budget divided by this, if that is more,
        max_rows_per_input: but each output's only this many for each input of the oracle.
    """

    tests_per_cube: int = 24
    max_cubes: int = 12
    max_literals: int = 512
    min_rows: int = 2000
    budget_divisor: int = 8
    max_rows_per_input: int = 100


_CONFIG = PatchConfig()


@dataclass(frozen=True)
class PatchedHypothesis:
    """`initial`, except that it has the value v wherever `patches[v]` is true."""

    initial: Hypothesis
    patches: dict[bool, DecisionList]
    form = "patched logic"

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        words = self.initial(inputs).words
        for value, patch in self.patches.items():
            words = words | patch(inputs).words if value else words & ~patch(inputs).words
        return BitMatrix(words, inputs.row_count)

    def sample_boundary(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        parts: list[Hypothesis] = [self.initial, *self.patches.values()]
        cubes = np.concatenate([part.sample_boundary(rng, cube_count) for part in parts])
        return rng.permutation(cubes)[:cube_count]

    def emit_nodes(self, builder: AigBuilder) -> int:
        literal = self.initial.emit_nodes(builder)
        for value, patch in self.patches.items():
            literal = builder.add_mux(patch.emit_nodes(builder), int(value), literal)
        return literal


class PatchBudget:
    """The rows that all outputs' patches may still request."""

    def __init__(self, membership: MembershipOracle) -> None:
        share = membership.remaining_rows // _CONFIG.budget_divisor
        self.remaining_rows = max(share, _CONFIG.min_rows)


class PatchLearner(Learner):
    """Covers the errors of `initial` with cubes, and proposes them once each has been tested.

    An untested cube could be far too large, and make the logic worse than it was.
    """

    def __init__(
        self,
        membership: MembershipOracle,
        output_index: int,
        initial: Hypothesis,
        shared_budget: PatchBudget,
    ) -> None:
        self._membership = membership
        self._output_index = output_index
        self._initial = initial
        self._shared_budget = shared_budget
        self._remaining_rows = _CONFIG.max_rows_per_input * membership.input_count
        self._patches: dict[bool, DecisionList] = {}
        self._probed_rows = np.zeros((0, membership.input_count), np.bool_)
        self._tested_cubes: set[bytes] = set()

    def propose_hypothesis(self, counterexamples: BoolArray, query_budget: int) -> Task[bool]:
        """Refit and query, until every cube holds a probed error and has passed its tests."""
        membership = self._membership
        budget = membership.context.budget
        row_limit = budget.requested_rows + query_budget
        if membership.has_low_query_cost:
            # Otherwise every test is an example already.
            yield from membership.query_output(counterexamples, self._output_index, True)
        while self._fit_patches():
            if budget.requested_rows > row_limit:
                return False
            if (rows := self._plan_queries()) is None:
                self.hypothesis = PatchedHypothesis(self._initial, self._patches)
                return True
            if len(rows) > min(self._remaining_rows, self._shared_budget.remaining_rows):
                break
            self._remaining_rows -= len(rows)
            self._shared_budget.remaining_rows -= len(rows)
            yield from membership.query_output(rows, self._output_index, True)
        self.has_failed = True
        return False

    def _plan_queries(self) -> BoolArray | None:
        """Return an error's neighbors or a cube's tests, or None if no cube needs either."""
        for patch in self._patches.values():
            probed_indices = patch.find_matching_rules(self._probed_rows)
            for index, cube in enumerate(patch.cubes[:-1]):
                if index not in probed_indices:
                    row = patch.seed_inputs[index][None]
                    self._probed_rows = np.concatenate([self._probed_rows, row])
                    return flip_each_input(row, np.arange(len(cube))).reshape(-1, len(cube))
                if cube.tobytes() not in self._tested_cubes:
                    self._tested_cubes.add(cube.tobytes())
                    bits = self._membership.rng.random((_CONFIG.tests_per_cube, len(cube))) < 0.5
                    return np.where(cube == DONT_CARE, bits, cube == 1)
        return None

    def _fit_patches(self) -> bool:
        """Fit all examples, and return whether that is within the limits."""
        membership = self._membership
        if membership.examples.is_full:
            return False
        inputs, outputs = membership.examples.concatenate_chunks()
        labels = outputs.ones.get_column(self._output_index)
        is_wrong = self._initial(inputs).get_column(0) != labels
        patches = {}
        for value in np.unique(labels[is_wrong]).tolist():
            membership.context.budget.check_deadline()
            # A cube may hold any example of its own value, but needs to hold only the errors.
            indices = np.flatnonzero(is_wrong | (labels != value))
            support = np.arange(inputs.column_count)
            covering = SequentialCovering(
                inputs.select_rows(indices), labels[indices] == value, support, indices[:0]
            )
            try:
                patch = covering.fit_decision_list(
                    membership.rng, (True,), _CONFIG.max_literals, self._patches.get(value)
                )
            except ConflictingExamples:
                return False
            if len(patch.misclassified_indices) or len(patch.cubes[:-1]) > _CONFIG.max_cubes:
                return False
            patches[value] = patch
        self._patches = patches
        return True
