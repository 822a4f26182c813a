"""Nodes that make one message from each window of events."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.node import Timing
from streamer.events.image_messages import EventImage, EventSurface
from streamer.events.messages import Events, Voxels
from streamer.events.windowed_node import TimeWindowedNode, WindowedNode

if TYPE_CHECKING:
    from streamer.events.decoder import EventArrays
    from streamer.events.windows import CountWindows, EventWindow, Part


class Voxelise(TimeWindowedNode):
    """A voxel grid for each window of time. Windows begin at multiples of their length."""

    bins: Annotated[int, Field(ge=1, le=1024, description="Instants in each grid.")] = 5

    def process(self, events: Events) -> Iterator[Voxels]:
        yield from self._push(events)

    def _begin(self) -> None:
        from streamer.events.voxels import empty_grid

        self._grid = empty_grid(self.bins, *self._shape)

    def _add(self, events: "EventArrays", part: "Part") -> int:
        from streamer.events.voxels import accumulate

        return accumulate(self._grid, events, (part.start_us, part.end_us))

    def _end(self, part: "Part", from_us: int, until_us: int) -> Voxels:
        return Voxels(self._grid, *self._described(part), t_ns=500 * (from_us + until_us))


class MakeImages(TimeWindowedNode):
    """Each pixel's number of darker and of brighter events, for each window of time."""

    def process(self, events: Events) -> Iterator[EventImage]:
        yield from self._push(events)

    def _begin(self) -> None:
        from streamer.events.images import empty_image

        self._image = empty_image(*self._shape)

    def _add(self, events: "EventArrays", part: "Part") -> int:
        from streamer.events.images import count_into

        return count_into(self._image, events)

    def _end(self, part: "Part", from_us: int, until_us: int) -> EventImage:
        return EventImage(self._image, *self._described(part), t_ns=500 * (from_us + until_us))


class MakeSurfaces(TimeWindowedNode):
    """How lately each pixel has fired, at the end of each window of time."""

    decay_ms: Annotated[
        float, Field(ge=0.001, le=60_000, description="The age at which an event is down to 1/e.")
    ] = 30.0

    def reset(self) -> None:
        super().reset()
        self._surface: Any = None

    def process(self, events: Events) -> Iterator[EventSurface]:
        yield from self._push(events)

    def _begin(self) -> None:
        from streamer.events.images import TimeSurface

        self._surface = self._surface or TimeSurface(self._shape, 1000 * self.decay_ms)

    def _add(self, events: "EventArrays", part: "Part") -> int:
        return self._surface.add(*events)

    def _end(self, part: "Part", from_us: int, until_us: int) -> EventSurface:
        meta = (1000 * self.decay_ms, part.start_us // self._window_us, self._frame_id)
        return EventSurface(self._surface.at(until_us), *meta, t_ns=1000 * until_us)


class WindowByTime(TimeWindowedNode):
    """One packet for each window of time. Windows begin at multiples of their length."""

    def process(self, events: Events) -> Iterator[Events]:
        yield from self._push(events)

    def _begin(self) -> None:
        self._pieces: list[EventArrays] = []

    def _add(self, events: "EventArrays", part: "Part") -> int:
        from streamer.events.packets import MOST_EVENTS

        if self._events + len(events.t) > MOST_EVENTS:
            raise UsageError(f"More than {MOST_EVENTS} events fall in one window. Lower window_ms.")
        self._pieces.append(events)
        return 0

    def _end(self, part: "Part", from_us: int, until_us: int) -> Events:
        return self._packet(from_us, until_us, self._columns.joined(self._pieces))


class WindowByCount(WindowedNode):
    """One packet for each `count` events."""

    count: Annotated[int, Field(ge=1, le=2**24, description="Events in each window.")] = 30_000
    longest_ms: Annotated[
        float, Field(ge=0.001, le=3.6e6, description="A window ends after this long, full or not.")
    ] = 1000.0

    def timing(self) -> Timing:
        return Timing(history=None, delay_ns=1000 * round(1000 * self.longest_ms))

    def _new_windows(self) -> "CountWindows":
        from streamer.events.windows import CountWindows

        return CountWindows(self.count, round(1000 * self.longest_ms))

    def process(self, events: Events) -> Iterator[Events]:
        yield from self._push(events)

    def _messages(self, cut: Iterable["EventWindow"]) -> Iterator[Events]:
        for window in cut:
            self.counts["short_windows"] += len(window.events.t) < self.count
            yield self._packet(*window)
