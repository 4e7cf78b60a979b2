"""The tables of weeks, sites, forecasts and comparisons, in the programme's codes."""

from collections.abc import Iterator
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.covariates import group_codes
from poolboost.data.disclosure.counts import enough, too_few
from poolboost.data.disclosure.reports import OTHER, withheld
from poolboost.data.levels import BLANK_LABEL
from poolboost.models.prevalence.constant import fit_groups
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import COUNTS, RATES, STRATA, TOTAL, Programme
from poolboost.surveillance.smoothed import RateDraws, limits
from poolboost.surveillance.smoother import RECENT_WEEKS

SMOOTHED = ["smoothed", "smoothed_lower", "smoothed_upper"]
THIS_WEEK, SEASON_SO_FAR = "this week", "season so far"
LAST_YEAR, USUAL_YEAR = "last year", "usual year"


def _totals(programme: Programme, *keys: str) -> list[dict[str, int]]:
    """Each set of codes to total over. Without its column, an area or species is only a total."""
    choices = [[False, True] if programme.columns.strata[key] else [True] for key in keys]
    return [dict.fromkeys(compress(keys, chosen), TOTAL) for chosen in product(*choices)]


def weekly_rates(programme: Programme, rates: RateDraws, method: PrevalenceMethod) -> pd.DataFrame:
    """Indexed by `STRATA`. A week without tests has no row."""
    seen, tables = rates.cells[rates.cells["week"] <= programme.week], []
    for totals in _totals(programme, "area", "species"):
        rows = programme.rows.assign(**totals)
        found = fit_groups(programme.tests, group_codes(rows[STRATA]), method).groups
        table = programme.counts(rows, STRATA)
        table[RATES] = [(each.estimate, each.lower, each.upper) for each in found]
        table[SMOOTHED] = rates.summary(STRATA, seen.assign(**totals), method.level).to_numpy()
        tables.append(table.assign(method=[each.method for each in found]))
    return pd.concat(tables)


def without_small_counts(weeks: pd.DataFrame) -> pd.DataFrame:
    """For people: the results of a few, and what would reveal them, are left blank."""
    keys = weeks.index.to_frame(index=False)
    sums = [
        group_codes(keys[["week", kept]])
        for kept, summed in (("area", "species"), ("species", "area"))
        if keys[summed].nunique() > 1
    ]
    hidden = withheld(weeks["specimens"].fillna(0).to_numpy(np.int64), sums)
    weeks = weeks.mask(np.broadcast_to(hidden[:, None], weeks.shape))
    weeks.loc[hidden, "method"] = "withheld, to protect a few individuals"
    return weeks


