"""Choosing a learner and a number of rounds by held-out log-likelihood, then refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arguments import whole_number
from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import SubgroupKFold
from poolboost.errors import InputError
from poolboost.feedback import progress, warn
from poolboost.inference.folds import Fold, Gain, folds_of
from poolboost.inference.one_parameter import best_constant
from poolboost.models.boosting.learners import prepare
from poolboost.models.boosting.loop import Boosting
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import fitted_rows

GainCurve: TypeAlias = dict[int, Gain]
"""By number of rounds, the gain over a constant on all the folds' held-out tests."""
# A later row of the results must beat an earlier one by more than rounding.
_TIE = 1e-9


@dataclass(frozen=True)
class BoostingSchedule:
    max_rounds: int
    learning_rate: float
    line_search: bool


def tuning_folds(
    cv: Any, data: TrainingData, tests: PooledTests, X: pd.DataFrame, given: PooledTests
) -> list[Fold]:
    """Folds of the fitted rows. A splitter is shown the user's rows: ``X`` and ``given``."""
    if not hasattr(cv, "get_n_splits"):
        count = whole_number("cv", cv, 2)
        if tests.clusters is not None and 2 <= tests.n_groups < count:
            warn(f"There are only {tests.n_groups} clusters or sites, so each is a fold.")
            count = tests.n_groups
        return folds_of(tests, SubgroupKFold(count, data.seed).split(None, tests), data.n_jobs)
    order, splits = fitted_rows(given), []
    for split in cv.split(X, given):
        rows, held_out = (np.flatnonzero(np.isin(order, part)) for part in split)
        if tests.clusters is not None and np.isin(tests.groups[held_out], tests.groups[rows]).any():
            raise InputError(
                "The splitter given as `cv=` cuts a cluster. Give a number of folds instead."
            )
        splits.append((rows, held_out))
    return folds_of(tests, splits, data.n_jobs)


def results_table(
    folds: list[Fold], curves: Sequence[tuple[str, GainCurve]], selected: tuple[int, int]
) -> pd.DataFrame:
    """``cv_results_``, from named curves. ``selected`` is a curve's position, and its rounds."""
    constant = sum(fold.at_start.sum() for fold in folds)
    return pd.DataFrame(
        {
            "learner": learner,
            "rounds": rounds,
            "log_likelihood": constant + gain.total,
            "std_error": gain.std_error,
            "selected": (position, rounds) == selected,
        }
        for position, (learner, curve) in enumerate(curves)
        for rounds, gain in curve.items()
    )


def cross_validate(
    data: TrainingData, folds: list[Fold], learners: Sequence[Any], schedule: BoostingSchedule
) -> tuple[Any, int, pd.DataFrame]:
    """The best learner, its rounds, and every learner's results after every round from zero."""
    subsets = [(fold, RowSubset(data, fold.rows, fold.held_out_rows)) for fold in folds]
    gains = parallel.run(
        partial(_held_out_gains, schedule),
        product(learners, subsets),
        n_jobs=data.n_jobs,
        label="Cross-validating",
    )
    curves = []
    for position, learner in enumerate(learners):
        by_fold = gains[position * len(folds) : (position + 1) * len(folds)]
        by_round = map(Gain.over, zip(*by_fold, strict=True))
        curves.append((describe(learner), dict(enumerate(by_round))))
    totals = np.array([[gain.total for gain in curve.values()] for _, curve in curves])
    rounds, best = np.argwhere(totals.max() - _TIE <= totals.T)[0].tolist()
    return learners[best], rounds, results_table(folds, curves, (best, rounds))


def describe(learner: Any) -> str:
    return " ".join(repr(learner).split())


def _held_out_gains(
    schedule: BoostingSchedule, task: tuple[Any, tuple[Fold, RowSubset]]
) -> list[Gain]:
    """One learner's gain on one fold after each round. It keeps its last if it ends early."""
    learner, (fold, split) = task
    constant = np.full(fold.held_out.n_rows, fold.start)
    gains = [fold.gain(constant)]
    if schedule.max_rounds:
        boosting = _begin(learner, split, fold.training, schedule, fold.start, constant)
        assert boosting.held_out_score is not None
        while len(boosting.steps) < schedule.max_rounds and boosting.advance():
            gains.append(fold.gain(boosting.held_out_score))
    return gains + gains[-1:] * (schedule.max_rounds + 1 - len(gains))


def _begin(
    learner: Any,
    split: RowSubset,
    tests: PooledTests,
    schedule: BoostingSchedule,
    start: float,
    held_out_start: Floats | None = None,
) -> Boosting:
    return Boosting(
        prepare(learner, split),
        tests.likelihood,
        np.broadcast_to(start, tests.n_rows),
        held_out_start,
        learning_rate=schedule.learning_rate,
        line_search=schedule.line_search,
    )


def fit_rounds(
    data: TrainingData, tests: PooledTests, learner: Any, schedule: BoostingSchedule
) -> tuple[Ensemble, list[float]]:
    """Boost on all the rows. Return the model, and the step of each round that it took."""
    start = best_constant(tests)
    if not schedule.max_rounds:
        return Ensemble(start, []), []
    with parallel.one_blas_thread(), progress("Boosting", schedule.max_rounds) as advance:
        boosting = _begin(learner, RowSubset(data), tests, schedule, start)
        while len(boosting.steps) < schedule.max_rounds and boosting.advance():
            advance()
        return Ensemble(start, with_fading_dates(boosting.terms(), data)), boosting.steps
