"""Maximise and profile a site likelihood, adding nodes until more of them change nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.direct_limit import direct_limit
from poolboost.inference.flatness import has_part
from poolboost.inference.newton import climb, complement
from poolboost.inference.objective import Fit, RowPoint
from poolboost.inference.profile import Profiler
from poolboost.inference.sites.groupings import Grouping
from poolboost.inference.sites.modes import SiteDesign
from poolboost.inference.sites.objective import LARGEST_SD, SiteObjective
from poolboost.inference.solution import Solution
from poolboost.inference.targets import Target

_AT_THE_PEAK, _AT_A_LIMIT = 2e-5, 1e-3
"""The error allowed in the log-likelihood."""
_SITES_PER_ERROR = 100
_FAR = 0.3
_MAX_TAIL_STEPS = 40
_STEPS_PER_ROUND, _MAX_ROUNDS = 15, 12


def is_unbounded(sds: Floats) -> Bools:
    return np.asarray(np.abs(sds) > LARGEST_SD / 2)


def refined(objective: SiteObjective, point: RowPoint, tolerance: float) -> SiteObjective | None:
    """The objective placed afresh with enough nodes; None if it was right at this point."""
    if objective.nesting is None:
        return None
    tolerance *= max(1, objective.design.size / _SITES_PER_ERROR)
    parameters = point.parameters
    mode, value, better = objective.mode_at(parameters), point.value, None
    for fineness in range(min(objective.fineness + 1, objective.finest), objective.finest + 1):
        finer = objective.placed(parameters, mode, fineness)
        before, value = value, finer.at(parameters).value
        if abs(value - before) < tolerance:
            break
        better = finer
    return better


def highest(
    objective: SiteObjective,
    start: Floats,
    held: Floats,
    guess: Floats | None = None,
    *,
    only_height: bool = False,
) -> tuple[SiteObjective, Fit]:
    """Climb from ``start``, but not along the columns of ``held``."""
    free = complement(held) if held.size else None
    objective = objective.placed(start, objective.mode_at(start), objective.fineness)
    before = -np.inf
    for _ in range(_MAX_ROUNDS):
        rough = objective.fineness == 0 < objective.finest
        peak = climb(
            objective,
            start,
            free=free,
            curvature=guess,
            confirm=not (only_height or rough),
            max_steps=_STEPS_PER_ROUND,
        )
        if peak.value == -np.inf:
            raise ConvergenceError("The results have no chance at the first site effects.")
        if not only_height and is_unbounded(objective.sds(peak.parameters)).any():
            break
        better = refined(objective, peak.point, _AT_A_LIMIT if only_height else _AT_THE_PEAK)
        if better is None and not rough and (peak.converged or peak.value < before + _AT_THE_PEAK):
            return objective, peak
        start, guess, before = peak.parameters, peak.information, peak.value
        objective = better or objective.placed(
            start, objective.mode_at(start), objective.fineness + rough
        )
    return objective, replace(peak, converged=False)


def best_peak(
    plain: Solution, groupings: Sequence[Grouping], *, only_height: bool = False
) -> tuple[SiteObjective, Fit]:
    """The highest maximum found, with its SDs and angles on their usual sides."""
    blank = SiteObjective(plain.objective, SiteDesign(groupings, plain.objective.tests))
    # Risks that separation has taken to 0 or 1 stay there, whatever the sites' effects.
    tails = np.pad(plain.flat.tails, ((0, len(groupings)), (0, 0)))
    climbed = partial(highest, held=tails, only_height=only_height)
    starts = [plain.peak.parameters]
    if not plain.objective.assay.validated.all():
        # Without the effects, a far poorer assay can explain why positives share pools.
        other = at_usual_accuracy(plain).parameters
        starts += [other] if np.abs(other - starts[0]).max() > _FAR else []
    found = [climbed(blank, blank.with_first_sds(start)) for start in starts]
    objective, peak = max(found, key=lambda each: each[1].value)
    if peak.value < plain.peak.value - 1e-4:
        objective, peak = climbed(blank, np.pad(starts[0], (0, len(groupings))))
    folded = objective.folded(peak.parameters)
    if (signs := np.where(np.isclose(folded, peak.parameters), 1, -1)).min() < 0:
        information = peak.information * np.outer(signs, signs)
        objective, peak = climbed(objective, folded, guess=information)
    return objective, peak


def at_usual_accuracy(plain: Solution) -> Fit:
    """The fit without effects, with a fairly good assay in place of the estimated one."""
    objective = plain.objective
    return climb(objective, objective.start, free=np.eye(objective.size, objective.width))


class SiteProfiler(Profiler):
    """Checks the nodes at each limit, where the SD may be far above its estimate."""

    def __init__(self, solution: Solution, objective: SiteObjective) -> None:
        super().__init__(solution)
        self.regular, self._at_peak = not solution.flat.directions.size, objective
        if objective.fineness > 1:
            # A limit needs fewer digits than an estimate.
            top = solution.peak.parameters
            cheaper = objective.placed(top, objective.mode_at(top), objective.fineness - 1)
            if abs(cheaper.at(top).value - solution.peak.value) < _AT_A_LIMIT / 2:
                self._at_peak = cheaper

    def upper(self, target: Target, critical: float, edge: float = np.inf) -> float:
        objective: SiteObjective | None = self._at_peak
        for _ in range(_MAX_ROUNDS):
            if objective is None:
                break
            self.surface, objective.failures = objective, 0
            try:
                quick = None if self.regular else self._under_separation(target, critical)
                limit = super().upper(target, critical, edge) if quick is None else min(quick, edge)
            except ConvergenceError:
                if not objective.failures:
                    raise
                return self._without_profile(target, critical, edge)
            last = objective.latest
            objective = None if last is None else refined(objective, last, _AT_A_LIMIT)
        return limit

    def _under_separation(self, target: Target, critical: float) -> float | None:
        """The quick method, with only the target's own tail drawn in. None if that will not do.

        The general search climbs from several starts at every step, which here takes minutes.
        """
        solution, surface, top = self._solution, self.surface, self.peaks[0]
        if solution.flat.ridges.size:
            return None
        point, spread, tails = top.point, solution.covariance, solution.flat.tails
        slope = target.at(top.parameters)[1]
        if has_part(slope[None], tails)[0]:
            way = tails @ (slope @ tails)
            tails = tails @ complement((slope @ tails)[:, None])
            way /= np.abs(self._objective.scores(way)).max()
            # On a tail the likelihood falls exponentially.
            for _ in range(_MAX_TAIL_STEPS):
                fall, rate = top.value - point.value, -float(way @ point.gradient)
                if fall > critical**2 / 8:
                    break
                point = surface.at(point.parameters + (1 if fall > 0.02 else 3) * way)
            if not (critical**2 / 8 < fall < np.inf and rate > 0):
                return None
            spread = spread + np.outer(way, way) * fall / rate**2
        found = direct_limit(surface, target, point, spread, top.value - critical**2 / 2)
        if found is None or np.abs(found[1].gradient @ tails).max(initial=0) > _AT_A_LIMIT:
            return None
        limit, end = found[0], found[1].parameters
        return limit if abs(target.at(surface.folded(end))[0] - limit) < _AT_A_LIMIT else None

    def _without_profile(self, target: Target, critical: float, edge: float) -> float:
        """Where Laplace's approximation fails on the way: the target's bound, or Wald's limit."""
        estimate, slope = target.at(self.peaks[0].parameters)
        wald = estimate + critical * float(np.sqrt(slope @ self.spread @ slope))
        return edge if np.isfinite(edge) else wald
