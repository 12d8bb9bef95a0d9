"""Tasks: generators that yield query requests and receive the oracle's outputs.

A task never calls the oracle, so a session can suspend it at any request, for any length of time.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from enum import Enum, auto

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.outputs import OutputBatch


class QueryMode(Enum):
    """Where the outputs of a request may come from."""

    CACHED = auto()
    """From the cache, the journal or the oracle."""
    UNCACHED = auto()
    """From the journal or the oracle, so that a repeated input gets an independent output."""
    RECHECK = auto()
    """From the oracle, outside the budget. Nothing stores the outputs."""


@dataclass(frozen=True)
class QueryRequest:
    """At least one input. With an `output_index`, the reply may hold that output alone."""

    inputs: BitMatrix
    mode: QueryMode = QueryMode.CACHED
    output_index: int | None = None


type Task[Result] = Generator[QueryRequest, OutputBatch, Result]
type QueryFunction = Callable[[BitMatrix], Task[OutputBatch]]


class TaskInterrupted(Exception):
    """Thrown into a task whose request will not be completed.

    Attributes:
        reason: The stop reason to report.
        partial_outputs: The outputs for the first rows of the request, if any were obtained.
    """

    def __init__(self, reason: str, partial_outputs: OutputBatch | None = None) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.partial_outputs = partial_outputs


class LimitReached(TaskInterrupted):
    """A budget or a deadline ends the current phase. The task may go on to its next phase."""


def query_cached(inputs: BitMatrix) -> Task[OutputBatch]:
    """Return the outputs for `inputs`, paying only for those that the cache lacks."""
    return (yield QueryRequest(inputs))


def query_uncached(inputs: BitMatrix) -> Task[OutputBatch]:
    """Return a new output for each row of `inputs`, even if it has been queried before."""
    return (yield QueryRequest(inputs, QueryMode.UNCACHED))
