"""Columns derived from dates: ``week(Date)``, ``epiweek(Date)``, ``year(Date)`` and the like."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Ints
from poolboost.data.cells.dates import Days, dates
from poolboost.data.cells.table import Column
from poolboost.data.cells.values import matches
from poolboost.text import fold


@dataclass(frozen=True)
class WeekSystem:
    """A way to number weeks, in which week 1 holds 4 January.

    The methods take scalars or arrays, without blanks.
    """

    name: str
    span: str
    a_first_day: np.datetime64

    def start(self, days: ArrayLike) -> Days:
        """The first day of each day's week."""
        whole = np.asarray(days).astype("datetime64[D]")
        return np.asarray(whole - (whole - self.a_first_day).astype(np.int64) % 7)

    def year_and_week(self, days: ArrayLike) -> tuple[Ints, Ints]:
        """Each day's week, and the year that the week belongs to: that of its fourth day."""
        middle = self.start(days) + 3
        year = middle.astype("datetime64[Y]")
        return year.astype(np.int64) + 1970, (middle - year).astype(np.int64) // 7 + 1

    def first_day(self, year: ArrayLike, week: ArrayLike) -> Days:
        """The day on which a week starts. Week 53 of a year with 52 is the next year's first."""
        new_year = (np.asarray(year, np.int64) - 1970).astype("datetime64[Y]")
        first_week = self.start(new_year.astype("datetime64[D]") + 3)
        return np.asarray(first_week + 7 * (np.asarray(week, np.int64) - 1))


ISO = WeekSystem("ISO", "Monday to Sunday", np.datetime64("1970-01-05"))
MMWR = WeekSystem("MMWR", "Sunday to Saturday", np.datetime64("1970-01-04"))
_WEEKS = {"week": ISO, "epiweek": MMWR}
_YEARS = {"isoyear": ISO, "epiyear": MMWR}
PARTS = ("year", "month", "date", *_WEEKS, *_YEARS)
_DERIVED = re.compile(rf"\s*({'|'.join(PARTS)})\s*\((.+)\)\s*", re.IGNORECASE)


def parse(name: str) -> tuple[str, str] | None:
    """``("week", "Date")`` for ``week(Date)``."""
    derived = _DERIVED.fullmatch(name)
    return (derived[1].lower(), derived[2].strip()) if derived else None


def _week_systems(names: Iterable[str], of: str | None = None) -> list[WeekSystem]:
    """The kinds of week that these names ask for, of one column of dates or of any."""
    derived = filter(None, map(parse, names))
    parts = {part for part, source in derived if of is None or fold(source) == fold(of)}
    return [system for part, system in _WEEKS.items() if part in parts]


def describe_weeks(names: Iterable[str]) -> str:
    """Which kind of week these names show, as a summary says it. Empty if they show none."""
    return "; ".join(
        f"{'epiweek' if system is MMWR else 'week'}() is the {system.name} week, {system.span}"
        for system in _week_systems(names)
    )


def part_of(source: Column, part: str) -> "pd.Series":
    """For every row of the table, blank outside the view."""
    table, days = source.table, dates(source)
    if part == "date":
        whole_days = np.full(len(table.row_numbers), "NaT", dtype="datetime64[s]")
        whole_days[table.positions] = days
        return pd.Series(whole_days)
    weeks_only = np.zeros(len(table), dtype=bool)  # Such as 2020-W01, with no day in it.
    if source.cells.kind != "date":
        weeks_only = matches(source.cells.folded, r"\d{4}[- ]?w\d{1,2}")[source.codes]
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
    weeks, stated = _week_systems(source.table.asked, source.name), _YEARS.get(part)
    if weeks and (stated not in weeks if stated else len(weeks) > 1):
        raise source.error(
            [], "needs its week's own year: pair week() with isoyear(), epiweek() with epiyear()."
        )
    return stated or (weeks[0] if weeks else None)
