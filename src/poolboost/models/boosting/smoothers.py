"""Splines and kernel smoothers: each round fits every feature alone, and keeps the best."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression

from poolboost.arrays import Floats
from poolboost.models.boosting.knot_grids import KnotGrid, grids_of
from poolboost.models.ensemble.data import RowSubset
from poolboost.models.ensemble.terms import EnsembleTerm

Smoother: TypeAlias = Callable[[Floats], Floats]
"""From the residuals' total in each slot of a grid to the fitted value in each."""

# R's ksmooth puts the kernel's quartiles at a quarter of the bandwidth either side of its centre.
SD_PER_BANDWIDTH = 0.3706506
_RANK_TOLERANCE = 1e-10
_TINY_WEIGHT = 1e-9


class SmootherFitter:
    """``prepare`` makes the smoother of a grid with knots. Categories get each level's mean."""

    def __init__(self, split: RowSubset, prepare: Callable[[KnotGrid], Smoother]) -> None:
        self._grids, self._held_out = grids_of(split)
        self._signs = split.data.monotone
        self._smoothers = [
            prepare(grid) if grid.knots is not None and grid.size > 1 else _means(grid)
            for grid in self._grids
        ]
        self._fits: list[tuple[int, Floats]] = []
        self._fitted = np.empty(split.n_rows)

    def fit(self, gradient: Floats, score: Floats) -> Floats | None:
        best, best_gain = None, 0.0
        for grid, smoother, sign in zip(self._grids, self._smoothers, self._signs, strict=True):
            totals = grid.gather(gradient)
            values = smoother(totals)
            if sign:
                on_knots = slice(grid.size)
                weights = grid.weights[on_knots] + _TINY_WEIGHT
                values[on_knots] = isotonic_regression(
                    values[on_knots], weights=weights, increasing=sign > 0
                ).x
                grid.fill(values)
            # The fall in squared error at the best multiple of the fit, which the step will find.
            slope, square = float(values @ totals), float(grid.inner(values))
            if slope > 0 and square > 0 and slope**2 / square > best_gain:
                best, best_gain = (grid.feature, values), slope**2 / square
        if best is None:
            return None
        self._fits.append(best)
        return self._grids[best[0]].spread(best[1], self._fitted)

    def held_out(self) -> Floats:
        feature, values = self._fits[-1]
        return self._held_out[feature].spread(values)

    def terms(self, steps: Sequence[float]) -> list[EnsembleTerm]:
        sums: dict[int, Floats] = {}
        for step, (feature, values) in zip(steps, self._fits, strict=False):
            sums[feature] = sums.get(feature, 0) + step * values
        return [self._grids[feature].term(sums[feature]) for feature in sorted(sums)]


def _means(grid: KnotGrid) -> Smoother:
    weights = np.maximum(grid.weights, 1)
    return lambda totals: grid.fill(totals / weights)


def spline_smoother(grid: KnotGrid, n_knots: int, degree: int) -> Smoother:
    """Least squares on B-splines whose interior knots are even quantiles."""
    on_knots = _spline_basis(grid, n_knots, degree)
    basis = np.zeros((grid.size + 2, on_knots.shape[1] + 1))
    basis[: grid.size, :-1] = on_knots
    basis[grid.size, -1] = 1
    grid.fill(basis)
    strengths, directions = np.linalg.eigh(grid.inner(basis))
    seen = strengths > _RANK_TOLERANCE * strengths[-1]
    orthonormal = basis @ (directions[:, seen] / np.sqrt(strengths[seen]))
    return lambda totals: orthonormal @ (totals @ orthonormal)


def _spline_basis(grid: KnotGrid, n_knots: int, degree: int) -> Floats:
    x = grid.knots
    assert x is not None
    weights = grid.weights[: grid.size] + _TINY_WEIGHT
    share_below = (np.cumsum(weights) - weights / 2) / weights.sum()
    n_knots = min(n_knots, grid.size)
    if not grid.periodic:
        interior = np.interp(np.arange(1, n_knots + 1) / (n_knots + 1), share_below, x)
        interior = np.unique(interior[(interior > x[0]) & (interior < x[-1])])
        breaks = np.concatenate([x[:1].repeat(degree + 1), interior, x[-1:].repeat(degree + 1)])
        return np.asarray(BSpline.design_matrix(x, breaks, degree).toarray())
    # Round the year, splines a whole turn apart are one and the same.
    count = n_knots + degree + 1
    turn = np.sort(np.interp((np.arange(count) + 0.5) / count, share_below, x) % 1)
    breaks = np.concatenate([turn + shift for shift in range(-2, 3)])
    unrolled = BSpline.design_matrix(x % 1, breaks, degree).toarray()
    return np.column_stack([unrolled[:, first::count].sum(axis=1) for first in range(count)])


def kernel_smoother(grid: KnotGrid, bandwidth: float | None) -> Smoother:
    """Nadaraya-Watson with a Gaussian kernel. The default bandwidth is a quarter of the range."""
    x = grid.knots
    assert x is not None
    distance = np.abs(x[:, None] - x)
    if grid.periodic:
        distance = np.minimum(distance % 1, -distance % 1)
        width = 0.25 if bandwidth is None else bandwidth / 365.25
    else:
        width = (x[-1] - x[0]) / 4 if bandwidth is None else bandwidth
    # The floor keeps subnormal numbers, which are slow, out of the weights.
    spread = np.minimum(distance / (SD_PER_BANDWIDTH * width), 20)
    nearness = np.eye(grid.size + 2)
    nearness[: grid.size, : grid.size] = np.exp(-0.5 * spread**2)
    averaging = grid.fill(nearness / np.maximum(nearness @ grid.weights, _TINY_WEIGHT)[:, None])
    return lambda totals: averaging @ totals
