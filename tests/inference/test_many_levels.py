"""The quick limits for many levels equal those of the general search, and need no help from it."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import poolboost as pb
from poolboost.inference.profile_limits import Profiler
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT


def assert_same_limits(solution, chosen, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Profiler, "_quick", lambda *_: None)
        expected = [solution.profiler.interval(solution.contrasts[which], 1.96) for which in chosen]
    monkeypatch.delattr(Profiler, "_bracketed")
    found = [solution.coefficient_limits(which, 1.96) for which in chosen]
    assert expit(found) == pytest.approx(expit(expected), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize(
    ("protocol", "truth", "stated"),
    [("dorfman:4", 0.95, "47/50"), ("master:4", 1, 1), ("master:4", 0.95, 0.95)],
)
def test_groups_that_share_pools(protocol, truth, stated, monkeypatch):
    groups = np.random.default_rng(0).integers(12, size=360)
    risk = np.linspace(0, 0.12, 12)[groups]
    tests = pb.simulate(
        risk, protocol, sensitivity=truth, specificity=truth, grouping="random", random_state=0
    )
    solution = solve(np.eye(12)[groups], tests.with_accuracy(stated, truth), LOGIT, intercept=False)
    order = np.argsort(solution.estimates[:12])
    assert solution.estimates[order[0]] == -np.inf
    assert_same_limits(solution, order[[0, 9]], monkeypatch)


@pytest.mark.parametrize("accuracy", [1, 0.98])
def test_levels_whose_pools_all_agree(accuracy, monkeypatch):
    rng = np.random.default_rng(0)
    level, x, rows = np.arange(16).repeat(25), rng.normal(size=400), np.arange(400)
    results = (rng.random(400) < expit(x / 2 - 1)) & (level < 13) | (level == 15)
    tests = pb.PooledTests.from_pairs(rows, rows, results, accuracy, accuracy, sizes=[3] * 400)
    matrix = np.column_stack([np.ones(400), np.eye(16)[level, 1:], x])
    solution = solve(matrix, tests, LOGIT, intercept=True)
    assert solution.estimates[[14, 15]].tolist() == [-np.inf, np.inf]
    assert_same_limits(solution, [3, 14, 15, 16], monkeypatch)


def test_no_upper_limit_where_the_reference_may_have_no_risk(monkeypatch):
    """The reference's one positive tube may be false, and every odds ratio against it infinite."""
    level, rows = np.arange(20).repeat(30), np.arange(600)
    results = rows % 30 < np.array([1, 0, 0, *range(4, 21)])[level]
    tests = pb.PooledTests.from_pairs(rows, rows, results, 0.95, 0.99, sizes=[20] * 600)
    solution = solve(np.c_[np.ones(600), np.eye(20)[level, 1:]], tests, LOGIT, intercept=True)
    assert 2 * (binom.logpmf(1, 30, 1 / 30) - binom.logpmf(1, 30, 0.01)) < 1.96**2
    monkeypatch.delattr(Profiler, "_bracketed")
    assert [solution.coefficient_limits(which, 1.96)[1] for which in (1, 2, 9)] == [np.inf] * 3


def test_a_level_that_overshoots_to_no_risk_does_not_shorten_a_limit():
    groups = np.random.default_rng(1).integers(30, size=1500)
    assay = {"sensitivity": 0.95, "specificity": 0.98}
    tests = pb.simulate(np.full(1500, 0.03), "master:3", random_state=1, **assay)
    solution = solve(np.eye(30)[groups], tests, LOGIT, intercept=False)
    by_scores = solution.profiler.interval(solution.contrasts[11], 1.96)
    assert by_scores == pytest.approx(solution.coefficient_limits(11, 1.96), abs=1e-5)
