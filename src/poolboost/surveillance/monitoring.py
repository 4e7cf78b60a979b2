"""`monitor`: everything that a weekly surveillance report says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import check_level, positive_number, seed_of
from poolboost.data.cells.options import split_commas, texts
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.parallel import one_blas_thread
from poolboost.reading.dataset import design_facts
from poolboost.surveillance import calendar, tables
from poolboost.surveillance.programme import (
    COUNTS,
    RATES,
    STRATA,
    TOTAL,
    Programme,
    ProgrammeColumns,
)
from poolboost.surveillance.smoothed import smooth
from poolboost.surveillance.trapping import read_collections
from poolboost.surveillance.vector_index import with_vector_index
from poolboost.text import as_text, fold, quoted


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
        This week and the season so far, as ratios to last year and to the usual year.
    track_record : DataFrame
        The last ten weeks' forecasts, each from the weeks before it, beside the positive pools.
    """

    weeks: pd.DataFrame
    sites: pd.DataFrame
    forecast: pd.DataFrame
    overall_forecast: pd.DataFrame
    comparisons: pd.DataFrame
    track_record: pd.DataFrame
    programme_columns: ProgrammeColumns
    week_number: int
    season_opening: int
    total_label: str
    per: float
    level: float
    threshold: float | None
    of_tubes: bool
    untested: int
    exact: bool
    facts: list[tuple[str, str]]

    @property
    def week(self) -> str:
        """The week reported on, as in ``2024-33``."""
        return calendar.week_name(self.week_number)

    @property
    def has_vector_index(self) -> bool:
        return "trap_nights" in self.weeks

    def __repr__(self) -> str:
        return f"<Surveillance up to week {self.week}: see .weeks, .sites and .forecast>"


def monitor(
    X: Any,
    tests: PooledTests,
    *,
    date: str,
    by: str | Iterable[str] = (),
    species: str | None = None,
    site: str | None = None,
    coordinates: str | Iterable[str] = (),
    collections: Any = None,
    catch: str | None = None,
    nights: str | None = None,
    collections_where: Any = None,
    threshold: float | None = None,
    week: str | None = None,
    per: float = 1000,
    estimator: str = "mle",
    interval: str | None = None,
    level: float = 0.95,
    random_state: int | None = 0,
) -> Surveillance:
    """Weekly infection rates, raw and smoothed, with the vector index and a forecast.

    Parameters
    ----------
    X, tests
        As `read` gives them, with the columns below among the covariates.
    date : str
        The column with the day of collection.
    by : str or list of str
        The columns that name an area.
    species, site : str, optional
    coordinates : pair of str
        The columns of latitude and longitude, in decimal degrees.
    collections : path or DataFrame, optional
        Every trap-night, empty ones too, with the same names for date, site and species. Without
        the area's columns, each site has the area of its pools.
    catch, nights : str, optional
        Its columns with the number caught, and with the nights that the trap was set.
    collections_where : dict, optional
        Count only these of its rows, as in ``{"sex": "female"}``.
    threshold : float, optional
        A vector index that calls for action. Each row gets the chance that it is exceeded.
    week : str, optional
        Use nothing after this MMWR week, such as ``"2024-33"``. By default the last.
    per, estimator, interval, level
        As in `prevalence`. Firth's estimate comes with the skew-corrected score interval.

    Examples
    --------
    >>> import pandas as pd, poolboost as pb
    >>> tubes = pd.DataFrame({"day": ["2024-08-06"] * 4, "count": 25, "virus": [1, 0, 0, 0]})
    >>> X, tests = pb.read(tubes, "day", size="count", result="virus", sensitivity=1, specificity=1)
    >>> pb.monitor(X, tests, date="day").weeks[["epiweek", "specimens", "estimate"]].round(1)
       epiweek  specimens  estimate
    0       32        100      11.4
    """
    per, level = positive_number("per", per), check_level(level)
    interval = interval or ("skew-score" if estimator == "firth" else None)
    method = PrevalenceMethod(estimator, interval, level)
    pair = split_commas(coordinates) if isinstance(coordinates, str) else texts(coordinates or ())
    columns = ProgrammeColumns(date, texts(by or ()), species, site, pair)
    _check_collections(collections, catch, nights, collections_where, threshold)
    programme = Programme.of(X, tests, columns, week)
    programme.tests.warn_if_approximate()
    labels = {key: programme.labels(key) for key in columns.strata}
    used = {fold(as_text(x)) for each in labels.values() for x in each.to_numpy().ravel()}
    total, catches = "(total)" if "all" in used else "All", None
    if collections is not None:
        read = read_collections(collections, programme, str(catch), nights, collections_where)
        catches, labels["area"] = read
    labelled = partial(_labelled, labels=labels, total=total, per=per)

    with one_blas_thread():
        smoothed = smooth(programme, level, np.random.default_rng(seed_of(random_state)))
        weeks = tables.weekly_rates(programme, smoothed.strata, method)
        if catches is None:
            weeks = weeks.assign(abundance=np.nan, vector_index=np.nan)
        else:
            weeks = with_vector_index(weeks, catches, columns, level, threshold)
        record, facts = smoothed.track_record, design_facts(programme.tests)
        if not programme.of_tubes:
            weeks = tables.without_small_counts(weeks)
            totals = weeks["pools"].xs((TOTAL, TOTAL), level=("area", "species"))
            record = record[~record["week"].isin(totals.index[totals.isna()])]
            if totals.isna().any():  # The count of all results, less the weeks shown, is the rest.
                facts = [fact for fact in facts if fact[0] != "Tests"]
        weeks = weeks.astype(dict.fromkeys(COUNTS, "Int64"))
        sites = tables.ranked_sites(programme, smoothed.by_site, level)
        forecast, overall = tables.forecasts(programme, smoothed.strata, level)
        return Surveillance(
            weeks=labelled(weeks[[*weeks.columns.drop("method"), "method"]].reset_index()),
            sites=sites.assign(**per * sites[RATES]),
            forecast=labelled(forecast),
            overall_forecast=labelled(overall),
            comparisons=labelled(
                tables.comparisons(programme, smoothed.strata, level), ["rate", "earlier_rate"]
            ),
            track_record=labelled(record),
            programme_columns=columns,
            week_number=programme.week,
            season_opening=programme.opening,
            total_label=total,
            per=per,
            level=level,
            threshold=threshold,
            of_tubes=programme.of_tubes,
            untested=programme.untested,
            exact=programme.tests.exact,
            facts=facts,
        )


