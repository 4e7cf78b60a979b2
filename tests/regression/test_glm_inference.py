"""Estimated accuracy, clusters and tests, on pooled data."""

import interval_coverage
import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, maximise, people, pools, rebuilt, screened
from scipy import special, stats
from statsmodels.tools.numdiff import approx_hess

import poolboost as pb

UNKNOWN = {"sensitivity": "estimate", "specificity": "estimate"}


@pytest.fixture(scope="module")
def dorfman():
    """Covariates, tests of unknown accuracy, and their log-likelihood in closed form."""
    X, risk = people(4000)
    run = pb.screen(
        risk, "dorfman:4", sensitivity=0.9, specificity=0.95, grouping="arrival", random_state=0
    )
    table = run.table().to_numpy(float, na_value=np.nan)
    pool, own = table[::4, 1], table[:, 2].reshape(-1, 4)

    def chance(result, if_so):
        return np.where(np.isnan(result), 1, np.where(result == 1, if_so, 1 - if_so))

    def log_likelihood(at):
        se, sp = special.expit(at[2:])
        risk = special.expit(at[0] + at[1] * X["age"].to_numpy()).reshape(-1, 4)
        healthy = (1 - risk) * chance(own, 1 - sp)
        none, every = healthy.prod(axis=1), (healthy + risk * chance(own, se)).prod(axis=1)
        return np.log(none * chance(pool, 1 - sp) + (every - none) * chance(pool, se)).sum()

    return X[["age"]], rebuilt(run.tests, **UNKNOWN), log_likelihood


@pytest.mark.parametrize("method", ["direct", "em"])
def test_accuracy_is_fitted_with_the_coefficients(dorfman, method):
    X, tests, log_likelihood = dorfman
    model = pb.PoolGLM(method=method, interval=None).fit(X, tests)
    top, expected = maximise(log_likelihood, [-1, 0, 2, 3])
    found = [*model.coefficients_, *special.logit(model.accuracy_["estimate"])]
    assert found == pytest.approx(expected, abs=1e-4)
    assert (model.log_likelihood_, model.aic_) == pytest.approx((top, 8 - 2 * top), abs=1e-6)
    covariance = np.linalg.inv(-approx_hess(expected, log_likelihood))
    np.testing.assert_allclose(model.covariance_, covariance[:2, :2], rtol=1e-3)
    assert model.score(X, tests) * len(X) == pytest.approx(top)
    assert model.with_fitted_accuracy(tests).log_likelihood(model.predict(X)) == pytest.approx(top)


def test_limits_of_an_accuracy_are_where_the_profile_falls_by_chi_square(dorfman):
    X, tests, log_likelihood = dorfman
    model = pb.PoolGLM().fit(X, tests)
    assert list(model.accuracy_.index) == ["sensitivity", "specificity"]
    for place, limits in enumerate(model.accuracy_[["lower", "upper"]].to_numpy(), start=2):
        for limit in special.logit(limits):
            held = maximise(
                lambda at, p=place, v=limit: log_likelihood(np.insert(at, p, v)), [-1, 0, 2.5]
            )[0]
            assert 2 * (model.log_likelihood_ - held) == pytest.approx(CHI_SQUARE, abs=1e-3)


def test_an_assay_that_never_erred_is_estimated_at_one():
    X, tests = screened(se=1, sp=1)
    model = pb.PoolGLM().fit(X, rebuilt(tests, **UNKNOWN))
    assert (model.accuracy_[["estimate", "upper"]] == 1).all(axis=None)
    assert model.accuracy_["lower"].between(0.7, 0.9999).all()
    assert "on the boundary" in model.notes_[0]
    np.testing.assert_allclose(model.coefficients_, pb.PoolGLM().fit(X, tests).coefficients_, 1e-6)


@pytest.mark.parametrize("protocol", ["master:4", "individual"])
@pytest.mark.parametrize("quantity", UNKNOWN)
def test_accuracy_is_refused_without_retests(protocol, quantity):
    X, tests = screened(protocol)
    tests = rebuilt(tests, **{quantity: "estimate"})
    for fit in (lambda: pb.PoolGLM().fit(X, tests), lambda: pb.prevalence(tests)):
        with pytest.raises(pb.InputError, match=f"Cannot estimate the {quantity}: .*only once"):
            fit()


def test_accuracy_is_refused_where_the_retests_are_too_few_in_kind():
    # Two tests of everyone give two free proportions, for three unknowns.
    pairs = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [30, 10, 10, 150], axis=0)
    tests = pb.PooledTests(np.arange(200).repeat(2)[:, None], pairs.ravel(), **UNKNOWN)
    with pytest.raises(pb.InputError, match="do not identify"):
        pb.prevalence(tests)


