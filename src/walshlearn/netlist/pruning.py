"""Approximation of a circuit by a smaller one, by removing the gates that rarely matter."""

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix
from walshlearn.bits.runtime import FloatArray, IntArray, WordArray
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.circuit import FALSE, TRUE, AigBuilder, Circuit

_ROUND_FRACTION = 0.04
"""The share of the gates that one round removes. Its changes are judged one by one."""
_PRIOR_ERRORS = 0.5


def prune_circuit(circuit: Circuit, inputs: BitMatrix, max_gates: int) -> Circuit:
    """Replace gates by a constant or a fanin, until at most `max_gates` are left.

    Each round makes the changes with the fewest wrong outputs on `inputs` for each saved gate.
    The row count of `inputs` must be a multiple of 512.
    """
    while (excess := len(circuit.gates) - max_gates) > 0:
        flows = _compute_area_flows(circuit)
        gate_savings = 1 + flows[circuit.gates >> 1].sum(axis=1, keepdims=True)
        # The columns are the replacements: false, true, the left fanin and the right one.
        savings = np.hstack([gate_savings, gate_savings, 1 + flows[circuit.gates[:, ::-1] >> 1]])
        costs = (_count_changed_rows(circuit, inputs) + _PRIOR_ERRORS) / savings
        choices = costs.argmin(axis=1)
        order = np.argsort(costs.min(axis=1), kind="stable")
        target = min(excess, _ROUND_FRACTION * len(circuit.gates))
        changed = order[: np.searchsorted(savings[order, choices[order]].cumsum(), target) + 1]
        options = np.hstack([np.tile([FALSE, TRUE], (len(circuit.gates), 1)), circuit.gates])
        gates = circuit.gates.copy()
        gates[changed] = options[changed, choices[changed], None]
        builder = AigBuilder(circuit.n)
        literals = builder.add_subcircuit(gates, circuit.outputs, builder.input_literals)
        circuit = builder.build_circuit(circuit.input_names, circuit.output_names, literals)
    return circuit


def _compute_area_flows(circuit: Circuit) -> FloatArray:
    """Return, for each node, the share of the gates in its cone that one fanout accounts for."""
    fanout_counts = np.bincount(np.append(circuit.gates, circuit.outputs) >> 1).tolist()
    flows = [0.0] * (circuit.n + 1)
    for left, right in (circuit.gates >> 1).tolist():
        flows.append((1 + flows[left] + flows[right]) / fanout_counts[len(flows)])
    return np.array(flows)


def _count_changed_rows(circuit: Circuit, inputs: BitMatrix) -> IntArray:
    """Estimate the rows on which each replacement of each gate changes an output."""
    fanins = AigSimulator(circuit.n, circuit.gates, circuit.gates.ravel())(inputs).words
    lefts, rights = fanins[::2], fanins[1::2]
    # A node is observable where some path from it to an output has all its side inputs true.
    observable: WordArray = np.zeros((circuit.n + 1 + len(lefts), fanins.shape[1]), np.uint64)
    observable[circuit.outputs >> 1] = ALL_ONES
    gate_masks = observable[circuit.n + 1 :]
    for index, (left, right) in reversed(list(enumerate((circuit.gates >> 1).tolist()))):
        observable[left] |= gate_masks[index] & rights[index]
        observable[right] |= gate_masks[index] & lefts[index]
    changes = lefts & rights, ~(lefts & rights), lefts & ~rights, rights & ~lefts
    return np.column_stack([np.bitwise_count(each & gate_masks).sum(axis=1) for each in changes])
