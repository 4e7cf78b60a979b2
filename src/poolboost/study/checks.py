"""Checks of the arguments that simulating, assigning and planning share."""

from numbers import Integral
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import InputError


def whole_number(value: Any, name: str, lowest: int, highest: int) -> int:
    """``value`` as an integer within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if not lowest <= int(value) <= highest:
        raise InputError(f"{name} must be from {lowest:,} to {highest:,}, not {int(value):,}.")
    return int(value)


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
