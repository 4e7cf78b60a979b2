"""The posterior of every cell's log hazard, by Laplace's approximation on the pooled likelihood.

The weights of all components are held in units of their standard deviation, which is estimated by
MacKay's rule: the weights' sum of squares over their effective number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.curvature import RowInformation, SparseFactor
from poolboost.inference.newton import climb
from poolboost.inference.surface import Point, Surface, blocks_of
from poolboost.likelihood.links import LINKS
from poolboost.surveillance.components import Component

CLOGLOG = LINKS["cloglog"]
# The prior on each variance counts as this many weights seen at its usual size.
_PRIOR_WEIGHTS = 2.0
_MOST_UPDATES = 30
# In log-likelihood, and then as a share of each standard deviation.
_NEAR_PEAK, _AT_PEAK = 5.0, 0.5
_SETTLED = 0.025
_PROBES = 48
_LARGEST_MOVE = 2.0
_LARGEST_SPREAD = 1.5
_CELLS_AT_ONCE = 4096


@dataclass(frozen=True)
class LogHazards:
    """Draws from a posterior, as one value for each level of every component."""

    placement: sparse.csr_array
    by_level: Floats

    def of(self, cells: Ints) -> Floats:
        """(cells, draws)."""
        return np.asarray(self.placement[cells] @ self.by_level)

    def mean_rates(self, weights: sparse.sparray) -> Floats:
        """(groups, draws): the mean risk under each row of (groups, cells) weights."""
        weights = sparse.csc_array(weights)
        used = np.flatnonzero(np.diff(weights.indptr))
        total = np.zeros((weights.shape[0], self.by_level.shape[1]))
        for start in range(0, len(used), _CELLS_AT_ONCE):
            cells = used[start : start + _CELLS_AT_ONCE]
            total += weights[:, cells] @ CLOGLOG.risk(self.of(cells))
        return np.asarray(total / weights.sum(axis=1)[:, None])


class Smoother(Surface[Point]):
    """It keeps its weights and variances, so that each week's fit starts from the one before."""

    def __init__(self, tests: PooledTests, cell: Ints, parts: list[Component]) -> None:
        self._tests = tests
        self._placement = sparse.hstack([indicators(part.codes) for part in parts], format="csr")
        self._basis = sparse.block_diag([part.basis for part in parts], format="csr")
        widths = {part.name: part.basis.shape[1] for part in parts}
        self.blocks, self.n_terms = blocks_of(**widths), tests.n_tests
        self._part = np.arange(len(parts)).repeat(list(widths.values()))
        self._usual = np.array([part.usual_sd for part in parts])
        self.sds, self._weights = self._usual.copy(), np.zeros(self.size)

        # A unit is the rows of one cell in one subgroup, which always move together.
        key = tests.subgroups * self._placement.shape[0] + cell
        _, first, self._unit = np.unique(key, return_index=True, return_inverse=True)
        self._unit_cell, self._unit_subgroup = cell[first], tests.subgroups[first]
        self._by_unit = self._placement[self._unit_cell]
        self._curvature = RowInformation(self._unit_subgroup)

    def fit(self, known: Bools) -> None:
        """Fit to the ``known`` subgroups, stepping the weights and the variances in turn."""
        tests, self._known = self._tests, known
        counted = tests.test_repeats * (tests.first_stage & known[tests.test_subgroups])
        self._centre = np.log((counted @ tests.results + 0.5) / (counted @ tests.pool_sizes + 1))
        for _ in range(_MOST_UPDATES):
            point = self.at(self._weights)
            self._factor = SparseFactor(self.information(point))
            step = self._factor.solve(point.gradient)
            self._weights = self._weights + min(1, self.reach(point, step)) * step
            gain = step @ point.gradient / 2
            sds = self._better_sds() if gain < _NEAR_PEAK else self.sds
            if gain < _AT_PEAK and np.abs(np.log(sds / self.sds)).max() < _SETTLED:
                return
            self._weights, self.sds = self._weights * (self.sds / sds)[self._part], sds
        peak = climb(self, self._weights)
        self._weights, self._factor = peak.parameters, SparseFactor(peak.information)

    def _better_sds(self) -> Floats:
        explained = 1 - (self._probes * self._factor.solve(self._probes)).mean(axis=1)
        effective = np.maximum(np.bincount(self._part, explained), 0)
        squares = np.bincount(self._part, self._weights**2) * self.sds**2
        prior = _PRIOR_WEIGHTS * self._usual**2
        return np.asarray(np.sqrt((squares + prior) / (effective + _PRIOR_WEIGHTS)))

    @cached_property
    def _probes(self) -> Floats:
        """Random signs, which give a trace without the inverse (Hutchinson's estimate)."""
        return np.random.default_rng(0).choice([-1.0, 1.0], (self.size, _PROBES))

    def draws(self, count: int, rng: np.random.Generator, shared_sd: float = 0) -> LogHazards:
        """Draws in opposite pairs about the posterior's mean, with any error shared by all cells.

        Where positives are few the mean lies below the mode. One Newton step on the gradient
        averaged over each cell's uncertainty finds it.
        """
        noise = self._scaled_basis @ self._factor.draws(
            rng.standard_normal((self.size, count // 2))
        )
        variance = sum((self._placement @ column) ** 2 for column in noise.T[:100])
        spread = np.sqrt(variance / min(count // 2, 100))[self._unit_cell].clip(max=_LARGEST_SPREAD)
        score = self._scores(self._weights)
        averaged = (self._slopes(score + spread) + self._slopes(score - spread)) / 2
        mean = self._weights + self._factor.solve(self._along(averaged) - self._weights)
        # The first component is the overall level.
        noise[0] += shared_sd * rng.standard_normal(count // 2)
        by_level = (self._scaled_basis @ mean)[:, None] + np.hstack([noise, -noise])
        by_level[0] += self._centre
        return LogHazards(self._placement, by_level)

    def at(self, parameters: Floats) -> Point:
        found = self._tests.likelihood.evaluate(self._scores(parameters)[self._unit], CLOGLOG)
        value = found.by_subgroup[self._known].sum() - parameters @ parameters / 2
        return Point(parameters, value, self._along(self._summed(found.gradient)) - parameters)

    def information(self, point: Point) -> sparse.csc_array:
        by_unit = self._curvature.at(self._slopes, self._scores(point.parameters))
        by_level = self._by_unit.T @ (by_unit @ self._by_unit)
        basis = self._scaled_basis
        information = basis.T @ (by_level @ basis)
        return sparse.csc_array((information + information.T) / 2 + sparse.eye_array(self.size))

    def reach(self, point: Point, step: Floats) -> float:
        moves = self._placement @ (self._scaled_basis @ step)
        return _LARGEST_MOVE / max(float(np.abs(moves).max()), 1e-12)

    @property
    def _scaled_basis(self) -> sparse.csr_array:
        return sparse.csr_array(self._basis * self.sds[self._part])

    def _scores(self, weights: Floats) -> Floats:
        by_level = self._basis @ (self.sds[self._part] * weights)
        return np.asarray(self._centre + self._by_unit @ by_level)

    def _slopes(self, scores: Floats) -> Floats:
        return self._summed(self._tests.likelihood.evaluate(scores[self._unit], CLOGLOG).gradient)

    def _summed(self, by_row: Floats) -> Floats:
        return np.where(self._known[self._unit_subgroup], np.bincount(self._unit, by_row), 0)

    def _along(self, by_unit: Floats) -> Floats:
        return np.asarray(self.sds[self._part] * (by_unit @ self._by_unit @ self._basis))


def indicators(codes: Ints) -> sparse.csr_array:
    """(rows, codes)."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
