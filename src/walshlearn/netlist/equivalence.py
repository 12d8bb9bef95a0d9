"""Equivalence of single outputs, with limits on work instead of time, so that it is repeatable."""

from collections.abc import Sequence

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray
from walshlearn.logic.circuit import FALSE, AigBuilder, Circuit
from walshlearn.netlist.proof import MiterSolver

_MAX_ENUMERATED_INPUTS = 20
_MAX_CONFLICTS = 20_000
_MAX_UNDECIDED_OUTPUTS = 2


def compare_outputs(
    candidate: Circuit, reference: Circuit, reference_indices: Sequence[int]
) -> tuple[BoolArray, BoolArray]:
    """Compare each output of `candidate` with the output `reference_indices[k]` of `reference`.

    Returns:
        For each output, whether it was proven equal, and an array of shape (rows, inputs) with
        one input for each output that was refuted. An undecided output is in neither.
    """
    input_count = reference.n
    builder = AigBuilder(input_count)
    inputs = builder.input_literals
    first = builder.add_subcircuit(candidate.gates, candidate.outputs, inputs)
    second = builder.add_subcircuit(
        reference.gates, reference.outputs[list(reference_indices)], inputs
    )
    literals = [builder.add_parity(pair) for pair in zip(first, second, strict=True)]
    miter = builder.build_circuit(reference.input_names, candidate.output_names, literals)
    if input_count <= _MAX_ENUMERATED_INPUTS:
        all_inputs = sampling.enumerate_inputs(input_count, 1 << input_count)
        differences = miter.simulate(all_inputs)
        differs = differences.words.any(axis=1)
        rows = [
            differences.get_column(index).argmax() for index in np.flatnonzero(differs).tolist()
        ]
        return ~np.asarray(differs), all_inputs.unpack_rows(np.array(rows, np.int64))
    solver = MiterSolver(input_count, miter.gates)
    is_equal = np.zeros(len(literals), np.bool_)
    counterexamples = [BitMatrix.create_zeros(input_count, 0)]
    undecided_count = 0
    for index, literal in enumerate(miter.outputs.tolist()):
        result = literal != FALSE and solver.is_satisfiable(literal, conflict_limit=_MAX_CONFLICTS)
        is_equal[index] = result is False
        if result:
            counterexamples.append(BitMatrix.from_bit_string(solver.get_input_bits()))
        undecided_count += result is None
        if undecided_count == _MAX_UNDECIDED_OUTPUTS:
            break
    return is_equal, BitMatrix.concatenate_rows(counterexamples).to_array()
