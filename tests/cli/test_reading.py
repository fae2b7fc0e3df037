"""Files as people save them give the clean file's table, or a message that names the cause."""

import csv
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
import workbench_models as wm
from workbench.cli import table_files
from workbench.cli.loss_files import read_costs
from workbench.cli.outputs import write_decisions
from workbench.cli.rows import describe_columns, read_new_rows, read_training_rows
from workbench.cli.table_files import Dialect
from workbench.parallel.progress import ProgressDisplay

CLEAN = "id,x,kind,y\n007,1.5,café,No\nNA,-2,bar,Yes\n12345678901234567891,1200,café,No\n"
EXPECTED = {"x": [1.5, -2, 1200], "kind": ["café", "bar", "café"], "y": ["No", "Yes", "No"]}
LEVELS = {"x": None, "kind": ["bar", "café"]}
LOSS = "action,Yes,No\ntreat,0,1.5\nwait,10,-1\n"
COSTS = {"treat": {"No": 1.5, "Yes": 0}, "wait": {"No": -1, "Yes": 10}}

HARMLESS = {
    "as it is": lambda text: text,
    "semicolons and a byte-order mark": lambda text: "\ufeff" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "Windows lines": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n  \n"),
    "a spreadsheet's title": lambda text: "Export of 3 May,,,\n,,,\n" + text,
    "a bare title": lambda text: "My export\n" + text,
    "a blank first line": lambda text: "\n" + text.replace(",", ";"),
    "pipes": lambda text: text.replace(",", "|").replace("id|", "clinic_visit_id|"),
    "a comma in a header": lambda text: text.replace(",", ";").replace("id;", "id, old;"),
    "a semicolon in a header": lambda text: text.replace("id,", "id; old,"),
    "spaces": lambda text: text.replace(",", " , "),
    "a header in capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "an empty last column": lambda text: text.replace("\n", ",\n"),
    "no-break spaces": lambda text: text.replace(",", ",\N{NO-BREAK SPACE}"),
    "separate accents": lambda text: text.replace("é", "e\u0301", 1),
    "a typographic minus": lambda text: text.replace("-", "−"),
}


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def read_training(path, formula="y ~ x + kind", **options):
    return read_training_rows(path, Dialect(**options), [wm.logistic(formula)])


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_harmless_changes_give_the_clean_result(file, change):
    path = file(change(CLEAN))
    assert read_training(path).to_dict("list") == EXPECTED
    assert read_new_rows(path, Dialect(), LEVELS)[1].to_dict("list") == {
        n: EXPECTED[n] for n in LEVELS
    }
    assert read_costs(file(change(LOSS)), Dialect(), ["No", "Yes"]) == COSTS


@pytest.mark.parametrize(
    ("text", "cause", "cure"),
    [
        ("My export\n" + CLEAN.replace(",", ";"), "title.*--skip-rows", {"skip_rows": 1}),
        (
            CLEAN.replace(",", ";").replace("1.5", "1,5"),
            r"'1,5'.*\(2\).*--decimal",
            {"decimal": ","},
        ),
        (CLEAN.replace("1200", '"1,200"'), "'1,200'.*--thousands ,", {"thousands": ","}),
        (CLEAN.replace("1200", "1\u202f200"), "--thousands", {"thousands": " "}),
        (CLEAN.replace("1200", "about 1200"), r"'x'.*'about 1200'.*\(4\).*C\(x\)", None),
        (CLEAN.replace("bar", "CAFÉ"), "'café', and in row 3 also 'CAFÉ'", None),
        (CLEAN.replace("NA,", ""), "Row 3 has fewer values", None),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has more values", None),
        (CLEAN.replace("bar", '"bar'), "unclosed quote", None),
        (CLEAN + "Total,1199.5,,\n", "Row 5.*totals", None),
        (CLEAN.replace("id", "X ").replace(",x,", ",X,"), "several columns named 'x'", None),
        ("id,x,kind,y\n", "no rows", None),
        ("", "empty", None),
    ],
)
def test_ambiguous_files_are_refused_and_the_named_option_reads_them(file, text, cause, cure):
    with pytest.raises(wb.WorkbenchError, match=f"data.csv.*{cause}"):
        read_training(file(text))
    if cure:
        assert read_training(file(text), **cure).to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(file, encoding):
    path = file(CLEAN, encoding=encoding)
    with pytest.raises(wb.WorkbenchError, match="--encoding"):
        read_training(path)
    assert read_training(path, encoding=encoding).to_dict("list") == EXPECTED


