"""The pieces of a report. All their text is plain, and the template escapes it."""

from dataclasses import dataclass, field

import pandas as pd

from poolboost.report.plots import plot
from poolboost.report.style import svg_text

_PLOT_INCHES = 4.1


@dataclass(frozen=True)
class Table:
    """The first column names each row, and the rest are numbers."""

    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Block:
    """Sentences with a plot beside them. ``readings`` go under the sentences, ``table`` below."""

    sentences: list[str]
    heading: str = ""
    svg: str = ""
    table: Table | None = None
    readings: Table | None = None


@dataclass(frozen=True)
class Section:
    """``findings`` and ``cautions`` are repeated at the top of the page."""

    blocks: list[Block]
    method: str = ""
    findings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def drawn(frame: pd.DataFrame) -> str:
    """An explanation table as a plot for the page."""
    return svg_text(plot(frame, width=_PLOT_INCHES))


def note(*sentences: str) -> Section:
    """A section that only says why it has nothing to show."""
    return Section([Block(list(sentences))])
