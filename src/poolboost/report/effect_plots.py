"""Plots of effects, odds ratios and prevalence."""

import calendar
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from poolboost.errors import InputError
from poolboost.inspection.grids import shows_levels
from poolboost.inspection.labels import SEPARATED
from poolboost.report.series import (
    INTERVALS,
    SeriesStyle,
    draw_points,
    label_rows,
    rate_axis,
    round_ticks,
)
from poolboost.report.style import GREY, plain, shortened
from poolboost.report.wording import value_text

_MONTH_STARTS = pd.date_range("2001", periods=12, freq="MS").day_of_year
_PIECE_OF_CURVE = r"\)\[\d+\](?:$|:)"
_MOST_ROWS = 40
_LEAST_REACH = 0.22


def draw_effect(axes: Axes, frame: pd.DataFrame, series: SeriesStyle) -> None:
    if frame["covariate"].nunique() > 1:
        raise InputError("Plot the effect of one covariate at a time.")
    scale, per = "risk" if "risk" in frame else "log_odds", frame.attrs.get("per", 100)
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
    levels, first = shows_levels(frame), series
    for position, (profile, curve) in enumerate(profiles):
        label = ", ".join(filter(None, [first.label, str(profile)]))
        label = label or ("all rows" if "profile" in frame else "")
        series = replace(first, index=first.index + position, label=label)
        if levels:
            rows = label_rows(axes, [value_text(value) for value in curve["value"]])
            draw_points(axes, rows, curve[scale], curve.get("lower"), curve.get("upper"), series)
        else:
            _draw_curve(axes, curve.dropna(subset="value"), scale, series)
    across, along = (axes.xaxis, axes.yaxis) if levels else (axes.yaxis, axes.xaxis)
    along.set_label_text(plain(frame["covariate"].iloc[0], 18) if levels and not part else name)
    if scale == "log_odds":
        across.set_label_text("Predicted log-odds")
        round_ticks(across, 6)
        margin = min(0.06 * (high - low), 1) or 0.5
        limits = low - margin, high + margin
    else:
        rate_axis(across, "Predicted risk", per)
        limits = _risk_limits(frame["risk"].max(), high)
    first.limit(axes, "x" if levels else "y", *limits)
    if not levels:
        _mark_curve_axis(axes, frame["value"], part)


def _risk_limits(estimate: float, upper: float) -> tuple[float, float]:
    """One very wide interval may run off the plot, so that the estimates stay readable."""
    highest = min(upper, 4 * estimate) if estimate > 0 else upper
    return 0, min(1.08 * highest, 1.02) or 1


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
        round_ticks(axes.xaxis, 6, whole=whole)
        axes.ticklabel_format(axis="x", useOffset=False)


def _draw_curve(axes: Axes, curve: pd.DataFrame, scale: str, series: SeriesStyle) -> None:
    colour = series.colour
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
        dash, marker = series.dash, "o" if len(piece) == 1 else ""
        axes.plot(piece["value"], piece[scale], dash, color=colour, lw=1.8, marker=marker, ms=3)
    series.finish(axes, axes.lines[-1])


def draw_contrasts(axes: Axes, frame: pd.DataFrame, series: SeriesStyle) -> None:
    labels = [
        f"{shortened(name, 20)}: " + " vs ".join(shortened(value_text(v), 14) for v in levels)
        for name, *levels in frame[["covariate", "value", "reference"]].itertuples(index=False)
    ]
    _draw_changes(axes, labels, frame.filter(["change", "lower", "upper"]), "odds_ratio", series)


def draw_forest(axes: Axes, frame: pd.DataFrame, series: SeriesStyle) -> None:
    """The terms of a regression's table whose size means something by itself."""
    frame = frame.set_index("term") if "term" in frame else frame
    terms = frame.index.astype(str)
    frame = frame[(terms != "Intercept") & ~terms.str.contains(_PIECE_OF_CURVE)]
    if frame.empty:
        raise InputError("This table has no rows to plot.")
    ratio = next((name for name in frame.columns if name.endswith("_ratio")), None)
    labels = list(map(str, frame.index))
    _draw_changes(axes, labels, frame[["estimate", "lower", "upper"]], ratio, series)


def _draw_changes(
    axes: Axes, labels: list[str], values: pd.DataFrame, ratio: str | None, series: SeriesStyle
) -> None:
    """Estimates, then any limits, beside the line of no effect. An infinite one has no point.

    With the name of a ``ratio``, they are its logarithms.
    """
    shown: Any = np.exp if ratio else np.asarray
    axes.set_xscale("log" if ratio else "linear")
    axes.set_xlabel(
        f"{ratio.replace('_', ' ').capitalize()} (log scale)" if ratio else "Coefficient"
    )
    finite = values.where(values.abs() < SEPARATED)
    low, high = min(-_LEAST_REACH, finite.min().min()), max(_LEAST_REACH, finite.max().max())
    margin = 0.05 * (high - low)
    rows = label_rows(axes, labels, 54)
    series.limit(axes, "x", *shown([low - margin, high + margin]))
    axes.axvline(shown(0.0), color=GREY, linewidth=0.9)
    centres, *limits = shown(values.clip(-SEPARATED, SEPARATED).to_numpy(np.float64)).T
    lower, upper = limits or (None, None)
    draw_points(
        axes, rows, np.where(finite.iloc[:, 0].isna(), np.nan, centres), lower, upper, series
    )
    if ratio:
        low, high = axes.get_xlim()
        steps = (1.0, 2.0, 5.0) if high / low < 100 else (1.0,)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
        if high / low < 8:
            round_ticks(axes.xaxis)
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")


def draw_prevalence(axes: Axes, frame: pd.DataFrame, series: SeriesStyle) -> None:
    per = frame["per"].iloc[0] if "per" in frame else 1
    estimate, lower, upper = (frame[name] / per for name in ("estimate", "lower", "upper"))
    groups = frame.iloc[:, : list(frame.columns).index("specimens")]
    # Groups such as weeks lie along an axis, and others get a row each unless there are too many.
    on_scale = groups.shape[1] == 1 and groups.dtypes.iloc[0].kind in "fiM"
    on_scale = on_scale and len(groups) > 2 and bool(groups.notna().all(axis=None))
    labels = [", ".join(map(value_text, row)) or "All" for row in groups.to_numpy(object)]
    name, limits = plain(", ".join(groups.columns)), _risk_limits(estimate.max(), upper.max())
    if len(frame) <= _MOST_ROWS and not on_scale:
        draw_points(axes, label_rows(axes, labels), estimate, lower, upper, series)
        rate_axis(axes.xaxis, "Prevalence", per)
        axes.set_ylabel(name)
        series.limit(axes, "x", *limits)
        return
    places: Any = np.arange(len(frame)) + series.shift
    if on_scale:
        values = groups.iloc[:, 0]
        places = values + series.shift * values.drop_duplicates().sort_values().diff().min()
    axes.vlines(places, lower, upper, color=series.colour, linewidth=1.1, alpha=0.6, gid=INTERVALS)
    (line,) = axes.plot(places, estimate, series.marker, color=series.colour, ms=3.5, clip_on=False)
    series.finish(axes, line)
    if on_scale:
        _mark_curve_axis(axes, values, None)
    else:
        step = math.ceil(len(labels) / 8)
        ticks = [plain(label, 24) for label in labels[::step]]
        axes.set_xticks(range(0, len(labels), step), ticks, rotation=30, ha="right")
    rate_axis(axes.yaxis, "Prevalence", per)
    axes.set_xlabel(name)
    series.limit(axes, "y", *limits)
