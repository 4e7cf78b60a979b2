"""Sites, ranked by their shrunken recent rate."""

import numpy as np
import pandas as pd

from poolboost.data.disclosure.counts import enough, too_few
from poolboost.data.disclosure.reports import OTHER
from poolboost.surveillance.components import RECENT_WEEKS
from poolboost.surveillance.programme import BLANK, Programme, are_tubes
from poolboost.surveillance.smoothed import SmoothedRates
from poolboost.surveillance.weekly import COUNTS, RATES


def ranked_sites(programme: Programme, smoothed: SmoothedRates) -> pd.DataFrame:
    """The sites tested in the last few weeks, highest first. A few people are never a site."""
    columns, rows = programme.columns, programme.rows
    names = list(dict.fromkeys(filter(None, [columns.site, *columns.by, *columns.coordinates])))
    recent = rows["week"].to_numpy() > programme.week - RECENT_WEEKS
    if columns.site is not None:
        recent &= ~programme.table[columns.site].isin([BLANK, OTHER]).to_numpy()
    elif columns.coordinates:
        recent &= programme.table[list(columns.coordinates)].notna().all(axis="columns").to_numpy()
    if not (recent.any() and (columns.site or columns.coordinates)):
        return pd.DataFrame(columns=["rank", *names, *COUNTS, *RATES])

    site = np.where(recent, rows["site"], -1)
    counts = programme.counts(site)
    cells = smoothed.cells
    lately = cells["week"].between(programme.week - RECENT_WEEKS + 1, programme.week)
    groups = np.where(lately, counts.index.get_indexer(pd.Index(cells["site"])), -1)
    rates = smoothed.summary(smoothed.draws(groups)).set_axis(counts.index)

    # A trap may have been moved, so take the area and position that its rows most often have.
    described = programme.table[names][recent].astype(object).set_axis(site[recent])
    alike = described.groupby([described.index, *names], dropna=False)[names[0]].transform("size")
    commonest = np.lexsort((alike, described.notna().all(axis="columns"), described.index))
    last = commonest[np.append(np.diff(described.index[commonest]) > 0, True)]
    table = pd.concat([described.iloc[last], counts, rates], axis="columns")
    table = table.astype(dict.fromkeys(columns.coordinates, float))
    if not are_tubes(programme.tests):
        table.loc[~enough(alike.iloc[last]), list(columns.coordinates)] = np.nan
        table = table[~too_few(table["specimens"])]
        # Set against the weeks' counts, these would give away the results withheld there.
        table = table.assign(positive_pools=np.nan).astype({"positive_pools": "Int64"})
    table = table.sort_values("estimate", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "rank", table.index + 1)
    return table
