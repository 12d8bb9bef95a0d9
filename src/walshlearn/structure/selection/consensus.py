"""Pieces that hold on a large share of uniform examples, although on no large subcube."""

from collections import Counter

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.structure.arithmetic.interpolation import query_first_differences
from walshlearn.structure.arithmetic.learning import release_fixed_inputs
from walshlearn.structure.arithmetic.polynomial import Polynomial, complement_inputs
from walshlearn.structure.arithmetic.widening import find_widest_lift
from walshlearn.structure.bitwise import Gate
from walshlearn.structure.queries import Bools, Examples, Task
from walshlearn.structure.selection.pieces import Piece, PieceGroup
from walshlearn.structure.subcubes import Subcube, SubcubeSampler

CONSENSUS_SAMPLE_SIZE = 128
_MIN_CONSTANT_WIDTH = 6
_MIN_CONSTANT_EXAMPLES = 4
_MAX_FANOUT = 2
"""A flip that changes more outputs has switched to another piece."""

_MAX_OUTLIERS = 4
_MIN_ROUTED_OUTPUTS = 4
_MIN_CONSENSUS_EXAMPLES = 8
_MIN_MATCH_RATE = 0.9


def find_constant_piece(group: PieceGroup, sampler: SubcubeSampler) -> Task[Piece | None]:
    """Return a constant that several unmatched uniform examples share, as under saturation."""
    if len(group.output_indices) < _MIN_CONSTANT_WIDTH:
        return None
    unmatched = yield from _sample_unmatched(group, sampler)
    counts = Counter(pack_vectors(unmatched.outputs[:, group.output_indices]))
    for value, count in counts.most_common(1):
        if count >= max(_MIN_CONSTANT_EXAMPLES, len(unmatched.inputs) // 4):
            outputs = enumerate(group.output_indices)
            return Piece(gates={index: Gate((), (value >> i & 1 == 1,)) for i, index in outputs})
    return None


def find_routing_piece(
    group: PieceGroup, sampler: SubcubeSampler, attempt: int
) -> Task[Piece | None]:
    """Read a routing from the single-input flips of one unmatched example, as in min(a, b).

    Outputs that the flips leave open are fitted on the uniform examples that the routing matches.

    Args:
        group: The outputs, and the pieces found so far.
        sampler: Source of uniform examples.
        attempt: Which unmatched example to use.
    """
    unmatched = yield from _sample_unmatched(group, sampler)
    if len(unmatched.inputs) <= attempt:
        return None
    example = unmatched.select_rows([attempt])
    [base] = example.inputs
    [observed] = example.outputs
    [flipped] = yield from sampler.query_flips(base[None], list(range(len(base))))
    changes = (flipped ^ observed)[:, group.output_indices]
    changes[changes.sum(axis=1) > _MAX_FANOUT] = False
    gates = {}
    for output_index, column in zip(group.output_indices, changes.T, strict=True):
        if column.sum() == 1:
            source = int(column.argmax())
            gates[output_index] = Gate.from_literal(
                source, bool(base[source] != observed[output_index])
            )
    if len(gates) < max(_MIN_ROUTED_OUTPUTS, len(group.output_indices) // 2):
        return None
    uniform = yield from sampler.sample_examples(Subcube(), CONSENSUS_SAMPLE_SIZE)
    mismatches = Piece(gates=gates).find_mismatches(group.context.graph, uniform, list(gates))
    rows = ~mismatches.any(axis=1)
    if rows.sum() < _MIN_CONSENSUS_EXAMPLES:
        return None
    return _complete_piece(group, Piece(gates=gates), uniform.select_rows(rows), example)


def find_linear_piece(
    group: PieceGroup, sampler: SubcubeSampler, attempt: int
) -> Task[Piece | None]:
    """Read a linear polynomial for a known word from the flips of one unmatched example.

    A flip that changes the word by a long constant has left the piece. The weights of such inputs
    come from other examples. The arguments are those of `find_routing_piece`.
    """
    unmatched = yield from _sample_unmatched(group, sampler)
    if len(unmatched.inputs) <= attempt or not group.polynomials:
        return None
    [word, *_] = group.get_output_words()
    example = unmatched.select_rows([attempt])
    [base] = example.inputs
    changes = yield from query_first_differences(sampler, word, base, list(range(len(base))))
    known_weights = {
        abs(value) for item in group.polynomials for value in item.coefficients.values()
    }
    outliers = [
        key[0]
        for key, change in changes.items()
        if key and abs(change).bit_count() > 1 and abs(change) not in known_weights
    ]
    if len(outliers) > _MAX_OUTLIERS:
        return None
    changes = {key: change for key, change in changes.items() if not key or key[0] not in outliers}
    ones = set(np.flatnonzero(base).tolist())
    polynomial = Polynomial(word, complement_inputs(changes, ones, len(word)))
    subcube = Subcube(frozenset((index, index in ones) for index in outliers))
    polynomial = yield from release_fixed_inputs(sampler, subcube, polynomial)
    uniform = yield from sampler.sample_examples(Subcube(), CONSENSUS_SAMPLE_SIZE)
    consensus = uniform.select_rows(polynomial.match_examples(uniform))
    if len(consensus.inputs) < _MIN_CONSENSUS_EXAMPLES:
        return None
    unused = sorted(set(group.output_indices) - set(word.indices))
    polynomial = find_widest_lift(polynomial, consensus, unused)
    return _complete_piece(group, Piece(polynomials=[polynomial]), consensus, example)


def _complete_piece(
    group: PieceGroup, piece: Piece, consensus: Examples, example: Examples
) -> Piece | None:
    """Fit the other outputs on `consensus`. Return None unless all fit and `example` matches."""
    for index in set(group.output_indices) - piece.specified_outputs:
        if (gate := _fit_literal(consensus.inputs, consensus.outputs[:, index])) is None:
            return None
        piece.gates[index] = gate
    is_wrong = piece.find_mismatches(group.context.graph, example, group.output_indices).any()
    return None if is_wrong else piece


def _sample_unmatched(group: PieceGroup, sampler: SubcubeSampler) -> Task[Examples]:
    uniform = yield from sampler.sample_examples(Subcube(), CONSENSUS_SAMPLE_SIZE)
    rows = np.ones(len(uniform.inputs), np.bool_)
    for piece in group.pieces:
        rows &= piece.find_mismatches(group.context.graph, uniform, group.output_indices).any(
            axis=1
        )
    return uniform.select_rows(rows)


def _fit_literal(inputs: Bools, labels: Bools) -> Gate | None:
    """Return the literal or constant that matches most of `labels`, if it matches nearly all."""
    rates = np.append(labels.mean(), (inputs == labels[:, None]).mean(axis=0))
    best = int(np.abs(rates - 0.5).argmax())
    if max(rates[best], 1 - rates[best]) < _MIN_MATCH_RATE:
        return None
    if best == 0:
        return Gate((), (bool(rates[best] > 0.5),))
    return Gate.from_literal(best - 1, bool(rates[best] < 0.5))
