"""Samples of an incompletely specified function that concentrate on its boundary."""

import numpy as np

from walshlearn.bits.matrix import BitMatrix, allocate_zero_words
from walshlearn.bits.runtime import BoolArray, WordArray
from walshlearn.bits.simulation import AigSimulator

_VECTORS_PER_INPUT = 32
_MAX_BASE_VECTORS = 1024
_INITIAL_DENSITIES = (0.5, 0.5, 0.2, 0.8)
_BURN_IN_ROUNDS = 3
_MUTATION_THRESHOLDS = np.array([128, 64, 24, 8], np.uint8)
"""Flip probabilities of an input, in 256ths. Each base vector gets one mutant with each."""
_BALANCE_WEIGHT = 0.25
"""The weight of the on-set, and of the off-set, over that of all edges, in the selection."""


def simulate_neighborhoods(simulator: AigSimulator, vectors: BoolArray) -> WordArray:
    """Simulate `vectors`, of which there are a multiple of 64, and their neighbors.

    Returns:
        Shape (outputs, 1 + inputs, words). Block 0 has `vectors`, and block i + 1 has them with
        input i flipped.
    """
    row_count, input_count = vectors.shape
    word_count = row_count // 64
    blocks = np.empty((input_count, input_count + 1, word_count), np.uint64)
    blocks[:] = BitMatrix.from_array(vectors).words[:, None, :word_count]
    indices = np.arange(input_count)
    blocks[indices, indices + 1] = ~blocks[indices, indices + 1]
    total_rows = row_count * (input_count + 1)
    words = allocate_zero_words(input_count, total_rows)
    words[:, : total_rows // 64] = blocks.reshape(input_count, -1)
    outputs = simulator(BitMatrix(words, total_rows)).words[:, : total_rows // 64]
    return np.ascontiguousarray(outputs).reshape(-1, input_count + 1, word_count)


def sample_boundary(
    rng: np.random.Generator, simulator: AigSimulator, input_count: int
) -> BoolArray:
    """Return the first base vectors of a function, by repeating `resample_boundary`."""
    row_count = min(-(-input_count * _VECTORS_PER_INPUT // 64) * 64, _MAX_BASE_VECTORS)
    vectors = rng.random((row_count, input_count)) < rng.choice(_INITIAL_DENSITIES, (row_count, 1))
    for _ in range(_BURN_IN_ROUNDS):
        vectors = resample_boundary(rng, simulator, vectors)
    return vectors


def resample_boundary(
    rng: np.random.Generator, simulator: AigSimulator, vectors: BoolArray
) -> BoolArray:
    """Return new base vectors from `vectors` and their mutants.

    Each input gets a similar number of vectors on which it decides the function, however rare
    those are.

    Args:
        rng: The source of mutations.
        simulator: Its two outputs are the on-set and the off-set.
        vectors: The base vectors of a function that contains this one.
    """
    noise = rng.integers(256, size=(len(_MUTATION_THRESHOLDS), *vectors.shape), dtype=np.uint8)
    mutants = vectors ^ (noise < _MUTATION_THRESHOLDS[:, None, None])
    candidates = np.concatenate([*mutants, vectors])
    is_cared = simulator(BitMatrix.from_array(candidates)).to_array().any(axis=1)
    order = np.argsort(~is_cared[: -len(vectors)], kind="stable")
    candidates = np.concatenate([vectors, candidates[order[: 2 * len(vectors)]]])
    on_set, off_set = simulate_neighborhoods(simulator, candidates)
    edges = on_set[:1] & off_set[1:] | off_set[:1] & on_set[1:]
    groups = np.concatenate([edges, on_set[:1], off_set[:1]])
    shares = 1 / np.maximum(np.bitwise_count(groups).sum(axis=1), 1)
    shares[-2:] *= _BALANCE_WEIGHT * max(int(edges.any(axis=1).sum()), 1)
    members = np.unpackbits(groups.view(np.uint8), axis=1, bitorder="little")
    weights = np.einsum("g,gv->v", shares, members)
    selected: BoolArray = candidates[np.argsort(-weights / rng.exponential(size=len(weights)))]
    return selected[: len(vectors)]
