"""Composes random scenes of each kind for the simulator."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from streamer_drivers.photon.scenes import Layer, Layers, Motion, Shape

Kind = Literal["shapes", "translate", "rotate", "deform", "occlude", "flat"]

_SWAY_PIXELS = 100
_SUPERSAMPLING = 4


def stage(
    kind: Kind, shape: Shape, pixels_per_s: float, seed: int, picture: np.ndarray | None = None
) -> Layers:
    """A scene in which things move at up to about `pixels_per_s`, textured with `picture`."""
    random = np.random.default_rng(seed)
    middle = ((shape[1] - 1) / 2, (shape[0] - 1) / 2)
    rate_rad_s = pixels_per_s / _SWAY_PIXELS
    if kind in ("shapes", "flat"):
        layers = [Layer(np.ones((2, 2), np.float32), Motion(middle))]
        for number in range(6 if kind == "shapes" else 0):
            contrast = random.uniform(2, 4) ** (1 if number % 2 else -1)
            layer = _object(np.full((2, 2), contrast, np.float32), shape, rate_rad_s, random)
            # They start apart, as the outline between two of one brightness cannot be seen.
            place = ((number % 3 + 0.5) / 3 * shape[1], (number // 3 + 0.5) / 2 * shape[0])
            layers.append(replace(layer, motion=replace(layer.motion, centre=place)))
        return Layers(shape, layers)
    texture = _dead_leaves(random) if picture is None else picture
    turn_rad_s = random.choice([-1, 1]) * pixels_per_s / np.hypot(*middle)
    motion = {
        "translate": Motion(middle, _sway(random), rate_rad_s),
        "rotate": Motion(middle, turn_rad_s=turn_rad_s),
        "deform": Motion(
            middle, _sway(random, 0.15), rate_rad_s * 3, ripple=_ripple(shape, random)
        ),
        "occlude": Motion(middle, _sway(random, 0.6), rate_rad_s, turn_rad_s / 4),
    }[kind]
    count = 3 if kind == "occlude" else 0
    objects = [_object(texture, shape, rate_rad_s, random, size=1.6) for _ in range(count)]
    return Layers(shape, [Layer(texture, motion), *objects])


def _sway(random: np.random.Generator, scale: float = 1.0) -> tuple[float, float]:
    """To and fro along a line, at 0.4 to 1 of the full speed."""
    heading = random.uniform(0, 2 * np.pi)
    reach = scale * _SWAY_PIXELS * random.uniform(0.4, 1)
    return reach * np.cos(heading), reach * np.sin(heading)


def _ripple(shape: Shape, random: np.random.Generator) -> np.ndarray:
    y, x = np.mgrid[: shape[0], : shape[1]]
    ripple = np.zeros((*shape, 2), np.float32)
    for axis in (0, 1, 0, 1):
        heading, phase = random.uniform(0, 2 * np.pi, 2)
        along = (x * np.cos(heading) + y * np.sin(heading)) / random.uniform(150, 400)
        ripple[..., axis] += _SWAY_PIXELS / 15 * np.sin(2 * np.pi * along + phase)
    return ripple


def _object(
    picture: np.ndarray,
    shape: Shape,
    rate_rad_s: float,
    random: np.random.Generator,
    size: float = 1.0,
) -> Layer:
    """A disc or a polygon, cut from somewhere in the picture."""
    radius = max(3.0, size * random.uniform(0.1, 0.2) * min(shape))
    side = 2 * int(radius) + 6
    corners = random.choice([3, 4, 5, 90, 90])
    angles = 2 * np.pi * (np.arange(corners) / corners + random.random())
    outline = (
        side / 2 + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    ) * _SUPERSAMPLING
    cover: np.ndarray = np.zeros((side * _SUPERSAMPLING,) * 2, np.float32)
    cv2.fillPoly(cover, [outline.astype(np.int32)], 1.0)
    cover = cv2.resize(cover, (side, side), interpolation=cv2.INTER_AREA)
    rows, columns = (np.arange(side) + random.integers(max(1, n - side)) for n in picture.shape)
    texture = picture.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
    x, y = random.uniform(0.12, 0.88, 2) * shape[::-1]
    turn_rad_s = random.uniform(-0.2, 0.2) * rate_rad_s * _SWAY_PIXELS / radius
    return Layer(texture, Motion((x, y), _sway(random), rate_rad_s, turn_rad_s), cover)


def _dead_leaves(random: np.random.Generator, side: int = 768) -> np.ndarray:
    """Discs of all sizes lying on each other, which has the statistics of a photograph."""
    picture = np.full((side, side), 128, np.uint8)
    for x, y, chance, level in random.random((12_000, 4)):
        radius = min(4 / np.sqrt(chance + 1e-9), 70)
        centre, grey = (int(x * side), int(y * side)), int(30 + 225 * level)
        cv2.circle(picture, centre, int(radius), (grey,), -1, cv2.LINE_AA)
    return picture.astype(np.float32)
