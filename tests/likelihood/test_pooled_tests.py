import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import array_members

import poolboost as pb
from poolboost.data.splitting import assign_folds

GOOD = {"members": [[0, 1], [1]], "results": [1, 0], "sensitivity": 0.9, "specificity": 0.9}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"results": [1, 2]}, "test 1 is 2, which is neither"),
        ({"results": [1, None]}, "neither positive nor negative"),
        ({"results": [1, np.nan]}, "neither positive nor negative"),
        ({"results": [1]}, "2 lists of members but 1 results"),
        ({"sensitivity": 95}, "For 95%, write 0.95"),
        ({"sensitivity": [0.9, np.nan]}, "sensitivity of test 1 is nan"),
        ({"sensitivity": "high"}, "Give a number"),
        ({"specificity": None}, "no default"),
        ({"specificity": [0.9] * 3}, "one value for each test"),
        ({"sensitivity": 0.5, "specificity": 0.5}, "no better than chance"),
        ({"members": [[0, 1], []]}, "no specimens in test 1"),
        ({"sensitivity": [0.9, [0.9, 0.8]]}, "sensitivity holds lists"),
        ({"members": [[0, 1, 0], [1]]}, "Row 0 is named twice in test 0"),
        ({"members": [[0, -1], [1]]}, "Row -1 is named in test 0"),
        ({"members": [[0, 1.5], [1]]}, "whole numbers"),
        ({"members": [[True, False], [False, True]]}, "not true and false"),
        ({"members": [0, 1]}, "a list of rows for each test"),
        ({"members": [[0, 10**12], [1]]}, "not identifiers"),
        ({"n_rows": 1}, "Row 1 is named in test 0"),
        ({"sizes": [1, 0]}, "size of row 1 is 0"),
        ({"sizes": [600_000, 600_000]}, "1,200,000 specimens in test 0"),
        ({"members": [range(100_001), [0]]}, "link 100,001 rows"),
        ({"clusters": ["a", "b"]}, "more than one cluster"),
        ({"clusters": [None, None]}, "blank cluster"),
        ({"results": [0, 1], "sensitivity": 1, "specificity": 1}, "test 1 is positive.*test 0"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(pb.InputError, match=message):
        pb.PooledTests(**GOOD | change)


@pytest.mark.parametrize("risk", [1.5, [0.1, np.nan], [0.1] * 3, "low"])
def test_bad_risk(risk):
    with pytest.raises(pb.InputError, match="risk"):
        pb.PooledTests(**GOOD).posterior(risk)


def test_no_tests_leave_the_prior():
    tests = pb.PooledTests([], [], 1, 1, n_rows=2)
    assert tests.log_likelihood(0.3) == 0
    assert_allclose(tests.posterior(0.3), 0.3)


def test_unknown_accuracy_waits_for_a_value():
    tests = pb.PooledTests(**GOOD | {"sensitivity": ["estimate", 0.9]})
    with pytest.raises(pb.InputError, match="needs a stated sensitivity"):
        tests.log_likelihood(0.1)
    assert tests.with_accuracy(0.9, 0.9).log_likelihood(0.1) == pb.PooledTests(
        **GOOD
    ).log_likelihood(0.1)


@pytest.fixture
def mixed():
    members = [[6, 0], [0], [0], *(np.add(pool, 2) for pool in array_members(2, 2)), [3], [7]]
    sizes = [1, 1, 1, 2, 1, 1, 3, 1]
    return pb.PooledTests(members, [1, 1, 0, 1, 0, 0, 1, 1, 0], 0.9, 0.95, sizes=sizes)


RISK = np.linspace(0.05, 0.4, 8)


def test_structure_is_found(mixed):
    assert mixed.subgroups.tolist() == [0, -1, 1, 1, 1, 1, 0, 2]
    assert mixed.first_stage.tolist() == [1, 0, 0, 1, 1, 1, 1, 0, 1]
    assert mixed.pool_sizes.tolist() == [4, 1, 1, 3, 2, 2, 3, 2, 1]


def test_slices_keep_whole_subgroups(mixed):
    left, right = [6, 1, 0], [7, 2, 3, 4, 5]
    parts = mixed[left, ...].log_likelihood(RISK[left]) + mixed[right].log_likelihood(RISK[right])
    assert_allclose(parts, mixed.log_likelihood(RISK))
    with pytest.raises(pb.InputError, match="SubgroupKFold"):
        mixed[:3]
    with pytest.raises(pb.InputError, match="resample"):
        mixed[[7, 7]]


def test_copies_in_a_resample_are_independent_but_share_a_fold(mixed):
    rows, drawn = mixed.resample([1, 0, 1])
    assert rows.tolist() == [2, 3, 4, 5, 0, 6, 2, 3, 4, 5]
    assert_allclose(drawn.posterior(RISK[rows]), mixed.posterior(RISK)[rows])
    folds = assign_folds(drawn, 2, seed=0)
    assert_array_equal(folds == folds[0], drawn.clusters == 1)


def test_pickle(mixed):
    expected = mixed.log_likelihood(RISK)
    assert pickle.loads(pickle.dumps(mixed)).log_likelihood(RISK) == expected


def test_folds_spread_rare_positives_and_keep_clusters():
    members = np.arange(200).reshape(100, 2)
    tests = pb.PooledTests(members, np.arange(100) < 10, 1, 1, clusters=np.arange(200) // 4)
    folds = assign_folds(tests, 5, seed=1)
    assert np.bincount(folds[:20]).tolist() == [4] * 5
    assert (np.ptp(folds.reshape(50, 4), axis=1) == 0).all()
    with pytest.raises(pb.InputError, match="at least 51 clusters, and these tests have 50"):
        assign_folds(tests, 51, seed=1)


@pytest.mark.parametrize("seed", range(20))
def test_pools_tested_once_are_numbered_as_any_others(seed):
    rng = np.random.default_rng(seed)
    pools = [pool.tolist() for pool in np.split(rng.permutation(30)[:25], [1, 4, 5, 12, 20])]
    once = pb.PooledTests(pools, [1, 0, 1, 1, 0, 0], 0.9, 0.95, n_rows=30)
    repeated = pb.PooledTests([*pools, pools[3]], [*once.results, 1], 0.9, 0.95, n_rows=30)
    selected = repeated.likelihood.with_evidence(
        np.append(np.where(once.results, 0.05, 0.95), 1),
        np.append(np.where(once.results, 0.9, 0.1), 1),
    )
    score = rng.normal(-2, 1, 30)
    assert once.subgroups.tolist() == repeated.subgroups.tolist()
    assert once.likelihood.posterior(score) == pytest.approx(selected.posterior(score))
