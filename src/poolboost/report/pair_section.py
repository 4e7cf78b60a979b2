"""The section on covariates that act together."""

from typing import Any

import numpy as np

from poolboost.data.disclosure.reports import shown
from poolboost.inspection.effects import effect
from poolboost.inspection.grids import grid, has_levels
from poolboost.inspection.interactions import interactions
from poolboost.likelihood.links import LOGIT
from poolboost.report.analysis import Analysis
from poolboost.report.effect_sections import views
from poolboost.report.frame import Block, Section, note
from poolboost.report.wording import number, percent, value_text
from poolboost.text import listed

PAIRS = "Do covariates act together?"
# A part of the log-odds that varies by less than this changes the odds by about a tenth.
_NOTABLE = 0.1


def pairs(analysis: Analysis) -> Section:
    model, X = analysis.model, analysis.X
    frame = interactions(model, X, covariates=analysis.leading, random_state=analysis.seed)
    frame = frame[frame["strength"] > 0]
    if frame.empty:
        return note(
            PAIRS, "Not in this model: each covariate adds its own effect, whatever the others are."
        )
    first, second, strength = frame.iloc[0]
    size = f"changes the odds by about {percent(np.expm1(strength), 1)}"
    if model.link_ is not LOGIT:
        size = f"moves the {model.link_.name} score by about {number(strength, 1)}"
    if strength < _NOTABLE:
        return note(
            PAIRS,
            f"Hardly, in this model. The strongest pair, {first} with {second}, typically {size}, "
            "so each effect can be read on its own.",
        )
    sentences = [
        f"In this model, the effect of {first} depends on {second}.",
        f"That is the strongest pair. Beyond their separate effects, it typically {size}.",
    ]
    if analysis.no_better_than_linear:
        sentences.append(
            "This may be chance, as the model is not clearly better than a linear one."
        )
    blocks = [
        Block(sentences, svg=analysis.drawn(frame[frame["strength"] > strength / 20])),
        *_strongest_pair(analysis, first, second),
    ]
    return Section(
        PAIRS,
        blocks,
        "Strength is the standard deviation of the part of the model's score that needs both "
        "covariates. It describes the model, and is not a test of significance.",
    )


def _strongest_pair(analysis: Analysis, first: str, second: str) -> list[Block]:
    """The effect of one covariate at a few values of the other."""
    X = analysis.X
    # A date varies by preference, then a number.
    rank = {name: (has_levels(X[name]), X[name].dtype.kind != "M") for name in (first, second)}
    varying, held = sorted(rank, key=rank.__getitem__)
    part = views(X[varying])[0]

    def commonest(name: str, count: int) -> list[Any]:
        counts = X[name].value_counts()
        return list(counts.index[shown(counts)][:count])

    values = commonest(varying, 6) if has_levels(X[varying]) else grid(X[varying], part)
    if has_levels(X[held]):
        settings = commonest(held, 3)
    else:
        inner = [value for value in grid(X[held]) if value is not None]
        settings = list(
            dict.fromkeys(inner[len(inner) * sixth // 6] for sixth in (1, 3, 5) if inner)
        )
    if len(values) < 2 or len(settings) < 2:
        return []
    curves = effect(
        analysis.model,
        X,
        varying,
        at=[{held: setting} for setting in settings],
        values=values,
        part=part,
        scale="log_odds",
        weights=analysis.tests.sizes,
    )
    held_at = listed([value_text(setting) for setting in settings])
    sentences = [
        f"This is the effect of {varying} where {held} is {held_at}, on the log-odds scale.",
        "If the two did not act together, the gaps between the colours would be the same "
        "throughout.",
    ]
    return [Block(sentences, svg=analysis.drawn(curves))]
