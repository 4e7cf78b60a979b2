"""Rows grouped by whole-number codes: pools, sites, levels and the like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from poolboost.arrays import Bools, Ints
from poolboost.likelihood.graph import offsets


@dataclass(frozen=True, eq=False)
class Codes:
    """The group of each row, such as its pool, tube or level: from 0 to ``count``, or else -1."""

    of_row: Ints
    count: int

    @classmethod
    def of(cls, key: Ints, *more: Ints) -> "Codes":
        """The groups of rows that agree in all parts of a key. A part of -1 is blank."""
        for part in more:
            pairs = joint_codes(key, part, sort=False)
            key = np.where((key >= 0) & (part >= 0), pairs, -1)
        used = np.bincount(key + 1)[1:] > 0
        return cls(np.append(np.cumsum(used) - 1, -1)[key], int(used.sum()))

    @cached_property
    def grouped(self) -> Bools:
        return self.of_row >= 0

    @cached_property
    def sizes(self) -> Ints:
        return self.tally(self.grouped)

    @property
    def first_rows(self) -> Ints:
        return first_rows(self.of_row, self.count)

    def tally(self, rows: Bools) -> Ints:
        """For each group, its number of marked rows."""
        return np.bincount((self.of_row + 1) * rows, minlength=self.count + 1)[1:]

    def any(self, rows: Bools) -> Bools:
        return self.tally(rows) > 0

    def grouped_with(self, rows: Bools) -> Bools:
        """The rows of every group that holds a marked row."""
        return self.spread(self.any(rows))

    def spread(self, values: NDArray[Any], otherwise: Any = False) -> NDArray[Any]:
        """Each group's value on all its rows, and ``otherwise`` on rows in no group."""
        return np.append(values, values.dtype.type(otherwise))[self.of_row]

    def shared(self, values: NDArray[Any]) -> tuple[NDArray[Any], Bools]:
        """For each group, the value of its rows and whether they disagree. Negative is blank."""
        shared = np.full(self.count + 1, -1, values.dtype)
        np.maximum.at(shared, self.of_row, values)
        return shared[:-1], self.any((values >= 0) & (values != shared[self.of_row]))


def holders(inner: Ints, outer: Ints) -> Ints | None:
    """The outer code of each inner one; None if some inner code has two."""
    held_by = np.zeros(inner.max() + 1, np.int64)
    held_by[inner] = outer
    return held_by if (held_by[inner] == outer).all() else None


def is_within(inner: Ints, outer: Ints) -> bool:
    """Whether each inner code has one outer code."""
    return holders(inner, outer) is not None


def joint_codes(one: Ints, other: Ints, *, sort: bool = True) -> Ints:
    """A code from 0 for each pair that occurs: in sorted order, or else as they first appear."""
    pairs = one * (int(other.max(initial=0)) + 1) + other
    return np.asarray(pd.factorize(pairs, sort=sort)[0], np.int64)


def first_rows(codes: Ints, count: int = 0) -> Ints:
    """Where each code from 0 first occurs, or one past the last row if it never does."""
    first = np.full(max(codes.max(initial=-1) + 1, count) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[:-1]


def distinct_codes(values: Any) -> Ints:
    """A code for each value, in order of first appearance. A blank is one more value."""
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0], np.int64)


def group_sizes(codes: Ints) -> Ints:
    """For each row, the number of rows that have its code. A code may be -1."""
    return np.bincount(codes + 1)[codes + 1]


def ranks_within(codes: Ints) -> Ints:
    """Each row's position among the rows that have its code. A code may be -1."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes + 1)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - offsets(counts)[:-1].repeat(counts)
    return ranks


def indicator_matrix(codes: Ints, count: int | None = None) -> sparse.csr_array:
    """(rows, codes), with a one at each row's code."""
    shape = None if count is None else (len(codes), count)
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape)


def linked_codes(codes: Ints, by: Ints) -> Ints:
    """A number for each code, shared by those that rows with one value of ``by`` chain together."""
    meets = sparse.csr_array((np.ones(len(codes)), (by, codes)))
    return np.asarray(sparse.csgraph.connected_components(meets.T @ meets)[1], np.int64)
