"""What the simulated rig looks at, as either of its cameras sees it."""

from collections.abc import Callable
from typing import Protocol

import cv2
import numpy as np

from streamer.events.alignment.lens import Size, for_each_pixel, transformed
from streamer_drivers.events.rig_geometry import rotation_of
from streamer_drivers.events.rig_painters import (
    BOARD_SQUARES,
    TEXTURE_SIDE,
    paint_board,
    paint_discs,
    paint_texture,
)
from streamer_drivers.events.rig_setup import Rig

SQUARE_M = 0.04
_DISCS = 6
_WALL_CONTRAST = 0.35
_PIXELS_PER_TEXEL = 2.0


class View(Protocol):
    size: Size
    step_us: int
    """How long brightness may be taken to change linearly."""

    def render(self, t_s: float, levels: np.ndarray) -> None:
        """Write log brightness, between -1 and 1, into float32 (H, W)."""


class MovingDiscs:
    """Discs on looping paths before a pattern that sways, all on one wall.

    They are laid out in the event camera's pixels, which makes its thousand pictures a second
    cheap. The frame camera looks up where on the wall each of its own pixels falls.
    """

    step_us = 1024

    def __init__(self, rig: Rig, of_frames: bool) -> None:
        random = np.random.default_rng(rig.seed)
        self.size = (rig.frame_width, rig.frame_height) if of_frames else (rig.width, rig.height)
        self._extent = extent = np.array([rig.width, rig.height])
        self._pixels_per_s = rig.pixels_per_s
        self._radii = random.uniform(0.05, 0.14, _DISCS) * extent.min()
        self._levels = random.uniform(0.5, 0.9, _DISCS) * (-1) ** np.arange(_DISCS)
        self._rates = random.uniform(0.4, 1.0, (_DISCS, 2)) * rig.pixels_per_s / (0.4 * extent)
        self._phases = random.uniform(0, 2 * np.pi, (_DISCS, 2))
        self._corner, self._places = np.zeros(2), None
        if of_frames:
            places = _in_event_pixels(rig)
            self._corner = np.floor(places.min((0, 1)))
            self._places = [places[..., axis] - self._corner[axis] for axis in (0, 1)]
            self._wall = np.empty([int(each.max()) + 2 for each in self._places[::-1]], np.float32)

    def render(self, t_s: float, levels: np.ndarray) -> None:
        if self._places is None:
            self._paint(t_s, levels)
        else:
            self._paint(t_s, self._wall)
            cv2.remap(self._wall, self._places[0], self._places[1], cv2.INTER_LINEAR, levels)

    def _paint(self, t_s: float, wall: np.ndarray) -> None:
        (left, top), (height, width) = self._corner, wall.shape
        centres = self._extent * (0.5 + 0.4 * np.sin(self._rates * t_s + self._phases))
        sway = 0.1 * self._pixels_per_s * np.sin(t_s)
        across = _WALL_CONTRAST * np.tanh(6 * np.sin((np.arange(width) + left + sway) / 25))
        down = np.tanh(6 * np.sin((np.arange(height) + top) / 25))
        discs = np.column_stack([centres - self._corner, self._radii, self._levels])
        paint_discs(across.astype("f4"), down.astype("f4"), discs.astype("f4"), wall)


def _in_event_pixels(rig: Rig) -> np.ndarray:
    truth = rig.true_calibration()
    stereo = truth.stereo
    assert stereo
    back = np.linalg.inv(stereo.through_plane(rig.distance_m))
    places = for_each_pixel(
        truth.frame_size,
        lambda each: stereo.events.pixels(transformed(back, stereo.frames.rays(each))),
    )
    return np.clip(places, -max(truth.event_size), 2 * max(truth.event_size))


