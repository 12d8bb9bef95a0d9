"""The tables in which a journal keeps an ask-and-tell session. docs/formats.md describes them."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.core.input_space import InputSpace
from walshlearn.core.outputs import find_invalid_output
from walshlearn.session.database import (
    RowKeys,
    begin_transaction,
    convert_database_errors,
    decode_keys,
    decode_outputs,
    encode_batch,
    validate_input_count,
    validate_levels,
)
from walshlearn.session.measurements import Measurements, Request
from walshlearn.utils.errors import FormatError

_LOCK_TIMEOUT_SECONDS = 30
_SCHEMA = """
CREATE TABLE IF NOT EXISTS settings (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, count INTEGER, points BLOB, uniform INTEGER
);
CREATE TABLE IF NOT EXISTS results (
    id INTEGER PRIMARY KEY, count INTEGER, points BLOB, outputs INTEGER, dtype TEXT, answers BLOB
)"""


class MeasurementJournal:
    """Stores a session. The file is locked only during a transaction.

    Args:
        path: The SQLite file, or None to keep the session in memory.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path or Path("journal")
        # SQLite gives a bare name such as :memory: a special meaning.
        self._absolute_path = path and path.absolute()
        self._memory_image = b""

    @contextmanager
    def open_transaction(self) -> Iterator[Transaction]:
        """Yield a transaction that is stored whole if its block ends, and else not at all.

        Raises:
            FormatError: If the file is locked, corrupt or no journal.
        """
        with convert_database_errors(self.path), ExitStack() as stack:
            database = sqlite3.connect(
                self._absolute_path or ":memory:",
                timeout=_LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
            )
            stack.enter_context(closing(database))
            if self._memory_image:
                database.deserialize(self._memory_image)
            begin_transaction(database, self.path)
            for statement in _SCHEMA.split(";"):
                database.execute(statement)
            yield Transaction(database, self.path)
            database.execute("COMMIT")
            if self._absolute_path is None:
                self._memory_image = database.serialize()


class Transaction:
    """Reads and extends the session in the locked `database`, which is the journal at `path`."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self._path = path

    def read_settings(self) -> str | None:
        """Return the settings as JSON, or None if the journal has no session yet."""
        row = self._database.execute("SELECT json FROM settings").fetchone()
        return None if row is None else str(row[0])

    def write_settings(self, settings_json: str) -> None:
        if settings_json != self.read_settings():
            self._database.execute("REPLACE INTO settings VALUES (1, ?)", [settings_json])

    def read_measurements(self, space: InputSpace) -> Measurements:
        """Return the requests and results. The outputs that `learn` stored count as results."""
        execute = self._database.execute
        input_count = int(space.bit_widths.sum())
        validate_levels(self._database, self._path, space)
        validate_input_count(self._database, self._path, input_count)
        key_chunks = [decode_keys(b"", 0, input_count)]
        value_chunks = []
        try:
            requests = tuple(
                Request(decode_keys(points, row_count, input_count), int(uniform_count))
                for row_count, points, uniform_count in execute(
                    "SELECT count, points, uniform FROM requests ORDER BY id"
                )
            )
            for table in ("batches", "results"):
                query = f"SELECT count, points, outputs, dtype, answers FROM {table} ORDER BY id"
                for row_count, points, output_count, dtype, answers in execute(query):
                    key_chunks.append(decode_keys(points, row_count, input_count))
                    value_chunks.append(decode_outputs(answers, dtype, row_count, output_count))
            values = _concatenate_values(value_chunks)
            if invalid_output := find_invalid_output(values[~np.isnan(values)]):
                raise ValueError(f"it holds {invalid_output[0]}")
        except (TypeError, ValueError, OverflowError) as error:
            raise FormatError(self._path, None, f"the journal is corrupt: {error}") from None
        return Measurements(requests, np.concatenate(key_chunks), values)

    def append_request(self, request: Request) -> None:
        row = len(request.keys), request.keys.tobytes(), request.uniform_count
        self._database.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?)", row)

    def append_results(self, keys: RowKeys, values: NDArray[Any]) -> None:
        row = encode_batch(keys, values)
        self._database.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?)", row)


def _concatenate_values(chunks: list[NDArray[Any]]) -> NDArray[Any]:
    """Join results. A chunk of only NaN takes the shape of the others."""
    row_shape = next((chunk.shape[1:] for chunk in chunks if not np.isnan(chunk).all()), ())
    conformed_chunks = [
        np.full((len(chunk), *row_shape), np.nan) if np.isnan(chunk).all() else chunk
        for chunk in chunks
    ]
    return np.concatenate(conformed_chunks or [np.zeros(0)])
