"""Dates in their usual spellings, read to the day."""

from itertools import compress

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from poolboost.arrays import Bools
from poolboost.data.cells.table import Column
from poolboost.data.cells.values import LETTER, Cells, Texts, matches
from poolboost.errors import Answer

Days = NDArray[np.datetime64]
ORDERS = ("dmy", "mdy", "ymd")
_ORDER_NAMES = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}
DAY_COUNT = r"[2-6]\d{4}(?:[.,]\d+)?"
_MONTH_STARTS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_ENDS = "(?:uary|ruary|ch|il|ust|tember|ober|ember|[tey])?"
_MONTH = f"(?:{_MONTH_STARTS}){_MONTH_ENDS}"
LOOKALIKE = (
    rf"\d\d?[-/ ]{_MONTH}|{_MONTH}[-/ ]\d\d?"
    rf"|\d\d?\.?[-/ ](?:de )?{LETTER}{{3,10}}\.?[-/ ](?:de )?(?:19|20)\d\d"
)
"""Dates without their year or day, or with the month in another language."""
_TIME = r"(?:,? (?:at )?|[t:])\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)? ?"
_ZONE = r"(?:z|utc|gmt|[a-z]{1,3}t)? ?(?:[+-]\d\d(?::?\d\d)?)?"
_TIDYING = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"(\d)(?:st|nd|rd|th)(?: of)?\b": r"\1",
    rf"[-,./ ]*({_MONTH_STARTS}){_MONTH_ENDS}[-,./ ]*": r" \1 ",
    r"^(\d+) ?([-/.]) ?(\d+) ?([-/.]) ?(\d+)\.?$": r"\1\2\3\4\5",
    r"^(\d+)(?:-(\d+)-|/(\d+)/|\.(\d+)\.|年(\d+)月)(\d+)日?$": r"\1:\2\3\4\5:\6",
    r"^(\d{4})(\d\d)(\d\d)$": r"\1:\2:\3",
    r"^(\d{4})[- ]?w(\d\d?)$": r"\1w\2-1",
    r"^(\d{4})[- ]?w(\d\d?)-?([1-7])$": r"\1 w \2 \3",
    r"^ ?([a-z]{3} \d+)[-,./ ]+(\d+)$": r"\1 \2",
}
"""Patterns and their replacements, which bring every spelling to one of the forms below."""
_FORMS: dict[str, list[str | None]] = {
    r"\d{4}:\d+:\d+": ["%Y:%m:%d"],
    r"\d\d?:\d+:\d{4}": ["%d:%m:%Y", "%m:%d:%Y", None],
    r"\d\d?:\d+:\d\d?": ["%d:%m:%y", "%m:%d:%y", "%y:%m:%d"],
    r"\d{4}-\d\d": ["%Y-%m"],
    r"\d{4}/\d\d": ["%Y/%m"],
    r"\d{4} w \d+ \d": ["%G w %V %u"],
    r"\d{4} [a-z]{3} \d+": ["%Y %b %d"],
    r"\d\d? [a-z]{3} \d{4}": ["%d %b %Y"],
    r"\d\d? [a-z]{3} \d\d": ["%d %b %y"],
    r"[a-z]{3} \d+ \d{4}": ["%b %d %Y"],
    r"[a-z]{3} \d+ \d\d": ["%b %d %y"],
    r" [a-z]{3} \d{4}": [" %b %Y"],
}
"""Each form's format, or its format under each of the orders."""
_FIRST_DAY, _LAST_DAY = np.datetime64("1800-01-01"), np.datetime64("2200-12-31")
_FORESEEN = np.timedelta64(2 * 365, "D")


def readings(cells: Cells) -> Days:
    """(orders, distinct values): each value's day under each order; NaT where it is no date."""
    # Without their times, a million time stamps are a few thousand days.
    days = pc.replace_substring_regex(cells.folded, f"{_TIME}{_ZONE}$", "").dictionary_encode()
    texts = days.dictionary
    table = np.full((len(ORDERS), len(texts)), "NaT", dtype="datetime64[D]")
    places = np.flatnonzero(matches(texts, r".*\d.*[-/. a-z年].*|\d{8}|[a-z]{3}.*\d"))
    texts = texts.take(places)
    for pattern, replacement in _TIDYING.items() if len(places) else ():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    for form, formats in _FORMS.items() if len(places) else ():
        if (fits := matches(texts, form)).any():
            table[:, places[fits]] = [_parsed(texts.filter(fits), each) for each in formats]
    table = table[:, days.indices.to_numpy()]
    table[:, cells.stated_blank] = np.datetime64("NaT")
    return table


