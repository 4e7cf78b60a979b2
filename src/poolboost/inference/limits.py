"""Profile-likelihood limits for any smooth function of a surface's parameters."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.direct_limit import direct_limit
from poolboost.inference.newton import Peak, climb, complement
from poolboost.inference.surface import Surface
from poolboost.inference.targets import Held, Smooth, Target

_PRECISION = 1e-7
_MAX_DOUBLINGS = 16
_MAX_REFINEMENTS = 160


@dataclass(frozen=True)
class Trial:
    """The best fit with the target held at ``position``; ``root`` is that of its deviance."""

    position: float
    peak: Peak[Any]
    root: float


class ProfileLimits:
    """Finds where the likelihood, maximised over everything else, has fallen by a given amount.

    ``peaks`` are the maxima found, highest first. A ``regular`` surface has no other that could
    matter. Where the values that are not rejected form several stretches, the limits enclose all
    found. One instance shares its factorisation of the information among all its limits.
    """

    def __init__(
        self, surface: Surface[Any], peaks: Sequence[Peak[Any]], *, regular: bool = True
    ) -> None:
        self.surface, self.peaks, self.regular = surface, peaks, regular

    def interval(
        self,
        target: Floats | Smooth,
        critical: float,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> tuple[float, float]:
        """The limits of a contrast, or of a function that gives its value and gradient.

        ``critical`` is the root of the deviance there, such as 1.96. ``bounds`` are the least and
        greatest values that the target can take.
        """
        rising = Target.of(target)
        lower = -self.upper(rising.negated(), critical, -bounds[0])
        return lower + 0.0, self.upper(rising, critical, bounds[1])

    def upper(self, target: Target, critical: float, edge: float = np.inf) -> float:
        """The largest value of the target that is not rejected."""
        if self.regular and (found := self._direct(target, critical)) is not None:
            return min(found, edge)
        return self._bracketed(target, critical, edge)

    @cached_property
    def anchor(self) -> Peak[Any]:
        """A moderate fit to start from."""
        return self.peaks[0]

    @cached_property
    def spread(self) -> Floats:
        """The inverse of the anchor's information, kept finite."""
        values, axes = np.linalg.eigh(self.anchor.information)
        least = 1e-3 if self.regular else 0.1
        return np.asarray(axes / np.maximum(values, least) @ axes.T)

    def _direct(self, target: Target, critical: float) -> float | None:
        """None if the quick method fails, or if it crosses a boundary."""
        surface, top = self.surface, self.peaks[0]
        if not np.allclose(surface.folded(top.parameters), top.parameters, rtol=0, atol=1e-6):
            return None
        found = direct_limit(surface, target, top.point, self.spread, top.value - critical**2 / 2)
        if found is None:
            return None
        end = found[1].parameters
        return (
            found[0] if abs(target.at(surface.folded(end))[0] - target.at(end)[0]) < 1e-9 else None
        )

    def _bracketed(self, target: Target, critical: float, edge: float) -> float:
        """Step outward until the target is rejected, and then close in.

        The profile is followed from one start at a time, which can only miss a higher fit. So the
        limit is checked from the other starts, and they all stay in use if one does better.
        """
        folded, top = self.surface.folded, self.peaks[0].value
        inside = max(
            (
                Trial(target.at(folded(peak.parameters))[0], peak, root)
                for peak in self.peaks
                if (root := _root(top, peak.value)) <= critical
            ),
            key=lambda trial: trial.position,
        )
        anchored, slope = target.at(folded(self.anchor.parameters))
        lean = self.spread @ slope
        unit = float(np.sqrt(slope @ lean))
        if not unit > 0:
            return inside.position
        step = unit * critical
        outside: Trial | None = None
        doublings, every_start = 0, False
        for _ in range(_MAX_REFINEMENTS):
            if outside is None:
                if inside.position >= edge or doublings > _MAX_DOUBLINGS:
                    return edge
                position = min(max(inside.position + step, anchored), edge)
                step, doublings = 2 * step, doublings + 1
            held = Held(self.surface, target, position, lean)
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
                inside = trial
            if outside is not None and outside.position - inside.position < _PRECISION * unit:
                # A profile is continuous, so a jump means that the outer fit missed its maximum.
                held = Held(self.surface, target, outside.position, lean)
                again = self._best(held, inside, None, every_start=True)
                if again.root > critical - 1e-4:
                    return outside.position
                inside, outside, step, every_start = again, None, unit, True
            if outside is not None:
                position = _next_position(target, critical, trial, inside, outside)
        raise ConvergenceError("A profile-likelihood limit was not found. Simplify the model.")

    def starts(self, held: Held, inside: Trial, outside: Trial | None) -> list[Floats]:
        """Where to climb from, the most promising first."""
        return [held.restored(self.surface.folded(_nearest(held, inside, outside).parameters))]

    def _best(
        self, held: Held, inside: Trial, outside: Trial | None, *, every_start: bool
    ) -> Trial:
        """Maximise with the target held fixed, from the fits on either side."""
        first, *others = self.starts(held, inside, outside)
        linear = held.target.contrast is not None
        normal = held.target.at(first)[1] if linear else held.way
        surface = self.surface if linear else held
        free = complement(normal[:, None] / np.linalg.norm(normal))
        guess = None if every_start or not linear else _nearest(held, inside, outside).information
        best = climb(surface, first, free=free, curvature=guess, confirm=every_start)
        for start in others if every_start and not self.is_highest(best) else []:
            with suppress(ConvergenceError):
                other = climb(surface, start, free=free, known=best)
                best = other if other.value > best.value else best
        if not linear and best.value > -np.inf:
            best = replace(best, point=best.point.unrestricted)
        return Trial(held.position, best, _root(self.peaks[0].value, best.value))

    def is_highest(self, peak: Peak[Any]) -> bool:
        """Whether no other start could lead higher."""
        return False


def _nearest(held: Held, inside: Trial, outside: Trial | None) -> Peak[Any]:
    sides = [inside] if outside is None or outside.root == np.inf else [inside, outside]
    return min(sides, key=lambda side: abs(side.position - held.position)).peak


def _root(top: float, value: float) -> float:
    return float(np.sqrt(2 * max(top - value, 0)))


def _next_position(
    target: Target, critical: float, latest: Trial, inside: Trial, outside: Trial
) -> float:
    """A Newton step on the root of the deviance, which is nearly straight, or else bisection."""
    if 0 < latest.root < np.inf:
        slope = target.at(latest.peak.parameters)[1]
        if (fall := -float(slope @ latest.peak.point.gradient)) > 0:
            run = (critical - latest.root) * latest.root * float(slope @ slope) / fall
            if inside.position < latest.position + run < outside.position:
                return latest.position + run
    return (inside.position + outside.position) / 2
