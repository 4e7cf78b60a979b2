"""The estimate and interval for a group that shares no pool and no unknown with another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.clusters import Sandwich, critical_value
from poolboost.models.prevalence.curves import Curve, TestedOnce, prevalence_at

# These log-hazards stand for a prevalence of 0 and of 1.
_LOWEST, _HIGHEST = -60.0, np.log(40.0)
# A pool's chance of being positive goes from 10% to 90% over three units of log-hazard.
_SPACING = 0.25
_TIE = 1e-10
_NUDGE = 1e-4


@dataclass(frozen=True)
class Estimate:
    estimate: float
    lower: float
    upper: float
    interval: str
    clustering: str = ""


def exact_critical_value(log_chance_at_boundary: float, level: float) -> float:
    """The root of the deviance at which results that all agree have the chance (1 - level) / 2.

    It is small, or zero, where an imperfect assay makes such agreement unlikely at any prevalence.
    """
    return float(np.sqrt(2 * max(log_chance_at_boundary - np.log((1 - level) / 2), 0)))


def estimate_one(
    curve: Curve,
    *,
    unanimous: bool,
    clustered: bool,
    estimator: str,
    interval: str | None,
    level: float,
) -> Estimate:
    """``unanimous`` says that all the tests gave one result."""
    grid, values, best = _survey(curve)
    interior = 0 < best < len(grid) - 1
    critical, clustering = critical_value(level), ""
    if clustered:
        sandwich = _sandwich(curve, grid[best]) if interior else None
        clustering = "clustering not measurable" if sandwich is None else "cluster-robust"
        if sandwich is not None:
            critical = sandwich.critical_value(np.ones(1), level)

    point, limits = grid[best], None
    if isinstance(curve, TestedOnce):
        if estimator == "firth":
            point = _crossing(curve.firth_score, grid[best::-1])
        if interval == "wald" and interior:
            limits = _wald(curve, grid[best], critical)
        elif interval in ("score", "skew-score"):
            # With no positive pool the correction, a series in 1 / sqrt(positives), has no basis.
            interval = interval if curve.positives.any() else "score"
            limits = _score(curve, grid, best, critical, skew=interval == "skew-score")
    if limits is None:
        exact = exact_critical_value(values[best], level) if unanimous and interval != "lr" else 0
        interval = "exact" if exact > critical else "lr"
        limits = _likelihood_ratio(
            curve, grid, values, values[best] - max(exact, critical) ** 2 / 2
        )
    return Estimate(_prevalence(point), *limits, str(interval), clustering)


def _prevalence(log_hazard: float) -> float:
    return 0.0 if log_hazard <= _LOWEST else prevalence_at(log_hazard)


def _root(function: Callable[[float], float | Floats], one: float, other: float) -> float:
    ends = float(function(one)), float(function(other))
    # Rounding can move a root that lies on a point of the grid to just outside its bracket.
    if np.sign(ends[0]) == np.sign(ends[1]):
        return one if abs(ends[0]) < abs(ends[1]) else other
    return float(brentq(function, one, other, xtol=1e-13, rtol=1e-14))


def _survey(curve: Curve) -> tuple[Floats, Floats, int]:
    """A grid that holds every local maximum, the values on it, and the position of the highest."""
    start = np.log(0.01 / curve.specimens)
    rare = [_LOWEST, start - 16, start - 8, start - 4, start - 2]
    grid = np.concatenate([rare, np.arange(start, _HIGHEST, _SPACING), [_HIGHEST]])
    values, slopes = curve.on(grid)
    grid, slopes, values = (each[~np.isnan(values)] for each in (grid, slopes, values))
    if not len(grid):
        raise ConvergenceError("The likelihood of these tests could not be computed.")
    turns = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
    peaks = [_root(lambda at: curve.at(at)[1], grid[turn], grid[turn + 1]) for turn in turns]
    grid = np.insert(grid, turns + 1, peaks)
    values = np.insert(values, turns + 1, [curve.at(peak)[0] for peak in peaks])
    inner = turns + 1 + np.arange(len(turns))
    candidates = np.array([0, len(grid) - 1, *inner])
    highest = values[candidates].max()
    best = candidates[np.argmax(values[candidates] >= highest - _TIE * (1 + abs(highest) / 1e3))]
    return grid, values, int(best)


def _likelihood_ratio(
    curve: Curve, grid: Floats, values: Floats, least: float
) -> tuple[float, float]:
    """The smallest interval that holds every prevalence whose log-likelihood reaches ``least``."""
    inside = np.flatnonzero(values >= least)

    def limit(last: int, beyond: int) -> float:
        if not 0 <= beyond < len(grid):
            return float(beyond > 0)
        return _prevalence(_root(lambda at: curve.at(at)[0] - least, grid[last], grid[beyond]))

    return limit(inside[0], inside[0] - 1), limit(inside[-1], inside[-1] + 1)


def _crossing(function: Callable[[Floats | float], Floats], path: Floats) -> float:
    """Where a function first rises through zero along a path, or else the end that it favours."""
    values = function(path)
    rises = np.flatnonzero((values[:-1] <= 0) & (values[1:] > 0))
    if not len(rises):
        return float(path[0] if values[0] > 0 else path[-1])
    return _root(function, path[rises[0]], path[rises[0] + 1])


def _score(
    curve: TestedOnce, grid: Floats, best: int, critical: float, *, skew: bool
) -> tuple[float, float] | None:
    """The score interval, or None where the score rejects even the estimate."""

    def statistic(at: Floats | float) -> Floats:
        score, skewness = curve.standardised(at)
        return score - skewness * (critical**2 - 1) / 6 if skew else score

    lower = _crossing(lambda at: statistic(at) - critical, grid[best::-1])
    upper = _crossing(lambda at: -statistic(at) - critical, grid[best:])
    if (lower == grid[best] and best > 0) or (upper == grid[best] and best < len(grid) - 1):
        return None
    return _prevalence(lower), _prevalence(upper)


def _wald(curve: TestedOnce, log_hazard: float, critical: float) -> tuple[float, float]:
    information = np.logaddexp.reduce(curve.log_information(log_hazard))
    margin = critical * float(np.exp(log_hazard - np.exp(log_hazard) - information / 2))
    estimate = prevalence_at(log_hazard)
    return max(estimate - margin, 0.0), min(estimate + margin, 1.0)


def _sandwich(curve: Curve, log_hazard: float) -> Sandwich | None:
    slopes = curve.cluster_slopes(log_hazard)
    below, above = (curve.cluster_slopes(log_hazard + way * _NUDGE) for way in (-1, 1))
    information = (below - above) / (2 * _NUDGE)
    if len(slopes) < 2 or not information.sum() > 0:
        return None
    root = np.array([[information.sum() ** -0.5]])
    return Sandwich.corrected(root, slopes[:, None], information[:, None, None])
