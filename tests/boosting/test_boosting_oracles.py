"""Boosting against the paper's own output, LightGBM, statsmodels and direct arithmetic."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from boosting.cases import LEARNERS, alone, fixed, pooled, rms, visits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import enumerate_statuses
from reference_cases import load_case
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import poolboost as pb
from poolboost.models.boosting.line_search import best_step


@pytest.fixture(scope="module")
def paper(shared):
    X, tests, expected = load_case(shared, "gb4gt_example")
    return X, tests, expected, pd.read_csv(shared / "reference" / "gb4gt_example" / "fits.csv")


def test_the_papers_residuals(paper):
    X, tests, expected, fits = paper
    found = tests.likelihood.evaluate(-2 + 0.5 * np.sin(X.x.to_numpy()))
    assert_allclose(found.gradient, fits.residual_at_truth, rtol=0, atol=1e-9)
    assert found.log_likelihood == pytest.approx(expected["log_likelihood_at_truth"], abs=1e-7)


@pytest.mark.parametrize(
    ("name", "learner", "rounds"),
    [("trees", pb.Tree(1, 300), 10), ("kernel", pb.Kernel(2), 5), ("splines", pb.Spline(1), 2)],
)
def test_the_papers_fits(paper, name, learner, rounds):
    X, tests, _, fits = paper
    assert rms(fixed(learner, rounds).fit(X, tests).decision_function(X) - fits[name]) < 0.05


@pytest.mark.parametrize("mixed", [False, True])
def test_newton_trees_on_individual_tests_are_ordinary_boosting(mixed):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(4000, 3)), columns=["a", "b", "c"])
    truth = -1 + X.a * X.b + np.sin(2 * X.c)
    if mixed:
        X["site"] = pd.Categorical(rng.choice(list("pqrstuvw"), len(X)))
        truth += X.site.isin(["q", "v"])
        X = X.mask(rng.random(X.shape) < 0.1)
    status = rng.random(len(X)) < expit(truth)
    settings = {"max_depth": 3, "min_data_in_leaf": 100, "learning_rate": 0.1, "num_threads": 1}
    theirs = lightgbm.train(
        settings | {"objective": "binary", "verbosity": -1}, lightgbm.Dataset(X, status), 40
    )
    ours = fixed(pb.Tree(3, 100, newton=True), 40, learning_rate=0.1, line_search=False)
    ours.fit(X, alone(status))
    assert_allclose(ours.decision_function(X), theirs.predict(X, raw_score=True), atol=1e-5)


def tree_fit(x, residual):
    tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=30)
    return tree.fit(x[:, None], residual).predict(x[:, None])


def kernel_fit(x, residual):
    weights = np.exp(-0.5 * ((x[:, None] - x) / (0.3706506 * 4)) ** 2)
    return weights @ residual / weights.sum(axis=1)


def spline_fit(x, residual):
    basis = np.column_stack([np.vander(x, 4), np.maximum(x - np.median(x), 0) ** 3])
    return basis @ np.linalg.lstsq(basis, residual)[0]


def line_fit(x, residual):
    return np.polyval(np.polyfit(x, residual, 1), x)


@pytest.mark.parametrize(("rate", "line_search"), [(1.0, True), (0.4, True), (3.0, False)])
@pytest.mark.parametrize(
    ("learner", "fit"),
    [
        (pb.Tree(2, 30), tree_fit),
        (pb.Kernel(4), kernel_fit),
        (pb.Spline(1), spline_fit),
        (pb.Linear(), line_fit),
        (DecisionTreeRegressor(max_depth=2, min_samples_leaf=30), tree_fit),
    ],
)
def test_rounds_equal_the_algorithm_written_out(learner, fit, rate, line_search):
    # Few distinct values, so that grids and bins lose nothing.
    x = np.random.default_rng(0).permutation(np.arange(-5.0, 6).repeat(40))
    tests = pooled(-1.5 + np.sin(x / 2) + x / 10)

    def loss(score):
        return -tests.log_likelihood(expit(score))

    def best(start, direction):
        return minimize_scalar(lambda step: loss(start + step * direction), (0, 0.1)).x

    score = np.full(len(x), best(0, np.ones(len(x))))
    for _ in range(3):
        direction = fit(x, tests.posterior(expit(score)) - expit(score))
        score += rate * (best(score, direction) if line_search else 1) * direction
    model = fixed(learner, 3, learning_rate=rate, line_search=line_search).fit(x[:, None], tests)
    # The line search stops within a thousandth of its step.
    assert_allclose(model.decision_function(x[:, None]), score, atol=3e-3 if line_search else 1e-6)


@pytest.mark.parametrize("learner", [pb.Linear(), LinearRegression()])
def test_linear_rounds_reach_logistic_regression(learner):
    X, parts = visits(2000)
    X = X[["age", "site", "contact"]]
    status = np.random.default_rng(1).random(len(X)) < expit(parts.sum(axis=1) - 1)
    numbers = X[["age", "contact"]].astype(float)
    columns = [numbers.fillna(0), numbers.isna(), pd.get_dummies(X.site, dummy_na=True)]
    expected = sm.Logit(status, pd.concat(columns, axis=1).astype(float)).fit(disp=0).fittedvalues
    assert_allclose(
        fixed(learner, 60).fit(X, alone(status)).decision_function(X), expected, atol=1e-4
    )


@pytest.mark.parametrize("name", ["dorfman", "halving", "array_5x5"])
def test_linear_rounds_reach_the_reference_likelihood(shared, name):
    X, tests, expected = load_case(shared, name)
    model = fixed(pb.Linear(), 200).fit(X, tests)
    assert model.score(X, tests) * len(X) == pytest.approx(expected["log_likelihood"], abs=1e-6)


@pytest.mark.parametrize("learner", [*LEARNERS.values(), LinearRegression()])
def test_a_row_of_many_specimens_equals_as_many_rows(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"week": rng.integers(8, size=400), "trap": rng.choice(["a", "b"], 400)})
    sizes = rng.integers(1, 10, len(X))
    results = rng.random(len(X)) > expit(4 - X.week / 3 - (X.trap == "a")) ** sizes
    tubes = pb.PooledTests(np.arange(len(X))[:, None], results, 0.95, 0.98, sizes=sizes)
    members = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    rows = X.loc[X.index.repeat(sizes)], pb.PooledTests(members, results, 0.95, 0.98)
    if isinstance(learner, pb.Tree):
        learner = pb.Tree(1, 20, learner.newton)
    expected = fixed(learner, 4).fit(*rows).decision_function(X)
    assert_allclose(fixed(learner, 4).fit(X, tubes).decision_function(X), expected, atol=1e-4)


def test_zero_rounds_give_the_most_likely_constant():
    members, results = [[0, 1, 2], [0], [1], [3, 4, 5], [4, 6, 7]], [1, 1, 0, 0, 1]
    tests, X = pb.PooledTests(members, results, 0.9, 0.95), np.arange(8.0)[:, None]
    best = minimize_scalar(
        lambda score: -enumerate_statuses(members, results, 0.9, 0.95, [expit(score)] * 8)[0]
    )
    model = fixed(pb.Tree(), 0).fit(X, tests)
    assert model.n_rounds_ == 0
    assert_allclose(logit(model.predict(X)), best.x, atol=1e-6)
    assert model.score(X, tests) == pytest.approx(-best.fun / 8)


@pytest.mark.parametrize("learner", LEARNERS.values())
def test_separation_stays_finite(learner):
    x = np.repeat([[0.0], [1.0]], 200, axis=0)
    score = fixed(learner, 100).fit(x, alone(x[:, 0] > 0)).decision_function([[0], [1]])
    assert -60 < score[0] < -8
    assert 8 < score[1] < 60


@given(st.floats(0, 20), st.floats(0.1, 30), st.floats(1e-3, 5), st.floats(1e-4, 100))
def test_the_line_search_never_loses_on_a_bumpy_gain(ripple, pace, bend, guess):
    def along(step):
        gain = step - bend * step**2 + ripple * (np.cos(pace * step) - 1)
        return gain, 1 - 2 * bend * step - ripple * pace * np.sin(pace * step)

    step = best_step(along, 1.0, guess, 50.0, 1e-3)
    gain, slope = along(step)
    assert gain > 0
    assert step == 50 or abs(slope) <= 1e-3
