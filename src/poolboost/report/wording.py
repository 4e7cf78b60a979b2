"""Numbers and values as a reader would write them."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.data.levels import BLANK_LABEL
from poolboost.inspection.labels import CONSTANT, LINEAR
from poolboost.text import as_text, span

RIVALS = {CONSTANT: "a constant risk", LINEAR: "a linear model"}
_RARE = 0.01
_COMMON_YEAR = datetime.date(2001, 1, 1)


def number(value: float, digits: int = 3) -> str:
    """A number to about this many significant digits, with a true minus sign."""
    if np.isnan(value):
        return ""
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e9:
        text = f"{value:.{digits - 1}e}".replace("inf", "∞")
    else:
        rounded = float(f"{value:.{digits - 1}e}")
        decimals = max(digits - 1 - int(np.floor(np.log10(abs(rounded)))), 0)
        text = f"{value:,.{decimals}f}"
    return text.replace("-", "\N{MINUS SIGN}")


def fixed(value: float, decimals: int = 1, *, signed: bool = False) -> str:
    if np.isnan(value):
        return ""
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def percent(share: float, digits: int = 2) -> str:
    """An estimate as a percentage, which keeps its trailing zeros and never rounds to 0 or 100."""
    if 0 < share < 1e-6:
        return "under 0.0001%"
    if 0.99 < share < 1:
        return f"{min(100 * share, 99.9):.1f}%"
    return f"{number(100 * share, digits)}%"


@dataclass(frozen=True)
class RateUnit:
    """Risks in one unit throughout a page: ``per`` 100, or for rare infections ``per`` 1,000."""

    per: int = 100

    @classmethod
    def suiting(cls, prevalence: float) -> "RateUnit":
        return cls(1000 if 0 < prevalence < _RARE else 100)

    @property
    def unit(self) -> str:
        """What follows a `bare` figure."""
        return "" if self.per == 100 else f" per {self.per:,}"

    def bare(self, share: float, digits: int = 2) -> str:
        if self.per == 100:
            return percent(share, digits)
        return "under 0.001" if 0 < share < 1e-6 else number(self.per * share, digits)

    def __call__(self, share: float, digits: int = 2) -> str:
        return self.bare(share, digits) + self.unit

    def span(self, lower: float, upper: float, digits: int = 2) -> str:
        return span(lower, upper, lambda share: self.bare(share, digits))


def spans(frame: pd.DataFrame, write: Callable[[float], str] = number) -> list[str]:
    """Each row's ``lower`` and ``upper`` limits, which are blank if the frame has none."""
    limits = frame.reindex(columns=["lower", "upper"]).to_numpy()
    return [span(lower, upper, write) for lower, upper in limits]


def digits_for_interval(lower: float, upper: float) -> int:
    """Three significant digits, or more where an interval is too narrow for those to show it."""
    if not 0 < lower < upper < np.inf:
        return 3
    return int(np.clip(np.ceil(1.3 - np.log10(1 - lower / upper)), 3, 9))


def stated_p(value: float) -> str:
    """``p = 0.04`` or ``p < 0.001``, on one line."""
    text = p_value(value)
    return (f"p {text}" if text.startswith("<") else f"p = {text}").replace(" ", "\xa0")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value, 2)


def size_labels(frame: pd.DataFrame) -> list[str]:
    """``4`` or ``5-9`` for each bin of a calibration by size."""
    ends = zip(frame["smallest"], frame["largest"], strict=True)
    return [f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}" for low, high in ends]


def day_of_year(day: int) -> str:
    date = _COMMON_YEAR + datetime.timedelta(int(day) - 1)
    return f"{date.day} {date:%B}"


def value_text(value: Any) -> str:
    """A covariate's value or level."""
    if pd.isna(value):
        return BLANK_LABEL
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:z.10g}".replace("-", "\N{MINUS SIGN}")
    return as_text(value)
