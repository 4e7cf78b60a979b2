"""Tests written beside the specimens: pool keys with their results, and results of one row."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.dates import refuse_days_written_twice
from poolboost.data.cells.kinds import key_columns
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import among
from poolboost.data.codes import Codes
from poolboost.data.disclosure.counts import common_values
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import results
from poolboost.reading.layouts.recorded_tests import RecordedTests
from poolboost.reading.layouts.results import BLANK, CONFLICT, NEGATIVE, POSITIVE, UNFINISHED, Marks
from poolboost.text import counted, quoted, setting


@dataclass(eq=False)
class ResultColumn:
    """One stage or axis of testing. Without keys, each row is a test of its own."""

    column: Column
    marks: Marks
    tests: Codes
    """A row with no key, or only part of one, is in none."""
    keys: Sequence[Column] = ()
    earlier: Sequence["ResultColumn"] = ()
    """The columns that it may follow up."""
    listed: Sequence[RecordedTests] = ()
    """The tests in a table of their own, which results of one row may follow up too."""
    outcome: Marks = field(init=False)
    """For each test. This and the following are set by `settle`."""
    doubtful_dashes: Bools = field(init=False)

    @property
    def by_row(self) -> Marks:
        return self.tests.spread(self.outcome, BLANK)

    @property
    def key_names(self) -> str:
        return ",".join(key.name for key in self.keys)

    @property
    def remedy(self) -> str:
        """For a test with two results."""
        wider = setting("pools", [(f"Date,{self.key_names}", self.column.name)])
        return (
            f"If pool numbers restart each day or plate, name both columns, as in {wider}. If "
            "each pool has rows for several targets, name that column with `pathogen=`. Otherwise "
            "correct the result."
        )

    def name(self, row: int) -> str:
        if not self.keys:
            return f"the {quoted(self.column.name)} test in {self.column.table.name_rows([row])}"
        return f"pool {quoted(', '.join(key.text(row) for key in self.keys))} ({self.key_names})"

    def before_empty_key(self) -> Bools:
        """Rows above an empty key, as merging leaves. NA or a dash says "no pool" on purpose."""
        parts = [among(key.cells.folded, [""])[key.codes] for key in self.keys]
        return np.append(np.any(parts, axis=0)[1:], False)

    def states_negatives(self, layout: Layout) -> bool:
        """Whether some cell says negative, other than by a Ct past the cut-off."""
        late = results.has_ct(self.column) if layout.ct_below else np.False_
        return bool(((self.marks == NEGATIVE) & ~late).any())

    def within(self, outer: "ResultColumn") -> Bools:
        """Rows whose test no test of ``outer`` cuts, as an array's rows cut its columns."""
        if not self.keys:
            return self.tests.grouped
        return self.tests.spread(~self.tests.shared(outer.tests.of_row + 1)[1])

    def under_earlier(self, *, only_pools: bool = False) -> tuple[Bools, Bools]:
        """Rows whose test lies within an earlier negative test, and within a positive one."""
        negative, positive = np.zeros((2, len(self.marks)), dtype=bool)
        for outer in (outer for outer in self.earlier if outer.keys or not only_pools):
            within, said = self.within(outer), outer.by_row
            negative |= within & (said == NEGATIVE)
            positive |= within & (said == POSITIVE)
        for record in () if self.keys else self.listed:
            counts = record.tests.sizes >= (2 if only_pools else 1)
            negative[record.members_of(counts & ~record.results)] = True
            positive[record.members_of(counts & record.results)] = True
        return negative, positive

    def unexplained_blanks(self, columns: Sequence["ResultColumn"]) -> Bools:
        """Blank rows with no result of their own, and in no negative or pending larger pool."""
        blanks: Bools = self.tests.grouped & (self.by_row == BLANK)
        for other in columns:
            if other.keys:
                awaited = other.tests.grouped_with(results.is_pending(other.column))
                blanks &= ~(self.within(other) & (awaited | (other.by_row == NEGATIVE)))
            else:
                blanks &= other.by_row == BLANK
        for record in self.listed:
            blanks[record.members_of(~record.results | (record.tests.sizes == 1))] = False
        return blanks

    def fill_blanks(self, layout: Layout, columns: Sequence["ResultColumn"]) -> None:
        """Make the unexplained blanks negative, if the user says that they are."""
        if results.blanks_are_negative(layout):
            blanks = self.unexplained_blanks(columns)
            # Members of an array's unmatched positive line are retested, though in negative lines.
            if not self.keys and len(self.earlier) > 1 and all(each.keys for each in self.earlier):
                retested = _in_unmatched_lines(
                    [each.record() for each in self.earlier], len(blanks)
                )
                blanks[retested] |= self.marks[retested] == BLANK
            tests = self.tests.any(blanks)
            self.marks[self.tests.spread(tests)] = self.outcome[tests] = NEGATIVE

    def settle(self, layout: Layout) -> None:
        """Give each test one outcome."""
        self._decide_dashes(layout)
        if self.keys:
            self.outcome = self._outcome_of_pools()
        else:
            self.outcome = self.marks
        self._refuse_shared_cells()

    def refuse_conflicts(self) -> None:
        column, marks = self.column, self.marks
        if (conflict := self.outcome == CONFLICT).any():
            rows = np.flatnonzero((self.tests.of_row == np.argmax(conflict)) & (marks != BLANK))
            one, other = rows[0], rows[marks[rows] != marks[rows[0]]][0]
            more = f" (as do {conflict.sum() - 1:,} more)" if conflict.sum() > 1 else ""
            raise column.error(
                [one, other],
                f"{self.name(one)} has two results, {quoted(column.text(one))} and "
                f"{quoted(column.text(other))}{more}. {self.remedy}",
            )

    def note_unfinished(self) -> None:
        if n_tests := np.count_nonzero(self.outcome == UNFINISHED):
            spellings = self.column.value_codes()[self.marks == UNFINISHED]
            codes, counts = np.unique(spellings[spellings >= 0], return_counts=True)
            words = common_values(self.column.cells.texts.take(codes).to_pylist(), counts)
            tests = counted(n_tests, "test")
            warn(f"{tests} in {quoted(self.column.name)} counted as not tested{words}.")

    def _decide_dashes(self, layout: Layout) -> None:
        has_plus, dash = results.uses_plus(self.column), self.marks == results.UNDECIDED_DASH
        self.marks = marks = np.where(dash, np.int8(BLANK), self.marks)
        self.doubtful_dashes = np.zeros(len(marks), dtype=bool)
        if not dash.any() or (not has_plus and self.states_negatives(layout)):
            return
        dash &= self.tests.grouped
        under_negative, under_positive = self.under_earlier()
        if layout.dash is not None:
            marks[dash if layout.dash == "negative" else dash & ~under_negative] = NEGATIVE
            if layout.dash != "negative" and not has_plus and (marks == POSITIVE).any():
                # Beside a word for positive, a dash may mean "not retested" wherever it stands.
                self.doubtful_dashes = dash & under_positive & ~under_negative
        elif has_plus:
            # Where blanks already mark those not retested, a dash in a positive pool is a result.
            has_blanks = ((marks == BLANK) & ~dash & under_negative).any()
            self.doubtful_dashes = dash & under_negative & ~(under_positive & has_blanks)
            marks[dash] = NEGATIVE
        else:
            answered = self.tests.grouped_with(marks != BLANK)
            expected = under_positive | (not (self.earlier or self.listed))
            self.doubtful_dashes = dash & ~under_negative & ~answered & expected

    def _refuse_shared_cells(self) -> None:
        """One cell is the result of one test."""
        column = self.column
        remedy = (
            "which `result=` would count once for each row. If those rows were tested together, "
            "name their key and this column in `pools=`."
        )
        if self.keys:
            remedy = (
                f"but they are different pools ({self.key_names}). Give `join=` the pool's whole "
                "ID as its key, or keep the one day or plate with `where=`."
            )
        elif column.merged:
            raise column.error([], f"has cells merged across rows, {remedy}")
        for _, source in column.joined:
            cells = Codes.of(np.where(self.marks >= NEGATIVE, column.in_view(source), -1))
            column.refuse_rows(
                cells.spread(cells.shared(self.tests.of_row)[1]),
                f"is joined to several rows of {column.table.name} with the same key, {remedy}",
            )

    def _outcome_of_pools(self) -> Marks:
        """A pool's one result may be written on any of its rows."""
        marks = self.marks
        self.column.refuse_rows(
            (marks >= NEGATIVE) & ~self.tests.grouped,
            f"is a pool result, but the row names no such pool: its pool ID ({self.key_names}) is "
            "blank or incomplete. Write the whole ID on every row of a pool: unmerge any merged "
            "cells and fill down.",
        )
        # Shifted, because `shared` takes every negative number for a blank.
        shared, conflict = self.tests.shared(np.where(marks == BLANK, -1, marks - UNFINISHED))
        outcome = np.where(shared < 0, BLANK, shared + UNFINISHED).astype(np.int8)
        outcome[conflict] = CONFLICT
        return outcome

    def record(self, wanted: Bools | bool = True, specimens: Ints | None = None) -> RecordedTests:
        """The wanted tests that were done. ``specimens`` are the rows' own, unless given."""
        done = wanted & (self.outcome >= NEGATIVE)
        place = np.flatnonzero(self.tests.spread(done))
        tests = Codes((np.cumsum(done) - 1)[self.tests.of_row[place]], int(done.sum()))
        rows, positive = place if specimens is None else specimens[place], self.outcome == POSITIVE
        column = self.column
        return RecordedTests(
            column.name, column.table, tests, rows, place, positive[done], self.name
        )


