"""Reads frames of counts from a multi-page TIFF, or from a folder of PNG or TIFF files."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import has_suffix
from streamer.core.images import is_worth_decoding
from streamer.photon.layouts import UNPACKED
from streamer_drivers.mapping import spans
from streamer_drivers.photon.file_driver import FileDriver
from streamer_drivers.photon.series import Part, files_of, holds, placed
from streamer_drivers.photon.tiff_pages import listed_pages

log = logging.getLogger(__name__)

_SUFFIXES = (".png", ".tif", ".tiff")


class ImageStack(FileDriver):
    reads = "a multi-page TIFF, or a folder of PNG or TIFF frames"

    @classmethod
    def accepts(cls, location: str) -> bool:
        # Pictures beside raw data are previews of it.
        return holds(location, *_SUFFIXES) and not holds(location, ".bin", ".mat", ".depth")

    def _survey(self, location: str) -> tuple[str, list[Part]]:
        paths = files_of(location, *_SUFFIXES)
        pages_in = {path: 1 if has_suffix(path, ".png") else listed_pages(path) for path in paths}
        last, listed = paths[-1], pages_in[paths[-1]]
        while pages_in[last] and not _pages(last, range(pages_in[last] - 1, pages_in[last])):
            pages_in[last] -= 1
        for path, pages in pages_in.items():
            if not pages and (path != last or len(paths) == 1):
                raise _unreadable(path)
        if pages_in[last] < max(listed, 1):
            log.warning("%s is cut short: it has %d whole frame(s).", last, pages_in[last])
        if not (first := _pages(paths[0], range(1))):
            raise _unreadable(paths[0])
        self._shape, self._frame_bytes = first[0].shape[:2], first[0].nbytes
        self._check_size(paths[0], *self._shape)
        parts = placed(pages_in)
        for part in {*parts[:: max(1, len(parts) // 8)], parts[-1]}:
            if part.frames:
                self._counts(next(self._chunks(part)), part.path)
        return UNPACKED, parts

    def _chunks(self, part: Part) -> Iterator[np.ndarray]:
        for span in spans(part.frames, self._frame_bytes):
            if len(pages := _pages(part.path, span)) < len(span):
                raise _unreadable(part.path)
            yield np.stack([self._grey(page, part.path) for page in pages])

    def _grey(self, page: np.ndarray, path: Path) -> np.ndarray:
        if page.shape[:2] != self._shape:
            raise UsageError(
                f"{path} has a frame of {page.shape[0]}×{page.shape[1]}, and the first is "
                f"{self._shape[0]}×{self._shape[1]}."
            )
        if page.ndim == 3 and (page[..., :3] != page[..., :1]).any():
            raise UsageError(f"{path} is in colour, and photon counts are one number a pixel.")
        return page[..., 0] if page.ndim == 3 else page


def _unreadable(path: Path) -> UsageError:
    return UsageError(f"{path} is damaged, or not a PNG or TIFF image.")


def _pages(path: Path, span: range) -> list[np.ndarray]:
    """As many of these pages as can be read."""
    import cv2

    try:
        with path.open("rb") as file:
            if not is_worth_decoding(file):
                return []
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    # OpenCV prints every private TIFF tag and every failure, and we report those that matter.
    level = cv2.utils.logging.getLogLevel()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        _, pages = cv2.imreadmulti(str(path), span.start, len(span), flags=cv2.IMREAD_UNCHANGED)
    except cv2.error:
        return []
    finally:
        cv2.utils.logging.setLogLevel(level)
    return list(pages)
