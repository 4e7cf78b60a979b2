"""The look that every plot shares, and the way users' text gets into one."""

import io
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase, RendererBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import Formatter, FuncFormatter

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, VERMILION, *_, SKY = PALETTE
# Series also differ by dash, for pages printed in black and white.
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^vP"
INK, GREY, SILVER, PALE = "#1c2733", "#66717d", "#c3cbd3", "#e3e7eb"
FONT_SIZE = 9
_POINTS = 72
# A figure that goes back to the user is saved as they choose, in fonts that have their script.
_USERS_CHOICE = ("savefig.", "pdf.", "ps.", "svg.", "font.family", "font.sans-serif", "font.serif")
_settings_lock = threading.RLock()


@contextmanager
def drawing(*, for_user: bool = False) -> Iterator[None]:
    """Hold matplotlib's default settings, for one thread at a time. It is also a decorator.

    Each artist reads the settings, which the whole process shares, as it is made and drawn.
    """
    kept = ("backend", "interactive", "webagg.", "date.epoch") + _USERS_CHOICE * for_user
    with _settings_lock:
        changed: Any = {
            key: default
            for key, default in dict.items(matplotlib.rcParamsDefault)
            if not key.startswith(kept) and matplotlib.rcParams[key] != default
        }
        with matplotlib.rc_context(changed):
            yield


class _Figure(Figure):
    def draw(self, renderer: RendererBase) -> None:
        with drawing(for_user=True):
            super().draw(renderer)

    def _repr_svg_(self) -> str:
        """Notebooks show a figure by themselves only if pyplot made it."""
        return svg_text(self)


@drawing(for_user=True)
def figure(
    width: float = 6.4, height: float = 3.6, *, columns: int = 1
) -> tuple[Figure, list[Axes]]:
    """A figure of this many inches and its axes, side by side. It needs no pyplot or display."""
    canvas = _Figure(figsize=(width, height), dpi=150, layout="constrained", facecolor="white")
    panels = [canvas.add_subplot(1, columns, place + 1) for place in range(columns)]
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


class _BrowserText(RendererSVG):
    """The browser draws the text, in scripts that matplotlib's own font lacks and warns of."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        font = get_font(findfont(prop))
        measurable = "".join(c if font.get_char_index(ord(c)) else "W" for c in s)
        measure: Any = super().get_text_width_height_descent
        return measure(measurable, prop, ismath)


def svg_text(canvas: Figure) -> str:
    """The figure as an ``<svg>`` element for a page. Its text stays text."""
    buffer, dpi = io.StringIO(), canvas.dpi
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with drawing(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "poolboost"}):
        width, height = _POINTS * canvas.get_size_inches()
        renderer = cast(Any, _BrowserText)(width, height, buffer, metadata=metadata)
        # The layout is measured with whichever renderer the figure's canvas offers.
        own, measuring = canvas.canvas, cast(Any, FigureCanvasBase(canvas))
        measuring.get_renderer, canvas.dpi = lambda: renderer, _POINTS
        try:
            canvas.draw(renderer)
        finally:
            canvas.set_canvas(own)
            canvas.dpi = dpi
        renderer.finalize()
    svg = buffer.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def image(canvas: Figure, file_format: str = "png") -> bytes:
    """The figure as the bytes of a file, in any format that matplotlib writes."""
    if file_format == "svg":
        return svg_text(canvas).encode()
    buffer = io.BytesIO()
    with drawing():
        canvas.savefig(buffer, format=file_format)
    return buffer.getvalue()
