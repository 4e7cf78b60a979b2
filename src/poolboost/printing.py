"""Tables as plain text, in which nothing from the user's data can act on a terminal."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NO_WRAPPING = 10**9


def inert(text: str) -> str:
    """The text with terminal escapes and direction overrides spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def cell_text(value: Any, digits: int = 4) -> str:
    """One value on one line, with floats rounded to ``digits`` significant digits."""
    import pandas as pd

    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return inert(str(value)).replace("\n", r"\n")


def table_text(
    frame: pd.DataFrame,
    *,
    digits: int = 4,
    formats: Mapping[Any, Callable[[Any], str]] | None = None,
    header: bool = True,
) -> str:
    """A frame in aligned columns, without its index and with no cell cut short.

    Numbers are set to the right, as is any column that ``formats`` says how to write.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=False)
    columns, formats = [], formats or {}
    for name, values in frame.items():
        numeric = values.dtype.kind in "biuf" or name in formats
        table.add_column(justify="right" if numeric else "left", no_wrap=True)
        cells = map(formats.get(name, partial(cell_text, digits=digits)), values)
        columns.append(Text("\n".join([cell_text(name, digits), *cells] if header else cells)))
    table.add_row(*columns)  # One tall row is laid out many times faster than many short ones.
    text = io.StringIO()
    Console(file=text, width=_NO_WRAPPING, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
