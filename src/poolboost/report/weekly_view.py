"""The rows and the wording that the weekly report's sections and figures share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from poolboost.report.wording import number
from poolboost.surveillance import calendar
from poolboost.surveillance.monitoring import Surveillance
from poolboost.surveillance.programme import ProgrammeColumns
from poolboost.text import as_text, chance_text, percentage


@dataclass(frozen=True, eq=False)
class WeeklyView:
    result: Surveillance

    @property
    def columns(self) -> ProgrammeColumns:
        return self.result.programme_columns

    @property
    def unit(self) -> str:
        return "per specimen" if self.result.per == 1 else f"per {self.result.per:,.12g}"

    @property
    def full_unit(self) -> str:
        return self.unit if self.result.per == 1 else f"{self.unit} specimens"

    @property
    def level(self) -> str:
        return percentage(self.result.level)

    @property
    def site_noun(self) -> str:
        return "trap" if self.result.of_tubes else "site"

    @cached_property
    def season(self) -> int:
        return int(
            calendar.season_and_place(self.result.week_number, self.result.season_opening)[0]
        )

    @cached_property
    def place(self) -> int:
        return self.result.week_number - self._opening_week(self.season)

    def _opening_week(self, season: int) -> int:
        return calendar.parse_week(f"{season}-{self.result.season_opening}")

    def season_name(self, season: int) -> str:
        return calendar.season_name(season, self.result.season_opening)

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Each week's row for all areas and species, by the week's number."""
        rows = self.only_totals(self.result.weeks, *self.columns.by, self.columns.species)
        return rows.set_axis(calendar.week_of(rows["week_start"].to_numpy()))

    @cached_property
    def courses(self) -> dict[int, pd.DataFrame]:
        """Each season's totals by weeks since its opening. A week without tests is blank."""
        seasons = calendar.season_and_place(self.totals.index, self.result.season_opening)[0]
        courses = {self.season: self.totals[:0]}
        for season in set(seasons.tolist()):
            weeks = self.totals.index[seasons == season]
            rows = self.totals.reindex(range(weeks.min(), weeks.max() + 1))
            courses[season] = rows.set_axis(rows.index - self._opening_week(season))
        return dict(sorted(courses.items()))

    @cached_property
    def this_week(self) -> pd.DataFrame:
        weeks = self.result.weeks
        return weeks[weeks["week_start"] == calendar.start_date(self.result.week_number)]

    @cached_property
    def headline(self) -> Any:
        """This week's totals, or None if nothing was tested or so little that it is withheld."""
        rows = self.totals[self.totals.index == self.result.week_number].dropna(subset="smoothed")
        return rows.iloc[0] if len(rows) else None

    @cached_property
    def unbounded(self) -> bool:
        """Whether every tube this season was positive, so that the rate has only a lower limit."""
        weeks = self.courses[self.season]
        everything = weeks["positive_pools"].sum() == weeks["pools"].sum()
        return self.result.of_tubes and self.headline is not None and bool(everything)

    @cached_property
    def areas(self) -> pd.DataFrame:
        """This week's row for each area, highest first."""
        rows = self.only_totals(self.this_week, self.columns.species)
        rows = rows.drop(self.only_totals(rows, *self.columns.by).index)
        return rows.sort_values("smoothed", ascending=False, kind="stable")

    def only_totals(self, rows: pd.DataFrame, *names: str | None) -> pd.DataFrame:
        labels = rows[[name for name in names if name is not None]]
        return rows[(labels == self.result.total_label).all(axis="columns")]

    @cached_property
    def mapped_sites(self) -> pd.DataFrame:
        """A position of 0, 0 is a missing one."""
        positions = self.result.sites[list(self.columns.coordinates)]
        return self.result.sites[positions.notna().all(axis=1) & (positions != 0).any(axis=1)]

    def area_names(self, rows: pd.DataFrame) -> list[str]:
        return [", ".join(map(as_text, row)) for row in rows[list(self.columns.by)].to_numpy()]

    def site_names(self, rows: pd.DataFrame) -> list[str]:
        if self.columns.site is None:
            return [f"no. {rank}" for rank in rows["rank"]]
        names = [as_text(name) for name in rows[self.columns.site]]
        if self.result.sites[self.columns.site].is_unique:
            return names
        return [f"{name} ({area})" for name, area in zip(names, self.area_names(rows), strict=True)]


def with_range(row: Any, name: str) -> str:
    """``4.3 (2.1 to 8.0)`` from a column and its limits."""
    if pd.isna(row[name]):
        return ""
    return f"{figure_of(row[name])} ({range_of(row, name)})"


def range_of(row: Any, name: str) -> str:
    prefix = "" if name in ("estimate", "ratio") else f"{name}_"
    return f"{figure_of(row[f'{prefix}lower'])} to {figure_of(row[f'{prefix}upper'])}"


def figure_of(value: float) -> str:
    return number(value, 2)


def chance_of(share: float) -> str:
    return "" if pd.isna(share) else chance_text(share)


def days_of(week: int) -> str:
    """``11 to 17 August 2024``."""
    first = calendar.start_date(week)
    last = first + pd.Timedelta(days=6)
    start = f"{first.day}" + f" {first:%B}" * (first.month != last.month)
    return f"{start}{f' {first.year}' * (first.year != last.year)} to {last.day} {last:%B %Y}"
