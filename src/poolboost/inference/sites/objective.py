"""The log-likelihood of a regression whose site effects are integrated out."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.objective import Objective, RowPoint
from poolboost.inference.sites.integral import Integrator
from poolboost.inference.sites.laplace import Laplace
from poolboost.inference.sites.modes import GivenEffects, SiteDesign, SiteMode, find_mode
from poolboost.inference.sites.quadrature import Nesting, Quadrature

LARGEST_SD = 30.0
"""By this SD every site's risk is 0 or 1, so it stands for infinity."""
_FIRST_SD = 0.5
_MAX_FAILURES = 10
_NEAR_THE_MODE = 1e-3
# Differences of curvatures cost Laplace's approximation this factor in rounding error.
_LAPLACE_ROUNDING = 1000


@dataclass(frozen=True)
class SitePoint(RowPoint):
    """``score`` is that of a typical site. See `Integral` for ``moments``."""

    moments: Floats | None = None


class SiteObjective(Objective):
    """The parameters are those of ``plain``, and then a signed SD for each grouping.

    It is accurate near the parameters at which it was `placed`.
    """

    integrator: Integrator

    def __init__(self, plain: Objective, design: SiteDesign) -> None:
        super().__init__(plain.columns, plain.tests, plain.link, offset=plain.offset)
        self.plain, self.design, self.nesting = plain, design, Nesting.of(design)
        self.assay = plain.assay
        self.blocks = plain.blocks | {"sd": slice(plain.size, plain.size + len(design.groupings))}
        self.n_terms *= _LAPLACE_ROUNDING if self.nesting is None else 1
        self.penalty_centre, self.fineness = np.zeros(self.size), 0
        if plain.penalty is not None:
            self.penalty = np.pad(plain.penalty, (0, len(design.groupings)))
        self.failures = 0
        """How often the effects could not be integrated. A step or two may overshoot."""
        self.latest: RowPoint | None = None
        """The last point that was evaluated."""

    @property
    def finest(self) -> int:
        return 0 if self.nesting is None else len(self.nesting.node_counts) - 1

    def sds(self, parameters: Floats) -> Floats:
        return parameters[self.blocks["sd"]]

    def _given(self, parameters: Floats) -> GivenEffects:
        plain = self.plain
        score = plain.scores(parameters) + (0 if self.offset is None else self.offset)
        likelihood = plain.likelihood(parameters)
        return GivenEffects(likelihood, self.link, score, plain.assay.size > 0)

    def mode_at(self, parameters: Floats) -> SiteMode:
        near = self.integrator.mode if "integrator" in vars(self) else None
        given, sds = self._given(parameters), self.sds(parameters)
        return find_mode(self.design, given, sds, near, _NEAR_THE_MODE)

    def placed(self, parameters: Floats, mode: SiteMode, fineness: int) -> Self:
        """A copy whose nodes suit these parameters, which have this mode."""
        other = copy.copy(self)
        other.fineness, other.integrator = fineness, Laplace(mode)
        if self.nesting is not None:
            coefficients = parameters[: self.width]
            other.integrator = Quadrature(mode, self.nesting, fineness, self.columns, coefficients)
        return other

    def at(self, parameters: Floats, *, posteriors: bool = False) -> SitePoint:
        given, sds, plain = self._given(parameters), self.sds(parameters), self.plain
        impossible = SitePoint(parameters, -np.inf, 0 * parameters, given.score, given.score, None)
        if np.abs(sds).max() > 2 * LARGEST_SD:
            return impossible
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                found = self.integrator.integrate(given, sds, parameters[: self.width])
        except ConvergenceError:
            self.failures += 1
            if self.failures > _MAX_FAILURES:
                raise
            return impossible
        residual, posterior = np.split(found.slopes, [len(given.score)])
        value, by_angle = found.value, np.empty(0)
        if plain.assay.size:
            validated, by_angle = plain.assay.validation(angles := self.angles(parameters))
            value, by_angle = value + validated, by_angle + plain.assay.gradient(angles, posterior)
        by_column = plain.along(residual) + found.by_columns
        gradient = np.concatenate([by_column, by_angle, found.by_sd])
        if self.penalty is not None:
            distance = parameters - self.penalty_centre
            shrinkage = self.penalty @ distance
            value, gradient = value - float(distance @ shrinkage) / 2, gradient - shrinkage
        if not np.isfinite(value + gradient.sum()):
            return impossible
        point = SitePoint(parameters, value, gradient, given.score, residual, None, found.moments)
        self.latest = point
        return point

    def information(self, point: RowPoint) -> Floats:
        rows = [self._change(lambda each: each.gradient, point, at) for at in range(self.size)]
        return np.asarray((rows + np.transpose(rows)) / 2)

    def reach(self, point: RowPoint, step: Floats) -> float:
        by_sd = np.abs(self.sds(step)) / (0.5 + np.abs(self.sds(point.parameters)))
        return min(self.plain.reach(point, step[: self.plain.size]), 1 / max(by_sd.max(), 1e-12))

    def folded(self, parameters: Floats) -> Floats:
        own = self.plain.folded(parameters[: self.plain.size])
        return np.append(own, np.abs(self.sds(parameters)))

    def with_first_sds(self, parameters: Floats) -> Floats:
        return np.append(parameters, np.full(len(self.design.groupings), _FIRST_SD))

    @cached_property
    def start(self) -> Floats:
        return self.with_first_sds(self.plain.start)
