"""The invariants of the readers of categorical inputs: rows, levels, sheets, sessions, models."""

import json
import warnings
from contextlib import suppress

import numpy as np

import walshlearn as wl
from tests.fuzzing.files import write_file
from walshlearn.cli.printing import model_to_json
from walshlearn.core.exact_codes import encode_exact_rows
from walshlearn.core.input_space import InputSpace
from walshlearn.formats.level_lists import read_levels
from walshlearn.formats.level_rows import read_level_rows
from walshlearn.formats.result_sheet import read_result_sheet

SPACES = (
    InputSpace.from_levels({"codec": ["av1", "xz", "vp9"], "n": [1, 2, 4]}),
    InputSpace.from_levels(["ACGT", "ACGT"]),
)


def check_level_rows(directory, data):
    for space in SPACES:
        with suppress(wl.FormatError):
            rows = read_level_rows(write_file(directory / "rows", data), space)
            assert space.encode_rows(rows).shape == (len(rows), 2)


def check_levels(directory, data):
    session = wl.Session(levels=read_levels(write_file(directory / "levels", data)), batch_size=4)
    x = session.ask_inputs()
    session.tell_outputs(x, np.arange(len(x)))
    assert session.get_status().outstanding == 0


def check_result_sheet(directory, data):
    for space in (*SPACES, InputSpace.from_levels([(0, 1)] * 2)):
        with suppress(wl.InputError):
            sheet = read_result_sheet(write_file(directory / "sheet.csv", data), space, ())
            assert encode_exact_rows(space, sheet.x).shape == (len(sheet.y), 2)
            assert not np.isinf(sheet.y).any()


def check_session(directory, data):
    (directory / "session-journal").unlink(missing_ok=True)
    session = wl.Session(journal=write_file(directory / "session", data))
    x, y, batch_numbers = session.get_results()
    assert len(x) == len(y) == len(batch_numbers) == session.get_status().measured
    assert len(session.ask_inputs()) <= session.settings.batch_size


def check_categorical_model(directory, model):
    x = model.space.decode_codes(model.space.sample_codes(np.random.default_rng(0), 16))
    assert repr(model).encode()
    json.dumps(model_to_json(model, 5), allow_nan=False)
    model.save(directory / "copy.json")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert np.array_equal(model.predict(x), wl.load(directory / "copy.json").predict(x))
        with suppress(wl.InputError):
            assert not (np.abs(model.confidence(x) - 0.5) > 0.5).any()
        with suppress(wl.InputError):
            lower, upper = model.predict_interval(x)
            assert not (lower > upper).any()
    assert len(model[0].find_optimum().x) == 1
