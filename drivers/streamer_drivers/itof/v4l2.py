"""Cameras that give their taps as Video4Linux buffers, such as Arducam's."""

from collections.abc import Iterator

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.input import Driver, Input
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import Taps
from streamer_drivers.camera_support import PATIENCE_S, v4l2_device
from streamer_drivers.itof.profile import ProfileName, required_profile


class V4l2Taps(Driver):
    """A buffer's sequence number says which tap it holds, so a lost one shifts no other."""

    reads = "an iToF camera at v4l2:///dev/videoN, with a profile"
    live = True

    profile: ProfileName = None

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("v4l2://")

    def open(self, location: str, node: Input) -> None:
        from streamer_drivers.itof.unpacking import limits, unpack
        from streamer_drivers.itof.v4l2_stream import RawStream

        assert isinstance(node, ItofInput)
        self._counts = node.counts
        self._profile = profile = required_profile(self.profile, node)
        self._blank = Taps(np.empty(0), *profile.modulation(node), limits(profile))
        unpack(np.zeros(profile.buffer_bytes, np.uint8), profile)  # Compiles the kernel.
        size = (profile.width * profile.buffer_taps, profile.height)
        self._stream = RawStream(device := v4l2_device(location), *size, profile.fourcc)
        if self._stream.row_bytes < profile.used_row_bytes:
            self._stream.close()
            raise UsageError(
                f"{device} gives rows of {self._stream.row_bytes} bytes, and the profile's packing "
                f"needs {profile.used_row_bytes}."
            )

    def read(self) -> Iterator[Taps | None]:
        from streamer_drivers.itof.unpacking import unpack

        profile, stream = self._profile, self._stream
        buffers = len(self._blank.tap_degrees) // profile.buffer_taps
        whole_bytes = profile.header_bytes + profile.height * stream.row_bytes
        held: dict[int, tuple[int, np.ndarray]] = {}
        expected = 0
        stream.start()
        while True:
            buffer = stream.take(PATIENCE_S)
            if buffer and buffer.data is not None and len(buffer.data) >= whole_bytes:
                cycle = buffer.sequence // buffers
                held = {key: part for key, part in held.items() if key // buffers == cycle}
                held[buffer.sequence] = buffer.t_ns, unpack(buffer.data, profile, stream.row_bytes)
                if len(held) == buffers:
                    times_ns, parts = zip(*held.values(), strict=True)
                    if lost := max(0, cycle - expected):
                        self._counts["cycles_with_a_lost_tap"] += lost
                    t_ns, expected = sum(times_ns) // buffers, cycle + 1
                    yield self._blank.replace(taps=np.concatenate(parts), t_ns=t_ns, gap=lost > 0)
                    continue
            yield None

    def close(self) -> None:
        self._stream.close()
