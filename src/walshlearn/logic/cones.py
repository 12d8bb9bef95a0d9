"""Copying the part of a circuit that some signals need."""

from collections.abc import Sequence

import numpy as np

from walshlearn.bits.runtime import IntArray
from walshlearn.bits.simulation import remove_dead_gates
from walshlearn.logic.circuit import AigBuilder


def copy_cones(
    builder: AigBuilder, gates: IntArray, literals: Sequence[int], input_literals: Sequence[int]
) -> list[int]:
    """Do as `builder.add_subcircuit` does, with only the `gates` that `literals` need."""
    cones = remove_dead_gates(len(input_literals), gates, np.array(literals, np.int64))
    return builder.add_subcircuit(*cones, input_literals)
