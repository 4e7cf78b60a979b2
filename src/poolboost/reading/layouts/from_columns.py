"""Tests written beside the specimens: pool keys with their results, and results of one row."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.dates import refuse_days_written_twice, shares_its_day
from poolboost.data.cells.kinds import key_columns
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import among
from poolboost.data.levels import label_key
from poolboost.reading.layout import Layout
from poolboost.reading.layouts import results
from poolboost.reading.layouts.recorded_tests import (
    Batch,
    composite_codes,
    first_rows,
    shared_result,
    shared_value,
    tally,
)
from poolboost.reading.layouts.results import BLANK, NEGATIVE, POSITIVE, UNFINISHED, Marks
from poolboost.text import counted, quoted, setting


@dataclass
class ResultColumn:
    """One stage or axis of testing. Without keys, each row is a test of its own."""

    keys: list[Column]
    column: Column
    marks: Marks
    test: Ints
    """For each row; -1 if it has no key, or only part of one."""
    count: int
    half_key: Bools
    outcome: Marks = field(init=False)
    """For each test. This and the following are set when the column is settled."""
    earlier: Sequence["ResultColumn"] = field(init=False)
    doubtful_dashes: Bools = field(init=False)

    @property
    def by_row(self) -> Marks:
        return np.append(self.outcome, np.int8(BLANK))[self.test]

    @property
    def key_names(self) -> str:
        return ",".join(key.name for key in self.keys)

    def name(self, row: int) -> str:
        if not self.keys:
            return f"the {quoted(self.column.name)} test in {self.column.table.name_rows([row])}"
        return f"pool {quoted(', '.join(key.text(row) for key in self.keys))} ({self.key_names})"

    def empty_key(self) -> Bools:
        """NA or a dash in the key says "no pool" on purpose; merging leaves cells empty."""
        parts = [among(key.cells.folded, [""])[key.codes] for key in self.keys]
        return np.asarray(np.any(parts, axis=0))

    def states_negatives(self, layout: Layout) -> bool:
        """Whether some cell says negative, other than by a Ct past the cut-off."""
        late = results.has_ct(self.column) if layout.ct_below else False
        return bool(((self.marks == NEGATIVE) & ~np.asarray(late)).any())

    def batch(self) -> Batch:
        done = self.outcome >= NEGATIVE
        rows = np.flatnonzero(np.append(done, False)[self.test])
        test = (np.cumsum(done) - 1)[self.test[rows]]
        return Batch(
            name=self.column.name,
            table=self.column.table,
            test=test,
            row=rows,
            place=rows,
            results=self.outcome[done] == POSITIVE,
            describe=lambda position: self.name(rows[np.argmax(test == position)]),
        )


def result_columns(table: Table, layout: Layout) -> list[ResultColumn]:
    """The result columns as written, pools first."""
    n_rows, alone = len(table), []
    for name in layout.result:
        marks = results.result_marks(table[name], layout, strict=False)
        no_key = np.zeros(n_rows, dtype=bool)
        alone.append(ResultColumn([], table[name], marks, np.arange(n_rows), n_rows, no_key))
    pools = []
    for pool in layout.pools:
        keys, column = key_columns(table, pool.keys), table[pool.result]
        marks = results.result_marks(column, layout, strict=False)
        test, count, half_key = composite_codes([key.key_codes() for key in keys])
        # Under a key that the user calls blank, such as "individual", a result is the row's own.
        single = keys[-1].cells.stated_blank[keys[-1].codes] & (test < 0)
        marks[single & np.any([each.marks != BLANK for each in alone], axis=0)] = BLANK
        half_key &= ~single
        single &= marks != BLANK
        test[single] = count + np.arange(single.sum())
        pools.append(ResultColumn(keys, column, marks, test, count + int(single.sum()), half_key))
    return [*pools, *alone]


def settled(
    written: Sequence[ResultColumn], layout: Layout, listed: Sequence[Batch], notes: list[str]
) -> list[ResultColumn]:
    """The columns with each test's outcome. They may follow up the tests ``listed`` elsewhere."""
    results.refuse_unknown_words([each.column for each in written], layout)
    if layout.cleared is not None and not layout.pools:
        notes.append("`cleared=` has no effect without `pools=`.")
    columns = [dataclasses.replace(each, marks=each.marks.copy()) for each in written]
    pools = [each for each in columns if each.keys]
    pools.sort(key=lambda each: -np.count_nonzero(each.test >= 0) / max(each.count, 1))
    in_order = [*pools, *columns[len(pools) :]]
    for position, each in enumerate(in_order):
        each.earlier = in_order[:position]
        _decide_dashes(each, listed, layout)
        _settle(each, notes)
        if layout.cleared == "inferred":
            _drop_inferred(each, notes)
    for each in in_order:
        if results.EMPTY_WORD in map(label_key, layout.negative):
            unsettled = unsettled_rows(each, columns)
            each.marks[unsettled] = each.outcome[each.test[unsettled]] = NEGATIVE
    in_pool, in_test = in_pool_and_in_test(columns)
    for each in pools:
        _refuse_half_keys(each, in_test)
        _refuse_split_days(each)
        notes += _notes_on_pools(each, in_pool)
    return columns


