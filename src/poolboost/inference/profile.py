"""Profile-likelihood limits, which hold on a boundary and under separation too."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.accuracy import RIGHT_ANGLE
from poolboost.inference.flatness import complement
from poolboost.inference.newton import Peak, climb
from poolboost.inference.search import drawn_in, is_concave, is_well_determined
from poolboost.inference.solution import Solution

_PRECISION = 1e-7
_MAX_DOUBLINGS = 16
_MAX_REFINEMENTS = 160


@dataclass(frozen=True)
class _Trial:
    """The best fit with the contrast held at ``position``; ``root`` is that of its deviance."""

    position: float
    peak: Peak
    root: float


class Profiler:
    """Finds where the likelihood, maximised over everything else, has fallen by a given amount.

    Where the values that are not rejected form several stretches, the limits enclose all found.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._objective = objective = solution.objective
        self._regular = not solution.flat.directions.size and (
            is_concave(objective) or is_well_determined(objective, solution.peak)
        )

    def coefficient(self, which: int, critical: float) -> tuple[float, float]:
        estimate, contrast = self._solution.estimates[which], self._solution.contrasts[which]
        lower = -np.inf if estimate == -np.inf else -self._limit(-contrast, critical)
        return lower, np.inf if estimate == np.inf else self._limit(contrast, critical)

    def accuracy(self, which: int, level: float) -> tuple[float, float, float]:
        """The estimate and limits of one unknown sensitivity or specificity."""
        unknown = self._objective.evidence.unknowns[which]
        position = self._objective.width + which
        contrast = self._solution.contrasts[position]
        critical = self._solution.critical_value(position, level)
        angles = (
            self._solution.peak.parameters[position],
            self._limit(contrast, critical, edge=RIGHT_ANGLE),
            self._limit(-contrast, critical, edge=0.0),
        )
        estimate, lower, upper = map(unknown.value, angles)
        return estimate, lower, upper

    @cached_property
    def _anchor(self) -> Peak:
        """A moderate fit to start from, since no slope leads back from far out on a tail."""
        if self._regular:
            return self._solution.peak
        objective, peak = copy.copy(self._objective), self._solution.peak
        start = drawn_in(objective, peak)
        start = self._folded(peak.parameters) if start is None else start
        weak = 0.3 * np.eye(objective.size)
        if objective.penalty is None:
            objective.penalty, objective.penalty_centre = weak, start
        return climb(objective, start)

    @cached_property
    def _spread(self) -> Floats:
        values, axes = np.linalg.eigh(self._anchor.information)
        return np.asarray(axes / np.maximum(values, 0 if self._regular else 0.1) @ axes.T)

    def _folded(self, parameters: Floats) -> Floats:
        """The same model with every angle between zero and a right angle."""
        width = self._objective.width
        return np.append(parameters[:width], np.arcsin(np.abs(np.sin(parameters[width:]))))

    def _limit(self, contrast: Floats, critical: float, edge: float = np.inf) -> float:
        """The largest value of the contrast that is not rejected.

        The profile is followed from one start at a time, which can only miss a higher fit. So the
        limit is checked from the other starts, and they all stay in use if one does better.
        """
        top = self._solution.peak.value
        inside = max(
            (
                _Trial(float(contrast @ self._folded(peak.parameters)), peak, root)
                for peak in self._solution.peaks
                if (root := _root(top, peak.value)) < critical
            ),
            key=lambda trial: trial.position,
        )
        unit = float(np.sqrt(contrast @ self._spread @ contrast))
        anchored = float(contrast @ self._folded(self._anchor.parameters))
        step = unit * critical
        outside: _Trial | None = None
        doublings, every_start = 0, False
        for _ in range(_MAX_REFINEMENTS):
            if outside is None:
                if inside.position >= edge or doublings > _MAX_DOUBLINGS:
                    return edge
                position = min(max(inside.position + step, anchored), edge)
                step, doublings = 2 * step, doublings + 1
            trial = self._held(contrast, position, inside, outside, every_start=every_start)
            if abs(trial.root - critical) < _PRECISION:
                if self._regular or every_start:
                    return trial.position
                trial = self._held(contrast, position, trial, None, every_start=True)
                if trial.root > critical - 1e-4:
                    return trial.position
                outside, step, every_start = None, unit, True
            if trial.root > critical:
                outside = trial
            else:
                if outside is None and doublings > 6 and abs(trial.root - inside.root) < _PRECISION:
                    return edge
                inside = trial
            if outside is not None and outside.position - inside.position < _PRECISION * unit:
                # A profile is continuous, so a jump means that the outer fit missed its maximum.
                again = self._held(contrast, outside.position, inside, None, every_start=True)
                if again.root > critical - 1e-4:
                    return outside.position
                inside, outside, step, every_start = again, None, unit, True
            if outside is not None:
                position = _next_position(contrast, critical, trial, inside, outside)
        raise ConvergenceError("A profile-likelihood limit was not found. Simplify the model.")

    def _held(
        self,
        contrast: Floats,
        position: float,
        inside: _Trial,
        outside: _Trial | None,
        *,
        every_start: bool,
    ) -> _Trial:
        """Maximise with the contrast held fixed, from the fits on either side."""
        lean = self._spread @ contrast
        free = complement(contrast[:, None] / np.linalg.norm(contrast))
        sides = [inside] if outside is None else [inside, outside]
        nearest = min(sides, key=lambda side: abs(side.position - position))
        width = self._objective.width

        def moved(parameters: Floats, way: Floats = lean) -> Floats:
            parameters = self._folded(parameters)
            return np.asarray(
                parameters + way * (position - contrast @ parameters) / (contrast @ way)
            )

        starts = [moved(side.peak.parameters) for side in ([nearest] if self._regular else sides)]
        if not self._regular:
            if outside is None or outside.position - inside.position > 0.02 * abs(position):
                starts.append(moved(self._anchor.parameters))
            # Stretching all the coefficients keeps a separating boundary where it is.
            if (
                not contrast[width:].any()
                and inside.position * position > 0
                and position != inside.position
            ):
                slopes = inside.peak.parameters * (np.arange(len(contrast)) < width)
                starts.append(moved(inside.peak.parameters, slopes))
            starts.sort(key=lambda start: -self._objective.at(start).value)
        if every_start:
            best = self._highest(starts, free)
        else:
            guess = nearest.peak.information
            best = climb(self._objective, starts[0], free=free, curvature=guess, confirm=False)
        return _Trial(position, best, _root(self._solution.peak.value, best.value))

    def _highest(self, starts: list[Floats], free: Floats) -> Peak:
        best = climb(self._objective, starts[0], free=free)
        if best.converged and is_concave(self._objective):
            return best
        for start in starts[1:]:
            with suppress(ConvergenceError):
                other = climb(self._objective, start, free=free, known=best)
                best = other if other.value > best.value else best
        return best


def _root(top: float, value: float) -> float:
    return float(np.sqrt(2 * max(top - value, 0)))


def _next_position(
    contrast: Floats, critical: float, latest: _Trial, inside: _Trial, outside: _Trial
) -> float:
    """A Newton step on the root of the deviance, which is nearly straight, or else bisection."""
    fall = -float(contrast @ latest.peak.point.gradient / (contrast @ contrast))
    if fall > 0 and 0 < latest.root < np.inf:
        position = latest.position + (critical - latest.root) * latest.root / fall
        if inside.position < position < outside.position:
            return position
    return (inside.position + outside.position) / 2
