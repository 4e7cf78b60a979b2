"""Rows of a text file with more or fewer cells than its header, or inside another row's cell."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.values import TEXT, Texts, flags, matches
from poolboost.errors import Answer, InputError
from poolboost.feedback import warn
from poolboost.reading.formats.grid import CellGrid
from poolboost.reading.formats.source_file import SourceFile
from poolboost.text import counted, fold, listed

_CELLS_TRIED = 100
_LINE_BREAK = r"\r\n|\r|\n"


def refuse_long_rows(grid: CellGrid, rows: Ints, separator: str, name: str) -> None:
    """An unquoted separator inside a value moves every later cell into the wrong column."""
    width, lengths = grid.width, grid.lengths[rows]
    if lengths.max() <= width:
        return
    shifted = np.logical_or.reduce([filled[rows] for filled in grid.filled[width:]])
    if not grid.filled[width - 1][rows].all():
        # What was pushed off the end may itself have been an empty cell.
        shifted |= lengths > max(width, int(np.bincount(lengths).argmax()))
    if shifted.any():
        first = np.argmax(shifted)
        raise InputError(
            f"{name}, row {rows[first] + 1} has {lengths[first]} cells, but the header in row "
            f"{grid.header + 1} has {width}. Put quotes around any value that contains "
            f"{separator!r}, and give every column a name.",
            rows=(rows[shifted] + 1).tolist(),
        )


def check_short_rows(grid: CellGrid, rows: Ints, file: SourceFile) -> None:
    """Many programs leave off a row's last, empty cells. Ask where a row shows damage instead."""
    headers = grid.headers
    width = max((i + 1 for i, cell in enumerate(headers) if cell), default=0)
    is_short = grid.lengths[rows] < width
    if not is_short.any():
        return
    short, full = rows[is_short], rows[~is_short]
    damaged = short[_shifted(grid, short, full)]
    if len(short) == 1:
        wanted, lacking = set(map(fold, file.names)), range(grid.lengths[short[0]], width)
        needed = any(fold(headers[i]) in wanted and grid.filled[i][full].all() for i in lacking)
        damaged = short if needed or is_short[-1] else damaged
    if len(damaged):
        row = int(damaged[0])
        sign = "The file may have been cut off" if row == rows[-1] else "A cell may have been lost"
        file.options.ask(
            "short-rows",
            f"{file.name}, row {row + 1} has {counted(grid.lengths[row], 'cell')}, but the "
            f"header has {width}. {sign}.",
            [Answer("It is damaged: complete the row, with separators for any empty cells", {})],
            "Its last cells are empty",
            rows=(damaged + 1).tolist(),
        )
    warn(
        f"{counted(len(short), 'row')} ({listed((short + 1).tolist())}) had fewer cells than the "
        "header; the last cells were taken to be blank."
    )


def cells_with_breaks(grid: CellGrid) -> dict[int, Bools]:
    """For each column that has any, its cells of several lines."""
    found = [flags(pc.match_substring_regex(column, r"[\r\n]")) for column in grid.columns]
    return {index: broken for index, broken in enumerate(found) if broken.any()}


def check_swallowed_rows(
    grid: CellGrid, broken: dict[int, Bools], separator: str, file: SourceFile
) -> None:
    """Two stray quotation marks, such as ditto marks, make one valid cell of the rows between."""
    width = grid.width
    known = cache(lambda column: grid.columns[column].slice(grid.header + grid.has_header).unique())

    def holds_rows(cell: str, index: int) -> bool:
        text = separator * index + cell + separator * (width - 1 - index)
        lines = [line.split(separator) for line in re.split(_LINE_BREAK, text)]
        if width == 1 or any(len(line) != width for line in lines):
            return False
        inside = [(i, lines[i < index][i].strip()) for i in range(width) if i != index]
        fitting = sum(_alike(pa.array([text], TEXT), known(i))[0] for i, text in inside)
        return bool(2 * fitting >= len(inside))

    for index, has_breaks in broken.items():
        cells = grid.columns[index].filter(has_breaks).unique()
        n_separators = pc.count_substring(cells, separator).to_numpy()
        n_breaks = pc.count_substring_regex(cells, _LINE_BREAK).to_numpy()
        for cell in cells.filter(n_separators == n_breaks * (width - 1)).to_pylist()[:_CELLS_TRIED]:
            if holds_rows(cell, index):
                row = pc.index(grid.columns[index], cell).as_py() + 1
                file.options.ask(
                    "quotation-marks",
                    f'{file.name}, row {row}: a quotation mark (") is only closed on a later line, '
                    "and what lies between looks like rows of the table.",
                    [Answer("They are rows: remove the two quotation marks", {})],
                    "It is one cell of several lines",
                    rows=[row],
                )


def _shifted(grid: CellGrid, short: Ints, full: Ints) -> Bools:
    """Short rows whose last cell is foreign to its column, and at home in the next one."""
    shifted = np.zeros(len(short), dtype=bool)
    for length in np.unique(grid.lengths[short]).tolist() if len(full) else ():
        these = grid.lengths[short] == length
        last = grid.texts(short[these], length - 1)
        own, after = (grid.texts(full, column).unique() for column in (length - 1, length))
        shifted[these] = flags(pc.not_equal(last, "")) & ~_alike(last, own) & _alike(last, after)
    return shifted


def _alike(cells: Texts, column: Texts) -> Bools:
    """Whether the column has such cells: numbers for a number, and the very word for a word."""
    number = r"[-+]?[\d.,]+"
    has_numbers = matches(column, number).any()
    return flags(pc.is_in(cells, column)) | (matches(cells, number) & has_numbers)
