"""Cut each feature into bins, at three resolutions. The last bin of every axis holds blanks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import enough
from poolboost.data.disclosure.rounding import rounded_medians
from poolboost.models.ensemble.terms import CurveTerm, LevelsTerm

CURVE_BINS = 255
SURFACE_BINS = 32
SCREEN_BINS = 16
ROWS_PER_BIN = 10
DATE_BINS = 1000
# Dates further apart than this never share a bin, unless it would hold too few rows.
LONGEST_DATE_GAP = 21
# A time of year is periodic unless the data skip this share of the year.
OFF_SEASON = 0.12
# A category enters interactions by its commonest levels, and one bin for the rest.
SURFACE_LEVELS = 16
# Bins closer than this share of an axis are neighbours. It is a surface's finest length scale.
NEAR = 0.125
# An end bin this many times wider than the average is a tail, and is cut further.
TAIL_WIDTH = 4

BinCodes = NDArray[np.uint16]


@dataclass(frozen=True)
class BinnedAxis:
    """``codes`` has each row's bin, ``shares`` each bin's share of rows, and ``knots`` its middle.

    A category has no knots. ``merged`` gives the bin into which each of the finest bins went.
    The knots of a time of year run on from the start of the season, and so may pass one.
    """

    kind: str
    codes: BinCodes
    shares: Floats
    knots: Floats
    merged: Ints
    wraps: bool = False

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
        if self.kind == "year-round":
            return np.asarray(self.knots - self.knots[0])
        return (_unit(self.knots) + _unit(self.ranks)) / 2

    @cached_property
    def neighbours(self) -> Floats:
        """One for each two bins that a surface blurs together. Levels and blanks stand alone."""
        near = np.eye(len(self))
        if self.kind != "category":
            near[:-1, :-1] = np.abs(self.position[:, None] - self.position) < NEAR
        return near

    def coarser(self, most: int) -> "BinnedAxis":
        if self.kind == "category":
            order = np.argsort(-self.filled, kind="stable")
            groups = np.minimum(np.argsort(order), SURFACE_LEVELS - 1)
        else:
            groups = _by_rank(self.filled, most)
        if len(self) - 1 <= (SURFACE_LEVELS if self.kind == "category" else most):
            return self
        lookup = np.append(groups, groups.max() + 1)
        knots = self.knots if self.kind == "category" else _means(groups, self.knots, self.filled)
        shares = np.bincount(lookup, self.shares).astype(np.float64)
        codes = lookup.astype(np.uint16)[self.codes]
        return replace(self, codes=codes, shares=shares, knots=knots, merged=lookup)

    def tabulated(self, values: Floats) -> tuple[Floats | None, Floats]:
        """The knots of a saved term, and its values there and for a blank, from values by bin.

        Where no blank was seen, a blank takes the average along the axis.
        """
        filled = values[:-1]
        blank = values[-1:] if self.has_blanks else (self.filled @ filled)[None]
        if self.kind == "category":
            return None, np.concatenate([filled, blank])[self.merged]
        if not self.wraps:
            return self.knots, np.concatenate([filled, blank])
        knots, bins = round_the_year(self.knots)
        return knots, np.concatenate([filled[bins], blank])

    def term(self, feature: int, values: Floats) -> CurveTerm | LevelsTerm:
        knots, values = self.tabulated(values)
        if knots is None:
            return LevelsTerm(feature, values[:-1], float(values[-1]))
        return CurveTerm(feature, knots, values[:-1], float(values[-1]))

    def line(self, feature: int, values: Floats) -> CurveTerm:
        """The term for values that lie on a line, and are zero for a blank."""
        return CurveTerm(feature, self.knots[[0, -1]], values[[0, -2]], blank=0.0)


def round_the_year(times: Floats) -> tuple[Floats, Ints]:
    """Rising knots that enclose the calendar year, and which of these times of year each is."""
    knots, order = np.unique((times % 1).round(12), return_index=True)
    return np.r_[knots[-1] - 1, knots, knots[0] + 1], np.r_[order[-1], order, order[0]]


def off_season(times: Floats) -> tuple[float, float]:
    """The middle and the length of the longest stretch of the year that these times skip."""
    seen = np.unique(times[~np.isnan(times)]) if not np.isnan(times).all() else np.zeros(1)
    gaps = np.diff(seen, append=seen[0] + 1)
    return float((seen + gaps / 2)[gaps.argmax()] % 1), float(gaps.max())


def cut(values: Floats, kind: str, n_levels: int = 0) -> BinnedAxis:
    """The finest axis of a feature of that kind, or of the kind ``days``, which keeps each date."""
    blank = np.isnan(values)
    knots, wraps = np.empty(0), kind == "season"
    if wraps:
        start, length = off_season(values)
        kind = "year-round" if length < OFF_SEASON else "season"
        values = values + (values < start)
    if kind == "category":
        count = n_levels
        codes = np.where(blank, count, values).astype(np.uint16)
    else:
        distinct, repeats = np.unique(values[~blank], return_counts=True)
        most = DATE_BINS if kind == "days" else CURVE_BINS
        most = int(np.clip(repeats.sum() // ROWS_PER_BIN, 2, most))
        bins = _by_rank(repeats / max(repeats.sum(), 1), most)
        if kind == "days":
            apart = np.diff(distinct, prepend=distinct[:1]) > LONGEST_DATE_GAP
            bins = np.cumsum(apart | (np.diff(bins, prepend=0) > 0))
        else:
            bins = _with_tails_cut(bins, distinct, repeats)
        bins = _merge_small(bins, repeats)
        knots = rounded_medians(bins, distinct, repeats)
        count = len(knots)
        lowest = distinct[np.flatnonzero(np.diff(bins)) + 1]
        codes = np.searchsorted(lowest, values, side="right").astype(np.uint16)
        codes[blank] = count
    shares = np.bincount(codes, minlength=count + 1) / len(codes)
    return BinnedAxis(kind, codes, shares, knots, np.arange(count + 1), wraps)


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
            halvings = np.floor(np.log2(np.maximum(2 * beyond[inside] / ROWS_PER_BIN, 1)))
            starts[inside[1:]] = np.diff(halvings) != 0
    return np.cumsum(starts)


def _merge_small(bins: Ints, repeats: Ints) -> Ints:
    """A rare value between two common ones would otherwise get a bin, and a knot, of its own."""
    large = enough(np.bincount(bins, repeats))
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
