"""The mean of a regression's fitted risks over some specimens, with a profile interval.

The target is the prevalence in the population that the specimens came from. So an interval allows
for the chance mix of covariates, as well as for the fit's own error.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.accuracy import with_estimates
from poolboost.inference.clusters import critical_value
from poolboost.inference.objective import Objective
from poolboost.inference.solution import NO_RISK, Solution
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.clusters import is_cluster_robust, with_cluster_effects
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    MEAN_RISK,
    ContrastLimits,
    Estimate,
    GroupEstimates,
    rough_error,
)


def mean_risks(
    fit: Solution, groups: Ints, name: str, level: float, at_boundary: Mapping[int, Estimate]
) -> GroupEstimates:
    """Each group's, except for those whose estimate of 0 or 1 is given in ``at_boundary``."""
    sd_error, estimates = 0.0, []
    if shifted := with_cluster_effects(fit):
        (fit, sd_error), name = shifted, f"{name} with cluster effects"
    rows = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    with progress("Profiling the groups", len(rows)) as advance:
        for group, own in enumerate(rows):
            estimates.append(at_boundary.get(group) or _estimate(fit, own, name, level, sd_error))
            advance()

    def contrast(group: int, reference: int) -> ContrastLimits | None:
        if group in at_boundary or reference in at_boundary:
            return None
        return mean_contrast(fit, rows[group], rows[reference], level)

    return GroupEstimates(estimates, contrast=contrast)


def corrected_overall(
    found: GroupEstimates, tests: PooledTests, groups: Ints, level: float
) -> tuple[Estimate, bool] | None:
    """The prevalence in all the groups, if cluster effects move it from these constant risks'.

    Beside it is whether they move it by more than a standard error.
    """
    if tests.clusters is None or tests.results_agree:
        return None
    tests = with_estimates(tests, found.accuracy)
    objective = Objective(np.ones((tests.n_rows, 1)), tests, LOGIT, offset=found.log_odds[groups])
    usual = Solution.climbed(objective)
    if (shifted := with_cluster_effects(usual)) is None:
        return None
    corrected = _estimate(shifted[0], np.arange(tests.n_rows), MEAN_RISK, level, shifted[1])
    estimate, lower, upper = usual.risk_interval(usual.mean_risk(), 0.95)
    return corrected, abs(corrected.estimate - estimate) > rough_error(lower, upper, 0.95)


def _estimate(fit: Solution, rows: Ints, name: str, level: float, sd_error: float) -> Estimate:
    risk = fit.mean_risk(rows)
    (mean, *limits), gradient = fit.risk_interval(risk, level), risk(fit.peak.parameters)[1]
    if error := math.hypot(_mix_error(fit, _mix(fit, rows), gradient), mean * sd_error):
        quantile = critical_value(level, fit.degrees_of_freedom(gradient))
        margin = quantile * error / (mean * (1 - mean) + 1e-300)
        limits = special.expit(_widened(special.logit(mean), special.logit(limits), margin))
    dependence = CLUSTER_ROBUST if is_cluster_robust(fit, gradient) else ""
    return Estimate(mean, limits[0], limits[1], name, "profile", dependence, fit.exact)


def mean_contrast(fit: Solution, first: Ints, second: Ints, level: float) -> ContrastLimits:
    """The mean risk of some rows against that of others."""
    one, other = fit.mean_risk(first), fit.mean_risk(second)
    difference, ratio = fit.contrast_intervals(one, other, level)
    (mean, slope), (base, base_slope) = one(fit.peak.parameters), other(fit.peak.parameters)
    if min(mean, base) < NO_RISK:
        return ContrastLimits(difference, ratio)
    own, theirs, quantile = _mix(fit, first), _mix(fit, second), critical_value(level)
    error = _mix_error(fit, own - theirs, slope - base_slope)
    log_error = _mix_error(fit, own / mean - theirs / base, slope / mean - base_slope / base)
    with np.errstate(divide="ignore"):
        ratios = np.exp(_widened(np.log(mean / base), np.log(ratio), quantile * log_error))
    differences = np.clip(_widened(mean - base, np.array(difference), quantile * error), -1, 1)
    return ContrastLimits(tuple(differences), tuple(ratios))


def _mix(fit: Solution, rows: Ints) -> Floats:
    """What each row's covariates add to the mean risk of ``rows``."""
    terms, specimens = np.zeros(fit.tests.n_rows), fit.tests.specimens[rows]
    shares, risk = specimens / specimens.sum(), fit.link.risk(fit.score[rows])
    terms[rows] = shares * (risk - shares @ risk)
    return terms


def _mix_error(fit: Solution, terms: Floats, gradient: Floats) -> float:
    """The standard error that the mix of covariates adds to a quantity with this gradient.

    A mean over site effects is for the covariates as they were sampled, and has none.
    """
    tests, objective = fit.tests, fit.objective
    if objective.sds(fit.peak.parameters).size:
        return 0.0
    independent = float(terms @ (terms / tests.repeats))
    if fit.sandwich is None:
        return math.sqrt(independent)
    # A shrunken effect for each cluster leaves residuals that go with its fitted risk.
    direction = objective.shifts(fit.root @ (gradient @ fit.root))
    errors = np.bincount(tests.groups, fit.peak.point.residual * direction)
    totals = np.bincount(tests.groups, terms)
    clustered = totals @ (totals + 2 * errors) * len(totals) / (len(totals) - 1)
    return math.sqrt(max(independent, clustered))


def _widened(centre: float, limits: Floats, margin: float) -> Floats:
    """Variances add, so margins combine as the sides of a right triangle."""
    return np.asarray(centre + np.array([-1, 1]) * np.hypot(limits - centre, margin))
