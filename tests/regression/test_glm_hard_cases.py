"""Separation, collinearity, blanks, units, and likelihoods with several maxima."""

import numpy as np
import pandas as pd
import pytest
from glm_help import CHI_SQUARE, master_log_likelihood, maximise, people, pools, screened
from scipy import special

import poolboost as pb
from poolboost.inference.newton import climb
from poolboost.inference.objective import Objective
from poolboost.inference.scaling import scaling_of, sparse_form
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LINKS

quietly = pytest.mark.filterwarnings("ignore::poolboost.errors.PoolboostWarning")


def in_pools(size, results, se=1, sp=1):
    return pb.PooledTests(np.arange(size * len(results)).reshape(-1, size), results, se, sp)


@pytest.mark.parametrize("method", ["direct", "em"])
def test_a_level_without_positives_has_a_bound_and_the_rest_are_estimated(method):
    exposed, results = np.repeat([0.0, 1.0], [100, 50]), np.arange(30) < 8
    with pytest.warns(pb.ConvergenceWarning, match="no finite estimate exists for 'exposed',"):
        model = pb.PoolGLM(method=method).fit({"exposed": exposed}, in_pools(5, results))
    row = model.summary_frame().loc["exposed"]
    assert (model.separated_, model.converged_) == (["exposed"], False)
    assert (row["estimate"], row["lower"], row["interval"]) == (-np.inf, -np.inf, "profile")
    assert row[["std_error", "z", "p_value"]].isna().all()
    assert special.expit(model.coefficients_["Intercept"]) == pytest.approx(1 - 0.6**0.2)
    held = maximise(lambda b: master_log_likelihood(b + row["upper"] * exposed, results), [-2])[0]
    assert 2 * (model.log_likelihood_ - held) == pytest.approx(CHI_SQUARE, abs=1e-4)
    predicted = model.predict_interval({"exposed": [0, 1]})
    assert list(predicted["risk"]) == pytest.approx([1 - 0.6**0.2, 0], abs=1e-9)
    assert list(predicted["upper"].isna()) == [False, True]


@quietly
@pytest.mark.parametrize("method", ["direct", "em"])
@pytest.mark.parametrize(("se", "sp"), [(1, 1), (0.95, 0.98)])
def test_alike_pools_that_a_threshold_separates(se, sp, method):
    x, results = np.linspace(1, 5, 100), np.arange(20) >= 16
    model = pb.PoolGLM(method=method).fit({"x": x}, in_pools(5, results, se, sp))
    assert list(model.coefficients_) == [-np.inf, np.inf]
    assert model.log_likelihood_ == pytest.approx(4 * np.log(se) + 16 * np.log(sp), abs=1e-6)
    lower, upper = model.conf_int().loc["x"]
    held = maximise(lambda b: master_log_likelihood(lower * (x - b), results, se, sp), [4.3])[0]
    assert 2 * (model.log_likelihood_ - held) == pytest.approx(CHI_SQUARE, abs=1e-4)
    assert upper == np.inf
    line = next(line for line in model.summary().splitlines() if line.startswith("x "))
    assert line.split() == ["x", "inf", f"{lower:.4f}", "inf"]


@quietly
def test_no_positive_at_all_bounds_the_intercept_as_prevalence_does():
    model = pb.PoolGLM().fit(None, pools([50] * 10, [0] * 10))
    assert special.expit(model.conf_int().iloc[0]).tolist() == pytest.approx([0, 0.003834], 1e-3)


def test_a_ridge_makes_a_separated_fit_finite():
    x, results = np.linspace(1, 5, 100), np.arange(20) >= 16
    model = pb.PoolGLM(ridge=2).fit({"x": x}, in_pools(5, results))
    _, expected = maximise(
        lambda b: master_log_likelihood(b[0] + b[1] * x, results) - (b[1] * x.std()) ** 2, [-3, 0]
    )
    assert list(model.coefficients_) == pytest.approx(expected, abs=1e-4)
    assert model.converged_


