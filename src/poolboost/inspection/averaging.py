"""Averages of a model's predictions over rows in which one covariate is set by hand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from poolboost.arrays import Floats
from poolboost.data.alignment import aligned
from poolboost.data.levels import level_codes
from poolboost.data.validation import numbers, one_each
from poolboost.errors import InputError
from poolboost.inspection.fitted import covariate_table, scored_rows
from poolboost.inspection.grids import DatePart
from poolboost.likelihood.links import LOGIT
from poolboost.models.base import RiskModel
from poolboost.text import as_text

_ROWS_AT_ONCE = 100_000


def scored_population(
    model: RiskModel, X: Any, weights: ArrayLike | None
) -> tuple[pd.DataFrame, Floats]:
    """The rows of ``X`` that the model has a prediction for, and their weights."""
    table = covariate_table(model, X)
    weights = aligned(weights, X.index if isinstance(X, pd.DataFrame) else None, "weights")
    given = numbers(1 if weights is None else weights, "weights")
    scored = scored_rows(model, table)
    each = one_each(given, len(table), "weights", "row")[scored]
    if not ((each >= 0).all() and 0 < each.sum() < np.inf):
        raise InputError("X needs a row that the model can predict, and weights of 0 or more.")
    return table[scored], each


def typed_like(column: "pd.Series[Any]", values: Sequence[Any]) -> "pd.Series[Any]":
    """Values that a user stated, in the type of their column. None is a blank."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        codes = level_codes([as_text(level) for level in levels], values)
        for value, code in zip(values, codes, strict=True):
            if not pd.isna(value) and code is None:
                raise InputError(f"{column.name} has no level {value!r}. Give one that is in X.")
        values = [None if code is None else levels[code] for code in codes]
    try:
        return pd.Series(values, dtype=column.dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{column.name} cannot take the values {list(values)!r}.") from error


def with_column(table: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    """The table with one column replaced. ``assign`` would refuse a column called ``self``."""
    changed = table.copy(deep=False)
    changed[name] = values
    return changed


@dataclass(frozen=True, eq=False)
class Population:
    """Weighted rows, and the covariate that is to vary over them."""

    table: pd.DataFrame
    weights: Floats
    name: str = ""
    part: DatePart | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, weights: Floats, held: Mapping[str, Any]) -> Self:
        """The rows of a table, with the ``held`` covariates set to one value each."""
        for name, value in held.items():
            table = with_column(
                table, name, typed_like(table[name], [value]).array.repeat(len(table))
            )
        return cls(table, weights)

    def varying(self, name: str, part: DatePart | None = None) -> Self:
        """Merge the rows that differ only in what will vary."""
        table, weights = self.table, self.weights
        if part is None:
            kept = pd.Series(0, table.index)
        else:
            dated = table[name].notna().to_numpy()
            table, weights = table[dated], weights[dated]
            kept = table[name].dt.year if part == "season" else table[name].dt.day_of_year
        keys = pd.util.hash_pandas_object(with_column(table, name, kept), index=False).to_numpy()
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        return type(self)(table.iloc[first], np.bincount(same, weights).astype(float), name, part)

    def thinned(self, model: RiskModel, limit: int) -> Self:
        """At most this many rows, taken at even steps through the model's range of risk."""
        if len(self.table) <= limit:
            return self
        column = self.table[self.name].sort_values()
        typical = column.array[[column.count() // 2]].repeat(len(column))
        ranked = self.table if self.part else with_column(self.table, self.name, typical)
        order = np.argsort(model.log_odds(ranked), kind="stable")
        cumulative = np.cumsum(self.weights[order])
        steps = (np.arange(limit) + 0.5) / limit * cumulative[-1]
        rows, counts = np.unique(order[np.searchsorted(cumulative, steps)], return_counts=True)
        return replace(self, table=self.table.iloc[rows], weights=counts.astype(float))

    def averager(self, values: "pd.Series[Any]", of_risk: bool) -> Callable[[RiskModel], Floats]:
        """A function giving a model's mean log-odds, or log-odds of mean risk, at each value."""
        count, shares = len(self.table), self.weights / self.weights.sum()
        step = max(_ROWS_AT_ONCE // count, 1)
        tables = [self._set_to(values.iloc[at : at + step]) for at in range(0, len(values), step)]

        def average(model: RiskModel) -> Floats:
            scores = np.concatenate([model.log_odds(table) for table in tables]).reshape(-1, count)
            if not of_risk:
                return np.asarray((scores * shares).sum(axis=1))
            positive = special.logsumexp(LOGIT.log_risk(scores), axis=1, b=shares)
            negative = special.logsumexp(LOGIT.log_complement(scores), axis=1, b=shares)
            return np.asarray(positive - negative)

        return average

    def _set_to(self, values: "pd.Series[Any]") -> pd.DataFrame:
        count = len(self.table)
        table = self.table.iloc[np.tile(np.arange(count), len(values))].reset_index(drop=True)
        column = values.repeat(count).reset_index(drop=True)
        if self.part is not None:
            own = table[self.name].dt
            year, day = (own.year, column) if self.part == "season" else (column, own.day_of_year)
            new_year = (year.to_numpy(np.int64) - 1970).astype("datetime64[Y]")
            column = pd.Series(new_year + (day.to_numpy(np.int64) - 1).astype("timedelta64[D]"))
        return with_column(table, self.name, column)
