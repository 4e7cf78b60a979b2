"""The weekly report's findings, in the order in which a board member needs them."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from poolboost.report.weekly_wording import (
    chance_of,
    figure_of,
    full_unit,
    interval_label,
    limits_of,
    site_names,
    unit,
    with_limits,
)
from poolboost.surveillance.calendar import week_name
from poolboost.surveillance.comparisons import LAST_YEAR, SEASON_SO_FAR, THIS_WEEK
from poolboost.surveillance.programme import TOTAL
from poolboost.surveillance.result import Surveillance
from poolboost.surveillance.smoother import RECENT_WEEKS
from poolboost.text import counted, listed, span

_NAMED = 3
# An untested share of the catch below this is told only beside the figure of the index.
_SMALL_SHARE = 0.1
_MOST = 0.5


def findings(result: Surveillance) -> list[str]:
    parts = [_later_weeks, _this_week, _without_result, _vector_index]
    if not result.all_pools_positive:
        parts += [_highest_area, _highest_sites, _against_earlier, _next_week]
    return [sentence for part in parts for sentence in part(result)]


def _rate(result: Surveillance, row: Any, name: str) -> str:
    return with_limits(row, name, unit(result), interval_label(result))


def _later_weeks(result: Surveillance) -> Iterator[str]:
    if len(later := result.awaited.drop(result.week_number, errors="ignore")):
        weeks = f"week{'s' * (len(later) > 1)} {listed([week_name(week) for week in later.index])}"
        yield (
            f"There is no result yet for the {counted(later.sum(), 'specimen')} of {weeks}, so "
            f"this report is on week {result.week}."
        )


def _this_week(result: Surveillance) -> Iterator[str]:
    row, week = result.headline, result.week
    if row is None:
        if result.this_week["pools"].isna().any():
            yield f"Too few specimens were tested in week {week} for their results to be shown."
        elif result.week_number in result.awaited:
            yield f"No pool of week {week} has a result yet. It is a gap, not a rate of zero."
        else:
            yield f"No pools were tested in week {week}. It is a gap, not a rate of zero."
        return
    pools, positive = int(row["pools"]), int(row["positive_pools"])
    specimens = counted(row["specimens"], "specimen")
    if not positive:
        yield (
            f"No pool was positive in week {week}, of {pools:,} tested ({specimens}). Those tests "
            f"alone leave room for a rate of up to {figure_of(row['upper'])} {full_unit(result)}."
        )
        season = result.seasons[result.season]["positive_pools"]
        if season.notna().all() and not season.sum():  # A withheld week may have had one.
            yield "No pool has been positive so far this season."
        return
    verb = "was" if positive == 1 else "were"
    share = f"{positive:,} of {counted(pools, 'pool')}"
    found = f"{share} ({specimens}) {verb} positive in week {week}."
    if positive == pools and (result.rows_are_pools or row["upper"] >= result.per):
        yield (
            f"{found} With every pool positive, the tests show only that the rate is at least "
            f"{figure_of(row['lower'])} {full_unit(result)}: smaller pools would measure it."
        )
    else:
        yield f"{found} The smoothed infection rate is {_rate(result, row, 'smoothed')}."


def _without_result(result: Surveillance) -> Iterator[str]:
    if count := result.awaited.get(result.week_number):
        yield (
            f"These figures leave out {counted(count, 'specimen')} of this week with no result. "
            "If those are positives awaiting confirmation, the rate is higher than shown."
        )


def _vector_index(result: Surveillance) -> Iterator[str]:
    row, threshold = result.headline, result.threshold
    if row is None or not result.has_vector_index:
        return
    sentence, areas = _overall_index(result, row), result.this_week_by("area")
    if threshold is not None:
        likely = areas[areas["chance_above_threshold"] > 0.5]
        likely = likely.sort_values("chance_above_threshold", ascending=False)
        pairs = zip(result.names(likely, "area"), likely["chance_above_threshold"], strict=True)
        if len(likely):
            named = listed([f"{name} ({chance_of(share)})" for name, share in pairs], 5)
            sentence += f" The index is probably above the threshold in {named}."
    yield sentence
    if len(lacking := areas[areas["vector_index"].isna() & areas["pools"].notna()]):
        yield (
            f"There is no vector index for {listed(result.names(lacking, 'area'), 5)}, for want of "
            "either collections or results."
        )
    if row["untested_abundance"] > _SMALL_SHARE * row["abundance"]:
        yield from untested_catch(result)


def _overall_index(result: Surveillance, row: Any) -> str:
    if pd.isna(row["vector_index"]):
        return "This week has no overall vector index, for want of either collections or results."
    per_night = "infected specimens per trap-night"
    index = with_limits(row, "vector_index", per_night, interval_label(result))
    if result.all_pools_positive:
        index = f"at least {figure_of(row['vector_index_lower'])} {per_night}"
    sentence = f"The vector index is {index}."
    if result.threshold is None:
        return sentence
    chance = chance_of(row["chance_above_threshold"])
    return (
        f"{sentence} The chance that it is above the threshold of {result.threshold:g} is {chance}."
    )


def untested_catch(result: Surveillance) -> Iterator[str]:
    """How this week's index treats the catch that has no results."""
    rows = result.this_week[result.this_week["area"] == TOTAL]
    if result.columns.species:
        rows = result.this_week_by("species")
    rows = rows[rows["untested_abundance"] > 0]
    areas = result.this_week_by("area")
    lacking = result.names(areas[areas["untested_abundance"] > 0], "area")
    where = f" in {listed(lacking)}" if 0 < len(lacking) < len(areas) else ""
    for has_rate, own in rows.groupby(rows["vector_index"].notna()):
        kinds = f" ({listed(result.names(own, 'species'))})" if result.columns.species else ""
        catch = f"{figure_of(own['untested_abundance'].sum())} specimens per trap-night{kinds}"
        if has_rate:
            yield f"{catch} have no result{where}, so the index gives them the smoothed rate."
        else:
            yield f"The index leaves out {catch} that were caught but are not usually tested."


