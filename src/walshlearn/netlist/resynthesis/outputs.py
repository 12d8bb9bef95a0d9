"""Entry point: rebuild each output of a circuit on the signals of the outputs before it."""

from contextlib import suppress
from dataclasses import dataclass
from heapq import heappop, heappush
from time import monotonic

import numpy as np

from walshlearn.bits.gf2 import get_set_bits
from walshlearn.bits.runtime import IntArray
from walshlearn.bits.simulation import remove_dead_gates
from walshlearn.logic.circuit import FALSE, AigBuilder, Circuit
from walshlearn.logic.cones import copy_cones
from walshlearn.netlist.resynthesis.decomposition import (
    DecompositionLimitError,
    FunctionDecomposer,
    Strategy,
    WorkBudget,
)


@dataclass(frozen=True, kw_only=True)
class ResynthesisConfig:
    """The schedule of attempts.

    Attributes:
        gates_per_input: An output's gate limit in each round, for each input that it reads. An
            output that exceeds it waits for the signals of the others.
        retry_factor: Outputs go in order of their old gates, times this for each failed round.
        max_gates: Upper bound on any gate limit.
        max_copied_gates: An output whose old gates add no more than this is copied.
        copied_fraction: So is one that adds no more than this share of the circuit,
        copied_gates_per_input: or no more than this for each input that it reads.
        retried_gates_per_input: One that adds no more than this gets a single round.
        term_counts: `Strategy.max_terms` of each attempt of a round. The smallest result is kept.
        round_work_per_gate: Limit on a round's work, for each gate that it might save.
        max_round_work: Upper bound on that limit.
        min_retried_work: Times the square of its inputs, the work that rebuilding an output
            takes. One with a lower limit gets a single round.
        max_divisors: Only the latest signals are divisors, besides the inputs.
        initial_work_fraction: The share of the budget that is spent without any success.
        work_per_saved_gate: The work that each saved gate adds to that.
    """

    gates_per_input: tuple[float, ...] = (2, 2.5, 3, 4, 5, 7)
    retry_factor: float = 1.4
    max_gates: int = 250
    max_copied_gates: int = 8
    copied_fraction: float = 0.007
    copied_gates_per_input: float = 1.5
    retried_gates_per_input: float = 3.0
    term_counts: tuple[int, ...] = (3, 0)
    round_work_per_gate: float = 4000
    max_round_work: float = 2e6
    min_retried_work: float = 100
    max_divisors: int = 1000
    initial_work_fraction: float = 0.6
    work_per_saved_gate: float = 10_000


_CONFIG = ResynthesisConfig()


def resynthesize_circuit(circuit: Circuit, budget: WorkBudget, seed: int) -> Circuit:
    """Return an equivalent of `circuit` with no more gates, within `budget`."""
    rng = np.random.default_rng(seed)
    builder = AigBuilder(circuit.n)
    node_supports = _compute_supports(circuit.n, circuit.gates)
    supports = {literal: node_supports[literal >> 1] for literal in circuit.outputs.tolist()}
    cone_sizes = {
        literal: len(remove_dead_gates(circuit.n, circuit.gates, np.array([literal]))[0])
        for literal in supports
    }
    queue = sorted((float(size), 0, literal) for literal, size in cone_sizes.items())
    rebuilt: dict[int, int] = {}
    max_copied_gates = max(_CONFIG.max_copied_gates, _CONFIG.copied_fraction * len(circuit.gates))
    reserve = (1 - _CONFIG.initial_work_fraction) * budget.remaining
    while queue and budget.remaining > max(reserve, 0) and monotonic() < budget.deadline:
        priority, round_index, literal = heappop(queue)
        gate_count = len(builder)
        (rebuilt[literal],) = copy_cones(builder, circuit.gates, [literal], builder.input_literals)
        support = supports[literal]
        input_count = support.bit_count()
        copied_count = len(builder) - gate_count
        if copied_count <= max(max_copied_gates, _CONFIG.copied_gates_per_input * input_count):
            continue
        builder.truncate_gates(gate_count)
        max_gates = int(_CONFIG.gates_per_input[round_index] * input_count)
        if copied_count <= _CONFIG.retried_gates_per_input * input_count:
            max_gates = copied_count
        is_last_round = max_gates >= copied_count or round_index + 1 == len(_CONFIG.gates_per_input)
        max_gates = min(max_gates, copied_count - 1, _CONFIG.max_gates)
        allotted_work = min(
            budget.remaining, _CONFIG.round_work_per_gate * copied_count, _CONFIG.max_round_work
        )
        round_budget = WorkBudget(allotted_work, budget.deadline)
        result = _rebuild_output(builder, circuit, literal, support, max_gates, rng, round_budget)
        budget.remaining -= allotted_work - round_budget.remaining
        if result is not None:
            rebuilt[literal] = result
            reserve -= _CONFIG.work_per_saved_gate * (copied_count + gate_count - len(builder))
        elif is_last_round or allotted_work < _CONFIG.min_retried_work * input_count**2:
            copy_cones(builder, circuit.gates, [literal], builder.input_literals)
        else:
            del rebuilt[literal]
            heappush(queue, (priority * _CONFIG.retry_factor, round_index + 1, literal))
    copies = builder.add_subcircuit(circuit.gates, circuit.outputs, builder.input_literals)
    rebuilds = list(map(rebuilt.get, circuit.outputs.tolist(), copies, strict=True))
    literals = _select_roots(circuit.n, builder.get_gates(), np.array([copies, rebuilds]))
    return builder.build_circuit(circuit.input_names, circuit.output_names, literals)


