"""Kinect v2 packets to depth, on plain arrays."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.buffers import BufferPool, aligned_zeros
from streamer.compute.jit import given
from streamer.compute.lanes import LANES
from streamer.tof.hypotheses import Hypotheses
from streamer.tof.kde import KdeUnwrapper
from streamer.tof.kinect2 import sensor, tables
from streamer.tof.kinect2.bilateral import filter_phasors
from streamer.tof.kinect2.demodulation import demodulate, rotations
from streamer.tof.kinect2.geometry import confident_depth, depth_table
from streamer.tof.kinect2.messages import KinectCalibration, check_packet
from streamer.tof.kinect2.noise import phase_variance
from streamer.tof.kinect2.pooling import Pooling, after_pooling
from streamer.tof.kinect2.sensor import HEIGHT, WIDTH
from streamer.tof.kinect2.settings import KinectSettings
from streamer.tof.kinect2.standard import filter_edges, unwrap_standard
from streamer.tof.lens import pixel_rays

# libfreenect2 weighs the 80 and 120 MHz pair by 10, where the paper's rule gives 18.
_RESIDUAL_WEIGHTS = {(0, 2): 10.0}


class DepthImages(NamedTuple):
    """float32 (424, 512) each, as in a `Depth` message."""

    depth: np.ndarray
    confidence: np.ndarray
    ir: np.ndarray


class KinectDecoder:
    """Decodes the packets of one device, one at a time.

    `p0` is the device's P0 response, and `ir` its factory intrinsics. The other arguments are the
    parameters of the `kinect2.depth` node, and can be changed later through `settings`.
    """

    def __init__(self, p0: np.ndarray | bytes, ir: dict[str, float], **settings: Any) -> None:
        self.settings = KinectSettings(**settings)
        self._ir: dict[str, float] = {}
        self._p0 = np.empty(0)
        self._values = given(sensor.sample_values(), np.float32)
        self._rotation = aligned_zeros((HEIGHT, 3, 2, WIDTH))
        self._phasors = aligned_zeros((HEIGHT, 3, 3, WIDTH + 2 * LANES))
        self._turns, self._amplitude = aligned_zeros((2, 3, HEIGHT, WIDTH))
        self._variance, self._fused = aligned_zeros((2, HEIGHT, WIDTH))
        self._smooth = aligned_zeros((HEIGHT, WIDTH), np.uint8)
        self._unfiltered = aligned_zeros((HEIGHT, 2, WIDTH + 2 * LANES))
        self._kde = KdeUnwrapper(
            Hypotheses(sensor.FREQUENCIES_HZ, _RESIDUAL_WEIGHTS), self.settings
        )
        self._pooling = Pooling()
        self._pool = BufferPool()
        self.calibrate(p0, ir)

    def calibrate(self, p0: np.ndarray | bytes, ir: dict[str, float]) -> None:
        """Use another calibration. This costs next to nothing if it is the same one."""
        p0 = _as_array(p0)
        if p0 is self._p0 and ir == self._ir:
            return
        KinectCalibration(p0, ir).validate()
        if ir != self._ir:
            self.intrinsics = tables.upright_intrinsics(ir)
            self._table = depth_table(pixel_rays(self.intrinsics, HEIGHT, WIDTH))
        if not np.array_equal(p0, self._p0):
            self._rotation[:] = rotations(tables.phase_offsets_rad(p0))
        self._p0, self._ir = p0 if not p0.flags.writeable else p0.copy(), dict(ir)

    def decode(self, packet: np.ndarray | bytes) -> DepthImages:
        packet = _as_array(packet)
        check_packet(packet)
        words = given(np.ascontiguousarray(packet).reshape(-1).view("<u4"), np.uint32)
        words = words.reshape(sensor.SUB_IMAGES, HEIGHT, -1)
        images = DepthImages(*self._pool.empty((3, HEIGHT, WIDTH)))
        method = self.settings.method

        def demodulate_band(start: int, stop: int) -> None:
            samples = aligned_zeros((9, WIDTH))
            tables = (self._values, self._rotation)
            demodulate(words, *tables, samples, self._phasors, images.ir, start, stop)

        def filter_band(start: int, stop: int) -> None:
            polar = (self._turns, self._amplitude)
            enabled = self.settings.bilateral_filter
            filter_phasors(self._phasors, enabled, *polar, self._smooth, start, stop)
            if method == "kde":
                phase_variance(self._amplitude, images.ir, self._variance, start, stop)
            else:
                unwrap_standard(*polar, self._table, self._unfiltered, start, stop)

        in_bands(demodulate_band, HEIGHT)
        if method == "pooled":
            self._pooling(self._phasors, images.ir, self._turns, self._variance)
        else:
            in_bands(filter_band, HEIGHT)
        (self._finish_standard if method == "standard" else self._finish_kde)(images)
        return images

    def _finish_kde(self, images: DepthImages) -> None:
        settings = self.settings
        self._kde.settings = after_pooling(settings) if settings.method == "pooled" else settings
        max_fused = settings.max_m / sensor.METRES_PER_FUSED_TURN
        self._kde.unwrap(self._turns, self._variance, self._fused, images.confidence, max_fused)
        limits = (float(settings.min_m), float(settings.max_m), float(settings.min_confidence))
        confident_depth(
            self._fused, self._variance, self._table, limits, images.confidence, images.depth
        )

    def _finish_standard(self, images: DepthImages) -> None:
        settings = self.settings
        limits_m = (float(settings.min_m), float(settings.max_m))
        inputs = (self._unfiltered, self._smooth, settings.edge_filter, limits_m)
        in_bands(partial(filter_edges, *inputs, images.depth, images.confidence), HEIGHT)


def _as_array(data: np.ndarray | bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
