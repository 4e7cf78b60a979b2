"""Prevalence as the mean fitted risk, for pools of alike specimens."""

import html

import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, master_log_likelihood, maximise, pools, rebuilt, run, run_json
from scipy import optimize, special, stats

import poolboost as pb
from poolboost.models.prevalence.mean_risk import mean_risk
from poolboost.report.analysis import Analysis
from poolboost.report.overview import methods_paragraph

ASSAY = {"sensitivity": 0.95, "specificity": 0.98}


def alike(count=6000, seed=0, log_odds=lambda x: -3 + x):
    """Master pools of 10, in order of x."""
    x = np.sort(np.random.default_rng(seed).normal(size=count))
    risk = special.expit(log_odds(x))
    tests = pb.simulate(risk, "master:10", grouping="arrival", random_state=seed, **ASSAY)
    return pd.DataFrame({"x": x}), tests, risk.mean()


def numbers(found):
    return [found.estimate, found.lower, found.upper]


def test_a_regressions_interval_is_the_profile_widened_for_the_mix_of_covariates():
    X, tests, _ = alike(2000)
    x, model = X["x"].to_numpy(), pb.PoolGLM().fit(X, tests)
    found, risk = mean_risk(model, X, tests), model.predict(X)
    assert found.estimate == pytest.approx(risk.mean())

    def held(mean, slope):
        level = optimize.brentq(lambda a: special.expit(a + slope * x).mean() - mean, -30, 30)
        return master_log_likelihood(level + slope * x, tests.results, 0.95, 0.98)

    centre = special.logit(found.estimate)
    mix = 1.959964 * risk.std() / np.sqrt(len(x)) / (found.estimate * (1 - found.estimate))
    for margin in special.logit([found.lower, found.upper]) - centre:
        limit = special.expit(centre + np.sign(margin) * np.sqrt(margin**2 - mix**2))
        top = maximise(lambda slope, at=limit: held(at, slope[0]), [1.0])[0]
        assert 2 * (model.log_likelihood_ - top) == pytest.approx(CHI_SQUARE, abs=1e-3)


def test_shrunken_risks_are_recalibrated():
    X, tests, _ = alike(20_000)
    unbiased = pb.PoolGLM().fit(X, tests).predict(X).mean()
    for model in (pb.PoolGLM(ridge=600), pb.PoolBoost(pb.Linear(), max_rounds=2, cv=None)):
        assert model.fit(X, tests).predict(X).mean() < 0.9 * unbiased
        assert mean_risk(model, X, tests).estimate == pytest.approx(unbiased, rel=0.03)


def test_with_individual_tests_the_interval_is_nearly_the_binomial_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000)})
    results = rng.random(3000) < special.expit(-2 + 3 * X["x"].to_numpy())
    tests = pools([1] * 3000, results)
    expected = stats.binomtest(int(results.sum()), 3000).proportion_ci(method="wilson")
    found = mean_risk(pb.PoolGLM().fit(X, tests), X, tests)
    assert numbers(found) == pytest.approx([results.mean(), *expected], abs=1e-3)


def test_copies_within_clusters_do_not_narrow_the_interval():
    X, tests, _ = alike(2000)
    rows, copied = tests.resample(np.arange(tests.n_subgroups).repeat(4))
    model = pb.PoolGLM().fit(X, tests)
    once, fourfold = mean_risk(model, X, tests), mean_risk(model, X.iloc[rows], copied)
    assert fourfold.method.endswith("cluster-robust")
    assert 0.8 < (fourfold.upper - fourfold.lower) / (once.upper - once.lower) < 1.4


def test_without_positives_covariates_change_nothing():
    X, tests = pd.DataFrame({"x": np.arange(20.0)}), pools([25] * 20, [0] * 20)
    assert pb.prevalence(tests, covariates=X).equals(pb.prevalence(tests))
    with pytest.warns(pb.PoolboostWarning):
        model = pb.PoolGLM().fit(X, tests)
    assert numbers(mean_risk(model, X, tests)) == pytest.approx([0, 0, 0.007351], abs=5e-7)


def test_covariates_remove_the_bias_of_alike_pools_even_where_risk_is_curved():
    X, tests, truth = alike(30_000, log_odds=lambda x: -4.5 + 3 * np.exp(-(x**2)))
    assert pb.prevalence(tests)["upper"][0] < truth
    found = pb.prevalence(tests, covariates=X).iloc[0]
    assert found["lower"] < truth < found["upper"] < 1.2 * truth


