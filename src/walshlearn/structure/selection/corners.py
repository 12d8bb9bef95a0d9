"""Test inputs that reach rare cases: long carries, equal operands, zero and saturation."""

from itertools import combinations, islice

import numpy as np

from walshlearn.bits.gf2 import pack_vectors
from walshlearn.structure.arithmetic.polynomial import Polynomial, count_trailing_zeros
from walshlearn.structure.arithmetic.widening import create_extreme_inputs
from walshlearn.structure.context import Context
from walshlearn.structure.queries import Bools
from walshlearn.structure.selection.layout import Layout
from walshlearn.structure.selection.pieces import Piece
from walshlearn.structure.words import Word

_DENSITIES = (0.5, 0.5, 0.25, 0.75, 1 / 16, 15 / 16, 1 / 64, 63 / 64)
_BIASED_TEST_COUNT = 96
_WORD_TEST_COUNT = 128
_WORD_TESTS_PER_PIECE = 24
_TARGET_TEST_COUNT = 32
_CROSSING_TEST_COUNT = 32
_MAX_CROSSINGS = 3


def draw_test_inputs(context: Context, layout: Layout, pieces: list[Piece]) -> Bools:
    """Return biased inputs, corner values of operands and sums, and boundaries between `pieces`."""
    rng = context.rng
    input_count = context.cache.input_count
    densities = np.resize(_DENSITIES, (_BIASED_TEST_COUNT, 1))
    batches = [rng.random((_BIASED_TEST_COUNT, input_count)) < densities]
    controls = _get_control_inputs(layout, pieces)
    batches[0][_BIASED_TEST_COUNT // 2 :, controls] = (
        rng.random((_BIASED_TEST_COUNT // 2, len(controls))) < 0.5
    )
    row_count = _WORD_TEST_COUNT + _WORD_TESTS_PER_PIECE * len(pieces)
    batches.append(rng.integers(2, size=(row_count, input_count), dtype=np.bool_))
    _write_corner_operands(rng, batches[-1], layout.input_words)
    batches.append(create_extreme_inputs(batches[0][0], layout.input_words))
    for first, second in islice(combinations(pieces, 2), _MAX_CROSSINGS):
        batches.append(_draw_crossings(context, first, second))
    for piece in pieces:
        for polynomial in piece.polynomials:
            inputs = rng.integers(2, size=(_TARGET_TEST_COUNT, input_count), dtype=np.bool_)
            for subcube in piece.subcubes[:1]:
                inputs[::2] = subcube.project_rows(inputs[::2])
            _solve_corner_values(rng, inputs, polynomial, _get_constants(pieces, polynomial.word))
            batches.append(inputs)
    return np.concatenate(batches)


def _get_control_inputs(layout: Layout, pieces: list[Piece]) -> list[int]:
    """Return the inputs that may act as enables: fixed inputs, carry inputs and lowest bits."""
    indices = {index for polynomial, _ in layout.sums for index in polynomial.support}
    indices.update(*(subcube.fixed_indices for piece in pieces for subcube in piece.subcubes))
    return sorted(indices.difference(*(word.indices[1:] for word in layout.input_words)))


def _write_corner_operands(rng: np.random.Generator, inputs: Bools, words: list[Word]) -> None:
    """Set each word near an extreme value, or near a value shared with the other words."""
    if not words:
        return
    width = max(map(len, words))
    shared_values = pack_vectors(rng.integers(2, size=(len(inputs), width), dtype=np.bool_))
    for word in words:
        values = []
        for shared, uniform in zip(shared_values, word.read_values(inputs), strict=True):
            sign_bit = 1 << (len(word) - 1)
            choices = (shared, shared, shared, shared, -shared, ~shared, 0, -1, sign_bit, ~sign_bit)
            value = choices[rng.integers(len(choices))]
            bit = 1 << int(rng.integers(len(word)))
            variants = (value, value, value, value, value ^ bit, value ^ uniform % bit, uniform)
            values.append(variants[rng.integers(len(variants))])
        word.write_values(inputs, values)


def _draw_crossings(context: Context, first: Piece, second: Piece) -> Bools:
    """Return inputs one flip away from equal routings, where min and clamp switch pieces."""
    size = (_CROSSING_TEST_COUNT, context.cache.input_count)
    inputs = context.rng.integers(2, size=size, dtype=np.bool_)
    sources = []
    for index in first.gates.keys() & second.gates.keys():
        gates = (first.gates[index], second.gates[index])
        literal, other = sorted(gates, key=lambda gate: -len(gate.inputs))
        if len(literal.inputs) == 1 and literal.inputs != other.inputs:
            inputs[:, literal.inputs[0]] = other.predict_output(inputs) ^ literal.table[0]
            sources.append(literal.inputs[0])
    if not sources:
        return inputs[:0]
    inputs[np.arange(len(inputs)), np.resize(context.rng.permutation(sources), len(inputs))] ^= True
    return inputs


def _get_constants(pieces: list[Piece], word: Word) -> list[int]:
    """Return the values of `word` in the constant pieces."""
    constants = []
    for piece in pieces:
        gates = [piece.gates.get(index) for index in word.indices]
        bits = [gate.table[0] for gate in gates if gate and not gate.inputs]
        if len(bits) == len(word):
            constants += pack_vectors(np.array([bits]) ^ np.array(word.inverted))
    return constants


def _solve_corner_values(
    rng: np.random.Generator, inputs: Bools, polynomial: Polynomial, constants: list[int]
) -> None:
    """Flip linear inputs, lowest weight first, to bring `polynomial` near a corner value."""
    width = len(polynomial.word)
    corners = [0, 0, 1 << (width - 1), *constants]
    linear = [index for index in polynomial.support if index not in polynomial.nonlinear_indices]
    levels = {count_trailing_zeros(polynomial.coefficients[index,]): index for index in linear}
    for row, value in zip(inputs, polynomial.compute_values(inputs), strict=True):
        error = value - corners[rng.integers(len(corners))] - int(rng.choice([-1, 0, 0, 1]))
        for level, index in sorted(levels.items()):
            if error >> level & 1:
                error += polynomial.coefficients[index,] * (-1 if row[index] else 1)
                row[index] ^= True
