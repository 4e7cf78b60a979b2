"""Checks of the arguments that users pass."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import InputError

Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None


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


def probabilities(values: Any, name: str) -> Floats:
    """``values`` as a vector of one or more probabilities."""
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers from 0 to 1, with no blanks.") from None
    if vector.ndim != 1 or not vector.size:
        raise InputError(
            f"{name} must hold one value for each specimen, as in np.full(1000, 0.05)."
        )
    outside = np.flatnonzero(~((vector >= 0) & (vector <= 1)))
    if outside.size:
        raise InputError(
            f"{name} must be from 0 to 1 (5% is 0.05), "
            f"but position {outside[0]} holds {vector[outside[0]]:g}."
        )
    return vector


def generator(random_state: Seed) -> np.random.Generator:
    """The random stream that a seed stands for."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"The seed must be a whole number from 0, not {random_state!r}.") from None
