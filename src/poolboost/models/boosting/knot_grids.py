"""Rows placed on a grid for each feature, so that a smoother's round is linear in the rows.

A grid's slots are its knots or levels, then one for blanks, then a spare that keeps ``slot + 1``
within bounds. A row's value is its slot's, moved ``fraction`` of the way to the next slot's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.counts import enough
from poolboost.data.disclosure.rounding import rounded_quantiles, rounded_range
from poolboost.data.encoding import Feature
from poolboost.likelihood.compiling import kernel
from poolboost.models.ensemble.data import RowSubset, TrainingData
from poolboost.models.ensemble.terms import CurveTerm, EnsembleTerm, LevelsTerm, locate

_KNOTS_OF_EACH_SORT = 128


@dataclass(frozen=True, eq=False)
class KnotGrid:
    """``knots`` is None for a category. ``size`` counts the knots or levels."""

    feature: int
    knots: Floats | None
    periodic: bool
    size: int
    slot: NDArray[np.uint16]
    fraction: Floats
    sizes: Floats | None

    @classmethod
    def of(cls, data: TrainingData, index: int, straight: bool) -> Self:
        feature, column = data.features[index], data.matrix[:, index]
        knots = _knots(feature, column, straight)
        size = feature.n_levels if knots is None else len(knots)
        slot, fraction = locate(column, knots, size)
        periodic = feature.kind == "season"
        return cls(index, knots, periodic, size, slot.astype(np.uint16), fraction, data.sizes)

    def take(self, rows: Ints | None) -> Self:
        if rows is None:
            return self
        sizes = None if self.sizes is None else self.sizes[rows]
        placed = (self.slot[rows], self.fraction[rows], sizes)
        return type(self)(self.feature, self.knots, self.periodic, self.size, *placed)

    def gather(self, by_row: Floats) -> Floats:
        """Share each row's number between its two slots, and total the slots."""
        totals = np.zeros(self.size + 2)
        _gather(self.slot, self.fraction, by_row, totals)
        return totals

    def spread(self, by_slot: Floats, out: Floats | None = None) -> Floats:
        """Each row's value."""
        out = np.empty(len(self.slot)) if out is None else out
        _spread(self.slot, self.fraction, np.ascontiguousarray(by_slot), out)
        return out

    @cached_property
    def weights(self) -> Floats:
        """The specimens in each slot."""
        return self.gather(np.ones(len(self.slot)) if self.sizes is None else self.sizes)

    @cached_property
    def _overlaps(self) -> Floats:
        shared = self.fraction * (1 - self.fraction) * (1 if self.sizes is None else self.sizes)
        return np.bincount(self.slot, shared, self.size + 1).astype(np.float64)

    def inner(self, by_slot: Floats) -> Floats:
        """The size-weighted products, over rows, of the functions in the columns of ``by_slot``."""
        rises = by_slot[1:] - by_slot[:-1]
        return (by_slot.T * self.weights) @ by_slot - (rises.T * self._overlaps) @ rises

    @cached_property
    def supported(self) -> Bools:
        """The knots, and the levels and blanks that enough rows share to have their own value."""
        shared = enough(np.bincount(self.slot, minlength=self.size + 2))
        shared[: self.size] |= self.knots is not None
        return shared

    def fill(self, by_slot: Floats) -> Floats:
        """Give every slot that is not supported the average of the rest, in place."""
        by_slot[~self.supported] = self._shares @ by_slot
        return by_slot

    @cached_property
    def _shares(self) -> Floats:
        weights = self.weights * self.supported
        return np.asarray(weights / max(weights.sum(), 1))

    def term(self, by_slot: Floats) -> EnsembleTerm:
        values, blank = by_slot[: self.size], float(by_slot[self.size])
        if self.knots is None:
            return LevelsTerm(self.feature, values, blank)
        return CurveTerm(self.feature, self.knots, values, blank)


def grids_of(split: RowSubset, *, straight: bool = False) -> tuple[list[KnotGrid], list[KnotGrid]]:
    """Each feature's grid for the training rows, and for the held-out rows if there are any.

    With ``straight``, a number has a knot at each end of its range and no others.
    """
    data, key = split.data, ("grids", straight)
    whole = data.shared.once(
        key, lambda: [KnotGrid.of(data, index, straight) for index in range(len(data.features))]
    )
    return split.shared.once(
        key,
        lambda: (
            [grid.take(split.rows) for grid in whole],
            [grid.take(split.held_out) for grid in whole if split.held_out is not None],
        ),
    )


def _knots(feature: Feature, column: Floats, straight: bool) -> Floats | None:
    if feature.kind == "category":
        return None
    if straight and feature.kind == "number":
        # A slope that rested on a few rows would show their results.
        varies = len(rounded_quantiles(column, 2)) > 1
        return np.array([feature.low, feature.high][: 1 + varies])
    # Quantiles resolve the crowded parts of the range, and even spacing the tails.
    ordered = np.sort(column)
    quantiles = rounded_quantiles(ordered, _KNOTS_OF_EACH_SORT)
    even = np.linspace(*rounded_range(quantiles[0], quantiles[-1]), _KNOTS_OF_EACH_SORT + 1)
    candidates = np.union1d(quantiles, even[(even > quantiles[0]) & (even < quantiles[-1])])
    below = np.searchsorted(ordered, candidates, "left")
    up_to = np.searchsorted(ordered, candidates, "right")
    # With several rows between knots, no peak in a curve can be one individual's.
    kept = [0]
    for index in range(1, len(candidates)):
        if enough(up_to[index] - up_to[kept[-1]]):
            kept.append(index)
    if len(kept) > 1 and enough(below[-1] - below[kept[-2]]):
        kept[-1] = len(candidates) - 1
    knots: Floats = candidates[kept]
    if feature.kind == "season":
        return np.unique(np.concatenate([knots[-1:] - 1, knots, knots[:1] + 1]))
    return knots


@kernel
def _gather(slot: NDArray[np.uint16], fraction: Floats, by_row: Floats, totals: Floats) -> None:
    for row in range(len(slot)):
        ahead = fraction[row] * by_row[row]
        totals[slot[row]] += by_row[row] - ahead
        totals[slot[row] + 1] += ahead


@kernel
def _spread(slot: NDArray[np.uint16], fraction: Floats, by_slot: Floats, out: Floats) -> None:
    for row in range(len(slot)):
        here = by_slot[slot[row]]
        out[row] = here + fraction[row] * (by_slot[slot[row] + 1] - here)
