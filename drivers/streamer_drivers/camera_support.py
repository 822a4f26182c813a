"""What the drivers of cameras share."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from streamer.core.errors import UsageError

T = TypeVar("T")

PATIENCE_S = 0.2
"""The longest that a driver waits for its camera before it yields, so that a run can stop."""


def serial_in(address: str) -> str | None:
    return address.partition("://")[2].strip("/") or None


def v4l2_device(address: str) -> str:
    if not (device := address.removeprefix("v4l2://")):
        raise UsageError("v4l2:// needs the path of a device, as in v4l2:///dev/video0.")
    return device


def patiently(take: Callable[[], T]) -> Iterator[T | None]:
    """Each result of a call that can block for long, and None meanwhile, so that a run can stop."""
    with ThreadPoolExecutor(1, "camera") as pool:
        while True:
            taking = pool.submit(take)
            while not wait([taking], PATIENCE_S).done:
                yield None
            yield taking.result()
