"""Other programs' formats, and cells that a spreadsheet or Arrow stores in its own way."""

import bz2
import datetime
import gzip
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata
import xlsxwriter
from reading_help import design, load, notes, prevalence_of, refused

from poolboost.data import limits
from poolboost.reading.formats.sources import sheet_names
from poolboost.report.spreadsheets import table_file

DAY = datetime.date(2019, 5, 13)
FRAME = pd.DataFrame({"r": [1.0, 0.0], "site": ["Zürich", "b"], "day": [DAY, None]})


@pytest.mark.parametrize("suffix", ["rds", "dta", "xls"])
def test_the_same_tubes_in_each_format(cases, tmp_path, monkeypatch, suffix):
    options = {"size": "ntested", "result": "positive", "sensitivity": 1, "specificity": 1}
    path = cases / f"tubes.{suffix}"
    assert prevalence_of(load(path, **options).tests) == pytest.approx(0.0091163, abs=1e-7)
    (tmp_path / path.name).write_bytes(path.read_bytes()[:150])
    refused("cannot be opened", source=tmp_path / path.name, **options)
    monkeypatch.setattr(limits, "MAX_ROWS", 11)
    refused("more than 11 rows", source=path, **options)


@pytest.mark.parametrize("form", ["dta", "xport", "sav"])
def test_statistical_packages(tmp_path, form):
    getattr(pyreadstat, f"write_{form}")(FRAME, tmp_path / "lab")
    dataset = load(tmp_path / "lab", ["site", "day"], result="r")
    assert design(dataset) == "0+ 1-"
    assert dataset.X.loc[1].tolist() == ["Zürich", pd.Timestamp(DAY)]


def test_value_labels(tmp_path):
    frame = pd.DataFrame({"r": [2, 1, 1], "age": [30, 40, 999]})
    labels = {"r": {1: "Negative", 2: "Positive"}, "age": {999: "refused"}}
    frame.to_stata(tmp_path / "lab.dta", value_labels=labels)
    refused(
        "'refused' is not a number", source=tmp_path / "lab.dta", covariates=["age"], result="r"
    )
    dataset = load(tmp_path / "lab.dta", ["age"], result="r", blank="refused")
    assert (design(dataset), dataset.X["age"].sum()) == ("0+ 1- 2-", 70)


def r_object(value, *classes, **attributes):
    converter = rdata.conversion.ConverterFromPythonToR()
    made = converter.convert_to_r_object(value)
    if classes:
        about = {"class": np.array(classes), **attributes}
        made.attributes = converter.convert_to_r_attributes(about)
        made.info.attributes = made.info.object = True
    return made


def test_a_tibble_with_dates_factors_and_blanks(tmp_path):
    names = np.array(["r", "day", "time", "site"])
    tibble = r_object([], "tbl_df", "tbl", "data.frame", names=names)
    tibble.value = [
        r_object(np.ma.array([True, False], mask=[False, True])),
        r_object(np.array([18029.0, np.nan]), "Date"),
        r_object(np.array([18030.1, 0]) * 86400, "POSIXct", "POSIXt", tzone="America/Chicago"),
        r_object(pd.Categorical(["b", None], ["c", "b"])),
    ]
    whole = rdata.conversion.convert_python_to_r_data(None)
    whole.object = tibble
    rdata.unparser.unparse_file(tmp_path / "lab.rds", whole)
    dataset = load(tmp_path / "lab.rds", ["day", "time", "site"], result="r")
    assert design(dataset) == "0+"
    assert dataset.X.loc[1].tolist() == [pd.Timestamp(DAY), pd.Timestamp(DAY), "b"]
    assert dataset.X.loc[2].isna().tolist() == [True, False, True]


def test_a_workspace_of_several_objects(tmp_path):
    path, tubes = tmp_path / "lab.rda", FRAME[["r"]]
    matrix = np.array([[1.0, 2, 1, 1, 2], [0, 1, 1, 2, -9]])
    rdata.write_rda(
        path, {"note": "x", "may": tubes, "june": tubes[1:], "Z": matrix}, compression="xz"
    )
    assert sheet_names(path) == ["may", "june", "Z"]
    refused("'may' and 'june'", source=path, result="r")
    assert design(load(path, result="r", sheet="june")) == "0-"
    assert design(load(None, tests=path, tests_sheet="Z")) == "01+ 1-"


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_compressed_text(save, monkeypatch, library):
    packed = library.compress(b"r\n1\n" + b"0\n" * 500)
    assert load(save(packed), result="r").tests.n_tests == 501
    refused("damaged", source=save(packed[:-9]), result="r")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 500)
    refused("bytes when unpacked", source=save(packed), result="r")


def ods(path, *rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "calcext")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def cell(text, more=""):
    shown = f"<text:p>{text}</text:p>"
    return f'<table:table-cell office:value-type="string" {more}>{shown}</table:table-cell>'


def test_open_document_sheets(tmp_path):
    path, header = tmp_path / "lab.ods", cell("pool") + cell("pr")
    merged = cell("A", 'table:number-rows-spanned="2"') + cell("pos")
    ods(path, header, merged, "<table:covered-table-cell/>" + cell("pos"))
    assert design(load(path, pools=["pool pr"])) == "01+"
    failed = cell("Err:502", 'office:string-value="" calcext:value-type="error"')
    refused("formula that failed", source=ods(path, header, cell("A") + failed), result="pr")
    formula = '<table:table-cell table:formula="of:=1"/>'
    refused("never calculated", source=ods(path, header, cell("A") + formula), result="pr")
    far = cell("x", 'table:number-columns-repeated="90000000"')
    refused("past the limit", source=ods(path, header, far), result="pr")


