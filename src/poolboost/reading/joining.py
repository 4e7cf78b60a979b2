"""Adding a second table's columns to the rows with the same key."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.dates import dates
from poolboost.data.cells.kinds import find, has_column, header_names, typed
from poolboost.data.cells.options import TableOptions, split_commas
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import Cells, among
from poolboost.data.codes import Codes
from poolboost.data.levels import DASH
from poolboost.feedback import warn
from poolboost.reading.formats.sources import open_table
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.results import (
    NEGATIVE,
    blanks_are_negative,
    is_pending,
    written_marks,
)
from poolboost.reading.selection import conditions_on, is_range, rows_meeting
from poolboost.text import counted, fold, quoted

_LONGEST_DAYS_TO_RUN = 14


@dataclass(frozen=True)
class SecondTable:
    """A table to be joined, and for each column of the key, its name in DATA and here."""

    table: Table
    keys: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Match:
    """How a second table lined up with DATA."""

    key: Column
    second_key: Column
    columns: Sequence[str]
    """The named columns that it supplies, or whose blanks it fills."""
    rows: Ints
    """For each row of DATA, its row in the second table, or -1."""
    unmatched: Bools
    """Rows of DATA in use that have a key and found no row."""
    unused: Bools
    """Rows of the second table whose key is nowhere in DATA."""
    n_repeats: int
    """Rows of the second table that say the same as an earlier one with their key."""


def open_second_tables(first: Table, options: TableOptions) -> list[SecondTable]:
    """The tables of ``join``. A key is one name, or ``here=there`` where its names differ."""
    opened = []
    for join in options.join:
        names = [
            part for key in join.keys for part in ([key] if key in first else split_commas(key))
        ]
        pairs = [(name, name) if name in first else name.partition("=")[::2] for name in names]
        keys = [(here, there or here) for here, there in pairs]
        wanted = [there for _, there in keys] + [n for n in first.asked if not has_column(first, n)]
        table = open_table(join.source, wanted, options, "The joined frame", sheet_keyword=None)
        opened.append(SecondTable(dataclasses.replace(table, asked=first.asked), keys))
    return opened


def joined(
    table: Table, seconds: Sequence[SecondTable], layout: Layout
) -> tuple[Table, list[Match]]:
    """DATA with the columns and cells that it lacks. Conditions choose among a key's rows."""
    matches = []
    for second in seconds:
        matches.append(match := _match(table, second, layout))
        for name in (name for name in match.columns if name in table):
            table = _with_blanks_filled(table, name, second.table, match.rows, layout)
        table = _with_columns(table, second.table, match.rows)
        _note_leftovers(match)
    return table, matches


def _match(table: Table, second: SecondTable, layout: Layout) -> Match:
    other = second.table
    pairs = [(find(table, here), find(other, there)) for here, there in second.keys]
    codes = Codes.of(*(_shared_keys(*pair) for pair in pairs))
    here, there = np.split(codes.of_row, [len(table)])
    own_conditions = conditions_on(table, layout.where)
    in_use = rows_meeting(table, own_conditions)
    where = {
        name: values
        for name, values in conditions_on(other, layout.where).items()
        if not _is_day_of_run(header_names([name])[-1], table, other, codes)
        or not is_range(find(other, name), values)
    }
    wanted = rows_meeting(other, where)
    # A key with no wanted row takes another, so that the conditions then leave its rows out.
    order = np.argsort(~wanted, kind="stable")
    chosen = np.append(order, -1)[np.append(Codes(there[order], codes.count).first_rows, -1)]
    rows = chosen[here]
    # They would not where DATA has the column too: a tube would take another target's result.
    rows[in_use & ~rows_meeting(other, conditions_on(table, where))[rows]] = -1
    needed = wanted & np.isin(there, here[in_use & (here >= 0)])
    keys = {name for pair in second.keys for name in pair}
    named = [n for n in dict.fromkeys(header_names(table.asked)) if n in other and n not in keys]
    if not named:
        warn(f"{other.name} has none of the named columns, so no result was read from it.")
    supplied = []
    for name in (name for name in named if name not in own_conditions):
        _refuse_two_values(other[name], pairs[0][1], needed, chosen[there])
        if name in table:
            _refuse_disagreement(table[name], other[name], np.where(in_use, rows, -1), layout)
        if name not in table or _to_fill(table[name], other[name], rows, layout).any():
            supplied.append(name)
    return Match(
        *pairs[-1],
        columns=supplied,
        rows=rows,
        unmatched=in_use & (here >= 0) & (rows < 0),
        unused=wanted & ~np.isin(there, here[here >= 0]),
        n_repeats=int(needed.sum()) - len(np.unique(there[needed])),
    )


