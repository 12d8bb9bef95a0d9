"""The source of the rows that fill a batch."""

from abc import ABC, abstractmethod

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import OutputBatch


class RowPlanner(ABC):
    """What `BatchRounds` needs of a job. The defaults fill each batch with uniform rows.

    Attributes:
        candidates: Targeted rows, of which each batch takes the first new ones.
    """

    def __init__(self, input_count: int) -> None:
        self.candidates = BitMatrix.create_zeros(input_count, 0)

    @property
    @abstractmethod
    def is_enumerated(self) -> bool:
        """Whether the job has queried every input, so that it needs no tests."""

    @abstractmethod
    def sample_uniform(self, row_count: int) -> BitMatrix:
        """Return the next inputs for the run's sample."""

    @abstractmethod
    def sample_tests(self, row_count: int) -> tuple[BitMatrix, int, int]:
        """Return held-out inputs, the number of uniform tests, and that of validation rows.

        The rows come in that order, and any further ones are skewed tests.
        """

    def add_examples(self, inputs: BitMatrix, outputs: OutputBatch) -> None:  # noqa: B027
        """Receive a batch's training rows. `outputs` may cover only the first of `inputs`."""

    def plan_rows(self, row_count: int) -> int:
        """Update `candidates`, and return how many of `row_count` rows should come from them."""
        return 0

    def has_converged(self, is_phase_done: bool) -> bool:
        """Return whether training may end, given whether its adaptive phase has ended."""
        return is_phase_done

    def finish_training(self) -> None:  # noqa: B027
        """Use the last examples, before the adaptive phase is stopped."""
