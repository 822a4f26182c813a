"""Random moving scenes, to train the bundled models on and to score them."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
from skimage import data

from streamer_drivers.photon.scenes import Layer, Layers, Motion

# scikit-image's photographs that are under CC0. The others, in the public domain or with no known
# restriction, are kept for scoring.
TRAINING = ("brick", "grass", "gravel", "cell", "chelsea", "coffee", "retina", "camera")
SCORING = ("astronaut", "rocket", "coins", "immunohistochemistry")
_DRAWINGS = 160
_DRAWING_SIDE = 384


@functools.cache
def photographs(names):
    """Each colour of each, as float32 from 0 to 1."""
    pictures = (np.atleast_3d(getattr(data, name)()) for name in names)
    return [np.float32(picture / 255) for picture in pictures]


@functools.cache
def drawing(number):
    """Dead leaves: shapes of all sizes over each other, which have a photograph's statistics."""
    random, side = np.random.default_rng([1, number]), 2 * _DRAWING_SIDE
    canvas = np.full((side, side), random.uniform(30, 220), np.uint8)
    tilt, boxy = random.uniform(0, 90), random.random()
    sizes = 2.5 * random.uniform(1e-4, 1, int(10 ** random.uniform(1.7, 3.8))) ** -0.55
    for size in np.sort(sizes * 2 ** random.uniform(0, 2))[::-1].clip(0, side / 2):
        centre = random.uniform(0, side, 2)
        shade = canvas[int(centre[1]), int(centre[0])] + random.normal(0, 20)
        shade = float(np.clip(shade if random.random() < 0.5 else random.uniform(0, 255), 0, 255))
        box = (centre, (size, size * 2 ** random.uniform(-2.5, 2.5)), tilt + random.normal(0, 8))
        if random.random() < boxy:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), shade, cv2.LINE_AA)
        else:
            cv2.ellipse(canvas, (*box[:2], random.uniform(0, 180)), shade, -1, cv2.LINE_AA)
    small = cv2.resize(canvas, (_DRAWING_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    shading = cv2.resize(random.normal(0, 0.25, (6, 6)), small.shape, interpolation=cv2.INTER_CUBIC)
    return np.float32((small / 255 * np.exp(shading)).clip(0, 1))[..., None]


def texture(random, side, names):
    if names == TRAINING and random.random() < 0.45:
        picture = drawing(int(random.integers(_DRAWINGS)))
    else:
        picture = photographs(names)[random.integers(len(names))]
    span = int(min(*picture.shape[:2], side * 2 ** random.uniform(-0.2, 2)))
    y, x = (random.integers(each - span + 1) for each in picture.shape[:2])
    crop = picture[y : y + span, x : x + span, random.integers(picture.shape[2])]
    way = cv2.INTER_AREA if span > side else cv2.INTER_CUBIC
    crop = np.rot90(cv2.resize(crop, (side, side), interpolation=way), random.integers(4))
    if names == TRAINING:
        crop = crop[::-1] if random.random() < 0.5 else crop
        crop = 1 - crop if random.random() < 0.15 else crop
        crop = crop.clip(1e-3, 1) ** 2 ** random.uniform(-0.4, 1.2) * 2 ** random.uniform(-1, 0.7)
    return np.ascontiguousarray(crop.clip(0), np.float32)


@dataclass(frozen=True)
class Path(Motion):
    """A drift with a swerve along each axis. Time runs from -1/2 to 1/2."""

    drift: tuple = (0, 0)
    rates: tuple = (0, 0)
    phases: tuple = (0, 0)
    zoom: float = 0.0

    def position(self, t_s):
        swerve = np.sin(np.multiply(self.rates, t_s) + self.phases) - np.sin(self.phases)
        return self.centre + np.multiply(self.drift, t_s) + self.sway * swerve

    def to_texture(self, t_s, texture):
        matrix = super().to_texture(t_s, texture) * np.exp(self.zoom * t_s)
        matrix[:, 2] -= (np.exp(self.zoom * t_s) - 1) * (np.array(texture.shape[::-1]) - 1) / 2
        return matrix


def path(random, centre, reach, swerving, radius, zooms=False):
    """It covers about `reach` pixels, and turns by no more than that at `radius`."""
    heading, rates = random.uniform(0, 7), random.uniform(1, 6, 2)
    sway = random.normal(0, 0.8, 2) * reach * swerving / rates
    drift = reach * (1 - swerving / 2) * np.array([np.cos(heading), np.sin(heading)])
    turn, zoom = random.normal(0, 0.3, 2) * reach / max(radius, 30) * (random.random(2) < 0.5)
    phases = random.uniform(0, 7, 2)
    return Path(centre, sway, 3.0, turn, None, drift, rates, phases, zoom * zooms / 2)


def _cover(random, side):
    mask = np.zeros((4 * side, 4 * side), np.uint8)
    angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(4, 12)))
    squash = [1, 2 ** random.uniform(-2, 0)]
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * squash
    points = 2 * side + 1.8 * side * points * random.uniform(0.6, 1, (len(angles), 1))
    cv2.fillPoly(mask, [points.astype(np.int32)], 255)
    if random.random() < 0.5:
        axes = 3.4 * side * np.array(squash) * random.uniform(0.5, 1)
        cv2.ellipse(mask, ((2 * side, 2 * side), axes, random.uniform(0, 180)), 255, -1)
    return np.float32(cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) / 255)


def scene(random, shape, reach, swerving, objects, still_background=False, names=TRAINING):
    side, middle = max(shape), (np.array(shape[::-1]) - 1) / 2
    behind = 0 if still_background else reach * random.uniform(0.2, 1)
    motion = path(random, middle, behind, swerving, side / 2, zooms=True)
    # Even sides, so that a still picture is not blurred by lying between pixels.
    layers = [Layer(texture(random, side + 2 * int(reach) + 2, names), motion)]
    for _ in range(objects):
        size = int(min(shape) * 2 ** random.uniform(-3.2, -0.2)) + 8
        centre = random.uniform(0.1, 0.9, 2) * shape[::-1]
        motion = path(random, centre, reach * random.uniform(0.2, 1), swerving, size / 2)
        paint = texture(random, size, names)
        if names == TRAINING and random.random() < 0.2:  # Bright enough to clip, or in shadow.
            paint *= 2 ** random.uniform(-3, 2)
        layers.append(Layer(paint, motion, _cover(random, size)))
    return Layers(shape, layers)
