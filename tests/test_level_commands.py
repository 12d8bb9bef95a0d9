"""`walshlearn learn` on functions, programs and tables that take levels."""

import itertools
import json
import shlex
import sys

import pytest
from click.testing import CliRunner

import walshlearn as wl
from walshlearn.cli import main

LEVELS = {"language": ["C", "C#", "Objective C", 'é, "ü"'], "threads": [1, 2.5, 8]}
ROWS = [list(row) for row in itertools.product(*LEVELS.values())]
EXPECTED = [len(language) * threads for language, threads in ROWS]
PROGRAM = """
import sys
for line in sys.stdin.buffer:
    language, threads = line.decode().removesuffix("\\n").split("\\t")
    assert threads in ("1", "2.5", "8") and (language, threads) != ("C#", "8")
    print(len(language) * float(threads), flush=True)
"""


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "levels.json").write_text(json.dumps(LEVELS))


def run_learn(*arguments):
    return CliRunner().invoke(main, ["learn", *arguments, "-o", "model.json"])


def test_python_function(tmp_path):
    (tmp_path / "box.py").write_text("def f(x): return [len(a) * b for a, b in x]")
    assert run_learn("box.py:f", "--levels", "levels.json").exit_code == 0
    assert wl.load("model.json").predict(ROWS) == pytest.approx(EXPECTED)


@pytest.mark.parametrize("forbid", ["language=C#,threads=8", "forbid.txt", "forbid.json"])
def test_program_gets_each_level_whole_and_nothing_forbidden(tmp_path, forbid):
    (tmp_path / "box.py").write_text(PROGRAM)
    (tmp_path / "forbid.txt").write_text("# unsafe\r\nthreads = 8.0; language = C# # crashes\r\n")
    (tmp_path / "forbid.json").write_text('[{"language": "C#", "threads": 8}]')
    command = shlex.join([sys.executable, "-I", "-S", "box.py"])
    result = run_learn("--command", command, "--levels", "levels.json", "--forbid", forbid)
    assert result.exit_code == 0, result.output
    model = wl.load("model.json")
    assert model.exact
    assert model.allowed(ROWS).tolist() == [row != ["C#", 8] for row in ROWS]
    assert model.predict(ROWS[:5]) == pytest.approx(EXPECTED[:5])


def test_table_must_be_complete(tmp_path):
    lines = [f"{a},{b},{len(a) * b}" for a, b in ROWS[:9]]
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["language,threads,seconds", *lines]))
    assert run_learn("table.csv", "--target", "seconds").exit_code == 0
    model = wl.load("model.json")
    assert model.exact
    assert model.predict(ROWS[:9]) == pytest.approx(EXPECTED[:9])
    path.write_text("\n".join(["language,threads,seconds", *lines[:-1]]))
    result = run_learn("table.csv", "--target", "seconds")
    assert "such as language=Objective C,threads=8" in result.stderr
    path.write_text("\n".join(["language,threads,seconds", *lines, "C,1,7"]))
    assert "conflicting outputs" in run_learn("table.csv", "--target", "seconds").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": [1, 2],\n"b": [x]}', "line 2: expected JSON such as"),
        ('{"a": [1, 2], "a": [3, 4]}', "'a' is named 2 times"),
        ('{"a": [1, 1]}', "must all differ"),
        ('{"a": [null, 1]}', "must be a string"),
        ("3", "levels must map"),
        pytest.param("[" * 100_000, "expected JSON", id="nested"),
    ],
)
def test_invalid_file_of_levels_is_named(tmp_path, text, message):
    (tmp_path / "levels.json").write_text(text)
    result = run_learn("--command", "cat", "--levels", "levels.json")
    assert result.exit_code == 2
    assert "levels.json" in result.stderr
    assert message in result.stderr
