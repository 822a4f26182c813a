"""Splits a kernel's rows over the one pool of threads that all nodes share."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Past this, the bands of a sensor's image are too short to repay waking a thread.
_MOST_THREADS = 8


@functools.cache
def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_THREADS)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="band")


def in_bands(work: Callable[[int, int], object], rows: int, bands_per_thread: int = 1) -> None:
    """Call `work(start, stop)` on bands that cover `rows`, and return when all are done.

    The caller takes bands too, so it never waits for a pool that another node is using. Several
    bands for each thread even out work that varies over the image.
    """
    count = max(1, min(rows, thread_count() * bands_per_thread))
    bands = iter([(rows * band // count, rows * (band + 1) // count) for band in range(count)])

    def take_bands() -> None:
        for start, stop in bands:
            work(start, stop)

    helpers = [_pool().submit(take_bands) for _ in range(min(count, thread_count()) - 1)]
    try:
        take_bands()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