def _highest_area(result: Surveillance) -> Iterator[str]:
    areas = result.this_week_by("area").dropna(subset="smoothed")
    if len(areas) > 1 and areas["positive_pools"].sum():
        top = areas.nlargest(1, "smoothed")
        (place,) = result.names(top, "area")
        place = f"{result.columns.by[0]} {place}" if place.isdecimal() else place
        rate = _rate(result, top.iloc[0], "smoothed")
        if not result.one_area_is_clearly_highest:
            rate += ", though it is not clearly above every other area's"
        yield f"The rate is highest in {place}, at {rate}."


def _highest_sites(result: Surveillance) -> Iterator[str]:
    sites, noun = result.sites, result.site_noun
    if len(sites) < 2:
        return
    if not result.rows_are_pools:
        recent = result.totals.index > result.week_number - RECENT_WEEKS
        if result.totals["positive_pools"][recent].sum():
            first = site_names(result, sites)[0]
            yield (
                f"Over the last {RECENT_WEEKS} weeks, the {noun} with the highest rate is {first}."
            )
    elif len(positive := sites[sites["positive_pools"] > 0].head(_NAMED)):
        yield (
            f"Of the {noun}s with a positive pool in the last {RECENT_WEEKS} weeks, the "
            f"rate is highest at {listed(site_names(result, positive))}."
        )


def _against_earlier(result: Surveillance) -> Iterator[str]:
    rows = result.coded_comparisons[result.coded_comparisons["area"] == TOTAL]
    if not result.totals["positive_pools"].sum():
        return
    places = result.site_noun if result.columns.site else "area" if result.columns.by else ""
    if rows.empty and result.columns.site and len(result.seasons) > 1:
        yield (
            f"There is no comparison with earlier years, for want of {places}s that were tested in "
            f"the same weeks of both. If the {places}s have moved, run the report without them."
        )
    for period, subject in ((THIS_WEEK, "this week's rate"), (SEASON_SO_FAR, "the season so far")):
        clauses = []
        for _, row in rows[rows["period"] == period].iterrows():
            other = "last year's" if row["against"] == LAST_YEAR else "the mean of earlier years"
            verdict = "higher" if row["lower"] > 1 else "lower" if row["upper"] < 1 else ""
            verdict = f"clearly {verdict}" if verdict else "no clear difference"
            limits = span(*limits_of(row, "ratio"), figure_of)
            clauses.append(f"{figure_of(row['ratio'])} times {other} ({limits}: {verdict})")
        if clauses and (period != THIS_WEEK or result.headline is not None):
            opening = f"Comparing the same {places}s, {subject}" if places else subject.capitalize()
            yield f"{opening} is {', and '.join(clauses)}."
            if (share := rows["share_compared"][rows["period"] == period].min()) < _MOST:
                yield (
                    f"That rests on as little as {share:.0%} of the specimens: the others have no "
                    "match in the earlier years."
                )


def _next_week(result: Surveillance) -> Iterator[str]:
    forecast = result.overall_forecast.iloc[0]
    yield f"The forecast for next week is {_rate(result, forecast, 'estimate')}."
