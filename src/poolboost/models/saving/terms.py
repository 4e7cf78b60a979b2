"""The terms of an ensemble in a model file. Each is checked against the encoder's features."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from poolboost.arrays import Floats
from poolboost.data.encoding import Feature
from poolboost.models.boosting.forest import LEAF, Forest
from poolboost.models.ensemble.fading import FadingTerm
from poolboost.models.ensemble.terms import (
    CurveTerm,
    EnsembleTerm,
    IndexTerm,
    LevelsTerm,
    ProductTerm,
    SurfaceTerm,
)
from poolboost.models.saving.records import Count, Number, Record, require

_Features: TypeAlias = Sequence[Feature]
_Moderate: TypeAlias = Annotated[float, Meta(gt=-1e15, lt=1e15)]


class _TaggedRecord(Record, tag_field="type"):
    pass


class _CurveRecord(_TaggedRecord, tag="curve"):
    feature: Count
    knots: list[Number]
    values: list[Number]
    blank: Number

    def restored(self, features: _Features) -> CurveTerm:
        require(self.feature < len(features), "feature")
        require(len(self.values) == len(self.knots), "values")
        return CurveTerm(self.feature, _rising(self.knots), np.array(self.values), self.blank)


class _LevelsRecord(_TaggedRecord, tag="levels"):
    feature: Count
    values: list[Number]
    blank: Number

    def restored(self, features: _Features) -> LevelsTerm:
        require(len(self.values) == _n_levels(self.feature, features), "values")
        return LevelsTerm(self.feature, np.array(self.values), self.blank)


class _AxisRecord(Record):
    feature: Count
    knots: list[Number] | None


class _SurfaceRecord(_TaggedRecord, tag="surface"):
    axes: tuple[_AxisRecord, _AxisRecord]
    values: list[Number]

    def restored(self, features: _Features) -> SurfaceTerm:
        pair = self.axes[0].feature, self.axes[1].feature
        require(max(pair) < len(features), "feature")
        down, across = (None if axis.knots is None else _rising(axis.knots) for axis in self.axes)
        shape = [
            1 + (_n_levels(axis.feature, features) if axis.knots is None else len(axis.knots))
            for axis in self.axes
        ]
        require(len(self.values) == shape[0] * shape[1], "values")
        return SurfaceTerm(pair, (down, across), np.reshape(self.values, shape))


class _ProductRecord(_TaggedRecord, tag="product"):
    factors: Annotated[list[_CurveRecord | _LevelsRecord], Meta(min_length=1, max_length=8)]

    def restored(self, features: _Features) -> ProductTerm:
        sizes = [abs(value) for each in self.factors for value in (*each.values, each.blank)]
        require(max(sizes) < 1e30, "factors")
        return ProductTerm([factor.restored(features) for factor in self.factors])


class _IndexRecord(_TaggedRecord, tag="index"):
    lines: list[_CurveRecord]
    knots: list[Number]
    values: list[Number]

    def restored(self, features: _Features) -> IndexTerm:
        require(len(self.values) == len(self.knots), "values")
        lines = [line.restored(features) for line in self.lines]
        return IndexTerm(lines, _rising(self.knots), np.array(self.values))


class _LevelSplitRecord(Record):
    node: Count
    levels: Annotated[list[Count], Meta(min_length=1)]


class _ForestRecord(_TaggedRecord, tag="forest"):
    roots: list[Count]
    feature: list[Annotated[int, Meta(ge=LEAF, lt=2**31)]]
    value: list[Number]
    left: list[Annotated[int, Meta(ge=0, lt=2**31)]]
    blank_left: list[Literal[0, 1]]
    left_levels: list[_LevelSplitRecord]

    def restored(self, features: _Features) -> Forest:
        # The compiled walk checks no bounds, so every index is checked here.
        roots, feature, left = (
            np.array(v, np.int64) for v in (self.roots, self.feature, self.left)
        )
        count, splits = len(feature), np.flatnonzero(feature != LEAF)
        require(len(left) == len(self.blank_left) == len(self.value) == count, "left")
        require((feature < len(features)).all(), "feature")
        reached = np.sort(np.concatenate([roots, left[splits], left[splits] + 1]))
        require((left[splits] > splits).all() and np.array_equal(reached, np.arange(count)), "left")
        for split in self.left_levels:
            require(split.node < count and feature[split.node] != LEAF, "node")
            require(max(split.levels) < features[feature[split.node]].n_levels, "levels")
        levels = {split.node: split.levels for split in self.left_levels}
        blank_left = np.array(self.blank_left, np.bool_)
        return Forest(roots, feature, np.array(self.value), left, blank_left, levels)


class _FadingRecord(_TaggedRecord, tag="fading"):
    feature: Count
    periods: list[tuple[_Moderate, _Moderate]]
    terms: "list[TermRecord]"

    def restored(self, features: _Features) -> FadingTerm:
        require(self.feature < len(features), "feature")
        require(self.periods and (np.diff(np.ravel(self.periods)) >= 0).all(), "periods")
        terms = [term.restored(features) for term in self.terms]
        return FadingTerm(self.feature, np.array(self.periods), terms)


TermRecord: TypeAlias = (
    _CurveRecord
    | _LevelsRecord
    | _SurfaceRecord
    | _ProductRecord
    | _IndexRecord
    | _ForestRecord
    | _FadingRecord
)


def _rising(knots: list[float]) -> Floats:
    require(knots and (np.diff(knots) > 0).all(), "knots")
    return np.array(knots)


def _n_levels(feature: int, features: _Features) -> int:
    require(feature < len(features) and features[feature].kind == "category", "feature")
    return features[feature].n_levels


def term_record(term: EnsembleTerm) -> Any:
    match term:
        case CurveTerm(feature, knots, values, blank):
            return _CurveRecord(int(feature), knots.tolist(), values.tolist(), float(blank))
        case LevelsTerm(feature, values, blank):
            return _LevelsRecord(int(feature), values.tolist(), float(blank))
        case SurfaceTerm(pair, both_knots, values):
            down, across = (
                _AxisRecord(int(feature), None if knots is None else knots.tolist())
                for feature, knots in zip(pair, both_knots, strict=True)
            )
            return _SurfaceRecord((down, across), values.ravel().tolist())
        case ProductTerm(factors):
            return _ProductRecord(list(map(term_record, factors)))
        case IndexTerm(lines, knots, values):
            return _IndexRecord(list(map(term_record, lines)), knots.tolist(), values.tolist())
        case FadingTerm(feature, periods, terms):
            return _FadingRecord(feature, periods.tolist(), list(map(term_record, terms)))
        case Forest(roots, columns, value, left, blank_left, left_levels):
            arrays = (roots, columns, value, left, blank_left.astype(np.int64))
            splits = [_LevelSplitRecord(*split) for split in left_levels.items()]
            fields: list[Any] = [*(array.tolist() for array in arrays), splits]
            return _ForestRecord(*fields)
    raise TypeError(f"A {type(term).__name__} has no record.")
