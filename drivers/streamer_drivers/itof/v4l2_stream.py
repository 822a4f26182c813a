"""Raw buffers from a Video4Linux device, with the sequence numbers that OpenCV does not give."""

import contextlib
import fcntl
import mmap
import os
import select
from typing import Any, NamedTuple

import numpy as np

from streamer.core.errors import RunError, UsageError
from streamer.core.extras import import_extra

_BUFFERS = 32
"""The most that the kernel allows: a quarter of a second at 120 taps a second."""


class Buffer(NamedTuple):
    sequence: int
    t_ns: int
    data: np.ndarray | None
    """None if the kernel marked it as damaged."""


class RawStream:
    def __init__(self, device: str, width: int, height: int, fourcc: str | None) -> None:
        self._v4l2, self._device = import_extra("videodev2", "v4l2"), device
        self._kind = self._v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE
        with contextlib.ExitStack() as stack:
            try:
                self._file = os.open(device, os.O_RDWR | os.O_NONBLOCK)
                stack.callback(os.close, self._file)
                self.row_bytes = self._set_format(width, height, fourcc)
                self._maps = [stack.enter_context(each) for each in self._mapped()]
            except OSError as error:
                raise UsageError(
                    f"Cannot open {device} as a camera: {error.strerror}. Check that it is not in "
                    "use, and that you are in the group 'video'."
                ) from None
            self.close = stack.pop_all().close  # Closing the file also stops the stream.

    def _ask(self, request: str, structure: Any) -> Any:
        fcntl.ioctl(self._file, getattr(self._v4l2, f"VIDIOC_{request}"), structure)
        return structure

    def _set_format(self, width: int, height: int, fourcc: str | None) -> int:
        form = self._ask("G_FMT", self._v4l2.v4l2_format(type=self._kind))
        pixels = form.fmt.pix
        code = int.from_bytes(fourcc.encode(), "little") if fourcc else pixels.pixelformat
        pixels.width, pixels.height, pixels.pixelformat = width, height, code
        self._ask("S_FMT", form)
        if (pixels.width, pixels.height, pixels.pixelformat) != (width, height, code):
            offered = pixels.pixelformat.to_bytes(4, "little").decode("ascii", "replace")
            raise UsageError(
                f"{self._device} gives {pixels.width}×{pixels.height} {offered}, and the profile "
                f"says {width}×{height} {fourcc or offered}."
            )
        return int(pixels.bytesperline)

    def _buffer(self, index: int = 0) -> Any:
        memory = self._v4l2.V4L2_MEMORY_MMAP
        return self._v4l2.v4l2_buffer(type=self._kind, memory=memory, index=index)

    def _mapped(self) -> list[mmap.mmap]:
        wanted = self._v4l2.v4l2_requestbuffers(_BUFFERS, self._kind, self._v4l2.V4L2_MEMORY_MMAP)
        places = (
            self._ask("QUERYBUF", self._buffer(index))
            for index in range(self._ask("REQBUFS", wanted).count)
        )
        return [mmap.mmap(self._file, each.length, offset=each.m.offset) for each in places]

    def start(self) -> None:
        with self._failing_clearly():
            for index in range(len(self._maps)):
                self._ask("QBUF", self._buffer(index))
            self._ask("STREAMON", bytearray(np.int32(self._kind).tobytes()))

    def take(self, patience_s: float) -> Buffer | None:
        if not select.select([self._file], [], [], patience_s)[0]:
            return None
        with self._failing_clearly(), contextlib.suppress(BlockingIOError):
            filled = self._ask("DQBUF", self._buffer())
            data = np.frombuffer(self._maps[filled.index][: filled.bytesused], np.uint8)
            damaged = filled.flags & self._v4l2.V4L2_BUF_FLAG_ERROR
            t_ns = 10**9 * filled.timestamp.tv_sec + 1000 * filled.timestamp.tv_usec
            taken = Buffer(filled.sequence, t_ns, None if damaged else data)
            self._ask("QBUF", filled)
            return taken
        return None

    @contextlib.contextmanager
    def _failing_clearly(self) -> Any:
        try:
            yield
        except OSError as error:
            raise RunError(f"{self._device} stopped: {error.strerror}. Check its cable.") from None
