"""Partial dependence: a model's mean prediction over rows in which one covariate is set by hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.inspection.fitted import held_at, with_column
from poolboost.inspection.grids import DatePart
from poolboost.models.base import RiskModel

_ROWS_AT_ONCE = 100_000
# Beyond these log-odds, a risk or its complement would be zero.
_FURTHEST = 700


@dataclass(frozen=True, eq=False)
class EffectGrid:
    """Weighted rows, and the ``values`` that one covariate, or ``part`` of it, takes in them."""

    model: RiskModel
    table: pd.DataFrame
    weights: Floats
    name: str
    values: "pd.Series[Any]"
    part: DatePart | None

    @classmethod
    def of(
        cls,
        model: RiskModel,
        table: pd.DataFrame,
        weights: Floats,
        name: str,
        values: "pd.Series[Any]",
        part: DatePart | None = None,
    ) -> Self:
        """Merge the rows that differ only in what will vary."""
        used = (weights > 0) & (part is None or table[name].notna().to_numpy())
        table, weights = table[used], weights[used]
        kept: Any = 0
        if part is not None:
            kept = table[name].dt.year if part == "season" else table[name].dt.day_of_year
        keys = pd.util.hash_pandas_object(with_column(table, name, kept), index=False).to_numpy()
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        merged = np.bincount(same, weights).astype(float)
        return cls(model, table.iloc[first], merged, name, values, part)

    @cached_property
    def _by_risk(self) -> Ints:
        table = self.table
        if self.part is None:
            column = table[self.name].sort_values()
            table = held_at(table, self.name, column.iloc[[column.count() // 2]])
        return np.argsort(self.model.log_odds(table), kind="stable")

    def rows(self, limit: int) -> tuple[pd.DataFrame, Floats]:
        """The rows at each value in turn, and each row's share of a mean.

        Of more than ``limit``, so many are taken at even steps through the model's range of risk.
        """
        chosen, weights = np.arange(len(self.table)), self.weights
        if len(chosen) > limit:
            cumulative = np.cumsum(weights[self._by_risk])
            steps = np.searchsorted(cumulative, (np.arange(limit) + 0.5) / limit * cumulative[-1])
            chosen, counts = np.unique(self._by_risk[steps], return_counts=True)
            weights = counts.astype(float)
        table = self.table.iloc[np.tile(chosen, len(self.values))]
        column: Any = self.values.array.repeat(len(chosen))
        if self.part is not None:
            own = table[self.name].dt
            year, day = (own.year, column) if self.part == "season" else (column, own.day_of_year)
            new_year = (np.asarray(year, np.int64) - 1970).astype("datetime64[Y]")
            dates = new_year + (np.asarray(day, np.int64) - 1).astype("timedelta64[D]")
            # Day 366 must not run into the year after a common one.
            column = np.minimum(dates, new_year + 1 - np.timedelta64(1, "D")).astype("M8[s]")
        return with_column(table, self.name, column), weights / weights.sum()


def averager(
    grids: Sequence[EffectGrid], limit: int, *, of_risk: bool
) -> Callable[[RiskModel], list[Floats]]:
    """A function that gives a model's mean log-odds, or log-odds of mean risk, at each value.

    It predicts for all the grids at once, since a call costs as much as thousands of rows.
    """
    tables, shares = zip(*(each.rows(limit) for each in grids), strict=True)
    rows, ends = pd.concat(tables, ignore_index=True), np.cumsum([len(table) for table in tables])
    batches = [rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)]

    def mean(scores: Floats, shares: Floats) -> Floats:
        scores = scores.reshape(-1, len(shares))
        if not of_risk:
            return np.asarray((scores * shares).sum(axis=1))
        scores = scores.clip(-_FURTHEST, _FURTHEST)
        positive, negative = ((special.expit(x) * shares).sum(axis=1) for x in (scores, -scores))
        return np.asarray(np.log(positive) - np.log(negative))

    def average(model: RiskModel) -> list[Floats]:
        scores = np.concatenate([model.log_odds(batch) for batch in batches])
        return list(map(mean, np.split(scores, ends[:-1]), shares))

    return average
