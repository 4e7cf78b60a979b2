"""The likelihood and its gradient, beside plain NumPy. Run this file for these rows alone."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit
from timing import Row, medians

import poolboost as pb

SENSITIVITY, SPECIFICITY = 0.95, 0.98
NESTED = {
    "Dorfman pools of 4": pb.Dorfman(4),
    "master pools of 4": pb.MasterPool(4),
    "three stages (16, 4, 1)": pb.Hierarchy([16, 4, 1]),
}


def _screened(count, protocol, grouping="arrival"):
    """Log-odds, true statuses and tests. On arrival, neighbouring rows share a pool."""
    rng = np.random.default_rng(0)
    score = rng.normal(-3, 0.7, count)
    status = (rng.random(count) < expit(score)).astype(float)
    accuracy = {"sensitivity": SENSITIVITY, "specificity": SPECIFICITY}
    tests = pb.simulate(status, protocol, **accuracy, grouping=grouping, random_state=rng)
    return score, status, tests


def logistic(score, labels):
    return np.sum(np.logaddexp(0, score) - labels * score), expit(score) - labels


def _against_logistic(work, score, labels, tests, target):
    ours = partial(tests.likelihood.evaluate, score, out=np.empty(len(score)))
    seconds = medians(ours, partial(logistic, score, labels), repeats=41)
    return Row(f"Log-likelihood and gradient, {len(score):,} people, {work}", *seconds, target)


def nested_pools(count=1_000_000):
    rows = [
        _against_logistic(name, *_screened(count, protocol), 0.1)
        for name, protocol in NESTED.items()
    ]
    shuffled = _screened(count, pb.Dorfman(4), "random")
    return [*rows, _against_logistic("Dorfman, pool-mates scattered", *shuffled, None)]


def nested_profile(count=1_000_000, in_cache=50_000):
    """Where the Dorfman row's time goes. Every time is for ``count`` people."""
    score, labels, tests = _screened(count, pb.Dorfman(4))
    few_scores, _, few_tests = _screened(in_cache, pb.Dorfman(4))
    gradient = np.empty(count)

    def cached():
        for _ in range(count // in_cache):
            few_tests.likelihood.evaluate(few_scores, out=gradient[:in_cache])

    def textbook():
        loss = labels * log_expit(score) + (1 - labels) * log_expit(-score)
        return -np.sum(loss), expit(score) - labels

    jobs = {
        "The whole evaluation": lambda: tests.likelihood.evaluate(score, out=gradient),
        "The same number of people, from a small set that stays in cache": cached,
        "Only reading the scores and writing a gradient": lambda: np.negative(score, out=gradient),
        "Only NumPy's vectorised `exp` of the scores": lambda: np.exp(score, out=gradient),
        "The logistic loss written with two `log_expit` calls": textbook,
    }
    *seconds, baseline = medians(*jobs.values(), partial(logistic, score, labels), repeats=41)
    return [Row(work, taken, baseline) for work, taken in zip(jobs, seconds, strict=True)]


def numpy_sweep(risk, alone, by_row, by_column):
    """The sweep over many arrays at once: the log-likelihood, and each cell's residual.

    ``risk`` has shape (arrays, rows, columns). The others hold the chances of the results given
    negative and positive, in their first axis, for each cell, row and column. A state has one axis
    for each column's "positive so far", after one for the current row's.
    """
    count, n_rows, n_columns = risk.shape
    negative, positive = (1 - risk) * alone[0], risk * alone[1]

    def split(state, column):
        return state.reshape(count, 2, 1 << column, 2, -1)

    state = np.zeros((count, 2, 1 << n_columns))
    state[:, 0, 0] = 1
    reached = {}
    for row in range(n_rows):
        for column in range(n_columns):
            view = split(state, column)
            reached[row, column] = view[:, 0, :, 0] + view[:, 0, :, 1]
            reached[row, column] += view[:, 1, :, 0] + view[:, 1, :, 1]
            state *= negative[:, row, column, None, None]
            view[:, 1, :, 1] += reached[row, column] * positive[:, row, column, None, None]
        state[:, 0] = state[:, 0] * by_row[0, :, row, None] + state[:, 1] * by_row[1, :, row, None]
        state[:, 1] = 0
    ending = np.ones((count, 1))
    for column in range(n_columns):
        ending = (ending[:, :, None] * by_column[:, :, column].T[:, None]).reshape(count, -1)
    total = (state[:, 0] * ending).sum(axis=1)

    state[:, 0] = ending / total[:, None]
    posterior = np.empty(risk.shape)
    for row in reversed(range(n_rows)):
        state[:, 1] = state[:, 0] * by_row[1, :, row, None]
        state[:, 0] *= by_row[0, :, row, None]
        for column in reversed(range(n_columns)):
            view = split(state, column)
            onward = view[:, 1, :, 1] * positive[:, row, column, None, None]
            posterior[:, row, column] = (reached[row, column] * onward).sum(axis=(1, 2))
            state *= negative[:, row, column, None, None]
            view += onward[:, None, :, None]
    return np.log(total).sum(), posterior - risk


def arrays(count=100, side=10):
    """Square arrays, with the crossings of positive lines retested."""
    rng = np.random.default_rng(0)
    score = rng.normal(-3, 0.7, (count, side, side))
    status = rng.random(score.shape) < expit(score)

    def assay(truth):
        result = rng.random(truth.shape) < np.where(truth, SENSITIVITY, 1 - SPECIFICITY)
        if_negative = np.where(result, 1 - SPECIFICITY, SPECIFICITY)
        return result, np.array([if_negative, np.where(result, SENSITIVITY, 1 - SENSITIVITY)])

    (rows, by_row), (columns, by_column) = assay(status.any(axis=2)), assay(status.any(axis=1))
    cells, alone = assay(status)
    retested = rows[:, :, None] & columns[:, None, :]
    alone[:, ~retested] = 1
    cell = np.arange(score.size).reshape(score.shape)
    lines = np.concatenate([cell, cell.transpose(0, 2, 1)]).reshape(-1, side)
    results = np.concatenate([rows.ravel(), columns.ravel(), cells[retested]])
    tests = pb.PooledTests([*lines, *cell[retested, None]], results, SENSITIVITY, SPECIFICITY)

    def ours():
        found = tests.likelihood.evaluate(score.ravel())
        return found.log_likelihood, found.gradient.reshape(score.shape)

    def plain():
        return numpy_sweep(expit(score), alone, by_row, by_column)

    for found, expected in zip(ours(), plain(), strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    work = f"Log-likelihood and gradient, {count} arrays of {side} x {side}"
    return [Row(work, *medians(ours, plain, repeats=11), 0.1)]


if __name__ == "__main__":
    for measure in (nested_pools, nested_profile, arrays):
        print(*measure(), sep="\n", flush=True)
