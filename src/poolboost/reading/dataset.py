"""What was read for one pathogen: the rows in use, their covariates and their tests."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.date_parts import describe_weeks
from poolboost.data.cells.kinds import categories, find, has_column, key_columns, typed
from poolboost.data.cells.table import Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import quietly, warn
from poolboost.reading.facts import covariate_facts, design_facts
from poolboost.reading.joining import Match, SecondTable, joined
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import sizes
from poolboost.reading.layouts.accuracy import accuracies
from poolboost.reading.layouts.from_columns import (
    ResultColumn,
    check_finished,
    result_columns,
    settled,
)
from poolboost.reading.layouts.from_table import ListedResults, Listing
from poolboost.reading.layouts.recorded_tests import RecordedTests
from poolboost.reading.selection import conditions_on, refuse_repeated_ids, selected_rows
from poolboost.text import counted, fold, quoted, quoted_list


class Dataset:
    """One pathogen's part of the tables, as the layout says to read it.

    Each step from the table to the tests is taken when a check or the reader first needs it.
    ``kinds`` are the other columns to read, each with its kind if that is fixed, and
    ``covariates`` are those of them that make up `X`.
    """

    def __init__(
        self,
        data: Table,
        seconds: Sequence[SecondTable],
        layout: Layout,
        kinds: Mapping[str, str | None],
        covariates: Sequence[str] = (),
        listing: Listing | None = None,
        pathogen: str | None = None,
    ) -> None:
        self.layout, self.kinds, self.covariates = layout, kinds, list(dict.fromkeys(covariates))
        self.listing, self.pathogen, self.where = listing, pathogen, layout.where
        self.notes: list[str] = []
        self.whole, self.matches = joined(data, seconds, layout)
        if listing and not listing.is_matrix and (own := conditions_on(listing.table, self.where)):
            self.listing = listing.selected(own, layout)
            theirs = own.keys() - conditions_on(self.whole, own).keys()
            self.where = {name: each for name, each in self.where.items() if name not in theirs}
        self.selected, of_pathogen = selected_rows(self.whole, self.where, layout.pathogen)
        self.selection = self.whole.take(self.selected)
        """The rows that ``where`` keeps."""
        is_long = any(name in layout.where and has_column(data, name) for name in layout.pathogen)
        self._own_rows = of_pathogen if is_long else None

    def joins_with(self, name: str) -> list[Match]:
        """The joins whose second table has this column."""
        return [match for match in self.matches if name in match.second_key.table]

    @cached_property
    def rows(self) -> sizes.SpecimenRows:
        rows_of = sizes.without_empty_rows if self.layout.n_pools is None else sizes.counted_pools
        return rows_of(self.selection, self.layout)

    @property
    def table(self) -> Table:
        """The rows in use: the selection without empty rows, and with summary rows split."""
        return self.rows.table

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The columns of ``kinds``, typed, and indexed by the user's row numbers."""
        columns = {name: typed(self.table, name, kind).array for name, kind in self.kinds.items()}
        return pd.DataFrame(columns, self.table.index, copy=False)

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.columns[self.covariates]

    def with_other_columns(self) -> pd.DataFrame:
        """`X`, and every column that could be a covariate as it has no part in the layout."""
        layout = replace(self.layout, keep=(), categorical=(), where={})
        used = {fold(name) for name in [*layout.named_columns, *self.covariates] if name}
        others = {}
        for name in self.table.headers:
            if name and fold(name) not in used:
                with quietly(), suppress(InputError):
                    others[name] = typed(self.table, name).array
        return pd.concat([self.X, pd.DataFrame(others, self.X.index)], axis="columns")

    @cached_property
    def written(self) -> list[ResultColumn]:
        """The result columns cell by cell, before any word is refused or pool is settled."""
        return [] if self.rows.record is not None else result_columns(self.table, self.layout)

    def written_in_all_rows(self) -> list[ResultColumn]:
        """The same with the rows that ``where`` leaves out."""
        return self.written if self.selected.all() else result_columns(self.whole, self.layout)

    @cached_property
    def listed_results(self) -> list[ListedResults]:
        return [ListedResults(self.listing, self.layout)] if self.listing else []

    @cached_property
    def listed(self) -> list[RecordedTests]:
        """The tests of a table of their own, whose members need ids that do not repeat."""
        table = self.table
        if self.layout.id is not None:
            distinct = table.take(np.diff(table.positions, prepend=-1) > 0)
            refuse_repeated_ids(distinct[self.layout.id])
        return [each.record_for(table, self.selected, self.layout) for each in self.listed_results]

    @cached_property
    def settled(self) -> list[ResultColumn]:
        """The result columns, with one outcome for each test."""
        return settled(self.written, self.layout, self.listed)

    @cached_property
    def records(self) -> list[RecordedTests]:
        """The tests of every layout."""
        check_finished(self.settled)
        summaries = [] if self.rows.record is None else [self.rows.record]
        return [*summaries, *(column.record() for column in self.settled), *self.listed]

    @cached_property
    def tests(self) -> PooledTests:
        """The tests of all result columns, with the checks and notes that need them together."""
        records, table, size = self.records, self.table, self.rows.sizes
        starts = np.cumsum([0, *map(len, records)])
        if not starts[-1]:
            raise InputError(
                f"{records[0].table.name} holds no test results in "
                f"{quoted_list(record.name for record in records)}. Check the column names.",
                columns=[record.name for record in records],
            )
        for record in (record for record in records if not record):
            warn(f"Column {quoted(record.name)} holds no results.")
        rows = np.concatenate([record.row for record in records])
        tested = np.zeros(len(table), dtype=bool)
        tested[rows] = True
        if size is not None and (column := sizes.size_column(table, self.layout)) is not None:
            problem = "gives no size to a row that was tested. Fill it in."
            column.refuse_rows(tested & np.isnan(size), problem)

        def describe(test: int) -> str:
            record = int(np.searchsorted(starts, test, side="right")) - 1
            return records[record].describe(test - starts[record])

        stages = [record.stages for record in records if record.stages is not None]
        tests = PooledTests.from_pairs(
            np.concatenate([one.tests.of_row + starts[i] for i, one in enumerate(records)]),
            rows,
            np.concatenate([record.results for record in records]),
            **accuracies(records, table, self.layout),
            dilution=self.layout.dilution,
            n_rows=len(table),
            sizes=None if size is None else np.nan_to_num(size, nan=1).astype(np.int64),
            repeats=self.rows.repeats,
            clusters=_clusters(table, tested, self.layout.cluster),
            stages=np.concatenate(stages) if len(stages) == len(records) else None,
            describe_test=describe,
        )
        if not tested.all():
            warn(
                f"{counted(len(table.numbers_of(~tested)), 'row')} in no test "
                f"({table.name_rows(~tested)}): not used for estimation, but kept for predictions."
            )
        return tests

    @property
    def inputs(self) -> list[Path]:
        """The files that were read."""
        tables = [self.whole, *(match.second_key.table for match in self.matches)]
        tables += [self.listing.table] if self.listing else []
        return [table.path for table in tables if table.path]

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
        names = {fold(name): name for name in (self.layout.id, *self.layout.keep) if name}
        columns = [find(self.whole, name) for name in names.values()]
        labels = pd.DataFrame({column.name: column.texts() for column in columns})
        if not self.whole.numbered:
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
        return frame if self._own_rows is None else frame[self._own_rows].reset_index(drop=True)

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
        """What was read and assumed, as labels and texts. It holds no individual's values."""
        rows = counted(self.n_input_rows, "row")
        if self.n_rows_used < self.n_input_rows:
            rows += f", {self.n_rows_used:,} used"
        facts = [("Data", f"{self.table.name.rstrip(',')}: {rows}")]
        if self.pathogen is not None:
            facts.append(("Pathogen", self.pathogen))
        if self.layout.has_tests:
            facts += design_facts(self.tests, [(each.name, len(each)) for each in self.records])
        facts += covariate_facts(self.X)
        if weeks := describe_weeks(name for name in self.table.asked if name not in self.table):
            facts.append(("Weeks", weeks))
        return [*facts, *(("Note", note) for note in self.notes)]


def _renamed(frame: pd.DataFrame, taken: Sequence[str]) -> pd.DataFrame:
    """The frame with any column whose name is taken called ``input_NAME``."""
    names = list(frame.columns)
    for position, name in enumerate(names):
        if name in taken:
            while name in taken or name in names:
                name = f"input_{name}"
            names[position] = name
    return frame.set_axis(names, axis="columns")


def _clusters(table: Table, tested: Bools, names: Sequence[str]) -> Any:
    """A label for each row, from one column or several."""
    if [fold(name) for name in names] == ["none"] and "none" not in table:
        return "none"
    labels = None
    for column in key_columns(table, names):
        part = pd.Series(categories(column))
        problem = "gives no cluster to a row that was tested. Fill it in."
        column.refuse_rows(tested & part.isna().to_numpy(), problem)
        if labels is None:
            labels = part.astype(object)
        else:  # Escaped, so that no two keys share a label.
            escaped = part.cat.rename_categories(lambda name: re.sub(r"[\\/]", r"\\\g<0>", name))
            labels = labels + "/" + escaped.astype(object)
    return labels if labels is None else labels.to_numpy(object)
