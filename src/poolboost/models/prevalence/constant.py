"""The prevalence in each of many groups, with a constant risk within each.

A group that shares no pool with another, under a stated accuracy, is estimated alone: for pools
tested once that takes a millisecond or two. Other groups are fitted jointly, as a regression.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import group_sizes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.feedback import progress, warn
from poolboost.inference.accuracy import AccuracyEstimate, accuracy_notes
from poolboost.inference.clusters import critical_value, scalar_sandwich
from poolboost.inference.one_parameter import Scan, root_between
from poolboost.inference.solution import Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.clusters import (
    is_cluster_robust,
    require_two_clusters,
    with_borrowed_clustering,
)
from poolboost.models.prevalence.curves import (
    RiskCurve,
    TestedOnce,
    curves_of,
    families_of,
    prevalence_at,
    split,
)
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    ESTIMATORS,
    Estimate,
    GroupEstimates,
    Limits,
    PrevalenceMethod,
)

_MAX_GROUPS, _MAX_CELLS = 1_000, 200_000_000


def fit_groups(tests: PooledTests, groups: Ints, method: PrevalenceMethod) -> GroupEstimates:
    """Every row must be tested, and ``groups`` must count from 0 without gaps."""
    require_two_clusters(tests, groups)
    families = families_of(tests, groups)
    if not method.is_likelihood:
        _require_simple_pools(tests, families)
    if tests.unknowns:
        found = _estimate_jointly(tests, groups, method)
    else:
        found = GroupEstimates(_by_family(tests, groups, families, method))
    return with_borrowed_clustering(found, tests, groups, method.level)


def _require_simple_pools(tests: PooledTests, families: Ints) -> None:
    if tests.unknowns:
        reason = "the accuracy is uncertain or to be estimated"
    elif tests.n_tests > tests.n_subgroups:
        reason = "some specimens are in more than one test"
    elif families.max() + 1 < len(families):
        reason = "some pools span groups"
    else:
        return
    raise InputError(
        "Firth's estimate, the minimum infection rate, and the score and Wald intervals are for "
        f"pools tested once, each within one group, with a stated accuracy; here {reason}. Use the "
        "default, the MLE with a likelihood-ratio interval, which suits any design."
    )


def _by_family(
    tests: PooledTests, groups: Ints, families: Ints, method: PrevalenceMethod
) -> list[Estimate]:
    found: dict[int, Estimate] = {}
    shared = group_sizes(families) > 1
    if not shared.all():
        alone, rows = np.flatnonzero(~shared), np.flatnonzero(~shared[groups])
        curves = curves_of(tests[rows] if shared.any() else tests, groups[rows])
        with progress("Estimating prevalence", len(alone)) as advance:
            for group, curve in zip(alone.tolist(), curves, strict=True):
                found[group] = _estimate_alone(curve, method, clustered=tests.clusters is not None)
                advance()
    if shared.any():
        rows = np.flatnonzero(shared[groups])
        for part, own in split(tests[rows], rows, families[groups[rows]]):
            members, codes = np.unique(groups[own], return_inverse=True)
            estimates = _estimate_jointly(part, codes, method).groups
            found.update(zip(members.tolist(), estimates, strict=True))
    return [found[group] for group in range(len(families))]


def _estimate_alone(curve: RiskCurve, method: PrevalenceMethod, *, clustered: bool) -> Estimate:
    """With one cluster, or an estimate of 0 or 1, the interval is that of independent pools."""
    estimator, interval, level = method.estimator, method.interval, method.level
    if estimator == "mir" and isinstance(curve, TestedOnce):
        binomial = replace(method, estimator="mle", interval=interval or "wald")
        found = _estimate_alone(curve.as_single_specimens(), binomial, clustered=clustered)
        return replace(found, estimator=ESTIMATORS[estimator])
    scan, critical, dependence = curve.scan(), critical_value(level), ""
    if clustered and scan.interior:
        sandwich = scalar_sandwich(curve.cluster_slopes, scan.estimate)
        if sandwich is not None:
            critical, dependence = sandwich.critical_value(np.ones(1), level), CLUSTER_ROBUST

    point, limits = scan.estimate, None
    if isinstance(curve, TestedOnce):
        if estimator == "firth" and scan.best > 0:
            point = _crossing(curve.firth_score, scan.grid[scan.best :: -1])
        if interval == "wald" and scan.interior:
            limits = _wald(curve, scan.estimate, critical)
        elif interval == "score":
            limits = _score(curve, scan, critical, skew=False)
        elif interval == "skew-score":
            interval, limits = _skew_score(curve, scan, critical)
    if limits is None:
        agree = curve.results_agree and interval != "lr"
        exact = _exact_critical_value(scan.maximum, level) if agree else 0
        interval = "exact" if exact > critical else "lr"
        lower, upper = scan.limits(max(exact, critical))
        limits = prevalence_at(lower), prevalence_at(upper)
    names = ESTIMATORS[estimator], str(interval), dependence
    exact_likelihood = isinstance(curve, TestedOnce) or curve.tests.exact
    # Large pools that are all positive can pull Firth's root to a value that small ones rule out.
    return Estimate(max(prevalence_at(point), limits[0]), *limits, *names, exact_likelihood)


def _crossing(function: Callable[[Floats | float], Floats], path: Floats) -> float:
    """Where a function first rises through zero along a path, or else the end that it favours."""
    values = function(path)
    rises = np.flatnonzero((values[:-1] <= 0) & (values[1:] > 0))
    if not len(rises):
        return float(path[0] if values[0] > 0 else path[-1])
    return root_between(function, path[rises[0]], path[rises[0] + 1])


def _score(curve: TestedOnce, scan: Scan, critical: float, *, skew: bool) -> Limits | None:
    """The score interval, or None where the score rejects even the estimate."""

    def statistic(at: Floats | float) -> Floats:
        score, skewness = curve.standardised(at)
        return score - skewness * (critical**2 - 1) / 6 if skew else score

    grid, best = scan.grid, scan.best
    start = best
    if best == len(grid) - 1 and (accepted := statistic(grid) <= critical).any():
        # Each size of pool has a stretch where it is surely positive, and the statistic runs wild.
        start = int(accepted.argmax())
    lower = _crossing(lambda at: statistic(at) - critical, grid[start::-1])
    upper = _crossing(lambda at: -statistic(at) - critical, grid[best:])
    if (lower == grid[best] and best > 0) or (upper == grid[best] and best < len(grid) - 1):
        return None
    return prevalence_at(lower), prevalence_at(upper)


def _skew_score(curve: TestedOnce, scan: Scan, critical: float) -> tuple[str, Limits | None]:
    """With PooledInfRate's two exceptions, which both take Wilson's interval.

    One is for specimens that were not pooled. The other is for pools that are all negative, where
    the correction, a series in 1 / sqrt(positives), has no basis.
    """
    if curve.positives.any() and curve.sizes.max() > 1:
        return "skew-score", _score(curve, scan, critical, skew=True)
    limits = _score(curve, scan, critical, skew=False)
    if limits is not None and not curve.positives.any():
        # An assay that misses positives can put its own limit above Wilson's.
        limits = 0.0, max(limits[1], critical**2 / (curve.specimens + critical**2))
    return "score", limits


def _wald(curve: TestedOnce, log_hazard: float, critical: float) -> Limits:
    estimate = prevalence_at(log_hazard)
    margin = critical * float(np.exp(curve.log_standard_error(log_hazard)))
    return max(estimate - margin, 0.0), min(estimate + margin, 1.0)


def _exact_critical_value(log_chance_at_boundary: float, level: float) -> float:
    """The root of the deviance at which results that all agree have the chance (1 - level) / 2.

    It is small, or zero, where an imperfect assay makes such agreement unlikely at any prevalence.
    """
    return float(np.sqrt(2 * max(log_chance_at_boundary - np.log((1 - level) / 2), 0)))


def group_columns(groups: Ints) -> Floats:
    """A column of indicators for each group, numbered from 0."""
    count = int(groups.max()) + 1
    if count > _MAX_GROUPS or count * len(groups) > _MAX_CELLS:
        raise InputError(
            f"This fit ties {count:,} groups together, on {len(groups):,} rows. The limits are "
            f"{_MAX_GROUPS:,} groups, and {_MAX_CELLS:,} for their product with the rows. Use "
            "coarser groups."
        )
    return np.eye(count)[groups]


def _estimate_jointly(tests: PooledTests, groups: Ints, method: PrevalenceMethod) -> GroupEstimates:
    # With a parameter for each group any link gives the same answer, and the logit is the quickest.
    fit, estimates = solve(group_columns(groups), tests, LOGIT, intercept=False), []
    if not fit.peak.converged:
        raise ConvergenceError("The joint fit of these groups did not converge. Use fewer groups.")
    with progress("Profiling the groups", fit.objective.width) as advance:
        for group in range(fit.objective.width):
            estimates.append(_profiled(fit, groups, group, method))
            advance()
    return GroupEstimates(estimates, accuracy_of(fit, method))


def _profiled(fit: Solution, groups: Ints, group: int, method: PrevalenceMethod) -> Estimate:
    tests, score, contrast = fit.tests, fit.estimates[group], fit.contrasts[group]
    robust = np.isfinite(score) and is_cluster_robust(fit, contrast)
    level, name = method.level, "profile"
    critical = fit.critical_value(contrast, level) if robust else critical_value(level)
    own = np.logical_or.reduceat(groups[tests.rows] == group, tests.starts[:-1])
    if method.interval is None and np.isinf(score) and (tests.results[own] == (score > 0)).all():
        chances = fit.objective.assay.chances(fit.objective.angles(fit.peak.parameters))
        log_chance = float(tests.test_repeats[own] @ np.log(chances[int(score > 0)][own]))
        critical, name = max((critical, name), (_exact_critical_value(log_chance, level), "exact"))
    estimate, lower, upper = LOGIT.risk(np.array([score, *fit.coefficient_limits(group, critical)]))
    dependence = CLUSTER_ROBUST if robust else ""
    return Estimate(estimate, lower, upper, "joint MLE", name, dependence, fit.exact)


def accuracy_of(fit: Solution, method: PrevalenceMethod) -> list[AccuracyEstimate]:
    """Whatever the fit estimated of the assay. Any notes about it go to the user."""
    found = fit.accuracy(method.confidence)
    for note in accuracy_notes(fit.tests, found):
        warn(note)
    return found
