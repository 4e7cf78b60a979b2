"""This season against earlier ones, like for like, and the highest area against the others."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.disclosure.counts import enough
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import STRATA, TOTAL, Programme
from poolboost.surveillance.smoothed import RateDraws, limits

THIS_WEEK, SEASON_SO_FAR = "this week", "season so far"
LAST_YEAR, USUAL_YEAR = "last year", "usual year"
_COLUMNS = ["seasons", "weeks", "share_compared", "rate", "earlier_rate", "ratio", "lower", "upper"]
# An earlier season counts if it has this share of the specimens in its area's mean season.
_LEAST_EFFORT = 0.1


def against_earlier_seasons(programme: Programme, rates: RateDraws, level: float) -> pd.DataFrame:
    """Ratios of smoothed rates, overall and by area."""
    if not programme.columns.site:
        rates = rates.mean_by(STRATA, rates.cells)
    pairs, rows = _matched_cells(programme, rates.cells), []
    week = programme.week
    periods = {THIS_WEEK: pairs["week"] == week, SEASON_SO_FAR: pairs["week"] <= week}
    tested = programme.with_all_areas(programme.rows).groupby(["area", "week"])["specimens"].sum()
    seasons = {LAST_YEAR: pairs["years_back"] == 1, USUAL_YEAR: pairs["years_back"] > 0}
    for period, against in product(periods, seasons):
        chosen = pairs[periods[period] & seasons[against]]
        # A cell weighs the same however many earlier seasons it is set against.
        matches = chosen.groupby("cell")["cell"].transform("size")
        chosen = chosen.assign(specimens=chosen["specimens"] / matches)
        for area, own in _by_area(programme, chosen):
            fewest = min(own["specimens"].sum(), _earlier_specimens(own))
            n_seasons = own["years_back"].nunique()
            if n_seasons < (1 if against == LAST_YEAR else 2):
                continue
            if programme.rows_are_pools or enough(fewest):
                weeks = own["week"].unique()
                share = round(own["specimens"].sum() / tested[area].loc[weeks].sum(), 2)
                counts = n_seasons, len(weeks), share
                rows.append((area, period, against, *counts, *_ratio(own, rates, level)))
    return pd.DataFrame(rows, columns=["area", "period", "against", *_COLUMNS])


def _matched_cells(programme: Programme, cells: pd.DataFrame) -> pd.DataFrame:
    """Each cell of this season, beside the same week, area, species and site of each earlier one.

    Only these are compared, so that a change in trapping or testing is no change in rate.
    """
    cells = cells[cells["week"] <= programme.week]
    seasons, places = calendar.season_and_place(cells["week"], programme.opening)
    season, _ = calendar.season_and_place(programme.week, programme.opening)
    cells = cells.assign(cell=cells.index, years_back=season - seasons, place=places)

    effort = cells.groupby(["area", "years_back"])["specimens"].sum()
    sampled = effort >= _LEAST_EFFORT * effort.groupby("area").transform("mean")
    cells = cells.join(sampled.rename("sampled"), on=["area", "years_back"])
    now = cells[cells["years_back"] == 0].drop(columns="years_back")
    earlier = cells[(cells["years_back"] > 0) & cells["sampled"]]
    keys = [key for key in ("place", "area", "species", "site") if key in cells]
    return now.merge(earlier, on=keys, suffixes=("", "_earlier"))


def _by_area(programme: Programme, pairs: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    if programme.columns.by:
        yield from pairs.groupby("area")
    yield TOTAL, pairs


def _earlier_specimens(pairs: pd.DataFrame) -> int:
    return int(pairs.drop_duplicates("cell_earlier")["specimens_earlier"].sum())


def _ratio(pairs: pd.DataFrame, rates: RateDraws, level: float) -> tuple[float, ...]:
    """Both sides are weighted by this season's specimens."""
    now, earlier = (
        rates.mean_of(pairs.groupby(side)[["specimens"]].sum()) for side in ("cell", "cell_earlier")
    )
    return now.mean(), earlier.mean(), now.mean() / earlier.mean(), *limits(now / earlier, level)


def one_area_is_clearly_highest(
    weeks: pd.DataFrame, week: int, strata: RateDraws, level: float
) -> bool:
    """Whether the interval of its ratio to each other area that ``weeks`` shows is above 1."""
    shown = weeks["smoothed"].dropna().reset_index().query("week == @week")["area"]
    cells = strata.cells[(strata.cells["week"] == week) & strata.cells["area"].isin(shown)]
    if (count := cells["area"].nunique()) < 2:
        return False
    draws = strata.mean_by(["area"], cells).of(np.arange(count))
    highest = draws.mean(axis=1).argmax()
    lower, _ = limits(draws[highest] / np.delete(draws, highest, axis=0), level)
    return bool((lower > 1).all())
