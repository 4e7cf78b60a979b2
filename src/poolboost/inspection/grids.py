"""The values at which a covariate's effect is shown. None of them singles out an individual."""

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.disclosure.reports import SHOWN_ROWS, shown

DatePart: TypeAlias = Literal["season", "year"]

_FEW_VALUES = 12
_POINTS = 41
_TAIL = 0.01
_WEEK = 7


def has_levels(column: "pd.Series[Any]") -> bool:
    """Whether the column is a category or an indicator, so that its effect is no curve."""
    return column.dtype.kind not in "fM" or (column.dtype.kind == "f" and column.nunique() <= 2)


def shows_levels(frame: pd.DataFrame) -> bool:
    """Whether an effect is drawn as a point for each value, and not as a curve."""
    by_year = "part" in frame and frame["part"].iloc[0] == "year"
    few_years = by_year and frame["value"].nunique() <= 12
    return few_years or frame["value"].dtype.kind not in "fiM" or frame["value"].nunique() <= 2


def grid(column: "pd.Series[Any]", part: DatePart | None = None) -> list[Any]:
    """Values in rising order, or levels by name; then a blank, if blanks are common."""
    present = column.dropna()
    if part == "season":
        return _near_data(np.arange(1.0, 366, _WEEK), present.dt.day_of_year.to_numpy(), _WEEK / 2)
    if part == "year":
        return _common(present.dt.year)
    if column.dtype.kind == "M":
        values: list[Any] = _dates(present)
    elif has_levels(column) or present.nunique() <= _FEW_VALUES:
        values = _common(present)
    else:
        values = _numbers(present.to_numpy())
    return values + [None] * bool(shown(len(column) - len(present)))


def _common(values: "pd.Series[Any]") -> list[Any]:
    counts = values.value_counts(sort=False).sort_index()
    return list(counts.index[shown(counts)].tolist())


def _inner(values: Floats) -> Floats:
    """The values in order, without either tail."""
    tail = max(SHOWN_ROWS, int(_TAIL * len(values))) - 1
    return np.sort(values)[tail : max(len(values) - tail, 0)]


def _numbers(values: Floats) -> list[float]:
    inner = _inner(values)
    if len(inner) == 0 or inner[0] == inner[-1]:
        return []
    shares = np.linspace(0, 1, _POINTS)
    # Halfway between even steps and quantiles: skewed data get detail where they are dense.
    points = (np.quantile(inner, shares) + inner[0] + shares * (inner[-1] - inner[0])) / 2
    digits = 2 - int(np.floor(np.log10(inner[-1] - inner[0])))
    if (values == values.round()).all():
        digits = min(digits, 0)
    return list(np.unique(points.round(digits)).tolist())


def _dates(dates: "pd.Series[Any]") -> list[pd.Timestamp]:
    days = dates.to_numpy("datetime64[D]").astype(np.float64)
    inner = _inner(days)
    if len(inner) == 0:
        return []
    step = max(np.ceil((inner[-1] - inner[0]) / (2 * _POINTS)), 1)
    points = _near_data(np.arange(inner[0], inner[-1] + 1, step), days, max(step, _WEEK) / 2)
    return [pd.Timestamp(np.datetime64(day, "D")) for day in points]


def _near_data(points: Floats, days: Any, reach: float) -> list[int]:
    """Leave out the days around which nothing was collected, such as a trapping break."""
    days = np.sort(days)
    near = np.searchsorted(days, points + reach, "right") - np.searchsorted(days, points - reach)
    return [int(point) for point in points[near > 0]] if shown(len(days)) else []
