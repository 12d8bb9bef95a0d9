"""Cubes: partial assignments of the inputs."""

import numpy as np
from numpy.typing import NDArray

CubeMatrix = NDArray[np.int8]
"""One row for each cube, with 0, 1 or DONT_CARE for each input."""
DONT_CARE = 2


def create_universal_cubes(cube_count: int, input_count: int) -> CubeMatrix:
    """Return cubes that fix no input."""
    return np.full((cube_count, input_count), DONT_CARE, np.int8)


def sample_cube_rows(rng: np.random.Generator, cubes: CubeMatrix) -> NDArray[np.bool_]:
    """Return one uniform row from each of `cubes`."""
    random_bits = rng.integers(2, size=cubes.shape, dtype=np.bool_)
    return np.where(cubes == DONT_CARE, random_bits, cubes == 1)
