"""Oversized files are rejected, and large valid files are read, in bounded time and memory."""

import gzip
import json
import re
import subprocess
import sys
import zipfile

import pytest
from openpyxl import Workbook

import walshlearn as wl
from tests.support import ROOT, require_dependency
from walshlearn.formats import yosys

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the resource limits need Linux")
RESOURCE_LIMITS = "ulimit -d 2000000; ulimit -t 60"  # 2 GB, and 60 s of CPU time
MODEL_PATH = ROOT / "tests/data/model-v1.json"
OVERLONG_LINE_LENGTH = 17_000_000


def run_with_limits(*arguments):
    command = [
        "sh",
        "-c",
        f'{RESOURCE_LIMITS}; exec "$@"',
        "sh",
        sys.executable,
        *map(str, arguments),
    ]
    return subprocess.run(command, capture_output=True, text=True)


def create_text_writer(generate_text):
    return lambda path: path.write_text(generate_text())


def write_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(2**30 + 1)


def write_distant_cell(path):
    workbook = Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(path)


def write_zip_bomb(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.infolist()[0].file_size = 2**33


def generate_exponential_hierarchy():
    models = "".join(
        f".model m{index}\n.subckt m{index + 1}\n.subckt m{index + 1}\n" for index in range(15)
    )
    return f"{models}.model m15\n.names {'a ' * 2000}y\n{'1' * 2000} 1\n"


def write_gzip_bomb(path):
    path.write_bytes(gzip.compress(b"0,1\n" * 2**22, 1) * 70)


def generate_wide_fourier_model():
    model = json.loads((ROOT / "tests/data/categorical/v3-learned.json").read_text())
    names = [f"v{index}" for index in range(2000)]
    [output, *_] = model["outputs"]
    output["predictor"]["terms"] = [[[0], [1], 1, 0]] * 30_000
    model["variables"] = [model["variables"][0] | {"name": name} for name in names]
    model["outputs"] = [output | {"name": f"y{index}"} for index in range(8)]
    return json.dumps(model | {"inputs": names, "forbidden": [], "flat": False})


def generate_dont_care_table():
    header = "".join(f"a{index}," for index in range(60))
    return f"{header}y\n{'X,' * 59}1,1\n{'X,' * 59}0,0\n"


OVERSIZED_FILES = {
    "big.aig": (write_sparse_file, "1,073,741,824 bytes"),
    "gates.aag": (create_text_writer(lambda: "aag 30000001 1 0 1 30000000\n"), "20,000,000"),
    "ports.aig": (
        create_text_writer(lambda: "aig 1200000 600000 600000 1 0\n"),
        "1,000,000 inputs",
    ),
    "lines.bench": (create_text_writer(lambda: "#\n" * 40_000_001), "40,000,000 lines"),
    "line.bench": (
        create_text_writer(lambda: "\n\n" + "a," * OVERLONG_LINE_LENGTH),
        "line 3: the line is over",
    ),
    "line.v": (create_text_writer(lambda: "(" * OVERLONG_LINE_LENGTH), "line 1: the line is over"),
    "nested.blif": (create_text_writer(generate_exponential_hierarchy), "20,000,000 gates"),
    "cubes.pla": (
        create_text_writer(lambda: ".i 999\n.o 1\n" + ("1" * 1000 + "\n") * 41_000),
        "20,000,000 gates",
    ),
    "columns.csv": (create_text_writer(lambda: "0," * 200_000), "100,000 columns"),
    "cell.csv": (
        create_text_writer(lambda: "a,y\n0,1\n1,2\n0," + "1" * 200_000),
        "line 4: .*131072",
    ),
    "digits.csv": (create_text_writer(lambda: "a,y\n0,1\n1,2\n0," + "1" * 130_000 + "x"), "y"),
    "stray.xlsx": (write_distant_cell, "limit"),
    "bomb.xlsx": (write_zip_bomb, "unpacks to over"),
    "nested.json": (create_text_writer(lambda: "[" * 1_000_000), "not a whole model"),
    "values.json": (create_text_writer(lambda: "[" + "[]," * 100_000_001), "200,000,000 values"),
    "many.forbid": (create_text_writer(lambda: "0=1\n" * 100_001), "100,000 combinations"),
    "line.rows": (create_text_writer(lambda: "0" * OVERLONG_LINE_LENGTH), "the line is over"),
    "line.examples": (create_text_writer(lambda: "0" * OVERLONG_LINE_LENGTH), "the line is over"),
    "columns.sheet": (create_text_writer(lambda: "0," * 200_000), "100,000 columns"),
    "bomb.csv.gz": (write_gzip_bomb, "1,073,741,824 bytes"),
    "sites.csv": (
        create_text_writer(lambda: "s,y\n" + "".join(f"{c * 20_000},{ord(c)}.5\n" for c in "ACGT")),
        "10,000 sites",
    ),
    "cubes.csv": (create_text_writer(generate_dont_care_table), "expand to over the limit"),
    "buses.txt": (
        create_text_writer(lambda: f"{'a[9999..0] ' * 11}| y\n~~~\n{'0 ' * 11}| 1\n"),
        "100,000 bits",
    ),
    "words.bin": (create_text_writer(lambda: "0" * 2**23), "4,194,304 words"),
    "values.levels": (create_text_writer(lambda: "[" + "0," * 5_000_001), "5,000,000 values"),
    "nested.levels": (create_text_writer(lambda: "[" * 1_000_000), "expected JSON"),
    "variables.levels": (create_text_writer(lambda: str([[0, 1]] * 10**6)), "10,000 variables"),
    "levels.levels": (create_text_writer(lambda: str([list(range(10**6))])), "limit is 1,000"),
    "digits.levels": (create_text_writer(lambda: str([[1, 10**400]])), "finite number"),
    "terms.json": (create_text_writer(generate_wide_fourier_model), "terms times variables"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_a_file_over_a_limit_is_rejected(name, tmp_path):
    write_file, message = OVERSIZED_FILES[name]
    write_file(path := tmp_path / name)
    output_options = "-o", tmp_path / "m.json"
    journal = tmp_path / "journal"
    if path.suffix == ".sheet":
        wl.Session(3, batch_size=4, journal=journal)
    arguments = {
        ".examples": ("learn", ROOT / "examples/boiler.blif", "--examples", path, *output_options),
        ".levels": ("ask", journal, "--levels", path, "--batch-size", 4),
        ".sheet": ("tell", journal, path),
        ".json": ("show", path),
        ".rows": ("predict", MODEL_PATH, path),
        ".forbid": ("learn", ROOT / "examples/boiler.blif", "--forbid", path, *output_options),
    }.get(path.suffix, ("learn", path, *output_options))
    process = run_with_limits("-m", "walshlearn", *arguments)
    path.unlink()
    assert process.returncode == 2
    assert re.search(rf"Error: .*{name}.*{message}", process.stderr), process.stderr[-500:]


OVERSIZED_OPTIONS = {
    "model.find_optimum(count=10**30)": "count must be",
    "wl.analysis.compute_effects(model, 10**30)": "order must be",
    "wl.explain(box, 40, order=20)": "lower the order",
    "wl.explain_rows(box, np.eye(40), 0, order=20)": "lower the order",
    "wl.Session(8, batch_size=10**30)": "batch_size=.* over the limit",
    "wl.learn(box, 50, batch_size=10**9, budget=10**10)": "batch_size=.* over the limit",
    "wl.learn(box, 50, max_gates=-1)": "max_gates must be",
    "wl.read_dump('dump.bin', word_width=10**30)": "word_width must be",
}


def test_an_option_over_a_limit_is_rejected():
    script = f"""
import numpy as np, pytest, walshlearn as wl
model = wl.load({str(ROOT / "tests/data/categorical/v3-fitted.json")!r})
box = lambda x: x.sum(axis=1)
for call, message in {OVERSIZED_OPTIONS!r}.items():
    with pytest.raises(wl.InputError, match=message):
        eval(call)
"""
    process = run_with_limits("-c", script)
    assert process.returncode == 0, process.stderr[-500:]


@pytest.mark.parametrize(
    ("suffix", "gate_count", "header", "gate_template", "footer"),
    [
        ("bench", 300_000, "INPUT(g0)\nINPUT(b)\nOUTPUT(g{})\n", "g{1} = NAND(g{0}, b)\n", ""),
        (
            "v",
            20_000,
            "module m(input g0, b, output g{});\n",
            "assign g{1} = ~(g{0} & b);\n",
            "endmodule",
        ),
    ],
    ids=["bench", "verilog"],
)
def test_a_deep_chain_is_below_the_limits(
    tmp_path, suffix, gate_count, header, gate_template, footer
):
    require_dependency(suffix != "v" or yosys.is_installed(), "Yosys")
    body = "".join(gate_template.format(index, index + 1) for index in reversed(range(gate_count)))
    (path := tmp_path / f"chain.{suffix}").write_text(header.format(gate_count) + body + footer)
    script = (
        f"import walshlearn as wl; print(wl.read_circuit({str(path)!r})([[0, 1], [1, 1]]).tolist())"
    )
    assert run_with_limits("-c", script).stdout == "[[False], [True]]\n"


@pytest.mark.parametrize("option", ["-S -d", "-d", "-S -v"])
def test_child_processes_inherit_a_lower_memory_limit(option):
    script = (
        "from walshlearn.utils.child_process import run_program; "
        "print(run_program(['/bin/sh', '-c', 'ulimit -d'], 60, None).stdout.decode())"
    )
    command = ["sh", "-c", f'ulimit {option} 600000; exec "$@"', "sh", sys.executable]
    output = subprocess.check_output([*command, "-c", script])
    assert int(output) == 600_000
