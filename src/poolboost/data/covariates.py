"""A model's covariates, picked from any table and typed the same way for every model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Floats, Ints
from poolboost.data.cells.kinds import find, typed
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import pandas_table
from poolboost.data.cells.values import declared_kind
from poolboost.data.codes import joint_codes
from poolboost.data.frames import aligned, as_frame, has_names
from poolboost.data.levels import commonest, is_blank, level_keys
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import counted, fold, listed, quoted

INTERCEPT = "Intercept"
# Squares and sums of covariates must stay finite.
LARGEST_VALUE = 1e100


def paired(
    X: Any, tests: Any, name: str = "X", *, keep_repeats: bool = False
) -> tuple[pd.DataFrame, PooledTests]:
    """``X`` as a frame in the order of the tests' rows, and the tests without their index.

    From here on rows are matched by position, and the frame's index only names them in messages.
    None stands for no covariates. A row that stands for several pools is written out once for
    each, unless the caller weighs rows by ``tests.repeats`` and so asks to ``keep_repeats``.
    """
    if not isinstance(tests, PooledTests):
        raise InputError(
            f"The tests must be a PooledTests, not {type(tests).__name__}. Build one with "
            "poolboost.read or poolboost.PooledTests."
        )
    if X is None:
        frame = pd.DataFrame(index=range(tests.n_rows))
    else:
        frame = as_frame(aligned(X, tests.index, name))
    if len(frame) != tests.n_rows:
        raise InputError(
            f"{name} has {counted(len(frame), 'row')}, but the tests cover {tests.n_rows:,}. Give "
            "one for each row, not for each test. If the last rows are in no test, pass n_rows to "
            "PooledTests."
        )
    if not tests.n_tests:
        raise InputError("There are no tests. At least one row needs a result.")
    if tests.has_repeats and not keep_repeats:
        rows, tests = tests.written_out()
        frame = frame.iloc[rows]
    return frame, tests.with_index(None)


def learn_covariates(
    X: Any, names: Iterable[str] | None = None, categorical: Iterable[str] = ()
) -> tuple[dict[str, str], pd.DataFrame]:
    """The kind of each named column, or of every one, and those columns typed.

    The kinds are number, boolean, date and category. A category's spellings are merged.
    """
    frame, categorical = as_frame(X), set(categorical)
    if repeated := frame.columns[frame.columns.duplicated()].tolist():
        problem = f"X has two columns named {quoted(repeated[0])}. Rename or drop one."
        raise InputError(problem, columns=repeated[:1])
    kinds, columns = {}, {}
    names = list(frame.columns if names is None else names)
    for name in names:
        stated = "category" if name in categorical else None
        column = _as_kind(named_column(frame, name, names), stated)
        kinds[name] = stated or declared_kind(column) or "category"
        columns[name] = (as_levels(column) if kinds[name] == "category" else column).array
    return kinds, pd.DataFrame(columns, frame.index, copy=False)


def select_covariates(X: Any, kinds: Mapping[str, str], *, by_name: bool = True) -> pd.DataFrame:
    """These covariates of ``X``, each as the kind that it had in training.

    ``by_name`` is False for a model fitted on an array, whose columns are called x0, x1 and so on.
    Spellings are left for `level_codes` to match with the model's own levels.
    """
    columns = {name: each.array for name, each in select_columns(X, kinds, by_name).items()}
    return pd.DataFrame(columns, as_frame(X).index, copy=False)


def select_columns(X: Any, kinds: Mapping[str, str], by_name: bool) -> dict[str, "pd.Series"]:
    """`select_covariates` without the cost of making a frame."""
    frame, names = as_frame(X), list(kinds)
    # A formula may pick x0 and x2 of an array, but a model of x0 and x1 takes no third column.
    whole_array = not has_names(X) and names == list(frame.columns[: len(names)])
    if names and (whole_array or not (set(names) <= set(frame) or (by_name and has_names(X)))):
        if frame.shape[1] != len(names):
            raise InputError(
                f"X has {counted(frame.shape[1], 'column')}, and the model was fitted on "
                f"{len(names)}: {listed(names, 10)}. Give those, in that order."
            )
        frame = frame.set_axis(names, axis="columns")
    return {name: _as_kind(named_column(frame, name, names), kinds[name]) for name in names}


def note_column_order(headers: Iterable[str], names: Iterable[str]) -> None:
    """Say so if a model's columns, ``names``, stand in another order among the headers."""
    wanted, present = dict.fromkeys(map(fold, names)), dict.fromkeys(map(fold, headers))
    in_model = [name for name in wanted if name in present]
    in_table = [name for name in present if name in wanted]
    if moved := sum(a != b for a, b in zip(in_model, in_table, strict=True)):
        warn(f"{moved} columns are in another order than in training: matched by name.")


def named_column(frame: pd.DataFrame, name: str, beside: Sequence[str] = ()) -> "pd.Series":
    """A column by its name, in any letter case, or derived as in ``week(Date)``.

    ``beside`` are the other names in use: beside a week, the year is that week's year.
    """
    if frame.columns.tolist().count(name) == 1:
        return frame[name]
    table = pandas_table(frame, TableOptions(), "The frame", asked=tuple(beside))
    return find(table, name).cells.values.set_axis(frame.index).rename(name)


def _as_kind(values: "pd.Series", kind: str | None) -> "pd.Series":
    """The column as this kind, or as its own. Text is read as it would be from a file."""
    if kind == "category":
        return values
    if values.dtype.kind in "mc":
        raise InputError(
            f"Column {values.name!r} has the type {values.dtype}. Convert it to plain numbers."
        )
    declared = declared_kind(values)
    if declared and (kind in (None, declared) or (declared, kind) == ("boolean", "number")):
        if declared != "date" or isinstance(values.dtype, np.dtype):
            return values
        return pd.Series(pd.DatetimeIndex(values).tz_localize(None), values.index, name=values.name)
    if values.empty:
        return values.astype("datetime64[s]") if kind == "date" else values.astype("float64")
    try:
        table = pandas_table(values.to_frame(), TableOptions(), "X")
        return typed(table, str(values.name), kind).set_axis(values.index)
    except InputError as error:
        if "categorical" in error.settings:
            remedy = 'In a frame, use .astype("category").'
            raise InputError(f"{error} {remedy}", rows=error.rows, columns=error.columns) from None
        raise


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
    names = given.categories[commonest(level, counts)]
    merged = pd.Categorical.from_codes(np.append(level, -1)[codes], names)
    return pd.Series(merged, series.index, name=series.name)


def as_numbers(column: "pd.Series") -> Floats:
    """A number or boolean as it is, and a date as days from 1970, with NaN for a blank."""
    if column.dtype.kind == "M":
        days = column.to_numpy().astype("datetime64[D]")
        return np.where(np.isnat(days), np.nan, days.astype(np.float64))
    plain = column.dtype == np.float64
    return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)


def group_codes(labels: pd.DataFrame) -> Ints:
    """Each row's group, in the sorted order of the labels, with blanks last."""
    groups: Ints = np.zeros(len(labels), np.int64)
    for _, column in labels.items():
        levels = as_levels(column).cat
        codes = np.asarray(levels.codes, np.int64)
        groups = joint_codes(groups, np.where(codes < 0, len(levels.categories), codes))
    return groups
