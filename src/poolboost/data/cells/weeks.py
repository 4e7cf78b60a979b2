"""Numbered weeks. Week 1 is the one that holds 4 January, whichever day weeks start on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from poolboost.arrays import Ints

Days = NDArray[np.datetime64]


@dataclass(frozen=True)
class WeekSystem:
    """A way to number weeks. The methods take scalars or arrays, without blanks."""

    name: str
    span: str
    a_first_day: np.datetime64

    def start(self, days: ArrayLike) -> Days:
        """The first day of each day's week."""
        whole = np.asarray(days).astype("datetime64[D]")
        return np.asarray(whole - (whole - self.a_first_day).astype(np.int64) % 7)

    def year_and_week(self, days: ArrayLike) -> tuple[Ints, Ints]:
        """Each day's week, and the year that the week belongs to: that of its fourth day."""
        middle = self.start(days) + 3
        year = middle.astype("datetime64[Y]")
        return year.astype(np.int64) + 1970, (middle - year).astype(np.int64) // 7 + 1

    def first_day(self, year: ArrayLike, week: ArrayLike) -> Days:
        """The day on which a week starts. Week 53 of a year with 52 is the next year's first."""
        new_year = (np.asarray(year, np.int64) - 1970).astype("datetime64[Y]")
        first_week = self.start(new_year.astype("datetime64[D]") + 3)
        return np.asarray(first_week + 7 * (np.asarray(week, np.int64) - 1))


ISO = WeekSystem("ISO", "Monday to Sunday", np.datetime64("1970-01-05"))
MMWR = WeekSystem("MMWR", "Sunday to Saturday", np.datetime64("1970-01-04"))
