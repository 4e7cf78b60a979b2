"""The columns of ``X`` as plain numbers and labels, the same way at fitting and at prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats
from poolboost.data.frames import as_kind, kind_of, named_column
from poolboost.data.levels import BLANKS, DASH, label_key
from poolboost.models.regression.formula.expressions import Labels, Values
from poolboost.text import as_text

_DAYS_A_YEAR = 365.2425


def read_values(
    frame: pd.DataFrame, kinds: Mapping[str, str | None]
) -> tuple[dict[str, str], dict[str, Floats | Labels]]:
    """The named columns and their kinds, which are inferred where None. A date counts in years."""
    settled: dict[str, str] = {}
    values: dict[str, Floats | Labels] = {}
    for name, kind in kinds.items():
        column = named_column(frame, name)
        settled[name], column = kind_of(column) if kind is None else (kind, as_kind(column, kind))
        if settled[name] == "category":
            values[name] = labels_of(column)
        elif settled[name] == "date":
            days = column.to_numpy().astype("datetime64[D]")
            years = 1970 + days.astype(np.float64) / _DAYS_A_YEAR
            values[name] = np.where(np.isnat(days), np.nan, years)
        elif isinstance(column.dtype, np.dtype):
            values[name] = column.to_numpy().astype(np.float64, copy=False)
        else:
            values[name] = column.to_numpy(np.float64, na_value=np.nan)
    return settled, values


def labels_of(column: Any) -> Labels:
    """Levels in their declared or sorted order. Spellings of one word are one level."""
    categorical = pd.Categorical(column)
    position: dict[str, int] = {}
    levels: list[str] = []
    recoded = []
    for value in categorical.categories:
        key = label_key(value)
        if key not in position and (key == DASH or key not in BLANKS):
            position[key] = len(levels)
            levels.append(as_text(value))
        recoded.append(position.get(key, -1))
    return Labels(np.array([*recoded, -1], dtype=np.int64)[categorical.codes], levels)


def is_blank(column: Floats | Labels) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def take(values: Values, rows: Bools) -> dict[str, Floats | Labels]:
    return {
        name: Labels(each.codes[rows], each.levels) if isinstance(each, Labels) else each[rows]
        for name, each in values.items()
    }
