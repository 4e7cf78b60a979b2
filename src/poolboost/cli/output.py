"""Text on its way out. Whatever came from the user's data stays plain text."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poolboost.cli.spelling import with_options
from poolboost.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from poolboost.reading.dataset import Covariates

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER_OR_SIGN = re.compile(r"[+-][\d.,]*(?:\d[eE][+-]?\d+)?")
_WIDTH = 100


def inert(text: str) -> str:
    """The text with terminal escapes and direction overrides spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print a result on standard output."""
    click.echo(inert(with_options(text)))


def note(text: str) -> None:
    """Print progress, a note or an error on standard error."""
    click.echo(inert(with_options(text)), err=True)


def print_table(frame: pd.DataFrame, *, digits: int = 4, err: bool = False) -> None:
    """Print a frame in aligned columns, without its index and with no cell cut short."""
    import pandas as pd
    from rich.cells import cell_len

    def shown(value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
        if isinstance(value, pd.Timestamp) and value == value.normalize():
            return str(value.date())
        return inert(str(value)).replace("\n", r"\n")

    columns = []
    for name, values in frame.items():
        cells = [shown(name), *map(shown, values)]
        width = max(map(cell_len, cells))
        right = pd.api.types.is_numeric_dtype(values)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([g + c if right else c + g for c, g in zip(cells, gaps, strict=True)])
    lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    (note if err else say)("\n".join(lines))


def print_facts(facts: Iterable[tuple[str, str]], *, err: bool = False) -> None:
    """Print labels and their texts in two columns."""
    facts = list(facts)
    width = max((len(label) for label, _ in facts), default=0) + 2
    for label, text in facts:
        (note if err else say)(
            textwrap.fill(
                with_options(text),
                max(_WIDTH, width + 40),
                initial_indent=label.ljust(width),
                subsequent_indent=" " * width,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )


def print_summary(dataset: Covariates, *, err: bool = True) -> None:
    """Print what was read and assumed, notes included, on standard error unless told otherwise."""
    print_facts(dataset.summary(), err=err)


def print_json(value: Any) -> None:
    """Print strict JSON. A frame becomes a list of rows, and NaN and infinity become null."""
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if isinstance(value, dict | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, np.generic):
        return _plain(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_table(out: Path, frame: pd.DataFrame, inputs: Iterable[Path]) -> None:
    write_atomically({out: csv_text(frame)}, inputs=inputs)
    note(f"Wrote {out}")


def csv_text(frame: pd.DataFrame) -> str:
    """A frame as CSV, without its index. Text that a spreadsheet would run starts with ``'``."""
    import pandas as pd

    safe = frame.set_axis(range(frame.shape[1]), axis="columns")
    for position in safe:
        values = safe[position]
        if values.dtype.kind in "OU":
            codes, distinct = pd.factorize(values)
            cells = pd.Series([*map(_not_a_formula, distinct), None], dtype=object)
            safe[position] = cells.to_numpy()[codes]
    header = [_not_a_formula(str(name)) for name in frame.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def _not_a_formula(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    runs = _FORMULA.match(cell) and not _SIGNED_NUMBER_OR_SIGN.fullmatch(cell)
    # The CSV writer leaves a lone carriage return unquoted, and it would start a new row.
    return ("'" + cell if runs else cell).replace("\r\n", "\n").replace("\r", "\n")
