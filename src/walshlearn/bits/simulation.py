"""Simulation of AND-inverter graphs (AIGs) on bit-sliced inputs."""

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.allocation import allocate_aligned, allocate_zeros
from walshlearn.bits.matrix import TILE_WORDS, BitMatrix, allocate_words
from walshlearn.bits.runtime import (
    BoolArray,
    IntArray,
    WordArray,
    compile_kernel,
    compile_linear_kernel,
    map_chunks,
    register_jitable,
)
from walshlearn.bits.simd import broadcast_scalar, load_vector, store_vector

_SLOT_WORDS = 2 * TILE_WORDS  # words that one instruction processes
_Int32Array = NDArray[np.int32]


class AigSimulator:
    """An AIG compiled to instructions on a few reused slots, whose values stay in the CPU cache.

    Node 0 is false, nodes 1 to `input_count` are the inputs, and gate g is node `input_count + 1 +
    g`. A literal is twice its node, plus one if it is complemented. Row g of `gates` has the two
    literals of earlier nodes that gate g ANDs, and `outputs` has literals.

    Attributes:
        support: The indices of the inputs in the outputs' fan-in cone.
        gate_count: The number of gates in that cone.
    """

    def __init__(self, input_count: int, gates: IntArray, outputs: IntArray) -> None:
        self.support, self._instructions, self._output_operands, self._slot_count = _allocate_slots(
            input_count, gates, outputs
        )
        self.gate_count = len(self._instructions)

    def __call__(self, inputs: BitMatrix) -> BitMatrix:
        """Return a matrix with one column for each output, and one row for each of `inputs`."""
        words = allocate_words(len(self._output_operands), inputs.row_count)
        word_count = words.shape[1]
        cycle_count = (len(self._instructions) + len(self.support) + len(words)) * word_count // 4
        arrays = (
            self.support,
            self._instructions,
            self._output_operands,
            self._slot_count,
            inputs.words,
            words,
        )
        map_chunks(_run_instructions, word_count, _SLOT_WORDS, cycle_count, *arrays)
        return BitMatrix(words, inputs.row_count)


def remove_dead_gates(
    input_count: int, gates: IntArray, outputs: IntArray
) -> tuple[IntArray, IntArray]:
    """Return `gates` and `outputs`, renumbered without the gates that no output depends on."""
    live_gates = np.sort(_find_cone(input_count, gates, outputs, np.zeros(len(gates), np.bool_)))

    def renumber_literals(literals: IntArray) -> IntArray:
        gate = (literals >> 1) - input_count - 1
        return np.where(
            gate < 0, literals, literals + 2 * (np.searchsorted(live_gates, gate) - gate)
        )

    return renumber_literals(gates[live_gates]), renumber_literals(outputs)


@compile_linear_kernel
def _find_cone(
    input_count: int, gates: IntArray, outputs: IntArray, is_visited: BoolArray
) -> IntArray:
    """Return the indices of the gates in the fan-in cone of `outputs`, and mark `is_visited`.

    It visits no other gate, since it may be called once for each output.
    """
    cone = allocate_aligned(len(gates), np.int64)
    cone_size = 0
    expanded_count = 0
    fanins = outputs
    while True:
        for literal in fanins:
            gate = (literal >> 1) - input_count - 1
            if gate >= 0 and not is_visited[gate]:
                is_visited[gate] = True
                cone[cone_size] = gate
                cone_size += 1
        if expanded_count == cone_size:
            return cone[:cone_size]
        fanins = gates[cone[expanded_count]]
        expanded_count += 1


