"""A fitted model's data, as every explanation takes them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Bools, Floats
from poolboost.data.covariates import as_levels, as_numbers, paired, select_covariates
from poolboost.data.frames import aligned, has_names, index_of
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import with_subgroup_mates
from poolboost.data.validation import numbers, one_each
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.models.base import RiskModel
from poolboost.text import quoted, suggestion

_TYPED: dict[str, Callable[["pd.Series[Any]"], Any]] = {
    "number": as_numbers,
    "category": as_levels,
    "boolean": lambda column: column.astype("boolean"),
    "date": lambda column: column.astype("datetime64[s]"),
}


def covariate_table(model: RiskModel, X: Any) -> pd.DataFrame:
    """The model's covariates, each with the one pandas type of its kind."""
    if not (isinstance(model, RiskModel) and model.__sklearn_is_fitted__()):
        raise InputError("This needs a fitted PoolBoost or PoolGLM. Call fit(X, tests) first.")
    kinds = model.covariate_kinds_
    by_name = list(kinds) != [f"x{position}" for position in range(len(kinds))]
    table = select_covariates(X, kinds, by_name=by_name).reset_index(drop=True)
    if len(table) == 0:
        raise InputError("X has no rows. Give the data that the model was fitted on.")
    columns = {name: _TYPED[kind](table[name]) for name, kind in kinds.items()}
    return pd.DataFrame(columns, index=table.index)


def paired_as_given(X: Any, tests: PooledTests) -> tuple[pd.DataFrame, PooledTests]:
    """`paired`, with the columns of an array left unnamed, so that they match by position."""
    frame, tests = paired(X, tests)
    if not has_names(X):
        frame = frame.set_axis(pd.RangeIndex(frame.shape[1]), axis="columns")
    return frame, tests


def fitted_data(
    model: RiskModel, X: Any, tests: PooledTests
) -> tuple[pd.DataFrame, PooledTests, list[str]]:
    """The covariates and tests that the model can use, and the columns that gave any clusters.

    Those are clusters that the model found, or its sites. The tests come back with clusters or
    marked independent, so that no refit looks again.
    """
    frame, tests = paired_as_given(X, tests)
    table = covariate_table(model, frame)
    tests.warn_if_approximate()
    if (unscored := ~scored_rows(model, table)).any():
        kept = ~with_subgroup_mates(tests, unscored)
        table, tests = table[kept].reset_index(drop=True), tests[kept]
    tests, names = model.clustered(table, tests)
    return table, tests if tests.clusters is not None else tests.with_clusters("none"), names


def scored_rows(model: RiskModel, table: pd.DataFrame) -> Bools:
    """The rows that have a prediction: under a regression, those without blanks."""
    if not table.isna().to_numpy().any():
        return np.ones(len(table), np.bool_)
    with quietly():
        return ~np.isnan(model.log_odds(table))


def scored_population(
    model: RiskModel, X: Any, weights: ArrayLike | None
) -> tuple[pd.DataFrame, Floats]:
    """The rows of ``X`` that the model has a prediction for, and their weights."""
    table = covariate_table(model, X)
    weights = aligned(weights, index_of(X), "weights")
    given = numbers(1 if weights is None else weights, "weights")
    scored = scored_rows(model, table)
    each = one_each(given, len(table), "weights", "row")[scored]
    if not ((each >= 0).all() and 0 < each.sum() < np.inf):
        raise InputError("X needs a row that the model can predict, and weights of 0 or more.")
    return table[scored], each


def with_column(table: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    """The table with one column replaced. ``assign`` would refuse a column called ``self``."""
    changed = table.copy(deep=False)
    changed[name] = values
    return changed


def held_at(table: pd.DataFrame, name: str, value: "pd.Series[Any]") -> pd.DataFrame:
    """The table with one column set to a single ``value``, which has that column's type."""
    return with_column(table, name, value.array.repeat(len(table)))


def without_sites(model: RiskModel, table: pd.DataFrame) -> pd.DataFrame:
    """The covariates proper: a column that names sites with random effects is not explained."""
    return table.drop(columns=model.site_columns_)


def known_covariates(table: pd.DataFrame, names: str | Sequence[str] | None) -> list[str]:
    """The covariates asked for, or all of them."""
    if names is None:
        return list(table.columns)
    wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in wanted:
        if name not in table.columns:
            hint = suggestion(str(name), table.columns, "covariates")
            raise InputError(f"The model has no covariate {quoted(name)}. {hint}")
    return wanted
