"""The tables of weeks, sites and forecasts, in the programme's codes."""

from itertools import compress, product

import numpy as np
import pandas as pd

from poolboost.data.covariates import group_codes
from poolboost.data.disclosure.counts import enough, too_few
from poolboost.data.disclosure.reports import OTHER, withheld
from poolboost.data.levels import BLANK_LABEL
from poolboost.models.prevalence.constant import fit_groups
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.surveillance.programme import COUNTS, RATES, STRATA, TOTAL, Programme
from poolboost.surveillance.smoothed import RateDraws
from poolboost.surveillance.smoother import RECENT_WEEKS

SMOOTHED = ["smoothed", "smoothed_lower", "smoothed_upper"]


def _totals(programme: Programme) -> list[dict[str, int]]:
    """Each set of codes to total over. Without its column, an area or species is only a total."""
    keys = programme.columns.strata
    choices = [[False, True] if names else [True] for names in keys.values()]
    return [dict.fromkeys(compress(keys, chosen), TOTAL) for chosen in product(*choices)]


def weekly_rates(programme: Programme, rates: RateDraws, method: PrevalenceMethod) -> pd.DataFrame:
    """Indexed by `STRATA`. A week without tests has no row."""
    seen, tables = rates.cells[rates.cells["week"] <= programme.week], []
    for totals in _totals(programme):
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
    if not programme.rows_are_pools:
        table.loc[~enough(alike.iloc[last]), list(columns.coordinates)] = np.nan
        table = table[~too_few(table["specimens"])]
        # Set against the weeks' counts, these would give away the results withheld there.
        table = table.assign(positive_pools=np.nan).astype({"positive_pools": "Int64"})
    table = table.sort_values("estimate", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table


def forecasts(programme: Programme, rates: RateDraws, level: float) -> pd.DataFrame:
    """Next week's rate in each area, and in all of them."""
    coming = programme.with_all_areas(rates.cells[rates.cells["week"] > programme.week])
    table = rates.summary(["week", "area"], coming, level).reset_index()
    tested = programme.rows.groupby("area")["specimens"].sum()
    hidden = table["area"].isin(tested.index[~enough(tested)])
    return table if programme.rows_are_pools else table[~hidden]
