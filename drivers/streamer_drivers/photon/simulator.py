"""A simulated single-photon camera."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from streamer.compute.buffers import BufferPool
from streamer.core.errors import UsageError
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.photon.input import PhotonInput
from streamer.photon.layouts import PACKED, UNPACKED
from streamer.photon.messages import PhotonFrames, PhotonTruth

if TYPE_CHECKING:
    from streamer_drivers.photon.scenes import Layers, Video

PLANE_RATE_HZ = 96_800
"""A SwissSPAD2's fastest."""
_CHUNK_BYTES = 4 * 2**20
_CHUNK_S = 0.005
_STEP_PIXELS = 0.7
"""The scene is drawn again whenever it may have moved this far."""
_HOT_FLUX = (0.05, 2.0)


class PhotonSimulator(Driver):
    reads = "sim, a simulated single-photon camera"

    scene: Annotated[
        Literal["shapes", "translate", "rotate", "deform", "occlude", "flat"],
        Field(
            description="shapes, flat, or a texture that can translate, rotate, deform or occlude."
        ),
    ] = "occlude"
    picture: Annotated[
        Path | None, Field(description="An image to use as the texture, or a video to play.")
    ] = None
    video_hz: Annotated[float, Field(gt=0, description="A video's frames a second.")] = 1000.0
    width: Annotated[int, Field(ge=8, le=4096, multiple_of=8, description="In pixels.")] = 512
    height: Annotated[int, Field(ge=4, le=4096, multiple_of=4, description="In pixels.")] = 256
    pixels_per_s: Annotated[float, Field(ge=0, description="The fastest motion.")] = 300.0
    flux: Annotated[float, Field(ge=0, description="Mean photons per pixel per plane.")] = 0.01
    dark_flux: Annotated[float, Field(ge=0, description="Dark counts, likewise.")] = 1e-4
    hot_pixels: Annotated[float, Field(ge=0, le=1, description="The share that are hot.")] = 0.0
    bits: Annotated[int, Field(ge=1, le=9, description="A frame sums 2^bits - 1 planes.")] = 1
    truth_hz: Annotated[float, Field(gt=0, description="How often the truth is given.")] = 30.0
    seed: Annotated[int, Field(ge=0, description="Chooses the scene and the photons.")] = 0

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location == SIMULATOR

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, PhotonInput)
        self._node = node
        self._planes = 2**self.bits - 1
        self.rate_hz = node.rate_hz or PLANE_RATE_HZ / self._planes
        next(self.read())  # Compiles the kernels, and checks the picture.

    def build_scene(self) -> "Layers | Video":
        from streamer_drivers.photon.scenes import Video, read_picture
        from streamer_drivers.photon.staging import stage

        shape = (self.height, self.width)
        if self.picture and not (self.picture.is_file() and self.picture.stat().st_size):
            raise UsageError(f"The picture {self.picture} does not exist, or is empty.")
        texture = read_picture(self.picture) if self.picture else None
        if self.picture and texture is None:
            return Video(self.picture, shape, self.video_hz)
        return stage(self.scene, shape, self.pixels_per_s, self.seed, texture)

    def read(self) -> Iterator[PhotonFrames | PhotonTruth]:
        from streamer.photon.block_sums import sum_frames
        from streamer_drivers.photon.sensor_model import BinaryPixels

        scene, pool = self.build_scene(), BufferPool(spare=8)
        pixels = BinaryPixels(self._dark_fluxes(), self.seed)
        scale = self.flux / max(float(scene.brightness(0.0).mean()), 1e-9)
        frame_bytes = self._planes * self.height * self.width // 8
        longest = max(1, min(_CHUNK_BYTES // frame_bytes, int(_CHUNK_S * self.rate_hz)))
        step = max(1, int(min(longest, self.rate_hz * _STEP_PIXELS / max(self.pixels_per_s, 1e-9))))
        length = longest // step * step
        truths = 0
        for index in itertools.count(0, length):
            planes = pool.empty((length, self._planes, self.height, self.width // 8), np.uint8)
            due = []
            for first in range(0, length, step):
                pixels.look_at(
                    scene.brightness((index + first + (step - 1) / 2) / self.rate_hz), scale
                )
                pixels.expose(planes[first : first + step].reshape(-1, *planes.shape[2:]))
                while "truth" not in self._node.unused_outputs and (
                    (t_s := truths / self.truth_hz) < (index + first + step) / self.rate_hz
                ):
                    flux = scale * scene.brightness(t_s)
                    due.append(PhotonTruth(flux, *scene.truth(t_s), t_ns=round(1e9 * t_s)))
                    truths += 1
            if self.bits == 1:
                yield PhotonFrames.at(index, planes[:, 0], PACKED, self.rate_hz)
            else:
                frames = np.stack([sum_frames(each) for each in planes])
                yield PhotonFrames.at(index, frames, UNPACKED, self.rate_hz, self._planes)
            yield from due

    def _dark_fluxes(self) -> np.ndarray:
        random = np.random.default_rng([self.seed, 1])
        shape = (self.height, self.width)
        hot = np.exp(random.uniform(math.log(_HOT_FLUX[0]), math.log(_HOT_FLUX[1]), shape))
        return np.where(random.random(shape) < self.hot_pixels, hot, self.dark_flux)
