"""What a fit says of its parameters: their variances, limits and tests."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import is_within, joint_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.accuracy import AccuracyEstimate, governed_by, refusal
from poolboost.inference.clusters import Sandwich, critical_value
from poolboost.inference.curvature import information_of
from poolboost.inference.flatness import Flatness, flatness_at, has_part, limits_of
from poolboost.inference.newton import climb, complement
from poolboost.inference.objective import Fit, Objective
from poolboost.inference.profile_limits import Profiler
from poolboost.inference.quick_limits import GroupRisks, Smooth, Target
from poolboost.inference.scaling import Scaling
from poolboost.inference.search import has_one_peak
from poolboost.inference.sites.averaging import mean_risk_slopes
from poolboost.likelihood.links import Link

NO_RISK = 1e-9
"""A fitted risk below this is on its way to zero."""
_NEARLY_CERTAIN = 1 - 1e-4
_TINY = 1e-300
# Clusters times parameters squared: the leverage correction holds that many numbers, thrice.
_MAX_LEVERAGE_CELLS = 40_000_000


@dataclass(frozen=True)
class Solution:
    """A fit together with its data. It lasts only while something is computed from it.

    A *contrast* is a linear function of the parameters, or the gradient of any other function.
    ``dropped`` holds the positions of any columns that were left out as redundant.
    """

    objective: Objective
    scaling: Scaling
    peaks: list[Fit]
    correct_leverage: bool = True
    dropped: tuple[int, ...] = ()

    @classmethod
    def climbed(cls, objective: Objective, start: Floats | None = None) -> "Solution":
        """The maximum above one start, or above the offset, in the objective's own columns."""
        if start is None:
            start = np.append(np.zeros(objective.width), objective.assay.angles())
        unscaled = Scaling(np.zeros(objective.width), np.eye(objective.width))
        return cls(objective, unscaled, [climb(objective, start)])

    @property
    def peak(self) -> Fit:
        return self.peaks[0]

    @property
    def tests(self) -> PooledTests:
        return self.objective.tests

    @property
    def link(self) -> Link:
        return self.objective.link

    @property
    def score(self) -> Floats:
        """Each row's fitted score, without any site effects."""
        return self.peak.point.score

    @property
    def exact(self) -> bool:
        return self.tests.exact

    @cached_property
    def flat(self) -> Flatness:
        return flatness_at(self.objective, self.peak)

    @cached_property
    def contrasts(self) -> Floats:
        """One row for each coefficient and then each angle, as a function of the parameters."""
        contrasts, width = np.eye(self.objective.size), self.objective.width
        contrasts[:width, :width] = self.scaling.to_coefficients
        return contrasts

    @cached_property
    def estimates(self) -> Floats:
        return limits_of(self.contrasts, self.objective, self.peak, self.flat)

    @property
    def log_likelihood(self) -> float:
        penalty, parameters = self.objective.penalty, self.peak.parameters
        charged = 0.0 if penalty is None else float(parameters @ penalty @ parameters) / 2
        return min(self.peak.value + charged, 0.0)

    @property
    def effective_parameters(self) -> float:
        penalty, size = self.objective.penalty, self.objective.size
        return float(size if penalty is None else size - np.sum(penalty @ self.root * self.root))

    @cached_property
    def root(self) -> Floats:
        """Times its transpose, the inverse of the information where that is not flat."""
        rest = complement(self.flat.directions)
        values, axes = np.linalg.eigh(rest.T @ self.peak.information @ rest)
        return np.asarray(rest @ axes / np.sqrt(np.maximum(np.abs(values), 1e-300)))

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """The robust covariance, if there are clusters to compare."""
        tests = self.tests
        if tests.clusters is None or tests.n_groups < 2 or not self.root.size:
            return None
        crossed = tests.crossed_clusters
        sandwich = self._sandwich_by(tests.groups) if crossed is None else self._multiway(crossed)
        if not (assay := self.objective.assay).validated.any():
            return sandwich
        # Validation studies are independent of the clusters, and their variance is the model's.
        block, inverse = self.objective.blocks["assay"], self.root @ self.root.T
        known = information_of(lambda at: assay.validation(at)[1], self.peak.parameters[block])
        return sandwich.plus(
            inverse[:, block] @ np.maximum(known, 0) @ inverse[block] * assay.validation_weight
        )

    def _multiway(self, crossed: Ints) -> Sandwich:
        """Multiway clustering (Cameron, Gelbach and Miller).

        Each further grouping adds what it holds beyond its overlap with the first. The subgroups
        are one such, where pools span clusters.
        """
        subgroups = self.tests.subgroups
        first, *others = (pd.factorize(codes)[0] for codes in crossed.T)
        sandwich = self._sandwich_by(first)
        for other in [*others, *([] if is_within(subgroups, first) else [subgroups])]:
            overlap = Sandwich.plain(self.root, self._gradients_by(joint_codes(first, other)))
            sandwich = sandwich.crossed(self._sandwich_by(other), overlap)
        return sandwich

    def _gradients_by(self, clusters: Ints) -> Floats:
        gradients = self.objective.cluster_gradients(self.peak.point, clusters)
        balanced = self.objective.penalty is None and not self.objective.assay.validated.any()
        return gradients if balanced else gradients - gradients.mean(axis=0)

    def _sandwich_by(self, clusters: Ints) -> Sandwich:
        objective, gradients = self.objective, self._gradients_by(clusters)
        if self.correct_leverage and len(gradients) * objective.size**2 <= _MAX_LEVERAGE_CELLS:
            information = objective.cluster_information(self.peak.point, clusters)
            return Sandwich.corrected(self.root, gradients, information)
        return Sandwich.plain(self.root, gradients)

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T if self.sandwich is None else self.sandwich.covariance

    def degrees_of_freedom(self, contrast: Floats) -> float:
        return np.inf if self.sandwich is None else self.sandwich.degrees_of_freedom(contrast)

    @cached_property
    def _for_limits(self) -> "Solution":
        """The fit whose likelihood is profiled.

        Clusters discount the whole deviance, but should not discount a validation study. So here
        the study is first weighted up, by as much as the overall level will be discounted.
        """
        assay = self.objective.assay
        if self.sandwich is None or not assay.validated.any() or assay.validation_weight != 1:
            return self
        # This contrast's estimate moves with the total of the residuals alone.
        total = self.peak.information @ self._all_scores
        objective = copy.copy(self.objective)
        objective.assay = copy.copy(assay)
        discount = self.sandwich.critical_value(total, 0.95) / critical_value(0.95)
        objective.assay.validation_weight = discount**2
        return replace(self, objective=objective, peaks=[climb(objective, self.peak.parameters)])

    @property
    def _all_scores(self) -> Floats:
        """The change in the parameters that comes nearest to adding one to each score."""
        return np.pad(self.objective.level, (0, self.objective.size - self.objective.width))

    def critical_value(self, contrast: Floats, level: float) -> float:
        """The root of the deviance at the ends of an interval: what takes the place of 1.96."""
        if (sandwich := self._for_limits.sandwich) is None:
            return critical_value(level)
        if not has_part(contrast[None], self.flat.directions)[0]:
            return sandwich.critical_value(contrast, level)
        inflation = np.sqrt(sandwich.design_effect(self.root.T))
        return float(inflation * critical_value(level, sandwich.n_clusters - 1))

    def ratio_test(self, smaller: "Solution", tested: Floats) -> tuple[float, float]:
        """Twice the gain in log-likelihood from freeing the ``tested`` contrasts, and its p-value.

        With clusters it is divided by the mean design effect of what is tested, and referred to F.
        That is Rao and Scott's correction, which unlike a Wald test survives separation.
        """
        statistic, count = max(2 * (self.log_likelihood - smaller.log_likelihood), 0.0), len(tested)
        if (sandwich := self.sandwich) is None:
            return statistic, float(special.chdtrc(count, statistic))
        finite = self._finite_axes(tested)
        statistic /= sandwich.design_effect(finite if len(finite) else self.root.T)
        degrees = [self.degrees_of_freedom(each) for each in finite] or [sandwich.n_clusters - 1]
        return statistic, float(special.fdtrc(count, np.mean(degrees), statistic / count))

    def _finite_axes(self, contrasts: Floats) -> Floats:
        """Uncorrelated combinations of the contrasts, as many as have a finite variance."""
        axes, lengths, _ = np.linalg.svd(contrasts @ self.flat.directions)
        finite = axes[:, np.count_nonzero(lengths > 1e-6) :].T @ contrasts
        return np.asarray(np.linalg.svd(finite @ self.root, full_matrices=False)[0].T @ finite)

    @cached_property
    def profiler(self) -> Profiler:
        fit = self._for_limits
        one_peak = not fit.flat.directions.size and has_one_peak(fit.objective, fit.peak)
        return Profiler(fit.objective, fit.peaks, fit.flat, one_peak=one_peak)

    @cached_property
    def _mean_profiler(self) -> Profiler:
        """Rival maxima agree on a mean risk, and risks that have gone to 0 add nothing to it.

        Those at 1 may be far too high, and only the slower search finds the way back from them.
        """
        if self.link.risk(self.score).max() > _NEARLY_CERTAIN:
            return self.profiler
        fit = self._for_limits
        return Profiler(fit.objective, fit.peaks, fit.flat, one_peak=True)

    @cached_property
    def _group_risks(self) -> GroupRisks | None:
        fit, hard = self._for_limits, not (self.profiler.regular or self.flat.ridges.size)
        return GroupRisks.of(fit.objective, fit.peaks) if hard else None

    def coefficient_limits(self, which: int, critical: float) -> tuple[float, float]:
        """Profile limits, where the root of the deviance is ``critical``."""

        def limit(way: int) -> float:
            if way * self.estimates[which] == np.inf:
                return way * np.inf
            floor, groups = self._for_limits.peak.value - critical**2 / 2, self._group_risks
            if groups and (found := groups.limit(which, way, floor)) is not None:
                return found
            return way * self.profiler.upper(Target(self.contrasts[which], way), critical)

        return limit(-1), limit(1)

    def accuracy(self, level: float | None = None) -> list[AccuracyEstimate]:
        """The assay's unknowns, with profile limits if given a ``level``."""
        assay, angles = self.objective.assay, self.objective.angles(self.peak.parameters)
        ends = np.full((assay.size, 2), np.nan)
        if level is not None and assay.size:
            with progress("Profiling the accuracy", assay.size) as advance:
                for which, axis in enumerate(self.contrasts[self.objective.blocks["assay"]]):
                    critical = self.critical_value(axis, level)
                    ends[which] = self.profiler.interval(axis, critical, (0, np.pi / 2))
                    advance()
        limits = np.sort([assay.values(each) for each in ends.T], axis=0).tolist()
        return list(map(AccuracyEstimate, assay.unknowns, assay.values(angles).tolist(), *limits))

    def mean_risk(self, rows: Ints | None = None) -> Smooth:
        """Of the specimens of these rows, or of all, averaged over any site effects."""
        objective, chosen = self.objective, slice(None) if rows is None else rows
        columns, offset = objective.columns[chosen], objective.offset[chosen]
        # Alike rows are computed once. Only they agree on a random combination of the columns.
        key = columns @ np.random.default_rng(0).normal(size=objective.width) + offset
        _, first, alike = np.unique(key, return_index=True, return_inverse=True)
        specimens = np.bincount(alike, self.tests.specimens[chosen])
        columns, offset, shares = columns[first], offset[first], specimens / specimens.sum()

        def at(parameters: Floats) -> tuple[float, Floats]:
            score, sds = columns @ parameters[: objective.width] + offset, objective.sds(parameters)
            risk, by_score, by_variance = mean_risk_slopes(self.link, score, float(sds @ sds))
            gradient = np.zeros(len(parameters))
            gradient[: objective.width] = (shares * by_score) @ columns
            gradient[objective.blocks["sd"]] = 2 * sds * (shares @ by_variance)
            return float(shares @ risk), gradient

        return at

    def risk_interval(self, risk: Smooth, level: float) -> tuple[float, float, float]:
        """A `mean_risk` and its profile limits."""

        def log_odds(parameters: Floats) -> tuple[float, Floats]:
            mean, gradient = risk(parameters)
            mean = min(mean + _TINY, 1 - 1e-15)
            return float(special.logit(mean)), gradient / (mean * (1 - mean))

        estimate, gradient = risk(self.peak.parameters)
        critical, centre = self.critical_value(gradient, level), log_odds(self.peak.parameters)[0]

        def limit(way: int) -> float:
            edge = max(way * centre, 0) - math.log(NO_RISK)
            end = self._mean_profiler.upper(Target(log_odds, way, self._all_scores), critical, edge)
            return float(special.expit(way * (end if end < edge else np.inf)))

        return estimate, limit(-1), limit(1)

    def contrast_intervals(
        self, first: Smooth, second: Smooth, level: float
    ) -> tuple[tuple[float, float], tuple[float, float]]:
        """Profile limits of the difference between two of `mean_risk`, and of their ratio."""
        top, boundless = self.peak.parameters, -math.log(NO_RISK)
        at_zero = [risk(top)[0] < NO_RISK for risk in (first, second)]
        profiler = self.profiler if any(at_zero) else self._mean_profiler
        gap, log_ratio = _minus(first, second), _minus(_logarithm(first), _logarithm(second))
        critical = self.critical_value(log_ratio(top)[1], level)
        ends = [
            np.inf if zero else profiler.upper(Target(log_ratio, way), critical, boundless)
            for zero, way in zip(at_zero, (-1, 1), strict=True)
        ]
        below, above = (end if end < boundless else np.inf for end in ends)
        difference = profiler.interval(gap, self.critical_value(gap(top)[1], level), (-1, 1))
        return difference, (math.exp(-below), math.exp(above))

    def require_identified_accuracy(self) -> None:
        assay, block = self.objective.assay, self.objective.blocks["assay"]
        if assay.validated.all():
            return
        on_ridge = np.linalg.norm(self.flat.ridges[block], axis=1) > 1e-3
        on_tail = has_part(self.contrasts[block], self.flat.tails)
        angles = self.peak.parameters[block]
        if_negative, if_positive = assay.chances(angles)
        useless = np.where(self.tests.results, 1, -1) * (if_positive - if_negative) <= 1e-6
        for which in np.flatnonzero(~assay.validated):
            unknown = assay.unknowns[which]
            if on_ridge[which] or on_tail[which]:
                raise refusal(
                    unknown,
                    "these retests do not identify it, since other values fit the results equally "
                    "well with other risks",
                )
            at_ceiling = np.cos(angles[which]) ** 2 < 1e-6
            if at_ceiling or useless[governed_by(unknown, self.tests)].any():
                raise refusal(
                    unknown,
                    "the retests agree so little that the assay looks no better than chance",
                )


def _logarithm(risk: Smooth) -> Smooth:
    def at(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = risk(parameters)
        return math.log(value + _TINY), gradient / (value + _TINY)

    return at


def _minus(first: Smooth, second: Smooth) -> Smooth:
    def at(parameters: Floats) -> tuple[float, Floats]:
        (one, its_slope), (other, slope) = first(parameters), second(parameters)
        return one - other, its_slope - slope

    return at
