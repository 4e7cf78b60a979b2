"""The graph of rows and pools, and its connected components, the subgroups.

A *node* is anything that can be truly positive or negative: node ``i`` is row ``i``, and node
``n_rows + k`` is the ``k``-th distinct pool of two or more rows. Repeated tests share a node.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Bools, Ints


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
        if np.bincount(rows).max(initial=0) <= 1:
            return cls._tested_once(starts, rows, n_rows)
        from poolboost.likelihood.graph_kernels import label_components, merge_repeats

        n_tests = len(starts) - 1
        subgroup = np.full(n_rows, -1)
        n_subgroups = label_components(starts, rows, subgroup)
        test_node = np.empty(n_tests, np.int64)
        first_test, signature, earlier = np.empty((3, n_tests), np.int64)
        n_pools = merge_repeats(
            starts, rows, test_node, first_test, signature, earlier, np.full(n_rows, -1)
        )
        first_test = first_test[:n_pools]
        return cls(
            rows, starts[first_test], starts[first_test + 1], test_node, subgroup, n_subgroups
        )

    @classmethod
    def _tested_once(cls, starts: Ints, rows: Ints, n_rows: int) -> "Graph":
        """Each test is a subgroup. This spares the commonest files a second of loading Numba."""
        lengths, lowest = np.diff(starts), np.minimum.reduceat(rows, starts[:-1])
        subgroup = np.full(n_rows, -1)
        subgroup[rows] = (np.cumsum(np.bincount(lowest)) - 1)[lowest].repeat(lengths)
        pooled = lengths > 1
        test_node = np.where(pooled, n_rows + np.cumsum(pooled) - 1, lowest)
        return cls(rows, starts[:-1][pooled], starts[1:][pooled], test_node, subgroup, len(lengths))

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