def _copied(X, tests, copies):
    """Each subgroup several times over, with its copies as one cluster."""
    rows, repeated = tests.resample(np.arange(tests.n_subgroups).repeat(copies))
    return X.iloc[rows], repeated


def test_copies_within_clusters_add_no_information():
    X, tests = screened(count=1200)
    once = pb.PoolGLM().fit(X, rebuilt(tests, clusters=tests.subgroups))
    thrice = pb.PoolGLM().fit(*_copied(X, tests, 3))
    np.testing.assert_allclose(thrice.conf_int(), once.conf_int(), rtol=1e-5)
    np.testing.assert_allclose(thrice.std_errors_, pb.PoolGLM().fit(X, tests).std_errors_, 0.15)
    assert "cluster-robust" in thrice.summary()
    independent = pb.PoolGLM().term_tests(X, tests)["statistic"]
    adjusted = pb.PoolGLM().term_tests(*_copied(X, tests, 3))["statistic"]
    np.testing.assert_allclose(adjusted, independent, rtol=0.25)


@pytest.mark.filterwarnings("ignore::poolboost.errors.ConvergenceWarning")
def test_a_separated_level_leaves_a_clustered_test_its_design_effect():
    rng = np.random.default_rng(0)
    trap, species = np.arange(30).repeat(20), np.tile(np.repeat(list("abz"), [9, 9, 2]), 30)
    # Traps differ greatly, but species are compared within traps, where that does no harm.
    results = (rng.random(600) < rng.beta(0.5, 1, 30)[trap]) & (species != "z")
    tests, X = pools([10] * 600, results, clusters=trap), {"species": species}
    model, naive = pb.PoolGLM().fit(X, tests), pb.PoolGLM().fit(X, pools([10] * 600, results))
    assert (model.std_errors_ < naive.std_errors_).tolist() == [False, True, False]
    assert model.term_tests(X, tests)["statistic"].iloc[0] == pytest.approx(
        naive.term_tests(X, pools([10] * 600, results))["statistic"].iloc[0]
    )


def test_one_cluster_is_refused_and_a_level_in_one_cluster_is_noted():
    X, tests = screened()
    with pytest.raises(pb.InputError, match="two clusters"):
        pb.PoolGLM().fit(X, rebuilt(tests, clusters=np.zeros(600)))
    clusters = tests.subgroups % 6
    model = pb.PoolGLM().fit({"first": clusters == 0}, rebuilt(tests, clusters=clusters))
    assert "A single cluster decides 'first'" in model.notes_[0]


def test_a_likelihood_ratio_test_of_pooled_data_compares_the_two_fits():
    X, tests = screened("array:4x4")
    model, smaller = pb.PoolGLM().fit(X, tests), pb.PoolGLM().fit(X[["age"]], tests)
    statistic = 2 * (
        tests.log_likelihood(model.predict(X)) - tests.log_likelihood(smaller.predict(X))
    )
    expected = [statistic, 2, stats.chi2.sf(statistic, 2)]
    assert list(model.lr_test(smaller, X, tests))[:3] == pytest.approx(expected)
    assert list(model.term_tests(X, tests).loc["site"])[:3] == pytest.approx(expected)
    with pytest.raises(pb.InputError, match="only it has 'site'"):
        smaller.lr_test("age + site", X, tests)


@pytest.mark.filterwarnings("ignore::poolboost.errors.DataWarning")
def test_nested_models_are_compared_on_the_same_rows():
    X, tests = screened()
    X.loc[:9, "site"] = None
    kept = ~np.isin(tests.subgroups, tests.subgroups[:10])
    found = pb.PoolGLM(missing="drop").lr_test("age", X, tests)
    assert found.equals(pb.PoolGLM().lr_test("age", X[kept], tests[kept]))


def test_the_coverage_benchmark_counts_a_failure_as_a_miss():
    def study(rng):
        if rng.random() < 0.5:
            raise pb.InputError("refused")
        return interval_coverage.few_positives(1, rng)

    shares, found = interval_coverage.coverage(study, 20)
    assert 0 < shares["", "default"] <= found.counts["ok"] / 20 < 1


@pytest.mark.parametrize("model", [pb.PoolGLM(), pb.PoolBoost(pb.Linear(), max_rounds=3, cv=None)])
def test_every_models_score_is_per_tested_row(model):
    X = pd.DataFrame({"x": np.linspace(0, 1, 400)})
    tests = pb.simulate(0.1 + 0.1 * X.x, "master:4", sensitivity=1, specificity=1, random_state=0)
    tests = tests.select_tests(np.arange(100) < 75)
    risk = model.fit(X, tests).predict(X)
    assert model.score(X, tests) == pytest.approx(tests.log_likelihood(risk) / 300)
