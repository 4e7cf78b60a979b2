"""Adding a second table's columns to the rows with the same key."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.kinds import find, has_column, header_names
from poolboost.data.cells.options import Conditions, TableOptions, split_commas
from poolboost.data.cells.table import Column, Table
from poolboost.data.codes import Codes
from poolboost.feedback import warn
from poolboost.reading.formats.sources import open_table
from poolboost.reading.selection import conditions_on, rows_meeting
from poolboost.text import counted, quoted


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
    """The named columns that it supplies."""
    rows: Ints
    """For each row of DATA, its row in the second table, or -1."""
    unmatched: Bools
    """Rows of DATA in use that have a key and found no row."""
    unused: Bools
    """Rows of the second table whose key is nowhere in DATA."""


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
    table: Table, seconds: Sequence[SecondTable], where: Conditions
) -> tuple[Table, list[Match]]:
    """DATA with the columns that it lacks. Conditions choose among a key's several rows."""
    matches = []
    for second in seconds:
        matches.append(_match(table, second, where))
        table = _with_columns(table, second.table, matches[-1].rows)
        _note_leftovers(matches[-1])
    return table, matches


def _match(table: Table, second: SecondTable, where: Conditions) -> Match:
    other = second.table
    pairs = [(find(table, here), find(other, there)) for here, there in second.keys]
    codes = Codes.of(*(_shared_codes(*pair) for pair in pairs))
    here, there = np.split(codes.of_row, [len(table)])
    in_use, wanted = (rows_meeting(each, conditions_on(each, where)) for each in (table, other))
    # A key with no wanted row takes another, so that the conditions then leave its rows out.
    order = np.argsort(~wanted, kind="stable")
    chosen = np.append(order, -1)[np.append(Codes(there[order], codes.count).first_rows, -1)]
    needed = wanted & np.isin(there, here[in_use & (here >= 0)])
    named = [name for name in dict.fromkeys(header_names(table.asked)) if name in other]
    keys = {name for pair in second.keys for name in pair}
    rows = chosen[here]
    for name in (name for name in named if name not in keys):
        _refuse_two_values(other[name], pairs[0][1], needed, chosen[there])
        if name in table and name not in where:
            mine, theirs = np.split(_shared_codes(table[name], other[name]), [len(table)])
            table[name].refuse_rows(
                in_use & (rows >= 0) & (theirs[rows] >= 0) & (mine != theirs[rows]),
                f"differs from the column of that name in {other.name}. Rename one of the two.",
            )
    return Match(
        *pairs[-1],
        columns=[name for name in named if name not in table],
        rows=rows,
        unmatched=in_use & (here >= 0) & (rows < 0),
        unused=wanted & ~np.isin(there, here[here >= 0]),
    )


def _shared_codes(here: Column, there: Column) -> Ints:
    """A code for each row of both columns in turn, shared by equal keys; -1 for a blank."""
    keys = pa.concat_arrays([here.cells.keys, there.cells.keys]).dictionary_encode()
    same = np.split(keys.indices.to_numpy().astype(np.int64), [here.cells.n_distinct])
    pairs = zip((here, there), same, strict=True)
    return np.concatenate([np.where(c.key_codes() < 0, -1, code[c.codes]) for c, code in pairs])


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


def _with_columns(table: Table, other: Table, rows: Ints) -> Table:
    added = [i for i, header in enumerate(other.headers) if header and header not in table]
    width, headers = len(table.headers), [other.headers[i] for i in added]
    return dataclasses.replace(
        table.with_columns(headers, lambda i: other.column_at(added[i]).cells.take(rows)),
        merged=table.merged | {width + i for i, there in enumerate(added) if there in other.merged},
        joined={**table.joined, **{width + i: (other, rows) for i in range(len(added))}},
    )


def _note_leftovers(match: Match) -> None:
    table, other = match.key.table, match.second_key.table
    keyless = match.key.key_codes() < 0
    keys = match.second_key.key_codes()
    used = keys[np.isin(keys, keys[match.rows[match.rows >= 0]])]
    counts = [
        (np.sum(match.unmatched | keyless), f"of {table.name} had no row in {other.name}"),
        (match.unused.sum(), f"of {other.name} had no row in {table.name}: not used"),
        (len(used) - len(set(used)), f"of {other.name} repeated a key; one row was used for each"),
    ]
    for count, what in counts:
        if count:
            warn(f"{counted(count, 'row')} {what}.")
