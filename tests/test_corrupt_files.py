"""A seeded sample of the fuzzing. tests/fuzzing defines the invariants of each reader."""

import random

import pytest

import walshlearn as wl
from tests.fuzzing.mutations import mutate_bytes
from tests.fuzzing.readers import READERS, check_reader
from tests.fuzzing.samples import load_samples
from tests.support import require_dependency
from walshlearn.formats import yosys
from walshlearn.formats.rows import read_rows

ITERATION_COUNTS = {
    "verilog": 3,
    "spreadsheet": 15,
    "journal": 100,
    "session": 40,
    "levels": 60,
    "categorical_model": 100,
    "result_sheet": 200,
}


@pytest.mark.parametrize("reader", READERS)
def test_the_samples_are_read(reader, tmp_path):
    require_dependency(reader != "verilog" or yosys.is_installed(), "Yosys")
    for sample in load_samples(reader):
        # For these readers, a length divisible by 4 selects other options.
        needs_padding = reader in ("rows", "table") and not len(sample) % 4
        READERS[reader](tmp_path, sample + b"\n" if needs_padding else sample)


@pytest.mark.parametrize("reader", READERS)
def test_a_corrupt_file_gives_a_valid_result_or_an_input_error(reader, tmp_path):
    rng = random.Random(0)
    samples = load_samples(reader)
    for _ in range(ITERATION_COUNTS.get(reader, 500)):
        data = rng.choice(samples)
        for _ in range(rng.randrange(1, 4)):
            data = mutate_bytes(rng, reader, data)
        check_reader(reader, tmp_path, data)


def test_a_file_with_only_comments_has_no_rows(tmp_path):
    (tmp_path / "rows").write_text("a;b;c;d\n# ;1;1\n")
    with pytest.raises(wl.FormatError, match="no rows"):
        read_rows(tmp_path / "rows", ("a", "b", "c"))
