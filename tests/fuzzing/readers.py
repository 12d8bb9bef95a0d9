"""The invariants of each reader: any bytes give a valid, usable result or an InputError."""

import json
import warnings
from contextlib import closing, suppress

import numpy as np

import walshlearn as wl
from tests.fuzzing import level_readers
from tests.fuzzing.files import read_with_all_line_endings, write_file
from tests.support import sample_inputs
from walshlearn.bits.matrix import BitMatrix
from walshlearn.cli.printing import model_to_json
from walshlearn.core.forbidden import ForbiddenCubes
from walshlearn.core.levels import BINARY_LEVELS
from walshlearn.core.outputs import OutputBatch
from walshlearn.formats.combinations import read_combinations
from walshlearn.formats.rows import read_rows
from walshlearn.formats.writers import get_writer
from walshlearn.model import effects
from walshlearn.oracles import line_protocol
from walshlearn.session.journal import Journal
from walshlearn.session.replay import JournalReplayer

NAMES = ("a", "b", "c")


def simulate_circuit_file(path):
    circuit = wl.read_circuit(path)
    nodes = circuit.n + 1 + np.arange(len(circuit.gates) + 1)
    assert ((circuit.gates >= 0) & (circuit.gates // 2 < nodes[:-1, None])).all()
    assert ((circuit.outputs >= 0) & (circuit.outputs // 2 < nodes[-1])).all()
    assert len(set(circuit.output_names)) == len(circuit.outputs)
    return circuit.n, circuit(sample_inputs(16, circuit.n)).tobytes()


def create_circuit_checker(suffix):
    def check_circuit(directory, data):
        path = directory / f"circuit.{suffix}"
        if suffix == "v" or b"aig" in data.lower():
            result = simulate_circuit_file(write_file(path, data))
        else:
            result = read_with_all_line_endings(simulate_circuit_file, path, data)
        if suffix != "v" and (circuit := wl.read_circuit(path)).n + len(circuit.outputs) < 1000:
            copy_path = directory / f"copy.{('aig', 'aag', 'blif')[len(data) % 3]}"
            try:
                assert (
                    simulate_circuit_file(
                        write_file(copy_path, get_writer(copy_path)(circuit, "copy", []))
                    )
                    == result
                )
            except wl.InputError as error:
                raise AssertionError("the written netlist cannot be read") from error

    return check_circuit


def read_table_contents(path, target="y"):
    table = wl.read_table(path, target)
    assert table.x.shape == (len(table.y), len(set(table.input_names)))
    assert table.x.dtype in (bool, object)
    assert table.y.size == len(table.x) * len(set(table.output_names))
    assert table.x.size
    assert not np.isinf(table.y).any()
    if table.is_categorical:
        assert all(len(set(map(type, column))) == 1 for column in table.x.T)
    return table.input_names, table.x.tolist(), table.y.tobytes()


def check_table(directory, data):
    target = "y" if len(data) % 4 else None
    read_with_all_line_endings(
        lambda path: read_table_contents(path, target), directory / "table.csv", data
    )


def check_pla_examples(directory, data):
    read_table_contents(write_file(directory / "table.pla", data), None)


def check_dump(directory, data):
    path = write_file(directory / "dump.bin", data)
    table = wl.read_dump(path, word_width=1 + sum(data) % 20, probes={0: sum(data) % 3})
    assert len(table.truth_table) == 2**table.n
    assert (table.dont_cares is None) == (table.is_specified is None)


def check_compressed_table(directory, data):
    read_table_contents(write_file(directory / "table.csv.gz", data))


def check_spreadsheet(directory, data):
    read_table_contents(write_file(directory / "table.xlsx", data))


def check_rows(directory, data):
    levels = (BINARY_LEVELS, ("1", "-1"), ("10", "20")) if len(data) % 4 == 0 else ()
    rows = read_with_all_line_endings(
        lambda path: read_rows(path, NAMES, levels).tolist(), directory / "rows", data
    )
    assert np.shape(rows)[1:] == (3,)


def check_combinations(directory, data):
    cubes = read_with_all_line_endings(
        lambda path: read_combinations(str(path)), directory / "forbid", data
    )
    forbidden = ForbiddenCubes.from_combinations(cubes, NAMES)
    assert forbidden.feasible_assignment
    assert forbidden.is_allowed(
        forbidden.project_inputs(BitMatrix.from_array(sample_inputs(16, 3)))
    ).all()


def check_replies(_, data):
    lines = data.split(b"\n")[:-1] or [data]
    with suppress(line_protocol.ReplyError):
        assert len(line_protocol.ReplyParser(len(data) % 4 == 0).parse_lines(lines)) == len(lines)


def check_model(directory, data):
    loaded = wl.load(write_file(directory / "model.json", data))
    if isinstance(loaded, wl.CategoricalModel):
        level_readers.check_categorical_model(directory, loaded)
        return
    x = sample_inputs(16, loaded.n)
    assert repr(loaded).encode()
    json.dumps(model_to_json(loaded, 5), allow_nan=False)
    for output in loaded.outputs:
        effects.format_effect_tables(output, 5, loaded.levels)
    loaded.save(directory / "copy.json")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert np.array_equal(loaded.predict(x), wl.load(directory / "copy.json").predict(x))
    if any(output.calibration is not None for output in loaded.outputs):
        assert not (np.abs(loaded.confidence(x) - 0.5) > 0.5).any()
    for output_model in loaded:
        with suppress(wl.InputError):
            assert output_model.netlist()(x).shape == (16, 1)


def check_journal(directory, data, n=20):
    (directory / "answers-journal").unlink(missing_ok=True)
    journal = Journal(write_file(directory / "answers", data), n, "fuzz")
    with closing(journal._database):
        if journal.stored_count:
            replayer = JournalReplayer(n)
            replayer.journal = journal
            task = replayer.recheck_stored(ForbiddenCubes(n))
            entries = journal.find_entries(next(task).inputs)
            assert (entries >= 0).any()
            with suppress(StopIteration):
                task.send(OutputBatch.from_array(journal.get_outputs(entries)))
            journal.get_unused_entries()


READERS = {
    "aiger": create_circuit_checker("aig"),
    **{suffix: create_circuit_checker(suffix) for suffix in ("blif", "bench", "pla")},
    "verilog": create_circuit_checker("v"),
    "table": check_table,
    "pla_examples": check_pla_examples,
    "dump": check_dump,
    "compressed_table": check_compressed_table,
    "level_rows": level_readers.check_level_rows,
    "levels": level_readers.check_levels,
    "result_sheet": level_readers.check_result_sheet,
    "session": level_readers.check_session,
    "categorical_model": check_model,
    "spreadsheet": check_spreadsheet,
    "rows": check_rows,
    "combinations": check_combinations,
    "replies": check_replies,
    "model": check_model,
    "journal": check_journal,
}


def check_reader(reader, directory, data):
    with suppress(wl.InputError), warnings.catch_warnings(action="error"):
        READERS[reader](directory, data)
