"""The steps from a table to its tests. Each is taken when a check or the reader first needs it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from poolboost.arrays import Bools
from poolboost.data.cells.kinds import header_names, typed
from poolboost.data.cells.options import Conditions
from poolboost.data.cells.table import Column, Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.reading import assembly
from poolboost.reading.joining import Match
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import from_columns, from_table
from poolboost.reading.layouts.from_columns import ResultColumn
from poolboost.reading.layouts.recorded_tests import Batch, SpecimenRows
from poolboost.reading.layouts.sizes import without_empty_rows
from poolboost.reading.layouts.summary_rows import counted_pools
from poolboost.reading.selection import refuse_repeated_ids
from poolboost.text import fold

_COLUMNS_SEARCHED = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class AsRead:
    """One pathogen's part of a table, as the settings say to read it."""

    whole: Table
    """Every input row, with the joined columns."""
    where: Conditions
    selected: Bools
    layout: Layout
    kinds: Mapping[str, str | None]
    """The other columns that were asked for, each with its kind if that is fixed."""
    matches: Sequence[Match] = ()
    listing: from_table.Listing | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def table(self) -> Table:
        """The selected rows."""
        return self.whole.take(self.selected)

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
    def rows(self) -> SpecimenRows:
        """The rows in use, with the tests of any layout that makes rows of its own."""
        if self.layout.n_pools is not None:
            return counted_pools(self.table, self.layout, self.notes)
        return without_empty_rows(self.table, self.layout, self.notes)

    @cached_property
    def written(self) -> list[ResultColumn]:
        """The result columns cell by cell, before any word is refused or pool is settled."""
        if self.layout.n_pools is not None:
            return []
        return from_columns.result_columns(self.rows.table, self.layout)

    @cached_property
    def listed(self) -> list[Batch]:
        """The tests of a table of their own."""
        if self.layout.id is not None:
            table = self.rows.table
            distinct = table.at(np.unique(table.positions, return_index=True)[1])
            refuse_repeated_ids((distinct if self.rows.batches else table)[self.layout.id])
        if self.listing is None:
            return []
        people = self.rows.table
        return [
            from_table.table_batch(self.listing, people, self.selected, self.layout, self.notes)
        ]

    @cached_property
    def settled(self) -> list[ResultColumn]:
        """The result columns, with one outcome for each test."""
        return from_columns.settled(self.written, self.layout, self.listed, self.notes)

    @cached_property
    def batches(self) -> list[Batch]:
        """The tests of every layout."""
        return [*self.rows.batches, *(column.batch() for column in self.settled), *self.listed]

    @cached_property
    def tests(self) -> PooledTests:
        return assembly.pooled_tests(self.batches, self.rows, self.layout, self.notes)


def says(header: str, pattern: str) -> bool:
    """Whether a header holds the pattern as whole words. ``NumPools`` is ``num pools``."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.\W]+", " ", header.replace("#", " number "))
    return not pattern or bool(re.search(rf"\b(?:{pattern})\b", fold(words)))
