"""The training rows of one output."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core import frames

MAX_ROWS = 2**18
_MAX_CELLS = 2**25
_MIN_WEIGHT = 1e-3


@dataclass(frozen=True)
class Examples:
    """Rows in random order. A row's likelihood is raised to its weight."""

    codes: FloatArray
    values: FloatArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def from_arrays(
        cls,
        codes: NDArray[Any],
        values: FloatArray,
        weights: FloatArray | None,
        is_boolean: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Shuffle the rows and limit their number.

        Repeats of a real output are dropped if they all agree. They would predict each other, and
        so make the leave-one-out errors 0.
        """
        if weights is None:
            weights = np.ones(len(values))
        rows = rng.permutation(len(values))[: min(MAX_ROWS, _MAX_CELLS // codes.shape[1])]
        examples = cls(
            codes[rows].astype(np.float64),
            values[rows].astype(np.float64),
            np.maximum(weights[rows], _MIN_WEIGHT),
        )
        first_rows, group_ids = examples.find_groups()
        if not is_boolean and (examples.values[first_rows][group_ids] == examples.values).all():
            return examples.select_rows(first_rows)
        return examples

    def find_groups(self) -> tuple[IntArray, IntArray]:
        """Return the first row of each distinct input, and each row's index among those."""
        group_ids = frames.group_rows(self.codes)
        return np.unique(group_ids, return_index=True)[1], group_ids

    def select_rows(self, rows: slice | IntArray) -> Self:
        return type(self)(self.codes[rows], self.values[rows], self.weights[rows])
