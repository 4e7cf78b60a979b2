"""`monitor`: everything that a weekly surveillance report says."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import check_choice, check_level, positive_number, seed_of
from poolboost.data.cells.options import split_commas, texts
from poolboost.data.disclosure.counts import enough
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.parallel import one_blas_thread
from poolboost.reading.dataset import design_facts
from poolboost.surveillance import calendar
from poolboost.surveillance.comparisons import comparisons
from poolboost.surveillance.labelling import Labeller
from poolboost.surveillance.programme import Programme, ProgrammeColumns, are_tubes
from poolboost.surveillance.ranking import ranked_sites
from poolboost.surveillance.smoothed import SmoothedRates, smooth
from poolboost.surveillance.trapping import CollectionsSource, read_collections
from poolboost.surveillance.vector_index import TOTAL, vector_indices
from poolboost.surveillance.weekly import COUNTS, RATES, weekly_rates, without_small_counts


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
        Every trap-night, empty ones too, with the same names for date, site, species and area.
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
    check_choice("estimator", estimator, ("mle", "firth", "mir"))
    per, level = positive_number("per", per), check_level(level)
    pair = split_commas(coordinates) if isinstance(coordinates, str) else texts(coordinates or ())
    columns = ProgrammeColumns(date, texts(by or ()), species, site, pair)
    catches = _catches(collections, catch, nights, collections_where, threshold, columns)
    programme = Programme.of(X, tests, columns, week)
    programme.tests.warn_if_approximate()
    labeller = Labeller(programme, per)

    with one_blas_thread():
        smoothed = smooth(programme, level, np.random.default_rng(seed_of(random_state)))
        interval = interval or ("skew-score" if estimator == "firth" else None)
        weeks = weekly_rates(programme, smoothed, estimator, interval)
        if catches is None:
            weeks = weeks.assign(abundance=np.nan, vector_index=np.nan)
        else:
            weeks = _with_vector_index(weeks, labeller.coded(catches), columns, level, threshold)
        record, facts = smoothed.track_record, design_facts(programme.tests)
        if not are_tubes(programme.tests):
            weeks = without_small_counts(weeks)
            totals = weeks["pools"].xs((TOTAL, TOTAL), level=("area", "species"))
            record = record[~record["week"].isin(totals.index[totals.isna()])]
            if totals.isna().any():  # The count of all results, less the weeks shown, is the rest.
                facts = [fact for fact in facts if fact[0] != "Tests"]
        weeks = weeks.astype(dict.fromkeys(COUNTS, "Int64"))
        forecast, overall = (_forecast(programme, smoothed, each) for each in (columns.by, ()))
        return Surveillance(
            weeks=labeller.labelled(weeks[[*weeks.columns.drop("method"), "method"]].reset_index()),
            sites=labeller.scaled(ranked_sites(programme, smoothed)),
            forecast=labeller.labelled(forecast),
            overall_forecast=labeller.labelled(overall),
            comparisons=labeller.labelled(
                comparisons(programme, smoothed), ["rate", "earlier_rate"]
            ),
            track_record=labeller.labelled(record),
            programme_columns=columns,
            week_number=programme.week,
            season_opening=programme.opening,
            total_label=labeller.total,
            per=per,
            level=level,
            threshold=threshold,
            of_tubes=are_tubes(programme.tests),
            exact=programme.tests.exact,
            facts=facts,
        )


def _catches(
    collections: Any,
    catch: str | None,
    nights: str | None,
    where: Any,
    threshold: float | None,
    columns: ProgrammeColumns,
) -> pd.DataFrame | None:
    if collections is None:
        given = {"catch": catch, "nights": nights, "collections_where": where or None}
        for name, value in (given | {"threshold": threshold}).items():
            if value is not None:
                raise InputError(f"`{name}=` is for the vector index, which needs `collections=`.")
        return None
    if catch is None:
        raise InputError("Say with `catch=` which column of the collections has the number caught.")
    if threshold is not None:
        positive_number("threshold", threshold)
    if not isinstance(collections, CollectionsSource):
        collections = CollectionsSource(collections)
    return read_collections(collections, columns, catch, nights, where)


def _with_vector_index(
    weeks: pd.DataFrame,
    catches: pd.DataFrame,
    columns: ProgrammeColumns,
    level: float,
    threshold: float | None,
) -> pd.DataFrame:
    totals = [catches.assign(area=TOTAL)] + [catches] * bool(columns.by)
    # Where every pool is positive the MLE is 1, as if one positive tube infected the whole catch.
    bounded = weeks["smoothed"].clip(lower=weeks["lower"])
    rates = weeks[RATES].assign(estimate=weeks["estimate"].mask(weeks["estimate"] >= 1, bounded))
    if columns.species:
        rates = rates.drop(TOTAL, level="species")
    else:
        rates = rates.rename({TOTAL: 0}, level="species")
    indices = vector_indices(pd.concat(totals, ignore_index=True), rates, level, threshold)
    if not columns.species:
        indices = indices.drop(0, level="species")
    return weeks.join(indices, how="outer").fillna(dict.fromkeys(COUNTS, 0))


def _forecast(programme: Programme, smoothed: SmoothedRates, by: tuple[str, ...]) -> pd.DataFrame:
    cells = smoothed.cells
    coming = cells[cells["week"] > programme.week]
    groups = np.full(len(cells), -1)
    areas, groups[coming.index] = np.unique(coming["area"] * bool(by), return_inverse=True)
    table = smoothed.summary(smoothed.draws(groups)).assign(week=programme.week + 1)
    if not by:
        return table
    tested = programme.rows.groupby("area")["specimens"].sum().loc[areas]
    return table.assign(area=areas)[are_tubes(programme.tests) | enough(tested)]
