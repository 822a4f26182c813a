"""ESPROS's TOFcam660, through its toolkit."""

import time
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.errors import RunError, UsageError
from streamer.core.extras import import_extra
from streamer.core.input import Driver, Input
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import Taps
from streamer_drivers.camera_support import patiently, serial_in
from streamer_drivers.itof.profile import load_profile

_FAILURES = (OSError, RuntimeError, ValueError)


class Espros(Driver):
    reads = "a TOFcam660 at espros://HOST"
    live = True

    exposure_us: Annotated[int, Field(ge=1, le=4000, description="For each tap.")] = 1000

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("espros://")

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, ItofInput)
        if not (host := serial_in(location)):
            raise UsageError("espros:// needs the camera's address, as in espros://10.10.31.180.")
        self._host, self._profile = host, load_profile("espros")
        self._modulation = node.modulation((None, 1, 1), 12e6, self._profile.tap_degrees)
        self._rounds_mhz = [each / 1e6 for each in self._modulation[0][::4]]
        toolkit = import_extra("epc.tofCam660", "espros")
        try:
            self._camera = toolkit.TOFcam660(host)
        except _FAILURES as error:
            raise UsageError(f"No TOFcam660 answers at {host}: {error}") from None
        try:
            self._camera.initialize()
            self._camera.settings.set_integration_time(self.exposure_us)
            for each in self._rounds_mhz:
                self._camera.settings.set_modulation(each)
        except _FAILURES as error:
            self.close()
            raise UsageError(f"The TOFcam660 at {host} refused its settings: {error}") from None

    def read(self) -> Iterator[Taps | None]:
        return patiently(self._cycle)

    def _cycle(self) -> Taps:
        from streamer_drivers.itof.unpacking import flagged, limits

        began_ns, rounds = time.monotonic_ns(), []
        try:
            for each in self._rounds_mhz:
                if len(self._rounds_mhz) > 1:
                    self._camera.settings.set_modulation(each)
                rounds.append(self._camera.get_raw_dcs_images())
        except _FAILURES as error:
            raise RunError(f"The TOFcam660 at {self._host} stopped: {error}") from None
        taps = flagged(np.concatenate(rounds), self._profile).astype(np.int16)
        described = (*self._modulation, limits(self._profile), self._camera.frame.temperature)
        return Taps(taps, *described, t_ns=(began_ns + time.monotonic_ns()) // 2)

    def close(self) -> None:
        self._camera.tcpInterface.close()
        self._camera.rxInterface.close()
