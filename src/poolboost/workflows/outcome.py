"""What a job produces: one kind of result for the command and the browser page alike.

A job yields the parts of its outcome in order, so that early ones are shown and saved while it
works on later ones. It neither prints nor writes. Notes and progress go through `feedback`; never
yield inside one of that module's ``with`` blocks, which would then cover the consumer too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Facts:
    """Labels and their texts. An ``aside`` is not the answer, and goes to standard error."""

    items: Sequence[tuple[str, str]]
    aside: bool = False


@dataclass(frozen=True)
class Paragraph:
    """Text. If ``verbatim``, its spacing matters, as in a model's summary."""

    text: str
    aside: bool = False
    verbatim: bool = False


@dataclass(frozen=True)
class Commands:
    """What to type next at a terminal. The browser page folds it away."""

    purpose: str
    lines: Sequence[str]


@dataclass(frozen=True)
class ShownTable:
    """A table to read, with floats rounded to ``digits`` significant digits."""

    frame: pd.DataFrame
    title: str = ""
    digits: int = 4


@dataclass(frozen=True)
class Tables:
    """The result's tables in full, by name. They make up the job's workbook.

    ``out`` is a file for them: a sheet for each if it ends in .xlsx, or else the first as CSV.
    """

    frames: Mapping[str, pd.DataFrame]
    out: Path | None = None


@dataclass(frozen=True)
class Json:
    """The result for programs, with any ``notes`` that the other parts already show."""

    value: Any
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Reserve:
    """The files that the job will write and those that it reads, checked before the long work.

    None stands for an output that was not asked for.
    """

    paths: Sequence[Path | None]
    inputs: Sequence[Path]


@dataclass(frozen=True)
class Files:
    """Files to write now, all or none. Frames among them also join the job's workbook.

    ``remove`` lists files of an earlier run that would be stale beside these.
    """

    contents: Mapping[Path, str | bytes | pd.DataFrame]
    remove: Sequence[Path] = ()


@dataclass(frozen=True)
class FilePreview:
    """The result of `preview`, which is light enough for a server that loads no tables."""

    columns: Sequence[str]
    date_columns: Sequence[str]
    n_rows: int
    rows: Mapping[int, Sequence[str]]
    """Cells as written, by the row's number in the file."""
    suggestions: Mapping[str, Mapping[str, Any]]
    other_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of further files, by the setting that names each file."""


Part: TypeAlias = Facts | Paragraph | Commands | ShownTable | Tables | Json | Reserve | Files
Outcome: TypeAlias = Iterator[Part]
