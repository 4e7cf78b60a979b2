"""Work done in other processes, so that the page answers meanwhile and can stop it at once."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from poolboost.errors import Answer, PoolboostError
from poolboost.feedback import listening
from poolboost.workflows.file_preview import FilePreview

Publish: TypeAlias = Callable[[str, Any], None]
"""Sets an attribute of the task's `Run`, or appends to it if it is a list."""
_IDLE_WORKERS = 2


@dataclass(frozen=True)
class Problem:
    """Why a run stopped. It is a question if it has answers."""

    text: str
    answers: Sequence[Answer] = ()
    columns: Sequence[str] = ()
    rows: FilePreview | None = None


@dataclass
class Run:
    """What a task has reported so far."""

    request: Any
    shown: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    downloads: list[Path] = field(default_factory=list)
    progress: tuple[str, int, int] = ("", 0, 0)
    value: Any = None
    problem: Problem | None = None
    outdated: bool = False
    """Whether a file that it read has since been replaced."""
    cancelled: bool = False
    done: bool = False
    stop: Callable[[], None] = lambda: None

    def cancel(self) -> None:
        if not self.done:
            self.cancelled = True
            self.stop()
            self.done = True


class Workers:
    """Processes that each run one task at a time, and are kept because they are slow to start."""

    def __init__(self, private_folder: Path, prepare: Callable[[], None]) -> None:
        self._arguments = (private_folder, prepare)
        # A killed worker leaves semaphores to Python's tracker, which frees them but complains.
        filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
        os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
        self._lock = threading.Lock()
        self._idle = [self._new()]

    def start(self, request: Any, folder: Path, task: Callable[..., Any], *arguments: Any) -> Run:
        """Call ``task(publish, *arguments)`` in ``folder``. What it returns is the run's value."""
        with self._lock:
            self._idle = [worker for worker in self._idle if worker[0].is_alive()]
            process, pipe = self._idle.pop() if self._idle else self._new()
        run = Run(request)

        def stop() -> None:
            with self._lock:
                if not run.done:  # Or the process may be at work for another tab.
                    process.kill()
                    process.join()
                    self._idle = self._idle or [self._new()]

        def follow() -> None:
            try:
                pipe.send((folder, task, arguments))
                for name, value in iter(pipe.recv, None):
                    if isinstance(held := getattr(run, name), list):
                        held.append(value)
                    else:
                        setattr(run, name, value)
            except (EOFError, OSError):
                if not run.cancelled:
                    run.problem = Problem("The work stopped, perhaps for lack of memory.")
            with self._lock:
                run.done = True
                if process.is_alive() and len(self._idle) < _IDLE_WORKERS:
                    self._idle.append((process, pipe))
                else:
                    pipe.close()

        run.stop = stop
        threading.Thread(target=follow, daemon=True).start()
        return run

    def close(self) -> None:
        for process in multiprocessing.active_children():
            process.kill()
            process.join()

    def _new(self) -> tuple[Any, Any]:
        context = multiprocessing.get_context("spawn")
        pipe, far_end = context.Pipe()
        process = context.Process(target=_work, args=(far_end, *self._arguments))
        process.start()
        far_end.close()
        return process, pipe


def _work(pipe: Any, private_folder: Path, prepare: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops us.
    tempfile.tempdir = str(private_folder)
    threading.Thread(target=_outlive_server, args=[private_folder]).start()
    prepare()
    sending = threading.Lock()

    def publish(name: str, value: Any) -> None:
        with sending:
            pipe.send((name, value))

    with suppress(EOFError, OSError):
        while True:
            folder, task, arguments = pipe.recv()
            os.chdir(folder)
            _attempt(task, arguments, publish)
            os.chdir(private_folder.parent)  # Windows cannot remove a folder that is in use.
            pipe.send(None)
    if (server := multiprocessing.parent_process()) is not None:
        server.join(1)
        if server.is_alive():
            os._exit(0)


def _attempt(task: Callable[..., Any], arguments: Sequence[Any], publish: Publish) -> None:
    try:
        with listening(
            on_note=lambda note: publish("notes", str(note)),
            on_progress=lambda *step: publish("progress", step),
        ):
            publish("value", task(publish, *arguments))
    except (PoolboostError, OSError) as error:
        publish("problem", Problem(str(error)))
    except MemoryError:
        publish(
            "problem", Problem("Out of memory. Export only the rows and columns that you need.")
        )
    except Exception as error:
        traceback.print_exc()
        publish("problem", Problem(f"This is a fault in poolboost, not in your file: {error!r}"))


def _outlive_server(private_folder: Path) -> None:
    """A server that is killed cannot remove the uploads, so its workers do."""
    if (server := multiprocessing.parent_process()) is not None:
        server.join()
        shutil.rmtree(private_folder, ignore_errors=True)
        os._exit(0)
