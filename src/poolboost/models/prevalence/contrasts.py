"""Intervals for the difference and the ratio of two prevalences that were estimated apart."""

import math
import operator
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy

from poolboost.inference.clusters import critical_value
from poolboost.inference.one_parameter import Scan, root_between
from poolboost.models.prevalence.curves import RiskCurve, TestedOnce, prevalence_at
from poolboost.models.prevalence.estimate import (
    INTERVALS,
    ContrastLimits,
    Estimate,
    Limits,
    PrevalenceMethod,
)

SCORE_INTERVALS = ("score", "skew-score")
_EDGE = 1e-12
_SPLITS = np.linspace(0, np.pi / 2, 9)


def independent_contrast(
    first: RiskCurve, second: RiskCurve, method: PrevalenceMethod
) -> ContrastLimits | None:
    """For groups that share nothing. None where a score interval is wanted and there is none."""
    found = _profile_contrast(first.scan(), second.scan(), method.level)
    if method.interval not in SCORE_INTERVALS:
        return found
    assert isinstance(first, TestedOnce)
    assert isinstance(second, TestedOnce)
    agreed = [curve.positives.any() for curve in (first, second) if curve.results_agree]
    if any(agreed) or len(agreed) == 2:
        return None
    difference = _score_difference(first, second, method.level, skew=method.interval != "score")
    name = f"{INTERVALS[method.interval]} (difference), profile (ratio)"
    return ContrastLimits(difference, found.ratio, name)


def _profile_contrast(first: Scan, second: Scan, level: float) -> ContrastLimits:
    """The profile limits, which hold at 0 and 1 too.

    Their deviances add, so a limit pairs each group's own limit at the best split of the whole.
    """
    critical = critical_value(level)

    @cache
    def own_limits(angle: float) -> list[list[float]]:
        shares = (first, math.cos(angle)), (second, math.sin(angle))
        return [
            [prevalence_at(at) for at in scan.limits(critical * share)] for scan, share in shares
        ]

    def limit(combined: Callable[[float, float], float], side: int) -> float:
        def loss(angle: float) -> float:
            one, other = own_limits(angle)
            return (1 - 2 * side) * combined(one[side], other[1 - side])

        best = int(np.argmin([loss(angle) for angle in _SPLITS]))
        bounds = _SPLITS[max(best - 1, 0)], _SPLITS[min(best + 1, len(_SPLITS) - 1)]
        refined = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-4}).fun
        return (1 - 2 * side) * min(loss(_SPLITS[best]), float(refined))

    # The angle whose tangent is the ratio stays finite where the second prevalence is zero.
    lower, upper = limit(math.atan2, 0), limit(math.atan2, 1)
    return ContrastLimits(
        (limit(operator.sub, 0), limit(operator.sub, 1)),
        (math.tan(lower), math.tan(upper) if upper < math.pi / 2 else np.inf),
    )


def reaching_own_limits(
    found: ContrastLimits, first: Estimate, second: Estimate, method: PrevalenceMethod
) -> ContrastLimits:
    """Widened, for a group at 0 or 1, to hold its own limits against the other's estimate.

    The likelihood ratio is too sure there: 0 of 50 would differ from 4%, though its exact limit is
    7%. Two groups without positives cannot be found to differ, and keep the profile limits.
    """
    pairs = []
    if first.estimate in (0, 1):
        pairs += [(limit, second.estimate) for limit in (first.lower, first.upper)]
    if second.estimate in (0, 1):
        pairs += [(first.estimate, limit) for limit in (second.lower, second.upper)]
    if not pairs or not first.estimate + second.estimate > 0:
        return found
    one, other = np.transpose(pairs)
    with np.errstate(divide="ignore", invalid="ignore"):
        differences, ratios = [*found.difference, *one - other], [*found.ratio, *one / other]
    if method.interval in SCORE_INTERVALS:
        differences = [*found.difference]
    limits = [(min(values), max(values)) for values in (differences, ratios)]
    if np.allclose(limits, [found.difference, found.ratio], atol=0):
        return found
    return ContrastLimits(limits[0], limits[1], f"{found.method}, widened to a group's own limit")


def mover_contrast(first: Estimate, second: Estimate) -> ContrastLimits:
    """From the groups' own limits: the method of variance estimates recovery (Zou and Donner)."""

    def least_difference(one: Estimate, other: Estimate) -> float:
        margin = math.hypot(one.estimate - one.lower, other.upper - other.estimate)
        return one.estimate - other.estimate - margin

    def least_ratio(one: Estimate, other: Estimate) -> float:
        """The ratio at which the same lower limit, for one - ratio * other, is zero."""
        own, product = one.lower * (2 * one.estimate - one.lower), one.estimate * other.estimate
        square = product**2 - own * other.upper * (2 * other.estimate - other.upper)
        return 0.0 if own <= 0 else own / (product + math.sqrt(max(square, 0)))

    inverse = least_ratio(second, first)
    return ContrastLimits(
        (least_difference(first, second), -least_difference(second, first)),
        (least_ratio(first, second), 1 / inverse if inverse else np.inf),
        INTERVALS["mover"],
    )


def _score_difference(first: TestedOnce, second: TestedOnce, level: float, *, skew: bool) -> Limits:
    """Biggerstaff's score interval, which PooledInfRate gives, with its correction for skewness."""
    critical = critical_value(level)
    one, other = (prevalence_at(curve.scan().estimate) for curve in (first, second))

    def limit(way: int) -> float:
        def excess(difference: float) -> float:
            score, skewness = _difference_score(first, second, difference)
            return -way * (score - skew * skewness * (critical**2 - 1) / 6) - critical

        inside, room = one - other, 1 - 1e-9 - way * (one - other)
        for outside in inside + way * room * 2.0 ** np.arange(-24, 1):
            if excess(outside) > 0 >= excess(inside):
                return root_between(excess, inside, outside)
            inside = outside
        return way

    return limit(-1), limit(1)


def _difference_score(first: TestedOnce, second: TestedOnce, difference: float) -> Limits:
    """The standardised efficient score and its skewness, at the best fit with this difference."""

    def slope(risk: float) -> float:
        return first.risk_slope(risk + difference) + second.risk_slope(risk)

    low, high = max(0, -difference) + _EDGE, min(1, 1 - difference) - _EDGE
    risk = low if slope(low) <= 0 else high if slope(high) >= 0 else root_between(slope, low, high)
    log_hazards = np.log(-np.log1p([-risk - difference, -risk]))
    pairs = list(zip((first, second), log_hazards, strict=True))
    scores, skewness = np.transpose([curve.standardised(at) for curve, at in pairs])
    errors = scipy.special.softmax([curve.log_standard_error(at) for curve, at in pairs]) * [1, -1]
    weights = errors / np.linalg.norm(errors)
    return float(weights @ scores), float(weights**3 @ skewness)
