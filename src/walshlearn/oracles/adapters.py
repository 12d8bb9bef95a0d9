"""The oracle protocol, and its adapters for circuits, functions and devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray
from walshlearn.core import ports
from walshlearn.core.outputs import OutputBatch, find_invalid_output
from walshlearn.core.properties import BatchLimits, OracleProperties, QueryCost
from walshlearn.core.table import Table
from walshlearn.logic.circuit import Circuit
from walshlearn.oracles.line_protocol import MAX_AMBIGUOUS_REPLIES, ReplyParser
from walshlearn.utils.errors import BoxError, InputError

OracleFunction = Callable[[NDArray[Any]], ArrayLike]

_MAX_CIRCUIT_BATCH_ROWS = 1 << 24
_MAX_FUNCTION_BATCH_ROWS = 1 << 16
_MAX_FUNCTION_BATCH_BYTES = 1 << 23


class Device(ABC):
    """An oracle outside this process. It connects at its first query, and a run closes it.

    Attributes:
        n: The number of inputs.
        all_inputs_safe: Whether it may be queried with no forbidden inputs declared.
        is_exclusive: Whether it can serve only one caller.
        idle: A bit string that is sent on closing, or None.
        output_names: The outputs' names, or None for generated ones.
        reply_parser: Parses its reply lines, and holds their inferred form.
    """

    n: int
    all_inputs_safe = True
    is_exclusive = False
    idle: str | None = None
    output_names: Sequence[str] | None = None
    reply_parser: ReplyParser

    def query_until_form_is_known(self, x: BoolArray) -> NDArray[Any]:
        """Query rows of `x` one at a time until a reply shows whether replies are bits.

        Returns:
            The outputs for the rows that were queried, which are the first rows of `x`.
        """
        row_count = 0
        while row_count < len(x) and not self.reply_parser.is_form_known:
            self(x[row_count : row_count + 1])
            row_count += 1
        return self.reply_parser.fix_form(row_count)

    @abstractmethod
    def __call__(self, x: BoolArray) -> NDArray[Any]:
        """Return the outputs for `x` of shape (m, n), with shape (m,) or (m, outputs)."""

    @abstractmethod
    def close(self) -> None:
        """Release the connection. A later query opens it again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Oracle(Protocol):
    """Evaluates batches of inputs."""

    properties: OracleProperties
    batch_limits: BatchLimits

    def query_batch(self, inputs: BitMatrix) -> OutputBatch:
        """Return the outputs for `inputs`. The first call may evaluate only the first rows."""

    def close(self) -> None:
        """Release the oracle's resources."""


class CircuitOracle:
    """Simulates a circuit on packed inputs."""

    def __init__(self, circuit: Circuit) -> None:
        self.properties = OracleProperties(
            circuit.input_names,
            circuit.output_names,
            QueryCost.LOW,
            is_deterministic=True,
            notes=circuit.notes,
            dont_cares=circuit.dont_cares,
        )
        self.batch_limits = BatchLimits(max_rows=_MAX_CIRCUIT_BATCH_ROWS)
        self._simulate = circuit.simulate
        self._get_simulator = lru_cache(maxsize=1)(circuit.create_output_simulator)

    def query_batch(self, inputs: BitMatrix) -> OutputBatch:
        return OutputBatch.from_bits(self._simulate(inputs))

    def query_output(self, inputs: BitMatrix, output_index: int) -> OutputBatch:
        """Return one column, without simulating the gates that only other outputs read."""
        return OutputBatch.from_bits(self._get_simulator(output_index)(inputs))

    def close(self) -> None:
        """Do nothing: a circuit holds no resources."""


