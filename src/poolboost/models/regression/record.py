"""A fitted regression as JSON values, and back. Every field read is checked, and none is run.

The formula's text is kept for display and refitting only: predictions come from the trees.
"""

import math
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.encoding import KINDS
from poolboost.data.fields import Fields
from poolboost.data.levels import label_key
from poolboost.inference.accuracy import SENSITIVITY, SPECIFICITY, Unknown
from poolboost.inference.scaling import Scaling
from poolboost.models.regression.formula import curves
from poolboost.models.regression.formula.design import Block, Design
from poolboost.models.regression.formula.expressions import columns_in, is_tree
from poolboost.models.regression.formula.factors import Factor
from poolboost.models.regression.formula.parsing import MAX_COEFFICIENTS
from poolboost.models.regression.result import AccuracyEstimate, Result
from poolboost.models.regression.training import Inputs

_COUNTS = ("specimens", "tests", "positive_tests", "subgroups", "clusters")
_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def _extended(values: Any) -> list[float | str]:
    """JSON has no infinity, so those are spelt out."""
    return [each if math.isfinite(each) else str(each) for each in np.ravel(values).tolist()]


def _read_extended(fields: Fields, key: str, length: int) -> Floats:
    items = fields.content.get(key)
    if not isinstance(items, list) or len(items) != length:
        fields.refuse(key, "is missing or has the wrong length")
    spelt = [_NOT_FINITE.get(item) if isinstance(item, str) else None for item in items]
    plain = [item if word is None else 0 for item, word in zip(items, spelt, strict=True)]
    numbers = Fields({key: plain}).numbers(key)
    return np.array([n if word is None else word for n, word in zip(numbers, spelt, strict=True)])


def inputs_to_dict(inputs: Inputs) -> dict[str, Any]:
    design = inputs.design
    return {
        "by_name": inputs.by_name,
        "covariates": [
            {"name": name, "kind": kind, "range": list(inputs.ranges.get(name, ()))}
            for name, kind in inputs.kinds.items()
        ],
        "factors": [_factor_to_dict(factor) for factor in design.factors],
        "blocks": [{key: list(value) for key, value in vars(b).items()} for b in design.blocks],
        "omitted": list(design.omitted),
    }


def _factor_to_dict(factor: Factor) -> dict[str, Any]:
    curve = factor.curve
    return {
        "name": factor.name,
        "tree": factor.tree,
        "curve": curve and vars(curve) | {"constants": curve.constants.tolist()},
        "levels": list(factor.levels),
        "shares": list(factor.shares),
    }


def read_inputs(fields: Fields) -> Inputs:
    kinds, ranges = {}, {}
    for covariate in fields.records("covariates"):
        name = covariate.text("name")
        covariate.require(name not in kinds, "name", "is repeated")
        kinds[name] = covariate.text("kind", KINDS)
        if kinds[name] in ("number", "date"):
            low, high = covariate.numbers("range", 2).tolist()
            ranges[name] = low, high
    factors = tuple(_read_factor(each, kinds) for each in fields.records("factors"))
    parts = ("term", "factors", "every_level")
    blocks = tuple(
        Block(*(tuple(each.integers(key, 0, len(factors) - 1).tolist()) for key in parts))
        for each in fields.records("blocks")
    )
    design = Design(factors, blocks)
    fields.require(0 < design.full_width <= MAX_COEFFICIENTS, "blocks", "is out of range")
    design = design.without(fields.integers("omitted", 0, design.full_width - 1).tolist())
    return Inputs(kinds, ranges, fields.flag("by_name"), design)


def _read_factor(fields: Fields, kinds: dict[str, str]) -> Factor:
    tree: Any = fields.content.get("tree")
    fields.require(is_tree(tree) and set(columns_in(tree)) <= set(kinds), "tree", "is malformed")
    curve = None
    if not fields.is_null("curve"):
        saved = fields.record("curve")
        kind, degree = (
            saved.text("kind", curves.KINDS),
            saved.integer("degree", 1, curves.MAX_DEGREE),
        )
        curve = curves.Curve(kind, degree, saved.numbers("constants"))
        saved.require(curve.valid and curve.width <= MAX_COEFFICIENTS, "constants")
    levels = fields.texts("levels")
    distinct = len(set(map(label_key, levels))) == len(levels) <= MAX_COEFFICIENTS
    fields.require(distinct and not (levels and curve), "levels")
    shares = fields.numbers("shares", len(levels)).tolist()
    return Factor(fields.text("name"), tree, curve, tuple(levels), tuple(shares))


def result_to_dict(result: Result, names: list[str]) -> dict[str, Any]:
    return {
        "terms": names,
        "coefficients": _extended(result.coefficients),
        "degrees_of_freedom": _extended(result.degrees_of_freedom),
        "profile_limits": _extended(result.profile_limits),
        "level": result.level,
        "accuracy": [
            vars(one.unknown) | {"values": _extended([one.estimate, one.lower, one.upper])}
            for one in result.accuracy
        ],
        "log_likelihood": result.log_likelihood,
        "effective_parameters": result.effective_parameters,
        "converged": result.converged,
        "exact": result.exact,
        "counts": result.counts,
        "notes": list(result.notes),
        "centre": result.scaling.centre.tolist(),
        "rotation": result.scaling.rotation.ravel().tolist(),
        "parameters": result.parameters.tolist(),
        "covariance": result.covariance.ravel().tolist(),
        "flat": result.flat.ravel().tolist(),
    }


def read_result(fields: Fields, names: list[str]) -> Result:
    width = len(names)
    fields.require(names and fields.texts("terms") == names, "terms")
    flat, level = fields.numbers("flat"), fields.number("level")
    fields.require(len(flat) % width == 0, "flat")
    fields.require(0 < level < 1, "level", "is out of range")
    counts = fields.record("counts")

    def square(key: str) -> Floats:
        return fields.numbers(key, width * width).reshape(width, width)

    return Result(
        scaling=Scaling(fields.numbers("centre", width), square("rotation")),
        parameters=fields.numbers("parameters", width),
        covariance=square("covariance"),
        flat=flat.reshape(width, len(flat) // width),
        coefficients=_read_extended(fields, "coefficients", width),
        degrees_of_freedom=_read_extended(fields, "degrees_of_freedom", width),
        profile_limits=_read_extended(fields, "profile_limits", 2 * width).reshape(width, 2),
        level=level,
        accuracy=tuple(map(_read_accuracy, fields.records("accuracy"))),
        log_likelihood=fields.number("log_likelihood"),
        effective_parameters=fields.number("effective_parameters"),
        converged=fields.flag("converged"),
        exact=fields.flag("exact"),
        counts={key: counts.integer(key, int(key == "specimens")) for key in _COUNTS},
        notes=tuple(fields.texts("notes")),
    )


def _read_accuracy(fields: Fields) -> AccuracyEstimate:
    assay = None if fields.is_null("assay") else fields.text("assay")
    unknown = Unknown(fields.text("quantity", (SENSITIVITY, SPECIFICITY)), assay)
    return AccuracyEstimate(unknown, *_read_extended(fields, "values", 3).tolist())
