"""CSV and its relatives. pyarrow splits the text, in rows of any lengths."""

import re
from collections import defaultdict
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from poolboost.data import limits
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import TEXT, Texts, western_text
from poolboost.errors import InputError
from poolboost.formula_guard import unguarded
from poolboost.reading.formats import damaged_rows
from poolboost.reading.formats.data_rows import data_rows
from poolboost.reading.formats.grid import CellGrid
from poolboost.reading.formats.source_file import SourceFile
from poolboost.text import quoted

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_BYTES = 1 << 21
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


def read(file: SourceFile) -> Table:
    name, data = file.name, _as_utf8(file.data, file.name, file.options.encoding)
    n_lines = max(data.count(b"\n"), data.count(b"\r") if b"\r" in data else 0)
    limits.check(name, n_lines - limits.MAX_TITLE_ROWS - 1, limits.MAX_ROWS, "rows")
    head = b"".join(data[:_HEAD_BYTES].splitlines(keepends=True)[: limits.MAX_TITLE_ROWS + 1])
    head = head.decode(errors="ignore").encode()
    present = [mark for mark in _SEPARATORS if mark.encode() in head] or [","]
    samples = {mark: _split(_tight(head, mark), mark, 1, file) for mark in present}
    separator = max(samples, key=lambda mark: _score(samples[mark]))
    lengths = samples[separator].lengths.tolist()
    width = mode([length for length in lengths if length > 1] or [1])
    limits.check(name, n_lines * width, limits.MAX_CELLS, "cells")
    data = _tight(data, separator)
    grid = _split(data, separator, width, file)
    if b'"' in data and (broken := damaged_rows.cells_with_breaks(grid)):
        _refuse_open_quotes(data, separator, width, file)
        damaged_rows.check_swallowed_rows(grid, broken, separator, file)
    if b"'" in data:
        grid.columns = [_unguarded(column) for column in grid.columns]
    rows = data_rows(grid, name)
    if len(rows) and grid.has_header:
        damaged_rows.refuse_long_rows(grid, rows, separator, name)
        damaged_rows.check_short_rows(grid, rows, file)

    def series(column: int) -> "pd.Series":
        return pd.Series(pd.arrays.ArrowExtensionArray(grid.texts(rows, column)))

    fields = {"path": file.path, "separator": separator}
    return Table.of(name, grid.headers, series, rows + 1, file.options, **fields)


def _as_utf8(data: bytes, name: str, encoding: str | None) -> bytes:
    not_text = InputError(
        f"{name} is not a table in a known form, nor text in "
        f"{encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as CSV (UTF-8) or xlsx, or name "
        "its encoding with `encoding=`."
    )
    try:
        if encoding or not data.isascii():
            text = data.decode(encoding) if encoding else western_text(data)
            data = text.replace("\ufeff", "").encode()
    except LookupError:
        raise InputError(
            f"`encoding=` is {quoted(encoding)}, which is no encoding. Try cp1251, cp1250 or gbk."
        ) from None
    except UnicodeError:
        raise not_text from None
    if b"\0" in data:
        raise not_text
    if not data or data.isspace():
        raise InputError(f"{name} is empty. Export it again.")
    return data


def _cell_start(separator: str) -> bytes:
    return rb"(?<![^\r\n%b])" % re.escape(separator).encode()


def _tight(data: bytes, separator: str) -> bytes:
    """Without spaces before an opening quotation mark, which people type after a comma."""
    if b'"' not in data or not any(f'{start} "'.encode() in data for start in f"{separator}\n "):
        return data
    return re.sub(_cell_start(separator) + rb" *+(%b)" % _QUOTED, rb"\1", data)


def _split(data: bytes, separator: str, width: int, file: SourceFile) -> CellGrid:
    """Every row of the text. Those of another length than ``width`` take a pass per length."""
    columns, others = _rows_of_width(data, separator, width)
    lengths = np.full(len(columns[0]) + sum(map(len, others.values())), width)
    if not others:
        return CellGrid(columns, lengths, file.names)
    widest = max(width, *others)
    limits.check(file.name, widest, limits.MAX_COLUMNS, "columns")
    limits.check(file.name, widest * len(lengths), limits.MAX_CELLS, "cells")
    parts = {width: columns}
    for length, texts in others.items():
        lengths[list(texts)] = length
        parts[length] = _rows_of_width("\n".join(texts.values()).encode(), separator, length)[0]
    places = np.argsort(np.concatenate([np.flatnonzero(lengths == length) for length in parts]))
    blanks = {length: pa.repeat(pa.scalar("", TEXT), len(parts[length][0])) for length in parts}

    def whole(column: int) -> Texts:
        pieces = [part[column] if column < n else blanks[n] for n, part in parts.items()]
        return pa.concat_arrays(pieces).take(places)

    return CellGrid(map(whole, range(widest)), lengths, file.names)


def _rows_of_width(
    data: bytes, separator: str, width: int
) -> tuple[list[Texts], dict[int, dict[int, str]]]:
    """The columns of the rows with this many cells, and the other rows by length and position."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(data),
        # In one block, an unclosed quotation mark cannot run past a block's end.
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
    )
    return [column.combine_chunks() for column in table.columns], others


def _score(head: CellGrid) -> tuple[int, int]:
    """How many of the names a separator reveals, then how many columns."""
    # With no name to go by, trust the first row: decimal commas split only the rows below it.
    return head.n_found, head.width if head.n_found else head.lengths[np.argmax(head.n_filled > 0)]


def _unguarded(column: Texts) -> Texts:
    """Without the apostrophes that keep a spreadsheet from running text such as +ve."""
    if not pc.any(pc.match_substring(column, "'")).as_py():
        return column
    encoded = column.dictionary_encode()
    return pa.array(map(unguarded, encoded.dictionary.to_pylist()), TEXT).take(encoded.indices)


def _refuse_open_quotes(data: bytes, separator: str, width: int, file: SourceFile) -> None:
    """A stray quotation mark swallows the rows after it into one cell."""
    start = _cell_start(separator)
    closed = start + _QUOTED + rb" *+(?![^\r\n%b])" % re.escape(separator).encode()
    opened = re.finditer(closed + b"|" + start + b'(%b|")' % _QUOTED, data)
    for stray in (found for found in opened if found[1]):
        if stray[1] == b'"' or re.search(rb"[\r\n]", stray[1]):
            row = len(_split(data[: stray.start()] + b"x", separator, width, file))
            raise InputError(
                f'{file.name}, row {row}: a quotation mark (") is not closed, so the rows after it '
                "would be lost. Close it or remove it.",
                rows=[row],
            )
