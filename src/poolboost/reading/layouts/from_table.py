"""Tests in a table of their own: a row for each member of each test, or an R package's matrix."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data import limits
from poolboost.data.cells.kinds import categories
from poolboost.data.cells.numbers import numbers, plain_numbers
from poolboost.data.cells.options import Conditions
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import Cells, Texts, matches
from poolboost.data.codes import Codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.formats.sources import open_table
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import results
from poolboost.reading.layouts.from_columns import ResultColumn
from poolboost.reading.layouts.recorded_tests import RecordedTests
from poolboost.reading.selection import CUT_POOL, cut_members, selected_rows
from poolboost.text import counted, fold, quoted

_TWO_DISEASES = ("result 0", "result 1", "size", "se 0", "se 1", "sp 0", "sp 1")
_MATRICES = {
    "groupTesting": ("result", "size", "se", "sp", "assay"),
    "GB4GT": ("result", "size", "assay"),
    "General-MultiplexBayes": _TWO_DISEASES,
    "General-MultiplexBayes, with several assays": (*_TWO_DISEASES, "assay"),
}
"""The columns that come before the members."""
_MATRIX_HEADERS = ("z", "z1", "z2", "psz", "se", "se1", "se2", "sp", "sp1", "sp2", "assay")
_TWICE = "{} names {} twice. Remove one, or give a repeated test a name of its own."
_KEEP_WHOLE = "Select on a column that its members share."
_CUT = f"{CUT_POOL}: {{}} includes {{}}. {_KEEP_WHOLE}"
_EMPTY_ROW = "{} includes {}, whose size is 0. Correct the size or the test."


@dataclass(frozen=True)
class Listing:
    """A row for each member of each test. The ids of a matrix count the rows of DATA from 1."""

    keys: Column
    ids: Column
    is_matrix: bool = False

    @property
    def table(self) -> Table:
        return self.keys.table

    def take(self, rows: Bools) -> "Listing":
        table = self.table.take(rows)
        keys, ids = (dataclasses.replace(each, table=table) for each in (self.keys, self.ids))
        return Listing(keys, ids, self.is_matrix)

    def selected(self, where: Conditions, layout: Layout) -> "Listing":
        """The tests that meet these conditions on the table's own columns."""
        selected, of_pathogen = selected_rows(self.table, where, layout.pathogen)
        alike, kept = self.take(of_pathogen), selected[of_pathogen]
        tests, person = Codes.of(alike.keys.key_codes()), alike.ids.key_codes()
        # A member that is listed again in a row that is kept is no loss.
        members = Codes.of(tests.of_row, person + 1)
        lost = ~members.grouped_with(kept)
        if (cut := cut_members(tests, kept, lost)).any():
            raise alike.table.error(cut, f"{CUT_POOL}. {_KEEP_WHOLE}")
        return self.take(selected)

    def everyone(self, layout: Layout) -> Table:
        """With no DATA, the table of all whom the tests name, in the order of their ids."""
        if self.is_matrix:
            ids = pd.Series(np.arange(self.ids.cells.values.max()) + 1)
        else:
            ids = pd.Series(categories(self.ids).categories)
        name = f"{self.table.name}, read without DATA,"
        return Table.of(name, [layout.id], lambda _: ids, ids.to_numpy(), layout, numbered=False)


