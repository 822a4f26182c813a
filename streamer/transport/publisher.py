"""Publishes topics on a ZeroMQ socket."""

import asyncio
import contextlib
import logging
import math
import threading
import time
from pathlib import Path
from typing import Any

import zmq

from streamer.core.errors import UsageError
from streamer.core.message import Message
from streamer.core.node import Node
from streamer.core.output import Output
from streamer.core.plan import Plan
from streamer.core.runtime import Run
from streamer.core.statistics import RunStatistics
from streamer.transport import wire
from streamer.transport.delivery import Backlog, Connections
from streamer.transport.endpoints import DEFAULT_ENDPOINT, check_bindable, keep_alive

log = logging.getLogger(__name__)

STATISTICS_TOPIC = "statistics"
_STATISTICS_EVERY_S = 1.0
_LONGEST_SUBSCRIPTION_BYTES = 4096
_QUEUE_BYTES = 32 * 2**20
"""What one subscriber's send queue may hold, though never fewer than two messages."""
_ALL_QUEUES_BYTES = 128 * 2**20
"""Reached only if messages grow after the first ones, or many subscribers stall."""
_QUEUE_MESSAGES = 1000
_IPC_BUFFER_BYTES = 2**20
_POLL_S = 0.001
_PATIENCE_S = 3.0
"""How long a run that was told to stop still waits for its subscribers."""
_END_REPEATS, _END_INTERVAL_S = 10, 0.1


