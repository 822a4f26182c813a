"""From the steps that the filters see to lines one pixel wide."""

import cv2
import numpy as np

from streamer.compute import separable
from streamer.compute.jit import kernel
from streamer.compute.lanes import load, store, where
from streamer.compute.pixels import each_column, each_row
from streamer.compute.processors import (
    Array,
    processor_of,
)
from streamer.photon.chains import strong_chains


def thin(height: Array, across: Array, down: Array, limits: Array, least_pixels: int) -> Array:
    """The crests of `height` above a low limit, in chains of some length that reach a high one.

    A crest is higher than its neighbours in the direction (across, down). `limits` is float32 (2,).
    """
    processor = processor_of(height)
    crests, high = processor.empty((2, *height.shape), np.uint8)
    padded = separable.apply(_mirrored, height, 1, 1)
    inputs = (processor.given(each, np.float32) for each in (padded, across, down, limits))
    processor.launch(_mark_crests, height.shape, *inputs, crests, high)
    return strong_chains(crests, high, least_pixels)


def _mirrored(image: np.ndarray, down: int, across: int | None) -> np.ndarray:
    return cv2.copyMakeBorder(image, down, down, across or 0, across or 0, cv2.BORDER_REFLECT_101)


@kernel
def _mark_crests(
    padded: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    limits: np.ndarray,
    crests: np.ndarray,
    high: np.ndarray,
) -> None:
    for y in each_row(0, crests.shape[0]):
        for x in each_column(crests.shape[1]):
            dx, dy = load(across, (y, x)), load(down, (y, x))
            level, falling = abs(dx) > abs(dy), dx * dy > 0.0
            slope = min(abs(dx), abs(dy)) / max(max(abs(dx), abs(dy)), 1e-30)
            own = load(padded, (y + 1, x + 1))
            highest = own >= limits[0]
            for side in (-1, 1):
                # The direction passes between a neighbour on an axis and one on a diagonal.
                straight = where(
                    level, load(padded, (y + 1, x + 1 + side)), load(padded, (y + 1 + side, x + 1))
                )
                rising = where(
                    level,
                    load(padded, (y + 1 - side, x + 1 + side)),
                    load(padded, (y + 1 + side, x + 1 - side)),
                )
                diagonal = where(falling, load(padded, (y + 1 + side, x + 1 + side)), rising)
                neighbour = straight + slope * (diagonal - straight)
                highest &= own > neighbour if side > 0 else own >= neighbour
            store(crests, (y, x), where(highest, 1, 0))
            store(high, (y, x), where(own >= limits[1], 1, 0))
