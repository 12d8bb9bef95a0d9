"""The SQLite file of a journal: its header, its errors, and the encoding of its batches."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from walshlearn.bits.matrix import BitMatrix
from walshlearn.core.input_space import InputSpace
from walshlearn.core.outputs import parse_output_dtype
from walshlearn.utils.errors import FormatError

type RowKeys = NDArray[np.void]
"""Input vectors, as `BitMatrix.to_row_keys` returns them."""

_APPLICATION_ID = 0x57414C53
_FORMAT_VERSION = 1
_PRIMARY_CODE_MASK = 0xFF  # of an extended SQLite result code
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT_VERSION};
CREATE TABLE runs (id INTEGER PRIMARY KEY, task TEXT UNIQUE, inputs INTEGER, finished INTEGER);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY, run INTEGER, count INTEGER, points BLOB,
    outputs INTEGER, dtype TEXT, answers BLOB
)"""


def begin_transaction(database: sqlite3.Connection, path: Path) -> None:
    """Lock the journal at `path`, and create its tables if the file is empty.

    Raises:
        FormatError: If the file is another database, or has a later format version.
    """
    execute = database.execute
    execute("PRAGMA trusted_schema = OFF")
    execute("BEGIN EXCLUSIVE")
    object_types = {row[0] for row in execute("SELECT type FROM sqlite_master")}
    if not object_types:
        for statement in _SCHEMA.split(";"):
            execute(statement)
    application_id = execute("PRAGMA application_id").fetchone()[0]
    if application_id != _APPLICATION_ID or object_types - {"table", "index"}:
        raise FormatError(path, None, "this database is not a walshlearn journal")
    if (version := execute("PRAGMA user_version").fetchone()[0]) != _FORMAT_VERSION:
        cause = (
            f"the journal has format version {version}, and this release reads "
            f"{_FORMAT_VERSION}: upgrade walshlearn"
        )
        raise FormatError(path, None, cause)


def validate_input_count(database: sqlite3.Connection, path: Path, input_count: int) -> None:
    """Raise FormatError if a run in the journal had another number of inputs."""
    query = "SELECT inputs FROM runs WHERE inputs != ?"
    if mismatches := database.execute(query, [input_count]).fetchall():
        cause = f"the journal is for a box of {mismatches[0][0]} inputs, not {input_count}"
        raise FormatError(path, None, cause)


def validate_levels(database: sqlite3.Connection, path: Path, space: InputSpace | None) -> None:
    """Store the levels that the journal's inputs encode, if it has no outputs yet.

    Args:
        database: The locked journal.
        path: Its file.
        space: The variables, or None for bits, of which nothing is stored.

    Raises:
        FormatError: If the journal has other levels, so that its inputs mean other rows.
    """
    execute = database.execute
    levels = {variable.name: variable.levels for variable in space.variables} if space else {}
    are_bits = all(each == (0, 1) for each in levels.values())
    levels_json = None if are_bits else json.dumps(levels)
    tables = {row[0] for row in execute("SELECT name FROM sqlite_master")}
    if "levels" in tables:
        is_match = execute("SELECT json FROM levels").fetchall() == [(levels_json,)]
    else:
        is_match = are_bits or not any(
            execute(f"SELECT id FROM {table}").fetchone()
            for table in tables & {"batches", "results"}
        )
        if is_match and not are_bits:
            execute("CREATE TABLE levels (json TEXT)")
            execute("INSERT INTO levels VALUES (?)", [levels_json])
    if not is_match:
        cause = "the journal is for other variables or levels, or for another order of them"
        raise FormatError(path, None, f"{cause}: give the same levels, or name another journal")


@contextmanager
def convert_database_errors(path: Path) -> Iterator[None]:
    """Raise SQLite's errors as a FormatError for the journal at `path`."""
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise FormatError(path, None, _describe_database_error(error)) from None


def _describe_database_error(error: Exception) -> str:
    match getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK:
        case sqlite3.SQLITE_BUSY:
            return "another run is using the journal"
        case sqlite3.SQLITE_CORRUPT:
            return f"the journal is corrupt ({error}): move it away, or name another journal"
        case sqlite3.SQLITE_NOTADB:
            return f"the journal is corrupt, or is another kind of file ({error})"
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            hint = "is the disk full? Its earlier entries are safe"
            return f"cannot use the journal: {error}; {hint}"
        case _:
            return f"cannot use the journal: {error}"


def encode_batch(keys: RowKeys, outputs: NDArray[Any]) -> tuple[int, bytes, int, str, bytes]:
    """Return the columns `count`, `points`, `outputs`, `dtype` and `answers` of a batch."""
    if outputs.dtype == np.bool_:
        encoded_outputs = np.packbits(outputs)
    else:
        encoded_outputs = outputs.astype(outputs.dtype.newbyteorder("<"))
    output_count = outputs.shape[1] if outputs.ndim == 2 else 0
    return len(keys), keys.tobytes(), output_count, outputs.dtype.name, encoded_outputs.tobytes()


def decode_keys(blob: bytes, row_count: int, input_count: int) -> RowKeys:
    """Return a batch's packed inputs, or raise ValueError if a padding bit is set."""
    key_bytes = input_count // 8 + 1
    keys = np.frombuffer(blob, f"V{key_bytes}").reshape(row_count)
    last_bytes = keys.view(np.uint8)[key_bytes - 1 :: key_bytes]
    padding_mask = 0xFF >> (input_count % 8)
    if (last_bytes & padding_mask).any():
        raise ValueError("an input has too many bits")
    return keys


def unpack_keys(keys: RowKeys, input_count: int) -> BitMatrix:
    """Invert `BitMatrix.to_row_keys`."""
    rows = keys.view(np.uint8).reshape(len(keys), keys.itemsize)
    return BitMatrix.from_array(np.unpackbits(rows, axis=1, count=input_count).view(np.bool_))


def decode_outputs(blob: bytes, dtype: str, row_count: int, output_count: int) -> NDArray[Any]:
    """Return the outputs of `encode_batch`. An `output_count` of 0 means the shape (row_count,)."""
    shape = (row_count, output_count) if output_count else (row_count,)
    if dtype == "bool":
        bits = np.unpackbits(np.frombuffer(blob, np.uint8))[: row_count * max(output_count, 1)]
        return bits.view(np.bool_).reshape(shape)
    return np.frombuffer(blob, parse_output_dtype(dtype).newbyteorder("<")).reshape(shape)
