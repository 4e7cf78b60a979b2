"""Folds that keep subgroups and clusters whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arguments import Seed, generator, whole_number
from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError


def require_groups(tests: PooledTests, count: int, work: str, remedy: str = "") -> None:
    """Refuse work that needs more independent units than these tests have."""
    if tests.n_groups < count:
        unit = "pools that share no specimen" if tests.clusters is None else "clusters"
        problem = f"{work} needs at least {count} {unit}, and these tests have {tests.n_groups}."
        raise InputError(f"{problem} {remedy}".rstrip())


def assign_folds(tests: PooledTests, n_folds: int, seed: Seed) -> Ints:
    """A fold for each row, or -1 for a row in no test.

    Groups are dealt round the folds in order of their positive tests, so that rare positives
    are spread evenly.
    """
    whole_number("The number of folds", n_folds, 2)
    remedy = "Use fewer folds, or fit fixed settings with `cv=None`."
    require_groups(tests, n_folds, f"Cross-validation in {n_folds} folds", remedy)
    count = tests.n_groups
    positives = np.bincount(tests.test_groups, tests.results * tests.test_repeats, count)
    shuffled = generator(seed).permutation(count)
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
            raise InputError("SubgroupKFold reads the pools from y, which must be a PooledTests.")
        if groups is not None:
            raise InputError("SubgroupKFold takes no groups. Give them to PooledTests as clusters.")
        folds = assign_folds(y, self.n_splits, self.random_state)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
