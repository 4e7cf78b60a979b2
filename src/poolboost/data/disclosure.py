"""Summaries of a covariate that a saved model may hold, because they single nobody out."""

import numpy as np

from poolboost.arrays import Floats

MIN_ROWS = 5
"""No level, leaf or end of a curve rests on fewer rows."""


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """The range widened to round numbers, since each extreme is one person's value."""
    if low == high:
        return low, high
    unit = 10.0 ** np.floor(np.log10((high - low) / 5))
    ends = _tidy(np.array([np.floor(low / unit), np.ceil(high / unit)]) * unit)
    return min(float(ends[0]), low), max(float(ends[1]), high)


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
    gaps = np.diff(knots)
    unit = 10.0 ** np.floor(np.log10(np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]) / 2))
    return np.unique(_tidy(np.round(knots / unit) * unit))


def _tidy(values: Floats) -> Floats:
    """0.3 for 0.30000000000000004."""
    return np.array([float(f"{value:.15g}") for value in values])
