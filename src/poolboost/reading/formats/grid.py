"""A sheet or text file as rows and columns of text, and the table that it holds."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import TEXT, Cells, Texts, flags, matches
from poolboost.errors import InputError
from poolboost.text import fold


class CellGrid:
    """Columns of equal length, whose cells are held without their surrounding spaces.

    ``lengths`` counts the cells that each row had in the file. ``stored_numbers`` marks, for each
    column, the cells that a workbook held as true numbers.
    """

    def __init__(
        self, columns: Iterable[Texts], lengths: Ints, stored_numbers: Sequence[Bools] = ()
    ) -> None:
        self.columns = list(map(_trimmed, columns))
        self.lengths, self.stored_numbers = lengths, stored_numbers

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def filled(self) -> list[Bools]:
        return [flags(pc.not_equal(column, "")) for column in self.columns]

    @cached_property
    def n_filled(self) -> Ints:
        """Cells with something in them, for each row."""
        count = np.zeros(len(self), np.int64)
        for filled in self.filled:
            count += filled
        return count

    def rows(self, start: int, count: int) -> list[list[str]]:
        by_column = [column.slice(start, count).to_pylist() for column in self.columns]
        return [list(row) for row in zip(*by_column, strict=True)]

    def row(self, row: int) -> list[str]:
        return self.rows(row, 1)[0][: self.lengths[row]]

    def texts(self, rows: Ints, column: int) -> Texts:
        """A column's cells in these rows, which are in order."""
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
            return self.columns[column].slice(rows[0], len(rows))
        return self.columns[column].take(rows)

    def header(self, names: Iterable[str], name: str) -> int:
        """The position of the header, or -1 for a bare matrix of numbers."""
        if not self.n_filled.any():
            raise InputError(f"{name} is empty. Export it again.")
        head = self.rows(0, limits.MAX_TITLE_ROWS + 1)
        header, n_found = find_header(head, names)
        numeric = matches(pa.array(head[header], TEXT), r"[-+\d.e]*|NA").all()
        return -1 if not n_found and numeric else header

    def table(self, header: int, rows: Ints, **fields: Any) -> Table:
        """The table of these rows. ``fields`` are its other fields."""

        def cells(column: int) -> Cells:
            values = pd.Series(pd.arrays.ArrowExtensionArray(self.texts(rows, column)))
            return Cells(values, self.stored_numbers[column][rows] if self.stored_numbers else None)

        headers = self.row(header) if header >= 0 else [""] * len(self.columns)
        return Table(headers=headers, cells=cache(cells), row_numbers=rows + 1, **fields)


def _trimmed(column: Texts) -> Texts:
    characters = np.frombuffer(column.buffers()[2] or b"", np.int8)
    has_spaces = characters.min(initial=127) <= ord(" ")  # Bytes beyond ASCII are negative.
    return pc.utf8_trim(column, " \t\u00a0") if has_spaces else column


def find_header(rows: Sequence[Sequence[str]], names: Iterable[str]) -> tuple[int, int]:
    """The first row that holds the most of the names, and how many it holds."""
    wanted, folded = {fold(name) for name in names}, cache(fold)
    found = [len(wanted.intersection(map(folded, row)) - {""}) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # R and pandas leave the header blank above the rows' names.
    filled = [n + (n > 0 and not row[0].strip()) for n, row in zip(filled, rows, strict=True)]
    typical = np.median([count for count in filled if count] or [0])
    merit = [(n, count > 0, count >= typical) for n, count in zip(found, filled, strict=True)]
    if not merit:
        return 0, 0
    best = merit.index(max(merit))
    return best, found[best]
