"""Calibration and retest agreement: exact expectations, false alarms and power."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import poolboost as pb

SE, SP = 0.9, 0.97


def screened(protocol, seed, n=4000, sensitivity=SE, **options):
    X = pd.DataFrame({"x": np.random.default_rng(seed).normal(size=n)})
    risk = expit(-3 + 0.7 * X.x)
    accuracy = {"sensitivity": sensitivity, "specificity": SP}
    return X, pb.simulate(risk, protocol, **accuracy, random_state=seed, **options)


def test_dorfman_expectations_match_their_closed_forms():
    X, tests = screened("dorfman:4", 0)
    model = pb.PoolGLM().fit(X, tests)
    fits = pb.cross_fit(model, X, tests, n_jobs=1)
    is_pool = tests.pool_sizes == 4
    pools = np.array([rows for rows in tests.members if len(rows) == 4])

    clear = (1 - fits.risk[pools]).prod(axis=1)
    totals = pb.calibration(model, X, tests, held_out=fits).sum()
    assert (totals.pools, totals.observed) == (1000, tests.results[is_pool].sum())
    assert totals.expected == pytest.approx((SE * (1 - clear) + (1 - SP) * clear).sum())

    risk = model.predict(X)[pools[tests.results[is_pool]]]
    clear = (1 - risk).prod(axis=1)
    retests_negative = (risk * (1 - SE) + (1 - risk) * SP).prod(axis=1)
    both = SE * (retests_negative - clear * SP**4) + (1 - SP) * clear * SP**4
    (found,) = pb.retest_agreement(model, X, tests).itertuples()
    assert found.expected == pytest.approx((both / (SE * (1 - clear) + (1 - SP) * clear)).sum())
    found_positive = np.unique(tests.test_subgroups[~is_pool & tests.results])
    assert (found.retested, found.observed) == (len(risk), len(risk) - len(found_positive))


@pytest.mark.parametrize("protocol", [pb.Halving(8), pb.Array(4, 4, master=True), pb.Array(5, 5)])
def test_true_accuracy_passes_and_stages_need_not_be_stated(protocol):
    X, tests = screened(protocol, 1, 16_000)
    model = pb.PoolGLM().fit(X, tests)
    found = pb.retest_agreement(model, X, tests)
    assert (found.p_value > 0.001).all()
    assert found.expected.sum() > 20
    unstaged = pb.PooledTests(tests.members, tests.results, SE, SP)
    pd.testing.assert_frame_equal(pb.retest_agreement(model, X, unstaged), found)


def test_overstated_accuracy_is_caught():
    X, tests = screened("dorfman:4", 2)
    tests = tests.with_accuracy(0.99, 0.995)
    (found,) = pb.retest_agreement(pb.PoolGLM().fit(X, tests), X, tests).itertuples()
    assert found.observed > found.upper
    assert found.p_value < 1e-6


def test_retested_negatives_are_counted_apart():
    X = pd.DataFrame(index=range(40))
    first, second = [1] * 10 + [0] * 30, [1] * 8 + [0] * 29 + [1] * 3
    tests = pb.PooledTests([[row] for row in range(40)] * 2, first + second, SE, SP)
    model = pb.PoolGLM().fit(X, tests)
    found = pb.retest_agreement(model, X, tests)
    assert found[["retested", "observed"]].to_numpy().tolist() == [[10, 2], [30, 3]]
    risk = model.predict(X)[0]
    posterior = risk * (1 - SE) / (risk * (1 - SE) + (1 - risk) * SP)
    assert found.expected[1] == pytest.approx(30 * (posterior * SE + (1 - posterior) * (1 - SP)))


def trend_by_size(seed, dilution):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 51, 1500)
    detected = (1 - 0.98**sizes) * (1 - dilution * sizes / 50)
    tests = pb.PooledTests(np.arange(1500)[:, None], rng.random(1500) < detected, 1, 1, sizes=sizes)
    X = pd.DataFrame(index=range(1500))
    found = pb.calibration(pb.PoolGLM().fit(X, tests), X, tests, by="size", n_jobs=1)
    assert (found.smallest[1:].to_numpy() > found.largest[:-1]).all()
    return found.attrs["trend_z"]


def test_dilution_shows_as_a_falling_trend():
    assert trend_by_size(0, 0.5) < -3


def test_without_dilution_the_trend_is_about_standard_normal():
    trends = np.array([trend_by_size(seed, 0) for seed in range(25)])
    assert abs(trends.mean()) < 0.6
    assert 0.55 < trends.std() < 1.45


def test_master_pools_have_no_retests_to_check():
    X, tests = screened("master:5", 3, 1000)
    assert pb.retest_agreement(pb.PoolGLM().fit(X, tests), X, tests).empty
