"""The sections on how risk changes with each covariate, and with pairs of them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from poolboost.inspection.bootstrap import Bootstrap
from poolboost.inspection.effects import contrasts, effect
from poolboost.inspection.grids import MIN_ROWS, DatePart, grid, has_levels
from poolboost.inspection.interactions import interactions
from poolboost.report.analysis import Analysis
from poolboost.report.content import Block, Section, TextTable, note
from poolboost.report.effect_plots import shows_levels
from poolboost.report.plots import drawn
from poolboost.report.wording import day_of_year, fixed, number, percent, value_text
from poolboost.text import listed

_MOST_LEVELS = 12
_MOST_CURVES = 6
_MOST_READINGS = 7
_SHORT_NAME = 16
# A part of the log-odds that varies by less than this changes the odds by about a tenth.
_NOTABLE = 0.1
# A curve that varies by less than this, in log-odds, is called flat.
_FLAT = 0.05


def effects(analysis: Analysis) -> Section:
    used = [name for name in analysis.reliance.index if analysis.reliance[name] > 0]
    if not used:
        return note(
            "", "The model gives every specimen the same risk, so there are no effects to show."
        )
    ranked = list(dict.fromkeys([*(analysis.confirmed or []), *used]))
    ranked = [name for name in ranked if name in analysis.leading and name in used]
    sizes = {name: len(grid(analysis.X[name])) for name in ranked}
    indicators = [name for name in ranked if sizes[name] == 2 and has_levels(analysis.X[name])]
    plotted = [name for name in ranked if sizes[name] > 1 and name not in indicators][:_MOST_CURVES]

    blocks: list[Block] = []
    headlines: dict[str, str] = {}
    for name in plotted:
        for part in _views(analysis.X[name]):
            blocks.append(_one_effect(analysis, name, part))
            headlines.setdefault(name, blocks[-1].sentences[0])
    if indicators:
        block, sentences = _indicators(analysis, indicators)
        blocks.append(block)
        headlines.update(sentences)

    rare = [name for name in ranked if sizes[name] < 2]
    unused = [name for name in analysis.X.columns if name not in used]
    rest = [name for name in used if name not in [*plotted, *indicators, *rare]]
    remarks = [
        f"{opening} {listed(names, 8)}{closing}"
        for opening, names, closing in (
            ("Too few rows share the values of", rare, " to show an effect."),
            ("The model makes no use of", unused, ". That does not prove there is no effect."),
            ("The smaller effects of", rest, " are not shown."),
        )
        if names
    ]
    bands = analysis.bands
    return Section(
        "",
        blocks + [Block(remarks)] * bool(remarks),
        "Each risk is the model's average over all specimens, with one covariate set to that value "
        "and the others as they are. These are associations, not causes. Levels with fewer than "
        f"{MIN_ROWS} rows, and both ends of a range, are left out. "
        + (
            f"Bands and intervals are pointwise 95%, from {len(bands.models)} refits on resampled "
            f"{analysis.units}. A level's interval is widened to take in all that its own tests "
            "allow." + " Boosting pulls weak effects towards none." * analysis.boosted
            if isinstance(bands, Bootstrap)
            else bands
        ),
        [headlines[name] for name in analysis.confirmed or [] if name in headlines][:2],
    )


def _views(column: "pd.Series[Any]") -> list[DatePart | None]:
    """Dates that span years are clearer as a season and a year than along the calendar."""
    if column.dtype.kind != "M" or (column.max() - column.min()).days < 500:
        return [None]
    parts: list[DatePart | None] = ["season", "year"]
    return [part for part in parts if len(grid(column, part)) > 1] or [None]


def _options(analysis: Analysis) -> dict[str, Any]:
    bands = analysis.bands if isinstance(analysis.bands, Bootstrap) else None
    return {"weights": analysis.tests.sizes, "bands": bands}


def _one_effect(analysis: Analysis, name: str, part: DatePart | None) -> Block:
    model, X = analysis.model, analysis.X
    values, remarks = grid(X[name], part), []
    marks: list[float] = []
    if has_levels(X[name]):
        ranked = effect(model, X, name, weights=analysis.tests.sizes)
        order = list(np.argsort(-ranked["risk"].to_numpy(), kind="stable"))
        if len(values) > _MOST_LEVELS:
            remarks.append(
                f"Of {len(values):,} levels, the plot has the highest and the lowest. Among so "
                "many, some stand out by chance."
            )
            del order[_MOST_LEVELS - 4 : -4]
        values = [values[position] for position in order]
    elif X[name].dtype.kind == "f":
        marks = _round_values([value for value in values if value is not None])
        values = sorted({*marks, *values} - {None}) + [None] * (None in values)
    curve = effect(model, X, name, values=values, part=part, **_options(analysis))
    if shows_levels(curve):
        sentences = [_describe_levels(curve, name, part)]
        if _could_be_flat(curve):
            remarks.insert(0, "One risk would lie within every interval.")
    else:
        sentences = _describe_curve(curve, name, part)
    if analysis.confirmed is not None and name not in analysis.confirmed:
        remarks.append(f"Held-out data do not confirm that {name} adds to the other covariates.")
    heading = {"season": f"{name}: time of year", "year": f"{name}: year", None: name}[part]
    readings = _readings(curve[curve["value"].isin(marks)], name) if len(marks) > 2 else None
    return Block(sentences + remarks, heading, drawn(curve), readings=readings)


def _round_values(values: list[float]) -> list[float]:
    """A few values to read off a curve. A count or a score keeps to those that occur."""
    if len(values) <= _MOST_LEVELS:
        return values[:: -(-len(values) // _MOST_READINGS)]
    whole = all(value % 1 == 0 for value in values)
    locator = MaxNLocator(_MOST_READINGS, steps=[1, 2, 5, 10], integer=whole)
    ticks = (float(f"{tick:.12g}") for tick in locator.tick_values(values[0], values[-1]))
    return [tick for tick in ticks if values[0] <= tick <= values[-1]]


def _readings(points: pd.DataFrame, name: str) -> TextTable:
    banded = _banded(points)
    rows = [
        [value_text(row["value"]), percent(row["risk"]), *([_interval(row)] if banded else [])]
        for _, row in points.iterrows()
    ]
    return TextTable(
        [name if len(name) <= _SHORT_NAME else "Value", "Risk", *["95% band"] * banded], rows
    )


def _interval(row: "pd.Series[Any]") -> str:
    return f"{percent(row['lower'])} to {percent(row['upper'])}"


def _risk(row: "pd.Series[Any]") -> str:
    if pd.isna(row.get("lower")):
        return percent(row["risk"])
    return f"{percent(row['risk'])} ({_interval(row)})"


def _is_flat(risk: "pd.Series[float]") -> bool:
    return bool(risk.max() * (1 - risk.min()) <= np.exp(_FLAT) * risk.min() * (1 - risk.max()))


def _could_be_flat(curve: pd.DataFrame) -> bool:
    return _banded(curve) and bool(curve["lower"].max() <= curve["upper"].min())


def _banded(curve: pd.DataFrame) -> bool:
    return "lower" in curve and bool(curve["lower"].notna().all())


def _describe_levels(curve: pd.DataFrame, name: str, part: DatePart | None) -> str:
    if _is_flat(curve["risk"]):
        return f"Predicted risk hardly changes with {'the year' if part else name}."
    high, low = curve.iloc[int(curve["risk"].argmax())], curve.iloc[int(curve["risk"].argmin())]
    first, second = ("in", "in") if part else (f"where {name} is", "where it is")
    return (
        f"Predicted risk is highest {first} {value_text(high['value'])}, at {_risk(high)}, and "
        f"lowest {second} {value_text(low['value'])}, at {_risk(low)}."
    )


def _describe_curve(curve: pd.DataFrame, name: str, part: DatePart | None) -> list[str]:
    blank = curve[curve["value"].isna()]
    if_blank = [f"Where {name} is blank, it is {_risk(row)}." for _, row in blank.iterrows()]
    curve = curve.dropna(subset="value")
    risk = curve["risk"].to_numpy()
    subject = {"season": "the time of year", "year": "the year", None: name}[part]
    if _is_flat(curve["risk"]):
        return [f"Predicted risk hardly changes with {subject}.", *if_blank]

    def place(position: int) -> str:
        value = curve["value"].iloc[position]
        if part == "season":
            return f"around {day_of_year(value)}"
        if isinstance(value, pd.Timestamp):
            return f"around {value.day} {value:%B %Y}"
        is_word = name.isalpha() and len(name) > 2
        label = f"{name}{' ' if is_word else ' = '}" if len(name) <= _SHORT_NAME else ""
        return f"in {value}" if part else f"at {label}{value_text(value)}"

    def reading(position: int) -> str:
        return f"{percent(risk[position])} {place(position)}"

    high, low, last = int(risk.argmax()), int(risk.argmin()), len(risk) - 1
    # Wiggles of under a tenth of the curve's height do not change what it is called.
    slack = 0.1 * np.ptp(risk)
    rises = (np.maximum.accumulate(risk) - risk).max() < slack
    falls = (risk - np.minimum.accumulate(risk)).max() < slack
    if rises or falls:
        verb = "rises" if rises else "falls"
        sentence = f"Predicted risk {verb} with {subject}: it is {reading(0)} and {reading(last)}."
    else:
        sentence = (
            f"Predicted risk varies with {subject}: it is highest {place(high)} "
            f"({percent(risk[high])}) and lowest {place(low)} ({percent(risk[low])})."
        )
    remarks = ["A flat line would also fit within the band."] * _could_be_flat(curve)
    return [sentence, *if_blank, *remarks]


def _indicators(analysis: Analysis, names: list[str]) -> tuple[Block, dict[str, str]]:
    """The block, and a sentence on each covariate."""
    frame = contrasts(analysis.model, analysis.X, covariates=names, **_options(analysis))
    sentences, rows, doubtful = [], [], []
    for row in frame.to_dict("records"):
        name, levels = row["covariate"], [row["value"], row["reference"]]
        risks = effect(
            analysis.model, analysis.X, name, values=levels, weights=analysis.tests.sizes
        )
        (value, base), (risk, base_risk) = map(value_text, levels), map(percent, risks["risk"])
        lower, upper = row.get("lower", np.nan), row.get("upper", np.nan)
        sentences.append(
            f"Predicted risk is {risk} where {name} is {value}, against {base_risk} where it is "
            f"{base}."
        )
        if lower <= 0 <= upper:
            doubtful.append(name)
        with np.errstate(over="ignore"):
            limits = " to ".join(number(limit) for limit in np.exp([lower, upper]))
        rows.append(
            [
                f"{name}: {value} vs {base}",
                f"{risk} vs {base_risk}",
                fixed(row["change"], 2, signed=True),
                number(row["odds_ratio"]),
                "" if np.isnan(lower) else limits,
            ]
        )
    header = ["", "Risk", "Change in log-odds", "Odds ratio", "95% interval"]
    width = len(header) - ("lower" not in frame)
    table = TextTable(header[:width], [row[:width] for row in rows])
    shown = [*sentences[:2], "An odds ratio above 1 means a higher risk at the first value named."]
    if doubtful:
        shown.insert(-1, f"For {listed(doubtful, 10)}, the difference is within chance.")
    block = Block(shown, "Covariates with two values", drawn(frame), table)
    return block, dict(zip(frame["covariate"], sentences, strict=True))


def pairs(analysis: Analysis) -> Section:
    model, X = analysis.model, analysis.X
    frame = interactions(model, X, covariates=analysis.leading, random_state=analysis.seed)
    frame = frame[frame["strength"] > 0]
    if frame.empty:
        return note(
            "", "Not in this model: each covariate adds its own effect, whatever the others are."
        )
    first, second, strength = frame.iloc[0]
    size = f"changes the odds by about {percent(np.expm1(strength), 1)}"
    if getattr(model, "link", "logit") != "logit":
        size = f"moves the {model.link} score by about {number(strength, 1)}"
    if strength < _NOTABLE:
        return note(
            "",
            f"Hardly. The strongest pair, {first} with {second}, typically {size}, so each effect "
            "can be read on its own.",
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
        Block(sentences, svg=drawn(frame[frame["strength"] > strength / 20])),
        *_strongest_pair(analysis, first, second),
    ]
    return Section(
        "",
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
        return list(counts.index[counts >= MIN_ROWS][:count])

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
    shown = listed([value_text(setting) for setting in settings])
    sentences = [
        f"This is the effect of {varying} where {held} is {shown}, on the log-odds scale.",
        "If the two did not act together, the gaps between the colours would be the same "
        "throughout.",
    ]
    return [Block(sentences, svg=drawn(curves))]
