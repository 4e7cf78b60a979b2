"""A sheet or text file as rows and columns of text, and its header."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Ints
from poolboost.data import limits
from poolboost.data.cells.values import TEXT, Texts, matches
from poolboost.text import fold


class CellGrid:
    """Columns of equal length, whose cells are held without their surrounding spaces.

    ``lengths`` counts the cells that each row had in the file. The header is the first row with
    the most of the ``names``, of which it holds ``n_found``.
    """

    def __init__(self, columns: Iterable[Texts], lengths: Ints, names: Sequence[str]) -> None:
        self.columns, self.lengths = list(map(_trimmed, columns)), lengths
        self.header, self.n_found = find_header(self._rows(0, limits.MAX_TITLE_ROWS + 1), names)

    @property
    def width(self) -> int:
        return int(self.lengths[self.header])

    @property
    def headers(self) -> list[str]:
        return self.row(self.header) if self.has_header else [""] * len(self.columns)

    @property
    def has_header(self) -> bool:
        """False for a bare matrix of numbers."""
        numeric = matches(pa.array(self.row(self.header), TEXT), r"[-+\d.e]*|NA").all()
        return bool(self.n_found or not numeric)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def filled(self) -> list[Bools]:
        return [pc.binary_length(column).to_numpy() > 0 for column in self.columns]

    @cached_property
    def n_filled(self) -> Ints:
        """Cells with something in them, for each row."""
        count = np.zeros(len(self), np.int64)
        for filled in self.filled:
            count += filled
        return count

    def _rows(self, start: int, count: int) -> list[list[str]]:
        by_column = [column.slice(start, count).to_pylist() for column in self.columns]
        return [list(row) for row in zip(*by_column, strict=True)]

    def row(self, row: int) -> list[str]:
        return self._rows(row, 1)[0][: self.lengths[row]]

    def texts(self, rows: Ints, column: int) -> Texts:
        """A column's cells in these rows, which are in order."""
        if len(rows) and rows[-1] - rows[0] + 1 == len(rows):
            return self.columns[column].slice(rows[0], len(rows))
        return self.columns[column].take(rows)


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
    score = [(n, count > 0, count >= typical) for n, count in zip(found, filled, strict=True)]
    if not score:
        return 0, 0
    best = score.index(max(score))
    return best, found[best]
