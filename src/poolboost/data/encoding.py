"""Covariates of any kind as one matrix of numbers, the same way at fitting and at prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from poolboost.arrays import Bools, Floats
from poolboost.data import limits
from poolboost.data.covariates import (
    LARGEST_VALUE,
    as_numbers,
    learn_covariates,
    note_column_order,
    select_columns,
)
from poolboost.data.disclosure.counts import MIN_ROWS, common_values, enough
from poolboost.data.disclosure.rounding import shared_range
from poolboost.data.frames import as_frame, has_names, name_rows
from poolboost.data.levels import BLANKS, label_key, level_codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import as_text, counted, quoted

YEAR_DAYS = 365.25
_SELDOM = f"on fewer than {MIN_ROWS} rows or not at all"
_FADES = "Away from that range, the risk returns to its usual course for the time of year."
_HELD = (
    "This model comes from an earlier release, and holds its trend at the nearest end, which can "
    "be far out in another season. Fit it again."
)


@dataclass(frozen=True)
class Feature:
    """One column of the matrix. ``kind`` is number, category or season.

    Numbers lay within ``low`` and ``high`` in training. Categories are codes below ``n_levels``.
    """

    name: str
    covariate: str
    kind: str
    n_levels: int = 0
    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class Covariate:
    """What training showed of one covariate, with nothing that belongs to one person.

    ``levels`` are the common values of a category. If ``has_other``, one more code stands for
    all the rest. That and ``has_blanks`` need several rows. A date's ``low`` and ``high`` count
    days from 1970. A covariate is ``ignored``, and always encoded as blank, if so few rows had a
    value that any summary would show them.
    """

    name: str
    kind: str
    has_blanks: bool
    low: float
    high: float
    levels: tuple[str, ...]
    has_other: bool
    ignored: bool

    @property
    def features(self) -> list[Feature]:
        name = self.name
        if self.kind == "category":
            return [Feature(name, name, "category", len(self.levels) + self.has_other)]
        number = Feature(name, name, "number", 0, self.low, self.high)
        if self.kind == "date":
            return [number, Feature(f"{name} (time of year)", name, "season")]
        return [number]


@dataclass(frozen=True)
class CovariateEncoder:
    """Turns a pandas or Polars frame, or an array, into float64 with NaN for blanks.

    A boolean becomes 0 or 1 and a category a code. A date becomes two columns: days from 1970,
    and the time of year in [0, 1). The columns of an array are named x0, x1 and so on.
    Its fields, and those of `Covariate`, are written to model files as they stand.
    """

    by_name: bool
    covariates: tuple[Covariate, ...]

    @classmethod
    def fit(cls, X: Any, rows: Bools | None = None) -> Self:
        """Learn kinds, ranges and levels, from the ``rows`` marked if those are given."""
        kinds, table = learn_covariates(X)
        columns = (table[name] if rows is None else table[name][rows] for name in kinds)
        return cls(has_names(X), tuple(map(_describe, kinds, kinds.values(), columns)))

    @property
    def kinds(self) -> dict[str, str]:
        return {covariate.name: covariate.kind for covariate in self.covariates}

    @property
    def features(self) -> list[Feature]:
        return [feature for covariate in self.covariates for feature in covariate.features]

    def transform(self, X: Any, *, notes: bool = True, dates_fade: bool = True) -> Floats:
        """The (rows, features) matrix. It may share memory with ``X``, so do not write to it.

        With ``notes``, whatever training did not cover is counted in a `DataWarning`. Its
        words for dates depend on whether the model's effects fade beyond them.
        """
        frame = as_frame(X)
        used = {each.name: "category" if each.ignored else each.kind for each in self.covariates}
        columns = select_columns(X, used, self.by_name)
        if notes:
            note_column_order(frame.columns.tolist(), used)
        features = []
        for covariate in self.covariates:
            if covariate.ignored:
                features += [np.full(len(frame), np.nan)] * len(covariate.features)
                continue
            values = columns[covariate.name]
            features += (encoded := _encoded(covariate, values, notes))
            if notes:
                _note_novelties(covariate, values, encoded[0], dates_fade)
        plain = list(frame.columns) == list(used) and set(used.values()) == {"number"}
        if plain and (frame.dtypes == np.float64).all():
            return frame.to_numpy()
        return np.array(features).reshape(len(features), len(frame)).T


def _describe(name: str, kind: str, values: "pd.Series") -> Covariate:
    if kind == "category":
        return _describe_category(name, values)
    numbers = np.ascontiguousarray(as_numbers(values))
    extremes = _checked_extremes(values, numbers)
    n_known = len(numbers) - np.count_nonzero(np.isnan(numbers))
    if not enough(n_known):
        return _ignored(name, kind, f"{quoted(name)} has a value in fewer than {MIN_ROWS} rows")
    low, high = shared_range(numbers, *extremes)
    if kind == "boolean":
        low, high = 0.0, 1.0
    has_blanks = bool(enough(len(numbers) - n_known))
    return Covariate(name, kind, has_blanks, low, high, levels=(), has_other=False, ignored=False)


def _ignored(name: str, kind: str, reason: str) -> Covariate:
    warn(f"{reason}, so the model ignores that covariate.")
    return Covariate(name, kind, True, 0.0, 1.0, levels=(), has_other=False, ignored=True)


def _describe_category(name: str, values: "pd.Series") -> Covariate:
    distinct, codes = values.cat.categories.tolist(), values.cat.codes.to_numpy(np.int64)
    every_count = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    counts = every_count[every_count > 0]
    limits.check_levels(f"Column {quoted(name)}", name, len(counts))
    levels = tuple(as_text(distinct[code]) for code in np.flatnonzero(enough(every_count)))
    if not levels:
        reason = f"No value of {quoted(name)} is shared by {MIN_ROWS} rows, as with an identifier"
        return _ignored(name, "category", reason)
    n_rare = counts[~enough(counts)].sum()
    has_other = bool(enough(n_rare))
    n_blank = len(values) - counts.sum() + (0 if has_other else n_rare)
    has_blanks = bool(enough(n_blank))
    return Covariate(name, "category", has_blanks, 0.0, 1.0, levels, has_other, ignored=False)


def _encoded(covariate: Covariate, values: "pd.Series", notes: bool) -> list[Floats]:
    if covariate.kind == "category":
        return [_codes(covariate, pd.Categorical(values.array), notes)]
    numbers = as_numbers(values)
    _checked_extremes(values, numbers)
    return [numbers, time_of_year(numbers)] if covariate.kind == "date" else [numbers]


def _codes(covariate: Covariate, values: "pd.Categorical[Any]", notes: bool) -> Floats:
    codes, distinct = values.codes, values.categories.tolist()
    table = np.array([*level_codes(covariate.levels, distinct), None], dtype=np.float64)
    unknown = np.isnan(table) & [*(label_key(value) not in BLANKS for value in distinct), False]
    if covariate.has_other:
        table[unknown] = len(covariate.levels)
    if notes and unknown.any() and (counts := np.bincount(codes[unknown[codes]])).any():
        outcome = "share one level" if covariate.has_other else "count as blank"
        warn(
            f"{_rows_have(int(counts.sum()))} a value of {quoted(covariate.name)}"
            f"{common_values(distinct, counts)} that is rare or unseen: "
            f"training had it {_SELDOM}. Such values {outcome}."
        )
    return np.asarray(table[codes])


def _checked_extremes(values: "pd.Series", numbers: Floats) -> tuple[float, float]:
    low = float(np.fmin.reduce(numbers, initial=np.inf))
    high = float(np.fmax.reduce(numbers, initial=-np.inf))
    if low < -LARGEST_VALUE or high > LARGEST_VALUE:
        rows = np.flatnonzero(np.abs(numbers) > LARGEST_VALUE)[:1]
        raise InputError(
            f"Column {quoted(values.name)} holds {numbers[rows[0]]:g} in "
            f"{name_rows(values.index, rows)}, which is too large. Correct it, or make it blank."
        )
    return low, high


def time_of_year(days: Floats) -> Floats:
    """The share of its calendar year that has passed, for days counted from 1970."""
    year = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]").astype("datetime64[Y]")
    ends = year, year + np.timedelta64(1, "Y")
    start, end = (each.astype("datetime64[D]").astype(np.float64) for each in ends)
    return np.asarray((days - start) / (end - start))


def _note_novelties(
    covariate: Covariate, values: "pd.Series", encoded: Floats, dates_fade: bool
) -> None:
    name = quoted(covariate.name)
    if not covariate.has_blanks and (blank := int(pd.isna(values.array).sum())):
        warn(
            f"{_rows_have(blank)} a blank {name}, which training had {_SELDOM}. "
            "A blank counts as a typical value."
        )
    if covariate.kind in ("number", "date"):
        low, high = covariate.low, covariate.high
        if outside := int(np.count_nonzero((encoded < low) | (encoded > high))):
            span, held = f"{low:.10g} to {high:.10g}", "Its effect is held at the nearest end."
            if covariate.kind == "date":
                span = " to ".join(str(np.datetime64(int(day), "D")) for day in (low, high))
                held = _FADES if dates_fade else _HELD
            warn(
                f"{_rows_have(outside)} a value of {name} outside the training range, about "
                f"{span}. {held}"
            )


def _rows_have(count: int) -> str:
    return f"{counted(count, 'row')} {'has' if count == 1 else 'have'}"


@dataclass(frozen=True, eq=False)
class Indicators:
    """One column for each number and each level, with the mean and a flag in place of a blank."""

    features: Sequence[Feature]
    means: list[Floats]
    flagged: list[int]

    @classmethod
    def of(cls, features: Sequence[Feature], matrix: Floats) -> Self:
        """Learn the means, and which features have blanks, from training rows."""
        means = []
        for feature, column in zip(features, matrix.T, strict=True):
            total = _indicators(feature, column).sum(axis=0)
            means.append(total / max(np.count_nonzero(~np.isnan(column)), 1))
        return cls(features, means, np.flatnonzero(np.isnan(matrix).any(axis=0)).tolist())

    @property
    def owners(self) -> list[Feature | None]:
        """The feature of each column, or None for the flag of a blank."""
        own = [each for each, mean in zip(self.features, self.means, strict=True) for _ in mean]
        return [*own, *[None] * len(self.flagged)]

    def apply(self, matrix: Floats) -> sparse.csr_array:
        blank = sparse.csc_array(np.isnan(matrix), dtype=np.float64)
        columns = [
            _indicators(feature, matrix[:, index])
            + blank[:, [index]] @ sparse.csr_array(mean[None])
            for index, (feature, mean) in enumerate(zip(self.features, self.means, strict=True))
        ]
        return sparse.hstack([*columns, blank[:, self.flagged]], format="csr")


def _indicators(feature: Feature, column: Floats) -> sparse.csr_array:
    """With zeros for a blank."""
    rows = np.flatnonzero(~np.isnan(column))
    if feature.kind == "category":
        cells, width = (np.ones(len(rows)), (rows, column[rows].astype(np.int64))), feature.n_levels
    else:
        cells, width = (np.clip(column[rows], feature.low, feature.high), (rows, 0 * rows)), 1
    return sparse.csr_array(cells, shape=(len(column), width))
