"""One runner for folds, resamples and studies: on threads, processes or a Dask cluster."""

import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from poolboost.errors import InputError, PoolboostWarning
from poolboost.feedback import collecting, listening, progress, warn

Item = TypeVar("Item")
Result = TypeVar("Result")
Seed = int | np.random.SeedSequence | np.random.Generator | None
Backend = Literal["threads", "processes"]


_this_thread = threading.local()


def worker_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``: None means joblib's configured count, or else every core.

    Inside a task the answer is one, since the outer loop already fills the cores.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of workers, or -1 for every core.")
    if getattr(_this_thread, "in_task", False):
        return 1
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1]
    return int(joblib.effective_n_jobs(-1 if n_jobs is None else n_jobs))


def run(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int | None = None,
    label: str | None = None,
    prefer: Backend = "threads",
) -> list[Result]:
    """Apply ``function`` to each item and return the results in order.

    A ``label`` turns on a progress bar. ``joblib.parallel_config`` overrides ``prefer``.
    """
    items = list(items)
    workers = worker_count(n_jobs)
    task = partial(_run_task, function)
    results = []
    with one_blas_thread(), progress(label, len(items)) as advance:
        pending: Iterable[tuple[Result, list[PoolboostWarning]]]
        if workers == 1 or len(items) < 2:
            pending = map(task, items)
        else:
            parallel = joblib.Parallel(workers, prefer=prefer, return_as="generator")
            pending = parallel(map(joblib.delayed(_sealed_for_dask(task)), items))
        for outcome in pending:
            result, notes = outcome
            for note in notes:
                warn(str(note), type(note))
            results.append(result)
            advance()
    return results


def run_seeded(
    function: Callable[[Item, np.random.Generator], Result],
    items: Iterable[Item],
    seed: Seed,
    *,
    n_jobs: int | None = None,
    label: str | None = None,
    prefer: Backend = "threads",
) -> list[Result]:
    """Like `run`, with a random stream for each item that no choice of workers changes."""
    items = list(items)
    pairs = zip(items, np.random.default_rng(seed).spawn(len(items)), strict=True)
    return run(partial(_unpack, function), pairs, n_jobs=n_jobs, label=label, prefer=prefer)


def _sealed_for_dask(task: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Pickle here and unpickle inside the task, so that a failure of either is raised.

    Left to Dask, a task that cannot be loaded kills each worker in turn and joblib waits for ever.
    """
    if not hasattr(joblib.parallel.get_active_backend()[0], "client"):
        return task
    import cloudpickle  # type: ignore[import-untyped]

    return partial(_run_sealed, cloudpickle.dumps(task))


def _run_sealed(task: bytes, item: Any) -> Any:
    return pickle.loads(task)(item)


def _unpack(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)


def _run_task(
    function: Callable[[Item], Result], item: Item
) -> tuple[Result, list[PoolboostWarning]]:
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


def one_blas_thread() -> _BlasLimit:
    """Hold BLAS to one thread, whose sums do not depend on the number of cores."""
    return _blas_limit
