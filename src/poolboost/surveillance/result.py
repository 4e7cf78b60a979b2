"""The result of `monitor`: its tables in codes, and in the user's own labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.errors import InputError
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import STRATA, TOTAL, ProgrammeColumns, joined_labels
from poolboost.text import as_text, fold, quoted, site_noun


@dataclass(frozen=True, eq=False, repr=False)
class Surveillance:
    """The result of `monitor`. Rates are positives per ``per`` specimens.

    Attributes
    ----------
    weeks : DataFrame
        By MMWR week, area and species, with ``All`` for their totals.
    sites : DataFrame
        The sites tested in the last four weeks, ranked by their shrunken rate.
    forecast, overall_forecast : DataFrame
        Next week's rate in each area, and in all of them together.
    comparisons : DataFrame
        This week and the season so far, as ratios to last year and to the mean of earlier years.
        ``share_compared`` is the share of those weeks' specimens that the ratio rests on.
    track_record : DataFrame
        The last ten weeks' forecasts, each from the weeks before it, beside the positive pools.
    """

    coded_weeks: pd.DataFrame
    coded_forecast: pd.DataFrame
    coded_comparisons: pd.DataFrame
    past_forecasts: pd.DataFrame
    sites: pd.DataFrame
    labels: dict[str, pd.DataFrame]
    """A row for each code of ``"area"`` and of ``"species"``."""
    columns: ProgrammeColumns
    week_number: int
    season_opening: int
    per: float
    level: float
    threshold: float | None
    rows_are_pools: bool
    awaited: "pd.Series"
    """The specimens without a result in this week, and in later ones unless a week was chosen."""
    one_area_is_clearly_highest: bool
    exact: bool
    facts: list[tuple[str, str]]

    def __repr__(self) -> str:
        return f"<Surveillance up to week {self.week}: see .weeks, .sites and .forecast>"

    @property
    def week(self) -> str:
        """The week reported on, as in ``2024-33``."""
        return calendar.week_name(self.week_number)

    @cached_property
    def weeks(self) -> pd.DataFrame:
        return self.labelled(self.coded_weeks)

    @cached_property
    def forecast(self) -> pd.DataFrame:
        if not self.columns.by:
            return self.overall_forecast
        return self.labelled(self.coded_forecast[self.coded_forecast["area"] != TOTAL])

    @cached_property
    def overall_forecast(self) -> pd.DataFrame:
        total = self.coded_forecast[self.coded_forecast["area"] == TOTAL]
        return self.labelled(total.drop(columns="area"))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return self.labelled(self.coded_comparisons)

    @cached_property
    def track_record(self) -> pd.DataFrame:
        return self.labelled(self.past_forecasts)

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With labels first, in place of the codes, and rows in their order. Totals come last."""
        keys = [key for key in STRATA if key in table]
        order = table[keys].replace({key: {TOTAL: 10**9} for key in self.labels})
        table = table.loc[order.sort_values(keys, kind="stable").index].reset_index(drop=True)
        parts = []
        if "week" in table:
            year, number = calendar.year_and_week(table["week"])
            start = calendar.first_day(table["week"]).astype("datetime64[s]")
            dates = {"week_start": start, "week_end": start + np.timedelta64(6, "D")}
            parts.append(pd.DataFrame({"epiyear": year, "epiweek": number, **dates}))
        parts += [self._labels_of(table, key) for key in self.labels if key in table]
        table = pd.concat([*parts, table.drop(columns=keys)], axis="columns")
        if len(clash := table.columns[table.columns.duplicated()]):
            raise InputError(f"The report has its own column {quoted(clash[0])}. Rename yours.")
        return table

    def names(self, rows: pd.DataFrame, key: str) -> list[str]:
        """The name of each coded row's ``"area"`` or ``"species"``."""
        return joined_labels(self._labels_of(rows, key))

    def _labels_of(self, rows: pd.DataFrame, key: str) -> pd.DataFrame:
        used = {fold(as_text(x)) for each in self.labels.values() for x in each.to_numpy().ravel()}
        total = "(total)" if "all" in used else "All"
        return self.labels[key].reindex(rows[key], fill_value=total).reset_index(drop=True)

    @property
    def has_vector_index(self) -> bool:
        return "trap_nights" in self.coded_weeks

    @property
    def site_noun(self) -> str:
        return site_noun([self.columns.site or ""], "site")

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Each week's row for all areas and species, indexed by the week's number."""
        weeks = self.coded_weeks
        totals = weeks[(weeks["area"] == TOTAL) & (weeks["species"] == TOTAL)]
        return totals.set_index("week").sort_index()

    @cached_property
    def this_week(self) -> pd.DataFrame:
        return self.coded_weeks[self.coded_weeks["week"] == self.week_number]

    def this_week_by(self, key: str) -> pd.DataFrame:
        """A row for each ``"area"`` with all its species, or each ``"species"`` in all areas."""
        rows, other = self.this_week, "area" if key == "species" else "species"
        return rows[(rows[key] != TOTAL) & (rows[other] == TOTAL)].sort_values(key)

    @cached_property
    def headline(self) -> Any:
        """This week's totals, or None if nothing was tested or so little that it is withheld."""
        rows = self.totals[self.totals.index == self.week_number].dropna(subset="smoothed")
        return rows.iloc[0] if len(rows) else None

    @property
    def season(self) -> int:
        return int(calendar.season_and_place(self.week_number, self.season_opening)[0])

    @cached_property
    def seasons(self) -> dict[int, pd.DataFrame]:
        """The `totals` of each season, ending with this one even if it has none."""
        seasons = calendar.season_and_place(self.totals.index, self.season_opening)[0]
        return {each: self.totals[seasons == each] for each in sorted({*seasons, self.season})}

    @cached_property
    def all_pools_positive(self) -> bool:
        """Whether that is so of this whole season, so that the rate has only a lower limit."""
        weeks = self.seasons[self.season]
        everything = weeks["positive_pools"].sum() == weeks["pools"].sum()
        return self.rows_are_pools and self.headline is not None and bool(everything)
