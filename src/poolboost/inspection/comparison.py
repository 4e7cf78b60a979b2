"""Does a model predict new results better than a constant risk, a linear model or its rivals?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from poolboost.arrays import Floats
from poolboost.data.encoding import CovariateEncoder, Indicators
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.inference.folds import Fold, Gain, log_likelihood_by_group
from poolboost.inference.objective import ridge_coefficients
from poolboost.inspection.fitted import covariate_table, fitted_data, paired_as_given, scored_rows
from poolboost.inspection.held_out import (
    HeldOut,
    by_row,
    constant_by_group,
    fit_folds,
    held_out_for,
    is_clear,
)
from poolboost.inspection.labels import CONSTANT, FITTED, LINEAR
from poolboost.models.base import RiskModel

# The prior standard deviation of a level's offset, or of the slope per standard deviation.
_WEAK_PRIOR = 2.5


def compare(
    model: RiskModel | Sequence[RiskModel] | Mapping[str, RiskModel],
    X: Any,
    tests: PooledTests,
    *,
    held_out: HeldOut | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Score models on the same folds, held out from fitting and tuning.

    One model is compared with a constant and a linear model: a logistic regression with a slope
    per number or date and an offset per level, under a weak ridge penalty that keeps rare levels
    from ruining its predictions. Several are compared with a constant and each other.

    Parameters
    ----------
    model : PoolBoost or PoolGLM, or a list of them, or a dict of them by name
        Those in a list need not be fitted. All are scored on the rows that each can use.
    X, tests
        The data it was fitted on.
    held_out : HeldOut, optional
        From `cross_fit` on the first model, to reuse its fits or to choose the folds.

    Returns
    -------
    DataFrame
        A row for each ``model``: its held-out ``log_likelihood``, its ``predictiveness`` (the
        share of the constant's deviance that it removes), the first model's ``lead`` over it in
        log-likelihood, the ``std_error`` of that lead over pools or clusters, and whether that
        lead, or lag, is ``clear``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(-1, 1, 2000)})
    >>> tests = pb.simulate(X.x**2 / 3, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> models = {"curve": pb.PoolGLM(formula="bs(x, df=4)"), "line": pb.PoolGLM()}
    >>> scores = pb.compare(models, X, tests)
    >>> scores.model[scores.clear].tolist()
    ['constant', 'line']
    """
    if isinstance(model, Sequence | Mapping):
        fits, scores = _cross_fitted(_named(model), X, tests, held_out, n_jobs)
    else:
        fits = held_out_for(model, X, tests, held_out, n_jobs)
        with quietly():
            linear = [_predict_linear(fits.table, fold) for fold in fits.splits]
        scores = {LINEAR: by_row(fits.tests, fits.splits, linear), FITTED: fits.log_odds}
    tests = fits.tests
    first = log_likelihood_by_group(tests, fits.log_odds)
    by_group = {CONSTANT: constant_by_group(tests, fits.splits)}
    by_group |= {name: log_likelihood_by_group(tests, score) for name, score in scores.items()}
    return pd.DataFrame(
        {
            "model": name,
            "log_likelihood": values.sum(),
            "predictiveness": 1 - values.sum() / by_group[CONSTANT].sum(),
            "lead": (lead := first - values).sum(),
            "std_error": Gain.of(lead).std_error,
            "clear": is_clear(np.sign(lead.sum()) * lead, tests, among=len(scores)),
        }
        for name, values in by_group.items()
    )


def _named(models: Sequence[RiskModel] | Mapping[str, RiskModel]) -> dict[str, RiskModel]:
    given = list(models.values() if isinstance(models, Mapping) else models)
    if not given or not all(isinstance(model, RiskModel) for model in given):
        raise InputError("Give a PoolBoost or PoolGLM, or a list or dict of them.")
    names = [" ".join(str(name).split()) for name in models]
    if len({CONSTANT, *names}) <= len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, given, strict=True))


def _cross_fitted(
    models: dict[str, RiskModel],
    X: Any,
    tests: PooledTests,
    held_out: HeldOut | None,
    n_jobs: int | None,
) -> tuple[HeldOut, dict[str, Floats]]:
    """The first model's held-out fits, and every model's held-out log-odds on those folds."""
    frame, tests = paired_as_given(X, tests)
    with quietly():
        fitted = [
            model if model.__sklearn_is_fitted__() else clone(model).fit(frame, tests)
            for model in models.values()
        ]
    scored = [scored_rows(model, covariate_table(model, frame)) for model in fitted]
    kept = ~with_subgroup_mates(tests, ~np.all(scored, axis=0))
    frame, tests = frame[kept], tests[kept]
    # Clusters that any of the models has must stay whole for all of them.
    for model in fitted:
        if (found := fitted_data(model, frame, tests)[1]).clusters is not None:
            tests = found
    first, *others = fitted
    fits = held_out_for(first, frame, tests, held_out, n_jobs)
    scores = [fits.log_odds]
    for model in others:
        table = covariate_table(model, frame)
        scores.append(fit_folds(model, table, fits.tests, fits.splits, n_jobs=n_jobs).log_odds)
    return fits, dict(zip(models, scores, strict=True))


def _predict_linear(table: pd.DataFrame, fold: Fold) -> Floats:
    """A linear fit that, unlike maximum likelihood, exists for any covariates.

    One positive in a level that had none in training would otherwise sink the linear model, and
    favour whatever it is compared with.
    """
    training, held_out = linear_design(table, fold)
    offset = np.full(len(fold.rows), fold.start)
    coefficients = ridge_fit(training, fold.training, offset, _WEAK_PRIOR)
    return np.asarray(fold.start + held_out @ coefficients)


def linear_design(table: pd.DataFrame, fold: Fold) -> tuple[sparse.csr_array, sparse.csr_array]:
    """An intercept, standardised numbers and indicators, for the training and held-out rows."""
    encoder, count = CovariateEncoder.fit(table.iloc[fold.rows]), len(fold.rows)
    matrix = encoder.transform(table.iloc[np.r_[fold.rows, fold.held_out_rows]], notes=False)
    unbounded = [replace(each, low=-np.inf, high=np.inf) for each in encoder.features]
    indicators = Indicators.of(unbounded, matrix[:count])
    columns = indicators.apply(matrix).tocsc()
    kinds = np.array([owner.kind if owner else "blank" for owner in indicators.owners])
    numbers = columns[:, kinds == "number"].toarray()
    seen = numbers[:count]
    spread = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), np.inf)
    standard = np.column_stack([np.ones(len(matrix)), (numbers - seen.mean(axis=0)) / spread])
    flags = columns[:, np.isin(kinds, ["category", "blank"])]
    design = sparse.hstack([sparse.csc_array(standard), flags], format="csr")
    return design[:count], design[count:]


def ridge_fit(design: sparse.csr_array, tests: PooledTests, offset: Floats, prior: float) -> Floats:
    """Coefficients that add to ``offset``, all but the first with this prior SD."""
    precision = np.r_[0, np.full(design.shape[1] - 1, prior**-2)]
    return ridge_coefficients(design, tests, precision, offset)
