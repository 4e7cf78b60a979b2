"""The log-likelihood with site effects integrated out, on nodes that are added as needed."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.newton import climb, complement
from poolboost.inference.objective import Fit, Objective, RowPoint
from poolboost.inference.sites.groupings import Grouping
from poolboost.inference.sites.laplace import Laplace
from poolboost.inference.sites.modes import EffectsDensity, GivenEffects, SiteDesign, SiteMode
from poolboost.inference.sites.quadrature import Nesting, Quadrature

LARGEST_SD = 30.0
"""By this SD every site's risk is 0 or 1, so it stands for infinity."""
AT_THE_PEAK, AT_A_LIMIT = 2e-5, 1e-3
"""The error allowed in the log-likelihood."""
MAX_ROUNDS = 12
_SITES_PER_ERROR = 100
_STEPS_PER_ROUND = 15
_FIRST_SD = 0.5
_MAX_FAILURES = 10
_NEAR_THE_MODE = 1e-6
# Differences of curvatures cost Laplace's approximation this factor in rounding error.
_LAPLACE_ROUNDING = 1000


@dataclass(frozen=True)
class SitePoint(RowPoint):
    """``score`` is that of a typical site. See `Integral` for ``moments``."""

    moments: Floats | None = None


class SiteObjective(Objective):
    """The parameters are those of ``plain``, and then a signed SD for each grouping.

    It is accurate near the parameters at which it was `placed`. ``failures`` counts how often the
    effects could not be integrated, as when a step overshoots. ``latest`` is the last good point.
    """

    def __init__(self, plain: Objective, groupings: Sequence[Grouping]) -> None:
        super().__init__(plain.columns, plain.tests, plain.link, plain.sparse_form, plain.offset)
        self.assay, self.design = plain.assay, SiteDesign(groupings, plain.tests)
        self.nesting = Nesting.of(self.design)
        self.blocks["sd"] = slice(plain.size, plain.size + len(groupings))
        self.start = np.append(plain.start, np.full(len(groupings), _FIRST_SD))
        self.n_terms *= _LAPLACE_ROUNDING if self.nesting is None else 1
        if plain.penalty is not None:
            self.penalty = np.pad(plain.penalty, (0, len(groupings)))
        self.fineness, self.failures = 0, 0
        self._finest = 0 if self.nesting is None else len(self.nesting.node_counts) - 1
        self._integrator: Laplace | Quadrature | None = None
        self.latest: RowPoint | None = None

    def _given(self, parameters: Floats) -> GivenEffects:
        likelihood = self.assay.likelihood(self.angles(parameters))
        return GivenEffects(likelihood, self.link, self.scores_at(parameters), self.assay.size > 0)

    def mode_at(self, parameters: Floats) -> SiteMode:
        density = EffectsDensity(self.design, self._given(parameters), self.sds(parameters))
        return density.mode(self._integrator.mode if self._integrator else None, _NEAR_THE_MODE)

    def placed(self, parameters: Floats, fineness: int, mode: SiteMode | None = None) -> Self:
        """A copy whose nodes suit these parameters, whose ``mode`` may be known."""
        other, mode = copy.copy(self), mode or self.mode_at(parameters)
        other.fineness, other._integrator = fineness, Laplace(mode)
        if self.nesting is not None:
            coefficients = parameters[: self.width]
            other._integrator = Quadrature(mode, self.nesting, fineness, self.columns, coefficients)
        return other

    def at(self, parameters: Floats) -> SitePoint:
        assert self._integrator is not None
        given, sds = self._given(parameters), self.sds(parameters)
        impossible = SitePoint(parameters, -np.inf, 0 * parameters, given.score, given.score, None)
        if np.abs(sds).max() > 2 * LARGEST_SD:
            return impossible
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                found = self._integrator.integrate(given, sds, parameters[: self.width])
        except ConvergenceError:
            self.failures += 1
            if self.failures > _MAX_FAILURES:
                raise
            return impossible
        residual, posterior = np.split(found.slopes, [len(given.score)])
        by_row = residual, posterior if self.assay.size else None
        value, gradient = self.total(parameters, found.value, *by_row)
        gradient[: self.width] += found.by_columns
        gradient[self.blocks["sd"]] += found.by_sd
        if not np.isfinite(value + gradient.sum()):
            return impossible
        self.latest = SitePoint(parameters, value, gradient, given.score, *by_row, found.moments)
        return self.latest

    def information(self, point: RowPoint) -> Floats:
        rows = np.array([self.change(point, which) for which in range(self.size)])
        return np.asarray((rows + rows.T) / 2)

    def reach(self, point: RowPoint, step: Floats) -> float:
        by_sd = np.abs(self.sds(step)) / (0.5 + np.abs(self.sds(point.parameters)))
        return min(super().reach(point, step), 1 / max(float(by_sd.max()), 1e-12))

    def unbounded(self, parameters: Floats) -> Bools:
        """Which SDs are on their way to infinity."""
        return np.asarray(np.abs(self.sds(parameters)) > LARGEST_SD / 2)

    def refined(self, point: RowPoint, tolerance: float) -> Self | None:
        """A copy placed afresh with enough nodes; None if this one was right at that point."""
        if self.nesting is None:
            return None
        tolerance *= max(1, self.design.size / _SITES_PER_ERROR)
        mode, value, better = self.mode_at(point.parameters), point.value, None
        for fineness in range(min(self.fineness + 1, self._finest), self._finest + 1):
            finer = self.placed(point.parameters, fineness, mode)
            before, value = value, finer.at(point.parameters).value
            if abs(value - before) < tolerance:
                break
            better = finer
        return better

    def highest(
        self, start: Floats, held: Floats, guess: Floats | None = None, *, only_height: bool = False
    ) -> tuple[Self, Fit]:
        """Climb, but not along the columns of ``held``, adding nodes until more change nothing."""
        free = complement(held) if held.size else None
        objective, before = self.placed(start, self.fineness), -np.inf
        for _ in range(MAX_ROUNDS):
            rough = objective.fineness == 0 < self._finest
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
            if not only_height and self.unbounded(peak.parameters).any():
                break
            better = objective.refined(peak.point, AT_A_LIMIT if only_height else AT_THE_PEAK)
            stalled = peak.value < before + AT_THE_PEAK
            if better is None and not rough and (peak.converged or stalled):
                return objective, peak
            start, guess, before = peak.parameters, peak.information, peak.value
            objective = better or objective.placed(start, objective.fineness + rough)
        return objective, replace(peak, converged=False)
