"""The EM algorithm on the unseen statuses (Xie), with an exact E-step for any protocol."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.objective import Objective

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
    statuses = objective.likelihood(parameters).posterior(point.score, objective.link)
    angles = parameters[objective.width :].copy()
    for which, unknown in enumerate(objective.evidence.unknowns):
        applies, erred = objective.evidence.counts(which, point.test_posterior)
        if applies.sum() > 0:
            angles[which] = unknown.angle(applies[erred].sum() / applies.sum())
    return np.append(_regress(objective, statuses, parameters[: objective.width]), angles)


def _regress(objective: Objective, statuses: Floats, start: Floats) -> Floats:
    """Fisher scoring for a binomial regression on fractional outcomes, which is concave."""
    columns, link, width = objective.columns, objective.link, objective.width
    sizes = objective.tests.sizes
    penalty = np.zeros((width, width))
    if objective.penalty is not None:
        penalty = objective.penalty[:width, :width]

    def value(parameters: Floats) -> float:
        score = columns @ parameters
        each = statuses * link.log_risk(score) + (1 - statuses) * link.log_complement(score)
        return float(sizes @ each - parameters @ penalty @ parameters / 2)

    parameters, reached = start, value(start)
    for _ in range(3):
        score = columns @ parameters
        slope = np.exp(link.log_hazard_slope(score) - link.log_risk(score))
        gradient = (sizes * (statuses - link.risk(score)) * slope) @ columns - penalty @ parameters
        information = (columns.T * objective.complete_weights(score)) @ columns + penalty
        step = np.linalg.lstsq(information, gradient)[0]
        step /= max(1, np.abs(columns @ step).max() / 2)
        for _ in range(30):
            if (trial := value(parameters + step)) >= reached - 1e-13 * abs(reached):
                parameters, reached = parameters + step, trial
                break
            step /= 2
        if np.abs(step).max() < 1e-4:
            break
    return parameters
