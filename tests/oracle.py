"""The likelihood by its definition: a sum over every vector of true statuses."""

import itertools

import numpy as np


def enumerate_statuses(members, results, se, sp, risk, sizes=None):
    """Return the log-likelihood, each specimen's posterior, and each pool's."""
    risk = np.asarray(risk, dtype=np.longdouble)
    sizes = np.ones(len(risk), int) if sizes is None else np.asarray(sizes)
    log_none = sizes * np.log1p(-risk)
    chance = -np.expm1(log_none)
    statuses = np.array(list(itertools.product([False, True], repeat=len(risk))))
    weight = np.where(statuses, chance, np.exp(log_none)).prod(axis=1)
    pools = np.array([statuses[:, list(rows)].any(axis=1) for rows in members])
    se, sp = np.broadcast_to(se, len(pools)), np.broadcast_to(sp, len(pools))
    for truth, result, hit, pass_ in zip(pools, results, se, sp, strict=True):
        weight *= np.where(truth, hit, 1 - pass_) if result else np.where(truth, 1 - hit, pass_)
    total = weight.sum()
    if total == 0:
        return -np.inf, None, None
    posterior = weight @ statuses / total * risk / chance
    return float(np.log(total)), posterior.astype(float), (pools @ weight / total).astype(float)


def array_members(n_rows, n_columns, master=False):
    grid = np.arange(n_rows * n_columns).reshape(n_rows, n_columns)
    return [*grid.tolist(), *grid.T.tolist()] + [grid.ravel().tolist()] * master


def draw_results(members, risk, se, sp, rng):
    status = rng.random(len(risk)) < risk
    truth = np.array([status[list(rows)].any() for rows in members])
    return rng.random(len(members)) < np.where(truth, se, 1 - np.asarray(sp))
