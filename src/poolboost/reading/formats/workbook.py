"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import python_calamine as calamine

from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table
from poolboost.errors import InputError
from poolboost.reading.formats import grid as grids
from poolboost.reading.formats.grid import Grid, too_large
from poolboost.text import as_text, fold, listed, quoted, suggestion

_BLOCK_BYTES = 1 << 22
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>')
_BEYOND_COLUMN_Z = re.compile(rb' r="[A-Z][A-Z]')
_DAMAGE = (
    calamine.CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def read_workbook(data: bytes, path: Path, names: Sequence[str], options: TableOptions) -> Table:
    """The table in the named sheet, or in the only sheet that holds the named columns."""
    try:
        _check_unpacked_size(data, path.name)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, names, options.sheet, path.name)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        merges = sheet.merged_cell_ranges
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path.name} cannot be opened as an xlsx workbook ({error}). It may be damaged or "
            "locked with a password: save it again as xlsx or CSV."
        ) from None
    name = f"{path.name} (sheet {quoted(sheet.name)})"
    header, _ = grids.find_header(_head(sheet), names)
    merged = _fill_merged_cells(rows, [merge for merge in merges if merge[0][0] > header])
    text = lru_cache(maxsize=1 << 16, typed=True)(as_text)
    grid = Grid(([_error_text(c) or text(c) for c in row] for row in rows), name)
    stored = (type(cell) is float for cell in chain(*rows, [""]))
    grid.stored_numbers = np.fromiter(stored, bool, len(grid.flat))
    header = grids.header_row(grid, names, name)
    kept, notes = grids.data_rows(grid, header)
    return grids.grid_table(
        grid, header, kept, name=name, path=path, options=options, notes=notes, merged=merged
    )


def _error_text(cell: object) -> str | None:
    return cell.value if isinstance(cell, calamine.CellError) else None


def _check_unpacked_size(data: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            raise too_large(name, limits.MAX_WORKBOOK_BYTES, "bytes when unpacked")
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{name} is not an xlsx workbook. Save the table as xlsx or CSV.")
        for part in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
                _check_extent(archive, part, name)


def _check_extent(archive: zipfile.ZipFile, part: str, name: str) -> None:
    """One stray cell far from the table would make a sheet unpack to billions of cells."""
    widest, last_row, tail = b"Z", 0, b""
    with archive.open(part) as sheet:
        while block := sheet.read(_BLOCK_BYTES):
            block = tail + block
            tail = block[-200:]
            # Rows come in order, so the end of a narrow block tells all that is needed.
            near_end = not _BEYOND_COLUMN_Z.search(block) and _FILLED_CELL.findall(block[-4000:])
            if cells := near_end or _FILLED_CELL.findall(block):
                columns = {widest, *(letters for letters, _ in cells)}
                widest = max(columns, key=lambda letters: (len(letters), letters))
                last_row = max(last_row, int(cells[-1][1]))
    width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(widest)))
    if width * last_row > limits.MAX_WORKBOOK_CELLS:
        raise InputError(
            f"{name} has a sheet that reaches column {widest.decode()} and row {last_row:,}, past "
            f"the limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Delete any stray cells far from "
            "the table, or save it as CSV."
        )


def _head(sheet: calamine.CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=limits.MAX_TITLE_ROWS + 1)
    return [[as_text(cell) for cell in row] for row in rows]


def _choose_sheet(
    book: calamine.CalamineWorkbook, names: Sequence[str], wanted: str | None, name: str
) -> calamine.CalamineSheet:
    if wanted is not None:
        titles = [title for title in book.sheet_names if fold(title) == fold(wanted)]
        if not titles:
            raise InputError(
                f"{name} has no sheet {quoted(wanted)}. "
                + suggestion(wanted, book.sheet_names, "sheets")
            )
        return book.get_sheet_by_name(titles[0], load_merged_cells=True)
    best, most = None, -1
    rivals: list[str] = []
    for about in book.sheets_metadata:
        shown = about.visible == calamine.SheetVisibleEnum.Visible
        if not shown or about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        n_found = grids.find_header(_head(sheet), names)[1] if sheet.height else -2
        if n_found > most:
            best, most, rivals = sheet, n_found, []
        if n_found == most:
            rivals.append(quoted(about.name))
    if best is None:
        raise InputError(f"{name} is empty. Export it again.")
    if len(rivals) > 1:
        raise InputError(
            f"{name} has several sheets that could be meant: {listed(rivals, 20)}. "
            "Choose one with --sheet (or --tests-sheet for a table of tests)."
        )
    return best


def _fill_merged_cells(
    rows: list[list[Any]], merges: Sequence[tuple[tuple[int, int], tuple[int, int]]]
) -> frozenset[int]:
    """Give every row of a merged cell its value, and return the columns that have such cells."""
    columns = set()
    for (top, column), (bottom, _) in merges:
        if top < min(bottom, len(rows)) and column < len(rows[top]) and rows[top][column] != "":
            columns.add(column)
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    return frozenset(columns)
