"""Fit a model matrix to pooled tests. Regression and joint prevalence both rest on this."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.inference import accuracy
from poolboost.inference.clusters import Sandwich, critical_value
from poolboost.inference.curvature import information_of
from poolboost.inference.em import expectation_maximisation
from poolboost.inference.flatness import Flatness, flatness_at, has_part, limits_of
from poolboost.inference.groupings import is_within, joint_codes
from poolboost.inference.newton import climb, complement
from poolboost.inference.objective import Fit, Objective
from poolboost.inference.scaling import Scaling, scaling_of, sparse_form
from poolboost.inference.search import peaks_from
from poolboost.likelihood.links import Link

# Clusters times parameters squared: the leverage correction holds that many numbers, thrice.
_MAX_LEVERAGE_CELLS = 40_000_000


@dataclass(frozen=True)
class Solution:
    """A fit together with its data. It lasts only while something is computed from it."""

    objective: Objective
    scaling: Scaling
    peaks: list[Fit]
    flat: Flatness
    correct_leverage: bool = True
    groups: Ints | None = field(default=None, kw_only=True)
    """Each row's column, if the model is just one risk for each of some groups."""

    @property
    def peak(self) -> Fit:
        return self.peaks[0]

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

    @cached_property
    def root(self) -> Floats:
        """Times its transpose, the inverse of the information where that is not flat."""
        rest = complement(self.flat.directions)
        values, axes = np.linalg.eigh(rest.T @ self.peak.information @ rest)
        return np.asarray(rest @ axes / np.sqrt(np.maximum(np.abs(values), 1e-300)))

    @cached_property
    def sandwich(self) -> Sandwich | None:
        """The robust covariance, if there are clusters to compare."""
        tests = self.objective.tests
        if tests.clusters is None or tests.n_groups < 2 or not self.root.size:
            return None
        crossed = tests.crossed_clusters
        sandwich = self._sandwich_by(tests.groups) if crossed is None else self._multiway(crossed)
        if not (assay := self.objective.assay).validated.any():
            return sandwich
        # Validation studies are independent of the clusters, and their variance is the model's.
        block, inverse = self.objective.blocks["assay"], self.root @ self.root.T
        known = information_of(lambda at: assay.validation(at)[1], self.peak.parameters[block])
        return sandwich.plus(inverse[:, block] @ np.maximum(known, 0) @ inverse[block])

    def _multiway(self, crossed: Ints) -> Sandwich:
        subgroups = self.objective.tests.subgroups
        # Multiway clustering (Cameron, Gelbach and Miller): each further grouping adds what it
        # holds beyond its overlap with the first. Subgroups are one where pools span clusters.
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

    def critical_value(self, which: int, level: float) -> float:
        """The root of the deviance at the ends of one coefficient's or angle's interval."""
        if self.sandwich is None:
            return critical_value(level)
        if np.isfinite(self.estimates[which]):
            return self.sandwich.critical_value(self.contrasts[which], level)
        inflation = np.sqrt(self.sandwich.design_effect(self.root.T))
        return float(inflation * critical_value(level, self.sandwich.n_clusters - 1))

    @property
    def effective_parameters(self) -> float:
        penalty, size = self.objective.penalty, self.objective.size
        return float(size if penalty is None else size - np.sum(penalty @ self.root * self.root))


def solve(
    matrix: Floats,
    tests: PooledTests,
    link: Link,
    *,
    intercept: bool,
    method: str = "direct",
    ridge: float = 0.0,
    correct_leverage: bool = True,
    also_from: Solution | None = None,
    offset: Floats | None = None,
) -> Solution:
    """Find the highest maximum. Every row must be tested; `Redundant` columns are raised.

    ``also_from`` is the fit of a model nested in this one, which the result is never below.
    """
    scaling = scaling_of(matrix, intercept=intercept)
    objective = Objective(scaling.apply(matrix), tests, link, sparse_form(matrix, scaling), offset)
    accuracy.require_retests(tests)
    width = objective.width
    if ridge > 0:
        # The penalty is on each coefficient per standard deviation, so that units do not matter.
        centred = matrix - np.average(matrix, axis=0, weights=tests.repeats)
        deviations = np.sqrt(np.average(centred**2, axis=0, weights=tests.repeats))
        standardised = (deviations[:, None] * scaling.rotation)[int(intercept) :]
        objective.penalty = np.zeros((objective.size, objective.size))
        objective.penalty[:width, :width] = ridge * standardised.T @ standardised

    start = objective.start
    if method == "em":
        start = expectation_maximisation(objective, start)
    first = climb(objective, start)
    if also_from is not None and also_from.peak.value > first.value:
        slopes = objective.nearest(also_from.peak.point.score)
        angles = also_from.peak.parameters[also_from.objective.width :]
        first = climb(objective, np.append(slopes, angles))
    if first.value == -np.inf:
        raise ConvergenceError("The results have no chance at the starting values of this model.")
    peaks = peaks_from(objective, first, np.asarray(np.linalg.inv(scaling.rotation).T))
    flat = flatness_at(objective, peaks[0])
    groups = (
        matrix.argmax(axis=1) if not ridge and offset is None and _is_partition(matrix) else None
    )
    solution = Solution(objective, scaling, peaks, flat, correct_leverage, groups=groups)
    require_identified_accuracy(solution)
    return solution


def _is_partition(matrix: Floats) -> bool:
    return np.count_nonzero(matrix) == len(matrix) and bool((matrix.max(axis=1) == 1).all())


def require_identified_accuracy(solution: Solution) -> None:
    objective, block = solution.objective, solution.objective.blocks["assay"]
    if objective.assay.validated.all():
        return
    on_ridge = np.linalg.norm(solution.flat.ridges[block], axis=1) > 1e-3
    on_tail = has_part(solution.contrasts[block], solution.flat.tails)
    angles = solution.peak.parameters[block]
    if_negative, if_positive = objective.assay.chances(angles)
    useless = np.where(objective.tests.results, 1, -1) * (if_positive - if_negative) <= 1e-6
    for which, unknown in enumerate(objective.assay.unknowns):
        if unknown.counts is not None:
            continue
        if on_ridge[which] or on_tail[which]:
            raise accuracy.refusal(
                unknown,
                "these retests do not identify it, since other values fit the results equally "
                "well with other risks",
            )
        at_ceiling = np.cos(angles[which]) ** 2 < 1e-6
        if at_ceiling or useless[accuracy.governed_by(unknown, objective.tests)].any():
            raise accuracy.refusal(
                unknown, "the retests agree so little that the assay looks no better than chance"
            )
