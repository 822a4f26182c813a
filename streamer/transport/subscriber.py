"""Receives topics from a publisher, in a loop or as a source node."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import zmq
import zmq.asyncio
from pydantic import Field

from streamer.core import limits
from streamer.core.clocks import Continuity
from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.core.node import Source
from streamer.transport import wire
from streamer.transport.endpoints import DEFAULT_ENDPOINT, keep_alive

log = logging.getLogger(__name__)

# Short, so that a slow reader's backlog stays at the publisher, which bounds it in bytes.
_RECEIVE_QUEUE = 2


class Received(NamedTuple):
    topic: str
    seq: int
    message: Message


class Subscriber:
    """Iterate over it, with `for` or `async for`, to get (topic, seq, message).

    With no topics it takes them all. The loop ends when every topic has. The message after a
    loss has `gap` set, and `counts` holds how many were `lost` and `malformed`. It connects again
    by itself. `keys` is a folder from `streamer keys`.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        *topics: str,
        keys: str | PathLike[str] | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._topics = set(topics)
        self._next_seq: dict[str, int] = {}
        self._ended: set[str] = set()
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.setsockopt(zmq.RCVHWM, _RECEIVE_QUEUE)
        self._socket.setsockopt(zmq.LINGER, 0)
        for topic in self._topics or [""]:
            self._socket.subscribe(topic)
        self._socket.setsockopt(zmq.MAXMSGSIZE, limits.MESSAGE_BYTES)
        keep_alive(self._socket)
        try:
            if keys is not None:
                from streamer.transport.keys import equip_subscriber

                equip_subscriber(self._socket, Path(keys))
            self._socket.connect(endpoint)
        except UsageError:
            self.close()
            raise
        except zmq.ZMQError:
            self.close()
            raise UsageError(
                f"Cannot subscribe to {endpoint}. An endpoint looks like {DEFAULT_ENDPOINT}."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    @property
    def finished(self) -> bool:
        return bool(self._ended) and self._ended >= (self._topics or self._next_seq.keys())

    def receive(self, timeout_s: float | None = None) -> Received | None:
        """The next message. None if none came in time, or what came was not a message."""
        if timeout_s is not None and not self._socket.poll(round(timeout_s * 1000)):
            return None
        return self._accept(self._socket.recv_multipart(copy=False))

    def __iter__(self) -> Iterator[Received]:
        with self:
            while not self.finished:
                if received := self.receive():
                    yield received

    async def __aiter__(self) -> AsyncIterator[Received]:
        shadow = zmq.asyncio.Socket.from_socket(self._socket)
        with self, shadow:
            while not self.finished:
                if received := self._accept(await shadow.recv_multipart(copy=False)):
                    yield received

    def _accept(self, frames: list[Any]) -> Received | None:
        topic = frames[0].bytes.decode(errors="replace")
        if self._topics and topic not in self._topics:  # ZeroMQ matches by prefix.
            return None
        try:
            seq, message = wire.decode([frame.buffer for frame in frames[1:]])
        except wire.MalformedError as error:
            if not self.counts["malformed"]:
                log.warning("%s It is skipped, and any more will only be counted.", error)
            self.counts["malformed"] += 1
            return None
        expected = self._next_seq.get(topic, seq)
        if seq < expected:  # The publisher has started again, and counts from 0.
            self.counts["restarts"] += 1
        self.counts["lost"] += seq - expected if seq >= expected else seq
        if message is None:
            self._next_seq[topic] = seq
            self._ended.add(topic)
            return None
        self._next_seq[topic] = seq + 1
        self._ended.discard(topic)
        return Received(topic, seq, message if seq == expected else message.replace(gap=True))


class Subscribe(Source):
    """One topic of another graph's publisher."""

    endpoint: Annotated[str, Field(description="Where it publishes.")] = DEFAULT_ENDPOINT
    topic: Annotated[str, Field(description="The topic's whole name.")]
    keys: Annotated[Path | None, Field(description="A folder from `streamer keys`.")] = None
    persist: Annotated[bool, Field(description="When the topic ends, wait for its next run.")] = (
        False
    )

    @property
    def replayable(self) -> bool:
        return False

    def open(self) -> None:
        self._subscriber = Subscriber(self.endpoint, self.topic, keys=self.keys)
        self._subscriber.counts = self.counts

    def read(self) -> Iterator[Message | None]:
        timeline = Continuity()
        while self.persist or not self._subscriber.finished:
            restarts = self.counts["restarts"]
            received = self._subscriber.receive(timeout_s=0.1)
            if self.counts["restarts"] != restarts:
                timeline.interrupt()
            yield timeline.continued(received.message) if received else None

    def close(self) -> None:
        self._subscriber.close()