class ListedResults(ResultColumn):
    """The settled results of a listing."""

    remedy = "Give every test a name of its own, or name the targets' column with `pathogen=`."

    def __init__(self, listing: Listing, layout: Layout) -> None:
        self.listing, keys, ids = listing, listing.keys, listing.ids
        tests = Codes.of(keys.key_codes())
        keys.refuse_rows(
            ~tests.grouped, "names no test. Write the test on every row: fill it down."
        )
        ids.refuse_rows(
            ids.key_codes() < 0, "has no specimen ID. Write one member's id on each row."
        )
        column = listing.table["result"]
        super().__init__(column, results.result_marks(column, layout), tests, [keys])
        dashes = self.marks == results.UNDECIDED_DASH
        self.settle(layout)
        self.refuse_conflicts()
        self.note_unfinished()
        if layout.dash == "not-retested" and not layout.result_columns:
            column.refuse_rows(
                dashes & (self.marks == results.NEGATIVE),
                "cannot mean not retested: a table of tests lists only tests that were done. "
                "Delete the rows of any others, and leave out `dash=`.",
            )
        self.fill_blanks(layout, [])
        if n_blank := np.count_nonzero(self.outcome == results.BLANK):
            warn(f"{counted(n_blank, 'test')} in {column.table.name} had no result: not tested.")

    def name(self, row: int) -> str:
        table = self.listing.table
        if self.listing.is_matrix:
            return f"the test in {table.name_rows([row])} of {table.name}"
        return f"pool {self.listing.keys.text(row)} of {table.name}"

    def record_for(self, specimens: Table, selected: Bools, layout: Layout) -> RecordedTests:
        """The tests of the specimens in view. ``selected`` marks all rows that ``where`` keeps."""
        source_row = _match_members(self.listing, specimens, layout)
        in_view = np.full(len(selected), -1)
        in_view[specimens.positions] = np.arange(len(specimens))
        row, kept = in_view[source_row], selected[source_row]
        done = self.by_row >= results.NEGATIVE
        faults = {
            _TWICE: pd.Index(self.tests.of_row * len(selected) + source_row).duplicated(),
            _CUT: done & cut_members(self.tests, kept, ~kept),
            _EMPTY_ROW: done & kept & (row < 0),
        }
        for problem, bad in faults.items():
            if bad.any():
                member = self.listing.ids.text(at := int(np.argmax(bad)))
                who = f"member {member}" if self.listing.is_matrix else f"id {quoted(member)}"
                raise self.listing.table.error([at], problem.format(self.name(at), who))
        record = self.record(self.tests.any(kept), row)
        return dataclasses.replace(record, stages=_stages(record))


def open_tests(layout: Layout) -> list[Listing]:
    """The table of tests, or a listing for each disease of a matrix."""
    names = ["test", "id", "result", "Z", "Z1", "psz", "V1", layout.id, *layout.where]
    names += layout.pathogen
    table = open_table(layout.tests, names, layout, "The frame of tests", "tests_sheet")
    id_name = layout.id if layout.id is not None and "id" not in table else "id"
    if "test" not in table and id_name not in table and (listings := _of_matrix(table)):
        return listings
    return [Listing(ids=table[id_name], keys=table["test"])]


def _matrix_order(table: Table) -> list[int]:
    """The positions of a matrix's columns: by the package's own headers, or else as they stand."""
    headers = [fold(header) for header in table.headers]
    members = [index for index, header in enumerate(headers) if re.fullmatch(r"mem\d+", header)]
    named = [headers.index(header) for header in _MATRIX_HEADERS if header in headers]
    if members and "psz" in headers and len(named) in map(len, _MATRICES.values()):
        return [*named, *members]
    # R writes row names into a first column without a header.
    return list(range(int(not headers[0] and any(headers)), len(headers)))


