"""Arrays through a row of ezmsg's processes, in shared memory that holds them from the start."""

import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import ezmsg.core as ez
import numpy as np

from streamer.bench.ezmsg_chain import run_units

_BUFFERS = {"num_buffers": 8, "buf_size": 2**21}


class _Given(ez.Settings):
    count: int
    size_bytes: int
    answer: Path


class _Source(ez.Unit):
    SETTINGS = _Given
    OUTPUT = ez.OutputStream(np.ndarray, **_BUFFERS)

    @ez.publisher(OUTPUT)
    async def send(self) -> AsyncIterator[Any]:
        for index in range(self.SETTINGS.count):
            yield self.OUTPUT, np.full(self.SETTINGS.size_bytes, index % 256, np.uint8)


class _Relay(ez.Unit):
    INPUT, OUTPUT = ez.InputStream(np.ndarray), ez.OutputStream(np.ndarray, **_BUFFERS)

    @ez.subscriber(INPUT)
    @ez.publisher(OUTPUT)
    async def relay(self, data: np.ndarray) -> AsyncIterator[Any]:
        yield self.OUTPUT, data


class _Sink(ez.Unit):
    SETTINGS = _Given
    INPUT = ez.InputStream(np.ndarray)
    _received, _first_s = 0, 0.0

    @ez.subscriber(INPUT)
    async def receive(self, data: np.ndarray) -> None:
        self._received, self._first_s = self._received + 1, self._first_s or time.perf_counter()
        if self._received == self.SETTINGS.count:
            rate = (self._received - 1) / (time.perf_counter() - self._first_s)
            self.SETTINGS.answer.write_text(str(rate))
            raise ez.NormalTermination


def rate_through_processes(count: int, size_bytes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        given = _Given(count, size_bytes, Path(folder) / "rate")
        run_units([_Source(given), _Relay(), _Relay(), _Relay(), _Sink(given)], apart=True)
        return float(given.answer.read_text())
