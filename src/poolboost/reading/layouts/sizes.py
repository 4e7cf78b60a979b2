"""How many specimens each row stands for, and in summary rows how many pools."""

from dataclasses import dataclass

import numpy as np

from poolboost.arguments import number_in
from poolboost.arrays import Bools, Floats, Ints
from poolboost.data import limits
from poolboost.data.cells.numbers import numbers
from poolboost.data.cells.table import Column, Table
from poolboost.data.codes import Codes
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import RecordedTests
from poolboost.reading.layouts.results import NEGATIVE, UNFINISHED, written_marks
from poolboost.text import counted, quoted


@dataclass(frozen=True)
class SpecimenRows:
    """The rows in use, with the specimens and the identical pools that each stands for."""

    table: Table
    sizes: Floats | None = None
    repeats: Ints | None = None
    record: RecordedTests | None = None
    """The tests of summary rows."""


def _read_counts(column: Column, unit: str) -> Floats:
    """A whole number for each row, perhaps 0, and NaN for a blank."""
    if column.merged:
        raise column.error(
            [], f"has cells merged across rows. Give each row its own number of {unit}."
        )
    counts = numbers(column, f"Write the number of {unit}.")
    broken, most = (counts < 0) | (counts > np.floor(counts)), limits.MAX_COUNT
    column.refuse_rows(broken, f"is not a whole number of {unit}. Correct it.")
    column.refuse_rows(counts > most, f"is past the limit of {most:,} {unit} in a row.")
    return counts


def size_column(table: Table, layout: Layout) -> Column | None:
    """The column of sizes, unless there is none or every row has one stated size."""
    if layout.size is None or (layout.size not in table and number_in(layout.size) is not None):
        return None
    return table[layout.size]


def _read_sizes(table: Table, layout: Layout) -> tuple[Column | None, Floats]:
    """The column of sizes, if any, and the number of specimens in each row."""
    if (column := size_column(table, layout)) is not None:
        sizes = _read_counts(column, "specimens")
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


def without_empty_rows(table: Table, layout: Layout) -> SpecimenRows:
    """Leave out rows of size 0, such as empty traps."""
    if layout.size is None:
        return SpecimenRows(table)
    column, sizes = _read_sizes(table, layout)
    if column is None or not (empty := sizes == 0).any():
        return SpecimenRows(table, sizes)
    for name in layout.result_columns:
        column.refuse_rows(
            empty & (written_marks(table[name], layout) >= NEGATIVE),
            f"specimens cannot have given a result, yet the row has one in {quoted(name)}. "
            "Correct the size or clear the result.",
        )
    if empty.all():
        raise column.error([], "is 0 in every row. Check `size=`.")
    warn(f"Left out {counted(empty.sum(), 'row')} of size 0 with no result.")
    return SpecimenRows(table.take(~empty), sizes[~empty])


def counted_pools(table: Table, layout: Layout) -> SpecimenRows:
    """A row for each size and result among an input row's pools, so at most four.

    An input row without a count of positives is kept, in no test.
    """
    pool_column, result = table[str(layout.n_pools)], table[layout.result[0]]
    pools, positives, tested = _pools_and_positives(pool_column, result, layout)
    if (empty := pools == 0).all():
        raise pool_column.error([], "counts no pools in any row. Check `n_pools=`.")
    if empty.any():
        warn(f"Left out {counted(empty.sum(), 'row')} with no pools.")
    size, larger = _shared_sizes(table, layout, pools, tested)
    # Positives fall on the two sizes in proportion, as nothing says which pools they were.
    in_larger = np.rint(positives * (larger / np.maximum(pools, 1))).astype(np.int64)
    positive = np.column_stack([positives - in_larger, in_larger])
    counts = np.hstack([positive, np.column_stack([pools - larger, larger]) - positive])
    source, kind = np.nonzero(counts)
    parts, rows = table.at(source), np.flatnonzero(tested[source])

    def name(row: int) -> str:
        return f"the pools of {parts.name_rows([row])}"

    each_row = Codes(np.arange(len(rows)), len(rows))
    record = RecordedTests(result.name, parts, each_row, rows, rows, kind[rows] < 2, name)
    return SpecimenRows(parts, size[source] + kind % 2, counts[source, kind], record)


def _pools_and_positives(
    pool_column: Column, result: Column, layout: Layout
) -> tuple[Ints, Ints, Bools]:
    """The two counts, with 0 for a blank, and the rows that have a count of positives."""
    if pool_column.cells is result.cells:
        raise result.error([], "cannot count both the pools and the positive pools.")
    pools = _read_counts(pool_column, "pools")
    finished = written_marks(result, layout) != UNFINISHED
    positives = np.full(len(pools), np.nan)
    positives[finished] = _read_counts(result.table.take(finished)[result.name], "positive pools")
    blank, problem = np.isnan(pools), "gives no number of pools"
    pool_column.refuse_rows(blank & (positives > 0), f"{problem}, yet some were positive.")
    pool_column.refuse_rows(blank & (positives == 0), f"{problem}. If there were none, write 0.")
    result.refuse_rows(
        positives > pools,
        f"is more than the row's pools in {quoted(pool_column.name)}. Check the two columns.",
    )
    unwritten = finished & np.isnan(positives) & (pools > 0)
    if (positives > 0).any() and not (positives == 0).any():
        result.refuse_rows(
            unwritten, "may mean 0, as the column has no zeros. Write 0, or 'not tested'."
        )
    whole = [np.nan_to_num(counts).astype(np.int64) for counts in (pools, positives)]
    return whole[0], whole[1], ~np.isnan(positives)


def _shared_sizes(table: Table, layout: Layout, pools: Ints, tested: Bools) -> tuple[Floats, Ints]:
    """Each row's pool size, and the number of its pools that hold one specimen more."""
    used = tested & (pools > 0)
    if layout.total is None:
        column, size = _read_sizes(table, layout)
        if column is not None:
            column.refuse_rows(used & ~(size > 0), "gives no size to pools that were tested.")
        return np.fmax(size, 1), np.zeros_like(pools)
    column = table[layout.total]
    total = _read_counts(column, "specimens")
    column.refuse_rows(
        used & ~(total >= pools), "gives fewer specimens than the row has pools. Correct it."
    )
    size, larger = np.divmod(np.fmax(total, pools), np.maximum(pools, 1))
    column.refuse_rows(
        size >= limits.MAX_POOL_SIZE,
        f"puts pools past the limit of {limits.MAX_POOL_SIZE:,} specimens. Check the column.",
    )
    warn("Each row's specimens were taken to be shared equally among its pools.")
    return size, larger.astype(np.int64)
