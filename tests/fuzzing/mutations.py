"""Mutations of raw bytes, and of the content inside a JSON, SQLite or zip container."""

import io
import json
import sqlite3
import zipfile
from contextlib import closing, suppress

EDGE_VALUES = (None, True, -1, 0, 1, 2, 63, 0.5, 2**63, 1e98, 1e300, "", "real", "int8", "\ud800")


def splice_bytes(rng, data):
    start = rng.randrange(len(data) + 1)
    source = rng.randrange(len(data) + 1)
    patch = rng.choice([rng.randbytes(1), data[source : source + rng.randrange(12)], b"", b"9999"])
    return data[:start] + patch + data[start + rng.choice([0, 1, len(patch), 9]) :]


def mutate_json(rng, data):
    def choose_entry():
        parent = root
        key = 0
        while isinstance(parent[key], list | dict) and parent[key] and rng.random() < 0.9:
            parent = parent[key]
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        return parent, key

    root = [json.loads(data)]
    parent, key = choose_entry()
    source_parent, source_key = choose_entry()
    if rng.random() < 0.1 and parent is not root:
        del parent[key]
    else:
        parent[key] = rng.choice(
            [*EDGE_VALUES, [], {}, *[json.loads(json.dumps(source_parent[source_key]))] * 5]
        )
    return json.dumps(root[0]).encode()


def mutate_database(rng, data):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        value = rng.choice([*EDGE_VALUES[:8], "float16", "bool", rng.randbytes(rng.randrange(40))])
        table = rng.choice(database.execute("SELECT tbl_name FROM sqlite_master").fetchall())[0]
        cursor = database.execute(f"SELECT * FROM {table}")
        row = rng.choice(cursor.fetchall())
        if (column := rng.choice(cursor.description)[0]) == "json":
            value = mutate_json(rng, row[-1]).decode()
        statement = f"UPDATE {table} SET {column} = ? WHERE (rowid - 1) % ? = 0"
        database.execute(statement, [value, rng.randrange(1, 3)])
        return database.serialize()


def mutate_archive(rng, data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        mutated_name = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 6])
        for name in source.namelist():
            content = source.read(name)
            target.writestr(
                zipfile.ZipInfo(name),
                splice_bytes(rng, content) if name == mutated_name else content,
            )
    return buffer.getvalue()


def mutate_bytes(rng, reader, data, mutate_raw=splice_bytes):
    mutate_content = {
        "model": mutate_json,
        "categorical_model": mutate_json,
        "levels": mutate_json,
        "journal": mutate_database,
        "session": mutate_database,
        "spreadsheet": mutate_archive,
    }.get(reader)
    if mutate_content and rng.random() < 0.7:
        # An earlier mutation may already have corrupted the container.
        with suppress(Exception):
            return mutate_content(rng, data)
    return mutate_raw(rng, data)
