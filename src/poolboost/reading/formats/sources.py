"""Opening a file or frame of any accepted form as a table."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from poolboost.data import limits
from poolboost.data.cells.kinds import header_names
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table, frame_table, pandas_table
from poolboost.errors import InputError
from poolboost.reading.formats.delimited import read_delimited
from poolboost.reading.formats.grid import too_large
from poolboost.reading.layout import Source

_ZIP, _OLD_OFFICE, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def open_table(
    source: Source,
    named: Sequence[str | None],
    options: TableOptions,
    frame_name: str = "The frame",
) -> Table:
    """Open a table. Its header is found by the ``named`` columns that it holds."""
    asked = tuple(name for name in named if name is not None)
    names = header_names(asked)
    if isinstance(source, str | os.PathLike):
        table = _open_file(Path(source).expanduser(), names, options)
    elif isinstance(source, pd.DataFrame):
        table = pandas_table(source, options, frame_name)
    elif hasattr(source, "to_arrow") and hasattr(source, "columns"):  # Polars
        arrow = source.to_arrow()
        table = frame_table(
            frame_name,
            arrow.column_names,
            lambda index: _series(arrow.column(index)),
            np.arange(len(arrow)),
            options,
        )
    else:
        raise InputError(
            f"Cannot read a {type(source).__name__}. Pass a path, or a pandas or Polars DataFrame."
        )
    if len(table) > limits.MAX_ROWS:
        raise too_large(table.name, limits.MAX_ROWS, "rows")
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows of data. Export it again.")
    return dataclasses.replace(table, asked=asked)


def _open_file(path: Path, names: Sequence[str], options: TableOptions) -> Table:
    data = _read_bytes(path)
    if data.startswith(_OLD_OFFICE):
        raise InputError(
            f"{path.name} is an old xls workbook or is locked with a password. "
            "Save it as xlsx or CSV, without a password."
        )
    if data.startswith(_ZIP):
        from poolboost.reading.formats.workbook import read_workbook

        return read_workbook(data, path, names, options)
    if options.sheet is not None:
        raise InputError(f"{path.name} is not a workbook, so it has no sheets. Leave out --sheet.")
    if data.startswith(_PARQUET) and b"\0" in data:
        return _open_parquet(data, path, options)
    return read_delimited(data, path, names, options)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            fits = size <= limits.MAX_FILE_BYTES
            data = file.read(size or limits.MAX_FILE_BYTES + 1) if fits else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if max(size, len(data)) > limits.MAX_FILE_BYTES:
        raise too_large(path.name, limits.MAX_FILE_BYTES, "bytes")
    return data


def _open_parquet(data: bytes, path: Path, options: TableOptions) -> Table:
    import pyarrow.parquet as pq

    def damaged(error: Exception) -> InputError:
        return InputError(f"{path.name} is a damaged Parquet file ({error}). Export it again.")

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        headers, n_rows = file.schema_arrow.names, file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(error) from None
    if n_rows > limits.MAX_ROWS:
        raise too_large(path.name, limits.MAX_ROWS, "rows")
    if unpacked > limits.MAX_PARQUET_BYTES:
        raise too_large(path.name, limits.MAX_PARQUET_BYTES, "bytes when unpacked")

    def series(index: int) -> "pd.Series":
        try:
            namesakes = file.read([headers[index]], use_threads=False)
            column = namesakes.column(headers[:index].count(headers[index]))
            column.validate(full=True)
            if len(column) != n_rows:
                raise ValueError("its columns differ in length")
            return _series(column)
        except (pa.ArrowException, OSError, ValueError, IndexError) as error:
            raise damaged(error) from None

    return frame_table(path.name, headers, series, np.arange(n_rows) + 1, options, path)


def _series(column: pa.ChunkedArray) -> "pd.Series":
    # With blanks, NumPy would hold integers as floats and round long identifiers.
    if pa.types.is_integer(column.type) or pa.types.is_large_string(column.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
    series: pd.Series = column.to_pandas()
    return series
