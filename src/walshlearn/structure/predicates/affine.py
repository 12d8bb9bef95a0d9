"""Outputs that are affine over GF(2): parities, checksums and linear codes."""

from collections.abc import Sequence

import numpy as np

from walshlearn.bits.gf2 import EchelonBasis, get_set_bits, pack_vectors
from walshlearn.logic.recovery.covers import add_literal
from walshlearn.structure.context import Context
from walshlearn.structure.predicates.sampling import (
    accept_consistent_outputs,
    query_examples,
    sample_uniform_inputs,
)
from walshlearn.structure.queries import Examples, Task

_LINEARITY_TEST_COUNT = 40
_REDUNDANT_ROW_COUNT = 24  # Uniform rows beyond the unknowns; full rank fails with about 2**-24.
_MAX_SOLVED_ROWS = 4096


def learn_affine_outputs(context: Context, output_indices: Sequence[int]) -> Task[None]:
    """Learn the outputs among `output_indices` that are XORs of two or more inputs.

    It makes no query if the cached examples refute every output. Otherwise a linearity test
    (Blum, Luby and Rubinfeld) precedes the `input_count` queries that determine the parities.
    """
    pending = [index for index in output_indices if index not in context.output_nodes]
    pending = list(_solve_affine_system(context.cache.examples, pending))
    if not pending:
        return
    sample = yield from query_examples(
        context, sample_uniform_inputs(context, _LINEARITY_TEST_COUNT)
    )
    triples = np.column_stack([np.roll(np.arange(_LINEARITY_TEST_COUNT), k) for k in (0, 1, 3)])
    observed = yield from context.cache.query_batch(
        np.logical_xor.reduce(sample.inputs[triples], 1)
    )
    is_affine = (observed == np.logical_xor.reduce(sample.outputs[triples], 1)).all(axis=0)
    pending = [index for index in pending if is_affine[index]]
    if not _has_wide_parity(sample, pending):
        return
    row_count = context.cache.input_count + _REDUNDANT_ROW_COUNT - _LINEARITY_TEST_COUNT
    yield from context.cache.query_batch(sample_uniform_inputs(context, max(row_count, 0)))
    graph = context.graph
    nodes = {}
    for index, solution in _solve_affine_system(context.cache.examples, pending).items():
        operands = [graph.get_input(operand) for operand in get_set_bits(solution >> 1)]
        # A single input may hide a rare condition, which other learners look for.
        if len(operands) > 1:
            nodes[index] = add_literal(graph, graph.add_xor(*operands), solution & 1)
    yield from accept_consistent_outputs(context, nodes)


def _solve_affine_system(examples: Examples, output_indices: Sequence[int]) -> dict[int, int]:
    """Return a solution per consistent output: bit 0 is the constant, and bit i + 1 is input i."""
    inputs = examples.inputs[-_MAX_SOLVED_ROWS:]
    outputs = examples.outputs[-_MAX_SOLVED_ROWS:, output_indices]
    columns = pack_vectors(np.vstack([np.ones(len(inputs), np.bool_), inputs.T]))
    # The low bits of a vector record which columns it combines.
    tag_width = len(columns)
    basis = EchelonBasis(column << tag_width | 1 << index for index, column in enumerate(columns))
    remainders = [basis.reduce_vector(column << tag_width) for column in pack_vectors(outputs.T)]
    return {
        index: remainder
        for index, remainder in zip(output_indices, remainders, strict=True)
        if not remainder >> tag_width
    }


def _has_wide_parity(sample: Examples, output_indices: Sequence[int]) -> bool:
    """Return whether some output is not an XOR of at most two inputs on `sample`."""
    narrow = {0, *pack_vectors((sample.inputs ^ sample.inputs[0]).T)}
    columns = set(pack_vectors((sample.outputs ^ sample.outputs[0])[:, output_indices].T))
    return any(narrow.isdisjoint(column ^ other for other in narrow) for column in columns)
