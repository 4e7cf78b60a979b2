"""Posteriors of designs that are too wide for the exact engines."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import enumerate_statuses
from plate_oracle import by_inclusion_exclusion, by_tempering, compressed, plate, results_of

import poolboost as pb

TOLERANCE = 0.03
pytestmark = pytest.mark.filterwarnings("ignore::poolboost.errors.ApproximationWarning")


def test_the_oracle_agrees_with_enumeration():
    rng = np.random.default_rng(0)
    pools, risk = plate(3, 4, quadrants=True, master=True), rng.uniform(0.05, 0.3, 12)
    design = pools, results_of(pools, [1, 10], 0.9, 0.95, rng)
    expected = enumerate_statuses([list(pool) for pool in pools], design[1], 0.9, 0.95, risk)[1]
    assert_allclose(by_inclusion_exclusion(*design, risk, 0.9, 0.95), expected, atol=1e-9)


def test_two_equally_good_explanations_share_the_posterior(cases):
    wells = pd.DataFrame({"id": range(384)})
    tests = pb.read(wells, tests=cases / "plate_384.csv", sensitivity=0.95, specificity=0.98)[1]
    assert_allclose(tests.posterior(0.005)[[3, 275, 11, 267]], 0.49, atol=0.006)


@pytest.mark.parametrize(
    ("n_positive", "se", "sp", "extra"),
    [
        (4, 1, 1, {"quadrants": True, "master": True}),
        (5, 0.95, 0.98, {"quadrants": True}),
        (5, 0.85, 0.95, {"master": True}),
        (40, 0.9, 0.98, {}),
    ],
)
def test_a_plate_agrees_with_inclusion_exclusion(n_positive, se, sp, extra):
    rng = np.random.default_rng(1)
    pools, risk = plate(16, 24, **extra), rng.uniform(0.5, 1.5, 384) * n_positive / 384
    results = results_of(pools, rng.choice(384, n_positive, replace=False), se, sp, rng)
    expected = by_inclusion_exclusion(pools, results, risk, se, sp)
    assert_allclose(
        pb.PooledTests(pools, results, se, sp).posterior(risk), expected, atol=TOLERANCE
    )


def test_a_compressed_design_agrees_with_sampling():
    rng = np.random.default_rng(1)
    pools, risk = compressed(rng), np.full(384, 0.01)
    results = results_of(pools, rng.choice(384, 5, replace=False), 0.95, 0.98, rng)
    expected = by_tempering(pools, results, risk, 0.95, 0.98, sweeps=30_000)
    found = pb.PooledTests(pools, results, 0.95, 0.98).posterior(risk)
    assert_allclose(found, expected, atol=TOLERANCE)


def test_more_pools_than_fit_one_word():
    pools = plate(40, 40)
    results = results_of(pools, [0, 1599], 1, 1, np.random.default_rng(0))
    posterior = pb.PooledTests(pools, results, 1, 1).posterior(0.001)
    assert_allclose(posterior[[0, 39, 1560, 1599]], 0.5, atol=0.001)
    assert np.count_nonzero(posterior) == 4


def test_risks_that_rule_the_results_out_are_refused():
    pools = plate(20, 20)
    tests = pb.PooledTests(pools, results_of(pools, [7], 1, 1, np.random.default_rng(0)), 1, 1)
    with pytest.raises(pb.InputError, match="impossible"):
        tests.posterior(np.where(np.arange(400) == 7, 0, 0.01))
