"""Reads a camera's buffers, written one after another with no header."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import Taps
from streamer_drivers.itof.file_driver import TapFile
from streamer_drivers.itof.profile import required_profile

log = logging.getLogger(__name__)


class Dump(TapFile):
    reads = "a headerless dump of taps, with a profile"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return Path(location).is_file() and not has_suffix(location, ".npy", ".npz", ".mcap")

    def _survey(self, location: str, node: ItofInput) -> tuple[Taps, int]:
        from streamer_drivers.itof.unpacking import limits

        self._path = Path(location)
        self._profile = profile = required_profile(self.profile, node)
        modulation = profile.modulation(node)
        size, taps = self._path.stat().st_size, len(modulation[0])
        self._buffers, spare = divmod(size, profile.buffer_bytes)
        planes = self._buffers * profile.buffer_taps
        if spare and not (planes >= 2 * taps and self._cycles_repeat(taps)):
            raise UsageError(
                f"{location} has {size:,} bytes, which does not fit the profile {self.profile}: "
                f"buffers of {profile.width}×{profile.height} take {profile.buffer_bytes:,} each. "
                "Check the profile's size, packing, row_bytes and header_bytes."
            )
        if spare:
            log.warning("%s is cut short: its last %d bytes are left out.", location, spare)
        return Taps(np.empty(0), *modulation, limits(profile)), planes

    def _cycles_repeat(self, taps: int) -> bool:
        """Under the right profile the first two cycles are alike, even in a file that was cut."""
        from scipy import signal

        planes = self._planes()
        first, second = (np.array([next(planes) for _ in range(taps)], float) for _ in range(2))
        # Under another, they are still alike where the scene is smooth, but more so once shifted.
        a, b = (np.diff(cycle, axis=1).ravel() for cycle in (first, second))
        return bool(len(a)) and int(signal.correlate(a, b, method="fft").argmax()) == len(a) - 1

    def _planes(self) -> Iterator[np.ndarray]:
        from streamer_drivers.itof.unpacking import unpack

        with self._path.open("rb") as file:
            for _ in range(self._buffers):
                buffer = np.fromfile(file, np.uint8, self._profile.buffer_bytes)
                if len(buffer) < self._profile.buffer_bytes:
                    raise UsageError(f"{self._path} became shorter while it was being read.")
                yield from unpack(buffer, self._profile)
