"""Uniform samples of the inputs that have not been measured."""

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.constraints import LevelConstraints

_MAX_ENUMERATED_COMBINATIONS = 2**16
_COMBINATIONS_PER_EXCLUDED_ROW = 4
"""A space with no more than this many is enumerated, since most draws would be rejected."""
_MIN_DRAWN_ROWS = 64
_MAX_DRAWS = 64


def sample_unmeasured(
    constraints: LevelConstraints,
    excluded_keys: NDArray[np.void],
    row_count: int,
    rng: np.random.Generator,
) -> NDArray[np.void]:
    """Draw allowed inputs uniformly, without replacement.

    Args:
        constraints: The variables and their forbidden combinations.
        excluded_keys: Inputs that must not be drawn, as row keys of `InputSpace.pack_codes`.
        row_count: The number of inputs to draw.
        rng: The source of randomness.

    Returns:
        The row keys, which are fewer than `row_count` only if no other input is left.
    """
    space = constraints.space
    max_enumerated = _COMBINATIONS_PER_EXCLUDED_ROW * (len(excluded_keys) + row_count)
    if space.combination_count <= max(max_enumerated, _MAX_ENUMERATED_COMBINATIONS):
        inputs = space.pack_codes(rng.permutation(constraints.enumerate_allowed()))
        return select_new_keys(inputs, excluded_keys)[:row_count]
    keys = excluded_keys[:0]
    for _ in range(_MAX_DRAWS):
        if len(keys) >= row_count:
            break
        inputs = space.pack_codes(constraints.sample_allowed(rng, max(row_count, _MIN_DRAWN_ROWS)))
        keys = np.append(keys, select_new_keys(inputs, np.append(excluded_keys, keys)))
    return keys[:row_count]


def select_new_keys(inputs: BitMatrix, excluded_keys: NDArray[np.void]) -> NDArray[np.void]:
    """Return the distinct row keys of `inputs` outside `excluded_keys`, in their order."""
    keys = np.append(excluded_keys, inputs.to_row_keys())
    first_indices = np.unique(keys, return_index=True)[1]
    return keys[np.sort(first_indices[first_indices >= len(excluded_keys)])]
