"""What weak learners are fitted to, and what the boosting loop asks of them."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import CovariateEncoder, Feature
from poolboost.errors import InputError
from poolboost.models.boosting.terms import Term
from poolboost.text import quoted, suggestion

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
class Design:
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


@dataclass(frozen=True, eq=False)
class Sample:
    """The rising ``rows`` of a design to fit on (None for all), and any to follow meanwhile."""

    design: Design
    rows: Ints | None = None
    held_out: Ints | None = None
    shared: Preparations = field(default_factory=Preparations)

    @property
    def n_rows(self) -> int:
        return len(self.design.matrix if self.rows is None else self.rows)

    @property
    def sizes(self) -> Floats | None:
        sizes = self.design.sizes
        return sizes if sizes is None or self.rows is None else sizes[self.rows]


class Fitter(Protocol):
    """A weak learner prepared for one sample. It remembers each of its fits."""

    def fit(self, gradient: Floats, score: Floats) -> Floats | None:
        """Fit the pseudo-residuals. Return the fitted values, or None if nothing can be fitted."""

    def held_out(self) -> Floats:
        """The latest fit's values on the held-out rows. Call it once after each fit."""

    def terms(self, steps: Sequence[float]) -> list[Term]:
        """The sum of the first ``len(steps)`` fits, each times its step."""


class SettledMonotone(dict[str, int]):
    """Constraints that were checked in an earlier fit, whose covariates may now be left out."""


def monotone_signs(monotone: Mapping[Any, int] | None, encoder: CovariateEncoder) -> list[int]:
    """A sign for each feature, from a sign for some covariates, by name or by position."""
    named = monotone_by_name(monotone, encoder)
    return [named.get(feature.covariate, 0) for feature in encoder.features]


def monotone_by_name(
    monotone: Mapping[Any, int] | None, encoder: CovariateEncoder
) -> dict[str, int]:
    """Check the constraints against the covariates, and name each."""
    if not isinstance(monotone, Mapping | None):
        raise InputError(f"monotone is {monotone!r}. Give a sign by name, as in {{'age': -1}}.")
    kinds = encoder.kinds
    named = {}
    for key, sign in (monotone or {}).items():
        by_position = isinstance(key, int | np.integer) and 0 <= key < len(kinds)
        name = list(kinds)[key] if by_position else str(key)
        if name not in kinds and isinstance(monotone, SettledMonotone):
            continue
        if name not in kinds:
            raise InputError(
                f"monotone names {quoted(name)}, which is not a covariate. "
                + suggestion(name, kinds, "covariates")
            )
        if sign not in (-1, 0, 1):
            raise InputError(
                f"monotone gives {quoted(name)} the sign {sign!r}. Use 1 for a risk that never "
                "falls as the covariate rises, or -1 for one that never rises."
            )
        if sign and kinds[name] not in ("number", "boolean"):
            raise InputError(
                f"{quoted(name)} is a {kinds[name]}, and only numbers and booleans can be "
                "monotone. Convert it to a number, or leave it unconstrained."
            )
        named[name] = int(sign)
    return named
