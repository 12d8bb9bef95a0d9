"""The child process that rewrites a graph, with ABC or aigverse. Few imports keep its startup fast.

Work is counted, in about microseconds, so that results repeat. The clock is only a backstop.
"""

import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from aigverse import abc, algorithms
from aigverse.networks import Aig

from walshlearn.netlist.abc import INITIAL_SCRIPT, RESTRUCTURING_SCRIPTS
from walshlearn.netlist.conversion import GateList, from_aig, to_aig


@dataclass(frozen=True, kw_only=True)
class RewritingConfig:
    """The costs and limits of the rewriting loop.

    Attributes:
        abc_startup_work: The work of starting ABC for a pass and for its proof.
        abc_initial_work: For each gate, of `INITIAL_SCRIPT`.
        abc_restructuring_work: For each gate, of one of `RESTRUCTURING_SCRIPTS`.
        convergence_ratio: A pass is progress if it keeps less than this fraction of the gates.
        max_proof_conflicts: A result whose proof needs more SAT conflicts is discarded.
    """

    abc_startup_work: int = 100_000
    abc_initial_work: int = 150
    abc_restructuring_work: int = 400
    convergence_ratio: float = 0.997
    max_proof_conflicts: int = 100_000


_CONFIG = RewritingConfig()


class Pass(NamedTuple):
    """A function that returns a new graph, its work, and the ABC that it runs, if any."""

    transform_graph: Callable[[Aig], Aig | None]
    gate_work: int
    startup_work: int = 0
    abc_path: Path | None = None

    def count_work(self, graph: Aig) -> int:
        return self.startup_work + self.gate_work * _count_gates(graph)


_AIGVERSE_PASSES = (
    Pass(algorithms.aig_resubstitution, 20),
    Pass(
        partial(
            algorithms.sop_refactoring, max_pis=10, use_reconvergence_cut=True, allow_zero_gain=True
        ),
        40,
    ),
    Pass(partial(algorithms.aig_resubstitution, max_pis=12), 600),
    Pass(partial(algorithms.aig_cut_rewriting, allow_zero_gain=True), 40),
    Pass(partial(algorithms.sop_refactoring, allow_zero_gain=True), 20),
)
MIN_GATE_WORK = 2 * min(each.gate_work for each in _AIGVERSE_PASSES)
"""With less work for each gate, no pass runs."""


@dataclass(frozen=True, kw_only=True)
class RewritingJob:
    """The worker's input.

    Attributes:
        input_count: The number of inputs.
        graphs: Gates and outputs of equivalent circuits, the smallest first.
        max_work: Limit on the work of all passes.
        timeout: Seconds after which no pass starts, and ABC is stopped.
        abc_path: The ABC executable, or None to use aigverse alone.
        is_restructured: Whether ABC goes on from `INITIAL_SCRIPT` to `RESTRUCTURING_SCRIPTS`.
    """

    input_count: int
    graphs: Sequence[tuple[GateList, list[int]]]
    max_work: float
    timeout: float
    abc_path: Path | None
    is_restructured: bool


class _Rewriter:
    """Runs passes within the limits of a job, and keeps only results that are proven equal."""

    def __init__(self, job: RewritingJob) -> None:
        self._job = job
        self._remaining_work = job.max_work
        self._deadline = monotonic() + job.timeout

    def rewrite_graphs(self) -> Aig:
        """Return the smallest graph that is proven equal to those of the job."""
        graphs = [to_aig(self._job.input_count, *each) for each in self._job.graphs]
        if self._job.abc_path:
            initial_pass = self._create_abc_pass(INITIAL_SCRIPT, _CONFIG.abc_initial_work)
            # This pass always runs, since aigverse's proofs take minutes on large graphs.
            self._remaining_work = max(self._remaining_work, 2 * initial_pass.count_work(graphs[0]))
            attempts = [self._run_pass(initial_pass, each) for each in graphs]
            if results := [each for each in attempts if each is not None]:
                smallest = min([*results, graphs[0]], key=_count_gates)
                scripts = RESTRUCTURING_SCRIPTS if self._job.is_restructured else ()
                work = _CONFIG.abc_restructuring_work
                return self._repeat_passes(
                    [self._create_abc_pass(s, work) for s in scripts], smallest
                )
        return min(
            (self._repeat_passes(_AIGVERSE_PASSES, each) for each in graphs), key=_count_gates
        )

    def _create_abc_pass(self, script: str, gate_work: int) -> Pass:
        def run_script(graph: Aig) -> Aig:
            timeout = self._deadline - monotonic()
            return abc.run_script(graph, script, binary=self._job.abc_path, timeout=timeout)

        return Pass(run_script, gate_work, _CONFIG.abc_startup_work, self._job.abc_path)

    def _repeat_passes(self, passes: Sequence[Pass], graph: Aig) -> Aig:
        """Return the smallest result of `passes`, run in turn until none of them makes progress."""
        smallest = graph
        idle_count = 0
        for next_pass in cycle(passes):
            if (result := self._run_pass(next_pass, graph)) is not None:
                graph = result
            idle_count += 1
            if graph.num_gates < _CONFIG.convergence_ratio * smallest.num_gates:
                idle_count = 0
            smallest = min(graph, smallest, key=_count_gates)
            if idle_count == len(passes):
                break
        return smallest

    def _run_pass(self, next_pass: Pass, graph: Aig) -> Aig | None:
        """Return the proven result, or None. A pass may take half of the remaining work."""
        work = next_pass.count_work(graph)
        if 2 * work > self._remaining_work or monotonic() > self._deadline:
            return None
        self._remaining_work -= work
        with suppress(abc.AbcError):
            result = next_pass.transform_graph(graph)
            if result is not None and self._is_proven_equal(graph, result, next_pass.abc_path):
                return result
        return None

    def _is_proven_equal(self, first: Aig, second: Aig, abc_path: Path | None) -> bool:
        """Prove it with ABC, which is many times faster on large graphs, or else with aigverse."""
        limit = _CONFIG.max_proof_conflicts
        if abc_path is None:
            return bool(algorithms.equivalence_checking(first, second, conflict_limit=limit))
        timeout = max(self._deadline - monotonic(), 1)
        status = abc.gia.cec(first, second, conflict_limit=limit, timeout=timeout, binary=abc_path)
        return status is abc.CecStatus.EQUIVALENT


def _count_gates(graph: Aig) -> int:
    return graph.num_gates


def run_rewriting_worker() -> None:
    """Read a pickled `RewritingJob` from stdin, and pickle the smallest graph to stdout."""
    graph = _Rewriter(pickle.load(sys.stdin.buffer)).rewrite_graphs()
    pickle.dump(from_aig(graph), sys.stdout.buffer)
