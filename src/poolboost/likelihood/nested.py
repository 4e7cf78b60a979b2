"""The engine for subgroups whose pools nest, in linear time.

A node carries the weight of "all negative" and of "some positive". Children join as
``(A1 A2, A1 B2 + B1 (A2 + B2))``. Nothing is subtracted, so tiny risks keep their digits. The
backward pass differentiates the forward one, which gives every posterior.
"""

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.likelihood.blocks import Blocks, Positions, Programs
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.graph import Graph, offsets
from poolboost.likelihood.vector_math import WIDTH
from poolboost.likelihood.vector_type import (
    chances,
    difference,
    gather,
    load,
    logarithm,
    plain,
    prefetch,
    scatter,
    store,
    weights,
    zero_and_one,
)

# Scratch for one node: its two weights, then its parent's two before it joined.
_VECTORS_A_NODE = 4
# A row in no pool joins a spare node after itself.
_LONE_ROW = 2 * 1 + 1
_BLOCKS_AHEAD = 2


def plan(graph: Graph) -> tuple[Blocks | None, Bools]:
    """Return blocks for the nested subgroups, and a mask of those whose pools overlap.

    A program lists rows, then pools from small to large. A code is twice the parent's step.
    """
    n_nodes = graph.rows_per_subgroup + np.bincount(
        graph.pool_subgroup, minlength=graph.n_subgroups
    )
    starts = offsets(n_nodes)
    nodes, codes = np.empty((2, starts[-1]), np.int64)
    overlaps = np.zeros(graph.n_subgroups, np.bool_)
    _write_programs(
        np.argsort(graph.pool_starts - graph.pool_stops, kind="stable"),
        graph.pool_starts,
        graph.pool_stops,
        graph.rows,
        graph.row_subgroup,
        starts,
        np.full(graph.n_rows, -1),
        starts[:-1].copy(),
        starts[1:].copy(),
        nodes,
        codes,
        overlaps,
    )
    kept = np.flatnonzero(~overlaps)
    if not len(kept):
        return None, overlaps
    programs = Programs(kept, starts[kept], starts[kept + 1], nodes, codes)
    scratch_vectors = _VECTORS_A_NODE * (int(n_nodes[kept].max()) + 1)
    return Blocks.pack(programs, _evaluate, scratch_vectors), overlaps


def plan_lone_rows(count: int) -> Blocks:
    """Blocks for ``count`` rows that are each a subgroup."""
    each = np.arange(count)
    programs = Programs(each, each, each + 1, each, np.full(count, _LONE_ROW))
    return Blocks.pack(programs, _evaluate, 2 * _VECTORS_A_NODE)


