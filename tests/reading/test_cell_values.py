"""Numbers, dates, categories and booleans."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_help import load

from poolboost.data import limits
from poolboost.data.cells.values import Cells, fold_all
from poolboost.data.covariates import named_column
from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.reader import read_covariates
from poolboost.text import fold


@pytest.fixture
def read(save):
    """The column ``x`` of a file with these cells, beside a column that holds ``beside``."""

    def read_cells(cells, kind=None, *, name="x", separator=",", beside="a", **options):
        lines = [f'"{cell}"{separator}"{beside}"' for cell in cells.split("|")]
        path = save("\n".join([f"x{separator}y", *lines]))
        return read_covariates(path, {name: kind}, Layout().with_settings(**options)).X[name]

    return read_cells


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("1|-2.5|+3e2|.5|\u22124|\uff15", {}, [1, -2.5, 300, 0.5, -4, 5]),
        ("41.954|41.955", {}, [41.954, 41.955]),
        ("41,954|41,955", {"separator": ";"}, [41.954, 41.955]),
        ("41.954|41.955", {"separator": ";", "beside": "0.5"}, [41.954, 41.955]),
        ("1,234|0,5", {}, [1.234, 0.5]),
        ("1,234|2,345.5", {}, [1234, 2345.5]),
        ("1.234|2.345,5", {"separator": ";"}, [1234, 2345.5]),
        ("1,234|950", {"beside": "0.5"}, [1234, 950]),
        ("1,234|950", {"decimal": "."}, [1234, 950]),
        ("1,234|950", {"decimal": ","}, [1.234, 950]),
        ("1 234,5|1'000", {}, [1234.5, 1000]),
        ("12%|50 %", {}, [0.12, 0.5]),
        ("01|02|10", {}, [1, 2, 10]),
    ],
)
def test_numbers(read, cells, options, expected):
    assert read(cells, **options).tolist() == expected


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ("20|unknown|30", {}, "row 3, column 'x': 'unknown' is not a number.*categorical='x'"),
        ("?|" * 9 + "1|2|3|4|5", {}, r"row 2.*'\?'"),
        ("1|2|3|4+", {}, "categorical="),
        ("1|inf|3", {}, "row 3"),
        ("1|1e999", {}, "not a finite number"),
        ("(1.5)|(2.5)|3", {}, "not a number"),
        ("1,234|950", {}, "decimal="),
        ("1.234|950", {"separator": ";"}, "decimal="),
        ("41.954|41.955|41,95", {}, "decimal="),
        ("41.954|41.955", {"separator": "\t", "beside": "1,5"}, "decimal="),
        ("12%|15", {}, "no % sign"),
        ("007|7|8", {}, "leading zeros"),
        ("|".join(f"{n} kg" for n in range(50, 70)), {}, "with a unit"),
        ("|".join(f"${n}" for n in range(50, 70)), {}, "with a unit"),
        ("|", {}, "blank in every row"),
        ("01/02/2019|03/04/2019", {}, "(?s)dates='dmy'.*dates='mdy'"),
        ("19-05-14|19-05-15|19-05-16", {}, "dates='ymd'"),
        ("13/02/2019|02/13/2019", {}, "order of the other dates"),
        ("13/02/2019", {"dates": "mdy"}, "Check `dates=`"),
        ("2019-05-01|2019-02-30|2019-05-03", {}, "row 3.*not a date"),
        ("2019-10-05|2019-11-05|2019-12-05|13/05/2019|14/05/2019|15/05/2019", {}, "swapped"),
        ("43599|43600", {"name": "week(x)"}, "day count"),
    ],
)
def test_doubtful_cells_are_refused(read, cells, options, cause):
    with pytest.raises(InputError, match=cause):
        read(cells, **options)


@pytest.mark.parametrize(
    "cell",
    [
        "2019-05-13",
        "2019/5/13",
        "13.05.2019",
        "13/05/19",
        "5/13/2019",
        "5/13/2019 11:59:00 PM",
        "2019-05-13T23:30:00-05:00",
        "2019-05-13 08:00:00.250Z",
        "20190513",
        "13-May-19",
        "13MAY2019:00:00:00",
        "May 13, 2019",
        "Monday, 13th of May 2019",
        "2019-W20",
        "2019W201",
        "2019年5月13日",
    ],
)
def test_dates(read, cell):
    assert read(f"{cell}|NA").tolist() == [pd.Timestamp("2019-05-13"), pd.NaT]


def test_day_and_month_are_settled_by_another_date_or_the_option(read):
    assert read("01/02/2019|13/02/2019").dt.month.tolist() == [2, 2]
    assert read("01/02/2019|01/13/2019").dt.month.tolist() == [1, 1]
    assert read("01/02/2019", dates="dmy").dt.month.tolist() == [2]
    assert read("01/02/2019", dates="mdy").dt.month.tolist() == [1]


def test_day_counts_under_a_heading_date_are_refused():
    with pytest.raises(InputError, match="day count"):
        read_covariates(pd.DataFrame({"TrapDate": [43599, 43600]}), ["TrapDate"])


def test_typed_dates_are_read_to_their_local_day():
    naive = pd.Series(pd.to_datetime(["2019-05-13 23:30", None]))
    for values in [naive, naive.dt.tz_localize("America/Chicago"), naive.dt.date]:
        found = read_covariates(pd.DataFrame({"x": values}), ["x"]).X["x"]
        assert found.tolist() == [pd.Timestamp("2019-05-13"), pd.NaT]


def test_parts_of_dates(read):
    cells = "2019-12-30|2020-W01|2021-01-03"
    assert read(cells, name="week(x)").tolist() == [1, 1, 53]
    assert read(cells, name="Year(X)").tolist() == [2019, 2020, 2021]
    assert read(cells, name="isoyear(x)").tolist() == [2020, 2020, 2020]
    assert read(cells, name="month(x)").tolist() == [12, 1, 1]
    frame = pd.DataFrame({"Date": pd.to_datetime(["2019-05-13"])}, index=[9])
    assert named_column(frame, "week(date)").to_dict() == {9: 20}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("swab|Swab |Swab|URINE|NA", {}, ["Swab", "Swab", "Swab", "URINE", None]),
        ("None|Mild|-", {}, ["None", "Mild", None]),
        ("+|-|", {}, ["+", "-", None]),
        ("-|-", {"kind": "category"}, ["-", "-"]),
        ("007|7|7.0", {"categorical": "X"}, ["007", "7", "7"]),
        ("2009-10|2011-12", {}, ["2009-10", "2011-12"]),
        ("18-24|25-34|65+", {}, ["18-24", "25-34", "65+"]),
        ("007|12", {"kind": "label"}, ["007", "12"]),
        ("1|2|North", {"kind": "label"}, ["1", "2", "North"]),
    ],
)
def test_categories(read, cells, options, expected):
    found = read(cells, **options)
    assert found.dtype == "category"
    assert [None if pd.isna(value) else value for value in found] == expected


def test_levels_are_sorted_unless_a_frame_has_ordered_them(read):
    assert list(read("T10|t9|A").cat.categories) == ["A", "t9", "T10"]
    frame = pd.DataFrame({"x": pd.Categorical([1, 3], [3, 2, 1])})
    assert list(read_covariates(frame, ["x"]).X["x"].cat.categories) == ["3", "1"]


def test_too_many_levels(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORY_LEVELS", 2)
    with pytest.raises(InputError, match="3 different values"):
        read("a|b|c")


def test_booleans(read):
    assert read("TRUE|false").tolist() == [True, False]
    assert read("yes|0|", "boolean").tolist() == [True, False, pd.NA]


def test_the_kinds_of_training_hold_at_prediction(read):
    assert read("1|2", "category").tolist() == ["1", "2"]
    assert np.isnan(read("|", "number")).all()
    with pytest.raises(InputError, match=r"'old'.* is not a number"):
        read("old|young", "number")


def test_cells_in_rows_left_out_are_not_judged(save):
    path = save("virus,r,x / A,1,5 / B,weak,unknown / A,0,6")
    assert load(path, ["x"], result="r", where={"virus": ("a",)}).X["x"].tolist() == [5, 6]


@given(st.lists(st.text(st.characters(codec="utf-8")) | st.text("0. aA")))
def test_folding_many_texts_is_folding_each(texts):
    assert fold_all(pa.array(texts, pa.large_string())).to_pylist() == [fold(t) for t in texts]


def test_keys_of_a_column_are_those_of_its_values():
    values = ["7.0", "007", "1.10", " Swab", 3.0, True]
    keys = Cells(pd.Series(values, dtype=object)).keys.to_pylist()[:-1]
    assert (
        keys == [label_key(value) for value in values] == ["7", "007", "1.10", "swab", "3", "true"]
    )
