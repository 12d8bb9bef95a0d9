"""Proofs of equivalence. They run in a child process, the only way to bound a SAT solver's time."""

import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Literal

from walshlearn.bits.runtime import IntArray
from walshlearn.logic.circuit import FALSE, AigBuilder, Circuit
from walshlearn.utils.child_process import run_in_child_process

type ProofStatus = Literal["proven", "refuted", "timeout", "failed"]


@dataclass(frozen=True, kw_only=True)
class ProofConfig:
    """The schedule of solver calls for each output of the miter.

    Attributes:
        sat_conflict_limits: Limits of the initial SAT rounds. They keep a hard output from
            delaying an easy refutation.
        sat_time_fraction: Fraction of the timeout after which later SAT rounds are skipped.
        sweeping_conflict_limits: Limits of the rounds of SAT sweeping that follow, which exploits
            shared internal functions. 0 means no limit.
    """

    sat_conflict_limits: tuple[int, ...] = (1_000, 30_000)
    sat_time_fraction: float = 0.25
    sweeping_conflict_limits: tuple[int, ...] = (100_000, 0)


_CONFIG = ProofConfig()


@dataclass(frozen=True)
class ProofResult:
    """The outcome of an equivalence proof.

    Attributes:
        status: "failed" means that the solver crashed or ran out of memory.
        counterexample: For "refuted", the bits of an input on which the circuits differ. None if
            the timeout expired between the refutation and the extraction of that input.
    """

    status: ProofStatus
    counterexample: str | None = None


def prove_equivalence(first: Circuit, second: Circuit, timeout: float) -> ProofResult:
    """Compare two circuits, port by position, for at most `timeout` seconds."""
    data = pickle.dumps(
        [(circuit.n, circuit.gates, circuit.outputs) for circuit in (first, second)]
    )
    with TemporaryDirectory() as directory:
        # The child appends each finding to a file, so that it survives a timeout or a crash.
        log_path = Path(directory, "findings")
        log_path.touch()
        process = run_in_child_process(
            _run_proof, str(log_path), str(timeout), stdin_data=data, timeout=timeout
        )
        findings = log_path.read_text().split("\n")[:-1]
    match findings:
        case ["proven"]:
            return ProofResult("proven")
        case ["refuted", *bits]:
            return ProofResult("refuted", bits[0] if bits else None)
    return ProofResult("timeout" if process is None else "failed")


class MiterSolver:
    """An incremental SAT solver over the Tseitin encoding of an AND-inverter graph."""

    def __init__(self, input_count: int, gates: IntArray) -> None:
        from pysat.solvers import Cadical195

        self._input_count = input_count
        self._solver = Cadical195()
        self._solver.add_clause([-_to_dimacs(FALSE)])
        self._gate_count = 0
        self.update_gates(gates)

    @property
    def propagation_count(self) -> int:
        """The unit propagations so far, a repeatable measure of the solver's work."""
        return int(self._solver.accum_stats()["propagations"])

    def update_gates(self, gates: IntArray) -> None:
        """Encode the rows that were appended to `gates` since the last call."""
        first_node = self._input_count + 1 + self._gate_count
        for node, (left, right) in enumerate(gates[self._gate_count :].tolist(), first_node):
            gate, left, right = map(_to_dimacs, (2 * node, left, right))
            self._solver.append_formula([[-gate, left], [-gate, right], [gate, -left, -right]])
        self._gate_count = len(gates)

    def is_satisfiable(self, *literals: int, conflict_limit: int | None = None) -> bool | None:
        """Return whether all `literals` can be true together, or None at `conflict_limit`."""
        assumptions = [_to_dimacs(literal) for literal in literals]
        if conflict_limit is None:
            return bool(self._solver.solve(assumptions))
        self._solver.conf_budget(conflict_limit)
        result: bool | None = self._solver.solve_limited(assumptions)
        return result

    def get_input_bits(self) -> str:
        """Return the inputs of the last satisfying assignment."""
        assignment = set(self._solver.get_model())
        variables = (_to_dimacs(2 * node) for node in range(1, self._input_count + 1))
        return "".join("1" if variable in assignment else "0" for variable in variables)


def _to_dimacs(literal: int) -> int:
    variable = (literal >> 1) + 1
    return -variable if literal & 1 else variable


def _run_proof(log_path: str, timeout: str) -> None:
    """Solve the miter of the two circuits pickled on stdin, and log findings to `log_path`."""
    sat_deadline = monotonic() + _CONFIG.sat_time_fraction * float(timeout)
    circuits = pickle.load(sys.stdin.buffer)
    builder = AigBuilder(circuits[0][0])
    first, second = (
        builder.add_subcircuit(gates, outputs, builder.input_literals)
        for _, gates, outputs in circuits
    )
    differences = dict.fromkeys(
        builder.add_parity(pair) for pair in zip(first, second, strict=True)
    )
    differences.pop(FALSE, None)
    solver = MiterSolver(builder.n, builder.get_gates())
    attempts = [(False, limit) for limit in _CONFIG.sat_conflict_limits]
    attempts += [(True, limit) for limit in _CONFIG.sweeping_conflict_limits]
    with Path(log_path).open("a", buffering=1) as log:
        for attempt, (use_sweeping, conflict_limit) in enumerate(attempts):
            for difference in list(differences):
                if use_sweeping:
                    differs = _solve_by_sweeping(builder, difference, conflict_limit)
                elif attempt == 0 or monotonic() < sat_deadline:
                    differs = solver.is_satisfiable(difference, conflict_limit=conflict_limit)
                else:
                    break
                if differs:
                    print("refuted", file=log)
                    if not use_sweeping or solver.is_satisfiable(difference):
                        print(solver.get_input_bits(), file=log)
                    return
                if differs is not None:
                    del differences[difference]
        if not differences:
            print("proven", file=log)


def _solve_by_sweeping(builder: AigBuilder, literal: int, conflict_limit: int) -> bool | None:
    """Return whether `literal` can be true, or None at `conflict_limit`. It gives no assignment."""
    from aigverse.algorithms import equivalence_checking

    from walshlearn.netlist.conversion import to_aig

    miter = builder.build_circuit([""] * builder.n, [""], [literal])
    graph = to_aig(miter.n, miter.gates.tolist(), miter.outputs.tolist())
    constant = to_aig(miter.n, [], [FALSE])
    is_false = equivalence_checking(graph, constant, conflict_limit=conflict_limit)
    return None if is_false is None else not is_false
