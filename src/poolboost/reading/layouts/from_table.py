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
from poolboost.data.cells.table import Column, Table, frame_table
from poolboost.data.cells.values import Cells, Texts, matches
from poolboost.errors import Answer, InputError, Question
from poolboost.reading.formats.sources import open_table
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import (
    Batch,
    renumber,
    shared_result,
    shared_value,
    tally,
)
from poolboost.reading.layouts.results import (
    BLANK,
    NEGATIVE,
    POSITIVE,
    UNDECIDED_DASH,
    UNFINISHED,
    result_marks,
    unfinished_note,
    uses_plus,
)
from poolboost.reading.selection import conditions_on, selected_rows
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


@dataclass(frozen=True)
class Listing:
    """A table of tests, before its members are matched to individuals."""

    table: Table
    test: Ints
    """For each row of the table."""
    place: Ints
    """For each membership, its row of the table."""
    ids: Column | None = None
    """The members of a long table."""
    positions: Ints | None = None
    """The members of a matrix, counting from 1."""

    @property
    def n_diseases(self) -> int:
        return 2 if self.ids is None and _TWO_DISEASES[1] in self.table.headers else 1

    def name(self, place: int) -> str:
        if self.ids is None:
            return f"the test in {self.table.name_rows([place])} of {self.table.name}"
        return f"pool {self.table['test'].text(place)} of {self.table.name}"


def open_tests(layout: Layout) -> Listing:
    """Open the table of tests."""
    names = ["test", "id", "result", "Z", "Z1", "psz", "V1", layout.id, *layout.where]
    options = dataclasses.replace(layout, sheet=layout.tests_sheet)
    try:
        table = open_table(layout.tests, [*names, *layout.pathogen], options, "The frame of tests")
    except Question as question:
        if question.name != "sheet":
            raise
        answers = [
            Answer(each.meaning, {"tests_sheet": each.settings["sheet"]})
            if "sheet" in each.settings
            else each
            for each in question.answers
        ]
        raise Question(question.name, question.cause, answers) from None
    id_name = layout.id if layout.id is not None and "id" not in table else "id"
    if "test" not in table and id_name not in table and (matrix := _as_matrix(table)):
        return matrix
    return Listing(table, np.arange(0), np.arange(0), ids=table[id_name])


def tests_of(listing: Listing, layout: Layout, disease: int, notes: list[str]) -> Listing:
    """One pathogen's tests: its columns of a matrix, or the rows that meet the conditions."""
    table = listing.table
    if listing.ids is None:
        headers = [header.removesuffix(f" {disease}") for header in table.headers]
        return dataclasses.replace(listing, table=dataclasses.replace(table, headers=headers))
    if own := conditions_on(table, layout.where):
        selected, same = selected_rows(table, own, layout.pathogen, notes)
        alike = table.take(same)
        _refuse_cut_tests(alike["test"], alike[listing.ids.name], selected[same])
        table = table.take(selected)
    keys, ids = table["test"], table[listing.ids.name]
    test = renumber(keys.key_codes())[0]
    keys.refuse_rows(test < 0, "names no test. Write the test on every row: fill it down.")
    ids.refuse_rows(ids.key_codes() < 0, "names nobody. Write one member's id on each row.")
    return Listing(table, test, np.arange(len(table)), ids=ids)


def _refuse_cut_tests(keys: Column, ids: Column, selected: Bools) -> None:
    test, person = keys.key_codes(), ids.key_codes()
    member = test * (person.max() + 2) + person
    keys.refuse_rows(
        ~selected & np.isin(test, test[selected]) & ~np.isin(member, member[selected]),
        "is a test that `where=` would cut in two. Select on a column that its members share.",
    )


def _matrix_order(table: Table) -> list[int]:
    """The positions of a matrix's columns: by the package's own headers, or else as they stand."""
    headers = [fold(header) for header in table.headers]
    members = [index for index, header in enumerate(headers) if re.fullmatch(r"mem\d+", header)]
    named = [headers.index(header) for header in _MATRIX_HEADERS if header in headers]
    if members and "psz" in headers and len(named) in map(len, _MATRICES.values()):
        return [*named, *members]
    # R writes row names into a first column without a header.
    return list(range(int(not headers[0] and any(headers)), len(headers)))


def _as_matrix(table: Table) -> Listing | None:
    """Recognise the matrices of R packages by their column of pool sizes."""
    order = _matrix_order(table)
    columns = [table.column_at(index) for index in order]
    values = np.array([plain_numbers(column) for column in columns])
    agreement = {
        fields: (values[len(fields) :] > 0).sum(axis=0) == values[fields.index("size")]
        for fields in _MATRICES.values()
        if len(columns) > len(fields)
    }
    fields = max(agreement, key=lambda candidate: agreement[candidate].sum(), default=())
    if not fields or agreement[fields].mean() < 0.5:
        return None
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
    roles = dict(zip(order, fields, strict=False))
    headers = [roles.get(index, "") for index in range(len(table.headers))]
    named = dataclasses.replace(table, headers=headers)
    positions = members[slot, place].astype(np.int64)
    return Listing(named, np.arange(len(table)), place, positions=positions)


def individuals_of(tests: Listing, layout: Layout) -> Table:
    """With no DATA, the table of everyone whom the tests name, in the order of their ids."""
    if tests.ids is not None:
        ids = pd.Series(categories(tests.ids).categories)
    else:
        assert tests.positions is not None
        ids = pd.Series(np.arange(tests.positions.max()) + 1)
    name = f"{tests.table.name}, read without DATA,"
    return frame_table(name, [layout.id or "id"], lambda _: ids, ids.to_numpy(), layout)


