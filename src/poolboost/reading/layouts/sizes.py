"""How many specimens each row stands for."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.data import limits
from poolboost.data.cells.numbers import number_in, numbers
from poolboost.data.cells.table import Column, Table
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import SpecimenRows
from poolboost.reading.layouts.results import NEGATIVE, result_marks
from poolboost.text import counted, quoted


def read_counts(column: Column, unit: str) -> Floats:
    """A whole number for each row, perhaps 0, and NaN for a blank."""
    if column.merged:
        raise column.error(
            [], f"has cells merged across rows. Give each row its own number of {unit}."
        )
    counts = numbers(column, f"Write the number of {unit}.")
    column.refuse_rows(
        (counts < 0) | (counts != np.floor(counts)) & ~np.isnan(counts),
        f"is not a whole number of {unit}. Correct it.",
    )
    column.refuse_rows(
        counts > limits.MAX_COUNT, f"is past the limit of {limits.MAX_COUNT:,} {unit} in a row."
    )
    return counts


def size_column(table: Table, layout: Layout) -> Column | None:
    """The column of sizes, unless there is none or every row has one stated size."""
    if layout.size is None or (layout.size not in table and number_in(layout.size) is not None):
        return None
    return table[layout.size]


def read_sizes(table: Table, layout: Layout) -> tuple[Column | None, Floats]:
    """The column of sizes, if any, and the number of specimens in each row."""
    if (column := size_column(table, layout)) is not None:
        sizes = read_counts(column, "specimens")
        column.refuse_rows(
            sizes > limits.MAX_POOL_SIZE,
            f"is past the limit of {limits.MAX_POOL_SIZE:,} specimens in a pool. Check the column.",
        )
        return column, sizes
    size = number_in(layout.size or "1") or 0
    if size % 1 or not 1 <= size <= limits.MAX_POOL_SIZE:
        raise InputError(
            f"`size=` is {layout.size}. Give a column, or a whole number of specimens from 1 to "
            f"{limits.MAX_POOL_SIZE:,}."
        )
    return None, np.full(len(table), size)


def without_empty_rows(table: Table, layout: Layout, notes: list[str]) -> SpecimenRows:
    """Leave out rows of size 0, such as empty traps."""
    if layout.size is None:
        return SpecimenRows(table)
    column, sizes = read_sizes(table, layout)
    if column is None or not (empty := sizes == 0).any():
        return SpecimenRows(table, sizes)
    for name in layout.result_columns:
        column.refuse_rows(
            empty & (result_marks(table[name], layout, strict=False) >= NEGATIVE),
            f"specimens cannot have given a result, yet the row has one in {quoted(name)}. "
            "Correct the size or clear the result.",
        )
    if empty.all():
        raise column.error([], "is 0 in every row. Check `size=`.")
    notes.append(f"Left out {counted(empty.sum(), 'row')} of size 0 with no result.")
    return SpecimenRows(table.take(~empty), sizes[~empty])
