"""Truth tables as their tools save them, binary dumps, and PLA files as examples."""

from pathlib import Path

import numpy as np
import pytest

import walshlearn as wl
from tests.support import enumerate_inputs
from tests.test_cli import enter_working_directory, run_cli  # noqa: F401
from tests.test_table_defaults import read_text

pytestmark = pytest.mark.usefixtures("enter_working_directory")
PARTIAL = "a,b,,f,g\n0,0,,0,X\n0,1,,X,1\n1,0,,1,0\n1,1,,1,1\n"
PLA_HEADER = ".i 2\n.o 2\n.ilb a b\n.ob f g\n"


def format_outputs(table):
    """Return each output's values, with - for a don't-care, in the order of the input strings."""
    y = table.y.reshape(len(table.x), -1)[np.lexsort(table.x.T[::-1])].astype(float)
    texts = ["".join("-" if np.isnan(value) else f"{value:g}" for value in row) for row in y.T]
    return dict(zip(table.output_names, texts, strict=True))


def write_pla(text):
    Path("t.pla").write_text(text)
    return "t.pla"


@pytest.mark.parametrize(
    "text",
    [
        PARTIAL,
        PARTIAL.replace("X", "-").replace(",", ";"),
        PARTIAL.replace("0", "L").replace("1", "H"),
        PARTIAL.replace(",,", ',"|",'),
        "# made, by me\n\n" + PARTIAL.replace(",,", " | ").replace(",", " ").replace("g", "g\n~~~"),
        "a,b,,f,g\n0,0,,0,X\n1,X,,1,X\nX,1,,X,1\n1,0,,X,0\n",
    ],
)
def test_a_dont_care_belongs_to_one_output(text):
    table = read_text(text)
    assert (table.input_names, format_outputs(table)) == (("a", "b"), {"f": "0-11", "g": "-101"})
    assert table.is_specified.sum() == 6


@pytest.mark.parametrize(
    "text",
    [
        "s[1..0] | q[4..0]\n~~~\n0x | 10011 # low\n10 | 0A\n3 | 1x\n",
        '"s[1..0]",,"|","q[4..0]",,,,\n0,-,"|",1,0,0,1,1\n1,0,"|",0,1,0,1,0\n1,1,"|",1,-,-,-,-\n',
        "s,,q\n0X,,10011\n10,,01010\n11,,1XXXX\n",
    ],
)
def test_buses_are_split_into_bits(text):
    assert format_outputs(read_text(text)) == {
        "q[4]": "1101",
        "q[3]": "001-",
        "q[2]": "000-",
        "q[1]": "111-",
        "q[0]": "110-",
    }


def test_a_target_of_bit_strings_differs_from_one_of_numbers():
    table = read_text("a,b,d\n0,0,01\n0,1,1Z\n1,0,Z\n1,1,10\n", "d")
    assert format_outputs(table) == {
        "d[1]": "01-1",
        "d[0]": "1--0",
        "d[1].oe": "1101",
        "d[0].oe": "1001",
    }
    assert read_text("a,d\n0,10\n1,11\n").y.tolist() == [10, 11]


@pytest.mark.parametrize("unused", ["0", ""])
def test_a_minimized_table_of_several_outputs_is_a_cover(unused):
    table = read_text(f"a,b,,f,g\n1,X,,1,{unused}\nX,1,,{unused},1\n")
    assert format_outputs(table) == {"f": "0011", "g": "0101"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,,y\n0,1,,1\n1,1,,0\n0,1,,0\n", "line 4: the row contradicts line 2.* input 01"),
        ("a,b,y\n0,X,Z\n1,X,0\n0,1,1\n", "line 4: the row contradicts line 2"),
        ("a,y\n0,1\n1,0\n0,0\n", "conflicting outputs on lines 2 and 4"),
        (
            "a,b,y\n0,X,1\n1,0,0\nu,1,0\nv,1,1\nw,1,1\nw,0,1\nv,0,1\n",
            "must have two values, but 'a' has '0', '1', 'u'",
        ),
        ("a b | y\n0 0 | 1\n0 | 1\n", "line 3: expected a value for each"),
        ("a[2..0] | y\n000 | 1\n9 | 1\n", r"line 3: 'a\[2..0\]' must hold 3"),
        ("a,b,y\n0,0,0\n0,1,11\n1,0,110\n1,1,101\n", "must hold strings of 3 bits.*leading zeros"),
    ],
)
def test_a_malformed_truth_table_is_reported_with_its_lines(text, message):
    with pytest.raises(wl.FormatError, match=message):
        read_text(text).truth_table  # noqa: B018


@pytest.mark.parametrize("create_model", [wl.learn, wl.fit])
def test_check_ignores_the_dont_cares_of_either_side(create_model):
    create_model(read_text(PARTIAL)).save("m.json")
    model = wl.load("m.json")
    assert model.exact
    for value in "01":
        filled = read_text(PARTIAL.replace("X", value))
        assert wl.check(model, filled).verdict == "proven equal"
        assert wl.check(wl.learn(filled), read_text(PARTIAL)).verdict == "proven equal"
    assert wl.check(model, read_text(PARTIAL.replace("1,,X,1", "1,,X,0"))).input == "01"


