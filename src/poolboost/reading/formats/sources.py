"""Opening a file or frame of any accepted form as a table."""

import dataclasses
import os
import pkgutil
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from poolboost.data import limits
from poolboost.data.cells.kinds import header_names
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table, frame_table, pandas_table
from poolboost.data.cells.values import Cells, arrow_series
from poolboost.errors import InputError
from poolboost.reading.formats.unpacking import decompressed
from poolboost.reading.layout import Source

FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook:read_workbook",
    rb"(?s)PAR1.*?\0": "parquet:read_parquet",
    rb"RD[XAB][23]\r?\n|X\n\0\0\0|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n": "r_data:read_r_data",
    rb"<stata_dta>|[\x68-\x73][\1\2]\x01\0|\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}|\$FL[23]@": (
        "stata_sas:read_data_set"
    ),
    rb"": "delimited:read_delimited",
}
"""How each kind of file starts, and its reader, which is imported only when it is needed."""
_WITH_SHEETS = ("workbook", "r_data")
_WITH_ENCODING = ("delimited", "r_data", "stata_sas")


def open_table(
    source: Source,
    named: Sequence[str | None],
    options: TableOptions,
    frame_name: str = "The frame",
) -> Table:
    """Open a table. Its header is found by the ``named`` columns that it holds."""
    asked = tuple(name for name in named if name is not None)
    if isinstance(source, str | os.PathLike):
        table = _open_file(Path(source).expanduser(), header_names(asked), options)
    elif options.sheet is not None:
        raise InputError(f"{frame_name} has no sheets. Leave out `sheet=`.")
    elif isinstance(source, pd.DataFrame):
        table = pandas_table(source, options, frame_name)
    elif hasattr(source, "to_arrow") or hasattr(source, "column_names"):  # Polars or Arrow
        arrow = source.to_arrow() if hasattr(source, "to_arrow") else source
        numbers, headers = np.arange(len(arrow)), getattr(arrow, "column_names", [])
        table = frame_table(frame_name, headers, lambda i: arrow_series(arrow[i]), numbers, options)
    else:
        raise InputError(
            f"Cannot read a {type(source).__name__}. Pass a path, or a pandas or Polars DataFrame."
        )
    limits.check(table.name, len(table), limits.MAX_ROWS, "rows")
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows of data. Export it again.")

    def cells(index: int) -> Cells:
        found = table.cells(index)
        found.more_blanks = options.blanks_of(table.headers[index])
        return found

    return dataclasses.replace(table, asked=asked, cells=cache(cells))


def sheet_names(path: Path) -> list[str]:
    """The visible sheets of a workbook, or the data frames of an R file. Other files have none."""
    data = decompressed(_read_bytes(path), path.name)
    module = _reader_of(data).partition(":")[0]
    if module not in _WITH_SHEETS:
        return []
    return list(pkgutil.resolve_name(f"{__package__}.{module}:sheet_titles")(data, path))


def _reader_of(data: bytes) -> str:
    return next(reader for start, reader in FORMATS.items() if re.match(start, data))


def _open_file(path: Path, names: Sequence[str], options: TableOptions) -> Table:
    data = decompressed(_read_bytes(path), path.name)
    reader = _reader_of(data)
    if options.sheet is not None and not reader.startswith(_WITH_SHEETS):
        raise InputError(f"{path.name} is not a workbook, so it has no sheets. Leave out `sheet=`.")
    table: Table = pkgutil.resolve_name(f"{__package__}.{reader}")(data, path, names, options)
    if options.encoding is not None and not reader.startswith(_WITH_ENCODING):
        note = f"{path.name} states its own encoding, so {options.encoding} was not used for it."
        return dataclasses.replace(table, notes=(*table.notes, note))
    return table


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            limits.check(path.name, size, limits.MAX_FILE_BYTES, "bytes")
            data = file.read(size or limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    limits.check(path.name, len(data), limits.MAX_FILE_BYTES, "bytes")
    return data
