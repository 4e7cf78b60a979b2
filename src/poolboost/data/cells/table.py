"""A table and its columns, which know how the user numbers their rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.values import LETTER, Cells, among, matches
from poolboost.data.frames import name_rows
from poolboost.data.levels import DITTOS
from poolboost.errors import Answer, InputError
from poolboost.text import counted, fold, listed, quoted, suggestion

_EXPONENT = r"\d(?:[.,]\d{1,5})?E\+1[1-5]|\d(?:[.,]\d+)?[Ee]\+(?:1[6-9]|[2-9]\d)"
FAILED_FORMULA = (
    rf"#{LETTER}(?:{LETTER}|[\d/_.' -])*[!?]|####+|(?:Err|Fehler|Error|Errore|Erro|Fout): ?\d\d\d"
    r"|#(?:NV|N/[BDC]|N\.A\.|I/T|Н/Д|GETTING_DATA|SAKNAS|PUUTTUU|YOK|HIÁNYZIK|NIEDOSTĘPNY)"  # noqa: RUF001
)
"""Spreadsheets' error values, in any language."""
Rows: TypeAlias = list[Any] | Ints | Bools
"""Rows in view, by their positions or as a mask."""
_NAMED_ROWS = 1000
_ROUNDED = (
    "is a long identifier that was rounded as a number, so different ones may now look alike. "
    "Store the column as text and export it again."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Some or all of the data rows of a file or frame."""

    name: str
    headers: Sequence[str]
    cells: Callable[[int], Cells]
    """The whole column at a position; cached."""
    row_numbers: NDArray[Any]
    """Of every data row: as a spreadsheet shows them, or a frame's index."""
    options: TableOptions
    path: Path | None = None
    separator: str | None = None
    merged: frozenset[int] = frozenset()
    """Columns in which a workbook merges cells across rows."""
    uncalculated: Mapping[int, int] = dataclasses.field(default_factory=dict)
    """Columns with formulas that have no value, each with the number of such a row."""
    joined: Mapping[int, Sequence[tuple[Table, Ints]]] = dataclasses.field(default_factory=dict)
    """Columns from second tables: each such table, and each row's position in it or -1."""
    asked: tuple[str, ...] = ()
    """Every column that this reading names. A week among them decides what its year means."""
    numbered: bool = True
    """False where the rows are those of no file, but the specimens that a table of tests names."""
    chosen: Ints | None = None
    """Positions of the rows in view; None for all."""

    @classmethod
    def of(
        cls,
        name: str,
        headers: Sequence[object],
        series: Callable[[int], pd.Series],
        row_numbers: NDArray[Any],
        options: TableOptions,
        **fields: Any,
    ) -> Table:
        """A table whose columns are fetched, by their positions, when first needed."""
        texts = [str(header) for header in headers]
        cells = cache(lambda index: Cells(series(index), options.blanks_of(texts[index])))
        return cls(name, texts, cells, row_numbers, options, **fields)

    def __len__(self) -> int:
        return len(self.row_numbers if self.chosen is None else self.chosen)

    @property
    def positions(self) -> Ints:
        return np.arange(len(self)) if self.chosen is None else self.chosen

    @property
    def index(self) -> pd.Index[Any]:
        """The user's numbers for the rows in view, as the index of a frame."""
        index: pd.Index[Any] = pd.Index(self.row_numbers[self.positions], name="row")
        return index

    def take(self, keep: Bools) -> Table:
        return self if keep.all() else dataclasses.replace(self, chosen=self.positions[keep])

    def at(self, rows: Ints) -> Table:
        """These rows of the view, which may repeat."""
        return dataclasses.replace(self, chosen=self.positions[rows])

    def with_columns(self, headers: Sequence[str], cells: Callable[[int], Cells]) -> Table:
        """The table with more columns, which ``cells`` gives by their positions among them."""
        width = len(self.headers)
        both = cache(lambda index: self.cells(index) if index < width else cells(index - width))
        return dataclasses.replace(self, headers=[*self.headers, *headers], cells=both)

    def numbers_of(self, rows: Rows) -> NDArray[Any]:
        """The user's numbers for these rows, each once."""
        return pd.unique(self.row_numbers[self.positions[rows]])

    def __contains__(self, name: str) -> bool:
        return bool(self._candidates(name))

    def __getitem__(self, name: str) -> Column:
        return self.column_at(self.position_of(name))

    def position_of(self, name: str) -> int:
        found = self._candidates(name)
        if not found and not any(self.headers):
            raise InputError(f"{self.name} has no header. Add a first row that names the columns.")
        if not found:
            raise InputError(
                f"{self.name} has no column {quoted(name)}. "
                + suggestion(name, self.headers, "columns"),
                columns=[name],
            )
        if not all(self.cells(i).values.equals(self.cells(found[0]).values) for i in found[1:]):
            raise InputError(
                f"{self.name} has {len(found)} different columns called {quoted(name)} "
                f"(columns {listed([i + 1 for i in found])}). Rename all but one.",
                columns=[name],
            )
        return found[0]

    def column_at(self, index: int) -> Column:
        name = self.headers[index].strip() or str(index + 1)
        if row := self.uncalculated.get(index):
            raise InputError(
                f"{self.name}, row {row}, column {quoted(name)}: a formula was never calculated, "
                "so the file holds no value for it. Open the workbook in a spreadsheet program, "
                "recalculate it and save it.",
                rows=[row],
                columns=[name],
            )
        return Column(
            self, name, self.cells(index), index in self.merged, self.joined.get(index, ())
        )

    def _candidates(self, name: str) -> list[int]:
        exact = [i for i, header in enumerate(self.headers) if header.strip() == name.strip()]
        wanted = fold(name)
        return exact or [i for i, header in enumerate(self.headers) if fold(header) == wanted]

    def name_rows(self, rows: Rows) -> str:
        numbers = pd.Index(self.numbers_of(rows), name="row")
        return name_rows(numbers, np.arange(len(numbers)))

    def error(self, rows: Rows, problem: str) -> InputError:
        message = f"{self.name}, {self.name_rows(rows)}: {problem}"
        return InputError(message, rows=self.numbers_of(rows).tolist())


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column in the rows that its table has in view."""

    table: Table
    name: str
    cells: Cells
    merged: bool = False
    joined: Sequence[tuple[Table, Ints]] = ()

    def in_view(self, whole: NDArray[Any]) -> NDArray[Any]:
        return whole if self.table.chosen is None else whole[self.table.chosen]

    @cached_property
    def codes(self) -> Ints:
        return self.in_view(self.cells.codes)

    @cached_property
    def counts(self) -> Ints:
        """The rows in view that hold each distinct value."""
        return np.roll(np.bincount(self.codes + 1, minlength=self.cells.n_distinct), -1)

    @property
    def used(self) -> Bools:
        """The distinct values that some row in view holds, but for the blanks."""
        return (self.counts > 0) & ~self.cells.blank

    @property
    def blank(self) -> Bools:
        """For each row."""
        return self.cells.blank[self.codes]

    def text(self, row: int) -> str:
        return str(self.cells.texts[int(self.codes[row])].as_py())

    def texts(self) -> NDArray[np.object_]:
        texts: NDArray[np.object_] = self.cells.texts.to_numpy(zero_copy_only=False)
        return texts[self.codes]

    def key_codes(self, *, as_written: bool = False) -> Ints:
        """A code for each row, shared by rows with the same identifier; -1 for a blank."""
        cells = self.cells
        if cells.values.dtype.kind == "f":
            self.refuse_rows(self.in_view(np.abs(cells.floats) >= 2**53), _ROUNDED)
        elif not (cells.numeric or cells.all_digits):
            self.refuse(matches(cells.texts, _EXPONENT), _ROUNDED)
            self.refuse_errors_and_dittos()
        same = cells.spellings
        if as_written and not cells.numeric:
            same = pc.index_in(cells.texts, cells.texts).to_numpy().astype(np.int64)
        return np.where(cells.blank & ~self._in_numbering(), -1, same)[self.codes]

    def value_codes(self, rows: Ints | slice = slice(None)) -> Ints:
        """For each row, the first distinct value with its spelling; -1 for a blank. No checks."""
        return np.where(self.cells.blank, -1, self.cells.spellings)[self.codes[rows]]

    def _in_numbering(self) -> Bools:
        """Keys such as 99 that follow 98, though 99 is a blank in every column."""
        cells, found = self.cells, np.zeros(self.cells.n_distinct, dtype=bool)
        for index in np.flatnonzero(cells.stated_blank).tolist():
            key = cells.keys[index].as_py()
            if key.isdecimal() and key in self.table.options.blank:
                found[index] = among(cells.keys, [str(int(key) - 1)]).any()
        return found

    def refuse_failed_formulas(self) -> None:
        if not self.cells.numeric:
            failed = matches(self.cells.texts, FAILED_FORMULA)
            self.refuse(failed, "is a formula that failed. Correct it or clear the cell.")

    def refuse_errors_and_dittos(self) -> None:
        """Texts that would pass for one label, though each cell stands for something else."""
        self.refuse_failed_formulas()
        dittos = among(self.cells.folded, DITTOS)
        self.refuse(dittos, "is a ditto mark. Write the value on every row.")

    def error(self, rows: Rows, problem: str) -> InputError:
        """An error in these cells. With no rows, ``problem`` follows the column's name."""
        table = self.table
        for other, source in self.joined:
            if (there := self.in_view(source)[rows]).min(initial=0) >= 0:
                table, rows = other, there
                break
        place = f"{table.name}: column {quoted(self.name)}"
        if len(rows):
            place = f"{table.name}, {table.name_rows(rows)}, column {quoted(self.name)}:"
        numbers = table.numbers_of(rows).tolist()
        return InputError(f"{place} {problem}", rows=numbers, columns=[self.name])

    def error_at_first(self, bad: Bools, problem: str) -> InputError:
        """An error that quotes the first bad cell. ``problem`` follows its text."""
        rows = np.flatnonzero(bad)
        shown = quoted(self.text(rows[0])) if self.text(rows[0]) else "an empty cell"
        n_others = len(self.table.numbers_of(rows)) - 1
        others = f" (and {counted(n_others, 'more cell')})" if n_others else ""
        error = self.error(rows[:1], f"{shown}{others} {problem}")
        error.rows = self.error(rows[:_NAMED_ROWS], problem).rows
        return error

    def refuse_rows(self, bad: Bools, problem: str) -> None:
        """Raise for the first bad row, if any. ``problem`` follows the cell's text."""
        if bad.any():
            raise self.error_at_first(bad, problem)

    def ask(
        self, name: str, rows: Bools, problem: str, answers: Sequence[Answer], if_accepted: str
    ) -> None:
        """`TableOptions.ask` about these cells, worded as `refuse_rows` would."""
        error = self.error_at_first(rows, problem)
        self.table.options.ask(
            name, str(error), answers, if_accepted, rows=error.rows, columns=error.columns
        )

    def refuse(self, bad_values: Bools, problem: str) -> None:
        """Raise for the first row in view that holds a bad distinct value. No blank is bad."""
        if bad_values.any():
            self.refuse_rows((bad_values & ~self.cells.blank)[self.codes], problem)


def pandas_table(frame: pd.DataFrame, options: TableOptions, name: str, **fields: Any) -> Table:
    """A frame as a table, in which any named levels of its index are columns too."""
    index = frame.index
    levels = [level for level in index.names if level is not None and level not in frame.columns]

    def series(position: int) -> pd.Series:
        if position < frame.shape[1]:
            return frame.iloc[:, position]
        return pd.Series(index.get_level_values(levels[position - frame.shape[1]]))  # type: ignore[arg-type]

    plain = index.nlevels == 1 and index.is_unique
    numbers = index.to_numpy() if plain else np.arange(len(frame))
    return Table.of(name, [*frame.columns, *levels], series, numbers, options, **fields)
