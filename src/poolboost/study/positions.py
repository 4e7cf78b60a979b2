"""Where specimens sit, and the pools that their seats form.

Specimens sit in numbered seats, block after block. A block is what one first test or one array
holds; it may be short. Every array here has one entry a seat unless it says otherwise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Seating:
    """The row in each seat, the seat's position in its block, and how many that block holds."""

    rows: Ints
    position: Ints
    filled: Ints

    @property
    def block(self) -> Ints:
        """Each seat's block, counted from 0."""
        return np.asarray(np.cumsum(self.position == 0) - 1)

    def by_row(self, values: Any) -> Any:
        """Values given seat by seat, in the order of the rows."""
        result = np.empty_like(values)
        result[self.rows] = values
        return result


@dataclass(frozen=True)
class Layer:
    """Pools that share no specimen: one stage of a hierarchy, or one axis of an array."""

    name: str
    stage: int
    pool: Ints
    """Counted from 0; -1 for a seat in none."""
    sizes: Ints
    """One a pool."""

    @classmethod
    def led_by(cls, name: str, stage: int, seats_back: Ints, pooled: Bools) -> "Layer":
        """The layer in which each pooled seat joins the one ``seats_back`` before it."""
        number = np.cumsum(pooled & (seats_back == 0)) - 1
        pool = np.where(pooled, number[np.arange(len(pooled)) - seats_back], -1)
        return cls(name, stage, pool, np.bincount(pool[pooled]))

    def total(self, values: Floats | Bools) -> Floats:
        """Each pool's sum of its seats' values."""
        sums = np.bincount(self.pool + 1, values, len(self.sizes) + 1)
        return sums[1:].astype(np.float64)

    def spread(self, values: Any, outside: float) -> Any:
        """Each seat's pool's value, or ``outside`` for a seat in no pool."""
        return np.append(values, outside)[self.pool]
