"""Cut each feature into bins, at three resolutions. The last bin of every axis holds blanks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS
from poolboost.data.disclosure.rounding import rounded_medians

CURVE_BINS = 255
SURFACE_BINS = 64
SCREEN_BINS = 16
ROWS_A_BIN = 10
# A category enters interactions by its commonest levels, and one bin for the rest.
SURFACE_LEVELS = 16
# Bins closer than this share of an axis are neighbours. It is a surface's finest length scale.
NEAR = 0.125
# An end bin this many times wider than the average is a tail, and is cut further.
TAIL_WIDTH = 4

Codes = NDArray[np.uint16]


@dataclass(frozen=True)
class Axis:
    """``codes`` has each row's bin, ``shares`` each bin's share of rows, and ``knots`` its middle.

    A category has no knots; ``level_bins`` gives the bin of each of its levels, then of blanks.
    """

    kind: str
    codes: Codes
    shares: Floats
    knots: Floats
    level_bins: Ints

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def has_blanks(self) -> bool:
        return bool(self.shares[-1] > 0)

    @cached_property
    def filled(self) -> Floats:
        """Each bin's share of the rows that are not blank."""
        return np.asarray(self.shares[:-1] / max(self.shares[:-1].sum(), 1e-300))

    @cached_property
    def ranks(self) -> Floats:
        return np.cumsum(self.filled) - self.filled / 2

    @cached_property
    def position(self) -> Floats:
        """From 0 to 1, half by value and half by rank, so that a long tail cannot crowd it."""
        if self.kind == "season":
            return self.knots
        return (_unit(self.knots) + _unit(self.ranks)) / 2

    @cached_property
    def neighbours(self) -> Floats:
        """One for each two bins that a surface blurs together. Levels and blanks stand alone."""
        near = np.eye(len(self))
        if self.kind != "category":
            near[:-1, :-1] = np.abs(self.position[:, None] - self.position) < NEAR
        return near

    def coarser(self, most: int) -> "Axis":
        if self.kind == "category":
            order = np.argsort(-self.filled, kind="stable")
            merged = np.minimum(np.argsort(order), SURFACE_LEVELS - 1)
        else:
            merged = _by_rank(self.filled, most)
        if len(self) - 1 <= (SURFACE_LEVELS if self.kind == "category" else most):
            return self
        lookup = np.append(merged, merged.max() + 1)
        knots = self.knots if self.kind == "category" else _means(merged, self.knots, self.filled)
        shares = np.bincount(lookup, self.shares).astype(np.float64)
        return Axis(self.kind, lookup.astype(np.uint16)[self.codes], shares, knots, lookup)


def cut(values: Floats, kind: str, n_levels: int) -> Axis:
    """The finest axis of one feature."""
    blank = np.isnan(values)
    knots = np.empty(0)
    if kind == "category":
        count = n_levels
        codes = np.where(blank, count, values).astype(np.uint16)
    else:
        distinct, repeats = np.unique(values[~blank], return_counts=True)
        most = int(np.clip(repeats.sum() // ROWS_A_BIN, 2, CURVE_BINS))
        bins = _by_rank(repeats / max(repeats.sum(), 1), most)
        bins = _merge_small(_with_tails_cut(bins, distinct, repeats), repeats)
        knots = rounded_medians(bins, distinct, repeats)
        count = len(knots)
        lowest = distinct[np.flatnonzero(np.diff(bins)) + 1]
        codes = np.searchsorted(lowest, values, side="right").astype(np.uint16)
        codes[blank] = count
    shares = np.bincount(codes, minlength=count + 1) / len(codes)
    return Axis(kind, codes, shares, knots, np.arange(count + 1))


def _by_rank(shares: Floats, most: int) -> Ints:
    """Merge ordered values into at most so many bins of about equal share."""
    slots = ((np.cumsum(shares) - shares / 2) * most).astype(np.int64)
    return np.cumsum(np.diff(slots, prepend=slots[:1]) > 0)


def _with_tails_cut(bins: Ints, distinct: Floats, repeats: Ints) -> Ints:
    """Halve a wide end bin again and again, or a curve would go flat where the risk is highest."""
    if len(bins) < 2:
        return bins
    starts = np.diff(bins, prepend=0) > 0
    wide = TAIL_WIDTH * (distinct[-1] - distinct[0]) / (bins[-1] + 1)
    below = np.cumsum(repeats) - repeats / 2
    for end, beyond in ((0, below), (bins[-1], repeats.sum() - below)):
        inside = np.flatnonzero(bins == end)
        if np.ptp(distinct[inside]) > wide:
            halvings = np.floor(np.log2(np.maximum(2 * beyond[inside] / ROWS_A_BIN, 1)))
            starts[inside[1:]] = np.diff(halvings) != 0
    return np.cumsum(starts)


def _merge_small(bins: Ints, repeats: Ints) -> Ints:
    """A rare value between two common ones would otherwise get a bin, and a knot, of its own."""
    large = np.bincount(bins, repeats) >= MIN_ROWS
    return np.asarray(np.maximum(np.cumsum(large) - 1, 0)[bins])


def _means(bins: Ints, values: Floats, weights: Floats) -> Floats:
    # Measured from each bin's lowest value, so that a bin of one value has exactly that knot.
    lowest = values[np.flatnonzero(np.diff(bins, prepend=-1))]
    shares = weights / np.bincount(bins, weights)[bins]
    return np.asarray(lowest + np.bincount(bins, (values - lowest[bins]) * shares))


def _unit(values: Floats) -> Floats:
    if len(values) < 2:
        return np.zeros(len(values))
    return np.asarray((values - values[0]) / (values[-1] - values[0]))
