"""Prevalence as the mean of a model's fitted risks, which stays right when pools are alike."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.data.covariates import as_numbers, paired, select_covariates
from poolboost.data.frames import has_names
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import quietly, warn
from poolboost.inference.objective import Objective, moderated
from poolboost.inference.pool_independence import pool_independence
from poolboost.inference.scaling import Redundant
from poolboost.inference.sites.groupings import POOLS
from poolboost.inference.solution import NO_RISK, Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.base import RiskModel
from poolboost.models.prevalence.averages import mean_risks
from poolboost.models.prevalence.clusters import require_two_clusters
from poolboost.models.prevalence.estimate import MEAN_RISK, Estimate, PrevalenceMethod
from poolboost.models.prevalence.modelled import estimate_constant_risks
from poolboost.models.prevalence.sorting import OmittedColumns, may_be_sorted, omitted_columns
from poolboost.parallel import one_blas_thread

# How far a shrunken fit may be out, as standard deviations of the log-odds: in each band of risk,
# and in all the numeric covariates' trends together.
_BANDS, _BAND_SD, _TREND_SD = 6, 0.7, 0.7


def mean_risk(model: RiskModel, X: Any, tests: PooledTests, level: float = 0.95) -> Estimate:
    """The prevalence among the tested specimens, from a model that was fitted to them.

    For a regression it is the mean fitted risk. Any other model shrinks its risks together, which
    understates prevalence where pools are alike, so its risks are first recalibrated on the tests.
    Clusters, whether stated or found by the model, get effects if their risks differ.
    If pools were filled by columns of ``X`` that the model lacks, it is what `prevalence` gives.
    """
    if (omitted := omitted_by(model, X, tests, level)) is None:
        return mean_of_model(model, X, tests, level)
    warn(omitted.caution)
    return omitted.prevalence


def omitted_by(
    model: RiskModel, X: Any, tests: PooledTests, level: float = 0.95
) -> OmittedColumns | None:
    """`omitted_columns` among those of ``X``, allowing for the clusters that the model does."""
    frame, tests = paired(X, tests, keep_repeats=True)
    if frame.shape[1] <= model.n_features_in_ or not may_be_sorted(tests):
        return None
    with quietly():
        covariates = select_covariates(frame, model.covariate_kinds_, by_name=has_names(X))
        if tests.clusters is None and not np.isnan(model.log_odds(covariates)).any():
            tests = clusters_for_mean(model, covariates, tests)[0]
    return omitted_columns(covariates, frame, tests, level)


def mean_of_model(model: RiskModel, X: Any, tests: PooledTests, level: float = 0.95) -> Estimate:
    """`mean_risk`, from the model's own covariates alone."""
    method = PrevalenceMethod(confidence=level)
    frame, tests = paired(X, tests, keep_repeats=True)
    with quietly(), one_blas_thread():
        frame = select_covariates(frame, model.covariate_kinds_, by_name=has_names(X))
        log_odds = model.log_odds(frame)
        if not (kept := tests.tested & ~with_subgroup_mates(tests, np.isnan(log_odds))).any():
            raise InputError("The model predicts none of these pools. Fill in the covariates.")
        if not kept.all():
            frame, tests, log_odds = frame[kept], tests[kept], log_odds[kept]
        groups = np.zeros(tests.n_rows, np.int64)
        require_two_clusters(tests, groups)
        alike = _has_alike_pool_mates(model, tests, log_odds)
        # Alike pool-mates would pass for a better assay, unless each pool has an effect.
        constant = not frame.shape[1] and tests.clusters is None
        if tests.results_agree or constant or (alike and tests.unknowns):
            return estimate_constant_risks(tests, groups, method).groups[0]
        tests = clusters_for_mean(model, frame, tests)[0]
        if tests.clusters is None and alike and not tests.has_repeats:
            tests = tests.with_clusters(tests.subgroups)
        fit, name = _as_fitted(model, frame, tests), MEAN_RISK
        if fit is None:
            numbers = frame[[c for c, kind in model.covariate_kinds_.items() if kind != "category"]]
            fit, name = _recalibrated(log_odds, numbers, tests), "mean recalibrated risk"
        [found] = mean_risks(fit, groups, name, level, {}).groups
        # False positives may explain every result. Without covariates, only cluster effects matter.
        if found.estimate < NO_RISK or (not frame.shape[1] and found.estimator == name):
            return estimate_constant_risks(tests, groups, method).groups[0]
    return found


def _has_alike_pool_mates(model: RiskModel, tests: PooledTests, log_odds: Floats) -> bool:
    if tests.independent:
        return False
    check = pool_independence(model.with_fitted_accuracy(tests), log_odds)
    return POOLS in model.random_effects_.index or (check is not None and check.rejected)


def clusters_for_mean(
    model: RiskModel, frame: pd.DataFrame, tests: PooledTests
) -> tuple[PooledTests, list[str]]:
    """The model's clusters and their columns. The largest sites count, however few they are."""
    clustered, names = (tests, []) if tests.independent else model.clustered(frame, tests, 2)
    return (clustered, names) if clustered.n_groups > 1 else (tests, [])


def _as_fitted(model: RiskModel, frame: pd.DataFrame, tests: PooledTests) -> Solution | None:
    """A regression's own fit, unless a penalty or site effects have shrunk it."""
    if not model.get_params().get("ridge") and (linear := model.linear_predictor(frame)):
        matrix = linear[0]
        with suppress(Redundant):
            return solve(matrix, tests, model.link_, intercept=bool((matrix[:, 0] == 1).all()))
    return None


def _recalibrated(log_odds: Floats, numbers: pd.DataFrame, tests: PooledTests) -> Solution:
    """The fitted log-odds plus a free constant, and penalised bands of risk and linear trends.

    A free slope on the log-odds would run away where the riskiest pools are all positive. The
    penalty holds those near the model's own values, and passes its doubt on to the interval.
    """
    log_odds = moderated(log_odds)
    weights = tests.specimens
    trends = _standardised(numbers, weights)
    bands = _bands(log_odds, weights)
    columns = np.column_stack([np.ones(len(log_odds)), *bands, *trends])
    objective = Objective(columns, tests, LOGIT, offset=log_odds)
    precision = np.zeros(objective.size)
    precision[1 : objective.width] = [_BAND_SD**-2] * len(bands) + [
        len(trends) * _TREND_SD**-2 for _ in trends
    ]
    objective.penalty = np.diag(precision)
    return Solution.climbed(objective)


def _bands(log_odds: Floats, weights: Ints) -> list[Floats]:
    """Linear B-splines over bands of risk that each hold the same number of expected positives."""
    values, codes = np.unique(log_odds, return_inverse=True)
    expected = np.bincount(codes, weights) * LOGIT.risk(values)
    position = (np.cumsum(expected) - expected / 2) / expected.sum() * (_BANDS - 1)
    splines = np.maximum(1 - np.abs(position - np.arange(_BANDS)[:, None]), 0)
    return [spline[codes] for spline in splines if spline.max() > 1e-6]


def _standardised(numbers: pd.DataFrame, weights: Ints) -> list[Floats]:
    """The columns that vary, with the mean in place of a blank."""
    columns = []
    for _, column in numbers.items():
        values = as_numbers(column)
        if (known := np.isfinite(values)).any() and np.ptp(values[known]) > 0:
            centred = np.where(known, values - np.average(values[known], weights=weights[known]), 0)
            columns.append(centred / np.sqrt(np.average(centred**2, weights=weights)))
    return columns
