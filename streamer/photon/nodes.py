"""The nodes that filter a window of blocks."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, cast

import numpy as np
from pydantic import Field

from streamer.compute.processors import (
    processor_for,
)
from streamer.core.node import Node
from streamer.core.window import Window
from streamer.photon.messages import Counts, Edges, Flow
from streamer.photon.settings import EdgeSettings, FlowSettings

if TYPE_CHECKING:
    from streamer.photon.edges import EdgeImages

WindowLength = Annotated[int, Field(ge=2, le=1024, description="Blocks in the window.")]
Stride = Annotated[int, Field(ge=1, description="Blocks from one output to the next.")]


def warm_up_windows() -> list[np.ndarray]:
    """A window of each type that counts usually have, with a hot pixel, to compile kernels on."""
    window = np.zeros((8, 32, 32), np.uint8)
    window[:, 9, 9] = 200
    return [window, window.astype(np.uint16)]


class FindEdges(EdgeSettings, Node):
    """Edges by temporal phase congruency, half a window after the instant that they describe."""

    takes_gpu_arrays = True

    window: WindowLength = 96
    stride: Stride = 32

    def open(self) -> None:
        from streamer.photon.edges import EdgeDetector

        self._processor = processor_for(self.device)
        for sample in warm_up_windows():
            detection = EdgeDetector(device=self.device).prepare(self._processor.put(sample), 255)
            _edges(detection.finish, 1.0, "")
        self._detector = EdgeDetector(device=self.device)
        self._detector.settings = self
        # Each call to CUDA hands the GIL to another thread, which costs more than the call does.
        self.inline = self._processor.is_gpu

    def process(self, blocks: Window[Counts]) -> Edges:
        detection = self._detector.prepare(self._processor.put(blocks.counts), blocks.block)
        arguments = (detection.finish, blocks.rate_hz, blocks.frame_id)
        if self.inline and not detection.quick:  # Building and compiling must not hold up the loop.
            return cast(Edges, asyncio.to_thread(_edges, *arguments))
        return _edges(*arguments)


def _edges(find: Callable[[], "EdgeImages"], rate_hz: float, frame_id: str) -> Edges:
    found = find()
    np.multiply(found.normal_velocity, rate_hz, out=found.normal_velocity)
    return Edges(*found, frame_id=frame_id)


class FindFlow(FlowSettings, Node):
    """Dense flow from phase, half a window after the instant that it describes."""

    takes_gpu_arrays = True

    window: WindowLength = 32
    stride: Stride = 32

    def open(self) -> None:
        from streamer.photon.flow import FlowEstimator

        for sample in warm_up_windows():
            FlowEstimator(device=self.device, method=self.method).estimate(sample, 255)
        self._estimator = FlowEstimator(device=self.device)
        self._estimator.settings = self

    def process(self, blocks: Window[Counts]) -> Flow:
        flow, reliability = self._estimator.estimate(blocks.counts, blocks.block)
        return Flow(flow * np.float32(blocks.rate_hz), reliability, blocks.frame_id)
