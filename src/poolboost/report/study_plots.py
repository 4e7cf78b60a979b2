"""The plot of a plan."""

import re
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from poolboost.report.style import FONT_SIZE, GREY, INK, PALETTE, figure, percent_axis, plain
from poolboost.study.planning import Plan

_STYLES = {"any": "-", "alike": "-", "random": "--", "different": ":"}
_MARKERS = "osD^vP"


def plot_plan(plan: Plan) -> Figure:
    """Efficiency, tests and sensitivity against pool size, with the recommended design starred."""
    canvas, panels = figure(9.6, 3.9, columns=3)
    subject = plain(plan.targets[0]) if len(plan.targets) == 1 else "the worst estimate"
    labels = {
        "efficiency": f"Relative efficiency for {subject}",
        "tests_per_person": "Tests per person",
        "sensitivity": "Sensitivity of the procedure",
    }
    for axes, (measure, label) in zip(panels, labels.items(), strict=True):
        _draw(axes, plan, measure)
        axes.set(xlabel="Largest pool", ylabel=label, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    for axes in panels[:2]:
        axes.set_ylim(bottom=0)
    percent_axis(panels[2].yaxis)
    handles, names = panels[0].get_legend_handles_labels()
    style: dict[str, Any] = {"ncols": 6 if len(names) <= 6 else 5, "fontsize": FONT_SIZE}
    canvas.legend(handles, names, loc="outside lower center", frameon=False, **style)
    title = f"Recommended for {plan.limit}: {plan.name}"
    if plan.designs["efficiency_mc_error"].any():
        title += " (bars: two Monte Carlo errors)"
    canvas.suptitle(plain(title, 130), fontsize=FONT_SIZE + 1, color=INK)
    return canvas


def _draw(axes: Axes, plan: Plan, measure: str) -> None:
    reference, others = plan.designs.iloc[0], plan.designs.iloc[1:]
    axes.axhline(reference[measure], color=GREY, linewidth=1, label="individual")
    families = list(others["family"].unique())
    for key, designs in others.sort_values("pool_size").groupby(["family", "grouping"], sort=False):
        family, grouping = map(str, key)
        place = families.index(family) % len(PALETTE)
        style: dict[str, Any] = {"color": PALETTE[place], "linewidth": 1.2}
        x, y, error = designs["pool_size"], designs[measure], 2 * designs[f"{measure}_mc_error"]
        axes.vlines(x, y - error, y + error, **style)
        label = re.sub(", any$", "", f"{family}, {grouping}")
        axes.plot(x, y, _MARKERS[place] + _STYLES[grouping], markersize=3, label=label, **style)
    chosen = plan.recommended
    axes.plot(chosen["pool_size"], chosen[measure], "*", color=INK, ms=11, label="recommended")
