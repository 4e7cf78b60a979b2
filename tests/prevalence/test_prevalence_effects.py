"""Prevalence with an effect for each site or pool, and with an uncertain assay."""

import json

import numpy as np
import pandas as pd
import pytest
from glm_help import pools, rebuilt, refusal, run, run_json, screened
from scipy import special

import poolboost as pb
from poolboost.feedback import quietly
from poolboost.inference.pool_independence import pool_independence
from poolboost.models.prevalence.mean_risk import mean_risk

NUMBERS = ["estimate", "lower", "upper"]
NORMAL = special.ndtri((np.arange(20_000) + 0.5) / 20_000)


def households(deviation, count=600, seed=0, se=0.9):
    """Dorfman pools of five, whose members share an effect."""
    rng = np.random.default_rng(seed)
    risk = special.expit(-2.8 + deviation * rng.normal(size=count).repeat(5))
    assay = {"sensitivity": se, "specificity": 0.98}
    return pb.simulate(risk, "dorfman:5", grouping="arrival", random_state=rng, **assay)


def survey(seed=0):
    """Tubes from 4 sites in each of 10 villages, in two years. Site numbers restart."""
    rng, site = np.random.default_rng(seed), np.arange(40).repeat(12)
    X = pd.DataFrame({"village": site // 4, "site": site % 4, "year": np.tile([2023, 2024], 240)})
    effects = 0.8 * rng.normal(size=10)[site // 4] + 0.6 * rng.normal(size=40)[site]
    risk = special.expit(-3.5 + effects - 0.7 * (X["year"] - 2023)).to_numpy()
    return X, pools([15] * 480, rng.random(480) < 1 - (1 - risk) ** 15)


def test_the_test_of_independence_holds_its_level_and_has_power():
    def rejections(deviation, count):
        samples = (households(deviation, 300, seed) for seed in range(count))
        return np.mean([pool_independence(t, np.full(1500, -2.5)).p_value < 0.05 for t in samples])

    assert rejections(0, 150) < 0.09
    assert rejections(1.3, 20) > 0.8


def test_independence_is_judged_given_the_fitted_scores_and_needs_retests():
    score = np.sort(np.random.default_rng(0).normal(-3, 1.5, 3000))
    options = {"sensitivity": 0.95, "specificity": 0.98, "grouping": "arrival", "random_state": 0}
    tests = pb.simulate(special.expit(score), "dorfman:5", **options)
    assert pool_independence(tests, np.full(3000, -2.2)).rejected
    assert not pool_independence(tests, score).rejected
    for protocol in ("master:5", "individual"):
        assert (
            pool_independence(pb.simulate(special.expit(score), protocol, **options), score) is None
        )


def test_alike_pool_mates_widen_the_interval_unless_independence_is_asserted():
    tests = households(1.5)
    with pytest.warns(pb.DataWarning, match="more alike than the covariates explain|the usual one"):
        row = pb.prevalence(tests).iloc[0]
    plain = pb.prevalence(tests.with_clusters("none")).iloc[0]
    robust = pb.prevalence(tests.with_clusters(tests.subgroups)).iloc[0]
    assert row["upper"] - row["lower"] > 1.2 * (plain["upper"] - plain["lower"])
    assert row["upper"] - row["lower"] == pytest.approx(robust["upper"] - robust["lower"], rel=0.15)
    assert row["sd[(pool)]_lower"] < 1.5 < row["sd[(pool)]_upper"]


def test_independent_pool_mates_keep_their_results():
    for tests in (screened(count=2000)[1], rebuilt(households(0), sensitivity="estimate")):
        assert pb.prevalence(tests).equals(pb.prevalence(tests.with_clusters("none")))


def test_alike_pool_mates_do_not_pass_for_another_assay():
    tests = rebuilt(households(1.3, 1000, se=0.85), sensitivity="estimate")
    X = pd.DataFrame({"x": np.random.default_rng(1).normal(size=5000)})
    with quietly():
        headline = mean_risk(pb.PoolGLM(interval=None).fit(X, tests), X, tests)
    with pytest.warns(pb.DataWarning, match="Each pool therefore has an effect"):
        row = pb.prevalence(tests).iloc[0]
    assert headline.estimate == pytest.approx(row["estimate"], rel=0.02)
    assert row["sensitivity"] == pytest.approx(0.85, abs=0.08)
    assert row["estimate"] == pytest.approx(special.expit(-2.8 + 1.3 * NORMAL).mean(), rel=0.25)


def test_kemri_keeps_its_estimate_and_gets_a_wider_interval(shared):
    command = ["prevalence", shared / "data" / "kemri_sars_cov_2.csv", "--ct-below", "45"]
    command += [
        "--pool",
        "poolnumber",
        "pool_ct",
        "--result",
        "expand_ct",
        "--se",
        ".95",
        "--sp",
        ".98",
    ]
    [row], [plain] = run_json(*command), run_json(*command, "--cluster", "none")
    assert [row["estimate"], plain["estimate"]] == pytest.approx([0.082871] * 2, abs=5e-7)
    assert row["upper"] - row["lower"] > 1.15 * (plain["upper"] - plain["lower"])
    command[command.index(".95")] = "estimate"
    assert "cannot tell which" in refusal(*command)


def test_validation_counts(shared):
    folder = shared / "reference" / "validation_counts"
    expected = json.loads((folder / "expected.json").read_text())
    [row] = run_json("prevalence", folder / "specimens.csv", *expected["options"].split())
    assert [row[key] for key in NUMBERS] == pytest.approx(
        [expected[key] for key in NUMBERS], rel=1e-5
    )


def test_validation_counts_widen_the_interval_and_dilution_lowers_the_sensitivity():
    def found(se, **options):
        return pb.prevalence(pools([5] * 60, np.arange(60) < 29, se, **options)).iloc[0]

    stated, counted = found(0.9), found("45/50")
    assert counted["lower"] < stated["lower"] < stated["upper"] < counted["upper"]
    assert list(found(0.9, dilution=0.05)) == pytest.approx(list(found(0.9 * 0.95 ** np.log2(5))))


def test_the_mean_over_chicagos_traps(shared):
    expected = json.loads((shared / "reference/site_effects_chicago/expected.json").read_text())
    command = ["prevalence", shared / "data" / "chicago_west_nile.csv", "--size", "NumMosquitos"]
    [row] = run_json(
        *command, "--result", "WnvPresent", "--se", "1", "--sp", "1", "--random", "Trap"
    )
    assert row["method"].startswith("mean over sites")
    assert [row["estimate"], row["sd[Trap]"], row["icc[Trap]"]] == pytest.approx(
        [
            expected["prevalence averaged over traps"],
            expected["no covariates"]["sd"]["Trap"],
            expected["icc"],
        ],
        rel=1e-4,
    )


def test_groups_are_averaged_over_both_levels_of_sites():
    X, tests = survey()
    table = pb.prevalence(tests, "year", random="village/site", data=X, versus=2023)
    model = pb.PoolGLM(formula="C(year)", random="village/site", interval=None).fit(X, tests)
    spread = np.linalg.norm(model.random_effects_["sd"])
    expected = [special.expit(at + spread * NORMAL).mean() for at in model.coefficients_.cumsum()]
    assert list(table["estimate"]) == pytest.approx(expected, rel=1e-3)
    villages = tests.with_clusters(X["village"])
    assert mean_risk(model, X, tests) == mean_risk(model, X, villages)
    assert table["ratio_lower"][1] < table["ratio"][1] < table["ratio_upper"][1] < 1
    assert table["upper"][0] > 1.3 * pb.prevalence(tests, X["year"])["upper"][0]


def test_groups_that_are_sites_get_shrunken_risks():
    X, tests = survey()
    sites = X[["village", "site"]]
    shrunken, own = pb.prevalence(tests, sites, random=sites), pb.prevalence(tests, sites)
    assert own["estimate"].min() == 0 < shrunken["lower"].min()
    assert shrunken["estimate"].max() < own["estimate"].max()
    assert shrunken["estimate"].corr(own["estimate"], method="spearman") > 0.9
    by_year = pb.prevalence(tests, X[["village", "year"]], random=X["village"])
    assert (np.diff(by_year["estimate"].to_numpy().reshape(10, 2)) < 0).all()


def test_groups_and_surveys_without_positives_allow_for_the_sites():
    X, tests = survey()
    for results in (tests.results & (X["year"] == 2023), np.zeros(480)):
        tests = pools([15] * 480, results)
        with quietly():
            row = pb.prevalence(tests, X["year"], random=X["village"]).iloc[1]
        assert row["estimate"] == row["lower"] == 0
        assert 1 < row["upper"] / pb.prevalence(tests, X["year"])["upper"][1] < 3


def test_pools_may_span_clinics(cases):
    command = ["prevalence", cases / "pools_span_clinics.csv", "--pool", "pool", "pool_result"]
    command += ["--result", "own", "--se", "1", "--sp", "1", "--random", "clinic"]
    [row] = run_json(*command)
    assert (row["estimate"], row["sd[clinic]"]) == pytest.approx((5 / 60, 0), abs=1e-6)
    assert "Risk by clinic" in run(*command).stdout
    assert "--estimator firth" in refusal(*command, "--estimator", "firth")


def test_villages_that_a_covariate_reveals_get_effects_beside_the_named_sites():
    rng, site = np.random.default_rng(0), np.arange(80).repeat(12)
    X = pd.DataFrame({"village": site // 4, "site": site, "height": rng.normal(size=20)[site // 4]})
    risk = special.expit(-3.5 + rng.normal(size=20)[site // 4] + 0.3 * rng.normal(size=80)[site])
    tests = pools([15] * 960, rng.random(960) < 1 - (1 - risk) ** 15)
    with pytest.warns(pb.DataWarning, match="beyond the site effects"):
        found = pb.prevalence(tests, covariates="height", random="site", data=X)
    named = pb.prevalence(tests, covariates="height", random="village/site", data=X)
    np.testing.assert_allclose(found[NUMBERS], named[NUMBERS], rtol=1e-3)


@pytest.mark.parametrize("moving", [0, 0.8])
def test_hot_spots_that_move_are_not_taken_for_a_difference_between_years(moving):
    rng, trap, year = np.random.default_rng(0), np.arange(800) % 20, np.arange(800) // 400
    effects = 0.4 * rng.normal(size=20)[trap] + moving * rng.normal(size=(2, 20))[year, trap]
    tests = pools([30] * 800, rng.random(800) > special.expit(4.5 - effects) ** 30)
    X = pd.DataFrame({"trap": trap, "year": year})
    with quietly():
        found = pb.prevalence(tests, "year", random="trap", data=X)
    model = "trap/year" if moving else "trap"
    stated = pb.prevalence(tests.with_clusters("none"), "year", random=model, data=X)
    np.testing.assert_allclose(found[NUMBERS], stated[NUMBERS], rtol=1e-4)
    with quietly():
        regression = pb.PoolGLM(formula="year + (1|trap)", interval=None).fit(X, tests)
    expected = pb.PoolGLM(formula=f"year + (1|{model})", interval=None)
    expected.fit(X, tests.with_clusters("none"))
    np.testing.assert_allclose(regression.std_errors_, expected.std_errors_, rtol=1e-4)
