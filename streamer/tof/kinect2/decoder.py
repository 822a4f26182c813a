"""Kinect v2 packets to depth, on plain arrays."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given
from streamer.compute.lanes import LANES
from streamer.compute.processors import (
    Array,
    processor_for,
    to_host,
)
from streamer.core.devices import DEFAULT_DEVICE, DeviceChoice, choose_device
from streamer.core.parameters import parameters_of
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
_SETTINGS = tuple(parameters_of(KinectSettings))
_SHAPE = (HEIGHT, WIDTH)


class DepthImages(NamedTuple):
    """float32 (424, 512) each, as in a `Depth` message."""

    depth: Array
    confidence: Array
    ir: Array


class KinectDecoder:
    """Decodes the packets of one device, one at a time.

    `p0` is the device's P0 response, and `ir` its factory intrinsics. The arguments after `device`
    are the parameters of the `kinect2.depth` node, and can be changed later through `settings`.
    """

    def __init__(
        self,
        p0: np.ndarray | bytes,
        ir: dict[str, float],
        *,
        device: DeviceChoice = DEFAULT_DEVICE,
        **settings: Any,
    ) -> None:
        self._processor = processor = processor_for(choose_device(device))
        self.settings = KinectSettings(**settings)
        self._ir: dict[str, float] = {}
        self._p0 = np.empty(0)
        self._values = processor.given(sensor.sample_values(), np.float32)
        self._rotation = processor.zeros((HEIGHT, 3, 2, WIDTH))
        self._table = processor.zeros((2, HEIGHT, WIDTH))
        self._phasors = processor.zeros((HEIGHT, 3, 3, WIDTH + 2 * LANES))
        self._turns, self._amplitude = processor.zeros((2, 3, HEIGHT, WIDTH))
        self._variance, self._fused = processor.zeros((2, HEIGHT, WIDTH))
        self._smooth = processor.zeros((HEIGHT, WIDTH), np.uint8)
        self._unfiltered = processor.zeros((HEIGHT, 2, WIDTH + 2 * LANES))
        hypotheses = Hypotheses(sensor.FREQUENCIES_HZ, _RESIDUAL_WEIGHTS)
        # One each, as another radius replaces the memory that a GPU's recording works on.
        self._kde = {
            method: KdeUnwrapper(hypotheses, self.settings, processor)
            for method in ("kde", "pooled")
        }
        self._pooling = Pooling()
        self._pool = BufferPool()
        self._replayed_images = processor.replayed(self._images)
        self.calibrate(p0, ir)

    def calibrate(self, p0: np.ndarray | bytes, ir: dict[str, float]) -> None:
        """Use another calibration. This costs next to nothing if it is the same one."""
        p0 = _as_array(p0)
        if p0 is self._p0 and ir == self._ir:
            return
        KinectCalibration(p0, ir).validate()
        if ir != self._ir:
            self.intrinsics = tables.upright_intrinsics(ir)
            table = depth_table(pixel_rays(self.intrinsics, HEIGHT, WIDTH))
            self._table[:] = self._processor.given(table, np.float32)
        if not np.array_equal(p0, self._p0):
            rotation = rotations(tables.phase_offsets_rad(p0))
            self._rotation[:] = self._processor.given(rotation, np.float32)
        self._p0, self._ir = p0 if not p0.flags.writeable else p0.copy(), dict(ir)

    def decode(self, packet: np.ndarray | bytes, keep_on_gpu: bool = False) -> DepthImages:
        """The images are numpy's, unless a GPU made them and `keep_on_gpu` is set."""
        packet = _as_array(packet)
        check_packet(packet)
        words = given(np.ascontiguousarray(packet).reshape(-1).view("<u4"), np.uint32)
        words = words.reshape(sensor.SUB_IMAGES, HEIGHT, -1)[:9]
        # Pooling is the CPU's work on either device, so a GPU cannot replay that method.
        make = self._images if self.settings.method == "pooled" else self._replayed_images
        images = make(words, tuple(getattr(self.settings, name) for name in _SETTINGS))
        return DepthImages(*(self._processor.kept if keep_on_gpu else to_host)(images))

    def _images(self, words: Array, _: tuple[Any, ...]) -> Array:
        """The second argument is the settings, so that a GPU records this anew if they change."""
        processor, method = self._processor, self.settings.method
        stack = processor.empty((3, *_SHAPE), pool=self._pool)
        images = DepthImages(*stack)
        inputs = (processor.given(words, np.uint32), self._values, self._rotation)

        def filter_band(start: int, stop: int) -> None:
            def launch(kernel: Any, *arguments: Any) -> None:
                processor.launch(kernel, _SHAPE, *arguments, start, stop)

            polar = (self._turns, self._amplitude)
            launch(
                filter_phasors, self._phasors, self.settings.bilateral_filter, *polar, self._smooth
            )
            if method == "kde":
                launch(phase_variance, self._amplitude, images.ir, self._variance)
            else:
                launch(unwrap_standard, *polar, self._table, self._unfiltered)

        processor.in_bands(partial(demodulate, *inputs, self._phasors, images.ir), HEIGHT)
        if method == "pooled":
            self._pool_on_the_host(images.ir)
        else:
            processor.in_bands(filter_band, HEIGHT)
        (self._finish_standard if method == "standard" else self._finish_kde)(images)
        return stack

    def _pool_on_the_host(self, ir: Array) -> None:
        processor = self._processor
        phasors, ir, turns, variance = processor.get(
            [self._phasors, ir, self._turns, self._variance]
        )
        self._pooling(phasors, ir, turns, variance)
        if processor.is_gpu:
            self._turns[:], self._variance[:] = processor.put(turns), processor.put(variance)

    def _finish_kde(self, images: DepthImages) -> None:
        settings = self.settings
        kde = self._kde[settings.method]
        kde.settings = after_pooling(settings) if settings.method == "pooled" else settings
        max_fused = settings.max_m / sensor.METRES_PER_FUSED_TURN
        kde.unwrap(self._turns, self._variance, self._fused, images.confidence, max_fused)
        limits = (float(settings.min_m), float(settings.max_m), float(settings.min_confidence))
        inputs = (self._fused, self._variance, self._table, limits)
        outputs = (images.confidence, images.depth)
        self._processor.launch(confident_depth, _SHAPE, *inputs, *outputs, 0, HEIGHT)

    def _finish_standard(self, images: DepthImages) -> None:
        settings = self.settings
        limits_m = (float(settings.min_m), float(settings.max_m))
        inputs = (self._unfiltered, self._smooth, settings.edge_filter, limits_m)
        self._processor.over_rows(filter_edges, _SHAPE, *inputs, images.depth, images.confidence)


def _as_array(data: np.ndarray | bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