@kernel
def _write_programs(
    largest_first: Ints,
    pool_starts: Ints,
    pool_stops: Ints,
    rows: Ints,
    row_subgroup: Ints,
    starts: Ints,
    owner: Ints,
    next_row: Ints,
    next_pool: Ints,
    nodes: Ints,
    codes: Ints,
    overlaps: Bools,
) -> None:
    # A row's owner is the place of the smallest pool so far that holds it. Pools nest exactly
    # when each one finds all its members with the same owner.
    n_rows = len(owner)
    for pool in largest_first:
        first = rows[pool_starts[pool]]
        subgroup = row_subgroup[first]
        parent = owner[first]
        next_pool[subgroup] -= 1
        place = next_pool[subgroup]
        nodes[place] = n_rows + pool
        codes[place] = 2 * (parent - starts[subgroup]) if parent >= 0 else 0
        for member in range(pool_starts[pool], pool_stops[pool]):
            if owner[rows[member]] != parent:
                overlaps[subgroup] = True
            owner[rows[member]] = place
    # Listing rows by pool gives one shape to one design, whatever the order of the rows.
    for pool in largest_first:
        for member in range(pool_starts[pool], pool_stops[pool]):
            row = rows[member]
            if nodes[owner[row]] == n_rows + pool:
                subgroup = row_subgroup[row]
                nodes[next_row[subgroup]] = row
                codes[next_row[subgroup]] = 2 * (owner[row] - starts[subgroup]) + 1
                next_row[subgroup] += 1
    for row in range(n_rows):
        if owner[row] < 0 and row_subgroup[row] >= 0:
            nodes[starts[row_subgroup[row]]] = row
            codes[starts[row_subgroup[row]]] = _LONE_ROW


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
    # An unsigned index spares Numba's check for a negative one.
    zero, one = zero_and_one(logs)
    for block in which:
        first = starts[block]
        program = codes[first : starts[block + 1]]
        top = len(program)
        n_rows = top
        while not program[np.uint64(n_rows - 1)] & 1:
            store(scratch, 4 * n_rows - 4, one)
            store(scratch, 4 * n_rows - 3, zero)
            n_rows -= 1

        # Lanes stride through the rows, which defeats the processor's own guess of what is next.
        coming = starts[min(block + _BLOCKS_AHEAD, len(starts) - 2)]
        # The rows of one pool follow one another, so their joint weights stay in registers.
        none, some = one, zero
        code = program[0]
        for step in range(n_rows):
            lane, row = divmod(np.uint32(step * WIDTH), np.uint32(n_rows))
            ahead = nodes[np.uint64(coming * WIDTH + lane)] + row
            prefetch(log_odds, ahead)
            prefetch(residual, ahead)
            if program[step] != code:
                store(scratch, 4 * (code >> 1), none)
                store(scratch, 4 * (code >> 1) + 1, some)
                none, some = one, zero
                code = program[step]
            prior_none, prior_some = chances(gather(log_odds, nodes, first + step), logs)
            if_none, if_some = weights(load(evidence, first + step, logs))
            store(scratch, 4 * step, prior_none)
            store(scratch, 4 * step + 1, prior_some)
            store(scratch, 4 * step + 2, none)
            store(scratch, 4 * step + 3, some)
            own_none, own_some = prior_none * if_none, prior_some * if_some
            none, some = none * own_none, none * own_some + some * (own_none + own_some)
        store(scratch, 4 * (code >> 1), none)
        store(scratch, 4 * (code >> 1) + 1, some)

        for step in range(n_rows, top):
            if_none, if_some = weights(load(evidence, first + step, logs))
            none = load(scratch, 4 * step, logs) * if_none
            some = load(scratch, 4 * step + 1, logs) * if_some
            if step < top - 1:
                parent = 4 * (program[np.uint64(step)] >> 1)
                none_before = load(scratch, parent, logs)
                some_before = load(scratch, parent + 1, logs)
                store(scratch, 4 * step + 2, none_before)
                store(scratch, 4 * step + 3, some_before)
                store(scratch, parent, none_before * none)
                store(scratch, parent + 1, none_before * some + some_before * (none + some))
        total = none + some
        scatter(by_subgroup, subgroups, block, logarithm(total))

        # A visited pool's two weights give way to the derivatives of the total by them.
        by_none = by_some = one / total
        for step in range(top - 1, n_rows - 1, -1):
            if_none, if_some = weights(load(evidence, first + step, logs))
            some = load(scratch, 4 * step + 1, logs) * if_some
            if step < top - 1:
                none = load(scratch, 4 * step, logs) * if_none
                parent = 4 * (program[np.uint64(step)] >> 1)
                parent_by_none = load(scratch, parent, logs)
                parent_by_some = load(scratch, parent + 1, logs)
                none_before = load(scratch, 4 * step + 2, logs)
                some_before = load(scratch, 4 * step + 3, logs)
                by_none = parent_by_none * none_before + parent_by_some * some_before
                by_some = parent_by_some * (none_before + some_before)
                store(scratch, parent, parent_by_none * none + parent_by_some * some)
                store(scratch, parent + 1, parent_by_some * (none + some))
            if len(node_posterior):
                scatter(node_posterior, nodes, first + step, plain(some * by_some))
            store(scratch, 4 * step, by_none * if_none)
            store(scratch, 4 * step + 1, by_some * if_some)

        code = program[np.uint64(top - 1)]
        for step in range(n_rows - 1, -1, -1):
            if program[np.uint64(step)] != code:
                code = program[np.uint64(step)]
                by_none = load(scratch, 4 * (code >> 1), logs)
                by_some = load(scratch, 4 * (code >> 1) + 1, logs)
            if_none, if_some = weights(load(evidence, first + step, logs))
            prior_none = load(scratch, 4 * step, logs)
            prior_some = load(scratch, 4 * step + 1, logs)
            none_before = load(scratch, 4 * step + 2, logs)
            some_before = load(scratch, 4 * step + 3, logs)
            none, some = prior_none * if_none, prior_some * if_some
            negative = none * (by_none * none_before + by_some * some_before)
            positive = some * by_some * (none_before + some_before)
            by_none, by_some = by_none * none + by_some * some, by_some * (none + some)
            if len(node_posterior):
                scatter(node_posterior, nodes, first + step, plain(positive))
            # q (1 - p) - (1 - q) p equals q - p, and keeps its digits when both are near one.
            change = difference(positive * prior_none, negative * prior_some)
            scatter(residual, nodes, first + step, change)