@pytest.mark.parametrize(("form", "prefix"), [("000000", ""), ('"S"000000', "S")])
def test_identifiers_keep_the_zeros_that_their_number_format_shows(tmp_path, form, prefix):
    ids = [f"{prefix}000123", f"{prefix}004501"]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": form})
        sheet.write_column("A1", ["id", 123, 4501], style)
        sheet.write_column("B1", ["r", 1, 0])
    number = '<table:table-cell office:value-type="float" office:value="{}"><text:p>{}</text:p>'
    rows = [f"{number.format(int(one[-4:]), one)}</table:table-cell>{cell('pos')}" for one in ids]
    for path in (tmp_path / "a.xlsx", ods(tmp_path / "a.ods", cell("id") + cell("r"), *rows)):
        assert load(path, result="r", id="id").labels["id"].tolist() == ids


def test_formulas_that_were_never_calculated(cases, tmp_path):
    path = cases / "uncalculated_formulas.xlsx"
    refused("column 'virus'", "never calculated", source=path, size="count", result="virus")
    book = openpyxl.Workbook()
    for row in [["r", "x"], [1, 5], [0, "=1+1"]]:
        book.active.append(row)
    book.save(path := tmp_path / "lab.xlsx")
    refused("row 3, column 'x'", "never calculated", source=path, covariates=["x"], result="r")
    assert design(load(path, result="r")) == "0+ 1-"
    book.active["B3"] = 6
    book.active.append(["Total", "=SUM(B2:B3)"])
    book.save(path)
    assert load(path, ["x"], result="r").X["x"].tolist() == [5, 6]
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "r")
        sheet.write_formula("A2", "=1", value=1)
        sheet.write_formula("A3", "=0", value=0)
    assert design(load(path, result="r")) == "0+ 1-"


@pytest.mark.parametrize("error", ["#CALC!", "#BEZUG!", "Err:502", "#¿NOMBRE?", "#NV", "#ЗНАЧ!"])
def test_error_values_in_any_language(save, error):
    path = save(f"pool,pr / #1,0 / {error},0")
    refused("row 3", "formula that failed", source=path, pools=["pool pr"])
    refused("row 3", "formula that failed", source=path, result="pr", where="pool=#1")


def test_a_panic_in_calamine_is_a_message(cases, monkeypatch):
    class PanicException(BaseException):
        @classmethod
        def from_filelike(cls, _):
            raise cls("index out of bounds")

    monkeypatch.setattr("python_calamine.CalamineWorkbook", PanicException)
    refused("damaged", source=cases / "tubes.xls", result="positive")


def test_rows_of_units(cases, save):
    dataset = load(cases / "units_row.csv", result="virus")
    assert (dataset.tests.n_tests, notes(dataset)) == (20, "Skipped 1 row holding units: 2.")
    assert design(load(save("age,r / (years),+/- / 30,+ / 41,-"), ["age"], result="r")) == "0+ 1-"
    assert (
        design(load(save("a,b / -,- / +,+"), result=["a", "b"], dash="negative")) == "0- 1+ 0- 1+"
    )


def test_commas_and_line_breaks_in_one_cell(cases, save):
    assert load(cases / "quoted_address.csv", result="r").tests.n_tests == 10
    path = save('s,n,r / a,"1 High St, Flat 2\nEast, Side, Town\nAmes, Iowa",0 / b,,1')
    assert design(load(path, result="r")) == "0- 1+"


def test_a_stated_encoding(save):
    path = save("r,x / 1,Москва", encoding="cp1251")
    assert load(path, ["x"], result="r", encoding="cp1251").X["x"].tolist() == ["Москва"]
    refused("nor text in utf-8", source=path, result="r", encoding="utf-8")
    refused("no encoding", source=path, result="r", encoding="russian")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([Decimal("1.234"), None]), 1.234),
        (pa.array([Decimal(12), None]), 12),
        (pa.array(["Zürich".encode(), None]), "Zürich"),
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array(["a", None]).dictionary_encode(null_encoding="encode"), "a"),
        (pa.array([DAY, None]).dictionary_encode(), pd.Timestamp(DAY)),
        (pa.array([DAY, datetime.date.max]), pd.Timestamp(DAY)),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types(tmp_path, column, expected):
    table = pa.table({"r": [1, 0], "x": column})
    sources = [table, table.to_pandas(types_mapper=pd.ArrowDtype)]
    if not getattr(column, "dictionary", pa.array([])).null_count:
        pq.write_table(table, tmp_path / "lab.parquet")
        sources.append(tmp_path / "lab.parquet")
    for source in sources:
        found = load(source, ["x"], result="r", blank="9999-12-31").X["x"]
        assert found.dropna().tolist() == [expected]


def test_far_dates():
    table = pa.table({"r": [1, 0], "x": pa.array([18029, 2**31 - 1], pa.date32())})
    refused("row 1", "1800 to 2200", source=table, covariates=["x"], result="r")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_what_poolboost_writes_is_read_back(tmp_path, name):
    frame = pd.DataFrame({"=id": ["=1+1", "é;@x"], "r": ["+ve", "-ve"]})
    (tmp_path / name).write_bytes(table_file(tmp_path / name, {"Rows": frame}))
    dataset = load(tmp_path / name, result="r", id="=id")
    assert (design(dataset), dataset.labels["=id"].tolist()) == ("0+ 1-", ["=1+1", "é;@x"])
