"""A page's plots, drawn on a second core.

Loading matplotlib and drawing take a second of pure Python, which a thread would not hide. Another
process loads it while this one loads the models, and draws each plot while the next is worked out.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

Svg: TypeAlias = str | Future[str]
Draw: TypeAlias = Callable[[Any], Svg]
"""Draws any table that `plot` takes."""


def draw_here(table: Any) -> str:
    from poolboost.report.plots import drawn

    return drawn(table)


@contextmanager
def plot_process(threads: int | None) -> Iterator[Draw]:
    """Enter it before the slow imports. With one thread, or matplotlib loaded, nothing starts."""
    if threads == 1 or "matplotlib" in sys.modules:
        yield draw_here
        return
    # Unlike a multiprocessing worker, this needs no main guard and ends when its parent is killed.
    process: Any = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    )

    def draw(table: Any) -> str:
        try:
            pickle.dump(table, process.stdin)
            process.stdin.flush()
            return str(pickle.load(process.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            process.kill()  # Or a late answer could pass for the next plot.
            process.wait()
            return draw_here(table)  # If the table was the cause, this shows the error.

    queue = ThreadPoolExecutor(1)
    try:
        yield lambda table: queue.submit(draw, table)
    finally:
        queue.shutdown(cancel_futures=True)
        process.kill()
        process.communicate()


if __name__ == "__main__":
    import gc

    gc.set_threshold(50_000)  # As in the command itself.
    from poolboost.report.plots import drawn
    from poolboost.report.style import figure, svg_text

    svg_text(figure()[0])  # The first figure loads the fonts.
    while True:
        pickle.dump(drawn(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
