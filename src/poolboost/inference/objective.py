"""The pooled log-likelihood as a function of a regression's parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.accuracy import Evidence
from poolboost.inference.scaling import SparseForm
from poolboost.likelihood.core import Likelihood
from poolboost.likelihood.links import Link

# Central differences over this change in a score or an angle are good to about nine digits.
_NUDGE = 1e-4
_ANGLE_NUDGE = 1e-5


@dataclass(frozen=True)
class Point:
    """The objective at some parameters. ``score`` and ``residual`` have one value a row."""

    parameters: Floats
    value: float
    gradient: Floats
    score: Floats
    residual: Floats
    test_posterior: Floats | None


class Objective:
    """The log-likelihood, less any penalty.

    The parameters are one for each of ``columns``, which are orthogonal with a mean square of one,
    and then an angle for each unknown accuracy. Every row must be in some test.
    """

    def __init__(
        self, columns: Floats, tests: PooledTests, link: Link, sparse_form: SparseForm | None = None
    ) -> None:
        self.columns = columns
        self._sparse = sparse_form
        self.tests = tests
        self.link = link
        self.evidence = Evidence(tests)
        self.width = columns.shape[1]
        self.size = self.width + len(self.evidence.unknowns)
        self.penalty: Floats | None = None
        self.penalty_centre = np.zeros(self.size)
        self._latest: tuple[bytes, Likelihood] | None = None

    def likelihood(self, parameters: Floats) -> Likelihood:
        if self.size == self.width:
            return self.tests.likelihood
        angles = parameters[self.width :]
        latest = self._latest
        if latest is None or latest[0] != angles.tobytes():
            bound = self._any_likelihood.with_evidence(*self.evidence.at(angles))
            latest = self._latest = angles.tobytes(), bound
        return latest[1]

    @cached_property
    def _any_likelihood(self) -> Likelihood:
        return self.tests.with_accuracy(0.9, 0.9).likelihood

    def scores(self, parameters: Floats) -> Floats:
        slopes, form = parameters[: self.width], self._sparse
        return self.columns @ slopes if form is None else form.basis @ (form.rotation @ slopes)

    def _along(self, by_row: Floats) -> Floats:
        """The product of each column with one value a row."""
        form = self._sparse
        return by_row @ self.columns if form is None else self._transposed @ by_row @ form.rotation

    def at(self, parameters: Floats, *, posteriors: bool = False) -> Point:
        score = self.scores(parameters)
        wanted = posteriors or self.size > self.width
        found = self.likelihood(parameters).evaluate(score, self.link, test_posterior=wanted)
        value, gradient = found.log_likelihood, self._along(found.gradient)
        if self.size > self.width:
            by_angle = [part.sum() for part in self._angle_slopes(parameters, found.test_posterior)]
            gradient = np.append(gradient, by_angle)
        if self.penalty is not None:
            offset = parameters - self.penalty_centre
            pull = self.penalty @ offset
            value, gradient = value - float(offset @ pull) / 2, gradient - pull
        if not np.isfinite(value + gradient.sum()):
            value = -np.inf
        return Point(parameters, value, gradient, score, found.gradient, found.test_posterior)

    def _angle_slopes(self, parameters: Floats, test_posterior: Floats | None) -> list[Floats]:
        assert test_posterior is not None
        angles = enumerate(parameters[self.width :])
        return [self.evidence.slopes(which, angle, test_posterior) for which, angle in angles]

    def information(self, point: Point) -> Floats:
        """The observed information: minus the Hessian."""
        width = self.width
        information = np.zeros((self.size, self.size))
        information[:width, :width] = self._slope_information(point)
        if self.penalty is not None:
            information += self.penalty
        for angle in range(width, self.size):
            nudge = _ANGLE_NUDGE * np.eye(self.size)[angle]
            below, above = self.at(point.parameters - nudge), self.at(point.parameters + nudge)
            change = (below.gradient - above.gradient) / (2 * _ANGLE_NUDGE)
            information[angle] = information[:, angle] = change
        return np.asarray((information + information.T) / 2)

    def _slope_information(self, point: Point) -> Floats:
        """The information about the columns' parameters, by differences of the exact gradient."""
        likelihood = self.likelihood(point.parameters)

        def bend(nudge: Floats) -> Floats:
            below = likelihood.evaluate(point.score - nudge, self.link).gradient
            below -= likelihood.evaluate(point.score + nudge, self.link).gradient
            return below

        if self._seats is None:
            steps = zip(self._steps, self.columns.T, strict=False)
            return np.array([self._along(bend(s * column)) / (2 * s) for s, column in steps])
        nudges, neighbours = self._seats
        bends = np.column_stack([bend(nudge) for nudge in nudges]).ravel() / (2 * _NUDGE)
        starts = np.arange(0, len(bends) + 1, len(nudges))
        by_row = sparse.csr_array((bends, neighbours, starts), (len(point.score),) * 2)
        if (form := self._sparse) is None:
            return np.asarray(self.columns.T @ (by_row @ self._by_row))
        inner = (self._transposed @ (by_row @ form.basis)).toarray()
        return np.asarray(form.rotation.T @ inner @ form.rotation)

    @cached_property
    def _steps(self) -> Floats:
        reach = np.maximum(self.columns.max(axis=0), -self.columns.min(axis=0))
        return np.append(_NUDGE / reach, np.full(self.size - self.width, _ANGLE_NUDGE))

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.columns)

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        assert self._sparse is not None
        return self._sparse.basis.T.tocsr()

    @cached_property
    def _seats(self) -> tuple[Floats, Ints] | None:
        """Subgroups are independent, so the n-th rows of all of them can be nudged at once.

        These are those nudges, and for each row in turn the row that each nudges in its subgroup.
        None where subgroups are so large that nudging along each column is cheaper.
        """
        subgroups = self.tests.subgroups
        counts = np.bincount(subgroups)
        if counts.max() > max(1, self.width // 2):
            return None
        order, first = np.argsort(subgroups, kind="stable"), np.cumsum(counts) - counts
        seats = np.arange(counts.max())
        rows = order[first[:, None] + np.minimum(seats, counts[:, None] - 1)]
        nudges = np.zeros((len(seats), len(subgroups)))
        for seat in seats:
            nudges[seat, rows[counts > seat, seat]] = _NUDGE
        return nudges, rows[subgroups].ravel()

    def complete_weights(self, score: Floats) -> Floats:
        """Each row's expected information about its score, were every status seen."""
        link = self.link
        log_weight = link.log_hazard_slope(score) + link.log_slope(score) - link.log_risk(score)
        return np.asarray(self.tests.sizes * np.exp(log_weight))

    def cluster_gradients(self, point: Point) -> Floats:
        """Each cluster's share of the log-likelihood's gradient: (clusters, parameters)."""
        tests = self.tests
        rows = np.arange(tests.n_rows)
        by_column = sparse.csr_array((point.residual, (tests.groups, rows))) @ self.columns
        if self.size == self.width:
            return np.asarray(by_column)
        clusters = tests.test_groups
        slopes = self._angle_slopes(point.parameters, point.test_posterior)
        by_angle = [
            np.bincount(clusters[positions], part, tests.n_groups)
            for positions, part in zip(self.evidence.positions, slopes, strict=True)
        ]
        return np.column_stack([by_column, *by_angle])

    def cluster_information(self, point: Point) -> Floats:
        """Each cluster's share of the information: (clusters, parameters, parameters)."""
        shares = np.empty((self.tests.n_groups, self.size, self.size))
        for position, nudge in enumerate(np.diag(self._steps)):
            below = self.cluster_gradients(self.at(point.parameters - nudge))
            above = self.cluster_gradients(self.at(point.parameters + nudge))
            shares[:, position] = (below - above) / (2 * nudge[position])
        return np.asarray((shares + shares.transpose(0, 2, 1)) / 2)

    @cached_property
    def level(self) -> Floats:
        """The change in the columns' parameters that comes nearest to adding one to each score."""
        return np.asarray(self.columns.mean(axis=0))

    @cached_property
    def start(self) -> Floats:
        """One rough risk for everybody, and a fairly good assay."""
        tests = self.tests
        rate = (tests.results.sum() + 0.5) / (tests.pool_sizes.sum() + 1)
        angles = [unknown.angle(0.05) for unknown in self.evidence.unknowns]
        return np.append(self.level * self.link.score(np.array([rate])), angles)
