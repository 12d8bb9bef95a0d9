"""Tests around the input vectors at which a circuit is sensitive to the most inputs.

Several rare conditions meet there, such as two wide comparisons that are both equalities. Such a
vector is a likely special case of the box, and overlays of random cubes seldom reach it.
"""

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_words
from walshlearn.bits.runtime import BoolArray
from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix
from walshlearn.synthesis.equivalence.mutation import mutate_cubes

_ROW_COUNT = 64  # the vectors that climb, which fill one word
_FLIPS_PER_STEP = 0.7  # on average
_MAXIMUM_COUNT = 4  # the best vectors, whose neighbors are tested
_TEMPERATURE = 1.0  # the mean loss of sensitive inputs that a step accepts


def sample_critical_cubes(
    rng: np.random.Generator, simulator: AigSimulator, cubes: CubeMatrix, step_count: int
) -> CubeMatrix:
    """Return the distinct cubes of sensitive inputs that are one flip from the best vectors.

    A special case that the circuit lacks is less sensitive than it would be with it, so it is
    next to a maximum rather than at one.

    Args:
        rng: The source of randomness.
        simulator: The circuit.
        cubes: On its decision boundary.
        step_count: The steps of the hill climb that finds the vectors.
    """
    maxima = _climb_sensitivity(rng, simulator, cubes, step_count)[:_MAXIMUM_COUNT]
    input_count = cubes.shape[1]
    neighbors = (maxima[:, None] ^ np.eye(input_count, dtype=np.bool_)).reshape(-1, input_count)
    block_count = -(-len(neighbors) // _ROW_COUNT)
    blocks = np.resize(neighbors, (block_count, _ROW_COUNT, input_count))
    results = [_create_cubes(rows, _find_sensitive_inputs(simulator, rows)) for rows in blocks]
    return np.unique(np.concatenate(results), axis=0)


def _climb_sensitivity(
    rng: np.random.Generator, simulator: AigSimulator, cubes: CubeMatrix, step_count: int
) -> BoolArray:
    """Return distinct vectors from a hill climb on the number of sensitive inputs, best first.

    A step copies one of `cubes`, or another vector's cube, to a vector's insensitive inputs.
    """
    rows = mutate_cubes(rng, rng.choice(cubes, _ROW_COUNT), 1).to_array()
    is_sensitive = _find_sensitive_inputs(simulator, rows)
    for step in range(step_count):
        own_cubes = _create_cubes(rows, is_sensitive)
        overlays = rng.permutation(own_cubes) if step % 2 else rng.choice(cubes, _ROW_COUNT)
        candidates = np.where(is_sensitive | (overlays == DONT_CARE), rows, overlays == 1)
        candidates ^= rng.random(rows.shape, np.float32) < _FLIPS_PER_STEP / rows.shape[1]
        is_candidate_sensitive = _find_sensitive_inputs(simulator, candidates)
        losses = is_sensitive.sum(axis=1) - is_candidate_sensitive.sum(axis=1)
        is_accepted = losses <= rng.exponential(_TEMPERATURE, _ROW_COUNT)
        rows[is_accepted] = candidates[is_accepted]
        is_sensitive[is_accepted] = is_candidate_sensitive[is_accepted]
    distinct_rows, indices = np.unique(rows, axis=0, return_index=True)
    return distinct_rows[np.argsort(-is_sensitive.sum(axis=1)[indices], kind="stable")]


def _create_cubes(rows: BoolArray, is_fixed: BoolArray) -> CubeMatrix:
    return np.where(is_fixed, rows.view(np.int8), np.int8(DONT_CARE))


def _find_sensitive_inputs(simulator: AigSimulator, rows: BoolArray) -> BoolArray:
    """Return whether each bit of `rows` changes any output."""
    inputs = BitMatrix.from_array(rows)
    input_indices = np.arange(inputs.column_count)
    words = allocate_words(inputs.column_count, _ROW_COUNT * (inputs.column_count + 1))
    words[:] = inputs.words[:, :1]
    words[input_indices, input_indices] ^= ALL_ONES
    outputs = simulator(BitMatrix(words, 64 * words.shape[1])).words
    changes = np.bitwise_or.reduce(outputs[:, : inputs.column_count] ^ outputs[:, -1:])
    bits = np.unpackbits(changes.view(np.uint8), bitorder="little")
    return bits.reshape(-1, _ROW_COUNT).T.astype(np.bool_)