def in_pool_and_in_test(columns: Sequence[ResultColumn]) -> tuple[Bools, Bools]:
    """The rows that have a pool's key, and those that have a key or a result of their own."""
    in_pool = np.logical_or.reduce([each.test >= 0 for each in columns if each.keys])
    alone = [each.marks != BLANK for each in columns if not each.keys]
    return in_pool, in_pool | np.logical_or.reduce(alone)


def under_earlier(column: ResultColumn, earlier: Sequence[ResultColumn]) -> tuple[Bools, Bools]:
    """Rows whose test lies within an earlier negative test, and within an earlier positive one."""
    negative, positive = np.zeros((2, len(column.test)), dtype=bool)
    keyed = column.test >= 0
    for outer in earlier:
        within = keyed
        if column.keys:
            split = shared_value(column.test[keyed], outer.test[keyed] + 1, column.count)[1]
            within = ~np.append(split, True)[column.test]
        negative |= within & (outer.by_row == NEGATIVE)
        positive |= within & (outer.by_row == POSITIVE)
    return negative, positive


def unsettled_rows(column: ResultColumn, columns: Sequence[ResultColumn]) -> Bools:
    """Rows that are blank here, though no negative pool or result of their own explains it."""
    unsettled: Bools = (column.test >= 0) & (column.by_row == BLANK)
    for other in columns:
        unsettled &= other.by_row != NEGATIVE if other.keys else other.by_row == BLANK
    return unsettled


def _decide_dashes(each: ResultColumn, listed: Sequence[Batch], layout: Layout) -> None:
    marks, has_plus = each.marks, results.uses_plus(each.column)
    dash = marks == results.UNDECIDED_DASH
    marks[dash] = BLANK
    each.doubtful_dashes = np.zeros(len(marks), dtype=bool)
    if not dash.any() or (not has_plus and each.states_negatives(layout)):
        return
    dash &= each.test >= 0
    under_negative, under_positive = under_earlier(each, each.earlier)
    for batch in () if each.keys else listed:
        under_negative[batch.row[~batch.results[batch.test]]] = True
        under_positive[batch.row[batch.results[batch.test]]] = True
    if layout.dash is not None:
        marks[dash if layout.dash == "negative" else dash & ~under_negative] = NEGATIVE
    elif has_plus:
        # Where blanks already mark those not retested, a dash in a positive pool is a result.
        has_blanks = ((marks == BLANK) & ~dash & under_negative).any()
        each.doubtful_dashes = dash & under_negative & ~(under_positive & has_blanks)
        marks[dash] = NEGATIVE
    else:
        answered = np.append(tally(each.test, marks != BLANK, each.count) > 0, True)[each.test]
        expected = under_positive | (not (each.earlier or listed))
        each.doubtful_dashes = dash & ~under_negative & ~answered & expected


def _settle(each: ResultColumn, notes: list[str]) -> None:
    column, marks = each.column, each.marks
    if each.keys:
        column.refuse_rows(
            (marks >= NEGATIVE) & (each.test < 0),
            f"is a pool result, but the row's key ({each.key_names}) is blank or incomplete. Write "
            "the whole key on every row of a pool: unmerge any merged cells and fill down.",
        )
        wider = setting("pools", [(f"Date,{each.key_names}", column.name)])
        remedy = (
            f"If pool numbers restart each day or plate, use a composite key, as in {wider}. If "
            "each pool has rows for several targets, name that column with `pathogen=`. Otherwise "
            "correct the result."
        )
        each.outcome = shared_result(column, marks, each.test, each.count, each.name, remedy)
    else:
        _refuse_shared_cells(column, marks)
        each.outcome = marks
    notes += results.unfinished_note(column, marks, np.count_nonzero(each.outcome == UNFINISHED))


