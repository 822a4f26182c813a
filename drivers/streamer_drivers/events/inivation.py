"""The events and triggers of iniVation cameras, through dv-processing."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from streamer.core.input import Input
from streamer.events.messages import DECODED, EventBatch
from streamer_drivers.events.inivation_link import POLL_S, Link, LinkedDriver
from streamer_drivers.events.inivation_triggers import edges

log = logging.getLogger(__name__)

_HOLD_US = 20_000
"""Events and triggers come in separate queues, so each waits this long for the other."""
_NO_EVENTS = np.empty(0, [("timestamp", "i8"), ("x", "i2"), ("y", "i2"), ("polarity", "i1")])


class Inivation(LinkedDriver):
    reads = "an iniVation camera at inivation://[SERIAL]"
    encoding = DECODED

    trigger_input: Annotated[bool, Field(description="Record both edges of SIGNAL_IN.")] = True

    def open(self, location: str, node: Input) -> None:
        self._link = Link(location)
        camera = self._link.camera
        self._size: tuple[int, int] = camera.getEventResolution()
        if hasattr(camera, "setDetectorRunning"):
            camera.setDetectorRisingEdges(self.trigger_input)
            camera.setDetectorFallingEdges(self.trigger_input)
            camera.setDetectorRunning(self.trigger_input)
        elif self.trigger_input:
            log.warning("%s has no trigger input.", camera.getCameraName())

    def read(self) -> Iterator[EventBatch | None]:
        assert self._link
        camera = self._link.camera
        has_triggers = camera.isTriggerStreamAvailable()
        while True:
            stores = [each.numpy() for each in _waiting(camera.getNextEventBatch) if len(each)]
            groups = _waiting(camera.getNextTriggerBatch) if has_triggers else []
            triggers = [(each.timestamp, each.type.value) for group in groups for each in group]
            if not (stores or triggers):
                self._link.check_running()
                time.sleep(POLL_S)
                yield None
                continue
            t, x, y, p = (
                np.concatenate([store[name] for store in stores or [_NO_EVENTS]])
                for name in ("timestamp", "x", "y", "polarity")
            )
            found = edges(*np.array(triggers, np.int64).reshape(-1, 2).T)
            latest_us = int(max(t.max(initial=0), found[0].max(initial=0)))
            yield EventBatch(t, x, y, p, *self._size, *found, complete_us=latest_us - _HOLD_US)


def _waiting(take: Callable[[], Any]) -> list[Any]:
    """All that is in one of the camera's queues."""
    taken = []
    while (each := take()) is not None:
        taken.append(each)
    return taken
