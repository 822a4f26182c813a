"""Keeps the chains of crests that are long and high enough to be edges."""

import cv2
import numpy as np

from streamer.compute.processors import Array, on_gpu


def strong_chains(crests: Array, high: Array, least_pixels: int) -> Array:
    """bool (H, W): the 8-connected `crests` of `least_pixels` or more, one of which is `high`.

    `crests` is uint8, 0 or 1, and is overwritten.
    """
    if on_gpu(crests):
        from streamer.photon.chains_cuda import keep_strong_chains

        keep_strong_chains(crests, high, least_pixels)
        return crests.view(bool)
    count, chains = cv2.connectedComponents(crests, connectivity=8)
    places = np.flatnonzero(crests.view(bool))
    chain = chains.reshape(-1)[places].astype(np.intp)
    reaches = np.bincount(chain, high.reshape(-1)[places], count) > 0
    long_enough = np.bincount(chain, minlength=count) >= least_pixels
    crests.reshape(-1)[places] = (reaches & long_enough)[chain]
    return crests.view(bool)
