"""Reads the events of HS-ERGB and BS-ERGB sequences."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.compute.ahead import map_ahead
from streamer.core.errors import UsageError
from streamer.core.files import numbered_files, positions_in_series
from streamer.core.input import SIMULATOR, Driver, Input
from streamer.events.input import EventInput
from streamer.events.messages import DECODED, LARGEST_SIDE, EventBatch, check_geometry
from streamer_drivers.events.ergb_layout import layout_of, read_columns
from streamer_drivers.frames.image_files import image_size, images_in


def nearest_pixel(coordinates: np.ndarray) -> np.ndarray:
    """int16. What is far outside any sensor, or not a number, stays outside."""
    return np.floor(np.fmin(np.fmax(coordinates + 0.5, -1), LARGEST_SIDE)).astype(np.int16)


class ErgbFolder(Driver):
    reads = "an HS-ERGB or BS-ERGB folder"
    encoding = DECODED

    @classmethod
    def accepts(cls, location: str) -> bool:
        return location != SIMULATOR and layout_of(Path(location)) is not None

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, EventInput)
        layout = layout_of(Path(location))
        assert layout
        self._layout = layout
        self._paths = numbered_files(Path(location, layout.events), ".npz")
        self._positions = positions_in_series(self._paths)
        # The events are aligned to the images, so they have the images' size.
        images = images_in(Path(location, layout.images))
        self._size = node.geometry(*(image_size(images[0]) if images else (None, None)))
        check_geometry(*self._size)

    def read(self) -> Iterator[EventBatch]:
        for index, batch in enumerate(map_ahead(self._batch, self._paths)):
            self.progress = (index + 1) / len(self._paths)
            missing = index > 0 and self._positions[index] > self._positions[index - 1] + 1
            yield batch.replace(gap=missing)

    def _batch(self, path: Path) -> EventBatch:
        t, x, y, p = read_columns(path, *self._layout.keys)
        if t.dtype.kind == "f":
            if not np.all(np.abs(t) < 9e15):
                raise UsageError(f"{path} holds times that are not numbers of microseconds.")
            t = np.rint(t)
        return EventBatch(t.astype(np.int64), self._pixels(x), self._pixels(y), p > 0, *self._size)

    def _pixels(self, stored: np.ndarray) -> np.ndarray:
        steps = self._layout.steps_per_pixel
        if steps == 1:
            return nearest_pixel(stored)
        # Negative coordinates were stored in 16 bits without a sign, so they lie just under 2¹⁶.
        pixels = nearest_pixel(stored.astype(np.float32) / steps)
        return np.where(pixels >= LARGEST_SIDE - 64, pixels - LARGEST_SIDE, pixels)
