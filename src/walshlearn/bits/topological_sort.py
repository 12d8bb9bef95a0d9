"""Topological sorting of AND gates, so that each reads only earlier nodes."""

import numpy as np

from walshlearn.bits.allocation import allocate_aligned
from walshlearn.bits.runtime import IntArray, compile_linear_kernel

UNDRIVEN = -1
_UNVISITED = -1
_ON_STACK = -2


@compile_linear_kernel
def sort_gates(
    nodes: IntArray, inputs: IntArray, outputs: IntArray
) -> tuple[IntArray, IntArray, int, IntArray]:
    """Sort a netlist by depth-first search, and renumber it as an AIG.

    Args:
        nodes: Shape (nodes, 2). Node 0 is false. Any other is an input, or the AND of its two
            literals, of which the first may be UNDRIVEN. If the second is true, it is a buffer.
        inputs: The node of each input.
        outputs: The literal of each output.

    Returns:
        The gates that the outputs depend on, the output literals, an undriven node that they read
        or 0, and a path of nodes that ends in a cycle. If that path is not empty, the other results
        are invalid.
    """
    literals = allocate_aligned(len(nodes), np.int64)
    for node in range(len(nodes)):
        literals[node] = _UNVISITED
    stack = allocate_aligned(len(nodes), np.int64)
    gates = allocate_aligned((len(nodes), 2), np.int64)
    gate_count = 0
    live_gate_count = 0
    undriven_node = 0
    literals[0] = 0
    for index in range(len(inputs)):
        literals[inputs[index]] = 2 * index + 2
    # After the outputs come all other nodes, which may also contain a cycle.
    for root in range(len(outputs) + len(nodes)):
        is_output = root < len(outputs)
        stack[0] = outputs[root] >> 1 if is_output else root - len(outputs)
        depth = int(literals[stack[0]] == _UNVISITED)
        while depth:
            node = stack[depth - 1]
            left = nodes[node, 0]
            right = nodes[node, 1]
            if left == UNDRIVEN:
                left = 0
                if is_output and not undriven_node:
                    undriven_node = node
            literals[node] = _ON_STACK
            fanin = left >> 1 if literals[left >> 1] < 0 else right >> 1
            if literals[fanin] == _ON_STACK:
                return gates, outputs, 0, stack[:depth]
            if literals[fanin] == _UNVISITED:
                stack[depth] = fanin
                depth += 1
                continue
            literals[node] = literals[left >> 1] ^ left & 1
            depth -= 1
            if right != 1:
                gates[gate_count, 0] = literals[node]
                gates[gate_count, 1] = literals[right >> 1] ^ right & 1
                gate_count += 1
                literals[node] = 2 * (len(inputs) + gate_count)
        if is_output:
            live_gate_count = gate_count
    output_literals = allocate_aligned(len(outputs), np.int64)
    for index in range(len(outputs)):
        output_literals[index] = literals[outputs[index] >> 1] ^ outputs[index] & 1
    return gates[:live_gate_count], output_literals, undriven_node, stack[:0]
