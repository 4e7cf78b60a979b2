"""Checks of single values that users type or pass. `data.validation` checks arrays.

The command's help imports this module, so NumPy is loaded only where it is needed.
"""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

from poolboost.errors import InputError
from poolboost.text import fold

if TYPE_CHECKING:
    import numpy as np

Seed: TypeAlias = "int | np.random.SeedSequence | np.random.Generator | None"

_GROUPED = r"[1-9]\d{0,2}(?:[ '\u2019]\d{3})+"
_NUMBER = re.compile(rf"([+-]?(?:(?:\d+|{_GROUPED})(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?) ?(%?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def number_in(text: str) -> float | None:
    """The number that was typed as ``0.02``, ``0,02``, ``2%`` or ``20 000``.

    None for any other text, and for ``1,500``, which is either of two numbers.
    """
    found = _NUMBER.fullmatch(fold(text))
    if not found or _THOUSANDS_OR_DECIMALS.fullmatch(found[0]):
        return None
    digits = re.sub("[ '\u2019]", "", found[1]).replace(",", ".")
    return float(digits) / (100 if found[2] else 1)


def typed_number(name: str, given: Any, **limits: Any) -> float:
    """As `number`, but it may also be text."""
    read = number_in(given) if isinstance(given, str) else None
    if isinstance(given, str) and _THOUSANDS_OR_DECIMALS.fullmatch(given.strip()):
        meanings = f"{given.replace(',', '')} or {float(given.replace(',', '.')):g}"
        raise InputError(f"{name} is {given!r}, which can be read two ways. Write {meanings}.")
    return number(name, given if read is None else read, **limits)


def number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
    example: str = "",
) -> float:
    """A finite number within the limits that are given. The error ends with the ``example``."""
    real = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (above < real < below and at_least <= real <= at_most):
        limits = {"above": above, "of at least": at_least, "below": below, "at most": at_most}
        span = " and".join(f" {words} {x:g}" for words, x in limits.items() if math.isfinite(x))
        shown = f"{real:g}" if math.isfinite(real) else repr(value)
        raise InputError(f"{name} is {shown}. Give a number{span}{example and f' ({example})'}.")
    return real


def proportion(name: str, value: Any) -> float:
    """A prevalence or the like: above 0 and below 1."""
    return number(name, value, above=0, below=1, example="5% is 0.05")


def check_level(level: Any) -> float:
    return number(
        "The confidence level", level, at_least=0.5, below=1 - 1e-9, example="95% is 0.95"
    )


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"{low} or more" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} is {value!r}. Give a whole number, {span}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")


def flag(name: str, value: Any) -> bool:
    import numpy as np

    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}. Give True or False.")
    return bool(value)


def generator(random_state: Seed) -> "np.random.Generator":
    """The random stream that a seed stands for."""
    import numpy as np

    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"The seed must be a whole number from 0, not {random_state!r}.") from None


def seed_of(random_state: Any) -> int:
    """A whole number as it is; else one drawn from the generator, or afresh for None."""
    import numpy as np

    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator | np.random.SeedSequence | None):
        return int(generator(random_state).integers(2**31))
    return whole_number("random_state", random_state, 0, 2**63 - 1)
