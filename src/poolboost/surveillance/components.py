"""The parts of the weekly log rate. Each is a sum of bumps, or of levels, with normal weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.surveillance.calendar import WEEKS_IN_YEAR

RECENT_WEEKS = 4
# Bumps this many of their standard deviations apart add up to a process of even variance.
_SPACING = 1.25
_REACH = 3


@dataclass(frozen=True)
class Component:
    """``basis`` has a row for each of ``codes``' values. ``usual_sd`` centres a weak prior."""

    name: str
    codes: Ints
    basis: sparse.csr_array
    usual_sd: float


def components(cells: pd.DataFrame, last_week: int) -> Iterator[Component]:
    """For cells with a code for their week, area, species and site. Widths are in weeks."""
    week = cells["week"].to_numpy()
    whole = np.zeros_like(week)
    yield _levels("level", whole, 3.0)
    yield _bumps("season", week, whole, 7.0, 1.0, yearly=True)
    yield _bumps("season's detail", week, whole, 2.5, 0.5, yearly=True)
    yield _bumps("year", week, whole, 20.0, 0.5)
    yield _bumps("months", week, whole, 5.0, 0.4)
    yield _bumps("weeks", week, whole, 2.0, 0.3)
    yield _levels("week", week, 0.2)
    for key, width in (("area", 3.0), ("species", 5.0)):
        if (codes := cells[key].to_numpy()).any():
            yield _levels(key, codes, 0.5)
            yield _bumps(f"{key} over time", week, codes, width, 0.4)
    if (area := cells["area"].to_numpy()).any():
        yield _levels("area in one week", area * 10**6 + week, 0.3)
    if (site := cells["site"].to_numpy()).any():
        yield _levels("site", site, 0.5)
        recent = _levels("site lately", np.where(week > last_week - RECENT_WEEKS, site, -1), 0.4)
        earlier = int(week.min() <= last_week - RECENT_WEEKS)
        yield Component(recent.name, recent.codes, recent.basis[:, earlier:], recent.usual_sd)


def _levels(name: str, codes: Ints, usual_sd: float) -> Component:
    levels, codes = np.unique(codes, return_inverse=True)
    return Component(name, codes, sparse.eye_array(len(levels), format="csr"), usual_sd)


def _bumps(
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
