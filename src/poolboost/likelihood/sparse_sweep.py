"""Posteriors for subgroups too wide to sweep whole, from the states that matter.

Belief propagation settles on one of several equally good explanations of a plate. This sweep keeps
them all. A state is the set of unfinished pools that hold a positive so far, and rows are visited
from the most suspect to the least. Past a fixed number of states the lightest are resampled, which
leaves every sum unbiased (Fearnhead and Clifford's rule). No random numbers are drawn.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from poolboost.arrays import Floats, Ints
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.graph import Part, offsets, ranges
from poolboost.likelihood.graph_kernels import SCRAMBLE

# The states kept after each row. More are tried while resampling leaves more noise than is wanted.
CAPACITIES = (1 << 12, 1 << 14)
WANTED_NOISE = 0.005
# With more expected positives, explanations are so many that belief propagation favours none.
MANY_POSITIVES = 10
# Over all rows, at 20 bytes each.
MAX_SAVED_STATES = 1 << 24
MAX_POOLS = 1024
# Once there are more than a few states, one with a smaller share of the weight is resampled anyway.
FEW_STATES, NEGLIGIBLE = 256, 1e-10
_CONCLUSIVE = 600.0
_GUIDE_PASSES, _GUIDE_DAMPING = 15, 0.8


def decode(part: Part, row_log_odds: Floats, pool_ratio: Floats) -> Floats | None:
    """The posteriors of a part of one subgroup, or None where belief propagation must serve.

    ``row_log_odds`` includes each row's own tests, and ``pool_ratio`` is a log likelihood ratio.
    """
    n_rows = len(row_log_odds)
    capacities = [each for each in CAPACITIES if each * n_rows <= MAX_SAVED_STATES]
    if not capacities or len(pool_ratio) > MAX_POOLS:
        return None
    suspicion, explains = _guide(part, row_log_odds, pool_ratio)
    # Rounding leaves rows of like suspicion in their own order, in which pools finish sooner.
    order = np.argsort(-np.round(suspicion), kind="stable")
    lengths = np.diff(part.row_edges)[order]
    edges = part.edges_by_row[ranges(part.row_edges[order], lengths)]
    pools = part.edge_pool[edges]
    factors = _edge_factors(pools, explains[edges], pool_ratio)
    chances = np.exp(log_expit(np.outer(row_log_odds[order], [-1, 1])))

    posterior = np.empty(n_rows)
    for capacity in capacities:
        posterior[order], noise = _sweep(offsets(lengths), pools, *factors, chances, capacity)
        if noise < WANTED_NOISE:
            break
        if posterior.sum() > MANY_POSITIVES:
            return None
    return None if np.isnan(posterior).any() else posterior


def _guide(part: Part, row_log_odds: Floats, pool_ratio: Floats) -> tuple[Floats, Floats]:
    """Each row's rough log-odds, and for each membership the chance that the row explains the pool.

    These are messages damped as chances and stopped early, before they favour one explanation.
    """
    rows, pools = part.edge_row, part.edge_pool
    prior = row_log_odds.clip(-_CONCLUSIVE, _CONCLUSIVE)
    ratio = pool_ratio.clip(-_CONCLUSIVE, _CONCLUSIVE)[pools]
    explains = expit(prior + np.bincount(rows, np.minimum(ratio, 0)))[rows]
    for _ in range(_GUIDE_PASSES):
        others = np.maximum(np.bincount(pools, explains)[pools] - explains, 0)
        message = -np.log(np.exp(-ratio - others) - np.expm1(-others))
        log_odds = prior + np.bincount(rows, message)
        explains += (1 - _GUIDE_DAMPING) * (expit(log_odds[rows] - message) - explains)
    return log_odds, np.maximum(explains, np.exp(-_CONCLUSIVE))


def _edge_factors(pools: Ints, explains: Floats, pool_ratio: Floats) -> tuple[Floats, Floats, Ints]:
    """For each membership in turn, while its pool holds no positive: the factor if the row is
    negative, the factor if it is positive, and whether the pool ends there.

    Each includes the change in a guess at what later rows will add, so that states can be compared
    before the end. The guesses cancel along every path.
    """
    if_none, if_some = np.exp(np.minimum(-pool_ratio, 0)), np.exp(np.minimum(pool_ratio, 0))
    stays, turns = np.empty((2, len(pools)))
    ends = np.zeros(len(pools), np.int64)
    for pool in range(len(pool_ratio)):
        edges = np.flatnonzero(pools == pool)
        hazard = np.append(np.cumsum(explains[edges][::-1])[::-1], 0)
        ahead = if_none[pool] - max(if_some[pool] - if_none[pool], 0) * np.expm1(-hazard)
        before = ahead[:-1]
        stays[edges], turns[edges], ends[edges[-1]] = ahead[1:] / before, if_some[pool] / before, 1
    return stays, turns, ends


@kernel
def _sweep(
    starts: Ints,
    pools: Ints,
    stays: Floats,
    turns: Floats,
    ends: Ints,
    chances: Floats,
    capacity: int,
) -> tuple[Floats, float]:
    # The second result is the standard deviation that resampling may have given a posterior.
    n_rows, n_words = len(chances), pools.max() // 64 + 1
    room = capacity + 1
    states, merged = np.zeros((room, n_words), np.int64), np.zeros((2 * room, n_words), np.int64)
    weight, merged_weight = np.ones(room), np.zeros(2 * room)
    flow, renamed = np.zeros((room, 2)), np.zeros(2 * room, np.int32)
    table = np.zeros(1 << (int(np.log2(room)) + 3), np.int32)
    # For each row, state and status: the next state, and the share of its weight that came so.
    target = np.empty((n_rows, room, 2), np.int32)
    share = np.empty((n_rows, room, 2), np.float32)
    resampled = np.zeros((n_rows + 1, room), np.float32)
    counts = np.ones(n_rows + 1, np.int64)
    carried = 0.5

    for row in range(n_rows):
        table[:] = -1
        n_merged = 0
        for state in range(counts[row]):
            negative, positive = weight[state] * chances[row, 0], weight[state] * chances[row, 1]
            for edge in range(starts[row], starts[row + 1]):
                if not states[state, pools[edge] >> 6] >> (pools[edge] & 63) & 1:
                    negative, positive = negative * stays[edge], positive * turns[edge]
            flow[state, 0], flow[state, 1] = negative, positive
            for status in range(2):
                target[row, state, status] = -1
                if flow[state, status] > 0:
                    for word in range(n_words):
                        merged[n_merged, word] = states[state, word]
                    for edge in range(starts[row], starts[row + 1]):
                        word, bit = pools[edge] >> 6, pools[edge] & 63
                        marked = merged[n_merged, word] | status << bit
                        merged[n_merged, word] = marked & ~(ends[edge] << bit)
                    found = _first_equal(merged, n_merged, table)
                    if found == n_merged:
                        merged_weight[found] = 0
                        n_merged += 1
                    merged_weight[found] += flow[state, status]
                    target[row, state, status] = found
        if n_merged == 0:
            return np.full(n_rows, np.nan), 0.0

        total = merged_weight[:n_merged].sum()
        cutoff = _cutoff(merged_weight[:n_merged], total, capacity)
        kept = 0
        for state in range(n_merged):
            survival = min(merged_weight[state] / cutoff, 1.0)
            carried += survival
            renamed[state] = -1
            if carried >= 1 and kept < room:
                carried -= 1
                for word in range(n_words):
                    states[kept, word] = merged[state, word]
                weight[kept] = max(merged_weight[state], cutoff) / total
                resampled[row + 1, kept] = 1 - survival
                renamed[state] = kept
                kept += 1
        counts[row + 1] = kept
        for state in range(counts[row]):
            for status in range(2):
                found = target[row, state, status]
                if found >= 0:
                    share[row, state, status] = flow[state, status] / merged_weight[found]
                    target[row, state, status] = renamed[found]

    # Backward, each state's posterior chance is split among the ways of reaching it.
    posterior, later, earlier = np.zeros(n_rows), np.ones(room), np.zeros(room)
    variance = 0.0
    for row in range(n_rows - 1, -1, -1):
        negative = positive = 0.0
        for state in range(counts[row]):
            earlier[state] = 0
            for status in range(2):
                found = target[row, state, status]
                if found >= 0:
                    chance = later[found] * share[row, state, status]
                    earlier[state] += chance
                    positive, negative = (
                        positive + status * chance,
                        negative + (1 - status) * chance,
                    )
            variance += resampled[row, state] * earlier[state] ** 2
        posterior[row] = positive / (positive + negative)
        later, earlier = earlier, later
    return posterior, np.sqrt(variance) / 2


@kernel
def _first_equal(states: Ints, new: int, table: NDArray[np.int32]) -> int:
    """The first state equal to the new one, through an open-addressing table."""
    digest = 0
    for word in range(states.shape[1]):
        digest = (digest ^ states[new, word] ^ (states[new, word] >> 32)) * SCRAMBLE
    place = digest >> 40
    while True:
        place = (place + 1) & (len(table) - 1)
        if table[place] < 0:
            table[place] = new
            return new
        word = 0
        while word < states.shape[1] and states[table[place], word] == states[new, word]:
            word += 1
        if word == states.shape[1]:
            return int(table[place])


@kernel
def _cutoff(weights: Floats, total: float, capacity: int) -> float:
    """The weight below which states are resampled, so that at most ``capacity`` are left."""
    floor, cutoff = NEGLIGIBLE * total, total / capacity
    if len(weights) <= capacity:
        return floor if len(weights) > FEW_STATES else weights.min()
    while cutoff > floor:
        light, n_heavy = 0.0, 0
        for weight in weights:
            light += weight * (weight < cutoff)
            n_heavy += weight >= cutoff
        previous, cutoff = cutoff, light / max(capacity - n_heavy, 1)
        if cutoff > 0.7 * previous:
            break
    return max(cutoff, floor)
