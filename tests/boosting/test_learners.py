"""Every learner on every kind of covariate."""

import numpy as np
import pandas as pd
import pytest
from boosting.cases import LEARNERS, fitted_on_visits, fixed, pooled, reloaded, rms, visits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import poolboost as pb

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
OUTSIDE = DecisionTreeRegressor(max_depth=3, min_samples_leaf=200)
each_own_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=list(LEARNERS))


@pytest.mark.parametrize("names", ["age", "site", "contact", "day", "age site contact day"])
@pytest.mark.parametrize("learner", [*LEARNERS.values(), OUTSIDE], ids=[*LEARNERS, "outside"])
def test_learns_each_kind_of_covariate_and_its_blanks(learner, names):
    names = names.split()
    (X, parts), (new, new_parts) = visits(10_000), visits(2000, seed=1)
    model = fixed(learner, 10 * len(names), learning_rate=0.4)
    model.fit(X[names], pooled(parts[names].sum(axis=1) - 2))
    truth = new_parts[names].sum(axis=1) - 2
    error = model.decision_function(new[names]) - truth
    assert rms(error) < 0.4 * truth.std()
    assert abs(error[new[names[0]].isna()].mean()) < 0.25


@pytest.mark.parametrize("learner", [pb.Spline(), pb.Kernel(), pb.Linear(), pb.Tree(1, 300)])
def test_a_date_gives_trend_and_time_of_year(learner):
    days = np.random.default_rng(0).integers(4 * 365, size=12_000)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days.astype("m8[D]")})
    tests = pooled(-3 + days / 1000 + np.cos(2 * np.pi * (days - 182) / 365.25))
    model = fixed(learner, 30, learning_rate=0.5).fit(X, tests)
    dates = pd.DataFrame({"day": ["2020-07-01", "2023-07-01", "2025-01-01", "2025-07-01"]})
    first, last, winter, summer = model.decision_function(dates)
    assert last - first == pytest.approx(1.1, abs=0.4)
    assert summer - winter == pytest.approx(2, abs=0.5)


@each_own_learner
@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_holds_against_the_data(learner, sign):
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    tests = pooled(-2 + np.sin(5 * X[:, 0]) + X[:, 0] + X[:, 1])
    model = fixed(learner, 15, monotone={0: sign}).fit(X, tests)
    curve = model.decision_function(np.column_stack([np.linspace(-2, 2, 300), np.zeros(300)]))
    assert (sign * np.diff(curve)).min() > -1e-12
    assert sign < 0 or np.ptp(curve) > 0.8


@pytest.mark.parametrize("additive", [False, True])
def test_additive_trees_have_no_interaction(additive):
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    tests = pooled(-2.5 + 2.5 * (X > 0).all(axis=1))
    model = fixed(pb.Tree(), 5, additive=additive).fit(X, tests)
    corners = model.decision_function([[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]])
    contrast = corners @ [1, -1, -1, 1]
    assert abs(contrast) < 1e-12 if additive else contrast > 1.5


@each_own_learner
def test_rows_in_no_test_change_nothing_and_get_predictions(learner):
    X, parts = visits(1200)
    tests = pooled(parts.sum(axis=1)[:1000] - 2)
    padded = pb.PooledTests(tests.members, tests.results, 0.95, 0.98, n_rows=1200)
    X.loc[1100:, "age"] = 500
    expected = fixed(learner, 5).fit(X[:1000], tests).predict(X)
    assert_allclose(fixed(learner, 5).fit(X, padded).predict(X), expected, rtol=1e-9)


ODD_COLUMNS = {
    "number": lambda rng, n: rng.normal(size=n),
    "huge": lambda rng, n: 1e15 + np.exp(8 * rng.normal(size=n)),
    "tiny": lambda rng, n: 1e-200 * rng.normal(size=n),
    "adjacent": lambda rng, n: 0.3 + np.spacing(0.3) * rng.integers(3, size=n),
    "stray": lambda rng, n: np.r_[1e90, rng.integers(2, size=n - 1)],
    "constant": lambda rng, n: np.ones(n),
    "rare": lambda rng, n: np.arange(n) == 0,
    "few known": lambda rng, n: np.where(np.arange(n) < 7, rng.normal(size=n), np.nan),
    "one or blank": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, 1),
    "all blank": lambda rng, n: np.full(n, np.nan),
    "category": lambda rng, n: rng.choice(["a", "b", "c", None], n),
    "sparse levels": lambda rng, n: [f"s{code}" for code in rng.geometric(0.2, n)],
    "identifier": lambda rng, n: [f"person {row}" for row in range(n)],
    "date": lambda rng, n: np.datetime64("2020-01-01") + rng.integers(900, size=n).astype("m8[D]"),
    "two days": lambda rng, n: (
        np.datetime64("2020-12-31") + rng.integers(2, size=n).astype("m8[D]")
    ),
    "one day": lambda rng, n: np.full(n, np.datetime64("2020-06-01")),
}


