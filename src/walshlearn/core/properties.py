"""What a learner may know of an oracle besides its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core import ports
from walshlearn.core.input_space import InputSpace
from walshlearn.core.levels import Levels
from walshlearn.core.table import Table
from walshlearn.core.three_state import ENABLE_SUFFIX
from walshlearn.logic.circuit import Circuit


class QueryCost(StrEnum):
    """Whether the algorithms should save computation (`LOW`) or queries (`HIGH`)."""

    LOW = "low"
    HIGH = "high"


@dataclass(frozen=True)
class OracleProperties:
    """An oracle's ports and query cost.

    Attributes:
        input_names: One name for each input.
        output_names: One name for each output, if the oracle has any.
        query_cost: Declared by the user or by the kind of oracle. Timing it would break replay.
        is_deterministic: Whether it is a function by construction, so that it needs no repeats.
        notes: Remarks on how the oracle was read, for the result's summary.
        levels: Each input's two values in the user's data. Empty for plain bits.
        batch_size: The rows of every batch, if calls are scarce and the job must fill them.
        complete_table: The oracle itself, if it is a table with a row for every input.
        dont_cares: A circuit with the same ports, which is 1 where an output may have any value.
        space: The categorical variables, if the inputs are their packed codes.
        get_three_state_indices: Returns the outputs in which a device's first replies showed Z.
            Their enables follow the outputs that `output_names` names.
    """

    input_names: tuple[str, ...]
    output_names: tuple[str, ...] | None = None
    query_cost: QueryCost = QueryCost.HIGH
    is_deterministic: bool = False
    notes: tuple[str, ...] = ()
    levels: tuple[Levels, ...] = ()
    batch_size: int | None = None
    complete_table: Table | None = None
    dont_cares: Circuit | None = None
    space: InputSpace | None = None
    get_three_state_indices: Callable[[], Sequence[int]] = tuple

    def format_input(self, inputs: BitMatrix, row_index: int) -> str:
        """Return a row of `inputs` as the user knows it: as levels, if it packs any, or as bits."""
        if self.space is None:
            return inputs.format_row(row_index)
        row = inputs.slice_rows(row_index, row_index + 1)
        return self.space.format_codes(self.space.unpack_codes(row)[0])

    @property
    def has_low_query_cost(self) -> bool:
        return self.query_cost == QueryCost.LOW

    @property
    def free_rows(self) -> int:
        """The rows that any request may have at no cost, since filler would take their place."""
        return (self.batch_size or 0) * 3 // 4

    def get_output_names(self, output_count: int) -> tuple[str, ...]:
        """Return `output_count` names. Raises InputError if another number was given."""
        indices = self.get_three_state_indices()
        pin_count = output_count - len(indices)
        names = self.output_names
        if names is None:
            names = ports.generate_names("y", pin_count)
        if indices and len(names) == pin_count:
            names = (*names, *(names[index] + ENABLE_SUFFIX for index in indices))
        return ports.validate_names(names, output_count, "output_names")


@dataclass(frozen=True, kw_only=True)
class BatchLimits:
    """How many rows one call of an oracle should get.

    Attributes:
        max_rows: The upper limit.
        first_rows: The rows offered to the first call, which may answer only the first few.
        target_seconds: The duration that a call should have.
        is_streaming: Whether rows are answered one by one, so that a large batch saves nothing.
        is_fixed: Whether each call gets `max_rows` rows, if the request and the time allow.
    """

    max_rows: int
    first_rows: int = 1
    target_seconds: float = 0.25
    is_streaming: bool = False
    is_fixed: bool = False
