"""Tests written beside the individuals: pool keys with their results, and results of one row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.dates import refuse_days_written_twice, shares_its_day
from poolboost.data.cells.kinds import key_columns
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import among
from poolboost.data.levels import label_key
from poolboost.errors import InputError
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
    Marks,
    result_marks,
    unfinished_note,
    uses_plus,
)
from poolboost.text import counted, quoted

_FILLED_IN_FROM = 20
_ONLY_POSITIVES_FROM = 10


@dataclass
class Stage:
    """One result column. Without keys, each row is a test of its own."""

    keys: Sequence[Column]
    column: Column
    marks: Marks
    test: Ints = field(init=False)
    """For each row; -1 if it has no key, or only part of one."""
    count: int = field(init=False)
    half_key: Bools = field(init=False)
    outcome: Marks = field(init=False)
    """For each test, once settled."""

    def __post_init__(self) -> None:
        n_rows = len(self.marks)
        self.test, self.count, self.half_key = np.arange(n_rows), n_rows, np.zeros(n_rows, bool)
        if not self.keys:
            return
        first, *others = (key.key_codes() for key in self.keys)
        combined, some = first, first >= 0
        for codes in others:
            whole = (combined >= 0) & (codes >= 0)
            pairs = pd.factorize(combined * (codes.max(initial=0) + 1) + codes)[0]
            combined, some = np.where(whole, pairs, -1), some | (codes >= 0)
        self.test, self.count = renumber(combined)
        self.half_key = some & (combined < 0)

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


def read_stages(table: Table, layout: Layout, *, strict: bool = True) -> list[Stage]:
    """The result columns as written, pools first."""
    named = [(pool.keys, pool.result) for pool in layout.pools]
    return [
        Stage(
            key_columns(table, keys),
            table[result],
            result_marks(table[result], layout, strict=strict),
        )
        for keys, result in [*named, *(((), result) for result in layout.result)]
    ]


def column_batches(
    table: Table, layout: Layout, listed: Sequence[Batch], notes: list[str]
) -> list[Batch]:
    """The tests of ``--pool`` and ``--result``, which may follow up those ``listed`` elsewhere."""
    stages = read_stages(table, layout)
    pools = [stage for stage in stages if stage.keys]
    pools.sort(key=lambda stage: -np.count_nonzero(stage.test >= 0) / max(stage.count, 1))
    settled: list[Stage] = []
    for stage in [*pools, *stages[len(pools) :]]:
        _decide_dashes(stage, settled, listed, layout)
        _settle(stage, notes)
        _decide_cleared(stage, settled, layout, notes)
        _note_pools_without_results(stage, settled, notes)
        settled.append(stage)
    if pools:
        in_pool, in_test = _in_pool_and_in_test(stages)
        for stage in pools:
            _refuse_half_keys(stage, in_test)
            _refuse_split_days(stage)
            _check_pools_of_one(stage, in_pool, in_test, notes)
    _note_unrelated_results(stages, notes)
    if not listed:
        _refuse_unwritten_negatives(settled)
    return [_batch(stage) for stage in stages]


def refuse_keys_written_once(stages: Sequence[Stage], selected: Bools) -> None:
    """Look for merged keys before ``--where`` drops the empty rows that give them away."""
    in_pool, in_test = _in_pool_and_in_test(stages)
    for stage in stages:
        if stage.keys:
            _check_pools_of_one(stage, in_pool, in_test, [], selected)


def _in_pool_and_in_test(stages: Sequence[Stage]) -> tuple[Bools, Bools]:
    in_pool = np.logical_or.reduce([stage.test >= 0 for stage in stages if stage.keys])
    alone = [stage.marks != BLANK for stage in stages if not stage.keys]
    return in_pool, np.logical_or.reduce([in_pool, *alone])


def _under_negative(stage: Stage, earlier: Sequence[Stage]) -> tuple[Bools, Bools]:
    """Rows whose test lies within an earlier negative test, and within an earlier positive one."""
    negative, positive = np.zeros((2, len(stage.test)), dtype=bool)
    keyed = stage.test >= 0
    for outer in earlier:
        within = keyed
        if stage.keys:
            split = shared_value(stage.test[keyed], outer.test[keyed] + 1, stage.count)[1]
            within = ~np.append(split, True)[stage.test]
        negative |= within & (outer.by_row == NEGATIVE)
        positive |= within & (outer.by_row == POSITIVE)
    return negative, positive


def _decide_dashes(
    stage: Stage, earlier: Sequence[Stage], listed: Sequence[Batch], layout: Layout
) -> None:
    marks, column = stage.marks, stage.column
    dash = marks == UNDECIDED_DASH
    if not dash.any():
        return
    marks[dash] = BLANK
    if not uses_plus(column) and (marks == NEGATIVE).any():
        return
    dash &= stage.test >= 0
    under_negative, under_positive = _under_negative(stage, earlier)
    for batch in () if stage.keys else listed:
        under_negative[batch.row[~batch.results[batch.test]]] = True
        under_positive[batch.row[batch.results[batch.test]]] = True
    if layout.dash == "negative":
        marks[dash] = NEGATIVE
    elif layout.dash == "not-retested":
        marks[dash & ~under_negative] = NEGATIVE
    elif uses_plus(column):
        # Where blanks already mark those not retested, a dash in a positive pool is a result.
        has_blanks = ((marks == BLANK) & ~dash & under_negative).any()
        column.refuse_rows(
            dash & under_negative & ~(under_positive & has_blanks),
            "follows a negative test, so it may mean negative or not retested. Say which: "
            "--dash negative, or --dash not-retested.",
        )
        marks[dash] = NEGATIVE
    else:
        answered = np.append(tally(stage.test, marks != BLANK, stage.count) > 0, True)[stage.test]
        column.refuse_rows(
            dash & ~under_negative & ~answered & (under_positive | (not (earlier or listed))),
            "may mean negative, as the column has no other negative, or not tested. Say which: "
            "--dash negative, or --not-tested -",
        )


def _settle(stage: Stage, notes: list[str]) -> None:
    column, marks = stage.column, stage.marks
    if not stage.keys:
        if column.merged:
            raise InputError(
                f"{column.table.name}: column {quoted(column.name)} has cells merged across rows, "
                "which --result would count once for each row. If those rows were tested "
                "together, use --pool KEY RESULT."
            )
        stage.outcome = marks
        notes += unfinished_note(column, marks, np.count_nonzero(marks == UNFINISHED))
        return
    column.refuse_rows(
        (marks >= NEGATIVE) & (stage.test < 0),
        f"is a pool result, but the row's key ({stage.key_names}) is blank or incomplete. Write "
        "the whole key on every row of a pool: unmerge any merged cells and fill down.",
    )
    stage.outcome = shared_result(
        column,
        marks,
        stage.test,
        stage.count,
        stage.name,
        "If pool numbers restart each day or plate, use a composite key, as in "
        f"--pool Date,{stage.key_names} {column.name}. If each pool has rows for several "
        "targets, choose one with --where. Otherwise correct the result.",
    )
    notes += unfinished_note(column, marks, np.count_nonzero(stage.outcome == UNFINISHED))
    written = tally(stage.test, marks != BLANK, stage.count)
    patchy = (written > 1) & (written < tally(stage.test, stage.test >= 0, stage.count))
    if patchy.any():
        notes.append(
            f"In {counted(patchy.sum(), 'pool')}, {quoted(column.name)} is written on several "
            "rows but not on all. If pool numbers restart each day or plate, use a composite key."
        )


def _decide_cleared(
    stage: Stage, earlier: Sequence[Stage], layout: Layout, notes: list[str]
) -> None:
    """Exports often report each member of a negative pool as negative, though none was tested."""
    pools = [outer for outer in earlier if outer.keys]
    if not pools or layout.cleared == "tested":
        return
    negative, positive = _under_negative(stage, pools)
    said = stage.by_row
    if layout.cleared == "inferred":
        inferred = negative & (said == NEGATIVE) & ~_on_lone_axis(pools)
        for other in earlier[len(pools) :]:
            inferred &= other.by_row != POSITIVE
        if len(tests := np.unique(stage.test[inferred])):
            stage.outcome[tests] = BLANK
            notes.append(
                f"{counted(len(tests), 'negative result')} in {quoted(stage.column.name)} "
                "counted as inferred from a negative pool, not as tests."
            )
        return
    # Under a perfect assay such results add nothing, tested or not.
    perfect = {label_key(layout.sensitivity), label_key(layout.specificity)} == {"1"}
    cleared = said[negative & ~positive]
    n_negative, n_positive = (int(np.sum(cleared == mark)) for mark in (NEGATIVE, POSITIVE))
    if not perfect and n_negative >= max(_FILLED_IN_FROM, len(cleared) / 2, 1000 * n_positive):
        stage.column.refuse_rows(
            negative & ~positive & (said == NEGATIVE),
            "is in a negative pool, so it may be a test or only the pool's result copied down. "
            "Say which: --cleared tested, or --cleared inferred.",
        )


def _on_lone_axis(pools: Sequence[Stage]) -> Bools:
    """Rows in an array's positive line that crosses only negative ones, which are all retested."""
    lone = np.zeros(len(pools[0].test), dtype=bool)
    for line, other in permutations(pools, 2):
        both = (line.test >= 0) & (other.test >= 0)
        crosses = shared_value(other.test[both], line.test[both], other.count)[1]
        denied = np.append(crosses, False)[other.test] & (other.by_row == NEGATIVE)
        all_denied = tally(line.test, ~denied, line.count) == 0
        lone |= np.append(all_denied & (line.outcome == POSITIVE), False)[line.test]
    return lone


