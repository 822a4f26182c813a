"""A driver of your own, as a package. This one makes up an iToF camera that sees a slope.

pip install ./own_driver
streamer run itof-depth ramp:// --set input.farthest_m=5 --view
"""

import itertools
import time

import numpy as np

import streamer
from streamer.tof import Taps

FREQUENCY_HZ, DEGREES = 20e6, [0.0, 90.0, 180.0, 270.0]


class RampCamera(streamer.Driver):
    reads = "a made-up camera at ramp://"
    live = True

    farthest_m: float = 4.0  # A parameter, which is set on the input node.

    @classmethod
    def accepts(cls, location):
        return location.startswith("ramp://")

    def open(self, location, node):
        """Connect to the camera here, and raise streamer.UsageError if it is not there."""
        range_m = np.tile(np.linspace(1, self.farthest_m, 320), (240, 1))
        phase = 4 * np.pi * FREQUENCY_HZ * range_m / 299_792_458
        self._taps = (500 * np.cos(phase - np.radians(DEGREES)[:, None, None])).astype(np.int16)

    def read(self):
        for index in itertools.count():
            time.sleep(1 / 30)  # A real one waits for its camera, and yields None now and then.
            yield Taps(self._taps, [FREQUENCY_HZ] * 4, DEGREES, t_ns=round(index * 1e9 / 30))
