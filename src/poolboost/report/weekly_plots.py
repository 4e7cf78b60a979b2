"""The figures of the weekly report."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from poolboost.report import style
from poolboost.report.series import draw_against_chance, round_ticks
from poolboost.report.style import BLUE, FONT_SIZE, GREY, INK, SILVER, VERMILION, drawing, plain
from poolboost.report.weekly_wording import full_unit, interval_label, site_names
from poolboost.surveillance import calendar
from poolboost.surveillance.result import Surveillance

_WIDE = (8.4, 3.4)
_KM_PER_DEGREE = 111.2
_NAMED_SITES = 5
_HEAT = LinearSegmentedColormap.from_list("heat", ["#fff3c4", "#f0a030", "#c03a10", "#5c0a1a"])


@drawing()
def season_plot(result: Surveillance) -> Figure:
    """This season's rate over those of earlier seasons, and next week's forecast."""
    figure, (axes,) = style.figure(*_WIDE)
    now = _over_seasons(axes, result, "smoothed", "smoothed")
    forecast, week = result.overall_forecast.iloc[0], result.week_number + 1
    margins = [[forecast.estimate - forecast.lower], [forecast.upper - forecast.estimate]]
    look: dict[str, Any] = {"fmt": "D", "color": VERMILION, "markersize": 4.5, "linewidth": 1.2}
    axes.errorbar(week, forecast.estimate, np.clip(margins, 0, None), label="next week", **look)
    highest = axes.get_ylim()[1]
    # A week of a few small pools can be far off the scale, and is marked at its top.
    raw, top = now["estimate"], min(np.nanmax([highest, *1.05 * now["estimate"]]), 2 * highest)
    look = {"color": INK, "clip_on": False}
    axes.plot(raw.where(raw <= top), "o", markersize=3, label="observed", **look)
    axes.plot(now.index, np.where(raw > top, top, np.nan), "^", markersize=4, **look)
    axes.set(ylim=(0, top), ylabel=f"Positives {full_unit(result)}")
    _weeks_axis(figure, axes, result)
    return figure


@drawing()
def vector_index_plot(result: Surveillance) -> Figure:
    figure, (axes,) = style.figure(*_WIDE)
    _over_seasons(axes, result, "vector_index", "")
    if (threshold := result.threshold) is not None:
        axes.axhline(threshold, color=VERMILION, linestyle="--", linewidth=1, label="threshold")
    axes.set(ylim=(0, None), ylabel="Infected specimens per trap-night")
    _weeks_axis(figure, axes, result)
    return figure


def _over_seasons(axes: Axes, result: Surveillance, name: str, remark: str) -> pd.DataFrame:
    """Draw one column of every season, and return this season's weeks."""
    *seasons, (_, now) = ((season, _course(result, season)) for season in result.seasons)
    earlier = [(season, course[name]) for season, course in seasons if course[name].notna().any()]
    for season, values in earlier:
        last = season == result.season - 1
        label = "earlier seasons" if season == earlier[0][0] else ""
        axes.plot(
            values,
            color=GREY if last else SILVER,
            linewidth=1.3 if last else 1,
            marker="." if values.hasnans or len(values) == 1 else "",
            markersize=2.5,
            label=calendar.season_name(season, result.season_opening) if last else label,
        )
    lower, upper = now[f"{name}_lower"], now[f"{name}_upper"]
    axes.fill_between(now.index, lower, upper, color=BLUE, alpha=0.16, linewidth=0)
    alone = now[name].shift(1).isna() & now[name].shift(-1).isna()
    axes.vlines(now.index[alone], lower[alone], upper[alone], color=BLUE, alpha=0.25, linewidth=6)
    label = f"{calendar.season_name(result.season, result.season_opening)} {remark}".strip()
    label += f", with {interval_label(result)}"
    axes.plot(now[name], color=BLUE, linewidth=2.2, marker="o", markersize=2.2, label=label)
    return now


def _course(result: Surveillance, season: int) -> pd.DataFrame:
    """A season's totals, moved to the same weeks of this season. A week without tests is blank."""
    rows = result.seasons[season]
    if len(rows):
        rows = rows.reindex(range(rows.index.min(), rows.index.max() + 1))
    then, now = (
        calendar.parse_week(f"{x}-{result.season_opening}") for x in (season, result.season)
    )
    return rows.set_axis(rows.index + now - then)


def _weeks_axis(figure: Figure, axes: Axes, result: Surveillance) -> None:
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, result.week_number - 2), max(high, result.week_number + 2))
    # Ticks are counted from this week, so that it has one.
    step = math.ceil(np.ptp(axes.get_xlim()) / 12)
    axes.xaxis.set_major_locator(MultipleLocator(step, result.week_number))
    axes.xaxis.set_major_formatter(lambda week, _: _week_tick(round(week)))
    season = calendar.season_name(result.season, result.season_opening)
    axes.set_xlabel(f"MMWR week, and its first day in {season}")
    figure.legend(loc="outside upper left", ncols=5, frameon=False, fontsize=FONT_SIZE)