def table_batch(
    tests: Listing, people: Table, selected: Bools, layout: Layout, notes: list[str]
) -> Batch:
    """The tests of the individuals in view. ``selected`` marks all rows that ``where`` keeps."""
    table, place = tests.table, tests.place
    count = int(tests.test.max()) + 1
    test = tests.test[place]
    column = table["result"]
    marks = result_marks(column, layout)
    dash = marks == UNDECIDED_DASH
    in_doubt = uses_plus(column) or not (marks == NEGATIVE).any()
    if in_doubt and layout.dash == "not-retested" and not layout.result_columns:
        column.refuse_rows(
            dash,
            "cannot mean not retested: a table of tests lists only tests that were done. Delete "
            "the rows of any others, and leave out `dash=`.",
        )
    unclear = in_doubt and not (layout.dash or uses_plus(column))
    if unclear and dash.any():
        answers = [
            Answer("It is a negative test", {"dash": "negative"}),
            Answer("It was not tested", {"not_tested": "-"}),
        ]
        cause = "may mean negative or not tested."
        column.doubt(dash, cause, answers, "Read it as blank").ask("dashes", layout)
    marks[dash] = NEGATIVE if in_doubt and not unclear else BLANK
    remedy = "Give every test a name of its own, or name the targets' column with `pathogen=`."
    outcome = shared_result(column, marks, tests.test, count, tests.name, remedy)
    notes += unfinished_note(column, marks, np.count_nonzero(outcome == UNFINISHED))
    if n_blank := np.count_nonzero(outcome == BLANK):
        notes.append(f"{counted(n_blank, 'test')} in {table.name} had no result: not tested.")

    source_row = _match_members(tests, people, selected, layout, notes)
    in_view = np.full(len(selected), -1)
    in_view[people.positions] = np.arange(len(people))
    row = in_view[source_row]
    done = (outcome >= NEGATIVE) & (tally(test, selected[source_row], count) > 0)
    for bad, problem in [
        (pd.Series(test * len(selected) + source_row).duplicated().to_numpy(), _TWICE),
        (done[test] & ~selected[source_row], _CUT),
        (done[test] & (row < 0), _EMPTY_ROW),
    ]:
        if bad.any():
            first = np.argmax(bad)
            who = _member(tests, int(first))
            raise table.error([place[first]], problem.format(tests.name(place[first]), who))

    kept = done[test]
    test, place = (np.cumsum(done) - 1)[test[kept]], place[kept]
    batch = Batch(
        name=column.name,
        table=table,
        test=test,
        row=row[kept],
        place=place,
        results=outcome[done] == POSITIVE,
        describe=lambda position: tests.name(place[np.argmax(test == position)]),
    )
    return dataclasses.replace(batch, stages=_stages(batch, notes))


_TWICE = "{} names {} twice. Remove one, or give a repeated test a name of its own."
_CUT = "`where=` would cut {} in two, leaving out {}. Select on a column that its members share."
_EMPTY_ROW = "{} includes {}, whose size is 0. Correct the size or the test."


def _member(tests: Listing, membership: int) -> str:
    if tests.ids is not None:
        return f"id {quoted(tests.ids.text(membership))}"
    assert tests.positions is not None
    return f"member {tests.positions[membership]}"


def _match_members(
    tests: Listing, people: Table, selected: Bools, layout: Layout, notes: list[str]
) -> Ints:
    """For each membership, its individual among all rows of DATA."""
    everyone = dataclasses.replace(people, chosen=None)
    if tests.ids is not None:
        assert layout.id is not None
        found = _look_up(tests.ids.cells, everyone[layout.id], people.positions)[tests.ids.codes]
        tests.ids.refuse_rows(
            found < 0,
            f"is not in column {quoted(layout.id)} of {people.name.rstrip(',')}. Add that row or "
            "correct the id. Ids are compared as text, so 007 is not 7.",
        )
        return found
    assert tests.positions is not None
    if layout.id is not None:
        members = Cells(pd.Series(tests.positions))
        found = _look_up(members, everyone[layout.id], people.positions)[members.codes]
        if (found >= 0).all():
            if (found != tests.positions - 1).any():
                notes.append(f"The matrix's members were read as {quoted(layout.id)}, not as rows.")
            return found
        notes.append(f"The matrix's members were read as rows, not as {quoted(layout.id)}.")
    if (beyond := tests.positions > len(selected)).any():
        raise tests.table.error(
            tests.place[beyond][:1],
            f"member {tests.positions[beyond][0]} is beyond the {len(selected):,} rows of "
            f"{people.name}. Check that the two files belong together.",
        )
    return tests.positions - 1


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


def _stages(batch: Batch, notes: list[str]) -> Ints | None:
    if "stage" not in batch.table:
        return None
    column = batch.table["stage"]
    cells = column.cells
    numbered = matches(cells.keys, r"(?:stage ?)?\d{1,9}")
    if (numbered | cells.blank)[column.codes].all():
        digits = pc.if_else(numbered, pc.utf8_ltrim(cells.keys, "stage "), "-1")
        values = digits.cast(pa.int64()).to_numpy()[column.codes[batch.place]]
        stages, differ = shared_value(batch.test, values, len(batch))
        if differ.any():
            raise InputError(
                f"{batch.describe(int(np.argmax(differ)))} is in two stages. Give every test a "
                "name of its own, across all stages."
            )
        if (stages >= 0).all():
            return stages
    notes.append("Not every test has a numbered stage, so stages were taken from the pools.")
    return None
