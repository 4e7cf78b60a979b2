"""Prevalence as the mean of the risks from a logistic regression on covariates."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special
from scipy.interpolate import CubicSpline

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import CovariateEncoder
from poolboost.data.indicators import Indicators
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.feedback import progress, warn
from poolboost.inference.scaling import Redundant
from poolboost.inference.shared_values import with_found_clusters
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.averages import MeanRisks
from poolboost.models.prevalence.borrowing import require_two_clusters
from poolboost.models.prevalence.estimate import GroupEstimates
from poolboost.models.prevalence.groups import borrowing_clustering, fit_groups
from poolboost.models.prevalence.joint import accuracy_of, group_columns
from poolboost.text import counted

_KNOT_QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])
# A needless curve adds much noise where the riskiest pools are all positive.
_CURVE_LEVEL = 0.005
_NO_POSITIVES = 1e-3


def estimate_adjusted(
    tests: PooledTests, groups: Ints, covariates: pd.DataFrame, level: float
) -> GroupEstimates:
    """Each group has its own intercept, and shares the covariates' effects with the others."""
    require_two_clusters(tests, groups)
    if tests.results_agree:
        return fit_groups(tests, groups, "mle", None, level)
    if (shared := with_found_clusters(covariates, tests)) is not None:
        warn(shared.note)
        tests = shared.tests
    solution = _regression(tests, groups, covariates)
    if saturated := int(tests.sizes @ (tests.repeats * (solution.peak.point.score > 9))):
        warn(
            f"The pools of {counted(saturated, 'specimen')} at the highest risk are nearly all "
            "positive, so those specimens are counted as positive, and the estimate may be too "
            "high. The interval allows for that. Smaller pools for them would say more."
        )
    means, estimates = MeanRisks(solution), []
    count, plain = int(groups.max()) + 1, None
    with progress("Profiling the groups", count) as advance:
        for group in range(count):
            rows = np.flatnonzero(groups == group)
            mean = means.at(solution.peak.parameters, rows)[0]
            if min(mean, 1 - mean) * (tests.sizes @ tests.repeats) > _NO_POSITIVES:
                estimates.append(means.estimate(rows, "mean fitted risk", level))
            else:
                plain = plain or fit_groups(tests, groups, "mle", None, level)
                estimates.append(plain.groups[group])
            advance()
    found = GroupEstimates(estimates, accuracy_of(solution, level))
    return borrowing_clustering(found, tests, groups, level)


def _regression(tests: PooledTests, groups: Ints, covariates: pd.DataFrame) -> Solution:
    """Linear in each number, unless the tests clearly call for a natural spline."""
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
            if added and gain > special.chdtri(added, _CURVE_LEVEL):
                matrix, solution = wider, curved
    return solution


def _fitted(matrix: Floats, tests: PooledTests) -> tuple[Floats, Solution]:
    """The fit, and the matrix without the columns that add nothing to earlier ones."""
    try:
        return matrix, solve(matrix, tests, LOGIT, intercept=False)
    except Redundant as redundant:
        return _fitted(np.delete(matrix, list(redundant.partners), axis=1), tests)