def test_spaces_may_separate_the_cells_of_a_csv_file(file):
    path = file("glu bmi\n1 5\n2 6\n")
    assert list(read_new_rows(path, Dialect(), {"glu": None})[1].glu) == [1, 2]


def test_a_single_column_needs_no_separator(file):
    assert list(read_new_rows(file("glu\n1\n2\n"), Dialect(), {"glu": None})[1].glu) == [1, 2]


def test_a_point_that_may_mark_thousands_is_never_read_in_silence(file, capsys):
    def pay(other, separator=";", **options):
        path = file(f"pay;other\n10.100;{other}\n950;1\n".replace(";", separator))
        return list(read_new_rows(path, Dialect(**options), {"pay": None})[1].pay)

    with pytest.raises(wb.WorkbenchError, match=r"'10.100' in row 2.*marks thousands"):
        pay("0,5")
    assert pay("0,5", decimal=",", thousands=".") == [10100, 950]
    assert pay("0.5") == pay("2", ",") == pay("0,5", thousands=",") == [10.1, 950]
    assert not capsys.readouterr().err
    assert pay("2") == [10.1, 950] and "marks thousands" in capsys.readouterr().err


def test_the_first_visible_sheet_is_read_and_named(tmp_path, capsys):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame(EXPECTED).head(2).to_excel(book, sheet_name="old")
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="current")
        book.sheets["old"].sheet_state, book.book.active = "hidden", 1
    assert read_training(tmp_path / "a.xlsx").to_dict("list") == EXPECTED
    assert "sheet 'current'" in capsys.readouterr().err
    assert len(read_training(tmp_path / "a.xlsx", sheet="Old")) == 2
    with pytest.raises(wb.WorkbenchError, match="'old', 'current'"):
        read_training(tmp_path / "a.xlsx", sheet="new")


def test_parquet_decimals_are_numbers(tmp_path):
    frame = pd.DataFrame(EXPECTED).assign(x=[Decimal(str(x)) for x in EXPECTED["x"]])
    frame.to_parquet(path := tmp_path / "a.parquet")
    for read in (read_training(path), read_new_rows(path, Dialect(), LEVELS)[1]):
        assert read.x.dtype == float and list(read.x) == EXPECTED["x"]


def test_times_are_kept_for_forecasts(file):
    path, formulas = (
        file("Month,day,x,y\n10,2024-03-01,1,2\n9,2024-02-01,2,3\n"),
        [wm.linear("y ~ x")],
    )
    named = read_training_rows(path, Dialect(), formulas, times=["month"])
    assert list(named["month"]) == [10, 9]
    assert list(read_training_rows(path, Dialect(), formulas, times=None)) == ["day", *"xy"]


def test_workbooks_and_parquet_give_the_same_table(tmp_path):
    frame = pd.DataFrame({"id": ["007", "NA", "1"], **EXPECTED})
    frame.set_index("id").to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.XLSX", engine="openpyxl") as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="first")
        frame.to_excel(book, sheet_name="rows", startrow=2, startcol=1, index=False)
        book.sheets["rows"]["A1"] = "A title"
    for name in ("a.parquet", "a.XLSX"):
        assert read_training(tmp_path / name, sheet="rows", decimal=",").to_dict("list") == EXPECTED
        typed = read_new_rows(tmp_path / name, Dialect(sheet="rows"), LEVELS)[0]
        assert list(typed["id"]) == ["007", "NA", "1"]
    with pytest.raises(wb.WorkbenchError, match="--sheet"):
        read_training(tmp_path / "a.XLSX")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.docx"])
def test_a_file_that_is_not_what_its_name_says(file, name):
    with pytest.raises(wb.WorkbenchError, match=name):
        read_training(file(CLEAN, name))


def test_marks_of_missing_values(file, tmp_path):
    path = file("x,kind,y\nn/a,NA,0\n2,EU,1\n-999.0,?,1\n")
    frame = read_training(path)
    assert frame.x.isna().tolist() == [True, False, False] and frame.kind.notna().all()
    assert "'NA' (1 row) is a label" in " ".join(describe_columns(frame))
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (path, tmp_path / "a.parquet"):
        marked = read_training(source, na_values=["-999", "NA", "?"])
        assert marked.dropna(subset=["x", "kind"], how="all").kind.tolist() == ["EU"]


