"""Choosing a learner and a number of rounds by held-out log-likelihood, then refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arrays import Floats, Ints
from poolboost.data.fields import Fields
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import SubgroupKFold
from poolboost.data.subgroups import sum_by_group
from poolboost.errors import InputError
from poolboost.feedback import progress
from poolboost.models.boosting.design import Design, Sample
from poolboost.models.boosting.learners import prepare
from poolboost.models.boosting.line_search import best_constant
from poolboost.models.boosting.loop import Boosting
from poolboost.models.boosting.terms import Ensemble

# A later row of the results must beat an earlier one by more than rounding.
_TIE = 1e-9


@dataclass(frozen=True)
class Schedule:
    max_rounds: int
    learning_rate: float
    line_search: bool


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the rows. ``start`` is the best constant log-odds of its training tests."""

    sample: Sample
    training: PooledTests
    held_out: PooledTests
    start: float


def make_folds(design: Design, tests: PooledTests, cv: Any) -> list[Fold]:
    """``cv`` is a number of folds, or a list of rising training and held-out rows."""
    splits = cv if isinstance(cv, list) else SubgroupKFold(cv, design.seed).split(None, tests)
    return parallel.run(partial(_make_fold, design, tests), splits, n_jobs=design.n_jobs)


def _make_fold(design: Design, tests: PooledTests, split: tuple[Ints, Ints]) -> Fold:
    rows, held_out = split
    if tests.clusters is not None and np.isin(tests.groups[held_out], tests.groups[rows]).any():
        raise InputError("The splitter given as cv cuts a cluster. Give a number of folds instead.")
    training = tests[rows]
    return Fold(Sample(design, rows, held_out), training, tests[held_out], best_constant(training))


def cross_validate(
    design: Design, tests: PooledTests, learners: Sequence[Any], schedule: Schedule, cv: Any
) -> pd.DataFrame:
    """The held-out log-likelihood of every learner after every number of rounds, zero included.

    The rows run through the rounds of each learner in turn.
    """
    folds = make_folds(design, tests, cv)
    curves = parallel.run(
        partial(_held_out_curve, schedule),
        product(learners, folds),
        n_jobs=design.n_jobs,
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


def _held_out_curve(schedule: Schedule, task: tuple[Any, Fold]) -> Floats:
    """For each round, the log-likelihood and the sum of the groups' squared gains."""
    learner, fold = task
    tests = fold.held_out
    scratch = np.empty(tests.n_rows)
    constant = np.full(tests.n_rows, fold.start)
    at_start = tests.likelihood.evaluate(constant, out=scratch)
    curve = np.tile([at_start.log_likelihood, 0.0], (schedule.max_rounds + 1, 1))
    if not schedule.max_rounds:
        return curve
    boosting = _begin(learner, fold.sample, fold.training, schedule, fold.start, constant)
    assert boosting.held_out_score is not None
    while len(boosting.steps) < schedule.max_rounds and boosting.advance():
        now = tests.likelihood.evaluate(boosting.held_out_score, out=scratch)
        gains = sum_by_group(tests, now.by_subgroup - at_start.by_subgroup)
        curve[len(boosting.steps) :] = now.log_likelihood, gains @ gains
    return curve


def _begin(
    learner: Any,
    sample: Sample,
    tests: PooledTests,
    schedule: Schedule,
    start: float,
    held_out_start: Floats | None = None,
) -> Boosting:
    return Boosting(
        prepare(learner, sample),
        tests.likelihood,
        np.broadcast_to(start, tests.n_rows),
        held_out_start,
        learning_rate=schedule.learning_rate,
        line_search=schedule.line_search,
    )


def fit_rounds(
    design: Design, tests: PooledTests, learner: Any, schedule: Schedule
) -> tuple[Ensemble, list[float]]:
    """Boost on all the rows. Return the model, and the step of each round that it took."""
    start = best_constant(tests)
    if not schedule.max_rounds:
        return Ensemble(start), []
    with parallel.one_blas_thread(), progress("Boosting", schedule.max_rounds) as advance:
        boosting = _begin(learner, Sample(design), tests, schedule, start)
        while len(boosting.steps) < schedule.max_rounds and boosting.advance():
            advance()
        return Ensemble(start, boosting.terms()), boosting.steps


def results_to_dict(results: pd.DataFrame) -> dict[str, Any]:
    saved = {name: results[name].tolist() for name in results.columns.drop("selected")}
    return saved | {"selected": np.flatnonzero(results["selected"]).tolist()}


def read_results(fields: Fields) -> pd.DataFrame:
    learners = fields.texts("learner")
    count = len(learners)
    fields.require(len(fields.integers("selected")) == 1, "selected")
    return pd.DataFrame(
        {
            "learner": learners,
            "rounds": fields.integers("rounds"),
            "log_likelihood": fields.numbers("log_likelihood", count),
            "std_error": fields.numbers("std_error", count),
            "selected": np.isin(np.arange(count), fields.integers("selected", 0, count - 1)),
        }
    )
