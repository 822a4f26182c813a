"""The TCP connection to the program that runs a Pi Imaging SPAD512."""

import logging
import re
import socket
import time
from collections.abc import Generator, Iterator

import numpy as np

from streamer.compute.buffers import BufferPool
from streamer.core.errors import RunError, UsageError

log = logging.getLogger(__name__)

_DONE, _ERROR = b"DONE", b"ERROR"
_CALIBRATED = b"the breakdown is around"
_CALIBRATING = re.compile(rb"calibrat|breakdown")
_CALIBRATION_S = 120.0
_POLL_S = 0.1
_TEXT_BYTES = 256
"""As much as is shown of what the program says."""


class Link:
    """Each generator yields None while it waits, and raises RunError if the camera fails."""

    def __init__(self, host: str, port: int, timeout_s: float, settle_s: float) -> None:
        self._name = f"The SPAD512 at {host}:{port}"
        self._timeout_s, self._settle_s = timeout_s, settle_s
        self._pool, self._closed = BufferPool(), False
        try:
            self._socket = socket.create_connection((host, port), timeout_s)
        except (OSError, UnicodeError) as error:
            raise UsageError(
                f"Cannot reach a SPAD512 at {host}:{port}: {error}. Start Pi Imaging's program, "
                "and check its port."
            ) from None
        self._socket.settimeout(min(_POLL_S, settle_s))

    def close(self) -> None:
        self._socket.close()

    def greeting(self) -> Iterator[None]:
        """Wait until the program has said all that it has to. Only silence marks the end."""
        text, buffer = b"", np.empty(_TEXT_BYTES, np.uint8)
        heard_s, deadline_s = time.monotonic(), time.monotonic() + _CALIBRATION_S
        calibrating = False
        while not text or calibrating or time.monotonic() - heard_s < self._settle_s:
            if size := self._receive(buffer):
                text, heard_s = text[-(2**16) :] + buffer[:size].tobytes().lower(), time.monotonic()
                if _CALIBRATING.search(text) and _CALIBRATED not in text and not calibrating:
                    log.info("%s is calibrating its breakdown voltage.", self._name)
                calibrating = bool(_CALIBRATING.search(text)) and _CALIBRATED not in text
            if self._closed:
                raise RunError(f"{self._name} closed the connection before it was ready.")
            if not text and time.monotonic() - heard_s > self._timeout_s:
                raise RunError(f"{self._name} does not greet us. It serves one client at a time.")
            if time.monotonic() > deadline_s:
                raise RunError(f"{self._name} is not ready after {_CALIBRATION_S:g} s.")
            yield None

    def send(self, command: str) -> None:
        try:
            self._socket.sendall(command.encode())
        except OSError as error:
            raise RunError(f"{self._name} closed the connection: {error}.") from None

    def reply(
        self, frames: int, frame_bytes: int, chunk_frames: int, exposure_s: float
    ) -> Iterator[np.ndarray | None]:
        """Chunks of uint8 (T, frame_bytes). Pixels can spell anything, so bytes are counted."""
        ahead, patience_s = np.empty(0, np.uint8), self._timeout_s + exposure_s
        for start in range(0, frames, chunk_frames):
            size = min(chunk_frames, frames - start) * frame_bytes
            last = start + chunk_frames >= frames
            buffer = self._pool.empty((size + _TEXT_BYTES,), np.uint8)
            buffer[: len(ahead)] = ahead
            filled = yield from self._fill(buffer[:size], len(ahead), patience_s)
            if start == 0 and buffer[:filled][:13].tobytes() == b"The breakdown":
                raise RunError(f"{self._name} began to calibrate. Try again when it has finished.")
            wanted = size
            if last or _may_end_in_error(buffer[:size]):
                # Only what follows shows that these bytes were pixels.
                wanted += len(_DONE if last else _ERROR)
                if filled == size:
                    filled = yield from self._fill(buffer[:wanted], filled, patience_s)
            ahead = buffer[size:filled]
            if filled == wanted and (not last or ahead.tobytes() == _DONE):
                yield buffer[:size].reshape(-1, frame_bytes)
                continue
            if filled == wanted:
                filled = yield from self._fill(buffer, filled, self._settle_s)
            yield from self._fail(buffer[:filled], size, frame_bytes)

    def _fail(self, received: np.ndarray, size: int, frame_bytes: int) -> Iterator[np.ndarray]:
        """Yield the whole frames of a reply that went wrong, and raise the cause."""
        error_bytes = _error_bytes(received)
        if len(received) >= size + len(_DONE) and not error_bytes:
            raise RunError(
                f"{self._name} sent more than was asked for. Check that `pile_up` agrees with "
                "the pile-up correction in its program."
            )
        if whole := min(len(received) - error_bytes, size) // frame_bytes:
            yield received[: whole * frame_bytes].reshape(whole, frame_bytes)
        rest = received[whole * frame_bytes :][-_TEXT_BYTES:].tobytes()
        if error_bytes:
            words = re.split(rb"[^ -~\r\n]", rest)[-1].decode().split()
            raise RunError(f"{self._name} answered: {' '.join(words)}")
        if self._closed:
            raise RunError(f"{self._name} closed the connection in the middle of its reply.")
        if rest.endswith(_DONE):
            raise RunError(f"{self._name} sent less than was asked for. Check `pile_up`.")
        raise RunError(f"{self._name} stopped sending. Check its program, or raise `timeout_s`.")

    def _fill(self, buffer: np.ndarray, filled: int, limit_s: float) -> Generator[None, None, int]:
        """Receive until the buffer is full or no more comes, and return how much it holds."""
        heard_s = turn_s = time.monotonic()
        while filled < len(buffer) and not self._closed:
            if size := self._receive(buffer[filled:]):
                filled, heard_s = filled + size, time.monotonic()
            else:
                # Pixels that spell ERROR are followed by more, and the word itself by silence.
                failed = _error_bytes(buffer[:filled])
                if time.monotonic() - heard_s > (2 * self._settle_s if failed else limit_s):
                    break
            if time.monotonic() - turn_s >= _POLL_S:
                yield None
                turn_s = time.monotonic()
        return filled

    def _receive(self, buffer: np.ndarray) -> int:
        try:
            size = self._socket.recv_into(buffer.data)
        except TimeoutError:
            return 0
        except OSError:
            size = 0
        self._closed = not size
        return size


def _error_bytes(received: np.ndarray) -> int:
    """The length of the ERROR that this ends in, with any line end, or 0."""
    found = re.search(_ERROR + rb"[\r\n]*\Z", received[-8:].tobytes())
    return len(found[0]) if found else 0


def _may_end_in_error(received: np.ndarray) -> bool:
    beginnings = tuple(_ERROR[: size + 1] for size in range(len(_ERROR)))
    return received[-len(_ERROR) :].tobytes().endswith(beginnings)
