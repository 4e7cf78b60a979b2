"""Plots of effects and contrasts."""

import calendar
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from poolboost.errors import InputError
from poolboost.inspection.level_limits import SEPARATED
from poolboost.report.style import (
    DASHES,
    FONT_SIZE,
    GREY,
    INK,
    PALETTE,
    percent_axis,
    plain,
    shortened,
)
from poolboost.report.wording import value_text

_MONTH_STARTS = pd.date_range("2001", periods=12, freq="MS").day_of_year
_MARKERS = "osD^vP"
_LEGEND_WIDTH = 42
_ROW_WIDTH = 30


def shows_levels(frame: pd.DataFrame) -> bool:
    """Whether an effect is drawn as a point for each value, and not as a curve."""
    by_year = "part" in frame and frame["part"].iloc[0] == "year"
    few_years = by_year and frame["value"].nunique() <= 12
    return few_years or frame["value"].dtype.kind not in "fiM" or frame["value"].nunique() <= 2


def draw_effect(axes: Axes, frame: pd.DataFrame) -> None:
    if frame["covariate"].nunique() > 1:
        raise InputError("Plot the effect of one covariate at a time.")
    scale = "risk" if "risk" in frame else "log_odds"
    name = plain(frame["covariate"].iloc[0], 34)
    part = frame["part"].iloc[0] if "part" in frame else None
    name += {"season": " (time of year)", "year": " (year)"}.get(part or "", "")
    shown = frame.filter([scale, "lower", "upper"])
    finite = shown.where(np.isfinite(shown))
    low, high = finite.min().min(), finite.max().max()
    # An endless interval runs off the plot.
    frame = frame.assign(
        **{column: shown[column].clip(low - 1, high + 1) for column in shown.columns}
    )
    profiles = list(frame.groupby("profile", sort=False)) if "profile" in frame else [("", frame)]
    levels = shows_levels(frame)
    handles = [
        _draw_levels(axes, curve, scale, index, len(profiles))
        if levels
        else _draw_curve(axes, curve.dropna(subset="value"), scale, index)
        for index, (_, curve) in enumerate(profiles)
    ]
    across, along = (axes.xaxis, axes.yaxis) if levels else (axes.yaxis, axes.xaxis)
    across.set_label_text("Predicted risk" if scale == "risk" else "Predicted log-odds")
    along.set_label_text(plain(frame["covariate"].iloc[0], 18) if levels and not part else name)
    across.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    limit = axes.set_xlim if levels else axes.set_ylim
    if scale == "log_odds":
        margin = min(0.06 * (high - low), 1) or 0.5
        limit(low - margin, high + margin)
    else:
        percent_axis(across)
        # One very wide interval may run off the plot, so that the estimates stay readable.
        highest = min(high, 4 * frame["risk"].max())
        limit(0, min(1.08 * highest, 1.02) or 1)
    if not levels:
        _mark_curve_axis(axes, frame["value"], part)
    if "profile" in frame:
        _name_profiles(axes, handles, [str(label or "all rows") for label, _ in profiles])


