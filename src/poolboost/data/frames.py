"""Whatever was passed as ``X``, as a pandas frame whose rows match those of the tests."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.errors import InputError
from poolboost.text import listed


class RowValues(np.ndarray[Any, np.dtype[np.float64]]):
    """An array that remembers which rows of a frame it is for, so that `aligned` can match them.

    Elementwise arithmetic keeps the labels. Whatever may move rows, such as indexing, drops them.
    """

    row_labels: "pd.Index[Any] | None" = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return labelled_like(plain, self) if plain.shape == self.shape else plain[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def index_of(values: Any) -> "pd.Index[Any] | None":
    return values.index if isinstance(values, pd.DataFrame | pd.Series) else None


def row_labels(values: Any) -> "pd.Index[Any] | None":
    return values.row_labels if isinstance(values, RowValues) else index_of(values)


def labelled_like(values: Floats, rows: Any) -> Floats:
    """The values, remembering the labels of ``rows`` if those have any."""
    if (labels := row_labels(rows)) is None:
        return values
    labelled = values.view(RowValues)
    labelled.row_labels = labels
    return labelled


def has_names(X: Any) -> bool:
    """Whether the columns have names, and not just positions."""
    if isinstance(X, pd.Series):
        return isinstance(X.name, str)
    columns = getattr(X, "columns", ())
    return isinstance(X, dict) or _is_records(X) or any(isinstance(name, str) for name in columns)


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


def aligned(values: Any, index: "pd.Index[Any] | None", name: str) -> Any:
    """``values`` in the order of ``index``, if they have `row_labels`, or are a dict of such.

    An index of 0, 1, 2 and so on says nothing of the rows, which are then taken by position.
    """
    if isinstance(values, dict):
        return {key: aligned(each, index, name) for key, each in values.items()}
    own = row_labels(values)
    if index is None or own is None or len(own) != len(index) or own.equals(index):
        return values
    reordered = own.is_unique and index.is_unique and bool(own.isin(index).all())
    numbered = own.equals(pd.RangeIndex(len(own)))
    if reordered != numbered:
        return values.take(own.get_indexer(index)) if reordered else values
    if isinstance(values, RowValues):
        name = "X"
    raise InputError(
        f"The index of {name} no longer matches the one that it was read with, so its rows cannot "
        f"be matched with the tests. Keep that index or, if the rows are still in their first "
        f"order, pass {name}.set_axis(tests.index)."
    )


def name_rows(index: "pd.Index[Any]", positions: Ints) -> str:
    """``rows 4, 9, 11 and 12 more``. An index called ``row`` holds a spreadsheet's own numbers."""
    noun = "row" if len(positions) == 1 else "rows"
    labels = listed(index[positions[:3]].tolist(), total=len(positions))
    return f"{noun} {labels}" if index.name == "row" else f"the {noun} labelled {labels}"


def rows_error(
    index: "pd.Index[Any]", bad: Any, problem: str, remedy: str, columns: Iterable[str] = ()
) -> InputError:
    """An error in the rows that ``bad`` marks, which are named after the ``problem``."""
    rows = np.flatnonzero(bad)
    return InputError(
        f"{problem} {name_rows(index, rows)}. {remedy}", rows=index[rows], columns=columns
    )
