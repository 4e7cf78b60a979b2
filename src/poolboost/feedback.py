"""Notes and progress, sent to whoever is listening in this thread's context.

By default a note is a Python warning, and long work shows a bar on a terminal. Nothing here is
shared by the whole process, so two jobs in one server do not hear or silence each other.
"""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeAlias

from poolboost.errors import DataWarning, PoolboostWarning

OnNote: TypeAlias = Callable[[PoolboostWarning], None]
OnProgress: TypeAlias = Callable[[str, int, int], None]
"""Takes a label, the steps done and the steps in all. It may raise, to cancel the work."""

SECONDS_BEFORE_PROGRESS = 1.0


@dataclass(frozen=True)
class _Listeners:
    on_note: OnNote | None = None
    on_progress: OnProgress | None = None


_listeners: ContextVar[_Listeners] = ContextVar("listeners", default=_Listeners())  # noqa: B039
_inside_step: ContextVar[bool] = ContextVar("inside_step", default=False)
_terminal = threading.Lock()


@contextmanager
def listening(
    on_note: OnNote | None = None, on_progress: OnProgress | None = None
) -> Iterator[None]:
    """Send notes or progress to these callbacks. One that is None stays as it was."""
    given = {"on_note": on_note, "on_progress": on_progress}
    changes = {name: callback for name, callback in given.items() if callback is not None}
    token = _listeners.set(replace(_listeners.get(), **changes))  # type: ignore[arg-type]
    try:
        yield
    finally:
        _listeners.reset(token)


def quietly() -> AbstractContextManager[None]:
    """Drop notes, as for folds, resamples and made-up rows, which are not the user's data."""
    return listening(on_note=lambda _: None)


@contextmanager
def collecting() -> Iterator[list[PoolboostWarning]]:
    """Gather the notes in a list, in place of passing them on."""
    notes: list[PoolboostWarning] = []
    with listening(on_note=notes.append):
        yield notes


def warn(message: str, category: type[PoolboostWarning] = DataWarning) -> None:
    """Tell the user something that does not stop the work."""
    if (on_note := _listeners.get().on_note) is not None:
        on_note(category(message))
        return
    package, frame, depth = os.path.dirname(__file__) + os.sep, sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)


def pass_on(notes: Iterable[PoolboostWarning]) -> None:
    """Tell the user the notes that `collecting` held back."""
    for note in notes:
        warn(str(note), type(note))


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. Only the outermost labelled work is reported."""
    if label is None or _inside_step.get():
        yield lambda: None
        return
    token = _inside_step.set(True)
    on_progress = _listeners.get().on_progress
    try:
        shown = _bar(label, total) if on_progress is None else _reports(label, total, on_progress)
        with shown as advance:
            yield advance
    finally:
        _inside_step.reset(token)


@contextmanager
def _reports(label: str, total: int, on_progress: OnProgress) -> Iterator[Callable[[], None]]:
    done = 0

    def advance() -> None:
        nonlocal done
        done += 1
        on_progress(label, done, total)

    on_progress(label, 0, total)
    yield advance


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    if not (sys.stderr and sys.stderr.isatty() and _terminal.acquire(blocking=False)):
        yield lambda: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(escape(label), total=total)
    started = time.monotonic()

    def advance() -> None:
        bar.advance(task)
        if time.monotonic() - started > SECONDS_BEFORE_PROGRESS:
            bar.start()

    try:
        yield advance
    finally:
        bar.stop()
        _terminal.release()
