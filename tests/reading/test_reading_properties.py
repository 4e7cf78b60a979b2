"""Any valid table survives each form; any damaged one gives a result or the package's error."""

import contextlib
import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_help import load

from poolboost.errors import InputError
from poolboost.study.simulation import screen

COVARIATES = ["x", "site", "day", "flag"]
LAYOUT = {"pools": ["pool pool_result"], "result": "retest", "size": "n", "id": "id"}
LAYOUT["accept"] = "missing-code"  # Any number may be drawn.
SITES = ["Zürich", "a, b", 'say "hi"', "x;y", "two words", "=1+1", None]
TEXT_FORMS = {
    "csv": {},
    "tsv": {"sep": "\t", "encoding": "utf-16", "lineterminator": "\r\n"},
    "german": {"sep": ";", "decimal": ",", "encoding": "cp1252", "date_format": "%d.%m.%Y"},
    "r": {"na_rep": "NA", "quoting": 2, "encoding": "utf-8-sig", "date_format": "%d %b %Y"},
}
FILE_FORMS = [*TEXT_FORMS, "xlsx", "parquet"]


@st.composite
def tables(draw):
    pools = draw(st.lists(st.sampled_from(["7", "007", "A1", "B 2"]), min_size=1, max_size=10))
    n = len(pools)

    def cells(values, first):
        return [first, *draw(st.lists(values, min_size=n - 1, max_size=n - 1))]

    positive = {pool: draw(st.booleans()) for pool in sorted(set(pools))}
    days = st.dates(datetime.date(1990, 1, 1), datetime.date(2040, 1, 1)) | st.none()
    numbers = st.integers(-(10**7), 10**7).map(lambda whole: whole / 1000) | st.none()
    return pd.DataFrame(
        {
            "id": [f"{row:03d}" for row in range(n)],
            "pool": pools,
            "pool_result": [int(positive[pool]) for pool in pools],
            "retest": cells(st.sampled_from([0, 1, None]), 1),
            "n": cells(st.integers(1, 50), 1),
            "x": cells(numbers, 0.5),
            "site": cells(st.sampled_from(SITES), "Año"),
            "day": pd.to_datetime(cells(days, datetime.date(2019, 5, 13))),
            "flag": cells(st.booleans(), True),
        }
    )


def saved(frame, form):
    buffer = io.BytesIO()
    if form == "xlsx":
        # A leading = would be saved as a formula.
        with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
            frame.to_excel(writer, index=False)
            for row in writer.book.active:
                for cell in row:
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    elif form == "parquet":
        frame.to_parquet(buffer)
    else:
        frame.to_csv(buffer, index=False, **TEXT_FORMS[form])
    return buffer.getvalue()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("forms") / "lab"


@pytest.mark.parametrize("form", [*FILE_FORMS, "pandas", "polars"])
@settings(max_examples=10)
@given(frame=tables())
def test_round_trip(path, form, frame):
    source = pl.from_pandas(frame) if form == "polars" else frame
    if form in FILE_FORMS:
        path.write_bytes(saved(frame, form))
        source = path
    dataset = load(source, COVARIATES, **LAYOUT)

    for name in COVARIATES:
        assert dataset.X[name].isna().tolist() == frame[name].isna().tolist()
        assert dataset.X[name].dropna().tolist() == frame[name].dropna().tolist()
    assert dataset.labels["id"].tolist() == frame["id"].tolist()
    assert dataset.tests.sizes.tolist() == frame["n"].tolist()
    expected = [
        (list(rows.index), rows["pool_result"].iloc[0]) for _, rows in frame.groupby("pool")
    ]
    expected += [([row], result) for row, result in frame["retest"].dropna().items()]
    found = zip(map(np.ndarray.tolist, dataset.tests.members), dataset.tests.results, strict=True)
    assert sorted(found) == sorted(expected)


DAMAGE = st.tuples(
    st.floats(0, 1),
    st.sampled_from([0, 1, 2, 20, 10**6]),
    st.binary(max_size=3) | st.sampled_from([b",", b";", b'"', b"\n", b"-", b"9", b"NA", b"e999"]),
)


@pytest.mark.parametrize("form", FILE_FORMS)
@settings(max_examples=20)
@given(frame=tables(), damage=st.lists(DAMAGE, min_size=1, max_size=3))
def test_damage_gives_a_result_or_an_input_error(path, form, frame, damage):
    data = saved(frame, form)
    for share, removed, inserted in damage:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + removed :]
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        dataset = load(path, COVARIATES, **LAYOUT)
        assert len(dataset.X) == dataset.tests.n_rows > 0
        assert dataset.summary()


@pytest.mark.parametrize(
    "protocol", ["dorfman:4", "halving:5", "hierarchy:9,3,1", "array:4x4+master"]
)
def test_a_simulated_screening_reads_back_from_both_layouts(protocol):
    risk = np.linspace(0.02, 0.2, 103)
    done = screen(risk, protocol, sensitivity=0.9, specificity=0.9, random_state=0)
    wide = done.table()
    keys = [name.removesuffix("_result") for name in wide if name.endswith("_result")]
    for dataset in [
        load(wide, pools=[f"{key} {key}_result" for key in keys], result="result"),
        load(None, tests=done.tests_table()),
    ]:
        np.testing.assert_allclose(dataset.tests.posterior(risk), done.tests.posterior(risk), 1e-12)
