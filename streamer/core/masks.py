"""Masks of bad pixels, which every sensor family stores alike."""

from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY


def load_mask(path: Path) -> np.ndarray:
    """A `.npy` image that is true, or 1, where a pixel is bad."""
    try:
        with path.open("rb") as file:
            mask = np.lib.format.read_array(file)
    except (OSError, *DAMAGED_ARRAY) as error:
        raise UsageError(f"Cannot read the mask {path} as a .npy file: {error}") from None
    if mask.ndim != 2 or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise UsageError(f"The mask {path} must be an image that is true where a pixel is bad.")
    if mask.all():
        raise UsageError(f"The mask {path} marks every pixel as bad.")
    return mask.astype(bool)
