"""Levels, missing values, don't-cares and targets under default settings."""

import csv
import io
import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import walshlearn as wl
from tests.test_cli import enter_working_directory, run_cli  # noqa: F401
from walshlearn.formats.rows import read_rows

pytestmark = pytest.mark.usefixtures("enter_working_directory")
INPUTS = list(product((0, 1), repeat=3))


def read_text(text, target=None, **options):
    Path("t.csv").write_text(text, "utf-8")
    return wl.read_table("t.csv", target, **options)


def format_design(levels=("0", "1"), format_output=str, separator=","):
    """Return a full design in which a, b and c have the effects 400, 20 and -3."""
    rows = [
        [levels[a], levels[b], levels[c], format_output(900 + 400 * a + 20 * b - 3 * c)]
        for a, b, c in INPUTS
    ]
    return "".join(separator.join(row) + "\n" for row in [["a", "b", "c", "y"], *rows])


def list_outputs():
    return [900 + 400 * a + 20 * b - 3 * c for a, b, c in INPUTS]


@pytest.mark.parametrize(
    "levels",
    [
        pair.split()
        for group in (
            "-1 +1|- +|L H|lo hi|Low High|min max|cold hot|off low|medium high|N Y|FALSCH WAHR",
            "none gzip|none 10|- drug|- 5|x y|o x|fail pass",
            '5ms 10ms|900ms 2s|512MB 2GB|v9 v10|(1) 1|1- 1|5% 10%|500 "1,000"',
        )
        for pair in group.split("|")
    ],
)
def test_the_high_level_is_bit_one(levels):
    table = read_text(format_design(levels))
    assert table.x.tolist() == [list(row) for row in INPUTS]
    Path("rows.csv").write_text(f"c,b,a\n{levels[0]},{levels[0]},{levels[1]}\n")
    assert read_rows(Path("rows.csv"), table.input_names, table.levels).tolist() == [[1, 0, 0]]


def test_every_listing_names_both_levels():
    model = wl.fit(read_text(format_design(("-1", "1"))))
    model.save("m.json")
    output = json.loads(run_cli("show m.json --json").stdout)["outputs"][0]
    assert [
        (entry["input"], round(entry["effect"]), entry["from"], entry["to"])
        for entry in output["effects"]
    ] == [
        ("a", 400, "-1", "1"),
        ("b", 20, "-1", "1"),
        ("c", -3, "-1", "1"),
    ]
    assert (output["largest"][1]["from"], output["largest"][1]["to"]) == (["-1"], ["1"])
    row = list(csv.DictReader(io.StringIO(run_cli("show m.json --csv").stdout)))[1]
    assert (round(float(row["effect"])), row["from"], row["to"]) == (400, "-1", "1")
    assert " ".join(run_cli("show m.json").stdout.split()).count("+400 -1 1") == 2
    assert "<td>+400</td><td>-1</td><td>1</td>" in model._repr_html_()


@pytest.mark.parametrize("levels", [(-1, 1), ("L", "H"), ("-", "+")])
def test_arrays_and_a_signed_target_keep_the_sign_of_an_effect(levels):
    bits = np.array(INPUTS)
    x = np.array(levels)[bits]
    model = wl.fit(x, 2 * bits[:, 0] - 1)
    model.save("m.json")
    effect = json.loads(run_cli("show m.json --json").stdout)["outputs"][0]["effects"][0]
    assert (effect["effect"], effect["from"]) == (2, str(levels[0]).lower())
    assert model.predict(x).tolist() == (2 * bits[:, 0] - 1).tolist()


def test_x_is_no_level_beside_a_bit_in_an_array():
    with pytest.raises(wl.InputError, match="two values"):
        wl.fit(np.array([[1], ["X"]], object), [1.5, 2.5])


def test_a_stored_mapping_is_kept_and_an_ambiguous_bit_string_is_rejected():
    wl.fit(read_text(format_design(("-1", "1")))).save("m.json")
    assert run_cli("predict m.json -", input="111\n1 1 1\n").stdout.count("1317") == 2
    assert "must be -1 or 1" in run_cli("predict m.json -", 2, input="0,0,0\n").stderr
    document = json.loads(Path("m.json").read_text())
    Path("m.json").write_text(json.dumps(document | {"levels": [["1", "-1"]] * 3}))
    assert wl.load("m.json").predict([[-1, 1, 1]]) == pytest.approx([1300])
    assert "+400 1 -1" in " ".join(run_cli("show m.json").stdout.split())
    assert "ambiguous" in run_cli("predict m.json -", 2, input="111\n").stderr
    assert "1300" in run_cli("predict m.json -", input="100\n").stdout


