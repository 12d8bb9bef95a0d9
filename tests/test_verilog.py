"""Verilog and SystemVerilog input, through pyosys and through a yosys on PATH."""

import shutil

import numpy as np
import pytest

import walshlearn as wl
from tests.support import (
    enumerate_inputs,
    get_shared_path,
    read_manifest,
    require_dependency,
    sample_mixed_inputs,
)
from walshlearn.formats import yosys

INVERTER = "module m(input a, output y); assign y = ~a; endmodule\n"
needs_pyosys = pytest.mark.skipif(not yosys.has_pyosys(), reason="pyosys is not installed")


@pytest.fixture(name="backend", params=[pytest.param("pyosys", marks=needs_pyosys), "executable"])
def select_backend(request, monkeypatch):
    if request.param == "executable":
        require_dependency(shutil.which("yosys"), "yosys")
        monkeypatch.setattr(yosys, "has_pyosys", lambda: False)


@pytest.fixture
def read_source(backend, tmp_path):
    def write_and_read(text, name="c.v", top=None):
        (tmp_path / name).write_bytes(text.encode())
        return wl.read_circuit(tmp_path / name, top=top)

    return write_and_read


def test_shared_verilog_matches_its_references():
    require_dependency(yosys.is_installed(), "Yosys")
    for row in read_manifest():
        if row["file"].endswith(".v"):
            circuit, reference = (
                wl.read_circuit(get_shared_path("circuits") / row[key])
                for key in ("file", "reference")
            )
            x = sample_mixed_inputs(5000, circuit.n)
            assert np.array_equal(circuit(x), reference(x)), row["file"]


def test_verilog_with_buses_and_a_register(read_source):
    circuit = read_source(
        "module top(input clk, input [1:0] a, output [1:0] s, output reg q);\n"
        "assign s = a + 1; always @(posedge clk) q <= ^a; endmodule\n"
    )
    assert circuit.input_names == ("clk", "a[0]", "a[1]", "q")
    assert circuit([[0, 1, 0, 0]]).tolist() == [[False, True, False, True]]
    assert "flip-flop" in circuit.notes[0]


@pytest.mark.parametrize(
    "header",
    [
        "module m #(parameter W = 1) (input z, b, k, output s, c);",
        "module m(z, s, b, c, k); input k, b, z; output c, s;",
        "`define BIT(name) name\n`define K k\nmodule m(input z, b,\n`K,\noutput `BIT(s), c);",
    ],
)
def test_system_verilog_ports_keep_their_order(read_source, header):
    circuit = read_source(header + " assign s = z ^ b; assign c = k & b; endmodule", "c.sv")
    assert (circuit.input_names, circuit.output_names) == (("z", "b", "k"), ("s", "c"))


def test_ports_keep_the_names_in_the_source(read_source):
    circuit = read_source(
        r"module m(input [4:5] k, input \k[4] , \p<3> , \2=b , output \ü#2 );"
        r"assign \ü#2 = k[4] & ~\k[4] | \p<3> & \2=b ; endmodule"
    )
    assert circuit.input_names == ("k[5]", "k[4]", r"\k[4]", "p<3>", "2=b")
    assert circuit.output_names == ("ü#2",)
    x = enumerate_inputs(5)
    assert np.array_equal(circuit(x)[:, 0], x[:, 1] & ~x[:, 2] | x[:, 3] & x[:, 4])


