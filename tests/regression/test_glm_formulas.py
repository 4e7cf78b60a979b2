"""Formulas against formulaic's own matrices, and models through their files."""

import json
import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from glm_help import pools, rebuilt, screened
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import poolboost as pb
from poolboost.models.saving.model_file import _checksum, model_text

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")


def saved(model):
    return json.loads(model_text(model))["model"]


@pytest.fixture(scope="module")
def data():
    X, tests = screened()
    return X.assign(sex=np.resize(["f", "m"], 600), code=np.arange(600) % 5), tests


@pytest.mark.parametrize(
    "formula",
    [
        "age * site",
        "site * sex",
        "site / age",
        "0 + site + age",
        "(age + site + sex)**2",
        "C(code) + np.log(age) + I(age**2)",
        "C(site, contr.treatment('b')) + scale(age)",
        "bs(code, df=4)",
        "bs(age, knots=[25, 35], degree=2, lower_bound=10, upper_bound=50) + sex",
        "poly(age, 3)",
    ],
)
def test_columns_are_those_of_formulaic(data, formula):
    X, tests = data
    model = pb.PoolGLM(formula=formula, interval=None).fit(X, tests)
    theirs = formulaic.model_matrix(formula, X.astype({"site": object, "sex": object}))
    assert list(model.coefficients_.index) == list(theirs.columns)
    np.testing.assert_allclose(model.design_matrix(X), theirs, atol=1e-10)
    np.testing.assert_allclose(model.design_matrix(X[:1]), theirs[:1], atol=1e-10)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("cr(age, knots=[25, 35], lower_bound=10, upper_bound=50)",) * 2,
        ("bs(age, knots=[25, 35])",) * 2,
        ("bs(age, df=5)",) * 2,
        ("cc(age, knots=[25, 35], lower_bound=10, upper_bound=50)",) * 2,
        ("site:sex", "site:sex"),
    ],
)
def test_other_codings_span_what_formulaic_spans(data, ours, theirs):
    X, tests = data
    matrix = pb.PoolGLM(formula=ours, interval=None).fit(X, tests).design_matrix(X)
    other = np.asarray(formulaic.model_matrix(theirs, X.astype({"site": object, "sex": object})))
    ranks = [np.linalg.matrix_rank(each, 1e-8) for each in (other, np.hstack([matrix, other]))]
    assert ranks == [matrix.shape[1]] * 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ age", "right-hand side"),
        ("age +", "Cannot read"),
        ("agee", "'age'"),
        ("log(code)", "undefined or infinite in the rows labelled 0, 5"),
        ("log(site)", "is a category"),
        ("I(site == 'd')", "none of its values"),
        ("C(site, 'd')", "no tested row has"),
        ("poly(code, 5)", "more distinct values"),
        ("cc(age, df=3)", "ends of its cycle"),
        ("C(age)", "identifier"),
        ("*".join(f"x{i}" for i in range(30)), "too many interactions"),
        ("age.apply(print)", "not allowed"),
        ("I([a for a in age])", "not allowed"),
    ],
)
def test_a_bad_formula_is_explained(data, formula, message):
    with pytest.raises(pb.InputError, match=message):
        pb.PoolGLM(formula=formula).fit(*data)


@pytest.mark.parametrize(
    "setting", [{"link": "log"}, {"method": "x"}, {"ridge": -1}, {"ridge": np.nan}, {"level": 95}]
)
def test_a_bad_setting_is_named(data, setting):
    with pytest.raises(pb.InputError, match=next(iter(setting))):
        pb.PoolGLM(**setting).fit(*data)


def test_the_summary_gives_no_odds_ratio_for_a_piece_of_a_curve(data):
    text = pb.PoolGLM(formula="bs(age, df=3) + sex").fit(*data).summary()
    assert (text.count("bs(age, df=3)[1]"), text.count("sex[T.m]")) == (1, 2)


def test_an_unseen_level_gets_the_average_effect_and_not_the_reference(data):
    X, tests = data
    model = pb.PoolGLM(formula="site").fit(X, tests)
    with pytest.warns(pb.DataWarning, match="did not see"):
        score = model.decision_function({"site": ["new"]})
    assert score == pytest.approx(model.decision_function(X).mean())


def _fits(X, tests):
    formula = "bs(age, df=4) + site * I(age > 30) + C(code) + scale(log(age))"
    unknown = rebuilt(tests, specificity="estimate", clusters=tests.subgroups % 15)
    yield pb.PoolGLM("probit", formula, ridge=1).fit(X, tests)
    yield pb.PoolGLM(formula="age").fit(X, unknown)
    results = (X["site"] != "a") & (X["code"] == 0)
    yield pb.PoolGLM(formula="site").fit(X, pools([3] * 600, results))


