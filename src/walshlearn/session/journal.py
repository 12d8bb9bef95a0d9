"""A SQLite file that stores every oracle output. docs/formats.md describes it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.bits.runtime import IntArray
from walshlearn.core.input_space import InputSpace
from walshlearn.core.outputs import OutputBatch, find_invalid_output
from walshlearn.session.database import (
    begin_transaction,
    convert_database_errors,
    decode_keys,
    decode_outputs,
    encode_batch,
    unpack_keys,
    validate_input_count,
    validate_levels,
)
from walshlearn.utils.errors import FormatError

_FLUSH_SECONDS = 0.1


class Journal:
    """A log of queries. The k-th query of an input replays the k-th entry stored for it, if any.

    An entry is one input with its outputs. Entries are indexed in the order of storage. The file
    stays locked until `close`.

    Args:
        path: The SQLite file. It is created if it does not exist.
        input_count: The oracle's number of inputs.
        task_hash: Distinguishes runs with different settings.
        space: The categorical variables, if the inputs are their packed codes.

    Attributes:
        replayed_count: The number of entries that this run has replayed.

    Raises:
        FormatError: If the file is locked, corrupt, or no journal for `input_count` inputs.
    """

    def __init__(
        self, path: Path, input_count: int, task_hash: str, space: InputSpace | None = None
    ) -> None:
        self.path = path
        self.replayed_count = 0
        self._input_count = input_count
        self._key_bytes = input_count // 8 + 1
        self._pending_batches: list[tuple[BitMatrix, OutputBatch]] = []
        self._flush_time = monotonic()
        with convert_database_errors(self.path):
            # SQLite gives a bare name such as :memory: a special meaning.
            self._database = sqlite3.connect(path.absolute(), timeout=0, isolation_level=None)
        try:
            with convert_database_errors(self.path):
                self._run_id = self._begin_run(task_hash, space)
                self._load_entries()
        except BaseException:
            self._database.close()
            raise

    @staticmethod
    def is_finished(path: Path) -> bool:
        """Whether every run in a journal has ended. A file that cannot be read is not finished."""
        with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=0)) as database:
            return bool(database.execute("SELECT min(finished) FROM runs").fetchone()[0])
        return False

    def _begin_run(self, task_hash: str, space: InputSpace | None) -> int:
        """Lock and validate the file, open the run of `task_hash`, and return its id."""
        execute = self._database.execute
        execute("PRAGMA locking_mode = EXCLUSIVE")
        begin_transaction(self._database, self.path)
        validate_levels(self._database, self.path, space)
        validate_input_count(self._database, self.path, self._input_count)
        execute(
            "INSERT OR IGNORE INTO runs (task, inputs) VALUES (?, ?)",
            [task_hash, self._input_count],
        )
        execute("UPDATE runs SET finished = 0 WHERE task = ?", [task_hash])
        execute("COMMIT")
        query = "SELECT id FROM runs WHERE task = ? AND typeof(id) = 'integer'"
        if (row := execute(query, [task_hash]).fetchone()) is None:
            raise FormatError(self.path, None, "the journal is corrupt: this run has no integer id")
        return int(row[0])

    def _load_entries(self) -> None:
        """Read every stored batch, and sort the entries by input."""
        key_chunks = []
        output_chunks = []
        earlier_run_chunks = []
        query = "SELECT run, count, points, outputs, dtype, answers FROM batches ORDER BY id"
        try:
            for batch in self._database.execute(query):
                run_id, row_count, input_blob, output_count, dtype, output_blob = batch
                key_chunks.append(decode_keys(input_blob, row_count, self._input_count))
                output_chunks.append(decode_outputs(output_blob, dtype, row_count, output_count))
                earlier_run_chunks.append(np.full(row_count, run_id < self._run_id))
            self._outputs = np.concatenate(output_chunks or [np.zeros(0)])
            if invalid_output := find_invalid_output(self._outputs):
                raise ValueError(f"it holds {invalid_output[0]}")
        except (TypeError, ValueError, OverflowError) as error:
            raise FormatError(self.path, None, f"the journal is corrupt: {error}") from None
        self._keys = np.concatenate(key_chunks or [np.zeros(0, f"V{self._key_bytes}")])
        self._is_from_earlier_run = np.concatenate(earlier_run_chunks or [np.zeros(0, np.bool_)])
        self._sort_order = np.argsort(self._keys, kind="stable")
        self._sorted_keys = self._keys[self._sort_order]
        # The number of replayed entries of each input, at its first index in sorted order.
        self._replay_counts = np.zeros(len(self._keys) + 1, np.int64)
        self._is_unused = np.ones(len(self._keys), np.bool_)

    @property
    def stored_count(self) -> int:
        """The number of entries that existed when this run began."""
        return len(self._keys)

    def find_entries(self, inputs: BitMatrix) -> IntArray:
        """Return the next entry to replay for each row of `inputs`, or -1. None is consumed."""
        entry_indices = np.full(inputs.row_count, -1)
        if self.replayed_count == self.stored_count:
            return entry_indices
        keys = inputs.to_row_keys()
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        first_indices = np.searchsorted(self._sorted_keys, keys)
        repeat_counts = np.arange(len(keys)) - np.searchsorted(keys, keys)
        sorted_indices = first_indices + self._replay_counts[first_indices] + repeat_counts
        is_stored = (sorted_indices < self.stored_count) & (
            self._sorted_keys[np.minimum(sorted_indices, self.stored_count - 1)] == keys
        )
        entry_indices[order[is_stored]] = self._sort_order[sorted_indices[is_stored]]
        return entry_indices

    def find_replayed(self, inputs: BitMatrix) -> IntArray:
        """Return the first stored entry of each of `inputs` that this run has replayed."""
        if not self.replayed_count:
            return np.zeros(0, np.int64)
        keys = np.unique(inputs.to_row_keys())
        first_indices = np.minimum(np.searchsorted(self._sorted_keys, keys), self.stored_count - 1)
        is_stored = self._sorted_keys[first_indices] == keys
        entry_indices: IntArray = self._sort_order[first_indices[is_stored]]
        return entry_indices[~self._is_unused[entry_indices]]

    def replay_entries(self, entry_indices: IntArray) -> NDArray[Any]:
        """Mark these entries as replayed, and return their outputs."""
        first_indices = np.searchsorted(self._sorted_keys, self._keys[entry_indices])
        np.add.at(self._replay_counts, first_indices, 1)
        self._is_unused[entry_indices] = False
        self.replayed_count += len(entry_indices)
        return self.get_outputs(entry_indices)

    def get_outputs(self, entry_indices: IntArray) -> NDArray[Any]:
        """Return the outputs of m entries, with shape (m,) or (m, outputs)."""
        return np.asarray(self._outputs[entry_indices])

    def get_inputs(self, entry_indices: IntArray) -> BitMatrix:
        """Return the inputs of these entries."""
        return unpack_keys(self._keys[entry_indices], self._input_count)

    def get_unused_entries(self) -> IntArray:
        """Return the entries of earlier runs with other settings that this run has not replayed."""
        return np.flatnonzero(self._is_from_earlier_run & self._is_unused)

    def find_repeated_entries(self) -> tuple[IntArray, IntArray]:
        """Return two parallel arrays of entries: consecutive queries of the same input."""
        sorted_indices = np.flatnonzero(self._sorted_keys[1:] == self._sorted_keys[:-1])
        return self._sort_order[sorted_indices], self._sort_order[sorted_indices + 1]

    def append_batch(self, inputs: BitMatrix, outputs: OutputBatch) -> None:
        """Buffer a batch, and flush if `_FLUSH_SECONDS` have passed since the last flush."""
        self._pending_batches.append((inputs, outputs))
        if monotonic() - self._flush_time >= _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the buffered batches as one row, or raise FormatError if that fails."""
        if self._pending_batches:
            input_batches, output_batches = zip(*self._pending_batches, strict=True)
            outputs = OutputBatch.concatenate_rows(output_batches).to_array()
            self._pending_batches = []
            keys = BitMatrix.concatenate_rows(input_batches).to_row_keys()
            row = self._run_id, *encode_batch(keys, outputs)
            with convert_database_errors(self.path):
                self._database.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        self._flush_time = monotonic()

    def close(self, finished: bool) -> None:
        """Flush and unlock the file. If `finished`, mark every run in it as finished."""
        with closing(self._database):
            self.flush()
            if finished:
                with convert_database_errors(self.path):
                    self._database.execute("UPDATE runs SET finished = 1")