def _is_day_of_run(name: str, table: Table, other: Table, keys: Codes) -> bool:
    """Whether a column of both tables holds later days for most keys, as a run's date would.

    An earlier or a much later day is that of another pool with the same number.
    """
    if not all(
        name in each and typed(each, name, "label").dtype.kind == "M" for each in (table, other)
    ):
        return False
    here, there = np.split(keys.of_row, [len(table)])
    taken = pd.Series(dates(table[name])).groupby(here).max().drop(-1, errors="ignore")
    run = pd.Series(dates(other[name])).groupby(there).min()
    delay = (run - taken).dropna().dt.days
    return bool(delay.between(0, _LONGEST_DAYS_TO_RUN).all() and (delay > 0).mean() > 0.5)


def _shared_codes(here: Column, there: Column) -> tuple[Ints, Ints]:
    """A code for each row of both columns, shared by equal values in any spelling."""
    keys = pa.concat_arrays([here.cells.keys, there.cells.keys]).dictionary_encode()
    mine, theirs = np.split(keys.indices.to_numpy().astype(np.int64), [here.cells.n_distinct])
    return mine[here.codes], theirs[there.codes]


def _shared_keys(here: Column, there: Column) -> Ints:
    """Those codes for the rows of one column and then the other, with -1 for a blank."""
    blank = np.concatenate([here.key_codes(), there.key_codes()]) < 0
    return np.where(blank, -1, np.concatenate(_shared_codes(here, there)))


def _is_empty(column: Column) -> Bools:
    """Blank, but not a dash, which may be a result."""
    return (column.cells.blank & ~among(column.cells.folded, [DASH]))[column.codes]


def _is_open(column: Column) -> Bools:
    """Empty or awaited. A test marked invalid is neither: an export may still list its result."""
    return _is_empty(column) | is_pending(column)


def _to_fill(here: Column, there: Column, rows: Ints, layout: Layout) -> Bools:
    says = ~_is_empty(there)[rows] | (blanks_are_negative(layout) and is_pending(here))
    return _is_open(here) & (rows >= 0) & says


def _refuse_disagreement(here: Column, there: Column, rows: Ints, layout: Layout) -> None:
    mine, theirs = _shared_codes(here, there)
    both = (rows >= 0) & ~_is_open(here) & ~_is_open(there)[rows]
    # The usual words mean the same in any column, such as another pathogen's; Ct values do not.
    words = layout if fold(here.name) in map(fold, layout.result_columns) else Layout()
    marks = written_marks(here, words)
    both &= (marks < NEGATIVE) | (marks != written_marks(there, words)[rows])
    here.refuse_rows(
        both & (mine != theirs[rows]),
        f"differs from the column of that name in {there.table.name}. Correct or clear one of the "
        "two, or rename the column.",
    )


def _refuse_two_values(column: Column, key: Column, needed: Bools, chosen: Ints) -> None:
    values = column.value_codes()
    if (differs := needed & (values != values[chosen])).any():
        row = int(np.argmax(differs))
        raise key.error(
            [chosen[row], row],
            f"the key {quoted(key.text(row))} is repeated, with two values of "
            f"{quoted(column.name)}. If there is a row for each target, name that column with "
            "`pathogen=`, or keep one with `where=`. Otherwise keep one row for each key.",
        )


def _with_blanks_filled(
    table: Table, name: str, other: Table, matched: Ints, layout: Layout
) -> Table:
    """A sheet often has the column already, waiting for the instrument's results."""
    own, index = table[name], table.position_of(name)
    rows = np.where(_to_fill(own, other[name], matched, layout), matched, -1)
    filled = other[name].cells.take(rows)
    if not _is_empty(own).all():
        mine, theirs = own.cells.values.to_numpy(object), filled.values.to_numpy(object)
        filled = Cells(pd.Series(np.where(rows < 0, mine, theirs)), own.cells.stated_blanks)
    # With the rows that had it already, so that a result that serves two tests is noticed.
    source = other, np.where(np.isin(matched, rows), matched, -1)
    return dataclasses.replace(
        table,
        cells=lambda position: filled if position == index else table.cells(position),
        merged=table.merged | ({index} if other[name].merged else set()),
        joined={**table.joined, index: [*own.joined, source]},
    )


def _with_columns(table: Table, other: Table, rows: Ints) -> Table:
    added = [i for i, header in enumerate(other.headers) if header and header not in table]
    width, headers = len(table.headers), [other.headers[i] for i in added]
    return dataclasses.replace(
        table.with_columns(headers, lambda i: other.column_at(added[i]).cells.take(rows)),
        merged=table.merged | {width + i for i, there in enumerate(added) if there in other.merged},
        joined={**table.joined, **{width + i: [(other, rows)] for i in range(len(added))}},
    )


def _note_leftovers(match: Match) -> None:
    table, other = match.key.table, match.second_key.table
    keyless = match.key.key_codes() < 0
    counts = [
        (np.sum(match.unmatched | keyless), f"of {table.name} had no row in {other.name}"),
        (match.unused.sum(), f"of {other.name} had no row in {table.name}: not used"),
        (match.n_repeats, f"of {other.name} repeated a key; one row was used for each"),
    ]
    for count, what in counts:
        if count:
            warn(f"{counted(count, 'row')} {what}.")
