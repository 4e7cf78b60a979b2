"""Boosting on pooled tests beside the same work on ordinary labels.

Each public function returns rows of the table that ``speed.py`` prints. Run this file to measure
these rows alone. Both sides use one thread.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from scipy import special
from timing import Row, medians

import poolboost as pb
from poolboost.inference.one_parameter import best_constant
from poolboost.models.boosting.loop import Boosting
from poolboost.models.ensemble.data import RowSubset
from poolboost.models.ensemble.training import training_data
from poolboost.parallel import one_blas_thread

MILLION = 1_000_000
RATE = 0.1
LIGHTGBM = {"objective": "binary", "num_threads": 1, "verbosity": -1, "learning_rate": RATE}
PAPER_GRID = [(depth, leaf) for depth in (1, 5) for leaf in (100, 200, 300)]


def _screen(log_odds, rng, *, scattered=False):
    """Dorfman pools of 4, built as flat arrays so that memory is the fit's own.

    A pool's members are neighbours, as in a lab's file, unless they are ``scattered``.
    """
    status = rng.random(len(log_odds)) < special.expit(log_odds)

    def assay(truth):
        return rng.random(len(truth)) < np.where(truth, 0.95, 0.02)

    everyone = rng.permutation(len(status)) if scattered else np.arange(len(status))
    pools = assay(status[everyone].reshape(-1, 4).any(axis=1))
    retested = everyone[pools.repeat(4)]
    test = np.concatenate([np.arange(len(status)) // 4, len(pools) + np.arange(len(retested))])
    results = np.concatenate([pools, assay(status[retested])])
    rows = np.concatenate([everyone, retested])
    return status, partial(pb.PooledTests.from_pairs, test, rows, results, 0.95, 0.98)


def _ten_covariates(n, *, scattered=False):
    """Covariates, true statuses, and a function that builds their tests."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n, 10))
    log_odds = -3.4 + 1.5 * X[:, 0] * X[:, 1] + 1.3 * ((X[:, 2] > 0.3) & (X[:, 3] < 0))
    return X, *_screen(log_odds + np.abs(X[:, 4]), rng, scattered=scattered)


def _one_covariate(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2 * np.pi, (n, 1))
    return X, *_screen(-2 + 0.5 * np.sin(X[:, 0]), rng)


def _pooled_trees(X, _status, build_tests, *, line_search=False, rounds=100):
    model = pb.PoolBoost(
        pb.Tree(max_depth=5, min_leaf=20, newton=True),
        max_rounds=rounds,
        learning_rate=RATE,
        line_search=line_search,
        cv=None,
        n_jobs=1,
    ).fit(X, build_tests())
    assert model.n_rounds_ == rounds


def _ordinary_trees(X, status, _build_tests):
    shape = {"max_depth": 5, "num_leaves": 32, "min_data_in_leaf": 20}
    lightgbm.train(LIGHTGBM | shape, lightgbm.Dataset(X, status), 100)


def _peak_here(job, n):
    job(*_ten_covariates(n))
    if sys.platform == "linux":  # Its ru_maxrss carries the parent's peak over to a new process.
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def _peak_gigabytes(job, n):
    """The peak memory of a fresh process that makes the data and runs the job."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_peak_here, job, n).result()


def tree_rounds(n=MILLION, repeats=3):
    """100 rounds of depth-5 trees, with binning and the building of the tests included."""
    jobs = [_pooled_trees, partial(_pooled_trees, line_search=True), _ordinary_trees]
    for job in jobs:
        job(*_ten_covariates(10_000))
    data = _ten_covariates(n)
    timed = [partial(job, *data) for job in jobs]
    timed.append(partial(_pooled_trees, *_ten_covariates(n, scattered=True)))
    fixed, searched, ordinary, scattered = medians(*timed, repeats=repeats, warm=False)
    fixed_peak, searched_peak, ordinary_peak = (_peak_gigabytes(job, n) for job in jobs)
    work = f"100 tree rounds, depth 5, {n:,} x 10"
    return [
        Row(f"{work}, fixed rate", fixed, ordinary, 1.4),
        Row(f"{work}, fixed rate: peak memory", fixed_peak, ordinary_peak, 2, "GB"),
        Row(f"{work}, fixed rate, pools scattered through the rows", scattered, ordinary, 1.4),
        Row(f"{work}, line search", searched, ordinary, 2),
        Row(f"{work}, line search: peak memory", searched_peak, ordinary_peak, 2, "GB"),
    ]


def paper_tuning(repeats=5):
    """Example 1 of Porter et al.: 6 tree settings, 5 folds, 30 rounds, and our refit too."""
    X, status, build_tests = _one_covariate(10_000)

    def pooled():
        grid = [pb.Tree(depth, leaf) for depth, leaf in PAPER_GRID]
        pb.PoolBoost(grid, max_rounds=30, learning_rate=1.0, n_jobs=1).fit(X, build_tests())

    def ordinary():
        data = lightgbm.Dataset(X, status, params={"feature_pre_filter": False})
        for depth, leaf in PAPER_GRID:
            shape = {"max_depth": depth, "num_leaves": 2**depth, "min_data_in_leaf": leaf}
            lightgbm.cv(LIGHTGBM | shape | {"feature_pre_filter": False}, data, 30, nfold=5)

    seconds = medians(pooled, ordinary, repeats=repeats)
    return [Row("The paper's tuning run, 10,000 people", *seconds, 2.5)]


def smoother_rounds(n=MILLION, rounds=5, repeats=5):
    """The mean of a fit's first rounds, each with its line search, once the learner is prepared."""
    X, status, build_tests = _one_covariate(n)
    _, design, tests = training_data(pd.DataFrame(X).add_prefix("x"), build_tests(), None, False)
    score, labels = np.full(n, best_constant(tests)), status.astype(float)

    def logistic():
        return np.sum(np.logaddexp(0, score) - labels * score), special.expit(score) - labels

    def advance(fits):
        # A converged fit does no work, so each timing takes a fresh one.
        fit = fits.pop()
        for _ in range(rounds):
            assert fit.advance()

    rows = []
    for name, learner in (("Spline", pb.Spline(knots=4)), ("Kernel", pb.Kernel(bandwidth=1))):
        with one_blas_thread():
            fits = [
                Boosting(learner.prepare(RowSubset(design)), tests.likelihood, score)
                for _ in range(repeats + 1)
            ]
            ours, baseline = medians(partial(advance, fits), logistic, repeats=repeats)
        rows.append(Row(f"{name} round, {n:,} people", ours / rounds, baseline, 1))
    return rows


def scaling(n=10 * MILLION, rounds=20, repeats=3):
    """Ten times the people, for the same rounds."""
    job = partial(_pooled_trees, rounds=rounds)
    job(*_ten_covariates(10_000))
    peak = _peak_gigabytes(job, n)
    timed = (partial(job, *_ten_covariates(size)) for size in (n, n // 10))
    seconds = medians(*timed, repeats=repeats, warm=False)
    return [
        Row(f"{rounds} tree rounds, {n:,} people against {n // 10:,}", *seconds, 12),
        Row(f"{n:,} x 10: peak memory, data included, against the limit", peak, 4, 1, "GB"),
    ]


if __name__ == "__main__":
    for measure in (tree_rounds, paper_tuning, smoother_rounds, scaling):
        print(*measure(), sep="\n", flush=True)