def test_each_group_has_the_mean_of_its_own_specimens_risks():
    X, tests, _ = alike()
    X["group"] = np.where(tests.subgroups % 3, "a", "b")
    X.loc[np.isin(tests.subgroups, tests.test_subgroups[~tests.results][:5]), "group"] = "c"
    table = pb.prevalence(tests, X["group"], covariates=X[["x"]])
    with pytest.warns(pb.ConvergenceWarning):
        risk = pb.PoolGLM(interval=None).fit(X, tests).predict(X)
    assert list(table["estimate"]) == pytest.approx(
        list(X.assign(r=risk).groupby("group")["r"].mean()), rel=2e-3, abs=1e-9
    )
    assert table.iloc[2].equals(pb.prevalence(tests, X["group"]).iloc[2])


def test_the_command_takes_covariates(tmp_path):
    X, tests, _ = alike(2000)
    X.assign(pool=tests.subgroups, result=1 * tests.results[tests.subgroups]).to_csv(
        tmp_path / "lab.csv", index=False
    )
    options = ["--pool", "pool", "result", "--se", "0.95", "--sp", "0.98", "--covariates", "x"]
    [row] = run_json("prevalence", tmp_path / "lab.csv", *options)
    expected = pb.PoolGLM().fit(X, rebuilt(tests)).predict(X).mean()
    assert row["estimate"] == pytest.approx(expected, rel=2e-3)


def test_a_constant_model_with_clusters():
    X, tests, _ = alike(2000, log_odds=lambda x: -3 + 0 * x)
    tests = tests.with_clusters(tests.subgroups % 20)
    found = mean_risk(pb.PoolBoost(pb.Linear(), max_rounds=0, cv=None).fit(X, tests), X, tests)
    assert numbers(found) == pytest.approx(list(pb.prevalence(tests).iloc[0, 3:6]), rel=0.05)


def test_the_command_notices_what_pools_were_sorted_by(tmp_path):
    X, tests, truth = alike()
    results = 1 * tests.results[tests.subgroups]
    noise = np.random.default_rng(1).normal(size=len(X))
    frame = X.assign(noise=noise, pool=tests.subgroups, result=results, ct=40 - 9 * results)
    command = [
        "prevalence",
        tmp_path / "lab.csv",
        "--pool",
        "pool",
        "result",
        "--se",
        ".95",
        "--sp",
        ".98",
    ]
    frame.to_csv(command[1], index=False)
    assert "alike in 'x', and" in run(*command).stderr
    [row], [plain] = run_json(*command), run_json(*command, "--cluster", "none")
    assert plain["upper"] < truth
    assert row["lower"] < truth < row["upper"]


def test_sorting_by_something_that_does_not_matter_changes_nothing():
    X, tests, _ = alike(log_odds=lambda x: -3 + 0 * x)
    assert pb.prevalence(tests, data=X).equals(pb.prevalence(tests))


