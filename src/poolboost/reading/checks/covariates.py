"""Covariates' values that stand apart from the others: codes for a blank, and mistyped years."""

import re

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.cells.kinds import find
from poolboost.data.cells.options import Doubt
from poolboost.data.cells.values import among
from poolboost.errors import Answer
from poolboost.reading.as_read import AsRead
from poolboost.text import as_text

_CODE = re.compile(r"-?(?:9{2,}(?:\.9+)?|9{2,}[78]|7{3,}|8{3,})|-(?:1|9|77|88|98)")
_COMPANIONS = (77, 88, 97, 98)
"""Codes that surveys use beside 99, and that alone are ordinary numbers."""
_NEIGHBOURS = 5
_NEARLY_A_YEAR, _LATE_ENTRY = 300, 60


def missing_code(read: AsRead) -> Doubt | None:
    """A value such as -999 or 9999, far from all the others in a covariate."""
    for name, kind in read.kinds.items():
        column = read.columns[name]
        if kind == "label" or column.dtype.kind != "f":
            continue
        if not (codes := _codes_among(pd.unique(column.dropna().to_numpy()))):
            continue
        words = [as_text(code) for code in codes]
        others = [find(read.table, each) for each in read.layout.columns_of_tests(read.table)]
        others += [find(read.table, each) for each in read.kinds if each != name]
        if any(among(other.cells.keys, words).any() for other in others) and min(codes) > -99:
            words = [f"{name}={word}" for word in words]
        return find(read.rows.table, name).doubt(
            column.isin(codes).to_numpy(),
            "is far from the column's other values, and looks like a code for a missing value.",
            [Answer("It means missing", {"blank": words})],
            "It is a real value",
        )
    return None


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


def mistyped_year(read: AsRead) -> Doubt | None:
    """A few dates that are a year or more out: in a file kept in date order, or in the future.

    The latest date decides which week is reported on, and the first and last set a trend's ends.
    """
    for name, column in read.columns.select_dtypes("datetime").items():
        if len(days := (column.dropna() - pd.Timestamp.today()).dt.days) <= 4 * _NEIGHBOURS:
            continue
        stray = _in_the_future(days) | _out_of_order(days)
        if stray.any():
            rows = column.notna().to_numpy(copy=True)
            rows[rows] = stray
            return find(read.rows.table, str(name)).doubt(
                rows,
                "is far from the dates around it, and its year looks mistyped.",
                [Answer("It is mistyped: correct it", {})],
                "The date is right",
            )
    return None


def _in_the_future(days: "pd.Series[int]") -> "pd.Series[bool]":
    """Simulated dates may run on into the future, but they do so without a gap."""
    future = days > _LATE_ENTRY
    apart = days[future].min() - days[~future].max() > _LATE_ENTRY
    return future & bool(apart and future.mean() < 0.05)


def _out_of_order(days: "pd.Series[int]") -> "pd.Series[bool] | bool":
    steps = days.diff()
    if not 0 < min((steps > _NEARLY_A_YEAR).mean(), (steps < -_NEARLY_A_YEAR).mean()) < 0.05:
        return False
    usual = days.rolling(2 * _NEIGHBOURS + 1, center=True).median()
    behind = min((usual.cummax() - usual).max(), (usual - usual.cummin()).max())
    return ((days - usual).abs() > _NEARLY_A_YEAR) & bool(behind <= _LATE_ENTRY)
