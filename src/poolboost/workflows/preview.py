"""A first look at a file: some of its rows, and guesses at its columns for the user to confirm."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.cells.kinds import typed
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.feedback import quietly
from poolboost.reading.formats.sources import open_table
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.results import result_marks
from poolboost.text import fold
from poolboost.workflows.file_preview import FilePreview

_ROWS_SHOWN, _ROWS_STUDIED, _COLUMNS_SHOWN, _CELL_LENGTH = 6, 1000, 200, 80
_CT = r"(?<![a-z])c[tq](?![a-z])"
_RESULT = r"res|virus|status|pos|present|outcome|pcr|test|call|wnv|" + _CT
# A wrong size would pass unnoticed, so household_size, county and num_partners must not match.
_COUNT = (
    r"(^|pool|tube|group|sample)[\W_]*size|count$|mosq|ticks|flies|specimens"
    r"|^(n|no|num|number|total)[\W_]*(of[\W_]*)?($|tested|pooled|individuals|(in|per)[\W_]*pool)"
)
_POOLS = r"^(n|no|num|number|total)?\W*_?(of)?\W*_?pools(\W*_?tested)?$"
_POOL = r"pool|group|gnum"
_POOL_RESULT_FOR = r"(?:row_)?pool_result_(?!\d+$)(.+)"


def preview(
    path: Path, options: TableOptions, named: Sequence[str] = (), rows: Sequence[Any] = ()
) -> FilePreview:
    """The first rows, or else those numbered ``rows``. ``named`` columns help find the header."""
    with quietly():
        table = open_table(path, named, options)
    wanted = np.flatnonzero(np.isin(table.row_numbers, rows)) if len(rows) else table.positions
    shown = table.at(wanted[: 2 * _ROWS_SHOWN if len(rows) else _ROWS_SHOWN])
    studied = table.at(np.arange(min(len(table), _ROWS_STUDIED)))
    places = [place for place, name in enumerate(table.headers) if name.strip()]
    names = [table.headers[place].strip() for place in places]
    cells = [_cells(shown, place) for place in places[:_COLUMNS_SHOWN]]
    numbers = table.row_numbers[shown.positions].tolist()
    with quietly():
        kinds = {name: _kind(studied, name) for name in names[:_COLUMNS_SHOWN]}
    return FilePreview(
        columns=names,
        date_columns=[name for name, kind in kinds.items() if kind == "date"],
        n_rows=len(table),
        rows=dict(zip(numbers, zip(*cells, strict=True), strict=False)),
        suggestions=_suggestions(studied, kinds),
    )


def _cells(table: Table, place: int) -> list[str]:
    with suppress(InputError):
        column = table.column_at(place)
        return [column.text(row)[:_CELL_LENGTH] for row in range(len(table))]
    return ["?"] * len(table)


def _kind(table: Table, name: str) -> str:
    if re.search(_CT, fold(name)):
        return "result"
    with suppress(InputError):
        if not table[name].cells.blank[table[name].codes].all():
            result_marks(table[name], Layout())
            return "result"
    with suppress(InputError):
        values = typed(table, name)
        if values.dtype.kind == "f" and ((values.dropna() % 1 == 0) & (values.dropna() >= 0)).all():
            return "count"
        return "date" if values.dtype.kind == "M" else "other"
    return "other"


def _suggestions(table: Table, kinds: dict[str, str]) -> dict[str, dict[str, Any]]:
    """Settings for each kind of row, with the likeliest kind first."""

    def first(pattern: str, *wanted: str, other_than: Sequence[str | None] = ()) -> str | None:
        names = [name for name, kind in kinds.items() if kind in wanted and name not in other_than]
        return next((name for name in names if re.search(pattern, fold(name))), None)

    results = [name for name, kind in kinds.items() if kind == "result"]
    result = first(_RESULT, "result") or (results[0] if len(results) == 1 else None)
    pool_result = first(_POOL, "result")
    n_pools = first(_POOLS, "count", "result")
    positives = first("pos", "count", "result")
    size = first(_COUNT, "count", other_than=[n_pools, positives, first("pool.?n[ou]", "count")])
    key = first(_POOL, "count", "other", other_than=[size, n_pools, positives])
    own = first(_RESULT, "result", other_than=[pool_result])
    # The sheets that poolboost writes name every stage's columns alike.
    endings = [found[1] for name in kinds if (found := re.fullmatch(_POOL_RESULT_FOR, name))]
    pathogens = list(dict.fromkeys(endings)) if len(set(endings)) > 1 else []
    ending, shown = (f"_{pathogens[0]}", "_{}") if pathogens else ("", "")
    pools = [[name, f"{name}_result{shown}"] for name in kinds if f"{name}_result{ending}" in kinds]
    alone = [
        name.removesuffix(ending) + shown
        for name in kinds
        if re.fullmatch(rf"(result|confirm_\d+){re.escape(ending)}", name)
    ]
    pathogens = pathogens if pools else []
    pools = pools or ([[key, pool_result]] if key and pool_result else [])
    guesses: dict[str, dict[str, Any]] = {
        "tube": {"size": size, "result": result},
        "person": {
            "pool": pools,
            "result": alone if len(alone) > 1 or pathogens else own,
            "pathogen": pathogens,
        },
        "summary": {
            "n-pools": n_pools,
            "size" if "size" in fold(size or "") else "total": size,
            "result": positives,
        },
    }
    shared = pools and len(set(table[pools[0][0]].codes)) < len(table)
    likeliest = "summary" if n_pools else "person" if shared else "tube"
    if {"test", "id", "result"} <= set(map(fold, kinds)) and not pools:
        results_by_test = pd.Series(table["result"].codes).groupby(table["test"].codes)
        if results_by_test.nunique().max() == 1 < results_by_test.size().max():
            likeliest = "listing"
    return {
        kind: {name: value for name, value in guesses.get(kind, {}).items() if value}
        for kind in dict.fromkeys([likeliest, *guesses])
    }
