"""Exported netlists verified by independent tools, and `check` against circuits."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import walshlearn as wl
from tests.support import (
    ROOT,
    enumerate_inputs,
    get_shared_path,
    require_dependency,
    run_abc,
    run_program,
    sample_mixed_inputs,
)
from walshlearn import families
from walshlearn.cli import main
from walshlearn.formats import yosys

BOILER_PATH = ROOT / "examples/boiler.blif"
SPECIAL_NAMES = [
    "module",
    "a b",
    "a%20b",
    "n1",
    "x[0]",
    "#\\",
    "ü\n.end",
    "`define",
    '"/*',
    "a=b",
    "",
    "y0",
]


@pytest.fixture(name="boiler_model", scope="module")
def learn_boiler_model():
    return wl.learn(wl.read_circuit(BOILER_PATH))


def evaluate_oracle(x):
    majority = x[:, :9].sum(axis=1) > 4
    return np.column_stack(
        [majority, x[:, 11], ~x[:, 9] & x[:, 10], x[:, 0] & False, x[:, 0] | True]
    )


@pytest.fixture(
    name="special_names_model", scope="module", params=[{}, {"refine": False, "theta": 0.1}]
)
def learn_special_names_model(request):
    return wl.learn(evaluate_oracle, 12, names=SPECIAL_NAMES, **request.param)


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("suffix", ["aig", "blif", "v"])
def test_abc_proves_the_example_controller_by_port_name(boiler_model, tmp_path, suffix):
    boiler_model.export(tmp_path / f"copy.{suffix}", structural=True)
    assert "are equivalent" in run_abc(f"cec {BOILER_PATH} copy.{suffix}", tmp_path)


@pytest.mark.parametrize("suffix", ["aig", "blif"])
@pytest.mark.parametrize("name", ["formats/ctrl.blif", "controllers/router.aig"])
def test_abc_proves_public_circuits(tmp_path, name, suffix):
    original = get_shared_path("circuits") / name
    wl.learn(wl.read_circuit(original)).export(tmp_path / f"copy.{suffix}")
    assert "are equivalent" in run_abc(f"cec {original} copy.{suffix}", tmp_path)


@pytest.mark.parametrize("suffix", ["aig", "aag", "blif", "v"])
def test_netlist_with_special_names_matches_predict(special_names_model, tmp_path, suffix):
    require_dependency(suffix != "v" or yosys.is_installed(), "Yosys")
    special_names_model.export(path := tmp_path / f"my copy.{suffix}")
    circuit = wl.read_circuit(path)
    x = enumerate_inputs(12)
    assert np.array_equal(circuit(x), special_names_model.predict(x))
    assert circuit.input_names[0] == "module"
    assert wl.check(special_names_model, circuit).verdict == "proven equal"
    assert re.search(rb"Learned from .* by walshlearn\.", path.read_bytes())


def test_abc_reads_special_names(special_names_model, tmp_path):
    special_names_model.export(tmp_path / "copy.aig")
    for suffix in ("blif", "v"):
        special_names_model.export(tmp_path / f"copy.{suffix}", structural=True)
        assert "are equivalent" in run_abc(f"cec -n copy.aig copy.{suffix}", tmp_path)


def test_iverilog_simulation_matches_predict(special_names_model, tmp_path):
    special_names_model.export(tmp_path / "copy.v")
    connections = ", ".join(
        [*(f"x[{index}]" for index in range(12)), *(f"y[{index}]" for index in range(5))]
    )
    (tmp_path / "bench.v").write_text(
        f"module bench; reg [12:0] x; wire [0:4] y; copy under_test({connections});\n"
        'initial for (x = 0; x < 4096; x = x + 1) #1 $display("%b", y); endmodule\n'
    )
    run_program("iverilog", "-g2012", "-o", "bench", "bench.v", "copy.v", cwd=tmp_path)
    output_lines = run_program("vvp", "bench", cwd=tmp_path).split()
    assert np.array_equal(
        np.array([*map(list, output_lines)]) == "1",
        special_names_model.predict(enumerate_inputs(12)),
    )


def test_export_names_outputs_with_known_errors(tmp_path):
    oracle = families.dnf(30, [4] * 12)
    model = wl.learn(lambda x: np.column_stack([x[:, 0], oracle(x)]), 30, theta=0.1, refine=False)
    model.save(tmp_path / "m.json")
    assert (
        "known errors: y1."
        in invoke_cli("export", tmp_path / "m.json", tmp_path / "c.blif", "--effort", "low").stdout
    )
    assert "# Not fully learned, with known errors: y1." in (tmp_path / "c.blif").read_text()
    x = sample_mixed_inputs(5000, 30)
    assert np.array_equal(wl.read_circuit(tmp_path / "c.blif")(x), model.predict(x))


@pytest.mark.parametrize("name", ["true.aag", "xorxormiter.aag", "s27.bench"])
def test_constant_and_tiny_circuits_round_trip(tmp_path, name):
    original = get_shared_path("circuits/formats") / name
    assert "Exact" in invoke_cli("learn", original, "-o", tmp_path / "m.json").stdout
    invoke_cli("export", tmp_path / "m.json", tmp_path / "copy.aig")
    for oracle in (original, tmp_path / "copy.aig"):
        assert invoke_cli("check", tmp_path / "m.json", oracle, "--budget", 100).stdout.startswith(
            "Proven"
        )


def test_minus_one_is_a_set_bit():
    model = wl.learn(lambda x: 1 - 2 * (x[:, 0] & x[:, 1]), 20)
    assert model.netlist()(np.tri(20)).ravel().tolist() == [False] + [True] * 19


def test_export_rejects_real_outputs_and_unknown_suffixes(boiler_model, tmp_path):
    with pytest.raises(wl.InputError, match="these are real: y0"):
        wl.learn(families.sparse_polynomial(6, 3)).export(tmp_path / "c.aig")
    with pytest.raises(wl.FormatError, match="must end in"):
        boiler_model.export(tmp_path / "c.vhdl")


def test_check_finds_every_single_changed_gate(boiler_model):
    original = wl.read_circuit(BOILER_PATH)
    assert wl.check(boiler_model, original, budget=100).verdict == "proven equal"
    for gate in range(0, len(original.gates), 7):
        gates = original.gates.copy()
        gates[gate, 1] ^= 1
        changed = replace(original, gates=gates)
        result = wl.check(boiler_model, changed)
        x = [[bit == "1" for bit in result.input]]
        differing = np.flatnonzero(boiler_model.predict(x) != changed(x))
        assert (
            [boiler_model.output_names[index] for index in differing] == list(result.outputs) != []
        )


def test_check_command_reports_each_verdict(boiler_model, tmp_path):
    boiler_model.save(model := tmp_path / "m.json")
    (tmp_path / "changed.blif").write_text(BOILER_PATH.read_text().replace("110-11 1", "110-1- 1"))
    (tmp_path / "rows.txt").write_text("0" * 44 + "\n" + "1" * 44)
    proven = invoke_cli("check", model, BOILER_PATH)
    tested = invoke_cli("check", model, BOILER_PATH, "--vectors", tmp_path / "rows.txt")
    differs = invoke_cli("check", model, tmp_path / "changed.blif")
    assert [result.exit_code for result in (proven, tested, differs)] == [0, 0, 1]
    assert proven.stdout.startswith("Proven equal")
    assert tested.stdout.startswith("No difference in 2 tests")
    assert differs.stdout.startswith("Differs on this input: 10")
    assert "burner: the model says 0, the box 1" in differs.stdout
    assert (
        json.loads(invoke_cli("check", model, BOILER_PATH, "--json").stdout)["verdict"]
        == "proven equal"
    )


def test_proof_finds_counterexample_that_random_tests_miss(boiler_model, tmp_path):
    trigger_input = "01101" * 8 + "0110"
    circuit = wl.read_circuit(BOILER_PATH)
    text = BOILER_PATH.read_text().replace("alarm_muted alarm\n", "alarm_muted usual\n")
    trigger_logic = f".names {' '.join(circuit.input_names)} trigger\n{trigger_input} 1\n"
    text = text.replace(".end", f"{trigger_logic}.names usual trigger alarm\n01 1\n10 1\n.end")
    (tmp_path / "trigger.blif").write_text(text)
    triggered_circuit = wl.read_circuit(tmp_path / "trigger.blif")
    assert wl.check(boiler_model, triggered_circuit, budget=1000).input == trigger_input
    assert (
        wl.check(boiler_model, lambda x: triggered_circuit(x), budget=1000).verdict
        == "no difference"
    )


def test_check_matches_ports_by_name(boiler_model, tmp_path):
    text = BOILER_PATH.read_text().replace(
        "power_on emergency_stop manual", "emergency_stop power_on manual"
    )
    (tmp_path / "c.blif").write_text(text.replace(".outputs burner pump", ".outputs pump burner"))
    assert (
        wl.check(boiler_model["pump"], wl.read_circuit(tmp_path / "c.blif")).verdict
        == "proven equal"
    )
    with pytest.raises(wl.InputError, match="8 outputs, but the box has 1"):
        wl.check(boiler_model, lambda x: x[:, 0])
