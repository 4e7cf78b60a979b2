"""Clusters of unequal risk, and groups that cannot measure their own clustering."""

import re

import numpy as np
import pandas as pd
import pytest
from glm_help import pools, refusal, run, run_json
from scipy import optimize, special, stats

import poolboost as pb
from poolboost.feedback import quietly

TUBES, SIZE = 20, 25


def traps(deviation, donors=40):
    """An area with four traps per donor, then one with a trap, and one without positives."""
    rng = np.random.default_rng(0)
    hazard = 0.01 * np.exp(deviation * rng.normal(size=4 * donors).repeat(TUBES))
    results = [*(rng.random(len(hazard)) < -np.expm1(-SIZE * hazard)), *[1] * 5, *[0] * 35]
    trap = np.arange(len(results)) // TUBES
    area = np.append(trap[: len(hazard)] // 4, trap[len(hazard) :])
    return pools([SIZE] * len(results), results, clusters=trap), area


@pytest.mark.filterwarnings("ignore:Some clusters have a higher risk")
def test_a_group_in_one_cluster_is_as_uncertain_as_the_other_groups_clusters_are_varied():
    tests, area = traps(1.0)
    lone, negative = (row for _, row in pb.prevalence(tests, area).tail(2).iterrows())
    assert lone["method"].endswith("clustering borrowed from other groups")
    effects = np.exp(stats.norm.ppf((np.arange(2000) + 0.5) / 2000) - 0.5)

    def limit(count, chance):
        """The mean hazard at which a trap has at most this many positives with this chance."""

        def excess(hazard):
            return (
                stats.binom.cdf(count, TUBES, -np.expm1(-SIZE * hazard * effects)).mean() - chance
            )

        return -np.expm1(-optimize.brentq(excess, 1e-6, 10))

    expected = [limit(4, 0.975), limit(5, 0.025), limit(0, 0.025)]
    np.testing.assert_allclose(
        [lone["lower"], lone["upper"], negative["upper"]], expected, rtol=0.3
    )


def test_clusters_that_do_not_differ_widen_little():
    tests, area = traps(0.0)
    borrowed = pb.prevalence(tests, area)["upper"].tail(2)
    independent = pb.prevalence(tests.with_clusters(None), area)["upper"].tail(2)
    assert (independent < borrowed).all()
    assert (borrowed < 1.15 * independent).all()


def test_without_any_positive_more_clusters_give_a_lower_limit():
    def found(count):
        return pb.prevalence(pools([50] * 120, [0] * 120, clusters=np.arange(120) % count)).iloc[0]

    independent = 1 - 0.025 ** (1 / 6000)
    assert independent < found(60)["upper"] < 1.5 * independent < found(3)["upper"]
    assert found(3)["method"].endswith("clustering assumed")


def test_where_no_group_has_two_clusters_there_is_no_interval(cases):
    options = ["--size", "count", "--result", "virus", "--se", "1", "--sp", "1", "--by", "area"]
    message = refusal("prevalence", cases / "one_trap_an_area.csv", *options, "--cluster", "trap")
    assert "single cluster" in message
    with pytest.raises(pb.InputError, match="single cluster"):
        pb.prevalence(pools([5] * 4, [0, 1, 0, 0], clusters=["a"] * 4))


def unequal_traps(seed=0, slope=0.0, fall=0.0):
    """Tubes of 40 from 60 traps, in two years. The busiest traps have the lowest risks."""
    rng = np.random.default_rng(seed)
    trap = np.arange(60).repeat(np.where(np.arange(60) < 20, 120, 40))
    X = pd.DataFrame({"x": rng.normal(size=len(trap)), "year": np.arange(len(trap)) % 2})
    effects = rng.uniform(-1.7, 1.7, 60) - 0.8 * (np.arange(60) < 20)
    risk = special.expit(-4.6 + slope * X["x"] - fall * X["year"] + effects[trap])
    infected = rng.binomial(40, risk)
    return X, pools([40] * len(trap), infected > 0, clusters=trap), pd.Series(infected / 40)


@pytest.mark.parametrize(
    "estimate",
    [
        lambda X, tests: pb.mean_risk(pb.PoolGLM().fit(None, tests), None, tests),
        lambda X, tests: pb.prevalence(tests.with_accuracy("9999/10000", 1), covariates=X).iloc[0],
        lambda X, tests: pb.prevalence(tests, covariates=X).iloc[0],
        lambda X, tests: pb.mean_risk(pb.PoolGLM(interval=None).fit(X, tests), X, tests),
        lambda X, tests: pb.mean_risk(pb.PoolGLM(interval=None, ridge=50).fit(X, tests), X, tests),
    ],
    ids=["constant", "validated", "covariates", "regression", "shrunken"],
)
def test_tubes_from_unequal_traps_give_the_share_of_specimens_that_were_infected(estimate):
    X, tests, infected = unequal_traps()
    assert estimate(X, tests.with_clusters("none")).upper < infected.mean()
    assert estimate(X, tests).estimate == pytest.approx(infected.mean(), rel=0.06)


def test_traps_that_are_found_from_a_covariate_are_allowed_for_alike():
    X, tests, infected = unequal_traps(slope=0.5)
    X["height"] = np.random.default_rng(1).normal(size=60)[tests.groups]
    with pytest.warns(pb.DataWarning, match="as clusters"):
        found = pb.prevalence(tests.with_clusters(None), covariates=X)
    assert found["estimate"][0] == pytest.approx(infected.mean(), rel=0.06)


@pytest.mark.parametrize("model", [pb.PoolGLM(interval=None), pb.PoolBoost(pb.Linear(), cv=None)])
def test_the_mean_risk_uses_the_clusters_that_its_model_finds(model):
    X, tests, infected = unequal_traps(slope=0.5)
    X["height"] = np.random.default_rng(1).normal(size=60)[tests.groups]
    with quietly():
        model.fit(X, tests.with_clusters(None))
    found, stated = (pb.mean_risk(model, X, each) for each in (tests.with_clusters(None), tests))
    assert found.estimate == pytest.approx(infected.mean(), rel=0.06)
    assert [found.lower, found.upper] == pytest.approx([stated.lower, stated.upper])


def test_groups_within_unequal_traps_are_each_corrected_and_compared_as_pairs():
    X, tests, infected = unequal_traps(fall=0.5)
    table = pb.prevalence(tests, X["year"], covariates=X[["x"]], versus=0)
    expected = infected.groupby(X["year"]).mean()
    assert list(table["estimate"]) == pytest.approx(list(expected), rel=0.1)
    assert table["ratio_lower"][1] < np.exp(-0.5) < table["ratio_upper"][1] < 0.9


@pytest.mark.parametrize("by", [None, "year"])
def test_a_constant_risk_that_is_far_too_low_is_corrected(by):
    X, tests, infected = unequal_traps()
    with pytest.warns(pb.DataWarning, match="allow for that"):
        found = pb.prevalence(tests, by and X[by])
    expected = infected.groupby(X["year"] * bool(by)).mean()
    assert list(found["estimate"]) == pytest.approx(list(expected), rel=0.1)
    assert (pb.prevalence(tests.with_clusters("none"), by and X[by])["upper"] < expected).all()


def test_another_estimator_is_kept_and_a_note_gives_the_corrected_figure():
    _, tests, infected = unequal_traps()
    with pytest.warns(pb.DataWarning, match="Corrected for that") as notes:
        found = pb.prevalence(tests, estimator="firth")["estimate"]
    usual = pb.prevalence(tests.with_clusters("none"), estimator="firth")["estimate"]
    assert found[0] == pytest.approx(usual[0], rel=1e-9)
    stated = float(re.search(r"together is ([\d.]+)", str(notes[0].message))[1])
    assert stated == pytest.approx(infected.mean(), rel=0.06)


def test_clusters_leave_the_estimate_where_retests_count_the_positives():
    trap = np.arange(20).repeat(100)
    risk = special.expit(-2.5 + np.random.default_rng(0).normal(size=20))[trap]
    perfect = {"sensitivity": 1, "specificity": 1, "grouping": "arrival", "random_state": 0}
    tests = pb.simulate(risk, "dorfman:5", **perfect).with_clusters(trap)
    found = pb.prevalence(tests, covariates=np.arange(2000) % 2).iloc[0]
    assert found["estimate"] == pytest.approx(tests.posterior(0.1).mean())
    assert "cluster effects" not in found["method"]


def test_clusters_whose_results_all_agree_keep_the_usual_estimate_with_a_warning():
    tests = pools([10] * 80, np.arange(80) < 24, clusters=np.arange(80) // 4)
    with pytest.warns(pb.DataWarning, match="may be too low"):
        assert pb.prevalence(tests)["estimate"][0] == pytest.approx(1 - 0.7**0.1)


def test_a_correction_within_a_standard_error_is_beside_the_estimate_in_every_output(cases):
    command = ["prevalence", cases / "site_numbers_restart.csv", "--size", "count", "--per", "1000"]
    command += ["--result", "result", "--se", "1", "--sp", "1", "--cluster", "village,site"]
    [row], shown = run_json(*command), run(*command)
    assert row["estimate"] == pytest.approx(1000 * (1 - (1 - 23 / 96) ** (1 / 10)))
    assert 0 < row["corrected_overall"] - row["estimate"] < (row["upper"] - row["lower"]) / 3.92
    assert row["corrected_overall_upper"] > row["upper"]
    [limit] = run_json(*command, "--one-sided", "--level", "0.975")
    assert limit["upper"] == pytest.approx(row["corrected_overall_upper"], rel=0.02)
    assert f"{row['corrected_overall']:.4g}" in shown.stdout
    assert (
        f"{row['corrected_overall']:.4g} per 1,000, in place of {row['estimate']:.4g}"
        in shown.stderr
    )
