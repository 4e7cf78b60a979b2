"""Profile-likelihood limits of any smooth function of a fit's parameters.

They hold on a boundary and under separation too. A quick method is tried where it can be trusted,
and a search that brackets the limit serves everywhere else.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.errors import ConvergenceError
from poolboost.inference.curvature import information_of
from poolboost.inference.flatness import Flatness, has_part
from poolboost.inference.newton import Point, Surface, climb, complement
from poolboost.inference.objective import Fit, Objective, RowPoint
from poolboost.inference.one_parameter import root_between
from poolboost.inference.quick_limits import Smooth, Target, floored_inverse, quick_limit
from poolboost.inference.search import TIE, drawn_in, is_concave, on_a_tail

_PRECISION = 1e-7
_MAX_DOUBLINGS = 16
_MAX_REFINEMENTS = 160
# A slope this steep along a tail shows that its rows have begun to matter.
_OFF_THE_TAIL = 1e-3


@dataclass(frozen=True)
class _Trial:
    """The best fit with the target held at ``position``; ``root`` is that of its deviance."""

    position: float
    peak: Fit
    root: float


class Profiler:
    """Finds where the likelihood, maximised over everything else, has fallen by a given amount.

    ``peaks`` are the maxima found, highest first, and with ``one_peak`` no other could matter.
    Where the values that are not rejected form several stretches, the limits enclose all found.
    One instance shares its factorisation of the information among all its limits.
    """

    def __init__(
        self, objective: Objective, peaks: Sequence[Fit], flat: Flatness, *, one_peak: bool
    ) -> None:
        self.objective, self._peaks, self._flat, self._one_peak = objective, peaks, flat, one_peak
        self._top, self.regular = peaks[0], one_peak and not flat.directions.size

    def interval(
        self,
        quantity: Floats | Smooth,
        critical: float,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> tuple[float, float]:
        """The limits of a contrast, or of a function that gives its value and gradient.

        ``critical`` is the root of the deviance there, such as 1.96. ``bounds`` are the least and
        greatest values that the quantity can take.
        """
        lower = -self.upper(Target(quantity, -1), critical, -bounds[0])
        return lower + 0.0, self.upper(Target(quantity, 1), critical, bounds[1])

    def upper(self, target: Target, critical: float, edge: float = np.inf) -> float:
        """The largest value of the target, up to ``edge``, that is not rejected."""
        quick = self._may_be_quick(target, critical)
        found = self._quick(target, critical, edge) if quick else None
        return self._bracketed(target, critical, edge) if found is None else min(found, edge)

    def _may_be_quick(self, target: Target, critical: float) -> bool:
        """With many levels the search would take minutes, so there it is only the fallback."""
        if self._one_peak:
            return not has_part(target.at(self._top.parameters)[1][None], self._flat.ridges)[0]
        if self.objective.sparse_form is None or not target.linear or self._flat.ridges.size:
            return False
        gaps = (self._top.value - peak.value for peak in self._peaks)
        rivals = any(10 * TIE < gap < critical**2 / 2 for gap in gaps)
        return not rivals and self._tail_levels.max() == self._flat.tails.shape[1]

    def _quick(self, target: Target, critical: float, edge: float) -> float | None:
        """With only the target's own tail drawn in. None if that fails, or crosses a boundary."""
        objective, top, tails = self.objective, self._top, self._flat.tails
        if not np.allclose(objective.folded(top.parameters), top.parameters, rtol=0, atol=1e-6):
            return None
        start, spread, floor = top.point, self.covariance, top.value - critical**2 / 2
        slope, way = target.at(top.parameters)[1], np.zeros(objective.size)
        if has_part(slope[None], tails)[0]:
            way, tails = tails @ (slope @ tails), tails @ complement((slope @ tails)[:, None])
            way /= np.abs(objective.shifts(way)).max()
            start = self._back_along(way, floor)
            # On a tail the likelihood falls exponentially, so its curvature is its fall.
            spread = spread + np.outer(way, way) * 2 / critical**2
        if (nudged := objective.off_boundaries(start.parameters)) is not None:
            start = objective.at(nudged)
        if (found := quick_limit(objective, target, start, spread, floor, edge)) is None:
            return None
        limit, end = found
        if not self.regular and limit < np.inf and self._may_return(end, tails, way):
            return None
        reached = target.at(end.parameters)[0]
        folded = target.at(objective.folded(end.parameters))[0]
        return limit if abs(folded - reached) < 1e-9 else None

    def _back_along(self, way: Floats, floor: float) -> RowPoint:
        """Roughly where rows that leave their tail bring the likelihood down to ``floor``."""
        objective, top = self.objective, self._top.point

        def excess(distance: float) -> float:
            return max(objective.at(top.parameters + distance * way).value - floor, -9)

        furthest = np.abs(top.score[np.abs(objective.shifts(way)) > 0.5]).max() + 3
        return objective.at(top.parameters + root_between(excess, 0, furthest, 0.1) * way)

    def _may_return(self, end: RowPoint, held: Floats, way: Floats) -> bool:
        """Whether rows on a tail might fit better off it, though no slope leads them back."""
        top, link = self._top.point, self.objective.link
        if not self._one_peak and (on_a_tail(link, end.score) > on_a_tail(link, top.score)).any():
            return True
        levels = self._tail_levels * (np.abs(self.objective.shifts(way)) < 1e-6)
        before, after = (np.bincount(levels, at.residual)[1:] for at in (top, end))
        return bool((before * after < 0).any() or (abs(end.gradient @ held) > _OFF_THE_TAIL).any())

    @cached_property
    def _tail_levels(self) -> Ints:
        """A code from 1 for each set of rows that the tails move together, and 0 for the others."""
        tails = self._flat.tails
        moves = self.objective.shifts(tails @ np.random.default_rng(0).normal(size=tails.shape[1]))
        return np.unique(np.append(0, np.abs(moves).round(6)), return_inverse=True)[1][1:]

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information, kept finite, and zero along the tails."""
        rest = complement(self._flat.tails)
        return rest @ floored_inverse(rest.T @ self._top.information @ rest, 1e-3) @ rest.T

    @cached_property
    def _anchor(self) -> tuple[Fit, Floats]:
        """A moderate fit and its covariance, since no slope leads back from far out on a tail."""
        if self.regular:
            return self._top, self.covariance
        objective = copy.copy(self.objective)
        start = drawn_in(objective, self._top)
        start = objective.folded(self._top.parameters) if start is None else start
        if objective.penalty is None:
            objective.penalty, objective.penalty_centre = 0.3 * np.eye(objective.size), start
        peak = climb(objective, start)
        return peak, floored_inverse(peak.information, 0.1)

    def _bracketed(self, target: Target, critical: float, edge: float) -> float:
        """Step outward until the target is rejected, and then close in.

        The profile is followed from one start at a time, which can only miss a higher fit. So the
        limit is checked from the other starts, and they all stay in use if one does better.
        """
        folded, (anchor, spread) = self.objective.folded, self._anchor
        trials = (self._trial(target.at(folded(peak.parameters))[0], peak) for peak in self._peaks)
        inside = max((t for t in trials if t.root <= critical), key=lambda trial: trial.position)
        anchored, slope = target.at(folded(anchor.parameters))
        lean = spread @ slope
        unit = float(np.sqrt(slope @ lean))
        if not unit > 0:
            return inside.position
        if target.lever is not None and target.way * slope @ target.lever > 0:
            lean = target.way * target.lever
        step = unit * critical
        outside: _Trial | None = None
        doublings, every_start = 0, False
        for _ in range(_MAX_REFINEMENTS):
            if outside is None:
                if inside.position >= edge or doublings > _MAX_DOUBLINGS:
                    return edge
                position = min(max(inside.position + step, anchored), edge)
                step, doublings = 2 * step, doublings + 1
            held = _Held(self.objective, target, position, lean)
            trial = self._best(held, inside, outside, every_start=every_start)
            if abs(trial.root - critical) < _PRECISION:
                if self.regular or every_start:
                    return trial.position
                trial = self._best(held, trial, None, every_start=True)
                if trial.root > critical - 1e-4:
                    return trial.position
                outside, step, every_start = None, unit, True
            if trial.root > critical:
                outside = trial
            else:
                if outside is None and doublings > 6 and abs(trial.root - inside.root) < _PRECISION:
                    return edge
                if edge == np.inf and self._runs_away(trial.peak.parameters):
                    return edge
                inside = trial
            if outside is not None and outside.position - inside.position < _PRECISION * unit:
                # A profile is continuous, so a jump means that the outer fit missed its maximum.
                held = _Held(self.objective, target, outside.position, lean)
                again = self._best(held, inside, None, every_start=True)
                if again.root > critical - 1e-4:
                    return outside.position
                inside, outside, step, every_start = again, None, unit, True
            if outside is not None:
                position = _next_position(target, critical, trial, inside, outside)
        raise ConvergenceError("A profile-likelihood limit was not found. Simplify the model.")

    def _runs_away(self, parameters: Floats) -> bool:
        """Whether a fit stands for one at infinity."""
        return False

    def _trial(self, position: float, peak: Fit) -> _Trial:
        return _Trial(position, peak, float(np.sqrt(2 * max(self._top.value - peak.value, 0))))

    def _best(
        self, held: "_Held", inside: _Trial, outside: _Trial | None, *, every_start: bool
    ) -> _Trial:
        """Maximise with the target held fixed, from the fits on either side."""
        sides = [inside] if outside is None or outside.root == np.inf else [inside, outside]
        nearest = min(sides, key=lambda side: abs(side.position - held.position)).peak
        if self.regular:
            first, *others = [held.restored(self.objective.folded(nearest.parameters))]
        else:
            first, *others = self._starts(held, inside, outside)
        free = complement(held.target.at(first)[1][:, None])
        guess = nearest.information if held.target.linear and not every_start else None
        surface = held.surface
        best = climb(surface, first, free=free, curvature=guess, confirm=every_start)
        if every_start and others and not (best.converged and is_concave(self.objective)):
            for start in others:
                with suppress(ConvergenceError):
                    other = climb(surface, start, free=free, known=best)
                    best = other if other.value > best.value else best
        if isinstance(best.point, _HeldPoint):
            best = replace(best, point=replace(best.point.unrestricted, value=best.value))
        return self._trial(held.position, best)

    def _starts(self, held: "_Held", inside: _Trial, outside: _Trial | None) -> list[Floats]:
        """Where to climb from if some risks may have gone to 0 or 1, the most promising first."""
        objective, position = self.objective, held.position
        fits = [inside.peak] if outside is None else [inside.peak, outside.peak]
        if outside is None or outside.position - inside.position > 0.02 * abs(position):
            fits.append(self._anchor[0])
        starts = [held.restored(objective.folded(fit.parameters)) for fit in fits]
        # Stretching all the coefficients keeps a separating boundary where it is.
        stretched = objective.folded(inside.peak.parameters)
        value, slope = held.target.at(stretched)
        of_coefficients = held.target.linear and not slope[objective.width :].any()
        if of_coefficients and inside.position * position > 0 and position != inside.position:
            stretched[: objective.width] *= position / value
            starts.append(stretched)
        return sorted(starts, key=lambda start: -held.surface.at(start).value)


def _next_position(
    target: Target, critical: float, latest: _Trial, inside: _Trial, outside: _Trial
) -> float:
    """A Newton step on the root of the deviance, which is nearly straight, or else bisection."""
    if 0 < latest.root < np.inf:
        slope = target.at(latest.peak.parameters)[1]
        if (fall := -float(slope @ latest.peak.point.gradient)) > 0:
            run = (critical - latest.root) * latest.root * float(slope @ slope) / fall
            if inside.position < latest.position + run < outside.position:
                return latest.position + run
    return (inside.position + outside.position) / 2


@dataclass(frozen=True)
class _HeldPoint(Point):
    unrestricted: RowPoint


class _Held(Surface[_HeldPoint]):
    """An objective whose parameters first move along ``way`` until the target is in position."""

    def __init__(self, objective: Objective, target: Target, position: float, way: Floats) -> None:
        self._objective, self.target, self.position = objective, target, position
        self._way = way / np.abs(way).max()
        self.blocks, self.n_terms = objective.blocks, objective.n_terms

    @property
    def surface(self) -> Surface[Any]:
        """What to climb, across the target's slope. A contrast then stays in position by itself."""
        return self._objective if self.target.linear else self

    def restored(self, parameters: Floats) -> Floats:
        """The parameters so moved, or as they were if no move would do."""
        way, (value, slope) = self._way, self.target.at(parameters)
        if self.target.linear:
            return np.asarray(parameters + way * (self.position - value) / (slope @ way))

        def excess(distance: float) -> float:
            return self.target.at(parameters + distance * way)[0] - self.position

        near, sign = 0.0, np.sign(value - self.position)
        for far in -sign * 4.0 ** np.arange(-3, 6):
            if excess(far) * sign <= 0:
                return np.asarray(parameters + root_between(excess, near, far) * way)
            near = far
        return parameters

    def at(self, parameters: Floats) -> _HeldPoint:
        point = self._objective.at(self.restored(parameters))
        value, slope = self.target.at(point.parameters)
        rise = float(self._way @ slope)
        if not abs(value - self.position) < 1e-9 * rise:
            return _HeldPoint(point.parameters, -np.inf, point.gradient, point)
        gradient = point.gradient - slope * (self._way @ point.gradient) / rise
        return _HeldPoint(point.parameters, point.value, gradient, point)

    def information(self, point: _HeldPoint) -> Floats:
        """That of the Lagrangian, along the directions that keep the target in position."""
        information = self._objective.information(point.unrestricted)
        slope = self.target.at(point.parameters)[1]
        rise = self._way @ slope
        bend = information_of(lambda parameters: self.target.at(parameters)[1], point.parameters)
        lagrangian = information - bend * (self._way @ point.unrestricted.gradient) / rise
        keeping = np.eye(self.size) - np.outer(self._way, slope) / rise
        return np.asarray(keeping.T @ lagrangian @ keeping)

    def reach(self, point: _HeldPoint, step: Floats) -> float:
        slope = self.target.at(point.parameters)[1]
        kept = step - self._way * (slope @ step) / (slope @ self._way)
        return self._objective.reach(point.unrestricted, kept)
