"""The images to which a window is reduced. Means are the share of bit planes that showed 1."""

import numpy as np

KIND = "photon-video"

GROUP_BLOCKS = (9, 8, 5, 3, 5, 8, 9)
"""Of the default window, from the oldest. Other windows are cut in proportion."""
STILL_ENDS = (0, 2, 5, 7)
"""The groups at which the means in place begin and end."""

ALIGNED = slice(0, 7)
STILL = slice(7, 10)
FLOW = slice(10, 12)
"""x and y, in pixels per block."""
UNREPAIRED = 12
"""The mean of the window in place, with its hot pixels."""
REPAIRED = 13
"""1 where a pixel was taken for hot or dead, and filled in."""
COVERAGE = 14
"""The share of the window in which a pixel's path lay inside the image."""
LOG_PLANES = 15
"""The logarithm of the number of bit planes in the window."""
PLANES = 16


def group_ends(length: int) -> np.ndarray:
    """Where each group begins, and the last ends. Each has a block at least."""
    spare = np.cumsum([0, *GROUP_BLOCKS]) - np.arange(len(GROUP_BLOCKS) + 1)
    shares = np.rint(spare * (length - len(GROUP_BLOCKS)) / spare[-1]).astype(np.int64)
    return shares + np.arange(len(spare))
