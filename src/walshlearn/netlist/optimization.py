"""Gate-count optimization that is proven to preserve a circuit's function."""

import math
import pickle
from collections.abc import Sequence
from time import monotonic

import numpy as np

from walshlearn.logic.circuit import AigBuilder, Circuit
from walshlearn.netlist import rewriting
from walshlearn.netlist.abc import find_abc
from walshlearn.netlist.effort import EFFORTS, MIN_RESTRUCTURED_GATES, Effort
from walshlearn.netlist.equivalence import compare_outputs
from walshlearn.netlist.resynthesis.decomposition import WorkBudget
from walshlearn.netlist.resynthesis.outputs import resynthesize_circuit
from walshlearn.utils.child_process import run_in_child_process

_MAX_SIZE_RATIO = 1.5
"""Of two structures, one that is larger by more than this is not optimized."""
_MAX_REBUILT_GATES = 100_000
_MIN_LARGE_GATES = 5000
_MAX_LARGE_SIZE_RATIO = 0.85
"""An alternative to a large circuit is worth its proof only below this ratio."""
_RESYNTHESIS_TIME_FRACTION = 0.75
_WORKER_GRACE_SECONDS = 5


def optimize_circuit(
    circuit: Circuit,
    effort: Effort,
    alternative: Circuit | None = None,
    *,
    is_word_level: bool = False,
    deadline: float = math.inf,
) -> Circuit:
    """Return a circuit that is proven equal to `circuit`, and has no more gates.

    Args:
        circuit: The function.
        effort: Selects the limits in `EFFORTS`.
        alternative: Another structure of the same function. It is used only if that is proven.
        is_word_level: Whether it was built from operators, which resynthesis does not improve.
        deadline: By `monotonic`. It counts if it comes before the end of the effort's timeout.
    """
    config = EFFORTS[effort]
    start_time = monotonic()
    deadline = min(deadline, start_time + config.timeout)
    circuits = _select_structures(circuit, alternative)
    is_small = len(circuits[0].gates) < MIN_RESTRUCTURED_GATES and effort != "high"
    abc_path = None if is_small else find_abc()

    def rewrite_circuits(
        circuits: Sequence[Circuit], is_restructured: bool, max_work: float
    ) -> Circuit:
        job = rewriting.RewritingJob(
            input_count=circuit.n,
            graphs=[(each.gates.tolist(), each.outputs.tolist()) for each in circuits],
            max_work=max_work,
            timeout=deadline - monotonic(),
            abc_path=abc_path,
            is_restructured=is_restructured,
        )
        return _run_rewriting(circuits[0], job)

    is_huge = len(circuits[0].gates) > _MAX_REBUILT_GATES
    is_rebuilt = config.resynthesis_count > 0 and not (is_small or is_huge or is_word_level)
    size_limit = config.gate_work * max(len(circuits[0].gates), MIN_RESTRUCTURED_GATES)
    max_work = min(config.rewriting_work, size_limit)
    circuit = rewrite_circuits(circuits, effort != "low" and not is_rebuilt, max_work)
    for seed in range(config.resynthesis_count if is_rebuilt else 0):
        size_limit = config.gate_work * len(circuit.gates)
        budget = WorkBudget(
            min(config.resynthesis_work, size_limit),
            start_time + _RESYNTHESIS_TIME_FRACTION * (deadline - start_time),
        )
        rebuilt = resynthesize_circuit(circuit, budget, seed)
        max_work = min(config.rewriting_work + max(budget.remaining, 0), size_limit)
        circuit = rewrite_circuits([rebuilt], True, max_work)
    return circuit


def _select_structures(circuit: Circuit, alternative: Circuit | None) -> list[Circuit]:
    """Return the proven structures that might become the smallest, in order of size."""
    circuits = [circuit]
    gate_count = len(circuit.gates)
    max_ratio = _MAX_SIZE_RATIO if gate_count < _MIN_LARGE_GATES else _MAX_LARGE_SIZE_RATIO
    if alternative and (
        gate_count != len(alternative.gates) <= max_ratio * gate_count
        and compare_outputs(alternative, circuit, range(len(circuit.outputs)))[0].all()
    ):
        circuits = sorted([circuit, alternative], key=lambda each: len(each.gates))
    max_gates = _MAX_SIZE_RATIO * len(circuits[0].gates)
    return [each for each in circuits if len(each.gates) <= max_gates]


def _run_rewriting(circuit: Circuit, job: rewriting.RewritingJob) -> Circuit:
    """Return the result of `job`, or `circuit`, its first graph, if the worker cannot help."""
    if not 0 < len(circuit.gates) * rewriting.MIN_GATE_WORK <= job.max_work or job.timeout <= 0:
        return circuit
    process = run_in_child_process(
        rewriting.run_rewriting_worker,
        stdin_data=pickle.dumps(job),
        timeout=job.timeout + _WORKER_GRACE_SECONDS,
    )
    if process is None or process.returncode:
        return circuit
    builder = AigBuilder(circuit.n)
    gates, outputs = map(np.array, pickle.loads(process.stdout))
    literals = builder.add_subcircuit(gates, outputs, builder.input_literals)
    return builder.build_circuit(circuit.input_names, circuit.output_names, literals)
