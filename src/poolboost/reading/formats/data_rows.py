"""Which rows below a header are data, and not units, totals, footnotes or the header again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.values import TEXT, Texts, among, flags, matches
from poolboost.errors import InputError
from poolboost.feedback import warn
from poolboost.reading.formats.grid import CellGrid
from poolboost.text import counted, listed

_TOTAL = r"(?i)(?:grand |sub-? ?)?(?:totals?|sum):?"
_NAMED_TOTAL = r"(?i)(?:.* )?(?:sub-?)?totals?(?:[: ].*)?|sum:?"
_UNIT = (
    r"(?i)[-=_\x{2012}-\x{2015}:]*|\(.*\)|\[.*\]|[%#]|°.?|[ymd]{1,4}(?:[-/.][ymd]{1,4}){2}"
    r"|years?|yrs?|months?|weeks?|days?|counts?|number|no\.|cycles?|ct|id|text|code|date|units?"
    r"|deg(?:rees)?|[mck]m|[mk]g|[mµu]l|\+/-|0/1|1/0|y/n|yes/no|pos/neg|positive/negative|m/f"
)


def data_rows(grid: CellGrid, name: str) -> Ints:
    """The rows below the header that hold data, with a note for each other kind found there."""
    if not len(rows := np.flatnonzero(grid.n_filled)):
        raise InputError(f"{name} is empty. Export it again.")
    if not grid.has_header or not len(rows := rows[rows > grid.header]):
        return rows
    if grid.n_filled[grid.header] == 1:
        # With one column, an empty row between others is a blank value and keeps its place.
        rows = np.arange(rows[0], rows[-1] + 1)
    for find, what in [
        (_footnotes, "text below the table"),
        (_repeated_headers, "the header again"),
        (_units, "units"),
        (_totals, "totals"),
    ]:
        if len(rows) and (found := find(grid, rows)).any():
            numbers = listed((rows[found] + 1).tolist())
            warn(f"Skipped {counted(found.sum(), 'row')} holding {what}: {numbers}.")
            rows = rows[~found]
    return rows


def _footnotes(grid: CellGrid, rows: Ints) -> Bools:
    """Lone cells at the end, set off by an empty row or by having no separators."""
    lone = (grid.n_filled[rows] == 1) & (grid.n_filled[grid.header] > 1)
    trailing = np.logical_and.accumulate(lone[::-1])[::-1]
    if not trailing[-1] or trailing[0] or (lone & ~trailing).any():
        return np.zeros(len(rows), dtype=bool)  # In this table, any such rows are data.
    set_off = trailing & ((grid.n_filled[rows - 1] == 0) | (grid.lengths[rows] == 1))
    set_off[set_off] = ~matches(grid.texts(rows[set_off], 0), r"[\d.,]+")
    return np.asarray(np.logical_or.accumulate(set_off))


def _repeated_headers(grid: CellGrid, rows: Ints) -> Bools:
    """As left by joining several exports."""
    same: Bools = (grid.n_filled[rows] == grid.n_filled[grid.header]) & (
        grid.n_filled[grid.header] > 1
    )
    for column, name in reversed(list(enumerate(grid.headers))):
        if not same.any():
            break
        same[same] = among(grid.texts(rows[same], column), [name, f'"{name}"'])
    return same


def _units(grid: CellGrid, rows: Ints) -> Bools:
    """A first row of units or dashes, one of which is found nowhere else in a full column."""
    found = np.zeros(len(rows), dtype=bool)
    cells = grid.row(rows[0])
    if (
        len(rows) > 1
        and grid.n_filled[grid.header] > 1
        and matches(pa.array(cells, TEXT), _UNIT).all()
    ):
        found[0] = any(
            not among(grid.texts(rows[1:], column), [cell, "+", *[""] * (cell == "-")]).any()
            for column, cell in enumerate(cells)
            if cell
        )
    return found


def _totals(grid: CellGrid, rows: Ints) -> Bools:
    """Rows that start with a word like Total, and add up, end the table or have rare gaps."""
    named, plain, totals = np.zeros((3, len(rows)), dtype=bool)
    unlabelled = np.ones(len(rows), dtype=bool)
    for column in range(grid.width):
        if (first := unlabelled & grid.filled[column][rows]).any():
            labels = grid.texts(rows[first], column)
            worded = flags(pc.greater_equal(labels, "A")) | flags(pc.match_substring(labels, " "))
            places, labels = np.flatnonzero(first)[worded], labels.filter(worded)
            named[places], plain[places] = matches(labels, _NAMED_TOTAL), matches(labels, _TOTAL)
        if not (unlabelled := unlabelled & ~first).any():
            break
    if named.all() or not named.any():
        return totals
    for column in range(grid.width):
        filled = grid.filled[column][rows]
        if filled[~named].all():
            totals |= named & ~filled
    columns = (grid.texts(rows, column) for column in range(grid.width))
    if (named & ~totals).any() and any(_adds_up(cells, named) for cells in columns):
        return named
    totals[-1] |= plain[-1] and not (plain & ~totals)[:-1].any()
    return totals


def _adds_up(cells: Texts, named: Bools) -> bool:
    """Whether each named row holds the sum since the one before it, or since the start."""
    counts = pc.if_else(matches(cells, r"\d{1,9}"), cells, "0").cast(pa.int64()).to_numpy()
    stated, running = counts[named], np.cumsum(counts * ~named)[named]
    right = (stated == running) | (stated == np.diff(running, prepend=0))
    return bool(right.all() and stated.max() > counts[~named].max())
