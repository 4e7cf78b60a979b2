"""Site effects, clusters and an estimated assay, beside boosted scores."""

import json

import numpy as np
import pandas as pd
import pytest
from boosting.cases import fixed, reloaded
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import poolboost as pb
from poolboost.cli.main import main
from poolboost.models.saving.model_file import model_text

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
TUBES = {"size": "count", "result": "virus", "sensitivity": 1, "specificity": 1}
# The boosted model and the regression have different slopes, so their estimates differ a little.
ACCURACY_GAP = 0.01


def traps(count=40, sd=1.0, n=3000):
    """Tubes of ten, and each trap's effect. ``noise`` is constant within traps."""
    rng = np.random.default_rng(0)
    trap, effects, x = rng.integers(count, size=n), sd * rng.normal(size=count), rng.normal(size=n)
    X = pd.DataFrame(
        {"trap": [f"t{k}" for k in trap], "x": x, "noise": rng.normal(size=count)[trap]}
    )
    positive = rng.random(n) < 1 - (1 - expit(-4 + 0.7 * x + effects[trap])) ** 10
    return X, pb.PooledTests(np.arange(n)[:, None], positive, 1, 1, sizes=[10] * n), effects


def at(names, x=0.0):
    return pd.DataFrame({"trap": names, "x": x, "noise": 0.0})


@pytest.mark.parametrize("learner", [None, pb.Linear()])
def test_site_effects_agree_with_the_mixed_regression(learner):
    X, tests, _ = traps()
    model = fixed(learner, 10, random="trap").fit(X[["trap", "x"]], tests)
    oracle = pb.PoolGLM(random="trap").fit(X[["trap", "x"]], tests)
    columns = ["sd", "lower", "upper"]
    assert_allclose(model.random_effects_[columns], oracle.random_effects_[columns], rtol=0.05)
    rows = at([*(f"t{k}" for k in range(40)), "new"])
    assert_allclose(model.decision_function(rows), oracle.decision_function(rows), atol=0.15)
    assert_array_equal(reloaded(model).predict(rows), model.predict(rows))
    assert reloaded(model).summary() == model.summary()


def test_a_new_site_is_the_average_over_sites_and_says_so():
    X, tests, effects = traps()
    model = pb.PoolBoost(random="trap").fit(X, tests)
    with pytest.warns(pb.DataWarning, match="average over sites"):
        risk = model.predict(at(["new"]))
    assert_allclose(risk, expit(-4 + effects).mean(), rtol=0.2)
    assert "held-out sites" in model.summary()
    low, high = model.decision_function(at(["t0"] * 2).assign(noise=[-1.5, 1.5]))
    assert abs(high - low) < 0.3


@pytest.mark.parametrize(("count", "sd"), [(2, 1.0), (30, 0.0)])
def test_two_sites_and_sites_that_do_not_differ(count, sd):
    X, tests, effects = traps(count, sd)
    model = pb.PoolBoost(random="trap").fit(X[["trap", "x"]], tests)
    assert_allclose(model.decision_function(at(["t0", "t1"])), -4 + effects[:2], atol=0.25)


def test_sites_among_the_columns_of_an_array():
    X, tests, effects = traps(10, n=1500)
    array = np.column_stack([X.x, X.trap.str[1:].astype(int)])
    model = pb.PoolBoost(cv=None, random="x1").fit(array, tests)
    found = model.decision_function(np.column_stack([np.zeros(10), np.arange(10)]))
    assert np.corrcoef(found, effects)[0, 1] > 0.8


@pytest.mark.parametrize("coded", [False, True])
def test_a_cluster_that_is_also_a_covariate_keeps_its_effect(coded):
    X, tests, effects = traps()
    X = X.assign(trap=X.trap.str[1:].astype(int)) if coded else X
    with pytest.warns(pb.DataWarning, match="names the clusters"):
        model = pb.PoolBoost().fit(X[["trap", "x"]], tests.with_clusters(X.trap.to_numpy()))
    found = model.decision_function(at([k if coded else f"t{k}" for k in range(40)]))
    assert np.polyfit(effects, found, 1)[0] > 0.7
    assert model.site_columns_ == ["trap"]


def test_noise_shared_by_traps_earns_no_held_out_gain(cases):
    names = ["noise_a", "noise_b", "noise_c"]
    X, tests = pb.read(cases / "noise_at_traps.csv", covariates=names, **TUBES)
    with pytest.warns(pb.DataWarning, match="treat those groups as clusters"):
        model = pb.PoolBoost().fit(X, tests)
    chosen = model.cv_results_.query("selected").iloc[0]
    assert chosen.log_likelihood - model.cv_results_.log_likelihood[0] <= 2 * chosen.std_error
    assert "treated as one cluster" in model.summary()
    # Known traps still get their own risks.
    assert (
        model.score(X, tests)
        > fixed(None, 0).fit(X, tests.with_clusters("none")).score(X, tests) + 0.02
    )


