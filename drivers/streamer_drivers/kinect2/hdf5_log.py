"""Reads the HDF5 logs of Lawin, Forssén and Ovrén's data set."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix, numbers_in, positions_in_series
from streamer.core.input import Driver, Input
from streamer.tof.kinect2.messages import KinectCalibration, KinectPacket
from streamer.tof.kinect2.sensor import PACKET_BYTES, TYPICAL_INTRINSICS
from streamer_drivers.kinect2.series import packets_at

log = logging.getLogger(__name__)


class Hdf5Log(Driver):
    """The logs hold no intrinsics, so those of the authors' device are used."""

    reads = "an .h5 log with /P0Tables and /Frame_N/Ir"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".h5", ".hdf5")

    def open(self, location: str, node: Input) -> None:
        import h5py

        self._path = location
        self._file = h5py.File(location, "r")
        try:
            self._index()
        except BaseException:
            self.close()
            raise

    def _index(self) -> None:
        file = self._file
        if "P0Tables" not in file:
            raise UsageError(f"{self._path} has no /P0Tables. Depth needs the device's P0 tables.")
        self._calibration = KinectCalibration(_bytes(file["P0Tables"]), TYPICAL_INTRINSICS, t_ns=0)
        self._calibration.validate()
        frames = (name for name in file if name.startswith("Frame_") and f"{name}/Ir" in file)
        self._frames = sorted(frames, key=numbers_in)
        if not self._frames:
            raise UsageError(f"{self._path} holds no /Frame_N/Ir packets.")
        sizes = [getattr(file[name]["Ir"], "nbytes", 0) for name in self._frames]
        if len(sizes) > 1 and sizes[-1] < PACKET_BYTES:
            log.warning("The last packet, %s, is cut short and is left out.", self._frames.pop())
        for name, size in zip(self._frames, sizes, strict=False):
            if size != PACKET_BYTES:
                raise UsageError(
                    f"{self._path}: /{name}/Ir has {size} bytes, and a packet has {PACKET_BYTES}."
                )
        self._positions = positions_in_series([Path(self._path, name) for name in self._frames])

    def read(self) -> Iterator[KinectCalibration | KinectPacket]:
        yield self._calibration
        yield from packets_at(self._positions, self._packet)

    def _packet(self, index: int) -> tuple[np.ndarray, None]:
        self.progress = (index + 1) / len(self._frames)
        return _bytes(self._file[self._frames[index]]["Ir"]), None

    def close(self) -> None:
        self._file.close()


def _bytes(dataset: Any) -> np.ndarray:
    """A dataset's bytes, whether it is stored as signed, unsigned or opaque ones."""
    return np.frombuffer(np.asarray(dataset).tobytes(), np.uint8)
