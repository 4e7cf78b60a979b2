"""Validation counts and dilution in the likelihood."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import poolboost as pb
from poolboost.inference.objective import Objective
from poolboost.inference.solving import fit_accuracy, solve
from poolboost.likelihood.links import LOGIT

Z = stats.norm.ppf(0.975)
LAYOUT = {"pools": [("pool", "pool_result")]}


def prevalence(tests):
    fit = solve(np.ones((tests.n_rows, 1)), tests, LOGIT, intercept=True)
    limits = fit.coefficient_limits(0, fit.critical_value(fit.contrasts[0], 0.95))
    return special.expit([fit.estimates[0], *limits])


def reference(shared, name):
    folder = shared / "reference" / name
    return pd.read_csv(folder / "specimens.csv"), json.loads((folder / "expected.json").read_text())


def test_validation_counts_match_the_reference(shared):
    table, expected = reference(shared, "validation_counts")
    _, tests = pb.read(table, [], sensitivity="47/50", specificity="147/150", **LAYOUT)
    wanted = [expected[key] for key in ("estimate", "lower", "upper")]
    assert prevalence(tests) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("dilution", [0.08, "estimate"])
def test_dilution_matches_the_reference(shared, dilution):
    table, expected = reference(shared, "dilution_dorfman")
    expected = expected[f"--dilution {dilution}"]
    X, tests = pb.read(table, ["x"], result="retest", sensitivity=1, specificity=0.9, **LAYOUT)
    model = pb.PoolGLM().fit(X, tests.with_accuracy(0.97, 0.99, dilution))
    assert model.coefficients_.to_dict() == pytest.approx(expected["coefficients"], abs=1e-5)
    assert model.std_errors_.to_dict() == pytest.approx(expected["std_errors"], rel=1e-4)
    assert model.log_likelihood_ == pytest.approx(expected["log_likelihood"], abs=1e-6)
    if dilution == "estimate":
        found = model.accuracy_.loc["dilution"]
        assert found["estimate"] == pytest.approx(expected["dilution"], abs=1e-5)
        assert found["lower"] < 0.08 < found["upper"]


@pytest.mark.parametrize("correct", [45, 50])
def test_counts_widen_the_interval_as_a_direct_search_does(correct):
    def pools(sensitivity):
        return pb.PooledTests([[0], [1]], [1, 0], sensitivity, 1, sizes=[5, 5], repeats=[29, 31])

    def profile(risk):
        def loss(se):
            pooled = stats.binom.logpmf(29, 60, se * (1 - (1 - risk) ** 5))
            return -pooled - stats.binom.logpmf(correct, 50, se)

        best = optimize.minimize_scalar(loss, bounds=(0.3, 1), options={"xatol": 1e-10})
        return -min(best.fun, loss(1))

    estimate, *limits = prevalence(pools(f"{correct}/50"))
    assert [2 * (profile(estimate) - profile(at)) for at in limits] == pytest.approx(
        [Z**2] * 2, rel=1e-5
    )
    assert limits[1] >= prevalence(pools(correct / 50))[2] + (0.005 if correct < 50 else -1e-9)


def test_robust_errors_keep_the_doubt_about_the_assay():
    rows, rng = np.arange(4000), np.random.default_rng(0)
    tests = pb.PooledTests.from_pairs(rows, rows, rng.random(4000) < 0.4, "18/20", 1)
    plain, robust = (
        solve(np.ones((4000, 1)), each, LOGIT, intercept=True).covariance[0, 0]
        for each in (tests, tests.with_clusters(rows % 100))
    )
    assert robust == pytest.approx(plain, rel=0.05)


def test_dilution_needs_retests():
    tests = pb.PooledTests([[0], [1], [2]], [1, 0, 1], 0.9, 1, sizes=[2, 8, 8], dilution="estimate")
    with pytest.raises(pb.InputError, match="Cannot estimate the dilution: no pool's members"):
        prevalence(tests)


@pytest.fixture(scope="module")
def diluted():
    score = np.random.default_rng(0).normal(-2.5, 1, 4000)
    assay = {"sensitivity": {1: 0.95, 8: 0.95 * 0.9**3}, "specificity": 0.98}
    return score, pb.simulate(special.expit(score), "dorfman:8", random_state=0, **assay)


def test_the_gradient_is_exact_for_every_kind_of_unknown(diluted):
    for given in (
        ("pool=estimate,individual=47/50", "1=estimate,9=90/100", "estimate"),
        ("1=9/10,12=estimate", 0.9),
    ):
        objective = Objective(np.ones((4000, 1)), diluted[1].with_accuracy(*given), LOGIT)
        at = objective.start + 0.1
        numerical = [
            (objective.at(at + step).value - objective.at(at - step).value) / 2e-6
            for step in 1e-6 * np.eye(len(at))
        ]
        point = objective.at(at)
        assert point.gradient == pytest.approx(numerical, rel=1e-5)
        by_cluster = objective.cluster_gradients(point, diluted[1].subgroups % 7).sum(axis=0)
        by_cluster[1:] += objective.assay.validation(at[1:])[1]
        assert by_cluster == pytest.approx(point.gradient)


def test_accuracy_beside_given_scores_is_that_of_their_regression(diluted):
    score, tests = diluted[0], diluted[1].with_accuracy(0.95, "estimate", "estimate")
    expected = pb.PoolGLM(method="em").fit(score[:, None], tests).accuracy_
    for one in fit_accuracy(tests, score).accuracy(0.95):
        found = [one.estimate, one.lower, one.upper]
        assert found == pytest.approx(expected.loc[one.unknown.name].tolist(), abs=1e-6)


def test_counts_that_the_retests_belie_are_pointed_out(diluted):
    for counts, belied in (("20/50", True), ("49/50", False)):
        model = pb.PoolGLM().fit(diluted[0][:, None], diluted[1].with_accuracy(0.95, counts, 0.1))
        assert any("far from the validation study" in note for note in model.notes_) == belied


def test_clusters_do_not_discount_a_validation_study():
    """Thirty copies of each pool, as its cluster, say no more than the one, of risk or assay."""
    rows = np.arange(100)
    once = pb.PooledTests.from_pairs(rows, rows, rows < 20, "18/20", 1, sizes=[10] * 100)
    copied = pb.PooledTests.from_pairs(
        rows, rows, rows < 20, "18/20", 1, sizes=[10] * 100, repeats=[30] * 100, clusters=rows
    )
    assert prevalence(copied) == pytest.approx(prevalence(once), rel=0.02)
