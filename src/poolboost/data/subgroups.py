"""Carry values from rows to their subgroups, and from subgroups to their clusters."""

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.pooled_tests import PooledTests


def with_subgroup_mates(tests: PooledTests, rows: Bools) -> Bools:
    """These rows, and every row that tests link to one of them."""
    return np.asarray(rows | (tests.tested & np.isin(tests.subgroups, tests.subgroups[rows])))


def group_of_subgroups(tests: PooledTests) -> Ints:
    """For each subgroup, its cluster or, where there are none, itself."""
    groups = np.empty(tests.n_subgroups, np.int64)
    groups[tests.test_subgroups] = tests.test_groups
    return groups


def sum_by_group(tests: PooledTests, by_subgroup: Floats) -> Floats:
    """One total for each independent unit: a cluster, or else a subgroup."""
    if tests.clusters is None:
        return by_subgroup
    return np.bincount(group_of_subgroups(tests), by_subgroup).astype(np.float64)
