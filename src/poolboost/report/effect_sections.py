"""The sections on how risk changes with each covariate, and with pairs of them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.disclosure.reports import SHOWN_ROWS, shown
from poolboost.inspection.bootstrap import Bootstrap
from poolboost.inspection.effects import contrasts, effect
from poolboost.inspection.grids import DatePart, grid, has_levels, shows_levels
from poolboost.inspection.interactions import interactions
from poolboost.inspection.labels import LINEAR
from poolboost.likelihood.links import LOGIT
from poolboost.report.analysis import Analysis
from poolboost.report.effect_wording import (
    MOST_LEVELS,
    could_be_flat,
    describe_curve,
    describe_levels,
    extremes,
    readings,
)
from poolboost.report.frame import Block, Section, note, table_of
from poolboost.report.wording import fixed, number, percent, spans, value_text
from poolboost.text import listed

EFFECTS = "How does risk change with each covariate?"
PAIRS = "Do covariates act together?"
_MOST_CURVES = 6
_MOST_READINGS = 7
_INDICATORS = "Covariates with two values"
# A part of the log-odds that varies by less than this changes the odds by about a tenth.
_NOTABLE = 0.1
_ROWS_FOR_PAIR = 1000


def effects(analysis: Analysis) -> Section:
    """A model that has coefficients gives its odds ratios and findings in their own section."""
    X, labels, with_ratios = (
        analysis.X,
        analysis.cluster_labels,
        not analysis.model.has_coefficients,
    )
    used = [name for name in analysis.reliance.index if analysis.reliance[name] > 0]
    if not used:
        return note(
            EFFECTS,
            "The model gives every specimen the same risk, so there are no effects to show. That "
            "does not prove there are none.",
        )
    ranked = list(dict.fromkeys([*(analysis.confirmed or []), *used]))
    ranked = [name for name in ranked if name in analysis.leading and name in used]
    sizes = {name: len(grid(X[name])) for name in ranked if name not in labels}
    indicators = [name for name, size in sizes.items() if size == 2 and has_levels(X[name])]
    plotted = [name for name, size in sizes.items() if size > 1 and name not in indicators]
    del plotted[_MOST_CURVES:]

    blocks: list[Block] = []
    headlines: dict[str, str] = {}
    for name in plotted:
        for part in _views(X[name]):
            blocks.append(_one_effect(analysis, name, part))
            headlines.setdefault(name, blocks[-1].sentences[0])
    if indicators and with_ratios:
        block, sentences = _indicator_ratios(analysis, indicators)
        blocks.append(block)
        headlines.update(sentences)
    elif indicators:
        blocks.append(_indicator_risks(analysis, indicators))

    rare = [name for name, size in sizes.items() if size < 2]
    unused = [name for name in analysis.covariates if name not in [*used, *labels]]
    rest = [name for name in used if name not in [*plotted, *indicators, *rare, *labels]]
    remarks = [
        f"{opening} {listed(names, 8)}{closing}"
        for opening, names, closing in (
            ("For", labels, f", see the section on how the {analysis.unit}s differ."),
            ("Too few rows share the values of", rare, " to show an effect."),
            ("The model makes no use of", unused, ". That does not prove there is no effect."),
            ("The smaller effects of", rest, " are not shown."),
        )
        if names
    ]
    remarks += [text for name in unused[:8] for text in _proxy_remark(analysis, name)]
    method = (
        "Each risk is the model's average over all specimens, with one covariate set to that value "
        "and the others as they are. These are associations, not causes. Levels with fewer than "
        f"{SHOWN_ROWS} rows, and both ends of a range, are left out."
    )
    if not blocks:
        return Section(EFFECTS, [Block(remarks)], method)
    procedure = "Effects are shown as partial dependence"
    if isinstance(analysis.bands, Bootstrap):
        source = f"from {len(analysis.bands.models)} refits on resampled {analysis.unit}s"
        procedure += f", with pointwise 95% bootstrap bands {source}"
        method += (
            f" Bands and intervals are pointwise 95%, {source}. A level's interval is widened to "
            "cover the likelihood-ratio interval from its own tests."
        )
    else:
        method += f" {analysis.bands}"
    if remarks:
        blocks.append(Block(remarks))
    leading = [headlines[name] for name in analysis.confirmed or [] if name in headlines]
    findings = leading[:2] if with_ratios else []
    return Section(EFFECTS, blocks, method, findings, procedure=f"{procedure}.")


def _proxy_remark(analysis: Analysis, name: str) -> list[str]:
    others = analysis.proxies[name]
    return [f"Any effect of {name} may be carried by {listed(others, 6)}."] if others else []


def _views(column: "pd.Series[Any]") -> list[DatePart | None]:
    """Dates that span years are clearer as a season and a year than along the calendar."""
    if column.dtype.kind != "M" or (column.max() - column.min()).days < 500:
        return [None]
    parts: list[DatePart | None] = ["season", "year"]
    return [part for part in parts if len(grid(column, part)) > 1] or [None]


def _bands(analysis: Analysis) -> Bootstrap | None:
    return analysis.bands if isinstance(analysis.bands, Bootstrap) else None


def _effect(analysis: Analysis, name: str, **options: Any) -> pd.DataFrame:
    return effect(analysis.model, analysis.X, name, weights=analysis.tests.sizes, **options)


def _one_effect(analysis: Analysis, name: str, part: DatePart | None) -> Block:
    column = analysis.X[name]
    values = grid(column, part)
    marks: list[float] = []
    remarks: list[str] = []
    if has_levels(column) and len(values) > MOST_LEVELS:
        kept, remarks = extremes(_effect(analysis, name), "levels")
        values = [values[position] for position in kept.index]
        remarks[0] += " Among so many, some stand out by chance."
    elif column.dtype.kind == "f" and not has_levels(column):
        marks = _round_values([value for value in values if value is not None])
        values = sorted({*marks, *values} - {None}) + ([None] if None in values else [])
    curve = _effect(analysis, name, values=values, part=part, bands=_bands(analysis))
    if has_levels(column):
        curve = curve.sort_values("risk", ascending=False, kind="stable")
    if shows_levels(curve):
        sentences = [describe_levels(curve, name, part, analysis.rates)]
        if could_be_flat(curve):
            remarks.insert(0, "A constant risk would lie within every interval.")
    else:
        sentences = describe_curve(curve, name, part, analysis.rates)
    if analysis.confirmed is not None and name not in analysis.confirmed:
        remarks.append(f"Held-out data do not confirm an effect of {name} by itself.")
    remarks += _proxy_remark(analysis, name)
    heading = {"season": f"{name}: time of year", "year": f"{name}: year", None: name}[part]
    marked = curve[curve["value"].isin(marks)]
    table = None
    if len(marks) > 2:
        table = readings(map(value_text, marked["value"]), marked, analysis.rates, name)
    return Block(sentences + remarks, heading, analysis.drawn(curve), readings=table)


def _round_values(values: list[float]) -> list[float]:
    """A few values to read off a curve. A count or a score keeps to those that occur."""
    if len(values) <= MOST_LEVELS:
        return values[:: math.ceil(len(values) / _MOST_READINGS)]
    low, high = values[0], values[-1]
    least = (high - low) / _MOST_READINGS
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
    step = steps[steps >= least][0]
    marks = (float(f"{k * step:.12g}") for k in range(int(low // step), int(high // step) + 2))
    return [mark for mark in marks if low <= mark <= high]


def _indicator_risks(analysis: Analysis, names: list[str]) -> Block:
    rows = [_effect(analysis, name, bands=_bands(analysis)) for name in names]
    labels = [
        f"{name}: {value_text(value)}"
        for name, risks in zip(names, rows, strict=True)
        for value in risks["value"]
    ]
    return Block([], _INDICATORS, table=readings(labels, pd.concat(rows), analysis.rates))


def _indicator_ratios(analysis: Analysis, names: list[str]) -> tuple[Block, dict[str, str]]:
    """The block, and a sentence on each covariate."""
    rates, bands, sizes = analysis.rates, _bands(analysis), analysis.tests.sizes
    frame = contrasts(analysis.model, analysis.X, covariates=names, weights=sizes, bands=bands)
    sentences, labels, risks = {}, [], []
    for name, *levels in frame[["covariate", "value", "reference"]].itertuples(index=False):
        risk, base_risk = _effect(analysis, name, values=levels)["risk"]
        value, base = map(value_text, levels)
        sentences[name] = (
            f"Predicted risk is {rates(risk)} where {name} is {value}, against {rates(base_risk)} "
            f"where it is {base}."
        )
        labels.append(f"{name}: {value} vs {base}")
        risks.append(f"{rates.bare(risk)} vs {rates.bare(base_risk)}")
    with np.errstate(over="ignore"):
        columns = {
            f"Risk{rates.unit}": risks,
            "Change in log-odds": [fixed(change, 2, signed=True) for change in frame["change"]],
            "Odds ratio": map(number, frame["odds_ratio"]),
            "95% interval": spans(frame, lambda change: number(np.exp(change))),
        }
        table = table_of(labels, columns)
    said = list(sentences.values())[:2]
    if bands and (doubtful := list(frame.query("lower <= 0 <= upper")["covariate"])):
        said.append(f"For {listed(doubtful, 10)}, the difference could be chance.")
    said += [text for name in names for text in _proxy_remark(analysis, name)]
    said.append("An odds ratio above 1 means a higher risk at the first value named.")
    return Block(said, _INDICATORS, analysis.drawn(frame), table), sentences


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
    if analysis.confirmed is not None and not analysis.comparison["ahead"][LINEAR]:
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
    part = _views(X[varying])[0]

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
    at = [{held: setting} for setting in settings]
    # The gaps between curves need few rows, since all the curves have the same ones.
    sample = X[varying].dropna().sample(frac=1, random_state=analysis.seed).head(_ROWS_FOR_PAIR)
    model, sizes = analysis.model, analysis.tests.sizes * X.index.isin(sample.index)
    curves = effect(
        model, X, varying, scale="log_odds", at=at, values=values, part=part, weights=sizes
    )
    held_at = listed([value_text(setting) for setting in settings])
    sentences = [
        f"This is the effect of {varying} where {held} is {held_at}, on the log-odds scale.",
        "If the two did not act together, the gaps between the colours would be the same "
        "throughout.",
    ]
    return [Block(sentences, svg=analysis.drawn(curves))]
