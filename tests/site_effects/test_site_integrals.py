"""The integrated likelihood, its gradient and its sparse algebra, against brute force."""

import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, maximise, pools, rebuilt
from scipy import optimize, sparse, special, stats
from site_help import joint_log_likelihood, people, tube_log_likelihood, tubes

from poolboost.inference.elimination import Elimination
from poolboost.inference.sites.averaging import mean_risk
from poolboost.inference.sites.fit import fit_sites
from poolboost.inference.sites.groupings import groupings_of, site_keys
from poolboost.inference.sites.objective import SiteObjective
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LINKS, LOGIT


def matrix_of(X):
    return np.column_stack([np.ones(len(X)), X["x"]])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("random", "method"),
    [
        ("site", "quadrature"),
        ("zone/village/site", "quadrature"),
        (["site", "week"], "laplace"),
        (["clinic", "week"], "laplace"),
    ],
)
def test_the_gradient_is_that_of_the_value(random, method, link):
    row = np.arange(480)
    X, tests = people(row // 20)
    X = X.assign(zone=row // 160, village=row // 80, week=row // 4 % 3, clinic=row % 7 // 2)
    tests = rebuilt(tests, sensitivity="estimate", specificity="49/50")
    plain = solve(matrix_of(X), tests, LINKS[link], intercept=True, offset=np.sin(row) / 4)
    objective = SiteObjective(plain.objective, groupings_of(X, random))
    start = objective.start
    # Three nodes, far from where they were placed, leave their movement much to answer for.
    objective = objective.placed(start, 0)
    at = start + np.linspace(0.3, 0.1, len(start))
    steps = 1e-4 * np.eye(len(at))
    slopes = [(objective.at(at + h).value - objective.at(at - h).value) / 2e-4 for h in steps]
    assert (objective.nesting is None) == (method == "laplace")
    np.testing.assert_allclose(objective.at(at).gradient, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("sd", "se", "sp"), [(0.8, 1, 1), (3.0, 1, 1), (2.0, 0.85, 0.95)])
def test_the_fit_and_the_limits_of_the_sd_are_those_of_a_dense_grid(sd, se, sp):
    X, tests, _ = tubes(12, 8, sd, 1, se, sp)
    fit = fit_sites(np.ones((len(X), 1)), tests, LOGIT, groupings_of(X, "site"))

    def height(intercept, sd):
        return tube_log_likelihood(np.full(len(X), intercept), sd, X["site"], tests)

    top, best = maximise(lambda at: height(*at), [-3.0, 1.0])
    assert [*fit.coefficients, *fit.sds, fit.log_likelihood] == pytest.approx(
        [best[0], abs(best[1]), top], abs=2e-4
    )
    [spread] = fit.components(0.95)
    deviances = {0: spread.statistic, spread.upper: fit.upper_critical(0, 0.95) ** 2}
    for limit, expected in ({spread.lower: CHI_SQUARE} | deviances).items():
        lowest = optimize.minimize_scalar(lambda at, sd=limit: -height(at, sd), (-4, -2), tol=1e-4)
        assert 2 * (top + lowest.fun) == pytest.approx(expected, abs=4e-3)


def test_the_cut_off_for_the_sd_restores_coverage_in_the_linear_limit():
    """With sites this large, the estimated variance is chi-square on the sites less two."""
    rng, site = np.random.default_rng(0), np.arange(30).repeat(2)
    positive = rng.binomial(10_000, special.expit(rng.normal(size=30) - 2)).repeat(2)
    results = np.arange(60) % 2 == 0
    tests = pools([1] * 60, results, repeats=np.where(results, positive, 10_000 - positive))
    X = pd.DataFrame({"site": site, "x": site % 2})
    fit = fit_sites(matrix_of(X), tests, LOGIT, groupings_of(X, "site"))
    ratios = stats.chi2.ppf(np.arange(0.5, 10_000) / 10_000, 28) / 30
    deviances = 30 * (ratios - 1 - np.log(ratios))
    assert np.mean(deviances < CHI_SQUARE) < 0.935
    missed = (ratios < 1) & (deviances > fit.upper_critical(0, 0.95) ** 2)
    assert missed.mean() == pytest.approx(0.025, abs=0.005)
    assert fit.degrees_of_freedom(fit.contrasts[1]) == pytest.approx(28, abs=0.1)


def test_two_sites_of_which_one_has_no_positives():
    X = pd.DataFrame({"site": np.repeat(["a", "b"], 30)})
    tests = pools([10] * 60, np.arange(60) < 14)
    fit = fit_sites(np.ones((60, 1)), tests, LOGIT, groupings_of(X, "site"))

    def height(intercept, sd):
        return tube_log_likelihood(np.full(60, intercept), sd, X["site"], tests)

    top, best = maximise(lambda at: height(*at), [-3.0, 1.0])
    assert [*fit.coefficients, *fit.sds, fit.log_likelihood] == pytest.approx(
        [best[0], abs(best[1]), top], abs=1e-3
    )
    [spread] = fit.components(0.95)
    assert 0 < spread.lower < spread.sd < 10 < spread.upper
    assert fit.degrees_of_freedom(fit.contrasts[0]) < 3
    positive, none = fit.site_table(0, 0.95).to_dict("records")
    assert 0 < none["risk"] < none["upper"] < positive["lower"] < 1 - (16 / 30) ** 0.1


@pytest.mark.parametrize("protocol", ["dorfman:4", "array:4x4"])
def test_laplace_is_near_the_exact_integral_where_pools_span_sites(protocol):
    X, tests = people(np.random.default_rng(0).integers(0, 3, 480), protocol, sd=1.0, seed=3)
    fit = fit_sites(matrix_of(X), tests, LOGIT, groupings_of(X, "site"))
    score, site = matrix_of(X) @ fit.coefficients, X["site"].to_numpy()
    exact = joint_log_likelihood(score, site, fit.sds[0], tests)
    assert fit.method == "laplace"
    assert fit.sds[0] > 0.3
    assert fit.log_likelihood == pytest.approx(exact, abs=0.03)


def test_the_limits_of_the_mean_risk_are_on_its_profile():
    X, tests, _ = tubes(15, 8)
    ones = np.ones((len(X), 1))
    fit = fit_sites(ones, tests, LOGIT, groupings_of(X, "site"))
    _, *limits = fit.risk_interval(fit.mean_risk(), 0.95)
    critical = fit.critical_value(fit.contrasts[0], 0.95)
    assert 1.96 < critical < 2.2
    nodes, weights = special.roots_hermitenorm(60)

    def fall(sd, risk):
        intercept = optimize.brentq(
            lambda at: np.average(special.expit(at + sd * nodes), weights=weights) - risk, -15, 0
        )
        return fit.log_likelihood - tube_log_likelihood(
            intercept * ones[:, 0], sd, X["site"], tests
        )

    for limit in limits:
        least = optimize.minimize_scalar(fall, bounds=(0, 3), args=(limit,)).fun
        assert 2 * least == pytest.approx(critical**2, abs=4e-3)


def test_the_mean_risk_is_above_that_of_a_typical_site():
    assert mean_risk(LOGIT, np.array([-4.0]), 1.0) == pytest.approx(0.028104, abs=1e-6)
    variances = np.array([0, 0.01, 1, 25, 400])
    found = mean_risk(LINKS["probit"], np.full(5, -2.0), variances)
    np.testing.assert_allclose(found, special.ndtr(-2 / np.sqrt(1 + variances)), rtol=1e-6)


@pytest.mark.parametrize("shape", ["diagonal", "chain", "crossed", "random"])
def test_elimination_agrees_with_dense_algebra(shape):
    rng, size = np.random.default_rng(0), 400
    own = np.arange(size)
    other = {
        "diagonal": own,
        "chain": np.roll(own, 1),
        "crossed": own % 6,
        "random": rng.integers(0, size, size),
    }[shape]
    links = sparse.csr_array((rng.normal(size=2 * size), (np.tile(own, 2), np.r_[own, other])))
    links = sparse.vstack([links, links[:, np.roll(own, 7)]]) if shape == "random" else links
    matrix = sparse.coo_array(links.T @ links + sparse.eye_array(size))
    factor = Elimination.of(size, matrix.row, matrix.col, matrix.data)
    inverse, vectors = np.linalg.inv(matrix.toarray()), rng.normal(size=(size, 2))
    assert factor.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
    np.testing.assert_allclose(factor.solve(vectors), inverse @ vectors, atol=1e-10)
    draws = factor.draws(np.eye(size))
    np.testing.assert_allclose(draws @ draws.T, inverse, atol=1e-10)
    found = factor.inverse_at(matrix.row, matrix.col)
    np.testing.assert_allclose(found, inverse[matrix.row, matrix.col], atol=1e-10)


def test_slashes_nest_and_colons_combine():
    assert site_keys(["a / b", "`c/d`:e"]) == {"a": ["a"], "a/b": ["a", "b"], "c/d:e": ["c/d", "e"]}
