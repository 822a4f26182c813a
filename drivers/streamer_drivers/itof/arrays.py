"""Reads taps that numpy saved."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY, has_suffix
from streamer.tof.itof.input import ItofInput
from streamer.tof.itof.messages import Taps
from streamer_drivers.itof.file_driver import TapFile
from streamer_drivers.itof.profile import load_profile
from streamer_drivers.stored_array import StoredArray

_DESCRIBED = "taps are real numbers of shape (cycles, taps, H, W), or (planes, H, W)"


class TapArray(TapFile):
    reads = "a .npy or .npz of taps"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return has_suffix(location, ".npy", ".npz") and Path(location).is_file()

    def _survey(self, location: str, node: ItofInput) -> tuple[Taps, int]:
        from streamer_drivers.itof.unpacking import limits

        self._array = array = StoredArray(Path(location), "taps", (2, 3), _DESCRIBED)
        if array.dtype.kind == "b":
            raise UsageError(f"{location} holds bool, and {_DESCRIBED}.")
        *grouped, height, width = array.frame_shape
        self._profile = profile = None if self.profile is None else load_profile(self.profile)
        known = _figures(Path(location)) if has_suffix(location, ".npz") else {}
        if profile:
            known |= profile.model_dump(include={"frequency_hz", "tap_degrees"}, exclude_none=True)
        taps = grouped[0] if grouped else profile.taps if profile else None
        modulation = node.modulation(
            (taps, height, width), known.get("frequency_hz"), known.get("tap_degrees")
        )
        saturation = limits(profile) if profile else None
        blank = Taps(np.empty(0), *modulation, saturation, known.get("temperature_c"))
        return blank, array.frames * (grouped[0] if grouped else 1)

    def _planes(self) -> Iterator[np.ndarray]:
        from streamer_drivers.itof.unpacking import flagged

        for chunk in self._array.chunks():
            planes = chunk.reshape(-1, *chunk.shape[-2:])
            yield from flagged(planes, self._profile) if self._profile else planes


def _figures(path: Path) -> dict[str, Any]:
    """Those that a .npz stores beside its taps."""
    found = {}
    with np.load(path) as file:
        for name in {"frequency_hz", "tap_degrees", "temperature_c"}.intersection(file):
            try:
                numbers = np.asarray_chkfinite(file[name], float).ravel().tolist()
                found[name] = sum(numbers) / len(numbers) if name == "temperature_c" else numbers
            except (OSError, ZeroDivisionError, *DAMAGED_ARRAY):
                raise UsageError(f"In {path}, '{name}' must be finite numbers.") from None
    return found
