"""Nodes for testing and timing a graph."""

from collections.abc import Iterator
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field

from streamer.core.message import Message
from streamer.core.node import Node, Source

M = TypeVar("M", bound=Message)


class Count(Message):
    index: int
    data: np.ndarray
    """uint8 (size_bytes,), filled with the low byte of `index`."""


class Counter(Source):
    """Numbered messages of a given size."""

    inline = True

    count: Annotated[int, Field(ge=0, description="How many messages.")] = 1000
    size_bytes: Annotated[int, Field(ge=0, le=2**30, description="The size of each.")] = 8
    rate_hz: Annotated[float, Field(gt=0, le=1e9, description="Per second of stream time.")] = 1e6

    @property
    def period_ns(self) -> int:
        return round(1e9 / self.rate_hz)

    def read(self) -> Iterator[Count]:
        period_ns = 1e9 / self.rate_hz
        for index in range(self.count):
            data = np.empty(self.size_bytes, np.uint8)
            data.fill(index % 256)
            yield Count(index, data, t_ns=round(index * period_ns))


class Passthrough(Node):
    """Passes each message on unchanged."""

    inline = True

    def process(self, message: M) -> M:
        return message


class Discard(Node):
    """Takes messages and does nothing with them."""

    inline = True

    def process(self, message: Message) -> None:
        pass
