"""The figures of the weekly report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from poolboost.report import style
from poolboost.report.style import BLUE, FONT_SIZE, GREY, INK, VERMILION, drawing, plain
from poolboost.report.weekly_view import WeeklyView
from poolboost.surveillance import calendar

_WIDE = (8.4, 3.4)
_EARLIER = "#c3cad1"
_KM_PER_DEGREE = 111.2
_NAMED_SITES = 5
_HEAT = LinearSegmentedColormap.from_list("heat", ["#fff3c4", "#f0a030", "#c03a10", "#5c0a1a"])


@drawing()
def season_plot(view: WeeklyView) -> Figure:
    """This season's rate over those of earlier seasons, and next week's forecast."""
    figure, (axes,) = style.figure(*_WIDE)
    now = _over_seasons(axes, view, "smoothed", "smoothed")
    forecast, place = view.result.overall_forecast.iloc[0], view.place + 1
    margins = [[forecast.estimate - forecast.lower], [forecast.upper - forecast.estimate]]
    look: dict[str, Any] = {"fmt": "D", "color": VERMILION, "markersize": 4.5, "linewidth": 1.2}
    axes.errorbar(place, forecast.estimate, np.clip(margins, 0, None), label="next week", **look)
    highest = axes.get_ylim()[1]
    # A week of a few small pools can be far off the scale, and is marked at its top.
    raw, top = now["estimate"], min(np.nanmax([highest, *1.05 * now["estimate"]]), 2 * highest)
    look = {"color": INK, "clip_on": False}
    axes.plot(raw.where(raw <= top), "o", markersize=3, label="as tested", **look)
    axes.plot(now.index, np.where(raw > top, top, np.nan), "^", markersize=4, **look)
    axes.set(ylim=(0, top), ylabel=f"Positives {view.full_unit}")
    _weeks_axis(figure, axes, view)
    return figure


@drawing()
def vector_index_plot(view: WeeklyView) -> Figure:
    figure, (axes,) = style.figure(*_WIDE)
    _over_seasons(axes, view, "vector_index", "")
    if (threshold := view.result.threshold) is not None:
        axes.axhline(threshold, color=VERMILION, linestyle="--", linewidth=1, label="threshold")
    axes.set(ylim=(0, None), ylabel="Infected specimens per trap-night")
    _weeks_axis(figure, axes, view)
    return figure


def _over_seasons(axes: Axes, view: WeeklyView, name: str, remark: str) -> pd.DataFrame:
    """Draw one column of every season, and return this season's weeks."""
    *seasons, (_, now) = view.courses.items()
    earlier = [(season, course[name]) for season, course in seasons if course[name].notna().any()]
    for season, values in earlier:
        last = season == view.season - 1
        label = "earlier seasons" if season == earlier[0][0] else ""
        axes.plot(
            values,
            color=GREY if last else _EARLIER,
            linewidth=1.3 if last else 1,
            marker="." if values.hasnans or len(values) == 1 else "",
            markersize=2.5,
            label=view.season_name(season) if last else label,
        )
    lower, upper = now[f"{name}_lower"], now[f"{name}_upper"]
    axes.fill_between(now.index, lower, upper, color=BLUE, alpha=0.16, linewidth=0)
    alone = now[name].shift(1).isna() & now[name].shift(-1).isna()
    axes.vlines(now.index[alone], lower[alone], upper[alone], color=BLUE, alpha=0.25, linewidth=6)
    label = " ".join(filter(None, [view.season_name(view.season), remark]))
    label += f", with {view.level} interval"
    axes.plot(now[name], color=BLUE, linewidth=2.2, marker="o", markersize=2.2, label=label)
    return now


def _weeks_axis(figure: Figure, axes: Axes, view: WeeklyView) -> None:
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, view.place - 2), max(high, view.place + 2))
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 4, 5, 10]))
    this_week = view.result.week_number
    axes.xaxis.set_major_formatter(lambda x, _: _week_tick(this_week + round(x) - view.place))
    axes.set_xlabel(f"MMWR week, and its first day in {view.season_name(view.season)}")
    _legend(figure)


def _legend(figure: Figure) -> None:
    figure.legend(loc="outside upper left", ncols=5, frameon=False, fontsize=FONT_SIZE)


def _week_tick(week: int) -> str:
    day = calendar.start_date(week)
    return f"{calendar.year_and_week(week)[1]}\n{day.day} {day:%b}"


@drawing()
def track_record_plot(view: WeeklyView) -> Figure:
    record = view.result.track_record
    figure, (axes,) = style.figure(5.2, 2.8)
    places = np.arange(len(record))
    band: dict[str, Any] = {"color": BLUE, "alpha": 0.25, "linewidth": 9}
    axes.vlines(
        places, record["fewest"] - 0.15, record["most"] + 0.15, label="forecast range", **band
    )
    axes.plot(places, record["positive_pools"], "o", color=INK, markersize=4, label="found")
    years = ("\n" + record["epiyear"].astype(str)).mask(record["epiyear"].duplicated(), "")
    axes.set_xticks(places, record["epiweek"].astype(str) + years)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="MMWR week", ylabel="Positive pools", xlim=(-0.7, len(record) - 0.3))
    _legend(figure)
    return figure


@drawing()
def site_map(view: WeeklyView) -> Figure:
    """Sites by their coordinates alone, north up, with equal distances in both directions."""
    sites = view.mapped_sites.iloc[::-1]
    latitude, longitude = (sites[name].to_numpy() for name in view.columns.coordinates)
    # Measured from one site, so that a map across the date line stays whole.
    east = ((longitude - longitude[0] + 180) % 360 - 180) * np.cos(np.radians(np.median(latitude)))
    east, north = _KM_PER_DEGREE * east, _KM_PER_DEGREE * (latitude - latitude[0])

    figure, (axes,) = style.figure(5.2, 4.6)
    sizes = 25 + 150 * np.sqrt(sites["specimens"] / sites["specimens"].max())
    look: dict[str, Any] = {"cmap": _HEAT, "vmin": 0, "edgecolors": INK, "linewidths": 0.5}
    dots = axes.scatter(east, north, sizes, sites["estimate"], **look)
    bar = figure.colorbar(dots, ax=axes, shrink=0.6, aspect=25)
    bar.set_label(f"Positives {view.full_unit}", size=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE - 0.5)

    span = max(np.ptp(east), np.ptp(north), 0.2)
    for centre, set_limits in ((east, axes.set_xlim), (north, axes.set_ylim)):
        middle = (centre.min() + centre.max()) / 2
        set_limits(middle - 0.64 * span, middle + 0.64 * span)
    _name_sites(axes, view.site_names(sites)[::-1], east[::-1], north[::-1], span)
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
