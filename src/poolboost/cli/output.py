"""Text on its way out. Whatever came from the user's data stays plain text."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import click

from poolboost.feedback import warn
from poolboost.printing import inert, table_text
from poolboost.text import respell_settings
from poolboost.workflows.job_output import Commands, Facts, JobOutput, Json, Paragraph, ShownTable
from poolboost.workflows.settings.jobs import typed_option

_WIDTH = 100


def say(text: str, *, err: bool = False) -> None:
    """Print a result, or with ``err`` a note. Python's keywords become the command's options."""
    click.echo(inert(respell_settings(text, typed_option)), err=err)


def show(output: JobOutput, *, as_json: bool = False) -> None:
    """Print each part as it comes. With ``as_json``, standard output holds nothing else."""
    for part in output:
        match part:
            case Json() if as_json:
                for text in part.notes:
                    warn(text)
                print_json(part.value)
            case Facts() if part.secondary or not as_json:
                print_facts(part.items, err=part.secondary)
            case Paragraph() if part.secondary or not as_json:
                say(part.text, err=part.secondary)
            case Commands() if not as_json:
                say("\n".join([part.purpose, *part.lines]))
            case ShownTable() if not as_json:
                if part.title:
                    say(part.title)
                click.echo(table_text(part.frame, digits=part.digits))


def print_facts(facts: Sequence[tuple[str, str]], *, err: bool = False) -> None:
    """Print labels and their texts in two columns."""
    width = max((len(label) for label, _ in facts), default=0) + 2
    wrapper = textwrap.TextWrapper(
        max(_WIDTH - width, 40), break_long_words=False, break_on_hyphens=False
    )
    for label, text in facts:
        lines = wrapper.wrap(respell_settings(text, typed_option))
        say(label.ljust(width) + ("\n" + " " * width).join(lines), err=err)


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