def is_date(cells: Cells) -> Bools:
    """The distinct values that are dates under some order."""
    return np.asarray(~np.isnat(readings(cells)).all(axis=0))


def days_meant(text: str, order: str | None) -> Days:
    """The days that a setting's text may mean, under this order or under any."""
    days = readings(Cells(pd.Series([text])))[[order in (None, each) for each in ORDERS], 0]
    return np.unique(days[~np.isnat(days)])


def _parsed(texts: Texts, form: str | None) -> Days:
    if form is None:
        return np.full(len(texts), "NaT", dtype="datetime64[D]")
    stamps = pd.to_datetime(texts.to_pylist(), format=form, errors="coerce")
    if "%y" in form:
        stamps = stamps.where(stamps.year < 2050, stamps - pd.DateOffset(years=100))
    days = stamps.to_numpy().astype("datetime64[D]")
    return np.where(_is_far(days), np.datetime64("NaT"), days)


def _is_far(days: Days) -> Bools:
    return np.asarray((days < _FIRST_DAY) | (days > _LAST_DAY))


def dates(column: Column, remedy: str = "Write it as 2024-05-31 or clear the cell.") -> Days:
    """The day of each row, NaT for a blank. Anything else is an error."""
    cells = column.cells
    if cells.kind == "date" and isinstance(cells.values.dtype, np.dtype):
        days: Days = column.in_view(cells.values.to_numpy().astype("datetime64[D]"))
        if cells.stated_blanks:
            days[column.blank] = np.datetime64("NaT")
        column.refuse_rows(
            _is_far(days),
            "is not a date from 1800 to 2200. If it stands for no date, name it in `blank=`.",
        )
        return days
    read = readings(cells)
    column.refuse(
        matches(cells.folded, DAY_COUNT),
        "is not a date, but may be a spreadsheet's day count. Format the column as dates.",
    )
    column.refuse(np.logical_and.reduce(np.isnat(read)), f"is not a date. {remedy}")
    days = read[_order(column, read)]
    _refuse_half_converted(column, days)
    column.refuse(
        (days > np.datetime64("today") + _FORESEEN) & ~matches(cells.folded, r".*\d{4}.*"),
        "has a two-digit year that is either long past or far ahead. Write all four digits.",
    )
    return np.asarray(days[column.codes])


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


def _order(column: Column, read: Days) -> int:
    """The one order of day, month and year that suits the whole column, as a row of ``read``."""
    some = ~np.isnat(read).all(axis=0)
    unread = np.isnat(read) & some
    if stated := column.table.options.dates:
        order = ORDERS.index(stated)
        column.refuse(unread[order], f"is not a date in the order {stated}. Check `dates=`.")
        return order
    order, fitting = int(unread.sum(axis=1).argmin()), ~np.logical_or.reduce(unread, axis=1)
    problem = f"is not in the order of the other dates ({ORDERS[order]}). Write them all alike."
    column.refuse(unread[order], problem)
    if fitting[-1] and fitting[:-1].any():
        # 14/05/19 is rarely year first, unless the other readings scatter the dates over years.
        years = [len(np.unique(days)) for days in read[fitting].astype("datetime64[Y]")]
        fitting[-1] = years[-1] < min(years[:-1])
    if (differ := (some & (read[fitting] != read[order]).any(axis=0))[column.codes]).any():
        orders = compress(ORDERS, fitting)
        column.ask(
            "dates",
            differ,
            "can be read with day and month in more than one order, and no other date settles it.",
            [Answer(f"Dates are {_ORDER_NAMES[each]}", {"dates": each}) for each in orders],
            "Take the first of these",
        )
    return order


def refuse_days_written_twice(column: Column, among: Bools | bool, *, by_time: bool) -> None:
    """Keys and selections compare text, which would tell two spellings of one day apart.

    ``among`` are the distinct values that matter. Those with a time are refused only ``by_time``.
    """
    cells = column.cells
    if cells.numeric or not is_date(Cells(cells.values.dropna().iloc[:20])).any():
        return
    used, shared = column.used, np.zeros(cells.n_distinct, dtype=bool)
    for order, days in zip(ORDERS, readings(cells), strict=True):
        if column.table.options.dates in (None, order) and not np.isnat(days[used]).any():
            spellings = pd.Series(cells.spellings[used]).groupby(days[used]).transform("nunique")
            shared[used] |= spellings.to_numpy() > 1
    column.refuse(
        shared & among & (by_time | ~matches(cells.folded, f".*{_TIME}{_ZONE}")),
        "names a day that other rows write differently, or with another time. To go by the day, "
        f'name the column as "date({column.name})".',
    )
