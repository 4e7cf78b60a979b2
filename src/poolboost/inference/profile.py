"""Profile limits for a regression, which hold on a boundary and under separation too."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.accuracy import AccuracyEstimate
from poolboost.inference.limits import ProfileLimits, Trial
from poolboost.inference.many_levels import GroupRisks, SeparatedLevels
from poolboost.inference.newton import Peak, climb
from poolboost.inference.search import TIE, drawn_in, is_concave, is_well_determined
from poolboost.inference.solution import Solution
from poolboost.inference.targets import Held, Target


class Profiler(ProfileLimits):
    """Adds the starts that are needed where some risks have gone to 0 or 1."""

    def __init__(self, solution: Solution) -> None:
        self._solution = solution
        self._objective = objective = solution.objective
        regular = not solution.flat.directions.size and (
            is_concave(objective) or is_well_determined(objective, solution.peak)
        )
        super().__init__(objective, solution.peaks, regular=regular)

    def coefficient(self, which: int, critical: float) -> tuple[float, float]:
        return -self._coefficient_limit(which, -1, critical), self._coefficient_limit(
            which, 1, critical
        )

    def _coefficient_limit(self, which: int, way: int, critical: float) -> float:
        if way * self._solution.estimates[which] == np.inf:
            return np.inf
        if self._shortcut and (found := self._shortcut.upper(which, way, critical)) is not None:
            return found
        return self.upper(Target.of(way * self._solution.contrasts[which]), critical)

    @cached_property
    def _shortcut(self) -> GroupRisks | SeparatedLevels | None:
        """For a model of many levels, where the general search would take minutes."""
        solution, objective = self._solution, self._objective
        known_blocks = objective.size == objective.width + objective.assay.size
        if (
            self.regular
            or objective.sparse_form is None
            or solution.flat.ridges.size
            or not known_blocks
        ):
            return None
        if solution.groups is not None:
            return GroupRisks(solution, solution.groups)
        rivals = any(TIE * 10 < solution.peak.value - each.value < 10 for each in solution.peaks)
        return None if rivals else SeparatedLevels.of(solution)

    def assay_estimate(self, which: int, level: float) -> AccuracyEstimate:
        critical = self._solution.critical_value(self._objective.width + which, level)
        return self._objective.assay.estimate(which, self, critical)

    @cached_property
    def anchor(self) -> Peak[Any]:
        """A moderate fit to start from, since no slope leads back from far out on a tail."""
        if self.regular:
            return self._solution.peak
        objective, peak = copy.copy(self._objective), self._solution.peak
        start = drawn_in(objective, peak)
        start = objective.folded(peak.parameters) if start is None else start
        if objective.penalty is None:
            objective.penalty, objective.penalty_centre = 0.3 * np.eye(objective.size), start
        return climb(objective, start)

    def starts(self, held: Held, inside: Trial, outside: Trial | None) -> list[Floats]:
        if self.regular:
            return super().starts(held, inside, outside)
        objective, position, contrast = self._objective, held.position, held.target.contrast
        fits = [inside.peak] if outside is None else [inside.peak, outside.peak]
        if outside is None or outside.position - inside.position > 0.02 * abs(position):
            fits.append(self.anchor)
        starts = [held.restored(objective.folded(fit.parameters)) for fit in fits]
        # Stretching all the coefficients keeps a separating boundary where it is.
        if (
            contrast is not None
            and not contrast[objective.width :].any()
            and inside.position * position > 0
            and position != inside.position
        ):
            stretched = objective.folded(inside.peak.parameters).copy()
            stretched[: objective.width] *= position / (contrast @ stretched)
            starts.append(stretched)
        surface = held if contrast is None else objective
        return sorted(starts, key=lambda start: -surface.at(start).value)

    def is_highest(self, peak: Peak[Any]) -> bool:
        return peak.converged and is_concave(self._objective)
