"""The tests that are due, in bench order, with their specimens and plate positions."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.cells.numbers import numbers
from poolboost.study.assignment import ARRAY_PLACES
from poolboost.study.bench_sheet import BenchSheet
from poolboost.study.calls import Decision, Recorded
from poolboost.study.protocols import Array

_TEST_COLUMNS = ["test", "stage", "members", "positions", "follows", "repeat", "result_column"]


def specimen_ids(sheet: BenchSheet) -> Any:
    """A file's ids as written, a frame's as they are, and without any the rows' numbers."""
    table = sheet.table
    if sheet.layout.id is None:
        return table.row_numbers[table.positions].astype(object)
    column = table[sheet.layout.id]
    return column.texts() if table.path else column.in_view(column.cells.values.to_numpy(object))


def plate_wells(sheet: BenchSheet) -> pd.DataFrame:
    """For arrays, the plate, row letter and column of each specimen, in bench order."""
    if not isinstance(sheet.protocol, Array):
        return pd.DataFrame(columns=["plate", "row", "column"], index=np.arange(0))
    if all(name in sheet.table for name in ARRAY_PLACES):
        places = pd.DataFrame({name: numbers(sheet.table[name]) for name in ARRAY_PLACES})
    else:
        *_, row, column = (pools.layer.of_row for pools in sheet.pools)
        lines = pd.DataFrame({"row": row, "column": column}).where(lambda pool: pool >= 0)
        first = sheet.pools[0].layer.of_row
        plate = pd.Series(np.where(first < 0, np.nan, first)).groupby(sheet.block).transform("min")
        places = pd.concat(
            [plate.rank(method="dense"), lines.groupby(sheet.block).rank("dense")], axis=1
        )
    places = places.set_axis(["plate", "row", "column"], axis=1).dropna().astype(int)
    places = places.sort_values(list(places.columns))
    return places.assign(row=[_letters(row) for row in places["row"]])


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number > 0 else ""


def due_tests(
    sheet: BenchSheet, recorded: list[Recorded], decision: Decision, ids: Any, wells: pd.DataFrame
) -> tuple[pd.DataFrame, Any]:
    """The tests to run, and each specimen's next tests in words."""
    n = len(ids)
    unpooled_last = [
        np.where(pools.layer.of_row < 0, n, pools.layer.of_row) for pools in sheet.pools
    ]
    place = pd.Series(np.arange(len(wells)), wells.index).reindex(range(n), fill_value=n)
    order = np.lexsort([np.arange(n), *reversed(unpooled_last), place.to_numpy()])
    position = {
        row: f"{plate}-{letter}{column}" for row, plate, letter, column in wells.itertuples()
    }
    rows, next_test = [], [list[str]() for _ in range(n)]
    for index, one in enumerate(recorded):
        layer, awaited = one.layer, decision.awaited[index]
        due = order[layer.spread(decision.to_run[index] | awaited, False)[order]]
        groups = pd.Series(due).groupby(layer.of_row[due], sort=not layer.alone)
        columns = ", ".join(sheet.result_names(index))
        for key, group in groups:
            members = group.to_numpy()
            pool, name = int(key), "alone" if layer.name == "result" else layer.name
            name += "" if layer.alone else f" {sheet.pools[index].labels[pool]}"
            repeat = bool(one.unfinished[:, pool].any())
            for member in members:
                next_test[member].append(
                    name + (" (awaited)" if awaited[pool] else " (repeat)" * repeat)
                )
            if not awaited[pool]:
                at = [position[member] for member in members if member in position]
                follows = _last_pool(sheet, layer.stage, members[0])
                rows.append(
                    (name, layer.stage, ids[members].tolist(), at, follows, repeat, columns)
                )
    tests = pd.DataFrame(rows, columns=_TEST_COLUMNS).astype(
        {"test": object, "stage": int, "repeat": bool}
    )
    if isinstance(sheet.protocol, Array):
        plate = dict(zip(ids[wells.index], wells["plate"], strict=True))
        keys = [plate.get(members[0], n) for members in tests["members"]], tests["stage"]
        tests = tests.iloc[np.lexsort(keys)].reset_index(drop=True)
    return tests, np.array(["; ".join(names) or None for names in next_test], object)


def _last_pool(sheet: BenchSheet, stage: int, specimen: int) -> str:
    """The specimen's latest pool before a stage, or nothing."""
    for pools in reversed(sheet.pools):
        if pools.layer.stage < stage and (pool := pools.layer.of_row[specimen]) >= 0:
            return f"{pools.layer.name} {pools.labels[pool]}"
    return ""
