"""Designs too wide for the exact engines, and their posteriors by other means."""

import numba
import numpy as np


def plate(rows, columns, *, quadrants=False, master=False):
    """The members of each pool: rows, columns, then any others."""
    wells = np.arange(rows * columns).reshape(rows, columns)
    pools = [*wells, *wells.T]
    if quadrants:
        halves = np.array_split(wells, 2)
        pools += [part.ravel() for half in halves for part in np.array_split(half, 2, axis=1)]
    return pools + [wells.ravel()] * master


def compressed(rng, specimens=384, pools=48, each=6):
    """As in P-BEST: each specimen goes into one pool of each of several sets."""
    sets = [np.array_split(rng.permutation(specimens), pools // each) for _ in range(each)]
    return [pool for group in sets for pool in group]


def results_of(pools, positives, se, sp, rng):
    holds = np.array([np.isin(pool, positives).any() for pool in pools])
    return rng.random(len(pools)) < np.where(holds, se, 1 - sp)


def by_inclusion_exclusion(pools, results, risk, se, sp):
    """Exact, for a `plate`. Each test's chance is ``a + b * [pool is all negative]``; expand the
    product over the columns and the large pools, and sum each row of wells in closed form."""
    n_columns = len(pools[0])
    n_rows = len(risk) // n_columns
    a = np.where(results, se, 1 - se)
    b = np.where(results, 1 - sp, sp) - a
    clear = (1 - risk).reshape(n_rows, n_columns)
    if n_rows < n_columns:
        wells = np.arange(len(risk)).reshape(n_rows, n_columns).T.ravel()
        place, lines = np.argsort(wells), n_rows + n_columns
        order = [*range(n_rows, lines), *range(n_rows), *range(lines, len(pools))]
        turned = [place[pools[k]] for k in order]
        return by_inclusion_exclusion(turned, results[order], risk[wells], se, sp)[place]

    large = pools[n_rows + n_columns :]
    forced = (np.arange(1 << n_columns)[:, None] >> np.arange(n_columns) & 1).astype(float)
    columns = slice(n_rows, n_rows + n_columns)
    signed = np.where(forced > 0, b[columns], a[columns]).prod(axis=1)
    terms = {}
    for choice in range(1 << len(large)):
        picked = [k for k in range(len(large)) if choice >> k & 1]
        free = np.ones(len(risk), bool)
        for k in picked:
            free[large[k]] = False
        factors = np.where(np.isin(range(len(large)), picked), b[columns.stop :], a[columns.stop :])
        terms[free.tobytes()] = terms.get(free.tobytes(), 0) + factors.prod()

    total, positive = 0.0, np.zeros(clear.shape)
    for key, factor in terms.items():
        free = np.frombuffer(key, bool).reshape(clear.shape)
        logs = np.log(clear)
        unforced_row = np.exp(forced @ (logs * free).T + (logs * ~free).sum(axis=1))
        row = a[:n_rows] * unforced_row + b[:n_rows] * clear.prod(axis=1)
        weight = factor * signed * row.prod(axis=1)
        total += weight.sum()
        each = weight[:, None] * a[:n_rows] * unforced_row / np.where(row == 0, 1, row)
        positive += (each.T @ (1 - forced)) * free * (1 - clear)
    return positive.ravel() / total


def by_tempering(pools, results, risk, se, sp, sweeps=60_000):
    """Gibbs sampling in several chains, of which the hotter ones heed the tests less."""
    pools_of = np.array(
        [[k for k, pool in enumerate(pools) if i in pool] for i in range(len(risk))]
    )
    ratio = np.log(np.where(results, se / (1 - sp), (1 - se) / sp))
    heat = np.array([1, 0.8, 0.65, 0.52, 0.4])
    return _tempered(pools_of, ratio, np.log(risk / (1 - risk)), heat, sweeps)


@numba.njit
def _tempered(pools_of, ratio, log_odds, heat, sweeps):
    np.random.seed(0)  # noqa: NPY002
    n, chains = len(log_odds), len(heat)
    status, held = np.zeros((chains, n), np.int64), np.zeros((chains, len(ratio)), np.int64)
    at, total = np.arange(chains), np.zeros(n)
    for _ in range(sweeps):
        for level in range(chains):
            chain = at[level]
            for i in range(n):
                gain = 0.0
                for link in range(pools_of.shape[1]):
                    k = pools_of[i, link]
                    gain += ratio[k] * (held[chain, k] == status[chain, i])
                chance = 1 / (1 + np.exp(-log_odds[i] - heat[level] * gain))
                total[i] += chance * (level == 0)
                change = (np.random.random() < chance) - status[chain, i]  # noqa: NPY002
                if change:
                    status[chain, i] += change
                    for k in pools_of[i]:
                        held[chain, k] += change
        for level in range(chains - 1):
            gap = 0.0
            for k in range(len(ratio)):
                gap += ratio[k] * (int(held[at[level + 1], k] > 0) - int(held[at[level], k] > 0))
            if np.log(np.random.random()) < (heat[level] - heat[level + 1]) * gap:  # noqa: NPY002
                at[level], at[level + 1] = at[level + 1], at[level]
    return total / sweeps
