"""The cubes with which equivalence queries test a snapshot of the network."""

import numpy as np

from walshlearn.bits.simulation import AigSimulator
from walshlearn.logic.cubes import CubeMatrix, create_universal_cubes
from walshlearn.synthesis.equivalence.critical_points import sample_critical_cubes
from walshlearn.synthesis.learners.shared_network.fitting import NetworkFit
from walshlearn.synthesis.learners.shared_network.witnesses import FINAL_TESTS

_MAX_POOL_SIZE = 2**15
_CUBES_PER_CLIMBING_STEP = 96
_MIN_CLIMBING_STEPS = 32  # a shorter climb gains little


class BoundaryPool:
    """Every output samples the whole network, so all share cubes that are drawn in bulk."""

    def __init__(self, fit: NetworkFit, input_count: int) -> None:
        self._fit = fit
        self._cubes = create_universal_cubes(0, input_count)
        self._pool_size = 0

    def take_cubes(self, rng: np.random.Generator, cube_count: int) -> CubeMatrix:
        """Return cubes around the gates that rest on the fewest examples, and critical points."""
        if len(self._cubes) < cube_count:
            fit = self._fit
            self._pool_size = max(min(2 * self._pool_size, _MAX_POOL_SIZE), cube_count)
            outputs = np.flatnonzero(~fit.is_abandoned)
            self._cubes = cubes = fit.sample_cubes(rng, outputs, self._pool_size, FINAL_TESTS)
            if (step_count := self._pool_size // _CUBES_PER_CLIMBING_STEP) >= _MIN_CLIMBING_STEPS:
                simulator = AigSimulator(cubes.shape[1], *fit.build_aig())
                critical_cubes = sample_critical_cubes(rng, simulator, cubes, step_count)
                critical_cubes = rng.choice(critical_cubes, len(cubes))
                self._cubes = rng.permutation(np.concatenate([cubes, critical_cubes]))
        cubes, self._cubes = np.split(self._cubes, [cube_count])
        return cubes
