"""Covariates that cannot be judged one at a time.

Leaving out a trap's latitude costs nothing while its name is still there, and leaving out its name
costs nothing on folds that hold out whole traps. Neither says that place does not matter.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.codes import distinct_codes, indicator_matrix
from poolboost.data.covariates import as_numbers
from poolboost.data.pooled_tests import PooledTests

# One covariate stands in for another if it explains this share of the other's variation.
_EXPLAINED = 0.7
_BINS = 10
_MOST_ROWS = 20_000


def proxy_sets(table: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    """For each covariate, the set that carries much the same information, itself included."""
    table = table.iloc[:: len(table) // _MOST_ROWS + 1]
    views = [(owner, view) for owner, name in enumerate(table) for view in _views(table[name])]
    linked = np.eye(table.shape[1], dtype=np.bool_)
    if table.shape[1] > 1:
        owners = np.array([owner for owner, _ in views])
        columns = [view for _, view in views]
        first, second = np.nonzero(_explains(columns) | _linear_partners(columns))
        linked[owners[first], owners[second]] = True
    labels = connected_components(sparse.csr_array(linked), directed=False)[1]
    return {
        name: tuple(table.columns[labels == label])
        for name, label in zip(table.columns, labels, strict=True)
    }


def is_constant_within_clusters(column: "pd.Series[Any]", tests: PooledTests) -> bool:
    """Whether the covariate describes the clusters themselves, as a trap's height does."""
    if tests.clusters is None:
        return False
    values = column[tests.tested].groupby(tests.groups[tests.tested]).nunique()
    # A few traps may have been moved.
    return bool((values <= 1).mean() > 0.9)


def names_clusters(column: "pd.Series[Any]", tests: PooledTests) -> bool:
    """Whether most rows have a level that no other cluster has, and so no other fold."""
    if tests.clusters is None or column.dtype != "category":
        return False
    groups = pd.Series(tests.groups, column.index)[tests.tested]
    return bool((groups.groupby(column, observed=True).transform("nunique") == 1).mean() > 0.5)


def _views(column: "pd.Series[Any]") -> list["pd.Series[Any]"]:
    """A category as it is, and anything else as numbers. A date is also a time of year."""
    if column.dtype == "category":
        return [column]
    parts = [column, column.dt.day_of_year] if column.dtype.kind == "M" else [column]
    numbers = (pd.Series(as_numbers(part)) for part in parts)
    return [each.fillna(each.mean() if each.count() else 0) for each in numbers]


def _explains(columns: list["pd.Series[Any]"]) -> Bools:
    """Whether each column's levels or deciles explain each other column, by adjusted R squared.

    What is explained is a number's ranks, or a category's indicators.
    """
    count = len(columns[0])
    levels = [indicator_matrix(_codes(column)) for column in columns]
    targets = [
        own if column.dtype == "category" else sparse.csr_array(column.rank().to_numpy()[:, None])
        for column, own in zip(columns, levels, strict=True)
    ]
    owners = np.repeat(np.arange(len(columns)), [target.shape[1] for target in targets])
    stacked = sparse.hstack(targets, format="csr")
    squares = np.bincount(owners, stacked.power(2).sum(axis=0))
    total = squares - np.bincount(owners, stacked.sum(axis=0) ** 2) / count
    found = np.zeros((len(columns), len(columns)), np.bool_)
    for position, own in enumerate(levels):
        # Levels of one or two rows, such as names, would explain anything.
        if 2 * own.shape[1] < count:
            between = (own.T @ stacked).power(2).T @ (1 / own.sum(axis=0))
            within = (squares - np.bincount(owners, between)) * (count - 1) / (count - own.shape[1])
            found[position] = (within < (1 - _EXPLAINED) * total) & (total > 1e-9 * squares)
    return found


def _linear_partners(columns: list["pd.Series[Any]"]) -> Bools:
    """Numbers that explain each other given the rest, as the parts of a total do."""
    found = np.zeros((len(columns), len(columns)), np.bool_)
    numbers = np.flatnonzero([each.dtype != "category" and each.nunique() > 1 for each in columns])
    if 2 < len(numbers) < len(columns[0]) / 10:
        correlation: Floats = np.corrcoef([columns[position] for position in numbers])
        precision = np.linalg.inv(correlation + 1e-6 * np.eye(len(numbers)))
        partial = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
        found[np.ix_(numbers, numbers)] = partial > _EXPLAINED
    return found


def _codes(column: "pd.Series[Any]") -> Ints:
    if column.dtype != "category" and column.nunique() > _BINS:
        column = (-_BINS * column.rank(pct=True)) // 1
    return distinct_codes(column)
