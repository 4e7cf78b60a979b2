"""One call that draws any table of results."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from poolboost.errors import InputError
from poolboost.inspection.labels import CONSTANT, UNCONFIRMED
from poolboost.report import effect_plots
from poolboost.report.series import (
    SeriesStyle,
    draw_against_chance,
    draw_points,
    label_rows,
    mark_cut_intervals,
    round_ticks,
    series_on,
)
from poolboost.report.style import (
    DASHES,
    FONT_SIZE,
    GREY,
    INK,
    PALETTE,
    SILVER,
    SKY,
    drawing,
    figure,
    percent_axis,
    plain,
    shortened,
    svg_text,
)
from poolboost.report.wording import RIVALS, RateUnit, size_labels

_PLOT_INCHES = 4.1
_MOST_PAIRS = 8
_MOST_LEARNERS = 6
_COUNTS = ["observed", "expected", "lower", "upper"]


def plot(
    table: Any,
    *,
    ax: Axes | None = None,
    width: float = 5.6,
    label: str | None = None,
    color: Any = None,
) -> Figure:
    """Draw a table of results, a model's ``cv_results_``, or a plan.

    Parameters
    ----------
    table : DataFrame
        From `prevalence`, a regression's ``summary_frame()`` (a forest plot), `importance`,
        `effect`, `contrasts`, `interactions`, `compare`, `calibration` or `retest_agreement`; its
        rows may be filtered first. Or the result of `plan`.
    ax : matplotlib Axes, optional
        Where to draw. A plan makes its own.
    width : float
        The width of a new figure, in inches.
    label, color : optional
        A name for the legend and a matplotlib colour, to tell apart tables drawn on one ``ax``:
        prevalences, forest plots, effects, contrasts or comparisons.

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
    columns = set(table.columns) if isinstance(table, pd.DataFrame) else set()
    draw = next((draw for marks, draw in _DRAWERS if marks <= columns), None)
    if (label is not None or color is not None) and draw not in _OVERLAID:
        raise InputError(
            "`label=` and `color=` are for prevalences, forest plots, effects, contrasts and "
            "comparisons."
        )
    if color is not None and not is_color_like(color):
        raise InputError(f"color is {color!r}. Give a matplotlib colour, such as 'red'.")
    if draw is None:
        return _plot_plan(table)
    if table.empty:
        raise InputError("This table has no rows to plot.")
    with drawing(for_user=True):
        axes = ax or figure(width, 0.6 * width)[1][0]
        draw(
            axes,
            table,
            SeriesStyle(len(series_on(axes)), color, None if label is None else str(label)),
        )
        mark_cut_intervals(axes)
    canvas = cast(Figure, axes.get_figure(root=True))
    if ax is None and axes.yaxis_inverted():
        rows = len(axes.get_yticks()) * max(len(series_on(axes)), 1)
        canvas.set_figheight(0.75 + 0.27 * rows + 0.4 * (axes.get_legend() is not None))
    return canvas


def _plot_plan(plan: Any) -> Figure:
    from poolboost.report.study_plots import plot_plan
    from poolboost.study.planning import Plan

    if not isinstance(plan, Plan):
        raise InputError(
            "plot takes the result of prevalence, importance, effect, contrasts, interactions, "
            "compare, calibration, retest_agreement or plan, or a model's summary_frame() or "
            "cv_results_."
        )
    return plot_plan(plan)


@drawing()
def drawn(table: pd.DataFrame) -> str:
    """A table that `plot` takes, as a plot for a page. Risks are per ``attrs["per"]`` specimens."""
    return svg_text(plot(table, width=_PLOT_INCHES))


def _draw_bars(axes: Axes, labels: list[str], lengths: Any, name: str) -> None:
    axes.barh(label_rows(axes, labels, 54), lengths, 0.62, color=SKY)
    round_ticks(axes.xaxis)
    axes.set_xlabel(name)


def _draw_importance(axes: Axes, frame: pd.DataFrame, _: SeriesStyle) -> None:
    labels = list(frame["covariate"])
    if "judged_together" in frame:
        frame = frame.drop_duplicates("judged_together")
        labels = [" + ".join(members) for members in frame["judged_together"]]
    loss, margin = frame["importance"], 2 * frame["std_error"]
    _draw_bars(axes, labels, loss, "Loss in deviance explained")
    axes.hlines(range(len(frame)), loss - margin, loss + margin, color=INK, linewidth=1.1)
    axes.axvline(0, color=GREY, linewidth=0.9)
    percent_axis(axes.xaxis)


