"""Points and curves that may share their axes with those of earlier calls."""

import textwrap
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from poolboost.arrays import Ints
from poolboost.report.style import (
    BLUE,
    DASHES,
    FONT_SIZE,
    INK,
    MARKERS,
    PALETTE,
    SILVER,
    percent_axis,
    plain,
    shortened,
)

_ARROWHEADS = {(-1, 0): "<", (1, 0): ">", (0, -1): "v", (0, 1): "^"}
_LEGEND_WIDTH = 42
_ROW_WIDTH = 30
_SERIES, INTERVALS, _ARROW = "poolboost-series", "poolboost-intervals", "poolboost-arrow"


@dataclass(frozen=True)
class SeriesStyle:
    """How one series is drawn. ``index`` counts the series that are on the axes already."""

    index: int = 0
    color: Any = None
    label: str | None = None

    @property
    def colour(self) -> Any:
        return PALETTE[self.index % len(PALETTE)] if self.color is None else self.color

    @property
    def dash(self) -> str:
        return DASHES[self.index % len(DASHES)]

    @property
    def marker(self) -> str:
        return MARKERS[self.index % len(MARKERS)]

    @property
    def shift(self) -> float:
        """Its distance from the middle of a row, to either side in turn."""
        step = (self.index + 1) // 2
        return float((-1) ** (self.index + 1) * 0.4 * step / (step + 1))

    def finish(self, axes: Axes, line: Line2D) -> None:
        """Count this line as the series, and name it in the legend."""
        line.set(gid=_SERIES, label=self.label or "")
        if self.label:
            _name_series(axes)

    def limit(self, axes: Axes, which: Literal["x", "y"], low: float, high: float) -> None:
        """Set an axis's limits, keeping earlier series in view."""
        if self.index:
            earlier = axes.get_xlim() if which == "x" else axes.get_ylim()
            low, high = min(low, earlier[0]), max(high, earlier[1])
        (axes.set_xlim if which == "x" else axes.set_ylim)(low, high)


def series_on(axes: Axes) -> list[Line2D]:
    return [line for line in axes.lines if line.get_gid() == _SERIES]


def _name_series(axes: Axes) -> None:
    lines = [line for line in series_on(axes) if line.get_label()]
    labels = [str(line.get_label()) for line in lines]
    # Labels often differ only in their last words, so a long one keeps those.
    wrapped = (textwrap.wrap(label, _LEGEND_WIDTH) for label in labels)
    kept = (each if len(each) <= 3 else [f"{each[0]}…", *each[-2:]] for each in wrapped)
    texts = ["\n".join(plain(line, _LEGEND_WIDTH + 1) for line in each) for each in kept]
    legend_above(axes, lines, texts, ncols=max(_LEGEND_WIDTH // (max(map(len, labels)) + 4), 1))


def legend_above(axes: Axes, *handles_and_labels: Any, **options: Any) -> None:
    """There, a long label hides no curve. By default it names whatever has a label."""
    look = {"frameon": False, "fontsize": FONT_SIZE - 1, "borderaxespad": 0, "columnspacing": 1}
    axes.legend(*handles_and_labels, loc="lower right", bbox_to_anchor=(1, 1), **look, **options)


def label_rows(axes: Axes, labels: list[str], width: int = _ROW_WIDTH) -> Ints:
    """Name the rows of a horizontal chart, from the top, and give their places.

    A label that an earlier series has keeps its row.
    """
    wrapped = (textwrap.wrap(shortened(label, width), _ROW_WIDTH) for label in labels)
    texts = ["\n".join(map(plain, lines)) for lines in wrapped]
    rows = [label.get_text() for label in axes.get_yticklabels()] if series_on(axes) else []
    places: list[int] = []
    for text in texts:
        free = (place for place, row in enumerate(rows) if row == text and place not in places)
        places.append(next(free, len(rows)))
        rows += [text] * (places[-1] == len(rows))
    axes.set_yticks(range(len(rows)), rows, color=INK, linespacing=0.95)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    return np.array(places)


def draw_points(
    axes: Axes, rows: Ints, centres: Any, lower: Any, upper: Any, series: SeriesStyle
) -> None:
    """A point on each row, with its interval if it has one."""
    places = rows + series.shift
    if lower is not None:
        axes.hlines(places, lower, upper, color=series.colour, linewidth=1.6, gid=INTERVALS)
    (line,) = axes.plot(
        centres, places, series.marker, color=series.colour, markersize=5, clip_on=False
    )
    series.finish(axes, line)


def draw_against_chance(
    axes: Axes,
    observed: Any,
    expected: Any,
    lower: Any,
    upper: Any,
    *,
    band: str = "95% range",
    in_rows: bool = False,
) -> None:
    """At 0, 1, 2 and so on, a dot for what was observed over the range that was expected."""
    places = np.arange(len(observed))
    bars, lines = (axes.barh, axes.vlines) if in_rows else (axes.bar, axes.hlines)
    points = (observed, places) if in_rows else (places, observed)
    handles = [
        *axes.plot(*points, "o", color=BLUE, markersize=5, clip_on=False, zorder=3),
        lines(expected, places - 0.3, places + 0.3, color=INK, linewidth=1.2),
        bars(places, upper - lower, 0.45, lower, color=SILVER),
    ]
    legend_above(axes, handles, ["observed", "expected", band], ncols=3, handlelength=1.2)


def mark_cut_intervals(axes: Axes) -> None:
    """An arrowhead where an interval runs off the plot, or it would seem to end there."""
    for arrow in [line for line in axes.lines if line.get_gid() == _ARROW]:
        arrow.remove()  # A later series may have widened the plot.
    limits = np.sort([axes.get_xlim(), axes.get_ylim()]).T
    for lines in cast(Any, [each for each in axes.collections if each.get_gid() == INTERVALS]):
        for end in (end for segment in lines.get_segments() for end in segment):
            edge = end.clip(*limits)
            if marker := _ARROWHEADS.get(tuple(np.sign(end - edge))):
                look = {"color": lines.get_color()[0], "ms": 4, "clip_on": False, "gid": _ARROW}
                axes.plot(*edge, marker, **look)


def round_ticks(axis: Any, count: int = 5, *, whole: bool = False) -> None:
    axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole))


def rate_axis(axis: Any, name: str, per: float) -> None:
    """Label an axis of shares as percentages, or ``per`` so many specimens."""
    round_ticks(axis, 6)
    if per in (1, 100):
        percent_axis(axis)
        axis.set_label_text(name)
    else:
        axis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{per * share:z,.6g}"))
        axis.set_label_text(f"{name} per {per:,.0f}")
