"""A file as people save it gives the same table as a clean one, or names the cause."""

import datetime
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pytest
from reading_help import design, load, notes, question_about, refused

import poolboost as pb
from poolboost.data import limits
from poolboost.reading.reader import read_covariates

CLEAN = "pool,result,age,site\n1,1,20.5,Zürich\n1,1,31,Zürich\n2,0,44.25,Año\n2,0,,Año\n"
POOLS = {"pools": ["pool result"]}
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def assert_clean(dataset):
    assert design(dataset) == "01+ 23-"
    assert dataset.X["age"].fillna(-1).tolist() == [20.5, 31, 44.25, -1]
    assert dataset.X["site"].tolist() == ["Zürich", "Zürich", "Año", "Año"]


def workbook(path, merge=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
    book.save(path)
    return path


FORMS = {
    "row names": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Weekly report, by site; draft\nResult,final\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n,,,\n  \n2", 1) + ",,,\n",
    "empty columns": "".join(f",{a},,{b},{c},{d},\n" for a, b, c, d in ROWS),
    "case and spaces": CLEAN.replace("pool,result", " POOL ,Result\u00a0").replace(",A", ", A"),
    "quoted": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "separator after data rows only": CLEAN.replace("\n", ",\n").replace("site,", "site"),
    "joined exports": CLEAN.replace("\n2", "\npool,result,age,site\n2", 1),
    "totals": CLEAN + "Total,1,95.75,\n",
    "subtotals": CLEAN.replace("\n2", "\nPool 1 total,1,51.5,\n2", 1),
    "footnote": CLEAN + "\nExported on Monday\n",
    "the same column twice": "".join(",".join([*row, row[2]]) + "\n" for row in ROWS),
    **{blank: CLEAN.replace(",,", f",{blank},") for blank in ["NA", "N/A", "-", "#N/A", "nan"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(save, form):
    assert_clean(load(save(FORMS[form].encode()), ["age", "site"], **POOLS))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(save, encoding):
    quoted_header = CLEAN.replace("pool", '"pool"')
    assert_clean(load(save(quoted_header.encode(encoding)), ["age", "site"], **POOLS))


@pytest.mark.parametrize(("word", "encoding"), [("≥65", "utf-8"), ("€", "utf-8"), ("ñ", "cp1252")])
def test_a_column_of_symbols_is_not_taken_for_noise(save, word, encoding):
    path = save("r,x" + f" / 1,{word}" * 200, encoding=encoding)
    assert list(load(path, ["x"], result="r").X["x"].cat.categories) == [word]


def test_typed_forms(save, tmp_path):
    frame = pd.read_csv(save(CLEAN))
    frame.to_parquet(tmp_path / "lab.parquet")
    frame.to_excel(tmp_path / "lab.xlsx", index=False, startrow=2, startcol=1)
    for source in [
        frame,
        frame.astype(object),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"pool": "category", "site": "category", "result": bool}),
        frame.set_index("pool"),
        pl.from_pandas(frame),
        pl.from_pandas(frame).with_columns(pl.col("site").cast(pl.Categorical)),
        pl.from_pandas(frame, nan_to_null=False),
        tmp_path / "lab.parquet",
        tmp_path / "lab.xlsx",
    ]:
        assert_clean(load(source, ["age", "site"], **POOLS))


def test_long_integer_keys_are_not_rounded():
    frame = pl.DataFrame(
        {"pool": [2**60, 2**60 + 1, 2**60, 2**60 + 1, None], "result": [1] * 4 + [None]}
    )
    assert design(load(frame, **POOLS)) == "02+ 13+"


def test_read_keeps_a_frames_index_and_warns_of_rows_left_out():
    frame = pd.DataFrame({"n": [3, 0, 2], "r": [1, None, 0], "x": [1, 2, 3]}, index=list("abc"))
    with pytest.warns(pb.DataWarning, match="1 row of size 0"):
        X, tests = pb.read(frame, "x", size="n", result="r", sensitivity=1, specificity=1)
    assert X["x"].to_dict() == {"a": 1, "c": 3}
    assert tests.sizes.tolist() == [3, 2]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(save, tmp_path):
    rows = [["Title"], [], ["r", "x"], [1, 5], [], ["maybe", 6]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    for path in [save(text), workbook(tmp_path / "lab.xlsx", Data=rows)]:
        refused("row 6, column 'r'", "'maybe'", source=path, result="r")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("pool,result", "no rows of data"),
        ("1,1 / 1,1", "no header"),
        ("pool,reslt / 1,1", "Did you mean 'reslt'?"),
        ("pool,result,result / 1,1,0", "2 different columns called 'result'"),
        ("pool,age,result / 1,20,1 / 1,20,1,1", "row 3 has 4 cells"),
        ("name,pool,result,note / A,1,1, / B, 2,1,1, / C,1,1,", "row 3 has 5 cells"),
        ("x,pool,result" + " / 5,1,1" * 20 + " / 1,1 / 5,1,1", "row 22 has 2 cells"),
        ("pool,result,x,y / 1,1,a,5 / 1,1,6 / 2,0,7 / 2,0,b,8", "row 3 has 3 cells"),
        ("pool,result,x / 1,1,5 / 2,0", "cut off"),
        ("pool,result,x / 1,1,5 / 2", "cut off"),
        ('pool,result,x / 1,1,"a / 2,0,b / 3,0,c', "row 2: a quotation mark"),
        ('pool,result,x / 1,1,a / 1,1," / 2,0," / 3,0,c', "row 3: a quotation mark"),
        ('pool,result,x / 1,1,"a' + " / 2,0,b" * 30_000, "row 2: a quotation mark"),
        ("pool,result / 1.23457E+11,0 / 1.23457E+11,0", "rounded as a number"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a table"),
        (b"\xd0\xcf\x11\xe0\0\0", "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"PAR1\0 cut short", "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_damaged_files_name_the_cause(save, text, cause):
    refused(cause, source=save(text), **POOLS)


def test_a_line_break_inside_a_cell_is_kept(save):
    path = save('r,address,x / 1,"12 Elm St, Apt 4, Ames,\nIowa",5 / 0,b,6')
    assert load(path, ["x"], result="r").X["x"].tolist() == [5, 6]


def test_habitually_short_rows_are_read_and_counted(save):
    dataset = load(save("pool,result / 1,1 / 1 / 2,0 / 2 / 2"), **POOLS)
    assert design(dataset) == "01+ 234-"
    assert "3 rows (3, 5 and 6) had fewer cells" in notes(dataset)


@pytest.mark.parametrize("n_full", [2, 2000])
def test_short_rows_are_read_whatever_their_share(save, n_full):
    path = save("r,note / 1 / 0" + " / 0,ok" * n_full)
    assert load(path, result="r").tests.n_tests == n_full + 2


def test_a_header_with_a_blank_first_cell_is_found_without_names(save):
    assert read_covariates(save(",barcode / 0,B0 / 1,B1")).table.headers == ["", "barcode"]


def test_a_blank_in_a_single_column_keeps_its_row(save):
    assert design(load(save('r / 1 / "" / 0'), result="r")) == "0+ 2-"
    assert design(load(save("r\n1\n\n0"), result="r")) == "0+ 2-"


def test_total_as_an_ordinary_value_is_data(save):
    dataset = load(save("assay,r / Total,1 / IgM,0 / Total,0"), result="r")
    assert design(dataset) == "0+ 1- 2-"


def test_a_row_of_totals_without_a_label_is_refused(save):
    refused(
        "row 14", "totals", source=save("n,r" + " / 5,0" * 12 + " / 60,0"), size="n", result="r"
    )


def test_sheets(tmp_path):
    cover, other = [["About this file"]], [["pool", "result"], [1, 0]]
    path = workbook(tmp_path / "one.xlsx", Cover=cover, Data=ROWS)
    assert_clean(load(path, ["age", "site"], **POOLS))
    path = workbook(tmp_path / "two.xlsx", Cover=cover, May=ROWS, June=other)
    refused("'May' and 'June'", "sheet='June'", source=path, **POOLS)
    assert design(load(path, sheet="june", **POOLS)) == "0-"
    refused("Did you mean 'June'?", source=path, sheet="Jun", **POOLS)


def test_workbook_cells_of_mixed_types(tmp_path):
    rows = [
        ["pool", "result", "x", "day"],
        [7, True, 1.234, datetime.datetime(2019, 5, 4, 13, 30)],
        ["7", "pos", "2,5", "2019-05-05"],
        ["007", 0, 3, datetime.date(2019, 5, 6)],
    ]
    dataset = load(workbook(tmp_path / "lab.xlsx", Data=rows), ["x", "day"], **POOLS)
    assert design(dataset) == "01+ 2-"
    assert dataset.X["x"].tolist() == [1.234, 2.5, 3]
    assert dataset.X["day"].dt.day.tolist() == [4, 5, 6]


def test_a_workbooks_error_cell_is_not_a_blank(tmp_path):
    path = workbook(tmp_path / "lab.xlsx", Data=[["r"], [1], ["#REF!"]])
    refused("row 3", "#REF!", source=path, result="r")


def test_merged_cells_cover_their_rows(tmp_path):
    path = workbook(tmp_path / "lab.xlsx", ["A2:A3", "B2:B3", "A4:A5", "D4:D5"], Data=ROWS)
    assert_clean(load(path, ["age", "site"], **POOLS))
    refused("merged across rows", source=path, result="result")


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_FILE_BYTES", 50, "bytes"),
        ("MAX_ROWS", 3, "rows"),
        ("MAX_COLUMNS", 3, "columns"),
        ("MAX_CELLS", 16, "cells"),
    ],
)
def test_limits(save, monkeypatch, limit, value, unit):
    monkeypatch.setattr(limits, limit, value)
    refused(f"more than {value} {unit}", source=save(CLEAN), **POOLS)


def test_limits_of_packed_files(save, tmp_path, monkeypatch):
    path = workbook(tmp_path / "lab.xlsx", Data=ROWS)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "stray.xlsx")
    refused("column 16,384 and row 1,048,576", source=tmp_path / "stray.xlsx", **POOLS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(1_000_000))
    pd.read_csv(save(CLEAN)).to_parquet(tmp_path / "lab.parquet")
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 500_000)
    monkeypatch.setattr(limits, "MAX_PARQUET_BYTES", 10)
    refused("when unpacked", source=path, **POOLS)
    refused("when unpacked", source=tmp_path / "lab.parquet", **POOLS)


def test_a_joined_workbook_keeps_its_merged_cells_and_has_no_sheet_setting(save, tmp_path):
    vials, rows = save("vial / a / b"), [["vial", "r"], ["a", 1], ["b", None]]
    join = workbook(tmp_path / "pcr.xlsx", ["B2:B3"], Data=rows), "vial"
    refused("pcr.xlsx", "merged across rows", source=vials, join=join, result="r")
    join = workbook(tmp_path / "pcr.xlsx", May=rows, June=rows), "vial"
    answers = question_about(vials, join=join, result="r").answers
    assert [answer.settings for answer in answers] == [{}, {"accept": "sheet"}]
