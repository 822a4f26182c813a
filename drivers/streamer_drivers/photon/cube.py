"""Reads photon cubes, and stacks of counts, that numpy saved."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.photon.layouts import PACKED, UNPACKED
from streamer_drivers.photon import packing
from streamer_drivers.photon.file_driver import FileDriver
from streamer_drivers.photon.series import Part
from streamer_drivers.stored_array import StoredArray

log = logging.getLogger(__name__)

_DESCRIBED = "a photon cube is numbers of shape (frames, rows, columns)"


class Cube(FileDriver):
    reads = "a .npy or .npz photon cube"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".npy", ".npz") and Path(location).is_file()

    def _survey(self, location: str) -> tuple[str, list[Part]]:
        path = Path(location)
        self._array = array = StoredArray(path, "cube", (2,), _DESCRIBED)
        rows, columns = array.frame_shape
        self._check_size(path, rows, columns)
        samples = array.samples()
        if array.dtype != np.uint8:
            layout = UNPACKED
        elif self.layout in (PACKED, UNPACKED):
            layout = self.layout
        else:
            layout = UNPACKED if self._planes > 1 else self._layout_of_bytes(samples, path)
        if layout == PACKED:
            self._check_size(path, rows, 8 * columns)
        else:
            self._counts(np.concatenate(samples), path)
        return layout, [Part(path, array.frames)]

    def _layout_of_bytes(self, samples: list[np.ndarray], path: Path) -> str:
        largest = max(int(run.max()) for run in samples)
        if largest <= 1:
            return self._layout_of_zeros_and_ones(samples, largest, path)
        if packing.behave_as_counts(samples):
            raise UsageError(
                f"{path} looks like counts of up to {largest}, not packed bits. Give their depth "
                f"with {self._setting('bits', 'B')}, where each frame sums 2^B - 1 bit planes, or "
                f"insist with {self._setting('layout', PACKED)}."
            )
        if not packing.are_black_and_white_noise(samples):
            return PACKED
        if self.bits == 1:
            return UNPACKED
        raise UsageError(
            f"{path} holds only 0 and 255. If those are single pixels, add "
            f"{self._setting('bits', 1)}. If not, add {self._setting('layout', PACKED)}."
        )

    def _layout_of_zeros_and_ones(self, samples: list[np.ndarray], largest: int, path: Path) -> str:
        """Packed, these would be photons in every eighth column alone."""
        if largest and packing.lit_at_random(samples):
            return UNPACKED
        rows, columns = self._array.frame_shape
        packed = packing.shaped_as_packed(rows, columns)
        if packed is None:
            raise UsageError(
                f"{path} is too dark to show whether its frames are {rows}×{columns} or, packed, "
                f"{rows}×{8 * columns}. Say which with {self._setting('layout', UNPACKED)} or "
                f"{self._setting('layout', PACKED)}."
            )
        layout, other = (PACKED, UNPACKED) if packed else (UNPACKED, PACKED)
        log.warning(
            "Only its shape suggests that %s is %s. If it is not, add %s.",
            *(path, layout, self._setting("layout", other)),
        )
        return layout

    def _chunks(self, part: Part) -> Iterator[np.ndarray]:
        return self._array.chunks()
