"""What edges and flow both do to a window's sums before they filter them in space."""

import numpy as np

from streamer.compute.processors import (
    Array,
    on_gpu,
)
from streamer.compute.separable import binned, blurred, enlarged
from streamer.core.errors import UsageError
from streamer.photon.bad_pixels import outliers, repair_once


def checked_window(counts: Array, block: int) -> Array:
    """`counts` (N, H, W) as unsigned integers, from a caller who may have given anything."""
    if counts.ndim != 3 or len(counts) < 2 or not counts.size or counts.dtype.kind not in "biu":
        raise UsageError(
            f"A window is integer counts (N, H, W) of two blocks or more, not {counts.dtype} "
            f"{counts.shape}."
        )
    if counts.dtype.kind == "u" and counts.itemsize <= 4:
        return counts
    if not 0 <= counts.min() <= counts.max() <= block:
        raise UsageError(
            f"Counts of {block} planes cannot run from {counts.min()} to {counts.max()}."
        )
    return counts.astype(np.min_scalar_type(block))


def repair_outliers(sums: Array, total: Array) -> None:
    """Fill in hot and dead pixels, which look like a pattern that stands still, in place.

    `total` is the photon count over the window. The second pass finds the rest of a cluster.
    """
    mask = outliers(total)
    if on_gpu(mask) or mask.any():  # Asking a GPU takes longer than the repair.
        mended = total.copy()
        repair_once(mended, mask)
        repair_once(sums, mask | outliers(mended))


def noise_of(mean: Array, block: int, blur_pixels: float, blocks: int) -> Array:
    """The deviation of one pixel's count in one block, from an image of mean counts."""
    factor = max(1, int(blur_pixels / 2))
    coarse = blurred(binned(mean, factor), blur_pixels / factor)
    # Where hardly a photon came, a lone one must not pass for many deviations.
    least = 0.25 / blocks / max(blur_pixels, 1)
    variance = np.maximum(coarse * (1 - coarse / block), least)
    return enlarged(np.sqrt(variance), factor, mean.shape)
