"""Dates in their usual spellings, read to the day."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from poolboost.arrays import Bools
from poolboost.data.cells.table import Column
from poolboost.data.cells.values import Cells, matches

Days = NDArray[np.datetime64]

ORDERS = ("dmy", "mdy", "ymd")
DAY_COUNT = r"[2-6]\d{4}(?:[.,]\d+)?"
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
LOOKALIKE = (
    rf"\d\d?[-/ ](?:{'|'.join(_MONTHS)})|(?:{'|'.join(_MONTHS)})[-/ ]\d\d?"
    r"|\d\d?\.?[-/ ](?:de )?\pL{3,10}\.?[-/ ](?:de )?(?:19|20)\d\d"
)
"""Dates without their year or day, or with the month in another language."""
_TIME = r"(?:,? (?:at )?|[t:])\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)? ?"
_ZONE = r"(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[+-]\d\d(?::?\d\d)?)?"
_ISO_WEEK = r"(\d{4})[- ]?w(\d{1,2})(?:-?([1-7]))?"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)(?: of)?\b")
_THREE_NUMBERS = re.compile(r"(\d{1,4}) ?([-/.]) ?(\d{1,2}) ?\2 ?(\d{1,4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:(\d\d)(\d\d)|年(\d\d?)月(\d\d?)日|[-/](\d\d))")
_FIRST_YEAR, _LAST_YEAR = 1800, 2200
_FORESEEN = np.timedelta64(2 * 365, "D")


@dataclass(frozen=True)
class Readings:
    """Each distinct value under each order of day, month and year; NaT where that is no date."""

    by_order: dict[str, Days]

    @property
    def is_date(self) -> Bools:
        return np.asarray(~np.isnat(np.stack(list(self.by_order.values()))).all(axis=0))


def readings(cells: Cells) -> Readings:
    """Read a column's distinct values under every order."""
    # Without their times, a million time stamps are a few thousand days.
    days = pc.replace_substring_regex(cells.folded, f"{_TIME}{_ZONE}$", "").dictionary_encode()
    plausible = matches(days.dictionary, r".*\d.*[-/. a-z年].*|\d{8}|[a-z]{3}.*\d")
    table = np.full((len(plausible), len(ORDERS)), "NaT", dtype="datetime64[D]")
    for position, text in zip(
        np.flatnonzero(plausible), days.dictionary.filter(plausible).to_pylist(), strict=True
    ):
        with suppress(ValueError):
            table[position] = _read(text)
    return Readings(dict(zip(ORDERS, table[days.indices.to_numpy()].T, strict=True)))


def _read(text: str) -> list[datetime.date | None]:
    text = _ORDINAL.sub("", _WEEKDAY.sub("", text))
    if numeric := _THREE_NUMBERS.fullmatch(text):
        a, _, b, c = numeric.groups()
        if len(a) == 4:
            return [_date(a, b, c)] * len(ORDERS)
        return [_date(c, b, a), _date(c, a, b), _date(a, b, c)]
    return [_read_unambiguous(text)] * len(ORDERS)


def _read_unambiguous(text: str) -> datetime.date | None:
    if week := re.fullmatch(_ISO_WEEK, text):
        monday = datetime.date.fromisocalendar(int(week[1]), int(week[2]), int(week[3] or 1))
        return monday if _FIRST_YEAR <= monday.year <= _LAST_YEAR else None
    if year_first := _YEAR_FIRST.fullmatch(text):
        return _date(*filter(None, year_first.groups()))
    match re.findall(r"\d+|[^\d\s,./-]+", text):
        case [year, month, day] if month in _MONTHS and len(year) == 4:
            return _date(year, _MONTHS[month], day)
        case [day, month, year] if month in _MONTHS:
            return _date(year, _MONTHS[month], day)
        case [month, day, year] if month in _MONTHS:
            return _date(year, _MONTHS[month], day)
        case [month, year] if month in _MONTHS and len(year) == 4:
            return _date(year, _MONTHS[month])
    return None


def _date(year: str, month: str | int, day: str = "1") -> datetime.date | None:
    with suppress(ValueError):
        number = int(year)
        if len(year) == 2:
            number += 2000 if number < 50 else 1900
        if _FIRST_YEAR <= number <= _LAST_YEAR and len(day) <= 2:
            return datetime.date(number, int(month), int(day))
    return None