def test_a_number_that_is_no_level_is_not_a_bit():
    model = wl.fit(np.array([2, 8])[np.array(INPUTS)], list_outputs())
    with pytest.raises(wl.InputError, match="must be 2 or 8, not 1"):
        model.predict([[1, 8, 2]])


@pytest.mark.parametrize("labels", ["- +", "L H", "fail pass", "none severe", "neg pos"])
def test_two_labels_are_a_boolean_target(labels):
    rows = "".join(f"{a},{b},{c},{labels.split()[a & c]}\n" for a, b, c in INPUTS)
    assert read_text("a,b,c,state\n" + rows).y.tolist() == [a & c for a, _, c in INPUTS]


@pytest.mark.parametrize("marker", ["", "NA", "-", "none", "?"])
def test_rows_with_a_missing_input_are_counted_and_the_column_is_kept(marker):
    table = read_text(format_design() + f"{marker},1,1,7\n" * 3)
    assert (table.input_names, table.y.tolist()) == (("a", "b", "c"), list_outputs())
    assert "3 of 11 rows have an empty input" in table.notes[-1]
    assert "in 'a', on lines 10, 11, 12" in table.notes[-1]


def test_an_unused_column_is_named_with_the_reason():
    rows = (
        f"{index % 2},{['none', 'lz4', 'zstd'][index % 3]},lab,{index}.5\n" for index in range(12)
    )
    table = read_text("a,codec,site,y\n" + "".join(rows), "y")
    assert len(table.y) == 12
    assert table.notes == (
        "not used as inputs, for having only one value: site",
        "used as inputs that hold labels: codec; --columns (inputs=) selects others",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w,a,sick\n61,0,1\n72,1,0\n55,1,1\n", "--target"),
        ("a,ok,run\n0,1,1\n1,0,2\n1,1,3\n", "--target"),
        ("a,b,s,c\n0,0,0,0\n0,1,1,0\n1,0,1,0\n1,1,0,1\n", "--target"),
        ("s,a,b\n0,0,0\n0,0,1\n0,1,0\n1,1,1\n", "--target"),
        ("a,b,y\nx,0,1.5\n,0,2.5\nx,1,3.5\n,1,4.5\n", "line 3: 'a' has no value in 2 of 4"),
        ("a;y\n0;1.234\n1;2.500\n", "'1.234' has a decimal point, or one for thousands"),
        ("a,y\n" + "oak,1.5\nelm,2.5\n" * 3 + "oak.,3.5\n", "line 8: 'a' must be elm or oak"),
        ("a,y\n0,5%\n1,0.07\n1,6%\n", "line 3: 'y' must have the unit %"),
        ("a,b,y\n1,X,1\n0,0,0\n1,1,0\n", "line 4: the row contradicts line 2.* input 11"),
        (f"in,y\n{'X' * 30}1,1\n{'0' * 31},0\n", "line 2: .* over the limit"),
    ],
)
def test_an_ambiguous_table_is_rejected(text, message):
    with pytest.raises(wl.FormatError, match=message):
        read_text(text)


def test_units_and_code_fences_are_skipped():
    text = format_design().replace("y\n", "y\n-,-,-,-\n")
    assert read_text(f"```csv\n{text}```\n").y.tolist() == list_outputs()


def test_a_spreadsheet_error_in_a_row_is_not_a_comment():
    Path("rows.csv").write_text("0,1\n#DIV/0!,1\n")
    with pytest.raises(wl.FormatError, match="line 2: 'a' must be 0 or 1"):
        read_rows(Path("rows.csv"), ["a", "b"])


def test_a_chosen_target_is_noted():
    assert "the target is 'y'" in read_text(format_design()).notes[0]


