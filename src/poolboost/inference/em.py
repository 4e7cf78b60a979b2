"""The EM algorithm on the unseen statuses (Xie), with an exact E-step for any protocol."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.newton import climb
from poolboost.inference.objective import Objective, RowPoint
from poolboost.inference.surface import Point, Surface, blocks_of

_MAX_CYCLES = 200
_SETTLED = 1e-10
# Beyond this score a risk is 0 or 1 for every purpose, and EM only crawls further.
_SATURATED = 40.0


def expectation_maximisation(objective: Objective, start: Floats) -> Floats:
    """Iterate to a fixed point, extrapolating each pair of steps where that raises the likelihood.

    The extrapolation is SQUAREM. Plain EM needs hundreds of steps on master pools.
    """
    parameters = start
    for _ in range(_MAX_CYCLES):
        once = em_step(objective, parameters)
        twice = em_step(objective, once)
        first, bend = once - parameters, twice - 2 * once + parameters
        best = objective.at(twice)
        if np.abs(first).max() < _SETTLED or np.abs(best.score).max() > _SATURATED:
            return twice
        stretch = float(np.linalg.norm(first)) / max(float(np.linalg.norm(bend)), 1e-300)
        stretch = min(stretch, 0.25 / float(np.abs(first).max()))
        if stretch > 1:
            leap = parameters + 2 * stretch * first + stretch**2 * bend
            landed = objective.at(em_step(objective, leap))
            if landed.value >= best.value - 1e-13 * abs(best.value):
                best = landed
        parameters = best.parameters
    return parameters


def em_step(objective: Objective, parameters: Floats) -> Floats:
    """Fill in each status by its posterior chance, and refit as if the statuses had been seen."""
    point = objective.at(parameters, posteriors=True)
    assert point.test_posterior is not None
    statuses = objective.likelihood(parameters).posterior(
        point.score, objective.link, as_fitted=True
    )
    angles = objective.angles(parameters)
    if objective.assay.size:
        angles = climb(_KnownPools(objective, point.test_posterior), angles, max_steps=3).parameters
    refit = climb(_CompleteData(objective, statuses), parameters[: objective.width], max_steps=3)
    return np.append(refit.parameters, angles)


class _KnownPools(Surface[Point]):
    """The assay's log-likelihood, were each pool truly positive in the given share of cases."""

    def __init__(self, objective: Objective, truth: Floats) -> None:
        self._assay, self._truth = objective.assay, truth
        self._repeats = objective.tests.test_repeats
        self.blocks, self.n_terms = blocks_of(assay=objective.assay.size), objective.n_terms

    def at(self, parameters: Floats) -> Point:
        value, gradient = self._assay.validation(parameters)
        chances = np.maximum(self._assay.chances(parameters), 1e-300)
        value += float(
            self._repeats @ (np.array([1 - self._truth, self._truth]) * np.log(chances)).sum(axis=0)
        )
        return Point(parameters, value, gradient + self._assay.gradient(parameters, self._truth))

    def reach(self, point: Point, step: Floats) -> float:
        return self._assay.reach(step)


class _CompleteData(Surface[RowPoint]):
    """A binomial regression on fractional outcomes, which is concave, for Fisher scoring."""

    def __init__(self, objective: Objective, statuses: Floats) -> None:
        self._objective, self._statuses, width = objective, statuses, objective.width
        self.blocks, self.n_terms = blocks_of(coefficients=width), objective.n_terms
        self._specimens = objective.tests.sizes * objective.tests.repeats
        penalty = objective.penalty
        self._penalty = np.zeros((width, width)) if penalty is None else penalty[:width, :width]

    def at(self, parameters: Floats) -> RowPoint:
        link, statuses = self._objective.link, self._statuses
        score, shrinkage = self._objective.scores(parameters), self._penalty @ parameters
        if self._objective.offset is not None:
            score += self._objective.offset
        log_risk = link.log_risk(score)
        each = statuses * log_risk + (1 - statuses) * link.log_complement(score)
        value = float(self._specimens @ each - parameters @ shrinkage / 2)
        slope = np.exp(link.log_hazard_slope(score) - log_risk)
        residual = self._specimens * (statuses - link.risk(score)) * slope
        gradient = residual @ self._objective.columns - shrinkage
        return RowPoint(parameters, value, gradient, score, residual, None)

    def information(self, point: RowPoint) -> Floats:
        columns, weights = self._objective.columns, self._objective.complete_weights(point.score)
        return np.asarray((columns.T * weights) @ columns + self._penalty)

    def reach(self, point: RowPoint, step: Floats) -> float:
        return self._objective.reach(point, step)
