"""The requests and results of an ask-and-tell session, and what follows from them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.runtime import BoolArray
from walshlearn.session.database import RowKeys


@dataclass(frozen=True)
class Request:
    """A batch that was asked for.

    Attributes:
        keys: Its inputs. None of them occurs in an earlier request or result.
        uniform_count: The number of first rows that were drawn uniformly. The other rows depend on
            earlier results.
    """

    keys: RowKeys
    uniform_count: int


@dataclass(frozen=True)
class Measurements:
    """Everything that was asked and told.

    Attributes:
        requests: The batches, in order.
        keys: The input of each result, in the order of arrival.
        values: The results, with shape (rows,) or (rows, outputs). NaN is a failed measurement.
    """

    requests: tuple[Request, ...]
    keys: RowKeys
    values: NDArray[Any]

    @cached_property
    def requested_keys(self) -> RowKeys:
        return np.concatenate([self.keys[:0], *(request.keys for request in self.requests)])

    @property
    def known_keys(self) -> RowKeys:
        """The distinct inputs that were asked for or told."""
        return np.union1d(self.requested_keys, self.keys)

    @property
    def outstanding_keys(self) -> RowKeys:
        """The requested inputs that have neither a result nor a failure."""
        return self.requested_keys[~np.isin(self.requested_keys, self.keys)]

    @cached_property
    def examples(self) -> tuple[RowKeys, NDArray[Any]]:
        """The results with a value for every output, sorted so that their arrival has no effect.

        The partial results of one input complete each other.
        """
        if not len(self.keys):
            return self.keys, self.values
        table = _get_table(self.values)
        is_missing = np.isnan(table)
        is_complete = ~is_missing.any(axis=1)
        is_partial = ~is_complete & ~is_missing.all(axis=1)
        merged: dict[bytes, NDArray[Any]] = {}
        for key, row in zip(self.keys[is_partial].tolist(), table[is_partial], strict=True):
            merged[key] = np.where(np.isnan(row), merged.get(key, row), row)
        merged = {key: row for key, row in merged.items() if not np.isnan(row).any()}
        keys = np.concatenate([self.keys[is_complete], np.array(list(merged), self.keys.dtype)])
        table = np.vstack([table[is_complete], *merged.values()])
        order = np.argsort(keys, kind="stable")
        return keys[order], table[order].reshape(-1, *self.values.shape[1:])

    @property
    def failed_count(self) -> int:
        """The number of inputs that were told, and still have no complete result."""
        return len(np.setdiff1d(self.keys, self.examples[0]))

    def find_uniform_examples(self) -> BoolArray:
        """Return which `examples` are uniform draws."""
        keys = self.examples[0]
        uniform_keys = [request.keys[: request.uniform_count] for request in self.requests]
        return np.isin(keys, np.concatenate([keys[:0], *uniform_keys]))

    def find_test_candidates(self) -> BoolArray:
        """Return which `examples` are uniform draws on which no other example's input depends."""
        keys = self.examples[0]
        is_candidate = np.zeros(len(keys), np.bool_)
        for request in reversed(self.requests):
            is_candidate |= np.isin(keys, request.keys[: request.uniform_count])
            if np.isin(request.keys[request.uniform_count :], keys).any():
                break
        return is_candidate

    def find_new_results(self, keys: RowKeys, values: NDArray[Any]) -> BoolArray:
        """Return which rows add a result. The k-th of equal rows is new unless k are stored."""
        is_relevant = np.isin(self.keys, keys)
        stored_counts = Counter(_list_results(self.keys[is_relevant], self.values[is_relevant]))
        is_new = np.empty(len(keys), np.bool_)
        for index, result in enumerate(_list_results(keys, values)):
            stored_counts[result] -= 1
            is_new[index] = stored_counts[result] < 0
        return is_new


def _get_table(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.ndim == 2 else values[:, None]


def _list_results(keys: RowKeys, values: NDArray[Any]) -> list[tuple[bytes, bytes]]:
    """Return each row in a form that is equal for equal numbers of any dtype, NaN included."""
    table = np.where(np.isnan(values), np.inf, values.astype(np.float64) + 0.0)
    return list(zip(keys.tolist(), map(np.ndarray.tobytes, _get_table(table)), strict=True))
