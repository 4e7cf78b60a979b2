"""Known answers: the reference cases, two field files, and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference_cases import GLM_CASES, load_case

import poolboost as pb
from poolboost.inference.em import em_step, expectation_maximisation
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LINKS

COEFFICIENTS, STD_ERRORS, LOG_LIKELIHOOD = 1e-6, 1e-4, 1e-7
FAMILIES = {
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
}


@pytest.mark.parametrize("method", ["direct", "em"])
@pytest.mark.parametrize("case", GLM_CASES)
def test_reference_cases(shared, case, method):
    X, tests, expected = load_case(shared, case)
    model = pb.PoolGLM(expected["link"], method=method).fit(X, tests)
    assert model.coefficients_.to_dict() == pytest.approx(
        expected["coefficients"], abs=COEFFICIENTS
    )
    assert model.std_errors_.to_dict() == pytest.approx(expected["std_errors"], rel=STD_ERRORS)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=LOG_LIKELIHOOD)
    assert model.converged_
    assert model.exact_


@pytest.mark.parametrize("case", [case for case in GLM_CASES if case != "array_10x10"])
def test_em_gets_there_without_newton_and_never_descends(shared, case):
    X, tests, expected = load_case(shared, case)
    matrix = np.column_stack([np.ones(len(X)), X])
    solution = solve(matrix, tests, LINKS[expected["link"]], intercept=True)
    objective = solution.objective
    reached = solution.contrasts @ expectation_maximisation(objective, objective.start)
    assert reached == pytest.approx(list(expected["coefficients"].values()), abs=COEFFICIENTS)
    path = [objective.start]
    for _ in range(5):
        path.append(em_step(objective, path[-1]))
    assert (np.diff([objective.at(parameters).value for parameters in path]) > 0).all()


@pytest.mark.parametrize("method", ["direct", "em"])
def test_chicago(shared, method):
    X, tests = pb.read(
        shared / "data" / "chicago_west_nile.csv",
        ["week(Date)", "Latitude", "Longitude"],
        size="NumMosquitos",
        result="WnvPresent",
        sensitivity=1,
        specificity=1,
    )
    model = pb.PoolGLM("cloglog", method=method).fit(X, tests.with_clusters("none"))
    assert model.coefficients_.iloc[0] == pytest.approx(-205.3892, abs=5e-5)
    assert list(model.coefficients_)[1:] == pytest.approx([0.156987, 2.706813, -0.930339], abs=1e-6)
    assert model.log_likelihood_ == pytest.approx(-1804.063794, abs=1e-6)


@pytest.mark.parametrize("method", ["direct", "em"])
def test_chlamydia(shared, method):
    X, tests = pb.read(
        shared / "data" / "chlamydia_lookalike.csv",
        ["Age", "Race", "Risk.Mutiple", "Risk.Contact", "Symptoms"],
        pools=[("Pool.ID", "Pool.C.Result")],
        result="Ind.C.Result",
        assay="Specimen",
        sensitivity={"Swab": 0.942, "Urine": 0.947},
        specificity={"Swab": 0.976, "Urine": 0.989},
    )
    formula = "Age + I(Race == 'W') + Risk.Mutiple + Risk.Contact + Symptoms"
    model = pb.PoolGLM(formula=formula, method=method).fit(X, tests)
    expected = [-0.759571, -0.084248, -0.724723, 0.763874, 6.136656, 0.059017]
    assert list(model.coefficients_) == pytest.approx(expected, abs=1e-6)
    assert model.log_likelihood_ == pytest.approx(-2980.519958, abs=1e-6)


@pytest.fixture(scope="module")
def individuals():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"age": rng.normal(30, 8, 600), "site": rng.choice(list("abc"), 600)})
    clusters = rng.integers(25, size=600)
    score = -3 + 0.05 * X["age"] + 0.6 * (X["site"] == "b") + rng.normal(0, 0.5, 25)[clusters]
    status = rng.random(600) < LINKS["logit"].risk(score.to_numpy())
    matrix = np.column_stack([np.ones(600), X["age"], X["site"] == "b", X["site"] == "c"])
    return X, status, matrix, clusters


def alone(status, **options):
    return pb.PooledTests(np.arange(len(status))[:, None], status, 1, 1, **options)


def theirs(status, matrix, link="logit", **options):
    family = sm.families.Binomial(FAMILIES[link]())
    return sm.GLM(status.astype(float), matrix, family).fit(method="newton", tol=1e-13, **options)


@pytest.mark.parametrize("method", ["direct", "em"])
@pytest.mark.parametrize("link", FAMILIES)
def test_perfect_individual_tests_equal_statsmodels(individuals, link, method):
    X, status, matrix, _ = individuals
    model = pb.PoolGLM(link, method=method).fit(X, alone(status))
    other, table = theirs(status, matrix, link), model.summary_frame()
    assert list(table.index) == ["Intercept", "age", "site[T.b]", "site[T.c]"]
    np.testing.assert_allclose(table["estimate"], other.params, atol=1e-9)
    np.testing.assert_allclose(model.covariance_, other.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(table["p_value"], other.pvalues, rtol=1e-5)
    np.testing.assert_allclose(model.conf_int(), other.conf_int(), atol=1e-6)
    ours = model.log_likelihood_, model.aic_, model.bic_, model.score(X, alone(status)) * len(X)
    assert ours == pytest.approx((other.llf, other.aic, other.bic_llf, other.llf), abs=1e-8)
    predicted = other.get_prediction(matrix).summary_frame(alpha=0.1)
    expected = predicted[["mean", "mean_ci_lower", "mean_ci_upper"]]
    np.testing.assert_allclose(model.predict_interval(X, 0.9), expected, atol=1e-7)
    if link == "logit":
        np.testing.assert_allclose(table["odds_ratio_upper"], np.exp(other.conf_int()[:, 1]), 1e-6)


def test_profile_limits_are_where_statsmodels_deviance_rises_by_chi_square(individuals):
    X, status, matrix, _ = individuals
    model = pb.PoolGLM(interval="profile").fit(X, alone(status))
    for which, limits in enumerate(model.conf_int().to_numpy()):
        assert limits[0] < model.coefficients_.iloc[which] < limits[1]
        for limit in limits:
            rest, offset = np.delete(matrix, which, axis=1), limit * matrix[:, which]
            held = sm.GLM(status.astype(float), rest, sm.families.Binomial(), offset=offset).fit()
            assert 2 * (model.log_likelihood_ - held.llf) == pytest.approx(3.841459, abs=1e-5)


def test_likelihood_ratio_tests_equal_statsmodels(individuals):
    from scipy.stats import chi2

    X, status, matrix, _ = individuals
    tests = alone(status)
    crossed = np.column_stack([matrix, matrix[:, 2:] * matrix[:, [1]]])
    parts = (crossed, matrix, matrix[:, :2], matrix[:, [0, 2, 3]])
    full, additive, age, site = (2 * theirs(status, part).llf for part in parts)
    model = pb.PoolGLM(formula="age * site").fit(X, tests)
    table = model.term_tests(X, tests)
    assert table["df"].to_dict() == {"age": 1, "site": 2, "age:site": 2}
    assert list(table["statistic"]) == pytest.approx(
        [additive - site, additive - age, full - additive]
    )
    assert list(table["p_value"]) == pytest.approx(chi2.sf(table["statistic"], table["df"]))
    for smaller in ("scale(age)", pb.PoolGLM().fit(X[["age"]], tests)):
        found = model.lr_test(smaller, X, tests)
        assert (found["statistic"], found["df"]) == pytest.approx((full - age, 4))
    with pytest.raises(pb.InputError, match="special case"):
        model.lr_test("log(age)", X, tests)
    with pytest.raises(pb.InputError, match="penalty"):
        pb.PoolGLM(ridge=1).term_tests(X, tests)


def test_plain_sandwich_equals_statsmodels(individuals):
    X, status, matrix, clusters = individuals
    model = pb.PoolGLM(sandwich="plain").fit(X, alone(status, clusters=clusters))
    options = {"groups": clusters, "use_correction": False}
    other = theirs(status, matrix, cov_type="cluster", cov_kwds=options)
    np.testing.assert_allclose(model.covariance_, other.cov_params() * 25 / 24, rtol=1e-6)


def test_corrected_sandwich_equals_its_definition_on_the_rows(individuals):
    X, status, matrix, clusters = individuals
    model = pb.PoolGLM().fit(X, alone(status, clusters=clusters))
    risk = model.predict(X)
    spread = np.sqrt(risk * (1 - risk))
    weighted, residuals = matrix * spread[:, None], (status - risk) / spread
    bread = np.linalg.inv(weighted.T @ weighted)
    residual_maker = np.eye(len(X)) - weighted @ bread @ weighted.T
    moves, forms = [], []
    for rows in (clusters == cluster for cluster in range(25)):
        values, axes = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        weights = bread @ weighted[rows].T @ (axes / np.sqrt(values) @ axes.T)
        moves.append(weights @ residuals[rows])
        forms.append(weights @ residual_maker[rows])
    np.testing.assert_allclose(model.covariance_, np.transpose(moves) @ moves, rtol=1e-6)
    for which, degrees in enumerate(model.summary_frame()["df"]):
        values = np.linalg.svd(np.array(forms)[:, which], compute_uv=False) ** 2
        assert degrees == pytest.approx(values.sum() ** 2 / (values**2).sum(), rel=1e-6)


@pytest.mark.parametrize("method", ["direct", "em"])
def test_ridge_equals_scikit_learn_on_standardised_columns(individuals, method):
    from sklearn.linear_model import LogisticRegression

    X, status, matrix, _ = individuals
    model = pb.PoolGLM(ridge=20, method=method).fit(X, alone(status))
    scales = matrix[:, 1:].std(axis=0)
    other = LogisticRegression(C=1 / 20, solver="newton-cholesky", tol=1e-12)
    other.fit(matrix[:, 1:] / scales, status)
    assert list(model.coefficients_) == pytest.approx([*other.intercept_, *other.coef_[0] / scales])
    assert model.log_likelihood_ == pytest.approx(alone(status).log_likelihood(model.predict(X)))
    assert 1 < (model.aic_ + 2 * model.log_likelihood_) / 2 < 4
