"""The pooled log-likelihood as a function of a regression's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.accuracy import AssayParameters
from poolboost.inference.curvature import RowInformation, curvature_along
from poolboost.inference.newton import Peak, Point, Surface, blocks_of
from poolboost.inference.one_parameter import rough_risk
from poolboost.inference.scaling import SparseForm
from poolboost.likelihood.links import LOGIT, Link
from poolboost.parallel import one_blas_thread

# A change of one in an angle or an SD is like a change of this much in a score.
_ANGLE_SCALE = 10.0
_MAX_LOG_ODDS = 20.0


@dataclass(frozen=True)
class RowPoint(Point):
    """``score`` and ``residual`` have one value per row. Posteriors serve only a fitted assay."""

    score: Floats
    residual: Floats
    test_posterior: Floats | None


Fit: TypeAlias = Peak[RowPoint]


class Objective(Surface[RowPoint]):
    """The log-likelihood, less any penalty. Every row must be in some test.

    The parameters are one for each of ``columns``, which are orthogonal with a mean square of one,
    and then an angle for each unknown of the assay.
    """

    def __init__(
        self,
        columns: Floats,
        tests: PooledTests,
        link: Link,
        sparse_form: SparseForm | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.columns, self.tests, self.link, self.sparse_form = columns, tests, link, sparse_form
        self.offset = np.zeros(len(columns)) if offset is None else offset
        self.assay, self.width = AssayParameters(tests), columns.shape[1]
        self.blocks = blocks_of(coefficients=self.width, assay=self.assay.size, sd=0)
        self.n_terms = int(tests.repeats.sum())
        self.penalty: Floats | None = None
        self.penalty_centre: Floats | float = 0.0

    def angles(self, parameters: Floats) -> Floats:
        return parameters[self.blocks["assay"]]

    def sds(self, parameters: Floats) -> Floats:
        """Those of any site effects, with either sign."""
        return parameters[self.blocks["sd"]]

    def shifts(self, step: Floats) -> Floats:
        """What a step in the parameters adds to each row's score."""
        slopes, form = step[: self.width], self.sparse_form
        return self.columns @ slopes if form is None else form.basis @ (form.rotation @ slopes)

    def scores_at(self, parameters: Floats) -> Floats:
        return self.shifts(parameters) + self.offset

    def nearest(self, score: Floats) -> Floats:
        """The columns' parameters whose scores come nearest to these."""
        return self.along(score - self.offset) / len(score)

    def along(self, by_row: Floats) -> Floats:
        """The product of each column with one value per row."""
        form = self.sparse_form
        return by_row @ self.columns if form is None else form.transposed @ by_row @ form.rotation

    def at(self, parameters: Floats) -> RowPoint:
        score, likelihood = (
            self.scores_at(parameters),
            self.assay.likelihood(self.angles(parameters)),
        )
        found = likelihood.evaluate(score, self.link, test_posterior=self.assay.size > 0)
        by_row = found.gradient, found.test_posterior
        value, gradient = self.total(parameters, found.log_likelihood, *by_row)
        return RowPoint(parameters, value, gradient, score, *by_row)

    def total(
        self, parameters: Floats, value: float, residual: Floats, test_posterior: Floats | None
    ) -> tuple[float, Floats]:
        """The value and gradient, from the tests' log-likelihood and its slopes."""
        gradient = np.zeros(len(parameters))
        gradient[: self.width] = self.along(residual)
        if test_posterior is not None:
            validated, by_angle = self.assay.terms(self.angles(parameters), test_posterior)
            value, gradient[self.blocks["assay"]] = value + validated, by_angle
        if self.penalty is not None:
            distance = parameters - self.penalty_centre
            shrinkage = self.penalty @ distance
            value, gradient = value - float(distance @ shrinkage) / 2, gradient - shrinkage
        return value if np.isfinite(value + gradient.sum()) else -np.inf, gradient

    def information(self, point: RowPoint) -> Floats:
        """The observed information: minus the Hessian."""
        width = self.width
        information = np.zeros((self.size, self.size))
        information[:width, :width] = self._slope_information(point)
        if self.penalty is not None:
            information += self.penalty
        for angle in range(width, self.size):
            information[angle] = information[:, angle] = self.change(point, angle)
        return np.asarray((information + information.T) / 2)

    def change(
        self,
        point: RowPoint,
        which: int,
        gradient: Callable[[RowPoint], Floats] = lambda point: point.gradient,
    ) -> Floats:
        """How fast some gradient falls as one parameter rises."""
        scale = np.abs(self.columns[:, which]).max() if which < self.width else _ANGLE_SCALE
        axis = np.eye(1, self.size, which)[0] / scale
        along = curvature_along(
            lambda t: gradient(self.at(point.parameters + t * axis)), np.zeros(1)
        )
        return np.asarray(along * scale)

    def _slope_information(self, point: RowPoint) -> Floats:
        """The information about the columns' parameters."""
        likelihood = self.assay.likelihood(self.angles(point.parameters))

        def residual(score: Floats) -> Floats:
            return likelihood.evaluate(score, self.link).gradient

        if self._row_information is None:
            bends = (curvature_along(residual, point.score, column) for column in self.columns.T)
            return np.array([self.along(bend) for bend in bends])
        by_row = self._row_information.at(residual, point.score)
        if (form := self.sparse_form) is None:
            return np.asarray(self.columns.T @ (by_row @ self._by_row))
        inner = (form.transposed @ (by_row @ form.basis)).toarray()
        return np.asarray(form.rotation.T @ inner @ form.rotation)

    def reach(self, point: RowPoint, step: Floats) -> float:
        by_score = float((np.abs(self.shifts(step)) / (2 + np.abs(point.score))).max())
        return min(1 / max(by_score, 1e-12), self.assay.reach(self.angles(step)))

    def folded(self, parameters: Floats) -> Floats:
        angles = np.arcsin(np.abs(np.sin(self.angles(parameters))))
        return np.concatenate([parameters[: self.width], angles, np.abs(self.sds(parameters))])

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.columns)

    @cached_property
    def _row_information(self) -> RowInformation | None:
        """None where subgroups are so large that nudging along each column is cheaper."""
        subgroups = self.tests.subgroups
        small = np.bincount(subgroups).max() <= max(1, self.width // 2)
        return RowInformation(subgroups) if small else None

    def cluster_gradients(self, point: RowPoint, clusters: Ints) -> Floats:
        """Each cluster's share of the gradient: (clusters, parameters). Each row has a cluster."""
        tests, count = self.tests, int(clusters.max()) + 1
        by_cluster = sparse.csr_array((point.residual, (clusters, np.arange(tests.n_rows))))
        if (form := self.sparse_form) is None:
            by_column = by_cluster @ self._by_row
        else:
            by_column = (by_cluster @ form.basis) @ form.rotation
        if point.test_posterior is None:
            return np.asarray(by_column)
        cells = clusters[tests.membership.first_rows], np.arange(tests.n_tests)
        by_test = sparse.csr_array((np.ones(tests.n_tests), cells), (count, tests.n_tests))
        by_angle = self.assay.gradient(self.angles(point.parameters), point.test_posterior, by_test)
        return np.column_stack([by_column, by_angle])

    def cluster_information(self, point: RowPoint, clusters: Ints) -> Floats:
        """Each cluster's share of the information: (clusters, parameters, parameters)."""
        changes = [
            self.change(point, which, lambda moved: self.cluster_gradients(moved, clusters))
            for which in range(self.size)
        ]
        shares = np.stack(changes, axis=1)
        return np.asarray((shares + shares.transpose(0, 2, 1)) / 2)

    @cached_property
    def level(self) -> Floats:
        """The change in the columns' parameters that comes nearest to adding one to each score."""
        return np.asarray(self.columns.mean(axis=0))

    @cached_property
    def start(self) -> Floats:
        """A rough constant risk, and a fairly good assay."""
        constant = self.link.score(np.array([rough_risk(self.tests)])) - self.offset.mean()
        return np.append(self.level * constant, self.assay.angles())


def complete_information(tests: PooledTests, score: Floats, link: Link) -> Floats:
    """Each row's expected information about its score, were every status seen."""
    log_weight = link.log_hazard_slope(score) + link.log_slope(score) - link.log_risk(score)
    return np.asarray(tests.specimens * np.exp(log_weight))


def ridge_coefficients(
    design: sparse.csr_array,
    tests: PooledTests,
    precision: Floats,
    offset: Floats,
    link: Link = LOGIT,
    tolerance: float | None = None,
) -> Floats:
    """The posterior mode under normal priors with this ``precision``, one per column.

    It is a rough fit that, unlike maximum likelihood, exists for any columns. It needs no
    curvature, which on large pools would cost Newton's method many times the whole of this fit.
    """
    from scipy.optimize import minimize

    # Coefficients of like curvature take the optimiser tens of steps, not thousands.
    scale = (design.power(2).T @ complete_information(tests, offset, link) + precision) ** -0.5

    def loss(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scale * scaled
        fit = tests.likelihood.evaluate(offset + design @ coefficients, link)
        shrinkage = precision * coefficients
        slope = scale * (shrinkage - design.T @ fit.gradient)
        return shrinkage @ coefficients / 2 - fit.log_likelihood, slope

    with one_blas_thread():
        best = minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", tol=tolerance)
    return np.asarray(scale * best.x)


def moderated(log_odds: Floats) -> Floats:
    """Fitted log-odds, drawn in from infinity far enough to serve as an offset or a covariate."""
    return np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
