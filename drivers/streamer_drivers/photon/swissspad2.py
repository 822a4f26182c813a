"""A SwissSPAD2 on USB, through Opal Kelly's FrontPanel."""

import importlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from streamer.core.errors import RunError, StreamerError, UsageError
from streamer.core.input import Driver, Input
from streamer.photon.input import PhotonInput
from streamer.photon.messages import PhotonFrames
from streamer_drivers.photon.camera_clock import CameraClock
from streamer_drivers.photon.shift_watch import ShiftWatch
from streamer_drivers.photon.swissspad2_profile import BUNDLED, load_profile

log = logging.getLogger(__name__)

_SCHEME = "swissspad2://"
_TIMEOUT, _NOT_OPEN = -2, -8
"""Of FrontPanel's error codes, which are all negative."""
_LEAST_BITS_TO_WATCH = 4


class SwissSpad2(Driver):
    reads = "a SwissSPAD2 camera, as swissspad2://[SERIAL]"
    live = True

    profile: Annotated[
        Path | None, Field(description="The firmware's TOML profile. By default, the 8-bit one.")
    ] = None
    bit_file: Annotated[
        Path | None, Field(description="The firmware to load, in place of the profile's.")
    ] = None
    restarts: Annotated[
        int, Field(ge=0, description="How many restarts in a row may bring no frame.")
    ] = 20

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.lower().startswith(_SCHEME)

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, PhotonInput)
        path = self.profile or BUNDLED
        self._profile = profile = load_profile(path)
        bit_file = self.bit_file or (profile.bit_file and path.parent / profile.bit_file)
        if bit_file and not bit_file.is_file():
            raise UsageError(f"The firmware {bit_file} does not exist.")
        front_panel = import_front_panel()
        self._rate_hz = node.rate_hz or profile.rate_hz or node.required_rate_hz()
        self._counts = node.counts
        self._device = front_panel.okCFrontPanel()
        serial = location[len(_SCHEME) :].strip("/")
        if (code := self._device.OpenBySerial(serial)) < 0:
            raise UsageError(
                f"FrontPanel cannot open {f'the board {serial}' if serial else 'any board'} "
                f"(error {code}). Check the cable, and that no other program has it."
            )
        if not bit_file:
            log.info("No `bit_file` is given, so the FPGA keeps the firmware that it has.")
        elif (code := self._device.ConfigureFPGA(str(bit_file))) < 0:
            self.close()
            raise UsageError(f"The FPGA did not take {bit_file} (FrontPanel error {code}).")
        self._device.SetTimeout(profile.pipe.timeout_ms)

    def read(self) -> Iterator[PhotonFrames | None]:
        layout, planes = self._profile.frames.layout, 2**self._profile.frames.bits - 1
        clock = CameraClock(layout, self._rate_hz, planes, self._counts)
        fruitless = 0
        while fruitless <= self.restarts:
            self._start()
            clock.start_run()
            fruitless += 1
            for frames in self._until_a_loss(ShiftWatch(planes)):
                fruitless = 0
                yield clock.stamped(self._in_order(frames))
            yield None
        raise RunError(
            f"The SwissSPAD2 gave no frame in {fruitless} tries. Check the cable, `bit_file`, "
            "and that `profile` describes this firmware."
        )

    def _start(self) -> None:
        for address, value in self._profile.wire_ins.items():
            _check(self._device.SetWireInValue(address, value))
        _check(self._device.UpdateWireIns())
        for address, bit in self._profile.triggers:
            _check(self._device.ActivateTriggerIn(address, bit))

    def _until_a_loss(self, watch: ShiftWatch) -> Iterator[np.ndarray]:
        """After a loss the pipe is out of step with the frames, and only a restart mends that."""
        pipe, stored = self._profile.pipe, self._profile.frames
        while True:
            buffer = bytearray(self._profile.read_bytes)
            size = self._device.ReadFromBlockPipeOut(pipe.address, pipe.block_bytes, buffer)
            if size == _NOT_OPEN:
                raise _lost(size)
            frames = np.frombuffer(buffer, stored.dtype).reshape(-1, *stored.stored_shape)
            if size != len(buffer):
                loss = "timeouts" if size == _TIMEOUT else "failed_reads"
            elif self._overrun_flag() or (
                stored.bits >= _LEAST_BITS_TO_WATCH and any(map(watch.is_shifted, frames))
            ):
                loss = "overruns"
            else:
                yield frames
                continue
            self._counts[loss] += 1
            return

    def _overrun_flag(self) -> bool:
        if self._profile.overrun_flag is None:
            return False
        address, bit = self._profile.overrun_flag
        _check(self._device.UpdateWireOuts())
        return bool(self._device.GetWireOutValue(address) >> bit & 1)

    def _in_order(self, frames: np.ndarray) -> np.ndarray:
        if (banks := self._profile.frames.column_banks) == 1:
            return frames
        # Stacking copies whole banks, which is several times faster than a transposed copy.
        return np.stack(np.split(frames, banks, axis=2), axis=3).reshape(frames.shape)

    def close(self) -> None:
        self._device.Close()


def import_front_panel() -> Any:
    try:
        module = importlib.import_module("ok")
    except (ImportError, OSError) as error:
        cause = str(error)
    else:
        if hasattr(module, "okCFrontPanel"):
            return module
        cause = "the `ok` that is installed is something else"
    raise UsageError(
        f"A SwissSPAD2 needs the `ok` module of Opal Kelly's FrontPanel SDK ({cause}). It is not "
        "on PyPI: get it from pins.opalkelly.com, and add its API/Python folder to PYTHONPATH."
    )


def _check(code: int | None) -> None:
    """Older releases of FrontPanel return nothing from some calls."""
    if code is not None and code < 0:
        raise _lost(code)


def _lost(code: int) -> StreamerError:
    return RunError(f"The SwissSPAD2 no longer answers (FrontPanel error {code}). Check the cable.")
