"""Settings as the command line spells them. The library's messages name Python keywords."""

import shlex
from collections.abc import Mapping
from typing import Any

from poolboost.text import as_text, respell_settings
from poolboost.workflows.settings import option_name

_REPEATED = ("result", "accept", "random")


def with_options(message: str) -> str:
    """The message with ``--n-pools Pools`` for `n_pools='Pools'`."""
    return respell_settings(message, option)


def option(keyword: str, value: Any = ...) -> str:
    """One setting as it would be typed."""
    name = f"--{option_name(keyword)}"
    if value is ... or value is True:
        return name
    if keyword == "pools":
        uses = [[_joined(key), result] for key, result in value]
    elif isinstance(value, Mapping):
        uses = [[f"{key}={_joined(each)}"] for key, each in value.items()]
    elif keyword in _REPEATED and not isinstance(value, str):
        uses = [[each] for each in value]
    else:
        uses = [[_joined(value)]]
    return " ".join(shlex.join([name, *words]) for words in uses)


def _joined(value: Any) -> str:
    return ",".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)
