"""Folds that keep subgroups and clusters whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.parallel import Seed


def assign_folds(tests: PooledTests, n_folds: int, seed: Seed) -> Ints:
    """A fold for each row, or -1 for a row in no test.

    Groups are dealt round the folds in order of their positive tests, so that rare positives
    are spread evenly.
    """
    if not isinstance(n_folds, int | np.integer) or n_folds < 2:
        raise InputError(f"The number of folds is {n_folds!r}. Give a whole number, 2 or more.")
    count = tests.n_groups
    if count < n_folds:
        unit = "pools that share no specimen" if tests.clusters is None else "clusters"
        raise InputError(
            f"Cross-validation in {n_folds} folds needs at least {n_folds} {unit}, and these "
            f"tests have {count}. Use fewer folds, or fit fixed settings with `cv=None`."
        )
    positives = np.bincount(tests.test_groups, tests.results * tests.test_repeats, count)
    shuffled = np.random.default_rng(seed).permutation(count)
    order = shuffled[np.argsort(positives[shuffled], kind="stable")]
    fold = np.full(count + 1, -1)
    fold[order] = np.arange(count) % n_folds
    return fold[tests.groups]


@dataclass
class SubgroupKFold:
    """A scikit-learn splitter that reads subgroups and clusters from ``y`` and never cuts one.

    Examples
    --------
    >>> import poolboost as pb
    >>> tests = pb.PooledTests([[0, 1], [2, 3]], [1, 0], sensitivity=1, specificity=1)
    >>> sorted(held_out.tolist() for _, held_out in pb.SubgroupKFold(2).split(None, tests))
    [[0, 1], [2, 3]]
    """

    n_splits: int = 5
    random_state: int | None = 0

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """Yield training and held-out rows. Rows in no test are never held out."""
        if not isinstance(y, PooledTests):
            raise InputError("SubgroupKFold reads subgroups from y, which must be a PooledTests.")
        if groups is not None:
            raise InputError("SubgroupKFold takes no groups. Give them to PooledTests as clusters.")
        folds = assign_folds(y, self.n_splits, self.random_state)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
