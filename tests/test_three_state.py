"""Three-state outputs in tables, Verilog, replies, equations and exports."""

from pathlib import Path

import numpy as np
import pytest

import walshlearn as wl
from tests.devices import build_python_command
from tests.support import enumerate_inputs, require_dependency, run_program
from tests.test_cli import enter_working_directory  # noqa: F401
from tests.test_table_defaults import read_text
from walshlearn.formats import yosys
from walshlearn.oracles.line_protocol import ReplyError, ReplyParser

pytestmark = pytest.mark.usefixtures("enter_working_directory")
TABLE = "e,a,,y[1],y[0]\n0,0,,Z,0\n0,1,,z,1\n1,0,,1,0\n1,1,,0,1\n"
DESIGN = """module m(input e, f, a, output bus, output reg held, inout pin, output seen);
  assign bus = e ? a : 1'bz;
  bufif1 (bus, ~a, f & ~e);
  always @* case ({e, f}) 0: held = a; 1: held = 1'bz; 2: held = 1; default: held = 'bz; endcase
  assign pin = f ? a : 1'bz;
  assign seen = pin;
endmodule
"""


def test_z_in_a_table_is_a_value_and_an_enable():
    model = wl.learn(read_text(TABLE))
    assert model.output_names == ("y[1]", "y[0]", "y[1].oe")
    assert "'y[1].oe' = e" in model.format_equations()
    model.export("m.blif")
    assert wl.read_circuit("m.blif").output_names == model.output_names
    assert wl.check(model, read_text(TABLE.replace("z", "0"))).outputs == {"y[1].oe": (0, 1)}
    assert wl.check(model, read_text(TABLE.replace("z,1", "z,z"))).outputs == {"y[0].oe": (1, 0)}


def test_exported_verilog_drives_z():
    wl.learn(read_text(TABLE)).export("m.v")
    Path("bench.v").write_text(
        "module bench; reg [1:0] x; wire [1:0] y; m dut(x[1], x[0], y); integer i;\n"
        'initial for (i = 0; i < 4; i = i + 1) begin x = i; #1 $display("%b", y); end endmodule\n'
    )
    run_program("iverilog", "-o", "bench", "bench.v", "m.v")
    assert run_program("vvp", "bench").split() == ["z0", "z1", "10", "01"]


def test_verilog_with_z_has_enables_and_survives_an_export():
    require_dependency(yosys.is_installed(), "Yosys")
    Path("design.sv").write_text(DESIGN)
    circuit = wl.read_circuit("design.sv")
    assert circuit.input_names == ("e", "f", "a", "pin")
    e, f, a, pin = enumerate_inputs(4).T
    expected = {
        "bus": np.where(e, a, f & ~a),
        "held": ~f & (e | a),
        "pin": f & a,
        "seen": np.where(f, a, pin),
        "bus.oe": e | f,
        "held.oe": ~f,
        "pin.oe": f,
    }
    assert circuit.output_names == tuple(expected)
    assert np.array_equal(circuit(enumerate_inputs(4)).T, list(expected.values()))
    model = wl.learn(circuit)
    model.export("copy.v")
    assert "inout pin" in Path("copy.v").read_text()
    assert wl.check(model, wl.read_circuit("copy.v")).verdict == "proven equal"


@pytest.mark.parametrize("lines", [[b"10", b"Z1", b"00"], [b"1 0", b"z 1", b"0 0"]])
def test_z_in_a_reply_is_a_value_and_an_enable(lines):
    assert ReplyParser(False).parse_lines(lines).tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 1]]


def test_a_late_z_needs_the_option():
    for three_state in (), (1,):
        parser = ReplyParser(False, three_state)
        parser.parse_lines([b"01"])
        parser.fix_form(1)
        if three_state:
            assert parser.parse_lines([b"0Z"]).tolist() == [[0, 0, 0]]
        else:
            with pytest.raises(ReplyError) as error:
                parser.parse_lines([b"0Z"])
            assert "--three-state 1" in error.value.cause


def test_a_program_that_replies_z_is_learned_and_checked():
    code = (
        "import sys\nfor x in sys.stdin: print(x[0] + (x[1] if x[2] == '1' else 'Z'), flush=True)"
    )
    model = wl.learn(wl.Command(build_python_command(code), 3), output_names=["p", "q"])
    assert model.output_names == ("p", "q", "q.oe")
    assert model.predict([[0, 1, 1], [1, 1, 0]])[:, [0, 2]].tolist() == [[0, 1], [1, 0]]
    assert wl.check(model, wl.Command(build_python_command(code), 3)).exhaustive
