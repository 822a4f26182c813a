"""What ZeroMQ does not tell a publisher: how much it holds, and how its connections fare."""

import contextlib
import select
import socket
import weakref
from collections.abc import Iterable


class Backlog:
    """The messages whose arrays ZeroMQ still holds for any subscriber. It copies small ones."""

    def __init__(self) -> None:
        self._sizes: dict[object, int] = {}

    def add(self, frames: list[bytes | memoryview]) -> None:
        if isinstance(largest := max(frames, key=len), memoryview):
            self._sizes[key := object()] = sum(map(len, frames))
            weakref.finalize(largest, self._sizes.pop, key).atexit = False

    def exceeds(self, size_bytes: int, messages: int) -> bool:
        return len(self._sizes) > messages and sum(self._sizes.copy().values()) > size_bytes


class Connections:
    """Second handles on the sockets that ZeroMQ accepted on `endpoint`."""

    def __init__(self, endpoint: str, descriptors: Iterable[int]) -> None:
        self._open: list[socket.socket] = []
        for descriptor in descriptors:
            with contextlib.suppress(OSError):  # The subscriber may be long gone.
                self._hold(endpoint, descriptor)

    def _hold(self, endpoint: str, descriptor: int) -> None:
        borrowed = socket.socket(fileno=descriptor)
        try:  # By now the number may belong to some other socket.
            name = borrowed.getsockname()
            if name and endpoint.endswith(
                f":{name[1]}" if isinstance(name, tuple) else f"//{name}"
            ):
                borrowed.setblocking(False)  # As ZeroMQ has it. `dup` would otherwise undo that.
                self._open.append(borrowed.dup())
        finally:
            borrowed.detach()

    def cut_the_stalled(self) -> None:
        """ZeroMQ then lets their queues go, and their ends connect again."""
        for connection in self._open:
            (waiting := select.poll()).register(connection, select.POLLOUT)
            if not waiting.poll(0):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def all_read(self) -> bool:
        """Call once ZeroMQ has let go. A subscriber hangs up when it reaches the end.

        ZeroMQ closes a connection once the last message is in the kernel's buffer. Over ipc, a
        subscriber whose own queue is full then sees a hang-up, and discards what it had to read.
        """
        for connection in list(self._open):
            try:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
                if connection.recv(4096):
                    continue
            except BlockingIOError:
                continue
            except OSError:
                pass
            connection.close()
            self._open.remove(connection)
        return not self._open

    def close(self) -> None:
        for connection in self._open:
            connection.close()
