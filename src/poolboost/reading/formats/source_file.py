"""A file to be read, with what all formats share: unpacking, damage, and the choice of a sheet."""

import bz2
import gzip
import io
import lzma
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poolboost.data import limits
from poolboost.data.cells.options import TableOptions
from poolboost.data.cells.table import Table
from poolboost.errors import Answer, InputError
from poolboost.text import fold, quoted, quoted_list, suggestion

_COMPRESSED = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_BLOCK_BYTES = 1 << 24
_OFFERED = 20


@dataclass(frozen=True)
class SourceFile:
    """A file's unpacked bytes, and the ``names`` of the columns that are wanted from it."""

    path: Path
    data: bytes
    names: Sequence[str]
    options: TableOptions
    sheet_keyword: str | None = None
    """The setting that picks its sheet, if there is one."""

    @property
    def name(self) -> str:
        return self.path.name

    def table(self, headers: Sequence[str], series: Callable[[int], Any], n_rows: int) -> Table:
        """A table of typed columns, with rows numbered from 1."""
        numbers = np.arange(n_rows) + 1
        return Table.of(self.name, headers, series, numbers, self.options, path=self.path)

    def chosen_title(self, titles: Sequence[str], score: Callable[[str], int], noun: str) -> str:
        """The sheet that the user named, or else that of the highest score. An empty one has -1."""
        keyword = self.sheet_keyword
        if keyword and (named := getattr(self.options, keyword)) is not None:
            if found := [title for title in titles if fold(title) == fold(named)]:
                return found[0]
            hint = suggestion(named, titles, f"{noun}s")
            raise InputError(f"{self.name} has no {noun} {quoted(named)}. {hint}")
        scores = [score(title) for title in titles]
        if (most := max(scores, default=-1)) < 0:
            raise InputError(f"{self.name} is empty: it has no {noun} with data. Export it again.")
        best = [title for title, each in zip(titles, scores, strict=True) if each == most]
        if len(best) > 1:
            shown = quoted_list(best, _OFFERED)
            cause = f"{self.name} has several {noun}s that could be meant: {shown}."
            answers = [Answer("Another is meant: save it as a file of its own", {})]
            if keyword:
                answers = [Answer(f"Read {quoted(one)}", {keyword: one}) for one in best[:_OFFERED]]
            self.options.ask("sheet", cause, answers, "Read the first")
        return best[0]


@contextmanager
def damage_reported(name: str, kind: str, causes: str = "damaged") -> Iterator[None]:
    """Turn whatever a library raises on a bad file into a message. Rust's panics are included."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise InputError(
            f"{name} cannot be opened as {kind} ({quoted(error)[1:-1]}). It may be {causes}: save "
            "it again, or as CSV."
        ) from None


def unpacked_bytes(path: Path) -> bytes:
    """What a file holds, after any gzip, bzip2 or xz is undone."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            limits.check(path.name, size, limits.MAX_FILE_BYTES, "bytes")
            data = file.read(size or limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    limits.check(path.name, len(data), limits.MAX_FILE_BYTES, "bytes")
    library = next((each for start, each in _COMPRESSED.items() if re.match(start, data)), None)
    if library is None:
        return data
    unpacked = io.BytesIO()
    with damage_reported(path.name, "a compressed file"), library.open(io.BytesIO(data)) as file:
        while unpacked.write(file.read(_BLOCK_BYTES)):
            limits.check(path.name, unpacked.tell(), limits.MAX_FILE_BYTES, "bytes when unpacked")
    return unpacked.getvalue()
