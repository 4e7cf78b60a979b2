"""The EM algorithm on the unseen statuses (Xie), with an exact E-step for any protocol."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.newton import Point, Surface, blocks_of, climb
from poolboost.inference.objective import Objective, RowPoint, complete_information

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
    point, angles = objective.at(parameters), objective.angles(parameters)
    likelihood = objective.assay.likelihood(angles)
    statuses = likelihood.posterior(point.score, objective.link, as_fitted=True)
    if point.test_posterior is not None:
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
        value, gradient = self._assay.terms(parameters, self._truth)
        if_negative, if_positive = np.log(np.maximum(self._assay.chances(parameters), 1e-300))
        each = (1 - self._truth) * if_negative + self._truth * if_positive
        return Point(parameters, value + float(self._repeats @ each), gradient)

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
        score, shrinkage = self._objective.scores_at(parameters), self._penalty @ parameters
        log_risk = link.log_risk(score)
        each = statuses * log_risk + (1 - statuses) * link.log_complement(score)
        value = float(self._specimens @ each - parameters @ shrinkage / 2)
        slope = np.exp(link.log_hazard_slope(score) - log_risk)
        residual = self._specimens * (statuses - link.risk(score)) * slope
        gradient = residual @ self._objective.columns - shrinkage
        return RowPoint(parameters, value, gradient, score, residual, None)

    def information(self, point: RowPoint) -> Floats:
        objective = self._objective
        weights = complete_information(objective.tests, point.score, objective.link)
        return np.asarray((objective.columns.T * weights) @ objective.columns + self._penalty)

    def reach(self, point: RowPoint, step: Floats) -> float:
        return self._objective.reach(point, step)
