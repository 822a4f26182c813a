"""Works on the next few items of a series while the caller uses the last."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
AT_ONCE = 2


def map_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on threads. Unlike an executor's, it takes items only as they are needed."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(AT_ONCE, "ahead") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > AT_ONCE:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
