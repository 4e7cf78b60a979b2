"""Effects, contrasts, interactions and bands, mostly on a model whose formula is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known_model import KnownModel
from scipy import optimize, stats
from scipy.special import expit, logit

import poolboost as pb


def truth(d):
    return -2 + d.a * d.b + 0.5 * d.a**2 + 0.7 * d.flag + 0.3 * (d.site == "south")


MODEL = KnownModel(truth, {"a": "number", "b": "number", "flag": "number", "site": "category"})


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    sites = rng.choice(["north", "south"], 5000, p=[0.7, 0.3]).astype(object)
    sites[:9] = "Jane Doe's farm"
    numbers = {name: rng.uniform(-1, 1, 5000) for name in "ab"}
    return pd.DataFrame({**numbers, "flag": rng.integers(2, size=5000), "site": sites})


@pytest.mark.parametrize("scale", ["risk", "log_odds"])
@pytest.mark.parametrize(("rows", "tolerance"), [(500, 1e-12), (5000, 0.02)])
def test_an_effect_is_the_weighted_mean_prediction(X, scale, rows, tolerance):
    X, weights = X[:rows], np.where(X.b[:rows] > 0, 5, 1)
    curve = pb.effect(MODEL, X, "a", scale=scale, weights=weights)
    on_scale = expit if scale == "risk" else np.asarray
    means = [np.average(on_scale(truth(X.assign(a=a))), weights=weights) for a in curve.value]
    np.testing.assert_allclose(curve[scale], means, rtol=tolerance)


def test_profiles_hold_the_covariates_that_they_name(X):
    at = [{"b": 0, "flag": 0, "site": "North"}, {"b": 1, "flag": 1, "site": "south"}]
    curves = pb.effect(MODEL, X, "a", scale="log_odds", at=at, values=[0, 1])
    assert curves.log_odds.tolist() == pytest.approx([-2, -1.5, -1, 0.5])
    assert curves.profile[0] == "b = 0, flag = 0, site = North"


def test_contrasts_are_the_papers_table(X):
    found = pb.contrasts(MODEL, X)
    assert found[["covariate", "value", "reference"]].to_numpy().tolist() == [
        ["flag", 1, 0],
        ["site", "south", "north"],
    ]
    assert found.change.tolist() == pytest.approx([0.7, 0.3])
    flipped = pb.contrasts(MODEL, X, covariates=["site"], reference={"site": "south"})
    assert flipped.odds_ratio.tolist() == pytest.approx([np.exp(-0.3)])


def test_default_values_single_nobody_out(X):
    X = X.assign(a=X.a.where(X.index != 7, 123.456))
    assert pb.effect(MODEL, X, "site").value.tolist() == ["north", "south"]
    values = pb.effect(MODEL, X, "a").value
    assert values.abs().max() < 1
    assert not values.isin(X.a).any()
    with pytest.raises(pb.InputError, match="too few rows"):
        pb.effect(MODEL, X[:15], "a")


def test_a_date_splits_into_season_and_year():
    days = pd.Series(pd.date_range("2018-01-01", "2021-12-31"))
    X = pd.DataFrame({"day": days[days.dt.month.between(6, 9)]})
    model = KnownModel(
        lambda d: d.day.dt.day_of_year / 100 + (d.day.dt.year - 2020), {"day": "date"}
    )
    season = pb.effect(model, X, "day", part="season", scale="log_odds")
    assert season.value.between(148, 278).all()
    np.testing.assert_allclose(season.log_odds, season.value / 100 - 0.5)
    year = pb.effect(model, X, "day", part="year", scale="log_odds")
    np.testing.assert_allclose(year.log_odds, year.value - 2020 + X.day.dt.day_of_year.mean() / 100)
    assert pb.effect(model, X, "day").value.dt.month.between(5, 10).all()


def test_interaction_strength_is_the_spread_of_the_joint_part(X):
    found = pb.interactions(MODEL, X)
    assert {found["first"][0], found["second"][0]} == {"a", "b"}
    # The product of two uniforms on (-1, 1) has standard deviation 1/3.
    assert found.strength[0] == pytest.approx(1 / 3, rel=0.05)
    assert (found.strength[1:] == 0).all()


@pytest.fixture(scope="module")
def pooled(X):
    tests = pb.simulate(
        expit(truth(X)), "dorfman:4", sensitivity=0.95, specificity=0.98, random_state=0
    )
    return X[["a", "flag"]], tests


def test_bands_agree_with_the_regressions_own_standard_error(pooled):
    X, tests = pooled
    model = pb.PoolGLM().fit(X, tests)
    bands = pb.bootstrap(model, X, tests, n_resamples=150, n_jobs=1)
    found = pb.contrasts(model, X, bands=bands).iloc[0]
    assert found.change == pytest.approx(model.coefficients_["flag"])
    # A standard deviation from 150 draws is good to 6%.
    assert found.upper - found.change == pytest.approx(1.96 * model.std_errors_["flag"], rel=0.18)


def test_a_band_reaches_further_against_the_refits_bias(pooled):
    X, tests = pooled
    bands = pb.bootstrap(pb.PoolGLM().fit(X, tests), X, tests, n_resamples=10, n_jobs=1)
    slopes = np.linspace(0.7, 0.9, 10)
    model, *refits = (KnownModel(lambda d, b=b: b * d.a, {"a": "number"}) for b in [1, *slopes])
    options = {"scale": "log_odds", "values": [-1, 0, 1], "bands": replace(bands, models=refits)}
    curve = pb.effect(model, X, "a", **options)
    margin = stats.t.ppf(0.975, 9) * slopes.std(ddof=1)
    np.testing.assert_allclose(curve.lower, [-1.2 - margin, np.nan, 1 - margin], rtol=0.002)
    np.testing.assert_allclose(curve.upper, [-1 + margin, np.nan, 1.2 + margin], rtol=0.002)


def test_log_odds_are_log_odds_under_any_link(pooled):
    X, tests = pooled
    model = pb.PoolGLM(link="probit").fit(X, tests)
    curve = pb.effect(model, X, "a", scale="log_odds", at={"flag": 1}, values=[0.5])
    expected = logit(model.predict(pd.DataFrame({"a": [0.5], "flag": [1]})))
    np.testing.assert_allclose(curve.log_odds, expected)


def test_copies_of_a_subgroup_never_straddle_a_fold_when_retuning(pooled):
    X, tests = pooled
    X = X.assign(a=tests.subgroups)
    splits = []

    class Watched(pb.PoolBoost):
        def fit(self, X, tests):
            for training, held_out in pb.SubgroupKFold().split(X, tests):
                splits.append(set(X.a.iloc[training]) & set(X.a.iloc[held_out]))
            return super().fit(X, tests)

    model = Watched(pb.Linear(), max_rounds=1).fit(X, tests)
    bands = pb.bootstrap(model, X, tests, n_resamples=10, retune=True, n_jobs=1)
    assert splits == [set()] * 55
    assert all(refit.cv_results_ is not None for refit in bands.models)


def test_threads_and_the_kind_of_table_change_nothing(pooled):
    X, tests = pooled
    curves = []
    for table, name, n_jobs in ((X, "a", 1), (pl.from_pandas(X), "a", 2), (X.to_numpy(), "x0", 1)):
        model = pb.PoolBoost(pb.Spline(1), max_rounds=3, cv=None).fit(table, tests)
        bands = pb.bootstrap(model, table, tests, n_resamples=10, n_jobs=n_jobs)
        curves.append(pb.effect(model, table, name, bands=bands).drop(columns="covariate"))
    assert (curves[0].lower < curves[0].risk).all()
    for other in curves[1:]:
        pd.testing.assert_frame_equal(other, curves[0])


def by_site(counts, copies=1, regression=False):
    """By default a model that ignores site. ``counts`` has positives and totals, tested alone."""
    sites = np.concatenate([[site] * total for site, (_, total) in counts.items()])
    status = np.concatenate([np.arange(total) < found for found, total in counts.values()])
    rows = np.arange(len(sites)).repeat(copies)
    X, clusters = pd.DataFrame({"site": sites[rows]}), rows if copies > 1 else None
    tests = pb.PooledTests(np.arange(len(rows))[:, None], status[rows], 1, 1, clusters=clusters)
    model = pb.PoolGLM() if regression else pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None)
    model.fit(X, tests)
    return model, X, pb.bootstrap(model, X, tests, n_resamples=10, n_jobs=1)


def profile_limit(own, other, inside, outside):
    """Where the profile likelihood of a log odds ratio between two binomials ends."""

    def loss(base, change):
        return -stats.binom.logpmf(*np.transpose([own, other]), expit([base + change, base])).sum()

    def excess(change):
        return optimize.minimize_scalar(loss, args=(change,), bounds=(-9, 9)).fun - edge

    best = sum(stats.binom.logpmf(found, total, found / total) for found, total in (own, other))
    edge = stats.chi2.ppf(0.95, 1) / 2 - best
    return optimize.brentq(excess, inside, outside)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_shrunken_levels_interval_takes_in_its_own_binomial_interval(copies):
    model, X, bands = by_site({"big": (300, 3000), "few": (3, 20)}, copies)
    few = pb.effect(model, X, "site", bands=bands).iloc[1]

    def excess(risk):
        drop = stats.binom.logpmf(3, 20, 0.15) - stats.binom.logpmf(3, 20, risk)
        return 2 * drop - stats.chi2.ppf(0.95, 1)

    limits = [optimize.brentq(excess, 0.15, end) for end in (0.001, 0.999)]
    assert few.risk == pytest.approx(303 / 3020, rel=1e-3)
    assert [few.lower, few.upper] == pytest.approx(limits, rel=0.005)


@pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")
@pytest.mark.parametrize("regression", [False, True])
def test_a_level_with_no_positives_gets_an_interval_from_zero(regression):
    model, X, bands = by_site({"big": (300, 3000), "none": (0, 12)}, regression=regression)
    none = pb.effect(model, X, "site", bands=bands).iloc[1]
    assert none.lower == 0
    assert none.upper == pytest.approx(-np.expm1(-stats.chi2.ppf(0.95, 1) / 24), rel=0.005)
    (change,) = pb.contrasts(model, X, bands=bands).itertuples()
    assert change.lower == -np.inf
    assert change.upper == pytest.approx(profile_limit((0, 12), (300, 3000), 0, 5), abs=0.005)


def test_a_difference_that_the_model_ignores_has_its_profile_likelihood_interval():
    model, X, bands = by_site({"a": (1200, 2000), "b": (19, 30)})
    found = pb.contrasts(model, X, bands=bands).iloc[0]
    assert found.change == 0
    limits = [profile_limit((19, 30), (1200, 2000), 0, end) for end in (-5, 5)]
    assert [found.lower, found.upper] == pytest.approx(limits, abs=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "odds"}, "scale is"),
        ({"at": {"site": "east"}}, "no level 'east'"),
        ({"at": {"a": 1}}, "covariate that varies"),
        ({"at": {"c": 1}}, "no covariate 'c'"),
        ({"values": ["old"]}, "cannot take"),
        ({"part": "season"}, "for a date"),
        ({"weights": [1, 2]}, "weights"),
        ({"bands": True}, "result of bootstrap"),
    ],
)
def test_bad_options_are_named(X, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.effect(MODEL, X, "a", **options)


def test_the_last_day_of_a_leap_year_stays_in_any_other_year():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-12-31"] * 20)})
    model = KnownModel(lambda d: d.day.dt.year, {"day": "date"})
    curve = pb.effect(model, X, "day", part="year", values=[2019, 2020], scale="log_odds")
    assert curve.log_odds.tolist() == [2019, 2020]
