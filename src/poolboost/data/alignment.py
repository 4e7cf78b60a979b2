"""Match covariates, labels and risks with the rows of the tests."""

from typing import Any

import pandas as pd

from poolboost.errors import InputError


def aligned(values: Any, index: "pd.Index[Any] | None", name: str) -> Any:
    """``values`` in the order of ``index``, if they are pandas objects or a dict of them.

    An index of 0, 1, 2 and so on says nothing of the rows, which are then taken by position.
    """
    if isinstance(values, dict):
        return {key: aligned(each, index, name) for key, each in values.items()}
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    own = values.index
    if len(own) != len(index) or own.equals(index):
        return values
    reordered = own.is_unique and index.is_unique and bool(own.isin(index).all())
    numbered = own.equals(pd.RangeIndex(len(own)))
    if reordered != numbered:
        return values.reindex(index) if reordered else values
    raise InputError(
        f"The index of {name} no longer matches the one that it was read with, so its rows cannot "
        f"be matched with the tests. Keep that index or, if the rows are still in their first "
        f"order, pass {name}.set_axis(tests.index)."
    )
