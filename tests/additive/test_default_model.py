import accuracy
import numpy as np
import pandas as pd
import pytest
from boosting.cases import reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import SCENARIOS, STRESS_SCENARIOS, excess_loss
from scipy.special import expit, logit

import poolboost as pb
from poolboost.models.saving.model_file import model_text

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")


def pooled(log_odds, protocol="dorfman:4", **options):
    return pb.simulate(
        expit(log_odds), protocol, sensitivity=0.95, specificity=0.98, random_state=0, **options
    )


def uniform(n, count):
    values = np.random.default_rng(0).uniform(-1, 1, (n, count))
    return pd.DataFrame(values).add_prefix("x")


@pytest.mark.parametrize("name", ["additive", "interaction", "null", "alike", "registry"])
def test_beats_the_papers_procedure(name):
    scenario = (SCENARIOS | STRESS_SCENARIOS)[name]
    X, screening = scenario.screen(np.random.default_rng(0))
    paper = pb.PoolBoost(accuracy.PAPER_GRID, max_rounds=30, learning_rate=1.0)
    ours, theirs = (
        excess_loss(scenario.log_odds(X), model.fit(X, screening.tests).decision_function(X))
        for model in (pb.PoolBoost(), paper)
    )
    assert ours < max(0.7 * theirs, 0.2)


def test_finds_a_threshold_and_a_corner_and_ignores_noise():
    X = uniform(20_000, 5)
    truth = -3 + 1.0 * (X.x0 > 0.4) + 1.5 * ((X.x1 > 0) & (X.x2 < 0.3))
    model = pb.PoolBoost().fit(X, pooled(truth))

    def at(**values):
        return model.decision_function(X[:500].assign(**values)).mean()

    assert_allclose(at(x0=0.45) - at(x0=0.35), 1, atol=0.2)
    corners = [at(x1=a, x2=b) for a in (-0.5, 0.5) for b in (-0.3, 0.7)]
    assert_allclose(np.subtract(corners, corners[0]), [0, 0, 1.5, 0], atol=0.2)
    assert max(abs(at(**{name: 0.9}) - at(**{name: -0.9})) for name in ("x3", "x4")) < 0.1


def test_a_season_carries_into_next_year():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1095, 12_000), "D")
    tests = pooled(-3 + 1.2 * np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 213) / 365))
    model = pb.PoolBoost().fit(pd.DataFrame({"day": days}), tests)
    later = pd.DataFrame({"day": pd.to_datetime(["2023-02-01", "2023-08-01"])})
    assert_allclose(model.decision_function(later), [-4.2, -1.8], atol=0.35)


def test_constraints_hold_even_against_the_data():
    X = uniform(6_000, 3)
    tests = pooled(-2.5 + np.sin(4 * X.x0) + X.x0 + 2 * X.x1 * X.x2 + X.x0 * X.x1 + X.x1)
    grid = np.linspace(-1.1, 1.1, 200)

    def curves(model):
        rows = (X.iloc[[row] * len(grid)] for row in range(20))
        return np.array([model.decision_function(each.assign(x0=grid)) for each in rows])

    assert np.diff(curves(pb.PoolBoost().fit(X, tests))).min() < -0.01
    rising = curves(pb.PoolBoost(monotone={"x0": 1}).fit(X, tests))
    assert np.diff(rising).min() > -1e-12
    assert np.ptp(rising, axis=1).min() > 1
    assert np.ptp(np.diff(curves(pb.PoolBoost(additive=True).fit(X, tests))), axis=0).max() < 1e-12


def test_threads_saving_and_freezing_change_nothing(tmp_path):
    X, screening = STRESS_SCENARIOS["three-way"].screen(np.random.default_rng(0), 4_000)
    X = X.drop(columns=["x5", "x6"])
    model = pb.PoolBoost(n_jobs=1).fit(X, screening.tests)
    assert model_text(pb.PoolBoost(n_jobs=3).fit(X, screening.tests)) == model_text(model)
    model.save(tmp_path / "model.json")
    loaded = pb.load(tmp_path / "model.json")
    assert loaded.learner_ == model.learner_
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_allclose(loaded.frozen().fit(X, screening.tests).predict(X), model.predict(X))


