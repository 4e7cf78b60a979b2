"""The field data, saved in other forms, against pandas' reading of the originals."""

import numpy as np
import pandas as pd
import pytest
from reading_help import load

FIELD = {
    "chicago_west_nile.csv": (
        ["Date", "Species", "Latitude", "Longitude", "Address"],
        {"size": "NumMosquitos", "result": "WnvPresent"},
    ),
    "chlamydia_lookalike.csv": (
        ["Age", "Race", "Risk.New"],
        {"pools": ["Pool.ID Pool.C.Result"], "result": "Ind.C.Result", "id": "Study.ID"},
    ),
    "kenya_hiv.csv": (["AGE", "PAR.", "EDUC."], {"pools": ["gnum groupres"]}),
    "nhanes_hepatitis_b.csv": (["age", "poverty_ratio", "education"], {"result": "hbv_core"}),
}
RESULTS = ["WnvPresent", "Pool.C.Result", "Ind.C.Result", "groupres", "hbv_core"]
ROWS_AT_EACH_END = 300


def in_words(frame, negative, positive):
    words = {0: negative, 1: positive}
    return frame.assign(**{name: frame[name].map(words) for name in RESULTS if name in frame})


def as_german(frame, path):
    options = {"sep": ";", "decimal": ",", "encoding": "cp1252", "date_format": "%d.%m.%Y"}
    in_words(frame, "-", "+").to_csv(path, index=False, lineterminator="\r\n", **options)


def as_unicode_text(frame, path):
    options = {"sep": "\t", "encoding": "utf-16", "date_format": "%m/%d/%y", "na_rep": "N/A"}
    in_words(frame, "Not Detected", "Detected ").rename(columns=str.upper).to_csv(path, **options)


def as_workbook(frame, path):
    with path.open("wb") as file:
        in_words(frame, "neg", "POS").to_excel(file, engine="openpyxl", startrow=3, startcol=1)


@pytest.mark.parametrize(
    "save_as", [as_german, as_unicode_text, as_workbook, pd.DataFrame.to_parquet]
)
@pytest.mark.parametrize("name", FIELD)
def test_field_data_in_other_forms(shared, tmp_path, name, save_as):
    covariates, layout = FIELD[name]
    frame = pd.read_csv(shared / "data" / name)
    frame = frame.drop(frame.index[ROWS_AT_EACH_END:-ROWS_AT_EACH_END]).reset_index(drop=True)
    if "Date" in frame:
        frame["Date"] = pd.to_datetime(frame["Date"])
    save_as(frame, tmp_path / "saved")
    found, expected = load(tmp_path / "saved", covariates, **layout), load(frame, **layout)

    for column in covariates:
        assert found.X[column].isna().tolist() == frame[column].isna().tolist()
        assert found.X[column].dropna().tolist() == frame[column].dropna().tolist()
    for part in ["starts", "rows", "results", "sizes"]:
        np.testing.assert_array_equal(getattr(found.tests, part), getattr(expected.tests, part))
