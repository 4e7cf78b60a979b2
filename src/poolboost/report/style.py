"""The look that every plot shares, and the way users' text gets into one."""

import io
import re
import unicodedata
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, FuncFormatter

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)
# Series also differ by dash, for pages printed in black and white.
DASHES = ("-", "--", "-.", ":")
INK, GREY, PALE = "#1c2733", "#66717d", "#e3e7eb"
FONT_SIZE = 9


class _Figure(Figure):
    def _repr_svg_(self) -> str:
        """Notebooks show a figure by themselves only if pyplot made it."""
        return svg_text(self)


def figure(
    width: float = 6.4, height: float = 3.6, *, rows: int = 1, columns: int = 1
) -> tuple[Figure, list[Axes]]:
    """A figure of this many inches and its axes, row by row. It needs no pyplot or display."""
    canvas = _Figure(figsize=(width, height), dpi=150, layout="constrained", facecolor="white")
    panels = [canvas.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for axes in panels:
        axes.set_prop_cycle(color=PALETTE)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=FONT_SIZE - 0.5, length=3)
        axes.grid(color=PALE, linewidth=0.6)
        axes.set_axisbelow(True)
        for text in (axes.xaxis.label, axes.yaxis.label):
            text.set(size=FONT_SIZE, color=INK)
    return canvas, panels


def plain(text: object, width: int = 40) -> str:
    """Users' text as a label: one line, shortened in the middle, and never read as mathtext."""
    line = "".join(" " if unicodedata.category(c)[0] == "C" else c for c in str(text))
    return shortened(line, width).replace("$", r"\$")


def shortened(text: str, width: int) -> str:
    tail = width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def percent_axis(axis: Any) -> None:
    """Label the ticks of ``axes.xaxis`` or ``axes.yaxis`` as percentages."""
    axis.set_major_formatter(
        FuncFormatter(lambda share, _: Formatter.fix_minus(f"{100 * share:z.6g}%"))
    )


def svg_text(canvas: Figure) -> str:
    """The figure as an ``<svg>`` element for a page. Its text stays text."""
    buffer = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "poolboost"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        # The browser draws the text, and has scripts that matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(buffer, format="svg", metadata=metadata)
    svg = buffer.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
