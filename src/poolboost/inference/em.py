"""The EM algorithm on the unseen statuses (Xie), with an exact E-step for any protocol."""

import numpy as np
from scipy.linalg import block_diag

from poolboost.arrays import Floats
from poolboost.inference.curvature import information_of
from poolboost.inference.newton import Surface, climb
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
    return climb(_CompleteData(objective, parameters), parameters, max_steps=3).parameters


class _CompleteData(Surface[RowPoint]):
    """The log-likelihood, were each specimen and pool positive in the share that ``given`` implies.

    For the coefficients it is a binomial regression, which is concave, and suits Fisher scoring.
    """

    def __init__(self, objective: Objective, given: Floats) -> None:
        self._objective, self.blocks, self.n_terms = objective, objective.blocks, objective.n_terms
        point, likelihood = objective.at(given), objective.assay.likelihood(objective.angles(given))
        self._statuses = likelihood.posterior(point.score, objective.link, as_fitted=True)
        self._pools = point.test_posterior

    def at(self, parameters: Floats) -> RowPoint:
        objective, statuses, pools = self._objective, self._statuses, self._pools
        link, tests, score = objective.link, objective.tests, objective.scores_at(parameters)
        specimens, log_risk = tests.specimens, link.log_risk(score)
        each = statuses * log_risk + (1 - statuses) * link.log_complement(score)
        value = float(specimens @ each)
        slope = np.exp(link.log_hazard_slope(score) - log_risk)
        residual = specimens * (statuses - link.risk(score)) * slope
        if pools is not None:
            chances = objective.assay.chances(objective.angles(parameters))
            if_negative, if_positive = np.log(np.maximum(chances, 1e-300))
            value += float(tests.test_repeats @ ((1 - pools) * if_negative + pools * if_positive))
        value, gradient = objective.total(parameters, value, residual, pools)
        return RowPoint(parameters, value, gradient, score, residual, pools)

    def information(self, point: RowPoint) -> Floats:
        objective, pools = self._objective, self._pools
        weights = complete_information(objective.tests, point.score, objective.link)
        information = (objective.columns.T * weights) @ objective.columns
        if pools is not None:
            angles = objective.angles(point.parameters)
            of_assay = information_of(lambda at: objective.assay.terms(at, pools)[1], angles)
            information = block_diag(information, of_assay)
        return np.asarray(information + (0 if objective.penalty is None else objective.penalty))

    def reach(self, point: RowPoint, step: Floats) -> float:
        return self._objective.reach(point, step)
