"""`ask` and `tell`: sheets as spreadsheets save them, and commands that are killed."""

import csv
import io
import os
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import walshlearn as wl
from tests.killed_commands import run_killed_loop
from tests.test_cli import run_cli

AWKWARD_LEVELS = {
    "=gene": ["=A1", "-", "+", "@x", "NA"],
    "batch": ["1-2", "SEPT2", "01", "1", "123456789012345678"],
    "zip": ["007", "010", "a;b"],
    "dose": [-1.5e-7, 1 / 3, 2],
    "flag": [False, True],
}


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ask_rows(options=""):
    header, *rows = csv.reader(io.StringIO(run_cli(f"ask j {options}").stdout))
    return header, rows


def write_sheet(rows, **options):
    with Path("plate.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **options).writerows(rows)


def test_loop_with_shuffled_sheets_extra_columns_and_failures():
    rng = np.random.default_rng(0)
    header, rows = ask_rows("--inputs 6 --budget 40 --batch-size 20 --forbid x0=1,x1=1")
    while rows:
        assert ask_rows() == (header, rows)
        values = [f"{int(row[0]) + 2 * int(row[4])},5" for row in rows]
        values[:3] = "", "NaN", "#DIV/0!"
        sheet = [[f"A{i}", values[i], *rows[i][::-1]] for i in rng.permutation(len(rows))]
        titles = ["Well", "Signal", *map(str.upper, header[::-1])]
        write_sheet([["Plate reader export"], [], titles, *sheet], delimiter=";")
        assert "Stored 17 new" in run_cli("tell j plate.csv --target signal").stdout
        assert "Stored 0 new" in run_cli("tell j plate.csv").stdout
        header, rows = ask_rows()
    assert "34 measured, 6 failed, 0 outstanding" in run_cli("tell j plate.csv -o m.json").stdout
    assert wl.load("m.json").predict([[1, 0, 0, 0, 1, 0]]) == pytest.approx(3.5)


@pytest.mark.parametrize("keeps_prefix", [False, True])
def test_levels_stay_text_and_come_back(keeps_prefix):
    x = wl.Session(levels=AWKWARD_LEVELS, batch_size=40, journal="j").ask_inputs()
    header, rows = ask_rows()
    cells = {cell for row in [header, *rows] for cell in row}
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    assert {"'1-2", "'SEPT2", "'01", "'123456789012345678"} <= cells

    def save_cell(cell):
        if cell.startswith("'"):
            return cell if keeps_prefix else cell[1:]
        try:
            return f"{float(cell):.9g}"
        except ValueError:
            return {"True": "TRUE", "False": "FALSE"}.get(cell, cell)

    sheet = zip([header, *rows], ["y", *range(len(rows))], strict=True)
    write_sheet([*map(save_cell, row), value] for row, value in sheet)
    run_cli("tell j plate.csv")
    told_x, y, _ = wl.Session(journal="j").get_results()
    assert told_x[y.argsort()].tolist() == x.tolist()


def test_workbook_with_bit_strings_and_boolean_words():
    _, rows = ask_rows("--inputs 5 --batch-size 8")
    workbook = openpyxl.Workbook()
    workbook.active.append(["variant", "grows", "size"])
    for row in rows:
        workbook.active.append(["".join(row), "yes" if row[0] == "1" else "no", 2.5])
    workbook.save("plate.xlsx")
    run_cli("tell j plate.xlsx --target grows --target size")
    x, y, _ = wl.Session(journal="j").get_results()
    assert y.tolist() == [[bit, 2.5] for bit in x[:, 0]]
    assert len(x) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x0,x1,x2,y\n0,0,0,1.5\n0,2,0,1.5", "plate.csv, line 3: x1 must be one of its levels"),
        ("x0,x1,x2,y\n0,0,0,1.5\n0,,0,1.5", "line 3: x1 must be one of its levels"),
        ("x0,x1,x2,y\n0,0,0,1.5\n1,1,0,1.5", "line 3: the inputs are a forbidden combination"),
        ("x0,x1,x2,y\n0,0,0,1.5\n0,1,0,>9", "line 3: .y. must hold numbers"),
        ("x0,x1,y\n0,0,1.5", "lacks x2"),
        ("x0,x1,x2\n0,0,1", "no results"),
        ("x0,x1,x2,a,b\n0,0,1,2,3", "target is unclear"),
        ("0,0,1,2.5\n0,1,1,3.5", "expected a header"),
        ("bits,y\n101,1.5\n11,2.5\n100,2\n1,3", "leading zeros|target is unclear"),
    ],
)
def test_wrong_sheet_is_refused_with_nothing_changed(text, message):
    ask_rows("--inputs 3 --batch-size 2 --forbid x0=1,x1=1")
    content = Path("j").read_bytes()
    Path("plate.csv").write_text(text)
    assert re.search(message, run_cli("tell j plate.csv", exit_code=2).stderr)
    assert Path("j").read_bytes() == content


def test_missing_settings_leave_no_journal():
    assert "--batch-size" in run_cli("ask j --inputs 3", exit_code=2).stderr
    assert "no such journal" in run_cli("tell j plate.csv", exit_code=2).stderr
    assert not Path("j").exists()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the commands are forked")
def test_killed_commands_lose_no_result():
    counts = run_killed_loop(seed=0, budget=40, batch_size=20)
    assert counts.pop("killed") > 0
    assert counts == {"measured": 40, "lost": 0, "duplicated": 0, "remeasured": 0}


@pytest.mark.parametrize(
    "text", ["'=1+1", " a", "a\nb", 'a"b', "a,b", "\ta", "|", "# c", "```", "", "x", "a[3..0]"]
)
def test_hostile_names_and_levels_come_back(text):
    levels = {text or "n": [text, "A"], "k": ["p", "q"]}
    x = wl.Session(levels=levels, batch_size=4, journal="j").ask_inputs()
    header, rows = ask_rows()
    write_sheet([[*header, "result"], *([*row, index + 0.5] for index, row in enumerate(rows))])
    run_cli("tell j plate.csv")
    told_x, y, _ = wl.Session(journal="j").get_results()
    assert told_x[y.argsort()].tolist() == x.tolist()


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"n": ["a", " a"]}, "cannot distinguish 'a' from ' a' among the levels of 'n'"),
        ({"n": ["=1", "'=1"]}, "cannot distinguish"),
        ({"a": "uv", "a ": "uv"}, "among the names"),
        ({"n": ["a\rb", "a\nb"]}, "cannot hold '\\r'"),
        ({" ": "uv"}, "name is blank"),
    ],
)
def test_ask_rejects_text_that_would_not_come_back(levels, message):
    session = wl.Session(levels=levels, batch_size=4, journal="j")
    assert message in run_cli("ask j", 2).stderr
    assert session.get_status().asked == 0
