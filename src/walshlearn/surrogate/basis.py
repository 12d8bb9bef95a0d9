"""The contrasts of one variable: the feature columns through which the kernel sees its codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import FloatArray, IntArray
from walshlearn.core.variables import Variable

MAX_SIMILARITY_LEVELS = 64
_MAX_SMOOTH_COSINES = 4
_MAX_ROUGH_COSINES = 31
_MAX_TREND_CORRELATION = 0.9999


@dataclass(frozen=True, eq=False)
class VariableBasis:
    """Groups of centered columns. Each group has unit total variance over the levels.

    An unordered variable has one group of indicators. An ordered one has a group for each distinct
    trend (in the index, the value and its logarithm), one of smooth and one of rough cosines.

    Attributes:
        variable: The variable.
        level_ranks: The indicator column of each level.
    """

    variable: Variable
    level_ranks: IntArray

    @classmethod
    def from_codes(cls, variable: Variable, codes: NDArray[Any]) -> Self:
        """Rank levels by first occurrence in `codes`, so that their order has no influence."""
        all_codes = np.append(np.rint(codes), np.arange(len(variable.levels)))
        _, first_indices = np.unique(all_codes, return_index=True)
        return cls(variable, np.argsort(np.argsort(first_indices)))

    @cached_property
    def group_widths(self) -> list[int]:
        return [group.shape[1] for group in self._compute_groups(np.zeros(1))]

    @property
    def width(self) -> int:
        return sum(self.group_widths)

    @property
    def has_similarity(self) -> bool:
        """Whether the kernel learns which levels behave alike."""
        return not self.variable.is_ordered and 2 < self._level_count <= MAX_SIMILARITY_LEVELS

    def compute_features(self, codes: NDArray[Any]) -> FloatArray:
        """Return the columns for each of `codes`, with shape (rows, `width`)."""
        table, indices = self.tabulate_features(codes)
        return table[indices]

    def tabulate_features(self, codes: NDArray[Any]) -> tuple[FloatArray, IntArray]:
        """Return a table of feature rows, and the index in it for each of `codes`."""
        indices = codes.astype(np.int64)
        if np.array_equal(indices, codes):
            return self._level_features, indices
        distinct_codes, indices = np.unique(codes, return_inverse=True)
        return np.hstack(self._compute_groups(distinct_codes)), indices

    @cached_property
    def _level_features(self) -> FloatArray:
        return np.hstack(self._compute_groups(np.arange(self._level_count)))

    @property
    def _level_count(self) -> int:
        return len(self.variable.levels)

    def _compute_groups(self, codes: NDArray[Any]) -> list[FloatArray]:
        count = self._level_count
        if count == 1:
            return [np.zeros((len(codes), 1))]
        if not self.variable.is_ordered:
            ranks = self.level_ranks[np.rint(codes).astype(np.intp), None]
            if count == 2:
                return [2.0 * ranks - 1]
            return [((ranks == np.arange(count)) - 1 / count) * np.sqrt(count / (count - 1))]
        groups = self._compute_trends(codes)
        if count > 2:
            for max_cosines, decay in ((_MAX_SMOOTH_COSINES, 2.0), (_MAX_ROUGH_COSINES, 1.0)):
                frequencies = np.arange(1, min(count - 1, max_cosines) + 1)
                amplitudes = frequencies**-decay
                cosines = np.cos(np.outer(codes + 0.5, np.pi * frequencies / count))
                groups.append(cosines * amplitudes * np.sqrt(2 / np.sum(amplitudes**2)))
        return groups

    def _compute_trends(self, codes: NDArray[Any]) -> list[FloatArray]:
        """Return a standardized column for each trend that differs from the earlier ones."""
        count = self._level_count
        all_codes = np.append(np.arange(count), codes)
        positions = self.variable.positions
        values = np.interp(all_codes, np.arange(count), positions / np.abs(positions).max())
        candidates = [values, all_codes]
        if values[0] > 0:
            candidates.insert(1, np.log(values))
        trends: list[FloatArray] = []
        for candidate in candidates:
            trend = (candidate - candidate[:count].mean()) / candidate[:count].std()
            correlations = [np.mean(trend[:count] * other[:count]) for other in trends]
            if max(correlations, default=0.0) < _MAX_TREND_CORRELATION:
                trends.append(trend)
        return [trend[count:, None] for trend in trends]