def _draw_interactions(axes: Axes, frame: pd.DataFrame, _: SeriesStyle) -> None:
    top = frame.head(_MOST_PAIRS)
    labels = [
        f"{shortened(first, 22)} \N{MULTIPLICATION SIGN} {shortened(second, 22)}"
        for first, second in zip(top["first"], top["second"], strict=True)
    ]
    _draw_bars(axes, labels, top["strength"], "Strength of the interaction")
    axes.set_xlim(left=0)


def _draw_comparison(axes: Axes, frame: pd.DataFrame, series: SeriesStyle) -> None:
    others = frame[(frame["lead"] != 0) | (frame["std_error"] != 0) | (frame["model"] == CONSTANT)]
    difference, margin = others["lead"], 2 * others["std_error"]
    axes.axvline(0, color=GREY, linewidth=0.9)
    labels = [f"against {RIVALS.get(name, name)}" for name in others["model"]]
    rows = label_rows(axes, labels, 54)
    draw_points(axes, rows, difference, difference - margin, difference + margin, series)
    axes.set_xlabel("Difference in log-likelihood")


def _draw_calibration(axes: Axes, frame: pd.DataFrame, _: SeriesStyle) -> None:
    shares = frame[_COUNTS].div(frame["pools"], axis=0).to_numpy()
    draw_against_chance(axes, *shares.T)
    if "risk" in frame:
        rates = RateUnit(frame.attrs.get("per", 100))
        labels = [rates.bare(risk) for risk in frame["risk"]]
        axes.set_xlabel(f"Predicted risk{rates.unit or ' of a specimen'}")
    else:
        labels = size_labels(frame)
        axes.set_xlabel("Specimens in the pool")
    crowded = max(map(len, labels)) * len(labels) > 40
    slant: Any = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(frame)), labels, **slant)
    axes.set_xlim(-0.6, len(frame) - 0.4)
    axes.grid(axis="x", visible=False)
    axes.set_ylim(0, min(1.08 * shares.max(), 1.02) or 1)
    percent_axis(axes.yaxis)
    axes.set_ylabel("Pools testing positive")


def _draw_retests(axes: Axes, frame: pd.DataFrame, _: SeriesStyle) -> None:
    counts = frame[_COUNTS].to_numpy()
    draw_against_chance(axes, *counts.T, in_rows=True)
    kinds = np.where(frame["disagreement"] == UNCONFIRMED, "all negative", "new positive")
    label_rows(axes, [f"stage {n}: {kind}" for n, kind in zip(frame["stage"], kinds, strict=True)])
    axes.set_xlim(0, 1.1 * max(counts.max(), 1))
    round_ticks(axes.xaxis, whole=True)
    axes.set_xlabel("Disagreements with the stage before")


def _draw_tuning(axes: Axes, frame: pd.DataFrame, _: SeriesStyle) -> None:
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
            axes.plot(curve["rounds"], curve["gain"], color=SILVER, lw=0.8, zorder=1)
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
    round_ticks(axes.xaxis, 6, whole=True)
    axes.set_xlabel("Boosting rounds")
    axes.set_ylabel("Gain in log-likelihood")
    axes.legend(handles, labels, fontsize=FONT_SIZE - 1.5, framealpha=0.8, edgecolor="none")


_DRAWERS: list[tuple[set[str], Callable[[Axes, pd.DataFrame, SeriesStyle], None]]] = [
    ({"specimens", "estimate", "lower", "upper"}, effect_plots.draw_prevalence),
    ({"estimate", "std_error", "p_value", "lower", "upper"}, effect_plots.draw_forest),
    ({"covariate", "importance", "std_error"}, _draw_importance),
    ({"covariate", "value", "reference", "change"}, effect_plots.draw_contrasts),
    ({"covariate", "value", "risk"}, effect_plots.draw_effect),
    ({"covariate", "value", "log_odds"}, effect_plots.draw_effect),
    ({"first", "second", "strength"}, _draw_interactions),
    ({"model", "lead", "std_error"}, _draw_comparison),
    ({"pools", *_COUNTS}, _draw_calibration),
    ({"disagreement", *_COUNTS}, _draw_retests),
    ({"learner", "rounds", "log_likelihood", "selected"}, _draw_tuning),
]
_OVERLAID = (
    effect_plots.draw_prevalence,
    effect_plots.draw_forest,
    effect_plots.draw_effect,
    effect_plots.draw_contrasts,
    _draw_comparison,
)