@quietly
def test_a_default_reference_without_positives_gives_way_and_a_stated_one_stays():
    X = pd.DataFrame({"species": np.repeat(list("abc"), [4, 20, 30])})
    tests = pools([10] * 54, np.r_[[0] * 4, np.arange(20) < 10, np.arange(30) < 6])
    model = pb.PoolGLM("cloglog").fit(X, tests)
    assert model.separated_ == ["species[T.a]"]
    ratio = model.summary_frame().at["species[T.b]", "rate_ratio"]
    assert ratio == pytest.approx(np.log(0.5) / np.log(0.8))
    assert "The reference level of 'species' is 'c'" in model.notes_[0]
    stated = pb.PoolGLM("cloglog", "C(species, 'a')").fit(X, tests)
    assert list(stated.coefficients_) == [-np.inf, np.inf, np.inf]
    np.testing.assert_allclose(model.predict(X), stated.predict(X), atol=1e-8)


@quietly
def test_pools_that_all_hold_the_same_mix_identify_nothing():
    model = pb.PoolGLM().fit({"x": [0, 0, 1, 1] * 30}, in_pools(4, np.arange(30) < 9))
    assert not model.converged_
    assert not np.isfinite(model.coefficients_).any()
    assert list(model.conf_int().loc["x"]) == [-np.inf, np.inf]


def _small_study(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    positive = (rng.random(200) < special.expit(-3 + x)).reshape(40, 5).any(axis=1)
    return x, rng.random(40) < np.where(positive, 0.9, 0.1)


@quietly
def test_no_point_of_a_grid_beats_the_fit_although_one_climb_often_falls_short():
    slopes = np.sinh(np.linspace(-4, 4, 24))
    short = 0
    for seed in range(25):
        x, results = _small_study(seed)
        tests = in_pools(5, results, 0.9, 0.9)
        scores = [b * x - a * max(1, abs(b)) for b in slopes for a in np.linspace(0.5, 5, 19)]
        best = max(master_log_likelihood(score, results, 0.9, 0.9) for score in scores)
        for method in ("direct", "em") if seed < 8 else ("direct",):
            model = pb.PoolGLM(method=method, interval=None).fit({"x": x}, tests)
            reached = master_log_likelihood(model.decision_function({"x": x}), results, 0.9, 0.9)
            assert model.log_likelihood_ == pytest.approx(reached, abs=1e-6)
            assert reached >= best - 1e-6
        objective = solve(np.c_[np.ones(200), x], tests, LINKS["logit"], intercept=True).objective
        short += climb(objective, objective.start).value < best - 0.01
    assert short >= 1


@quietly
def test_two_equal_maxima_are_both_inside_the_interval():
    spread = np.repeat([0.2, 2.0], 60)
    x, results = np.c_[spread, -spread].ravel(), np.r_[np.arange(60) < 6, np.arange(60) < 30]
    model = pb.PoolGLM().fit({"x": x}, in_pools(2, results, 0.95, 0.98))
    slope, (lower, upper) = abs(model.coefficients_["x"]), model.conf_int().loc["x"]
    assert 0.5 < slope < upper == pytest.approx(-lower, rel=1e-4)
    assert "another maximum" in model.notes_[0]


def test_collinear_terms_are_named():
    X, tests = screened()
    X = X.assign(months=12 * X["age"] + 3, other=np.arange(600) % 7, in_b=1 * (X["site"] == "b"))
    with pytest.raises(pb.InputError) as error:
        pb.PoolGLM().fit(X, tests)
    assert "'months' is a linear combination of 'age';" in str(error.value)
    assert "'in_b' is a linear combination of 'site[T.b]'." in str(error.value)
    with pytest.raises(pb.InputError, match="'year' is constant"):
        pb.PoolGLM().fit(X[["age"]].assign(year=2024.1), tests)
    kept = pb.PoolGLM().fit(X[["age", "site", "other"]], tests)
    np.testing.assert_allclose(kept.frozen().fit(X, tests).predict(X), kept.predict(X), rtol=1e-7)


@pytest.mark.parametrize("column", ["age", "site"])
def test_a_blank_is_refused_or_takes_its_whole_pool_away(column):
    X, tests = screened()
    X.loc[[3, 17], column] = None
    choices = rf"'{column}' .* labelled 3 and 17.*level of their own.*impute.*missing='drop'"
    with pytest.raises(pb.InputError, match=choices):
        pb.PoolGLM().fit(X, tests)
    with pytest.warns(pb.DataWarning, match="Left out 8 of 600"):
        model = pb.PoolGLM(missing="drop").fit(X, tests)
    kept = ~np.isin(tests.subgroups, tests.subgroups[[3, 17]])
    expected = pb.PoolGLM().fit(X[kept], tests[kept])
    np.testing.assert_allclose(model.coefficients_, expected.coefficients_, rtol=1e-10)
    with pytest.warns(pb.DataWarning, match="No prediction for 2 rows"):
        assert np.flatnonzero(np.isnan(model.predict(X))).tolist() == [3, 17]


def test_a_blank_in_an_untested_row_does_not_matter():
    X, tests = screened()
    longer = pb.PooledTests(tests.members, tests.results, 0.95, 0.98, n_rows=601)
    model = pb.PoolGLM().fit(X.reindex(range(601)), longer)
    assert model.log_likelihood_ == pytest.approx(pb.PoolGLM().fit(X, tests).log_likelihood_)


@pytest.mark.parametrize("options", [{}, {"method": "em"}, {"ridge": 3}, {"interval": "profile"}])
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1e-3, 41.8), (-1, 1e7)])
def test_units_and_centring_change_nothing(unit, origin, options):
    X, tests = screened()
    moved = X.assign(age=origin + unit * X["age"])
    model, other = (pb.PoolGLM(**options).fit(each, tests) for each in (X, moved))
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-7)
    limits = sorted(unit * other.conf_int().loc["age"])
    assert limits == pytest.approx(list(model.conf_int().loc["age"]), rel=1e-5)
    np.testing.assert_allclose(other.predict_interval(moved), model.predict_interval(X), rtol=1e-6)