def test_a_loaded_model_is_the_saved_one(data, tmp_path):
    X, tests = data
    for model in _fits(X, tests):
        model.save(tmp_path / "model.json")
        for other in (pb.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
            assert other.summary() == model.summary()
            found = other.predict_interval(X.iloc[::-1, ::-1])[::-1]
            pd.testing.assert_frame_equal(found, model.predict_interval(X), rtol=1e-12)


def test_a_model_does_not_grow_with_its_rows():
    sizes = [len(pickle.dumps(pb.PoolGLM().fit(*screened(count=n)))) for n in (400, 4000)]
    assert sizes[1] < sizes[0] + 50


@pytest.mark.parametrize("curve", ["bs(age, df=6)", "cr(age, df=4)"])
def test_no_saved_knot_is_an_extreme_value(data, curve):
    X, tests = data
    X = X.assign(age=np.r_[47.31, X["age"][1:]])
    [factor] = saved(pb.PoolGLM(formula=curve, interval=None).fit(X, tests))["inputs"]["factors"]
    knots = factor["curve"]["constants"]
    assert not np.isin(knots, [*X["age"].nsmallest(4), *X["age"].nlargest(4)]).any()
    assert knots[1:-1] == pytest.approx(list(X["age"].quantile([0.25, 0.5, 0.75])))


@pytest.mark.parametrize("curve", ["bs(age, df=5)", "cr(age, df=3)"])
def test_a_spline_does_not_depend_on_units(data, curve):
    X, tests = data
    fits = [
        pb.PoolGLM(formula=curve, interval=None).fit(each, tests).predict(each)
        for each in (X, X.assign(age=1990 + X["age"] * 365.25))
    ]
    np.testing.assert_allclose(*fits, rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "cell"),
    [("job", "job = mayor"), ("I(age > 44.9)", "= 1"), ("sex * ward", "sex = m, ward = x")],
)
def test_a_model_with_a_cell_of_a_few_people_is_neither_saved_nor_reported(
    data, tmp_path, formula, cell
):
    X, tests = data
    X = X.assign(job=["mayor", *X["site"][1:]], ward=np.where(X.index % 2 * X.index < 4, "x", "y"))
    X.loc[300:, "ward"] = "y"
    model = pb.PoolGLM(formula=formula, interval=None).fit(X, tests)
    for write in (model.save, lambda path: pb.save_report(model, X, tests, path)):
        with pytest.raises(pb.InputError, match=f"Fewer than 5 specimens have .*{cell}"):
            write(tmp_path / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [2, 7])
def test_merged_levels_leave_no_name_and_predict_as_they_were_fitted(data, tmp_path, count):
    X, tests = data
    X = X.assign(site=[*(f"secret{i}" for i in range(count)), *X["site"][count:]])
    model = pb.PoolGLM(formula="age + site", rare="merge").fit(X, tests)
    model.save(tmp_path / "m.json")
    assert "secret" not in (tmp_path / "m.json").read_text()
    risk = pb.load(tmp_path / "m.json").predict(X)
    assert tests.log_likelihood(risk) == pytest.approx(model.log_likelihood_)
    assert ("site[T.(rare)]" in model.coefficients_) == (count == 7)


def _edited(model, path, edit):
    model.save(path)
    envelope = json.loads(path.read_text())
    edit(envelope["model"])
    path.write_text(json.dumps(envelope | {"checksum": _checksum("glm", envelope["model"])}))
    return path


def test_text_in_a_model_file_is_never_run(data, tmp_path):
    X, tests = data
    model, marker = pb.PoolGLM(formula="log(age)").fit(X, tests), tmp_path / "marker"
    code = f"I(open({str(marker)!r}, 'w').write('x') + age)"
    path = _edited(model, tmp_path / "m.json", lambda m: m["settings"].update(formula=code))
    loaded = pb.load(path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(pb.InputError, match="not allowed"):
        clone(loaded).fit(X, tests)
    for tree in (code, ["eval", ["text", code]], ["load", ["text", str(marker)]]):
        _edited(model, path, lambda m, tree=tree: m["inputs"]["factors"][0].update(tree=tree))
        with pytest.raises(pb.ModelFileError, match="tree"):
            pb.load(path)
    assert not marker.exists()


@pytest.mark.parametrize("part", ["result", "inputs"])
def test_every_damaged_field_of_a_file_is_refused(data, tmp_path, part):
    model = pb.PoolGLM().fit(*data)
    for key in saved(model)[part]:
        path = _edited(model, tmp_path / "m.json", lambda m, k=key: m[part].update({k: "oops"}))
        with pytest.raises(pb.ModelFileError):
            pb.load(path)


def test_scikit_learn_can_cross_validate_it(data):
    X, tests = data
    cv = pb.SubgroupKFold(2)
    scores = cross_val_score(pb.PoolGLM(formula="age"), X, tests, cv=cv)
    for score, (train, held) in zip(scores, cv.split(X, tests), strict=True):
        risk = pb.PoolGLM(formula="age").fit(X.iloc[train], tests[train]).predict(X.iloc[held])
        assert score == pytest.approx(tests[held].log_likelihood(risk) / len(held))


def test_a_year_beside_a_week_is_that_weeks_year():
    days = pd.to_datetime(["2024-12-23", "2024-12-30", "2025-01-06", "2025-01-13"]).repeat(10)
    tests = pb.PooledTests(np.arange(40)[:, None], [1, 0] * 20, 1, 1)
    model = pb.PoolGLM(formula="year(day) + week(day)").fit({"day": days}, tests)
    found = model.design_matrix({"day": days[10:11]})[0]
    assert dict(zip(model.coefficients_.index, found, strict=True))["year(day)"] == 2025
