"""An order of rows that keeps few pools unfinished at once, found from the structure alone.

Greedily finish the pool that begins the fewest others. On an array that walks along the short
lines. Where the result is wider than a square array of as many rows, other first pools are tried.
"""

import numpy as np

from poolboost.arrays import Ints
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.graph import Part

MAX_FIRST_POOLS = 64
# The search is quadratic in the number of pools; past this many edge visits it gives up.
MAX_VISITS = 1_000_000_000


def order_rows(part: Part, max_bits: int) -> Ints:
    """The part's rows, subgroup by subgroup, in the order to sweep them."""
    n_rows, n_pools = len(part.row_nodes), len(part.pool_nodes)
    turn, trial_turn = np.zeros((2, n_rows), np.int64)
    rank, trial_rank, remaining, last_seen = np.zeros((4, n_pools), np.int64)
    pools_by_row = part.edge_pool[part.edges_by_row]
    rows_each = np.diff(part.subgroup_rows)
    _search(
        part.subgroup_rows,
        part.subgroup_pools,
        part.pool_edges,
        part.edge_row,
        part.row_edges,
        pools_by_row,
        np.minimum(np.sqrt(rows_each).astype(np.int64) + 2, max_bits),
        max_bits,
        turn,
        rank,
        trial_turn,
        trial_rank,
        remaining,
        last_seen,
    )
    # Within a turn, follow the order in which pools began, so that equal arrays get equal codes.
    crossing = np.add.reduceat(rank[pools_by_row], part.row_edges[:-1])
    return np.lexsort((crossing, turn, np.repeat(np.arange(len(rows_each)), rows_each)))


@kernel
def _search(
    subgroup_rows: Ints,
    subgroup_pools: Ints,
    pool_edges: Ints,
    edge_row: Ints,
    row_edges: Ints,
    pools_by_row: Ints,
    good_enough: Ints,
    max_bits: int,
    best_turn: Ints,
    best_rank: Ints,
    turn: Ints,
    rank: Ints,
    remaining: Ints,
    last_seen: Ints,
) -> None:
    # A row's turn says when it is visited and a pool's rank when it begins; zero is "not yet".
    stamp = 0
    for subgroup in range(len(good_enough)):
        row_start, row_stop = subgroup_rows[subgroup], subgroup_rows[subgroup + 1]
        pool_start, pool_stop = subgroup_pools[subgroup], subgroup_pools[subgroup + 1]
        narrowest = 2 * max_bits
        visits = 0
        for first_pool in range(pool_start - 1, pool_stop):
            if narrowest <= good_enough[subgroup] or first_pool - pool_start >= MAX_FIRST_POOLS:
                break
            for row in range(row_start, row_stop):
                turn[row] = 0
            for pool in range(pool_start, pool_stop):
                rank[pool] = 0
                remaining[pool] = pool_edges[pool + 1] - pool_edges[pool]
            n_turns = n_begun = n_finished = width = 0
            while n_finished < pool_stop - pool_start and width < narrowest and visits < MAX_VISITS:
                chosen, fewest = -1, 1 << 62
                for pool in range(pool_start, pool_stop):
                    forced_elsewhere = n_turns == 0 and pool_start <= first_pool != pool
                    if remaining[pool] == 0 or forced_elsewhere:
                        continue
                    stamp += 1
                    begins = 0
                    for edge in range(pool_edges[pool], pool_edges[pool + 1]):
                        row = edge_row[edge]
                        visits += 1
                        if turn[row] == 0:
                            for link in range(row_edges[row], row_edges[row + 1]):
                                other = pools_by_row[link]
                                visits += 1
                                if rank[other] == 0 and last_seen[other] != stamp:
                                    last_seen[other] = stamp
                                    begins += 1
                        if begins > fewest:
                            break
                    if begins < fewest or (
                        begins == fewest and remaining[pool] > remaining[chosen]
                    ):
                        chosen, fewest = pool, begins
                n_turns += 1
                if n_begun - n_finished + fewest > width:
                    width = n_begun - n_finished + fewest
                for edge in range(pool_edges[chosen], pool_edges[chosen + 1]):
                    row = edge_row[edge]
                    if turn[row] == 0:
                        turn[row] = n_turns
                        for link in range(row_edges[row], row_edges[row + 1]):
                            other = pools_by_row[link]
                            if rank[other] == 0:
                                n_begun += 1
                                rank[other] = n_begun
                            remaining[other] -= 1
                            if remaining[other] == 0:
                                n_finished += 1
            if n_finished == pool_stop - pool_start and width < narrowest:
                narrowest = width
                for row in range(row_start, row_stop):
                    best_turn[row] = turn[row]
                for pool in range(pool_start, pool_stop):
                    best_rank[pool] = rank[pool]
