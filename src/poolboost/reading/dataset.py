"""What was read from a table, and how it lines up with the table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.cells.date_parts import describe_weeks
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import declared_kind
from poolboost.data.disclosure.counts import common_values, enough
from poolboost.data.pooled_tests import PooledTests
from poolboost.text import counted, listed

_LISTED = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariates:
    """Typed columns of the rows in use, indexed by the user's row numbers."""

    X: pd.DataFrame
    notes: list[str]
    inputs: list[Path]
    table: Table
    label_columns: Sequence[Column]
    numbered: bool = True
    """False where the rows are those of no file, but the people whom a table of tests names."""
    own_rows: Bools | None = None
    """In a file with a row for each pathogen, the input rows that are not another's."""

    @property
    def source_rows(self) -> Ints:
        """The position of each row in use among the input's data rows."""
        return self.table.positions

    @property
    def n_input_rows(self) -> int:
        return len(self.table.row_numbers)

    @property
    def n_rows_used(self) -> int:
        """Input rows, of which a summary row may have become several rows of ``X``."""
        return int(np.count_nonzero(np.diff(self.source_rows, prepend=-1)))

    @cached_property
    def labels(self) -> pd.DataFrame:
        """For every input row, its number and its ``id`` and ``keep`` columns as written."""
        labels = pd.DataFrame({column.name: column.texts() for column in self.label_columns})
        if not self.numbered:
            return labels
        number = pd.DataFrame({"row": self.table.row_numbers})
        return pd.concat([number, _renamed(labels, ["row"])], axis="columns")

    def per_input_row(self, **values: ArrayLike) -> pd.DataFrame:
        """The labels beside values for the rows in use, which are blank for rows left out."""
        frame = pd.DataFrame(
            {name: v if np.isscalar(v) else np.asarray(v) for name, v in values.items()},
            index=self.source_rows,
        )
        frame = self._by_source_row(frame)
        if len(frame) < self.n_input_rows:
            nullable = {"i": "Int64", "b": "boolean"}
            kinds = {name: column.dtype.kind for name, column in frame.items()}
            frame = frame.astype({n: nullable[k] for n, k in kinds.items() if k in nullable})
        frame = frame.reindex(range(self.n_input_rows))
        frame = pd.concat([_renamed(self.labels, list(values)), frame], axis="columns")
        return frame if self.own_rows is None else frame[self.own_rows].reset_index(drop=True)

    def _by_source_row(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def summary(self) -> list[tuple[str, str]]:
        """What was read and assumed, as labels and texts. It holds no individual's values."""
        rows = counted(self.n_input_rows, "row")
        if self.n_rows_used < self.n_input_rows:
            rows += f", {self.n_rows_used:,} used"
        facts = [("Data", f"{self.table.name.rstrip(',')}: {rows}"), *covariate_facts(self.X)]
        if weeks := describe_weeks(name for name in self.table.asked if name not in self.table):
            facts.append(("Weeks", weeks))
        return [*facts, *(("Note", note) for note in self.notes)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(Covariates):
    """Covariates with the tests of the same rows."""

    columns: pd.DataFrame
    """Further columns that were asked for."""
    tests: PooledTests
    test_counts: Sequence[tuple[str, int]]
    """The tests in order, as each result column and its number of tests."""
    pathogen: str | None = None

    def _by_source_row(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Where a summary row became several, their numbers are averaged over its specimens."""
        if frame.index.is_unique:
            return frame
        specimens = pd.Series(self.tests.specimens, frame.index, dtype=float)
        by_row, numbers = frame.groupby(level=0), frame.select_dtypes("float")
        sums = numbers.mul(specimens, axis="index").groupby(level=0).sum(min_count=1)
        means = sums.div(specimens.groupby(level=0).sum(), axis="index")
        merged = by_row.first()
        merged[numbers.columns] = means.where(by_row.nunique() > 1, merged[numbers.columns])
        return merged

    def summary(self) -> list[tuple[str, str]]:
        data, *others = super().summary()
        pathogen = [] if self.pathogen is None else [("Pathogen", self.pathogen)]
        return [data, *pathogen, *design_facts(self.tests, self.test_counts), *others]


def design_facts(
    tests: PooledTests, test_counts: Sequence[tuple[str, int]] = ()
) -> list[tuple[str, str]]:
    """The summary's lines on the tests."""
    sizes, repeats = tests.pool_sizes, tests.test_repeats
    specimens = counted(tests.specimens[tests.tested].sum(), "specimen")
    facts = [("Tests", f"{_share(tests.results, repeats)}, on {specimens}")]
    start = 0
    for name, count in test_counts if len(test_counts) > 1 else ():
        part = slice(start, start := start + count)
        of = f", {_size_range(sizes[part])}" if count else ""
        facts.append(("", f"{name}: {_share(tests.results[part], repeats[part])}{of}"))
    return [
        *facts,
        ("Pool sizes", _span(sizes, ",")),
        ("Design", _design(tests)),
        ("Accuracy", _accuracy(tests, [name for name, _ in test_counts])),
    ]


def covariate_facts(X: pd.DataFrame) -> list[tuple[str, str]]:
    """The summary's line on the covariates, if there are any."""
    described = [f"{name} ({_describe_kind(values)})" for name, values in X.items()]
    return [("Covariates", ", ".join(described))] if described else []


def _describe_kind(values: "pd.Series") -> str:
    """``number, 12 blank`` or ``category, 3 levels``."""
    if (kind := declared_kind(values) or "number") == "category":
        kind += f", {counted(len(values.cat.categories), 'level')}"
    n_blank = int(values.isna().sum())
    return f"{kind}, {n_blank:,} blank" if n_blank else kind


def _renamed(frame: pd.DataFrame, taken: Sequence[str]) -> pd.DataFrame:
    """The frame with any column whose name is taken called ``input_NAME``."""
    names = list(frame.columns)
    for position, name in enumerate(names):
        if name in taken:
            while name in taken or name in names:
                name = f"input_{name}"
            names[position] = name
    return frame.set_axis(names, axis="columns")


def _design(tests: PooledTests) -> str:
    """``10,506 pools in 136 clusters``: the units that share no test with one another."""
    starting = tests.test_subgroups[tests.first_stage]
    if len(starting) > tests.n_subgroups:
        units = f"{counted(tests.n_subgroups, 'set')} of linked tests"
    else:
        alone, repeats = tests.pool_sizes[tests.first_stage] == 1, tests.test_repeats
        pools, singles = (repeats[tests.first_stage][which].sum() for which in (~alone, alone))
        parts = [counted(pools, "pool"), f"{counted(singles, 'specimen')} tested alone"]
        units = listed([part for part, count in zip(parts, (pools, singles), strict=True) if count])
    if tests.clusters is None:
        return units
    return f"{units} in {counted(tests.n_groups, 'cluster')}"


def _share(results: Bools, repeats: Ints) -> str:
    return f"{counted(repeats.sum(), 'test')}, {int(repeats[results].sum()):,} positive"


def _span(values: Ints | Floats, form: str) -> str:
    low, high = values.min(), values.max()
    return f"{low:{form}}" if low == high else f"{low:{form}} to {high:{form}}"


def _size_range(sizes: Ints) -> str:
    return "each of one specimen" if sizes.max() == 1 else f"pools of {_span(sizes, ',')}"


def _accuracy(tests: PooledTests, headers: Sequence[str]) -> str:
    def stated(values: Floats) -> str:
        known = values[~np.isnan(values)]
        parts = [_span(known, "g")] if len(known) else []
        return " or ".join(parts + ["to be estimated"] * (len(known) < len(values)))

    def of(chosen: Bools | slice) -> str:
        se, sp = tests.sensitivity[chosen], tests.specificity[chosen]
        return f"sensitivity {stated(se)}, specificity {stated(sp)}"

    by_assay = of(slice(None))
    if tests.assays is not None:
        codes, names = pd.factorize(tests.assays)
        # A label that few rows share may be somebody's name, typed in the wrong column.
        rows = np.bincount(codes, tests.membership.lengths * tests.test_repeats)
        if len(names) <= _LISTED and (enough(rows) | np.isin(names, headers)).all():
            by_assay = "; ".join(f"{name}: {of(codes == code)}" for code, name in enumerate(names))
        else:
            by_assay += f", over {counted(len(names), 'assay')}{common_values(list(names), rows)}"
    return "; ".join([by_assay, *tests.accuracy.details()])
