"""The periods that a date covers, in a form that shows nobody's own date."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.disclosure.counts import enough

_ROUND_DAYS = 5


def covered_periods(days: Floats, longest_gap: float) -> Floats:
    """The first and last day of each run of dates, rounded outward. Shape (periods, 2).

    A run of few rows is left out, unless all of them are such: they then count as one.
    """
    ordered = np.sort(days[~np.isnan(days)])
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > longest_gap) + 1)
    ends = np.array([run[[0, -1]] for run in runs if enough(len(run))] or [ordered[[0, -1]]])
    first, last = ends.T / _ROUND_DAYS
    return np.asarray(_ROUND_DAYS * np.column_stack([np.floor(first), np.ceil(last)]))
