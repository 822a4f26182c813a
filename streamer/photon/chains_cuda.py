"""Connected chains on the GPU, by a union-find that all pixels work on at once.

A pixel's parent is always an earlier pixel of its chain, and only a root is ever given a new tree.
So a thread that reads a stale parent only takes a longer way to the same root.
"""

import numpy as np

from streamer.compute.jit import inline, kernel
from streamer.compute.pixels import each_item, exchange_if, increment
from streamer.compute.processors import Array, processor_of


def keep_strong_chains(crests: Array, high: Array, least_pixels: int) -> None:
    gpu, extent = processor_of(crests), (crests.size,)
    parents, lengths, highs = gpu.empty((3, crests.size), np.int32)
    flat = crests.reshape(-1)
    gpu.launch(_separate, extent, parents, lengths, highs)
    gpu.launch(_join, extent, flat, crests.shape[1], parents)
    gpu.launch(_measure, extent, flat, high.reshape(-1), parents, lengths, highs)
    gpu.launch(_keep, extent, parents, lengths, highs, least_pixels, flat)


@inline
def _root(parents: np.ndarray, place: int) -> int:
    """Halves the path as it goes."""
    parent = parents[place]
    while parent != place:
        grandparent = parents[parent]
        if grandparent != parent:
            parents[place] = grandparent
        place, parent = parent, grandparent
    return place


@inline
def _unite(parents: np.ndarray, a: int, b: int) -> None:
    a, b = _root(parents, a), _root(parents, b)
    while a != b:
        earlier, later = min(a, b), max(a, b)
        found = exchange_if(parents, later, later, earlier)
        a, b = earlier, earlier if found == later else found


@kernel
def _separate(parents: np.ndarray, lengths: np.ndarray, highs: np.ndarray) -> None:
    for place in each_item(len(parents)):
        parents[place], lengths[place], highs[place] = place, 0, 0


@kernel
def _join(crests: np.ndarray, width: int, parents: np.ndarray) -> None:
    for place in each_item(len(crests)):
        if crests[place]:
            for dy, dx in ((0, -1), (-1, -1), (-1, 0), (-1, 1)):
                other = place + dy * width + dx
                if other >= 0 and 0 <= place % width + dx < width and crests[other]:
                    _unite(parents, place, other)


@kernel
def _measure(
    crests: np.ndarray,
    high: np.ndarray,
    parents: np.ndarray,
    lengths: np.ndarray,
    highs: np.ndarray,
) -> None:
    for place in each_item(len(crests)):
        if crests[place]:
            root = _root(parents, place)
            increment(lengths, root)
            if high[place]:
                highs[root] = 1


@kernel
def _keep(
    parents: np.ndarray,
    lengths: np.ndarray,
    highs: np.ndarray,
    least_pixels: int,
    crests: np.ndarray,
) -> None:
    for place in each_item(len(crests)):
        if crests[place]:
            root = _root(parents, place)
            crests[place] = highs[root] and lengths[root] >= least_pixels