class _Flat:
    """A view of a pattern on a plane that moves."""

    def __init__(self, rig: Rig, of_frames: bool) -> None:
        truth = rig.true_calibration()
        stereo = truth.stereo
        assert stereo
        lens = stereo.frames if of_frames else stereo.events
        self.size = truth.frame_size if of_frames else truth.event_size
        self._rays = np.moveaxis(for_each_pixel(self.size, lens.rays), 2, 0).copy()
        self._focal = float(lens.matrix[0, 0])
        self._event_focal = float(stereo.events.matrix[0, 0])
        self._pose = np.eye(3, 4)
        if of_frames:
            self._pose = np.column_stack([stereo.rotation, stereo.translation_m])
        self._random = np.random.default_rng([rig.seed, 6])

    def _to_pattern(self, rotation: np.ndarray, origin_m: np.ndarray, unit_m: float) -> np.ndarray:
        """The homography from rays to a pattern with this pose before the event camera."""
        axes = np.vstack([np.column_stack([unit_m * rotation[:, :2], origin_m]), [0, 0, 1]])
        return np.linalg.inv(self._pose @ axes).astype(np.float32)


class TexturedPlane(_Flat):
    """Blotches of several sizes, which circle within a wall that faces the event camera."""

    step_us = 4096

    def __init__(self, rig: Rig, of_frames: bool) -> None:
        super().__init__(rig, of_frames)
        noise = np.fft.rfft2(self._random.normal(size=(TEXTURE_SIDE, TEXTURE_SIDE)))
        cycles = np.hypot(np.fft.fftfreq(TEXTURE_SIDE)[:, None], np.fft.rfftfreq(TEXTURE_SIDE))
        texture = np.fft.irfft2(noise * np.exp(-((cycles / 0.12) ** 2)) / (cycles + 0.03))
        self._texture = (0.9 * np.tanh(0.7 * texture / texture.std())).astype(np.float32).ravel()
        self._distance_m = rig.distance_m
        self._radius_pixels = 0.1 * max(rig.width, rig.height)
        self._rate = rig.pixels_per_s / self._radius_pixels

    def render(self, t_s: float, levels: np.ndarray) -> None:
        pixel_m, angle = self._distance_m / self._event_focal, self._rate * t_s
        around_m = self._radius_pixels * pixel_m * np.array([np.cos(angle), np.sin(angle)])
        origin_m = np.array([*around_m, self._distance_m])
        to_texels = self._to_pattern(np.eye(3), origin_m, _PIXELS_PER_TEXEL * pixel_m)
        paint_texture(self._rays, to_texels, self._texture, levels)


class Chessboard(_Flat):
    """A board with 9×6 inner corners that tilts, turns and wanders over the whole view."""

    step_us = 2048

    def __init__(self, rig: Rig, of_frames: bool) -> None:
        super().__init__(rig, of_frames)
        self._half_view = np.array([rig.width, rig.height]) / (2 * self._event_focal)
        self._half_board_m = SQUARE_M * np.array(BOARD_SQUARES) / 2
        self._distance_m = 1.8 * float(max(self._half_board_m / self._half_view))
        # Unlike rates keep the six motions from falling into step.
        rates = np.array([1.0, 1.37, 0.53, 0.83, 0.67, 0.45]) * self._random.uniform(0.95, 1.05, 6)
        self._rates = rates * rig.pixels_per_s / (0.2 * max(rig.width, rig.height))
        self._phases = self._random.uniform(0, 2 * np.pi, 6)

    def render(self, t_s: float, levels: np.ndarray) -> None:
        swing = np.sin(self._rates * t_s + self._phases)
        distance_m = self._distance_m * (1.1 + 0.25 * swing[2])
        room_m = distance_m * self._half_view - self._half_board_m
        origin_m = np.array([*room_m * swing[:2], distance_m])
        rotation = rotation_of(swing[3:] * [0.55, 0.55, 0.25])
        square_pixels = self._focal * SQUARE_M / distance_m
        to_squares = self._to_pattern(rotation, origin_m, SQUARE_M)
        paint_board(self._rays, to_squares, square_pixels, levels)


SCENES: dict[str, Callable[[Rig, bool], View]] = {
    "discs": MovingDiscs,
    "plane": TexturedPlane,
    "chessboard": Chessboard,
}
