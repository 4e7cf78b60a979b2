"""The encoded rows that effects and weak learners are fitted to."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import Feature

Prepared = TypeVar("Prepared")


class Preparations:
    """Work done once and shared by threads, such as binning. Another process redoes it."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._done: dict[Hashable, Any] = {}

    def once(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._done:
                self._done[key] = prepare()
            prepared: Prepared = self._done[key]
        return prepared

    def __reduce__(self) -> tuple[Any, ...]:
        return Preparations, ()


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The encoded covariates of the tested rows, and the rules that every learner keeps.

    ``sizes`` is None if each row is one specimen. ``monotone`` has -1, 0 or 1 for each feature.
    """

    matrix: Floats
    features: Sequence[Feature]
    sizes: Floats | None
    monotone: Sequence[int]
    additive: bool = False
    seed: int = 0
    n_jobs: int | None = None
    shared: Preparations = field(default_factory=Preparations)

    @property
    def dates(self) -> list[int]:
        """The features that count days. Each is followed by its time of year."""
        return [j - 1 for j, feature in enumerate(self.features) if feature.kind == "season"]


@dataclass(frozen=True, eq=False)
class RowSubset:
    """The rising ``rows`` of the data to fit on (None for all), and any to follow meanwhile."""

    data: TrainingData
    rows: Ints | None = None
    held_out: Ints | None = None
    shared: Preparations = field(default_factory=Preparations)

    @property
    def n_rows(self) -> int:
        return len(self.data.matrix if self.rows is None else self.rows)

    @property
    def sizes(self) -> Floats | None:
        sizes = self.data.sizes
        return sizes if sizes is None or self.rows is None else sizes[self.rows]
