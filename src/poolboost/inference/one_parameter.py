"""The maximum and the likelihood-ratio limits of a log-likelihood with one parameter."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.likelihood.links import LOGIT, Link

ValueAndSlope: TypeAlias = Callable[[float], tuple[float, float]]
_TIE = 1e-10


def root_between(
    function: Callable[[float], float | Floats], one: float, other: float, tolerance: float = 1e-13
) -> float:
    from scipy.optimize import brentq

    ends = {one: float(function(one)), other: float(function(other))}
    # Rounding can move a root that lies on a point of a grid to just outside its bracket.
    if np.sign(ends[one]) == np.sign(ends[other]):
        return one if abs(ends[one]) < abs(ends[other]) else other
    return float(
        brentq(lambda at: ends[at] if at in ends else function(at), one, other, xtol=tolerance)
    )


@dataclass(frozen=True)
class Scan:
    """A log-likelihood on a grid to which its local maxima have been added.

    With an imperfect assay it is flat at both ends, and may have several maxima. ``best`` is the
    position of the highest in ``grid``, whose ends stand for the parameter's boundaries. With
    nothing to maximise over, a grid finds every maximum and limit, and no `Profiler` is needed.
    """

    at: ValueAndSlope
    grid: Floats
    values: Floats
    best: int
    tolerance: float

    @classmethod
    def of(
        cls,
        at: ValueAndSlope,
        grid: Floats,
        on_grid: tuple[Floats, Floats] | None = None,
        tolerance: float = 1e-13,
    ) -> "Scan":
        """``on_grid`` holds the values and slopes there, if they are cheaper all at once."""
        values, slopes = _on_grid(at, grid) if on_grid is None else on_grid
        grid, slopes, values = (each[~np.isnan(values)] for each in (grid, slopes, values))
        if not len(grid):
            raise ConvergenceError("The likelihood of these tests could not be computed.")
        turns = np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
        peaks = [root_between(lambda x: at(x)[1], grid[i], grid[i + 1], tolerance) for i in turns]
        grid = np.insert(grid, turns + 1, peaks)
        values = np.insert(values, turns + 1, [at(peak)[0] for peak in peaks])
        candidates = np.array([0, len(grid) - 1, *(turns + 1 + np.arange(len(turns)))])
        highest = values[candidates].max()
        tied = values[candidates] >= highest - _TIE * (1 + abs(highest) / 1e3)
        return cls(at, grid, values, int(candidates[np.argmax(tied)]), tolerance)

    @property
    def estimate(self) -> float:
        return float(self.grid[self.best])

    @property
    def maximum(self) -> float:
        return float(self.values[self.best])

    @property
    def interior(self) -> bool:
        return 0 < self.best < len(self.grid) - 1

    def limits(self, critical: float) -> tuple[float, float]:
        """The smallest interval that holds every value whose root deviance is within ``critical``.

        A limit beyond the grid is infinite.
        """
        least, grid = self.maximum - critical**2 / 2, self.grid
        inside = np.flatnonzero(self.values >= least)

        def limit(last: int, way: int) -> float:
            if not 0 <= last + way < len(grid):
                return way * np.inf
            ends = grid[last], grid[last + way]
            return root_between(lambda x: self.at(x)[0] - least, *ends, self.tolerance)

        return limit(inside[0], -1), limit(inside[-1], 1)


def _on_grid(at: ValueAndSlope, grid: Floats) -> tuple[Floats, Floats]:
    found = np.full((len(grid), 2), np.nan)
    for position, point in enumerate(grid):
        # Belief propagation may not settle at a risk that the results belie.
        with suppress(ConvergenceError):
            found[position] = at(point)
    return found[:, 0], found[:, 1]


def rough_risk(tests: PooledTests, among: Bools | bool = True) -> float:
    """Positive tests per specimen tested: a starting value that is never 0 or 1."""
    repeats = tests.test_repeats * among
    return float((repeats @ tests.results + 0.5) / (repeats @ tests.pool_sizes + 1))


def best_constant(tests: PooledTests, link: Link = LOGIT) -> float:
    """The score of the constant risk that fits best, kept half a specimen away from 0 and 1."""
    least = 0.5 / (float(tests.specimens.sum(where=tests.tested)) + 1)
    lowest, highest, rough = link.score(np.array([least, 1 - least, rough_risk(tests)])).tolist()
    score, gradient = np.empty((2, tests.n_rows))

    @cache
    def slope_at(constant: float) -> float:
        score.fill(constant)
        return float(tests.likelihood.evaluate(score, link, out=gradient).gradient.sum())

    # Far from the peak large pools make the likelihood flat, so walk out from a rough estimate.
    near: float = min(max(rough, lowest), highest)
    stride = math.copysign(0.5, slope_at(near))
    while near != (highest if stride > 0 else lowest):
        far = min(max(near + stride, lowest), highest)
        if slope_at(far) * stride <= 0:
            return root_between(slope_at, near, far, 1e-9)
        near = far
    return near
