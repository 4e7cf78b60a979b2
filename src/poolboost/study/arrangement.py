"""Specimens in bench order, and the pools that they form.

Bench order runs block after block. A block is what one first pool or one array holds; it may be
short. Every array here has one entry per specimen, in that order, unless it says otherwise.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.codes import Codes
from poolboost.likelihood.graph import ranges

UNKNOWN = 0.5
"""A result is 1 for positive, 0 for negative and this where it is not known yet.

On these three values "and" is the minimum, "or" the maximum and "not" one minus, so that a
protocol's rule decides whatever the results so far allow.
"""


@dataclass(frozen=True)
class Arrangement:
    """Each specimen's row in the data, its position in its block, and how many that block holds."""

    rows: Ints
    position: Ints
    block_sizes: Ints
    parts: "Arrangement | None" = None
    """The smaller pools within the blocks, where they depend on the risks."""

    @classmethod
    def of_sizes(cls, rows: Ints, sizes: Ints) -> Self:
        """These rows in consecutive blocks of these sizes."""
        return cls(rows, ranges(0 * sizes, sizes), sizes.repeat(sizes))

    @property
    def block(self) -> Ints:
        """Each specimen's block, counted from 0."""
        return np.asarray(np.cumsum(self.position == 0) - 1)

    def by_row(self, values: Any) -> Any:
        """Values given in bench order, in the order of the rows."""
        result = np.empty_like(values)
        result[self.rows] = values
        return result

    def pool_numbers(self, layer: "Layer") -> Any:
        """Each row's pool in a layer, counted from 1; blank for a row in none."""
        pool = self.by_row(layer.of_row)
        return pd.arrays.IntegerArray(pool + 1, pool < 0)


@dataclass(frozen=True, eq=False)
class Layer(Codes):
    """Pools that share no specimen: one stage of a hierarchy, or one axis of an array."""

    name: str
    stage: int
    alone: bool = False
    """Whether these are the tests of single specimens."""

    @classmethod
    def from_pools(cls, name: str, stage: int, pool: Ints) -> Self:
        """From each specimen's pool, counted from 0; -1 for a specimen in none."""
        return cls(pool, int(pool.max(initial=-1)) + 1, name, stage)

    @classmethod
    def from_offsets(cls, name: str, stage: int, offset: Ints, pooled: Bools) -> Self:
        """The layer in which each pooled specimen joins the one ``offset`` places before it."""
        number = np.cumsum(pooled & (offset == 0)) - 1
        return cls.from_pools(
            name, stage, np.where(pooled, number[np.arange(len(pooled)) - offset], -1)
        )

    @property
    def result_column(self) -> str:
        """Where a sheet keeps these results."""
        return self.name if self.alone else f"{self.name}_result"

    def total(self, values: Floats | Bools) -> Floats:
        """Each pool's sum of its specimens' values."""
        sums = np.bincount(self.of_row + 1, values, self.count + 1)
        return sums[1:].astype(np.float64)


@dataclass(frozen=True)
class LayerResults:
    """Which of a layer's pools the protocol calls for, and the results: (pathogens, pools)."""

    layer: Layer
    due: Bools
    cleared: Bools
    """The pools whose members had all been found negative before this stage."""
    results: Floats
