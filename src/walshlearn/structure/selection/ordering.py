"""Order the bits of two routed words by their significance in the comparison that selects one."""

from collections import defaultdict

import numpy as np

from walshlearn.structure.queries import Bools, Examples, Task
from walshlearn.structure.selection.pieces import Piece, PieceGroup
from walshlearn.structure.subcubes import Subcube, SubcubeSampler
from walshlearn.structure.words import Word

_MIN_WIDTH = 3
_ROWS_PER_BIT = 24
_MIN_LABELED_ROWS = 10
_MAX_BATCHES_PER_BIT = 4


def order_compared_words(
    group: PieceGroup, sampler: SubcubeSampler, first: Piece, second: Piece
) -> Task[list[Word]]:
    """Return output words whose comparison selects between two pieces, or none.

    If the two routed words are equal in the bits already ordered and differ in all others, the next
    most significant bit alone decides which piece applies.
    """
    outputs_by_pair = defaultdict(list)
    for index in group.output_indices:
        gates = (first.gates.get(index), second.gates.get(index))
        sources = {gate.inputs[0] for gate in gates if gate and len(gate.inputs) == 1}
        if len(sources) == 2:
            outputs_by_pair[frozenset(sources)].append(index)
    columns = list(outputs_by_pair.values())
    if len(columns) < _MIN_WIDTH:
        return []
    uniform = yield from sampler.sample_examples(Subcube())
    backgrounds: list[Bools | None] = [None, np.zeros_like(uniform.inputs[0])]
    for piece in (first, second):
        backgrounds += [subcube.project_rows(uniform.inputs[0]) for subcube in piece.subcubes[:1]]
    for background in backgrounds:
        order = yield from _order_columns(group, sampler, (first, second), columns, background)
        if order:
            return _split_words(order, min(map(len, columns)))
    return []


def _order_columns(
    group: PieceGroup,
    sampler: SubcubeSampler,
    pieces: tuple[Piece, Piece],
    columns: list[list[int]],
    background: Bools | None,
) -> Task[list[list[tuple[bool, int]]]]:
    """Return, lowest bit first, each column's outputs with whether they take the smaller bit."""
    left, right = (
        Word(
            tuple(piece.gates[column[0]].inputs[0] for column in columns),
            tuple(piece.gates[column[0]].table[0] for column in columns),
        )
        for piece in pieces
    )
    routed_outputs = [index for column in columns for index in column]
    is_unordered = np.ones(len(columns), np.bool_)
    order: list[list[tuple[bool, int]]] = []
    while is_unordered.any():
        inputs = np.zeros((0, group.context.cache.input_count), np.bool_)
        for _ in range(_MAX_BATCHES_PER_BIT):
            batch = sampler.draw_inputs(Subcube(), _ROWS_PER_BIT)
            bits = left.read_bits(batch)
            if background is not None:
                batch[:] = background
            batch[:, list(left.indices)] = bits ^ np.array(left.inverted)
            batch[:, list(right.indices)] = bits ^ is_unordered ^ np.array(right.inverted)
            inputs = np.r_[inputs, batch]
            examples = Examples(inputs, (yield from group.context.cache.query_batch(inputs)))
            is_first, is_second = (
                ~piece.find_mismatches(group.context.graph, examples, routed_outputs).any(axis=1)
                for piece in pieces
            )
            rows = is_first != is_second
            agreement = left.read_bits(inputs[rows]) == is_first[rows, None]
            candidates = np.flatnonzero(is_unordered & (agreement == agreement[:1]).all(axis=0))
            if not len(candidates) or (len(candidates) == 1 and rows.sum() >= _MIN_LABELED_ROWS):
                break
        if len(candidates) != 1 or not rows.any():
            return []
        is_unordered[candidates[0]] = False
        observed = examples.outputs[rows][0]
        order.insert(0, [(not observed[index], index) for index in columns[candidates[0]]])
    return order


def _split_words(order: list[list[tuple[bool, int]]], word_count: int) -> list[Word]:
    words = []
    for rank in range(word_count):
        inverted, indices = zip(*(sorted(column)[rank] for column in order), strict=True)
        words.append(Word(indices, inverted).normalize_polarity())
    return words
