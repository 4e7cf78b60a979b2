"""The estimate and interval for a group that shares no pool and no unknown with another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.clusters import critical_value, scalar_sandwich
from poolboost.inference.one_parameter import Scan, root_between
from poolboost.models.prevalence.curves import RiskCurve, TestedOnce, prevalence_at
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    ESTIMATORS,
    Estimate,
    Limits,
    PrevalenceMethod,
    exact_critical_value,
)


def estimate_one(curve: RiskCurve, method: PrevalenceMethod, *, clustered: bool) -> Estimate:
    """With one cluster, or an estimate of 0 or 1, the interval is that of independent pools."""
    estimator, interval, level = method.estimator, method.interval, method.level
    if estimator == "mir" and isinstance(curve, TestedOnce):
        binomial = replace(method, estimator="mle", interval=interval or "wald")
        found = estimate_one(curve.as_single_specimens(), binomial, clustered=clustered)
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
        exact = exact_critical_value(scan.maximum, level) if agree else 0
        interval = "exact" if exact > critical else "lr"
        lower, upper = scan.limits(max(exact, critical))
        limits = prevalence_at(lower), prevalence_at(upper)
    names = ESTIMATORS[estimator], str(interval), dependence
    # Large pools that are all positive can pull Firth's root to a value that small ones rule out.
    return Estimate(max(prevalence_at(point), limits[0]), *limits, *names)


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
