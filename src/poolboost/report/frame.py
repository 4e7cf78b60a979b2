"""The frame of every page: one printable HTML file that needs no network and runs no script."""

import re
from collections.abc import Sequence
from functools import cache

import jinja2
from markupsafe import Markup

from poolboost.report.content import Section, Tile

# Control characters, direction overrides, and the halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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
    return _template().render(
        title=title,
        kind=kind,
        description=description,
        tiles=tiles,
        findings=[*findings, *(text for section in sections for text in section.findings)],
        cautions=[*cautions, *(text for section in sections for text in section.cautions)],
        sections=sections,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
    )
    return environment.get_template("page.html.jinja")


def _printable(value: object) -> object:
    return value if isinstance(value, Markup) else _UNPRINTABLE.sub("\ufffd", str(value))