def _check_collections(
    collections: Any, catch: Any, nights: Any, where: Any, threshold: Any
) -> None:
    given = {"catch": catch, "nights": nights, "collections_where": where or None}
    for name, value in (given | {"threshold": threshold}).items():
        if collections is None and value is not None:
            raise InputError(f"`{name}=` is for the vector index, which needs `collections=`.")
    if collections is not None and catch is None:
        raise InputError("Say with `catch=` which column of the collections has the number caught.")
    if threshold is not None:
        positive_number("threshold", threshold)


def _labelled(
    table: pd.DataFrame,
    rates: Sequence[str] = (*RATES, *tables.SMOOTHED),
    *,
    labels: dict[str, pd.DataFrame],
    total: str,
    per: float,
) -> pd.DataFrame:
    """With labels first, in place of the codes, and rows in their order. Totals come last."""
    keys = [key for key in STRATA if key in table]
    order = table[keys].replace({key: {TOTAL: 10**9} for key in labels})
    table = table.loc[order.sort_values(keys, kind="stable").index].reset_index(drop=True)
    parts = []
    if "week" in table:
        year, number = calendar.year_and_week(table["week"])
        start = calendar.first_day(table["week"]).astype("datetime64[s]")
        dates = {"week_start": start, "week_end": start + np.timedelta64(6, "D")}
        parts.append(pd.DataFrame({"epiyear": year, "epiweek": number, **dates}))
    for key in labels:
        if key in table:
            parts.append(labels[key].reindex(table[key], fill_value=total).reset_index(drop=True))
    parts.append(table.drop(columns=keys).assign(**per * table.filter(list(rates))))
    table = pd.concat(parts, axis="columns")
    if len(clash := table.columns[table.columns.duplicated()]):
        raise InputError(f"The report has its own column {quoted(clash[0])}. Rename yours.")
    return table
