"""The linear learner: each round is one least-squares fit on all the features."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, optimize, sparse

from poolboost.arrays import Floats
from poolboost.models.boosting.knot_grids import KnotGrid, grids_of
from poolboost.models.ensemble.data import RowSubset
from poolboost.models.ensemble.terms import EnsembleTerm

# Shares the fit among collinear columns, and moves no other fit that matters.
_RIDGE = 1e-9
_CONSTANT = 1e-20


class LinearFitter:
    """A slope for each number, a value for each level, and one yearly wave for each date."""

    def __init__(self, split: RowSubset) -> None:
        self._grids, self._held_out = grids_of(split, straight=True)
        blocks = [_columns(grid) for grid in self._grids]
        signs = np.concatenate(
            [
                sign * is_slope
                for sign, (_, is_slope) in zip(split.data.monotone, blocks, strict=True)
            ]
        )
        # Every row has a value on the first grid, so the intercept can ride on it.
        intercept = np.zeros((sum(len(block) for block, _ in blocks), 1))
        intercept[: len(blocks[0][0])] = 1 / np.sqrt(self._grids[0].weights.sum())
        self._basis = np.hstack([linalg.block_diag(*(block for block, _ in blocks)), intercept])
        self._signs = np.append(signs, 0)
        self._starts = np.cumsum([len(block) for block, _ in blocks])[:-1]
        placed = sparse.hstack([_placement(grid) for grid in self._grids], format="csr")
        weighted = placed if split.sizes is None else sparse.diags_array(split.sizes) @ placed
        products = self._basis.T @ ((placed.T @ weighted) @ self._basis)
        self._root = linalg.cholesky(products + _RIDGE * np.eye(len(products)))
        self._fits: list[Floats] = []

    def fit(self, gradient: Floats, score: Floats) -> Floats:
        totals = np.concatenate([grid.gather(gradient) for grid in self._grids]) @ self._basis
        target = linalg.solve_triangular(self._root, totals, trans="T")
        if self._signs.any():
            low = np.where(self._signs > 0, 0, -np.inf)
            high = np.where(self._signs < 0, 0, np.inf)
            bounded = optimize.lsq_linear(self._root, target, (low, high), method="bvls").x
            coefficients = np.clip(bounded, low, high)
        else:
            coefficients = linalg.solve_triangular(self._root, target)
        self._fits.append(self._basis @ coefficients)
        return self._latest(self._grids)

    def held_out(self) -> Floats:
        return self._latest(self._held_out)

    def _latest(self, grids: list[KnotGrid]) -> Floats:
        total = np.zeros(len(grids[0].slot))
        for grid, values in zip(grids, np.split(self._fits[-1], self._starts), strict=True):
            total += grid.spread(values)
        return total

    def terms(self, steps: Sequence[float]) -> list[EnsembleTerm]:
        total = np.sum([s * fit for s, fit in zip(steps, self._fits, strict=False)], axis=0)
        parts = np.split(total, self._starts)
        return [grid.term(values) for grid, values in zip(self._grids, parts, strict=True)]


def _columns(grid: KnotGrid) -> tuple[Floats, Floats]:
    """A feature's centred columns of unit length on its slots, and 1 for each that is a slope."""
    n_slots = grid.size + 2
    own_value = grid.supported.copy()
    on_knots = np.empty((grid.size, 0))
    if grid.knots is not None:
        own_value[: grid.size] = False
        angle = 2 * np.pi * grid.knots
        waves = np.column_stack([np.sin(angle), np.cos(angle)])
        on_knots = waves if grid.periodic else np.arange(grid.size, dtype=np.float64)[:, None]
    columns = np.hstack([np.pad(on_knots, ((0, 2), (0, 0))), np.eye(n_slots)[:, own_value]])
    is_slope = (np.arange(columns.shape[1]) < on_knots.shape[1]).astype(np.float64)
    grid.fill(columns)
    columns -= grid.weights @ columns / grid.weights.sum()
    squares = np.diag(grid.inner(columns))
    varies = squares > 1e-12 * (grid.weights @ columns**2) + _CONSTANT
    return columns[:, varies] / np.sqrt(squares[varies]), is_slope[varies]


def _placement(grid: KnotGrid) -> sparse.csr_array:
    """The (rows, slots) matrix that `KnotGrid.spread` multiplies by."""
    shares = np.column_stack([1 - grid.fraction, grid.fraction]).ravel()
    slots = np.column_stack([grid.slot, grid.slot + 1]).ravel()
    starts = np.arange(0, len(slots) + 1, 2)
    return sparse.csr_array((shares, slots, starts), shape=(len(grid.slot), grid.size + 2))
