"""From the rows in use and their batches of tests to a `PooledTests`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.kinds import categories, key_columns
from poolboost.data.cells.table import Table
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.accuracy import accuracies
from poolboost.reading.layouts.recorded_tests import Batch, SpecimenRows
from poolboost.reading.layouts.sizes import size_column
from poolboost.text import counted, fold, listed, quoted


def pooled_tests(
    batches: Sequence[Batch], specimens: SpecimenRows, layout: Layout, notes: list[str]
) -> PooledTests:
    """Join the batches, and check and count what only shows when they are together."""
    table, sizes = specimens.table, specimens.sizes
    starts = np.cumsum([0, *map(len, batches)])
    if not starts[-1]:
        raise InputError(
            f"{batches[0].table.name} holds no test results in "
            f"{listed([quoted(batch.name) for batch in batches])}. Check the column names.",
            columns=[batch.name for batch in batches],
        )
    notes += [f"Column {quoted(batch.name)} holds no results." for batch in batches if not batch]
    rows = np.concatenate([batch.row for batch in batches])
    tested = np.zeros(len(table), dtype=bool)
    tested[rows] = True
    if sizes is not None and (column := size_column(table, layout)) is not None:
        column.refuse_rows(
            tested & np.isnan(sizes), "gives no size to a row that was tested. Fill it in."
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
        repeats=specimens.repeats,
        clusters=_clusters(table, tested, layout),
        dilution=layout.dilution,
        assays=accuracy.assays,
        stages=_stages(batches),
        describe_test=describe,
    )
    if not tested.all():
        notes.append(
            f"{counted(len(table.numbers_of(~tested)), 'row')} in no test "
            f"({table.name_rows(~tested)}): not used for estimation, but kept for predictions."
        )
    return tests


def _clusters(table: Table, tested: Bools, layout: Layout) -> Any:
    """A label for each row, from one column or several."""
    if [fold(name) for name in layout.cluster] == ["none"] and "none" not in table:
        return "none"
    labels = None
    for column in key_columns(table, layout.cluster):
        levels = categories(column)
        column.refuse_rows(
            tested & (levels.codes < 0), "gives no cluster to a row that was tested. Fill it in."
        )
        if labels is None:
            labels = np.asarray(levels.astype(object))
        else:
            # Escaped, so that no two keys share a label.
            names = [name.replace("\\", "\\\\").replace("/", "\\/") for name in levels.categories]
            known = ~pd.isna(labels) & (levels.codes >= 0)
            labels = np.where(known, labels, np.nan)
            labels[known] += "/" + np.array(names, dtype=object)[levels.codes[known]]
    return labels


def _stages(batches: Sequence[Batch]) -> Ints | None:
    """Stated stages if every test has one; otherwise `PooledTests` infers them from the pools."""
    stated = [batch.stages for batch in batches if batch.stages is not None]
    return np.concatenate(stated) if len(stated) == len(batches) else None
