"""Writes a run's undecoded inputs, and any topics asked for, to an MCAP file."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamer.core.errors import RunError, UsageError, unknown
from streamer.core.files import claim_file
from streamer.core.input import Input
from streamer.core.message import Message, seal
from streamer.core.node import Node
from streamer.core.output import FileOutput
from streamer.core.plan import Plan
from streamer.transport.parts import Channel, PartWriter, Storing
from streamer.transport.recording import later_parts

_BUFFER_BYTES = 192 * 2**20
"""What a camera may get ahead of the disk: two seconds of a Kinect."""
_WAITING_BUFFER_BYTES = 16 * 2**20
_OVERHEAD_BYTES = 1024
_FLUSH_INTERVAL_S = 0.5


@dataclass
class _Channel(Channel):
    waits: bool
    seq: int = 0
    lost: int = 0
    owes_gap: bool = False


class Recorder(FileOutput):
    """Has a thread and a buffer of its own, so that a slow node costs no recorded data.

    If the disk falls behind a camera, the newest data is lost, the loss is stored as a gap, and
    closing raises RunError.
    """

    name = "record"

    def __init__(
        self,
        path: Path,
        graph: dict[str, Any],
        topics: Sequence[str] = (),
        overwrite: bool = False,
        storing: Storing = Storing(),  # noqa: B008
    ) -> None:
        super().__init__(path, overwrite)
        self._graph, self._storing = graph, storing
        self._topics = topics
        self._channels: list[_Channel] = []
        self._buffer: deque[tuple[_Channel, int, Message, int]] = deque()
        self._buffered_bytes = 0
        self._changed = threading.Condition()
        self._closing = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._write_all, name="recorder")

    def sinks(self, plan: Plan) -> dict[str, Node]:
        for topic in self._topics:
            if topic not in plan.topics:
                raise unknown("topic", topic, plan.topics, " to record")
        sinks: dict[str, Node] = {}
        for topic in dict.fromkeys(self._topics):
            waits = not plan.steps[plan.topics[topic].node].live
            sinks[topic] = (_Topic if waits else _LiveTopic)(self._channel(topic, {}, waits))
        return sinks

    def tap(self, node: Input, live: bool) -> Callable[[Message], None]:
        metadata = {"input": node.name, "family": node.family}
        return self._channel(f"{node.name}/undecoded", metadata, waits=not live)

    def _channel(
        self, topic: str, metadata: dict[str, str], waits: bool
    ) -> Callable[[Message], None]:
        channel = _Channel(topic, metadata, waits)
        self._channels.append(channel)
        return lambda message: self._put(channel, message)

    def claim(self) -> None:
        if not self._channels:
            raise UsageError("This graph has no input node to record. Add --record-topic TOPIC.")
        for path in (self.path, *later_parts(self.path)):
            claim_file(path, self.overwrite)
            if path.exists() and not path.is_file():
                raise UsageError(f"Cannot record to {path}, which is a device or a pipe.")

    def create(self) -> None:
        for path in later_parts(self.path):
            path.unlink()
        self._thread.start()

    def _put(self, channel: _Channel, message: Message) -> None:
        self.ensure_created()
        size = seal(message) + _OVERHEAD_BYTES
        with self._changed:
            while channel.waits and self._buffered_bytes > _WAITING_BUFFER_BYTES:
                self._changed.wait()
            self._raise_error()
            if self._buffered_bytes > _BUFFER_BYTES and message.droppable and not message.timeless:
                channel.lost += 1
                channel.owes_gap = True
            else:
                if channel.owes_gap and not message.timeless:
                    message, channel.owes_gap = message.replace(gap=True), False
                self._buffer.append((channel, channel.seq, message, size))
                self._buffered_bytes += size
                self._changed.notify_all()
            channel.seq += not message.timeless

    def _write_all(self) -> None:
        try:
            parts = PartWriter(self.path, self._graph, list(self._channels), self._storing)
            with contextlib.closing(parts):
                flushed_s = time.monotonic()
                while self._buffer or not self._closing:
                    self._write_one(parts, flushed_s + _FLUSH_INTERVAL_S - time.monotonic())
                    if time.monotonic() >= flushed_s + _FLUSH_INTERVAL_S:
                        parts.flush()
                        flushed_s = time.monotonic()
                parts.finish({each.topic: str(each.lost) for each in self._channels if each.lost})
        except Exception as error:
            with self._changed:
                self._error = error
                self._buffer.clear()
                self._buffered_bytes = 0
                self._changed.notify_all()

    def _write_one(self, parts: PartWriter, timeout_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._buffer or self._closing, timeout_s)
            if not self._buffer:
                return
            channel, seq, message, size = self._buffer.popleft()
        parts.add(channel, seq, message)
        with self._changed:
            self._buffered_bytes -= size
            self._changed.notify_all()

    def _raise_error(self) -> None:
        if self._error:
            reason = getattr(self._error, "strerror", None) or self._error
            raise RunError(
                f"Cannot record to {self.path}: {reason}. What was written before can be replayed."
            ) from self._error

    async def close(self) -> None:
        if not self.created:
            return
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        await asyncio.to_thread(self._thread.join)
        self._raise_error()
        if lost := sum(channel.lost for channel in self._channels):
            raise RunError(
                f"The disk could not keep up, so {self.path} lacks {lost} messages. Each loss is "
                "stored as a gap."
            )


class _Topic(Node):
    def __init__(self, put: Callable[[Message], None]) -> None:
        self._put = put

    def process(self, message: Message) -> None:
        self._put(message)


class _LiveTopic(_Topic):
    """Never blocks, so its edge never drops, and any loss is one that the recorder reports."""

    inline = True