def by_region(mixed):
    """Pools of 8 within five regions of unequal risk. If ``mixed``, a few span two regions."""
    rng, rows = np.random.default_rng(0), np.arange(12_000)
    region = np.minimum((rows + 3 * mixed) // 2400, 4)
    frame = pd.DataFrame(
        {"age": rng.normal(size=len(rows)), "region": np.array([*"abcde"])[region]}
    )
    status = pd.Series(rng.random(len(rows)) < np.array([0.005, 0.01, 0.01, 0.02, 0.2])[region])
    return frame.assign(pool=rows // 8, result=1 * status.groupby(rows // 8).transform("max"))


MASTER_POOLS = ["--pool", "pool", "result", "--se", "1", "--sp", "1"]


@pytest.mark.parametrize(("job", "mixed"), [("glm", False), ("fit", True)])
def test_a_model_without_the_column_that_filled_the_pools_says_so(job, mixed, tmp_path):
    frame, file = by_region(mixed), tmp_path / "lab.csv"
    frame.to_csv(file, index=False)
    expected = (1 - (1 - frame.groupby("region")["result"].mean()) ** (1 / 8)).mean()
    [row] = run_json("prevalence", file, *MASTER_POOLS, "--keep", "region")
    assert row["estimate"] == pytest.approx(expected, rel=0.005)
    assert 1 - (1 - frame["result"].mean()) ** (1 / 8) < row["lower"]
    command, caution = [job, file, *MASTER_POOLS, "--covariates"], "'region', which the model"
    assert caution in run(*command, "age", "--quick", "--out", tmp_path).stderr
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert f"An estimated {row['estimate']:.2%} of specimens" in page
    assert caution in page
    if job == "glm":
        assert caution in run(*command, "age").stderr
        assert "alike" not in run(*command, "age,region").stderr


def test_mean_risk_looks_at_the_columns_that_the_model_lacks():
    X, tests, truth = alike()
    X["noise"] = np.random.default_rng(1).normal(size=len(X))
    model = pb.PoolGLM(formula="noise").fit(X, tests)
    with pytest.warns(pb.DataWarning, match="alike in 'x', which the model leaves out"):
        found = mean_risk(model, X, tests)
    assert mean_risk(model, X[["noise"]], tests).upper < found.lower < truth < found.upper


def test_a_pools_other_results_are_not_what_it_was_filled_by():
    frame = by_region(mixed=False)
    tests = pb.read(frame, pools=[("pool", "result")], sensitivity=1, specificity=1)[1]
    other = np.random.default_rng(1).random(1500).repeat(8) < 0.1 + 0.6 * frame["result"]
    results = {"other": other.map({True: "Pos", False: "Neg"}), "coded": 1 * other}
    results["comment"] = np.where(other & frame["result"], "phoned", "")
    assert pb.prevalence(tests, data=pd.DataFrame(results)).equals(pb.prevalence(tests))


def test_what_was_worked_out_from_the_results_is_not_what_pools_were_filled_by():
    rng = np.random.default_rng(0)
    risk = 0.06 * rng.uniform(0.3, 1.7, 3000)
    tests = pb.simulate(risk, "master:5", grouping="arrival", random_state=0, **ASSAY)
    positive, done = tests.results[tests.subgroups], np.arange(3000) < 1500
    retest = np.where(positive & done, np.where(rng.random(3000) < 0.25, "pos", "neg"), None)
    columns = {
        "chance": tests.posterior(risk),
        "retest": retest,
        "retest_ct": np.where(retest == "pos", rng.uniform(20, 38, 3000), np.nan),
        "status": np.where(positive, np.where(retest == "pos", "phoned", "waiting"), "sent"),
        "posterior_NG": (positive + rng.normal(size=600).repeat(5)) * risk,
    }
    assert pb.prevalence(tests, data=pd.DataFrame(columns)).equals(pb.prevalence(tests))


def test_what_a_positive_result_prompts_is_not_what_pools_were_filled_by():
    rng = np.random.default_rng(0)
    tests = pb.simulate(
        np.full(4000, 0.05), "master:5", grouping="arrival", random_state=0, **ASSAY
    )
    positive = tests.results[tests.subgroups]
    checked = (rng.random(800) < np.where(tests.results, 0.8, 0.15)).repeat(5)
    columns = {
        "antibiotic": rng.random(4000) < np.where(positive, 0.7, 0.03),
        "visits": rng.poisson(np.where(positive, 2, 0.2)),
        "signed": np.where(checked, "supervisor", "technician"),
    }
    with pytest.warns(pb.DataWarning, match="Results differ by 'signed', which"):
        assert pb.prevalence(tests, data=pd.DataFrame(columns)).equals(pb.prevalence(tests))


def test_a_few_retests_do_not_hide_that_pools_were_sorted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": np.linspace(15, 60, 5000), "pool": np.arange(5000) // 10})
    status = pd.Series(rng.random(5000) < special.expit(1.5 - 0.14 * frame["age"]))
    frame["result"] = 1 * status.groupby(frame["pool"]).transform("max")
    frame["own"] = (1 * status).where(frame["pool"] == frame["pool"][frame["result"] == 1].max())
    layout = {"pools": [("pool", "result")], "result": "own", "sensitivity": 1, "specificity": 1}
    X, tests = pb.read(frame, ["age"], **layout)
    with pytest.warns(pb.DataWarning, match="alike in 'age'"):
        found = pb.prevalence(tests, data=X).iloc[0]
    assert pb.prevalence(tests)["upper"][0] < found["lower"] < status.mean() < found["upper"]


def test_many_clinics_of_one_risk_do_not_raise_the_estimate():
    X, tests, _ = alike(4000, log_odds=lambda x: -3 + 0 * x)
    X["clinic"] = pd.Categorical((np.arange(4000) + 3) // 100)
    plain = pb.prevalence(tests)
    assert (
        pb.prevalence(tests, covariates=X[["clinic"]])["estimate"][0] > 1.05 * plain["estimate"][0]
    )
    assert pb.prevalence(tests, data=X[["clinic"]]).equals(plain)
    found = mean_risk(pb.PoolGLM(formula="1").fit(X, tests), X[["clinic"]], tests)
    assert found.estimate == pytest.approx(plain["estimate"][0])


def test_a_reports_interval_allows_for_villages_too_few_to_hold_out():
    rng, site = np.random.default_rng(1), np.arange(1800) // 60
    X = pd.DataFrame({"x": rng.normal(size=1800), "village": site // 10, "site": site})
    risk = special.expit(-4 + X.village + 0.4 * X.x)
    tests = pb.simulate(risk, "master:5", grouping="arrival", random_state=0, **ASSAY)
    model = pb.PoolGLM(formula="x", random="village/site", interval=None).fit(X, tests)
    by_village = numbers(mean_risk(model, X, tests.with_clusters(X.village)))
    assert numbers(Analysis(model, X, tests).prevalence) == pytest.approx(by_village)
    methods = methods_paragraph(Analysis(model, X, tests), "", [])
    assert "prevalence instead allows for 3 clusters, defined by village" in methods
    assert numbers(mean_risk(model, X, tests.with_clusters(site))) == pytest.approx(by_village)
