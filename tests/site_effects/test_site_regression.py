"""`PoolGLM` with site effects: its tables, predictions, files and refusals."""

import numpy as np
import pandas as pd
import pytest
from glm_help import pools, rebuilt, refusal, run, run_json
from scipy import special
from site_help import GRID, people, tube_terms, tubes

import poolboost as pb
from poolboost.inference.sites.fit import fit_sites
from poolboost.inference.sites.groupings import groupings_of
from poolboost.likelihood.links import LOGIT

pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")


@pytest.fixture(scope="module")
def survey():
    X, tests, effects = tubes()
    return X, tests, effects, pb.PoolGLM(random="site").fit(X, tests)


def test_a_known_site_has_its_posterior_risk_and_a_new_one_the_mean(survey):
    X, tests, _, model = survey
    (intercept, slope), sd = model.coefficients_, model.random_effects_.loc["site", "sd"]
    terms = tube_terms(intercept + slope * X["x"].to_numpy(), sd, X["site"], tests)
    posterior, table = special.softmax(terms, axis=1), model.site_effects_["site"]
    np.testing.assert_allclose(table["effect"], posterior @ GRID * sd, atol=1e-5)
    risks = special.expit(intercept + sd * GRID)
    np.testing.assert_allclose(model.predict(table.assign(x=0)), posterior @ risks, rtol=0.01)
    mean = np.average(risks, weights=np.exp(-(GRID**2) / 2))
    for rows in ({"x": [0], "site": ["new"]}, {"x": [0], "site": [None]}, {"x": [0]}):
        assert model.predict(rows) == pytest.approx(mean)
    by_site = model.predict_interval(X).groupby(X["site"]).mean()
    np.testing.assert_allclose(by_site["risk"], table["risk"], rtol=1e-6)
    # A single row's interval also carries the slope's error, which its site's mean does not.
    widths = (by_site["upper"] - by_site["lower"]).to_numpy() / (table["upper"] - table["lower"])
    assert widths.between(1, 1.25).all()


def test_five_thousand_sites_give_the_truth_and_intervals_that_cover():
    X, tests, effects = tubes(5000, 3, seed=2)
    model = pb.PoolGLM(random="site", interval=None).fit(X, tests)
    assert np.abs((model.coefficients_ - [-3, 0.5]) / model.std_errors_).max() < 3
    assert model.random_effects_.loc["site", "sd"] == pytest.approx(0.8, abs=0.07)
    table = model.site_effects_["site"]
    covered = (table["effect_lower"] < effects) & (effects < table["effect_upper"])
    assert 0.93 < covered.mean() < 0.97


def test_sites_that_do_not_differ_give_the_plain_fit():
    X = pd.DataFrame({"x": np.tile(np.arange(10), 8), "site": np.arange(8).repeat(10)})
    tests = pools([5] * 80, X["x"].isin([2, 7, 9]))
    model, plain = pb.PoolGLM(random="site").fit(X, tests), pb.PoolGLM(formula="x").fit(X, tests)
    spread = model.random_effects_.loc["site"]
    assert list(spread[["sd", "lower", "icc", "p_value"]]) == [0, 0, 0, 1]
    assert 0.1 < spread["upper"] < 1
    assert model.converged_
    np.testing.assert_allclose(model.coefficients_, plain.coefficients_, atol=1e-6)
    np.testing.assert_allclose(model.std_errors_, plain.std_errors_, rtol=1e-4)


