"""The views of a session that tasks receive. Only the session changes what is behind them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from walshlearn.bits import sampling
from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import BoolArray, IntArray
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.outputs import NoiseEstimate, OutputBatch, OutputEncoding
from walshlearn.core.progress import ProgressStatus
from walshlearn.core.properties import OracleProperties
from walshlearn.core.samples import SampleBuffer
from walshlearn.core.tasks import Task

_MAX_CHUNK_BITS = 1 << 27
_MIN_CHUNK_ROWS = 1 << 9
_MAX_CHUNK_ROWS = 1 << 20


class Budget(Protocol):
    """A read-only view of a run's query counts and deadline."""

    @property
    def query_count(self) -> int:
        """The queries made so far, those that a journal answered included."""

    @property
    def requested_rows(self) -> int:
        """The rows requested so far, cache hits included."""

    @property
    def remaining_queries(self) -> int: ...

    @property
    def remaining_training_queries(self) -> int:
        """The remaining queries, less those reserved for tests."""

    @property
    def remaining_seconds(self) -> float:
        """Until the current phase's deadline. It is infinite without a time limit."""

    @property
    def is_past_deadline(self) -> bool: ...

    def check_deadline(self) -> None:
        """Raise LimitReached past the deadline. Tasks call it between long computations."""


class PhaseLimits(Protocol):
    """Divides a run's limits among its phases."""

    def set_deadline_fraction(self, fraction: float) -> None:
        """Let work go on until this fraction of the time limit has passed."""

    def reserve_test_queries(self, query_count: int) -> None:
        """Exclude `query_count` queries from `Budget.remaining_training_queries`."""

    def discount_requested_rows(self, row_count: int) -> None:
        """Exclude rows that only filled a batch from `Budget.requested_rows`."""


class OutputMonitor(Protocol):
    """What the outputs so far show, and the tasks that test the oracle for noise and state."""

    @property
    def encoding(self) -> OutputEncoding:
        """Available once any output has arrived, as is `noise_estimate`."""

    @property
    def noise_estimate(self) -> NoiseEstimate: ...

    @property
    def has_noise(self) -> bool:
        """Whether repeats have differed on an output without state."""

    @property
    def is_noise_inconclusive(self) -> bool:
        """Whether repeats have differed, but were too few to tell noise from state."""

    def check_initial_queries(self, sample: SampleBuffer) -> Task[None]:
        """Make a run's first queries, add the uniform ones to `sample`, and repeat them."""

    def check_history(self, pair_count: int) -> Task[None]:
        """Repeat up to twice `pair_count` earlier queries, in an order that exposes latches."""

    def repeat_queries(
        self, inputs: BitMatrix, outputs: OutputBatch, diagnosis_budget: int
    ) -> Task[None]:
        """Query `inputs` again in another order, and diagnose any change in `outputs`."""

    def compare_repeats(
        self,
        inputs: BitMatrix,
        first: OutputBatch,
        second: OutputBatch,
        diagnosis_budget: int | None = None,
    ) -> Task[None]:
        """Diagnose any difference between two sets of outputs for `inputs`.

        By default, the diagnosis takes a share of the remaining budget.
        """

    def diagnose_rare_noise(
        self, witnesses: BoolArray, output_indices: IntArray, diagnosis_budget: int
    ) -> Task[None]:
        """Diagnose outputs that have each changed once, on the same row of `witnesses`."""

    def describe_latch(self, output_index: int) -> Task[str | None]:
        """Return what sets and clears a Boolean output with state, if probes can find it."""


class JournalReplay(Protocol):
    """A run's use of its journal. Without a journal, nothing is ever replayed."""

    @property
    def replayed_count(self) -> int:
        """The queries that the journal has answered."""

    @property
    def recheck_count(self) -> int:
        """The queries made outside the budget, to compare the journal with the oracle."""

    def get_unused_inputs(self, max_rows: int) -> BitMatrix:
        """Return inputs that earlier runs paid for, and that this run has not requested."""

    def stop_replaying(self) -> None:
        """Send all further queries to the oracle, even if the journal holds their outputs."""

    def recheck_replayed(self, inputs: BitMatrix) -> Task[bool]:
        """Query again those `inputs` whose outputs came from the journal.

        Returns:
            False if the deadline came before all of them were queried.

        Raises:
            FormatError: If the oracle differs from the journal by more than noise.
        """


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """What the algorithms that query an oracle read.

    Attributes:
        properties: The oracle's ports and query cost.
        forbidden: The inputs that the session projects onto allowed ones.
        budget: The query counts and the deadline.
        monitor: The outputs' encoding and noise.
        replay: The journal.
        rng: The generator for all training decisions.
        sample: Uniform inputs with their outputs, which all algorithms share.
        sample_rng: Draws that sample. It is the same for any budget, so that a journal serves all.
        status: Receives progress reports.
    """

    properties: OracleProperties
    forbidden: ForbiddenCubes
    budget: Budget
    monitor: OutputMonitor
    replay: JournalReplay
    rng: np.random.Generator
    sample: SampleBuffer
    sample_rng: np.random.Generator
    status: ProgressStatus

    @property
    def input_count(self) -> int:
        return len(self.properties.input_names)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.properties.get_output_names(self.encoding.output_count)

    @property
    def encoding(self) -> OutputEncoding:
        return self.monitor.encoding

    @property
    def noise_estimate(self) -> NoiseEstimate:
        return self.monitor.noise_estimate

    @property
    def chunk_size(self) -> int:
        """The maximum number of rows that one request should hold: a power of two."""
        row_count = _MAX_CHUNK_BITS // (self.input_count + self.encoding.bits_per_row)
        return min(max(1 << row_count.bit_length() >> 1, _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS)

    def sample_next_inputs(self, row_count: int) -> BitMatrix:
        """Return the next `row_count` inputs for `sample`."""
        return sampling.sample_uniform_stream(self.sample_rng, self.input_count, row_count)


@dataclass(frozen=True, kw_only=True)
class JobContext(RunContext):
    """What a job has beyond its algorithms.

    Attributes:
        limits: Sets each phase's deadline and the test reserve.
        test_rng: Draws test inputs, independently of training and of earlier runs in the journal.
    """

    limits: PhaseLimits
    test_rng: np.random.Generator


class Job[Result](Protocol):
    """The work of one public call, such as `learn`."""

    def run_to_completion(self) -> Task[Result]:
        """Return the result. At a limit, that is the best one that the limit allows."""

    def build_partial_result(self, stop_reason: str) -> Result | None:
        """Return the best result so far without a query, after a failure or an interrupt."""
