"""Writes a run's undecoded inputs, and any topics asked for, to an MCAP file."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
from mcap.writer import CompressionType, Writer

from streamer.core.errors import RunError, UsageError, unknown
from streamer.core.files import claim_file
from streamer.core.input import Input
from streamer.core.message import UNSET, Message, seal
from streamer.core.node import Node
from streamer.core.output import FileOutput
from streamer.core.plan import Plan
from streamer.transport import wire
from streamer.transport.recording import ENCODING, METADATA_NAME, VERSION

_BUFFER_BYTES = 192 * 2**20
"""What a camera may get ahead of the disk: two seconds of a Kinect."""
_WAITING_BUFFER_BYTES = 16 * 2**20
_OVERHEAD_BYTES = 1024
_FLUSH_INTERVAL_S = 0.5


@dataclass
class _Channel:
    topic: str
    metadata: dict[str, str]
    waits: bool
    id: int = 0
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
        self, path: Path, graph: dict[str, Any], topics: Sequence[str] = (), overwrite: bool = False
    ) -> None:
        super().__init__(path, overwrite)
        self._graph = graph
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
        claim_file(self.path, self.overwrite)

    def create(self) -> None:
        self._file = self.path.open("wb")
        self._thread.start()

    def _put(self, channel: _Channel, message: Message) -> None:
        self.ensure_created()
        size = seal(message) + _OVERHEAD_BYTES
        with self._changed:
            while channel.waits and self._buffered_bytes > _WAITING_BUFFER_BYTES:
                self._changed.wait()
            self._raise_error()
            if self._buffered_bytes > _BUFFER_BYTES and message.droppable:
                channel.lost += 1
                channel.owes_gap = True
            else:
                if channel.owes_gap:
                    message, channel.owes_gap = message.replace(gap=True), False
                self._buffer.append((channel, channel.seq, message, size))
                self._buffered_bytes += size
                self._changed.notify_all()
            channel.seq += 1

    def _write_all(self) -> None:
        try:
            with self._file:
                writer = self._start()
                flushed_s = time.monotonic()
                while self._buffer or not self._closing:
                    self._write_one(writer, flushed_s + _FLUSH_INTERVAL_S - time.monotonic())
                    if time.monotonic() >= flushed_s + _FLUSH_INTERVAL_S:
                        writer.flush()
                        flushed_s = time.monotonic()
                losses = {each.topic: str(each.lost) for each in self._channels if each.lost}
                if losses:
                    writer.add_metadata(f"{METADATA_NAME}.lost", losses)
                writer.finish()
        except Exception as error:
            with self._changed:
                self._error = error
                self._buffer.clear()
                self._buffered_bytes = 0
                self._changed.notify_all()

    def _start(self) -> Writer:
        # Raw sensor data is mostly noise: compressing it costs much of a core and saves little.
        writer = Writer(self._file, compression=CompressionType.NONE)
        writer.start(library="sensor-streamer")
        graph = json.dumps(self._graph, default=str)
        writer.add_metadata(METADATA_NAME, {"version": str(VERSION), "graph": graph})
        for channel in self._channels:
            channel.id = writer.register_channel(channel.topic, ENCODING, 0, channel.metadata)
        writer.flush()
        return writer

    def _write_one(self, writer: Writer, timeout_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._buffer or self._closing, timeout_s)
            if not self._buffer:
                return
            channel, seq, message, size = self._buffer.popleft()
        now_ns = time.time_ns()
        host_ns = now_ns if message.host_ns == UNSET else max(0, message.host_ns)
        payload = msgpack.packb(wire.encode(message, seq))
        writer.add_message(channel.id, now_ns, payload, host_ns, seq % 2**32)
        with self._changed:
            self._buffered_bytes -= size
            self._changed.notify_all()

    def _raise_error(self) -> None:
        if self._error:
            raise RunError(f"Cannot record to {self.path}: {self._error}.") from self._error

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
