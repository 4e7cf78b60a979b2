"""The plot of a plan."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from poolboost.report.style import (
    FONT_SIZE,
    GREY,
    INK,
    MARKERS,
    PALETTE,
    drawing,
    figure,
    percent_axis,
    plain,
)
from poolboost.study.planning import Plan

_STYLES = {"any": "-", "alike": "-", "random": "--", "different": ":"}
_STAR: dict[str, Any] = {"marker": "*", "ls": "", "color": INK, "ms": 11, "clip_on": False}


@drawing(for_user=True)
def plot_plan(plan: Plan) -> Figure:
    """What each pool size would cost and achieve, with the recommended design starred."""
    return _survey(plan) if plan.needed else _comparison(plan)


def _survey(plan: Plan) -> Figure:
    sizes, needed = plan.designs.sort_values("pool_size"), plan.needed or {}
    measures = list(sizes.filter(["pools", "specimens", "cost"]))
    canvas, panels = figure(9.6, 3.9, columns=len(measures))
    for axes, measure in zip(panels, map(str, measures), strict=True):
        points = sizes["pool_size"], sizes[measure]
        axes.plot(*points, "o-", color=PALETTE[0], markersize=3, label="large-sample formula")
        axes.plot(needed["pool_size"], needed[measure], label="needed", **_STAR)
        axes.set(ylabel=measure.capitalize())
        _size_axis(axes, "Pool size")
        axes.set_ylim(0, 1.1 * max(min(sizes[measure].max(), 6 * needed[measure]), needed[measure]))
        axes.yaxis.set_major_formatter("{x:,.10g}")
    return _finished(canvas, panels[0], str(plan).partition("\n")[0])


def _comparison(plan: Plan) -> Figure:
    canvas, panels = figure(9.6, 3.9, columns=3)
    subject = plain(plan.targets[0]) if len(plan.targets) == 1 else "the worst estimate"
    labels = {
        "efficiency": f"Relative efficiency for {subject}",
        "tests_per_person": "Tests per specimen",
        "sensitivity": "Sensitivity of the procedure",
    }
    for axes, (measure, label) in zip(panels, labels.items(), strict=True):
        _draw(axes, plan, measure)
        axes.set(ylabel=label)
        _size_axis(axes, "Largest pool")
    for axes in panels[:2]:
        axes.set_ylim(bottom=0)
    lowest = plan.designs["sensitivity"].min()
    panels[2].set_ylim(max(lowest - max(0.1 * (1 - lowest), 0.01), 0), 1)
    percent_axis(panels[2].yaxis)
    title = f"Recommended for {plan.limit}: {plan.name}"
    if plan.designs["efficiency_mc_error"].any():
        title += " (bars: two Monte Carlo errors)"
    return _finished(canvas, panels[0], title)


def _size_axis(axes: Axes, label: str) -> None:
    axes.set(xlabel=label, xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda size, _: "" if size % 1 else f"{size:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _finished(canvas: Figure, axes: Axes, title: str) -> Figure:
    handles, names = axes.get_legend_handles_labels()
    style: dict[str, Any] = {"ncols": 6 if len(names) <= 6 else 5, "fontsize": FONT_SIZE}
    canvas.legend(handles, names, loc="outside lower center", frameon=False, **style)
    canvas.suptitle(plain(title, 130), fontsize=FONT_SIZE + 1, color=INK)
    return canvas


def _draw(axes: Axes, plan: Plan, measure: str) -> None:
    reference, others = plan.designs.iloc[0], plan.designs.iloc[1:]
    axes.axhline(reference[measure], color=GREY, linewidth=1, label="individual")
    families = list(others["family"].unique())
    for key, designs in others.sort_values("pool_size").groupby(["family", "grouping"], sort=False):
        family, grouping = map(str, key)
        place = families.index(family) % len(PALETTE)
        style: dict[str, Any] = {"color": PALETTE[place], "linewidth": 1.2, "clip_on": False}
        x, y, error = designs["pool_size"], designs[measure], 2 * designs[f"{measure}_mc_error"]
        axes.vlines(x, y - error, y + error, **style)
        label = family if grouping == "any" or "informative" in family else f"{family}, {grouping}"
        axes.plot(x, y, MARKERS[place] + _STYLES[grouping], markersize=3, label=label, **style)
    chosen = plan.recommended
    axes.plot(chosen["pool_size"], chosen[measure], label="recommended", **_STAR)
