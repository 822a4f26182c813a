"""The nodes that process taps."""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamer.core.node import Node
from streamer.core.parameters import parameters_of
from streamer.core.window import Window
from streamer.tof.itof.messages import ItofDepth, Taps
from streamer.tof.itof.settings import ItofSettings
from streamer.tof.lens import whole_intrinsics


class DecodeTaps(ItofSettings, Node):
    """Demodulates, denoises, calibrates and unwraps taps into depth."""

    camera_lens: Annotated[
        bool, Field(description="With no other intrinsics, take any that the camera gives.")
    ] = False

    def open(self) -> None:
        from streamer.tof.itof.decoder import ItofDecoder

        settings = {name: getattr(self, name) for name in parameters_of(ItofSettings)}
        self._decoder = ItofDecoder(self.device, **settings)
        self._decoder.settings = self
        for frequencies in ([20e6], [20e6, 30e6]):  # What cameras give, to compile for.
            ItofDecoder().decode(np.zeros((4 * len(frequencies), 4, 4), np.int16), frequencies)

    def process(self, cycle: Taps) -> ItofDepth:
        if self.camera_lens and self._decoder.intrinsics is None and cycle.intrinsics:
            self._decoder.intrinsics = whole_intrinsics(cycle.intrinsics)
        images = self._decoder.decode_cycle(cycle)
        frequencies = list(dict.fromkeys(cycle.frequency_hz))
        return ItofDepth(
            *images, frequencies, self._decoder.intrinsics, cycle.frame_id, mount=cycle.mount
        )


class Average(Node):
    """The mean of the last cycles, for a still scene."""

    window: Annotated[int, Field(ge=1, le=256, description="How many cycles to average.")] = 8
    stride: Annotated[int, Field(ge=1, description="Cycles from one mean to the next.")] = 1

    def open(self) -> None:
        from streamer.tof.itof.averaging import mean_taps

        mean_taps(np.zeros((1, 1, 1, 1), np.int16))

    def process(self, cycles: Window[Taps]) -> Taps:
        from streamer.tof.itof.averaging import NO_SATURATION, mean_taps

        mean = mean_taps(cycles.taps, cycles.saturation)
        described = (cycles.frequency_hz, cycles.tap_degrees, NO_SATURATION, cycles.temperature_c)
        return Taps(mean, *described, cycles.frame_id, cycles.intrinsics, cycles.mount)