def test_a_hundred_covariates():
    X = uniform(3_000, 100)
    truth = -2.5 + 1.2 * X.x7.to_numpy()
    model = pb.PoolBoost().fit(X, pooled(truth))
    linear = pb.PoolGLM(interval=None).fit(X, pooled(truth))
    ours, theirs = (excess_loss(truth, each.decision_function(X)) for each in (model, linear))
    assert ours < theirs / 5


@pytest.mark.parametrize("spread", [0, 0.7])
def test_a_category_of_200_levels(spread):
    rng = np.random.default_rng(0)
    site = rng.integers(200, size=10_000)
    truth = -2.5 + spread * rng.normal(size=200)[site]
    X = pd.DataFrame({"site": [f"s{code}" for code in site]})
    loss = excess_loss(truth, pb.PoolBoost().fit(X, pooled(truth)).decision_function(X))
    constant = excess_loss(truth, logit(expit(truth).mean()))
    assert loss < 0.5 * constant + 0.5


@pytest.mark.parametrize("result", [0, 1])
def test_results_that_all_agree(result):
    X = uniform(400, 2)
    tests = pb.PooledTests(np.arange(400).reshape(-1, 4), [result] * 100, 1, 1)
    with pytest.warns(pb.DataWarning, match="Every test"):
        risk = pb.PoolBoost().fit(X, tests).predict(X)
    assert np.ptp(risk) == 0
    assert 0.5 < risk[0] < 1 if result else 0 < risk[0] < 1 / 400


COLUMNS = {
    "number": lambda rng, n: rng.normal(size=n),
    "huge": lambda rng, n: 1e15 + np.exp(8 * rng.normal(size=n)),
    "constant": lambda rng, n: np.ones(n),
    "rare": lambda rng, n: np.arange(n) == 0,
    "blanks": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, rng.integers(3, size=n)),
    "one or blank": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, 1),
    "all blank": lambda rng, n: np.full(n, np.nan),
    "category": lambda rng, n: rng.choice(["a", "b", "c", None], n),
    "one level": lambda rng, n: ["a"] * n,
    "date": lambda rng, n: np.datetime64("2020-01-01") + rng.integers(900, size=n).astype("m8[D]"),
}


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    st.sampled_from([(30, "dorfman:3"), (200, "master:8"), (300, "array:4x4"), (60, "individual")]),
    st.sampled_from([-5, -2, 2]),
    st.sampled_from([0, 30]),
    st.integers(0, 1000),
)
def test_odd_data_gives_finite_risks_no_worse_than_a_constant(names, design, level, jump, seed):
    rng, (n, protocol) = np.random.default_rng(seed), design
    X = pd.DataFrame({name: COLUMNS[name](rng, n) for name in names})
    upper_half = X.iloc[:, 0].rank(method="dense", pct=True).to_numpy() > 0.5 if jump else 0
    tests = pooled(np.full(n, level) + jump * upper_half, protocol)
    model = pb.PoolBoost(n_jobs=1).fit(X, tests)
    assert np.abs(model.decision_function(X)).max() < 20
    constant = pb.PoolBoost(max_rounds=0, cv=None).fit(X, tests)
    assert (model.score(X, tests) - constant.score(X, tests)) * n > -0.5
    assert reloaded(model).score(X, tests) == model.score(X, tests)


@pytest.mark.parametrize("seed", range(3))
def test_kenya(shared, seed):
    X, tests = pb.read(
        shared / "data" / "kenya_hiv.csv",
        covariates=["AGE", "EDUC.", "PAR.", "MA.ST."],
        pools=[("gnum", "groupres")],
        sensitivity=1,
        specificity=1,
    )
    status = pd.read_csv(shared / "data" / "kenya_hiv.csv")["HIV"]
    risk = pb.PoolBoost(random_state=seed).fit(X, tests).predict(X)
    assert 0.02 < risk.min() <= risk.max() < 0.3
    assert abs(risk.mean() - status.mean()) < 0.015


def test_chance_gains_on_little_data_earn_no_trees():
    X = uniform(400, 4)
    for seed in range(8):
        tests = pb.simulate(
            np.full(400, 0.1), "master:5", sensitivity=0.95, specificity=0.98, random_state=seed
        )
        model = pb.PoolBoost().fit(X, tests)
        assert model.learner_.rounds_alone == 0
        constant, *_, chosen = model.cv_results_["log_likelihood"]
        assert chosen >= constant
        assert (chosen > constant) == (np.ptp(model.predict(X)) > 0)
