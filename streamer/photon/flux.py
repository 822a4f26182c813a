"""Light from counts."""

import numpy as np


def flux_of(counts: np.ndarray, block: int) -> np.ndarray:
    """Photons per pixel per bit plane, as float32, from sums of `block` planes.

    A pixel shows 1 however many photons it caught, so a bit is 1 with probability 1 - exp(-flux).
    A pixel that never showed 0 is taken to have done so half a time, which keeps it finite.
    """
    share = np.minimum(np.asarray(counts, np.float32), np.float32(block - 0.5)) / np.float32(block)
    return -np.log1p(-share)