def ranked_sites(programme: Programme, rates: RateDraws, level: float) -> pd.DataFrame:
    """The sites tested in the last few weeks, highest first. A few people are never a site."""
    columns, rows = programme.columns, programme.rows
    names = list(dict.fromkeys(filter(None, [columns.site, *columns.by, *columns.coordinates])))
    recent = rows["week"].to_numpy() > programme.week - RECENT_WEEKS
    if columns.site is not None:
        recent &= ~programme.table[columns.site].isin([BLANK_LABEL, OTHER]).to_numpy()
    elif columns.coordinates:
        recent &= programme.table[list(columns.coordinates)].notna().all(axis="columns").to_numpy()
    if not (recent.any() and (columns.site or columns.coordinates)):
        return pd.DataFrame(columns=["rank", *names, *COUNTS, *RATES])

    counts = programme.counts(rows[recent], ["site"])
    lately = rates.cells["week"].between(programme.week - RECENT_WEEKS + 1, programme.week)
    cells = rates.cells[lately & rates.cells["site"].isin(counts.index)]

    # A trap may have been moved, so take the area and position that its rows most often have.
    described = (
        programme.table[names][recent].astype(object).set_axis(rows["site"][recent].to_numpy())
    )
    alike = described.groupby([described.index, *names], dropna=False)[names[0]].transform("size")
    commonest = np.lexsort((alike, described.notna().all(axis="columns"), described.index))
    last = commonest[np.append(np.diff(described.index[commonest]) > 0, True)]
    table = pd.concat(
        [described.iloc[last], counts, rates.summary(["site"], cells, level)], axis="columns"
    )
    table = table.astype(dict.fromkeys(columns.coordinates, float))
    if not programme.of_tubes:
        table.loc[~enough(alike.iloc[last]), list(columns.coordinates)] = np.nan
        table = table[~too_few(table["specimens"])]
        # Set against the weeks' counts, these would give away the results withheld there.
        table = table.assign(positive_pools=np.nan).astype({"positive_pools": "Int64"})
    table = table.sort_values("estimate", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table


def forecasts(
    programme: Programme, rates: RateDraws, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Next week's rate in each area, and in all of them."""
    coming = rates.cells[rates.cells["week"] > programme.week]
    overall = rates.summary(["week"], coming, level).reset_index()
    if not programme.columns.by:
        return overall, overall
    by_area = rates.summary(["week", "area"], coming, level).reset_index()
    tested = programme.rows.groupby("area")["specimens"].sum().loc[by_area["area"]]
    return by_area[programme.of_tubes | enough(tested)], overall


def comparisons(programme: Programme, rates: RateDraws, level: float) -> pd.DataFrame:
    """Ratios of smoothed rates, overall and by area, over the weeks tested in both seasons."""
    weeks = rates.cells["week"]
    seasons, places = calendar.season_and_place(weeks, programme.opening)
    season, place = calendar.season_and_place(programme.week, programme.opening)
    # Week 53 shares its place with week 52, so only ``latest`` tells them apart.
    cells = rates.cells.assign(back=season - seasons, place=places, latest=weeks == programme.week)
    cells, rows = cells[(weeks <= programme.week) & (places <= place)], []
    for totals in _totals(programme, "area") if len(cells) else ():
        by_week = rates.mean_by(["area", "back", "place", "latest"], cells.assign(**totals))
        for area, own in by_week.cells.groupby("area"):
            rows += [(area, *row) for row in _of_area(own, by_week, level, programme.of_tubes)]
    names = ["area", "period", "against", "seasons", "weeks", "rate", "earlier_rate"]
    return pd.DataFrame(rows, columns=[*names, "ratio", "lower", "upper"])


def _of_area(weeks: pd.DataFrame, rates: RateDraws, level: float, of_tubes: bool) -> Iterator[Any]:
    current = weeks[weeks["back"] == 0]
    for period, now in ((THIS_WEEK, current[current["latest"]]), (SEASON_SO_FAR, current)):
        for against, wanted in ((LAST_YEAR, weeks["back"] == 1), (USUAL_YEAR, weeks["back"] > 0)):
            earlier = weeks[wanted & weeks["place"].isin(now["place"])]
            n_seasons = earlier["back"].nunique()
            if n_seasons < (1 if against == LAST_YEAR else 2):
                continue
            both = now[now["place"].isin(earlier["place"])]
            if not (of_tubes or enough(min(both["specimens"].sum(), earlier["specimens"].sum()))):
                continue
            # Both sides weigh the weeks alike, so that a change in trapping is no change in rate.
            shares = both["specimens"] / both["specimens"].sum()
            earlier_shares = earlier["place"].map(shares.groupby(both["place"]).sum())
            earlier_shares /= earlier.groupby("place")["place"].transform("size")
            rate = shares.to_numpy() @ rates.of(both.index.to_numpy())
            earlier_rate = earlier_shares.to_numpy() @ rates.of(earlier.index.to_numpy())
            means = rate.mean(), earlier_rate.mean()
            ratio = means[0] / means[1], *limits(rate / earlier_rate, level)
            yield period, against, n_seasons, len(both), *means, *ratio
