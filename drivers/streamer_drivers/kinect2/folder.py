"""Reads a folder of Kinect v2 packets."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import numbered_files, positions_in_series
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.tof.kinect2 import sensor, tables
from streamer.tof.kinect2.messages import KinectCalibration, KinectPacket
from streamer.tof.kinect2.sensor import PACKET_BYTES
from streamer.tof.lens import pixel_rays
from streamer_drivers.kinect2.series import packets_at

log = logging.getLogger(__name__)


class PacketFolder(Driver):
    reads = "a folder of *.depth packets with p0.bin and calibration.json"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return Path(location).is_dir() and location != SIMULATOR

    def open(self, location: str, node: Input) -> None:
        folder = Path(location)
        self._paths = _whole_packets(folder)
        pictures = (*numbered_files(folder, ".jpg"), *numbered_files(folder, ".jpeg"))
        self._pictures = {path.stem: path for path in pictures}
        self._positions = positions_in_series(self._paths)
        self._calibration = _calibration(folder)

    def read(self) -> Iterator[KinectCalibration | KinectPacket]:
        yield self._calibration
        yield from packets_at(self._positions, self._packet)

    def _packet(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        self.progress = (index + 1) / len(self._paths)
        picture = self._pictures.get(self._paths[index].stem)
        jpeg = np.fromfile(picture, np.uint8) if picture else None
        return np.fromfile(self._paths[index], np.uint8), jpeg


def _whole_packets(folder: Path) -> list[Path]:
    paths = numbered_files(folder, ".depth")
    if not paths:
        raise UsageError(f"{folder} holds no *.depth packets.")
    if len(paths) > 1 and paths[-1].stat().st_size < PACKET_BYTES:
        log.warning("The last packet, %s, is cut short and is left out.", paths.pop())
    for path in paths:
        if (size := path.stat().st_size) != PACKET_BYTES:
            raise UsageError(f"{path} has {size} bytes, and a Kinect packet has {PACKET_BYTES}.")
    return paths


def _calibration(folder: Path) -> KinectCalibration:
    by_name = {path.name.lower(): path for path in folder.iterdir()}
    for name, what in [("p0.bin", "P0 tables"), ("calibration.json", "intrinsics")]:
        if name not in by_name:
            raise UsageError(f"{folder} has no {name}. Depth needs the device's {what}.")
    path = by_name["calibration.json"]
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(stored, dict) or "ir" not in stored:
        raise UsageError(f'{path} has no "ir" section, with the intrinsics of the depth camera.')
    p0 = np.frombuffer(by_name["p0.bin"].read_bytes(), np.uint8)
    calibration = KinectCalibration(p0, stored["ir"], stored.get("color"), t_ns=0)
    try:
        calibration.validate()
        pixel_rays(tables.upright_intrinsics(calibration.ir), sensor.HEIGHT, sensor.WIDTH)
    except UsageError as error:
        raise UsageError(f"{folder}: check p0.bin and calibration.json. {error}") from None
    return calibration
