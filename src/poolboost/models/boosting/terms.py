"""A fitted model: an intercept and a sum of terms, each made of plain arrays.

Every ``matrix`` is the output of `CovariateEncoder.transform`, and features are its columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.encoding import Feature
from poolboost.data.fields import Fields
from poolboost.models.boosting.forest import Forest


class Term(Protocol):
    @property
    def features(self) -> tuple[int, ...]:
        """The columns that it reads."""

    def predict(self, matrix: Floats) -> Floats:
        """Its part of each row's log-odds."""

    def scaled(self, factor: float) -> "Term": ...

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Curve:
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "type": "curve",
            "feature": int(self.feature),
            "knots": self.knots.tolist(),
            "values": self.values.tolist(),
            "blank": float(self.blank),
        }

    @classmethod
    def read(cls, fields: Fields, features: Sequence[Feature]) -> Self:
        knots = _read_knots(fields, "knots")
        feature = fields.integer("feature", 0, len(features) - 1)
        return cls(feature, knots, fields.numbers("values", len(knots)), fields.number("blank"))


@dataclass(frozen=True, eq=False)
class Levels:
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "type": "levels",
            "feature": int(self.feature),
            "values": self.values.tolist(),
            "blank": float(self.blank),
        }

    @classmethod
    def read(cls, fields: Fields, features: Sequence[Feature]) -> Self:
        feature = fields.integer("feature", 0, len(features) - 1)
        fields.require(features[feature].kind == "category", "feature")
        values = fields.numbers("values", features[feature].n_levels)
        return cls(feature, values, fields.number("blank"))


@dataclass(frozen=True, eq=False)
class Surface:
    """A table over two features, bilinear between knots and flat outside them.

    An axis has its knots, or None for the levels of a category. On each axis ``values`` has one
    more slot, the last, for blanks.
    """

    features: tuple[int, int]
    knots: tuple[Floats | None, Floats | None]
    values: Floats

    def predict(self, matrix: Floats) -> Floats:
        (row, down), (column, across) = (
            locate(matrix[:, feature], knots, size - 1)
            for feature, knots, size in zip(
                self.features, self.knots, self.values.shape, strict=True
            )
        )
        table = np.pad(self.values, (0, 1))
        width, flat = table.shape[1], table.ravel()
        cell = row * width + column
        upper = (1 - across) * flat[cell] + across * flat[cell + 1]
        lower = (1 - across) * flat[cell + width] + across * flat[cell + width + 1]
        return np.asarray((1 - down) * upper + down * lower)

    def scaled(self, factor: float) -> Self:
        return replace(self, values=factor * self.values)

    def to_dict(self) -> dict[str, Any]:
        axes = [
            {"feature": int(feature), "knots": None if knots is None else knots.tolist()}
            for feature, knots in zip(self.features, self.knots, strict=True)
        ]
        return {"type": "surface", "axes": axes, "values": self.values.ravel().tolist()}

    @classmethod
    def read(cls, fields: Fields, features: Sequence[Feature]) -> Self:
        axes = fields.records("axes")
        fields.require(len(axes) == 2, "axes", "has the wrong length")
        used = [axis.integer("feature", 0, len(features) - 1) for axis in axes]
        knots = [None if axis.is_null("knots") else _read_knots(axis, "knots") for axis in axes]
        shape = []
        for feature, each in zip(used, knots, strict=True):
            fields.require(each is not None or features[feature].kind == "category", "axes")
            shape.append(1 + (features[feature].n_levels if each is None else len(each)))
        values = fields.numbers("values", shape[0] * shape[1]).reshape(shape)
        return cls((used[0], used[1]), (knots[0], knots[1]), values)


def locate(column: Floats, knots: Floats | None, blank_slot: int) -> tuple[Ints, Floats]:
    """Each value's slot among the knots or levels, and how far it lies towards the next slot."""
    place = column if knots is None else np.interp(column, knots, np.arange(len(knots)))
    place = np.where(np.isnan(column), blank_slot, place)
    slot = place.astype(np.int64)
    return slot, place - slot


def _read_knots(fields: Fields, key: str) -> Floats:
    knots = fields.numbers(key)
    fields.require(len(knots) and (np.diff(knots) > 0).all(), key, "does not rise")
    return knots


_TERMS: dict[str, type[Curve | Levels | Surface | Forest]] = {
    "curve": Curve,
    "levels": Levels,
    "surface": Surface,
    "forest": Forest,
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The log-odds as an intercept plus terms."""

    intercept: float
    terms: Sequence[Term] = ()

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(sorted({feature for term in self.terms for feature in term.features}))

    def predict(self, matrix: Floats) -> Floats:
        score = np.full(len(matrix), self.intercept, np.float64)
        for term in self.terms:
            score += term.predict(matrix)
        return score

    def to_dict(self) -> dict[str, Any]:
        terms = [term.to_dict() for term in self.terms]
        return {"intercept": float(self.intercept), "terms": terms}

    @classmethod
    def from_dict(cls, content: dict[str, Any], features: Sequence[Feature]) -> Self:
        """Read saved terms, and check them against the encoder's ``features``."""
        fields = Fields(content)
        terms = [
            _TERMS[term.text("type", _TERMS)].read(term, features)
            for term in fields.records("terms")
        ]
        return cls(fields.number("intercept"), terms)
