"""The wording that the weekly report's findings, sections and figures share."""

from typing import Any

import pandas as pd

from poolboost.report.wording import number
from poolboost.surveillance import calendar
from poolboost.surveillance.programme import joined_labels
from poolboost.surveillance.result import Surveillance
from poolboost.text import as_text, chance_text, percentage, with_interval


def figure_of(value: float) -> str:
    return number(value, 2)


def limits_of(row: Any, name: str) -> tuple[float, float]:
    prefix = "" if name in ("estimate", "ratio") else f"{name}_"
    return row[f"{prefix}lower"], row[f"{prefix}upper"]


def with_limits(row: Any, name: str, unit: str = "", label: str = "") -> str:
    """``4.3 (2.1 to 8.0)`` from a column and its limits, or nothing."""
    if pd.isna(row[name]):
        return ""
    return with_interval(row[name], *limits_of(row, name), figure_of, unit=unit, label=label)


def interval_label(result: Surveillance) -> str:
    return f"{percentage(result.level)} interval"


def unit(result: Surveillance) -> str:
    return "per specimen" if result.per == 1 else f"per {result.per:,.12g}"


def full_unit(result: Surveillance) -> str:
    return unit(result) if result.per == 1 else f"{unit(result)} specimens"


def chance_of(share: float) -> str:
    return "" if pd.isna(share) else chance_text(share)


def site_names(result: Surveillance, rows: pd.DataFrame) -> list[str]:
    columns = result.columns
    if columns.site is None:
        return [f"no. {rank}" for rank in rows["rank"]]
    names = [as_text(name) for name in rows[columns.site]]
    if result.sites[columns.site].is_unique:
        return names
    areas = joined_labels(rows[list(columns.by)])
    return [f"{name} ({area})" for name, area in zip(names, areas, strict=True)]


def days_of(week: int) -> str:
    """``11 to 17 August 2024``."""
    first = calendar.start_date(week)
    last = first + pd.Timedelta(days=6)
    start = f"{first.day}" + f" {first:%B}" * (first.month != last.month)
    return f"{start}{f' {first.year}' * (first.year != last.year)} to {last.day} {last:%B %Y}"
