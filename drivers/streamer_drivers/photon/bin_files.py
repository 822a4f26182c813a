"""Reads the headerless .bin files of SwissSPAD2 and SPAD512 cameras."""

import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.photon.layouts import LAYOUTS
from streamer_drivers.mapping import mapped, spans
from streamer_drivers.photon.file_driver import CAMERA_LAYOUTS, FileDriver
from streamer_drivers.photon.series import Part, files_of, holds, placed

log = logging.getLogger(__name__)

_TRAILER = b"DONE"


class BinFiles(FileDriver):
    reads = "SwissSPAD2 or SPAD512 .bin files, or a folder of them"

    @classmethod
    def accepts(cls, location: str) -> bool:
        return holds(location, ".bin")

    def _survey(self, location: str) -> tuple[str, list[Part]]:
        paths = files_of(location, ".bin")
        layout = self.layout or ("spad512" if all(map(_is_of_a_spad512, paths)) else None)
        shape = LAYOUTS[layout].frame_shape if layout else None
        if layout is None or shape is None:
            raise UsageError(
                f"{location} does not store which camera's layout it has. Give it with "
                f"{self._setting('layout', 'NAME')}, one of: {', '.join(CAMERA_LAYOUTS)}."
            )
        self._shape = shape
        frames_in = {path: self._whole_frames(path, path == paths[-1]) for path in paths}
        if layout != "spad512":
            return layout, placed(frames_in)
        return layout, _as_acquisitions(frames_in)

    def _whole_frames(self, path: Path, last: bool) -> int:
        frame_bytes = math.prod(self._shape)
        frames, rest = divmod(path.stat().st_size, frame_bytes)
        with path.open("rb") as file:
            file.seek(frames * frame_bytes)
            whole = file.read(rest) in (b"", _TRAILER)
        if not (whole and frames) and not last:
            raise UsageError(
                f"{path} has {path.stat().st_size} bytes, and a frame has {frame_bytes}. Only the "
                "last file may be cut short. Check the layout, or remove this file to leave a gap."
            )
        if not whole:
            log.warning("%s is cut short: %d bytes after its last whole frame.", path, rest)
        return frames

    def _chunks(self, part: Part) -> Iterator[np.ndarray]:
        frame_bytes = math.prod(self._shape)
        with part.path.open("rb") as file:
            for span in spans(part.frames, frame_bytes):
                shape = (len(span), *self._shape)
                yield mapped(file, span.start * frame_bytes, shape, np.dtype(np.uint8))


def _is_of_a_spad512(path: Path) -> bool:
    name = f"{path.absolute().parent.name}/{path.stem}"
    return bool(re.fullmatch(r"acq[0-9]+/raw[0-9]+", name, re.IGNORECASE))


def _as_acquisitions(frames_in: dict[Path, int]) -> list[Part]:
    """Each `acq` folder is from a command of its own, after a pause whose length is not stored."""
    acquisitions: dict[Path | None, dict[Path, int]] = {}
    for path, frames in frames_in.items():
        acquisitions.setdefault(path.parent if _is_of_a_spad512(path) else None, {})[path] = frames
    parts: list[Part] = []
    for folder, files in acquisitions.items():
        start = parts[-1].first + parts[-1].frames if parts else 0
        head, *rest = (part._replace(first=start + part.first) for part in placed(files))
        if parts:
            log.warning("%s is another acquisition, so a gap comes before it.", folder)
        parts += [head._replace(gap=bool(parts)), *rest]
    return parts
