"""A `PoolGLM` in a model file. Every field read is checked, and none is run.

The formula's text is kept for display and refitting only: predictions come from the trees.
"""

import math
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, structs

from poolboost.data.levels import label_key
from poolboost.errors import InputError
from poolboost.inference.scaling import Scaling
from poolboost.models.regression.estimator import PoolGLM
from poolboost.models.regression.formula.design import Design, Inputs, TermBlock
from poolboost.models.regression.formula.expressions import columns_in, is_tree
from poolboost.models.regression.formula.factors import Factor
from poolboost.models.regression.formula.parsing import MAX_COEFFICIENTS
from poolboost.models.regression.result import Regression, Totals
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.saving.assay import AccuracyRecord
from poolboost.models.saving.records import (
    Count,
    Extended,
    Kind,
    Number,
    Record,
    extended,
    parse,
    require,
)
from poolboost.models.saving.sites import SiteResultRecord

# The order of the settings is part of a model's id.
_SETTINGS = (
    *("link", "method", "interval", "missing", "rare", "sandwich"),
    *("formula", "ridge", "level", "lenient"),
)


class _RangeRecord(Record):
    name: str
    kind: Kind
    range: tuple[Number, ...]


def _check_factor(factor: Factor, kinds: dict[str, str]) -> None:
    require(is_tree(factor.tree) and set(columns_in(factor.tree)) <= set(kinds), "tree")
    if curve := factor.curve:
        require(curve.valid and curve.width <= MAX_COEFFICIENTS and not factor.levels, "curve")
    distinct = len(set(map(label_key, factor.levels)))
    require(distinct == len(factor.levels) == len(factor.shares) <= MAX_COEFFICIENTS, "levels")


class _InputsRecord(Record):
    by_name: bool
    covariates: list[_RangeRecord]
    factors: tuple[Factor, ...]
    blocks: tuple[TermBlock, ...]
    omitted: tuple[Count, ...]

    @classmethod
    def of(cls, inputs: Inputs) -> "_InputsRecord":
        kinds: dict[str, Any] = inputs.kinds
        ranges = [_RangeRecord(name, kinds[name], inputs.ranges.get(name, ())) for name in kinds]
        design = inputs.design
        return cls(inputs.by_name, ranges, design.factors, design.blocks, design.omitted)

    def restored(self) -> Inputs:
        kinds: dict[str, str] = {each.name: each.kind for each in self.covariates}
        require(len(kinds) == len(self.covariates), "covariates")
        numbers = [each for each in self.covariates if each.kind in ("number", "date")]
        require(all(len(each.range) == 2 for each in numbers), "range")
        for factor in self.factors:
            _check_factor(factor, kinds)
        used = {index for block in self.blocks for part in vars(block).values() for index in part}
        require(used <= set(range(len(self.factors))), "blocks")
        design = Design(self.factors, self.blocks, self.omitted)
        require(max(self.omitted, default=0) < design.full_width <= MAX_COEFFICIENTS, "blocks")
        ranges = {each.name: (each.range[0], each.range[1]) for each in numbers}
        return Inputs(kinds, ranges, self.by_name, design)


class _ResultRecord(Record):
    terms: list[str]
    coefficients: list[Extended]
    degrees_of_freedom: list[Extended]
    profile_limits: list[Extended]
    level: Annotated[float, Meta(gt=0, lt=1)]
    accuracy: list[AccuracyRecord]
    log_likelihood: Number
    effective_parameters: Number
    converged: bool
    exact: bool
    counts: Totals
    notes: tuple[str, ...]
    centre: list[Number]
    rotation: list[Number]
    parameters: list[Number]
    covariance: list[Number]
    flat: list[Number]
    clusters_found: tuple[str, ...] = ()
    sites: SiteResultRecord | None = None

    @classmethod
    def of(cls, result: Regression) -> "_ResultRecord":
        names, fields = result.inputs.design.names, vars(result) | vars(result.scaling)
        fields |= {name: extended(fields[name]) for name in _shapes(len(names))}
        fields["terms"], fields["accuracy"] = names, list(map(AccuracyRecord.of, result.accuracy))
        fields["sites"] = result.sites and SiteResultRecord.of(result.sites)
        return cls(**{name: fields[name] for name in cls.__struct_fields__})

    def restored(self, settings: RegressionSettings, inputs: Inputs) -> Regression:
        names, fields = inputs.design.names, structs.asdict(self)
        require(names and fields.pop("terms") == names, "terms")
        require(self.counts.specimens > 0 and min(vars(self.counts).values()) >= 0, "counts")
        for name, shape in _shapes(len(names), len(self.flat) // len(names)).items():
            require(len(fields[name]) == math.prod(shape), name)
            fields[name] = np.reshape([float(each) for each in fields[name]], shape)
        fields["scaling"] = Scaling(fields.pop("centre"), fields.pop("rotation"))
        fields["accuracy"] = tuple(each.restored() for each in self.accuracy)
        fields["sites"] = self.sites and self.sites.restored(len(names))
        return Regression(settings, inputs, **fields)


def _shapes(width: int, flat_directions: int = 0) -> dict[str, tuple[int, ...]]:
    return {
        **dict.fromkeys(("coefficients", "degrees_of_freedom", "centre", "parameters"), (width,)),
        **dict.fromkeys(("rotation", "covariance"), (width, width)),
        "profile_limits": (width, 2),
        "flat": (width, flat_directions),
    }


class _RegressionRecord(Record):
    result: _ResultRecord
    settings: dict[str, Any]
    inputs: _InputsRecord


def to_record(model: PoolGLM) -> Record:
    if (fit := model.fit_).disclosure:
        raise InputError(fit.disclosure)
    settings = {name: getattr(fit.settings, name) for name in _SETTINGS}
    settings |= {"random": fit.settings.random} if fit.settings.random else {}
    return _RegressionRecord(_ResultRecord.of(fit), settings, _InputsRecord.of(fit.inputs))


def from_record(kind: str, content: dict[str, Any]) -> PoolGLM:
    record = parse(content, _RegressionRecord)
    require(set(_SETTINGS) <= set(record.settings), "settings")
    settings = RegressionSettings(**record.settings).checked()
    return PoolGLM.of(record.result.restored(settings, record.inputs.restored()))
