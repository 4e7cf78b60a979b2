"""The mean of a regression's fitted risks over some specimens, with a profile interval."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.inference.clusters import critical_value
from poolboost.inference.limits import ProfileLimits
from poolboost.inference.profile import Profiler
from poolboost.inference.solution import Solution
from poolboost.models.prevalence.contrasts import NO_RISK, profile_contrast
from poolboost.models.prevalence.estimate import CLUSTER_ROBUST, ContrastLimits, Estimate

_NEARLY_CERTAIN = 1 - 1e-4
_TINY = 1e-300


class MeanRisks:
    """The target is the prevalence in the population that the specimens came from.

    So an interval allows for the chance mix of covariates, as well as for the fit's own error.
    """

    def __init__(
        self, solution: Solution, limits: ProfileLimits | None = None, doubt: float = 0.0
    ) -> None:
        self._doubt = doubt
        self._solution, self._objective = solution, solution.objective
        self._tests = tests = solution.objective.tests
        self._weights = (tests.sizes * tests.repeats).astype(np.float64)
        self._risk = self._objective.link.risk(solution.peak.point.score)
        # Risks that have gone to 0 add nothing to a mean, but those at 1 may be far too high,
        # and only the slower search finds the way back from them.
        self.limits = limits or (
            Profiler(solution)
            if self._risk.max() > _NEARLY_CERTAIN
            else ProfileLimits(self._objective, solution.peaks)
        )

    def at(self, parameters: Floats, rows: Ints) -> tuple[float, Floats]:
        """The mean risk of these rows, and its gradient."""
        objective, shares = self._objective, self._weights[rows] / self._weights[rows].sum()
        columns = objective.columns if len(rows) == len(self._risk) else objective.columns[rows]
        score = columns @ parameters[: objective.width]
        if objective.offset is not None:
            score += objective.offset[rows]
        gradient = np.zeros(objective.size)
        gradient[: objective.width] = (shares * np.exp(objective.link.log_slope(score))) @ columns
        return float(shares @ objective.link.risk(score)), gradient

    def estimate(self, rows: Ints, estimator: str, level: float) -> Estimate:
        def log_mean(parameters: Floats) -> tuple[float, Floats]:
            mean, gradient = self.at(parameters, rows)
            return float(np.log(mean + _TINY)), gradient / (mean + _TINY)

        mean, gradient = self.at(self._solution.peak.parameters, rows)
        sandwich = self._solution.sandwich
        quantile = critical = critical_value(level)
        if sandwich is not None:
            critical = sandwich.critical_value(gradient, level)
            quantile = critical_value(level, sandwich.degrees_of_freedom(gradient))
        limits = np.exp(self.limits.interval(log_mean, critical, (-np.inf, 0)))
        error = math.hypot(self._mix_error(self._mix(rows), gradient), mean * self._doubt)
        mix = quantile * error / (mean * (1 - mean) + _TINY)
        lower, upper = special.expit(_widened(special.logit(mean), special.logit(limits), mix))
        robust = sandwich is not None and not sandwich.rests_on_one_cluster(gradient)
        dependence = CLUSTER_ROBUST if robust else ""
        return Estimate(mean, lower, upper, estimator, "profile", dependence, self._tests.exact)

    def contrast(self, first: Ints, second: Ints, level: float) -> ContrastLimits:
        """The mean risk of some rows against that of others."""
        solution, sides = self._solution, (first, second)

        def critical(gradient: Floats) -> float:
            if solution.sandwich is None:
                return critical_value(level)
            return solution.sandwich.critical_value(gradient, level)

        one, other = (partial(self.at, rows=rows) for rows in sides)
        found = profile_contrast(self.limits, one, other, critical)
        (mean, slope), (base, base_slope) = (
            each(solution.peak.parameters) for each in (one, other)
        )
        if min(mean, base) < NO_RISK:
            return found
        own, theirs = map(self._mix, sides)
        quantile = critical_value(level)
        margin = quantile * self._mix_error(own - theirs, slope - base_slope)
        log_margin = quantile * self._mix_error(
            own / mean - theirs / base, slope / mean - base_slope / base
        )
        with np.errstate(divide="ignore"):
            ratio = np.exp(_widened(np.log(mean / base), np.log(found.ratio), log_margin))
        difference = np.clip(_widened(mean - base, np.array(found.difference), margin), -1, 1)
        return replace(found, difference=tuple(difference), ratio=tuple(ratio))

    def _mix(self, rows: Ints) -> Floats:
        """What each row's covariates add to the mean risk of ``rows``."""
        terms, shares = np.zeros(len(self._risk)), self._weights[rows] / self._weights[rows].sum()
        terms[rows] = shares * (self._risk[rows] - shares @ self._risk[rows])
        return terms

    def _mix_error(self, terms: Floats, gradient: Floats) -> float:
        """The standard error that the mix of covariates adds to a quantity with this gradient."""
        tests, solution = self._tests, self._solution
        independent = float(terms @ (terms / tests.repeats))
        if solution.sandwich is None:
            return math.sqrt(independent)
        # A shrunken effect for each cluster leaves residuals that go with its fitted risk.
        direction = self._objective.scores(solution.root @ (gradient @ solution.root))
        errors = np.bincount(tests.groups, solution.peak.point.residual * direction)
        totals = np.bincount(tests.groups, terms)
        clustered = totals @ (totals + 2 * errors) * len(totals) / (len(totals) - 1)
        return math.sqrt(max(independent, clustered))


def _widened(centre: float, limits: Floats, margin: float) -> Floats:
    """Variances add, so margins combine as the sides of a right triangle."""
    return np.asarray(centre + np.array([-1, 1]) * np.hypot(limits - centre, margin))
