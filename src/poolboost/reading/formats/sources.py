"""Opening a file or frame of any accepted form as a table."""

import dataclasses
import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data import limits
from poolboost.data.cells.kinds import header_names
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table, pandas_table
from poolboost.data.cells.values import arrow_series
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.formats.source_file import SourceFile, unpacked_bytes
from poolboost.reading.layout import Source

_FORMATS = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"(?s)PAR1.*?\0",
    "r_data": rb"RD[XAB][23]\r?\n|X\n\0\0\0|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n",
    "stata_sas": rb"<stata_dta>|[\x68-\x73][\1\2]\x01\0|\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}"
    rb"|\$FL[23]@",
    "delimited": rb"",
}
"""The module that reads each kind of file, imported only when needed, and how such files start."""


def open_table(
    source: Source,
    named: Sequence[str | None],
    options: TableOptions,
    frame_name: str = "The frame",
    sheet_keyword: str | None = "sheet",
) -> Table:
    """Open a table. Its header is found by the ``named`` columns that it holds."""
    asked = tuple(name for name in named if name is not None)
    reader = None
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        file = SourceFile(path, unpacked_bytes(path), header_names(asked), options, sheet_keyword)
        reader = _reader_of(file)
    has_sheets = hasattr(reader, "sheet_titles")
    if sheet_keyword and getattr(options, sheet_keyword) is not None and not has_sheets:
        name = frame_name if reader is None else f"{file.name} is not a workbook, so it"
        raise InputError(f"{name} has no sheets. Leave out `{sheet_keyword}=`.")
    table: Table = reader.read(file) if reader else _frame_table(source, options, frame_name)
    if options.encoding is not None and getattr(reader, "STATES_ENCODING", False):
        warn(f"{file.name} states its own encoding, so {options.encoding} was not used for it.")
    limits.check(table.name, len(table), limits.MAX_ROWS, "rows")
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows of data. Export it again.")
    return dataclasses.replace(table, asked=asked)


def sheet_names(path: Path) -> list[str]:
    """The visible sheets of a workbook, or the data frames of an R file. Other files have none."""
    reader = _reader_of(file := SourceFile(path, unpacked_bytes(path), (), TableOptions()))
    return reader.sheet_titles(file) if hasattr(reader, "sheet_titles") else []


def _reader_of(file: SourceFile) -> ModuleType:
    module = next(name for name, start in _FORMATS.items() if re.match(start, file.data))
    return import_module(f"{__package__}.{module}")


def _frame_table(source: Source, options: TableOptions, name: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return pandas_table(source, options, name)
    arrow: Any = source.to_arrow() if hasattr(source, "to_arrow") else source  # From Polars.
    if not hasattr(arrow, "column_names"):
        raise InputError(
            f"Cannot read a {type(source).__name__}. Pass a path, or a pandas or Polars DataFrame."
        )
    numbers = np.arange(len(arrow))
    return Table.of(name, arrow.column_names, lambda i: arrow_series(arrow[i]), numbers, options)
