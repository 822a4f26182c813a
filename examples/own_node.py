"""A node of your own, which own_node.toml puts in a graph.

streamer run own_node.toml --view
"""

import numpy as np

import streamer
from streamer.tof import Depth


class Change(streamer.Message):
    metres: np.ndarray


@streamer.node
def change(
    frames: streamer.Window[Depth], *, window: int = 10, least_m: streamer.Tunable[float] = 0.05
) -> Change:
    """How far each pixel has moved over the window, where that is more than noise."""
    moved = np.abs(frames.depth[-1] - frames.depth[0])
    return Change(np.where(moved > least_m, moved, 0))
