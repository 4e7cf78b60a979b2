"""From rows of text to a table: finds the header and sets aside rows that are not data."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import TEXT, Cells, Texts, flags, matches
from poolboost.errors import InputError
from poolboost.text import counted, fold, listed

_TOTAL = r"(?i)(?:grand |sub-? ?)?(?:totals?|sum):?"
_NAMED_TOTAL = r"(?i)(?:.* )?(?:sub-?)?totals?(?:[: ].*)?|sum:?"
_ROWS_AT_ONCE = 512


class Grid:
    """Rows of any lengths, held as one flat array of cells without their surrounding spaces."""

    def __init__(self, rows: Iterable[Sequence[str]], name: str) -> None:
        chunks, lengths = [pa.array([], TEXT)], [np.zeros(0, np.int64)]
        for batch in _batches(rows):
            lengths.append(np.fromiter(map(len, batch), np.int64, len(batch)))
            if lengths[-1].max() > limits.MAX_COLUMNS:
                raise too_large(name, limits.MAX_COLUMNS, "columns")
            chunks.append(pc.utf8_trim(pa.array(batch, pa.list_(TEXT)).flatten(), " \t\u00a0"))
        self.flat: Texts = pa.concat_arrays([*chunks, pa.array([""], TEXT)])
        self.lengths: Ints = np.concatenate(lengths)
        self.starts: Ints = np.cumsum(self.lengths) - self.lengths
        self.stored_numbers: Bools | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def is_filled(self) -> Bools:
        return flags(pc.not_equal(self.flat, ""))

    @cached_property
    def n_filled(self) -> Ints:
        """Cells with something in them, for each row."""
        sums = np.add.reduceat(self.is_filled, self.starts, dtype=np.int32)
        return np.where(self.lengths > 0, sums, 0).astype(np.int64)

    def row(self, row: int) -> list[str]:
        return list(self.flat.slice(self.starts[row], self.lengths[row]).to_pylist())

    def places(self, rows: Ints, column: int) -> Ints:
        """Where a column's cells are in ``flat``; the last, empty cell for rows that end early."""
        return np.where(column < self.lengths[rows], self.starts[rows] + column, len(self.flat) - 1)

    def cells(self, rows: Ints, column: int) -> Cells:
        places = self.places(rows, column)
        values = pd.Series(pd.arrays.ArrowExtensionArray(self.flat.take(places)))
        return Cells(values, None if self.stored_numbers is None else self.stored_numbers[places])


def _batches(rows: Iterable[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, _ROWS_AT_ONCE)):
        yield batch


def too_large(name: str, limit: int, unit: str) -> InputError:
    return InputError(
        f"{name} has more than {limit:,} {unit}, which is the limit. "
        "Export only the rows and columns that you need."
    )


