"""One runner for folds, resamples and studies: on threads, processes or a Dask cluster."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from poolboost.arguments import Seed, generator
from poolboost.errors import InputError, PoolboostError, PoolboostWarning
from poolboost.feedback import collecting, listening, pass_on, progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Backend = Literal["threads", "processes"]


_Outcome = tuple[Any, list[PoolboostWarning]]

_this_thread = threading.local()


def worker_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None means joblib's configured count, or else every core.

    Inside a task the answer is one, since the outer loop already fills the cores. So it is by
    default inside any other joblib loop, such as scikit-learn's.
    """
    import joblib  # Slow to load, and many commands need only `one_blas_thread`.

    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(
            f"`n_jobs=` is {n_jobs!r}. Give a number of workers, or -1 for every core."
        )
    backend, configured = joblib.parallel.get_active_backend()
    if getattr(_this_thread, "in_task", False) or (n_jobs is None and backend.nesting_level):
        return 1
    return int(joblib.effective_n_jobs(n_jobs or configured or -1))


def run(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    label: str | None = None,
    prefer: Backend = "threads",
    on_lost: Callable[[Item], Result] | None = None,
) -> list[Result]:
    """Apply ``function`` to each item and return the results in order.

    A ``label`` turns on progress. ``joblib.parallel_config`` overrides ``prefer``. An item whose
    worker keeps dying gets the result of ``on_lost``, and without that is an error.
    """
    items = list(items)
    workers = worker_count(n_jobs)
    task = partial(_run_task, function)
    outcomes: dict[int, _Outcome] = {}
    with one_blas_thread(), progress(label, len(items)) as advance:
        finished: Iterable[tuple[int, _Outcome | None]]
        if workers == 1 or len(items) < 2:
            finished = enumerate(map(task, items))
        else:
            from poolboost.workers import on_workers

            finished = on_workers(task, items, workers, prefer)
        for position, outcome in finished:
            if outcome is None and on_lost is not None:
                outcome = on_lost(items[position]), []
            if outcome is None:
                raise PoolboostError(
                    "A worker died each time it was given one piece of this work, perhaps for "
                    "lack of memory. Give the workers more, or use `n_jobs=1`."
                )
            outcomes[position] = outcome
            advance()
    in_order = [outcomes[position] for position in range(len(items))]
    pass_on(note for _, notes in in_order for note in notes)
    return [result for result, _ in in_order]


def run_seeded(
    function: Callable[[Item, np.random.Generator], Result],
    items: Iterable[Item],
    seed: Seed,
    *,
    n_jobs: int | None = None,
    label: str | None = None,
    prefer: Backend = "threads",
    on_lost: Callable[[Item], Result] | None = None,
) -> list[Result]:
    """Like `run`, with a random stream for each item that no choice of workers changes."""
    items = list(items)
    pairs = zip(items, generator(seed).spawn(len(items)), strict=True)
    lost = None if on_lost is None else lambda pair: on_lost(pair[0])
    task = partial(_unpack, function)
    return run(task, pairs, n_jobs=n_jobs, label=label, prefer=prefer, on_lost=lost)


def _unpack(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)


def _run_task(function: Callable[[Item], Result], item: Item) -> _Outcome:
    """Notes travel back with the result, since a worker does not share the caller's listener."""
    outer = getattr(_this_thread, "in_task", False)
    _this_thread.in_task = True
    try:
        with one_blas_thread(), collecting() as notes, listening(on_progress=lambda *_: None):
            return function(item), notes
    finally:
        _this_thread.in_task = outer


class _BlasLimit:
    """The limit is global to the process, so the first holder sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._controller: Any = None
        self._modules_seen = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                # Finding the libraries takes milliseconds, and only an import can add one.
                if self._modules_seen != len(sys.modules):
                    self._controller = ThreadpoolController().select(user_api="blas")
                    self._modules_seen = len(sys.modules)
                self._limit = self._controller.limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    # A child has none of the threads that held the limit or its lock.
    os.register_at_fork(after_in_child=partial(_BlasLimit.__init__, _blas_limit))


def one_blas_thread() -> _BlasLimit:
    """Hold BLAS to one thread, whose sums do not depend on the number of cores."""
    return _blas_limit
