"""The pooled log-likelihood as a function of a regression's parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.accuracy import AssayParameters
from poolboost.inference.curvature import RowInformation, curvature_along
from poolboost.inference.newton import Peak
from poolboost.inference.one_parameter import rough_risk
from poolboost.inference.ridge import complete_information
from poolboost.inference.scaling import SparseForm
from poolboost.inference.surface import Point, Surface, blocks_of
from poolboost.likelihood.core import Likelihood
from poolboost.likelihood.links import Link

# A change of one in an angle is like a change of this much in a score.
_ANGLE_SCALE = 10.0


@dataclass(frozen=True)
class RowPoint(Point):
    """``score`` and ``residual`` have one value per row."""

    score: Floats
    residual: Floats
    test_posterior: Floats | None


Fit: TypeAlias = Peak[RowPoint]


class Objective(Surface[RowPoint]):
    """The log-likelihood, less any penalty.

    The parameters are one for each of ``columns``, which are orthogonal with a mean square of one,
    and then an angle for each unknown of the assay. Every row must be in some test.
    """

    def __init__(
        self,
        columns: Floats,
        tests: PooledTests,
        link: Link,
        sparse_form: SparseForm | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.offset = offset
        self.columns = columns
        self.sparse_form = sparse_form
        self.tests = tests
        self.link = link
        self.assay = AssayParameters(tests)
        self.width = columns.shape[1]
        self.blocks = blocks_of(coefficients=self.width, assay=self.assay.size)
        self.n_terms = int(tests.repeats.sum())
        self.penalty: Floats | None = None
        self.penalty_centre = np.zeros(self.size)

    def angles(self, parameters: Floats) -> Floats:
        return parameters[self.blocks["assay"]]

    def likelihood(self, parameters: Floats) -> Likelihood:
        return self.assay.likelihood(self.angles(parameters))

    def scores(self, parameters: Floats) -> Floats:
        slopes, form = parameters[: self.width], self.sparse_form
        return self.columns @ slopes if form is None else form.basis @ (form.rotation @ slopes)

    def nearest(self, score: Floats) -> Floats:
        """The columns' parameters whose scores come nearest to these."""
        return self.along(score if self.offset is None else score - self.offset) / len(score)

    def along(self, by_row: Floats) -> Floats:
        """The product of each column with one value per row."""
        form = self.sparse_form
        return by_row @ self.columns if form is None else self._transposed @ by_row @ form.rotation

    def at(self, parameters: Floats, *, posteriors: bool = False) -> RowPoint:
        score = self.scores(parameters)
        if self.offset is not None:
            score += self.offset
        wanted = posteriors or self.assay.size > 0
        found = self.likelihood(parameters).evaluate(score, self.link, test_posterior=wanted)
        value, gradient = found.log_likelihood, self.along(found.gradient)
        if self.assay.size:
            assert found.test_posterior is not None
            angles = self.angles(parameters)
            validated, by_angle = self.assay.validation(angles)
            by_angle += self.assay.gradient(angles, found.test_posterior)
            value, gradient = value + validated, np.append(gradient, by_angle)
        if self.penalty is not None:
            offset = parameters - self.penalty_centre
            shrinkage = self.penalty @ offset
            value, gradient = value - float(offset @ shrinkage) / 2, gradient - shrinkage
        if not np.isfinite(value + gradient.sum()):
            value = -np.inf
        return RowPoint(parameters, value, gradient, score, found.gradient, found.test_posterior)

    def information(self, point: RowPoint) -> Floats:
        """The observed information: minus the Hessian."""
        width = self.width
        information = np.zeros((self.size, self.size))
        information[:width, :width] = self._slope_information(point)
        if self.penalty is not None:
            information += self.penalty
        for angle in range(width, self.size):
            information[angle] = information[:, angle] = self._change(
                lambda p: p.gradient, point, angle
            )
        return np.asarray((information + information.T) / 2)

    def _change(
        self, gradient: Callable[[RowPoint], Floats], point: RowPoint, which: int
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
        likelihood = self.likelihood(point.parameters)

        def residual(score: Floats) -> Floats:
            return likelihood.evaluate(score, self.link).gradient

        if self._row_information is None:
            bends = (curvature_along(residual, point.score, column) for column in self.columns.T)
            return np.array([self.along(bend) for bend in bends])
        by_row = self._row_information.at(residual, point.score)
        if (form := self.sparse_form) is None:
            return np.asarray(self.columns.T @ (by_row @ self._by_row))
        inner = (self._transposed @ (by_row @ form.basis)).toarray()
        return np.asarray(form.rotation.T @ inner @ form.rotation)

    def reach(self, point: RowPoint, step: Floats) -> float:
        by_score = float((np.abs(self.scores(step)) / (2 + np.abs(point.score))).max())
        return min(1 / max(by_score, 1e-12), self.assay.reach(self.angles(step)))

    def folded(self, parameters: Floats) -> Floats:
        return self.with_angles(parameters, self.assay.folded(self.angles(parameters)))

    def with_angles(self, parameters: Floats, angles: Floats) -> Floats:
        changed = parameters.copy()
        changed[self.blocks["assay"]] = angles
        return changed

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.columns)

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        assert self.sparse_form is not None
        return self.sparse_form.basis.T.tocsr()

    @cached_property
    def _row_information(self) -> RowInformation | None:
        """None where subgroups are so large that nudging along each column is cheaper."""
        subgroups = self.tests.subgroups
        small = np.bincount(subgroups).max() <= max(1, self.width // 2)
        return RowInformation(subgroups) if small else None

    def complete_weights(self, score: Floats) -> Floats:
        """Each row's expected information about its score, were every status seen."""
        return complete_information(self.tests, score, self.link)

    def cluster_gradients(self, point: RowPoint, clusters: Ints) -> Floats:
        """Each cluster's share of the gradient: (clusters, parameters). Each row has a cluster."""
        tests, count = self.tests, int(clusters.max()) + 1
        by_cluster = sparse.csr_array((point.residual, (clusters, np.arange(tests.n_rows))))
        if (form := self.sparse_form) is None:
            by_column = by_cluster @ self._by_row
        else:
            by_column = (by_cluster @ form.basis) @ form.rotation
        if not self.assay.size:
            return np.asarray(by_column)
        assert point.test_posterior is not None
        cells = clusters[tests.rows[tests.starts[:-1]]], np.arange(tests.n_tests)
        by_test = sparse.csr_array((np.ones(tests.n_tests), cells), (count, tests.n_tests))
        by_angle = self.assay.gradient(self.angles(point.parameters), point.test_posterior, by_test)
        return np.column_stack([by_column, by_angle])

    def cluster_information(self, point: RowPoint, clusters: Ints) -> Floats:
        """Each cluster's share of the information: (clusters, parameters, parameters)."""
        gradients = partial(self.cluster_gradients, clusters=clusters)
        shares = np.stack([self._change(gradients, point, i) for i in range(self.size)], axis=1)
        return np.asarray((shares + shares.transpose(0, 2, 1)) / 2)

    @cached_property
    def level(self) -> Floats:
        """The change in the columns' parameters that comes nearest to adding one to each score."""
        return np.asarray(self.columns.mean(axis=0))

    @cached_property
    def start(self) -> Floats:
        """A rough constant risk, and a fairly good assay."""
        rate = rough_risk(self.tests)
        shift = 0.0 if self.offset is None else self.offset.mean()
        return np.append(self.level * (self.link.score(np.array([rate])) - shift), self.assay.start)
