"""Starts a worker process when a node needs it, and ends it with the last."""

import signal
import socket
import subprocess
import sys
import threading

from streamer.workers.link import Link
from streamer.workers.segments import Segments

_PATIENCE_S = 3.0


class WorkerProcess:
    """The worker ends by itself when its socket closes, however this process came to an end."""

    def __init__(self, name: str, segments: Segments) -> None:
        self._name, self._segments = name, segments
        self._process: subprocess.Popen[bytes] | None = None
        self._links: set[Link] = set()
        self._lock = threading.RLock()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        with self._lock:
            if self.is_alive:
                return
            self.stop()
            self._control, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-P", "-m", "streamer.workers", self._name]
                self._process = subprocess.Popen(command, stdin=theirs.fileno())

    def connect(self) -> Link:
        with self._lock:
            self.start()
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._control, [b"n"], [theirs.fileno()])
            self._links.add(link := Link(ours, self._segments))
            return link

    def disconnect(self, link: Link) -> None:
        with self._lock:
            link.close()
            self._links.discard(link)
            self.stop_if_unused()

    def stop_if_unused(self) -> None:
        with self._lock:
            if not self._links:
                self.stop()

    def stop(self) -> None:
        if process := self._process:
            self._control.close()
            try:
                process.wait(_PATIENCE_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._process = None

    def obituary(self) -> str:
        process, cause = self._process, ""
        if process:
            try:
                status = process.wait(_PATIENCE_S)
                cause = (
                    f" by {signal.Signals(-status).name}"
                    if status < 0
                    else f" with status {status}"
                )
            except (subprocess.TimeoutExpired, ValueError):
                pass
        return f"Its worker process '{self._name}' was ended{cause}."
