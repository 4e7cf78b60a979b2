"""Frames and Series are matched with the tests by the index that they were read with."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import poolboost as pb

MODELS = [pb.PoolGLM(), pb.PoolBoost(pb.Linear(), max_rounds=5, cv=None)]
each_model = pytest.mark.parametrize("model", MODELS, ids=["regression", "boosting"])


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    age = rng.uniform(15, 50, 600)
    result = np.where(rng.random(600) < 1 / (1 + np.exp(0.1 * age - 2)), "pos", "neg")
    lab = pd.DataFrame({"age": age, "result": np.where(np.arange(600) < 560, result, "")})
    with pytest.warns(pb.DataWarning, match="in no test"):
        return pb.read(lab, ["age"], result="result", sensitivity=1, specificity=1)


@each_model
def test_a_sorted_frame_gives_the_same_model(model, data):
    X, tests = data
    expected, score = model.fit(X, tests).predict(X), model.score(X, tests)
    assert_allclose(model.fit(X.sort_values("age"), tests).predict(X), expected)
    assert model.score(X.sort_values("age"), tests) == pytest.approx(score)
    assert score == pytest.approx(tests.log_likelihood(expected) / 560)


@each_model
def test_predictions_from_a_sorted_frame_are_matched_with_the_tests(model, data):
    X, tests = data
    tests, by_age = tests.with_accuracy(0.9, 0.9), X.sort_values("age")
    risk = model.fit(X, tests).predict(by_age)
    in_order = np.array(model.predict(X))
    assert isinstance(risk, np.ndarray)
    assert type(risk.mean()) is np.float64
    assert tests.log_likelihood(risk) == pytest.approx(tests.log_likelihood(in_order))
    assert tests.log_likelihood(risk / 2) == pytest.approx(tests.log_likelihood(in_order / 2))
    assert tests.log_likelihood(risk[by_age.index.argsort()]) == tests.log_likelihood(in_order)
    odds = in_order / (1 - in_order) * np.r_[np.where(tests.results, 9, 1 / 9), np.ones(40)]
    expected = pd.Series(odds / (1 + odds), X.index)[by_age.index]
    assert_allclose(tests.posterior(risk), expected)
    assert_allclose(tests.posterior(pd.Series(risk, by_age.index)), expected)
    assert pb.prevalence(tests, risk > 0.2).equals(pb.prevalence(tests, in_order > 0.2))
    with pytest.raises(pb.InputError, match="index of X no longer matches"):
        tests[200:500].posterior(model.predict(X[100:400]))


def test_predictions_from_a_sorted_frame_are_matched_with_the_specimens(data):
    X, tests = data
    model, accuracy = pb.PoolGLM().fit(X, tests), {"sensitivity": 0.9, "specificity": 0.9}
    risk, in_order = model.predict(X.sort_values("age")), np.array(model.predict(X))
    pools = pb.assign(X, "informative", risk=risk)
    assert pools.equals(pb.assign(X, "informative", risk=in_order))
    sheet = X.assign(pool=np.arange(len(X)) // 4)
    found, expected = (
        pb.next_tests(sheet, "dorfman:4", risk=each, **accuracy).calls for each in (risk, in_order)
    )
    assert found.equals(expected)
    found, expected = (
        pb.operating_characteristics(each, "dorfman:4", by=by, **accuracy)
        for each, by in ((risk, X.age[::-1]), (in_order, X.age))
    )
    assert found["tests_per_person"] == pytest.approx(expected["tests_per_person"])


def test_sorted_risks_and_labels_are_aligned(data):
    X, tests = data
    risk, old = 1 / X.age, X.age > 30
    assert tests.log_likelihood(risk.sort_values()) == tests.log_likelihood(risk.to_numpy())
    pd.testing.assert_frame_equal(
        pb.prevalence(tests, old.sort_values()), pb.prevalence(tests, old)
    )


def test_other_rows_are_refused_and_a_plain_index_goes_by_position(data):
    X, tests = data
    with pytest.raises(pb.InputError, match="no longer matches"):
        pb.PoolGLM().fit(X[100:400], tests[200:500])
    fitted = pb.PoolGLM().fit(X[200:500].reset_index(drop=True), tests[200:500])
    assert_allclose(
        fitted.coefficients_, pb.PoolGLM().fit(X[200:500], tests[200:500]).coefficients_
    )


@each_model
def test_scikit_learn_may_route_metadata(model, data):
    X, tests = data
    pipeline = make_pipeline(StandardScaler(), model)
    expected = cross_val_score(pipeline, X, tests, cv=pb.SubgroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(pipeline, X, tests, cv=pb.SubgroupKFold(2), error_score="raise")
    assert_allclose(routed, expected, equal_nan=False)
    assert model.fit(X, y=tests).n_features_in_ == model.fit(X, tests=tests).n_features_in_ == 1