def test_a_covariate_of_whole_sites_is_judged_by_the_number_of_sites(survey):
    X, tests, *_ = survey
    X = X.assign(treated=X.index // 12 % 2)
    model = pb.PoolGLM(random="site").fit(X, tests)
    table, terms = model.summary_frame(), model.term_tests(X, tests)
    assert 14 < table.loc["treated", "df"] < 20
    assert table.loc["x", "df"] > 100
    assert terms.loc["treated", "p_value"] == pytest.approx(
        table.loc["treated", "p_value"], abs=0.03
    )
    assert model.lr_test("x", X, tests)["p_value"] == pytest.approx(terms.loc["treated", "p_value"])


def test_a_level_without_positives_has_a_bound(survey):
    X, tests, *_ = survey
    X = X.assign(never=~tests.results & (X.index % 9 == 0))
    separated = pb.PoolGLM(random="site").fit(X, tests)
    without = pb.PoolGLM(formula="x + (1|site)").fit(X[~X["never"]], tests[~X["never"].to_numpy()])
    assert separated.separated_ == ["never"]
    assert separated.conf_int().loc["never", "upper"] < 0
    bound = separated.conf_int().loc["never", "upper"]
    matrix, sites = separated.design_matrix(X)[:, :2], groupings_of(X, "site")
    held = fit_sites(matrix, tests, LOGIT, sites, offset=bound * X["never"].to_numpy())
    deviance = 2 * (separated.log_likelihood_ - held.log_likelihood)
    assert deviance == pytest.approx(held.critical_value(held.contrasts[0], 0.95) ** 2, abs=0.03)
    found, expected = (each.random_effects_.drop(columns="icc") for each in (separated, without))
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_repeated_rows_fit_as_if_written_out():
    X, tests, _ = tubes(10, 6)
    counted = rebuilt(tests, sizes=tests.sizes, repeats=1 + np.arange(60) % 3)
    rows, long = counted.written_out()
    model = pb.PoolGLM(random="site")
    assert model.fit(X, counted).summary() == model.fit(X.iloc[rows], long).summary()


@pytest.mark.parametrize("random", ["village/site", ["site", "week"]])
def test_a_saved_model_predicts_the_same_and_names_no_small_site(random, tmp_path):
    X, tests = people(np.arange(720) // 24, seed=1)
    site = np.where(X.index < 4, "Mrs Secret's farm", X["site"].astype(str))
    X = X.assign(site=site, village=X.index // 120, week=X.index // 4 % 6)
    model = pb.PoolGLM(formula="x", random=random, interval=None).fit(X, tests)
    model.save(tmp_path / "model.json")
    assert "Secret" not in (tmp_path / "model.json").read_text()
    loaded = pb.load(tmp_path / "model.json")
    assert loaded.summary() == model.summary()
    pd.testing.assert_frame_equal(loaded.predict_interval(X), model.predict_interval(X))
    np.testing.assert_array_equal(loaded.predict(X[:4]), loaded.predict(X[:4].assign(site="new")))


def test_a_nested_site_is_known_by_its_village_too():
    X, tests, _ = tubes(24, 10, seed=4)
    X = X.assign(village=X.index // 40, site=X.index // 10 % 4)
    model = pb.PoolGLM(formula="(1|village/site)", interval=None).fit(X, tests)
    villages, sites = model.site_effects_.values()
    np.testing.assert_allclose(model.predict(sites), sites["risk"], rtol=1e-6)
    np.testing.assert_allclose(model.predict(villages.assign(site=9)), villages["risk"], rtol=1e-6)


@pytest.mark.parametrize(
    ("random", "message"),
    [
        ("one", "two sites or more"),
        ("row", "single row"),
        (["site", "copy"], "in the same way"),
        ("gappy", "'gappy' is blank in the row labelled 3"),
        ("site//x", "Name a column"),
        (7, "Name a column"),
        ("result", "agree so fully"),
    ],
)
def test_refusals(survey, random, message):
    X, tests, *_ = survey
    X = X.assign(one="a", row=X.index, copy=X["site"] + "!", gappy=X["site"].mask(X.index == 3))
    X["result"] = X["site"] + tests.results.astype(str)
    with pytest.raises(pb.InputError, match=message):
        pb.PoolGLM(formula="x", random=random).fit(X, tests)


def test_a_false_peak_of_laplaces_approximation_is_not_reported():
    X, tests = people(np.random.default_rng(0).integers(0, 200, 1500), "master:5", sd=1)
    with pytest.raises(pb.InputError, match="say too little of each 'site'"):
        pb.PoolGLM(random="site").fit(X, tests)


def test_clusters_that_the_sites_do_not_cover_are_not_ignored(survey):
    X, tests, _, model = survey
    with pytest.raises(pb.InputError, match="village/site"):
        pb.PoolGLM(random="site").fit(X, tests.with_clusters(X.index // 48))
    same = pb.PoolGLM(random="site").fit(X, tests.with_clusters(X["site"]))
    pd.testing.assert_frame_equal(same.summary_frame(), model.summary_frame())


def test_the_command_writes_coefficients_and_ranked_sites(survey, tmp_path):
    X, tests, _, model = survey
    data, out = tmp_path / "traps.csv", tmp_path / "out"
    X.assign(count=10, virus=tests.results.astype(int)).to_csv(data, index=False)
    command = ["glm", data, "--size", "count", "--result", "virus", "--se", "1", "--sp", "1"]
    found = run_json(*command, "--formula", "x + (1|site)")["random_effects"]["site"]
    assert found == pytest.approx(model.random_effects_.loc["site"].to_dict())
    result = run(*command, "--covariates", "x", "--random", "site", "--out", out, "--quick")
    assert result.exit_code == 0
    assert model.summary() in result.stdout
    coefficients = pd.read_csv(out / "coefficients.csv", index_col="term")
    np.testing.assert_allclose(coefficients["upper"], model.conf_int()["upper"], rtol=1e-5)
    ranked = model.site_effects_["site"].sort_values("risk", ascending=False)
    assert list(pd.read_csv(out / "sites.csv")["site"]) == list(ranked["site"])
    assert run("predict", out / "model.json", data, "--out", tmp_path / "new.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "new.csv")["risk"], model.predict(X), 1e-5)
    assert "'site'" in refusal(*command, "--random", "sight")