def result_columns(table: Table, layout: Layout) -> list[ResultColumn]:
    """The result columns as written, pools first."""
    cells = [table[name].cells for name in layout.result_columns]
    for position, name in enumerate(layout.result_columns):
        if cells[position] in cells[:position]:
            raise InputError(
                f"{quoted(name)} is named as a result twice, which would count its tests twice. "
                "Name each result column once.",
                columns=[name],
            )
    each_row = Codes(np.arange(len(table)), len(table))
    own = [table[name] for name in layout.result]
    alone = [ResultColumn(one, results.written_marks(one, layout), each_row) for one in own]
    pools = []
    for pool in layout.pools:
        keys, column = key_columns(table, pool.keys), table[pool.result]
        marks = results.written_marks(column, layout)
        tests = Codes.of(*(key.key_codes() for key in keys))
        # Under a key that the user calls blank, such as "individual", a result is the row's own.
        if (single := _said_to_be_alone(keys) & ~tests.grouped).any():
            marks[single & np.any([each.marks != BLANK for each in alone], axis=0)] = BLANK
            single &= marks != BLANK
            codes = np.where(single, tests.count + np.cumsum(single) - 1, tests.of_row)
            tests = Codes(codes, tests.count + int(single.sum()))
        pools.append(ResultColumn(column, marks, tests, keys))
    return [*pools, *alone]


