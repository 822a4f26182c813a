"""The simulated rig's event camera, which sends EVT3 as a real one does."""

import itertools
from collections.abc import Iterator

import numpy as np

from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import EventWords
from streamer_drivers.events.rig_setup import Rig

_PIECE_US = 4096


class EventSimulator(Driver, Rig):
    reads = "sim, a simulated event camera"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        self.width, self.height = node.geometry(self.width, self.height)
        self.encoding = "EVT3"
        self._view = self.view("events")
        next(self.read())  # Compiles the kernels.

    def read(self) -> Iterator[EventWords]:
        from streamer_drivers.events.evt3_encoder import encode_evt3
        from streamer_drivers.events.sensor_model import Pixels

        pixels = Pixels(self._view, self.threshold, self.resolution_us)
        random = np.random.default_rng(self.seed)
        for start_us, edges in zip(itertools.count(0, _PIECE_US), self._edges()):
            end_us = start_us + _PIECE_US
            steps = [pixels.step(each) for each in range(start_us, end_us, self._view.step_us)]
            keys = np.sort(np.concatenate([*steps, self._noise(random, start_us, end_us)]))
            data = encode_evt3(keys, edges, start_us, end_us)
            yield EventWords(data, self.encoding, self.width, self.height)

    def _noise(self, random: np.random.Generator, start_us: int, end_us: int) -> np.ndarray:
        from streamer_drivers.events.evt3_encoder import key_of

        width, height = self.width, self.height
        count = random.poisson(self.noise_hz * width * height * (end_us - start_us) / 1e6)
        fields = random.integers([start_us, 0, 0, 0], [end_us, width, height, 2], (count, 4))
        return np.asarray(key_of.py_func(*fields.T))

    def _edges(self) -> Iterator[np.ndarray]:
        """For each piece, rows of (t, id, value)."""
        end_us = _PIECE_US
        pending: list[tuple[int, int, int]] = []
        for exposure in self.exposures():
            while end_us <= exposure.start_us:
                due = sorted(edge for edge in pending if edge[0] < end_us)
                pending = [edge for edge in pending if edge[0] >= end_us]
                yield np.array(due, np.int64).reshape(-1, 3)
                end_us += _PIECE_US
            if self.wired:
                pending += exposure.edges
