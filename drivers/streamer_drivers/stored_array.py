"""A series of frames in a .npy or .npz file, which may be larger than memory."""

import contextlib
import logging
import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from streamer.core.errors import UsageError
from streamer.core.files import DAMAGED_ARRAY, has_suffix
from streamer_drivers.mapping import CHUNK_BYTES, mapped, spans

log = logging.getLogger(__name__)

_SAMPLES = 16
_SAMPLE_BYTES = 2**19
_GATHERED_BYTES = 4 * CHUNK_BYTES
"""Every chunk of a file in Fortran order takes a pass over the file, so there are fewer."""


class StoredArray:
    """`name` is the array to take from a .npz that holds several. The first axis is time.

    A frame may have any of `frame_axes` axes, and `described` says so to a user.
    """

    def __init__(self, path: Path, name: str, frame_axes: tuple[int, ...], described: str) -> None:
        self._path, self._zipped, self._name = path, has_suffix(path, ".npz"), name
        with self._opened() as (file, size):
            shape, self._fortran, self.dtype = self._header(file)
            self._offset = file.tell()
        if len(shape) == 4 and shape[3] == 1:  # One colour channel.
            shape = shape[:3]
        if len(shape) - 1 not in frame_axes or min(shape) < 1 or self.dtype.kind not in "biuf":
            raise UsageError(
                f"{path} holds {self.dtype} of shape {shape}, and {described}, with at least one "
                "of each."
            )
        self.frame_shape = shape[1:]
        self._frame_bytes = math.prod(self.frame_shape) * self.dtype.itemsize
        self.frames = min(shape[0], (size - self._offset) // self._frame_bytes)
        if self.frames < shape[0]:
            if self._fortran or not self.frames:
                raise UsageError(f"{path} is cut short, and holds no whole frame.")
            log.warning("%s is cut short: it has %d of %d frames.", path, self.frames, shape[0])

    def _header(self, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
        try:
            if np.lib.format.read_magic(file) == (1, 0):
                return np.lib.format.read_array_header_1_0(file)
            return np.lib.format.read_array_header_2_0(file)
        except DAMAGED_ARRAY as error:
            raise UsageError(f"{self._path} is not an array saved by numpy: {error}") from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], int]]:
        """The bytes of the .npy file, and how many there are."""
        if not self._zipped:
            with self._path.open("rb") as file:
                yield file, self._path.stat().st_size
            return
        try:
            with zipfile.ZipFile(self._path) as archive:
                name = self._member(archive.namelist())
                with archive.open(name) as member:
                    yield member, archive.getinfo(name).file_size
        except UsageError:
            raise
        except (OSError, *DAMAGED_ARRAY) as error:
            raise UsageError(f"{self._path} is damaged, or not a .npz file: {error}") from None

    def _member(self, names: list[str]) -> str:
        wanted = f"{self._name}.npy"
        if wanted not in names and len(names) != 1:
            held = ", ".join(name.removesuffix(".npy") for name in names) or "nothing"
            raise UsageError(f"{self._path} has no array called '{self._name}'. It holds: {held}.")
        return wanted if wanted in names else names[0]

    def chunks(self) -> Iterator[np.ndarray]:
        with self._opened() as (file, _):
            if self._fortran:
                yield from self._gathered(file)
                return
            for span in spans(self.frames, self._frame_bytes):
                yield self._read(file, span)

    def samples(self) -> list[np.ndarray]:
        """Runs of consecutive frames from all over the file, or all of a small one."""
        run = max(2, _SAMPLE_BYTES // self._frame_bytes)
        if self._fortran or self._zipped:  # Neither can skip ahead, so go as far as the light.
            for chunk in self.chunks():
                if chunk.any():
                    break
            return [chunk[span.start : span.stop] for span in _spread(len(chunk), run)]
        with self._opened() as (file, _):
            return [self._read(file, span) for span in _spread(self.frames, run)]

    def _read(self, file: IO[bytes], span: range) -> np.ndarray:
        shape = (len(span), *self.frame_shape)
        offset = self._offset + span.start * self._frame_bytes
        if self._zipped:
            file.seek(offset)
            data = file.read(len(span) * self._frame_bytes)
            return np.frombuffer(data, self.dtype).reshape(shape)
        return mapped(file, offset, shape, self.dtype)

    def _gathered(self, file: IO[bytes]) -> Iterator[np.ndarray]:
        """Fortran order stores each pixel's whole history in turn, column by column."""
        pixels, history_bytes = math.prod(self.frame_shape), self.frames * self.dtype.itemsize
        with contextlib.ExitStack() as stack:
            if self._zipped:
                member, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(member, file)
                file.flush()
            for span in spans(self.frames, self._frame_bytes, _GATHERED_BYTES):
                chunk = np.empty((pixels, len(span)), self.dtype)
                for band in spans(pixels, history_bytes):
                    offset = self._offset + band.start * history_bytes
                    histories = mapped(file, offset, (len(band), self.frames), self.dtype)
                    chunk[band.start : band.stop] = histories[:, span.start : span.stop]
                yield np.ascontiguousarray(chunk.reshape(*self.frame_shape[::-1], -1).T)


def _spread(frames: int, run: int) -> list[range]:
    if frames <= _SAMPLES * run:
        return [range(start, min(start + run, frames)) for start in range(0, frames, run)]
    starts = (sample * (frames - run) // (_SAMPLES - 1) for sample in range(_SAMPLES))
    return [range(start, start + run) for start in starts]
