"""What a job produces: one kind of result for the command and the browser page alike.

A job yields the parts of its output in order, so that early ones are shown and saved while it
works on later ones. It neither prints nor writes. Notes and progress go through `feedback`; never
yield inside one of that module's ``with`` blocks, which would then cover the consumer too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Facts:
    """Labels and their texts. A ``secondary`` part is not the answer: it goes to stderr."""

    items: Sequence[tuple[str, str]]
    secondary: bool = False


@dataclass(frozen=True)
class Paragraph:
    """Text. If ``verbatim``, its spacing matters, as in a model's summary."""

    text: str
    secondary: bool = False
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
    ``on_page`` is how the browser page, which has room, also shows the first.
    """

    frames: Mapping[str, pd.DataFrame]
    out: Path | None = None
    on_page: Literal["listed", "plotted"] | None = None


@dataclass(frozen=True)
class Json:
    """The result for programs, with any ``notes`` that the other parts already show.

    ``combine`` makes one value of several pathogens' objects.
    """

    value: Any
    notes: Sequence[str] = ()
    combine: Callable[[list[Any]], Any] = list


@dataclass(frozen=True)
class PlannedFiles:
    """What the job will write in its folder, to be checked before the long work."""

    paths: Sequence[Path]


@dataclass(frozen=True)
class Files:
    """Files to write now, all or none. Frames among them also join the job's workbook.

    ``remove`` lists files of an earlier run that would be stale beside these.
    """

    contents: Mapping[Path, str | bytes | pd.DataFrame]
    remove: Sequence[Path] = ()


Part: TypeAlias = Facts | Paragraph | Commands | ShownTable | Tables | Json | PlannedFiles | Files
JobOutput: TypeAlias = Iterator[Part]
