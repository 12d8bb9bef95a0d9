"""Fit one piece on one subcube."""

from collections import Counter
from collections.abc import Mapping, Sequence

from walshlearn.structure.arithmetic.differences import WordSearch
from walshlearn.structure.arithmetic.learning import (
    learn_polynomials,
    release_fixed_inputs,
)
from walshlearn.structure.bitwise import Gate, fit_gates
from walshlearn.structure.queries import Task
from walshlearn.structure.selection.pieces import MAX_UNSPECIFIED, Piece, PieceGroup
from walshlearn.structure.subcubes import Subcube, SubcubeSampler


def find_existing_piece(
    group: PieceGroup, sampler: SubcubeSampler, subcube: Subcube
) -> Task[Piece | None]:
    """Return a piece of `group` that matches uniform examples of `subcube`."""
    examples = yield from sampler.sample_examples(subcube)
    for piece in group.pieces:
        mismatches = piece.find_mismatches(group.context.graph, examples, group.output_indices)
        if len(group.get_unspecified_outputs(piece)) <= MAX_UNSPECIFIED and not mismatches.any():
            return piece
    return None


def fit_piece(
    group: PieceGroup,
    sampler: SubcubeSampler,
    subcube: Subcube,
    search: WordSearch | None,
    nearby_outputs: Sequence[int],
) -> Task[Piece]:
    """Return gates and polynomials for as many outputs of `group` as have one on `subcube`.

    Args:
        group: The outputs, and their known words.
        sampler: Source of examples.
        subcube: Where the piece must hold.
        search: How to look for polynomials, or None for gates only.
        nearby_outputs: Outputs outside `group` that a polynomial may include.
    """
    outputs = set(group.output_indices)
    gates = fit_gates((yield from sampler.sample_examples(subcube)), group.output_indices)
    polynomials = []
    if search is not None and len(outputs) - len(gates) >= MAX_UNSPECIFIED:
        candidates = sorted(outputs.union(nearby_outputs))
        words = group.get_output_words()
        for item in (yield from learn_polynomials(sampler, subcube, candidates, search, words)):
            if outputs.intersection(item.word.indices):
                polynomials.append((yield from release_fixed_inputs(sampler, subcube, item)))
    arithmetic = {index for item in polynomials for index in item.word.indices}
    gates = {index: gate for index, gate in gates.items() if index not in arithmetic}
    return Piece(subcubes=[subcube], gates=gates, polynomials=polynomials)


def enlarge_subcube(group: PieceGroup, sampler: SubcubeSampler, piece: Piece) -> Task[None]:
    """Free each fixed input of `piece` that is data, such as the sign in an arithmetic shift."""
    data = set().union(*(item.data_inputs for item in group.pieces))
    literals = sorted(piece.subcubes[0].literals)
    for literal in sorted(literals, key=lambda item: item[0] not in data):
        larger = Subcube(piece.subcubes[0].literals - {literal})
        gates = fit_gates((yield from sampler.sample_examples(larger)), piece.gates)
        is_data = any(literal[0] in gate.inputs for gate in gates.values())
        max_fanout = 1 if count_gate_operands(piece.gates) else 0
        is_gating = max(count_gate_operands(gates).values(), default=0) > max_fanout
        if len(gates) == len(piece.gates) and is_data and not is_gating:
            piece.gates = gates
            piece.subcubes = [larger]


def count_gate_operands(gates: Mapping[int, Gate]) -> Counter[int]:
    """Count the two-input gates that use each input."""
    return Counter(i for gate in gates.values() if len(gate.inputs) == 2 for i in gate.inputs)
