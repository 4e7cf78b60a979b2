"""Week numbers against the epiweeks package and Python's ISO calendar, and each week's year."""

import numpy as np
import pandas as pd
import pytest
from epiweeks import Week
from reading_help import load, refused

from poolboost.data.cells.date_parts import ISO, MMWR

DAYS = np.arange("1990-01-01", "2051-01-01", dtype="datetime64[D]")
NEW_YEAR = "day,r / 2024-12-28,0 / 2024-12-29,0 / 2024-12-30,1 / ,0"


def test_mmwr_weeks_match_epiweeks():
    expected = [Week.fromdate(day) for day in DAYS.tolist()]
    year, week = MMWR.year_and_week(DAYS)
    assert list(zip(year, week, strict=True)) == [(each.year, each.week) for each in expected]
    assert MMWR.first_day(year, week).tolist() == [each.startdate() for each in expected]


def test_iso_weeks_match_python():
    year, week = ISO.year_and_week(DAYS)
    weekday = (DAYS - ISO.first_day(year, week)).astype(int) + 1
    expected = [tuple(day.isocalendar()) for day in DAYS.tolist()]
    assert list(zip(year, week, weekday, strict=True)) == expected


@pytest.mark.parametrize(
    ("week", "years", "weeks", "system"),
    [
        ("week(day)", [2024, 2024, 2025], [52, 52, 1], "ISO"),
        ("epiweek(Day)", [2024, 2025, 2025], [52, 1, 1], "MMWR"),
    ],
)
def test_beside_a_week_the_year_is_that_weeks_year(save, week, years, weeks, system):
    path = save(NEW_YEAR)
    dataset = load(path, ["year(day)"], by=[week], result="r")
    assert dataset.X["year(day)"].dropna().tolist() == years
    assert dataset.columns[week].dropna().tolist() == weeks
    assert system in dict(dataset.summary())["Weeks"]
    selected = load(path, result="r", where=["year(day)=2025", f"{week}=1"])
    assert len(selected.tests) == years.count(2025)
    assert load(path, ["year(day)"], result="r").X["year(day)"].dropna().tolist() == [2024] * 3


def test_a_week_is_never_paired_with_the_other_kinds_year(save):
    names = ["isoyear(day)", "epiweek(day)"]
    refused("epiyear()", source=save(NEW_YEAR), covariates=names, result="r")


def test_the_last_days_of_december_stay_out_of_the_january_before(cases):
    by = ["year(date)", "week(date)"]
    dataset = load(cases / "new_year.csv", size="count", result="virus", by=by)
    specimens = pd.Series(dataset.tests.sizes, dataset.columns.index)
    assert specimens.groupby([dataset.columns[name] for name in by]).sum().max() == 420
