"""Nodes that take events."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.message import UNSET
from streamer.core.node import Node, Timing
from streamer.events.messages import Events, Voxels


class Voxelise(Node):
    """A voxel grid for each window of time. Windows begin at multiples of their length."""

    bins: Annotated[int, Field(ge=1, le=1024, description="Instants in each grid.")] = 5
    window_ms: Annotated[float, Field(ge=0.001, le=3.6e6, description="Time in each grid.")] = 50.0

    @property
    def _window_us(self) -> int:
        return round(1000 * self.window_ms)

    def timing(self) -> Timing:
        return Timing(history=None, delay_ns=1000 * self._window_us)

    def open(self) -> None:
        from streamer.events import voxels

        self._kernels = voxels
        columns = tuple(np.zeros(1, dtype) for dtype in ("i8", "u2", "u2", "u1"))
        voxels.accumulate(voxels.empty_grid(1, 1, 1), columns, (0, 1), (0, 1))
        self.reset()

    def reset(self) -> None:
        self._open: Voxels | None = None
        self._covered_us = (0, 0)
        self._events = 0

    def process(self, events: Events) -> Iterator[Voxels]:
        if self._open and not self._open.start_us <= events.start_us < self._open.end_us:
            yield self._finished()
        first_us = events.start_us - events.start_us % self._window_us
        for start_us in range(first_us, events.end_us, self._window_us):
            end_us = start_us + self._window_us
            grid = self._open or self._begin(events, start_us, end_us)
            # An event whose clock stepped back across the packet's start goes in its first window.
            taken_us = (start_us if start_us > events.start_us else UNSET, end_us)
            columns = (events.t, events.x, events.y, events.p)
            added, outside = self._kernels.accumulate(
                grid.voxels, columns, (start_us, end_us), taken_us
            )
            self._events += added
            self.counts["events_outside_the_sensor"] += outside
            self._covered_us = (self._covered_us[0], min(end_us, events.end_us))
            if end_us <= events.end_us:
                yield self._finished()

    def _begin(self, events: Events, start_us: int, end_us: int) -> Voxels:
        grid = self._kernels.empty_grid(self.bins, events.height, events.width)
        self._covered_us = (max(start_us, events.start_us),) * 2
        self._open = Voxels(grid, start_us, end_us, start_us // self._window_us, 0, events.frame_id)
        return self._open

    def _finished(self) -> Voxels:
        assert self._open is not None
        voxels = self._open.replace(t_ns=500 * sum(self._covered_us), events=self._events)
        self.reset()
        return voxels

    def flush(self) -> Voxels | None:
        return self._open and self._finished()
