"""Where slices run: in processes here, or on a Dask cluster."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from typing import Any

from streamer.core.errors import RunError, UsageError
from streamer.core.extras import import_extra

Runs = Callable[[Callable[..., None], Sequence[tuple[Any, ...]]], Iterator[None]]
"""Calls a function with each set of arguments, and yields as each call ends."""


@contextlib.contextmanager
def local_pool(workers: int) -> Iterator[tuple[Runs, int]]:
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _end_with_the_parent)

    def runs(function: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> Iterator[None]:
        try:
            for done in as_completed([pool.submit(function, *each) for each in calls]):
                yield done.result()
        except BrokenExecutor:
            raise RunError("A worker died. Give the same command again to carry on.") from None

    try:
        yield runs, workers
    except BaseException:
        for child in multiprocessing.active_children():
            child.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_the_parent() -> None:
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


@contextlib.contextmanager
def dask_pool(scheduler: str) -> Iterator[tuple[Runs, int]]:
    """Dask runs a slice again if its worker dies."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {scheduler}: {error}") from None

    def runs(function: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> Iterator[None]:
        futures = [client.submit(function, *each, pure=False) for each in calls]
        try:
            for done in distributed.as_completed(futures, loop=client.loop):
                yield done.result()
        except distributed.KilledWorker as error:
            raise RunError(f"A slice keeps killing its workers: {error}") from None

    with client:
        yield runs, max(1, sum(client.nthreads().values()))
