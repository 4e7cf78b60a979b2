"""CSV and its relatives."""

import csv
import io
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow.compute as pc

from poolboost.arrays import Ints
from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import flags
from poolboost.errors import InputError
from poolboost.reading.formats import grid as grids
from poolboost.reading.formats.grid import Grid, too_large
from poolboost.text import counted, listed

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_BYTES = 1 << 21
_HABIT = 0.1
"""The share of short rows from which leaving off the last, empty cells is taken to be a habit."""


def read_delimited(data: bytes, path: Path, names: Sequence[str], options: TableOptions) -> Table:
    """The table in a text file whose header holds the names."""
    name = path.name
    if max(data.count(b"\n"), data.count(b"\r")) > limits.MAX_ROWS + limits.MAX_TITLE_ROWS + 1:
        raise too_large(name, limits.MAX_ROWS, "rows")
    # Tables are not prose: the library's sense of what reads well takes a column of ≥65 for noise.
    possible = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf
    )
    decoded = min(possible, key=lambda match: match.encoding == "cp1252", default=None)
    if decoded is None or "\0" in str(decoded):
        raise InputError(
            f"{name} is not a table in a known form: it holds NUL characters or other bytes that "
            "are not text. Save it as CSV (UTF-8), xlsx or Parquet."
        )
    data = str(decoded).encode()
    del possible, decoded
    merits = {candidate: _merit(data, candidate, names) for candidate in _SEPARATORS}
    separator = max(merits, key=merits.__getitem__)
    if merits[separator][1] > limits.MAX_COLUMNS:
        raise too_large(name, limits.MAX_COLUMNS, "columns")
    if data.count(separator.encode()) > limits.MAX_CELLS:
        raise too_large(name, limits.MAX_CELLS, "cells")
    grid = Grid(_rows(data, separator, name), name)
    header = grids.header_row(grid, names, name)
    if len(grid) * grid.lengths.max() > limits.MAX_CELLS:
        raise too_large(name, limits.MAX_CELLS, "cells")
    _refuse_open_quotes(grid, header, data, separator, name)
    rows, notes = grids.data_rows(grid, header)
    if len(rows) and header >= 0:
        _refuse_long_rows(grid, header, rows, separator, name)
        notes += _check_short_rows(grid, header, rows, name)
    return grids.grid_table(
        grid, header, rows, name=name, path=path, options=options, notes=notes, separator=separator
    )


def _reader(data: bytes, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(data: bytes, separator: str, name: str) -> Iterator[list[str]]:
    number = 0
    try:
        for row in _reader(data, separator):
            number += 1
            yield row
    except csv.Error:
        raise InputError(
            f"{name}, row {number + 1}: a cell runs past {csv.field_size_limit():,} characters. "
            'Look there for a quotation mark (") that is never closed.'
        ) from None


def _merit(data: bytes, separator: str, names: Sequence[str]) -> tuple[int, int]:
    """How many of the names a separator reveals, then how many columns."""
    head: list[list[str]] = []
    with suppress(csv.Error):
        head.extend(islice(_reader(data[:_HEAD_BYTES], separator), limits.MAX_TITLE_ROWS + 1))
    if not head:
        return 0, 0
    header, n_found = grids.find_header(head, names)
    # With no name to go by, trust the first row: decimal commas split only the rows below it.
    return n_found, len(head[header] if n_found else next(filter(None, head), []))


def _refuse_open_quotes(grid: Grid, header: int, data: bytes, separator: str, name: str) -> None:
    """A stray quotation mark swallows the rows after it into one cell."""
    if b'"' not in data:
        return
    line_break = r"\r\n|\r|\n"
    places = np.flatnonzero(flags(pc.match_substring_regex(grid.flat, line_break)))
    if not len(places):
        return
    cells = grid.flat.take(places)
    breaks = pc.count_substring_regex(cells, line_break).to_numpy()
    separators = pc.count_substring(cells, separator).to_numpy()
    per_row = max(grid.lengths[max(header, 0)] - 1, 1)
    try:
        deque(_reader(data, separator, strict=True), maxlen=0)
        swallowed = (separators == breaks * per_row) & (per_row > 1)
    except csv.Error:
        swallowed = separators >= per_row
    if swallowed.any():
        row = np.searchsorted(grid.starts, places[swallowed][0], side="right")
        raise InputError(
            f'{name}, row {row}: a quotation mark (") is not closed, so the rows after it '
            "would be lost. Close it or remove it."
        )


def _refuse_long_rows(grid: Grid, header: int, rows: Ints, separator: str, name: str) -> None:
    """An unquoted separator inside a value moves every later cell into the wrong column."""
    width, lengths = int(grid.lengths[header]), grid.lengths[rows]
    shifted = np.zeros(len(rows), dtype=bool)
    long = np.flatnonzero(lengths > width)
    for column in range(width, int(lengths.max())):
        shifted[long] |= grid.is_filled[grid.places(rows[long], column)]
        long = long[lengths[long] > column + 1]
    if not grid.is_filled[grid.places(rows, width - 1)].all():
        # What was pushed off the end may itself have been an empty cell.
        shifted |= lengths > max(width, int(np.bincount(lengths).argmax()))
    if shifted.any():
        first = np.argmax(shifted)
        raise InputError(
            f"{name}, row {rows[first] + 1} has {lengths[first]} cells, but the header in row "
            f"{header + 1} has {width}. Put quotes around any value that contains "
            f"{separator!r}, and give every column a name."
        )


def _check_short_rows(grid: Grid, header: int, rows: Ints, name: str) -> list[str]:
    width = max((i + 1 for i, cell in enumerate(grid.row(header)) if cell), default=0)
    short = grid.lengths[rows] < width
    if not short.any():
        return []
    if short.mean() < _HABIT or not short[:-1].any():
        row = rows[short][0]
        cause = "The file may have been cut off. " if row == rows[-1] else ""
        raise InputError(
            f"{name}, row {row + 1} has {counted(grid.lengths[row], 'cell')}, but the header has "
            f"{width}. {cause}Complete the row, with separators for any empty cells."
        )
    return [
        f"{counted(short.sum(), 'row')} ({listed((rows[short] + 1).tolist())}) had fewer cells "
        "than the header; the last cells were taken to be blank."
    ]
