"""What every layout yields: the tests that one result column records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.table import Table
from poolboost.data.codes import Codes


@dataclass(frozen=True)
class RecordedTests:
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
