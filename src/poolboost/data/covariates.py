"""A model's covariates, picked from any table and typed the same way for every model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.frames import as_frame, as_kind, has_names, kind_of, named_column
from poolboost.data.levels import is_blank, level_keys
from poolboost.errors import InputError
from poolboost.text import counted, listed, quoted


def learn_covariates(
    X: Any, names: Iterable[str] | None = None, categorical: Iterable[str] = ()
) -> tuple[dict[str, str], pd.DataFrame]:
    """The kind of each named column, or of every one, and those columns typed.

    The kinds are number, boolean, date and category. A category's spellings are merged.
    """
    frame, categorical = as_frame(X), set(categorical)
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(
            f"X has two columns named {quoted(repeated[0])}. Rename or drop one.",
            columns=repeated[:1],
        )
    kinds, columns = {}, {}
    names = list(frame.columns if names is None else names)
    for name in names:
        column = named_column(frame, name, names)
        kinds[name], column = ("category", column) if name in categorical else kind_of(column)
        columns[name] = as_levels(column) if kinds[name] == "category" else column
    return kinds, _table(columns, frame.index)


def select_covariates(X: Any, kinds: Mapping[str, str], *, by_name: bool = True) -> pd.DataFrame:
    """These covariates of ``X``, each as the kind that it had in training.

    ``by_name`` is False for a model fitted on an array, whose columns are called x0, x1 and so on.
    Spellings are left for `level_codes` to match with the model's own levels.
    """
    frame, names = as_frame(X), list(kinds)
    # A formula may pick x0 and x2 of an array, but a model of x0 and x1 takes no third column.
    whole_array = not has_names(X) and names == list(frame.columns[: len(names)])
    if names and (whole_array or not (set(names) <= set(frame) or (by_name and has_names(X)))):
        frame = _named_by_position(frame, names)
    columns = {
        name: as_kind(named_column(frame, name, names), kind) for name, kind in kinds.items()
    }
    return _table(columns, frame.index)


def _named_by_position(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if frame.shape[1] != len(names):
        raise InputError(
            f"X has {counted(frame.shape[1], 'column')}, and the model was fitted on "
            f"{len(names)}: {listed(names, 10)}. Give those, in that order."
        )
    return frame.set_axis(names, axis="columns")


def _table(columns: Mapping[str, "pd.Series"], index: "pd.Index[Any]") -> pd.DataFrame:
    arrays = {name: column.array for name, column in columns.items()}
    return pd.DataFrame(arrays, index=index, copy=False)


def as_levels(column: Any) -> "pd.Series":
    """A column as a category without blank levels, each level in its commonest spelling.

    Levels keep their declared order, or else are sorted.
    """
    series = column if isinstance(column, pd.Series) else pd.Series(column)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype("category")
    given: Any = series.array
    keys = [None if is_blank(key) else key for key in level_keys(given.categories.tolist())]
    if None not in keys and len(set(keys)) == len(keys):
        return series
    codes = given.codes.astype(np.int64)
    counts = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
    level = pd.factorize(pd.Series(keys, dtype=object))[0]
    by_use = np.lexsort((-counts, level))
    by_use = by_use[level[by_use] >= 0]
    commonest = by_use[np.unique(level[by_use], return_index=True)[1]]
    merged = pd.Categorical.from_codes(np.append(level, -1)[codes], given.categories[commonest])
    return pd.Series(merged, series.index, name=series.name)


def as_numbers(column: "pd.Series") -> Floats:
    """A number or boolean as it is, and a date as days from 1970, with NaN for a blank."""
    if column.dtype.kind == "M":
        days = column.to_numpy().astype("datetime64[D]")
        return np.where(np.isnat(days), np.nan, days.astype(np.float64))
    plain = column.dtype == np.float64
    return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)
