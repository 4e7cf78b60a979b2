"""Workbooks: xlsx, xls and ods."""

import io
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from poolboost.arrays import Ints
from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import FAILED_FORMULA, Table
from poolboost.data.cells.values import TEXT, matches
from poolboost.reading.formats.data_rows import data_rows
from poolboost.reading.formats.grid import CellGrid, find_header
from poolboost.reading.formats.sheet_markup import Merge, SheetMarkup, read_markup
from poolboost.reading.formats.unpacking import ZIP, chosen_table, damage_reported
from poolboost.text import as_text, quoted

_ERROR = "#ERROR!"


def read_workbook(data: bytes, path: Path, names: Sequence[str], options: TableOptions) -> Table:
    """The table in the named sheet, or in the only sheet that holds the named columns."""
    with damage_reported(path.name, "a workbook", "damaged, or locked with a password"):
        markups = {}
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                markups = read_markup(archive, path.name)
            is_ods = "xl/workbook.xml" not in archive.namelist()
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _chosen_sheet(book, names, path.name, options, not (markups and is_ods))
        markup = markups.get(sheet.name, SheetMarkup())
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        merges = markup.merges if markups and is_ods else sheet.merged_cell_ranges
        header, _ = find_header(_head(sheet), names)
    name = f"{path.name} (sheet {quoted(sheet.name)})"
    limits.check(name, len(rows[0]) if rows else 0, limits.MAX_COLUMNS, "columns")
    for (top, left), (bottom, right) in markup.errors:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [_ERROR] * len(row[left : right + 1])
    merged = _fill_merged_cells(rows, [merge for merge in merges if merge[0][0] > header])
    grid = _grid(rows)
    header = grid.header(names, name)
    kept, notes = data_rows(grid, header)
    return grid.table(
        header,
        kept,
        name=name,
        path=path,
        options=options,
        notes=tuple(notes),
        merged=merged,
        uncalculated=_uncalculated(markup, grid, header, kept),
    )


def _uncalculated(markup: SheetMarkup, grid: CellGrid, header: int, kept: Ints) -> dict[int, int]:
    """Formulas without values count among the data, and not in a title or a row of totals."""
    is_data = np.append(grid.n_filled == 0, True)
    is_data[kept], is_data[: header + 1] = True, False
    found = {}
    for column, rows in markup.uncalculated.items():
        rows = [row for row in rows if is_data[min(row, len(grid))]]
        if len(rows) > 1 or (rows and rows[0] <= kept.max(initial=0)):
            found[column] = min(rows) + 1
    return found


def sheet_titles(data: bytes, path: Path) -> list[str]:
    """Those of the visible worksheets."""
    with damage_reported(path.name, "a workbook"):
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                read_markup(archive, path.name)
        return _visible(calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)))


def _visible(book: calamine.CalamineWorkbook) -> list[str]:
    wanted = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
    return [each.name for each in book.sheets_metadata if (each.visible, each.typ) == wanted]


def _grid(rows: list[list[Any]]) -> CellGrid:
    text = lru_cache(maxsize=1 << 16, typed=True)(as_text)
    texts, numbers = [], []
    for cells in zip(*rows, strict=True):
        shown = [_error_text(c) if isinstance(c, calamine.CellError) else text(c) for c in cells]
        texts.append(pa.array(shown, TEXT))
        numbers.append(np.fromiter((type(cell) is float for cell in cells), bool, len(cells)))
    return CellGrid(texts, np.full(len(rows), len(texts)), numbers)


def _error_text(cell: calamine.CellError) -> str:
    known = cell.value == "#N/A" or matches(pa.array([cell.value], TEXT), FAILED_FORMULA)[0]
    return cell.value if known else _ERROR


def _head(sheet: calamine.CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=limits.MAX_TITLE_ROWS + 1)
    return [[as_text(cell) for cell in row] for row in rows]


def _chosen_sheet(
    book: calamine.CalamineWorkbook,
    names: Sequence[str],
    name: str,
    options: TableOptions,
    with_merges: bool,
) -> calamine.CalamineSheet:
    @lru_cache(maxsize=1)
    def load(title: str) -> calamine.CalamineSheet:
        sheet = book.get_sheet_by_name(title, load_merged_cells=with_merges)
        last_row, last_column = sheet.end or (0, 0)
        limits.check(name, (last_row + 1) * (last_column + 1), limits.MAX_WORKBOOK_CELLS, "cells")
        return sheet

    def merit(title: str) -> int:
        is_candidate = title in visible and load(title).height
        return find_header(_head(load(title)), names)[1] if is_candidate else -1

    visible = set(_visible(book))
    return load(chosen_table(book.sheet_names, merit, name, "sheet", options))


def _fill_merged_cells(rows: list[list[Any]], merges: Sequence[Merge]) -> frozenset[int]:
    """Give every row of a merged cell its value, and return the columns that have such cells."""
    columns = set()
    for (top, column), (bottom, _) in merges:
        if top < min(bottom, len(rows)) and column < len(rows[top]) and rows[top][column] != "":
            columns.add(column)
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return frozenset(columns)
