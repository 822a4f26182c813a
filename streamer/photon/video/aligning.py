"""Reduces a window of blocks to a few images: means along the motion, and means that ignore it."""

from functools import partial

import numpy as np

from streamer.compute.bands import in_bands
from streamer.compute.jit import given, inline, kernel
from streamer.compute.lanes import (
    LANES,
    lane_numbers,
    load,
    rint,
    spread,
    store,
    to_float,
    truncate,
    where,
)
from streamer.photon.bad_pixels import Repair, outliers
from streamer.photon.flow import FlowEstimator
from streamer.photon.video.planes import (
    ALIGNED,
    COVERAGE,
    FLOW,
    LOG_PLANES,
    PLANES,
    REPAIRED,
    STILL,
    STILL_ENDS,
    UNREPAIRED,
    group_ends,
)

_LEAST_SIDE_FOR_FLOW = 8


class Aligner:
    def __init__(self, quick: bool = True) -> None:
        """Quick flow nearly halves the time, and costs the video up to 0.2 dB."""
        self._flow = FlowEstimator(repair=False, quick=quick)

    def __call__(self, counts: np.ndarray, block: int, out: np.ndarray | None = None) -> np.ndarray:
        """float32 (PLANES, H, W), as `planes` lays them out, from unsigned `counts` (N, H, W)."""
        length, height, width = counts.shape
        out = np.empty((PLANES, height, width), np.float32) if out is None else out
        total = counts.sum(axis=0, dtype=np.uint16 if length * block < 2**16 else np.float32)
        out[UNREPAIRED], out[LOG_PLANES] = total, np.log(length * block)
        out[REPAIRED] = mask = outliers(out[UNREPAIRED])
        out[UNREPAIRED] /= length * block
        if mask.any() and not mask.all():
            Repair(mask).apply(counts := counts.copy())
        out[FLOW] = 0
        if min(height, width) >= _LEAST_SIDE_FOR_FLOW:
            out[FLOW] = np.moveaxis(self._flow.estimate(counts, block).flow, -1, 0)
        counts = given(counts, counts.dtype if counts.itemsize <= 2 else np.int32)
        in_bands(partial(_align_band, counts, group_ends(length), 1 / block, out), height)
        return out


def _align_band(
    counts: np.ndarray, ends: np.ndarray, per_plane: float, out: np.ndarray, start: int, stop: int
) -> None:
    scratch = np.empty((len(ends), 3, counts.shape[2]), np.int32)
    _align(counts, counts.reshape(len(counts), -1), ends, per_plane, scratch, out, start, stop)


_FIRST_ALIGNED, _FIRST_STILL, _FLOW_X = ALIGNED.start, STILL.start, FLOW.start


@inline
def _write_means(
    scratch: np.ndarray, ends: np.ndarray, per_plane: float, out: np.ndarray, y: int, x: int
) -> None:
    total = seen = spread(0.0)
    for group in range(len(ends) - 1):
        total += to_float(load(scratch, (group, 0, x)))
        seen += to_float(load(scratch, (group, 1, x)))
    mean = total / max(seen, 1.0)
    store(out, (COVERAGE, y, x), seen / ends[-1])
    for group in range(len(ends) - 1):
        blocks = float(ends[group + 1] - ends[group])
        # What lay outside the image is made up with the mean of the rest.
        made_up = (blocks - to_float(load(scratch, (group, 1, x)))) * mean
        own = to_float(load(scratch, (group, 0, x))) + made_up
        store(out, (_FIRST_ALIGNED + group, y, x), own * (per_plane / blocks))
    for part in range(len(STILL_ENDS) - 1):
        first, last = STILL_ENDS[part], STILL_ENDS[part + 1]
        total = spread(0.0)
        for group in range(first, last):
            total += to_float(load(scratch, (group, 2, x)))
        store(out, (_FIRST_STILL + part, y, x), total * (per_plane / (ends[last] - ends[first])))


@kernel
def _align(
    counts: np.ndarray,
    flat: np.ndarray,
    ends: np.ndarray,
    per_plane: float,
    scratch: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Each block gives its nearest pixel, which keeps noise white, and blurs less than a blend.

    `scratch` holds for each group its sum, how many blocks were inside, and its sum in place.
    """
    length, height, width = counts.shape
    groups = len(ends) - 1
    places, inside = scratch[groups, 0], scratch[groups, 1]
    for y in range(start, stop):
        scratch[:] = 0
        for group in range(groups):
            sums = scratch[group, 0]
            for index in range(ends[group], ends[group + 1]):
                since = index - (length - 1) / 2
                for x in range(0, width, LANES):
                    u = rint(load(out, (_FLOW_X, y, x)) * since + to_float(lane_numbers() + x))
                    v = rint(load(out, (_FLOW_X + 1, y, x)) * since + float(y))
                    seen = (u >= 0.0) & (u < float(width)) & (v >= 0.0) & (v < float(height))
                    store(places, (x,), where(seen, truncate(v) * width + truncate(u), 0))
                    store(inside, (x,), where(seen, 1, 0))
                    store(scratch, (group, 1, x), load(scratch, (group, 1, x)) + where(seen, 1, 0))
                    here = load(counts, (index, y, x))
                    store(scratch, (group, 2, x), load(scratch, (group, 2, x)) + here)
                frame = flat[index]
                for x in range(width):
                    sums[x] += frame[np.uint32(places[x])] * inside[x]
        for x in range(0, width, LANES):
            _write_means(scratch, ends, per_plane, out, y, x)
