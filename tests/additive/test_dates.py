"""Seasons, and what is predicted beyond the training dates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boosting.cases import fixed, reloaded
from numpy.testing import assert_allclose
from scipy.special import expit

import poolboost as pb

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
MODELS = {
    "default": lambda: pb.PoolBoost(cv=None),
    "tree": lambda: fixed(pb.Tree(2, 2000, newton=True), 15, learning_rate=0.5),
    "spline": lambda: fixed(pb.Spline(), 25),
    "kernel": lambda: fixed(pb.Kernel(30), 40),
}
each_model = pytest.mark.parametrize("name", MODELS)


def on(*days):
    return pd.DataFrame({"date": pd.to_datetime(list(days))})


def tubes(dates, log_odds, size=20):
    positive = np.random.default_rng(1).random(len(dates)) < 1 - (1 - expit(log_odds)) ** size
    tests = pb.PooledTests(
        np.arange(len(dates))[:, None], positive, 1, 1, sizes=[size] * len(dates), clusters="none"
    )
    return pd.DataFrame({"date": dates}), tests


def seasons(opening, levels, n=1500):
    """Seasons of 140 days. On day 70 the log-odds peak at -3.5 plus the season's level."""
    rng = np.random.default_rng(0)
    year, day = (
        rng.integers(len(levels), size=n * len(levels)),
        rng.integers(140, size=n * len(levels)),
    )
    dates = pd.Timestamp(opening) + pd.to_timedelta(365 * year + day, "D")
    return tubes(dates, -7 + 3.5 * np.exp(-0.5 * ((day - 70) / 25) ** 2) + np.array(levels)[year])


def test_next_years_peak_from_the_file_of_one_season(cases):
    layout = {"size": "count", "result": "virus", "sensitivity": 1, "specificity": 1}
    X, tests = pb.read(cases / "one_season.csv", covariates=["date"], **layout)
    assert_allclose(pb.PoolBoost().fit(X, tests).predict(on("2024-08-13")), 0.024, rtol=0.3)


@each_model
@pytest.mark.parametrize("opening", ["2021-06-01", "2021-10-20"], ids=["summer", "new year"])
@pytest.mark.parametrize("levels", [[0], [0.5, -0.5], [-0.4, -0.4, -0.4, 1.2]], ids=len)
def test_other_years_take_the_usual_course(name, opening, levels):
    model = reloaded(MODELS[name]().fit(*seasons(opening, levels)))
    for year in (-1, len(levels), len(levels) + 5):
        start = pd.Timestamp(opening) + pd.Timedelta(days=round(365.25 * year))
        early, peak = model.decision_function(on(*start + pd.to_timedelta([10, 70], "D")))
        assert abs(peak + 3.5) < np.log(2)
        assert early < peak - 1.5


def test_a_bad_year_carries_into_next_week_and_then_fades():
    X, tests = seasons("2019-06-01", [0, 0, 0, 1.5])
    known = (X.date < "2022-08-05").to_numpy()
    model = pb.PoolBoost(cv=None).fit(X[known], tests[known])
    next_week, next_year, earlier = model.decision_function(
        on("2022-08-10", "2023-08-10", "2020-08-10")
    )
    assert_allclose([next_week, earlier], [-2, -3.5], atol=0.4)
    assert next_year < next_week - 0.7


@pytest.mark.parametrize("learner", [None, pb.Linear()])
def test_a_steady_trend_is_held(learner):
    day = np.random.default_rng(0).integers(2200, size=4000)
    X, tests = tubes(pd.Timestamp("2015-01-01") + pd.to_timedelta(day, "D"), -3 - day / 1100)
    model = fixed(learner, 20).fit(X, tests)
    assert_allclose(model.decision_function(on("2022-01-01", "2030-07-01")), -5, atol=0.35)


@pytest.mark.parametrize("learner", [None, pb.Linear()])
@pytest.mark.parametrize("known", [0, 3, 40])
def test_a_date_that_is_mostly_blank(learner, known):
    X, tests = seasons("2021-06-01", [0], n=300)
    X = X.assign(x=np.arange(300) % 3, date=X.date.where(X.index < known))
    assert np.isfinite(fixed(learner, 3).fit(X, tests).decision_function(X)).all()


def test_the_note_says_what_happens_beyond_the_dates():
    model = pb.PoolBoost(cv=None).fit(*seasons("2021-06-01", [0], n=300))
    with pytest.warns(pb.DataWarning, match="returns to its usual course"):
        model.predict(on("2022-08-01"))
    saved = Path(__file__).parents[1] / "boosting" / "saved"
    with pytest.warns(pb.DataWarning, match="holds its trend at the nearest end.*Fit it again"):
        pb.load(saved / "default.json").predict(pd.read_csv(saved / "rows.csv"))


@pytest.mark.filterwarnings("ignore:Results vary more than chance")
@pytest.mark.parametrize(("seed", "later_north"), [(100, 25), *((s, 0) for s in range(100, 104))])
def test_traps_that_differ_by_chance_make_no_interaction_of_season_and_place(seed, later_north):
    rng, n = np.random.default_rng(seed), 12_000
    trap, year = rng.integers(60, size=n), rng.integers(6, size=n)
    day, (north, east) = 150 + 7 * rng.integers(18, size=n), rng.random((2, 60))
    dates = pd.to_datetime((1000 * (2005 + year) + day).astype(str), format="%Y%j")
    X = pd.DataFrame({"date": dates, "north": north[trap], "east": east[trap]})
    log_odds = rng.normal(-5, 0.6, 6)[year] + rng.normal(north, 0.5)[trap]
    log_odds -= ((day - 225 - later_north * (north[trap] - 0.5)) / 30) ** 2
    sizes = rng.integers(1, 51, n)
    results = rng.random(n) > (1 + np.exp(log_odds)) ** -sizes
    tests = pb.PooledTests(np.arange(n)[:, None], results, 1, 1, sizes=sizes)
    found = pb.interactions(pb.PoolBoost(n_jobs=1).fit(X, tests), X).query("strength > 0.1")
    expected = [{"date", "north"}] if later_north else []
    assert list(map(set, found[["first", "second"]].to_numpy())) == expected
