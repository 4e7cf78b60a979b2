"""Choosing a learner and a number of rounds by held-out log-likelihood, then refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arguments import whole_number
from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import SubgroupKFold
from poolboost.data.subgroups import sum_by_group
from poolboost.errors import InputError
from poolboost.feedback import progress, warn
from poolboost.inference.one_parameter import best_constant
from poolboost.models.boosting.learners import prepare
from poolboost.models.boosting.loop import Boosting
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.fading import with_fading_dates
from poolboost.models.ensemble.terms import Ensemble
from poolboost.models.ensemble.training import fitted_rows

# A later row of the results must beat an earlier one by more than rounding.
_TIE = 1e-9


@dataclass(frozen=True)
class BoostingSchedule:
    max_rounds: int
    learning_rate: float
    line_search: bool


@dataclass(frozen=True, eq=False)
class TuningFold:
    """One split of the rows. ``start`` is the best constant log-odds of its training tests."""

    split: RowSubset
    training: PooledTests
    held_out: PooledTests
    start: float

    @classmethod
    def of(cls, data: TrainingData, tests: PooledTests, split: tuple[Ints, Ints]) -> Self:
        rows, held_out = split
        if tests.clusters is not None and np.isin(tests.groups[held_out], tests.groups[rows]).any():
            raise InputError(
                "The splitter given as `cv=` cuts a cluster. Give a number of folds instead."
            )
        training = tests[rows]
        subset = RowSubset(data, rows, held_out)
        return cls(subset, training, tests[held_out], best_constant(training))

    def judged(self, score: Floats) -> "HeldOutFit":
        by_subgroup = self.held_out.likelihood.evaluate(score).by_subgroup
        return HeldOutFit(score, sum_by_group(self.held_out, by_subgroup))

    @cached_property
    def constant(self) -> "HeldOutFit":
        return self.judged(np.full(self.held_out.n_rows, self.start))


class HeldOutFit(NamedTuple):
    """A fold's held-out log-odds, and the log-likelihood of each of its independent groups."""

    score: Floats
    by_group: Floats


def planned_folds(cv: Any, X: pd.DataFrame, tests: PooledTests) -> Any:
    """A number of folds as it is, or a splitter's folds of the user's rows as fitted rows."""
    if not hasattr(cv, "get_n_splits"):
        if cv is None:
            return None
        count = whole_number("cv", cv, 2)
        if tests.clusters is not None and 2 <= tests.n_groups < count:
            warn(f"There are only {tests.n_groups} clusters or sites, so each is a fold.")
            return tests.n_groups
        return count
    rows = fitted_rows(tests)
    return [
        tuple(np.flatnonzero(np.isin(rows, part)) for part in split) for split in cv.split(X, tests)
    ]


def splits_of(data: TrainingData, tests: PooledTests, cv: Any) -> list[tuple[Ints, Ints]]:
    """``cv`` is a number of folds, or a list of rising training and held-out rows."""
    return list(cv if isinstance(cv, list) else SubgroupKFold(cv, data.seed).split(None, tests))


def cross_validate(
    data: TrainingData,
    tests: PooledTests,
    learners: Sequence[Any],
    schedule: BoostingSchedule,
    cv: Any,
) -> pd.DataFrame:
    """The held-out log-likelihood of every learner after every number of rounds, zero included.

    The rows run through the rounds of each learner in turn.
    """
    splits = splits_of(data, tests, cv)
    folds = parallel.run(partial(TuningFold.of, data, tests), splits, n_jobs=data.n_jobs)
    curves = parallel.run(
        partial(_held_out_curve, schedule),
        product(learners, folds),
        n_jobs=data.n_jobs,
        label="Cross-validating",
    )
    by_fold = np.reshape(curves, (len(learners), len(folds), schedule.max_rounds + 1, 2))
    totals, squares = np.moveaxis(by_fold.sum(axis=1), -1, 0)
    count = sum(fold.held_out.n_groups for fold in folds)
    variances = (squares - (totals - totals[:, :1]) ** 2 / count) * count / max(count - 1, 1)
    best = np.argwhere(totals.max() - _TIE <= totals.T)[0]
    selected = np.zeros(totals.shape, np.bool_)
    selected[best[1], best[0]] = True
    return pd.DataFrame(
        {
            "learner": np.repeat([describe(each) for each in learners], totals.shape[1]),
            "rounds": np.tile(np.arange(totals.shape[1]), len(learners)),
            "log_likelihood": totals.ravel(),
            "std_error": np.sqrt(np.maximum(variances, 0)).ravel(),
            "selected": selected.ravel(),
        }
    )


def describe(learner: Any) -> str:
    return " ".join(repr(learner).split())


def _held_out_curve(schedule: BoostingSchedule, task: tuple[Any, TuningFold]) -> Floats:
    """For each round, the log-likelihood and the sum of the groups' squared gains."""
    learner, fold = task
    constant, at_start = fold.constant
    curve = np.tile([at_start.sum(), 0.0], (schedule.max_rounds + 1, 1))
    if not schedule.max_rounds:
        return curve
    boosting = _begin(learner, fold.split, fold.training, schedule, fold.start, constant)
    assert boosting.held_out_score is not None
    while len(boosting.steps) < schedule.max_rounds and boosting.advance():
        now = fold.judged(boosting.held_out_score).by_group
        gains = now - at_start
        curve[len(boosting.steps) :] = now.sum(), gains @ gains
    return curve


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
