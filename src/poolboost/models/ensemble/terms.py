"""A fitted model: an intercept and a sum of terms, each made of plain arrays.

Every ``matrix`` is the output of `CovariateEncoder.transform`, and features are its columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from poolboost.arrays import Floats, Ints


class EnsembleTerm(ABC):
    @property
    @abstractmethod
    def features(self) -> tuple[int, ...]:
        """The columns that it reads."""

    @abstractmethod
    def predict(self, matrix: Floats) -> Floats:
        """Its part of each row's log-odds."""

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @property
    def n_rounds(self) -> int:
        """The number of effects or trees in it."""
        return 1

    @property
    def interacting(self) -> frozenset[frozenset[int]]:
        """The sets of two or more features that have a fitted interaction."""
        return frozenset([frozenset(self.features)] if len(self.features) > 1 else [])


def features_of(terms: Iterable[EnsembleTerm]) -> tuple[int, ...]:
    return tuple(sorted({feature for term in terms for feature in term.features}))


@dataclass(frozen=True, eq=False)
class CurveTerm(EnsembleTerm):
    """Straight lines between ``values`` at rising ``knots``, flat outside them."""

    feature: int
    knots: Floats
    values: Floats
    blank: float = 0.0

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def predict(self, matrix: Floats) -> Floats:
        column = matrix[:, self.feature]
        return np.where(np.isnan(column), self.blank, np.interp(column, self.knots, self.values))

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values, blank=factor * self.blank)


@dataclass(frozen=True, eq=False)
class LevelsTerm(EnsembleTerm):
    """One value for each code of a category."""

    feature: int
    values: Floats
    blank: float = 0.0

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def predict(self, matrix: Floats) -> Floats:
        slot, _ = locate(matrix[:, self.feature], None, len(self.values))
        return np.append(self.values, self.blank)[slot]

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values, blank=factor * self.blank)


@dataclass(frozen=True, eq=False)
class SurfaceTerm(EnsembleTerm):
    """A table over two features, bilinear between knots and flat outside them.

    An axis has its knots, or None for the levels of a category. On each axis ``values`` has one
    more slot, the last, for blanks.
    """

    pair: tuple[int, int]
    knots: tuple[Floats | None, Floats | None]
    values: Floats

    @property
    def features(self) -> tuple[int, ...]:
        return self.pair

    def predict(self, matrix: Floats) -> Floats:
        (row, down), (column, across) = (
            locate(matrix[:, feature], knots, size - 1)
            for feature, knots, size in zip(self.pair, self.knots, self.values.shape, strict=True)
        )
        table = np.pad(self.values, (0, 1))
        width, flat = table.shape[1], table.ravel()
        cell = row * width + column
        upper = (1 - across) * flat[cell] + across * flat[cell + 1]
        lower = (1 - across) * flat[cell + width] + across * flat[cell + width + 1]
        return np.asarray((1 - down) * upper + down * lower)

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values)


@dataclass(frozen=True, eq=False)
class ProductTerm(EnsembleTerm):
    """The product of functions of one feature each."""

    factors: Sequence[CurveTerm | LevelsTerm]

    @property
    def features(self) -> tuple[int, ...]:
        return features_of(self.factors)

    def predict(self, matrix: Floats) -> Floats:
        return np.asarray(np.prod([factor.predict(matrix) for factor in self.factors], axis=0))

    def scaled(self, factor: float) -> Self:
        return replace(self, factors=[self.factors[0].scaled(factor), *self.factors[1:]])


@dataclass(frozen=True, eq=False)
class IndexTerm(EnsembleTerm):
    """A curve, given by ``knots`` and ``values``, of an index: the sum of the ``lines``."""

    lines: Sequence[CurveTerm]
    knots: Floats
    values: Floats

    @property
    def features(self) -> tuple[int, ...]:
        return features_of(self.lines)

    def predict(self, matrix: Floats) -> Floats:
        return np.interp(Ensemble(0.0, self.lines).predict(matrix), self.knots, self.values)

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values)


def locate(column: Floats, knots: Floats | None, blank_slot: int) -> tuple[Ints, Floats]:
    """Each value's slot among the knots or levels, and how far it lies towards the next slot."""
    place = column if knots is None else np.interp(column, knots, np.arange(len(knots)))
    place = np.where(np.isnan(column), blank_slot, place)
    slot = place.astype(np.int64)
    return slot, place - slot


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The log-odds as an intercept plus terms."""

    intercept: float
    terms: Sequence[EnsembleTerm] = ()

    @property
    def features(self) -> tuple[int, ...]:
        return features_of(self.terms)

    @property
    def n_rounds(self) -> int:
        return sum(term.n_rounds for term in self.terms)

    @property
    def interacting(self) -> frozenset[frozenset[int]]:
        return frozenset().union(*(term.interacting for term in self.terms))

    def predict(self, matrix: Floats) -> Floats:
        score = np.full(len(matrix), self.intercept, np.float64)
        for term in self.terms:
            score += term.predict(matrix)
        return score
