"""Which rows of a table are used: the conditions of ``where``, and ids that may not repeat."""

import operator
import re
from collections.abc import Sequence

import numpy as np

from poolboost.arguments import number_in
from poolboost.arrays import Bools
from poolboost.data import limits
from poolboost.data.cells import dates
from poolboost.data.cells.kinds import find, has_column, typed
from poolboost.data.cells.numbers import numbers
from poolboost.data.cells.options import Conditions, Inequality
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import among
from poolboost.data.codes import Codes, group_sizes
from poolboost.data.disclosure.counts import enough
from poolboost.data.levels import is_blank, label_key, level_keys
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.text import counted, listed, quoted, suggestion

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
CUT_POOL = "`where=` leaves out part of a pool, whose result depends on all its specimens"


def conditions_on(table: Table, where: Conditions) -> Conditions:
    """Those of the conditions whose columns the table has."""
    return {name: wanted for name, wanted in where.items() if has_column(table, name)}


def rows_meeting(table: Table, where: Conditions) -> Bools:
    """The rows that meet every condition."""
    met: Bools = np.all([np.ones(len(table), dtype=bool), *conditions_met(table, where)], axis=0)
    return met


def conditions_met(table: Table, where: Conditions) -> list[Bools]:
    """For each named column, the rows that hold any wanted value and meet every comparison."""
    met = []
    for name, wanted in where.items():
        column = find(table, name)
        column.refuse_failed_formulas()
        values, comparisons = _as_meant(column, wanted)
        rows = [_compared(column, each) for each in comparisons]
        met.append(np.all([*rows, _holds(column, values)] if values or not rows else rows, axis=0))
    return met


def is_range(column: Column, wanted: Sequence[str | Inequality]) -> bool:
    """Whether a condition only sets bounds, and names no value."""
    return not _as_meant(column, wanted)[0]


def _as_meant(
    column: Column, wanted: Sequence[str | Inequality]
) -> tuple[list[str], list[Inequality]]:
    """A value such as ``>=65`` is a comparison, unless it is one of the column's own labels."""
    values, comparisons = [], []
    for each in wanted:
        parts = re.fullmatch(r"\s*([<>!]=|[<>=])(.+)", each) if isinstance(each, str) else None
        if parts and not _same_level(column, parts[0]).any():
            each = parts[2] if parts[1] == "=" else Inequality(parts[1], parts[2].strip())
        if isinstance(each, str):
            values.append(each)
        else:
            comparisons.append(each)
    return values, comparisons


def _holds(column: Column, values: Sequence[str], *, required: bool = True) -> Bools:
    cells = column.cells
    wanted = np.zeros(cells.n_distinct, dtype=bool)
    for value in values:
        same = cells.blank if is_blank(label_key(value)) else _same_level(column, value)
        if required and not column.counts[same].any():
            raise InputError(
                f"No row of {column.table.name} has {quoted(value)} in column "
                f"{quoted(column.name)}. "
                + suggestion(value, cells.texts[:5000].to_pylist(), "values"),
                columns=[column.name],
            )
        wanted |= same
    dates.refuse_days_written_twice(column, wanted, by_time=False)
    return wanted[column.codes]


def _same_level(column: Column, value: str) -> Bools:
    """For each distinct cell, whether it is this value in any spelling."""
    keys = column.cells.keys
    if len(keys) > limits.MAX_CATEGORY_LEVELS:
        return among(keys, [label_key(value)])
    *levels, wanted = level_keys([*keys.to_pylist(), value])
    return np.array([level == wanted for level in levels], dtype=bool)


def _compared(column: Column, condition: Inequality) -> Bools:
    """A blank is neither below nor above anything, but it does differ from a value."""
    if condition.operator == "!=":
        return ~_holds(column, [condition.value], required=False)
    compare, number = _ORDERINGS[condition.operator], number_in(condition.value)
    is_date = len(dates.days_meant(condition.value, None))
    if is_date and (number is None or typed(column.table, column.name, "label").dtype.kind == "M"):
        days = dates.days_meant(condition.value, column.table.options.dates)
        if len(days) == 1 and len(re.findall(r"\d+|[^\W\d]+", condition.value)) != 2:
            return np.asarray(compare(dates.dates(column), days[0]))
        bound = "one day. Write it as 2013-08-01"
    elif number is not None:
        remedy = "To compare dates, write a whole date, as in 2013-08-01, or use year()."
        return np.asarray(compare(numbers(column, remedy), number))
    else:
        bound = "plainly a number or a date. Write it as 1500, 2.5 or 2013-08-01"
    raise InputError(
        f"In `where=`, {quoted(column.name)} is compared with {quoted(condition.value)}, which is "
        f"not {bound}.",
        columns=[column.name],
    )


def selected_rows(table: Table, where: Conditions, pathogen: Sequence[str]) -> tuple[Bools, Bools]:
    """The rows that meet every condition, and all those of their pathogen.

    The pathogen's rows that are left out are counted in a note.
    """
    own = rows_meeting(table, {name: where[name] for name in where if name in pathogen})
    where = {name: wanted for name, wanted in where.items() if name not in pathogen}
    selected = own & rows_meeting(table, where)
    if not selected.any():
        raise InputError(
            f"No row of {table.name} meets every condition of `where=`. Correct or drop one.",
            columns=list(where),
        )
    if (left_out := own & ~selected).any():
        columns = {name: find(table, name) for name in where}
        wanted = listed([_condition_text(columns[name], where[name]) for name in where], 10)
        note = f"Left out {counted(left_out.sum(), 'row')} of {table.name} without {wanted}"
        for column in columns.values():
            if n_blank := (column.blank & left_out).sum():
                note += f", {n_blank:,} of them with nothing in {quoted(column.name)}"
        warn(f"{note}.")
    return selected, own


def cut_members(pools: Codes, kept: Bools, left_out: Bools) -> Bools:
    """The rows left out of pools that are kept. `CUT_POOL` says what is wrong with that."""
    return left_out & pools.grouped_with(kept)


def _condition_text(column: Column, wanted: Sequence[str | Inequality]) -> str:
    """For a note, which may not quote a value that few rows share."""
    values, comparisons = _as_meant(column, wanted)
    quotes = [*values, *(each.value for each in comparisons if each.operator == "!=")]
    if not all(enough(column.counts[_same_level(column, value)].sum()) for value in quotes):
        return f"a chosen value of {quoted(column.name)}"
    parts = [f"={' or '.join(values)}"] * bool(values) + list(map(str, comparisons))
    return " and ".join(column.name + part for part in parts)


def refuse_repeated_ids(ids: Column) -> None:
    """Ids that differ only in letter case are taken to be different specimens."""
    codes = ids.key_codes(as_written=True)
    repeated = (codes >= 0) & (group_sizes(codes) > 1)
    if repeated.any():
        row = int(np.argmax(repeated))
        raise ids.error(
            codes == codes[row],
            f"the id {quoted(ids.text(row))} is repeated. If the file has a row for each virus or "
            "target, name that column with `pathogen=`, or keep one with `where=`. Otherwise give "
            "each row an id of its own.",
        )
