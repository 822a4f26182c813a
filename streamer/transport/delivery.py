"""Keeps a publisher's connections open until each subscriber has read to their end.

ZeroMQ closes a connection as soon as the last message is in the kernel's buffer. Over ipc, a
subscriber whose own queue is full then sees a hang-up, and discards what it had yet to read.
"""

import contextlib
import socket
from collections.abc import Iterable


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

    def all_read(self) -> bool:
        """Call once ZeroMQ has let go. A subscriber hangs up when it reaches the end."""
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
