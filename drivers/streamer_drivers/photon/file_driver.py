"""What the readers of single-photon files share."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from streamer.core.errors import UsageError
from streamer.core.input import Driver, Input
from streamer.core.limits import SENSOR_PIXELS
from streamer.photon.input import PhotonInput
from streamer.photon.layouts import PACKED, UNPACKED
from streamer.photon.messages import PhotonFrames
from streamer_drivers.photon.series import Part

log = logging.getLogger(__name__)

CAMERA_LAYOUTS = ("swissspad2-half", "swissspad2-full", "spad512")


class FileDriver(Driver):
    """A recording in one or more files. Define `_survey` and `_chunks`."""

    layout: Annotated[
        Literal["swissspad2-half", "swissspad2-full", "spad512", "packed", "unpacked"] | None,
        Field(description="How pixels are stored, for an input that does not show it."),
    ] = None
    bits: Annotated[
        Annotated[int, Field(ge=1, le=16)] | None,
        Field(description="The depth of frames of counts, which each sum 2^bits - 1 bit planes."),
    ] = None

    def _survey(self, location: str) -> tuple[str, list[Part]]:
        """Check the files, and return the layout of their frames and the files in order."""
        raise NotImplementedError

    def _chunks(self, part: Part) -> Iterator[np.ndarray]:
        """A file's frames as they are stored, (T, rows, columns) at a time."""
        raise NotImplementedError

    def open(self, location: str, node: Input) -> None:
        assert isinstance(node, PhotonInput)
        self._node = node
        self._planes = 2 ** (self.bits or 1) - 1
        self._layout, self._parts = self._survey(location)
        if self._layout != UNPACKED and self._planes > 1:
            raise UsageError(
                f"{self._layout} frames are single bit planes, so `bits` cannot be {self.bits}."
            )
        if self._layout == UNPACKED and self.layout == PACKED:
            raise UsageError(f"{location} has a number for each pixel, so it cannot be packed.")
        if self.layout in CAMERA_LAYOUTS and self.layout != self._layout:
            log.warning(
                "The layout %s is for .bin files. %s is read as upright, %s frames.",
                *(self.layout, location, self._layout),
            )
        if not any(part.frames for part in self._parts):
            raise UsageError(f"{location} holds no whole frame.")
        self._rate_hz = node.required_rate_hz()

    def read(self) -> Iterator[PhotonFrames]:
        end, gap = self._parts[-1].first + self._parts[-1].frames, False
        for part in self._parts:
            index, gap = part.first, gap or part.gap
            self._node.counts["missing_files"] += part.missing_before
            try:
                for stored in self._chunks(part):
                    frames = self._counts(stored, part.path) if self._layout == UNPACKED else stored
                    self.progress = (index + len(frames)) / end
                    yield PhotonFrames.at(
                        index, frames, self._layout, self._rate_hz, self._planes, gap=gap
                    )
                    index, gap = index + len(frames), False
            except OSError as error:
                raise UsageError(f"Cannot read {part.path}: {error}") from error

    def _setting(self, name: str, value: object) -> str:
        return f"--set {self._node.name}.{name}={value}"

    def _check_size(self, path: Path, height: int, width: int) -> None:
        if not 0 < height * width <= SENSOR_PIXELS:
            raise UsageError(f"{path} has frames of {height}×{width}, which no sensor gives.")

    def _counts(self, values: np.ndarray, path: Path) -> np.ndarray:
        """Stored numbers as uint8 or uint16, if each can be a count of `bits` bits."""
        if values.dtype.kind not in "biuf":
            raise UsageError(f"{path} holds {values.dtype}, and photon counts are plain numbers.")
        if values.dtype.kind == "b":
            values = values.view(np.uint8)
        largest = float(values.max(initial=0))
        if values.dtype.kind != "u" and not (
            math.isfinite(largest)
            and values.min(initial=0) >= 0
            and (values.dtype.kind == "i" or (values == np.rint(values)).all())
        ):
            raise UsageError(f"{path} holds values that are not whole numbers of 0 or more.")
        if largest > self._planes:
            # Pictures of bit planes, and 1-bit PNG and TIFF files, show a photon as white.
            if self.bits == 1 and ((values == 0) | (values == 255)).all():
                return np.ascontiguousarray(values != 0).view(np.uint8)
            raise self._too_large(path, int(largest))
        return np.ascontiguousarray(values, np.min_scalar_type(self._planes))

    def _too_large(self, path: Path, largest: int) -> UsageError:
        problem = f"and {self.bits} bit(s) cannot" if self.bits else "and does not store its depth"
        return UsageError(
            f"{path} counts up to {largest}, {problem}. Give the depth with "
            f"{self._setting('bits', 'B')}, where each frame sums 2^B - 1 bit planes."
        )
