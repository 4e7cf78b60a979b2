"""What the user says about a table: how to read its cells and where its tests are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from poolboost.data.cells.options import TableOptions

Kind: TypeAlias = Literal["number", "category", "boolean", "date"]
Source: TypeAlias = str | os.PathLike[str] | Any
"""A path, or a pandas or Polars frame."""
Accuracy: TypeAlias = float | str | Mapping[str, float | str]
"""A number, ``"estimate"``, a column, or a number or ``"estimate"`` for each name."""


@dataclass(frozen=True)
class Pool:
    """Rows that agree in all of ``keys`` were tested together, giving ``result``."""

    keys: tuple[str, ...]
    result: str


@dataclass(frozen=True, kw_only=True)
class Layout(TableOptions):
    """Where a table's tests are. The fields follow the arguments of :func:`poolboost.read`."""

    pools: tuple[Pool, ...] = ()
    results: tuple[str, ...] = ()
    size: str | None = None
    tests: Source | None = None
    tests_sheet: str | None = None
    sensitivity: Accuracy | None = None
    specificity: Accuracy | None = None
    assay: str | None = None
    cluster: str | None = None
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()
    dash: str | None = None
    cleared: str | None = None

    @property
    def result_columns(self) -> list[str]:
        return [*(pool.result for pool in self.pools), *self.results]

    @property
    def named_columns(self) -> list[str | None]:
        keys = [key for pool in self.pools for key in pool.keys]
        accuracy = [name for name in (self.sensitivity, self.specificity) if isinstance(name, str)]
        accuracy = [name for name in accuracy if not name[:1].isdigit()]
        others = [self.size, self.assay, self.cluster]
        return [*super().named_columns, *keys, *self.result_columns, *accuracy, *others]
