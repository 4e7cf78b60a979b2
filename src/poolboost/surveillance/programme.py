"""A programme's tests up to some week, with the week, area, species and site of each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.data.covariates import as_levels, select_covariates
from poolboost.data.disclosure.reports import with_rare_labels_merged
from poolboost.data.frames import name_rows
from poolboost.data.pairing import paired
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.surveillance import calendar
from poolboost.text import counted, quoted

BLANK = "(blank)"
KEYS = ["week", "area", "species", "site"]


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
    def labels(self) -> list[str]:
        names = [*self.by, self.species, self.site]
        return list(dict.fromkeys(name for name in names if name is not None))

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

    @classmethod
    def of(cls, X: Any, tests: PooledTests, columns: ProgrammeColumns, week: Any) -> "Programme":
        frame, tests = paired(X, tests, keep_repeats=True)
        table = select_covariates(frame, columns.kinds)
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
        table = table.copy()
        for name in columns.labels:
            labels = labels_of(table[name])
            table[name] = labels if are_tubes(tests) else with_rare_labels_merged(labels)
        _check_coordinates(table, columns.coordinates)
        return cls(columns, table, tests, last)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A code for each row's week, area, species and site, and its number of specimens."""
        columns = self.columns
        site = self.site_columns
        named = {"area": columns.by, "species": [columns.species] * bool(columns.species)}
        codes = {key: self._codes(names) for key, names in (named | {"site": site}).items()}
        if not site and self.tests.clusters is not None:  # Clusters then get the sites' effects.
            codes["site"] = pd.factorize(self.tests.clusters, sort=True)[0]
        specimens = self.tests.sizes * self.tests.repeats
        weeks = weeks_of(self.table, columns.date)
        return pd.DataFrame({"week": weeks, **codes, "specimens": specimens})

    @cached_property
    def site_columns(self) -> tuple[str, ...]:
        """What tells sites apart. A trap's name in two areas on one day is that of two traps."""
        columns = self.columns
        if columns.site is None:
            return columns.coordinates
        with_area = tuple(dict.fromkeys([columns.site, *columns.by]))
        visits = self.table[[columns.date, *with_area]].drop_duplicates()
        restart = are_tubes(self.tests) and visits.duplicated([columns.date, columns.site]).any()
        return with_area if restart else (columns.site,)

    def _codes(self, names: Sequence[Any]) -> Ints:
        if not names:
            return np.zeros(len(self.table), np.int64)
        groups = self.table.groupby(list(names), observed=True, dropna=False)
        return np.asarray(groups.ngroup(), np.int64)

    def labels(self, key: str, names: Sequence[str]) -> pd.DataFrame:
        """These columns at the first row with each code of ``key``."""
        first = np.unique(self.rows[key], return_index=True)[1]
        return self.table[list(names)].iloc[first].reset_index(drop=True).astype(object)

    @cached_property
    def pools(self) -> pd.DataFrame:
        """The row, test, count and result of each member of a pool that no result prompted."""
        tests = self.tests
        test = np.arange(tests.n_tests).repeat(np.diff(tests.starts))
        first = tests.first_stage[test]
        row, test = tests.rows[first], test[first]
        count = tests.repeats[row]
        positive = count * tests.results[test]
        return pd.DataFrame({"row": row, "test": test, "pools": count, "positive_pools": positive})

    def counts(self, groups: Ints) -> pd.DataFrame:
        """The pools, specimens and positive pools of each group of rows; -1 is no group."""
        pools = self.pools.assign(group=groups[self.pools["row"]]).drop_duplicates(
            ["group", "test"]
        )
        counts = pools.groupby("group")[["pools", "positive_pools"]].sum()
        specimens = self.rows["specimens"].groupby(groups).sum()
        counts = counts.reindex(specimens.index, fill_value=0)
        counts.insert(1, "specimens", specimens)
        return counts[counts.index >= 0]

    @cached_property
    def opening(self) -> int:
        """The MMWR week in which each season begins."""
        counts = self.counts(self.rows["week"].to_numpy() - self.rows["week"].min())
        weeks = np.unique(self.rows["week"])
        return calendar.season_opening(weeks, counts["positive_pools"].to_numpy(np.float64))


def are_tubes(tests: PooledTests) -> bool:
    """Whether rows are tubes of specimens, such as mosquitoes, and not individual people."""
    return bool(tests.sizes.max() > 1)


def weeks_of(table: pd.DataFrame, date: str) -> Ints:
    refuse_rows(table, date, table[date].isna(), "is blank", "Fill in the date.")
    return calendar.week_of(table[date].to_numpy())


def labels_of(column: "pd.Series") -> "pd.Series":
    """A category of the values in use, with blanks as a level of their own."""
    levels = as_levels(column).cat.remove_unused_categories()
    if levels.cat.categories.dtype.kind == "f":  # Zone 3, not 3.0.
        levels = levels.cat.rename_categories(lambda x: int(x) if x.is_integer() else x)
    if levels.isna().any():
        levels = levels.cat.set_categories([*levels.cat.categories.drop(BLANK, "ignore"), BLANK])
        levels = levels.fillna(BLANK)
    return levels


def _check_coordinates(table: pd.DataFrame, names: Sequence[str]) -> None:
    for name, largest in zip(names, (90, 360), strict=False):
        remedy = "Give `coordinates=` in decimal degrees: the latitude, then the longitude."
        refuse_rows(table, name, table[name].abs() > largest, f"is past {largest}", remedy)


def refuse_rows(table: pd.DataFrame, name: str, bad: Any, problem: str, remedy: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad)
        raise InputError(
            f"Column {quoted(name)} {problem} in {name_rows(table.index, rows)}. {remedy}",
            rows=table.index[rows],
            columns=[name],
        )
