"""Whatever was passed as ``X``, as a pandas frame of typed columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Ints
from poolboost.data.cells.options import TableOptions
from poolboost.errors import InputError
from poolboost.text import listed

_KINDS = {"b": "boolean", "M": "date", "f": "number", "i": "number", "u": "number"}


def has_names(X: Any) -> bool:
    """Whether the columns have names, and not just positions."""
    if isinstance(X, pd.Series):
        return isinstance(X.name, str)
    if _is_records(X):
        return True
    return isinstance(X, dict) or any(isinstance(name, str) for name in getattr(X, "columns", ()))


def _is_records(X: Any) -> bool:
    return isinstance(X, list) and bool(X) and all(isinstance(row, dict) for row in X)


def as_frame(X: Any) -> pd.DataFrame:
    """A frame with text for column names, sharing the memory of ``X`` where it can."""
    if isinstance(X, dict):
        frame = _from_dict(X)
    elif isinstance(X, pd.Series) or _is_records(X):
        frame = pd.DataFrame(X)
    elif isinstance(X, pd.DataFrame):
        frame = X.copy(deep=False)
    elif hasattr(X, "to_pandas") and hasattr(X, "columns"):
        frame = X.to_pandas()
    else:
        frame = _from_array(X)
    named = has_names(X)
    given = frame.columns.tolist()
    names = [str(name) if named else f"x{position}" for position, name in enumerate(given)]
    if names != given:
        frame.columns = pd.Index(names)
    return frame


def _from_dict(columns: dict[Any, Any]) -> pd.DataFrame:
    if columns and all(map(pd.api.types.is_scalar, columns.values())):
        return pd.DataFrame([columns])
    try:
        return pd.DataFrame(columns)
    except ValueError as error:
        raise InputError(f"Each column of X needs one value for each row: {error}.") from None


def _from_array(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        X = X.toarray()
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    # One word in a list of rows would turn all its numbers into text.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim not in (1, 2) or (array.ndim == 1 and array.size and np.ndim(array[0])):
        raise InputError(
            "X must be a frame or an array with one row for each row of the tests and one column "
            f"for each covariate, not {type(X).__name__} of shape {array.shape}."
        )
    frame = pd.DataFrame(array, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def name_rows(index: "pd.Index[Any]", positions: Ints) -> str:
    """``rows 4, 9 and 12 more``. An index called ``row`` holds a spreadsheet's own numbers."""
    noun = "row" if len(positions) == 1 else "rows"
    labels = listed(index[positions[:5]].tolist(), 5, len(positions))
    return f"{noun} {labels}" if index.name == "row" else f"the {noun} labelled {labels}"


def named_column(frame: pd.DataFrame, name: str, beside: Sequence[str] = ()) -> "pd.Series":
    """A column by its name, or else as a file's reader would find it ``beside`` the others."""
    if list(frame.columns).count(name) == 1:
        return frame[name]
    from poolboost.data.cells.kinds import column

    return column(frame, name, beside)


def kind_of(values: "pd.Series") -> tuple[str, "pd.Series"]:
    """The kind of a column, and the column typed. Text is read as it would be from a file."""
    if _declared_kind(values) is None:
        values = _read(values, None)
    kind = _declared_kind(values) or "category"
    return kind, as_kind(values, kind)


def as_kind(values: "pd.Series", kind: str) -> "pd.Series":
    """The column as the kind that it had in training."""
    declared = _declared_kind(values)
    if kind == "category" or (declared, kind) == ("boolean", "number"):
        return values
    if declared != kind:
        return _read(values, kind)
    if kind == "date" and not isinstance(values.dtype, np.dtype):
        return pd.Series(pd.DatetimeIndex(values).tz_localize(None), values.index, name=values.name)
    return values


def _declared_kind(values: "pd.Series") -> str | None:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "category"
    if values.dtype.kind in "mc":
        raise InputError(
            f"Column {values.name!r} has the type {values.dtype}. Convert it to plain numbers."
        )
    return _KINDS.get(values.dtype.kind)


def _read(values: "pd.Series", kind: str | None) -> "pd.Series":
    from poolboost.data.cells.kinds import typed
    from poolboost.data.cells.table import pandas_table

    if values.empty:
        return values.astype("datetime64[s]") if kind == "date" else values.astype("float64")
    # The reader skips rows that are blank throughout, and here every row counts.
    frame = pd.DataFrame({str(values.name): values, f"{values.name} row": 0})
    try:
        read = typed(pandas_table(frame, TableOptions(), "X"), str(values.name), kind)
    except InputError as error:
        if "categorical" in error.settings:
            remedy = 'In a frame, use .astype("category").'
            raise InputError(f"{error} {remedy}", rows=error.rows, columns=error.columns) from None
        raise
    return read.set_axis(values.index)