def _compute_supports(input_count: int, gates: IntArray) -> list[int]:
    """Return the inputs in the cone of each node, as a bit mask."""
    supports = [0, *(1 << index for index in range(input_count))]
    for left, right in gates.tolist():
        supports.append(supports[left >> 1] | supports[right >> 1])
    return supports


def _rebuild_output(
    builder: AigBuilder,
    circuit: Circuit,
    literal: int,
    support: int,
    max_gates: int,
    rng: np.random.Generator,
    budget: WorkBudget,
) -> int | None:
    """Add at most `max_gates` to `builder` for `literal` of `circuit`, or else return None.

    The attempts see only the inputs in the bit mask `support`, and the signals of those.
    """
    gates = builder.get_gates()
    supports = _compute_supports(builder.n, gates)
    signals = [2 * node for node, mask in enumerate(supports) if node and not mask & ~support]
    input_literals = signals[: support.bit_count()]
    del signals[len(input_literals) : -_CONFIG.max_divisors]
    scratch_inputs = [FALSE] * builder.n
    for position, index in enumerate(get_set_bits(support), 1):
        scratch_inputs[index] = 2 * position
    smallest = None
    for max_terms in _CONFIG.term_counts:
        scratch = AigBuilder(len(input_literals))
        divisors = copy_cones(scratch, gates, signals, scratch_inputs)
        (target,) = copy_cones(scratch, circuit.gates, [literal], scratch_inputs)
        strategy = Strategy(rng, budget, max_terms)
        with suppress(DecompositionLimitError, RecursionError):
            decomposer = FunctionDecomposer(scratch, divisors, max_gates, strategy)
            smallest = decomposer.decompose_function(target), scratch
            max_gates = decomposer.gate_count - 1
    if smallest is None:
        return None
    root, scratch = smallest
    return copy_cones(builder, scratch.get_gates(), [root], input_literals)[0]


def _select_roots(input_count: int, gates: IntArray, choices: IntArray) -> list[int]:
    """Choose a row of `choices` for each output, by local search for the fewest `gates` in use."""

    def count_gates(roots: IntArray) -> int:
        return len(remove_dead_gates(input_count, gates, roots)[0])

    results = []
    for roots, alternatives in (choices.copy(), choices[::-1].copy()):
        gate_count = count_gates(roots)
        for index in np.flatnonzero(roots != alternatives):
            previous = roots[index]
            roots[index] = alternatives[index]
            if (count := count_gates(roots)) < gate_count:
                gate_count = count
            else:
                roots[index] = previous
        results.append((gate_count, roots.tolist()))
    return list(min(results)[1])
