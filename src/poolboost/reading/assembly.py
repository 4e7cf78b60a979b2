"""From a layout and its tables to the rows in use and their `PooledTests`."""

from collections.abc import Sequence

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.cells.kinds import categories, find
from poolboost.data.cells.table import Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.accuracy import accuracies
from poolboost.reading.layouts.recorded_tests import Batch, tally
from poolboost.reading.layouts.results import NEGATIVE, result_marks
from poolboost.reading.selection import read_sizes
from poolboost.text import counted, listed, quoted


def without_fillers(table: Table, layout: Layout, notes: list[str]) -> tuple[Table, Floats | None]:
    """Leave out rows of size 0, such as empty traps, and return the sizes of the others."""
    if layout.size is None:
        return table, None
    column = table[layout.size]
    sizes = read_sizes(column)
    empty = sizes == 0
    if empty.any():
        for name in layout.result_columns:
            column.refuse_rows(
                empty & (result_marks(table[name], layout) >= NEGATIVE),
                f"specimens cannot have given a result, yet the row has one in {quoted(name)}. "
                "Correct the size or clear the result.",
            )
        notes.append(f"Left out {counted(empty.sum(), 'row')} of size 0 with no result.")
    if empty.all():
        raise InputError(f"Every row of {table.name} has size 0. Check --size.")
    return table.take(~empty), sizes[~empty]


def pooled_tests(
    batches: Sequence[Batch], table: Table, sizes: Floats | None, layout: Layout, notes: list[str]
) -> PooledTests:
    """Join the batches, and check and count what only shows when they are together."""
    starts = np.cumsum([0, *map(len, batches)])
    if not starts[-1]:
        raise InputError(
            f"{batches[0].table.name} holds no test results in "
            f"{listed([quoted(batch.name) for batch in batches])}. Check the column names."
        )
    notes += [f"Column {quoted(batch.name)} holds no results." for batch in batches if not batch]
    rows = np.concatenate([batch.row for batch in batches])
    tested = np.zeros(len(table), dtype=bool)
    tested[rows] = True
    if sizes is not None and layout.size is not None:
        table[layout.size].refuse_rows(
            tested & np.isnan(sizes), "gives no size to a row that was tested. Fill it in."
        )
        _check_sizes_of_whole_pools(batches, sizes, notes)
    clusters = None
    if layout.cluster is not None:
        column = find(table, layout.cluster)
        clusters = categories(column)
        column.refuse_rows(
            tested & (clusters.codes < 0), "gives no cluster to a row that was tested. Fill it in."
        )

    def describe(test: int) -> str:
        batch = int(np.searchsorted(starts, test, side="right")) - 1
        return batches[batch].describe(test - starts[batch])

    accuracy = accuracies(batches, table, layout, notes)
    tests = PooledTests.from_pairs(
        np.concatenate([batch.test + start for batch, start in zip(batches, starts, strict=False)]),
        rows,
        np.concatenate([batch.results for batch in batches]),
        accuracy.sensitivity,
        accuracy.specificity,
        n_rows=len(table),
        sizes=None if sizes is None else np.nan_to_num(sizes, nan=1).astype(np.int64),
        clusters=None if clusters is None else np.asarray(clusters.astype(object)),
        assays=accuracy.assays,
        stages=_stages(batches),
        describe_test=describe,
    )
    if not tested.all():
        notes.append(
            f"{counted(np.count_nonzero(~tested), 'row')} in no test ({table.name_rows(~tested)}): "
            "not used for estimation, but kept for predictions."
        )
    return tests


def _stages(batches: Sequence[Batch]) -> Ints | None:
    """Stated stages if every test has one; otherwise `PooledTests` infers them from the pools."""
    stated = [batch.stages for batch in batches if batch.stages is not None]
    return np.concatenate(stated) if len(stated) == len(batches) else None


def _check_sizes_of_whole_pools(batches: Sequence[Batch], sizes: Floats, notes: list[str]) -> None:
    """A pool's size written beside each member would be counted once for each of them."""
    for batch in batches:
        n_rows = tally(batch.test, batch.test >= 0, len(batch))[batch.test]
        pooled = n_rows[n_rows > 1]
        if len(pooled) and (sizes[batch.row] == n_rows).all():
            advice = (
                "Each row's size equals the number of rows in its pool. If that column is the "
                "size of the pool, leave out --size, which counts the specimens in one row."
            )
            # Five tubes of five in every pool is a design; the same for several sizes is not.
            if pooled.min() < pooled.max():
                raise InputError(advice)
            notes.append(advice)
            return
