"""Summaries of a covariate that a saved model may hold, because they single nobody out."""

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS, enough

_ROWS_A_CHUNK = 1 << 17
_ROUND_DAYS = 5


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """The range widened to round numbers, since each extreme is one person's value."""
    if low == high:
        return low, high
    fifth = (high - low) / 5
    power = 10.0 ** np.floor(np.log10(fifth))
    unit = power * (5 if fifth >= 5 * power else 2 if fifth >= 2 * power else 1)
    ends = _tidy(np.array([np.floor(low / unit), np.ceil(high / unit)]) * unit)
    return min(float(ends[0]), low), max(float(ends[1]), high)


def shared_range(values: Floats, low: float, high: float) -> tuple[float, float]:
    """The range of these values, with each end rounded outward unless many rows are at it."""
    lowest, highest = (
        end if enough(np.count_nonzero(values == end)) else rounded
        for end, rounded in zip((low, high), rounded_range(low, high), strict=True)
    )
    return lowest, highest


def rounded_quantiles(values: Floats, count: int) -> Floats:
    """Up to ``count`` rising knots at even quantiles, which ignore blanks and lone extremes.

    They are the values themselves where each is shared by many rows, and round numbers otherwise.
    """
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.inf)]
    if len(ordered) < 2 * MIN_ROWS:
        return np.zeros(1)
    count = max(2, min(count, len(ordered) // MIN_ROWS))
    shared = ordered[MIN_ROWS - 1 :] == ordered[: 1 - MIN_ROWS]
    if shared.any():
        common = np.unique(ordered[MIN_ROWS - 1 :][shared])
        if len(common) <= count and np.isin(ordered, common, invert=True).sum() < 2 * MIN_ROWS:
            return common
    ranks = np.linspace(MIN_ROWS - 1, len(ordered) - MIN_ROWS, count).round().astype(np.int64)
    knots = np.unique(ordered[ranks])
    if len(knots) == 1:
        return knots
    return np.unique(_rounded(knots, _nearest_gaps(knots)))


def rounded_medians(bins: Ints, distinct: Floats, repeats: Ints) -> Floats:
    """A knot for each bin of rising values: its median, rounded unless many rows share it.

    A mean would follow one extreme value, and give it away.
    """
    counts = np.bincount(bins, repeats)
    if len(counts) < 2:
        return np.zeros(len(counts))
    middle = np.searchsorted(np.cumsum(repeats), np.cumsum(counts) - counts / 2)
    knots = distinct[middle]
    rounded = np.where(repeats[middle] >= MIN_ROWS, knots, _rounded(knots, _nearest_gaps(knots)))
    return rounded if (np.diff(rounded) > 0).all() else knots


def rounded_thresholds(thresholds: Floats, values: Floats) -> Floats:
    """Round numbers that part the values just as the thresholds do.

    A threshold halfway between two people's values would give away either, given the other.
    """
    low, high = np.full((2, len(thresholds)), np.nan)
    for start in range(0, len(values), _ROWS_A_CHUNK):
        ordered = np.r_[np.sort(values[start : start + _ROWS_A_CHUNK]), np.nan]
        above = np.searchsorted(ordered, thresholds, "right")
        # The last entry is NaN, and so stands for no neighbour on either side.
        low, high = np.fmax(low, ordered[above - 1]), np.fmin(high, ordered[above])
    inside = ~np.isnan(low + high)
    low, high = low[inside], high[inside]
    middle = _rounded((low + high) / 2, high - low)
    rounded = thresholds.copy()
    rounded[inside] = np.where((low <= middle) & (middle < high), middle, thresholds[inside])
    return rounded


def _nearest_gaps(knots: Floats) -> Floats:
    gaps = np.diff(knots)
    return np.asarray(np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]))


def _rounded(values: Floats, gaps: Floats) -> Floats:
    """Each value with as few digits as move it by at most a quarter of its gap."""
    unit = 10.0 ** np.floor(np.log10(np.maximum(gaps / 2, np.finfo(np.float64).tiny)))
    return _tidy(np.round(values / unit) * unit)


def _tidy(values: Floats) -> Floats:
    """0.3 for 0.30000000000000004."""
    return np.array([float(f"{value:.15g}") for value in values])


def covered_periods(days: Floats, longest_gap: float) -> Floats:
    """The first and last day of each run of dates, rounded outward. Shape (periods, 2).

    A run of few rows is left out, unless all of them are such: they then count as one.
    """
    ordered = np.sort(days[~np.isnan(days)])
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > longest_gap) + 1)
    ends = np.array([run[[0, -1]] for run in runs if enough(len(run))] or [ordered[[0, -1]]])
    first, last = ends.T / _ROUND_DAYS
    return np.asarray(_ROUND_DAYS * np.column_stack([np.floor(first), np.ceil(last)]))