def _refuse_shared_cells(column: Column, marks: Marks) -> None:
    remedy = (
        "which `result=` would count once for each row. If those rows were tested together, name "
        "their key and this column in `pools=`."
    )
    if column.merged:
        raise column.error([], f"has cells merged across rows, {remedy}")
    if column.joined is not None:
        source = np.where(marks >= NEGATIVE, column.in_view(column.joined[1]), -1)
        column.refuse_rows(
            (source >= 0) & (np.bincount(source + 1)[source + 1] > 1),
            f"is joined to several rows of {column.table.name} with the same key, {remedy}",
        )


def _drop_inferred(each: ResultColumn, notes: list[str]) -> None:
    """Negative results that were only copied from a negative pool are no tests."""
    if not (pools := [outer for outer in each.earlier if outer.keys]):
        return
    inferred = under_earlier(each, pools)[0] & (each.by_row == NEGATIVE) & ~_on_lone_axis(pools)
    for other in each.earlier[len(pools) :]:
        inferred &= other.by_row != POSITIVE
    if len(tests := np.unique(each.test[inferred])):
        each.outcome = each.outcome.copy()
        each.outcome[tests] = BLANK
        notes.append(
            f"{counted(len(tests), 'negative result')} in {quoted(each.column.name)} counted as "
            "inferred from a negative pool, not as tests."
        )


def _on_lone_axis(pools: Sequence[ResultColumn]) -> Bools:
    """Rows in an array's positive line that crosses only negative ones, which are all retested."""
    lone = np.zeros(len(pools[0].test), dtype=bool)
    for line, other in permutations(pools, 2):
        both = (line.test >= 0) & (other.test >= 0)
        crosses = shared_value(other.test[both], line.test[both], other.count)[1]
        denied = np.append(crosses, False)[other.test] & (other.by_row == NEGATIVE)
        all_denied = tally(line.test, ~denied, line.count) == 0
        lone |= np.append(all_denied & (line.outcome == POSITIVE), False)[line.test]
    return lone


def _refuse_half_keys(each: ResultColumn, in_test: Bools) -> None:
    """A row tested in another way may have the day or plate and no pool; nothing else may."""
    if not each.half_key.any():
        return
    blanks = np.array([key.key_codes() < 0 for key in each.keys])
    stops_early = (np.logical_or.accumulate(blanks) == blanks).all(axis=0)
    bad = each.half_key & ~(stops_early & in_test)
    for key, blank in zip(each.keys, blanks, strict=True):
        key.refuse_rows(
            bad & blank,
            f"leaves half a pool key ({each.key_names}). Write the whole key on every row of a "
            "pool, and none of it for a row in no pool. Name the day or plate first in `pools=`.",
        )


def _refuse_split_days(each: ResultColumn) -> None:
    """A time in a key may be that of a run; if it leaves most rows alone, it is a specimen's."""
    mostly_alone = 2 * each.count > np.count_nonzero(each.test >= 0)
    for key in each.keys:
        plain, timed = shares_its_day(key)
        refuse_days_written_twice(key, plain | (timed & mostly_alone))


def _notes_on_pools(each: ResultColumn, in_pool: Bools) -> list[str]:
    """Notes reach reports, so they point to pools by their rows and never by their keys."""
    keyed, name = each.test >= 0, quoted(each.column.name)
    n_rows, written = (tally(each.test, rows, each.count) for rows in (keyed, each.marks != BLANK))
    untested = each.outcome == BLANK
    if untested.any():
        untested &= tally(each.test, ~under_earlier(each, each.earlier)[0], each.count) > 0
    before_empty = n_rows == 1
    if before_empty.any():
        empty = each.empty_key()
        before_empty &= tally(each.test, np.append((empty & ~in_pool)[1:], False), each.count) > 0
    remarks = [
        (untested, f"had no {name}: not tested."),
        (
            (written > 1) & (written < n_rows),
            f"had {name} on several rows but not on all. If pool numbers restart each day or "
            "plate, use a composite key.",
        ),
        (
            before_empty,
            f"had one row, just before rows with no key in {each.key_names}. If those rows were "
            "in the pool, fill the key down.",
        ),
    ]
    return [
        f"{counted(pools.sum(), 'pool')} "
        f"({each.column.table.name_rows(first_rows(each.test, each.count)[pools])}) {remark}"
        for pools, remark in remarks
        if pools.any()
    ]
