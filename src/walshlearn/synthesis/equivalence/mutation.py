"""Tests that reach rare behavior: mutants of cubes on the hypotheses' decision boundaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix, allocate_words
from walshlearn.bits.runtime import BoolArray, IntArray, WordArray, compile_kernel
from walshlearn.logic.cubes import DONT_CARE, CubeMatrix, create_universal_cubes
from walshlearn.synthesis.learner import Hypothesis

MAX_COPY_COUNT = 64
"""The mutants of one cube fill one word."""
_DENSITY_LEVEL_COUNT = 12
_POOL_SIZE = 1 << 12
_CUBE_BLOCK_SIZE = 32
# A free input is 1 with probability 2^-(level + 1), or one minus that.
_FILL_LEVELS = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 5, 5])


@dataclass(frozen=True, kw_only=True)
class MutationConfig:
    """The mix of test cubes. A divisor d stands for 1/d of the cubes.

    Attributes:
        flip_level_range: A mutant flips about `2 ** -(u + 0.5)` literals, for a uniform u in this.
        oversampling_factor: Boundary cubes that are drawn for each one that is returned.
        smallest_cube_divisor: The boundary cubes that are selected for having the most literals.
        min_cubes_per_hypothesis: Limits how many hypotheses one batch samples.
        max_overlays: Upper bound on the cubes that are overlaid on one.
        universal_divisor: The cubes that fix no input.
        non_boundary_divisor: Those and the past counterexamples together.
    """

    flip_level_range: tuple[float, float] = (-2.5, 1)
    oversampling_factor: int = 4
    smallest_cube_divisor: int = 3
    min_cubes_per_hypothesis: int = 16
    max_overlays: int = 4
    universal_divisor: int = 8
    non_boundary_divisor: int = 4


_CONFIG = MutationConfig()


def mutate_cubes(rng: np.random.Generator, cubes: CubeMatrix, copy_count: int) -> BitMatrix:
    """Return input vectors near `cubes`, with about one literal flipped and don't-cares drawn.

    Args:
        rng: The source of randomness.
        cubes: Shape (cubes, input_count).
        copy_count: Mutants of each cube, at most MAX_COPY_COUNT.

    Returns:
        `copy_count` consecutive rows for each cube.
    """
    literal_counts = np.count_nonzero(cubes != DONT_CARE, axis=1)
    levels = np.log2(literal_counts + 1) + rng.uniform(*_CONFIG.flip_level_range, len(cubes))
    pools = rng.bit_generator.random_raw((_DENSITY_LEVEL_COUNT, _POOL_SIZE))
    for previous_pool, pool in pairwise(pools):  # `accumulate` along this axis is 10 times slower
        pool &= previous_pool
    fill_indices = rng.integers(len(_FILL_LEVELS), size=len(cubes))
    words = allocate_words(cubes.shape[1], 64 * len(cubes))
    pool_offsets = rng.integers(_POOL_SIZE, size=(cubes.shape[1],))
    flip_levels = np.clip(levels, 0, _DENSITY_LEVEL_COUNT - 1).astype(np.int64)
    _write_mutants(
        np.ascontiguousarray(cubes),
        pools,
        pool_offsets,
        flip_levels,
        _FILL_LEVELS[fill_indices],
        fill_indices % 2,
        words,
    )
    inputs = BitMatrix(words, 64 * len(cubes))
    if copy_count == MAX_COPY_COUNT:
        return inputs
    return inputs.select_rows((64 * np.arange(len(cubes))[:, None] + np.arange(copy_count)).ravel())


def sample_boundary_cubes(
    rng: np.random.Generator, hypothesis: Hypothesis, cube_count: int
) -> CubeMatrix:
    """Return cubes on the decision boundary of `hypothesis`.

    Some are the smallest cubes of a larger sample, since the next fault is usually near those.
    """
    cubes = hypothesis.sample_boundary(rng, _CONFIG.oversampling_factor * cube_count)
    smallest_indices = np.argsort(np.count_nonzero(cubes == DONT_CARE, axis=1), kind="stable")[
        : cube_count // _CONFIG.smallest_cube_divisor
    ]
    return cubes[np.append(smallest_indices, np.arange(cube_count - len(smallest_indices)))]


def sample_shared_cubes(
    rng: np.random.Generator,
    hypotheses: Sequence[Hypothesis],
    past_counterexamples: CubeMatrix,
    cube_count: int,
) -> CubeMatrix:
    """Return cubes that test all of `hypotheses` at once.

    Args:
        rng: The source of randomness.
        hypotheses: One for each output under test.
        past_counterexamples: Shape (rows, input_count).
        cube_count: The number of cubes to return.

    Returns:
        Overlays of several boundary cubes, single ones, past counterexamples and universal cubes.
    """
    selected_indices = rng.permutation(len(hypotheses))[
        : max(cube_count // _CONFIG.min_cubes_per_hypothesis, 1)
    ]
    parts = [
        sample_boundary_cubes(rng, hypotheses[k], cube_count // len(selected_indices) + 1)
        for k in selected_indices
    ]
    pool = (
        np.concatenate(parts)
        if parts
        else create_universal_cubes(cube_count, past_counterexamples.shape[1])
    )
    cubes = rng.permutation(pool)[:cube_count]
    universal_count = cube_count // _CONFIG.universal_divisor
    overlaid = cubes[: cube_count // 2]
    for _ in range(rng.integers(1, _CONFIG.max_overlays + 1)):
        np.copyto(overlaid, rng.permutation(pool)[: cube_count // 2], where=overlaid == DONT_CARE)
    cubes[cube_count - universal_count :] = DONT_CARE
    if len(past_counterexamples):
        replaced_count = cube_count // _CONFIG.non_boundary_divisor
        cubes[cube_count - replaced_count : cube_count - universal_count] = rng.choice(
            past_counterexamples, replaced_count - universal_count
        )
    return cubes


def select_counterexamples(
    rng: np.random.Generator,
    hypothesis: Hypothesis,
    inputs: BitMatrix,
    outputs: BitMatrix,
    output_index: int,
    max_count: int,
) -> tuple[BoolArray, int]:
    """Select diverse rows of `inputs` on which `hypothesis` is wrong.

    Args:
        rng: The source of randomness.
        hypothesis: The function under test.
        inputs: The test inputs.
        outputs: The expected outputs for `inputs`.
        output_index: The column of `outputs` that `hypothesis` predicts.
        max_count: Upper bound on the selected rows.

    Returns:
        The selected rows, of shape (rows, input_count), and the total number of errors.
    """
    error_words = hypothesis(inputs).words ^ outputs.words[output_index]
    if not error_words.any():
        return np.zeros((0, inputs.column_count), np.bool_), 0
    error_indices = np.flatnonzero(BitMatrix(error_words, inputs.row_count).get_column(0))
    # Mutants of one cube share a word, and mostly show the same fault.
    shuffled = rng.permutation(
        error_indices
        if len(error_indices) < 64 * max_count
        else rng.choice(error_indices, 64 * max_count)
    )
    first_indices = np.sort(np.unique(shuffled // 64, return_index=True)[1])
    selected_indices = np.concatenate(
        [shuffled[first_indices], np.delete(shuffled, first_indices)]
    )[:max_count]
    return inputs.unpack_rows(selected_indices), len(error_indices)


@compile_kernel
def _write_mutants(
    cubes: CubeMatrix,
    pools: WordArray,
    pool_offsets: IntArray,
    flip_levels: IntArray,
    fill_levels: IntArray,
    is_dense: IntArray,
    words: WordArray,
) -> None:
    """Write one word of mutants for each cube. `pools[k]` has bits of density `2 ** -(k + 1)`."""
    for first_cube in range(0, len(cubes), _CUBE_BLOCK_SIZE):
        for column in range(len(words)):
            for cube_index in range(first_cube, min(first_cube + _CUBE_BLOCK_SIZE, len(cubes))):
                value = cubes[cube_index, column]
                level = fill_levels[cube_index] if value == DONT_CARE else flip_levels[cube_index]
                invert = is_dense[cube_index] if value == DONT_CARE else value
                # The odd stride keeps two inputs from drawing the same words for every cube.
                pool_index = (pool_offsets[column] + cube_index * (2 * column + 1)) % _POOL_SIZE
                words[column, cube_index] = pools[level, pool_index] ^ (
                    ALL_ONES if invert else np.uint64(0)
                )
