"""Parquet, of which only the columns in use are unpacked."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import arrow_series
from poolboost.reading.formats.source_file import SourceFile, damage_reported

STATES_ENCODING = True


def read(file: SourceFile) -> Table:
    with damage_reported(file.name, "Parquet"):
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        headers, n_rows = parquet.schema_arrow.names, parquet.metadata.num_rows
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        unpacked = sum(group.total_byte_size for group in groups)
    limits.check(file.name, n_rows, limits.MAX_ROWS, "rows")
    limits.check(file.name, unpacked, limits.MAX_PARQUET_BYTES, "bytes when unpacked")

    def series(index: int) -> "pd.Series":
        with damage_reported(file.name, "Parquet"):
            namesakes = parquet.read([headers[index]], use_threads=False)
            column = namesakes.column(headers[:index].count(headers[index]))
            column.validate(full=True)
            if len(column) != n_rows:
                raise ValueError("its columns differ in length")
            return arrow_series(column)

    return file.table(headers, series, n_rows)
