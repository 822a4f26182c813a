"""A simulated event camera, which sends EVT3 as a real one does."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import EventWords

_DEFAULT_SIZE = (640, 480)
_STEPS_PER_PIECE = 4
_PULSE_US = 1000


class EventSimulator(Driver):
    reads = "sim, a simulated event camera"

    pixels_per_s: Annotated[float, Field(ge=0, le=1e5, description="How fast things move.")] = 300
    threshold: Annotated[
        float, Field(ge=0.05, le=2, description="The change in log brightness for an event.")
    ] = 0.25
    noise_hz: Annotated[float, Field(ge=0, le=1e3, description="Spurious events per pixel.")] = 0.1
    trigger_hz: Annotated[float, Field(ge=0, le=500, description="1 ms pulses on input 0.")] = 30
    resolution_us: Annotated[
        int, Field(ge=1, le=1024, description="Times are multiples of this, as under heavy load.")
    ] = 1
    seed: Annotated[int, Field(ge=0, description="Chooses the scene and the noise.")] = 0

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self._size = node.geometry(*_DEFAULT_SIZE)
        self.encoding = "EVT3"
        next(self.read())  # Compiles the kernels.

    def read(self) -> Iterator[EventWords]:
        from streamer_drivers.events.evt3_encoder import encode_evt3
        from streamer_drivers.events.sensor_model import STEP_US, MovingDiscs, Pixels

        scene = MovingDiscs(*self._size, self.pixels_per_s, self.seed)
        pixels = Pixels(scene, self.threshold, self.resolution_us)
        random = np.random.default_rng(self.seed)
        for start_us in itertools.count(0, _STEPS_PER_PIECE * STEP_US):
            end_us = start_us + _STEPS_PER_PIECE * STEP_US
            steps = [pixels.step(each) for each in range(start_us, end_us, STEP_US)]
            keys = np.sort(np.concatenate([*steps, self._noise(random, start_us, end_us)]))
            data = encode_evt3(keys, self._pulses(start_us, end_us), start_us, end_us)
            yield EventWords(data, self.encoding, *self._size)

    def _noise(self, random: np.random.Generator, start_us: int, end_us: int) -> np.ndarray:
        from streamer_drivers.events.evt3_encoder import key_of

        width, height = self._size
        count = random.poisson(self.noise_hz * width * height * (end_us - start_us) / 1e6)
        fields = random.integers([start_us, 0, 0, 0], [end_us, width, height, 2], (count, 4))
        return np.asarray(key_of.py_func(*fields.T))

    def _pulses(self, start_us: int, end_us: int) -> np.ndarray:
        """Rows of (t, id, value) for the edges in [start_us, end_us)."""
        edges = []
        if self.trigger_hz:
            period_us = 1e6 / self.trigger_hz
            for pulse in range(int(start_us / period_us), int(end_us / period_us) + 1):
                rise_us = round(pulse * period_us)
                edges += [(rise_us, 0, 1), (rise_us + _PULSE_US, 0, 0)]
        inside = [edge for edge in edges if start_us <= edge[0] < end_us]
        return np.array(inside, np.int64).reshape(-1, 3)
