"""Data sets of Stata, SAS and SPSS."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table, frame_table
from poolboost.reading.formats.unpacking import damage_reported


def read_data_set(data: bytes, path: Path, _names: Sequence[str], options: TableOptions) -> Table:
    """The file's table, with value labels in place of their codes and rows numbered from 1."""
    program, reader = _program(data)

    def read(**settings: Any) -> Any:
        with damage_reported(path.name, f"a data set of {program}"):
            return reader(io.BytesIO(data), encoding=options.encoding, **settings)

    _, about = read(metadataonly=True)
    limits.check(path.name, about.number_columns, limits.MAX_COLUMNS, "columns")
    most = min(limits.MAX_ROWS, limits.MAX_WORKBOOK_CELLS // max(about.number_columns, 1))
    limits.check(path.name, about.number_rows or 0, most, "rows of this width")
    # A transport file does not state its length.
    frame, about = read(**({} if about.number_rows else {"row_limit": most + 1}))
    limits.check(path.name, len(frame), most, "rows of this width")

    def series(index: int) -> "pd.Series":
        labels = about.variable_value_labels.get(frame.columns[index])
        return _labelled(frame.iloc[:, index], labels) if labels else frame.iloc[:, index]

    return frame_table(path.name, list(frame), series, np.arange(len(frame)) + 1, options, path)


def _program(data: bytes) -> tuple[str, Any]:
    if data.startswith(b"HEADER RECORD"):
        return "SAS", pyreadstat.read_xport
    if data.startswith(b"\0"):
        return "SAS", pyreadstat.read_sas7bdat
    return ("SPSS", pyreadstat.read_sav) if data[:1] == b"$" else ("Stata", pyreadstat.read_dta)


def _labelled(codes: "pd.Series", labels: Mapping[Any, str]) -> "pd.Series":
    """A category if every code has a label. Otherwise the labels stand out among the numbers."""
    named, levels = codes.map(labels), list(dict.fromkeys(labels.values()))
    if named.count() < codes.count():
        return named.astype(object).where(named.notna(), codes) if named.count() else codes
    return pd.Series(pd.Categorical(named, levels))
