"""Where each event lies in a flat map of the sensor.

Kernels that update a map are given the places, which is up to twice as fast as working each out
on the way: that arithmetic vectorises, and they need no test for events outside the sensor.
"""

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import kernel
from streamer.events.columns import checked
from streamer.events.cropping import crop
from streamer.events.decoder import EventArrays

_POOL = BufferPool(spare=4)


def located(
    events: EventArrays, shape: tuple[int, int], row: int, plane: int = 0, first: int = 0
) -> tuple[EventArrays, np.ndarray]:
    """Those of the `checked` events that lie on the sensor, and the uint32 place of each.

    That is `first` + y × `row` + x, and `plane` more for a brighter event.
    """
    places = _POOL.empty(events.t.shape, np.uint32)
    right, bottom = _locate(*events[1:], row, plane, first, places)
    if right < shape[1] and bottom < shape[0]:
        return events, places
    inside = checked(*crop(*events, width=shape[1], height=shape[0]))
    return located(inside, shape, row, plane, first)


@kernel
def _locate(
    x: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    row: int,
    plane: int,
    first: int,
    places: np.ndarray,
) -> tuple[int, int]:
    """Returns the largest x and y."""
    right = bottom = np.uint16(0)
    for i in range(len(places)):
        places[i] = first + y[i] * row + x[i] + (p[i] > 0) * plane
        right, bottom = max(right, x[i]), max(bottom, y[i])
    return int(right), int(bottom)
