"""Top-down decomposition of one function over the signals that a circuit already has."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np

from walshlearn.bits.runtime import BoolArray
from walshlearn.bits.simulation import AigSimulator, remove_dead_gates
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder
from walshlearn.logic.cones import copy_cones
from walshlearn.netlist.proof import MiterSolver
from walshlearn.netlist.resynthesis import neighborhoods
from walshlearn.netlist.resynthesis.splits import Split, SplitKind, propose_splits


@dataclass(frozen=True, kw_only=True)
class DecompositionConfig:
    """Limits of the search, and the work that its steps count as, in about microseconds.

    Attributes:
        max_claim_conflicts: A split's claim that SAT does not refute within these is assumed.
        max_proof_conflicts: Limit of the proof of the whole result.
        max_counterexamples: Limit on the refuted splits of one function.
        gates_per_term_input: A term that needs more gates for its estimated size is abandoned.
        step_work: The fixed work of a step.
        word_work: For each word of a step's sample.
        gate_word_work: For each gate and word.
        divisor_word_work: For each divisor and word.
        copy_work: For each gate that is copied and encoded for SAT.
        propagation_work: For each unit propagation.
    """

    max_claim_conflicts: int = 50
    max_proof_conflicts: int = 100_000
    max_counterexamples: int = 32
    gates_per_term_input: float = 1.5
    step_work: float = 700
    word_work: float = 2
    gate_word_work: float = 0.001
    divisor_word_work: float = 0.005
    copy_work: float = 6
    propagation_work: float = 0.3


_CONFIG = DecompositionConfig()


class DecompositionLimitError(Exception):
    """A decomposition exceeded its limit on gates or work, or could not be proven."""


@dataclass
class WorkBudget:
    """Work that is counted, so that results repeat. `deadline` is a backstop, by `monotonic`."""

    remaining: float
    deadline: float

    def charge_work(self, work: float) -> None:
        """Count `work`, and raise DecompositionLimitError if nothing remains."""
        self.remaining -= work
        if self.remaining <= 0 or monotonic() > self.deadline:
            raise DecompositionLimitError


class Interval(NamedTuple):
    """The literals of the sets on which an incompletely specified function is 1, and 0."""

    on_set: int
    off_set: int


class Strategy(NamedTuple):
    """What the subproblems of one attempt share. A step tries at most `max_terms` terms."""

    rng: np.random.Generator
    budget: WorkBudget
    max_terms: int


class FunctionDecomposer:
    """Builds a function from divisors, by splits that simulation chooses and SAT checks.

    Args:
        builder: Holds the divisors and the function, and receives the new gates.
        divisors: The literals that are free to use, starting with all inputs in order.
        max_gates: Limit on the gates that are not divisors yet.
        strategy: The attempt.
    """

    def __init__(
        self, builder: AigBuilder, divisors: Sequence[int], max_gates: int, strategy: Strategy
    ) -> None:
        strategy.budget.charge_work(_CONFIG.copy_work * len(builder))
        self._builder = builder
        self._divisors = dict.fromkeys(divisors)
        self._initial_divisor_count = len(self._divisors)
        self._max_gates = max_gates
        self._strategy = strategy
        self._solver = MiterSolver(builder.n, builder.get_gates())

    @property
    def gate_count(self) -> int:
        """The number of gates that were added to the divisors."""
        return len(self._divisors) - self._initial_divisor_count

    def decompose_function(self, literal: int) -> int:
        """Return a literal that is proven equal to `literal`, or raise DecompositionLimitError."""
        builder = self._builder
        interval = Interval(literal, literal ^ 1)
        simulator = AigSimulator(builder.n, builder.get_gates(), np.array(interval))
        vectors = neighborhoods.sample_boundary(self._strategy.rng, simulator, builder.n)
        result = self.decompose_interval(interval, vectors, 0)
        if self.gate_count > self._max_gates:
            raise DecompositionLimitError
        difference = builder.add_parity((literal, result))
        self._solver.update_gates(builder.get_gates())
        if self._solve([difference], _CONFIG.max_proof_conflicts) is not False:
            raise DecompositionLimitError
        return result

    def decompose_interval(self, interval: Interval, vectors: BoolArray, depth: int) -> int:
        """Return a literal that is probably within `interval`.

        Args:
            interval: The function.
            vectors: The base vectors of the parent function.
            depth: The number of unfinished splits, each of which will add a gate.
        """
        if self.gate_count + depth > self._max_gates:
            raise DecompositionLimitError
        builder = self._builder
        gates = builder.get_gates()
        self._solver.update_gates(gates)
        simulator = AigSimulator(builder.n, gates, np.array(interval))
        vectors = neighborhoods.resample_boundary(self._strategy.rng, simulator, vectors)
        divisors = list(self._divisors)
        simulator = AigSimulator(builder.n, gates, np.array([*interval, *divisors]))
        work_per_word = _CONFIG.word_work + _CONFIG.gate_word_work * len(gates)
        work_per_word += _CONFIG.divisor_word_work * len(divisors)
        for attempt in range(_CONFIG.max_counterexamples):
            values = neighborhoods.simulate_neighborhoods(simulator, vectors)
            self._strategy.budget.charge_work(_CONFIG.step_work + work_per_word * values[0].size)
            if not (values[0].any() and values[1].any()):
                constant = TRUE if values[0].any() else FALSE
                if self._is_within(constant, interval):
                    return constant
            else:
                max_terms = self._strategy.max_terms
                for split in propose_splits(values[2:], values[0], values[1], max_terms):
                    divisor = self._get_literal(split.divisor)
                    target = Interval(*interval[::-1]) if split.is_complemented else interval
                    result = self._apply_split(split, divisor, target, vectors, depth + 1)
                    if result is not None:
                        return result ^ split.is_complemented
            vectors[-1 - attempt] = [bit == "1" for bit in self._solver.get_input_bits()]
        raise DecompositionLimitError

    def _apply_split(
        self, split: Split, divisor: int, interval: Interval, vectors: BoolArray, depth: int
    ) -> int | None:
        """Return the function's literal, or None if a term is too large or SAT refutes `split`."""
        on_set, off_set = interval
        add_and = self._builder.add_and
        add_mux = self._builder.add_mux

        def decompose(on_set: int, off_set: int) -> int:
            return self.decompose_interval(Interval(on_set, off_set), vectors, depth)

        match split.kind:
            case SplitKind.EQUAL:
                return divisor if self._is_within(divisor, interval) else None
            case SplitKind.OR | SplitKind.PAIR:
                partner = self._get_literal(split.partner) if split.kind is SplitKind.PAIR else TRUE
                if self._solve([divisor, partner, off_set], _CONFIG.max_claim_conflicts):
                    return None
                divisor = self._add_and(divisor, partner)
                return self._add_or(divisor, decompose(add_and(on_set, divisor ^ 1), off_set))
            case SplitKind.TERM:
                max_gates = min(
                    int(_CONFIG.gates_per_term_input * split.term_size),
                    self._max_gates - self.gate_count - depth,
                )
                if (term := self._add_term(divisor, interval, vectors, max_gates)) is None:
                    return None
                return self._add_or(term, decompose(add_and(on_set, term ^ 1), off_set))
            case SplitKind.XOR:
                rest = decompose(
                    add_mux(divisor, off_set, on_set), add_mux(divisor, on_set, off_set)
                )
                return self._add_and(self._add_or(divisor, rest), self._add_and(divisor, rest) ^ 1)
            case SplitKind.UNATE:
                low = decompose(add_and(on_set, divisor ^ 1), off_set)
                high = decompose(add_and(on_set, low ^ 1), add_and(off_set, divisor))
                return self._add_or(low, self._add_and(divisor, high))
            case SplitKind.MUX:
                low = decompose(add_and(on_set, divisor ^ 1), add_and(off_set, divisor ^ 1))
                high = decompose(add_and(on_set, divisor), add_and(off_set, divisor))
                return self._add_or(self._add_and(divisor ^ 1, low), self._add_and(divisor, high))

    def _add_term(
        self, literal: int, interval: Interval, vectors: BoolArray, max_gates: int
    ) -> int | None:
        """Add `literal & h`, which covers the part of the on-set that the input `literal` decides.

        Returns:
            Its literal, or None if h needs more than `max_gates`.
        """
        gates = self._builder.get_gates()
        scratch = AigBuilder(self._builder.n)
        inputs = list(scratch.input_literals)
        divisors = copy_cones(scratch, gates, list(self._divisors), inputs)
        inputs[(literal >> 1) - 1] = TRUE ^ literal & 1
        on_set, off_set = copy_cones(scratch, gates, interval, inputs)
        inputs[(literal >> 1) - 1] ^= 1
        on_set = scratch.add_and(on_set, *copy_cones(scratch, gates, [interval.off_set], inputs))
        decomposer = FunctionDecomposer(scratch, divisors, max_gates, self._strategy)
        try:
            root = decomposer.decompose_interval(Interval(on_set, off_set), vectors, 0)
        except DecompositionLimitError:
            return None
        cone, roots = remove_dead_gates(scratch.n, scratch.get_gates(), np.array([root]))
        nodes = 2 * np.arange(scratch.n + 1, scratch.n + 1 + len(cone))
        root, *added = self._builder.add_subcircuit(
            cone, np.append(roots, nodes), self._builder.input_literals
        )
        self._divisors |= dict.fromkeys(added)
        return self._add_and(literal, root)

    def _get_literal(self, divisor: int) -> int:
        """Return the builder's literal for a divisor literal of a `Split`."""
        return list(self._divisors)[divisor >> 1] ^ divisor & 1

    def _add_and(self, left: int, right: int) -> int:
        if (literal := self._builder.add_and(left, right)) > TRUE:
            self._divisors[literal & ~1] = None
        return literal

    def _add_or(self, left: int, right: int) -> int:
        return self._add_and(left ^ 1, right ^ 1) ^ 1

    def _is_within(self, literal: int, interval: Interval) -> bool:
        """Return False if the solver finds an input on which `literal` violates `interval`."""
        violations = [literal, interval.off_set], [literal ^ 1, interval.on_set]
        return not any(self._solve(each, _CONFIG.max_claim_conflicts) for each in violations)

    def _solve(self, literals: Sequence[int], conflict_limit: int) -> bool | None:
        start = self._solver.propagation_count
        result = self._solver.is_satisfiable(*literals, conflict_limit=conflict_limit)
        work = _CONFIG.propagation_work * (self._solver.propagation_count - start)
        self._strategy.budget.charge_work(work)
        return result