def find_header(rows: Sequence[Sequence[str]], names: Iterable[str]) -> tuple[int, int]:
    """The first row that holds the most of the names, and how many it holds."""
    wanted = {fold(name) for name in names}
    folded = [{fold(cell) for cell in row[: limits.MAX_COLUMNS]} - {""} for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    typical = np.median([count for count in filled if count] or [0])
    merit = [
        (len(wanted & cells), count > 0, count >= typical)
        for cells, count in zip(folded, filled, strict=True)
    ]
    if not merit:
        return 0, 0
    best = merit.index(max(merit))
    return best, merit[best][0]


def data_rows(grid: Grid, header: int) -> tuple[Ints, list[str]]:
    """The rows below the header that hold data, and a note for each other kind found there."""
    rows = np.flatnonzero(grid.n_filled)
    rows = rows[rows > header]
    notes = []
    if len(rows) and header >= 0 and grid.n_filled[header] == 1:
        # With one column, an empty cell between others is a blank value and keeps its place.
        between = np.arange(rows[0], rows[-1] + 1)
        rows = between[grid.lengths[between] > 0]
        if len(rows) < len(between):
            notes.append(f"Skipped {counted(len(between) - len(rows), 'empty line')}.")
    for find, what in [
        (_footnotes, "text below the table"),
        (_repeated_headers, "the header again"),
        (_totals, "totals"),
    ]:
        if len(rows) and header >= 0 and (found := find(grid, header, rows)).any():
            numbers = listed((rows[found] + 1).tolist())
            notes.append(f"Skipped {counted(found.sum(), 'row')} holding {what}: {numbers}.")
            rows = rows[~found]
    return rows, notes


def _footnotes(grid: Grid, header: int, rows: Ints) -> Bools:
    """Lone cells at the end, set off by an empty row or by having no separators."""
    lone = (grid.n_filled[rows] == 1) & (grid.n_filled[header] > 1)
    trailing = np.logical_and.accumulate(lone[::-1])[::-1]
    if trailing[0] or (lone & ~trailing).any():
        return np.zeros(len(rows), dtype=bool)  # In this table, such rows are data.
    set_off = trailing & ((grid.n_filled[rows - 1] == 0) | (grid.lengths[rows] == 1))
    set_off[set_off] = ~matches(grid.flat.take(grid.starts[rows[set_off]]), r"[\d.,]+")
    return np.asarray(np.logical_or.accumulate(set_off))


def _repeated_headers(grid: Grid, header: int, rows: Ints) -> Bools:
    """As left by joining several exports."""
    same: Bools = (grid.n_filled[rows] == grid.n_filled[header]) & (grid.n_filled[header] > 1)
    for column, name in reversed(list(enumerate(grid.row(header)))):
        if not same.any():
            break
        cells = pc.utf8_ltrim(grid.flat.take(grid.places(rows[same], column)), '\ufeff"')
        same[same] = flags(pc.equal(pc.utf8_rtrim(cells, '"'), name))
    return same


def _totals(grid: Grid, header: int, rows: Ints) -> Bools:
    """Rows that start with a word like Total, and add up, end the table or have rare gaps."""
    width = int(grid.lengths[header])
    first = grid.places(rows, 0)
    for column in range(1, width):
        if not (empty := ~grid.is_filled[first]).any():
            break
        first[empty] = grid.places(rows[empty], column)
    labels = grid.flat.take(first)
    named = matches(labels, _NAMED_TOTAL)
    totals = np.zeros(len(rows), dtype=bool)
    if named.all() or not named.any():
        return totals
    for column in range(width):
        filled = grid.is_filled[grid.places(rows, column)]
        if filled[~named].all():
            totals |= named & ~filled
    if (named & ~totals).any() and any(
        _adds_up(grid.flat.take(grid.places(rows, column)), named) for column in range(width)
    ):
        return named
    plain = matches(labels, _TOTAL)
    totals[-1] |= plain[-1] and not (plain & ~totals)[:-1].any()
    return totals


def _adds_up(cells: Texts, named: Bools) -> bool:
    """Whether each named row holds the sum since the one before it, or since the start."""
    counts = pc.if_else(matches(cells, r"\d{1,9}"), cells, "0").cast(pa.int64()).to_numpy()
    stated, running = counts[named], np.cumsum(counts * ~named)[named]
    right = (stated == running) | (stated == np.diff(running, prepend=0))
    return bool(right.all() and stated.max() > counts[~named].max())


def grid_table(
    grid: Grid,
    header: int,
    rows: Ints,
    *,
    name: str,
    path: Path,
    options: TableOptions,
    notes: Sequence[str],
    separator: str | None = None,
    merged: frozenset[int] = frozenset(),
) -> Table:
    """The table of these rows. A header of -1 means that there is none."""
    headers = grid.row(header) if header >= 0 else [""] * int(grid.lengths.max())
    cells = cache(lambda column: grid.cells(rows, column))
    return Table(name, headers, cells, rows + 1, options, path, separator, merged, tuple(notes))


def header_row(grid: Grid, names: Iterable[str], name: str) -> int:
    """The position of the header, or -1 for a bare matrix of numbers."""
    if not grid.is_filled.any():
        raise InputError(f"{name} is empty. Export it again.")
    head = [grid.row(row) for row in range(min(len(grid), limits.MAX_TITLE_ROWS + 1))]
    header, n_found = find_header(head, names)
    numeric = matches(pa.array(head[header], TEXT), r"[-+\d.e]*|NA").all()
    return -1 if not n_found and numeric else header
