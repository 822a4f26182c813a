"""Frames between two key frames, on plain arrays."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.ahead import map_ahead
from streamer.compute.buffers import BufferPool
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
from streamer.core.errors import UsageError
from streamer.events.columns import checked
from streamer.events.interpolation.blending import Between, blended, by_frame_flow
from streamer.events.interpolation.colour import KeyPictures
from streamer.events.interpolation.flows import Matcher
from streamer.events.interpolation.keys import Exposure, KeyPair
from streamer.events.interpolation.planes import KIND, PLANES
from streamer.events.interpolation.settings import InterpolationSettings
from streamer.learn.model import Model, bundled_model


class Interpolated(NamedTuple):
    image: np.ndarray
    attention: np.ndarray
    """(3,): the mean share of flow from events, of flow from frames, and of synthesis."""


class FrameInterpolator:
    """Takes the parameters of `events.interpolate`. `device` is where the network runs."""

    def __init__(self, *, device: DeviceChoice = DEFAULT_DEVICE, **settings: Any) -> None:
        chosen = InterpolationSettings(**settings)
        path, learned = chosen.model or bundled_model(KIND), chosen.method == "learned"
        self._model = Model(path, KIND, choose_device(device), shares=True) if learned else None
        self._matchers, self._pool = (Matcher(), Matcher()), BufferPool()

    def between(
        self,
        images: tuple[np.ndarray, np.ndarray],
        times_us: Sequence[int | Sequence[int]],
        events: Sequence[np.ndarray],
        phases: Iterable[float],
    ) -> Iterator[Interpolated]:
        """A frame for each phase, which is 0 at the first image and 1 at the second.

        Each of `times_us` is an instant, or the start and end of an exposure. `events` is t, x, y
        and p, in the images' pixels.
        """
        first, second = map(_exposure, times_us)
        if not sum(first) < sum(second):
            raise UsageError(f"The second frame, at {second} µs, is not after {first}.")
        pictures = KeyPictures(*images)
        pair = KeyPair(pictures.brightness, (first, second), checked(*events), self._matchers)

        def prepared(phase: float) -> tuple[float, np.ndarray | None]:
            if not 0 <= phase <= 1:
                raise UsageError(f"A phase lies between 0 and 1, and {phase} does not.")
            shape = (PLANES, *pair.keys.shape[1:])
            return phase, pair.planes(phase, self._pool.empty(shape)) if pair.has_events else None

        def made(given: tuple[float, np.ndarray | None]) -> Interpolated:
            phase, planes = given
            if planes is None:
                between = by_frame_flow(pair, phase)
            elif self._model:
                between = Between(*self._model.on_image(planes))
            else:
                between = blended(planes, phase)
            attention = between.attention[:, ::4, ::4].mean(axis=(1, 2))
            return Interpolated(pictures.picture(between), attention)

        yield from map_ahead(made, map(prepared, phases))


def _exposure(time_us: int | Sequence[int]) -> Exposure:
    start_us, end_us = np.broadcast_to(time_us, 2).tolist()
    return round(start_us), round(end_us)
