"""The order in which outputs are learned, so that each can be guided by a similar one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray, IntArray


@dataclass(frozen=True, kw_only=True)
class SimilarityConfig:
    """Which outputs go first, and which guide others.

    Attributes:
        max_small_support: Outputs with at most this many inputs are quick, and need no guide.
        small_support_priority: Their priority, which exceeds any guide's score.
        min_guide_support: An output with fewer inputs guides no other.
        similarity_threshold: Outputs are similar if their cosine similarity exceeds this.
        support_penalty: Priority lost for each input, so that ties go to the smaller support.
    """

    max_small_support: int = 12
    small_support_priority: int = 9
    min_guide_support: int = 7
    similarity_threshold: float = 0.5
    support_penalty: float = 1e-6


_CONFIG = SimilarityConfig()


class OutputSimilarity:
    """The cosine similarity between outputs, of the logarithms of their sensitivity counts."""

    def __init__(self, sensitivity_counts: IntArray) -> None:
        self.set_counts(sensitivity_counts)

    def set_counts(self, sensitivity_counts: IntArray) -> None:
        """Replace the counts, which is allowed while `order_outputs` is suspended."""
        profiles = np.log1p(sensitivity_counts).astype(np.float32)
        self._support_sizes = np.count_nonzero(profiles, axis=1)
        self._profiles = profiles / np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1)

    def order_outputs(
        self, is_pending: BoolArray, get_priority_bonus: Callable[[int], int | None]
    ) -> Iterator[tuple[int, int | None, int]]:
        """Yield the pending outputs: those of small support, then those with the best guides.

        Args:
            is_pending: One flag for each output. Each is cleared as its output is yielded.
            get_priority_bonus: Returns None for an output that cannot guide others, and else a
                bonus to its similarity. It is called after the caller has processed that output.

        Yields:
            An output's index, its best guide's index or None, and the number of similar outputs
            that are still pending.
        """
        if not is_pending.any():
            return
        guide_scores = np.zeros(len(is_pending))
        guide_indices = np.full(len(is_pending), -1)

        def register_guide(index: int) -> None:
            if self._support_sizes[index] < _CONFIG.min_guide_support:
                return
            if (bonus := get_priority_bonus(index)) is not None:
                similarities = self._compute_similarities(index)
                scores = similarities + bonus
                is_better = (similarities > _CONFIG.similarity_threshold) & (scores > guide_scores)
                guide_scores[is_better] = scores[is_better]
                guide_indices[is_better] = index

        for index in np.flatnonzero(~is_pending).tolist():
            register_guide(index)
        while is_pending.any():
            is_small = self._support_sizes <= _CONFIG.max_small_support
            priorities = np.where(is_small, _CONFIG.small_support_priority, guide_scores)
            priorities -= _CONFIG.support_penalty * self._support_sizes
            index = int(np.argmax(np.where(is_pending, priorities, -np.inf)))
            is_pending[index] = False
            similar_output_count = 0
            if not is_small[index]:
                is_similar = self._compute_similarities(index) > _CONFIG.similarity_threshold
                similar_output_count = int(np.sum(is_pending & is_similar))
            guide_index = int(guide_indices[index]) if guide_indices[index] >= 0 else None
            yield index, guide_index, similar_output_count
            register_guide(index)

    def _compute_similarities(self, index: int) -> NDArray[np.float32]:
        support = np.flatnonzero(self._profiles[index])
        profile = self._profiles[index, support]
        return np.asarray(np.einsum("ij,j", self._profiles[:, support], profile))
