"""This week, and the season so far, against last year and the usual year."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.disclosure.counts import enough
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import Programme, are_tubes
from poolboost.surveillance.smoothed import SmoothedRates, limits
from poolboost.surveillance.vector_index import TOTAL
from poolboost.surveillance.weekly import group_codes

THIS_WEEK, SEASON_SO_FAR = "this week", "season so far"
LAST_YEAR, USUAL_YEAR = "last year", "usual year"
_COLUMNS = ["area", "period", "against", "seasons", "weeks", "rate", "earlier_rate"]


def comparisons(programme: Programme, smoothed: SmoothedRates) -> pd.DataFrame:
    """Ratios of smoothed rates, overall and by area, over the weeks tested in both seasons."""
    seasons, places = calendar.season_and_place(smoothed.cells["week"], programme.opening)
    season, place = calendar.season_and_place(programme.week, programme.opening)
    used = (smoothed.cells["week"].to_numpy() <= programme.week) & (places <= place)
    # Week 53 shares its place with week 52, so only this tells them apart.
    latest = smoothed.cells["week"] == programme.week
    cells = smoothed.cells.assign(back=season - seasons, place=places, latest=latest)[used]
    keys, of_tubes = ["area", "back", "place", "latest"], are_tubes(programme.tests)
    rows = []
    for area in [{"area": TOTAL}] + [{}] * bool(programme.columns.by) if used.any() else ():
        groups = np.full(len(used), -1)
        groups[used], index = group_codes(cells.assign(**area), keys)
        weeks = index.to_frame(index=False)
        weeks["specimens"] = np.bincount(groups[used], cells["specimens"])
        draws = smoothed.draws(groups)
        for code, own in weeks.groupby("area"):
            rows += [(code, *row) for row in _of_area(own, draws, smoothed.level, of_tubes)]
    return pd.DataFrame(rows, columns=[*_COLUMNS, "ratio", "lower", "upper"])


def _of_area(weeks: pd.DataFrame, draws: Floats, level: float, of_tubes: bool) -> Iterator[Any]:
    current = weeks[weeks["back"] == 0]
    for period, now in ((THIS_WEEK, current[current["latest"]]), (SEASON_SO_FAR, current)):
        for against, wanted in ((LAST_YEAR, weeks["back"] == 1), (USUAL_YEAR, weeks["back"] > 0)):
            earlier = weeks[wanted & weeks["place"].isin(now["place"])]
            n_seasons = earlier["back"].nunique()
            if n_seasons < (1 if against == LAST_YEAR else 2):
                continue
            both = now[now["place"].isin(earlier["place"])]
            if not (
                of_tubes or enough([both["specimens"].sum(), earlier["specimens"].sum()]).all()
            ):
                continue
            # Both sides weigh the weeks alike, so that a change in trapping is no change in rate.
            shares = both["specimens"] / both["specimens"].sum()
            earlier_shares = earlier["place"].map(shares.groupby(both["place"]).sum())
            earlier_shares /= earlier.groupby("place")["place"].transform("size")
            rate = shares.to_numpy() @ draws[both.index]
            earlier_rate = earlier_shares.to_numpy() @ draws[earlier.index]
            means = rate.mean(), earlier_rate.mean()
            ratio = means[0] / means[1], *limits(rate / earlier_rate, level)
            yield period, against, n_seasons, len(both), *means, *ratio
