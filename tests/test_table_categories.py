"""Categorical, numeric and sequence columns, and the columns that must not become inputs."""

import gzip
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import walshlearn as wl
from tests.support import get_shared_path
from tests.test_cli import enter_working_directory  # noqa: F401
from tests.test_table_defaults import read_text
from walshlearn.core.input_space import InputSpace
from walshlearn.formats import text as text_files
from walshlearn.formats.level_rows import read_level_rows
from walshlearn.formats.rows import read_rows

pytestmark = pytest.mark.usefixtures("enter_working_directory")
ROW_COUNT = 60
SEQUENCES = list(map("".join, product("ANW", repeat=3)))
SPACE = InputSpace.from_levels({"codec": ["vp9", "av1", "h264"], "threads": [1, 2, 4]})


def read_columns(columns, **options):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return read_text("".join(",".join(map(str, row)) + "\n" for row in rows), "y", **options)


def sample_runs():
    rng = np.random.default_rng(0)
    return {
        "jit": rng.choice(["off", "on"], ROW_COUNT),
        "codec": rng.choice(["vp9", "av1", "lz4", "none"], ROW_COUNT),
        "threads": rng.integers(1, 65, ROW_COUNT),
        "load": rng.random(ROW_COUNT).round(4),
        "cache": rng.choice([1, 10, 100, 1000], ROW_COUNT),
    }


def test_labels_are_strings_and_numbers_are_floats():
    runs = sample_runs()
    table = read_columns(runs | {"y": range(ROW_COUNT)})
    assert table.is_categorical
    assert table.input_names == tuple(runs)
    assert table.x.T.tolist() == [column.tolist() for column in runs.values()]
    assert list(map(type, table.x[0])) == [str, str, float, float, float]
    with pytest.raises(wl.FormatError, match="use fit"):
        table.truth_table  # noqa: B018


@pytest.mark.parametrize(
    ("name", "create_values", "reason"),
    [
        ("k", lambda runs: range(1, ROW_COUNT + 1), "row numbers"),
        ("k", lambda runs: np.random.default_rng(1).permutation(ROW_COUNT), "row numbers"),
        ("t", lambda runs: 1.7e9 + 613.5 * np.arange(ROW_COUNT), "timestamps"),
        ("day", lambda runs: [f"2026-03-0{1 + i % 3}" for i in range(ROW_COUNT)], "dates"),
        ("Replicate", lambda runs: [1, 2, 3] * 20, "identifier"),
        ("key", lambda runs: [f"K{i:03}" for i in range(ROW_COUNT)], "nearly every row"),
        ("latency", lambda runs: runs["load"][::-1], "name of another response"),
        ("watts", lambda runs: 5 * (runs["jit"] == "on") + runs["load"], "inputs predict"),
    ],
)
def test_identifiers_and_responses_are_named_and_unused(name, create_values, reason):
    runs = sample_runs()
    columns = runs | {name: create_values(runs), "y": range(ROW_COUNT)}
    table = read_columns(columns)
    assert table.input_names == tuple(runs)
    assert any(reason in note and note.endswith(name) for note in table.notes)
    assert read_columns(columns, inputs=["jit", name]).input_names == ("jit", name)


def test_a_measurement_after_the_target_is_unused_but_a_factor_is_used():
    runs = sample_runs()
    table = read_columns(
        {"jit": runs["jit"], "y": range(ROW_COUNT), "rss": runs["load"], "gc": [1, 2, 4] * 20}
    )
    assert table.input_names == ("jit", "gc")


@pytest.mark.parametrize(
    "columns",
    [
        {"threads": range(1, 9)},
        {"a": [0, 0, 0, 1, 1, 1, 2, 2, 2], "b": [0, 1, 2] * 3, "c": [0, 1, 2, 1, 2, 0, 2, 0, 1]},
        {"a": [-1, 1] * 16 + [0], "b": [-1, -1, 1, 1] * 8 + [0]},
        {"site": ["A"] * 96 + ["C", "C", "G", "T"]},
        {"depth": ["None", "3", "5", "8"] * 4},
        {"timeout_ms": [5, 9, 70, 300, 41, 12, 8, 77], "gpu_id": [0, 1, 2, 2, 1, 0, 0, 1]},
        {"state": [first + second for first in "AMNO" for second in "JKZ"] * 2},
        {"heap": ["512MB", "2GB", "4GB"] * 4},
        {"cache": [0, 1] * 20, "size": [i % 2 * (100 + i) for i in range(40)]},
    ],
)
def test_designs_keep_all_their_factors_and_rows(columns):
    row_count = len(next(iter(columns.values())))
    table = read_columns(columns | {"y": np.arange(row_count) + 0.5})
    assert table.x.T.tolist() == list(map(list, columns.values()))


