"""Checks of the numbers that users set."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from poolboost.errors import InputError


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"{low} or more" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} is {value!r}. Give a whole number, {span}.")
    return int(value)


def positive_number(name: str, value: Any, *, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        least = "of 0 or more" if or_zero else "above 0"
        raise InputError(f"{name} is {value!r}. Give a number {least}.")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}. Give True or False.")
    return bool(value)


def seed_of(random_state: Any) -> int:
    """A whole number as it is; else one drawn from the generator, or afresh for None."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator | np.random.SeedSequence | None):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("random_state", random_state, 0, 2**63 - 1)
