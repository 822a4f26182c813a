"""Which part of an input is played, how often and how fast."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from streamer.core.clocks import Continuity
from streamer.core.edge import END_OF_TIME
from streamer.core.errors import UsageError
from streamer.core.input import Undecoded
from streamer.core.message import UNSET, Message
from streamer.core.node import Source
from streamer.core.reconnection import REOPENED

_LONGEST_S = 1e9
UNDECODED = -1
"""Stands for a port on messages that go to the recorder."""


@dataclass(frozen=True)
class Playback:
    speed: float = math.inf
    """Seconds of stream for each second of waiting. Infinity does not wait."""
    live: bool = False
    """Treat every source as a camera, which cannot wait for the graph."""
    loop: bool = False
    start_s: float = 0.0
    duration_s: float = math.inf

    def __post_init__(self) -> None:
        if not self.speed >= 1e-6:
            raise UsageError(f"The speed must be 1e-6 or more, or max, not {self.speed}.")
        if not 0 <= self.start_s <= _LONGEST_S:
            raise UsageError(f"The start must be from 0 to 1e9 seconds, not {self.start_s}.")
        if not (0 < self.duration_s <= _LONGEST_S or self.duration_s == math.inf):
            raise UsageError(
                f"The duration must be above 0 and up to 1e9 seconds, not {self.duration_s}."
            )


class Timeline:
    """A source's messages, looped and cut to the span that was asked for.

    Yields (port, message), or None whenever the source has had a turn without a result.
    """

    def __init__(
        self,
        source: Source,
        by_port: Callable[[Any], list[tuple[int, Message]]],
        playback: Playback,
        read: Callable[[], Iterator[Any]],
    ) -> None:
        self._read = read
        self._source = source
        self._by_port = by_port
        self._playback = playback
        self._origin_ns = UNSET
        self._end_ns = UNSET
        self.began = False
        """Whether the span that is played has been reached."""
        self.start_ns = UNSET
        self.stop_ns = END_OF_TIME

    @property
    def length_s(self) -> float:
        """How much stream time the source has produced."""
        return (self._end_ns - self._origin_ns) / 1e9

    def __iter__(self) -> Iterator[tuple[int, Message] | None]:
        offset_ns = 0
        cuts = self._playback.start_s > 0 or self._playback.duration_s < math.inf
        while True:
            resumed: set[int] | None = set() if offset_ns else None
            continuity = Continuity() if self._source.live else None
            for result in self._read():
                if result is REOPENED and continuity:
                    continuity.interrupt()
                    resumed = set()
                    continue
                if isinstance(result, Undecoded):
                    if result.message.timeless:
                        yield UNDECODED, result.message
                        continue
                    found = [(UNDECODED, result.message)]
                else:
                    found = self._by_port(result)
                for port, message in found:
                    if message.t_ns == UNSET:
                        message = message.replace(t_ns=time.monotonic_ns())
                    elif offset_ns:
                        message = message.shifted(offset_ns)
                    elif continuity:
                        message = continuity.continued(message)
                    if resumed is not None and port not in resumed:
                        resumed.add(port)
                        message = message.replace(gap=True)
                    if self._origin_ns == UNSET:
                        self._begin(message.t_ns)
                    if port != UNDECODED:
                        if message.t_ns >= self.stop_ns:
                            return
                        self._end_ns = max(self._end_ns, message.end_ns)
                    kept = message.clipped(self.start_ns, self.stop_ns) if cuts else message
                    self.began |= kept is not None
                    yield None if kept is None else (port, kept)
                if not found:
                    yield None
            if not self._playback.loop or self._end_ns == UNSET:
                return
            offset_ns = self._end_ns + self._source.period_ns - self._origin_ns

    def _begin(self, t_ns: int) -> None:
        # Half a microsecond early, as frame times are rounded to whole nanoseconds: one second
        # at 30 fps is then 30 frames whichever way the thirty-first was rounded.
        self._origin_ns = t_ns
        self.start_ns = t_ns + round(self._playback.start_s * 1e9) - 500
        if self._playback.duration_s < math.inf:
            self.stop_ns = self.start_ns + round(self._playback.duration_s * 1e9)


class Pacer:
    """Maps stream time to the host's clocks, from the first message on."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._first_ns = UNSET

    def wait_s(self, message: Message) -> float:
        """How long until a camera would have delivered this message."""
        if self._speed == math.inf:
            return 0.0
        return (self._due_ns(message.t_ns, message.end_ns) - time.perf_counter_ns()) / 1e9

    def host_ns(self, message: Message) -> int:
        if self._speed == math.inf:
            return time.time_ns()
        return self._due_ns(message.t_ns, message.t_ns) - self._started_ns + self._started_host_ns

    def _due_ns(self, first_ns: int, t_ns: int) -> int:
        if self._first_ns == UNSET:
            self._first_ns = first_ns
            self._started_ns, self._started_host_ns = time.perf_counter_ns(), time.time_ns()
        return self._started_ns + round((t_ns - self._first_ns) / self._speed)
