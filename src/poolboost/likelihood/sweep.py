"""The exact engine for arrays and other overlapping pools.

Rows are visited in turn. Each pool that is begun and unfinished holds one bit of state, "has a
positive member so far". After its last member its evidence is applied and its bit is freed.
A code is twice a mask: of the row's pools, or of the pool that ends.
"""

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.likelihood.blocks import Blocks, Positions, Programs
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.graph import Part
from poolboost.likelihood.sweep_order import order_rows
from poolboost.likelihood.vector_math import WIDTH
from poolboost.likelihood.vector_type import (
    chances,
    difference,
    gather,
    load,
    logarithm,
    plain,
    scatter,
    store,
    weights,
    zero_and_one,
)

MAX_BITS = 16
# The backward pass reads states that the forward pass saved, at 128 bytes each.
MAX_SAVED_STATES = 1 << 22
# Only so many are held at once. The forward pass is repeated for the earlier ones.
MAX_HELD_STATES = 1 << 20


def plan(part: Part) -> tuple[Blocks | None, Bools]:
    """Return blocks for the subgroups narrow enough to sweep, and a mask of those that are not."""
    starts = part.subgroup_rows + part.subgroup_pools
    nodes, codes = np.empty((2, starts[-1]), np.int64)
    bits, saved = np.zeros((2, len(part.subgroups)), np.int64)
    _write_programs(
        order_rows(part, MAX_BITS),
        part.subgroup_rows,
        part.row_edges,
        part.edge_pool[part.edges_by_row],
        part.row_nodes,
        part.pool_nodes,
        starts,
        np.diff(part.pool_edges),
        np.zeros(len(part.pool_nodes), np.int64),
        nodes,
        codes,
        bits,
        saved,
    )
    too_wide = (bits > MAX_BITS) | (saved > MAX_SAVED_STATES)
    kept = np.flatnonzero(~too_wide)
    if not len(kept):
        return None, too_wide
    programs = Programs(part.subgroups[kept], starts[kept], starts[kept + 1], nodes, codes)
    scratch = (3 << bits[kept]) + np.minimum(saved[kept], MAX_HELD_STATES)
    return Blocks.pack(programs, _evaluate, int(scratch.max())), too_wide


@kernel
def _write_programs(
    order: Ints,
    subgroup_rows: Ints,
    row_edges: Ints,
    pools_by_row: Ints,
    row_nodes: Ints,
    pool_nodes: Ints,
    starts: Ints,
    remaining: Ints,
    pool_bit: Ints,
    nodes: Ints,
    codes: Ints,
    bits: Ints,
    saved: Ints,
) -> None:
    for subgroup in range(len(bits)):
        place = starts[subgroup]
        in_use = 0
        n_open = 0
        for row in order[subgroup_rows[subgroup] : subgroup_rows[subgroup + 1]]:
            pools = pools_by_row[row_edges[row] : row_edges[row + 1]]
            mask = 0
            for pool in pools:
                if pool_bit[pool] == 0:
                    pool_bit[pool] = ~in_use & (in_use + 1)
                    in_use |= pool_bit[pool]
                    n_open += 1
                mask |= pool_bit[pool]
            if n_open > bits[subgroup]:
                bits[subgroup] = n_open
            if n_open > MAX_BITS:
                break
            nodes[place] = row_nodes[row]
            codes[place] = 2 * mask + 1
            place += 1
            saved[subgroup] += 1 << (n_open - len(pools))
            for pool in pools:
                remaining[pool] -= 1
                if remaining[pool] == 0:
                    nodes[place] = pool_nodes[pool]
                    codes[place] = 2 * pool_bit[pool]
                    place += 1
                    in_use ^= pool_bit[pool]
                    n_open -= 1
                    saved[subgroup] += 1 << n_open


@kernel
def _evaluate(
    which: Ints,
    starts: Ints,
    codes: NDArray[np.int32],
    nodes: Positions,
    subgroups: Positions,
    evidence: Floats,
    log_odds: Floats,
    scratch: Floats,
    residual: Floats,
    by_subgroup: Floats,
    node_posterior: Floats,
    logs: bool | None,
) -> None:
    # Scratch holds the states, then those of a repeated forward pass, then a stack of saved ones.
    # ``(x - 1) & mask`` counts down through the subsets of a mask, and ``(x - mask) & mask`` up.
    zero, one = zero_and_one(logs)
    others_at = np.empty(len(codes), np.int32)
    for block in which:
        every_bit = 0
        for step in range(starts[block], starts[block + 1]):
            every_bit |= codes[step] >> 1
        bottom, last_room = 2 * (every_bit + 1), len(scratch) // WIDTH - 2 - every_bit
        home, stop = 0, starts[block + 1]
        while stop > starts[block]:
            store(scratch, home, one)
            for state in range(1, every_bit + 1):
                store(scratch, home | state, zero)

            stack = bottom
            held_from = starts[block]
            in_use = 0
            for step in range(starts[block], stop):
                if stack > last_room:
                    stack, held_from = bottom, step
                mask = codes[step] >> 1
                others = in_use & ~mask
                others_at[step] = others
                if_none, if_some = weights(load(evidence, step, logs))
                is_row = codes[step] & 1
                in_use = others
                if is_row:
                    in_use |= mask
                    prior_none, prior_some = chances(gather(log_odds, nodes, step), logs)
                    if_none = if_none * prior_none
                    if_some = if_some * prior_some
                subset = 0
                while True:
                    base = home | subset
                    all_set = load(scratch, base | mask, logs)
                    reach = all_set
                    if is_row:
                        some_set = mask
                        while some_set:
                            some_set = (some_set - 1) & mask
                            weight = load(scratch, base | some_set, logs)
                            store(scratch, base | some_set, weight * if_none)
                            reach = reach + weight
                        store(scratch, base | mask, all_set * if_none + reach * if_some)
                    else:
                        store(scratch, base, load(scratch, base, logs) * if_none + reach * if_some)
                        store(scratch, base | mask, zero)
                    store(scratch, stack, reach)
                    stack += 1
                    if subset == others:
                        break
                    subset = (subset - others) & others
            if home == 0:
                total = load(scratch, 0, logs)
                scatter(by_subgroup, subgroups, block, logarithm(total))

                store(scratch, 0, one / total)
            for step in range(stop - 1, held_from - 1, -1):
                mask = codes[step] >> 1
                others = others_at[step]
                if_none, if_some = weights(load(evidence, step, logs))
                is_row = codes[step] & 1
                prior_some = one
                if is_row:
                    prior_none, prior_some = chances(gather(log_odds, nodes, step), logs)
                    if_none = if_none * prior_none
                    if_some = if_some * prior_some
                posterior = zero
                base = others
                while True:
                    if is_row:
                        after = load(scratch, base | mask, logs)
                        positive = after * if_some
                        store(scratch, base | mask, after * if_none + positive)
                        some_set = mask
                        while some_set:
                            some_set = (some_set - 1) & mask
                            after = load(scratch, base | some_set, logs)
                            store(scratch, base | some_set, after * if_none + positive)
                    else:
                        after = load(scratch, base, logs)
                        positive = after * if_some
                        store(scratch, base | mask, positive)
                        store(scratch, base, after * if_none)
                    stack -= 1
                    posterior = posterior + load(scratch, stack, logs) * positive
                    if base == 0:
                        break
                    base = (base - 1) & others
                if len(node_posterior):
                    scatter(node_posterior, nodes, step, plain(posterior))
                if is_row:
                    scatter(residual, nodes, step, difference(posterior, prior_some))
            home, stop = every_bit + 1, held_from
