"""The order in which inputs are activated, so that each adds little logic to the restriction."""

from dataclasses import dataclass

import numpy as np

from walshlearn.bits.matrix import ALL_ONES, BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray


@dataclass(frozen=True, kw_only=True)
class ActivationConfig:
    """How many inputs are activated together.

    Attributes:
        inputs_per_stride: Upper bound on them, for each unit of the stride.
        max_stride: Upper bound on the stride, which is the most of them that one output may have.
        max_reactivated_inputs: Upper bound on those that all changes of the order activate again.
    """

    inputs_per_stride: int = 8
    max_stride: int = 16
    max_reactivated_inputs: int = 200


_CONFIG = ActivationConfig()


class ActivationOrder:
    """A queue of the inputs that are known to be relevant, the most influential first.

    Attributes:
        base_input: The values of the inactive inputs.
    """

    def __init__(self, sensitivity_counts: IntArray, base_input: BoolArray) -> None:
        """`sensitivity_counts` has a row for each output, and a column for each input."""
        self.base_input = base_input
        influences = sensitivity_counts.sum(axis=0)
        self._queue = np.argsort(-influences, kind="stable")[: np.count_nonzero(influences)]
        self._active_inputs = self._queue[:0]
        self._affects_output = sensitivity_counts.T > 0
        self._is_promoted = np.zeros(len(base_input), np.bool_)
        self._remaining_reactivations = _CONFIG.max_reactivated_inputs
        self._stride = 1
        self._max_count = len(base_input)

    @property
    def queue_length(self) -> int:
        return len(self._queue)

    @property
    def is_active(self) -> BoolArray:
        return np.bincount(self._active_inputs, minlength=len(self.base_input)) > 0

    def project_inputs(self, inputs: BitMatrix) -> BitMatrix:
        """Return `inputs` with the inactive ones as in `base_input`."""
        words = inputs.words.copy()
        is_inactive = ~self.is_active
        words[is_inactive] = self.base_input[is_inactive, None] * ALL_ONES
        return BitMatrix(words, inputs.row_count)

    def queue_inputs(self, input_indices: IntArray, output: int) -> None:
        """Append inactive inputs that have turned out to affect `output`."""
        self._affects_output[input_indices, output] = True
        self._queue = np.append(self._queue, np.setdiff1d(input_indices, self._queue))

    def activate_inputs(self, is_ignored: BoolArray) -> IntArray:
        """Activate and return inputs that lead the queue for each output but the ignored ones."""
        affects_output = self._affects_output[self._queue] & ~is_ignored
        is_later = affects_output & (affects_output.cumsum(axis=0) > self._stride)
        max_count = min(_CONFIG.inputs_per_stride * self._stride, self._max_count)
        positions = np.flatnonzero(~is_later.any(axis=1))[:max_count]
        new_inputs = self._queue[positions]
        self._queue = np.delete(self._queue, positions)
        self._active_inputs = np.append(self._active_inputs, new_inputs)
        return new_inputs

    def adapt_stride(self, was_predicted: bool) -> None:
        """Accept the last activation. `was_predicted` says that the network needed no new logic."""
        stride = 2 * self._stride if was_predicted else self._stride // 2
        self._stride = min(max(stride, 1), _CONFIG.max_stride)
        self._max_count = min(2 * self._max_count, len(self.base_input))

    def revise_order(self, new_inputs: IntArray) -> bool:
        """Undo the activation of `new_inputs`, which added much logic, unless nothing would help.

        Several inputs are tried again in smaller groups. A single one is a control input, which
        has exposed a whole subcircuit. It moves to the front, and the others are activated anew.

        Returns:
            Whether the order has changed.
        """
        earlier_inputs = self._active_inputs[: -len(new_inputs)]
        if len(new_inputs) > 1:
            self._active_inputs = earlier_inputs
            self._queue = np.append(new_inputs, self._queue)
            self._max_count = len(new_inputs) // 2
        elif (
            self._is_promoted[new_inputs[0]] or len(earlier_inputs) > self._remaining_reactivations
        ):
            return False
        else:
            self._remaining_reactivations -= len(earlier_inputs)
            self._is_promoted[new_inputs] = True
            is_promoted = self._is_promoted[earlier_inputs]
            self._active_inputs = np.append(new_inputs, earlier_inputs[is_promoted])
            self._queue = np.append(earlier_inputs[~is_promoted], self._queue)
        self._stride = 1
        return True
