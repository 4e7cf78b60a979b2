"""Turn the effects that a search found into the plain terms of a saved model."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive.axes import Axis
from poolboost.models.additive.candidates import Slopes
from poolboost.models.additive.effects import Model
from poolboost.models.additive.profiles import Profile
from poolboost.models.boosting.terms import Curve, Ensemble, Levels, Surface, Term


def ensemble_of(model: Model, profiles: list[Profile]) -> Ensemble:
    """One term for each feature and each pair that has an effect, the strongest first."""
    intercept = model.working.intercept
    tables: dict[tuple[int, ...], Floats] = {}
    for effect in model.effects:
        site = effect.site
        parts = {site.features: effect.values}
        if isinstance(site, Slopes):
            intercept += effect.values[-1]
            slopes = zip(site.features, effect.values, site.lines, strict=False)
            parts = {(j,): slope * line[:, None] for j, slope, line in slopes}
        for features, values in parts.items():
            tables[features] = tables.get(features, 0) + values
    terms = [_term(features, values, profiles) for features, values in tables.items()]
    terms.sort(key=lambda pair: -pair[0])
    return Ensemble(float(intercept), [term for _, term in terms])


def _term(features: tuple[int, ...], values: Floats, profiles: list[Profile]) -> tuple[float, Term]:
    """A term, after its variance over the rows (were its features independent)."""
    if len(features) == 1:
        axis = profiles[features[0]].fine
        line = _with_blanks(values, axis)[:, 0]
        variance = float(axis.shares @ line**2)
        if axis.kind == "category":
            return variance, Levels(features[0], line[:-1], float(line[-1]))
        return variance, Curve(features[0], axis.knots, line[:-1], float(line[-1]))
    down, across = (profiles[j].medium for j in features)
    values = _with_blanks(_with_blanks(values, down).T, across).T
    knots = [None if axis.kind == "category" else axis.knots for axis in (down, across)]
    rows, columns = (
        axis.level_bins if axis.kind == "category" else np.arange(len(axis))
        for axis in (down, across)
    )
    surface = Surface((features[0], features[1]), (knots[0], knots[1]), values[rows][:, columns])
    return float(down.shares @ values**2 @ across.shares), surface


def _with_blanks(values: Floats, axis: Axis) -> Floats:
    """Where no blank was seen, a blank takes the average along the axis."""
    return values if axis.has_blanks else np.vstack([values[:-1], axis.filled @ values[:-1]])