@pytest.mark.parametrize(
    ("format_output", "separator"),
    [
        ('"{:,}"'.format, ","),
        ('"${:,.2f}"'.format, ","),
        ("{} %".format, ","),
        ("{} ms".format, ","),
        ("{:,}".format, "\t"),
        (lambda value: f"{value:,}".replace(",", "."), ";"),
        (lambda value: f"{value:,} €".replace(",", "\N{NO-BREAK SPACE}"), ";"),
    ],
)
def test_formatted_numbers_keep_their_values(format_output, separator):
    text = format_design(format_output=format_output, separator=separator)
    assert read_text(text).y.tolist() == list_outputs()


def test_three_decimal_places_are_not_thousands():
    assert read_text("a,y\n0,1.250\n1,2.500\n").y.tolist() == [1.25, 2.5]
    assert read_text("a;y\n0;1.250\n1;0.500\n").y.tolist() == [1.25, 0.5]


@pytest.mark.parametrize("header", ["0,1,2,3", "1,2,3,4", "17,45,203,y"])
def test_a_numeric_header_names_the_columns(header):
    table = read_text(format_design().replace("a,b,c,y", header))
    assert [*table.input_names, *table.output_names] == header.split(",")
    Path("rows.csv").write_text(f"{header}\n1,0,0,5\n")
    assert read_rows(Path("rows.csv"), table.input_names, table.levels).tolist() == [[1, 0, 0]]


def test_a_range_above_real_outputs_is_a_header():
    assert read_text("0,1,2\n0,0,1.5\n0,1,2.5\n1,0,3.5\n").y.tolist() == [1.5, 2.5, 3.5]


def test_a_level_is_not_mistaken_for_an_absent_target():
    with pytest.raises(wl.FormatError, match="the header lacks y"):
        read_text("a,b,z\n0,0,Y\n0,1,N\n1,1,Y\n", "y")


def test_spaces_in_a_title_and_in_cells_are_no_separators():
    header, *rows = format_design().splitlines()
    lines = [
        "Oven 2",
        f"logged at,{header}",
        *(f"May-{index} 9:30,{row}" for index, row in enumerate(rows)),
    ]
    assert read_text("\n".join(lines)).y.tolist() == list_outputs()


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,y\n0,X,1,1\n1,1,x,1\n",
        "a,b,c,,y\n0,-,1,,1\n1,1,-,,1\n",
        "a,b,c,y\nL,X,H,H\nH,H,X,H\nL,X,L,L\nH,L,X,L\nX,H,H,H\n",
        "abc,y\n0-1,1\n11-,1\n",
        "a,b,c,y\n0,X,0,0\n1,0,X,0\n",
    ],
)
def test_dont_care_inputs_are_expanded(text):
    table = read_text(text)
    assert len(table.x) == len(INPUTS)
    assert table(INPUTS).tolist() == [b if a else c for a, b, c in INPUTS]


def test_a_dont_care_output_has_no_value():
    table = read_text("a,b,y\n0,X,1\n1,0,X\n")
    assert table.x.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    np.testing.assert_array_equal(table.y, [1, 1, np.nan, 0])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_the_option(encoding):
    Path("t.csv").write_text(format_design().replace("a", "Größe"), encoding)
    with pytest.raises(wl.FormatError, match=r"encoding is not UTF-8.*--encoding"):
        wl.read_table("t.csv")
    wl.fit(wl.read_table("t.csv", encoding=encoding)).save("m.json")
    assert "1317" in run_cli(f"predict m.json t.csv --encoding {encoding}").stdout
    assert "unknown" in run_cli("predict m.json t.csv --encoding klingon", 2).stderr


def test_a_hidden_sheet_is_skipped_and_merged_cells_are_filled():
    workbook = pytest.importorskip("openpyxl").Workbook()
    workbook.active.append(["draft"])
    workbook.active.sheet_state = "hidden"
    sheet = workbook.create_sheet("runs")
    sheet.append(["Oven"])
    sheet.append(["a", "b", "c", "y"])
    for row, value in zip(INPUTS, list_outputs(), strict=True):
        sheet.append([*row, value])
    for cell_range in ("A1:D1", "A3:A6", "A7:A10", "B3:B4"):
        sheet.merge_cells(cell_range)
    workbook.active = 1
    workbook.save("t.xlsx")
    table = wl.read_table("t.xlsx")
    assert table(INPUTS).tolist() == list_outputs()
