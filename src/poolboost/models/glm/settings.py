"""Checks of the settings that regression and prevalence share."""

from collections.abc import Collection
from numbers import Real
from typing import Any

from poolboost.errors import InputError


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def is_number(value: Any, low: float, high: float) -> bool:
    """Whether it is a number from ``low`` up to, but not including, ``high``."""
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) < high


def check_level(level: Any) -> float:
    if not is_number(level, 0.5, 1 - 1e-9):
        raise InputError(f"The confidence level is {level!r}. Give 0.5 up to 1: for 95%, 0.95.")
    return float(level)
