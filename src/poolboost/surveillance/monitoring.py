"""`monitor`: everything that a weekly surveillance report says."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import check_level, number, seed_of
from poolboost.data.cells.options import split_commas, texts
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.models.prevalence.estimate import PrevalenceMethod
from poolboost.parallel import one_blas_thread
from poolboost.reading.facts import design_facts
from poolboost.surveillance import comparisons, tables
from poolboost.surveillance.catch_rates import rates_of_catch, untested_catch
from poolboost.surveillance.programme import COUNTS, RATES, TOTAL, Programme, ProgrammeColumns
from poolboost.surveillance.result import Surveillance
from poolboost.surveillance.smoothed import smooth
from poolboost.surveillance.trapping import read_collections
from poolboost.surveillance.vector_index import with_vector_index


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
    per, level = number("per", per, above=0), check_level(level)
    interval = interval or ("skew-score" if estimator == "firth" else None)
    method = PrevalenceMethod(estimator, interval, level)
    pair = split_commas(coordinates) if isinstance(coordinates, str) else texts(coordinates or ())
    columns = ProgrammeColumns(date, texts(by or ()), species, site, pair)
    _check_collections(collections, catch, nights, collections_where, threshold)
    programme = Programme.of(X, tests, columns, week)
    programme.tests.warn_if_approximate()
    labels = {key: programme.labels(key) for key in columns.strata}
    awaited = programme.without_result.groupby("week")["specimens"].sum()
    catches = untested = None
    if collections is not None:
        read = read_collections(collections, programme, str(catch), nights, collections_where)
        catches, labels["area"] = read.catches, read.areas
        awaited = pd.concat([awaited, read.later.drop(awaited.index, errors="ignore")]).sort_index()
        untested = untested_catch(programme, catches)

    with one_blas_thread():
        smoothed = smooth(programme, untested, level, np.random.default_rng(seed_of(random_state)))
        weeks = tables.weekly_rates(programme, smoothed.strata, method)
        if catches is None:
            weeks = weeks.assign(abundance=np.nan, vector_index=np.nan)
        else:
            rates = rates_of_catch(programme, weeks, catches, smoothed, method)
            weeks = with_vector_index(programme, weeks, catches, rates, level, threshold)
        past, facts = smoothed.past_forecasts, design_facts(programme.tests)
        if not programme.rows_are_pools:
            weeks = tables.without_small_counts(weeks)
            totals = weeks["pools"].xs((TOTAL, TOTAL), level=("area", "species"))
            past = past[~past["week"].isin(totals.index[totals.isna()])]
            if totals.isna().any():  # The count of all results, less the weeks shown, is the rest.
                facts = [fact for fact in facts if fact[0] != "Tests"]
        weeks = weeks.astype(dict.fromkeys(COUNTS, "Int64"))
        weeks = weeks[[*weeks.columns.drop("method"), "method"]]
        ratios = comparisons.against_earlier_seasons(programme, smoothed.lasting, level)

        def scaled(table: pd.DataFrame, rates: Sequence[str] = RATES) -> pd.DataFrame:
            return table.assign(**per * table[list(rates)])

        return Surveillance(
            coded_weeks=scaled(weeks.reset_index(), [*RATES, *tables.SMOOTHED]),
            coded_forecast=scaled(tables.forecasts(programme, smoothed.strata, level)),
            coded_comparisons=scaled(ratios, ["rate", "earlier_rate"]),
            past_forecasts=scaled(past),
            sites=scaled(tables.ranked_sites(programme, smoothed.by_site, level)),
            labels=labels,
            columns=columns,
            week_number=programme.week,
            season_opening=programme.opening,
            per=per,
            level=level,
            threshold=threshold,
            rows_are_pools=programme.rows_are_pools,
            awaited=awaited.loc[programme.week : None if week is None else programme.week],
            one_area_is_clearly_highest=comparisons.one_area_is_clearly_highest(
                weeks, programme.week, smoothed.strata, level
            ),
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
        number("threshold", threshold, above=0)
