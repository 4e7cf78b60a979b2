"""Which rows of a table are used: ``--where``, ``--id`` and ``--size``."""

from collections.abc import Mapping, Sequence

import numpy as np

from poolboost.arrays import Bools
from poolboost.data import limits
from poolboost.data.cells.dates import refuse_days_written_twice, shares_its_day
from poolboost.data.cells.kinds import find
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import among
from poolboost.data.levels import BLANKS, DASH, label_key, level_keys
from poolboost.errors import InputError
from poolboost.text import counted, listed, quoted, suggestion


def conditions_met(table: Table, where: Mapping[str, Sequence[str]]) -> list[Bools]:
    """For each named column, the rows that hold one of the wanted values."""
    return [_holds(find(table, name), values) for name, values in where.items()]


def _holds(column: Column, values: Sequence[str]) -> Bools:
    cells = column.cells
    wanted = np.zeros(cells.n_distinct, dtype=bool)
    for value in values:
        key = label_key(value)
        same = cells.blank if key in BLANKS and key != DASH else _same_level(column, key)
        if not column.counts[same].any():
            raise InputError(
                f"No row of {column.table.name} has {quoted(value)} in column "
                f"{quoted(column.name)}. "
                + suggestion(value, cells.texts[:5000].to_pylist(), "values")
            )
        wanted |= same
    refuse_days_written_twice(column, wanted & shares_its_day(column)[0])
    return wanted[column.codes]


def _same_level(column: Column, key: str) -> Bools:
    """For each distinct cell, whether it is this value in any spelling."""
    keys = column.cells.keys
    if len(keys) > limits.MAX_CATEGORY_LEVELS:
        return among(keys, [key])
    *levels, wanted = level_keys([*keys.to_pylist(), key])
    return np.array([level == wanted for level in levels], dtype=bool)


def selected_rows(table: Table, where: Mapping[str, Sequence[str]], notes: list[str]) -> Bools:
    """The rows that meet every condition. The others are counted in a note."""
    if not where:
        return np.ones(len(table), dtype=bool)
    selected: Bools = np.all(conditions_met(table, where), axis=0)
    if not selected.any():
        raise InputError(f"No row of {table.name} meets every --where. Leave one out.")
    if not selected.all():
        wanted = listed([f"{name}={' or '.join(values)}" for name, values in where.items()], 10)
        note = f"Left out {counted((~selected).sum(), 'row')} of {table.name} without {wanted}"
        for column in (find(table, name) for name in where):
            if n_blank := (column.cells.blank[column.codes] & ~selected).sum():
                note += f", {n_blank:,} of them with nothing in {quoted(column.name)}"
        notes.append(f"{note}.")
    return selected


def refuse_repeated_ids(ids: Column) -> None:
    """Ids that differ only in letter case are taken to be different people."""
    codes = ids.key_codes(as_written=True)
    repeated = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    if repeated.any():
        row = int(np.argmax(repeated))
        raise ids.error(
            codes == codes[row],
            f"the id {quoted(ids.text(row))} is repeated. If the file has a row for each virus or "
            "target, keep one with --where COL=VALUE. Otherwise give each row an id of its own.",
        )
