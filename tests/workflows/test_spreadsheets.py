"""Tables as Excel sees them."""

import codecs
import csv
import datetime
import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolboost.formula_guard import guarded, unguarded
from poolboost.report.spreadsheets import csv_text, table_file, workbook

AWKWARD = st.text("=+-@;'\"\t\n, a1", max_size=8)


def sheets(content):
    return openpyxl.load_workbook(io.BytesIO(content))


def test_a_workbook_has_real_dates_full_numbers_and_text_as_text():
    texts = ["=1+1", "007", "{=A1}", "https://example.org/" + "a" * 20]
    frame = pd.DataFrame(
        {
            "=id": texts,
            "day": pd.to_datetime(["2024-06-01", None, "2024-06-03", "1850-01-01"]),
            "risk": [0.0123456789, np.nan, 1e-9, np.inf],
            "pool": pd.array([1, None, 3, 12345678901234567], "Int64"),
        }
    )
    sheet = sheets(workbook({"Risks": frame}))["Risks"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=id", *texts]
    ]
    assert sheet["A5"].hyperlink is None
    assert list(sheet.values)[1][1:] == (datetime.datetime(2024, 6, 1), 0.0123456789, 1)
    assert list(sheet.values)[2][1:] == (None, None, None)
    assert list(sheet.values)[4][1:] == ("1850-01-01 00:00:00", "inf", "12345678901234567")
    assert sheet["B2"].number_format == "yyyy-mm-dd"
    assert sheet["C2"].number_format == "[=0]0;[<0.000001]0.0E+00;0.000000"
    assert sheet.column_dimensions["A"].width > len(texts[-1])


def test_any_names_make_distinct_sheets():
    names = ["a/b", "A:B", "", "x" * 40, "x" * 41]
    assert len(sheets(workbook(dict.fromkeys(names, pd.DataFrame({"n": [1]})))).sheetnames) == 5


def test_csv_is_marked_as_utf8_only_where_excel_would_misread_it():
    def written(text):
        return table_file(Path("a.csv"), {"": pd.DataFrame({"id": [text]})})

    assert written("Zoe") == b"id\nZoe\n"
    assert written("Zoë") == codecs.BOM_UTF8 + "id\nZoë\n".encode()


@given(AWKWARD, st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_the_list_separator(text, separator):
    written = csv_text(pd.DataFrame({"row": [2], "id": ["x" + text], "note": [text]}))
    for row in csv.reader(io.StringIO(written), delimiter=separator):
        assert not [cell for cell in row if re.match(r"\s*([=@]|[+-].*[a=])", cell)]


@given(AWKWARD)
def test_the_guard_comes_off_exactly(text):
    assert unguarded(guarded(text)) == text


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_what_is_written_reads_back(command, name):
    rows = ["Zoë,+ve", "-A1,-ve", "=B;=C,-ve", "007,+ve"]
    Path("lab.csv").write_text("\n".join(["id,status", *rows]), "utf-8")
    reading = "--id id --result status --se 0.9 --sp 0.9 --risk 0.1 --json"
    first = command(f"decode lab.csv {reading} --keep status --out {name}").stdout
    assert command(f"decode {name} {reading} --keep status").stdout == first


def test_the_workbook_holds_every_table_of_a_job(command):
    command("glm T --covariates zone --test-terms --quick --out fit --workbook all.xlsx")
    found = pd.read_excel("all.xlsx", sheet_name=None, engine="openpyxl")
    assert {"Coefficients", "Term tests", "Predictions", "About"} <= set(found)
    pd.testing.assert_frame_equal(found["Predictions"], pd.read_csv("fit/predictions.csv"))
