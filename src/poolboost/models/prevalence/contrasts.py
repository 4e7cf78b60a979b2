"""Intervals for the difference and the ratio of two prevalences."""

import math
import operator
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special
from scipy.optimize import minimize_scalar

from poolboost.arrays import Floats
from poolboost.inference.clusters import critical_value
from poolboost.inference.limits import ProfileLimits
from poolboost.inference.one_parameter import Scan, root_between
from poolboost.inference.targets import Smooth, Target
from poolboost.models.prevalence.curves import TestedOnce, prevalence_at
from poolboost.models.prevalence.estimate import INTERVALS, ContrastLimits, Estimate, Limits

NO_RISK = 1e-9
"""A fitted risk below this is on its way to zero."""
_EDGE = 1e-12
_BOUNDLESS = -math.log(NO_RISK)
_SPLITS = np.linspace(0, np.pi / 2, 9)


def profile_contrast(
    limits: ProfileLimits, first: Smooth, second: Smooth, critical: Callable[[Floats], float]
) -> ContrastLimits:
    """``first`` and ``second`` give the prevalences, and ``critical`` takes a gradient."""

    def difference(parameters: Floats) -> tuple[float, Floats]:
        (one, its_slope), (other, slope) = first(parameters), second(parameters)
        return one - other, its_slope - slope

    def log_ratio(parameters: Floats) -> tuple[float, Floats]:
        (one, its_slope), (other, slope) = first(parameters), second(parameters)
        one, other = one + 1e-300, other + 1e-300
        return math.log(one) - math.log(other), its_slope / one - slope / other

    best = limits.peaks[0].parameters
    rising, cut = Target(log_ratio), critical(log_ratio(best)[1])
    risks = first(best)[0], second(best)[0]
    ends = [
        np.inf if risk < NO_RISK else limits.upper(target, cut, _BOUNDLESS)
        for risk, target in zip(risks, (rising.negated(), rising), strict=True)
    ]
    lower, upper = (end if end < _BOUNDLESS else np.inf for end in ends)
    return ContrastLimits(
        limits.interval(difference, critical(difference(best)[1]), (-1, 1)),
        (float(np.exp(-lower)), float(np.exp(upper))),
        INTERVALS["profile"],
    )


def independent_contrast(first: Scan, second: Scan, level: float) -> ContrastLimits:
    """The profile limits for groups that share nothing, which hold at 0 and 1 too.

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
        refined = minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-4}).fun
        return (1 - 2 * side) * min(loss(_SPLITS[best]), float(refined))

    # The angle whose tangent is the ratio stays finite where the second prevalence is zero.
    lower, upper = limit(math.atan2, 0), limit(math.atan2, 1)
    return ContrastLimits(
        (limit(operator.sub, 0), limit(operator.sub, 1)),
        (math.tan(lower), math.tan(upper) if upper < math.pi / 2 else np.inf),
        INTERVALS["profile"],
    )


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


def score_difference(first: TestedOnce, second: TestedOnce, level: float, *, skew: bool) -> Limits:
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
    errors = special.softmax([curve.log_standard_error(at) for curve, at in pairs]) * [1, -1]
    weights = errors / np.linalg.norm(errors)
    return float(weights @ scores), float(weights**3 @ skewness)