def _refuse_unwritten_negatives(stages: Sequence[Stage]) -> None:
    """A sheet that marks only its positives would otherwise show every test as positive."""
    for position, stage in enumerate(stages):
        if (stage.outcome == NEGATIVE).any() or not (stage.outcome == POSITIVE).any():
            continue
        unsettled = (stage.test >= 0) & (stage.by_row == BLANK)
        for other in stages:
            unsettled &= other.by_row != NEGATIVE if other.keys else other.by_row == BLANK
        followed_up = _under_negative(stage, stages[:position])[1]
        positive = stage.by_row == POSITIVE
        if np.count_nonzero(positive & followed_up) < _ONLY_POSITIVES_FROM:
            unsettled &= ~followed_up
        if unsettled.sum() >= max(_ONLY_POSITIVES_FROM, int(positive.sum())):
            stage.column.refuse_rows(
                unsettled,
                "may mean negative, as the column holds only positives. Write 'negative' in such "
                "cells, or 'not tested'.",
            )


def _note_unrelated_results(stages: Sequence[Stage], notes: list[str]) -> None:
    """A column for each virus looks like a test and its repeat, except that they seldom agree."""
    for one, other in combinations([stage for stage in stages if not stage.keys], 2):
        done = (one.outcome >= NEGATIVE) & (other.outcome >= NEGATIVE)
        neither, just_one, both = np.bincount((one.outcome + other.outcome)[done], minlength=3)
        if neither > just_one >= max(_ONLY_POSITIVES_FROM, 3 * int(both)):
            notes.append(
                f"{quoted(one.column.name)} and {quoted(other.column.name)} count as tests for one "
                f"infection, yet agree on only {both:,} of {both + just_one:,} positives. If they "
                "are different targets, give one --result at a time."
            )


