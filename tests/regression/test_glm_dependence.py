"""Dependence that nobody stated: covariates of whole traps, and pools of alike people."""

import numpy as np
import pandas as pd
import pytest
from glm_help import pools, rebuilt, refusal, run_json, screened
from scipy import special

import poolboost as pb

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")


def test_noise_that_is_constant_within_traps_has_no_effect(cases):
    command = ["glm", cases / "noise_at_traps.csv", "--size", "count", "--result", "virus"]
    command += ["--se", "1", "--sp", "1", "--covariates", "noise_a,noise_b,noise_c"]
    command += ["--test-terms", "--against", "1"]
    found, stated = run_json(*command), run_json(*command, "--cluster", "noise_a")
    assert found["clusters_found"]
    assert "as clusters" in found["notes"][0]
    for key in ("std_errors", "lower", "p_values"):
        assert found[key] == pytest.approx(stated[key])
    for key in ("term_tests", "nested_test"):
        assert found[key] == [pytest.approx(row) for row in stated[key]]
    assert found["nested_test"][0]["p_value"] > 0.05
    assert run_json(*command, "--cluster", "none")["nested_test"][0]["p_value"] < 1e-4


def test_independent_data_are_left_as_they_are():
    X, tests = screened()
    X, tests = X.round(), rebuilt(tests, sensitivity="estimate")
    asserted = pb.PoolGLM().fit(X, tests.with_clusters("none"))
    assert pb.PoolGLM().fit(X, tests).summary() == asserted.summary()


@pytest.fixture(scope="module")
def alike():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=6000)})
    risk = special.expit(-2.8 + 0.4 * X["x"] + 1.3 * rng.normal(size=1200).repeat(5)).to_numpy()
    options = {"sensitivity": 0.85, "specificity": 0.98, "grouping": "arrival", "random_state": 0}
    tests = rebuilt(pb.simulate(risk, "dorfman:5", **options), sensitivity="estimate")
    return X, risk, tests, pb.PoolGLM().fit(X, tests)


def test_alike_pool_mates_do_not_pass_for_another_assay(alike):
    X, risk, tests, model = alike
    naive = pb.PoolGLM().fit(X, tests.with_clusters("none"))
    assert naive.accuracy_.loc["sensitivity", "upper"] < 0.5
    assert model.accuracy_.loc["sensitivity", "lower"] < 0.85 < model.accuracy_["upper"].iloc[0]
    assert (
        model.random_effects_.loc["(pool)", "lower"] < 1.3 < model.random_effects_["upper"].iloc[0]
    )
    assert "more alike" in model.notes_[0]
    assert not model.site_effects_
    assert model.predict(X).mean() == pytest.approx(risk.mean(), rel=0.1)


def test_households_do_not_pass_for_an_assay_that_misses_most_positives(shared):
    command = ["glm", shared / "data" / "kemri_sars_cov_2.csv", "--pool", "poolnumber", "pool_ct"]
    command += ["--result", "expand_ct", "--ct-below", "45", "--formula", "1", "--sp", "0.98"]
    assert "cannot tell which" in refusal(*command, "--se", "estimate")


def test_refits_keep_the_effects_of_alike_pool_mates(alike):
    X, _, tests, model = alike
    refit = model.for_resample().fit(X, tests.with_clusters("none"))
    assert refit.predict(X) == pytest.approx(model.predict(X), rel=1e-3)


@pytest.mark.parametrize("stated", ["year", "trap"])
def test_noise_at_villages_has_no_effect_whichever_sites_are_named(stated):
    rng, row = np.random.default_rng(0), np.arange(2400)
    X = pd.DataFrame({"village": row // 120, "trap": row // 20, "year": row % 6})
    X["noise"] = rng.normal(size=20)[X["village"]]
    effects = rng.normal(size=20)[X["village"]] + 0.3 * rng.normal(size=120)[X["trap"]]
    tests = pools([10] * 2400, rng.random(2400) > (1 - special.expit(effects - 4)) ** 10)
    found = pb.PoolGLM(formula="noise", random=stated, interval=None).fit(X, tests)
    named = pb.PoolGLM(formula="noise", random=[stated, "village"], interval=None).fit(X, tests)
    assert found.clusters_found_ == ["noise"]
    assert found.conf_int().to_numpy() == pytest.approx(named.conf_int().to_numpy(), abs=1e-3)
    assert found.exact_ == (stated == "trap")
    unseen = X.assign(trap=-1, village=-1)
    for rows in (unseen, X) if stated == "trap" else (unseen,):
        assert found.predict(rows) == pytest.approx(named.predict(rows), rel=1e-3)


def dorfman_of_alike_people(seed, pools, **assay):
    """Without dilution. The mean risk is 7.6%."""
    effects = 1.6 * np.random.default_rng(seed).normal(size=pools).repeat(6)
    options = {"sensitivity": 0.95, "specificity": 0.98, "grouping": "arrival"}
    tests = pb.simulate(special.expit(effects - 3.42), "dorfman:6", random_state=seed, **options)
    return tests.with_accuracy(**assay)


def test_alike_pool_mates_do_not_bend_validated_accuracies():
    tests = dorfman_of_alike_people(0, 500, sensitivity="47/50", specificity="98/100")
    X = pd.DataFrame({"x": np.arange(3000) % 2})
    naive = pb.PoolGLM(interval=None).fit(X, tests.with_clusters("none"))
    model = pb.PoolGLM(interval=None).fit(X, tests)
    boosted = pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None).fit(X, tests)
    found = pb.prevalence(tests).iloc[0]
    assert naive.predict(X).mean() < found["lower"] < 0.076 < found["upper"]
    assert model.predict(X).mean() == pytest.approx(found["estimate"], rel=0.01)
    assert pb.mean_risk(boosted, X, tests).estimate == pytest.approx(found["estimate"])


def test_dilution_that_alike_households_would_explain_is_not_taken_for_granted(shared):
    layout = {"pools": [("poolnumber", "pool_ct")], "result": "expand_ct", "ct_below": 37}
    assay = {"sensitivity": 0.95, "specificity": 0.98, "dilution": "estimate"}
    _, tests = pb.read(shared / "data" / "kemri_sars_cov_2.csv", **layout, **assay)
    found = pb.prevalence(tests).iloc[0]
    # Dilution alone gives 19.3%, and pool effects alone 7.6%.
    assert found["lower"] < 0.076 < 0.193 < found["upper"]


def test_an_accuracy_in_much_doubt_gives_profile_intervals():
    X, tests = screened(count=200)
    model = pb.PoolGLM().fit(
        X[["age"]], rebuilt(tests, sensitivity="estimate").with_clusters("none")
    )
    assert np.diff(model.accuracy_.loc["sensitivity", ["lower", "upper"]]) > 0.25
    assert set(model.summary_frame()["interval"]) == {"profile"}


def test_the_command_shows_effects_that_only_pools_have(shared):
    command = ["glm", shared / "data" / "kemri_sars_cov_2.csv", "--pool", "poolnumber", "pool_ct"]
    command += ["--result", "expand_ct", "--ct-below", "37", "--formula", "1"]
    found = run_json(*command, "--se", "47/50", "--sp", "98/100")
    assert list(found["random_effects"]) == ["(pool)"]
