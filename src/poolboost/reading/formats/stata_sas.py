"""Data sets of Stata, SAS and SPSS."""

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyreadstat

from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.reading.formats.source_file import SourceFile, damage_reported

_PROGRAMS = {
    b"H": ("SAS", pyreadstat.read_xport),
    b"\0": ("SAS", pyreadstat.read_sas7bdat),
    b"$": ("SPSS", pyreadstat.read_sav),
}
"""By a file's first byte. Any other is Stata's."""


def read(file: SourceFile) -> Table:
    """The file's table, with value labels in place of their codes."""
    program, reader = _PROGRAMS.get(file.data[:1], ("Stata", pyreadstat.read_dta))

    def load(**settings: Any) -> Any:
        with damage_reported(file.name, f"a data set of {program}"):
            return reader(io.BytesIO(file.data), encoding=file.options.encoding, **settings)

    _, about = load(metadataonly=True)
    limits.check(file.name, about.number_columns, limits.MAX_COLUMNS, "columns")
    most = min(limits.MAX_ROWS, limits.MAX_WORKBOOK_CELLS // max(about.number_columns, 1))
    limits.check(file.name, about.number_rows or 0, most, "rows of this width")
    # A transport file does not state its length.
    frame, about = load(**({} if about.number_rows else {"row_limit": most + 1}))
    limits.check(file.name, len(frame), most, "rows of this width")

    def series(index: int) -> "pd.Series":
        labels = about.variable_value_labels.get(frame.columns[index])
        return _labelled(frame.iloc[:, index], labels) if labels else frame.iloc[:, index]

    return file.table(list(frame), series, len(frame))


def _labelled(codes: "pd.Series", labels: Mapping[Any, str]) -> "pd.Series":
    """A category if every code has a label. Otherwise the labels stand out among the numbers."""
    named, levels = codes.map(labels), list(dict.fromkeys(labels.values()))
    if named.count() < codes.count():
        return named.astype(object).where(named.notna(), codes) if named.count() else codes
    return pd.Series(pd.Categorical(named, levels))
