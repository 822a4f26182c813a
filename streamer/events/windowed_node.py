"""What the nodes that work on windows of events share."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from streamer.core.node import Node, Timing
from streamer.events.messages import Events

if TYPE_CHECKING:
    from streamer.events.decoder import EventArrays
    from streamer.events.windows import CountWindows, Part, TimeWindows


class WindowedNode(Node):
    """Feeds packets to `_windows`, and hands what comes out of them to `_messages`."""

    def _new_windows(self) -> "TimeWindows | CountWindows":
        raise NotImplementedError

    def _messages(self, cut: Iterable[Any]) -> Iterator[Any]:
        raise NotImplementedError

    def open(self) -> None:
        from streamer.events import columns
        from streamer.events.words import first_at_or_after

        self._columns, self._first_at_or_after = columns, first_at_or_after
        self.reset()
        both = np.arange(2)  # An event on the sensor and one off it run every kernel.
        list(self._push(Events(both, 0, 2, both, both, both, 1, 1, "")))
        list(self.flush())
        self.counts.clear()
        self.reset()

    def reset(self) -> None:
        self._windows = self._new_windows()
        self._shape, self._frame_id = (0, 0), ""

    def flush(self) -> Iterator[Any]:
        return self._messages(self._windows.flush())

    def _push(self, events: Events) -> Iterator[Any]:
        if self._shape != (events.height, events.width):
            yield from self.flush()
            self.reset()
        self._shape, self._frame_id = (events.height, events.width), events.frame_id
        arrays = self._columns.checked(events.t, events.x, events.y, events.p)
        if self._first_at_or_after(arrays.t, events.end_us) < len(events):
            # One wild time would otherwise hold back everything behind it.
            arrays = self._columns.checked(*(each[arrays.t < events.end_us] for each in arrays))
            self.counts["events_later_than_their_packet"] += len(events) - len(arrays.t)
        yield from self._messages(self._windows.push(arrays, events.start_us, events.end_us))

    def _packet(self, start_us: int, end_us: int, events: "EventArrays") -> Events:
        (t, x, y, p), (height, width) = events, self._shape
        sensor = (width, height, self._frame_id)
        return Events(t, start_us, end_us, x, y, p, *sensor, t_ns=1000 * start_us)


class TimeWindowedNode(WindowedNode):
    """Calls `_begin`, `_add` for each piece, then `_end`, for each window of time."""

    window_ms: Annotated[float, Field(ge=0.001, le=3.6e6, description="Time in each window.")] = (
        50.0
    )
    step_back_us: Annotated[
        int, Field(ge=0, le=100_000, description="How long a window waits for late events.")
    ] = 32

    def _begin(self) -> None:
        pass

    def _add(self, events: "EventArrays", part: "Part") -> int:
        """Returns how many lie outside the sensor."""
        raise NotImplementedError

    def _end(self, part: "Part", from_us: int, until_us: int) -> Any:
        """The window's message. It had a stream for [from_us, until_us)."""
        raise NotImplementedError

    @property
    def _window_us(self) -> int:
        return round(1000 * self.window_ms)

    def timing(self) -> Timing:
        return Timing(
            history=None, delay_ns=1000 * (self._window_us + self.step_back_us), forgets=True
        )

    def _new_windows(self) -> "TimeWindows":
        from streamer.events.windows import TimeWindows

        return TimeWindows(self._window_us, self.step_back_us)

    def reset(self) -> None:
        super().reset()
        self._begun, self._events = False, 0

    def _messages(self, cut: Iterable["Part"]) -> Iterator[Any]:
        for part in cut:
            if not self._begun:
                self._begun, self._events = True, 0
                self._begin()
            for piece in part.pieces:
                outside = self._add(piece, part)
                self._events += len(piece.t) - outside
                self.counts["events_outside_the_sensor"] += outside
            if part.covered_us:
                self._begun = False
                yield self._end(part, *part.covered_us)

    def _described(self, part: "Part") -> tuple[int, int, int, int, str]:
        index = part.start_us // self._window_us
        return part.start_us, part.end_us, index, self._events, self._frame_id
