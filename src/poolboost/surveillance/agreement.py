"""Whether the collections account for the pools, week by week."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.surveillance.calendar import week_name
from poolboost.surveillance.programme import CELL, STRATA, Programme, joined_labels
from poolboost.text import as_text, counted, listed, quoted, quoted_list

# Large catches are estimated, so the tables may differ by this share, or by this many specimens.
_SHARE, _SPECIMENS = 0.2, 25


def agreeing_weeks(programme: Programme, catches: pd.DataFrame) -> pd.DataFrame:
    """The catches, without any area's earlier week that the pools contradict.

    In the week of the report, such a fault is an error.
    """
    _refuse_awaited_species(programme)
    tested = programme.counts(programme.rows, CELL).reset_index()
    faults = [*_tested_but_not_caught(programme, tested, catches)]
    for week, _, problem in faults:
        if week == programme.week:
            raise InputError(f"{problem}, or choose an earlier week with `week=`.")
    if not faults:
        return catches
    weeks = list(dict.fromkeys(week_name(week) for week, _, _ in faults))
    warn(
        f"The vector index leaves out each area that tested a catch it does not list, in "
        f"{counted(len(weeks), 'earlier week')}: {listed(weeks, 5)}. {faults[-1][2]}."
    )
    groups = pd.MultiIndex.from_frame(catches[["week", "area"]])
    return catches[~groups.isin([fault[:2] for fault in faults])]


def lacks_trap_nights(programme: Programme, catches: pd.DataFrame) -> bool:
    """Whether this week has an area with pools and no collections, though its traps have had some.

    The other areas' index must then not pass for the whole programme's.
    """
    pools = programme.rows[programme.rows["week"] == programme.week]
    trapped = catches.loc[catches["week"] == programme.week, "area"]
    known = pools["area"].isin(catches["area"]) | pools["site"].isin(catches["site"])
    if len(missing := pools.loc[known & ~pools["area"].isin(trapped), "area"].unique()):
        place = _in_areas(programme, missing) if len(trapped) else ""
        warn(
            f"The collections have no trap-night{place} in week {week_name(programme.week)}, "
            "though pools were tested. Add them, spelt as in the pools."
        )
    return len(missing) > 0


def _tested_but_not_caught(
    programme: Programme, tested: pd.DataFrame, catches: pd.DataFrame
) -> Iterator[tuple[int, int, str]]:
    """Among the traps that the collections list in each week, by area and species."""
    visits = catches[["week", "area", "site"]].drop_duplicates()
    caught = catches.groupby(CELL)["listed"].sum()
    cells = tested.merge(visits).join(caught, on=CELL).fillna({"listed": 0})
    cells["from_none"] = cells["specimens"].where(cells["listed"] == 0, 0)
    strata = cells.groupby(STRATA)[["specimens", "positive_pools", "from_none"]].sum()
    strata["caught"] = caught.groupby(STRATA).sum().reindex(strata.index, fill_value=0)
    strata = strata.reset_index()
    tolerated = (_SHARE * strata["specimens"]).clip(lower=_SPECIMENS)
    # The collections may leave out a species that has no positives, but never one that has.
    positive = strata["positive_pools"] > 0
    wanted = positive | strata["species"].isin(catches["species"])
    faulty = (wanted & (strata["from_none"] > tolerated)) | (positive & (strata["caught"] == 0))
    fewer = strata["week"][wanted & ~faulty & (strata["specimens"] - strata["caught"] > tolerated)]
    if len(fewer):
        warn(
            "The pools hold more specimens than the collections list as caught, in week "
            f"{listed([week_name(week) for week in fewer.unique()[::-1]], 5)}. The vector index "
            "takes the collections' counts."
        )
    for row in strata[faulty].to_dict("records"):
        kind, remedy = "", "Give a catch the same date in both tables, and correct the counts"
        if programme.columns.species:
            kind = f" of {quoted(as_text(programme.labels('species').iloc[row['species'], 0]))}"
            remedy = "Spell each species alike in both tables, and check their dates and counts"
        problem = (
            f"In week {week_name(row['week'])}, the pools{_in_areas(programme, [row['area']])} "
            f"hold {counted(row['from_none'], 'specimen')}{kind} that the collections do not list "
            f"as caught. {remedy}"
        )
        yield row["week"], row["area"], problem


def _in_areas(programme: Programme, codes: Any) -> str:
    if not programme.columns.by:
        return ""
    return f" in {quoted_list(joined_labels(programme.labels('area').iloc[codes]), 8)}"


def _refuse_awaited_species(programme: Programme) -> None:
    """A species whose first pools all await results has no rate yet, not even a smoothed one."""
    if (name := programme.columns.species) is None:
        return
    rows = programme.without_result
    earlier = [*programme.labels("species")[name], *rows[name][rows["week"] < programme.week]]
    awaited = rows[(rows["week"] == programme.week) & ~rows[name].isin(earlier)]
    tested = programme.rows.loc[programme.rows["week"] == programme.week, "specimens"].sum()
    if awaited["specimens"].sum() > _SHARE * tested:
        raise InputError(
            f"No pool of {quoted_list(awaited[name].unique())} has a result yet, so the vector "
            "index would count that catch as uninfected. Add the results, or leave the species "
            "out with `where=`.",
            columns=[name],
        )
