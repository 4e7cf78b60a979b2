"""Covariates' values that stand apart from the others: codes for a blank, and mistyped years."""

import re

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.kinds import find
from poolboost.data.cells.values import among
from poolboost.errors import Answer
from poolboost.reading.dataset import Dataset
from poolboost.text import as_text

_CODE = re.compile(r"-?(?:9{2,}(?:\.9+)?|9{2,}[78]|7{3,}|8{3,})|-(?:1|9|77|88|98)")
_COMPANIONS = (77, 88, 97, 98)
"""Codes that surveys use beside 99, and that alone are ordinary numbers."""
_NEIGHBOURS, _ROWS_SAMPLED, _FEW = 5, 10_000, 0.05
_YEAR, _NEARLY_A_YEAR, _LATE_ENTRY = 365.25, 300, 60


def missing_code(data: Dataset) -> None:
    """A value such as -999 or 9999, far from all the others in a covariate."""
    for name, kind in data.kinds.items():
        column = data.columns[name]
        if kind == "label" or column.dtype.kind != "f":
            continue
        if not (codes := _codes_among(pd.unique(column.dropna().to_numpy()))):
            continue
        words = [as_text(code) for code in codes]
        others = [
            find(data.selection, each) for each in data.layout.columns_of_tests(data.selection)
        ]
        others += [find(data.selection, each) for each in data.kinds if each != name]
        if any(among(other.cells.keys, words).any() for other in others) and min(codes) > -99:
            words = [f"{name}={word}" for word in words]
        find(data.table, name).ask(
            "missing-code",
            column.isin(codes).to_numpy(),
            "is far from the column's other values, and looks like a code for a missing value.",
            [Answer("It means missing", {"blank": words})],
            "It is a real value",
        )


def _codes_among(values: Floats) -> list[float]:
    ends = np.sort(values)[[*range(min(len(values), 4)), *range(-min(len(values), 4), 0)]]
    suspects = sorted({value for value in ends.tolist() if _CODE.fullmatch(as_text(value))})
    if 99 in suspects:
        suspects += [code for code in _COMPANIONS if code in values]
    others = values[~np.isin(values, suspects)]
    if not len(others):
        return [code for code in suspects if abs(code) >= 999]
    low, high = others.min(), others.max()

    is_scale = 3 <= high <= 9 and set(others) == set(range(1, int(high) + 1))

    def stands_apart(code: float) -> bool:
        if is_scale and 0 < code < 100:  # Among the answers 1 to 6, 99 is one more answer.
            return False
        if code == -1:
            return bool(low > 2)
        if code < 0 <= low and (code != -9 or low > 0 or high < 9):
            return True
        # A few rows show little of a covariate's range, so the gap must be wide for its size too.
        return bool(max(low - code, code - high) > max(high - low, abs(code) / 2))

    codes = list(filter(stands_apart, suspects))
    return codes if set(codes) - set(_COMPANIONS) else []


def mistyped_year(data: Dataset) -> None:
    """A few dates that are a year or more out: in a file kept in date order, or in the future.

    The latest date decides which week is reported on, and the first and last set a trend's ends.
    """
    if not data.layout.has_tests:  # A far date is what a forecast asks for.
        return
    for name, column in data.columns.select_dtypes("datetime").items():
        rows = column.notna().to_numpy(copy=True)
        days = (column.to_numpy("datetime64[D]")[rows] - np.datetime64("today")).astype(np.int64)
        if len(days) <= 4 * _NEIGHBOURS:
            continue
        if (stray := _in_the_future(days) | _out_of_order(days)).any():
            rows[rows] = stray
            find(data.table, str(name)).ask(
                "mistyped-year",
                rows,
                "is far from the dates around it, and its year looks mistyped.",
                [Answer("It is mistyped: correct it", {})],
                "The date is right",
            )


def _in_the_future(days: Ints) -> Bools:
    """Simulated dates may run on into the future, but they do so without a gap."""
    future = days > _LATE_ENTRY
    if not 0 < future.mean() < _FEW:
        return np.zeros_like(future)
    return future & bool(days[future].min() - days[~future].max() > _LATE_ENTRY)


def _out_of_order(days: Ints) -> Bools | bool:
    """Dates nearly a year from their neighbours, in a file that is otherwise in date order."""
    steps = np.diff(days)
    if not 0 < min(np.mean(steps > _NEARLY_A_YEAR), np.mean(steps < -_NEARLY_A_YEAR)) < _FEW:
        return False
    # A sample of the rows shows most files to be in another order, at a fraction of the cost.
    for rows in (days[:: 1 + len(days) // _ROWS_SAMPLED], days):
        usual = pd.Series(rows).rolling(2 * _NEIGHBOURS + 1, center=True).median()
        if min((usual.cummax() - usual).max(), (usual - usual.cummin()).max()) > _LATE_ENTRY:
            return False
    gap = np.abs(days - usual.to_numpy())
    far = gap > _NEARLY_A_YEAR
    # A wrong year leaves the day and month as they were. Dates that are really old fall anywhere.
    in_season = (gap + _LATE_ENTRY) % _YEAR < 2 * _LATE_ENTRY
    return np.asarray(far & in_season & (4 * np.sum(far & in_season) > 3 * far.sum()))
