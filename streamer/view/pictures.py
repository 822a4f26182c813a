"""A fitting picture of each type of message."""

from collections import deque
from dataclasses import dataclass, field
from functools import singledispatchmethod
from typing import Any

import cv2
import numpy as np

from streamer.core.message import Message
from streamer.events.frames import Frame, Synced
from streamer.events.image_messages import EventImage, EventSurface
from streamer.events.interpolation.node import VideoFrame
from streamer.events.messages import Events, Triggers, Voxels
from streamer.photon.messages import Edges, Flow, PhotonFrames
from streamer.photon.video.node import PhotonImage
from streamer.tof.itof.messages import RangeTruth, Taps
from streamer.tof.messages import DepthImage, DepthTruth, Mesh, Points, Pose
from streamer.view import drawings
from streamer.view.colours import BRIGHTER, DARKER, Range, coloured, levels, on_wheel

_DISPLAY_GAMMA = 1 / 2.2
_MOST_EVENTS = 300_000
"""The newest of a message, as more would only fill the picture."""
_TRAIL = 3000


@dataclass(frozen=True)
class Picture:
    image: np.ndarray
    """uint8, grey (H, W) or BGR (H, W, 3)."""
    scale: dict[str, Any] | None = None
    """`colours`, a palette's name or "wheel", with the `low` and `high` of its ends, and `unit`."""
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays whose first two axes are the picture's."""


def _scale(colours: str, low: float, high: float, unit: str = "") -> dict[str, Any]:
    return {"colours": colours, "low": low, "high": high, "unit": unit}


def _images(message: Message, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    return {name: each for name, each in message.arrays().items() if each.shape[:2] == shape[:2]}


class Painter:
    """For one topic, whose range of values it follows."""

    def __init__(self) -> None:
        self._range, self._brightest = Range(), 0
        self._trail: deque[np.ndarray] = deque(maxlen=_TRAIL)

    @singledispatchmethod
    def paint(self, message: Message) -> Picture | None:
        """None if it holds no picture. Of an unknown type, its first image is shown."""
        for array in message.arrays().values():
            if array.ndim == 2 and min(array.shape) > 4 and array.dtype.kind != "c":
                return self._grey(array, _images(message, array.shape))
            if array.ndim == 3 and array.shape[2] == 3 and array.size:
                return Picture(self._photograph(array), None, _images(message, array.shape))
        return None

    def _grey(self, image: np.ndarray, values: dict[str, np.ndarray]) -> Picture:
        low, high = self._range(image)
        low = min(low, 0.0)
        return Picture(levels(image, low, high), _scale("grey", low, high), values)

    def _metres(self, depth: np.ndarray, values: dict[str, np.ndarray]) -> Picture:
        ends = self._range(depth)
        return Picture(coloured(depth, *ends, "turbo"), _scale("turbo", *ends, "m"), values)

    def _signed(self, image: np.ndarray, reach: float, values: dict[str, np.ndarray]) -> Picture:
        picture = coloured(image, -reach, reach, "signed")
        return Picture(picture, _scale("signed", -reach, reach), values)

    def _photograph(self, image: np.ndarray, bayer: str | None = None) -> np.ndarray:
        if bayer:
            from streamer.events.alignment.warps import demosaiced

            image = demosaiced(image, bayer)
        if image.dtype != np.uint8:
            # White is 1, or the top of as many bits as have been seen, and so stays put.
            self._brightest = max(self._brightest, int(np.nan_to_num(image, posinf=0).max()))
            image = levels(image, 0, max(1, 2 ** self._brightest.bit_length() - 1))
        if image.ndim == 3 and image.shape[2] >= 3:
            return cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        return np.atleast_3d(image)[..., 0]

    @paint.register
    def _(self, message: DepthImage | DepthTruth) -> Picture:
        depth = message.depth
        return self._metres(depth, {"depth": depth} | _images(message, depth.shape))

    @paint.register
    def _(self, message: RangeTruth) -> Picture:
        return self._metres(message.range, message.arrays())

    @paint.register
    def _(self, message: Points) -> Picture:
        if message.rgb is not None:
            return Picture(self._photograph(message.rgb), None, message.arrays())
        z = message.xyz[..., 2]  # In a parent frame, that is the height.
        return self._metres(z, message.arrays())

    @paint.register
    def _(self, message: Pose) -> Picture:
        self._trail.append(message.pose[:3, 3])
        return Picture(drawings.path_from_above(np.array(self._trail), message))

    @paint.register
    def _(self, message: Mesh) -> Picture:
        return Picture(drawings.shaded(message))

    @paint.register
    def _(self, message: Taps) -> Picture:
        taps = np.moveaxis(message.taps, 0, -1)
        change = taps[..., 0] - taps.mean(axis=-1, dtype=np.float32)
        return self._signed(change, self._range(np.abs(change))[1], {"taps": taps})

    @paint.register
    def _(self, message: PhotonFrames) -> Picture | None:
        from streamer.photon.block_sums import sum_frames

        total = sum_frames(message.frames, message.layout, message.planes_per_frame)
        return self._grey(total, {"photons": total})

    @paint.register
    def _(self, message: PhotonImage) -> Picture:
        _, high = self._range(message.image)
        return Picture(levels(message.image, 0, high, _DISPLAY_GAMMA), None, message.arrays())

    @paint.register
    def _(self, message: Edges) -> Picture:
        strength = message.strength * np.float32(0.5 / self._range(message.strength)[1])
        picture = on_wheel(2 * message.normal, np.where(message.mask, np.float32(1), strength))
        return Picture(picture, None, message.arrays())

    @paint.register
    def _(self, message: Flow) -> Picture:
        speed, angle = cv2.cartToPolar(message.flow[..., 0], message.flow[..., 1])
        _, high = self._range(speed)
        scale = _scale("wheel", 0, high, message.units)
        return Picture(on_wheel(angle, speed / high), scale, message.arrays())

    @paint.register
    def _(self, message: Frame | VideoFrame) -> Picture:
        image = self._photograph(message.image, getattr(message, "bayer", None))
        return Picture(image, None, {"image": message.image})

    @paint.register
    def _(self, message: Events) -> Picture:
        blank = np.full((message.height, message.width, 3), 24, np.uint8)
        return Picture(_with_events(blank, message))

    @paint.register
    def _(self, message: Synced) -> Picture:
        """Frames that are not aligned are stretched to the events' size."""
        frame = self._photograph(message.image, message.bayer)
        frame = cv2.resize(frame, size := (message.width, message.height))
        frame = frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)
        return Picture(_with_events(frame, message), None, _images(message, size[::-1]))

    @paint.register
    def _(self, message: Triggers) -> Picture:
        return Picture(drawings.pulses(message))

    @paint.register
    def _(self, message: Voxels) -> Picture:
        values = {"voxels": np.moveaxis(message.voxels, 0, -1)}
        return self._signed(message.voxels.sum(axis=0), 3, values)

    @paint.register
    def _(self, message: EventImage | EventSurface) -> Picture:
        ((name, (darker, brighter)),) = message.arrays().items()
        values = {name: np.dstack([darker, brighter])}
        reach = 3 if isinstance(message, EventImage) else 1
        return self._signed(brighter.astype(np.float32) - darker, reach, values)


def _with_events(picture: np.ndarray, events: Events | Synced) -> np.ndarray:
    x, y, p = (each[-_MOST_EVENTS:] for each in (events.x, events.y, events.p))
    inside = (x < events.width) & (y < events.height)
    picture[y[inside], x[inside]] = np.array([DARKER, BRIGHTER], np.uint8)[np.minimum(p[inside], 1)]
    return picture
