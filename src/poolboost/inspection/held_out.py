"""Predictions for every row from a model that was neither fitted nor tuned on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import assign_folds
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inspection.fitted import (
    Model,
    fitted_data,
    log_odds,
    retuned,
    with_known_accuracy,
)
from poolboost.likelihood.links import LOGIT


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows to train on, with their tests, and the rows held out."""

    table: pd.DataFrame
    tests: PooledTests
    held_out: pd.DataFrame

    def predict(self, unfitted: Model, covariates: list[str]) -> Floats:
        """Fit on these covariates of the training rows; give the held-out rows' log-odds."""
        fitted = unfitted.fit(self.table[covariates], self.tests)
        return log_odds(fitted, self.held_out[covariates])


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    """The result of `cross_fit`.

    Attributes
    ----------
    folds : array of int
        Each row's fold; -1 for a row in no test.
    models : list
        For each fold, the model tuned and fitted on all the other folds.
    log_odds : array of float
        Each row's held-out log-odds. Rows that a regression dropped for blanks are left out.
    """

    tests: PooledTests
    folds: Ints
    splits: list[Fold]
    models: list[Model]
    log_odds: Floats

    @property
    def risk(self) -> Floats:
        """Each row's held-out risk."""
        return LOGIT.risk(self.log_odds)

    def refit(self, predict: Callable[[Fold, Model], Floats]) -> Floats:
        """Other held-out log-odds on the same folds, from each fold and the model tuned for it."""
        scores = self.log_odds.copy()
        for number, (fold, model) in enumerate(zip(self.splits, self.models, strict=True)):
            scores[self.folds == number] = predict(fold, model)
        return scores


def cross_fit(
    model: Model,
    X: Any,
    tests: PooledTests,
    *,
    cv: int = 5,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> HeldOut:
    """Repeat the whole fit, tuning included, with each fold of subgroups held out in turn.

    `compare`, `importance` and `calibration` each do this themselves. Pass them the result as
    ``held_out`` to do it only once.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
        A fitted model, whose settings are reused.
    X, tests
        The data it was fitted on.
    cv : int
        The number of folds. Clusters, or else subgroups, stay whole.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.cross_fit(pb.PoolGLM().fit(X, tests), X, tests).risk.shape
    (1000,)
    """
    table, tests = fitted_data(model, X, tests)
    tests = with_known_accuracy(model, tests)
    if isinstance(cv, int) and tests.n_groups < cv:
        unit = "independent subgroups" if tests.clusters is None else "clusters"
        raise InputError(
            f"Holding out {cv} folds takes at least {cv} {unit}; these tests have {tests.n_groups}."
        )
    folds = assign_folds(tests, cv, random_state)
    splits = []
    for number in range(cv):
        training = np.flatnonzero((folds != number) & tests.tested)
        splits.append(Fold(table.iloc[training], tests[training], table[folds == number]))
    with quietly():
        models = parallel.run(
            lambda fold: retuned(model).fit(fold.table, fold.tests),
            splits,
            n_jobs=n_jobs,
            label="Refitting on held-out folds",
        )
        # No fold's model has seen the rows that are in no test.
        scores = log_odds(models[0], table)
        for number in range(1, cv):
            scores[folds == number] = log_odds(models[number], splits[number].held_out)
    return HeldOut(tests, folds, splits, models, scores)


def held_out_for(
    model: Model, X: Any, tests: PooledTests, held_out: HeldOut | None, n_jobs: int | None
) -> HeldOut:
    """The held-out fits that were passed in, once checked, or else new ones."""
    if held_out is None:
        return cross_fit(model, X, tests, n_jobs=n_jobs)
    tests = fitted_data(model, X, tests)[1]
    if not (
        isinstance(held_out, HeldOut)
        and np.array_equal(held_out.tests.rows, tests.rows)
        and np.array_equal(held_out.tests.results, tests.results)
        and held_out.models[0].covariate_kinds_.keys() == model.covariate_kinds_.keys()
    ):
        raise InputError("held_out must come from cross_fit with this model and these tests.")
    return held_out