def _week_tick(week: int) -> str:
    day = calendar.start_date(week)
    return f"{calendar.year_and_week(week)[1]}\n{day.day} {day:%b}"


@drawing()
def past_forecasts_plot(result: Surveillance) -> Figure:
    record = result.track_record
    figure, (axes,) = style.figure(5.2, 2.8)
    counts = (record[name] for name in ("positive_pools", "expected", "fewest", "most"))
    draw_against_chance(axes, *counts, band="forecast range")
    years = ("\n" + record["epiyear"].astype(str)).mask(record["epiyear"].duplicated(), "")
    axes.set_xticks(range(len(record)), record["epiweek"].astype(str) + years)
    round_ticks(axes.yaxis, whole=True)
    axes.set(xlabel="MMWR week", ylabel="Positive pools", xlim=(-0.7, len(record) - 0.3))
    return figure


def mapped_sites(result: Surveillance) -> pd.DataFrame:
    """A position of 0, 0 is a missing one."""
    positions = result.sites[list(result.columns.coordinates)]
    return result.sites[positions.notna().all(axis=1) & (positions != 0).any(axis=1)]


@drawing()
def site_map(result: Surveillance) -> Figure:
    """Sites by their coordinates alone, north up, with equal distances in both directions."""
    sites = mapped_sites(result).iloc[::-1]
    latitude, longitude = (sites[name].to_numpy() for name in result.columns.coordinates)
    # Measured from one site, so that a map across the date line stays whole.
    east = ((longitude - longitude[0] + 180) % 360 - 180) * np.cos(np.radians(np.median(latitude)))
    east, north = _KM_PER_DEGREE * east, _KM_PER_DEGREE * (latitude - latitude[0])

    figure, (axes,) = style.figure(5.2, 4.6)
    sizes = 25 + 150 * np.sqrt(sites["specimens"] / sites["specimens"].max())
    look: dict[str, Any] = {"cmap": _HEAT, "vmin": 0, "edgecolors": INK, "linewidths": 0.5}
    dots = axes.scatter(east, north, sizes, sites["estimate"], **look)
    bar = figure.colorbar(dots, ax=axes, shrink=0.6, aspect=25)
    bar.set_label(f"Positives {full_unit(result)}", size=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE - 0.5)

    span = max(np.ptp(east), np.ptp(north), 0.2)
    for centre, set_limits in ((east, axes.set_xlim), (north, axes.set_ylim)):
        middle = (centre.min() + centre.max()) / 2
        set_limits(middle - 0.64 * span, middle + 0.64 * span)
    _name_sites(axes, site_names(result, sites)[::-1], east[::-1], north[::-1], span)
    _scale_bar(axes, span)
    axes.spines[["top", "right"]].set(visible=True, color=GREY)
    axes.set(aspect="equal", xticks=[], yticks=[])
    return figure


def _name_sites(axes: Axes, names: list[str], east: Any, north: Any, span: float) -> None:
    """Each name goes to the nearest side of its site that no other name has taken."""
    taken: list[complex] = []
    for name, x, y in list(zip(names, east, north, strict=True))[:_NAMED_SITES]:
        sides = [complex(x, y) + span * way for way in (0.06j, -0.06j, 0.12, -0.12, 0.12j, -0.12j)]
        free = (
            side
            for side in sides
            if all(
                abs((side - o).real) > 0.14 * span or abs((side - o).imag) > 0.05 * span
                for o in taken
            )
        )
        taken.append(place := next(free, sides[0]))
        axes.annotate(
            plain(name, 14),
            (x, y),
            (place.real, place.imag),
            ha="center",
            va="center",
            fontsize=FONT_SIZE,
            fontweight="bold",
            color=INK,
            bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8},
            arrowprops={"arrowstyle": "-", "color": INK, "linewidth": 0.5, "shrinkA": 0},
        )


def _scale_bar(axes: Axes, span: float) -> None:
    power = 10.0 ** np.floor(np.log10(span / 3))
    length = max(step * power for step in (1, 2, 5) if step * power <= span / 3)
    left, bottom = axes.get_xlim()[0] + 0.04 * span, axes.get_ylim()[0] + 0.04 * span
    axes.plot([left, left + length], [bottom] * 2, color=INK, linewidth=2, solid_capstyle="butt")
    axes.text(left, bottom + 0.015 * span, f"{length:g} km", fontsize=FONT_SIZE, color=INK)
    axes.text(
        0.96, 0.96, "N\N{UPWARDS ARROW}", transform=axes.transAxes, ha="right", va="top", color=INK
    )
