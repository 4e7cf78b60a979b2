"""R's rds and rda files. rdata parses them as data, and runs nothing."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import rdata
from dateutil.tz import tzlocal

from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.reading.formats.grid import find_header
from poolboost.reading.formats.source_file import SourceFile, damage_reported


@dataclasses.dataclass(frozen=True)
class _RTable:
    columns: Mapping[str, Any]


def read(file: SourceFile) -> Table:
    """The data frame or matrix in the file. Of several, the one that holds the named columns."""
    tables = _tables(file)
    scores = {title: find_header([list(tables[title])], file.names)[1] for title in tables}
    title = file.chosen_title(list(tables), scores.__getitem__, "data frame")
    headers, columns = list(tables[title]), list(tables[title].values())
    n_rows = len(columns[0])
    limits.check(file.name, len(headers), limits.MAX_COLUMNS, "columns")

    def series(index: int) -> "pd.Series":
        with damage_reported(file.name, "R data"):
            values = columns[index]
            if getattr(values, "ndim", 0) != 1 or len(values) != n_rows:
                raise InputError(f"{file.name}: column '{headers[index]}' is not a plain vector.")
            if np.ma.isMaskedArray(values):
                return pd.Series(pd.array(values.data)).mask(np.ma.getmaskarray(values))
            return pd.Series(values)

    return file.table(headers, series, n_rows)


def sheet_titles(file: SourceFile) -> list[str]:
    """The names of the file's data frames."""
    return list(_tables(file))


def _tables(file: SourceFile) -> dict[str, dict[str, Any]]:
    is_workspace = file.data.startswith(b"RD")
    with damage_reported(file.name, "R data"):
        parsed = rdata.parser.parse_data(
            file.data,
            extension=".rda" if is_workspace else ".rds",
            altrep_constructor_dict=_bounded_sequences(file.name),
        )
        encoding = file.options.encoding or parsed.extra.encoding or "utf-8"
        objects = rdata.conversion.convert(parsed, _Classes(), default_encoding=encoding)
        named = objects if is_workspace or isinstance(objects, dict) else {file.path.stem: objects}
        return {str(title): found for title, each in named.items() if (found := _columns(each))}


def _bounded_sequences(name: str) -> dict[bytes, Any]:
    """R stores 1:n in a few bytes, whatever n is."""
    makers = dict(rdata.parser.DEFAULT_ALTREP_MAP)
    total = 0

    def bounded(make: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def made(state: Any) -> Any:
            nonlocal total
            total += int(state.value[0])
            limits.check(name, int(state.value[0]), limits.MAX_ROWS, "rows")
            limits.check(name, total, limits.MAX_CELLS, "cells")
            return make(state)

        return made

    return makers | {kind: bounded(makers[kind]) for kind in makers if kind.startswith(b"compact")}


def _columns(found: Any) -> dict[str, Any]:
    """Those of a data frame or a matrix, and none for anything else."""
    if isinstance(found, _RTable):
        return {str(name): values for name, values in found.columns.items()}
    if getattr(found, "ndim", 0) != 2:
        return {}
    headers = getattr(found, "coords", {}).get(getattr(found, "dims", [None])[-1])
    headers = [f"V{i + 1}" for i in range(found.shape[1])] if headers is None else headers.values
    return dict(zip(map(str, headers), getattr(found, "values", found).T, strict=True))


def _numbers(values: Any) -> Any:
    return np.ma.filled(np.ma.asarray(values, np.float64), np.nan)


def _vector(values: Any, about: Mapping[str, Any]) -> Any:
    """An object by its classes. One of a class unknown here is the plain value beneath it."""
    classes = set(about["class"])
    if "data.frame" in classes:
        return _RTable(values)
    if "factor" in classes:
        levels, codes = np.array([*about["levels"], None], object), np.ma.filled(values, 0) - 1
        return pd.Categorical(levels[codes], [level for level in levels if level is not None])
    if "Date" in classes:
        return np.floor(_numbers(values)).astype("timedelta64[D]") + np.datetime64(0, "s")
    if "POSIXct" in classes:
        times = pd.to_datetime(_numbers(values), unit="s", utc=True)
        return times.tz_convert(str(about.get("tzone", [""])[0]) or tzlocal()).tz_localize(None)
    if "integer64" in classes:
        return np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min)
    return values


class _Classes(dict[Any, Any]):
    def get(self, *_: Any) -> Any:
        return _vector
