"""Reads the events and triggers of AEDAT4 files."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.files import has_suffix
from streamer.core.input import Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import DECODED, EventBatch, check_geometry
from streamer_drivers.events.aedat_streams import TRIGGER, AedatStreams, CameraNumber
from streamer_drivers.events.inivation_triggers import edges

_NO_TRIGGERS = np.empty(0, TRIGGER)


class AedatFile(Driver):
    reads = "an .aedat4 file"
    encoding = DECODED

    camera: CameraNumber = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".aedat4", ".aedat") and Path(location).is_file()

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self._streams = streams = AedatStreams(location)
        self._events = streams.choose("events", self.camera, node.name)
        self._triggers = None
        if streams.ids("triggers"):
            self._triggers = streams.choose("triggers", self.camera, node.name)
        self._size = node.geometry(*streams.size(self._events))
        check_geometry(*self._size)

    def read(self) -> Iterator[EventBatch]:
        # A writer may store triggers long after the events of their time. Reading them in a pass
        # of their own puts them in order without holding those events.
        later = iter(()) if self._triggers is None else self._streams.packets(self._triggers)
        held = _NO_TRIGGERS
        for events in self._streams.packets(self._events):
            if not len(events):
                continue
            last_us = events["t"].max()
            while not len(held) or held["t"][-1] <= last_us:
                if (more := next(later, None)) is None:
                    break
                held = np.concatenate([held, more])
            due, held = np.split(held, [np.searchsorted(held["t"], last_us, "right")])
            columns = (events["t"], events["x"], events["y"], events["p"])
            yield EventBatch(*columns, *self._size, *edges(due["t"], due["source"]))
        none = np.empty(0, np.int64)
        for due in itertools.chain([held], later):
            yield EventBatch(none, none, none, none, *self._size, *edges(due["t"], due["source"]))
