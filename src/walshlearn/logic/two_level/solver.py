"""A set of input vectors, given as gates, in an incremental SAT solver with a budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from walshlearn.bits.simulation import remove_dead_gates
from walshlearn.logic.circuit import FALSE, TRUE, Circuit
from walshlearn.logic.two_level.cover import Product

_STEPS_PER_CALL = 300
_STEPS_PER_CONFLICT = 300
_MAX_CONFLICTS_PER_CALL = 20_000


class CoverLimitError(Exception):
    """A cover has too many products, or takes too many steps to find."""


@dataclass
class StepBudget:
    """Work that several solvers share. A step is about one propagation, so no clock is read."""

    remaining_steps: int

    def charge_steps(self, step_count: int) -> None:
        """Raise CoverLimitError once the budget is spent."""
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise CoverLimitError


class SetSolver:
    """Finds input vectors on which the AIG `literal` of `circuit` is true.

    Variables 1 to `circuit.n` are the inputs, as in a `Product`.
    """

    def __init__(self, circuit: Circuit, literal: int, budget: StepBudget) -> None:
        from pysat.solvers import Minisat22

        gates, (root,) = remove_dead_gates(circuit.n, circuit.gates, np.array([literal]))
        self._input_count = circuit.n
        self._variable_count = circuit.n + len(gates)
        self._budget = budget
        self._conflict_count = 0
        self._solver = Minisat22()
        # A model lists only the variables up to the last one that the solver has seen.
        unused = self.add_variables(1)[0]
        self._solver.add_clause([unused])
        fanins = np.where(gates & 1, -(gates >> 1), gates >> 1).tolist()
        for gate, (left, right) in enumerate(fanins, circuit.n + 1):
            self._solver.append_formula([[-gate, left], [-gate, right], [gate, -left, -right]])
        if root == FALSE:
            self._solver.add_clause([-unused])
        elif root != TRUE:
            self._solver.add_clause([int(-(root >> 1) if root & 1 else root >> 1)])

    def add_variables(self, count: int) -> range:
        """Return `count` new variables."""
        self._variable_count += count
        return range(self._variable_count - count + 1, self._variable_count + 1)

    def exclude_product(self, literals: Iterable[int]) -> None:
        """Remove the solutions in which all of `literals` are true."""
        self._solver.add_clause([-literal for literal in literals])

    def prefer_literals(self, literals: Sequence[int]) -> None:
        """Make the solver try these `literals` before their complements."""
        self._solver.set_phases(literals)

    def intersects_product(self, literals: Sequence[int]) -> bool:
        """Return whether some solution has all of `literals`. Raises CoverLimitError."""
        self._solver.conf_budget(_MAX_CONFLICTS_PER_CALL)
        is_satisfiable: bool | None = self._solver.solve_limited(literals)
        if is_satisfiable is None:
            raise CoverLimitError
        conflict_count = self._solver.accum_stats()["conflicts"]
        conflict_steps = _STEPS_PER_CONFLICT * (conflict_count - self._conflict_count)
        self._conflict_count = conflict_count
        self._budget.charge_steps(_STEPS_PER_CALL + self._variable_count + conflict_steps)
        return is_satisfiable

    def find_minterm(self, literals: Sequence[int] = ()) -> Product | None:
        """Return the inputs of a solution that has all of `literals`, or None."""
        if not self.intersects_product(literals):
            return None
        return tuple(self._solver.get_model()[: self._input_count])

    def find_core(self, literals: Sequence[int]) -> Product | None:
        """Return a part of `literals` that no solution has, or None if one has them all."""
        if self.intersects_product(literals):
            return None
        return tuple(self._solver.get_core() or ())
