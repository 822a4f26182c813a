"""Moves events and pictures into a calibration's grid, by tables that are made once."""

import cv2
import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.compute.jit import given, kernel
from streamer.core.errors import UsageError
from streamer.events.alignment.calibration import Calibration
from streamer.events.alignment.lens import for_each_pixel, inside
from streamer.events.columns import DTYPES

Columns = tuple[np.ndarray, ...]
"""t, x, y and p."""

_OUTSIDE = 0xFFFFFFFF
_FAR_OUTSIDE = -100.0
_MOSAICS = {
    "RGGB": cv2.COLOR_BayerRGGB2RGBA,
    "GRBG": cv2.COLOR_BayerGRBG2RGBA,
    "GBRG": cv2.COLOR_BayerGBRG2RGBA,
    "BGGR": cv2.COLOR_BayerBGGR2RGBA,
}


class EventWarp:
    """Each event goes to the grid's nearest pixel, and is left out if there is none."""

    def __init__(self, calibration: Calibration) -> None:
        places = for_each_pixel(calibration.event_size, calibration.events_to_grid)
        kept = inside(places.reshape(-1, 2), calibration.event_size).reshape(places.shape[:2])
        x, y = np.rint(places[kept]).astype(np.uint32).T
        self._table = np.full(kept.shape, _OUTSIDE, np.uint32)
        self._table[kept] = y << 16 | x
        self._pools = [BufferPool() for _ in DTYPES]

    def __call__(self, events: Columns, split: int = 0) -> tuple[Columns, int]:
        """The events that stay, in order, and how many of them were before index `split`."""
        events = tuple(given(each, dtype) for each, dtype in zip(events, DTYPES, strict=True))
        count = len(events[0])
        if any(each.shape != (count,) for each in events) or not 0 <= split <= count:
            raise ValueError("t, x, y and p must be lists of one length, and be split inside it")
        moved = tuple(
            pool.empty((count,), dtype) for pool, dtype in zip(self._pools, DTYPES, strict=True)
        )
        before = _move(self._table, events, 0, split, moved, 0)
        kept = _move(self._table, events, split, count, moved, before)
        return tuple(each[:kept] for each in moved), before


def compile_kernel() -> None:
    moved = tuple(np.empty(0, dtype) for dtype in DTYPES)
    events = tuple(given(each, each.dtype) for each in moved)
    _move(np.empty((1, 1), np.uint32), events, 0, 0, moved, 0)


@kernel
def _move(table: np.ndarray, events: Columns, start: int, stop: int, moved: Columns, n: int) -> int:
    t, x, y, p = events
    new_t, new_x, new_y, new_p = moved
    height, width = table.shape
    at = np.uint64(n)  # Unsigned indices spare numba's test for negative ones.
    for i in range(np.uint64(start), np.uint64(stop)):
        if x[i] < width and y[i] < height:
            # Every event is written, and one outside is then overwritten: there is no branch.
            place = table[y[i], x[i]]
            new_t[at], new_x[at], new_y[at], new_p[at] = t[i], place & 0xFFFF, place >> 16, p[i]
            at += np.uint64(place != _OUTSIDE)
    return np.int64(at)  # type: ignore[return-value]


class FrameWarp:
    """Pictures are interpolated bilinearly, keep their type, and are 0 where they saw nothing."""

    def __init__(self, calibration: Calibration) -> None:
        places = for_each_pixel(calibration.event_size, calibration.grid_to_frames)
        seen = inside(places.reshape(-1, 2), calibration.frame_size).reshape(places.shape[:2])
        if not seen.any():
            raise UsageError("By this calibration the cameras share no view. Calibrate again.")
        # Pixels are averaged first where interpolation would skip some, which aliases.
        steps = np.linalg.norm(np.diff(places[::8], axis=1), axis=2)
        steps = steps[seen[::8, 1:] & seen[::8, :-1]]
        self._shrink = max(1, int(np.median(steps))) if steps.size else 1
        last = np.array(calibration.frame_size) // self._shrink - 1
        places = np.clip((places + 0.5) / self._shrink - 0.5, 0, last.astype(np.float32))
        places[~seen] = _FAR_OUTSIDE
        self.seen = seen
        """bool (H, W): the part of the grid that the frame camera sees."""
        self._x, self._y = places[..., 0].copy(), places[..., 1].copy()
        self._pool, self._scratch = BufferPool(), BufferPool()

    def __call__(self, image: np.ndarray, bayer: str | None = None) -> np.ndarray:
        if image.dtype not in (np.uint8, np.uint16, np.int16, np.float32, np.float64):
            raise UsageError(f"Cannot warp pictures of {image.dtype}. Give uint8, uint16 or float.")
        if bayer:
            padded = demosaiced(image, bayer, self._scratch.empty((*image.shape, 4), image.dtype))
        elif image.shape[2:] == (3,) and image.dtype == np.uint8:
            padded = self._scratch.empty((*image.shape[:2], 4), image.dtype)
            cv2.cvtColor(image, cv2.COLOR_RGB2RGBA, padded)
        else:
            return self._warped(image, self._pool)
        # OpenCV warps four channels twice as fast as three, which repays both conversions.
        rgb = self._pool.empty((*self._x.shape, 3), image.dtype)
        return cv2.cvtColor(self._warped(padded, self._scratch), cv2.COLOR_RGBA2RGB, rgb)

    def _warped(self, image: np.ndarray, pool: BufferPool) -> np.ndarray:
        warped = pool.empty((*self._x.shape, *image.shape[2:]), image.dtype)
        if self._shrink > 1:
            scale = 1 / self._shrink
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        cv2.remap(image, self._x, self._y, cv2.INTER_LINEAR, warped)
        return warped


def demosaiced(image: np.ndarray, bayer: str, out: np.ndarray | None = None) -> np.ndarray:
    """(H, W, 4) in RGBA order, from a mosaic whose top left 2×2 pixels have these colours."""
    if bayer not in _MOSAICS or image.ndim != 2 or image.dtype not in (np.uint8, np.uint16):
        raise UsageError(
            f"Cannot demosaic {image.dtype} {image.shape} as '{bayer}'. A mosaic is uint8 or "
            f"uint16 (H, W), and one of {', '.join(_MOSAICS)}."
        )
    return cv2.cvtColor(image, _MOSAICS[bayer], out)
