"""One call that draws any of the explanation tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poolboost.errors import InputError
from poolboost.inspection.comparison import CONSTANT, FITTED, LINEAR
from poolboost.inspection.diagnostics import UNCONFIRMED
from poolboost.report.effect_plots import (
    draw_contrasts,
    draw_effect,
    draw_points,
    label_rows,
    shows_levels,
)
from poolboost.report.style import (
    BLUE,
    DASHES,
    FONT_SIZE,
    GREY,
    INK,
    PALETTE,
    SKY,
    drawing,
    figure,
    percent_axis,
    plain,
    shortened,
    svg_text,
)
from poolboost.report.wording import percent

_PLOT_INCHES = 4.1
_MOST_PAIRS = 8
_MOST_LEARNERS = 6
_RANGE_COLOUR = "#c3cbd3"
_BASELINES = {CONSTANT: "one risk for all", LINEAR: "a linear model"}


def plot(table: Any, *, ax: Axes | None = None, width: float = 5.6) -> Figure:
    """Draw a table from any explanation call, a model's ``cv_results_``, or a plan.

    Parameters
    ----------
    table : DataFrame
        From `importance`, `effect`, `contrasts`, `interactions`, `compare`, `calibration` or
        `retest_agreement`; its rows may be filtered first. Or the result of `plan`.
    ax : matplotlib Axes, optional
        Where to draw. A plan makes its own.
    width : float
        The width of a new figure, in inches.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with ``savefig``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, poolboost as pb
    >>> X = pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    >>> tests = pb.simulate(0.2 * X.x, "dorfman:4", sensitivity=1, specificity=1, random_state=0)
    >>> pb.plot(pb.effect(pb.PoolGLM().fit(X, tests), X, "x")).axes[0].get_ylabel()
    'Predicted risk'
    """
    if not isinstance(table, pd.DataFrame):
        from poolboost.report.study_plots import plot_plan
        from poolboost.study.planning import Plan

        if isinstance(table, Plan):
            return plot_plan(table)
    columns = set(table.columns) if isinstance(table, pd.DataFrame) else set()
    draw = next((draw for marks, draw in _DRAWERS if marks <= columns), None)
    if draw is None:
        raise InputError(
            "plot takes the result of importance, effect, contrasts, interactions, compare, "
            "calibration, retest_agreement or plan, or a model's cv_results_."
        )
    if table.empty:
        raise InputError("This table has no rows, so there is nothing to plot.")
    with drawing(for_user=True):
        if ax is None:
            _, (ax,) = figure(width, _height(draw, table, width))
        draw(ax, table)
    root: Any = ax.figure.figure
    canvas: Figure = root
    return canvas


@drawing()
def drawn(table: pd.DataFrame, width: float = _PLOT_INCHES) -> str:
    """A table that `plot` takes, as a plot for a page."""
    return svg_text(plot(table, width=width))


def _height(draw: Callable[..., None], table: pd.DataFrame, width: float) -> float:
    if draw in (_draw_calibration, _draw_tuning):
        return 0.62 * width
    if draw is draw_effect and not shows_levels(table):
        return 0.58 * width
    rows = min(len(table), _MOST_PAIRS) if draw is _draw_interactions else len(table)
    tall_rows = draw is _draw_retests
    return 0.75 + 0.25 * tall_rows + rows * (0.4 if tall_rows else 0.27)


def _draw_importance(axes: Axes, frame: pd.DataFrame) -> None:
    drop, margin = frame["importance"], 2 * frame["std_error"]
    rows = np.arange(len(frame))
    axes.barh(rows, drop, 0.62, color=SKY)
    axes.hlines(rows, drop - margin, drop + margin, color=INK, linewidth=1.1)
    axes.axvline(0, color=GREY, linewidth=0.9)
    label_rows(axes, list(frame["covariate"]))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    percent_axis(axes.xaxis)
    axes.set_xlabel("Predictiveness lost without it")


def _draw_comparison(axes: Axes, frame: pd.DataFrame) -> None:
    others = frame[frame["model"] != FITTED]
    lead, margin = others["lead"], 2 * others["std_error"]
    axes.axvline(0, color=GREY, linewidth=0.9)
    draw_points(axes, lead, lead - margin, lead + margin)
    label_rows(axes, [f"over {_BASELINES.get(name, name)}" for name in others["model"]])
    axes.set_xlabel("Lead in held-out log-likelihood")


def _draw_interactions(axes: Axes, frame: pd.DataFrame) -> None:
    top = frame.head(_MOST_PAIRS)
    axes.barh(np.arange(len(top)), top["strength"], 0.62, color=SKY)
    first, second = (
        top[column].map(lambda name: shortened(name, 22)) for column in ("first", "second")
    )
    label_rows(axes, list(first + " \N{MULTIPLICATION SIGN} " + second), 47)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.set_xlabel("Strength (SD of log-odds)")


def size_labels(frame: pd.DataFrame) -> list[str]:
    """``4`` or ``5-9`` for each bin of a calibration by size."""
    ends = zip(frame["smallest"], frame["largest"], strict=True)
    return [f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}" for low, high in ends]


def _draw_calibration(axes: Axes, frame: pd.DataFrame) -> None:
    places = np.arange(len(frame))
    lower, upper = frame["lower"], frame["upper"]
    shares = frame[["observed", "expected"]].div(frame["pools"], axis=0)
    span = (upper - lower) / frame["pools"]
    band = axes.bar(places, span, 0.45, lower / frame["pools"], color=_RANGE_COLOUR)
    line = axes.hlines(shares["expected"], places - 0.3, places + 0.3, color=INK, linewidth=1.2)
    (dots,) = axes.plot(places, shares["observed"], "o", color=BLUE, ms=5, clip_on=False, zorder=3)
    by_risk = "risk" in frame
    labels = [percent(risk) for risk in frame["risk"]] if by_risk else size_labels(frame)
    crowded = max(map(len, labels)) * len(labels) > 40
    axes.set_xticks(places, labels, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(frame) - 0.4)
    axes.grid(axis="x", visible=False)
    highest = max((upper / frame["pools"]).max(), shares.max().max())
    axes.set_ylim(0, min(1.08 * highest, 1.02) or 1)
    percent_axis(axes.yaxis)
    axes.set_xlabel("Predicted risk of a specimen" if by_risk else "Specimens in the pool")
    axes.set_ylabel("Pools testing positive")
    _count_legend(axes, [dots, line, band])


def _draw_retests(axes: Axes, frame: pd.DataFrame) -> None:
    rows = np.arange(len(frame))
    band = axes.barh(
        rows, frame["upper"] - frame["lower"], 0.4, frame["lower"], color=_RANGE_COLOUR
    )
    line = axes.vlines(frame["expected"], rows - 0.3, rows + 0.3, color=INK, linewidth=1.2)
    dots = draw_points(axes, frame["observed"], None, None)
    kinds = np.where(frame["disagreement"] == UNCONFIRMED, "all negative", "new positive")
    label_rows(axes, [f"stage {n}: {kind}" for n, kind in zip(frame["stage"], kinds, strict=True)])
    axes.set_xlim(0, 1.1 * max(frame["upper"].max(), frame["observed"].max(), 1))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.set_xlabel("Disagreements with the stage before")
    _count_legend(axes, [dots, line, band])


def _count_legend(axes: Axes, handles: list[Any]) -> None:
    axes.legend(
        handles,
        ["observed", "expected", "95% range"],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        frameon=False,
        fontsize=FONT_SIZE - 1,
        borderaxespad=0,
        handlelength=1.2,
        columnspacing=1,
    )


def _draw_tuning(axes: Axes, frame: pd.DataFrame) -> None:
    start = frame["log_likelihood"].iloc[int(frame["rounds"].argmin())]
    frame = frame.assign(gain=frame["log_likelihood"] - start)
    chosen = frame[frame["selected"]]
    # A blend of the other learners has one score, and no curve of its own.
    blended = len(frame) > 1 and frame["learner"].isin(chosen["learner"]).sum() == 1
    rivals = frame[~frame["selected"]] if blended else frame
    curves = sorted(rivals.groupby("learner", sort=False), key=lambda pair: -pair[1]["gain"].max())
    handles, labels = [], []
    for index, (learner, curve) in enumerate(curves):
        if index >= _MOST_LEARNERS:
            axes.plot(curve["rounds"], curve["gain"], color=_RANGE_COLOUR, lw=0.8, zorder=1)
            continue
        dash = DASHES[index % len(DASHES)]
        handles += axes.plot(curve["rounds"], curve["gain"], dash, color=PALETTE[index], lw=1.5)
        labels.append(plain(learner))
    if blended:
        handles.append(axes.axhline(chosen["gain"].iloc[0], color=INK, linewidth=0.9))
        labels.append(f"{plain(chosen['learner'].iloc[0])} (chosen)")
    else:
        handles += axes.plot(chosen["rounds"], chosen["gain"], "o", color=INK, markersize=5)
        labels.append("chosen")
    # Overfitted curves fall without limit, and would flatten the part that decides.
    best = max(frame["gain"].max(), 2)
    axes.set_ylim(max(frame["gain"].min(), -best) - 0.05 * best, 1.1 * best)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.set_xlabel("Boosting rounds")
    axes.set_ylabel("Gain in log-likelihood")
    axes.legend(handles, labels, fontsize=FONT_SIZE - 1.5, framealpha=0.8, edgecolor="none")


_DRAWERS: list[tuple[set[str], Callable[[Axes, pd.DataFrame], None]]] = [
    ({"covariate", "importance", "std_error"}, _draw_importance),
    ({"covariate", "value", "reference", "change"}, draw_contrasts),
    ({"covariate", "value", "risk"}, draw_effect),
    ({"covariate", "value", "log_odds"}, draw_effect),
    ({"first", "second", "strength"}, _draw_interactions),
    ({"model", "lead", "std_error"}, _draw_comparison),
    ({"pools", "observed", "expected", "lower", "upper"}, _draw_calibration),
    ({"disagreement", "observed", "expected", "lower", "upper"}, _draw_retests),
    ({"learner", "rounds", "log_likelihood", "selected"}, _draw_tuning),
]
