"""Every page: one printable HTML file that needs no network and runs no script.

All the text of its pieces is plain, and the template escapes it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import jinja2
from markupsafe import Markup

from poolboost.printing import inert
from poolboost.report.plot_process import Svg

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("poolboost.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: value if isinstance(value, Markup) else inert(str(value)),
    trim_blocks=True,
)


@dataclass(frozen=True)
class TextTable:
    """Cells as they are to be printed. The first column names each row.

    ``numbers`` are set to the right and ``text`` to the left. A ``grid`` rules every cell, with
    room to write in it.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    look: Literal["numbers", "text", "grid"] = "numbers"


def table_of(
    names: Iterable[object], columns: Mapping[str, Iterable[str]], heading: str = ""
) -> TextTable:
    """A row for each name, and the cells under each heading. A blank column is left out."""
    cells = {title: list(column) for title, column in columns.items()}
    filled = {title: column for title, column in cells.items() if any(column)}
    rows = zip(map(str, names), *filled.values(), strict=True)
    return TextTable([heading, *filled], list(rows))


@dataclass(frozen=True)
class Block:
    """Sentences with a plot beside them, or above them if it is ``wide``.

    ``svg`` comes from `style.svg_text`. ``readings`` go under the sentences, and ``command``,
    ``facts`` (labels and texts) and ``table`` below the plot.
    """

    sentences: Sequence[str] = ()
    heading: str = ""
    svg: Svg = ""
    table: TextTable | None = None
    readings: TextTable | None = None
    facts: Sequence[tuple[str, str]] = ()
    command: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Section:
    """``method`` is small print at its end. ``findings`` and ``cautions`` go to the page's top.

    ``procedure`` is the section's part of a methods paragraph.
    """

    heading: str
    blocks: Sequence[Block]
    method: str = ""
    findings: Sequence[str] = ()
    cautions: Sequence[str] = ()
    new_page: bool = False
    procedure: str = ""


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    detail: str = ""


def note(heading: str, *sentences: str) -> Section:
    """A section of words alone."""
    return Section(heading, [Block(sentences)])


def render_page(
    title: str,
    sections: Sequence[Section],
    *,
    kind: str = "Pooled testing report",
    description: str = "",
    tiles: Sequence[Tile] = (),
    findings: Sequence[str] = (),
    cautions: Sequence[str] = (),
) -> str:
    """The page's HTML. It opens with these findings and cautions, then those of its sections."""
    return _TEMPLATES.get_template("page.html.jinja").render(
        title=title,
        kind=kind,
        description=description,
        tiles=tiles,
        findings=[*findings, *(text for section in sections for text in section.findings)],
        cautions=[*cautions, *(text for section in sections for text in section.cautions)],
        sections=sections,
    )
