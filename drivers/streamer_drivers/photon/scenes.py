"""What the simulated single-photon camera looks at. Brightness is relative, and time in seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from streamer.core.errors import UsageError
from streamer.core.images import decoded_image

Shape = tuple[int, int]


@dataclass(frozen=True)
class Motion:
    """A sway to and fro and a steady turn, and for a background a ripple."""

    centre: tuple[float, float]
    sway: tuple[float, float] = (0, 0)
    """The amplitude along x and y, in pixels."""
    rate_rad_s: float = 0.0
    turn_rad_s: float = 0.0
    ripple: np.ndarray | None = None
    """float32 (H, W, 2): the displacement at the height of the sway."""

    def position(self, t_s: float) -> np.ndarray:
        return self.centre + np.array(self.sway) * np.sin(self.rate_rad_s * t_s)

    def to_texture(self, t_s: float, texture: np.ndarray) -> np.ndarray:
        """(2, 3), from a pixel of the image to one of the texture."""
        cos, sin = np.cos(self.turn_rad_s * t_s), np.sin(self.turn_rad_s * t_s)
        turn = np.array([[cos, sin], [-sin, cos]])
        middle = (np.array(texture.shape[1::-1]) - 1) / 2
        return np.column_stack([turn, middle - turn @ self.position(t_s)])

    def texture_points(self, t_s: float, texture: np.ndarray, shape: Shape) -> np.ndarray:
        """(H, W, 2), the same for every pixel, with the ripple."""
        matrix = self.to_texture(t_s, texture)
        y, x = np.ogrid[: shape[0], : shape[1]]
        points = np.stack([row[0] * x + row[1] * y + row[2] for row in matrix], axis=-1)
        if self.ripple is not None:
            points += self.ripple * np.sin(self.rate_rad_s * t_s)
        return points


@dataclass(frozen=True)
class Layer:
    texture: np.ndarray
    motion: Motion
    cover: np.ndarray | None = None
    """From 0 to 1, for an object. It lies within the circle that fits in its texture."""

    def flow(self, t_s: float, shape: Shape) -> np.ndarray:
        """The velocity at which each pixel keeps its place on the texture."""
        step_s = 1e-5
        before, after = (
            self.motion.texture_points(t_s + step, self.texture, shape)
            for step in (-step_s, step_s)
        )
        u, v = np.moveaxis((before - after) / (2 * step_s), -1, 0)
        (b, a), (d, c) = (np.gradient(part) for part in np.moveaxis(before + after, -1, 0) / 2)
        return np.stack([d * u - b * v, a * v - c * u], axis=-1) / (a * d - b * c)[..., None]


class Layers:
    """A background, which is mirrored to fill the view, and objects in front of it."""

    def __init__(self, shape: Shape, layers: Sequence[Layer]) -> None:
        self.shape = shape
        self.layers = list(layers)
        self._background, *self._objects = layers

    def brightness(self, t_s: float) -> np.ndarray:
        texture, motion = self._background.texture, self._background.motion
        if motion.ripple is None:
            image = _warped(texture, motion.to_texture(t_s, texture), self.shape)
        else:
            points = motion.texture_points(t_s, texture, self.shape).astype(np.float32)
            image = cv2.remap(texture, points, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        for layer in self._objects:
            if placed := self._placed(layer, t_s):
                area, matrix, cover = placed
                image[area] += cover * (_warped(layer.texture, matrix, cover.shape) - image[area])
        return image

    def truth(self, t_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The flow, and the pixels on the objects' outlines."""
        flow = self._background.flow(t_s, self.shape)
        owner = np.zeros(self.shape, np.uint8)
        for number, layer in enumerate(self._objects, 1):
            if placed := self._placed(layer, t_s):
                owner[placed[0]][placed[2] > 0.5] = number
                flow[owner == number] = layer.flow(t_s, self.shape)[owner == number]
        behind = cv2.erode(owner, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
        return flow.astype(np.float32), behind < owner

    def _placed(
        self, layer: Layer, t_s: float
    ) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray] | None:
        """The part of the image that an object may cover, the map from there, and its cover."""
        assert layer.cover is not None
        radius = len(layer.cover) / 2
        x, y = layer.motion.position(t_s)
        left, right = max(0, int(x - radius)), min(self.shape[1], int(x + radius) + 2)
        top, bottom = max(0, int(y - radius)), min(self.shape[0], int(y + radius) + 2)
        if left >= right or top >= bottom:
            return None
        matrix = layer.motion.to_texture(t_s, layer.texture)
        matrix[:, 2] += matrix[:, :2] @ (left, top)
        cover = _warped(layer.cover, matrix, (bottom - top, right - left), cv2.BORDER_CONSTANT)
        return (slice(top, bottom), slice(left, right)), matrix, cover


def _warped(
    texture: np.ndarray,
    matrix: np.ndarray,
    shape: tuple[int, ...],
    border: int = cv2.BORDER_REFLECT,
) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(texture, matrix, shape[::-1], flags=flags, borderMode=border)


class Video:
    """A video file, faded from frame to frame and looped. Its flow is not known."""

    def __init__(self, path: Path, shape: Shape, rate_hz: float) -> None:
        self.shape = shape
        self._path, self._rate_hz = path, rate_hz
        self._frames = self._forever()
        self._pair = (next(self._frames), next(self._frames))
        self._number = 0

    def _forever(self) -> Iterator[np.ndarray]:
        while True:
            capture = cv2.VideoCapture(str(self._path))
            try:
                count = 0
                while (frame := capture.read()[1]) is not None:
                    count += 1
                    yield _linear(cv2.resize(frame, self.shape[::-1], interpolation=cv2.INTER_AREA))
            finally:
                capture.release()
            if not count:
                raise UsageError(f"{self._path} is not a picture or a video that OpenCV can read.")

    def brightness(self, t_s: float) -> np.ndarray:
        """Time must not go back by a frame or more."""
        while self._number + 1 <= t_s * self._rate_hz:
            self._pair, self._number = (self._pair[1], next(self._frames)), self._number + 1
        share = max(0.0, t_s * self._rate_hz - self._number)
        return cv2.addWeighted(self._pair[0], 1 - share, self._pair[1], share, 0)

    def truth(self, t_s: float) -> tuple[np.ndarray, np.ndarray]:
        return np.full((*self.shape, 2), np.nan, np.float32), np.zeros(self.shape, bool)


def _linear(picture: np.ndarray) -> np.ndarray:
    """Grey float32 in proportion to the picture's values."""
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture
    return grey.astype(np.float32)


def read_picture(path: Path) -> np.ndarray | None:
    """None if the file is not a still picture."""
    picture = decoded_image(
        np.fromfile(path, np.uint8, 2**28), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_GRAYSCALE
    )
    return None if picture is None else _linear(picture)
