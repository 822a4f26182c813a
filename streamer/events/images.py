"""Event images and time surfaces: one plane for darker events, then one for brighter."""

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import kernel
from streamer.compute.lanes import LANES, load, store, to_float, where
from streamer.compute.maths import exp
from streamer.core.errors import UsageError
from streamer.events.columns import checked, warn_of_outside
from streamer.events.decoder import EventArrays
from streamer.events.messages import check_geometry
from streamer.events.pixel_times import NEVER, origin_for, since, unfired
from streamer.events.places import located

MOST_COUNTS = 0xFFFF
LONGEST_DECAY_US = 60_000_000
_IMAGES, _SURFACES = BufferPool(spare=2), BufferPool(spare=2)


def event_image(
    t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """uint16 (2, H, W): each pixel's number of events of each polarity, up to 65,535."""
    image = empty_image(*shape)
    warn_of_outside(count_into(image, checked(t, x, y, p)), shape)
    return image


def empty_image(height: int, width: int) -> np.ndarray:
    check_geometry(width, height)
    image = _IMAGES.empty((2, height, width), np.uint16)
    image.view(np.uint8).fill(0)  # On bytes this is memset.
    return image


def count_into(image: np.ndarray, events: EventArrays) -> int:
    """Add `checked` events, and return how many lie outside."""
    _, places = _in_planes(events, image.shape[1:])
    _count(places, image.reshape(-1))
    return len(events.t) - len(places)


class TimeSurface:
    """exp(-age / `decay_us`) of the last event of each polarity, on a sensor of `shape` (H, W)."""

    def __init__(self, shape: tuple[int, int], decay_us: float = 30_000) -> None:
        check_geometry(*shape[::-1])
        if not 1 <= decay_us <= LONGEST_DECAY_US:
            raise UsageError(f"decay_us takes 1 to {LONGEST_DECAY_US}, not {decay_us}.")
        self.shape = (int(shape[0]), int(shape[1]))
        self._per_us = -1 / float(decay_us)
        self._last = unfired(2 * self.shape[0] * self.shape[1])

    def add(self, t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> int:
        """Take in the next piece of the stream. Returns how many events lie outside the sensor."""
        events, places = _in_planes(checked(t, x, y, p), self.shape)
        _note_times(places, events.t, *self._last)
        return len(t) - len(places)

    def at(self, t_us: int) -> np.ndarray:
        """float32 (2, H, W): 0 where nothing has fired, and 1 for an event at `t_us` or later."""
        surface = _SURFACES.empty((2, *self.shape))
        _decay(*self._last, int(t_us), self._per_us, surface.reshape(-1))
        return surface


def _in_planes(events: EventArrays, shape: tuple[int, int]) -> tuple[EventArrays, np.ndarray]:
    return located(events, shape, row=shape[1], plane=shape[0] * shape[1])


@kernel
def _count(places: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(places)):
        place = places[i]
        counts[place] = min(np.int64(counts[place]) + 1, MOST_COUNTS)


@kernel
def _note_times(places: np.ndarray, t: np.ndarray, last_us: np.ndarray, origin: np.ndarray) -> None:
    origin_us = origin[0]
    for i in range(len(places)):
        origin_us = origin_for(t[i], origin_us, last_us)
        last_us[places[i]] = since(origin_us, t[i])
    origin[0] = origin_us


@kernel
def _decay(
    last_us: np.ndarray, origin: np.ndarray, t_us: int, per_us: float, surface: np.ndarray
) -> None:
    origin[0] = origin_for(t_us, origin[0], last_us)
    now_us = since(origin[0], t_us)
    for i in range(0, len(surface), LANES):
        then_us = load(last_us, (i,))
        age_us = to_float(max(now_us - then_us, 0))
        store(surface, (i,), where(then_us == NEVER, 0.0, exp(age_us * per_us)))