@compile_linear_kernel
def _allocate_slots(
    input_count: int, gates: IntArray, outputs: IntArray
) -> tuple[IntArray, _Int32Array, _Int32Array, int]:
    """Compile the live gates to instructions, reusing each slot after its last use.

    An operand is a slot's offset in words, plus one if its value is complemented.

    Returns:
        The support, the instructions as rows of (target offset, left operand, right operand), each
        output's operand, and the number of slots.
    """
    node_count = input_count + 1 + len(gates)
    # The last live node that reads each node, or 0. Outputs stay live to the end.
    last_use = allocate_zeros(node_count, np.int64)
    for output in range(len(outputs)):
        last_use[outputs[output] >> 1] = node_count
    last_use[0] = node_count
    live_gate_count = 0
    for node in range(node_count - 1, input_count, -1):
        if last_use[node]:
            live_gate_count += 1
            for side in range(2):
                fanin = gates[node - input_count - 1, side] >> 1
                last_use[fanin] = max(last_use[fanin], node)
    offsets = allocate_aligned(node_count, np.int64)
    free_offsets = allocate_aligned(node_count, np.int64)
    support = allocate_aligned(input_count, np.int64)
    slot_count = 0
    for node in range(input_count + 1):
        if last_use[node]:
            offsets[node] = slot_count * _SLOT_WORDS
            if node:
                support[slot_count - 1] = node - 1
            slot_count += 1
    instructions = allocate_aligned((live_gate_count, 3), np.int32)
    support = support[: slot_count - 1]
    free_count = 0
    instruction_count = 0
    for node in range(input_count + 1, node_count):
        if not last_use[node]:
            continue
        for side in range(2):
            literal = gates[node - input_count - 1, side]
            instructions[instruction_count, 1 + side] = offsets[literal >> 1] + (literal & 1)
            if last_use[literal >> 1] == node:
                last_use[literal >> 1] = -1
                free_offsets[free_count] = offsets[literal >> 1]
                free_count += 1
        if free_count:
            free_count -= 1
            offsets[node] = free_offsets[free_count]
        else:
            offsets[node] = slot_count * _SLOT_WORDS
            slot_count += 1
        instructions[instruction_count, 0] = offsets[node]
        instruction_count += 1
    output_operands = allocate_aligned(len(outputs), np.int32)
    for output in range(len(outputs)):
        output_operands[output] = offsets[outputs[output] >> 1] + (outputs[output] & 1)
    return support, instructions, output_operands, slot_count


@register_jitable
def _get_complement_mask(operand: int) -> np.uint64:
    return np.uint64(-(operand & 1))


@compile_kernel
def _run_instructions(
    support: IntArray,
    instructions: _Int32Array,
    output_operands: _Int32Array,
    slot_count: int,
    inputs: WordArray,
    results: WordArray,
    start: int,
    stop: int,
) -> None:
    """Write the outputs for words `start` to `stop` of `inputs` to `results`."""
    values = allocate_aligned(slot_count * _SLOT_WORDS, np.uint64)
    word_count = inputs.shape[1]
    store_vector(values, 0, broadcast_scalar(np.uint64(0), _SLOT_WORDS))
    for first_word in range(start, stop, _SLOT_WORDS):
        length = min(_SLOT_WORDS, stop - first_word)
        for column in range(len(support)):
            for word in range(0, length, TILE_WORDS):
                bits = load_vector(
                    inputs, support[column] * word_count + first_word + word, TILE_WORDS
                )
                store_vector(values, (column + 1) * _SLOT_WORDS + word, bits)
        for instruction in range(len(instructions)):
            target = instructions[instruction, 0]
            left = instructions[instruction, 1]
            right = instructions[instruction, 2]
            left_bits = load_vector(values, left & -2, _SLOT_WORDS) ^ broadcast_scalar(
                _get_complement_mask(left), _SLOT_WORDS
            )
            right_bits = load_vector(values, right & -2, _SLOT_WORDS) ^ broadcast_scalar(
                _get_complement_mask(right), _SLOT_WORDS
            )
            store_vector(values, target, left_bits & right_bits)
        for column in range(len(output_operands)):
            for word in range(0, length, TILE_WORDS):
                bits = load_vector(values, (output_operands[column] & -2) + word, TILE_WORDS)
                store_vector(
                    results,
                    column * word_count + first_word + word,
                    bits
                    ^ broadcast_scalar(_get_complement_mask(output_operands[column]), TILE_WORDS),
                )
