"""Merges aligned groups with no network, after quanta burst photography (Ma and others, 2020)."""

import numpy as np

from streamer.compute.separable import blurred
from streamer.photon.video.planes import ALIGNED, group_ends

_PATCH_PIXELS = 3.0
_TOLERANCE = 3.0
"""How far a group may differ from the centre, in deviations of its noise, at half weight."""
_SCALES_PIXELS = (0.8, 1.6, 3.2)
_SHRINKAGE = 1.5


def merged(planes: np.ndarray, length: int, block: int) -> np.ndarray:
    """The share of bit planes that show 1, (H, W), from what `Aligner` gives."""
    groups, sizes = planes[ALIGNED], (np.diff(group_ends(length)) * block).tolist()
    inner = slice(2, -2)
    centre = np.average(groups[inner], 0, np.float32(sizes[inner]))
    level = blurred(np.average(groups, 0, np.float32(sizes)), _PATCH_PIXELS)
    variance = level * (1 - level) + 0.05 / sum(sizes)
    planes_used = np.full_like(centre, sum(sizes[inner]))
    total, squares = centre * planes_used, planes_used.copy()
    for index in (0, 1, -2, -1):
        noise = variance * (1 / sizes[index] + 1 / sum(sizes[inner]))
        # A blur of 1 leaves a 4π-th of white noise's power, and nearly all of a misalignment's.
        difference = blurred(groups[index] - centre, 1.0)
        excess = blurred(difference * difference, _PATCH_PIXELS) * (4 * np.pi) / noise
        weight = 1 / (1 + np.square(np.maximum(excess - 1.3, 0) * (2 / _TOLERANCE)))
        total += weight * sizes[index] * groups[index]
        planes_used += weight * sizes[index]
        squares += weight * weight * sizes[index]
    return _shrunk(total / planes_used, variance * squares / (planes_used * planes_used))


def _shrunk(image: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A Wiener filter on each band of detail, with the signal's power measured locally."""
    impulse = np.zeros((33, 33), np.float32)
    impulse[16, 16] = 1
    result, finer, finer_response = np.zeros_like(image), image, impulse
    for pixels in _SCALES_PIXELS:
        coarser, response = blurred(image, pixels), blurred(impulse, pixels)
        band, noise = finer - coarser, variance * np.square(finer_response - response).sum()
        power = np.maximum(blurred(band * band, 1.5 + pixels), 1e-20)
        result += band * np.maximum(1 - _SHRINKAGE * noise / power, 0.05)
        finer, finer_response = coarser, response
    return result + finer