def _of_matrix(table: Table) -> list[Listing]:
    """Recognise the matrices of R packages by their column of pool sizes."""
    columns = [table.column_at(index) for index in _matrix_order(table)]
    values = np.array([plain_numbers(column) for column in columns])
    agreement = {
        fields: (values[len(fields) :] > 0).sum(axis=0) == values[fields.index("size")]
        for fields in _MATRICES.values()
        if len(columns) > len(fields)
    }
    fields = max(agreement, key=lambda candidate: agreement[candidate].sum(), default=())
    if not fields or agreement[fields].mean() < 0.5:
        return []
    sizes = values[fields.index("size")]
    columns[fields.index("size")].refuse_rows(
        ~agreement[fields] | (sizes < 1),
        "is not the number of members listed in its row. Correct one or the other.",
    )
    members = np.array([numbers(column) for column in columns[len(fields) :]])
    for column, listed in zip(columns[len(fields) :], members, strict=True):
        bad = (listed > 0) & ((listed % 1 != 0) | (listed > limits.MAX_ROWS))
        column.refuse_rows(bad, "is not a row number. Members are counted from 1.")
    place, slot = np.nonzero(members.T > 0)
    cells = [Cells(pd.Series(each.astype(np.int64))) for each in (place, members[slot, place])]
    cells += [column.cells.take(place) for column in columns[: len(fields)]]
    long = dataclasses.replace(table, cells=cells.__getitem__, row_numbers=table.row_numbers[place])
    listings = []
    for disease in range(2 if "result 1" in fields else 1):
        headers = ["", "", *(field.removesuffix(f" {disease}") for field in fields)]
        own = dataclasses.replace(long, headers=headers, uncalculated={}, merged=frozenset())
        listings.append(Listing(own.column_at(0), own.column_at(1), is_matrix=True))
    return listings


def _match_members(listing: Listing, specimens: Table, layout: Layout) -> Ints:
    """For each row of the listing, its specimen among all rows of DATA."""
    ids, everyone = listing.ids, dataclasses.replace(specimens, chosen=None)
    found = np.full(len(listing.table), -1)
    if layout.id is not None:
        found = _look_up(ids.cells, everyone[layout.id], specimens.positions)[ids.codes]
    if not listing.is_matrix:
        ids.refuse_rows(
            found < 0,
            f"is not in column {quoted(layout.id)} of {specimens.name.rstrip(',')}. Add that row "
            "or correct the id. Ids are compared as text, so 007 is not 7.",
        )
        return found
    rows: Ints = ids.cells.values.to_numpy() - 1
    if (found >= 0).all():
        if (found != rows).any():
            warn(f"The matrix's members were read as {quoted(layout.id)}, not as rows.")
        return found
    if layout.id is not None:
        warn(f"The matrix's members were read as rows, not as {quoted(layout.id)}.")
    if len(beyond := np.flatnonzero(rows >= len(everyone))):
        raise listing.table.error(
            beyond[:1],
            f"member {ids.text(beyond[0])} is beyond the {len(everyone):,} rows of "
            f"{specimens.name}. Check that the two files belong together.",
        )
    return rows


def _look_up(wanted: Cells, ids: Column, preferred: Ints) -> Ints:
    """The row of each distinct wanted id: as written, or else in a spelling that one row has."""

    def rows_of(texts: Texts, known: Texts, rows: Ints) -> Ints:
        held = known.take(ids.codes[rows] % len(known))
        first = pc.index_in(texts, held).fill_null(-1).to_numpy()
        return np.asarray(np.append(rows, -1)[first])

    found = np.full(wanted.n_distinct, -1)
    for rows in (preferred, np.arange(len(ids.table))):
        exact = rows_of(wanted.texts, ids.cells.texts, rows)
        found = np.where(found < 0, exact, found)
        if (found[:-1] >= 0).all():
            break
        forward = rows_of(wanted.keys, ids.cells.keys, rows)
        backward = rows_of(wanted.keys, ids.cells.keys, rows[::-1])
        found = np.where((found < 0) & (forward == backward), forward, found)
    return found


def _stages(record: RecordedTests) -> Ints | None:
    if "stage" not in record.table:
        return None
    column = record.table["stage"]
    cells = column.cells
    numbered = matches(cells.keys, r"(?:stage ?)?\d{1,9}")
    if (numbered | cells.blank)[column.codes].all():
        digits = pc.if_else(numbered, pc.utf8_ltrim(cells.keys, "stage "), "-1")
        values = digits.cast(pa.int64()).to_numpy()[column.codes[record.place]]
        stages, differ = record.tests.shared(values)
        if differ.any():
            raise InputError(
                f"{record.describe(np.argmax(differ))} is in two stages. Give every test a "
                "name of its own, across all stages."
            )
        if (stages >= 0).all():
            return stages
    warn("Not every test has a numbered stage, so stages were taken from the pools.")
    return None
