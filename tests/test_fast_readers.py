"""The array and kernel paths of the readers give the results and messages of the general ones."""

import random

import numpy as np
import pytest

import walshlearn as wl
from tests.fuzzing.mutations import splice_bytes
from tests.support import sample_inputs
from walshlearn.core.levels import BINARY_LEVELS
from walshlearn.formats import blif_blocks, plain_cells, rows, sheet

CELLS = ("0", "1", "", " 1", "1 ", "é", "on", '"a,b"', '"1"', '""', 'x"y', "\N{NO-BREAK SPACE}")
PATCHES = (b"\n", b"\r\n", b"\r", b'"', b" ", b",", b"\\", b"# ", b"\n.end\n", b"\n,,\n", b"0")


def mutate_text(rng, data):
    for _ in range(rng.randrange(3)):
        index = rng.randrange(len(data) + 1)
        patched = data[:index] + rng.choice(PATCHES) + data[index:]
        data = rng.choice([patched, splice_bytes(rng, data)])
    return data


def get_result_or_message(read_file, path):
    try:
        return read_file(path)
    except wl.FormatError as error:
        return str(error)


def compare_paths(monkeypatch, path, generate_file, read_file, disabled_setting):
    """Assert equal outcomes on random files, with and without `disabled_setting`."""
    rng = random.Random(0)
    valid_count = 0
    for _ in range(200):
        path.write_bytes(mutate_text(rng, generate_file(rng)))
        actual = get_result_or_message(read_file, path)
        with monkeypatch.context() as context:
            context.setattr(*disabled_setting)
            assert actual == get_result_or_message(read_file, path), path.read_bytes()
        valid_count += not isinstance(actual, str)
    assert valid_count > 30


def read_cells(path):
    parsed = sheet.read_sheet(path, ["y"])
    return parsed.notes, [
        (each.name, each.cells, each.codes.dtype, each.codes.tolist(), each.line_numbers.tolist())
        for each in parsed.columns
    ]


def generate_table(rng):
    lines = [[*rng.choices(CELLS, k=2), str(rng.randrange(12))] for _ in range(8)]
    separator = rng.choice(",;\t|")
    line_ending = rng.choice(["\n", "\r\n"])
    text = line_ending.join(map(separator.join, [["a", "b", "y"], *lines][rng.randrange(2) :]))
    return text.encode(rng.choice(["utf-8", "utf-8-sig"]))


def test_the_cell_kernel_agrees_with_the_csv_module(monkeypatch, tmp_path):
    monkeypatch.setattr(plain_cells, "_MIN_FILE_BYTES", 0)
    disabled_setting = plain_cells, "_MIN_FILE_BYTES", 2**30
    compare_paths(monkeypatch, tmp_path / "t.csv", generate_table, read_cells, disabled_setting)


def test_the_cell_kernel_grows_its_table_and_widens_its_codes(monkeypatch, tmp_path):
    numbers = np.random.default_rng(0).integers([2, 255, 256, 999, 999, 999, 999], size=(3000, 7))
    np.savetxt(path := tmp_path / "t.csv", numbers * [1, 1, 1, 1, 2, 3, 4], "%d", ",")
    np.savetxt(other_path := tmp_path / "u.csv", np.arange(3000).reshape(300, 10), "%d", ",")
    expected = read_cells(path), read_cells(other_path)
    monkeypatch.setattr(plain_cells, "_MIN_FILE_BYTES", 0)
    monkeypatch.delattr(sheet, "encode_rows")
    assert (read_cells(path), read_cells(other_path)) == expected


@pytest.mark.parametrize("levels", [BINARY_LEVELS, ("1", "0"), ("off", "on")])
def test_aligned_rows_agree_with_single_rows(monkeypatch, tmp_path, levels):
    def generate_rows(rng):
        separator = rng.choice(["", "", ",", " ", "; "])
        line_ending = rng.choice(["\n", "\r\n"])
        lines = (separator.join(rng.choices("01", k=3)) + line_ending for _ in range(3))
        return "".join(lines).encode()

    def read_bits(path):
        return rows.read_rows(path, "abc", [levels] * 3).tolist()

    disabled_setting = rows, "_parse_aligned_rows", lambda *_: None
    compare_paths(monkeypatch, tmp_path / "rows", generate_rows, read_bits, disabled_setting)


def generate_blif(rng):
    names = ["a", "b", "c"]
    covers = ""
    for index in range(8):
        sources = rng.choices(names, k=rng.randrange(1, 4))
        value = rng.choice("01")
        names.append(f"n{index}" if rng.random() < 0.98 else "n0")
        covers += f".names {' '.join(sources)} {names[-1]}\n"
        for _ in range(rng.randrange(1, 4)):
            covers += f"{''.join(rng.choices('01-', k=len(sources)))} {value}\n"
    parent = ".model top\n.inputs x y\n.outputs z\n.subckt m a=x b=y c=x n7=z\n.end\n"
    ports = ".model m\n.inputs a b c\n.outputs n7 n4\n"
    return (rng.choice([ports, parent + ports, ".model m\n"]) + covers + ".end\n").encode()


def test_blif_blocks_agree_with_single_statements(monkeypatch, tmp_path):
    def describe_circuit(path):
        circuit = wl.read_circuit(path)
        outputs = circuit(sample_inputs(32, circuit.n)).tolist()
        return circuit.input_names, circuit.output_names, circuit.notes, len(circuit.gates), outputs

    data = generate_blif(random.Random(0))
    monkeypatch.setattr(blif_blocks, "_MIN_BLOCK_COVERS", 1)
    assert any(not isinstance(part, bytes) for _, part in blif_blocks.split_blocks(data))
    disabled_setting = blif_blocks, "_MIN_BLOCK_COVERS", 2**30
    path = tmp_path / "c.blif"
    compare_paths(monkeypatch, path, generate_blif, describe_circuit, disabled_setting)
