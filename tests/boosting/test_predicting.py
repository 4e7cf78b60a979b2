"""New rows, in Python and through ``poolboost predict``."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from boosting.cases import LEARNERS, fitted_on_visits, fixed, pooled, tangled, visits
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import poolboost as pb
from poolboost.cli.main import main

SAVED = Path(__file__).parent / "saved"
each_learner = pytest.mark.parametrize("learner", [*LEARNERS.values(), Ridge(), None], ids=repr)


def with_notes(model, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pb.DataWarning)
        return model.decision_function(X), " ".join(str(each.message) for each in caught)


@pytest.fixture(scope="module")
def linear():
    return fitted_on_visits(pb.Linear())


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: X.assign(other=1),
        lambda X: X.rename(columns=str.upper),
        lambda X: X.assign(site=X.site.str.upper() + " "),
        lambda X: X.assign(site=pd.Categorical(X.site, ["west", "x", "south", "north", "east"])),
        lambda X: X.assign(contact=X.contact.astype(float)),
        lambda X: X.assign(contact=X.contact.map({True: "Yes", False: "no"})),
        lambda X: X.assign(day=X.day.dt.strftime("%d %b %Y")),
        lambda X: X.assign(day=(X.day + pd.Timedelta(hours=23)).dt.tz_localize("America/Lima")),
        lambda X: X.assign(age=X.age.astype("Float64")),
        lambda X: X.set_axis([7] * len(X)),
        lambda X: X.to_numpy(),
        lambda X: X.to_dict("series"),
        pl.from_pandas,
    ],
)
def test_other_forms_of_the_same_rows_give_the_same_risks_and_no_note(linear, change):
    X, model = linear
    score, notes = with_notes(model, change(X))
    assert_array_equal(score, model.decision_function(X))
    assert not notes


def test_masked_cells_are_blanks():
    X, parts = visits(400)
    model = fixed(pb.Linear(), 2).fit(X[["age"]], pooled(parts.age - 2))
    masked = np.ma.masked_equal([[20], [-9]], -9)
    assert_array_equal(model.predict(masked), model.predict([[20], [np.nan]]))


def test_columns_in_another_order_are_matched_and_counted(linear):
    X, model = linear
    score, notes = with_notes(model, X[["day", "site", "contact", "age"]])
    assert_array_equal(score, model.decision_function(X))
    assert "2 columns are in another order" in notes


@each_learner
def test_values_out_of_range_are_held_and_counted(learner):
    X, model = fitted_on_visits(learner)
    score, notes = with_notes(model, X.iloc[[0] * 5].assign(age=[-5, 15, 60, 61, 1e9]))
    assert_allclose(score[[0, 3, 4]], score[[1, 2, 2]], rtol=1e-12)
    assert score[1] > score[2]
    assert "3 rows have a value of 'age' outside the training range, about 15 to 60" in notes


@each_learner
def test_unseen_levels_and_blanks_get_a_typical_risk_and_are_counted(learner):
    X, parts = visits(3000)
    X = X[["age", "site"]].dropna()
    model = fixed(learner, 8).fit(X, pooled((parts.age + parts.site)[X.index] - 2))
    sites = ["north", "east", None, "Private", *["harbour"] * 5]
    score, notes = with_notes(model, pd.DataFrame({"age": 30, "site": sites}))
    assert score[1] <= score[2] <= score[0]
    assert_allclose(score[3:], score[2], rtol=1e-12)
    assert "6 rows have a value of 'site' ('harbour') that is rare or unseen" in notes
    assert "1 row has a blank 'site'" in notes
    score, notes = with_notes(model, pd.DataFrame({"age": [20, None, 55], "site": "north"}))
    assert score[0] >= score[1] >= score[2]
    assert "1 row has a blank 'age'" in notes


def test_rare_and_unseen_levels_share_one_risk():
    X = pd.DataFrame({"site": ["main"] * 1600 + [f"van {row}" for row in range(400)]})
    model = fixed(pb.Linear(), 10).fit(X, pooled(-3 + 2 * (X.site != "main")))
    score, notes = with_notes(model, pd.DataFrame({"site": ["main", "van 3", "boat"]}))
    assert_allclose(score, [-3, -1, -1], atol=0.3)
    assert "2 rows have a value of 'site' that is rare or unseen" in notes
    assert "share one level" in notes


def test_covariates_that_describe_single_rows_are_ignored_with_a_warning():
    X = pd.DataFrame({"name": [f"p{row}" for row in range(40)], "load": [1.5] + [np.nan] * 39})
    with pytest.warns(pb.DataWarning, match="ignores that covariate") as caught:
        model = fixed(pb.Linear(), 3).fit(X, pooled(np.full(40, -1)))
    assert len(caught) == 2
    score, notes = with_notes(model, X.assign(load=np.arange(40.0)))
    assert (np.ptp(score), notes) == (0, "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.rename(columns={"age": "agee"}), r"no column 'age'\. Did you mean 'agee'"),
        (lambda X: X.to_numpy()[:, :3], "3 columns, and the model was fitted on 4"),
        (lambda X: X.assign(age=np.inf), "'age' holds inf"),
        (lambda X: X.assign(age="old"), "'old'"),
        (lambda X: X.assign(contact="perhaps"), "'perhaps'"),
        (lambda X: X.assign(day="01/02/2021"), "01/02/2021"),
        (lambda X: pd.concat([X, X.age + 1], axis=1), "2 different columns"),
    ],
)
def test_rows_that_cannot_be_read_are_refused(linear, change, message):
    X, model = linear
    with pytest.raises(pb.InputError, match=message):
        model.predict(change(X))


@each_learner
def test_no_rows_give_no_risks(learner):
    X, model = fitted_on_visits(learner, n=200, rounds=2)
    assert model.predict(X[:0]).shape == (0,)


@pytest.fixture
def predict(tmp_path):
    def run(model, data, *options, out=tmp_path / "risks.csv"):
        if isinstance(data, str):
            (tmp_path / "new.csv").write_text(data)
            data = tmp_path / "new.csv"
        arguments = ["predict", model, data, "--out", out, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert not result.stdout
        table = pd.read_csv(out, dtype={"id": str}) if result.exit_code == 0 else None
        return result.exit_code, " ".join(result.stderr.split()), table

    return run


@pytest.mark.parametrize("name", ["tree", "default_with_trees", "glm"])
def test_the_command_writes_the_stored_risks(predict, name):
    _, _, table = predict(SAVED / f"{name}.json", SAVED / "rows.csv")
    assert_allclose(table.risk, np.loadtxt(SAVED / f"{name}.txt"), rtol=1e-10)
    checksum = json.loads((SAVED / f"{name}.json").read_text())["checksum"]
    assert set(table.model) == {"m" + checksum[:11]}
    intervals = ["lower", "upper"] * (name == "glm")
    assert list(table) == ["row", "risk", *intervals, "model"]


def test_the_command_counts_what_is_new_and_keeps_every_row(predict):
    data = (
        "id;Site;AGE;contact;day;lab\n007;north;30,5;yes;31.12.2021;=A\n7;north;30,5;yes;;B\n"
        "8;moon;150;no;01.06.2021;=A\n9;NORTH ;30,5;1;31.12.2021;=A\n"
    )
    options = ["--id", "id", "--keep", "lab", "--where", "lab==A"]
    _, notes, table = predict(SAVED / "linear.json", data, *options)
    assert table.id.tolist() == ["007", "7", "8", "9"]
    assert table.lab[0] == "'=A"
    assert table.risk.isna().tolist() == [False, True, False, False]
    first = {"age": [30.5], "site": ["north"], "contact": [True], "day": ["2021-12-31"]}
    assert_allclose(table.risk[[0, 3]], pb.load(SAVED / "linear.json").predict(first)[0])
    for note in [
        "2 columns are in another order",
        "1 row has a value of 'age' outside",
        "1 row has a value of 'site'",
        "3 risks",
    ]:
        assert note in notes


def test_the_command_marks_an_approximate_model(predict, tmp_path):
    with pytest.warns(pb.ApproximationWarning):
        fixed(pb.Linear(), 1).fit(*tangled()).save(tmp_path / "model.json")
    _, notes, table = predict(tmp_path, "x\n0.5\n")
    assert "belief propagation" in notes
    assert table.method.tolist() == ["approximate"]


def test_the_command_derives_parts_of_dates_as_training_did(predict, tmp_path):
    X = pd.DataFrame({"week(day)": np.arange(400) % 52 + 1})
    model = fixed(pb.Linear(), 3).fit(X, pooled(X["week(day)"] / 20 - 3))
    model.save(tmp_path / "model.json")
    _, _, table = predict(tmp_path, "day\n2024-01-10\n2024-07-10\n")
    assert_allclose(table.risk, model.predict([2, 28]))


def test_the_command_refuses_bad_input_and_loses_nothing(predict, tmp_path):
    model, data, out = tmp_path / "model.json", tmp_path / "rows.csv", tmp_path / "risks.csv"
    files = {
        model: (SAVED / "tree.json").read_text(),
        data: (SAVED / "rows.csv").read_text(),
        out: "earlier results",
        tmp_path / "cut.json": (SAVED / "tree.json").read_text()[:500],
    }
    for path, text in files.items():
        path.write_text(text)
    for (code, message, _), cause in [
        (predict(tmp_path / "cut.json", data), "cut short"),
        (predict(data, model), "not a poolboost model"),
        (predict(model, "age,site,contact\n1,a,yes\n"), "no column 'day'"),
        (predict(model, "age,site,contact,day\nold,a,yes,2021-01-01\n"), "row 2, column 'age'"),
        (predict(model, data, out=data), "is an input"),
        (predict(tmp_path, data, out=model), "is an input"),
    ]:
        assert code == 2
        assert cause in message
    assert {path: path.read_text() for path in files} == files