def _said_to_be_alone(keys: Sequence[Column]) -> Bools:
    return keys[-1].cells.stated_blank[keys[-1].codes]


def settled(
    written: Sequence[ResultColumn], layout: Layout, listed: Sequence[RecordedTests]
) -> list[ResultColumn]:
    """Copies of the columns with each test's outcome, which are settled largest pools first."""
    results.refuse_unknown_words([each.column for each in written], layout)
    if layout.cleared is not None and not (layout.pools or (written and listed)):
        warn("`cleared=` has no effect without `pools=`.")
    columns = [dataclasses.replace(each, listed=listed) for each in written]
    pools = [each for each in columns if each.keys]
    pools.sort(key=lambda each: -each.tests.grouped.sum() / max(each.tests.count, 1))
    in_order = [*pools, *columns[len(pools) :]]
    for position, each in enumerate(in_order):
        each.earlier = in_order[:position]
        each.settle(layout)
        if layout.cleared == "inferred":
            _drop_inferred(each)
    for each in in_order:
        each.fill_blanks(layout, columns)
    for each in pools:
        # A time in a key may be that of a run; if it leaves most rows alone, it is a specimen's.
        mostly_alone = bool(2 * each.tests.count > each.tests.grouped.sum())
        for key in each.keys:
            refuse_days_written_twice(key, True, by_time=mostly_alone)
    return columns


