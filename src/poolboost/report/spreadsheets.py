"""Tables as CSV files and Excel workbooks, in which the user's text stays text."""

import datetime
import io
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poolboost.errors import InputError
from poolboost.formula_guard import guarded
from poolboost.printing import cell_text

_EXCEL_ROWS, _EXCEL_CHARACTERS, _SHEET_NAME_LENGTH = 1_048_576, 32_767, 31
_EXCEL_WHOLE_NUMBERS: int = 10**15
_FIRST_EXCEL_DATE = datetime.date(1900, 3, 1)
_WIDEST_COLUMN, _ROWS_MEASURED = 60, 1000


def table_file(path: Path, tables: Mapping[str, pd.DataFrame]) -> bytes:
    """What to write at ``path``: a sheet for each table if it ends in .xlsx, or else the first."""
    if path.suffix.lower() == ".xlsx":
        return workbook(tables)
    text = csv_text(next(iter(tables.values())))
    # Without a byte-order mark, Excel reads a CSV file in the computer's legacy encoding.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def csv_text(frame: pd.DataFrame) -> str:
    """A frame as CSV, without its index. Text that a spreadsheet would run starts with ``'``."""
    safe = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position in safe:
        values = safe[position]
        if values.dtype.kind in "OU":
            codes, distinct = pd.factorize(values)
            cells = [guarded(cell) if isinstance(cell, str) else cell for cell in distinct]
            safe[position] = pd.Series([*cells, None], dtype=object).to_numpy()[codes]
    header = [guarded(str(name)) for name in frame.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """An xlsx file with a sheet for each frame. Numbers are shown rounded, but stored in full."""
    import xlsxwriter

    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "remove_timezone": True}) as book:
        # A fixed date, so that the same tables always give the same file.
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})
        for name, frame in zip(_sheet_names(tables), tables.values(), strict=True):
            if len(frame) >= _EXCEL_ROWS:
                raise InputError(
                    f"The table {name!r} has {len(frame):,} rows, more than an Excel sheet holds. "
                    "Write it as .csv instead."
                )
            _fill_sheet(book, book.add_worksheet(name), frame)
    return content.getvalue()


def _sheet_names(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    taken = set()
    for number, wanted in enumerate(tables, 1):
        name = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", wanted)[:_SHEET_NAME_LENGTH].strip()
        while not name or name.lower() in taken:
            name = f"{number} {name}"[:_SHEET_NAME_LENGTH].strip()
        taken.add(name.lower())
        yield name


def _fill_sheet(book: Any, sheet: Any, frame: pd.DataFrame) -> None:
    heading = book.add_format({"bold": True, "bottom": 1})
    text = book.add_format({"num_format": "@"})
    for column, (name, values) in enumerate(frame.items()):
        sheet.write_string(0, column, str(name), heading)
        shown, longest = _number_format(values)
        style = book.add_format({"num_format": shown})
        for row, value in enumerate(values.astype(object).where(values.notna(), None), 1):
            if value is not None:
                _write_cell(sheet, row, column, value, style, text)
        sheet.set_column(column, column, min(max(longest, len(str(name)) + 2) + 2, _WIDEST_COLUMN))
    sheet.freeze_panes(1, 0)
    if frame.size:
        sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)


def _write_cell(sheet: Any, row: int, column: int, value: Any, style: Any, text: Any) -> None:
    if isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, column, bool(value))
    elif _is_excel_number(value):
        sheet.write_number(row, column, value, style)
    elif isinstance(value, datetime.date) and pd.Timestamp(value).date() >= _FIRST_EXCEL_DATE:
        sheet.write_datetime(row, column, value, style)
    elif len(str(value)) > _EXCEL_CHARACTERS:
        raise InputError("A cell is longer than Excel allows. Write the table as .csv instead.")
    elif value != "":
        sheet.write_string(row, column, str(value), text)


def _is_excel_number(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return abs(int(value)) < _EXCEL_WHOLE_NUMBERS
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _number_format(values: "pd.Series[Any]") -> tuple[str, int]:
    """Excel's format for a column, and the characters that it takes."""
    known = values.dropna()
    kind = pd.api.types.infer_dtype(known.iloc[:_ROWS_MEASURED].astype(object))
    if kind in ("date", "datetime"):
        times = pd.DatetimeIndex(known.astype(object))
        shown = "yyyy-mm-dd" if times.is_normalized else "yyyy-mm-dd hh:mm:ss"
        return shown, len(shown)
    if values.dtype.kind == "f":
        sizes = np.abs(known.to_numpy(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if (sizes % 1).any():
            # Four significant digits for a typical value; a tiny one must not show as zero.
            decimals = int(np.clip(3 - np.floor(np.log10(np.median(sizes))), 1, 6))
            fixed, tiny = "0." + "0" * decimals, f"{10.0**-decimals:.{decimals}f}"
            if sizes.min() < float(tiny) and known.min() >= 0:
                fixed = f"[=0]0;[<{tiny}]0.0E+00;{fixed}"
            return fixed, max(len(f"{-sizes.max():.{decimals}f}"), len("0.0E+00"))
    longest = max((len(cell_text(cell)) for cell in known.iloc[:_ROWS_MEASURED]), default=0)
    return "0" if values.dtype.kind in "iuf" else "General", longest