def dates(column: Column, remedy: str = "Write it as 2024-05-31 or clear the cell.") -> Days:
    """The day of each row, NaT for a blank. Anything else is an error."""
    cells = column.cells
    if cells.values.dtype.kind == "M" and isinstance(cells.values.dtype, np.dtype):
        return column.in_view(cells.values.to_numpy().astype("datetime64[D]"))
    read = readings(cells)
    column.refuse(
        matches(cells.folded, DAY_COUNT),
        "is not a date, but may be a spreadsheet's day count. Format the column as dates.",
    )
    column.refuse(~read.is_date & ~cells.blank, f"is not a date. {remedy}")
    days = read.by_order[_order(column, read)]
    _refuse_half_converted(column, days)
    column.refuse(
        (days > np.datetime64("today") + _FORESEEN) & ~_has_century(cells),
        "has a two-digit year that is either long past or far ahead. Write all four digits.",
    )
    return days[column.codes]


def _has_century(cells: Cells) -> Bools:
    return matches(cells.folded, r".*\d{4}.*")


def _refuse_half_converted(column: Column, days: Days) -> None:
    """A spreadsheet set to the other order swaps the dates that it can, and keeps the rest text."""
    early = (days - days.astype("datetime64[M]")).astype(np.int64) < 12
    converted = matches(column.cells.folded, r"\d{4}-\d\d-\d\d.*")
    text = matches(column.cells.folded, r"\d\d?[-/.]\d\d?[-/.]\d\d.*")
    if min(converted.sum(), text.sum()) >= 3 and early[converted].all() and not early[text].any():
        column.refuse(
            converted,
            "may have had its day and month swapped by a spreadsheet: days up to the 12th are "
            "stored as dates, and later ones as text. Import the column again in the right order.",
        )


def _order(column: Column, read: Readings) -> str:
    """The one order of day, month and year that suits the whole column."""
    is_date = read.is_date
    unread = {order: np.isnat(days) & is_date for order, days in read.by_order.items()}
    if stated := column.table.options.dates:
        column.refuse(unread[stated], f"is not a date in the order {stated}. Check --dates.")
        return stated
    fitting = [order for order in ORDERS if not unread[order].any()]
    if not fitting:
        nearest = min(ORDERS, key=lambda order: unread[order].sum())
        column.refuse(
            unread[nearest],
            f"is not in the order of the other dates ({nearest}). Write them all alike.",
        )
        return nearest
    if len(fitting) > 1 and "ymd" in fitting:
        # 14/05/19 is rarely year first, unless the other readings scatter the dates over years.
        years = {o: len(np.unique(read.by_order[o].astype("datetime64[Y]"))) for o in fitting}
        if years["ymd"] >= min(years[order] for order in fitting[:-1]):
            fitting.pop()
    for other in fitting[1:]:
        column.refuse(
            is_date & (read.by_order[fitting[0]] != read.by_order[other]),
            "can be read with day and month in more than one order, and no other date settles "
            f"it. Say which: {' or '.join(f'--dates {order}' for order in fitting)}.",
        )
    return fitting[0]


def shares_its_day(column: Column) -> tuple[Bools, Bools]:
    """Values in a column of dates whose day another value names too: without a time, and with one.

    Keys and selections compare text, which would tell such values apart.
    """
    cells = column.cells
    none = np.zeros(cells.n_distinct, dtype=bool)
    if cells.numeric or not readings(Cells(cells.values.dropna().iloc[:20])).is_date.any():
        return none, none
    used = (column.counts > 0) & ~cells.blank
    spelling = cells.keys.dictionary_encode().indices.to_numpy()
    shared = none.copy()
    for order, days in readings(cells).by_order.items():
        if column.table.options.dates in (None, order) and not np.isnat(days[used]).any():
            spellings = pd.Series(spelling[used]).groupby(days[used]).transform("nunique")
            shared[used] |= spellings.to_numpy() > 1
    timed = matches(cells.folded, f".*{_TIME}{_ZONE}")
    return shared & ~timed, shared & timed


def refuse_days_written_twice(column: Column, values: Bools) -> None:
    column.refuse(
        values,
        "names a day that other rows write differently, or with another time. To go by the day, "
        f'name the column as "date({column.name})".',
    )


def whole_weeks(column: Column) -> Bools:
    """Rows that name a week, such as 2020-W01, and no day in it."""
    if column.cells.values.dtype.kind == "M":
        return np.zeros(len(column.table), dtype=bool)
    return matches(column.cells.folded, r"\d{4}[- ]?w\d{1,2}")[column.codes]
