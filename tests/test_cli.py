import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.support import ROOT, sample_inputs
from walshlearn.cli import main

BOILER = ROOT / "examples/boiler.blif"
PLANT = """
call_count = 0

def alarm(x):
    print("queried")
    return x[:, 0] & ~x[:, 2]

def fail_fourth_call(x):
    global call_count
    call_count += 1
    if call_count > 3:
        raise OSError("unplugged")
    return x[:, 0]
"""


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.py").write_text(PLANT)


def run_cli(command, exit_code=0, **options):
    result = CliRunner().invoke(main, command, catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture
def learn_alarm_model():
    run_cli("learn plant.py:alarm --names heat,fan,cool -o m.json")


def test_learn_show_and_predict_a_circuit():
    summary = run_cli(f"learn {BOILER} --theta 0.1 --no-refine -o m.json").stdout
    assert "8 outputs of 44 inputs" in summary
    assert "95% bound" in summary
    assert "link_d0 ^ link_d1 ^ link_d2" in run_cli("show m.json --output link_error").stdout
    x = sample_inputs(50, 44)
    model = wl.load("m.json")
    np.savetxt("rows.txt", x, "%d", "")
    table = np.loadtxt(
        io.StringIO(run_cli("predict m.json rows.txt").stdout), delimiter=",", skiprows=1
    )
    assert np.array_equal(table[:, :8], model.predict(x))
    assert np.allclose(table[:, 8:], model.confidence(x), atol=1e-6)


def test_json_output_contains_only_json(learn_alarm_model):
    learned = json.loads(
        run_cli("learn plant.py:alarm --inputs 30 --budget 1e3 -o n.json --json").stdout
    )
    assert learned["queries"] <= 1000
    shown = json.loads(run_cli("show m.json --json").stdout)["outputs"][0]
    assert {
        "inputs": ["heat", "cool"],
        "coefficient": 0.5,
        "standard_error": 0,
        "effect": -1,
        "from": ["0", "0"],
        "to": ["1", "1"],
    } in shown["largest"]
    predicted = json.loads(run_cli("predict m.json - --json", input="100\n101\n").stdout)
    assert predicted == {"predictions": {"y0": [1, 0]}, "confidence": {"y0": [1, 1]}}


@pytest.mark.parametrize(
    "rows",
    [
        "100\n101\n",
        "1.0e+00 0.0e+00 0.0e+00\n1E+00 0 1\n",
        "# rows\r\n1 0 0\r\n\r\n1 01",
        "1,0,0\n,,\n1,0,1,\n",
        "\ufeffheat;fan;cool\n1;0;0\n;;\n1,0;0;1\n",
        "Tests of May\n\nid\tCOOL\t Fan\theat\n7\tFALSE\t0\tTrue\n8\t1.0\t0\t1\n",
        '"heat","fan","cool","note"\n"1","0","0","a, b"\n1,0,1,\n',
        "cool  fan heat\n 0  0  1\n 1  0  1\n",
    ],
)
def test_predict_reads_common_row_formats(learn_alarm_model, rows):
    assert run_cli("predict m.json -", input=rows).stdout == "y0,y0 confidence\n1,1.0\n0,1.0\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("heat,fan,cool\n", "no rows"),
        ("100\n10\n", "line 2: expected 3 bits"),
        ("1,,0,1\n", "line 1: expected 3 bits"),
        ("a,b,c\n1,0,0\n", "line 1: expected 3 bits, or a header"),
        ("heat,cool\n1,0\n", "line 1: the header lacks fan"),
        ("heat,fan,cool,heat\n1,0,0,0\n", "line 1: the column 'heat' comes twice"),
        ("heat,fan,cool\n1,0\n", "line 2: the row has 2 cells"),
        ("heat,fan,cool\n1,0,0\n1,2,0\n", "line 3: 'fan' must be 0 or 1, not '2'"),
    ],
)
def test_invalid_rows_report_line_and_cause(learn_alarm_model, rows, message):
    assert message in run_cli("predict m.json -", 2, input=rows).stderr


def test_port_names_are_escaped(tmp_path):
    (tmp_path / "c.aag").write_text("aag 1 1 0 1 0\n2\n2\ni0 \x1b[2J\no0 =1+1\n")
    run_cli("learn c.aag -o m.json")
    assert "\x1b" not in run_cli("show m.json", color=True).stdout
    assert (
        next(csv.reader(io.StringIO(run_cli("predict m.json -", input="1").stdout)))[0] == "'=1+1"
    )


def test_a_partial_model_does_not_replace_a_finished_model(learn_alarm_model, tmp_path):
    finished_bytes = (tmp_path / "m.json").read_bytes()
    result = run_cli("learn plant.py:fail_fourth_call --inputs 30 -o m.json", 2)
    assert "plant.py, line 12: OSError: unplugged" in result.stderr
    assert (tmp_path / "m.json").read_bytes() == finished_bytes
    assert "UNFINISHED" in run_cli("show m.unfinished.json").stdout
    run_cli("learn plant.py:fail_fourth_call --inputs 30 -o new.json", 2)
    assert not wl.load("new.json").finished


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn absent.aig -o n.json", "absent.aig: cannot read"),
        ("learn plant.py -o n.json", "name the function"),
        ("learn plant.py:alarm -o n.json", "--inputs"),
        ("learn plant.py:absent --inputs 3 -o n.json", "no function 'absent'"),
        ("learn plant.py:alarm --inputs 2 -o n.json", "line 6: IndexError"),
        ("learn plant.py:alarm --inputs 3 -o absent/n.json", "cannot write"),
        ("learn plant.py:alarm --inputs 3 -o plant.py", "would replace the file"),
        ("learn plant.py:alarm --inputs 3 --theta -1 -o n.json", "theta must be"),
        ("show plant.py", "not a whole model"),
        ("show m.json --output 3", "no output 3"),
    ],
)
def test_bad_input_exits_with_one_message(learn_alarm_model, command, message):
    assert message in run_cli(command, 2).stderr


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "walshlearn", "learn", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--theta" in process.stdout
    assert "numpy" not in process.stderr


def test_spaces_around_names_are_dropped(tmp_path):
    (tmp_path / "c.pla").write_text(".i 2\n.o 1\n11 1\n")
    arguments = ["learn", f"{tmp_path}/c.pla", "--names", "a , b", "-o", f"{tmp_path}/m.json"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert wl.load(tmp_path / "m.json").input_names == ("a", "b")


def test_check_json_and_trace_have_their_documented_keys(learn_alarm_model, tmp_path):
    comparison = json.loads(run_cli("check m.json plant.py:alarm --json").stdout)
    expected_keys = (
        "verdict tests input outputs proof exhaustive constant_outputs notes next_command"
    )
    assert list(comparison) == expected_keys.split()
    run_cli("learn plant.py:alarm --inputs 3 --method prefix --theta 0.4 --trace t -o n.json")
    nodes = [json.loads(line) for line in (tmp_path / "t").read_text().splitlines()]
    assert {tuple(node) for node in nodes} == {
        ("output", "prefix", "estimate", "passed", "retries")
    }


@pytest.mark.parametrize(("query_cost", "expects_journal"), [("low", False), ("high", True)])
def test_a_low_query_cost_disables_the_default_journal(tmp_path, query_cost, expects_journal):
    run_cli(f"learn plant.py:alarm --inputs 3 --query-cost {query_cost} -o m.json")
    assert wl.load("m.json").exact
    assert (tmp_path / "m.json.journal").exists() == expects_journal