def _name_profiles(axes: Axes, handles: list[Any], labels: list[str]) -> None:
    """Above the plot, where a long label hides no curve."""
    # Profiles often differ only in their last words, so a long label keeps those.
    lines = (textwrap.wrap(label, _LEGEND_WIDTH) for label in labels)
    kept = (each if len(each) <= 3 else [f"{each[0]}…", *each[-2:]] for each in lines)
    axes.legend(
        handles,
        ["\n".join(plain(line, _LEGEND_WIDTH + 1) for line in each) for each in kept],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=max(_LEGEND_WIDTH // (max(map(len, labels)) + 4), 1),
        frameon=False,
        fontsize=FONT_SIZE - 1,
        borderaxespad=0,
        columnspacing=1,
    )


def _mark_curve_axis(axes: Axes, values: "pd.Series[Any]", part: str | None) -> None:
    axes.margins(x=0.02)
    if part == "season":
        limits = axes.get_xlim()
        axes.set_xticks(_MONTH_STARTS, calendar.month_abbr[1:])
        axes.set_xlim(limits)
    elif values.dtype.kind == "M":
        days: Any = dates
        locator = days.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(days.ConciseDateFormatter(locator))
    else:
        whole = bool((values.dropna() % 1 == 0).all())
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
        axes.ticklabel_format(axis="x", useOffset=False)


def _draw_curve(axes: Axes, curve: pd.DataFrame, scale: str, index: int) -> Any:
    colour = PALETTE[index % len(PALETTE)]
    curve = curve.sort_values("value")
    stretch = np.zeros(len(curve), np.int64)
    if curve["value"].dtype.kind == "M" or "part" in curve:
        # No line crosses a time in which nothing was collected.
        steps = curve["value"].diff()
        stretch = (steps > 3 * steps.min()).cumsum().to_numpy()
    for _, piece in curve.groupby(stretch):
        if "lower" in piece:
            band = piece["value"], piece["lower"], piece["upper"]
            axes.fill_between(*band, color=colour, alpha=0.18, linewidth=0)
        dash, marker = DASHES[index % len(DASHES)], "o" if len(piece) == 1 else ""
        axes.plot(piece["value"], piece[scale], dash, color=colour, lw=1.8, marker=marker, ms=3)
    return axes.lines[-1]


def _draw_levels(axes: Axes, curve: pd.DataFrame, scale: str, index: int, of: int) -> Any:
    shift = 0.6 * ((index + 0.5) / of - 0.5)
    label_rows(axes, [value_text(value) for value in curve["value"]])
    return draw_points(axes, curve[scale], curve.get("lower"), curve.get("upper"), index, shift)


def draw_contrasts(axes: Axes, frame: pd.DataFrame) -> None:
    labels = [
        f"{shortened(name, 20)}: " + " vs ".join(shortened(value_text(v), 14) for v in levels)
        for name, *levels in frame[["covariate", "value", "reference"]].itertuples(index=False)
    ]
    changes = frame.filter(["change", "lower", "upper"])
    ratios: Any = np.exp(changes.clip(-SEPARATED, SEPARATED))
    # An endless interval runs off the plot.
    finite = ratios.where(changes.abs() < SEPARATED)
    axes.set_xscale("log")
    axes.axvline(1, color=GREY, linewidth=0.9)
    label_rows(axes, labels, 54)
    low, high = min(0.8, finite.min().min()), max(1.25, finite.max().max())
    margin = (high / low) ** 0.05
    axes.set_xlim(low / margin, high * margin)
    centres = ratios["change"].clip(*axes.get_xlim())
    draw_points(axes, centres, ratios.get("lower"), ratios.get("upper"))
    steps = (1.0, 2.0, 5.0) if high / low < 100 else (1.0,)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
    if high / low < 8:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(lambda ratio, _: f"{ratio:g}"))
    axes.set_xlabel("Odds ratio (log scale)")


def label_rows(axes: Axes, labels: list[str], width: int = _ROW_WIDTH) -> None:
    """Name the rows of a horizontal chart, from the top."""
    wrapped = (textwrap.wrap(shortened(label, width), _ROW_WIDTH) for label in labels)
    texts = ["\n".join(map(plain, lines)) for lines in wrapped]
    axes.set_yticks(range(len(labels)), texts, color=INK, linespacing=0.95)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)


def draw_points(
    axes: Axes, centres: Any, lower: Any, upper: Any, index: int = 0, shift: float = 0
) -> Any:
    """A point on each row, with its interval if it has one."""
    colour = PALETTE[index % len(PALETTE)]
    rows = np.arange(len(centres)) + shift
    if lower is not None:
        axes.hlines(rows, lower, upper, color=colour, linewidth=1.6)
    marker = _MARKERS[index % len(_MARKERS)]
    return axes.plot(centres, rows, marker, color=colour, markersize=5, clip_on=False)[0]
