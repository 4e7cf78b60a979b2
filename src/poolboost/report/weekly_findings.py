"""The weekly report's findings, in the order in which a board member needs them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from poolboost.report.weekly_view import WeeklyView, chance_of, figure_of, range_of, with_range
from poolboost.surveillance.smoother import RECENT_WEEKS
from poolboost.surveillance.tables import LAST_YEAR, SEASON_SO_FAR, THIS_WEEK
from poolboost.text import counted, listed

_NAMED = 3


def findings(view: WeeklyView) -> list[str]:
    parts = [_this_week, _untested, _vector_index]
    if not view.unbounded:
        parts += [_where, _against_earlier, _next_week]
    return [sentence for part in parts for sentence in part(view)]


def _interval(view: WeeklyView, row: Any, name: str) -> str:
    return f"{view.level} interval {range_of(row, name)}"


def _rate(view: WeeklyView, row: Any, name: str) -> str:
    return f"{figure_of(row[name])} {view.unit} ({_interval(view, row, name)})"


def _this_week(view: WeeklyView) -> Iterator[str]:
    row, week = view.headline, view.result.week
    if row is None:
        if view.this_week["pools"].isna().any():
            yield f"Too few people were tested in week {week} for their results to be shown."
        else:
            yield f"No pools were tested in week {week}. It is a gap, not a rate of zero."
        return
    pools, positive = int(row["pools"]), int(row["positive_pools"])
    specimens = counted(row["specimens"], "specimen")
    if not positive:
        yield (
            f"No pool was positive in week {week}, of {pools:,} tested ({specimens}). Those tests "
            f"alone leave room for a rate of up to {figure_of(row['upper'])} {view.full_unit}."
        )
        season = view.courses[view.season].dropna(subset="epiweek")["positive_pools"]
        if season.notna().all() and not season.sum():  # A withheld week may have had one.
            yield "No pool has been positive so far this season."
        return
    verb = "was" if positive == 1 else "were"
    share = f"{positive:,} of {counted(pools, 'pool')}"
    found = f"{share} ({specimens}) {verb} positive in week {week}."
    if positive == pools and (view.result.of_tubes or row["upper"] >= view.result.per):
        yield (
            f"{found} With every pool positive, the tests show only that the rate is at least "
            f"{figure_of(row['lower'])} {view.full_unit}: smaller pools would measure it."
        )
    else:
        yield f"{found} The smoothed infection rate is {_rate(view, row, 'smoothed')}."


def _untested(view: WeeklyView) -> Iterator[str]:
    if count := view.result.untested:
        yield (
            f"These figures leave out {counted(count, 'specimen')} of this week with no result. "
            "If those are positives awaiting confirmation, the rate is higher than shown."
        )


def _vector_index(view: WeeklyView) -> Iterator[str]:
    row, threshold = view.headline, view.result.threshold
    if row is None or pd.isna(row["vector_index"]):
        return
    sentence = (
        f"The vector index is {figure_of(row['vector_index'])} infected specimens per trap-night "
        f"({_interval(view, row, 'vector_index')})."
    )
    if view.unbounded:
        least = figure_of(row["vector_index_lower"])
        sentence = f"The vector index is at least {least} infected specimens per trap-night."
    if threshold is not None:
        chance = chance_of(row["chance_above_threshold"])
        sentence += f" The chance that it is above the threshold of {threshold:g} is {chance}."
        likely = view.areas[view.areas["chance_above_threshold"] > 0.5]
        likely = likely.sort_values("chance_above_threshold", ascending=False)
        pairs = zip(view.area_names(likely), likely["chance_above_threshold"], strict=True)
        if len(likely):
            named = listed([f"{name} ({chance_of(share)})" for name, share in pairs], 5)
            sentence += f" It is probably above the threshold in {named}."
    yield sentence


def _where(view: WeeklyView) -> Iterator[str]:
    areas, sites = view.areas.dropna(subset="smoothed"), view.result.sites
    if len(areas) > 1 and areas["positive_pools"].sum():
        top = areas.iloc[0]
        clear = top["smoothed_lower"] > areas["smoothed"].iloc[1]
        place = view.area_names(areas)[0]
        place = f"{view.columns.by[0]} {place}" if place.isdecimal() else place
        yield (
            f"The rate is highest in {place}, at {_rate(view, top, 'smoothed')}"
            + ("." if clear else ", though it is not clearly above the next area's.")
        )
    if len(sites) < 2:
        return
    if not view.result.of_tubes:
        recent = view.totals.index > view.result.week_number - RECENT_WEEKS
        if view.totals["positive_pools"][recent].sum():
            first = view.site_names(sites)[0]
            yield f"Over the last {RECENT_WEEKS} weeks, the site with the highest rate is {first}."
    elif len(positive := sites[sites["positive_pools"] > 0].head(_NAMED)):
        yield (
            f"Of the {view.site_noun}s with a positive pool in the last {RECENT_WEEKS} weeks, the "
            f"rate is highest at {listed(view.site_names(positive))}."
        )


def _against_earlier(view: WeeklyView) -> Iterator[str]:
    rows = view.only_totals(view.result.comparisons, *view.columns.by)
    if not view.totals["positive_pools"].sum():
        return
    for period, subject in ((THIS_WEEK, "This week's rate"), (SEASON_SO_FAR, "The season so far")):
        clauses = []
        for _, row in rows[rows["period"] == period].iterrows():
            other = "last year's" if row["against"] == LAST_YEAR else "the usual year's"
            verdict = "higher" if row["lower"] > 1 else "lower" if row["upper"] < 1 else ""
            verdict = f"clearly {verdict}" if verdict else "no clear difference"
            ratio = with_range(row, "ratio").replace(" (", f" times {other} (")
            clauses.append(f"{ratio[:-1]}: {verdict})")
        if clauses and (period != THIS_WEEK or view.headline is not None):
            yield f"{subject} is {', and '.join(clauses)}."


def _next_week(view: WeeklyView) -> Iterator[str]:
    forecast = view.result.overall_forecast.iloc[0]
    yield f"The forecast for next week is {_rate(view, forecast, 'estimate')}."