@pytest.mark.parametrize("name", ["c.v", "c.sv"])
def test_an_asynchronous_reset_acts_on_output_and_next_state(read_source, name):
    circuit = read_source(
        "module m(input clk, clear, d, output y); reg armed; assign y = ~armed;\n"
        "always @(posedge clk or posedge clear) if (clear) armed <= 1; else armed <= d; endmodule",
        name,
    )
    assert circuit.input_names == ("clk", "clear", "d", "armed")
    _, clear, d, armed = enumerate_inputs(4).T
    assert np.array_equal(circuit(enumerate_inputs(4)), np.c_[~(armed | clear), d | clear])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\nassign y = a &;", r"c\.v, line 2: .*syntax error"),
        ("\nwire w; assign y = a & w;", "line 2: signal 'w' .*no driver"),
        ("assign y = a & ~y;", "loop"),
        ("frob u(y, a);", "frob"),
        ("ram u(y, a); endmodule module ram(output o, input i);", "'ram' is a black box"),
        ("assign y = a ? b : 1'bz; assign y = b;", "'y' is driven twice"),
        ("assign y = a & b; assign y = 0;", "conflicting"),
    ],
)
def test_invalid_verilog_errors_name_the_cause(read_source, body, message):
    with pytest.raises(wl.FormatError, match=message):
        read_source(f"module top(input a, b, output y); {body} endmodule\n")


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("// note\rmodule m(input a, output y);\rassign y = ~a;\rendmodule\r", ""),
        (INVERTER + "module bench; reg a; wire y; m u(a, y); endmodule", ""),
        (INVERTER + "module bench #(parameter W = (2)) (); m u(); endmodule", ""),
        (INVERTER.replace("endmodule", "always @* $display(a); endmodule"), ""),
        ("`ifdef SIM\nmodule w(input a); m u(a); endmodule\n`endif\n" + INVERTER, ""),
        ("/* module old(input a); m u(a); endmodule */" + INVERTER, ""),
        (
            "(* keep_hierarchy *) "
            + INVERTER
            + "module t(input a, output y); m u(a, y); endmodule",
            "",
        ),
        (INVERTER.replace("assign", "always_comb").replace("output", "output logic"), ""),
        (INVERTER + "module spare(input a, output y); assign y = a; endmodule", "selects spare"),
        (INVERTER.replace("~a", "a ? 1'bx : 1'b1"), "gives x or z"),
    ],
)
def test_source_variants_give_the_same_circuit(read_source, text, notes):
    circuit = read_source(text)
    assert circuit([[0], [1]]).tolist() == [[True], [False]]
    assert len(circuit.notes) == bool(notes)
    assert notes in "".join(circuit.notes)


@pytest.mark.parametrize("name", ["c.v", "c.sv"])
def test_an_undriven_output_is_zero_with_a_note(read_source, name):
    circuit = read_source("module m(input a, output [1:0] y); assign y[1] = a; endmodule", name)
    assert circuit([[1]]).tolist() == [[False, True]]
    assert circuit.notes == ("These outputs are never driven, and read as 0: y[0]",)


def test_top_and_the_file_name_select_a_module(read_source):
    text = INVERTER + "module pass(input a, output y); assign y = a; endmodule"
    assert read_source(text, top="pass")([[1]]).item()
    assert read_source(text, "pass.sv")([[1]]).item()
    with pytest.raises(wl.FormatError, match="'other', but the file defines m, pass"):
        read_source(text, top="other")


@needs_pyosys
def test_slang_reads_system_verilog(tmp_path, monkeypatch):
    (tmp_path / "temporary files").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary files"))
    (tmp_path / "codes.svh").write_text("package codes; localparam LOW = 2; endpackage")
    (tmp_path / "c.sv").write_text(
        '`include "codes.svh"\nmodule m import codes::*; (input logic [2:0] k, output logic hit);\n'
        "always_comb hit = k inside {[LOW:4], 7}; endmodule\n"
        "module bench; logic [2:0] k; logic hit; m u(.*); initial #1 $finish; endmodule"
    )
    hits = wl.read_circuit(tmp_path / "c.sv")(enumerate_inputs(3))
    assert np.flatnonzero(hits).tolist() == [2, 3, 4, 7]


def test_without_yosys_the_message_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr(yosys, "has_pyosys", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(wl.FormatError, match=r"apt install yosys.*pip install pyosys"):
        wl.read_circuit("c.v")


def test_an_assignment_through_a_loop_counter_is_no_latch(read_source):
    circuit = read_source(
        "module m(input [3:0] a, output reg [1:0] y); integer i, k; always @* begin k = 0;\n"
        "for (i = 0; i < 4; i = i + 1) if (i & 1) begin y[k] = a[i]; k = k + 1; end end endmodule"
    )
    assert np.array_equal(circuit(enumerate_inputs(4)), enumerate_inputs(4)[:, 1::2])
