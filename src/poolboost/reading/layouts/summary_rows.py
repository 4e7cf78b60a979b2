"""Rows that count pools: so many of this size were tested, and so many were positive."""

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.recorded_tests import Batch, SpecimenRows
from poolboost.reading.layouts.results import UNFINISHED, result_marks
from poolboost.reading.layouts.sizes import read_counts, read_sizes
from poolboost.text import counted, quoted


def counted_pools(table: Table, layout: Layout, notes: list[str]) -> SpecimenRows:
    """A row for each size and result among an input row's pools, so at most four.

    An input row without a count of positives is kept, in no test.
    """
    assert layout.n_pools is not None
    pools, positives, tested = _pools_and_positives(table, layout)
    if (empty := pools == 0).all():
        raise table[layout.n_pools].error([], "counts no pools in any row. Check `n_pools=`.")
    if empty.any():
        notes.append(f"Left out {counted(empty.sum(), 'row')} with no pools.")
    size, larger = _sizes(table, layout, pools, tested, notes)
    # Positives fall on the two sizes in proportion, as nothing says which pools they were.
    larger_positive = np.rint(positives * (larger / np.maximum(pools, 1))).astype(np.int64)
    smaller_positive = positives - larger_positive
    counts = np.column_stack(
        [
            smaller_positive,
            larger_positive,
            pools - larger - smaller_positive,
            larger - larger_positive,
        ]
    )
    source, kind = np.nonzero(counts)
    parts = table.at(source)
    rows = np.flatnonzero(tested[source])
    batch = Batch(
        name=table[layout.result[0]].name,
        table=parts,
        test=np.arange(len(rows)),
        row=rows,
        place=rows,
        results=kind[rows] < 2,
        describe=lambda test: f"the pools of {parts.name_rows([rows[test]])}",
    )
    return SpecimenRows(parts, size[source] + kind % 2, counts[source, kind], [batch])


def _pools_and_positives(table: Table, layout: Layout) -> tuple[Ints, Ints, Bools]:
    assert layout.n_pools is not None
    pool_column, result = table[layout.n_pools], table[layout.result[0]]
    if pool_column.cells is result.cells:
        raise result.error([], "cannot count both the pools and the positive pools.")
    pools = read_counts(pool_column, "pools")
    finished = result_marks(result, layout, strict=False) != UNFINISHED
    positives = np.full(len(table), np.nan)
    positives[finished] = read_counts(table.take(finished)[layout.result[0]], "positive pools")
    pool_column.refuse_rows(
        np.isnan(pools) & (positives > 0), "gives no number of pools, yet some were positive."
    )
    pool_column.refuse_rows(
        np.isnan(pools) & (positives == 0), "gives no number of pools. If there were none, write 0."
    )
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


def _sizes(
    table: Table, layout: Layout, pools: Ints, tested: Bools, notes: list[str]
) -> tuple[Floats, Ints]:
    """Each row's pool size, and the number of its pools that hold one specimen more."""
    used = tested & (pools > 0)
    if layout.total is None:
        column, size = read_sizes(table, layout)
        if column is not None:
            column.refuse_rows(used & ~(size > 0), "gives no size to pools that were tested.")
        return np.fmax(size, 1), np.zeros_like(pools)
    column = table[layout.total]
    total = read_counts(column, "specimens")
    column.refuse_rows(
        used & ~(total >= pools), "gives fewer specimens than the row has pools. Correct it."
    )
    size, larger = np.divmod(np.fmax(total, pools), np.maximum(pools, 1))
    column.refuse_rows(
        size >= limits.MAX_POOL_SIZE,
        f"puts pools past the limit of {limits.MAX_POOL_SIZE:,} specimens. Check the column.",
    )
    notes.append("Each row's specimens were taken to be shared equally among its pools.")
    return size, larger.astype(np.int64)