def test_found_clusters_do_not_break_a_monotone_constraint():
    X, tests, _ = traps(n=1500)
    model = pb.PoolBoost(cv=None, monotone={"noise": 1}).fit(X[["noise"]], tests)
    assert model.clusters_found_ == ["noise"]
    assert np.diff(model.predict(X[["noise"]].sort_values("noise"))).min() > -1e-12


def test_a_small_site_is_not_named_in_the_file():
    X, tests, _ = traps(10, n=600)
    X.loc[0, "trap"] = "Private garden"
    tests = pb.PooledTests(tests.members, tests.results, 1, 1, sizes=[1] + [10] * 599)
    assert "Private" not in model_text(pb.PoolBoost(cv=None, random="trap").fit(X, tests))


def dorfman(shared_sd=0.0, n=6_000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n)})
    risk = expit(-2.8 + 0.8 * X.x + shared_sd * rng.normal(size=n // 4).repeat(4))
    status = rng.random(n) < risk
    pools = np.arange(n).reshape(-1, 4)

    def assay(truth):
        return rng.random(len(truth)) < np.where(truth, 0.85, 0.02)

    first = assay(status.to_numpy().reshape(-1, 4).any(axis=1))
    retested = pools[first].ravel()
    results = np.r_[first, assay(status.to_numpy()[retested])]
    return X, pb.PooledTests([*pools, *retested[:, None]], results, "estimate", 0.98)


def test_an_estimated_sensitivity_agrees_with_the_regression():
    X, tests = dorfman()
    model, oracle = pb.PoolBoost(cv=None).fit(X, tests), pb.PoolGLM().fit(X, tests)
    assert_allclose(model.accuracy_, oracle.accuracy_, atol=ACCURACY_GAP)
    assert_allclose(model.predict(X).mean(), oracle.predict(X).mean(), rtol=0.02)
    assert reloaded(model).score(X, tests) == model.score(X, tests)
    assert "The estimate of the sensitivity" in model.summary()


@pytest.mark.parametrize(
    "assay", [(0.85, "estimate"), (0.85, 0.98, "estimate")], ids=["sp", "loss"]
)
def test_an_estimated_specificity_or_dilution_agrees_with_the_regression(assay):
    X, tests = dorfman()
    tests = tests.with_accuracy(*assay)
    model, oracle = pb.PoolBoost(cv=None).fit(X, tests), pb.PoolGLM().fit(X, tests)
    assert len(model.accuracy_) == 1
    assert_allclose(model.accuracy_, oracle.accuracy_, atol=ACCURACY_GAP)


def test_alike_pool_mates_get_an_effect_before_the_assay_is_estimated():
    X, tests = dorfman(shared_sd=1.5, n=3000)
    with pytest.warns(pb.DataWarning, match="more alike"):
        allowed = pb.PoolBoost(cv=None, level=None).fit(X, tests)
    naive = pb.PoolBoost(cv=None, level=None).fit(X, tests.with_clusters("none"))
    oracle = pb.PoolGLM(interval=None).fit(X, tests).accuracy_.estimate.iloc[0]
    assert allowed.accuracy_.estimate.iloc[0] == pytest.approx(oracle, abs=ACCURACY_GAP)
    assert allowed.random_effects_.sd.iloc[0] == pytest.approx(1.5, rel=0.3)
    assert naive.random_effects_.empty
    refit = allowed.for_resample().fit(X, tests.with_clusters("none"))
    assert refit.predict(X).mean() == pytest.approx(allowed.predict(X).mean(), rel=0.01)
    assert list(refit.random_effects_.index) == ["(pool)"]


def test_an_accuracy_without_retests_is_refused():
    X, tests, _ = traps(n=300)
    with pytest.raises(pb.InputError, match="Cannot estimate the sensitivity"):
        pb.PoolBoost(cv=None).fit(X[["x"]], tests.with_accuracy("estimate", 1))


def test_the_command_writes_each_sites_risk(tmp_path):
    X, tests, effects = traps(12, n=900)
    X.assign(trap=X.trap.str[1:], count=10, virus=1 * tests.results).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = "--size count --result virus --se 47/50 --sp 1 --covariates x --random trap --quick"
    arguments = ["fit", str(tmp_path / "t.csv"), *options.split(), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    assert json.loads((tmp_path / "out" / "model.json").read_text())["model"]["sites"]
    assert pd.read_csv(tmp_path / "out" / "sites.csv").trap[0] == effects.argmax()
