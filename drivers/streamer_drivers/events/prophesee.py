"""Prophesee cameras, through neuromorphic-drivers, whose raw bytes go to our decoder."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamer.core.errors import RunError, UsageError, unknown
from streamer.core.extras import import_extra
from streamer.core.input import Driver, Input
from streamer.events.messages import EventWords
from streamer_drivers.camera_support import PATIENCE_S, serial_in

_MODULES = {"evk4": "prophesee_evk4", "evk3-hd": "prophesee_evk3_hd"}


class Prophesee(Driver):
    reads = "a Prophesee camera at prophesee://[SERIAL]"
    live = True
    encoding = "EVT3"

    model: Annotated[Literal["evk4", "evk3-hd"], Field(description="The camera's.")] = "evk4"
    biases: Annotated[
        dict[str, int] | None, Field(description="By name, such as {diff_on=20, diff_off=20}.")
    ] = None
    trigger_input: Annotated[bool, Field(description="Record the EVK4's trigger input.")] = True

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location.startswith("prophesee://")

    def open(self, location: str, node: Input) -> None:
        self._package = import_extra("neuromorphic_drivers", "prophesee")
        self._location, self._node = location, node
        kind = getattr(self._package, _MODULES[self.model])
        known = [field.name for field in dataclasses.fields(kind.Biases)]
        for name in (self.biases or {}).keys() - known:
            raise unknown("bias", name, known, f" on the {self.model}")
        self._configuration = kind.Configuration(biases=kind.Biases(**self.biases or {}))
        if self.model == "evk4":
            self._configuration.enable_external_trigger = self.trigger_input
        try:
            self._configuration.serialize()
        except (OverflowError, ValueError):
            raise UsageError(f"The biases {self.biases} are out of the camera's range.") from None
        self._size = (kind.Properties().width, kind.Properties().height)

    def read(self) -> Iterator[EventWords | None]:
        # The package starts the stream as it opens the camera, so that waits until now.
        with self._opened() as device:
            try:
                yield from self._words(device)
            except RuntimeError as error:
                raise RunError(f"{self._location} stopped: {error}. Check its cable.") from None

    def _opened(self) -> Any:
        try:
            return self._package.open(
                configuration=self._configuration,
                iterator_timeout=PATIENCE_S,
                raw=True,
                serial=serial_in(self._location),
            )
        except RuntimeError as error:
            raise UsageError(
                f"Cannot open {self._location} as an {self.model}: {error}. Check that it is on a "
                "USB 3 port and not in use. On Linux, run neuromorphic-drivers-install-udev-rules "
                "once."
            ) from None

    def _words(self, device: Any) -> Iterator[EventWords | None]:
        lost = False
        for status, packet in device:
            data = np.frombuffer(packet or b"", np.uint8)
            resumptions = (status.ring and status.ring.overflow_indices) or []
            for index, (start, stop) in enumerate(itertools.pairwise([0, *resumptions, len(data)])):
                if index:
                    lost = True
                    self._node.counts["overflows"] += 1
                if start < stop:
                    yield EventWords(data[start:stop], self.encoding, *self._size, gap=lost)
                    lost = False
            yield None
