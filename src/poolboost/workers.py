"""Hand items to joblib's workers or a Dask cluster, and outlive workers that die."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from poolboost.errors import PoolboostError

SECONDS_WITHOUT_WORKERS = 300.0
"""How long a cluster may have no workers, as while a queue starts them, before we give up."""
_SECONDS_TO_FETCH = 30

Finished = Iterator[tuple[int, Any]]
"""Each item's position and result as it finishes; None where its worker keeps dying."""


def on_workers(
    task: Callable[[Any], Any], items: Sequence[Any], workers: int, prefer: str
) -> Finished:
    backend = joblib.parallel.get_active_backend(prefer=prefer)[0]
    if hasattr(backend, "client"):
        return _on_dask(backend.client, task, items)
    # The multiprocessing backend takes no closures, and waits for ever for a worker that has died.
    usable = {} if backend.supports_return_generator else {"backend": "loky"}
    loop = partial(
        joblib.Parallel, workers, prefer=prefer, return_as="generator_unordered", **usable
    )
    return _on_joblib(
        loop, joblib.delayed(partial(_numbered, task)), dict(enumerate(items)), workers
    )


def _on_joblib(loop: Any, call: Any, waiting: dict[int, Any], workers: int) -> Finished:
    n_suspects = 0
    while waiting:
        # One death breaks every worker, so the items that may have been running go again singly.
        batch = list(waiting.items())[: 1 if n_suspects else None]
        try:
            for position, result in loop()(call(*each) for each in batch):
                del waiting[position]
                yield position, result
        except TerminatedWorkerError:
            if not n_suspects:
                n_suspects = 2 * workers
                continue
            del waiting[batch[0][0]]
            yield batch[0][0], None
        n_suspects = max(n_suspects - 1, 0)


def _on_dask(client: Any, task: Callable[[Any], Any], items: Sequence[Any]) -> Finished:
    """joblib's own Dask backend waits for ever once the scheduler has given up on a task."""
    suspects = {}
    for position, result in _dask_batch(client, task, dict(enumerate(items))):
        if result is None:
            suspects[position] = items[position]
        else:
            yield position, result
    # Dask blames every task that was queued on a dying worker.
    for position, item in suspects.items():
        yield from _dask_batch(client, task, {position: item})


def _dask_batch(client: Any, task: Callable[[Any], Any], items: dict[int, Any]) -> Finished:
    from cloudpickle import dumps  # type: ignore[import-untyped]
    from distributed import KilledWorker, wait

    # Unpickled by Dask itself, a task that cannot be loaded would kill each worker in turn.
    sealed = client.submit(bytes, dumps(task), pure=False)
    waiting = {client.submit(_unsealed, sealed, dumps(x), pure=False): k for k, x in items.items()}
    staffed_at = time.monotonic()
    try:
        while waiting:
            # A finished result may be lost with its worker, and is then computed again.
            with suppress(TimeoutError):
                for future in wait(list(waiting), 1, "FIRST_COMPLETED").done:  # type: ignore[no-untyped-call]
                    try:
                        result = future.result(_SECONDS_TO_FETCH)
                    except KilledWorker:
                        result = None
                    yield waiting.pop(future), result
            if client.nthreads():
                staffed_at = time.monotonic()
            elif time.monotonic() - staffed_at > SECONDS_WITHOUT_WORKERS:
                raise PoolboostError(
                    f"The Dask cluster has had no workers for {SECONDS_WITHOUT_WORKERS:g} seconds. "
                    "Look in its scheduler's log."
                )
    finally:
        client.cancel(list(waiting))


def _numbered(task: Callable[[Any], Any], position: int, item: Any) -> tuple[int, Any]:
    return position, task(item)


def _unsealed(task: bytes, item: bytes) -> Any:
    return pickle.loads(task)(pickle.loads(item))
