"""The steps from a table to its tests. Each is taken when a check or the reader first needs it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.kinds import categories, has_column, header_names, key_columns, typed
from poolboost.data.cells.table import Column, Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.joining import SecondTable, joined
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import sizes
from poolboost.reading.layouts.accuracy import accuracies
from poolboost.reading.layouts.from_columns import ResultColumn, result_columns, settled
from poolboost.reading.layouts.from_table import ListedResults, Listing
from poolboost.reading.layouts.recorded_tests import Batch
from poolboost.reading.selection import conditions_on, refuse_repeated_ids, selected_rows
from poolboost.text import counted, fold, quoted, quoted_list

_COLUMNS_SEARCHED = 200


class AsRead:
    """One pathogen's part of the tables, as the settings say to read it.

    ``kinds`` are the other columns that were asked for, each with its kind if that is fixed.
    """

    def __init__(
        self,
        data: Table,
        seconds: Sequence[SecondTable],
        layout: Layout,
        kinds: Mapping[str, str | None],
        listing: Listing | None = None,
    ) -> None:
        self.layout, self.kinds, self.listing, self.where = layout, kinds, listing, layout.where
        self.whole, self.matches = joined(data, seconds, layout.where)
        if listing and not listing.is_matrix and (own := conditions_on(listing.table, self.where)):
            self.listing = listing.selected(own, layout)
            theirs = own.keys() - conditions_on(self.whole, own).keys()
            self.where = {name: each for name, each in self.where.items() if name not in theirs}
        self.selected, of_pathogen = selected_rows(self.whole, self.where, layout.pathogen)
        self.table = self.whole.take(self.selected)
        is_long = any(name in layout.where and has_column(data, name) for name in layout.pathogen)
        self.own_rows = of_pathogen if is_long else None

    def unnamed(self, pattern: str = "") -> list[Column]:
        """The columns that no setting names, whose headers, as words, hold the pattern."""
        named = set(map(fold, header_names(self.table.asked)))
        return [each for each in self.headed(pattern) if fold(each.name) not in named]

    def headed(self, pattern: str) -> list[Column]:
        """The columns whose headers, as words, hold the pattern."""
        table = self.table
        return [
            table.column_at(index)
            for index, header in enumerate(table.headers[:_COLUMNS_SEARCHED])
            if header and index not in table.uncalculated and says(header, pattern)
        ]

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The columns of ``kinds``, typed, in the rows in use."""
        table = self.rows.table
        columns = {name: typed(table, name, kind) for name, kind in self.kinds.items()}
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)))
        return frame.set_axis(pd.Index(table.row_numbers[table.positions], name="row"))

    @cached_property
    def rows(self) -> sizes.SpecimenRows:
        rows_of = sizes.without_empty_rows if self.layout.n_pools is None else sizes.counted_pools
        return rows_of(self.table, self.layout)

    @cached_property
    def written(self) -> list[ResultColumn]:
        """The result columns cell by cell, before any word is refused or pool is settled."""
        return [] if self.rows.batch is not None else result_columns(self.rows.table, self.layout)

    @cached_property
    def whole_written(self) -> list[ResultColumn]:
        """The same with the rows that the selection leaves out."""
        return self.written if self.selected.all() else result_columns(self.whole, self.layout)

    @cached_property
    def listed_results(self) -> list[ListedResults]:
        return [ListedResults(self.listing, self.layout)] if self.listing else []

    @cached_property
    def listed(self) -> list[Batch]:
        """The tests of a table of their own, whose members need ids that do not repeat."""
        table = self.rows.table
        if self.layout.id is not None:
            distinct = table.take(np.diff(table.positions, prepend=-1) > 0)
            refuse_repeated_ids(distinct[self.layout.id])
        return [each.batch_of(table, self.selected, self.layout) for each in self.listed_results]

    @cached_property
    def settled(self) -> list[ResultColumn]:
        """The result columns, with one outcome for each test."""
        return settled(self.written, self.layout, self.listed)

    @cached_property
    def batches(self) -> list[Batch]:
        """The tests of every layout."""
        summaries = [] if self.rows.batch is None else [self.rows.batch]
        return [*summaries, *(column.batch() for column in self.settled), *self.listed]

    @cached_property
    def tests(self) -> PooledTests:
        """The batches joined, with the checks and notes that need them together."""
        batches, table, size = self.batches, self.rows.table, self.rows.sizes
        starts = np.cumsum([0, *map(len, batches)])
        if not starts[-1]:
            raise InputError(
                f"{batches[0].table.name} holds no test results in "
                f"{quoted_list(batch.name for batch in batches)}. Check the column names.",
                columns=[batch.name for batch in batches],
            )
        for batch in (batch for batch in batches if not batch):
            warn(f"Column {quoted(batch.name)} holds no results.")
        rows = np.concatenate([batch.row for batch in batches])
        tested = np.zeros(len(table), dtype=bool)
        tested[rows] = True
        if size is not None and (column := sizes.size_column(table, self.layout)) is not None:
            problem = "gives no size to a row that was tested. Fill it in."
            column.refuse_rows(tested & np.isnan(size), problem)

        def describe(test: int) -> str:
            batch = int(np.searchsorted(starts, test, side="right")) - 1
            return batches[batch].describe(test - starts[batch])

        stages = [batch.stages for batch in batches if batch.stages is not None]
        tests = PooledTests.from_pairs(
            np.concatenate([one.tests.of_row + starts[i] for i, one in enumerate(batches)]),
            rows,
            np.concatenate([batch.results for batch in batches]),
            **accuracies(batches, table, self.layout),
            dilution=self.layout.dilution,
            n_rows=len(table),
            sizes=None if size is None else np.nan_to_num(size, nan=1).astype(np.int64),
            repeats=self.rows.repeats,
            clusters=_clusters(table, tested, self.layout.cluster),
            stages=np.concatenate(stages) if len(stages) == len(batches) else None,
            describe_test=describe,
        )
        if not tested.all():
            warn(
                f"{counted(len(table.numbers_of(~tested)), 'row')} in no test "
                f"({table.name_rows(~tested)}): not used for estimation, but kept for predictions."
            )
        return tests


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


def says(header: str, pattern: str) -> bool:
    """Whether a header holds the pattern as whole words. ``NumPools`` is ``num pools``."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\W]+", " ", header.replace("#", " number "))
    return not pattern or bool(re.search(rf"\b(?:{pattern})\b", fold(words)))
