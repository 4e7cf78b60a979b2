"""Maximise and profile a site likelihood, adding nodes until more of them change nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.newton import climb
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
    objective: SiteObjective, start: Floats, free: Floats | None = None, guess: Floats | None = None
) -> tuple[SiteObjective, Fit]:
    """Climb from ``start``. With ``free`` directions only the height is wanted."""
    objective = objective.placed(start, objective.mode_at(start), objective.fineness)
    before = -np.inf
    for _ in range(_MAX_ROUNDS):
        rough = objective.fineness == 0 < objective.finest
        peak = climb(
            objective,
            start,
            free=free,
            curvature=guess,
            confirm=free is None and not rough,
            max_steps=_STEPS_PER_ROUND,
        )
        if peak.value == -np.inf:
            raise ConvergenceError("The results have no chance at the first site effects.")
        if free is None and is_unbounded(objective.sds(peak.parameters)).any():
            break
        better = refined(objective, peak.point, _AT_THE_PEAK if free is None else _AT_A_LIMIT)
        if better is None and not rough and (peak.converged or peak.value < before + _AT_THE_PEAK):
            return objective, peak
        start, guess, before = peak.parameters, peak.information, peak.value
        objective = better or objective.placed(
            start, objective.mode_at(start), objective.fineness + rough
        )
    return objective, replace(peak, converged=False)


def best_peak(
    plain: Solution, groupings: Sequence[Grouping], free: Floats | None = None
) -> tuple[SiteObjective, Fit]:
    """The highest maximum found, with its SDs and angles on their usual sides."""
    blank = SiteObjective(plain.objective, SiteDesign(groupings, plain.objective.tests))
    starts = [plain.peak.parameters]
    if not plain.objective.assay.validated.all():
        # Without the effects, a far poorer assay can explain why positives share pools.
        other = at_usual_accuracy(plain).parameters
        starts += [other] if np.abs(other - starts[0]).max() > _FAR else []
    found = [highest(blank, blank.with_first_sds(start), free) for start in starts]
    objective, peak = max(found, key=lambda each: each[1].value)
    if peak.value < plain.peak.value - 1e-4:
        objective, peak = highest(blank, np.pad(starts[0], (0, len(groupings))), free)
    folded = objective.folded(peak.parameters)
    if (signs := np.where(np.isclose(folded, peak.parameters), 1, -1)).min() < 0:
        information = peak.information * np.outer(signs, signs)
        objective, peak = highest(objective, folded, free, information)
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
                limit = super().upper(target, critical, edge)
            except ConvergenceError:
                if not objective.failures:
                    raise
                return self._without_profile(target, critical, edge)
            last = objective.latest
            objective = None if last is None else refined(objective, last, _AT_A_LIMIT)
        return limit

    def _without_profile(self, target: Target, critical: float, edge: float) -> float:
        """Where Laplace's approximation fails on the way: the target's bound, or Wald's limit."""
        estimate, slope = target.at(self.peaks[0].parameters)
        wald = estimate + critical * float(np.sqrt(slope @ self.spread @ slope))
        return edge if np.isfinite(edge) else wald
