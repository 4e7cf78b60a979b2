"""Predictions for each row from a model that never saw it, and when a gain in them is clear."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost import parallel
from poolboost.arguments import whole_number
from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.splitting import SubgroupKFold, require_groups
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.clusters import critical_value
from poolboost.inference.folds import Fold, Gain, folds_of, log_likelihood_by_group
from poolboost.inspection.fitted import fitted_data
from poolboost.likelihood.links import LOGIT
from poolboost.models.base import RiskModel

FALSE_CLAIMS = 0.05


def dealt_folds(tests: PooledTests, count: int, seed: int | None, n_jobs: int | None) -> list[Fold]:
    """So many folds, which keep pools and clusters whole."""
    return folds_of(tests, SubgroupKFold(count, seed).split(None, tests), n_jobs)


def by_row(tests: PooledTests, folds: list[Fold], by_fold: Iterable[Floats | float]) -> Floats:
    """Each fold's held-out values in the order of the rows, with 0 for a row in no fold."""
    values = np.zeros(tests.n_rows)
    for fold, held_out in zip(folds, by_fold, strict=True):
        values[fold.held_out_rows] = held_out
    return values


def constant_by_group(tests: PooledTests, folds: list[Fold]) -> Floats:
    """Each independent unit's held-out log-likelihood under a constant risk."""
    return log_likelihood_by_group(tests, by_row(tests, folds, (fold.start for fold in folds)))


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

    table: pd.DataFrame
    tests: PooledTests
    splits: list[Fold]
    models: list[RiskModel]
    log_odds: Floats

    @property
    def folds(self) -> Ints:
        counted_from_one = by_row(self.tests, self.splits, range(1, len(self.splits) + 1))
        return counted_from_one.astype(np.int64) - 1

    @property
    def risk(self) -> Floats:
        """Each row's held-out risk."""
        return LOGIT.risk(self.log_odds)


def cross_fit(
    model: RiskModel,
    X: Any,
    tests: PooledTests,
    *,
    cv: int = 5,
    retune: bool = True,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> HeldOut:
    """Repeat the whole fit, tuning included, with each fold of pools held out in turn.

    `compare`, `importance` and `calibration` each do this themselves. Pass them the result as
    ``held_out`` to do it only once.

    Parameters
    ----------
    model : PoolBoost or PoolGLM
        A fitted model, whose settings are reused.
    X, tests
        The data it was fitted on.
    cv : int
        The number of folds. Clusters, and pools that share specimens, stay whole.
    retune : bool
        If False, each refit keeps the settings that were tuned on all the data. That is several
        times faster, and a little optimistic about the model.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.cross_fit(pb.PoolGLM().fit(X, tests), X, tests).risk.shape
    (1000,)
    """
    table, tests, _ = fitted_data(model, X, tests)
    require_groups(tests, whole_number("cv", cv, 2), f"Holding out {cv} folds")
    tests = model.with_fitted_accuracy(tests)
    folds = dealt_folds(tests, cv, random_state, n_jobs)
    return fit_folds(model, table, tests, folds, retune=retune, n_jobs=n_jobs)


def fit_folds(
    model: RiskModel,
    table: pd.DataFrame,
    tests: PooledTests,
    folds: list[Fold],
    *,
    retune: bool = True,
    n_jobs: int | None,
) -> HeldOut:
    """`cross_fit` on folds that are already chosen."""
    unfitted = model.retuned if retune else model.frozen
    with quietly():
        models = parallel.run(
            lambda fold: unfitted().fit(table.iloc[fold.rows], fold.training),
            folds,
            n_jobs=n_jobs,
            label="Refitting on held-out folds",
        )
        pairs = zip(models, folds, strict=True)
        by_fold = (fitted.log_odds(table.iloc[fold.held_out_rows]) for fitted, fold in pairs)
        scores = by_row(tests, folds, by_fold)
        if not tests.tested.all():
            # No fold's model has seen the rows that are in no test.
            scores[~tests.tested] = models[0].log_odds(table[~tests.tested])
    return HeldOut(table, tests, folds, models, scores)


def held_out_for(
    model: RiskModel, X: Any, tests: PooledTests, held_out: HeldOut | None, n_jobs: int | None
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


def is_clear(by_group: Floats, tests: PooledTests, among: int = 1) -> bool:
    """Whether this gain in log-likelihood, by independent unit, is clear as one ``among`` several.

    It must pass two bars. A held-out likelihood ratio has a mean of about 1 or less under the null
    hypothesis, so it seldom exceeds ``among / FALSE_CLAIMS`` however few the positives. That
    assumes independence, so the gain must also exceed its standard error over clusters by a
    Student's t multiple. Only units with the rarer result tell much, so they set its freedom.
    """
    positive = len(np.unique(tests.test_groups[tests.results]))
    informative = min(positive, len(np.unique(tests.test_groups[~tests.results])))
    if informative < 2:
        return False
    gain, quantile = Gain.of(by_group), critical_value(1 - FALSE_CLAIMS, informative - 1)
    return bool(gain.total > max(np.log(among / FALSE_CLAIMS), quantile * gain.std_error))