def test_fit_uses_each_outputs_own_rows():
    x = np.random.default_rng(0).random((300, 12)) < 0.5
    y = np.column_stack([x[:, 0] | x[:, 1], x[:, 2] ^ x[:, 3]])
    cells = np.hstack([x, y]).astype(int).astype(str)
    cells[:150, -1] = cells[150:, -2] = "X"
    text = "\n".join(map(",".join, [list("abcdeijklmnofg"), *cells]))
    wl.fit(read_text(text, ["f", "g"])).save("m.json")
    model = wl.load("m.json")
    assert (model.output_names, model.rows) == (("f", "g"), 300)
    assert np.array_equal(model.predict(x), y)


@pytest.mark.parametrize(
    "body",
    [
        ".type fd\n1- 10\n-1 01\n01 -0\n00 0-\n",
        ".type fr\n00 0-\n1- 1~\n-1 ~1\n10 -0\n",
        ".type fr\n00 0-\n01 -1\n10 10\n11 11\n",
    ],
)
def test_a_pla_file_keeps_its_dont_cares(body):
    path = write_pla(PLA_HEADER + body)
    assert format_outputs(wl.read_table(path)) == {"f": "0-11", "g": "-101"}
    assert wl.check(wl.learn(read_text(PARTIAL.replace("X", "1"))), wl.read_circuit(path))
    assert not wl.check(
        wl.learn(read_text(PARTIAL.replace("1,0\n", "0,0\n"))), wl.read_circuit(path)
    )


def test_a_proof_ignores_dont_cares():
    x = np.random.default_rng(0).random((200, 30)) < 0.5
    model = wl.fit(x, x[:, 0] & x[:, 1])
    other = wl.read_circuit(write_pla(f".i 30\n.o 1\n110{'-' * 27} 1\n111{'-' * 27} -\n"))
    assert wl.check(model, other, budget=1000).proof == "proven"


@pytest.mark.parametrize("rows", ["01 1\n10 0\n01 0\n", "-1 1\n10 0\n0- 0\n"])
def test_contradictory_pla_rows_are_reported(rows):
    with pytest.raises(wl.FormatError, match=r"line 6: the row contradicts line 4.* input 01"):
        wl.read_circuit(write_pla(".i 2\n.o 1\n.type fr\n" + rows))


@pytest.mark.parametrize("type_line", [".type fr\n", ""])
def test_fit_reads_examples_from_a_pla_file(type_line):
    x = np.random.default_rng(0).integers(2, size=(200, 40))
    y = x[:, 3] ^ x[:, 30]
    rows = "".join(f"{''.join(map(str, row))} {value}\n" for row, value in zip(x, y, strict=True))
    run_cli(f"fit {write_pla(f'.i 40\n.o 1\n.p 200\n{type_line}{rows}.e\n')} -o m.json")
    assert np.array_equal(wl.load("m.json").predict(1 - x), y)


@pytest.mark.parametrize(("byte_order", "dtype"), [("little", "<u2"), ("big", ">u2")])
def test_a_dump_has_bit_zero_first(byte_order, dtype):
    (np.arange(8) * 73).astype(dtype).tofile("d.bin")
    table = wl.read_dump("d.bin", word_width=10, byte_order=byte_order)
    assert np.array_equal(table.x @ (1 << np.arange(3)), np.arange(8))
    assert np.array_equal(table.y @ (1 << np.arange(10)), np.arange(8) * 73)


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_a_dump_needs_a_power_of_two_of_words(size):
    Path("d.bin").write_bytes(bytes(size))
    assert "must be a power of two" in run_cli("learn d.bin -o m.json", 2).stderr


def test_a_pin_that_follows_its_probe_line_is_undriven():
    x = enumerate_inputs(4)
    a, b, probe, other_probe = x[np.argsort(x @ (1 << np.arange(4)))].T
    data = np.column_stack([np.where(a, ~b, probe), a ^ b])
    np.packbits(data, axis=1, bitorder="little").tofile("d.bin")
    options = "--word-width 2 --probe p=rp --probe q=rq"
    run_cli(f"learn d.bin --names a,b,rp,rq --output-names p,q {options} -o m.json")
    model = wl.load("m.json")
    assert model.output_names == ("p", "q", "p.oe")
    p, q, enable = model.predict(np.column_stack([a, b, probe, other_probe])).T
    assert np.array_equal(np.c_[p & a, q, enable], np.c_[a & ~b, a ^ b, a])
    assert "Proven equal" in run_cli(f"check m.json d.bin {options}").stdout
    assert "--probe" in run_cli("check m.json d.bin --word-width 2", 2).stderr
    assert "no output is named 'r'" in run_cli("learn d.bin --probe r=0 -o n.json", 2).stderr
