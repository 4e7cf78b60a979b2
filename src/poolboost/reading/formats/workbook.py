"""Workbooks: xlsx, xls and ods."""

import io
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from poolboost.arrays import Ints
from poolboost.data import limits
from poolboost.data.cells.table import FAILED_FORMULA, Table
from poolboost.data.cells.values import TEXT, Texts, matches
from poolboost.reading.formats.data_rows import data_rows
from poolboost.reading.formats.grid import CellGrid, find_header
from poolboost.reading.formats.sheet_markup import ERROR, Merge, SheetMarkup, read_markup
from poolboost.reading.formats.source_file import SourceFile, damage_reported
from poolboost.text import as_text, quoted

STATES_ENCODING = True


def read(file: SourceFile) -> Table:
    """The table in the named sheet, or in the only sheet that holds the named columns."""
    with damage_reported(file.name, "a workbook", "damaged, or locked with a password"):
        sheet, markup, header = _chosen_sheet(file)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        merges = markup.merges if markup.is_ods else sheet.merged_cell_ranges
    name = f"{file.name} (sheet {quoted(sheet.name)})"
    limits.check(name, len(rows[0]) if rows else 0, limits.MAX_COLUMNS, "columns")
    for ((top, left), (bottom, right)), text in markup.shown:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [text] * len(row[left : right + 1])
    merged = _fill_merged_cells(rows, [merge for merge in merges if merge[0][0] > header])
    columns = [_texts(cells) for cells in zip(*rows, strict=True)]
    grid = CellGrid(columns, np.full(len(rows), len(columns)), file.names)
    kept = data_rows(grid, name)

    def series(column: int) -> "pd.Series":
        """Numbers stay numbers, so that their point is known to be a decimal one."""
        stored = [rows[row][column] for row in kept.tolist()]
        numbers = np.array([cell if type(cell) is float else np.nan for cell in stored])
        is_text, texts = np.isnan(numbers), grid.texts(kept, column)
        if is_text.all():
            return pd.Series(pd.arrays.ArrowExtensionArray(texts))
        if not grid.filled[column][kept][is_text].any():
            return pd.Series(numbers)
        return pd.Series(np.where(is_text, texts.to_numpy(zero_copy_only=False), numbers))

    fields = {
        "path": file.path,
        "merged": merged,
        "uncalculated": _uncalculated(markup, grid, kept),
    }
    return Table.of(name, grid.headers, series, kept + 1, file.options, **fields)


def _uncalculated(markup: SheetMarkup, grid: CellGrid, kept: Ints) -> dict[int, int]:
    """Formulas without values count among the data, and not in a title or a row of totals."""
    is_data = np.append(grid.n_filled == 0, True)
    is_data[kept], is_data[: grid.header + grid.has_header] = True, False
    found = {}
    for column, rows in markup.uncalculated.items():
        rows = [row for row in rows if is_data[min(row, len(grid))]]
        if len(rows) > 1 or (rows and rows[0] <= kept.max(initial=0)):
            found[column] = min(rows) + 1
    return found


def sheet_titles(file: SourceFile) -> list[str]:
    """Those of the visible worksheets."""
    with damage_reported(file.name, "a workbook"):
        return _opened(file)[1]


def _opened(
    file: SourceFile,
) -> tuple[calamine.CalamineWorkbook, list[str], dict[str, SheetMarkup]]:
    """The book, its visible worksheets, and the markup of each sheet. xls has none."""
    markups = {}
    if file.data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            markups = read_markup(archive, file.name)
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.data))
    wanted = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
    visible = [each.name for each in book.sheets_metadata if (each.visible, each.typ) == wanted]
    return book, visible, markups


def _chosen_sheet(file: SourceFile) -> tuple[calamine.CalamineSheet, SheetMarkup, int]:
    """The sheet, its markup and the position of its header."""
    book, visible, markups = _opened(file)

    @lru_cache(maxsize=1)
    def load(title: str) -> tuple[calamine.CalamineSheet, SheetMarkup, int, int]:
        markup = markups.get(title, SheetMarkup())
        sheet = book.get_sheet_by_name(title, load_merged_cells=not markup.is_ods)
        n_rows, n_columns = np.add(sheet.end or (0, 0), 1)
        limits.check(file.name, n_rows * n_columns, limits.MAX_WORKBOOK_CELLS, "cells")
        head = sheet.to_python(skip_empty_area=False, nrows=limits.MAX_TITLE_ROWS + 1)
        header, n_found = find_header([list(map(as_text, row)) for row in head], file.names)
        return sheet, markup, header, n_found if sheet.height else -1

    def score(title: str) -> int:
        return load(title)[3] if title in visible else -1

    return load(file.chosen_title(book.sheet_names, score, "sheet"))[:3]


def _texts(cells: Sequence[Any]) -> Texts:
    text = lru_cache(maxsize=1 << 16, typed=True)(as_text)
    shown = [_error_text(c) if isinstance(c, calamine.CellError) else text(c) for c in cells]
    return pa.array(shown, TEXT)


def _error_text(cell: calamine.CellError) -> str:
    known = cell.value == "#N/A" or matches(pa.array([cell.value], TEXT), FAILED_FORMULA)[0]
    return cell.value if known else ERROR


def _fill_merged_cells(rows: list[list[Any]], merges: Sequence[Merge]) -> frozenset[int]:
    """Give every row of a merged cell its value, and return the columns that have such cells."""
    columns = set()
    for (top, column), (bottom, _) in merges:
        if top < min(bottom, len(rows)) and column < len(rows[top]) and rows[top][column] != "":
            columns.add(column)
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return frozenset(columns)
