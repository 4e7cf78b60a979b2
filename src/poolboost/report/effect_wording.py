"""An effect's table in words. They describe the model, and never deny an effect."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from poolboost.inspection.grids import DatePart
from poolboost.report.frame import TextTable, table_of
from poolboost.report.wording import RateUnit, day_of_year, spans, value_text
from poolboost.text import with_interval

MOST_LEVELS, _LOWEST = 12, 4
_SHORT_NAME = 16
# A curve that varies by less than this, in log-odds, is called flat.
_FLAT = 0.05


def extremes(frame: pd.DataFrame, plural: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows to plot, from the highest risk down, and a sentence if they are not all."""
    frame = frame.sort_values("risk", ascending=False, kind="stable")
    if len(frame) <= MOST_LEVELS:
        return frame, []
    highest = MOST_LEVELS - _LOWEST
    return pd.concat([frame.head(highest), frame.tail(_LOWEST)]), [
        f"Of {len(frame):,} {plural}, the plot has the {highest} highest and the {_LOWEST} lowest."
    ]


def readings(
    names: Iterable[str], points: pd.DataFrame, rates: RateUnit, heading: str = ""
) -> TextTable:
    columns = {
        f"Risk{rates.unit}": map(rates.bare, points["risk"]),
        "95% band": spans(points, rates.bare),
    }
    return table_of(names, columns, heading if len(heading) <= _SHORT_NAME else "Value")


def _risk(row: "pd.Series[Any]", rates: RateUnit) -> str:
    risk, lower, upper = row.reindex(["risk", "lower", "upper"])
    return with_interval(risk, lower, upper, rates.bare, unit=rates.unit)


def _flat(subject: str) -> str:
    return (
        f"The model gives much the same risk whatever {subject} is. That does not prove there is "
        "no effect."
    )


def _is_flat(risk: "pd.Series[float]") -> bool:
    return bool(risk.max() * (1 - risk.min()) <= np.exp(_FLAT) * risk.min() * (1 - risk.max()))


def could_be_flat(curve: pd.DataFrame) -> bool:
    banded = "lower" in curve and curve["lower"].notna().all()
    return bool(banded and curve["lower"].max() <= curve["upper"].min())


def describe_levels(curve: pd.DataFrame, name: str, part: DatePart | None, rates: RateUnit) -> str:
    if _is_flat(curve["risk"]):
        return _flat("the year" if part else name)
    high, low = curve.iloc[int(curve["risk"].argmax())], curve.iloc[int(curve["risk"].argmin())]
    first, second = ("in", "in") if part else (f"where {name} is", "where it is")
    return (
        f"Predicted risk is highest {first} {value_text(high['value'])}, at {_risk(high, rates)}, "
        f"and lowest {second} {value_text(low['value'])}, at {_risk(low, rates)}."
    )


def describe_curve(
    curve: pd.DataFrame, name: str, part: DatePart | None, rates: RateUnit
) -> list[str]:
    blank = curve[curve["value"].isna()]
    if_blank = [f"Where {name} is blank, it is {_risk(row, rates)}." for _, row in blank.iterrows()]
    curve = curve.dropna(subset="value")
    risk = curve["risk"].to_numpy()
    subject = {"season": "the time of year", "year": "the year", None: name}[part]
    if _is_flat(curve["risk"]):
        return [_flat(subject), *if_blank]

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
        return f"{rates(risk[position])} {place(position)}"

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
            f"({rates(risk[high])}) and lowest {place(low)} ({rates(risk[low])})."
        )
    remarks = ["A flat line would also fit within the band."] if could_be_flat(curve) else []
    return [sentence, *if_blank, *remarks]
