"""Prevalence as the mean of the risks from a logistic regression on covariates."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special
from scipy.interpolate import CubicSpline

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import CovariateEncoder, Indicators
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.feedback import progress, warn
from poolboost.inference.profile import Profiler
from poolboost.inference.scaling import Redundant
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import MeanRisks
from poolboost.models.prevalence.clusters import with_cluster_effects
from poolboost.models.prevalence.contrasts import NO_RISK
from poolboost.models.prevalence.estimate import (
    MEAN_RISK,
    WITH_CLUSTER_EFFECTS,
    ContrastLimits,
    GroupEstimates,
    PrevalenceMethod,
)
from poolboost.models.prevalence.groups import borrowing_clustering, fit_groups
from poolboost.models.prevalence.joint import accuracy_of, group_columns
from poolboost.text import counted

_KNOT_QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])
# A needless curve adds much noise where the riskiest pools are all positive.
_CURVE_LEVEL = 0.005
_CERTAIN_LOG_ODDS = 9


def mean_fitted_risks(solution: Solution, groups: Ints, method: PrevalenceMethod) -> GroupEstimates:
    tests = solution.objective.tests
    if saturated := _saturated(solution):
        warn(
            f"The pools of {counted(saturated, 'specimen')} at the highest risk are nearly all "
            "positive, so those specimens are counted as positive, and the estimate may be too "
            "high. Smaller pools for them would say more."
        )
    name, doubt = MEAN_RISK, 0.0
    if (shifted := with_cluster_effects(solution)) is not None:
        (solution, doubt), name = shifted, name + WITH_CLUSTER_EFFECTS
    means, estimates, plain = MeanRisks(solution, doubt=doubt), [], None
    rows = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    with progress("Profiling the groups", len(rows)) as advance:
        for group, own in enumerate(rows):
            if NO_RISK < means.at(solution.peak.parameters, own)[0] < 1 - NO_RISK:
                estimates.append(means.estimate(own, name, method.level))
            else:
                plain = plain or fit_groups(tests, groups, method)
                estimates.append(plain.groups[group])
            advance()

    def contrast(group: int, reference: int) -> ContrastLimits | None:
        fitted = estimates[group].estimator == estimates[reference].estimator == name
        return means.contrast(rows[group], rows[reference], method.level) if fitted else None

    accuracy = accuracy_of(Profiler(solution), solution, method)
    found = GroupEstimates(estimates, accuracy, contrast=contrast)
    return borrowing_clustering(found, tests, groups, method.level)


def fit_regression(
    tests: PooledTests, groups: Ints, covariates: pd.DataFrame
) -> tuple[Floats, Solution]:
    """A model matrix and its fit: linear in each number, unless the tests call for a spline."""
    if not covariates.shape[1]:
        return _fitted(group_columns(groups), tests)
    encoder = CovariateEncoder.fit(covariates)
    encoded = encoder.transform(covariates, notes=False)
    indicators = Indicators.of(encoder.features, encoded)
    columns = indicators.apply(encoded).toarray()
    matrix, solution = _fitted(np.hstack([group_columns(groups), columns]), tests)
    for feature, column in zip(indicators.owners, columns.T, strict=False):
        knots = np.unique(np.quantile(column, _KNOT_QUANTILES))
        if feature is None or feature.kind == "category" or len(knots) < 3:
            continue
        curve = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")(column)
        with suppress(ConvergenceError):
            wider, curved = _fitted(np.hstack([matrix, curve]), tests)
            added = wider.shape[1] - matrix.shape[1]
            gain = 2 * (curved.log_likelihood - solution.log_likelihood)
            # A few pools that are all positive cannot stop a curve running off to certainty.
            runs_off = _saturated(curved) > _saturated(solution)
            if added and gain > special.chdtri(added, _CURVE_LEVEL) and not runs_off:
                matrix, solution = wider, curved
    return matrix, solution


def _saturated(solution: Solution) -> int:
    """How many specimens the fit takes to be positive for certain."""
    tests = solution.objective.tests
    return int(tests.sizes @ (tests.repeats * (solution.peak.point.score > _CERTAIN_LOG_ODDS)))


def _fitted(matrix: Floats, tests: PooledTests) -> tuple[Floats, Solution]:
    """The fit, and the matrix without the columns that add nothing to earlier ones."""
    try:
        return matrix, solve(matrix, tests, LOGIT, intercept=False)
    except Redundant as redundant:
        return _fitted(np.delete(matrix, list(redundant.partners), axis=1), tests)