class FunctionOracle:
    """Calls a function, device or complete table with bool arrays, and validates its replies."""

    def __init__(self, function: OracleFunction, input_count: int) -> None:
        self.function = function
        input_names = getattr(function, "input_names", ports.generate_names("x", input_count))
        self.properties = OracleProperties(
            ports.validate_names(input_names, input_count, "input_names"),
            getattr(function, "output_names", None),
        )
        if isinstance(properties := getattr(function, "oracle_properties", None), OracleProperties):
            self.properties = properties
        if isinstance(function, Device):
            get_indices = function.reply_parser.get_three_state_indices
            self.properties = replace(self.properties, get_three_state_indices=get_indices)
        elif isinstance(function, Table):
            function.truth_table  # noqa: B018 - raises at once if the table is incomplete
            self.properties = replace(
                self.properties,
                is_deterministic=True,
                notes=function.notes,
                levels=function.levels,
                complete_table=function,
                dont_cares=function.dont_cares,
            )
        max_rows = min(_MAX_FUNCTION_BATCH_BYTES // max(input_count, 1), _MAX_FUNCTION_BATCH_ROWS)
        self.batch_limits = BatchLimits(
            max_rows=max(max_rows, 1),
            first_rows=MAX_AMBIGUOUS_REPLIES if self.is_reply_form_unknown else 1,
            is_streaming=isinstance(function, Device),
        )

    @property
    def is_reply_form_unknown(self) -> bool:
        return isinstance(self.function, Device) and not self.function.reply_parser.is_form_known

    def query_batch(self, inputs: BitMatrix) -> OutputBatch:
        if isinstance(self.function, Device) and self.is_reply_form_unknown:
            reply = self.function.query_until_form_is_known(inputs.to_array())
            return self.parse_reply(reply, inputs.slice_rows(0, len(reply)))
        return self.parse_reply(self.function(inputs.to_array()), inputs)

    def parse_reply(self, reply: ArrayLike, inputs: BitMatrix) -> OutputBatch:
        """Convert the function's `reply` to `inputs`, or raise BoxError if it is invalid."""
        return OutputBatch.from_array(validate_reply(reply, inputs.row_count, inputs.format_row))

    def close(self) -> None:
        if isinstance(self.function, Device):
            self.function.close()


def create_oracle(box: OracleFunction, n: int | None) -> Oracle:
    """Return the adapter for the public parameters `box` and `n`.

    Args:
        box: A function, circuit, table or device.
        n: Its number of inputs, or None to read the attribute `box.n`.

    Raises:
        InputError: If `box` is not callable, or `n` is out of range or differs from `box.n`.
    """
    if not callable(box):
        raise InputError(f"box must be a function or a circuit from read_circuit, not {box!r}")
    if isinstance(box, Circuit | Device | Table) and n not in (None, box.n):
        raise InputError(f"n is {n}, but the box has {box.n} inputs")
    if isinstance(box, Circuit):
        return CircuitOracle(box)
    input_count = getattr(box, "n", None) if n is None else n
    if not isinstance(input_count, int | np.integer) or not 0 <= input_count <= ports.MAX_PORTS:
        raise InputError(
            f"n must be the number of inputs, 0 to {ports.MAX_PORTS:,}, not {input_count!r}"
        )
    return FunctionOracle(box, int(input_count))


def validate_reply(
    reply: ArrayLike, row_count: int, format_row: Callable[[int], str]
) -> NDArray[Any]:
    """Return `reply` as an array of shape (row_count,) or (row_count, outputs).

    Args:
        reply: What the box returned.
        row_count: The number of inputs that it was given.
        format_row: Returns the text of the input with an index, for an error message.

    Raises:
        BoxError: If `reply` has another shape, or a masked, non-numeric or out-of-range value.
    """

    def create_error(description: str, row_index: int = 0) -> BoxError:
        return BoxError(f"box returned {description} (input {format_row(row_index)})")

    if isinstance(reply, np.ma.MaskedArray) and np.ma.is_masked(reply):
        masked_row = int(np.argwhere(np.atleast_1d(np.ma.getmaskarray(reply)))[0, 0])
        raise create_error(
            "a masked value, but every query needs an output", min(masked_row, row_count - 1)
        )
    try:
        array = np.atleast_1d(np.asarray(reply))
        if array.dtype == object and reply is not None:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise create_error(f"a value that is not convertible to a numeric array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise create_error(f"{array.ravel()[:1].tolist()}; expected bools or real numbers")
    if array.ndim > 2 or len(array) != row_count or array.size == 0:
        expected_shape = f"({row_count},) or ({row_count}, outputs)"
        raise create_error(f"shape {np.shape(reply)}, not {expected_shape}, for {row_count} row(s)")
    if invalid_output := find_invalid_output(array):
        raise create_error(*invalid_output)
    return array
