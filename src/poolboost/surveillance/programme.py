"""A programme's tests up to some week, with the week, area, species and site of each row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.codes import first_rows
from poolboost.data.covariates import as_levels, group_codes, paired, select_covariates
from poolboost.data.disclosure.reports import with_rare_labels_merged
from poolboost.data.frames import rows_error
from poolboost.data.levels import BLANK_LABEL
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.surveillance import calendar
from poolboost.text import as_text, counted, quoted

TOTAL = -1
"""The code of all areas, or of all species."""
STRATA = ["week", "area", "species"]
CELL = [*STRATA, "site"]
COUNTS = ["pools", "specimens", "positive_pools"]
RATES = ["estimate", "lower", "upper"]


@dataclass(frozen=True)
class ProgrammeColumns:
    """The names of the columns that say when, where and what."""

    date: str
    by: tuple[str, ...] = ()
    species: str | None = None
    site: str | None = None
    coordinates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.coordinates) not in (0, 2):
            raise InputError("`coordinates=` takes two columns: the latitude, then the longitude.")
        if self.species in self.by or self.date in (*self.by, self.species, self.site):
            raise InputError("Name a column only once among `date=`, `by=` and `species=`.")

    @property
    def strata(self) -> dict[str, list[str]]:
        """The columns, if any, that name an area and a species."""
        return {"area": list(self.by), "species": [self.species] if self.species else []}

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.by, self.species, self.site])))

    @property
    def kinds(self) -> dict[str, str]:
        numbers = dict.fromkeys(self.coordinates, "number")
        return dict.fromkeys(self.labels, "category") | numbers | {self.date: "date"}


@dataclass(frozen=True, eq=False)
class Programme:
    """``table`` has the named columns of each tested row, up to and including ``week``."""

    columns: ProgrammeColumns
    table: pd.DataFrame
    tests: PooledTests
    week: int
    rows_are_pools: bool
    """Whether each row is a pool, as of mosquitoes, and not one specimen, perhaps a person's."""
    without_result: pd.DataFrame
    """The species, ``week`` and ``specimens`` of every dated row without a result."""

    @classmethod
    def of(cls, X: Any, tests: PooledTests, columns: ProgrammeColumns, week: Any) -> "Programme":
        frame, tests = paired(X, tests, keep_repeats=True)
        table = select_covariates(frame, columns.kinds)
        no_result = ~tests.tested & table[columns.date].notna().to_numpy()
        without_result = table.loc[no_result, columns.strata["species"]].assign(
            week=weeks_of(table[no_result], columns.date), specimens=tests.specimens[no_result]
        )
        if not tests.tested.all():
            table, tests = table[tests.tested], tests[tests.tested]
        weeks = weeks_of(table, columns.date)
        last = int(weeks.max()) if week is None else calendar.parse_week(week)
        # A pool with a later specimen in it was tested later.
        if (later := with_subgroup_mates(tests, weeks > last)).all():
            raise InputError(
                f"No pool had been tested by week {calendar.week_name(last)}: the data start in "
                f"week {calendar.week_name(int(weeks.min()))}. Correct `week=`."
            )
        if waiting := np.count_nonzero(later & (weeks <= last)):
            warn(f"Left out {counted(waiting, 'row')} pooled with specimens of a later week.")
        if later.any():
            table, tests = table[~later], tests[~later]
        table, rows_are_pools = table.copy(), bool(tests.sizes.max() > 1)
        for name in columns.labels:
            labels = labels_of(table[name])
            table[name] = labels if rows_are_pools else with_rare_labels_merged(labels)
        remedy = "Give `coordinates=` in decimal degrees: the latitude, then the longitude."
        for name, largest in zip(columns.coordinates, (90, 360), strict=False):
            refuse_rows(table, name, table[name].abs() > largest, f"is past {largest}", remedy)
        return cls(columns, table, tests, last, rows_are_pools, without_result)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A code for each row's week, area, species and site, and its number of specimens."""
        codes = {key: group_codes(self.table[names]) for key, names in self._named.items()}
        if not self.site_columns and self.tests.clusters is not None:
            codes["site"] = pd.factorize(self.tests.clusters, sort=True)[0]
        specimens = self.tests.specimens
        weeks = weeks_of(self.table, self.columns.date)
        return pd.DataFrame({"week": weeks, **codes, "specimens": specimens})

    @cached_property
    def site_columns(self) -> tuple[str, ...]:
        """What tells sites apart. A trap's name in two areas on one day is that of two traps."""
        columns = self.columns
        if columns.site is None:
            return columns.coordinates
        with_area = tuple(dict.fromkeys([columns.site, *columns.by]))
        visits = self.table[[columns.date, *with_area]].drop_duplicates()
        restart = self.rows_are_pools and visits.duplicated([columns.date, columns.site]).any()
        return with_area if restart else (columns.site,)

    @property
    def _named(self) -> dict[str, list[str]]:
        return self.columns.strata | {"site": list(self.site_columns)}

    def labels(self, key: str) -> pd.DataFrame:
        """A row for each code of ``"area"``, ``"species"`` or ``"site"``."""
        first = first_rows(self.rows[key].to_numpy())
        labels = self.table[self._named[key]].iloc[first]
        return labels.reset_index(drop=True).astype(object)

    def with_all_areas(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows as those of the area ``TOTAL``, and again as their own if there are areas."""
        total = table.assign(area=TOTAL)
        return pd.concat([total, table]) if self.columns.by else total

    @cached_property
    def _members(self) -> pd.DataFrame:
        """By row, the tests that hold it and that no result prompted."""
        tests = self.tests
        test = tests.membership.tests
        pools = tests.repeats[tests.rows]
        members = {"test": test, "pools": pools, "positive_pools": pools * tests.results[test]}
        return pd.DataFrame(members, tests.rows)[tests.first_stage[test]]

    def counts(self, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        """The `COUNTS` in each group of some `rows`. A pool counts for each group that it holds."""
        specimens = rows.groupby(keys)["specimens"].sum()
        pools = self._members.join(rows[keys], how="inner").drop_duplicates([*keys, "test"])
        counts = pools.groupby(keys).sum().reindex(specimens.index, fill_value=0)
        return counts.assign(specimens=specimens)[COUNTS]

    @cached_property
    def lasting(self) -> Bools:
        """Whether each row's area, species and any named site are in this season and an earlier."""
        seasons, _ = calendar.season_and_place(self.rows["week"], self.opening)
        now = seasons == calendar.season_and_place(self.week, self.opening)[0]
        codes = self.rows[["area", "species", "site"] if self.columns.site else ["area", "species"]]
        in_both = codes.apply(lambda each: each.isin(each[now]) & each.isin(each[~now]))
        return np.asarray(in_both.all(axis="columns"))

    @cached_property
    def opening(self) -> int:
        """The MMWR week in which each season begins."""
        positives = self.counts(self.rows, ["week"])["positive_pools"]
        return calendar.season_opening(positives.index.to_numpy(), positives.to_numpy(np.float64))


def weeks_of(table: pd.DataFrame, date: str) -> Ints:
    refuse_rows(table, date, table[date].isna(), "is blank", "Fill in the date.")
    return calendar.week_of(table[date].to_numpy())


def labels_of(column: "pd.Series") -> "pd.Series":
    """A category of the values in use, with blanks as a level of their own."""
    levels = as_levels(column).cat.remove_unused_categories()
    if levels.cat.categories.dtype.kind == "f":  # Zone 3, not 3.0.
        levels = levels.cat.rename_categories(lambda x: int(x) if x.is_integer() else x)
    if levels.isna().any():
        levels = levels.cat.set_categories(
            [*levels.cat.categories.drop(BLANK_LABEL, "ignore"), BLANK_LABEL]
        )
        levels = levels.fillna(BLANK_LABEL)
    return levels


def joined_labels(labels: pd.DataFrame) -> list[str]:
    """Each row's labels as one name."""
    return [", ".join(map(as_text, row)) for row in labels.to_numpy()]


def refuse_rows(table: pd.DataFrame, name: str, bad: Any, problem: str, remedy: str) -> None:
    if bad.any():
        raise rows_error(table.index, bad, f"Column {quoted(name)} {problem} in", remedy, [name])