@settings(max_examples=70)
@given(
    st.sampled_from([pb.Tree(3, 5), pb.Tree(3, 5, True), pb.Spline(), pb.Kernel(), pb.Linear()]),
    st.lists(st.sampled_from(list(ODD_COLUMNS)), min_size=1, max_size=3, unique=True),
    st.sampled_from([(24, "dorfman:3"), (200, "master:4"), (160, "array:4x4")]),
    st.sampled_from([None, 3]),
    st.integers(0, 1000),
)
def test_odd_data_never_lowers_the_likelihood_and_survives_saving(learner, names, plan, cv, seed):
    rng, (n, protocol) = np.random.default_rng(seed), plan
    X = pd.DataFrame({name: ODD_COLUMNS[name](rng, n) for name in names})
    tests = pooled(-2.5 + 2 * (X.iloc[:, 0].rank(pct=True) > 0.5), protocol)
    model = pb.PoolBoost(learner, max_rounds=4, cv=cv, n_jobs=1).fit(X, tests)
    assert model.score(X, tests) >= fixed(learner, 0).fit(X, tests).score(X, tests) - 1e-12
    assert reloaded(model).score(X, tests) == model.score(X, tests)


def test_an_outside_learner_may_be_a_pipeline_that_takes_no_blanks():
    X, model = fitted_on_visits(make_pipeline(StandardScaler(), LinearRegression()), rounds=3)
    _, plain = fitted_on_visits(LinearRegression(), rounds=3)
    assert_allclose(model.predict(X), plain.predict(X), rtol=1e-5)


def test_an_outside_learner_must_weigh_rows_of_many_specimens():
    tests = pb.PooledTests(np.arange(20)[:, None], [0, 1] * 10, 1, 1, sizes=[3] * 20)
    with pytest.raises(pb.InputError, match="KNeighborsRegressor takes no sample_weight"):
        fixed(KNeighborsRegressor(), 1).fit(np.arange(20), tests)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": pb.Tree}, r"Write Tree\(\)"),
        ({"learner": "tree"}, "Give Tree"),
        ({"learner": []}, "empty"),
        ({"learner": DecisionTreeClassifier()}, "regressor"),
        ({"learner": pb.Tree(max_depth=0)}, "max_depth is 0"),
        ({"learner": pb.Spline(knots=1.5)}, "knots is 1.5"),
        ({"learner": pb.Kernel(-1)}, "bandwidth is -1"),
        ({"learner": [pb.Tree(), pb.Linear()], "cv": None}, "needs folds"),
        ({"learner": Ridge(), "additive": True}, "cannot be imposed on Ridge"),
        ({"max_rounds": -1}, "max_rounds is -1"),
        ({"learning_rate": 2}, "at most 1"),
        ({"cv": 1}, "2 or more"),
        ({"cv": "five"}, "2 or more"),
        ({"n_jobs": 0}, "n_jobs=` is 0"),
        ({"random_state": "x"}, "random_state"),
        ({"monotone": {"agee": 1}}, "Did you mean 'age'"),
        ({"monotone": {"site": 1}}, "only numbers and booleans"),
        ({"monotone": {"age": 2}}, "sign 2"),
    ],
)
def test_bad_settings_name_their_remedy(options, message):
    X, parts = visits(200)
    with pytest.raises(pb.InputError, match=message):
        pb.PoolBoost(**{"learner": pb.Linear()} | options).fit(X, pooled(parts.age - 2))


@each_own_learner
def test_a_handful_of_rows_give_a_constant(learner):
    X = pd.DataFrame({"site": list("abab"), "age": [20, 30, 40, 50]})
    tests = pb.PooledTests([[0, 1], [2, 3]], [1, 0], 1, 1)
    assert_allclose(fixed(learner, 3).fit(X, tests).predict(X), 1 - 0.5**0.5)
