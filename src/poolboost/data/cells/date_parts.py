"""Columns derived from dates: ``week(Date)``, ``epiweek(Date)``, ``year(Date)`` and the like."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from poolboost.data.cells import dates
from poolboost.data.cells.table import Column
from poolboost.data.cells.weeks import ISO, MMWR, WeekSystem
from poolboost.text import fold

_WEEKS = {"week": ISO, "epiweek": MMWR}
_YEARS = {"isoyear": ISO, "epiyear": MMWR}
PARTS = ("year", "month", "date", *_WEEKS, *_YEARS)
_DERIVED = re.compile(rf"\s*({'|'.join(PARTS)})\s*\((.+)\)\s*", re.IGNORECASE)


def parse(name: str) -> tuple[str, str] | None:
    """``("week", "Date")`` for ``week(Date)``."""
    derived = _DERIVED.fullmatch(name)
    return (derived[1].lower(), derived[2].strip()) if derived else None


def week_systems(names: Iterable[str], of: str | None = None) -> list[WeekSystem]:
    """The kinds of week that these names ask for, of one column of dates or of any."""
    derived = filter(None, map(parse, names))
    parts = {part for part, source in derived if of is None or fold(source) == fold(of)}
    return [system for part, system in _WEEKS.items() if part in parts]


def describe_weeks(names: Iterable[str]) -> str:
    """Which kind of week these names show, as a summary says it. Empty if they show none."""
    return "; ".join(
        f"{'epiweek' if system is MMWR else 'week'}() is the {system.name} week, {system.span}"
        for system in week_systems(names)
    )


def part_of(source: Column, part: str) -> "pd.Series":
    """For every row of the table, blank outside the view."""
    table, days = source.table, dates.dates(source)
    if part == "date":
        whole_days = np.full(len(table.row_numbers), "NaT", dtype="datetime64[s]")
        whole_days[table.positions] = days
        return pd.Series(whole_days)
    weeks_only = dates.whole_weeks(source)
    system = _WEEKS.get(part) or _year_system(source, part)
    if system is MMWR:
        source.refuse_rows(weeks_only, "is an ISO week, which spans two MMWR weeks. Use week().")
    known = ~np.isnat(days)
    # A week belongs to the year and month of its Thursday: 2020-W01 starts in December 2019.
    days = (days + 3 * weeks_only)[known]
    if system is not None:
        values = system.year_and_week(days)[part in _WEEKS]
    else:
        months = days.astype("datetime64[M]").astype(np.int64)
        values = months // 12 + 1970 if part == "year" else months % 12 + 1
    whole = np.full(len(table.row_numbers), np.nan)
    whole[table.positions[known]] = values
    return pd.Series(whole)


def _year_system(source: Column, part: str) -> WeekSystem | None:
    """Beside a week, the year is that week's year, or 30 December would fall before January."""
    if part == "month":
        return None
    weeks, stated = week_systems(source.table.asked, source.name), _YEARS.get(part)
    if weeks and (stated not in weeks if stated else len(weeks) > 1):
        raise source.error(
            [], "needs its week's own year: pair week() with isoyear(), epiweek() with epiyear()."
        )
    return stated or (weeks[0] if weeks else None)
