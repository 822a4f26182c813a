"""What edges and flow both do to a window's sums before they filter them in space."""

import cv2
import numpy as np

from streamer.core.errors import UsageError
from streamer.photon.bad_pixels import Repair, outliers


def checked_window(counts: np.ndarray, block: int) -> np.ndarray:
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


def repair_outliers(sums: np.ndarray, total: np.ndarray) -> None:
    """Fill in hot and dead pixels, which look like a pattern that stands still, in place.

    `total` is the photon count over the window. The second pass finds the rest of a cluster.
    """
    mask = outliers(total)
    if mask.any():
        mended = total.copy()
        Repair(mask).apply(mended)
        Repair(mask | outliers(mended)).apply(sums)


def binned(image: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each square of pixels. An odd row or column at the end is repeated."""
    if factor == 1:
        return image
    spare = [-length % factor for length in image.shape]
    if any(spare):
        image = cv2.copyMakeBorder(image, 0, spare[0], 0, spare[1], cv2.BORDER_REPLICATE)
    size = (image.shape[1] // factor, image.shape[0] // factor)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def noise_of(mean: np.ndarray, block: int, blur_pixels: float, blocks: int) -> np.ndarray:
    """The deviation of one pixel's count in one block, from an image of mean counts."""
    factor = max(1, int(blur_pixels / 2))
    coarse = cv2.GaussianBlur(binned(mean, factor), (0, 0), blur_pixels / factor)
    # Where hardly a photon came, a lone one must not pass for many deviations.
    least = 0.25 / blocks / max(blur_pixels, 1)
    variance = np.maximum(coarse * (1 - coarse / block), least)
    fine = cv2.resize(np.sqrt(variance), None, fx=factor, fy=factor)
    return np.ascontiguousarray(fine[: mean.shape[0], : mean.shape[1]])
