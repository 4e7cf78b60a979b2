"""Which rows were tested together, whatever the results, and how to take part of them."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from poolboost.arrays import Bools, Ints
from poolboost.assay.rates import take
from poolboost.data import validation
from poolboost.data.limits import MAX_ROWS
from poolboost.data.membership import Membership
from poolboost.data.validation import Describe, by_position, one_each, whole_numbers
from poolboost.errors import InputError
from poolboost.likelihood.engine_plan import EnginePlan
from poolboost.likelihood.graph import Graph

_PER_ROW = ("sizes", "repeats", "clusters", "crossed_clusters", "index")


class Pooling:
    """The members of each test, and the subgroups and clusters that they form.

    `PooledTests` describes the arguments, and adds the results.
    """

    membership: Membership
    n_rows: int
    stages: Ints | None
    sizes: Ints
    repeats: Ints
    clusters: NDArray[Any] | None
    crossed_clusters: Ints | None
    """(rows, groupings): clusters that cross one another or cut pools, for robust errors."""
    independent: bool
    index: "pd.Index[Any] | None"
    """The rows' labels, if they were read from a table. Frames and Series are aligned on them."""

    def __init__(
        self,
        members: Membership,
        n_rows: int | None,
        sizes: ArrayLike | None,
        repeats: ArrayLike | None,
        clusters: ArrayLike | None,
        stages: ArrayLike | None,
        describe: Describe,
    ) -> None:
        self.membership, self.crossed_clusters, self.index = members, None, None
        self.n_rows = validation.row_count(n_rows, members.rows, sizes, clusters)
        validation.check_members(members, self.n_rows, describe)
        self.sizes = validation.sizes_of(sizes, self.n_rows)
        self.stages = None
        if stages is not None:
            self.stages = one_each(whole_numbers(stages, "stages"), self.n_tests, "stages", "test")
        self.repeats = validation.repeats_of(repeats, self.n_rows, members)
        self._state_clusters(clusters, describe)
        validation.check_limits(
            self.pool_sizes, self._graph.rows_per_subgroup, self.test_subgroups, describe
        )

    def _state_clusters(self, clusters: Any, describe: Describe) -> None:
        self.clusters, self.independent = None, isinstance(clusters, str) and clusters == "none"
        if clusters is not None and not self.independent:
            self.clusters = validation.clusters_of(clusters, self.n_rows, self.membership, describe)

    @property
    def starts(self) -> Ints:
        return self.membership.starts

    @property
    def rows(self) -> Ints:
        return self.membership.rows

    @property
    def n_tests(self) -> int:
        return len(self.starts) - 1

    @property
    def members(self) -> list[Ints]:
        """The rows of each test."""
        return np.split(self.rows, self.starts[1:])[:-1]

    @property
    def pool_sizes(self) -> Ints:
        """The number of specimens in each test."""
        if self.sizes.max(initial=1) == 1:
            return self.membership.lengths
        return np.add.reduceat(self.sizes[self.rows], self.starts[:-1])

    @property
    def has_repeats(self) -> bool:
        return bool(self.repeats.max(initial=1) > 1)

    @property
    def specimens(self) -> Ints:
        """The number that each row stands for, in all its pools."""
        return self.sizes * self.repeats

    @property
    def test_repeats(self) -> Ints:
        """The number of identical tests that each stands for."""
        return self.repeats[self.membership.first_rows]

    @cached_property
    def _graph(self) -> Graph:
        return Graph.of(self.starts, self.rows, self.n_rows)

    @cached_property
    def _plan(self) -> EnginePlan:
        return EnginePlan(self._graph, self.sizes, self.repeats)

    @property
    def subgroups(self) -> Ints:
        """For each row, the set of rows linked to it by tests, from 0; -1 if it is in no test."""
        return self._graph.row_subgroup

    @property
    def n_subgroups(self) -> int:
        return self._graph.n_subgroups

    @property
    def test_subgroups(self) -> Ints:
        return self.subgroups[self.membership.first_rows]

    @property
    def tested(self) -> Bools:
        return self.subgroups >= 0

    @cached_property
    def groups(self) -> Ints:
        """For each row, what stays whole in a fold: its cluster, else its subgroup."""
        if self.clusters is None:
            return self.subgroups
        groups = np.full(self.n_rows, -1)
        groups[self.tested] = pd.factorize(self.clusters[self.tested])[0]
        return groups

    @property
    def test_groups(self) -> Ints:
        return self.groups[self.membership.first_rows]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    @cached_property
    def first_stage(self) -> Bools:
        """The tests that no result prompted.

        Without ``stages``, those are each pool's first test, unless a larger pool contains it.
        """
        if self.stages is not None:
            earliest = np.full(self.n_subgroups, np.iinfo(np.int64).max)
            np.minimum.at(earliest, self.test_subgroups, self.stages)
            return np.asarray(self.stages == earliest[self.test_subgroups])
        distinct = np.unique(self._graph.test_node, return_index=True)[1]
        outermost = np.zeros(self.n_tests, np.bool_)
        outermost[distinct] = self.membership.nesting_depths(distinct) == 1
        return outermost

    @property
    def shape(self) -> tuple[int]:
        return (self.n_rows,)

    def __len__(self) -> int:
        return self.n_rows

    def with_index(self, index: "pd.Index[Any] | None") -> Self:
        """The same tests with these labels for their rows."""
        return self if index is self.index else self._replaced(index=index)

    def with_clusters(self, clusters: ArrayLike | None, crossed: Ints | None = None) -> Self:
        """The same tests with a cluster for each row, with none, or stated to have ``"none"``."""
        other = self._replaced("groups", crossed_clusters=crossed)
        other._state_clusters(clusters, by_position)
        return other

    def _replaced(self, *stale: str, **changes: Any) -> Self:
        """A copy with these changes. It shares all cached properties but the ``stale`` ones."""
        other = object.__new__(type(self))
        vars(other).update(_graph=self._graph, _plan=self._plan)
        vars(other).update({k: v for k, v in vars(self).items() if k not in stale} | changes)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which are large."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def __getitem__(self, key: Any) -> Self:
        """The tests of some rows, which must make up whole subgroups."""
        rows = np.atleast_1d(np.arange(self.n_rows)[key])
        return self._subset(rows, *self.membership.of_rows(rows, self.n_rows))

    def select_tests(self, mask: ArrayLike) -> Self:
        """The same rows with only the tests that ``mask`` marks."""
        tests = np.flatnonzero(one_each(mask, self.n_tests, "mask", "test"))
        return self._subset(np.arange(self.n_rows), tests, self.membership.of_tests(tests))

    def resample(self, groups: ArrayLike) -> tuple[Ints, Self]:
        """Take these `groups`, with repeats. Return the rows taken, and their tests.

        The copies of a group form one cluster, so that no fold separates them.
        """
        rows, tests, members = self.membership.of_draws(
            self.groups, whole_numbers(groups, "groups")
        )
        return rows, self._subset(rows, tests, members, index=None, clusters=self.groups[rows])

    def written_out(self) -> tuple[Ints, Self]:
        """A row for each pool that `repeats` counts. Return the rows taken, and their tests."""
        if (total := int(self.repeats.sum())) > MAX_ROWS:
            raise InputError(
                f"These rows stand for {total:,} pools, and this model takes {MAX_ROWS:,}. "
                "Use a regression or a prevalence, which take any number."
            )
        units = np.where(self.tested, self.subgroups, self.n_subgroups + np.arange(self.n_rows))
        _, first_rows, units = np.unique(units, return_index=True, return_inverse=True)
        drawn = np.arange(len(first_rows)).repeat(self.repeats[first_rows])
        rows, tests, members = self.membership.of_draws(units, drawn)
        once = np.broadcast_to(np.int64(1), len(rows))
        return rows, self._subset(rows, tests, members, index=None, repeats=once)

    def _subset(self, rows: Ints, tests: Ints, members: Membership, **changes: Any) -> Self:
        other = object.__new__(type(self))
        other.membership, other.n_rows, other.independent = members, len(rows), self.independent
        other.stages = take(self.stages, tests)
        vars(other).update({name: take(getattr(self, name), rows) for name in _PER_ROW} | changes)
        return other
