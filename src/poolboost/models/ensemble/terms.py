"""A fitted model: an intercept and a sum of terms, each made of plain arrays.

Every ``matrix`` is the output of `CovariateEncoder.transform`, and features are its columns.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import Feature
from poolboost.models.saving.records import Count, Number, require


class EnsembleTerm:
    @property
    @abstractmethod
    def features(self) -> tuple[int, ...]:
        """The columns that it reads."""

    @abstractmethod
    def predict(self, matrix: Floats) -> Floats:
        """Its part of each row's log-odds."""

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    def restored(self, features: Sequence[Feature]) -> Self:
        """The term as read from a model file, which is refused unless it suits these features."""
        raise NotImplementedError

    @property
    def n_rounds(self) -> int:
        """The number of effects or trees in it."""
        return 1

    @property
    def interacting(self) -> frozenset[frozenset[int]]:
        """The sets of two or more features that have a fitted interaction."""
        return frozenset([frozenset(self.features)] if len(self.features) > 1 else [])


class SavedTerm(EnsembleTerm, Struct, frozen=True, eq=False, dict=True, tag_field="type"):
    """A term that is its own record in a model file: its fields' names and order are the format."""


def features_of(terms: Iterable[EnsembleTerm]) -> tuple[int, ...]:
    return tuple(sorted({feature for term in terms for feature in term.features}))


class CurveTerm(SavedTerm, frozen=True, tag="curve"):
    """Straight lines between ``values`` at rising ``knots``, flat outside them."""

    feature: Count
    knots: Floats
    values: Floats
    blank: Number

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def predict(self, matrix: Floats) -> Floats:
        column = matrix[:, self.feature]
        return np.where(np.isnan(column), self.blank, np.interp(column, self.knots, self.values))

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values, blank=factor * self.blank)

    def restored(self, features: Sequence[Feature]) -> Self:
        require(self.feature < len(features), "feature")
        require(len(self.values) == _n_knots(self.knots), "values")
        return self


class LevelsTerm(SavedTerm, frozen=True, tag="levels"):
    """One value for each code of a category."""

    feature: Count
    values: Floats
    blank: Number

    @property
    def features(self) -> tuple[int, ...]:
        return (self.feature,)

    def predict(self, matrix: Floats) -> Floats:
        slot, _ = locate(matrix[:, self.feature], None, len(self.values))
        return np.append(self.values, self.blank)[slot]

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values, blank=factor * self.blank)

    def restored(self, features: Sequence[Feature]) -> Self:
        require(len(self.values) == _n_levels(self.feature, features), "values")
        return self


class SurfaceAxis(Struct, frozen=True, eq=False):
    """``knots`` is None for the levels of a category."""

    feature: Count
    knots: Floats | None


class SurfaceTerm(SavedTerm, frozen=True, tag="surface"):
    """A table over two features, bilinear between knots and flat outside them.

    On each axis ``values`` has one more slot than knots or levels, the last, for blanks.
    """

    axes: tuple[SurfaceAxis, SurfaceAxis]
    values: Floats

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(axis.feature for axis in self.axes)

    def predict(self, matrix: Floats) -> Floats:
        (row, down), (column, across) = (
            locate(matrix[:, axis.feature], axis.knots, size - 1)
            for axis, size in zip(self.axes, self.values.shape, strict=True)
        )
        table = np.pad(self.values, (0, 1))
        width, flat = table.shape[1], table.ravel()
        cell = row * width + column
        upper = (1 - across) * flat[cell] + across * flat[cell + 1]
        lower = (1 - across) * flat[cell + width] + across * flat[cell + width + 1]
        return np.asarray((1 - down) * upper + down * lower)

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values)

    def restored(self, features: Sequence[Feature]) -> Self:
        """The file's table is flat, and only the features say how many levels it has."""
        require(max(self.features) < len(features), "feature")
        n_rows, n_columns = (
            1 + (_n_levels(axis.feature, features) if axis.knots is None else _n_knots(axis.knots))
            for axis in self.axes
        )
        require(len(self.values) == n_rows * n_columns, "values")
        return replace(self, values=self.values.reshape(n_rows, n_columns))


class ProductTerm(SavedTerm, frozen=True, tag="product"):
    """The product of functions of one feature each."""

    factors: Annotated[list[CurveTerm | LevelsTerm], Meta(min_length=1, max_length=8)]

    @property
    def features(self) -> tuple[int, ...]:
        return features_of(self.factors)

    def predict(self, matrix: Floats) -> Floats:
        return np.asarray(np.prod([factor.predict(matrix) for factor in self.factors], axis=0))

    def scaled(self, factor: float) -> Self:
        return replace(self, factors=[self.factors[0].scaled(factor), *self.factors[1:]])

    def restored(self, features: Sequence[Feature]) -> Self:
        sizes = [abs(value) for each in self.factors for value in (*each.values, each.blank)]
        require(max(sizes) < 1e30, "factors")  # Their product must stay finite.
        return replace(self, factors=[factor.restored(features) for factor in self.factors])


class IndexTerm(SavedTerm, frozen=True, tag="index"):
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

    def restored(self, features: Sequence[Feature]) -> Self:
        require(len(self.values) == _n_knots(self.knots), "values")
        return replace(self, lines=[line.restored(features) for line in self.lines])


def _n_knots(knots: Floats) -> int:
    require(len(knots) and (np.diff(knots) > 0).all(), "knots")
    return len(knots)


def _n_levels(feature: int, features: Sequence[Feature]) -> int:
    require(feature < len(features) and features[feature].kind == "category", "feature")
    return features[feature].n_levels


def locate(column: Floats, knots: Floats | None, blank_slot: int) -> tuple[Ints, Floats]:
    """Each value's slot among the knots or levels, and how far it lies towards the next slot."""
    place = column if knots is None else np.interp(column, knots, np.arange(len(knots)))
    place = np.where(np.isnan(column), blank_slot, place)
    slot = place.astype(np.int64)
    return slot, place - slot


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The log-odds as an intercept plus terms."""

    intercept: Number
    terms: Sequence[EnsembleTerm]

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
