"""The query cache and budget that all structure learners share."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Bools = NDArray[np.bool_]
type Indices = NDArray[np.intp]
type Task[T] = Generator[Bools, Bools, T]


class BudgetExhaustedError(Exception):
    """A batch has more uncached inputs than the remaining query budget."""


@dataclass(frozen=True)
class Examples:
    """Inputs of shape (rows, input_count), with outputs of shape (rows, output_count)."""

    inputs: Bools
    outputs: Bools

    def select_rows(self, rows: Bools | list[int] | slice) -> Examples:
        """Return the examples that a mask, a list of indices or a slice selects."""
        return Examples(self.inputs[rows], self.outputs[rows])


class QueryCache:
    """Store every example, and request only uncached inputs, within a budget.

    Attributes:
        query_count: Number of inputs requested so far. The initial examples do not count.
    """

    def __init__(self, examples: Examples, query_budget: int) -> None:
        self.query_count = 0
        self.input_count: int = examples.inputs.shape[1]
        self.output_count: int = examples.outputs.shape[1]
        self._query_limits = [query_budget]
        self._row_by_key: dict[bytes, int] = {}
        self._inputs = np.zeros((0, self.input_count), dtype=np.bool_)
        self._outputs = np.zeros((0, self.output_count), dtype=np.bool_)
        self.add_examples(examples)

    @property
    def remaining_queries(self) -> int:
        """Number of uncached inputs that all active limits still allow."""
        return min(self._query_limits) - self.query_count

    @property
    def examples(self) -> Examples:
        """Views of all distinct examples, oldest first."""
        row_count = len(self._row_by_key)
        return Examples(self._inputs[:row_count], self._outputs[:row_count])

    def add_examples(self, examples: Examples) -> None:
        """Store `examples` without charging the budget."""
        new_rows = self._find_cache_misses(_compute_keys(examples.inputs))
        rows = list(new_rows.values())
        start = len(self._row_by_key)
        stop = start + len(rows)
        if stop > len(self._inputs):
            padding = ((0, 2 * stop - len(self._inputs)), (0, 0))
            self._inputs = np.pad(self._inputs, padding)
            self._outputs = np.pad(self._outputs, padding)
        self._inputs[start:stop] = examples.inputs[rows]
        self._outputs[start:stop] = examples.outputs[rows]
        self._row_by_key.update(zip(new_rows, range(start, stop), strict=True))

    def query_batch(self, inputs: Bools) -> Task[Bools]:
        """Return the outputs for `inputs`, and yield the uncached inputs as one batch.

        Args:
            inputs: Array of shape (..., input_count).

        Returns:
            Array of shape (..., output_count).

        Raises:
            BudgetExhaustedError: The batch exceeds `remaining_queries`. Nothing is requested.
        """
        rows = inputs.reshape(-1, self.input_count)
        keys = _compute_keys(rows)
        batch = rows[list(self._find_cache_misses(keys).values())]
        if len(batch) > self.remaining_queries:
            raise BudgetExhaustedError
        if len(batch):
            outputs = yield batch
            self.query_count += len(batch)
            self.add_examples(Examples(batch, outputs))
        outputs = self._outputs[[self._row_by_key[key] for key in keys]]
        return outputs.reshape(*inputs.shape[:-1], self.output_count)

    def check_deadline(self) -> Task[None]:
        """Yield an empty batch, so that the caller can interrupt a long computation."""
        yield self._inputs[:0]

    @contextmanager
    def limit_queries(self, max_queries: int) -> Iterator[None]:
        """Allow at most `max_queries` in the block, and leave it silently on exhaustion."""
        self._query_limits.append(self.query_count + max_queries)
        try:
            yield
        except BudgetExhaustedError:
            pass
        finally:
            self._query_limits.pop()

    def extend_limit(self, extra_queries: int) -> None:
        """Raise the innermost limit of `limit_queries`. Outer limits and the budget still hold."""
        if len(self._query_limits) > 1:
            self._query_limits[-1] += extra_queries

    def _find_cache_misses(self, keys: list[bytes]) -> dict[bytes, int]:
        return {key: row for row, key in enumerate(keys) if key not in self._row_by_key}


def _compute_keys(inputs: Bools) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(inputs, axis=1)]
