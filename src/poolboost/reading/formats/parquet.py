"""Parquet, of which only the columns in use are unpacked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table, frame_table
from poolboost.data.cells.values import arrow_series
from poolboost.reading.formats.unpacking import damage_reported


def read_parquet(data: bytes, path: Path, _names: Sequence[str], options: TableOptions) -> Table:
    """The file's table, with rows numbered from 1."""
    with damage_reported(path.name, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(data))
        headers, n_rows = file.schema_arrow.names, file.metadata.num_rows
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
    limits.check(path.name, n_rows, limits.MAX_ROWS, "rows")
    limits.check(path.name, unpacked, limits.MAX_PARQUET_BYTES, "bytes when unpacked")

    def series(index: int) -> "pd.Series":
        with damage_reported(path.name, "Parquet"):
            namesakes = file.read([headers[index]], use_threads=False)
            column = namesakes.column(headers[:index].count(headers[index]))
            column.validate(full=True)
            if len(column) != n_rows:
                raise ValueError("its columns differ in length")
            return arrow_series(column)

    return frame_table(path.name, headers, series, np.arange(n_rows) + 1, options, path)