def test_powers_of_a_raw_year_fit_like_orthogonal_ones():
    X, tests = screened()
    X["year"] = 2000 + X["age"] // 3
    formulas = ("year + I(year**2) + I(year**3)", "poly(year, 3)")
    raw, orthogonal = (pb.PoolGLM(formula=f).fit(X, tests).predict_interval(X) for f in formulas)
    np.testing.assert_allclose(raw, orthogonal, rtol=1e-5)


@pytest.mark.parametrize("protocol", ["master:3", "halving:8", "array:4x4"])
def test_the_order_of_rows_and_tests_changes_nothing(protocol):
    X, tests = screened(protocol)
    rng = np.random.default_rng(0)
    rows, order, members = rng.permutation(600), rng.permutation(tests.n_tests), tests.members
    seats = np.argsort(rows)
    mixed = pb.PooledTests([seats[members[t]] for t in order], tests.results[order], 0.95, 0.98)
    model, other = pb.PoolGLM().fit(X, tests), pb.PoolGLM().fit(X.iloc[rows], mixed)
    np.testing.assert_allclose(other.coefficients_, model.coefficients_, atol=1e-8)
    np.testing.assert_allclose(other.std_errors_, model.std_errors_, rtol=1e-6)


def test_a_row_of_several_specimens_is_those_specimens():
    X, risk = people(150)
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 9, 150)
    results = rng.random(150) > (1 - risk) ** sizes
    members = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    model = pb.PoolGLM("probit").fit(X, pools(sizes, results, 0.95, 0.98))
    spelt = pb.PoolGLM("probit").fit(
        X.loc[X.index.repeat(sizes)], pb.PooledTests(members, results, 0.95, 0.98)
    )
    pd.testing.assert_frame_equal(model.summary_frame(), spelt.summary_frame(), rtol=1e-5)
    assert model.bic_ == pytest.approx(spelt.bic_)


@pytest.mark.parametrize("protocol", ["individual", "dorfman:7", "array:4x4"])
def test_many_categories_take_shortcuts_to_the_same_information(protocol):
    X, tests = screened(protocol)
    matrix = np.column_stack([np.ones(600), 2000 + X["age"], np.eye(20)[np.arange(600) % 20, 1:]])
    scaling = scaling_of(matrix, intercept=True)
    columns, form = scaling.apply(matrix), sparse_form(matrix, scaling)
    assert form is not None
    for shortcut in (None, form):
        objective = Objective(columns, tests, LINKS["logit"], shortcut)
        at = objective.start + np.linspace(-0.1, 0.1, 21)

        def gradient(parameters):
            return tests.likelihood.evaluate(columns @ parameters).gradient @ columns

        expected = [
            (gradient(at - step) - gradient(at + step)) / 2e-5 for step in 1e-5 * np.eye(21)
        ]
        np.testing.assert_allclose(objective.at(at).gradient, gradient(at), atol=1e-9)
        np.testing.assert_allclose(objective.information(objective.at(at)), expected, atol=1e-5)