def test_a_level_has_one_spelling():
    table = read_columns({"c": ["Zstd", "zstd ", "Zstd", "lz4", "xz", "xz"], "y": range(6)})
    assert table.x[:, 0].tolist() == ["Zstd", "Zstd", "Zstd", "lz4", "xz", "xz"]


def test_a_typo_in_a_numeric_input_is_reported():
    with pytest.raises(wl.FormatError, match="line 14: 'n' must hold numbers"):
        read_columns({"n": [1, 2, 4, 8] * 3 + ["4o"], "y": range(13)})


def test_a_malformed_first_row_is_not_skipped_as_units():
    with pytest.raises(wl.FormatError, match="line 2: 'y' must hold numbers"):
        read_columns({"s": SEQUENCES, "y": ["#REF!", *range(26)]})


def test_sequences_are_split_and_not_counted_twice():
    y = np.arange(len(SEQUENCES)) + 0.5
    sites = {f"p{index}": [text[index] for text in SEQUENCES] for index in range(3)}
    for columns, names in ({}, ("x0", "x1", "x2")), (sites, tuple(sites)):
        table = read_columns({"s": SEQUENCES} | columns | {"y": y})
        assert (table.input_names, list(map("".join, table.x))) == (names, SEQUENCES)
    table = read_columns({"s": SEQUENCES * 3, "pH": np.repeat([5, 7, 9], 27), "y": range(81)})
    assert table.input_names == ("s[0]", "s[1]", "s[2]", "pH")
    with pytest.raises(wl.FormatError, match="line 29: 's' must hold sequences of 3 letters"):
        read_columns({"s": [*SEQUENCES, "AW"], "y": range(28)})


def test_two_letter_sites_are_boolean_inputs():
    table = read_text("g,y\nCA,1.5\nCT,2.5\nGA,3.5\nGT,4.5\n")
    assert table.x.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    for text in "GA\nCT\n", "genotype\nGA\nCT\n":
        Path("rows").write_text(text)
        assert read_rows(Path("rows"), table.input_names, table.levels).tolist() == [[1, 0], [0, 1]]


def test_a_compressed_table_opens_up_to_the_size_limit(monkeypatch):
    data = gzip.compress(b"a,y\n0,1.5\n1,2.5\n" + b"\n" * 1000)
    path = Path("t.csv.gz")
    path.write_bytes(data)
    assert wl.read_table(path).y.tolist() == [1.5, 2.5]
    path.write_bytes(data[:-9])
    with pytest.raises(wl.FormatError, match="cannot decompress"):
        wl.read_table(path)
    path.write_bytes(data)
    monkeypatch.setattr(text_files, "MAX_FILE_BYTES", 500)
    with pytest.raises(wl.FormatError, match="over the limit"):
        wl.read_table(path)


@pytest.mark.parametrize(
    "text", ["Threads;note;codec\n2;a;av1\n3,5;b;h264\n", "av1,2\nh264,3.5\n", "av1 2\nh264 3.5"]
)
def test_rows_of_levels_are_read_by_name_or_position(text):
    Path("rows").write_text(text)
    assert read_level_rows(Path("rows"), SPACE).tolist() == [["av1", 2], ["h264", 3.5]]


@pytest.mark.parametrize("text", ["NAN\nWWA\n", "seq\nNAN\nWWA\n", "v,y\nNAN,1\nWWA,2\n"])
def test_rows_may_be_sequences(text):
    Path("rows").write_text(text)
    cells = read_level_rows(Path("rows"), InputSpace.from_levels(["ANWSEQ"] * 3))
    assert list(map("".join, cells)) == ["NAN", "WWA"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("codec,threads\nav1,1\nxz,2\n", "rows, line 3: codec .*vp9, av1, h264.*'xz'"),
        ("xz,2\nav1,1\n", "line 1: codec .*'xz'"),
        ("codec,threads\nav1,\n", "line 2: threads must be a number"),
        ("codec,threads\nav1,#DIV/0!\nvp9,1\n", "line 2: threads must be a number"),
        ("codec,cores\nav1,1\n", "lacks threads"),
    ],
)
def test_an_invalid_row_is_reported_with_its_line(text, message):
    Path("rows").write_text(text)
    with pytest.raises(wl.FormatError, match=message):
        read_level_rows(Path("rows"), SPACE)


def test_a_published_landscape_needs_only_its_target():
    table = wl.read_table(get_shared_path("tables/lite2020_pard3.csv"), "fitness")
    assert (table.input_names, len(table.x)) == (("pos1", "pos2", "pos3"), 7882)
