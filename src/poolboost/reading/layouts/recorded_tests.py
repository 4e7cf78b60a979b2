"""What every layout yields, a batch of tests, and the codes that group its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.table import Table


@dataclass(frozen=True, eq=False)
class Codes:
    """The group of each row, such as its pool, tube or level: from 0 to ``count``, or else -1."""

    of_row: Ints
    count: int

    @classmethod
    def of(cls, key: Ints, *more: Ints) -> "Codes":
        """The groups of rows that agree in all parts of a key. A part of -1 is blank."""
        for part in more:
            pairs = pd.factorize(key * (part.max(initial=0) + 1) + part)[0]
            key = np.where((key >= 0) & (part >= 0), pairs, -1)
        used = np.bincount(key + 1)[1:] > 0
        return cls(np.append(np.cumsum(used) - 1, -1)[key], int(used.sum()))

    @cached_property
    def grouped(self) -> Bools:
        return self.of_row >= 0

    @cached_property
    def sizes(self) -> Ints:
        return self.tally(self.grouped)

    @property
    def first_rows(self) -> Ints:
        first = np.full(self.count + 1, len(self.of_row))
        np.minimum.at(first, self.of_row, np.arange(len(self.of_row)))
        return first[:-1]

    def tally(self, rows: Bools) -> Ints:
        """For each group, its number of marked rows."""
        return np.bincount((self.of_row + 1) * rows, minlength=self.count + 1)[1:]

    def any(self, rows: Bools) -> Bools:
        return self.tally(rows) > 0

    def spread(self, values: NDArray[Any], otherwise: Any = False) -> NDArray[Any]:
        """Each group's value on all its rows, and ``otherwise`` on rows in no group."""
        return np.append(values, values.dtype.type(otherwise))[self.of_row]

    def shared(self, values: NDArray[Any]) -> tuple[NDArray[Any], Bools]:
        """For each group, the value of its rows and whether they disagree. Negative is blank."""
        shared = np.full(self.count + 1, -1, values.dtype)
        np.maximum.at(shared, self.of_row, values)
        return shared[:-1], self.any((values >= 0) & (values != shared[self.of_row]))


@dataclass(frozen=True)
class Batch:
    """Tests, with one entry of ``tests``, ``row`` and ``place`` for each member of each."""

    name: str
    """Of the result column."""
    table: Table
    """Where the results are written."""
    tests: Codes
    row: Ints
    """In the table of specimens."""
    place: Ints
    """In ``table``."""
    results: Bools
    name_at: Callable[[int], str]
    """Names the test that is written at a place."""
    stages: Ints | None = None

    def __len__(self) -> int:
        return len(self.results)

    def members_of(self, tests: Bools) -> Ints:
        """The rows that are in any of the marked tests."""
        return self.row[tests[self.tests.of_row]]

    def describe(self, test: Any) -> str:
        return self.name_at(self.place[np.argmax(self.tests.of_row == test)])
