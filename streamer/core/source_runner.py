"""The task of a source."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter_ns, time_ns
from typing import Any

from streamer.core.clocks import HostClock
from streamer.core.edge import Entry
from streamer.core.errors import UsageError
from streamer.core.input import Input
from streamer.core.message import UNSET, Message, seal
from streamer.core.node import Source
from streamer.core.plan import Step
from streamer.core.playback import UNDECODED, Pacer, Playback, Timeline
from streamer.core.reconnection import lasting
from streamer.core.runner import Runner
from streamer.core.waiting import Activity

# How many messages a source's thread may have read that the loop has not yet put on its edges.
_READ_AHEAD = 4
_LIVE_READ_AHEAD = 64
_MESSAGES_PER_TURN = 256


class SourceRunner(Runner):
    """Reads, paces and records on the source's own thread, so that no node can hold that up."""

    node: Source

    def __init__(
        self, step: Step, activity: Activity, reports_time: bool, playback: Playback
    ) -> None:
        super().__init__(step, activity, reports_time)
        if playback.loop and not self.node.replayable:
            raise UsageError(f"'{step.name}' is a live stream, so it cannot loop.")
        self.playback = playback
        self.record: Callable[[Message], None] | None = None
        self._pacer = Pacer(playback.speed if self.node.replayable else math.inf)
        self._host_clock = HostClock()
        self._stopping = threading.Event()
        self.credit = threading.Semaphore(_LIVE_READ_AHEAD if step.live else _READ_AHEAD)

    def stop(self) -> None:
        """End the stream after the current message. Safe from any thread."""
        self._stopping.set()
        self.credit.release()

    async def run(self) -> None:
        ports = zip(self.step.ports.outputs, self.outputs, strict=True)
        self.node.unused_outputs.update(port.name for port, edges in ports if not edges)
        try:
            await (self._run_inline() if self.node.inline else self._run_threaded())
        finally:
            self.stop()
            self.end_outputs()

    def _read(self) -> Iterator[Any]:
        if isinstance(self.node, Input) and self.node.live and self.node.reconnect:
            return lasting(self.node, lambda is_open: setattr(self, "_opened", is_open))
        return self.node.read()

    def _messages(self) -> Iterator[tuple[int, Message]]:
        timeline = Timeline(self.node, self.by_port, self.playback, self._read)
        restamp = self.playback.live and self.node.replayable
        unrecorded: deque[Message] = deque()
        started_ns = perf_counter_ns()
        for item in timeline:
            self.busy_ns += perf_counter_ns() - started_ns
            if self._stopping.is_set():
                return
            if item is not None:
                port, message = item
                if message.t_ns != UNSET and (restamp or message.host_ns == UNSET):
                    message = message.replace(host_ns=self._host_ns(port, message))
                if port == UNDECODED and self.record:
                    unrecorded.append(message)
                # A calibration alone is no reason to create a recording, and replace another.
                while timeline.began and unrecorded and self.record:
                    self.record(unrecorded.popleft())
                if port != UNDECODED:
                    yield port, message
            if self.changes:
                self.apply_changes()
            started_ns = perf_counter_ns()
        if self.playback.start_s and not timeline.began:
            raise UsageError(
                f"The start, {self.playback.start_s:g} s, is past the end of the input, which "
                f"lasts {timeline.length_s:.3f} s."
            )

    def _host_ns(self, port: int, message: Message) -> int:
        if not self.node.live:
            return self._pacer.host_ns(message)
        if port != UNDECODED:  # Undecoded data is stamped only roughly.
            self._host_clock.observe(message.end_ns, time_ns())
        return self._host_clock(message.t_ns) if self._host_clock else time_ns()

    def _put(self, port: int, entry: Entry) -> bool:
        crowded = self.offer(port, entry)
        if self.reports_time:
            self.advance(entry[0].t_ns)
        return crowded

    async def _run_inline(self) -> None:
        for port, message in self._messages():
            while (wait_s := self._pacer.wait_s(message)) > 0 and not self._stopping.is_set():
                await asyncio.sleep(min(wait_s, 0.1))
            if self._put(port, (message, seal(message), perf_counter_ns())):
                await self.make_room(port)
            elif not self.emitted[port] % _MESSAGES_PER_TURN:
                await asyncio.sleep(0)

    async def _run_threaded(self) -> None:
        loop = asyncio.get_running_loop()
        arrived: deque[tuple[int, Entry] | None] = deque()
        any_arrived = asyncio.Event()

        def hand_over(item: tuple[int, Entry] | None) -> None:
            arrived.append(item)
            if len(arrived) <= 1:  # Otherwise the loop is already on its way.
                loop.call_soon_threadsafe(any_arrived.set)

        def read() -> None:
            try:
                for port, message in self._messages():
                    if (wait_s := self._pacer.wait_s(message)) > 0:
                        self._stopping.wait(wait_s)
                    self.credit.acquire()
                    hand_over((port, (message, seal(message), perf_counter_ns())))
            finally:
                hand_over(None)

        reading = self.in_thread(read)
        try:
            while True:
                while not arrived:
                    await any_arrived.wait()
                    any_arrived.clear()
                if not (item := arrived.popleft()):
                    break
                if self._put(*item):
                    await self.make_room(item[0])
                self.credit.release()
            await reading
        finally:
            reading.cancel()
