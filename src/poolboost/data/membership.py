"""The members of tests as two flat arrays: where each test starts, and the rows of all of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from poolboost.arrays import Ints
from poolboost.data.validation import whole_numbers
from poolboost.errors import InputError
from poolboost.likelihood.graph import offsets, ranges


class FlatMembers(tuple[Ints, Ints]):
    """Members that are already flat."""


def flatten(members: Iterable[Iterable[int]]) -> tuple[Ints, Ints]:
    try:
        lists = [list(test) for test in members]
        rows = np.array([row for test in lists for row in test])
    except (TypeError, ValueError):
        rows = np.empty((0, 0))
    if rows.ndim != 1:
        raise InputError("members must hold a list of rows for each test, as in [[0, 1], [1]].")
    lengths = np.array([len(test) for test in lists], dtype=np.int64)
    return offsets(lengths), whole_numbers(rows, "members")


def take(values: NDArray[Any] | None, chosen: Ints) -> NDArray[Any] | None:
    if values is None:
        return None
    # One value shared by all takes no memory, and should not begin to.
    shared = values.strides == (0,) and len(values) > 0
    return np.broadcast_to(values[0], len(chosen)) if shared else values[chosen]


def take_groups(group_of: Ints, n_groups: int, drawn: Ints) -> tuple[Ints, Ints, Ints]:
    """The items of each drawn group in turn, their counts, and every item's rank in its group."""
    order = np.argsort(group_of, kind="stable")
    counts = np.bincount(group_of + 1, minlength=n_groups + 1)
    starts = offsets(counts)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - starts[:-1].repeat(counts)
    return order[ranges(starts[drawn + 1], counts[drawn + 1])], counts[drawn + 1], rank


def nesting_depths(starts: Ints, rows: Ints, tests: Ints) -> Ints:
    """For each of these tests, how many of them hold all its rows and come no later than it.

    A larger pool comes before those inside it, so an outermost pool's first test has depth 1.
    """
    if not len(tests):
        return tests
    holds = sparse.csr_array((np.ones(len(rows)), rows, starts))[tests]
    shared, lengths = (holds @ holds.T).tocoo(), np.diff(holds.indptr)
    before = (lengths[shared.col] > lengths[shared.row]) | (shared.col <= shared.row)
    return np.bincount(shared.row[(shared.data == lengths[shared.row]) & before])