def _note_pools_without_results(stage: Stage, earlier: Sequence[Stage], notes: list[str]) -> None:
    if not stage.keys or not (stage.outcome == BLANK).any():
        return
    missing = (stage.test >= 0) & (stage.by_row == BLANK) & ~_under_negative(stage, earlier)[0]
    if missing.any():
        notes.append(
            f"{counted(len(np.unique(stage.test[missing])), 'pool')} had no "
            f"{quoted(stage.column.name)}, such as {stage.name(int(np.argmax(missing)))}: "
            "not tested."
        )


def _refuse_half_keys(stage: Stage, in_test: Bools) -> None:
    """A row tested in another way may have the day or plate and no pool; nothing else may."""
    if not stage.half_key.any():
        return
    blanks = np.array([key.key_codes() < 0 for key in stage.keys])
    stops_early = (np.logical_or.accumulate(blanks) == blanks).all(axis=0)
    bad = stage.half_key & ~(stops_early & in_test)
    for key, blank in zip(stage.keys, blanks, strict=True):
        key.refuse_rows(
            bad & blank,
            f"leaves half a pool key ({stage.key_names}). Write the whole key on every row of a "
            "pool, and none of it for a row in no pool. Name the day or plate first in --pool.",
        )


def _refuse_split_days(stage: Stage) -> None:
    """A time in a key may be that of a run; if it leaves most rows alone, it is a specimen's."""
    mostly_alone = 2 * stage.count > np.count_nonzero(stage.test >= 0)
    for key in stage.keys:
        plain, timed = shares_its_day(key)
        refuse_days_written_twice(key, plain | (timed & mostly_alone))


def _check_pools_of_one(
    stage: Stage, in_pool: Bools, in_test: Bools, notes: list[str], selected: Bools | bool = True
) -> None:
    """A key written once for a block of rows looks like a pool of one, then rows in no pool."""
    keyed = stage.test >= 0
    single = np.append(tally(stage.test, keyed, stage.count) == 1, False)[stage.test]
    heads = np.flatnonzero((single & selected)[:-1] & ~keyed[1:])
    if not len(heads):
        return
    # NA or a dash in the key says "no pool" on purpose; merging leaves cells empty.
    empty = np.logical_or.reduce([among(key.cells.folded, [""])[key.codes] for key in stage.keys])
    suspect = empty[heads + 1] & ~in_pool[heads + 1]
    if single[keyed].all():
        refused = heads if len(heads) > 1 else heads[empty[heads + 1]]
    else:
        refused = heads[suspect & ~in_test[heads + 1]]
    if len(refused):
        raise stage.keys[-1].error(
            refused[:1],
            f"{stage.name(refused[0])} is written on one row, and the next row has no key, as "
            "happens with merged cells. Fill the key down every row of its pool. If it really is "
            "a pool of one, write NA as the next row's key, or give such tests with --result.",
        )
    if suspect.any():
        notes.append(
            f"{counted(suspect.sum(), 'pool')} of one row in {stage.key_names} "
            f"({stage.column.table.name_rows(heads[suspect])}) came just before rows with no key. "
            "If those rows were in the pool, fill the key down."
        )


def _batch(stage: Stage) -> Batch:
    done = stage.outcome >= NEGATIVE
    rows = np.flatnonzero(np.append(done, False)[stage.test])
    test = (np.cumsum(done) - 1)[stage.test[rows]]
    return Batch(
        name=stage.column.name,
        table=stage.column.table,
        test=test,
        row=rows,
        place=rows,
        results=stage.outcome[done] == POSITIVE,
        describe=lambda position: stage.name(rows[np.argmax(test == position)]),
    )
