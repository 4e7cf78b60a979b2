"""No saved regression has a term that a few specimens decide."""

import numpy as np
import pandas as pd
import pytest
from glm_help import refusal, screened

import poolboost as pb
from poolboost.models.regression.fitting import require_saveable
from poolboost.models.regression.training import prepare

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")


def with_a_few(count):
    X, tests = screened()
    few = X.index < count
    amounts = np.resize([7.0, 8, 9, 10, 11, 12], 600)
    return tests, X.assign(
        dose=few * amounts,
        grade=np.where(few, 2, X.index % 2),
        reported_age=X["age"] + few * amounts,
        load=np.where(few, 1e4 * amounts, X["age"]),
        weeks=np.where(few, 60 + amounts, X["age"]),
        ward=np.where(X.index < 100, "x", "y"),
        units=np.where(X.index < 100, few * amounts, X.index % 7),
    )


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("age + dose", "'dose'"),
        ("log1p(dose)", "'log1p"),
        ("poly(grade, 2)", "'poly"),
        ("age + reported_age", "'age' and 'reported_age'"),
        ("load", "'load'"),
        ("bs(weeks, knots=[50], degree=1)", "'bs"),
        ("ward * units", "'ward:units'"),
    ],
)
def test_a_term_is_saved_only_if_enough_specimens_decide_it(formula, term, tmp_path):
    model = pb.PoolGLM(formula=formula, interval=None)
    for count in (2, 4):
        tests, X = with_a_few(count)
        with pytest.raises(pb.InputError, match=f"Fewer than 5 specimens decide .*{term}"):
            require_saveable(prepare(X, tests, model.checked()))
        with pytest.raises(pb.InputError, match=term):
            model.fit(X, tests).save(tmp_path / "model.json")
    tests, X = with_a_few(12)
    model.fit(X, tests).save(tmp_path / "model.json")


def test_the_two_people_with_transfusions_stay_hidden(cases, tmp_path):
    layout = ["--pool", "pool", "pool_result", "--result", "result", "--se", ".95", "--sp", ".98"]
    command = ["glm", cases / "sparse_number.csv", *layout, "--covariates", "transfusions"]
    assert "'transfusions'" in refusal(*command, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_rows_that_stand_for_several_pools_fit_as_if_written_out():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"x": rng.normal(size=60), "g": rng.choice(list("abc"), 60)})
    X["z"], X["w"] = rng.uniform(size=(2, 60))
    options = {"sizes": rng.integers(1, 9, 60), "repeats": rng.integers(1, 6, 60)}
    tests = pb.PooledTests(np.arange(60)[:, None], rng.random(60) < 0.4, 0.95, 0.99, **options)
    rows, long = tests.written_out()
    model = pb.PoolGLM(formula="cr(x, df=3) + g + scale(z) + poly(w, 2)", ridge=0.5)
    expected = model.fit(X.iloc[rows], long).summary(), model.predict(X.assign(g="new"))
    assert model.fit(X, tests).summary() == expected[0]
    np.testing.assert_allclose(model.predict(X.assign(g="new")), expected[1], rtol=1e-6)