class Publisher(Output):
    """A subscriber that lags loses messages, which it sees in `seq`, and slows nothing.

    With `wait_for`, the run starts after that many subscriptions. Unless it has a camera, the
    slowest subscriber then sets the pace, and closing waits until everything has been delivered.
    """

    name = "publish"

    def __init__(
        self,
        endpoint: str,
        wait_for: int = 0,
        keys: Path | None = None,
        public: bool = False,
        statistics: bool = False,
    ) -> None:
        self.endpoint = endpoint
        self._keys, self._public, self._reports = keys, public, statistics
        self._guard: Any = None
        self._reporting: asyncio.Task[None] | None = None
        self._wait_for = wait_for
        self._lossless = wait_for > 0
        self._subscriptions = 0
        self._descriptors: set[int] = set()
        self._queue_messages = _QUEUE_MESSAGES
        self._backlog, self._sent = Backlog(), 0
        self._topics: list[_Topic] = []
        self._opened = False
        self._interrupted = False
        self._deadline_s = math.inf

    def sinks(self, plan: Plan) -> dict[str, Node]:
        topics = {topic: _Topic(self, topic) for topic in plan.topics}
        self._topics = list(topics.values())
        if self._reports:
            if STATISTICS_TOPIC in topics:
                raise UsageError(f"The graph has a topic '{STATISTICS_TOPIC}' of its own.")
            self._topics.append(_Topic(self, STATISTICS_TOPIC))
        self._lossless &= not any(step.live for step in plan.steps.values())
        return dict(topics)

    def attach(self, run: Run) -> None:
        self._run = run

    def claim(self) -> None:
        check_bindable(self.endpoint, self._public or self._keys is not None)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.XPUB)
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)  # Count duplicate subscriptions.
        self._socket.setsockopt(zmq.XPUB_NODROP, self._lossless)
        if self.endpoint.startswith("ipc://"):  # Unlike TCP's, this buffer does not grow by itself.
            self._socket.setsockopt(zmq.SNDBUF, _IPC_BUFFER_BYTES)
        self._socket.setsockopt(zmq.MAXMSGSIZE, _LONGEST_SUBSCRIPTION_BYTES)
        keep_alive(self._socket)
        try:
            if self._keys:
                from streamer.transport.keys import guard_publisher

                self._guard = guard_publisher(self._socket, self._keys)
            self._socket.bind(self.endpoint.replace("//localhost:", "//127.0.0.1:"))
        except (zmq.ZMQError, UsageError) as error:
            self._stop_guard()
            self._context.destroy(linger=0)
            if isinstance(error, UsageError):
                raise
            advice = (
                "Stop the program that has it, or choose another with --publish."
                if error.errno == zmq.EADDRINUSE
                else f"An endpoint looks like {DEFAULT_ENDPOINT} or ipc:///tmp/streamer."
            )
            reason = zmq.strerror(error.errno or 0)
            raise UsageError(f"Cannot publish on {self.endpoint}: {reason}. {advice}") from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    async def ready(self) -> None:
        log.info("Publishing %s on %s.", ", ".join(t.topic for t in self._topics), self.endpoint)
        if self._wait_for:
            log.info("Waiting for %d subscription(s).", self._wait_for)
        while self._read_subscriptions() < self._wait_for and not self._interrupted:
            await asyncio.sleep(5 * _POLL_S)
        self._opened = True
        if self._reports:
            self._reporting = asyncio.create_task(self._report())

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(_STATISTICS_EVERY_S)
            await self._topics[-1].process(RunStatistics.of(self._run.statistics()))

    def _stop_guard(self) -> None:
        if self._guard:
            self._guard.stop()

    def interrupt(self) -> None:
        self._interrupted = True
        self._deadline_s = min(self._deadline_s, time.monotonic() + _PATIENCE_S)

    def _out_of_patience(self) -> bool:
        if self._lossless and time.monotonic() > self._deadline_s:
            log.warning("A subscriber has not caught up, so it misses the last messages.")
            self._lossless = False
        return not self._lossless

    def _read_subscriptions(self) -> int:
        while self._socket.getsockopt(zmq.EVENTS) & zmq.POLLIN.value:  # type: ignore[operator]
            frame = self._socket.recv(copy=False)
            if frame.bytes.startswith(b"\x01"):
                self._subscriptions += 1
                with contextlib.suppress(zmq.ZMQError):  # An inproc subscriber has no descriptor.
                    self._descriptors.add(int(frame.get(zmq.SRCFD)))
            # A new connection starts with the limit that the socket had when it was bound.
            self._socket.setsockopt(zmq.SNDHWM, self._queue_messages)
        return self._subscriptions

    async def send(self, frames: list[bytes | memoryview]) -> None:
        self._read_subscriptions()
        while self._backlog.exceeds(_QUEUE_BYTES, 1) and not self._out_of_patience():
            await asyncio.sleep(_POLL_S)
        if not self._lossless:
            self._bound_queues(sum(map(len, frames)))
        while True:
            try:
                self._socket.send_multipart(frames, zmq.NOBLOCK, copy=False)
            except zmq.Again:
                if self._out_of_patience():
                    self._socket.setsockopt(zmq.XPUB_NODROP, 0)
                await asyncio.sleep(_POLL_S)
            else:
                self._sent += 1
                return self._backlog.add(frames)

    def _bound_queues(self, size: int) -> None:
        # ZeroMQ's limit is in messages, and it learns of those that have left only at each half of
        # the limit. One that is odd, or lowered past the count so far, could shut a queue for good.
        fitting = 2 * max(1, _QUEUE_BYTES // size // 2)
        if self._sent < fitting < self._queue_messages:
            self._queue_messages = fitting
            self._socket.setsockopt(zmq.SNDHWM, fitting)
        if self._backlog.exceeds(_ALL_QUEUES_BYTES, 8):
            self._backlog = Backlog()
            with contextlib.closing(Connections(self.endpoint, self._descriptors)) as connections:
                connections.cut_the_stalled()

    async def close(self) -> None:
        try:
            if self._reporting:
                self._reporting.cancel()
                await self._topics[-1].process(RunStatistics.of(self._run.statistics()))
            if self._opened:
                await self._end_topics()
        finally:
            await self._release(waits=self._lossless)

    async def _release(self, waits: bool) -> None:
        connections = Connections(self.endpoint, self._descriptors if waits else ())
        self._stop_guard()
        self._socket.close(linger=-1 if waits else 100)
        # Terminating blocks until the queues are empty, and nothing can cut that short.
        terminating = threading.Thread(target=self._context.term, daemon=True)
        terminating.start()
        with contextlib.closing(connections):
            while terminating.is_alive() or not connections.all_read():
                if waits and self._out_of_patience():
                    return
                await asyncio.sleep(_POLL_S)

    async def _end_topics(self) -> None:
        for repeat in range(_END_REPEATS + 1):
            await asyncio.sleep(_END_INTERVAL_S if repeat else 0)
            for topic in self._topics:
                await self.send(topic.end())
            if self._lossless:
                return


class _Topic(Node):
    inline = True

    def __init__(self, publisher: Publisher, topic: str) -> None:
        self.topic = topic
        self._publisher = publisher
        self._seq = 0
        self._times = (0, 0)

    async def process(self, message: Message) -> None:
        await self._publisher.send([self.topic.encode(), *wire.encode(message, self._seq)])
        self._seq += 1
        self._times = (message.t_ns, message.host_ns)

    def end(self) -> list[bytes | memoryview]:
        return [self.topic.encode(), *wire.encode_end(self._seq, *self._times)]
