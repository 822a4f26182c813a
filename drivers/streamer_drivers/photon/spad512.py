"""A Pi Imaging SPAD512, through the TCP server of its maker's program."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Driver, Input
from streamer.photon.input import PhotonInput
from streamer.photon.layouts import UNPACKED
from streamer.photon.messages import PhotonFrames
from streamer_drivers.mapping import CHUNK_BYTES
from streamer_drivers.photon.camera_clock import CameraClock
from streamer_drivers.photon.spad512_link import Link

_SIDE = 512
_PORT = 9999
_MOST_FRAMES = 130_000
"""For one command."""
_READOUT_US = 10.0
"""Of a bit plane, at the camera's top rate of 100,000 a second."""
_CHUNK_S = 0.005


class Spad512(Driver):
    reads = "a SPAD512 camera, as spad512://HOST:PORT"
    live = True

    bits: Annotated[
        Literal[1, 4, 6, 7, 8, 9, 10, 11, 12], Field(description="The depth of each frame.")
    ] = 1
    exposure_us: Annotated[
        Annotated[float, Field(ge=0.001, le=1e8)] | None,
        Field(description="Of a frame. By default 1 / rate_hz, or else 20 µs a bit plane."),
    ] = None
    frames_per_command: Annotated[
        Annotated[int, Field(ge=1, le=_MOST_FRAMES)] | None,
        Field(description="Frames between one gap and the next. By default, a second's worth."),
    ] = None
    pile_up: Annotated[
        bool, Field(description="Whether the camera's program has its pile-up correction on.")
    ] = False
    layout: Annotated[
        Literal["spad512"] | None, Field(description="As for this camera's files. Not needed.")
    ] = None
    timeout_s: Annotated[
        float, Field(gt=0, le=3600, description="The longest silence, beyond the exposures.")
    ] = 10.0
    settle_s: Annotated[
        float, Field(gt=0, le=60, description="The silence that ends the program's greeting.")
    ] = 0.5

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.lower().startswith("spad512://")

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, PhotonInput)
        try:
            address = urlsplit(location)
            host, port = address.hostname or "127.0.0.1", address.port
        except ValueError as error:
            raise UsageError(f"{location} is not spad512://HOST:PORT. {error}.") from None
        self._counts = node.counts
        self._exposure_us, self._rate_hz = self._timing(node)
        self._link = Link(host, _PORT if port is None else port, self.timeout_s, self.settle_s)

    def _timing(self, node: PhotonInput) -> tuple[float, float]:
        readout_us = _READOUT_US * (2**self.bits - 1)
        if node.rate_hz is not None:
            exposure_us = self.exposure_us or 1e6 / node.rate_hz
            if exposure_us * node.rate_hz > 1.001e6:
                raise UsageError(
                    f"Exposures of {exposure_us:g} µs do not fit {node.rate_hz:g} frames a second. "
                    "Lower `exposure_us` or `rate_hz`."
                )
            return exposure_us, node.rate_hz
        exposure_us = self.exposure_us or 2 * readout_us
        if exposure_us < readout_us:
            raise UsageError(
                f"Below {readout_us:g} µs the read-out sets the frame rate, and the camera does "
                f"not report it. Give it with --set {node.name}.rate_hz=RATE."
            )
        return exposure_us, 1e6 / exposure_us

    def read(self) -> Iterator[PhotonFrames | None]:
        layout, planes, dtype, shape = self._format()
        frame_bytes = math.prod(shape) * dtype.itemsize
        frames = self.frames_per_command or min(math.ceil(self._rate_hz), _MOST_FRAMES)
        chunk_frames = min(math.ceil(_CHUNK_S * self._rate_hz), CHUNK_BYTES // frame_bytes)
        clock = CameraClock(layout, self._rate_hz, planes, self._counts)
        yield from self._link.greeting()
        while True:
            self._link.send(self._command(frames))
            clock.start_run()
            reply = self._link.reply(frames, frame_bytes, chunk_frames, frames / self._rate_hz)
            for data in reply:
                yield None if data is None else clock.stamped(data.view(dtype).reshape(-1, *shape))

    def _format(self) -> tuple[str, int, np.dtype, tuple[int, int]]:
        """The layout, the bit planes in a frame, and its type and shape."""
        if self.bits == 1:
            return "spad512", 1, np.dtype(np.uint8), (_SIDE, _SIDE // 8)
        # Corrected counts are already linear in the light, and go beyond the number of planes.
        planes = 2 ** (16 if self.pile_up else self.bits) - 1
        return UNPACKED, planes, np.dtype("<u2" if planes > 255 else "u1"), (_SIDE, _SIDE)

    def _command(self, frames: int) -> str:
        time = self._exposure_us if self.bits <= 4 else self._exposure_us / 1000
        text = np.format_float_positional(time, precision=6, trim="-")
        # No external trigger, read-out overlaps exposure, not sparse, streamed, the full width.
        return f"I,{self.bits},{text},{frames},0,1,0,1,{_SIDE}"

    def close(self) -> None:
        self._link.close()
