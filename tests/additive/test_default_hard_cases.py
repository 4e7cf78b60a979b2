import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import poolboost as pb
from poolboost.data.disclosure.counts import MIN_ROWS
from poolboost.models.additive.axes import cut
from poolboost.models.additive.quadratic import LocalQuadratic


def alone(status):
    return pb.PooledTests(np.arange(len(status))[:, None], status, 1, 1)


def master_pools(rng, n=20_000, slope=1.5):
    x = rng.normal(size=n)
    truth = -4.5 + slope * x
    tests = pb.simulate(
        expit(truth), "master:20", sensitivity=0.95, specificity=0.98, random_state=rng
    )
    return x, truth, tests


@pytest.mark.parametrize("kind", [int, "category"])
def test_the_only_person_with_two_traits_is_not_singled_out(kind):
    row = np.arange(3_000)
    X = pd.DataFrame({"a": row < 40, "b": (row == 0) | (row > 2_960)}).astype(int).astype(kind)
    model = pb.PoolBoost(cv=None).fit(X, alone(row % 500 == 0))
    both, a, b, neither = model.decision_function(X.iloc[[0, 1, -1, 100]])
    assert abs(both - a - b + neither) < 0.1


def test_rows_in_a_repeating_order_give_the_same_model():
    rng, n = np.random.default_rng(0), 16_384
    X = pd.DataFrame({"visit": np.arange(n) % 4, "x": rng.normal(size=n)})
    tests = alone(rng.random(n) < expit(-6 + 4 * (X.visit > 0) + 0.7 * X.x))
    given, shuffled = (
        pb.PoolBoost(cv=None).fit(X.iloc[order], tests[order]).decision_function(X)
        for order in (np.arange(n), rng.permutation(n))
    )
    assert_allclose(given, shuffled, atol=1e-5)


def test_a_thin_tail_keeps_its_risk():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=30_000)
    tail = x > np.quantile(x, 0.999)
    model = pb.PoolBoost(cv=None).fit(x[:, None], alone(rng.random(len(x)) < 0.02 + 0.9 * tail))
    assert model.predict(x[tail, None]).mean() > 0.65
    counts = np.bincount(cut(x, "number", 0).codes)
    assert counts.min() >= MIN_ROWS


@pytest.mark.parametrize("slope", [0.5, 1.0])
def test_the_design_effect_gives_the_exact_likelihoods_curvature(slope):
    x, truth, tests = master_pools(np.random.default_rng(0), 400_000, slope)
    quadratic, axis = LocalQuadratic(tests, -4.5), cut(x, "number", 0)
    quadratic.score[:] = truth
    quadratic.refresh(force=True)
    rank = axis.ranks[axis.codes]
    centred = rank - np.average(rank, weights=quadratic.weight)
    assumed = quadratic.design_effects(axis, axis.codes)[0] * (quadratic.weight @ centred**2)

    def gradient(shift):
        return tests.likelihood.evaluate(truth + 1e-4 * shift).gradient

    directions = np.array([rank, np.ones_like(rank)])
    hessian = [directions @ (gradient(-each) - gradient(each)) / 2e-4 for each in directions]
    assert_allclose(assumed, 1 / np.linalg.inv(hessian)[0, 0], rtol=0.25)


def test_residuals_are_taken_at_a_settled_intercept():
    _, truth, tests = master_pools(np.random.default_rng(0))
    quadratic = LocalQuadratic(tests, -4.5)
    quadratic.score[:] = truth - 0.5
    quadratic.refresh(force=True)
    by_pool = np.bincount(tests.subgroups, quadratic.residual)
    assert abs(by_pool.sum()) < 1.5 * np.sqrt(by_pool @ by_pool)
