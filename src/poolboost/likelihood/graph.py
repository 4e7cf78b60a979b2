"""The graph of rows and pools, and its connected components, the subgroups.

A *node* is anything that can be truly positive or negative: node ``i`` is row ``i``, and node
``n_rows + k`` is the ``k``-th distinct pool of two or more rows. Repeated tests share a node.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Bools, Ints
from poolboost.likelihood.compiling import kernel

# Any large odd number scatters small integers over the 64-bit range.
SCRAMBLE = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Graph:
    """Pool ``k`` holds ``rows[pool_starts[k]:pool_stops[k]]``.

    ``row_subgroup`` counts from zero in order of first row, and is -1 for a row in no test.
    """

    rows: Ints
    pool_starts: Ints
    pool_stops: Ints
    test_node: Ints
    row_subgroup: Ints
    n_subgroups: int

    @classmethod
    def of(cls, starts: Ints, rows: Ints, n_rows: int) -> "Graph":
        """Build it from tests, where test ``t`` holds ``rows[starts[t]:starts[t + 1]]``."""
        n_tests = len(starts) - 1
        subgroup = np.full(n_rows, -1)
        n_subgroups = _label_components(starts, rows, subgroup)
        test_node = np.empty(n_tests, np.int64)
        first_test, signature, earlier = np.empty((3, n_tests), np.int64)
        n_pools = _merge_repeats(
            starts, rows, test_node, first_test, signature, earlier, np.full(n_rows, -1)
        )
        first_test = first_test[:n_pools]
        return cls(
            rows, starts[first_test], starts[first_test + 1], test_node, subgroup, n_subgroups
        )

    @property
    def n_rows(self) -> int:
        return len(self.row_subgroup)

    @property
    def n_nodes(self) -> int:
        return self.n_rows + len(self.pool_starts)

    @cached_property
    def pool_subgroup(self) -> Ints:
        return self.row_subgroup[self.rows[self.pool_starts]]

    @cached_property
    def rows_per_subgroup(self) -> Ints:
        return np.bincount(self.row_subgroup + 1, minlength=self.n_subgroups + 1)[1:]

    @cached_property
    def untested_rows(self) -> Ints:
        return np.flatnonzero(self.row_subgroup < 0)

    def part(self, chosen: Bools) -> "Part":
        """The chosen subgroups (a mask), numbered afresh and with links in both directions."""
        subgroups = np.flatnonzero(chosen)
        rows = np.flatnonzero(np.append(chosen, False)[self.row_subgroup])
        rows = rows[np.argsort(self.row_subgroup[rows], kind="stable")]
        pools = np.flatnonzero(chosen[self.pool_subgroup])
        pools = pools[np.argsort(self.pool_subgroup[pools], kind="stable")]
        lengths = (self.pool_stops - self.pool_starts)[pools]
        local = np.empty(self.n_rows, np.int64)
        local[rows] = np.arange(len(rows))
        edge_row = local[self.rows[ranges(self.pool_starts[pools], lengths)]]
        return Part(
            subgroups=subgroups,
            row_nodes=rows,
            pool_nodes=pools + self.n_rows,
            subgroup_rows=offsets(self.rows_per_subgroup[subgroups]),
            subgroup_pools=offsets(np.bincount(self.pool_subgroup[pools])[subgroups]),
            pool_edges=offsets(lengths),
            edge_row=edge_row,
            edge_pool=np.repeat(np.arange(len(pools)), lengths),
            row_edges=offsets(np.bincount(edge_row)),
            edges_by_row=np.argsort(edge_row, kind="stable"),
        )


@dataclass(frozen=True)
class Part:
    """Some subgroups, each with consecutive rows and pools. An edge is one membership.

    ``subgroup_rows``, ``subgroup_pools`` and ``pool_edges`` are offsets into rows, pools and
    edges; ``row_edges`` are offsets into ``edges_by_row``.
    """

    subgroups: Ints
    row_nodes: Ints
    pool_nodes: Ints
    subgroup_rows: Ints
    subgroup_pools: Ints
    pool_edges: Ints
    edge_row: Ints
    edge_pool: Ints
    row_edges: Ints
    edges_by_row: Ints


def offsets(lengths: Ints) -> Ints:
    """Where each of several consecutive runs starts, and where the last one ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """``range(start, start + length)`` for each pair, joined."""
    placed = offsets(lengths)
    result: Ints = np.repeat(starts - placed[:-1], lengths)
    result += np.arange(placed[-1])
    return result


@kernel
def _label_components(starts: Ints, rows: Ints, link: Ints) -> int:
    # Union-find in which every link points to an earlier row, so one pass numbers the roots.
    for test in range(len(starts) - 1):
        root = -1
        for member in range(starts[test], starts[test + 1]):
            row = rows[member]
            if link[row] < 0:
                link[row] = row
            while link[row] != row:
                link[row] = link[link[row]]
                row = link[row]
            if root < 0:
                root = row
            elif row < root:
                link[root] = row
                root = row
            else:
                link[row] = root
    count = 0
    for row in range(len(link)):
        if link[row] == row:
            link[row] = count
            count += 1
        elif link[row] >= 0:
            link[row] = link[link[row]]
    return count


@kernel
def _merge_repeats(
    starts: Ints,
    rows: Ints,
    test_node: Ints,
    first_test: Ints,
    signature: Ints,
    earlier: Ints,
    latest: Ints,
) -> int:
    # Pools are chained by their lowest row and told apart by a 64-bit sum over their members.
    n_pools = 0
    for test in range(len(test_node)):
        lowest = rows[starts[test]]
        if starts[test + 1] - starts[test] == 1:
            test_node[test] = lowest
            continue
        total = 0
        for member in range(starts[test], starts[test + 1]):
            if rows[member] < lowest:
                lowest = rows[member]
            mixed = (rows[member] + 1) * SCRAMBLE
            mixed = (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * SCRAMBLE
            total += (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * SCRAMBLE
        pool = latest[lowest]
        while pool >= 0 and signature[pool] != total:
            pool = earlier[pool]
        if pool < 0:
            pool = n_pools
            n_pools += 1
            first_test[pool] = test
            signature[pool] = total
            earlier[pool] = latest[lowest]
            latest[lowest] = pool
        test_node[test] = len(latest) + pool
    return n_pools
