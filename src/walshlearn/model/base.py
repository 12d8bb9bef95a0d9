"""What every model records, whether its inputs are Boolean or categorical."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.core import ports
from walshlearn.core.outputs import OutputKind
from walshlearn.model.bounds import ErrorBound
from walshlearn.model.calibration import Calibration
from walshlearn.utils.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseOutput:
    """The test results of one output.

    Attributes:
        name: The output's name.
        kind: The encoding of its values.
        calibration: Maps the predictor's score to confidence. None for a real output.
        error: The error on uniform inputs.
        skewed_error: The error on inputs with few or many ones.
        exact: Whether every input was queried, repeats agreed, and the predictor matches all.
        known_wrong: Whether it mispredicts a cached or test input, beyond rounding and noise.
    """

    name: str
    kind: OutputKind
    calibration: Calibration | None
    error: ErrorBound
    skewed_error: ErrorBound
    exact: bool
    known_wrong: bool

    @property
    def noise(self) -> float:
        """The probability of a flipped value, or a real output's noise fraction of variance."""
        raise NotImplementedError

    @property
    def has_state(self) -> bool:
        raise NotImplementedError

    @property
    def never_changed(self) -> bool:
        """Whether every observed value was the same, and some inputs were never observed."""
        raise NotImplementedError

    @property
    def constant_value(self) -> float:
        """The value of an output that never changed."""
        raise NotImplementedError

    @property
    def support_size(self) -> int:
        """The number of inputs that the predictor reads, or 0 if that is unknown."""
        return 0

    def decode_predictions(self, predicted: NDArray[Any]) -> NDArray[Any]:
        """Convert predicted bits or real values to the oracle's encoding."""
        return 1 - 2 * predicted.view(np.int8) if self.kind == OutputKind.PLUS_MINUS else predicted


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseModel[Output: BaseOutput]:
    """The learned outputs, and the record of the job that produced them.

    Attributes:
        input_names: The name of each input.
        outputs: The model of each output.
        dtype: The dtype of the oracle's outputs.
        flat: Whether the oracle returns shape (row_count,), not (row_count, output_count).
        error: The joint error of all outputs on uniform inputs.
        skewed_error: The joint error on inputs with few or many ones.
        queries: Number of oracle queries.
        stop_reason: Why learning stopped.
        finished: False if learning failed or was interrupted.
        notes: Messages for the user.
        rows: Number of examples given to `fit`, whose `error` is on the held-out ones.
        resume_counts: Queries replayed from a journal, and queries repeated to verify it.
            It is not saved.
    """

    HAS_SKEWED_TESTS: ClassVar[bool] = True

    input_names: tuple[str, ...]
    outputs: tuple[Output, ...]
    dtype: np.dtype[Any]
    flat: bool
    error: ErrorBound
    skewed_error: ErrorBound
    queries: int
    stop_reason: str
    finished: bool
    notes: tuple[str, ...]
    rows: int = 0
    resume_counts: tuple[int, int] = (0, 0)

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, key: str | int) -> Self:
        output = self.outputs[ports.get_port_index(self.output_names, key, "output")]
        return replace(
            self, outputs=(output,), flat=True, error=output.error, skewed_error=output.skewed_error
        )

    def format_forbidden(self) -> list[str]:
        """Return each forbidden combination as text, such as `heat=1,cool=1`."""
        raise NotImplementedError

    @property
    def noise(self) -> float:
        """The oracle's noise level on its noisiest output. `error` does not include it."""
        return max(output.noise for output in self.outputs)

    @property
    def has_state(self) -> bool:
        return any(output.has_state for output in self.outputs)

    @property
    def n(self) -> int:
        return len(self.input_names)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.outputs)

    @property
    def exact(self) -> bool:
        return all(output.exact for output in self.outputs)

    @property
    def mean_error(self) -> float:
        """The average of the outputs' own errors on uniform inputs."""
        return sum(output.error.estimate for output in self.outputs) / len(self.outputs)

    def _get_only_output(self, usage: str) -> Output:
        """Return the output, or raise InputError with `usage`, where {} stands for a model."""
        if len(self) > 1:
            example = usage.format(f"model[{self.output_names[0]!r}]")
            raise InputError(f"the model has {len(self)} outputs: choose one, as in {example}")
        return self.outputs[0]

    def _get_prediction_dtype(self) -> np.dtype[Any]:
        has_real_output = any(output.kind == OutputKind.REAL for output in self.outputs)
        return np.dtype(float) if has_real_output else self.dtype

    def _validate_boolean_output(self) -> None:
        if all(output.kind == OutputKind.REAL for output in self.outputs):
            raise InputError("confidence is for Boolean outputs; see model.error for real ones")


def warn_if_forbidden(is_allowed: BoolArray) -> None:
    """Warn the caller of `predict` about the rows in which `is_allowed` is false."""
    if count := np.count_nonzero(~is_allowed):
        message = f"{count} row(s) are forbidden inputs, of which the model has no knowledge"
        warnings.warn(message, stacklevel=3)


type AnyModel = BaseModel[Any]
