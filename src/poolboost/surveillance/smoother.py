"""The posterior of every cell's log hazard, by Laplace's approximation on the pooled likelihood.

The weights of all components are held in units of their standard deviation, which is estimated by
MacKay's rule: the weights' sum of squares over their effective number.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.codes import indicator_matrix
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.curvature import RowInformation
from poolboost.inference.elimination import Elimination
from poolboost.inference.newton import Point, Surface, blocks_of, climb
from poolboost.inference.one_parameter import rough_risk
from poolboost.models.prevalence.curves import CLOGLOG
from poolboost.surveillance.calendar import WEEKS_IN_YEAR

RECENT_WEEKS = 4
# Gaussian basis functions this many of their widths apart add up to a process of even variance.
_SPACING = 1.25
_REACH = 3
# The prior on each variance counts as this many weights seen at its usual size.
_PRIOR_WEIGHTS = 2.0
_MOST_UPDATES = 30
# In log-likelihood, and then as a share of each standard deviation.
_NEAR_PEAK, _AT_PEAK = 5.0, 0.5
_SETTLED = 0.025
_PROBES = 48
_LARGEST_MOVE = 2.0
_LARGEST_SD = 1.5


@dataclass(frozen=True)
class Component:
    """A part of the log hazard: a sum of basis functions, or of levels, with normal weights.

    ``basis`` has a row for each of ``codes``' values. ``usual_sd`` centres a weak prior.
    """

    name: str
    codes: Ints
    basis: sparse.csr_array
    usual_sd: float


def _components(cells: pd.DataFrame, last_week: int) -> Iterator[Component]:
    """For cells with a code for their week, area, species and site. Widths are in weeks."""
    week = cells["week"].to_numpy()
    whole = np.zeros_like(week)
    yield _levels("level", whole, 3.0)
    yield _curve("season", week, whole, 7.0, 1.0, yearly=True)
    yield _curve("season's detail", week, whole, 2.5, 0.5, yearly=True)
    yield _curve("year", week, whole, 20.0, 0.5)
    yield _curve("months", week, whole, 5.0, 0.4)
    yield _curve("weeks", week, whole, 2.0, 0.3)
    yield _levels("week", week, 0.2)
    for key, width in (("area", 3.0), ("species", 5.0)):
        if (codes := cells[key].to_numpy()).any():
            yield _levels(key, codes, 0.5)
            yield _curve(f"{key} over time", week, codes, width, 0.4)
    if (area := cells["area"].to_numpy()).any():
        yield _levels("area in one week", area * 10**6 + week, 0.3)
    if (site := cells["site"].to_numpy()).any():
        yield _levels("site", site, 0.5)
        recent = _levels("site lately", np.where(week > last_week - RECENT_WEEKS, site, -1), 0.4)
        earlier = int(week.min() <= last_week - RECENT_WEEKS)
        yield replace(recent, basis=recent.basis[:, earlier:])


def _levels(name: str, codes: Ints, usual_sd: float) -> Component:
    levels, codes = np.unique(codes, return_inverse=True)
    return Component(name, codes, sparse.eye_array(len(levels), format="csr"), usual_sd)


def _curve(
    name: str, week: Ints, group: Ints, width: float, usual_sd: float, *, yearly: bool = False
) -> Component:
    """A smooth course over time for each group, which may repeat every year."""
    _, first, codes = np.unique(group * 10**6 + week, return_index=True, return_inverse=True)
    in_a_year = round(WEEKS_IN_YEAR / (_SPACING * width))
    step = WEEKS_IN_YEAR / in_a_year
    knots = np.round(week[first, None] / step) + np.arange(-_REACH, _REACH + 1)
    heights: Floats = np.exp(-(((week[first, None] - knots * step) / width) ** 2) / 2)
    knots = knots % in_a_year if yearly else knots
    columns = np.unique(group[first, None] * 10**6 + knots, return_inverse=True)[1].ravel()
    heights /= np.linalg.norm(heights, axis=1, keepdims=True)
    rows = np.arange(len(first)).repeat(knots.shape[1])
    return Component(name, codes, sparse.csr_array((heights.ravel(), (rows, columns))), usual_sd)


class Smoother(Surface[Point]):
    """It keeps its weights and variances, so that each week's fit starts from the one before."""

    def __init__(self, tests: PooledTests, cell: Ints, cells: pd.DataFrame, last_week: int) -> None:
        """``cell`` holds each row's position in ``cells``."""
        self._tests, parts = tests, list(_components(cells, last_week))
        self._placement = sparse.hstack(
            [indicator_matrix(part.codes) for part in parts], format="csr"
        )
        self._basis = sparse.block_diag([part.basis for part in parts], format="csr")
        widths = {part.name: part.basis.shape[1] for part in parts}
        self.blocks, self.n_terms = blocks_of(**widths), tests.n_tests
        self._part = np.arange(len(parts)).repeat(list(widths.values()))
        self._usual = np.array([part.usual_sd for part in parts])
        self._sds, self._weights = self._usual.copy(), np.zeros(self.size)

        # A unit is the rows of one cell in one subgroup, which always move together.
        key = tests.subgroups * self._placement.shape[0] + cell
        _, first, self._unit = np.unique(key, return_index=True, return_inverse=True)
        self._unit_cell, self._unit_subgroup = cell[first], tests.subgroups[first]
        self._by_unit = self._placement[self._unit_cell]
        self._curvature = RowInformation(self._unit_subgroup)

    def fit(self, known: Bools) -> None:
        """Fit to the ``known`` subgroups, stepping the weights and the variances in turn."""
        tests, self._known = self._tests, known
        self._centre = np.log(rough_risk(tests, tests.first_stage & known[tests.test_subgroups]))
        for _ in range(_MOST_UPDATES):
            point = self.at(self._weights)
            self._factor = self.information(point)
            step = self._factor.solve(point.gradient)
            self._weights = self._weights + min(1, self.reach(point, step)) * step
            gain = step @ point.gradient / 2
            sds = self._better_sds() if gain < _NEAR_PEAK else self._sds
            if gain < _AT_PEAK and np.abs(np.log(sds / self._sds)).max() < _SETTLED:
                return
            self._weights, self._sds = self._weights * (self._sds / sds)[self._part], sds
        peak = climb(self, self._weights)
        self._weights, self._factor = peak.parameters, peak.information

    def _better_sds(self) -> Floats:
        explained = 1 - (self._probes * self._factor.solve(self._probes)).mean(axis=1)
        effective = np.maximum(np.bincount(self._part, explained), 0)
        squares = np.bincount(self._part, self._weights**2) * self._sds**2
        prior = _PRIOR_WEIGHTS * self._usual**2
        return np.asarray(np.sqrt((squares + prior) / (effective + _PRIOR_WEIGHTS)))

    @cached_property
    def _probes(self) -> Floats:
        """Random signs, which give a trace without the inverse (Hutchinson's estimate)."""
        return np.random.default_rng(0).choice([-1.0, 1.0], (self.size, _PROBES))

    def draws(
        self, count: int, rng: np.random.Generator, shared_sd: float = 0
    ) -> Callable[[Ints], Floats]:
        """From some cells to their log hazards, (cells, draws), with any error shared by them all.

        Draws lie in opposite pairs about the posterior's mean. Where positives are few that is
        below the mode: one Newton step on the gradient averaged over each cell's posterior finds
        it.
        """
        noise = self._scaled_basis @ self._factor.draws(
            rng.standard_normal((self.size, count // 2))
        )
        variance = sum((self._placement @ column) ** 2 for column in noise.T[:100])
        sd = np.sqrt(variance / min(count // 2, 100))[self._unit_cell].clip(max=_LARGEST_SD)
        score = self._scores(self._weights)
        averaged = (self._slopes(score + sd) + self._slopes(score - sd)) / 2
        mean = self._weights + self._factor.solve(self._along(averaged) - self._weights)
        # The first component is the overall level.
        noise[0] += shared_sd * rng.standard_normal(count // 2)
        by_level = (self._scaled_basis @ mean)[:, None] + np.hstack([noise, -noise])
        by_level[0] += self._centre
        return lambda cells: np.asarray(self._placement[cells] @ by_level)

    def infected(self, specimens: Ints) -> tuple[Floats, Floats]:
        """The infected among each tested cell's specimens, as expected before and after testing.

        The log-likelihood's slope is the difference of the two, times the hazard over the risk.
        """
        scores = self._scores(self._weights)
        log_hazard = np.empty(len(specimens))
        log_hazard[self._unit_cell] = scores
        risk, slope = CLOGLOG.risk(log_hazard), np.bincount(self._unit_cell, self._slopes(scores))
        return specimens * risk, (specimens * risk + slope * risk / np.exp(log_hazard)).clip(min=0)

    def at(self, parameters: Floats) -> Point:
        found = self._tests.likelihood.evaluate(self._scores(parameters)[self._unit], CLOGLOG)
        value = found.by_subgroup[self._known].sum() - parameters @ parameters / 2
        return Point(parameters, value, self._along(self._summed(found.gradient)) - parameters)

    def information(self, point: Point) -> Elimination:
        by_unit = self._curvature.at(self._slopes, self._scores(point.parameters))
        by_level = self._by_unit.T @ (by_unit @ self._by_unit)
        basis = self._scaled_basis
        information = basis.T @ (by_level @ basis)
        return Elimination.damped((information + information.T) / 2 + sparse.eye_array(self.size))

    def reach(self, point: Point, step: Floats) -> float:
        moves = self._placement @ (self._scaled_basis @ step)
        return _LARGEST_MOVE / max(float(np.abs(moves).max()), 1e-12)

    @property
    def _scaled_basis(self) -> sparse.csr_array:
        return sparse.csr_array(self._basis * self._sds[self._part])

    def _scores(self, weights: Floats) -> Floats:
        by_level = self._basis @ (self._sds[self._part] * weights)
        return np.asarray(self._centre + self._by_unit @ by_level)

    def _slopes(self, scores: Floats) -> Floats:
        return self._summed(self._tests.likelihood.evaluate(scores[self._unit], CLOGLOG).gradient)

    def _summed(self, by_row: Floats) -> Floats:
        return np.where(self._known[self._unit_subgroup], np.bincount(self._unit, by_row), 0)

    def _along(self, by_unit: Floats) -> Floats:
        return np.asarray(self._sds[self._part] * (by_unit @ self._by_unit @ self._basis))
