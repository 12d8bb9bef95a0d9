"""The queried rows of a categorical oracle."""

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.constraints import LevelConstraints
from walshlearn.core.context import RunContext
from walshlearn.core.outputs import OutputBatch
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task

_MAX_ROWS = 1 << 18
_MAX_CODES = 1 << 26


class LevelSample:
    """Queries rows of codes as packed bits, and keeps them.

    Attributes:
        uniform: Independent rows, uniform over the allowed ones.
        designed: The rows that an algorithm chose.
    """

    def __init__(self, context: RunContext, constraints: LevelConstraints) -> None:
        self.context = context
        self.constraints = constraints
        self.space = constraints.space
        self.uniform = SampleBuffer()
        self.designed = SampleBuffer()

    @property
    def row_count(self) -> int:
        return self.uniform.row_count + self.designed.row_count + self.context.sample.row_count

    @property
    def free_rows(self) -> int:
        """The number of rows that may still be stored."""
        if self.uniform.is_full or self.designed.is_full:
            return 0
        return min(_MAX_ROWS, _MAX_CODES // len(self.space.variables)) - self.row_count

    @property
    def available_rows(self) -> int:
        """The number of rows that the training budget and the storage allow."""
        return max(min(self.context.budget.remaining_training_queries, self.free_rows), 0)

    def query_codes(self, codes: IntArray, buffer: SampleBuffer) -> Task[OutputBatch]:
        """Return the outputs for at least one row of `codes`, and store them in `buffer`."""
        return buffer.query_and_store(self.space.pack_codes(codes))

    def get_rows(self) -> tuple[IntArray, OutputBatch]:
        """Return all codes with their outputs: first the uniform ones, in query order."""
        buffers = self.uniform, self.designed, self.context.sample
        inputs, outputs = zip(
            *(buffer.concatenate_chunks() for buffer in buffers if buffer.row_count), strict=True
        )
        # The session's own first queries are stored as they were before its projection.
        queried_inputs = self.context.forbidden.project_inputs(BitMatrix.concatenate_rows(inputs))
        return self.space.unpack_codes(queried_inputs), OutputBatch.concatenate_rows(outputs)
