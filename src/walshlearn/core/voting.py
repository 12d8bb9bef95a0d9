"""Correct Boolean outputs from a noisy oracle, by a sequential majority vote."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import NoiseEstimate, OutputBatch, OutputEncoding, OutputKind
from walshlearn.core.tasks import Task, TaskInterrupted, query_cached, query_uncached

MAX_CORRECTABLE_NOISE = 0.3
_MIN_FAILURE_PROBABILITY = 2e-6
_NOISE_SAFETY_FACTOR = 1.15
_NOISE_SAFETY_OFFSET = 0.005
_COST_PER_LOG_OUTPUT = 0.2
_MAX_ROUNDS_PER_MARGIN = 6


class MajorityVote:
    """Queries each input until one value leads on every output. With no noise, that is once.

    Attributes:
        correctable_outputs: The indices of the outputs that come out correct.
        queries_per_input: The expected number of queries for one input.
    """

    def __init__(
        self,
        encoding: OutputEncoding,
        noise_estimate: NoiseEstimate,
        failure_probability: float = 0.0,
    ) -> None:
        """One vote is wrong with at most `failure_probability`, or its lower limit."""
        failure_probability = max(failure_probability, _MIN_FAILURE_PROBABILITY)
        is_usable = (encoding.kinds != OutputKind.REAL) & ~noise_estimate.has_state
        is_correctable = is_usable & (noise_estimate.noise < MAX_CORRECTABLE_NOISE)
        self.correctable_outputs = np.flatnonzero(is_correctable)
        self.queries_per_input = 1.0
        self._margin = 1
        if noise := float(noise_estimate.noise[self.correctable_outputs].max(initial=0)):
            # The noise was estimated from few repeats, so the true rate may be higher.
            rate = _NOISE_SAFETY_FACTOR * noise + _NOISE_SAFETY_OFFSET
            self._margin = math.ceil(math.log(failure_probability) / math.log(rate / (1 - rate)))
            output_factor = 1 + _COST_PER_LOG_OUTPUT * math.log(len(self.correctable_outputs))
            self.queries_per_input = self._margin / (1 - 2 * rate) * output_factor

    def query_batch(self, inputs: BitMatrix) -> Task[OutputBatch]:
        """Return the outputs for `inputs`, with the correctable ones decided by vote."""
        if self._margin == 1:
            return (yield from query_cached(inputs))
        try:
            return (yield from self._collect_votes(inputs))
        except TaskInterrupted as interruption:
            # The outputs of an unfinished vote are not reliable enough to store.
            interruption.partial_outputs = None
            raise

    def _collect_votes(self, inputs: BitMatrix) -> Task[OutputBatch]:
        first_outputs = yield from query_uncached(inputs)
        margins = self._get_signs(first_outputs)
        # An input may be undecidable whatever the average rate is, so the rounds are limited.
        for _ in range(_MAX_ROUNDS_PER_MARGIN * self._margin):
            undecided = np.flatnonzero((np.abs(margins) < self._margin).any(axis=1))
            if not len(undecided):
                break
            outputs = yield from query_uncached(inputs.select_rows(undecided))
            margins[undecided] += self._get_signs(outputs)
        words = first_outputs.ones.words.copy()
        words[self.correctable_outputs] = BitMatrix.from_array(margins > 0).words
        return replace(first_outputs, ones=BitMatrix(words, inputs.row_count))

    def _get_signs(self, outputs: OutputBatch) -> NDArray[np.int16]:
        return 2 * outputs.ones.to_array()[:, self.correctable_outputs].astype(np.int16) - 1