def check_finished(columns: Sequence[ResultColumn]) -> None:
    """The errors and notes for data to be analysed, which a sheet still on the bench is spared."""
    for each in columns:
        each.refuse_conflicts()
        each.note_unfinished()
    in_pool, in_test = in_pool_and_in_test(columns)
    for each in (each for each in columns if each.keys):
        refuse_incomplete_ids(each, in_test)
        _note_odd_pools(each, in_pool)


def in_pool_and_in_test(columns: Sequence[ResultColumn]) -> tuple[Bools, Bools]:
    """The rows that have a pool's key, and those that have a key or a result of their own."""
    in_pool = np.logical_or.reduce([each.tests.grouped for each in columns if each.keys])
    alone = [each.marks != BLANK for each in columns if not each.keys]
    return in_pool, in_pool | np.logical_or.reduce(alone)


def _drop_inferred(each: ResultColumn) -> None:
    """Negative results that were only copied from a negative pool are no tests."""
    inferred = each.under_earlier(only_pools=True)[0] & (each.by_row == NEGATIVE)
    if not inferred.any():
        return
    for other in (other for other in each.earlier if not other.keys):
        inferred &= other.by_row != POSITIVE
    pools = [*(other.record() for other in each.earlier if other.keys), *each.listed]
    inferred[_in_unmatched_lines(pools, len(inferred))] = False
    if (tests := each.tests.any(inferred)).any():
        each.outcome = np.where(tests, np.int8(BLANK), each.outcome)
        warn(
            f"{counted(tests.sum(), 'negative result')} in {quoted(each.column.name)} counted as "
            "inferred from a negative pool, not as tests."
        )


def _in_unmatched_lines(records: Sequence[RecordedTests], n_rows: int) -> Ints:
    """Rows in an array's positive line that crosses only negative ones, which are all retested."""
    cells = [(np.ones(len(one.row)), (one.tests.of_row, one.row)) for one in records]
    shapes = [(len(one), n_rows) for one in records]
    holds = sparse.vstack(list(map(sparse.csr_array, cells, shapes)), format="csr")
    positive = np.concatenate([one.results for one in records])
    lines, others = holds[positive], holds[~positive]
    crosses = lines @ others.T
    crosses.data = crosses.data < np.diff(others.indptr)[crosses.indices]  # Not wholly inside.
    denied = lines.multiply(crosses @ others) > 0
    return np.asarray(lines[denied.sum(axis=1) == np.diff(lines.indptr)].indices)


def refuse_incomplete_ids(each: ResultColumn, in_test: Bools | bool) -> None:
    """A row tested in another way may have the day or plate and no pool; nothing else may."""
    if len(each.keys) == 1 or each.tests.grouped.all():
        return
    blanks = np.array([key.key_codes() < 0 for key in each.keys])
    stops_early = (np.logical_or.accumulate(blanks) == blanks).all(axis=0)
    bad = ~blanks.all(axis=0) & ~_said_to_be_alone(each.keys) & ~(stops_early & in_test)
    for key, blank in zip(each.keys, blanks, strict=True):
        key.refuse_rows(
            bad & blank,
            f"leaves a pool ID ({each.key_names}) incomplete. Write all of it on every row "
            "of a pool, and none for a row in no pool. Name the day or plate first in `pools=`.",
        )


def _note_odd_pools(each: ResultColumn, in_pool: Bools) -> None:
    """Notes reach reports, so they point to pools by their rows and never by their keys."""
    tests, name = each.tests, quoted(each.column.name)

    def note(pools: Bools, remark: str) -> None:
        if pools.any():
            rows = each.column.table.name_rows(tests.first_rows[pools])
            warn(f"{counted(pools.sum(), 'pool')} ({rows}) {remark}")

    if (untested := each.outcome == BLANK).any():
        note(untested & tests.any(~each.under_earlier()[0]), f"had no {name}: not tested.")
    written = tests.tally(each.marks != BLANK)
    note(
        (written > 1) & (written < tests.sizes),
        f"had {name} on several rows but not on all. If pool numbers restart each day or plate, "
        "name both columns in `pools=`.",
    )
    if (single := tests.sizes == 1).any():
        note(
            single & tests.any(each.before_empty_key() & ~np.roll(in_pool, -1)),
            f"had one row, just before rows with no pool ID in {each.key_names}. If those rows "
            "were in the pool, fill its ID down.",
        )
