"""MMWR weeks as consecutive whole numbers, and the seasons that they fall into."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from poolboost.arrays import Floats, Ints
from poolboost.data.cells.date_parts import MMWR
from poolboost.data.cells.dates import Days
from poolboost.errors import InputError
from poolboost.text import quoted

WEEKS_IN_YEAR = 365.2425 / 7
_SHORTEST_BREAK = 8
_MIDYEAR = 27


def week_of(days: ArrayLike) -> Ints:
    return np.asarray((MMWR.start(days) - MMWR.a_first_day).astype(np.int64) // 7)


def first_day(weeks: ArrayLike) -> Days:
    return np.asarray(MMWR.a_first_day + 7 * np.asarray(weeks, np.int64))


def start_date(week: int) -> pd.Timestamp:
    return pd.DatetimeIndex(first_day([week]))[0]


def year_and_week(weeks: ArrayLike) -> tuple[Ints, Ints]:
    return MMWR.year_and_week(first_day(weeks))


def week_name(week: int) -> str:
    year, number = year_and_week(week)
    return f"{year}-{number:02}"


def parse_week(text: object) -> int:
    """From ``2024-33`` or ``2024-W33``."""
    found = re.fullmatch(r"\s*(\d{4})[-/ ]?[Ww]?(\d\d?)\s*", str(text))
    if found is None:
        raise InputError(f"`week=` is {quoted(text)}. Give the year and MMWR week, as in 2024-33.")
    year, number = map(int, found.groups())
    week = int(week_of(MMWR.first_day(year, number)))
    if year_and_week(week)[1] != number:
        raise InputError(f"{year} has no MMWR week {number}. Correct `week=`.")
    return week


def season_opening(weeks: Ints, positives: Floats) -> int:
    """The MMWR week in which a season is taken to begin, so that no summer is cut in two.

    It is week 1, unless testing runs across New Year and either pauses at another time of year or
    finds most of its positives then.
    """
    numbers = np.minimum(year_and_week(weeks)[1], 52)
    tested = np.unique(numbers)
    breaks = np.diff(tested, append=tested[0] + 52)
    longest = int(np.argmax(breaks))
    if longest == len(tested) - 1 and breaks[longest] > 1:
        return 1
    if breaks[longest] > _SHORTEST_BREAK:
        return int(tested[longest] + breaks[longest] // 2 - 1) % 52 + 1
    near_new_year = positives @ np.cos(2 * np.pi * numbers / 52)
    return _MIDYEAR if near_new_year > positives.sum() / 3 else 1


def season_and_place(weeks: ArrayLike, opening: int) -> tuple[Ints, Ints]:
    """The year in which each week's season opened, and its place there, alike in every season.

    Week 53 shares the place of week 52.
    """
    years, numbers = year_and_week(weeks)
    return years - (numbers < opening), (np.minimum(numbers, 52) - opening) % 52


def season_name(season: int, opening: int) -> str:
    return str(season) if opening == 1 else f"{season}-{(season + 1) % 100:02}"
