"""From the steps that the filters see to lines one pixel wide."""

import cv2
import numpy as np

from streamer.compute.jit import given, kernel
from streamer.compute.lanes import LANES, load, store, where


def thin(
    height: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    low: float,
    high: float,
    least_pixels: int,
) -> np.ndarray:
    """The crests of `height` above `low`, in chains of some length that somewhere reach `high`.

    A crest is higher than its neighbours in the direction (across, down).
    """
    crests = np.empty(height.shape, np.uint8)
    padded = cv2.copyMakeBorder(height, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    _mark_crests(*(given(each, np.float32) for each in (padded, across, down)), low, crests)
    count, chains = cv2.connectedComponents(crests, connectivity=8)
    places = np.flatnonzero(crests.view(bool))
    chain = chains.reshape(-1)[places].astype(np.intp)
    reaches = np.bincount(chain, height.reshape(-1)[places] >= high, count) > 0
    long_enough = np.bincount(chain, minlength=count) >= least_pixels
    crests.reshape(-1)[places] = (reaches & long_enough)[chain]
    return crests.view(bool)


@kernel
def _mark_crests(
    padded: np.ndarray, across: np.ndarray, down: np.ndarray, low: float, crests: np.ndarray
) -> None:
    for y in range(crests.shape[0]):
        for x in range(0, crests.shape[1], LANES):
            dx, dy = load(across, (y, x)), load(down, (y, x))
            level, falling = abs(dx) > abs(dy), dx * dy > 0.0
            slope = min(abs(dx), abs(dy)) / max(max(abs(dx), abs(dy)), 1e-30)
            own = load(padded, (y + 1, x + 1))
            highest = own >= low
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