def test_groups_and_declared_factors_keep_their_spelling(file):
    path = file("ID,code,g,y\n1,1.1,01,0\n2,1.10,1,1\n")
    frame = read_training(path, "y ~ C(code) + (1 | g)")
    assert frame.to_dict("list") == {"code": ["1.1", "1.10"], "g": ["01", "1"], "y": [0, 1]}
    assert list(read_training(path, "y ~ . - id")) == ["code", "g", "y"]


def test_new_labels_match_known_ones_unless_that_is_ambiguous(file):
    path = file("x,kind\n1, BAR\n2,Aa\n3,aA\n")
    levels = {"kind": ["bar", "AA", "Aa", "aa"]}
    assert list(read_new_rows(path, Dialect(), levels)[1].kind) == ["bar", "Aa", "aA"]
    assert read_new_rows(path, Dialect(exact_labels=True), levels)[1].kind.iloc[0] == "BAR"


def test_limits_are_checked_before_reading(file, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = "y"
    book.save(tmp_path / "small.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "small.xlsx") as small,
        zipfile.ZipFile(tmp_path / "far.xlsx", "w") as far,
    ):
        for name in small.namelist():
            far.writestr(name, small.read(name).replace(b'"A1:A1"', b'"A1:XFD1048576"'))
    with pytest.raises(wb.WorkbenchError, match=r"XFD1048576.*limit"):
        read_training(tmp_path / "far.xlsx")
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(table_files, "MOST_CELLS", 8)
    monkeypatch.setattr(table_files, "MOST_TEXT_BYTES", 8)
    for path in (tmp_path / "a.parquet", file(CLEAN)):
        with pytest.raises(wb.WorkbenchError, match="past the limit"):
            read_training(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("action,Yes\ntreat,0\n", "no column for the class 'No'"),
        (LOSS.replace("No", "Nope"), "'Nope' is no class"),
        (LOSS.replace("No", "YES"), "two columns for the class 'Yes'"),
        (LOSS.replace("wait", "Treat"), "Row 3 repeats the action"),
        (LOSS.replace("10", ""), "'Yes' has no cost in row 3"),
        (LOSS.replace("10", "ten"), "'ten'"),
        (LOSS.replace("action", "outcome"), "header action,No,Yes"),
    ],
)
def test_bad_loss_files(file, text, cause):
    with pytest.raises(wb.WorkbenchError, match=f"loss.csv.*{cause}"):
        read_costs(file(text, "loss.csv"), Dialect(), ["No", "Yes"])


def test_a_loss_file_names_coded_classes_and_may_have_remarks(file):
    path = file("action,1.0,why,0\ngo,2,it is urgent,3\n")
    assert read_costs(path, Dialect(), [0, 1]) == {"go": {0: 3, 1: 2}}


def write_and_read(folder, typed, decisions, **options):
    write_decisions(folder / "out.csv", [typed], [decisions], Dialect(**options), ProgressDisplay())
    with (folder / "out.csv").open(newline="", encoding="utf-8") as out:
        return list(csv.reader(out, delimiter=";" if options else ","))


def test_output_keeps_cells_as_typed_and_runs_no_formula(tmp_path):
    kept = ["007", "NA", "12345678901234567891", "-5", "-1,5", "+3", "-1e-3", "a\nb", ""]
    risky = ["=1+1", "@SUM(A1)", "-2+3", "+A1", " =1", "\t1x"]
    typed = pd.DataFrame({"=id": kept + risky, "Action": "old"})
    decisions = pd.DataFrame({"action": "=go", "margin": -0.25}, typed.index)
    header, *rows = write_and_read(tmp_path, typed, decisions)
    assert header == ["'=id", "Action", "decided_action", "decided_margin"]
    assert [row[0] for row in rows] == kept + [f"'{cell}" for cell in risky]
    assert rows[0][1:] == ["old", "'=go", "-0.25"]
    assert write_and_read(tmp_path, typed, decisions, decimal=",")[1][-1] == "-0,25"


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_numbers_keep_every_digit_on_the_way_out_and_in(tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("numbers")
    write_and_read(folder, pd.DataFrame({"id": ["a"] * len(values)}), pd.DataFrame({"x": values}))
    assert np.array_equal(read_new_rows(folder / "out.csv", Dialect(), {"x": None})[1].x, values)
